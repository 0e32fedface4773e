"""Peers' per-image functions, run over a batch at their best."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from accel.backends.threads import worker_count


def opencv():
    return pytest.importorskip("cv2")


def loop(fn, images, threads=1):
    """`fn` of each image, written into one array. Threads help a function that frees the GIL."""
    first = np.asarray(fn(images[0]))
    out = np.empty((len(images), *first.shape), first.dtype)
    out[0] = first

    def run(indices):
        for i in indices:
            out[i] = fn(images[i])

    if threads == 1 or len(images) < 3:
        run(range(1, len(images)))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, (range(1 + k, len(images), threads) for k in range(threads))))
    return out


# Which is faster depends on the function and the machine, so both are timed.
THREADS = sorted({1, worker_count()})


def opencv_hog(size, cell):
    """OpenCV's HOG is another variant (it interpolates votes), and so a peer for speed only."""
    height, width = (side // cell * cell for side in size)
    square = (cell, cell)
    descriptor = opencv().HOGDescriptor((width, height), (2 * cell, 2 * cell), square, square, 9)
    return lambda image: descriptor.compute(image[:height, :width])


def opencv_hu():
    cv2 = opencv()
    return lambda image: cv2.HuMoments(cv2.moments(image))


def opencv_deskew():
    cv2 = opencv()
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR

    def deskew(image):
        m, (height, width) = cv2.moments(image), image.shape
        slant = m["mu11"] / m["mu02"]
        down = m["m01"] / m["m00"] - (height - 1) / 2
        across = m["m10"] / m["m00"] - (width - 1) / 2 - slant * (height - 1) / 2
        return cv2.warpAffine(
            image, np.array([[1, slant, across], [0, 1, down]]), (width, height), flags=flags
        )

    return deskew
