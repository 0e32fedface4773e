"""`accel compile`."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import click

from accel.cli._shared import on_backend, print_json

_ORDINAL = click.IntRange(min=1)
_PIXEL_TYPES = ("uint8", "float32", "float64", "bool", "uint16", "int16", "int32", "int64")


@click.command("compile", context_settings={"show_default": True})
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    default=_PIXEL_TYPES[:3],
    type=click.Choice(_PIXEL_TYPES),
    help="A type of pixel. May be repeated.",
)
@click.option(
    "--hog",
    "hogs",
    multiple=True,
    default=[(9, 8, 3), (9, 8, 2), (9, 4, 2)],
    type=(click.IntRange(1, 360), _ORDINAL, _ORDINAL),
    metavar="BINS CELL BLOCK",
    help="HOG's orientations, and the sides of its cell and block. May be repeated.",
)
@on_backend
def compile(dtypes: tuple[str, ...], hogs: tuple[tuple[int, ...], ...], as_json: bool) -> None:
    """Compile the kernels now, for a container or a service. Each serves every image size.

    For other options, run your own program once with ACCEL_KERNELS=always.
    """
    from concurrent.futures import ThreadPoolExecutor
    from contextvars import copy_context

    from tqdm import tqdm

    from accel.backends import BackendError
    from accel.backends.cores import worker_count
    from accel.backends.kernels.cache import writable_folder

    folder = writable_folder()
    calls = [call for dtype in dtypes for call in _features(dtype, hogs)] + _commands()
    with (
        _always(),
        warnings.catch_warnings(),
        ThreadPoolExecutor(worker_count()) as pool,  # each thread waits for a compiler of its own
    ):
        warnings.simplefilter("ignore", UserWarning)
        warnings.filterwarnings("error", "the slower array form")
        started = [pool.submit(copy_context().run, call) for call in calls]
        try:
            for future in tqdm(started, unit=" kernels", disable=None, leave=False, delay=1):
                future.result()
        except RuntimeWarning as failure:
            raise BackendError(str(failure).partition(": ")[2]) from failure
        finally:
            pool.shutdown(cancel_futures=True)
    if as_json:
        print_json({"folder": str(folder)})
    else:
        click.echo(f"The kernels are compiled. Those for the CPU are in {folder}")


@contextmanager
def _always() -> Iterator[None]:
    before = os.environ.get("ACCEL_KERNELS")
    os.environ["ACCEL_KERNELS"] = "always"
    try:
        yield
    finally:
        del os.environ["ACCEL_KERNELS"]
        if before is not None:
            os.environ["ACCEL_KERNELS"] = before


def _features(dtype: str, hogs: tuple[tuple[int, ...], ...]) -> list[Callable[[], Any]]:
    """A call that needs each kernel for this type of pixel."""
    import numpy as np

    from accel import features

    image = np.zeros((8, 8), dtype)
    names = ["raw_moments", "central_moments", "normalized_moments", "hu_moments", "deskew"]
    calls: list[Callable[[], Any]] = [partial(getattr(features, name), image) for name in names]
    calls += [partial(features.shape_features, image, threshold=level) for level in (None, 0)]
    calls += [partial(features.direction_histograms, image, deskew=on) for on in (False, True)]
    for bins, cell, block in hogs:
        options, side = (bins, (cell, cell), (block, block)), cell * block
        calls.append(partial(features.hog, np.zeros((side, side), dtype), *options))
        colour = np.zeros((side, side, 3), dtype)
        calls.append(partial(features.hog, colour, *options, channel_axis=-1))
    return calls


def _commands() -> list[Callable[[], Any]]:
    """What `accel mnist` and the models need besides."""
    import numpy as np

    from accel import features, models, study

    upright = np.zeros((28, 28), "float32")
    calls: list[Callable[[], Any]] = [partial(features.hog, upright, **study.hog_options((28, 28)))]
    calls.append(partial(models.grouped_least_squares, [0, 1], [0, 1], [0, 0]))
    for dtype in ("float32", "float64"):
        table = np.eye(2, dtype=dtype)
        calls.append(partial(models.MLPRegressor(1, max_iter=1).fit, table, table[0]))
    return calls
