import numpy as np
import pytest
from scipy import ndimage

from accel.features import deskew, direction_histograms


def oracle(image, directions, grid, sigma):
    gy, gx = (ndimage.sobel(image.astype(float), axis, mode="constant") for axis in (0, 1))
    turn, (r, c) = np.arctan2(gy, gx) / (2 * np.pi) * directions, np.indices(image.shape)
    result = np.zeros((*grid, directions))
    for i, j, k in np.ndindex(result.shape):
        away = np.abs((turn - k + directions / 2) % directions - directions / 2)
        row, column = (np.array([i, j]) + 0.5) * image.shape / grid - 0.5
        near = np.exp(-((r - row) ** 2 + (c - column) ** 2) / (2 * sigma**2))
        result[i, j, k] = (np.hypot(gx, gy) * np.maximum(1 - away, 0) * near).sum()
    return np.sqrt(result.ravel() / result.sum())


def test_defaults(xp, mnist):
    images = mnist.test_images[:4]
    ours = xp.numpy(direction_histograms(xp.asarray(images)))
    assert (ours.shape, ours.dtype) == ((4, 432), "float32")
    expected = [oracle(image, 12, (6, 6), 2.2) for image in deskew(images.astype(float))]
    np.testing.assert_allclose(ours**2, np.square(expected), atol=1e-6)


def test_options_and_a_blank_image(xp):
    images = np.random.default_rng(0).random((3, 13, 21))
    images[2] = 0
    ours = xp.numpy(direction_histograms(xp.asarray(images), 7, (2, 3), sigma=3, deskew=False))
    np.testing.assert_allclose(ours[:2], [oracle(x, 7, (2, 3), 3) for x in images[:2]], atol=1e-9)
    assert not ours[2].any()


@pytest.mark.parametrize("options", [{"directions": 1}, {"grid": 6}, {"sigma": 0}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        direction_histograms(np.ones((8, 8)), **options)
