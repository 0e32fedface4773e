"""The fused kernels: right at any size, free of races, and accepted by the CUDA compiler."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accel import features
from accel.backends.kernels import Target, assembly
from accel.backends.numpy_backend import NUMPY

CALLS = {
    "hog": lambda x: features.hog(x, 9, (3, 2), (2, 2)),
    "hog colour": lambda x: features.hog(
        np.stack([x, x[::-1]], -1),
        4,
        (2, 3),
        (1, 2),
        "L1-sqrt",
        transform_sqrt=True,
        channel_axis=-1,
    ),
    "hog bool": lambda x: features.hog(x > 50, 1, (3, 3), (1, 1), "L2"),
    "hog float": lambda x: features.hog(x / np.float32(255), 5, (3, 3), (1, 1), "L1"),
    "hog double": lambda x: features.hog(x // 64 / 3.3, 6, (3, 3), (1, 1)),
    "central": lambda x: features.central_moments(x / 255, 4),
    "normalized": features.normalized_moments,
    "hu": features.hu_moments,
    "deskew": features.deskew,
    "deskew double": lambda x: features.deskew(x / 255),
    "raw": features.raw_moments,
    "directions": lambda x: features.direction_histograms(x, 5, (2, 3), deskew=False),
    "directions wide": lambda x: features.direction_histograms(x, 3, (1, 9), sigma=2, deskew=False),
    "directions double": lambda x: features.direction_histograms(x / 9, 2, (1, 1), deskew=False),
    "shape": lambda x: np.stack(features.shape_features(x)),
    "shape float": lambda x: np.stack(features.shape_features(x / np.float32(255), threshold=0.1)),
}


def asked_by(call, image):
    """The step that a call asks for, the image as that gets it, and the array form's answer."""
    asked, map_images = [], NUMPY.map_images
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCEL_KERNELS", "0")
        patch.setitem(vars(NUMPY), "map_images", lambda *x: asked.append(x) or map_images(*x))
        expected = call(image)
    ((feature, images, _),) = asked
    (step,) = feature.steps
    return step, images[0], expected.ravel()


class Checked:
    """An array that refuses a negative index, which compiled code would not wrap round."""

    def __init__(self, values):
        self.values = values

    def __getitem__(self, place):
        assert place >= 0
        return self.values[place]

    def __setitem__(self, place, value):
        assert place >= 0
        self.values[place] = value


def rubbish(dtype, length):
    dtype = np.dtype(dtype)
    return np.full(length, np.nan if dtype.kind == "f" else 10**9).astype(dtype)


def interpreted(step, image, target, rng):
    """Run the tiles of each pass, and the lanes of each stage, in a random order."""
    kernel, (height, width) = step.factory(target, step.options), image.shape[:2]
    out = rubbish(kernel.out[0], kernel.out[1](height, width))
    arrays = {"image": image.ravel(), "out": out}
    arrays |= zip(
        kernel.constants, assembly.values_of(kernel.constants, *step.arguments), strict=True
    )
    tables = assembly.values_of(kernel.tables, height, width, *step.arguments)
    arrays |= zip(kernel.tables, tables, strict=True)
    arrays |= {name: rubbish(t, n(height, width)) for name, (t, n) in kernel.buffers.items()}
    of_image = {
        "height": height,
        "width": width,
        "tiles": kernel.passes[0].tiling(height, width).tiles,
    }
    for each in kernel.passes:
        tiling = each.tiling(height, width)
        for tile in rng.permutation(tiling.tiles).tolist():
            top, left = tile // tiling.across * tiling.rows, tile % tiling.across * tiling.columns
            rows = min(tiling.rows, tiling.height - top)
            columns = min(tiling.columns, tiling.width - left)
            numbers = of_image | {
                "tile": tile,
                "top": top,
                "left": left,
                "rows": rows,
                "columns": columns,
            }
            arrays |= {name: rubbish(*declared) for name, declared in kernel.scratch.items()}
            known = {k: int(v) for k, v in numbers.items()} | {
                k: Checked(v) for k, v in arrays.items()
            }
            for stage in each.stages:
                arguments = [known[name] for name in list(inspect.signature(stage).parameters)[1:]]
                for lane in rng.permutation(kernel.lanes).tolist():
                    stage(lane, *arguments)
    return out


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=12)
@given(
    size=st.tuples(st.integers(6, 19), st.integers(6, 37)),
    target=st.builds(
        Target, st.sampled_from([1, 4, 16]), st.sampled_from([64, 256, 1024, 12 << 10])
    ),
    seed=st.integers(0, 1000),
)
def test_tiles_and_lanes_in_any_order(name, size, target, seed):
    rng = np.random.default_rng(seed)
    grey = (rng.random(size) ** rng.integers(2, 6) * 255).astype("uint8")
    step, image, expected = asked_by(CALLS[name], grey)
    with np.errstate(all="ignore"):
        found = interpreted(step, image, target, rng)
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("name", CALLS)
def test_compiles_to_an_sm_90_cubin(name):
    cupy = pytest.importorskip("cupy")
    from cuda.core import Program, ProgramOptions
    from cuda.pathfinder import find_nvidia_header_directory
    from cupyx.jit import _compile, _cuda_types

    from accel.backends.kernels.cuda import TARGET, build

    step, image, _ = asked_by(CALLS[name], np.ones((9, 11), "uint8"))
    kernel, entry = build(step.factory, step.options, TARGET)
    shapes = [("int32", 1), (image.dtype, 2), (kernel.out[0], 2)]
    shapes += [(dtype, 1) for dtype, _ in (*kernel.constants.values(), *kernel.tables.values())]
    shapes += [(dtype, 2) for dtype, _ in kernel.buffers.values()]
    types = [_cuda_types.int32] * 4
    types += [_cuda_types.CArray(np.dtype(dtype), ndim, True, True) for dtype, ndim in shapes]
    source = _compile.transpile(
        entry._func, ['extern "C"', "__global__"], "cuda", types, _cuda_types.void
    )
    assert source.code.count("__syncthreads") == sum(len(each.stages) for each in kernel.passes)
    include = Path(cupy.__file__).parent / "_core" / "include"
    cccl = [include / "cupy" / "_cccl" / part for part in ("libcudacxx", "thrust", "cub")]
    folders = [*map(str, [*cccl, include]), find_nvidia_header_directory("cudart")]
    options = ProgramOptions(
        arch="sm_90",
        std="c++17",
        define_macro="CUPY_JIT_MODE",
        device_as_default_execution_space=True,
        include_path=folders,
    )
    headers = "".join(f"#include <{name}>\n" for name in cupy._core.core._cupy_header_list)
    cubin = Program(headers + source.code, "c++", options).compile("cubin")
    assert bytes(cubin.code).startswith(b"\x7fELF")


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_the_usual_options_fit_in_shared_memory(dtype):
    pytest.importorskip("cupy")
    from accel.backends.kernels.cuda import TARGET, build

    def fits(call, *shape):
        step, _, _ = asked_by(call, np.ones(shape, dtype))
        return build(step.factory, step.options, TARGET)[1] is not None

    assert fits(lambda x: features.hog(x, 9, (16, 16), channel_axis=-1), 48, 48, 3)
    assert fits(lambda x: features.raw_moments(x, 32), 9, 9)
    assert fits(lambda x: features.direction_histograms(x, 36, (9, 9), deskew=False), 9, 9)
    assert not fits(lambda x: features.hog(x, 9, (99, 99), (1, 1)), 99, 99)
