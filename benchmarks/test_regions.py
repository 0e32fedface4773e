"""Measuring thousands of labelled regions."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from accel.features import regionprops_table

SHAPES = "5,000 regions in 2048 x 2048: area, centroid, orientation, Hu"
INTENSITY = "5,000 regions in 2048 x 2048: intensity mean"
PROPERTIES = ("area", "centroid", "orientation", "moments_hu")


@cache
def cells():
    """Tilted ellipses at random places, some of which overlap."""
    rng, labels = np.random.default_rng(0), np.zeros((2048, 2048), "int32")
    down, across = np.mgrid[-14:15, -14:15]
    for label in range(1, 5001):
        (a, b), angle = rng.uniform(5, 14, 2), rng.uniform(0, np.pi)
        along = down * np.cos(angle) + across * np.sin(angle)
        inside = (along / a) ** 2 + (down**2 + across**2 - along**2) / b**2 < 1
        row, column = rng.integers(2048 - 29, size=2)
        labels[row : row + 29, column : column + 29][inside] = label
    return labels, rng.integers(4096, size=labels.shape).astype("uint16")


def test_shapes(ours):
    ours(SHAPES, lambda labels: regionprops_table(labels, None, PROPERTIES), cells()[0])


def test_shapes_scikit_image(peer):
    measure = pytest.importorskip("skimage.measure")
    peer(SHAPES, "scikit-image", lambda: measure.regionprops_table(cells()[0], None, PROPERTIES))


def test_shapes_opencv(peer):
    cv2, labels = pytest.importorskip("cv2"), cells()[0]

    def measure():
        boxes = enumerate(ndimage.find_objects(labels), 1)
        masks = ((labels[box] == label).view("uint8") for label, box in boxes if box)
        return [cv2.HuMoments(cv2.moments(mask, True)) for mask in masks]

    peer(SHAPES, "find_objects and OpenCV", measure)


def test_intensity(ours):
    ours(INTENSITY, lambda *images: regionprops_table(*images, ["intensity_mean"]), *cells())


def test_intensity_bincount(peer):
    labels, pixels = (x.ravel() for x in cells())
    peer(INTENSITY, "numpy.bincount", lambda: (np.bincount(labels, pixels), np.bincount(labels)))
