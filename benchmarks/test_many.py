"""Thousands of small least-squares problems in one call."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pytest

import accel
from accel.backends.cores import blas_threads, worker_count
from accel.models import least_squares

WORKLOADS = {
    "normal": "10,000 problems of 200 x 5",
    "gradient": "10,000 problems of 200 x 5, by descent",
    "singular": "10,000 singular problems of 200 x 5",
}
kinds = pytest.mark.parametrize("kind", WORKLOADS)


@cache
def problems(singular):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((10_000, 200, 5))
    if singular:
        X[..., 4] = X[..., 0] + X[..., 1]
    y = np.vecdot(X, rng.standard_normal((10_000, 1, 5))) + rng.normal(3, 1, (10_000, 200))
    return X, y


def with_ones(X):
    return np.concatenate([X, np.ones_like(X[..., :1])], axis=-1)


def loop(X, y):
    return np.array([np.linalg.lstsq(A, b)[0] for A, b in zip(X, y, strict=True)])


@kinds
def test_many(ours, kind):
    X, y = problems(kind == "singular")
    fit = partial(least_squares, solver="gradient" if kind == "gradient" else "normal")
    coef = accel.to_numpy(ours(WORKLOADS[kind], lambda X, y: fit(X, y).coef, X, y))
    np.testing.assert_allclose(coef[::20], loop(with_ones(X[::20]), y[::20])[:, :-1], atol=1e-8)


@kinds
def test_many_lstsq(peer, kind):
    X, y = problems(kind == "singular")
    peer(WORKLOADS[kind], "loop over numpy.linalg.lstsq", partial(loop, with_ones(X), y))


def test_many_lstsq_on_threads(peer):
    X, y = problems(False)
    shares = [np.array_split(x, worker_count()) for x in (with_ones(X), y)]
    with ThreadPoolExecutor(worker_count()) as pool, blas_threads(1):
        peer(WORKLOADS["normal"], "that loop on threads", lambda: list(pool.map(loop, *shares)))
