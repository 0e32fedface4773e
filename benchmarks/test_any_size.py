"""HOG beyond the digits: colour windows, a 4K picture, crops of mixed sizes, and an empty cache."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from accel import features
from benchmarks import peers

WINDOWS = "HOG, 10,000 colour windows of 128 x 64"
COLOUR_4K = "HOG, one 4K colour picture"
GREY_4K = "HOG, one 4K grey picture"
CROPS = "HOG, 2,000 grey crops of 32 to 200 pixels a side"
workloads = pytest.mark.parametrize("workload", [WINDOWS, COLOUR_4K, GREY_4K, CROPS])


@cache
def images_of(workload):
    photo, rng = pytest.importorskip("skimage.data").astronaut(), np.random.default_rng(0)
    picture = np.ascontiguousarray(np.tile(photo, (5, 8, 1))[:2160, :3840])
    if workload == WINDOWS:
        return np.array(
            [photo[y : y + 128, x : x + 64] for y, x in rng.integers(0, 380, (10_000, 2))]
        )
    if workload == CROPS:
        boxes = np.hstack([rng.integers(0, 1500, (2000, 2)), rng.integers(32, 201, (2000, 2))])
        return [picture[y : y + h, x : x + w, 1].copy() for y, x, h, w in boxes]
    return picture[None] if workload == COLOUR_4K else picture[None, ..., 1].copy()


@workloads
def test_hog(ours, place, workload):
    images = images_of(workload)
    axis = -1 if images[0].ndim == 3 else None
    if workload == CROPS and (place.resident or place.backend != "numpy"):
        pytest.skip("a list goes to a GPU one size at a time")
    ours(workload, lambda x: features.hog(x, 9, (8, 8), (2, 2), channel_axis=axis), images)


def each(functions, images, threads):
    def run(k):
        return [f(x) for f, x in zip(functions[k::threads], images[k::threads], strict=True)]

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


@workloads
@pytest.mark.parametrize("threads", peers.THREADS)
def test_peers_hog_opencv(peer, workload, threads):
    images, for_size = images_of(workload), cache(lambda size: peers.opencv_hog(size, 8))
    functions = [for_size(image.shape[:2]) for image in images]
    peer(workload, f"OpenCV ({threads} thr.)", lambda: each(functions, images, threads))


@workloads
@pytest.mark.parametrize("threads", peers.THREADS)
def test_peers_hog_fasthog(peer, workload, threads):
    """fasthog takes grey float64, and gives a quarter as many values. It writes out of bounds
    unless an image is upright and of whole cells, so each is turned and trimmed beforehand."""
    hog, cv2 = pytest.importorskip("fasthog").hog, peers.opencv()
    upright = [x if len(x) >= x.shape[1] else x.swapaxes(0, 1) for x in images_of(workload)]
    images = [x[: len(x) // 8 * 8, : x.shape[1] // 8 * 8].copy() for x in upright]

    def describe(image):
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
        return hog(grey.astype("float64"), signed=False)

    peer(
        workload,
        f"fasthog ({threads} thr.)",
        lambda: each([describe] * len(images), images, threads),
    )


CALLS = """
import json, time, numpy as np
from accel.features import hog
rng, times = np.random.default_rng(0), []
batches = [rng.integers(0, 256, (50, 40 + 8 * k, 90 - 7 * k), "uint8") for k in range(8)]
for k in range(1400):
    start = time.perf_counter()
    hog(batches[k % 8])
    times.append(time.perf_counter() - start)
print(json.dumps([sum(times), max(times[1:])]))
"""


def process(folder, kernels, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "ACCEL_KERNELS": kernels}
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *arguments], env=environment)
    return time.perf_counter() - start, printed


@pytest.mark.large
def test_calls_from_an_empty_cache(tmp_path, note):
    (off, _), (total, longest) = (json.loads(process(tmp_path, k, "-c", CALLS)[1]) for k in "01")
    figures = (
        f"{total:.2f} s, and {off:.2f} s with kernels off; longest call {longest * 1e3:.0f} ms"
    )
    note("1,400 calls of HOG, 50 images of one of eight sizes, empty cache", figures)


@pytest.mark.large
def test_the_study_from_an_empty_cache(tmp_path, note):
    off, *runs = (process(tmp_path, k, "-m", "accel", "mnist", "--json")[0] for k in "01111")
    figures = f"{', '.join(f'{x:.1f}' for x in runs)} s, and {off:.1f} s with kernels off"
    note("accel mnist, four runs from an empty cache", figures)
