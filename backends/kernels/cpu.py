"""Compile a kernel's stages with Numba, and run them on the thread pool."""

import hashlib
import inspect
import math
import sys
import threading
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from accel.backends.blocks import spans_of
from accel.backends.cores import worker_count
from accel.backends.kernels import Kernel, KernelFactory, KernelResult, KernelSteps, Ops, fuse
from accel.backends.threads import share_out

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "nsz", "contract"}, "error_model": "numpy"}
_BLOCK_PIXELS = 100_000
_CALL_PIXELS = 4_000_000  # Ctrl-C is seen only between calls
_compiling = threading.Lock()


@intrinsic
def _row(_: Any, array: Any, row: Any) -> Any:
    """A bare pointer to a row. Unlike a view it counts no references and checks for no negative
    index, either of which would keep LLVM from vectorising a stage."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(signature.args[0])(context, builder, args[0])
        return builder.gep(view.data, [builder.mul(args[1], builder.extract_value(view.shape, 1))])

    return types.CPointer(array.dtype)(array, types.intp), emit


@intrinsic
def _sync(_: Any) -> Any:
    """One lane waits for nobody. This is the place to tell LLVM that no two buffers overlap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for argument in builder.function.args[-5:]:
            argument.add_attribute("noalias")
        return context.get_dummy_value()

    return types.none(), emit


@intrinsic
def _is_signed(_: Any, array: Any) -> Any:
    signed = isinstance(array.dtype, types.Float) or getattr(array.dtype, "signed", False)
    return types.boolean(array), lambda context, *_: context.get_constant(types.boolean, signed)


def _function(fn: Any) -> Any:
    return numba.njit(
        fn, forceinline=True, no_cfunc_wrapper=True, no_cpython_wrapper=True, **_OPTIONS
    )


_OPS = Ops(
    sqrt=math.sqrt, abs=abs, floor=np.floor, hypot=math.hypot, atan2=math.atan2, function=_function
)
_body: Any = None  # each compiled copy of a driver sees its own function under this name


def _image_driver(images: Any, out: Any, work: Any, index: Any, table: Any) -> bool:
    """Returns whether the results are finite. From unsigned pixels they always are."""
    finite = True
    for k in range(len(images)):
        _body(0, 1, _row(images, k), _row(out, k), _row(work, 0), _row(index, 0), _row(table, 0))
        if _is_signed(images):
            result = _row(out, k)
            for i in range(out.shape[1]):
                finite &= abs(result[i]) < out.dtype.type(np.inf)
    return finite


def _update_driver(a: Any, b: Any, c: Any, fed: Any, scalars: Any) -> None:
    for i in range(len(fed)):
        a[i], b[i], c[i] = _body(np.sqrt, a[i], b[i], c[i], fed[i], *scalars)


def _cached(driver: Any, body: Any, source: Any, key: Any, **options: Any) -> Any:
    """`driver` around `body`, compiled on demand and kept on disk. `source` defines the body.

    Numba files its cache under a function's name, cannot key on a closure, and overlooks edits to
    other files. So a driver has no closure, and its name is a digest of all that matters.
    """
    digest = hashlib.sha256(repr((source.__qualname__, key)).encode())
    # A kernel also takes constants and helpers from the folder above its own.
    for folder in (Path(inspect.getfile(source)).parents[1], Path(__file__).parent):
        digest.update(_digest_of(folder))
    copy = FunctionType(driver.__code__, vars(sys.modules[__name__]) | {"_body": body})
    copy.__qualname__ = f"{source.__name__}_{digest.hexdigest()[:24]}"
    compiled = numba.njit(copy, nogil=True, no_cfunc_wrapper=True, **options)
    with suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return compiled


@cache
def _digest_of(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.rglob("*.py"))))).digest()


@cache
def fused_update(fn: Any) -> Any:
    """`Backend.update` for three flat arrays, in one pass. With no reordering allowed, it equals
    the array form bit for bit, so a fit may change from one to the other midway."""
    return _cached(
        _update_driver, numba.njit(fn, error_model="numpy"), fn, None, error_model="numpy"
    )


@lru_cache(maxsize=256)
def _compile(factory: KernelFactory, spec: Hashable, pixel: np.dtype) -> tuple[Kernel, Any, Any]:
    kernel = factory(_OPS, spec)
    stages = fuse(kernel.stages, _function, _sync)
    compiled = _cached(_image_driver, stages, factory, (spec, pixel), **_OPTIONS)

    def matrix(dtype: Any, readonly: bool = False) -> Any:
        return types.Array(numba.from_dtype(np.dtype(dtype)), 2, "C", readonly=readonly)

    scratch = (matrix(kernel.work_type), matrix("int32"), matrix(kernel.work_type))
    compiled.compile((matrix(pixel, True), matrix(kernel.out_type), *scratch))
    compiled.disable_compile()
    return kernel, compiled, np.array(kernel.table, kernel.work_type).reshape(1, -1)


def launch(steps: KernelSteps, images: np.ndarray, out: np.ndarray | None) -> KernelResult:
    """`out`, if given, has one flat row for each image, in any type of float."""
    built, dtype = [], images.dtype
    with _compiling:
        for factory, spec in steps:
            built.append(_compile(factory, spec, dtype))
            dtype = built[-1][0].out_type
    count, pixels = len(images), math.prod(images.shape[1:])
    result = np.empty((count, math.prod(built[-1][0].out_shape)), dtype) if out is None else out
    direct = result.dtype == dtype

    def run(share: Iterable[slice]) -> bool:
        finite = True
        for span in share:
            block = np.ascontiguousarray(images[span]).reshape(-1, pixels)
            for k, (kernel, compiled, table) in enumerate(built, 1):
                if direct and k == len(built):
                    target = result[span]
                else:
                    target = np.empty((len(block), math.prod(kernel.out_shape)), kernel.out_type)
                work = np.empty((1, kernel.work_size), kernel.work_type)
                index = np.empty((1, kernel.index_size), "int32")
                finite &= compiled(block, target, work, index, table)
                block = target
            if not direct:
                with np.errstate(over="ignore"):
                    result[span] = block
        return finite

    rows = max(1, _BLOCK_PIXELS // pixels)
    if count <= rows:
        return KernelResult(result, run([slice(0, count)]))
    if images.flags.c_contiguous and len(built) == 1:  # no copy, so nothing to hold in the cache
        calls = worker_count() * -(-images.size // (worker_count() * _CALL_PIXELS))
        rows = max(rows, -(-count // calls))
    return KernelResult(result, all(share_out(run, spans_of(count, rows))))
