"""A strict stand-in for CuPy on the host, so that the CuPy backend's Python runs without a GPU.

It computes with NumPy, and says nothing of how CuPy or a card behaves. It refuses what CuPy
refuses: implicit conversion to or from NumPy, keywords and names that CuPy lacks, arrays of another
device, and matrix products or copies to the host while a stream is being captured.
"""

import operator
import threading
from contextlib import contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace

import array_api_compat.numpy as standard
import numpy as np

from accel.backends import kernels

ABSENT_NAMES = {"vecdot", "unstack", "vector_norm", "matrix_norm", "svdvals"}
ABSENT_KEYWORDS = {"device", "correction", "stable", "descending", "upper", "where", "initial"}
PRODUCTS = {np.matmul, np.dot, operator.matmul}


class _State(threading.local):
    device = 0
    stream = None
    allocator = staticmethod(lambda size: None)
    lane = None  # inside a kernel: its block, its thread, and what the block shares


state = _State()
log = SimpleNamespace(launches=[], streams=[], graphs=0, pinned=0)
card = SimpleNamespace(free=1 << 30, limit=0, used=0, compute_type=1)


def capturing():
    return state.stream.captured if state.stream else None


def unwrapped(value):
    if isinstance(value, ndarray):
        if value.device.id != state.device:
            raise ValueError(f"the array is on device {value.device.id}, not on the current one")
        return value.host
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(unwrapped, value))
    return value


def wrapped(value):
    if isinstance(value, list | tuple):
        return tuple(map(wrapped, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def call(function, *args, mutates=False, **options):
    """Run one operation on the "device"; or, under capture, record it for each replay."""
    if state.lane is not None:
        return function(*args, **options)
    first, args = args[:1], unwrapped(args)
    options = {name: unwrapped(value) for name, value in options.items()}
    operation, graph = partial(function, *args, **options), capturing()
    if graph is not None and function in PRODUCTS:
        raise NotImplementedError("calling cuBLAS API during stream capture is unsupported")
    if mutates or options.get("out") is not None:
        graph.append(operation) if graph is not None else operation()
        return first[0] if mutates else wrapped(options["out"])
    result = wrapped(operation())
    if isinstance(result, ndarray):
        inputs = [x for x in args if isinstance(x, np.ndarray)]
        if not any(np.may_share_memory(result.host, x) for x in inputs):
            state.allocator(result.nbytes)
            if graph is not None and function is not np.empty:
                graph.append(lambda: np.copyto(result.host, operation()))
    return result


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, host):
        self.host, self.device = host, Device(state.device)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "nbytes", "flags", "strides"):
            return getattr(self.host, name)
        if name in ("T", "mT"):
            return self._view(getattr(self.host, name))
        if name in ("astype", "copy", "take", "reshape", "ravel", "sum", "max", "min"):
            return partial(_checked(getattr(np.ndarray, name)), self)
        raise AttributeError(name)

    def _view(self, host):
        view = ndarray(host)
        view.device = self.device
        return view

    def __len__(self):
        return len(self.host)

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, ndarray | np.ndarray) for part in parts):
            parts = tuple(asarray(p) if isinstance(p, np.ndarray) else p for p in parts)
            return call(operator.getitem, self, parts)
        return self._view(self.host[parts if Ellipsis in parts else (*parts, ...)])

    def __setitem__(self, index, value):
        call(operator.setitem, self, index, value, mutates=True)

    def get(self, stream=None, out=None):
        if capturing() is not None:
            raise RuntimeError("a copy to the host is not allowed during stream capture")
        if out is None:
            return self.host.copy()
        assert (out.shape, out.dtype, out.flags.forc) == (self.shape, self.dtype, True)
        out[...] = self.host
        return out

    def set(self, array, stream=None):
        assert (array.shape, array.dtype, self.flags.forc) == (self.shape, self.dtype, True)
        self.host[...] = array

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def _operators():
    def method(function, **how):
        return lambda *args: call(function, *args, **how)

    for name in ["lt", "le", "eq", "ne", "gt", "ge", "neg", "abs", "invert"]:
        setattr(ndarray, f"__{name}__", method(getattr(operator, name)))
    for name in [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
        "and",
        "or",
        "lshift",
    ]:
        function = getattr(operator, f"__{name}__")
        setattr(ndarray, f"__{name}__", method(function))
        setattr(ndarray, f"__r{name}__", lambda a, b, function=function: call(function, b, a))
        setattr(ndarray, f"__i{name}__", method(getattr(operator, f"__i{name}__"), mutates=True))


_operators()


def _checked(function, absent=ABSENT_KEYWORDS):
    def run(*args, **options):
        for keyword in absent & options.keys():
            raise TypeError(f"got an unexpected keyword argument {keyword!r}")
        device = options.pop("device", None)
        assert device is None or device.id == state.device
        return call(function, *args, **options)

    if isinstance(function, np.ufunc):
        run.at = lambda *args: call(function.at, *args, mutates=True)
    return run


class Foreign:
    """Another library's array on the "device"."""

    def __init__(self, host):
        self.host = host

    def __dlpack_device__(self):
        return 2, 1


def asarray(x, dtype=None, *, device=None, copy=None):
    if isinstance(x, ndarray):
        return x.astype(dtype or x.dtype, copy=bool(copy))
    if isinstance(x, Foreign):
        return ndarray(x.host)
    if capturing() is not None:
        raise RuntimeError("a copy from the host is not allowed during stream capture")
    return ndarray(np.array(x, dtype))


class Device:
    def __init__(self, index):
        self.id, self.earlier = index, []

    def __eq__(self, other):
        return self.id == other.id

    def __enter__(self):
        self.earlier.append(state.device)
        state.device = self.id

    def __exit__(self, *_):
        state.device = self.earlier.pop()


