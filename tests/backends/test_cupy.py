"""What CuPy does in its own way, against NumPy. These need a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel.backends import computing
from accel.features import deskew, hog
from accel.models import LinearRegression, MLPRegressor

pytestmark = [pytest.mark.xp, pytest.mark.filterwarnings("ignore:the fit has not converged")]
RNG = np.random.default_rng(0)


@pytest.fixture
def cupy():
    try:
        with accel.use_backend("cupy"):
            yield pytest.importorskip("cupy")
    except accel.BackendError as error:
        pytest.skip(str(error))


LAYOUTS = {
    "packed": lambda x: x,
    "fortran": np.asfortranarray,
    "rows of fortran": lambda x: np.asfortranarray(x)[3:],
    "strided": lambda x: x[::-1, ::2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "vector": lambda x: x.ravel()[::2],
    "bool": lambda x: np.tile(x > 0.5, 4),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_large_copies_keep_every_value(cupy, layout):
    x = LAYOUTS[layout](RNG.random((40_001, 101)))
    there = accel.asarray(x)
    assert_array_equal(there.get(), x, strict=True)
    assert_array_equal(accel.to_numpy(there[::-1]), x[::-1], strict=True)


def test_large_host_batches(cupy, mnist):
    images = mnist.test_images
    with accel.use_backend("numpy"):
        expected = hog(deskew(images), 9, (4, 4), (2, 2), "L2")
    found = hog(deskew(images), 9, (4, 4), (2, 2), "L2")
    assert np.mean(np.abs(found - expected) > 1e-4) < 1e-3  # a rounded gradient may change bins


@pytest.mark.parametrize(("shape", "axis"), [((9001, 3), 0), ((3, 4096), -1), ((2, 5000, 3), 1)])
@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_reducing_a_long_axis(cupy, shape, axis, dtype):
    x = RNG.integers(-99, 99, shape).astype(dtype)
    with computing() as backend:
        for name in ("sum", "max"):
            found = getattr(backend.xp, name)(cupy.asarray(x), axis=axis, keepdims=True)
            assert_array_equal(found.get(), getattr(np, name)(x, axis, keepdims=True), strict=True)


def _power_step(backend, _, state, fed, matrix):
    vector, (total,) = state
    vector = backend.matmul(matrix, vector) * backend.asarray(np.full(1, 0.5)) + fed
    return (vector, (total + backend.xp.sum(vector),)), backend.xp.max(vector)


@pytest.mark.parametrize("steps", [3, 40])
def test_a_replayed_loop_equals_numpy(cupy, steps):
    arrays = RNG.random(5), np.zeros(()), RNG.random((steps, 5)), RNG.random((5, 5)) / 2
    results = []
    for name in ("cupy", "numpy"):
        with accel.use_backend(name), computing() as backend:
            vector, total, feed, matrix = map(backend.asarray, arrays)
            (last, (total,)), records = backend.loop(
                _power_step, None, (vector, (total,)), feed, matrix
            )
            results.append(np.hstack([backend.to_numpy(x) for x in (vector, last, total, records)]))
    assert_allclose(*results, rtol=1e-13)


def test_threads_with_streams_of_their_own(cupy):
    X = RNG.standard_normal((3000, 4))
    y = np.sin(X).sum(axis=1)

    def fit(put):
        network = MLPRegressor((8,), batch_size=50, max_iter=3, random_state=0)
        curve = LinearRegression(
            degree=2,
            interactions=True,
            solver="gradient",
            batch_size=50,
            max_iter=3,
            random_state=0,
        )
        return [accel.to_numpy(m.fit(put(X), put(y)).predict(put(X))) for m in (network, curve)]

    def on_a_stream(_):
        with cupy.cuda.Stream(non_blocking=True):
            return fit(cupy.asarray)

    with accel.use_backend("numpy"):
        expected = fit(np.asarray)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(on_a_stream, range(8)):
            assert_allclose(found, expected, atol=1e-8)
