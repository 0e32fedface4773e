"""What is particular to PyTorch. The `xp` tests cover its features and models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import accel
from accel import features, models

torch = pytest.importorskip("torch")
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 200, (5, 24, 24))
X = RNG.normal(size=(300, 40)).astype("float32")


@pytest.mark.parametrize("kernels", ["0", "always"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int64", "float16", "bfloat16"])
def test_pixel_types(dtype, kernels, monkeypatch):
    monkeypatch.setenv("ACCEL_KERNELS", kernels)
    images = torch.tensor(IMAGES).to(getattr(torch, dtype)).mT
    found = features.raw_moments(images)
    assert found.dtype == torch.float64
    assert_allclose(found, features.raw_moments(IMAGES.swapaxes(1, 2)))


def test_the_callers_settings_neither_matter_nor_change():
    model = models.LinearRegression().fit(X, X.sum(axis=1))
    products = torch.backends.mkldnn.matmul
    before, products.fp32_precision = products.fp32_precision, "bf16"
    try:
        with torch.autocast("cpu"):
            found = model.predict(torch.tensor(X))
        assert products.fp32_precision == "bf16"
    finally:
        products.fp32_precision = before
    assert_allclose(found, X.sum(axis=1), atol=1e-4)


def test_a_fit_is_not_recorded_and_shares_no_memory():
    inputs = torch.tensor(X, requires_grad=True)
    model = models.PCA(2).fit(inputs)
    before = model.transform(X)
    assert not model.components_.requires_grad
    model.components_.zero_()
    assert_allclose(model.transform(X), before)


def test_vmap_and_inference_mode(monkeypatch):
    monkeypatch.setenv("ACCEL_KERNELS", "always")
    images, expected = torch.tensor(IMAGES / 1.0), features.hog(IMAGES / 1.0)
    assert_allclose(torch.func.vmap(features.hu_moments)(images), features.hu_moments(IMAGES))
    with torch.inference_mode():
        assert_allclose(features.hog(images), expected, atol=1e-9)


def test_other_devices_and_libraries_are_refused():
    with pytest.raises(accel.BackendError, match="on meta"):
        features.hog(torch.empty(2, 24, 24, device="meta"))
    with pytest.raises(accel.InputError, match="X is on torch cpu but y is on jax"):
        models.LinearRegression().fit(torch.tensor(X), pytest.importorskip("jax").numpy.ones(300))
