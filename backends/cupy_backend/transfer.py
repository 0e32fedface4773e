"""Large copies between the host and a GPU.

The bus is several times quicker than one core can fill pinned memory, or touch a new array's pages.
So several threads each carry pieces through a pinned buffer of their own.
"""

from collections.abc import Iterable

import cupy
import cupyx
import numpy as np

from accel.backends.blocks import spans_of
from accel.backends.library import Array
from accel.backends.threads import share_out

_PIECE = 4 << 20  # bytes
_WORTH_THREADS = 3 * _PIECE


def upload(x: np.ndarray) -> Array:
    """A host array on the current device."""
    if x.nbytes < _WORTH_THREADS or x.dtype.kind not in "buif":
        return cupy.asarray(x)
    if abs(x.strides[0]) < abs(x.strides[-1]):  # column by column: keep that layout
        return upload(x.T).T
    result = cupy.empty(x.shape, x.dtype)
    _carry(x, result, upward=True)
    return result


def download(x: Array, out: np.ndarray | None = None) -> np.ndarray:
    """A device array on the host, in the C-contiguous `out` if that is given."""
    if x.nbytes < _WORTH_THREADS:
        return cupy.asnumpy(x, out=out)
    out = np.empty(x.shape, x.dtype) if out is None else out
    with cupy.cuda.Device(x.device.id):
        _carry(out, cupy.ascontiguousarray(x), upward=False)
    return out


def _carry(host: np.ndarray, device: Array, upward: bool) -> None:
    if host.flags.c_contiguous:  # then a piece need not be whole rows
        host, device = host.reshape(-1), device.reshape(-1)
    rows = max(1, _PIECE * len(host) // host.nbytes)

    def work(share: Iterable[slice]) -> None:
        with cupy.cuda.Device(device.device.id):
            stream = cupy.cuda.Stream(non_blocking=True)
            pinned = cupyx.empty_pinned((rows, *host.shape[1:]), host.dtype)
            for span in share:
                piece = pinned[: span.stop - span.start]
                if upward:
                    piece[...] = host[span]
                    device[span].set(piece, stream)
                    stream.synchronize()
                else:
                    host[span] = device[span].get(stream, out=piece)

    # The caller's stream may still be using this memory.
    cupy.cuda.get_current_stream().synchronize()
    share_out(work, spans_of(len(host), rows))
