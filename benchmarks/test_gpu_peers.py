"""Peers that run on the GPU too, with the data already there."""

import os

import pytest

import accel
from benchmarks.test_least_squares import NORMAL, table

SHAPES = pytest.mark.parametrize("shape", [(1_000_000, 100), (10_000_000, 4)], ids=str)


@pytest.fixture
def gpu():
    try:
        with accel.use_backend("cupy") as backend:
            yield backend
    except accel.BackendError as error:
        pytest.skip(str(error))


@SHAPES
def test_plain_cupy(peer, gpu, shape):
    X, y = map(accel.asarray, table(*shape))

    def fit():
        centred = X - X.mean(axis=0)
        return gpu.wait(gpu.xp.linalg.solve(centred.T @ centred, centred.T @ y))

    peer(NORMAL.format(*shape), "plain CuPy", fit)


@SHAPES
def test_scikit_learn_on_cupy(peer, gpu, shape):
    if os.environ.get("SCIPY_ARRAY_API") != "1":
        pytest.skip("scikit-learn takes CuPy arrays only with SCIPY_ARRAY_API=1")
    sklearn, linear = (pytest.importorskip(name) for name in ("sklearn", "sklearn.linear_model"))
    X, y = map(accel.asarray, table(*shape))
    with sklearn.config_context(array_api_dispatch=True):
        peer(
            NORMAL.format(*shape),
            "Ridge on CuPy",
            lambda: gpu.wait(linear.Ridge(solver="svd").fit(X, y)),
        )
