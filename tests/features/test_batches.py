"""What holds for every feature."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import accel
from accel import features

small_hog = partial(features.hog, pixels_per_cell=(4, 4), cells_per_block=(2, 2))
FEATURES = {
    "hog": small_hog,
    "raw_moments": features.raw_moments,
    "hu_moments": features.hu_moments,
    "deskew": features.deskew,
    "direction_histograms": features.direction_histograms,
    "arc_length": features.arc_length,
}
each_feature = pytest.mark.parametrize("feature", FEATURES.values(), ids=FEATURES)
close = partial(np.testing.assert_allclose, rtol=1e-4, atol=2e-4)


@each_feature
def test_blank_and_nan_images_spoil_no_others(xp, feature, mnist):
    images = mnist.test_images[:4].astype("float32")
    expected = feature(images[[0, 3]].tolist())
    images[1], images[2, 14, 14] = 0, np.nan
    result = xp.numpy(feature(xp.asarray(images)))
    close(result[[0, 3]], expected)
    assert not result[1].any()
    assert feature is features.arc_length or np.isnan(result[2]).any()


@each_feature
def test_batch_axes_strides_and_files(feature, mnist, tmp_path):
    images = mnist.test_images[:600]
    expected = feature(images)
    np.save(tmp_path / "images.npy", images)
    close(feature(np.load(tmp_path / "images.npy", mmap_mode="r")), expected)
    close(feature(np.asfortranarray(images)), expected)
    close(feature(images[::-2]), expected[::-2])
    close(feature(images.astype(">u2")), expected)
    close(feature(images[:6].reshape(2, 3, 28, 28))[1, 0], expected[3])
    close(feature(images[7]), expected[7])
    assert feature(images[:0]).shape == (0, *expected.shape[1:])


def test_many_blocks(xp, mnist):
    images = mnist.train_images[:1100]
    with accel.use_backend("numpy"):
        expected = [small_hog(images[k : k + 100]) for k in range(0, 1100, 100)]
    close(xp.numpy(small_hog(xp.asarray(images))), np.concatenate(expected))


def test_out(xp, mnist):
    images = xp.asarray(mnist.test_images[:3])
    if xp.resident and xp.backend != "cupy":
        with pytest.raises(TypeError, match="out is a"):
            small_hog(images, out=xp.asarray(np.zeros((3, 1296), "float32")))
        return
    out = xp.asarray(np.zeros((3, 1296), "float32")).copy()
    assert small_hog(images, out=out) is out
    close(xp.numpy(out), xp.numpy(small_hog(images)))


def test_bad_out_and_bad_images():
    images = np.ones((2, 8, 8), "float32")
    for out, message in (
        (np.ones((2, 8, 8)), "need float32"),
        (images.copy().mT, "contiguous"),
        (images, "overlaps"),
    ):
        with pytest.raises(ValueError, match=message):
            features.deskew(images, out=out)
    with pytest.raises(ValueError, match="different sizes"):
        features.deskew([np.ones((2, 3, 3)), np.ones((2, 4, 4))])
    with pytest.raises(TypeError, match="complex"):
        features.deskew(images * 1j)


@pytest.mark.parametrize("kernels", ["0", "always"])
def test_working_memory_is_a_few_blocks(kernels, mnist, monkeypatch):
    monkeypatch.setenv("ACCEL_KERNELS", kernels)
    monkeypatch.setenv("ACCEL_THREADS", "2")
    images, out = mnist.train_images[40_000:0:-1], np.empty((40_000, 1296), "float32")
    small_hog(images[:1])
    tracemalloc.start()
    small_hog(images, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes


@pytest.mark.parametrize("kernels", ["0", "always"])
def test_calls_from_several_threads(kernels, mnist, monkeypatch):
    monkeypatch.setenv("ACCEL_KERNELS", kernels)
    batches = np.split(mnist.train_images[:4000], 8)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(small_hog, batches)), list(map(small_hog, batches))
        )


@each_feature
def test_inside_jit_and_vmap_with_x64_off(feature, mnist):
    images = mnist.test_images[:4]
    expected = feature(images)
    for traced in (jax.jit(feature), jax.vmap(jax.jit(feature))):
        result = traced(jnp.asarray(images))
        assert result.dtype == "float32"
        np.testing.assert_allclose(result, expected, rtol=1e-3, atol=2e-3)
    assert not jax.config.jax_enable_x64


def test_host_data_inside_a_trace_stays_host_data(mnist):
    images = mnist.test_images[:4]
    with accel.use_backend("jax", "cpu"):
        result = jax.jit(lambda k: k * features.hu_moments(images)[:, 0].astype("float32"))(2.0)
    close(result, 2 * features.hu_moments(images)[:, 0])
