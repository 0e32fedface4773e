"""No conversion changes an integer, even where JAX has only 32 bits."""

import numpy as np
import pytest

import accel
from accel import models


@pytest.fixture
def jax():
    module = pytest.importorskip("jax")
    with accel.use_backend("jax", "cpu"):
        yield module


@pytest.mark.parametrize("values", [[1_700_000_000_000], np.uint64([2**32]), [1e300, np.nan]])
def test_asarray_refuses_what_32_bits_cannot_hold(jax, values):
    with pytest.raises(ValueError, match="jax_enable_x64"):
        accel.asarray(values)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(accel.asarray(values), values)


def test_asarray_refuses_a_type_that_is_too_narrow():
    assert accel.asarray([255], "uint8").tolist() == [255]
    with pytest.raises(ValueError, match="256 does not fit in uint8"):
        accel.asarray([256], "uint8")


def test_traced_integers_keep_their_digits(jax):
    steps = np.arange(40)
    X = (1_700_000_000 + steps[:, None]).astype("int32")
    for model, y in (
        (models.LinearRegression(), steps),
        (models.SinusoidalRegression(), np.sin(steps)),
        (models.NaiveBayes(discrete=[0]), steps % 2),
    ):
        np.testing.assert_allclose(jax.jit(model.fit(X, y).predict)(X), y, atol=1e-3)