class Stream:
    def __init__(self, non_blocking=False):
        self.non_blocking, self.captured, self.earlier = non_blocking, None, []

    @classmethod
    def from_external(cls, owner):
        stream = cls()
        version, stream.ptr = owner.__cuda_stream__()
        assert version == 0
        return stream

    def __enter__(self):
        self.earlier.append(state.stream)
        state.stream = self

    def __exit__(self, *_):
        state.stream = self.earlier.pop()

    def synchronize(self):
        assert self.captured is None, "a stream cannot be synchronised during capture"

    def begin_capture(self):
        assert self.non_blocking, "the default stream cannot be captured"
        self.captured = []

    def end_capture(self):
        operations, self.captured = self.captured, None
        log.graphs += 1
        return SimpleNamespace(launch=lambda stream: [operation() for operation in operations])


@contextmanager
def using_allocator(allocator):
    earlier, state.allocator = state.allocator, allocator
    try:
        yield
    finally:
        state.allocator = earlier


def launch(entry, grid, block, arguments):
    """One Python thread for each CUDA thread, a block at a time."""
    (threads,) = block
    assert 0 < grid[0] < 2**31 and 0 < grid[1] < 2**16
    assert 0 < threads <= 1024
    assert all(type(x) is np.int32 or x.flags.c_contiguous for x in arguments)
    log.launches.append(grid)
    log.streams.append(state.stream)
    arguments, errors = unwrapped(arguments), []

    def run(lane):
        state.lane = lane
        try:
            with np.errstate(all="ignore"):
                entry(*arguments)
        except Exception as error:
            errors.append(error)
            lane.barrier.abort()

    for k in reversed(list(np.ndindex(grid))):
        shared = {"block": k, "grid": grid, "barrier": threading.Barrier(threads), "memory": {}}
        lanes = [SimpleNamespace(thread=(j,), taken=0, **shared) for j in range(threads)]
        workers = [threading.Thread(target=run, args=(lane,)) for lane in lanes]
        for act in (threading.Thread.start, threading.Thread.join):
            for worker in workers:
                act(worker)
    if errors:
        raise errors[0]


def shared_memory(dtype, size):
    state.lane.taken += 1
    memory = state.lane.memory.setdefault(state.lane.taken, np.full(size, 10**9).astype(dtype))
    assert sum(x.nbytes for x in list(state.lane.memory.values())) <= 48 << 10
    return memory


class _Index:
    def __init__(self, name):
        self.name = name

    @property
    def x(self):
        return getattr(state.lane, self.name)[0]

    @property
    def y(self):
        return getattr(state.lane, self.name)[1]


def atomic(function, lock=threading.Lock()):  # noqa: B008
    def run(*arguments):
        with lock:
            return function(*arguments)

    return run


def empty_pinned(shape, dtype):
    log.pinned += 1
    return np.empty(shape, dtype)


def _module(name, source=None, absent=frozenset(), **members):
    """`source`'s functions on the "device", and `members`."""
    module = ModuleType(name)
    for key, value in vars(source).items() if source else ():
        if not key.startswith("_") and not (absent and key in ABSENT_NAMES):
            is_function = callable(value) and not isinstance(value, type)
            setattr(module, key, _checked(value, absent) if is_function else value)
    vars(module).update(members)
    return module


def modules():
    """What to put into `sys.modules`."""
    default = Stream()
    runtime = SimpleNamespace(
        memGetInfo=lambda: (card.free, 1 << 30),
        getDeviceProperties=lambda index: {"name": b"stand-in"},
    )
    pool = SimpleNamespace(
        free_bytes=lambda: 0, get_limit=lambda: card.limit, used_bytes=lambda: card.used
    )
    cuda = SimpleNamespace(
        Device=Device,
        get_device_id=lambda: state.device,
        Stream=Stream,
        runtime=runtime,
        get_current_stream=lambda: state.stream or default,
        get_allocator=lambda: state.allocator,
        using_allocator=using_allocator,
    )
    core = _module(
        "cupy._core",
        get_compute_type=lambda dtype: card.compute_type,
        set_compute_type=lambda dtype, kind: setattr(card, "compute_type", kind),
    )
    jit = SimpleNamespace(
        rawkernel=lambda device: lambda fn: fn if device else partial(launch, fn),
        syncthreads=lambda: state.lane.barrier.wait(),
        shared_memory=shared_memory,
        threadIdx=_Index("thread"),
        blockIdx=_Index("block"),
        gridDim=_Index("grid"),
        atomic_add=atomic(kernels.atomic_add),
        atomic_cas=atomic(kernels.compare_and_swap),
    )
    cupy = _module(
        "cupy",
        np,
        ABSENT_KEYWORDS,
        __version__="stand-in",
        ndarray=ndarray,
        asarray=lambda x, dtype=None: asarray(x, dtype),
        asnumpy=lambda x, out=None: x.get(out=out),
        linalg=_module("cupy.linalg", np.linalg, ABSENT_KEYWORDS),
        cuda=cuda,
        _core=core,
        get_default_memory_pool=lambda: pool,
    )
    extensions = {name: _module(name, getattr(standard, name)) for name in ("linalg", "fft")}
    listed = [
        cupy,
        core,
        _module("cupy._core._routines_linalg", COMPUTE_TYPE_DEFAULT=1),
        _module("cupyx", jit=jit, empty_pinned=empty_pinned),
        _module("array_api_compat.cupy", standard, asarray=asarray, **extensions),
    ]
    return {module.__name__: module for module in listed}
