"""Machine code for the CPU: kept on disk, and compiled by another process so that no call waits.

A file is named by the digest of all that is compiled, taken from the functions in memory. So no
upgrade can leave a stale one. Loading needs LLVM but not Numba, whose import and locks stay out of
the caller's process.
"""

import ctypes
import hashlib
import marshal
import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from accel._errors import BackendError, warn
from accel.backends.kernels import PRIMITIVES
from accel.backends.kernels.assembly import Program, advanced, barrier, pointer, references

_COMPILER = Path(__file__).with_name("compiler.py").read_bytes()
_DIGEST_BYTES = 32
_ROOM_BYTES = 2 << 20  # for all the usual kernels


class Native:
    """A program on its way to machine code. `function` is None until that is loaded."""

    def __init__(self, program: Program) -> None:
        body = _described(program.function), program.reorder
        self.request = marshal.dumps(body, 2)  # later versions vary with reference counts
        self.function: Callable[..., int] | None = None
        self._arguments = program.function.__code__.co_argcount
        self._outcome: bytes | BackendError | None = read(self.request)
        self._asked_in: int | None = None  # a forked child must ask again
        self._given_up = False

    def poll(self, wait: bool) -> Callable[..., int] | None:
        """The function. If it is not there, compile it: now, or for a later call."""
        if self._outcome is None and wait:
            self.compile(awaited=True)
        elif self._outcome is None and self._asked_in != os.getpid():
            self._asked_in = os.getpid()
            _in_background(self.compile)
        if isinstance(self._outcome, bytes):
            self.function = _loaded(self._outcome, self._arguments)
        elif self._outcome is not None and not self._given_up:
            self._given_up = True
            warn(RuntimeWarning, f"the slower array form will serve: {self._outcome}")
        return self.function

    def compile(self, awaited: bool = False) -> None:
        try:
            self._outcome = compiled(self.request, awaited)
        except BackendError as error:
            self._outcome = error


def _described(value: Any) -> tuple[Any, ...]:
    """A function and all that it refers to, as plain data."""
    if callable(value) and value in (*PRIMITIVES, barrier, pointer, advanced):
        return "primitive", value.__name__
    if isinstance(value, FunctionType):
        parts = tuple((name, _described(part)) for name, part in references(value).items())
        return "function", value.__code__, parts
    return "value", pickle.dumps(value, 4)


def folder() -> Path:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "accel")
    from platformdirs import user_cache_path

    return user_cache_path("accel") / "kernels"


def writable_folder() -> Path:
    from tempfile import TemporaryFile

    try:
        folder().mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder()) as probe:
            probe.write(bytes(_ROOM_BYTES))
    except OSError as error:
        raise BackendError(
            f"kernels cannot be kept in {folder()} ({error.strerror}); set NUMBA_CACHE_DIR to "
            "another folder"
        ) from error
    return folder()


def path_of(request: bytes) -> Path:
    made_for = repr((processor(), llvmlite.__version__, sys.implementation.cache_tag)).encode()
    return folder() / f"{hashlib.sha256(request + made_for + _COMPILER).hexdigest()[:40]}.o"


def sealed(code: bytes) -> bytes:
    return hashlib.sha256(code).digest() + code


def _unsealed(content: bytes) -> bytes | None:
    code = content[_DIGEST_BYTES:]
    return code if sealed(code) == content else None


def read(request: bytes) -> bytes | None:
    """The machine code, if it is on disk and whole."""
    try:
        return _unsealed(path_of(request).read_bytes())
    except OSError:
        return None


def compiled(request: bytes, awaited: bool) -> bytes:
    """The machine code, from a process that also stores it if it can."""
    import subprocess

    if getattr(sys, "frozen", False) or not sys.executable:
        raise BackendError("this program has no Python with which to compile a kernel")
    search = os.pathsep.join(map(str, sys.path))
    try:
        # In a group of its own, it outlasts Ctrl-C and holds open no pipe of the caller's.
        done = subprocess.run(
            [sys.executable, "-P", "-m", "accel.backends.kernels.compiler"],
            input=marshal.dumps((request, awaited)),
            capture_output=True,
            env=os.environ | {"PYTHONPATH": search, "OPENBLAS_NUM_THREADS": "1"},
            process_group=0,
        )
    except OSError as error:
        raise BackendError(f"the kernel compiler did not start ({error})") from error
    code = (
        _unsealed(bytes.fromhex(done.stdout.split()[-1].decode())) if not done.returncode else None
    )
    if code is None:
        reason = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
        raise BackendError(f"a kernel did not compile:\n{reason}")
    return code


@cache
def _waiting(process: int) -> tuple[deque[Callable[[], None]], threading.Lock]:
    """One queue for each process: a forked child has none of its parent's threads."""
    return deque(), threading.Lock()


def _in_background(work: Callable[[], None]) -> None:
    """One compile at a time. Those that have not begun when the program ends are dropped."""
    queue, turn = _waiting(os.getpid())

    def take_turn() -> None:
        with turn:
            queue.popleft()()

    queue.append(work)
    with suppress(RuntimeError):  # Python is closing, or has no thread to spare
        threading.Thread(target=take_turn, name="accel-compile", daemon=True).start()


@cache
def processor() -> tuple[str, str]:
    """The name and the features of the processor to compile for, which Numba's variables set."""
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    features = ""
    with suppress(RuntimeError):  # not every system tells
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, jit=True)


def _loaded(code: bytes, arguments: int) -> Callable[..., int]:
    empty = llvm.parse_assembly("")
    engine = llvm.create_mcjit_compiler(empty, target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)
    function: Any = signature(engine.get_function_address("run"))
    function.engine = engine  # which owns the code
    return function
