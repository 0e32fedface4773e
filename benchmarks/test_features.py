"""The features of all 70,000 digits."""

from functools import partial

import numpy as np
import pytest

from accel import features
from benchmarks import peers

cells = pytest.mark.parametrize("cell", [4, 7])
pools = pytest.mark.parametrize("pool", peers.POOLS)
HOG = "HOG, 70,000 digits, {} px cells"
HU = "Hu moments, 70,000 digits"
DESKEW = "deskew, 70,000 digits"
SHAPE = "shape features, 70,000 digits"
DIRECTIONS = "direction histograms, 70,000 digits"
IN_JIT = {
    HOG.format(4): lambda x: features.hog(x, 9, (4, 4), (2, 2)),
    HU: features.hu_moments,
    DESKEW: features.deskew,
    SHAPE: features.shape_features,
    DIRECTIONS: features.direction_histograms,
}


@pytest.mark.kernels
@cells
def test_hog(ours, digits, cell):
    ours(HOG.format(cell), lambda x: features.hog(x, 9, (cell, cell), (2, 2)), digits)


@cells
@pools
def test_hog_opencv(peer, digits, cell, pool):
    with peers.pooled(pool, partial(peers.opencv_hog, digits.shape[1:], cell), digits) as run:
        peer(HOG.format(cell), f"OpenCV ({pool})", run)


@cells
@pools
def test_hog_fasthog(peer, digits, cell, pool):
    pytest.importorskip("fasthog")
    with peers.pooled(pool, partial(peers.fasthog, cell), digits) as run:
        peer(HOG.format(cell), f"fasthog ({pool})", run)


@cells
def test_hog_scikit_image(peer, digits, cell):
    """Every 14th digit, with the time scaled up. The result also checks ours."""
    hog = pytest.importorskip("skimage.feature").hog
    options, some = (9, (cell, cell), (2, 2)), digits[::14]
    theirs = peer(
        HOG.format(cell),
        "scikit-image loop",
        lambda: peers.loop(lambda x: hog(x, *options), some),
        scale=14,
    )
    np.testing.assert_allclose(features.hog(some, *options), theirs, rtol=0, atol=1e-5)


@pytest.mark.kernels
def test_hu(ours, digits):
    ours(HU, features.hu_moments, digits)


@pools
def test_hu_opencv(peer, digits, pool):
    with peers.pooled(pool, peers.opencv_hu, digits) as run:
        peer(HU, f"OpenCV ({pool})", run)


@pytest.mark.kernels
def test_deskew(ours, digits):
    ours(DESKEW, features.deskew, digits)


@pools
def test_deskew_opencv(peer, digits, pool):
    with peers.pooled(pool, peers.opencv_deskew, digits) as run:
        peer(DESKEW, f"OpenCV ({pool})", run)


@pytest.mark.kernels
def test_shape(ours, digits):
    ours(SHAPE, features.shape_features, digits)


@pools
def test_shape_opencv(peer, digits, pool):
    with peers.pooled(pool, peers.opencv_shape, digits) as run:
        peer(SHAPE, f"OpenCV ({pool})", run)


@pytest.mark.kernels
def test_directions(ours, digits):
    ours(DIRECTIONS, features.direction_histograms, digits)


@pools
def test_directions_opencv(peer, digits, pool):
    with peers.pooled(pool, partial(peers.opencv_directions, (28, 28)), digits[::14]) as run:
        peer(DIRECTIONS, f"OpenCV ({pool})", run, scale=14)


@pytest.mark.large
@cells
def test_hog_equals_scikit_image_on_every_digit(digits, cell, note):
    hog, options = pytest.importorskip("skimage.feature").hog, (9, (cell, cell), (2, 2))
    theirs = peers.loop(lambda image: hog(image, *options), digits)
    worst = np.abs(features.hog(digits, *options) - theirs).max()
    note(f"Largest difference from scikit-image's HOG, 70,000 digits, {cell} px", f"{worst:.1e}")
    assert worst < 1e-5


@pytest.mark.parametrize("title", IN_JIT)
def test_in_jit(timed, digits, title):
    jax = pytest.importorskip("jax")
    run, images = jax.jit(IN_JIT[title]), jax.device_put(digits, jax.devices("cpu")[0])
    timed(title, "jax, in jit", lambda: jax.block_until_ready(run(images)))
