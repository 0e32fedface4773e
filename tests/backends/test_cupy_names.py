"""Every CuPy name and keyword in the source exists in the real package. This needs no GPU."""

import ast
import inspect
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import accel
from accel import models
from accel.backends import Backend

cupy = pytest.importorskip("cupy")
FOLDERS = [Path(package.__file__).parent for package in (accel, accel.backends, accel.features)]


def dotted(node):
    if isinstance(node, ast.Attribute):
        start = dotted(node.value)
        return start and [*start, node.attr]
    return [node.id] if isinstance(node, ast.Name) else None


def uses():
    """Each (root, attributes, keywords, file) that starts at `cupy`, `jit` or an `xp`."""
    for path in (path for folder in FOLDERS for path in folder.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            called = isinstance(node, ast.Call)
            names = dotted(node.func if called else node) or []
            names = names[names.index("xp") :] if "xp" in names else names
            if len(names) > 1 and names[0] in ("cupy", "cupyx", "jit", "xp"):
                keywords = [k.arg for k in node.keywords if k.arg] if called else []
                yield names[0], names[1:], keywords, path.name


def accepts(function, keyword):
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # compiled: its documentation is all that there is
        return keyword in function.__doc__
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def test_names_and_keywords():
    import cupyx.jit

    from accel.backends.cupy_backend import _XP

    roots, found = {"cupy": cupy, "cupyx": cupyx, "jit": cupyx.jit, "xp": _XP}, list(uses())
    assert {root for root, *_ in found} == set(roots)
    assert {"replay.py", "cuda.py", "network.py", "_hog.py"} <= {file for *_, file in found}
    for root, attributes, keywords, file in found:
        if attributes[0] in ("threadIdx", "blockIdx", "gridDim"):
            continue  # these exist only while compiling, which another test does
        target = reduce(getattr, attributes, roots[root])
        for keyword in keywords:
            assert accepts(target, keyword), f"{file}: {'.'.join(attributes)}({keyword}=)"


def test_methods():
    assert all(accepts(cupy.ndarray.astype, keyword) for keyword in ("order", "copy"))
    assert all(hasattr(cupy.ndarray, name) for name in ("mT", "T", "device", "flags", "reshape"))
    assert all(hasattr(ufunc, "at") for ufunc in (cupy.add, cupy.minimum))
    assert hasattr(cupy.cuda.MemoryPool, "free_bytes")
    assert hasattr(cupy.cuda.Stream, "synchronize")


def test_no_call_that_makes_cupy_wait():
    waiting = {"clip", "nonzero", "unique_values", "unique_counts", "unique_inverse", "repeat"}
    assert not [
        (file, names)
        for root, names, _, file in uses()
        if root == "xp" and names[0] in waiting and file != "segments.py"  # its size is the data's
    ]


@pytest.mark.filterwarnings("ignore:the fit has not converged")
def test_steps_multiply_only_where_cupy_can_record_it(monkeypatch):
    strict = pytest.importorskip("array_api_strict")
    rng, steps = np.random.default_rng(0), set()
    X, labels = strict.asarray(rng.random((40, 3))), np.arange(40) % 3
    matmul, loop = type(X).__matmul__, Backend.loop

    def guarded(backend, step, *arguments):
        steps.add(step)
        with monkeypatch.context() as patch:
            patch.setattr(type(X), "__matmul__", lambda a, b: pytest.fail("use backend.matmul"))
            return loop(backend, step, *arguments)

    monkeypatch.setattr(Backend, "matmul", lambda _, a, b: matmul(a, b))
    monkeypatch.setattr(Backend, "loop", guarded)
    descent = {"solver": "gradient", "max_iter": 2}
    for model in (
        models.LeastSquaresClassifier(**descent),
        models.LeastSquaresClassifier(**descent, batch_size=8, alpha=1, degree=2),
        models.LogisticRegression(**descent),
        models.MLPClassifier(max_iter=2),
    ):
        model.fit(X, labels, 1 + labels)
    models.least_squares(X[None, ...], X[:, 0], **descent)
    assert len(steps) == 4  # quadratic, mini-batch, logistic, and Adam's


def test_float32_products_never_drop_to_tf32():
    from cupy._core import _routines_linalg as settings

    from accel.backends.cupy_backend import _true_float32

    before = settings.get_compute_type("float32")
    settings.set_compute_type("float32", settings.COMPUTE_TYPE_FP16)  # TF32 itself needs a card
    try:
        with _true_float32:
            with _true_float32:
                pass
            assert settings.get_compute_type("float32") == settings.COMPUTE_TYPE_DEFAULT
        assert settings.get_compute_type("float32") == settings.COMPUTE_TYPE_FP16
    finally:
        settings.set_compute_type("float32", before)
