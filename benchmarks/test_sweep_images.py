"""Every feature on images that nothing was tuned to, beside the fastest way to loop over them."""

import itertools
from functools import lru_cache, partial

import numpy as np
import pytest
from scipy import ndimage

from accel import features
from benchmarks import peers

pytestmark = pytest.mark.sweep
PEER_PIXELS = 2_000_000  # a peer loops over this many, and its time is scaled up
# count, size, type, layout
INPUTS = {
    "one 37x53": (1, (37, 53), "uint8", None),
    "30 of 37x53": (30, (37, 53), "uint8", None),
    "a million 8x8": (1_000_000, (8, 8), "uint8", None),
    "3,000 of 37x53": (3000, (37, 53), "uint8", None),
    "3,000 of 37x53, float32": (3000, (37, 53), "float32", None),
    "3,000 of 37x53, float64": (3000, (37, 53), "float64", None),
    "3,000 of 37x53, strided": (3000, (37, 53), "uint8", "strided"),
    "3,000 of 37x53, Fortran order": (3000, (37, 53), "uint8", "fortran"),
    "a new count each call, 200 to 400 of 37x53": (400, (37, 53), "uint8", "changing"),
    "500 of 128x64 colour": (500, (128, 64, 3), "uint8", None),
    "one 2048x2048": (1, (2048, 2048), "uint8", None),
}


@lru_cache(maxsize=1)
def images_of(name):
    """Smooth blobs on black, as in scans and masks."""
    count, size, dtype, layout = INPUTS[name]
    noise = np.random.default_rng(0).standard_normal((min(count, 3000), *size), "float32")
    smooth = ndimage.gaussian_filter(noise, (0, 1.5, 1.5, 0)[: noise.ndim])
    images = np.clip(smooth * 600, 0, 255).astype("uint8")
    images[:, size[0] // 2 : size[0] // 2 + 2, size[1] // 2] = 255  # never blank
    images = np.resize(images, (count, *size))
    images = images if dtype == "uint8" else (images / 255).astype(dtype)
    if layout == "strided":
        return np.repeat(images, 2, axis=2)[:, :, ::2]
    return np.asfortranarray(images) if layout == "fortran" else images


def cell_for(images):
    return 4 if images.shape[1] < 16 else 8


def hog(images):
    cell, axis = cell_for(images), -1 if images.ndim == 4 else None
    return features.hog(images, 9, (cell, cell), (2, 2), channel_axis=axis)


def their_hog(images):
    compute = peers.opencv_hog(images.shape[1:3], cell_for(images))
    return compute if images.dtype == "uint8" else lambda x: compute((x * 255).astype("uint8"))


def their_moments(_):
    moments = peers.opencv().moments
    return lambda image: moments(image)["mu20"]  # one call gives raw, central and normalised


FEATURES = {
    "hog": (hog, their_hog),
    "raw_moments": (features.raw_moments, their_moments),
    "central_moments": (features.central_moments, their_moments),
    "normalized_moments": (features.normalized_moments, their_moments),
    "hu_moments": (features.hu_moments, lambda _: peers.opencv_hu()),
    "deskew": (features.deskew, lambda _: peers.opencv_deskew()),
    "shape_features": (features.shape_features, lambda _: peers.opencv_shape()),
    "direction_histograms": (
        features.direction_histograms,
        lambda x: peers.opencv_directions(x.shape[1:]),
    ),
}
# Central and normalised moments run Hu's stages, so one input is enough for them.
CELLS = [
    (name, feature)
    for name in INPUTS
    for feature in FEATURES
    if (feature == "hog" or "colour" not in name)
    and (name == "3,000 of 37x53" or feature not in ("central_moments", "normalized_moments"))
]
cells = pytest.mark.parametrize(("name", "feature"), CELLS)


def on_changing_counts(fn, name):
    if INPUTS[name][3] != "changing":
        return fn
    counts = itertools.cycle(200 + np.arange(200) * 77 % 200)
    return lambda images: fn(images[: next(counts)])


@cells
def test_ours(ours, name, feature):
    ours(f"{feature}: {name}", on_changing_counts(FEATURES[feature][0], name), images_of(name))


@cells
@pytest.mark.parametrize("threads", peers.THREADS)
def test_opencv(peer, name, feature, threads):
    images = images_of(name)
    if threads > len(images):
        pytest.skip("one image")
    some = images[: max(-(-len(images) // 100), PEER_PIXELS // max(images[0].size, 400))]
    run = on_changing_counts(
        partial(peers.loop, FEATURES[feature][1](images), threads=threads), name
    )
    peer(
        f"{feature}: {name}", f"OpenCV ({threads} thr.)", lambda: run(some), len(images) / len(some)
    )
