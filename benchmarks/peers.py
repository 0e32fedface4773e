"""Peers' per-image functions, run over a batch at their best."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from accel.backends.cores import worker_count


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
POOLS = [*(f"{count} thr." for count in THREADS), f"{worker_count()} proc."]


@contextmanager
def pooled(pool, make, images):
    """A function that applies `make()` to each image, on threads or on processes.

    Processes are started beforehand, and share their input and output as mapped files.
    """
    workers, kind = pool.split()
    fn, workers = make(), int(workers)
    if kind == "thr.":
        yield lambda: loop(fn, images, workers)
        return
    first = np.asarray(fn(images[0]))
    with TemporaryDirectory() as folder, get_context("spawn").Pool(workers) as processes:
        np.save(f"{folder}/in.npy", images)
        np.lib.format.open_memmap(
            f"{folder}/out.npy", "w+", first.dtype, (len(images), *first.shape)
        )
        shares = [(make, folder, slice(k, None, workers)) for k in range(workers)]
        processes.starmap(_fill, shares)
        yield lambda: processes.starmap(_fill, shares)


@cache
def _mapped(path):
    return np.asarray(np.load(path, mmap_mode="r+"))


def _fill(make, folder, share):
    fn, images, out = make(), _mapped(f"{folder}/in.npy"), _mapped(f"{folder}/out.npy")
    for i in range(len(images))[share]:
        out[i] = fn(images[i])


def fasthog(cell):
    """It gives a quarter as many values as HOG with overlapping blocks."""
    hog = pytest.importorskip("fasthog").hog
    return lambda image: hog(image.astype("float64"), (cell, cell), signed=False)


def opencv_hog(size, cell):
    """OpenCV's HOG is another variant (it interpolates votes), and so a peer for speed only."""
    if not hasattr(opencv(), "HOGDescriptor"):
        pytest.skip("OpenCV 5 has no HOGDescriptor; install OpenCV 4")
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


def opencv_shape():
    """All three shape features from one `findContours`. Its areas are those of polygons and not
    counts of pixels, so this does less work than accel."""
    cv2 = opencv()

    def shape(image):
        ink = (image > 0.08 * image.max()).view("uint8")
        contours, tree = cv2.findContours(ink, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        length = area = 0.0
        for contour, links in zip(contours, tree[0], strict=True):
            if links[3] < 0:
                length = max(length, cv2.arcLength(contour, True))
            else:
                area += cv2.contourArea(contour)
        return length, area, len(contours)

    return shape


def opencv_directions(size):
    """Direction histograms from OpenCV's gradients, with NumPy for the votes and the pooling."""
    cv2, deskew, pixels = opencv(), opencv_deskew(), np.arange(size[0] * size[1])
    rows, columns = (
        np.exp(-(((np.arange(n) + 0.5) * 6 / n - np.arange(0.5, 6)[:, None]) ** 2) / 0.44).astype(
            "float32"
        )
        for n in size
    )

    def histograms(image):
        image = deskew(image.astype("float32"))
        length, angle = cv2.cartToPolar(cv2.Sobel(image, -1, 1, 0), cv2.Sobel(image, -1, 0, 1))
        turn = angle.ravel() * np.float32(6 / np.pi)
        lower = turn.astype("intp")
        upper_share = length.ravel() * (turn - np.floor(turn))
        votes = np.zeros((12, len(pixels)), "float32")
        votes[lower % 12, pixels] = length.ravel() - upper_share
        votes[(lower + 1) % 12, pixels] = upper_share
        pooled = rows @ votes.reshape(12, *size) @ columns.T
        return np.sqrt(np.abs(pooled) / pooled.sum())

    return histograms
