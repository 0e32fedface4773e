"""Run a feature's kernels on the thread pool: whole images to a thread, or the tiles of one."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from accel.backends.blocks import spans_of
from accel.backends.cores import worker_count
from accel.backends.kernels import Feature, Step, assembly
from accel.backends.kernels.assembly import address_of
from accel.backends.kernels.cpu_program import ALL_TILES, Plan, allocate, kernel_of, program
from accel.backends.kernels.demand import Demand, demand_for
from accel.backends.threads import share_out

_BLOCK_PIXELS = 100_000  # stay in the cache from one step to the next, and repay a thread
_LARGE_PIXELS = 2 * _BLOCK_PIXELS  # an image whose every pass repays a thread
_CALL_PIXELS = 4_000_000  # Ctrl-C is seen only between calls


class _Selected(NamedTuple):
    plan: Plan
    address: int
    kept: Any


@lru_cache(maxsize=1024)
def demands(steps: tuple[Step, ...], pixel: np.dtype) -> list[Demand]:
    """One for each step, whose pixels are the results of the one before."""
    found = []
    for factory, options, _ in steps:
        found.append(demand_for(program, factory, options, pixel))
        pixel = np.dtype(kernel_of(factory, options).out[0])
    return found


def functions(feature: Feature, pixel: np.dtype, work: int) -> list[Any] | None:
    """Each step's machine code, or None while the array form should serve."""
    found = [demand.function(work) for demand in demands(feature.steps, pixel)]
    return found if all(found) else None


def fits(feature: Feature, height: int, width: int) -> bool:
    """Whether the 32 bits in which stages keep places are enough for this size."""
    return height * width < _CALL_PIXELS or all(
        max(assembly.buffer_lengths(kernel_of(step.factory, step.options), height, width)) < 1 << 31
        for step in feature.steps
    )


@lru_cache(maxsize=256)
def _planned(steps: tuple[Step, ...], height: int, width: int) -> list[_Selected]:
    return _selected([Plan(step, height, width) for step in steps], slice(None))


def _selected(plans: list[Plan], sizes: slice) -> list[_Selected]:
    return [_Selected(plan, *plan.select(sizes)) for plan in plans]


def launch(feature: Feature, compiled: list[Any], images: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out`, which has a flat row for each image. Returns whether that is surely finite."""
    count, steps = len(images), _planned(feature.steps, *images.shape[1:3])
    if images.size <= _BLOCK_PIXELS:
        return _whole_images(compiled, steps, count, _packed(images), out)
    pixels, workers = math.prod(images.shape[1:]), worker_count()
    if pixels > _CALL_PIXELS or (pixels > _LARGE_PIXELS and count < 4 * workers):
        for image, row in zip(images, out, strict=True):
            _by_tiles(compiled, steps, _packed(image), row)
        return False

    def run(span: slice) -> bool:
        block = _packed(images[span])
        return _whole_images(compiled, steps, len(block), block, out[span])

    rows = max(1, _BLOCK_PIXELS // pixels)
    if images.flags.c_contiguous and len(steps) == 1:  # no copy, so nothing to hold in the cache
        rows = max(rows, -(-count // _calls_for(images.size)))
    return all(share_out(lambda share: all(list(map(run, share))), spans_of(count, rows)))


def suits_a_list(sizes: np.ndarray) -> bool:
    """Whether no image is so large that the other threads should share it."""
    pixels = sizes[:, 0] * sizes[:, 1]
    share = pixels.sum() // (2 * worker_count())
    return pixels.max() <= min(_CALL_PIXELS, max(_LARGE_PIXELS, share))


def launch_list(
    feature: Feature,
    compiled: list[Any],
    images: Sequence[np.ndarray],
    sizes: np.ndarray,
    pixel: np.dtype,
) -> tuple[np.ndarray, bool]:
    """The results of images of these `sizes`, end to end, and whether they are surely finite."""
    plans = [Plan(step, sizes[:, 0], sizes[:, 1]) for step in feature.steps]
    ends = np.cumulative_sum(plans[-1].layouts[:, assembly.OUT_SIZE], include_initial=True)
    out = np.empty(ends[-1], feature.spec.out_type)
    group = np.cumsum(plans[0].layouts[:, assembly.IMAGE_SIZE]) // (8 * _BLOCK_PIXELS)
    cuts = [0, *(np.flatnonzero(np.diff(group)) + 1).tolist(), len(images)]

    def run(span: slice) -> bool:
        # Unlike `concatenate`, this does not hand over Python's lock for every image.
        joined = b"".join([np.ascontiguousarray(image, pixel).data for image in images[span]])
        pixels = np.frombuffer(joined, pixel)
        result = out[ends[span.start] : ends[span.stop]]
        return _whole_images(compiled, _selected(plans, span), 1, pixels, result)

    spans = [slice(*pair) for pair in itertools.pairwise(cuts)]
    return out, all(share_out(lambda share: all(list(map(run, share))), spans))


def _packed(images: np.ndarray) -> np.ndarray:
    return images if images.flags.c_contiguous and images.flags.aligned else images.copy()


def _calls_for(pixels: int) -> int:
    """As many for each worker, and none of them long."""
    return worker_count() * -(-pixels // (worker_count() * _CALL_PIXELS))


def _whole_images(
    compiled: list[Any], steps: list[_Selected], count: int, pixels: np.ndarray, out: np.ndarray
) -> bool:
    """Take `count` images of each selected size through every step, on this thread."""
    finite = True
    for function, step in zip(compiled, steps, strict=True):
        result = out if step is steps[-1] else np.empty(pixels.size, out.dtype)
        buffers, _kept = allocate(step.plan.buffer_bytes + step.plan.scratch_bytes)
        memory = address_of(pixels), address_of(result), buffers, buffers + step.plan.buffer_bytes
        finite &= bool(function(count, 0, ALL_TILES, *memory, step.address))
        pixels = result
    return finite


def _by_tiles(
    compiled: list[Any], steps: list[_Selected], image: np.ndarray, out: np.ndarray
) -> None:
    for function, step in zip(compiled, steps, strict=True):
        result = out if step is steps[-1] else np.empty(image.size, out.dtype)
        _share_tiles(function, step, image, result)
        image = result


def _share_tiles(function: Any, step: _Selected, image: np.ndarray, out: np.ndarray) -> None:
    buffers, _kept = allocate(step.plan.buffer_bytes)

    def run(share: Iterable[range]) -> None:
        scratch, _kept = allocate(step.plan.scratch_bytes)
        memory = address_of(image), address_of(out), buffers, scratch
        for tiles in share:
            function(1, tiles.start, tiles.stop, *memory, step.address)

    for tiles in assembly.pass_ranges(step.plan.layouts[0]):
        spans = spans_of(len(tiles), -(-len(tiles) // _calls_for(image.size)))
        share_out(run, [tiles[span] for span in spans])
