"""Which backend computes host data: `use_backend`, else the environment, else NumPy."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

from accel._errors import BackendError
from accel.backends.base import Backend
from accel.backends.numpy_backend import NUMPY

NAMES = ("numpy", "cupy", "jax", "torch", "auto")
_EXTRAS = {"cupy": "'cuda12' or 'cuda13'", "jax": "'jax' or 'jax-cuda'", "torch": "'torch'"}
_JAX_CACHE = "JAX_COMPILATION_CACHE_DIR"
_override: ContextVar[Backend | None] = ContextVar("accel_backend", default=None)


def selected() -> Backend:
    """The backend that computes host data in this thread or task."""
    return _override.get() or _open(
        os.environ.get("ACCEL_BACKEND") or "numpy", os.environ.get("ACCEL_DEVICE") or None
    )


@contextmanager
def use_backend(name: str, device: str | None = None) -> Iterator[Backend]:
    """Select the backend that computes host data, within a `with` block.

    It overrides `ACCEL_BACKEND` and `ACCEL_DEVICE` in this thread or task only.

    Parameters
    ----------
    name : {"numpy", "cupy", "jax", "torch", "auto"}
        "auto" is CuPy if it runs, else JAX or PyTorch on CUDA, else NumPy.
    device : {"cpu", "cuda", "cuda:N"}, default=None
        None takes the backend's GPU, if it has one.

    Raises
    ------
    BackendError
        If that backend or device cannot run.

    Examples
    --------
    >>> import accel
    >>> with accel.use_backend("numpy"):
    ...     accel.features.hu_moments(np.ones((5, 8, 8))).shape
    (5, 7)
    """
    backend = _open(name, device)
    token = _override.set(backend)
    try:
        yield backend
    finally:
        _override.reset(token)


@cache
def _open(name: str, device: str | None) -> Backend:
    if name not in NAMES:
        raise BackendError(
            f"unknown backend {name!r} (ACCEL_BACKEND or use_backend); "
            f"choose one of {', '.join(NAMES)}"
        )
    if device is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise BackendError(
            f"unknown device {device!r} (ACCEL_DEVICE or use_backend); choose cpu, cuda or cuda:N"
        )
    if name == "auto":
        return _first_usable(device)
    if name == "numpy":
        if device not in (None, "cpu"):
            raise BackendError(
                f"backend 'numpy' cannot run on {device}; choose 'cupy', 'jax' or 'torch'"
            )
        return NUMPY
    try:
        module = import_module(f"accel.backends.{name}_backend")
    except Exception as error:  # a mismatched jaxlib or CUDA raises other errors than ImportError
        raise BackendError(
            f"backend {name!r} cannot be imported ({error}). Install accel with its "
            f"{_EXTRAS[name]} extra"
        ) from error
    return module.open_device(device)


def _first_usable(device: str | None) -> Backend:
    if device != "cpu":
        for name in ("cupy", "jax", "torch"):
            with suppress(BackendError):
                return _open(name, device or "cuda")
        if device is not None:
            raise BackendError(f"no backend can run on {device}; `accel info` gives the reasons")
    return NUMPY


def survey() -> list[dict[str, Any]]:
    """Try each backend on each kind of device: its version, and the device or why it failed."""
    rows = []
    both = [(name, device) for name in ("jax", "torch") for device in ("cpu", "cuda")]
    for name, device in (("numpy", "cpu"), ("cupy", "cuda"), *both):
        row: dict[str, Any] = {"backend": name, "device": device, "version": None}
        with suppress(Exception):  # `_open` gives the reason
            row["version"] = import_module(name).__version__
        try:
            row |= {"available": True, "detail": _open(name, device).describe()}
        except BackendError as error:
            row |= {"available": False, "detail": str(error)}
        rows.append(row)
    return rows


def keep_compiled_programs(name: str) -> None:
    """Let JAX keep on disk what it compiles, which is half the time of a command. This changes
    JAX's settings, so it is only for a process of accel's own, and yields to any that are made."""
    if name not in ("jax", "auto") or "jax" in sys.modules or _JAX_CACHE in os.environ:
        return
    from zlib import crc32

    from accel.backends.kernels.cache import folder, processor

    os.environ[_JAX_CACHE] = str(folder() / f"jax-{crc32(repr(processor()).encode()):08x}")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(100 << 20))
    # JAX then compiles as if there were no cache.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
