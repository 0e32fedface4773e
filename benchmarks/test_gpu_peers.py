"""Peers that run on the GPU too, with the data already there."""

import os

import pytest

import accel
from benchmarks.test_least_squares import NORMAL, table

shapes = pytest.mark.parametrize(
    "shape", [(1_000_000, 100), (10_000_000, 4), (10_000_000, 100)], ids=str
)


def on_gpu(gpu, rows, columns):
    if rows * columns < 10**9:
        return map(accel.asarray, table(rows, columns))
    X, y = map(accel.asarray, table(rows // 10, columns))
    return gpu.xp.tile(X, (10, 1)), gpu.xp.tile(y, 10)


@shapes
def test_plain_cupy(gpu, peer, shape):
    X, y = on_gpu(gpu, *shape)
    ones = gpu.xp.ones_like(y)

    def fit():
        centred = X - ones @ X / len(X)  # many times quicker than `X.mean(axis=0)`
        return gpu.wait(gpu.xp.linalg.solve(centred.T @ centred, centred.T @ y))

    peer(NORMAL.format(*shape), "plain CuPy", fit, on_gpu=True)


@shapes
def test_scikit_learn_on_cupy(gpu, peer, shape):
    if os.environ.get("SCIPY_ARRAY_API") != "1":
        pytest.skip("scikit-learn takes CuPy arrays only with SCIPY_ARRAY_API=1")
    if shape == (10_000_000, 100):
        pytest.skip("its SVD needs several copies of these 8 GB")
    sklearn, linear = (pytest.importorskip(name) for name in ("sklearn", "sklearn.linear_model"))
    (X, y), ridge = on_gpu(gpu, *shape), linear.Ridge(solver="svd")
    with sklearn.config_context(array_api_dispatch=True):
        peer(NORMAL.format(*shape), "Ridge on CuPy", lambda: gpu.wait(ridge.fit(X, y)), on_gpu=True)
