"""The process that compiles one program, from a request on stdin to machine code on stdout.

Numba turns the Python into LLVM's language. That is optimised only once it is whole, which is
quicker than optimising each function and then the whole, and lets LLVM see every constant.
"""

import gc
import marshal
import math
import os
import pickle
import sys
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from filelock import FileLock

from accel.backends.kernels import cache as store
from accel.backends.kernels.assembly import rebound

_LOCK_SECONDS = 120
_NICENESS = 10  # a tenth of a busy core, and the whole of an idle one
# NaN and infinity keep their meaning.
_REORDERING = {"reassoc", "nsz", "contract"}


def main() -> None:
    gc.disable()  # this process is too short to need it
    request, awaited = marshal.load(sys.stdin.buffer)
    if not awaited and hasattr(os, "nice"):
        os.nice(_NICENESS)
    path = store.path_of(request)
    with ExitStack() as stack:
        with suppress(OSError):  # no folder to write in
            path.parent.mkdir(parents=True, exist_ok=True)
            # Many workers may ask at once. One compiles, and the others then read.
            stack.enter_context(FileLock(path.with_suffix(".lock"), _LOCK_SECONDS))
        code = store.read(request)
        if code is None:
            code = _machine_code(*marshal.loads(request))
            with suppress(OSError):  # a file cut short fails its digest, and is written again
                path.write_bytes(store.sealed(code))
    print(f"\n{store.sealed(code).hex()}", flush=True)
    os._exit(0)  # sooner than LLVM would tidy up


def _machine_code(function: Any, reorder: bool) -> bytes:
    machine = store.target_machine()
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]  # they are for the caller's own functions
    os.environ["NUMBA_OPT"] = "0"
    text, entry = _translated(function, reorder)
    module = llvm.parse_assembly(text)
    for part in (*module.functions, *module.global_variables):
        if part.name == entry:
            part.name = "run"
        elif not part.is_declaration:
            part.linkage = "internal"
    llvm.set_option("", "-inline-threshold=1000000")
    # Rows are often short, so a loop takes one vector at a time, and ends with a narrower one.
    llvm.set_option("", "-epilogue-vectorization-minimum-VF=4")
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_interleaving, tuning.slp_vectorization = False, True
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    for part in module.functions:
        if part.is_declaration and part.name.startswith(("numba", "Py", "NRT")):
            raise TypeError(f"a kernel cannot raise or allocate, but this calls {part.name}")
    return machine.emit_object(module)


def _translated(function: Any, reorder: bool) -> tuple[str, str]:
    """The program in LLVM's language, and the name of its entry."""
    import numba  # only now that its settings are made

    primitives = _primitives()
    options = {"fastmath": _REORDERING if reorder else False, "error_model": "numpy"}

    def plain(code: Any, parts: Any) -> Any:
        return rebound(code, {name: built(*part) for name, part in parts})

    @cache
    def built(kind: str, *content: Any) -> Any:
        if kind == "function":
            inner = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True}
            return numba.njit(plain(*content), **inner, **options)
        return primitives[content[0]] if kind == "primitive" else pickle.loads(content[0])

    signature = numba.int64(*[numba.int64] * function[1].co_argcount)
    entry = numba.cfunc(signature, **options)(plain(*function[1:]))
    return entry.inspect_llvm(), entry.native_name


def _primitives() -> dict[str, Any]:
    from llvmlite import ir
    from numba import types
    from numba.extending import intrinsic

    @intrinsic
    def barrier(_: Any) -> Any:
        """One lane waits for nobody. This is the place to tell LLVM that no two arrays overlap."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            for argument in builder.function.args:
                if isinstance(argument.type, ir.PointerType):
                    argument.add_attribute("noalias")
            return context.get_dummy_value()

        return types.none(), emit

    @intrinsic
    def in_turn(_: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
            return context.get_dummy_value()

        return types.none(), emit

    @intrinsic
    def pointer(_: Any, address: Any, dtype: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(dtype.instance_type)(types.intp, dtype), emit

    @intrinsic
    def advanced(_: Any, array: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.gep(args[0], [args[1]])

        return array(array, types.intp), emit

    @intrinsic
    def atomic_add(_: Any, array: Any, place: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), args[2], "monotonic")
            return context.get_dummy_value()

        return types.none(array, types.intp, array.dtype), emit

    @intrinsic
    def compare_and_swap(_: Any, array: Any, place: Any, expected: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            outcome = builder.cmpxchg(builder.gep(args[0], [args[1]]), *args[2:], "monotonic")
            return builder.extract_value(outcome, 0)

        return array.dtype(array, types.intp, array.dtype, array.dtype), emit

    return {
        "abs": abs,
        "sqrt": math.sqrt,
        "floor": np.floor,  # `math`'s gives an integer
        "hypot": math.hypot,
        "arctan2": math.atan2,
        "barrier": barrier,
        "pointer": pointer,
        "advanced": advanced,
        "in_turn": in_turn,
        "atomic_add": atomic_add,
        "compare_and_swap": compare_and_swap,
    }


if __name__ == "__main__":
    main()
