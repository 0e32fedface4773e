"""Where a call computes: device arrays where they live, host data on the selected backend."""

import sys
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends.base import Backend, standard_backend
from accel.backends.blocks import on_device, spans_of
from accel.backends.cores import within_core_limit, worker_count
from accel.backends.library import Array, DTypeLike
from accel.backends.numpy_backend import NUMPY
from accel.backends.selection import selected

_HOST_TYPES = (np.ndarray, np.generic, list, tuple)


def is_dask(x: Any) -> bool:
    # Whoever holds such an array has imported Dask already.
    return "dask.array" in sys.modules and isinstance(
        x, getattr(sys.modules["dask.array"], "Array", ())
    )


def _home(x: Any, fitting: bool = False) -> Backend | None:
    """The backend on which `x` lives, or None for host data."""
    if x is None or isinstance(x, _HOST_TYPES):
        return None
    # Whoever holds such an array has imported its library already.
    if "cupy" in sys.modules and isinstance(x, sys.modules["cupy"].ndarray):
        from accel.backends.cupy_backend import cupy_backend

        return cupy_backend(x.device.id, True)
    if "jax" in sys.modules and isinstance(x, sys.modules["jax"].Array):
        from accel.backends.jax_backend import backend_on, device_of

        return backend_on(device_of(x), fitting)
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        from accel.backends.torch_backend import torch_backend

        return torch_backend(x.device, True, fitting)
    if hasattr(type(x), "__array_namespace__") and not is_dask(x):
        return standard_backend(x.__array_namespace__(), x.device)
    return None


def on_host(x: Any) -> bool:
    """Whether `x` is host data: a NumPy array, a list, a data frame."""
    return _home(x) is None


def needs_widening(x: Any, always: bool = False) -> bool:
    """Whether only a call marked `fitting` would compute on `x` in float64, and there is a need:
    `always`, or because `x` holds integers that float32 would round."""
    home = _home(x)
    return home is not None and home._can_widen(x, always)


def namespace_of(x: Array) -> Any:
    """The array namespace of `x` itself: NumPy's for a host array, whatever backend is selected."""
    home = _home(x)
    return np if home is None else home.xp


def backend_of(x: Array) -> Backend:
    """The backend that computes on `x` where it is, for work too light to be worth a journey."""
    return _home(x) or NUMPY


def for_many_passes(backend: Backend, *arrays: Array | None) -> tuple[Backend, list[Array]]:
    """A backend and the arrays, placed so that one pass after another carries nothing across."""
    if backend is NUMPY or not (backend.is_gpu or backend.resident):
        return backend, list(arrays)
    placed = list(on_device(backend, arrays))
    return backend if backend.resident else _home(placed[0], True) or backend, placed


def host_spans(count: int, row_bytes: int, min_rows: int) -> list[slice]:
    """Pieces of a long batch on the host, each with one block for every core."""
    return spans_of(count, NUMPY._block_rows(row_bytes, min_rows) * worker_count())


class computing:
    """Enter the backend for these named arguments. Host data among them follows the others.

    `fitting` marks a call that is never traced or differentiated, and so may always compute in
    float64. `in_place` keeps host data on NumPy. This is a class since a generator would add a
    tenth to the time of a small call.
    """

    def __init__(self, *, fitting: bool = False, in_place: bool = False, **arrays: Any) -> None:
        backend, owner = None, ""
        for name, x in arrays.items():
            home = _home(x, fitting)
            if backend is None:
                backend, owner = home, name
            elif home is not None and not backend._shares_device(home):
                raise InputError(
                    f"{owner} is on {backend.name} {backend.describe()} but {name} is on "
                    f"{home.name} {home.describe()}; put both on one device, for example with "
                    "accel.asarray"
                )
        self._backend = backend or (NUMPY if in_place else selected())
        self._scope, self._limit = self._backend.scope(), within_core_limit()

    def __enter__(self) -> Backend:
        self._scope.__enter__()
        try:
            self._limit.__enter__()
        except BaseException:
            self._scope.__exit__(None, None, None)
            raise
        return self._backend

    def __exit__(self, *error: Any) -> None:
        try:
            self._limit.__exit__(*error)
        finally:
            self._scope.__exit__(*error)


def asarray(x: Any, dtype: DTypeLike | None = None) -> Array:
    """Move data to the selected backend's device, where accel will compute and leave results.

    Parameters
    ----------
    x : array-like
    dtype : dtype, default=None
        None keeps the type, but JAX gives 32-bit types unless x64 is on. A value that the new type
        cannot hold is refused.

    Returns
    -------
    array
        Of the selected backend, with the shape of `x`.

    Examples
    --------
    >>> import accel
    >>> accel.asarray([1, 2], "float32")
    array([1., 2.], dtype=float32)
    """
    backend, home = selected(), _home(x)
    if home is not None and not backend._shares_device(home):
        x = home.to_numpy(x)
    if on_host(x):
        x = host_array(x)
        _refuse_overflow(x, backend._offered(dtype or x.dtype), np.dtype(dtype or x.dtype))
    return backend._adopt(x, dtype)


def _refuse_overflow(x: np.ndarray, offered: np.dtype, wanted: np.dtype) -> None:
    if (
        not x.size
        or not {x.dtype.kind, offered.kind} <= set("iuf")
        or np.can_cast(x.dtype, offered)
    ):
        return
    finite = np.isfinite(x) if x.dtype.kind == "f" else True
    limits: Any = np.finfo(offered) if offered.kind == "f" else np.iinfo(offered)
    for extreme in (x.min(where=finite, initial=0), x.max(where=finite, initial=0)):
        if not int(limits.min) <= extreme.item() <= int(limits.max):
            cure = "ask for a wider type"
            if offered != wanted:
                cure = "turn on 64-bit types with jax.config.update('jax_enable_x64', True)"
            raise InputError(f"{extreme} does not fit in {offered}; {cure}, or keep it on the host")


def to_numpy(x: Any) -> np.ndarray:
    """Bring an array of any backend to the host. A Dask array is computed.

    Parameters
    ----------
    x : array-like

    Returns
    -------
    ndarray
        It may share memory with `x`, and be read-only.

    Examples
    --------
    >>> import accel
    >>> accel.to_numpy(accel.asarray([1.0, 2.0]))
    array([1., 2.])
    """
    x = x.compute() if is_dask(x) else x  # its blocks may be on a device
    home = _home(x)
    return np.asarray(x) if home is None else home.to_numpy(x)


def host_array(x: Any) -> np.ndarray:
    """Host data as an array in a type that every backend takes."""
    x = x if type(x) is np.ndarray else to_numpy(x)
    if x.dtype.kind == "f" and x.dtype.itemsize > 8:
        return x.astype("float64")
    return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("="))
