"""`Moments` against exact rational arithmetic."""

from fractions import Fraction
from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from accel.numerics.moments import Moments


def moments(X, weights, form):
    Z = X - X[0]
    products = Z.T @ (Z * weights[:, None]) if form == "full" else weights.T @ (Z * Z)
    total = weights.sum(axis=0)[:, None] if form == "groups" else np.array(weights.sum())
    return Moments.of_sums(X[0], total, weights.T @ Z, products)


@given(
    st.integers(0, 2**32 - 1), st.sampled_from(["diagonal", "full", "groups"]), st.integers(0, 12)
)
def test_merged_pieces_equal_the_whole(seed, form, digits):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(30, 3)) + 10.0**digits, rng.random(30) + 0.1
    given_weights = weights
    if form == "groups":  # the group that is checked is absent from the first piece
        given_weights = weights[:, None] * np.eye(2)[(np.arange(30) >= 12).astype(int)]
        weights = given_weights[:, 1]
    cuts = [slice(0, 10), slice(10, 11), slice(11, 30)]
    found = reduce(Moments.merged, (moments(X[cut], given_weights[cut], form) for cut in cuts))

    exact = np.frompyfunc(Fraction, 1, 1)
    mean = exact(weights) @ exact(X) / exact(weights).sum()
    scatter = ((exact(X) - mean).T * exact(weights)) @ (exact(X) - mean)
    expected = (scatter if form == "full" else scatter.diagonal()).astype(float)
    pick = 1 if form == "groups" else ...
    assert_allclose(found.mean[pick], mean.astype(float), rtol=1e-14, atol=1e-14)
    assert_allclose(found.scatter[pick], expected, atol=1e-11)
