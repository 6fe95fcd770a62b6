"""From a kernel's description to machine code for this processor, through llvmlite."""

import ctypes
import inspect
import math
import os
import platform
import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from karhunen._linalg.kernels.store import kept
from karhunen._sources.arrays import Array, DType

LINE = 64
"""Bytes in a cache line."""
_TESTED_SYSTEMS = {("linux", "x86_64")}
_OLDEST_LLVMLITE = (0, 45)
_lock = threading.Lock()
_failure = ""


def _release_in_child() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


class KernelError(Exception):
    """A kernel could not be built. It has touched nothing, so its twin can run."""


def obstacle() -> str:
    """Return why no kernel runs in this process; nothing if they do."""
    return _failure or _processor()[1]


def vector_bytes() -> int:
    """Return the size of the vectors that kernels are written for."""
    return _processor()[0]


@cache
def _processor() -> tuple[int, str]:
    """Return the size of its vectors, and any obstacle."""
    switch, system = os.environ.get("KARHUNEN_KERNELS"), (sys.platform, platform.machine())
    if switch == "0":
        return 32, "KARHUNEN_KERNELS is 0"
    if switch != "1" and system not in _TESTED_SYSTEMS:
        return 32, f"they have not been tested on {' '.join(system)}"
    try:
        import llvmlite

        if tuple(map(int, llvmlite.__version__.split(".")[:2])) < _OLDEST_LLVMLITE:
            return 32, f"llvmlite {llvmlite.__version__} is too old"
        from llvmlite import binding

        binding.check_jit_execution()
        features = binding.get_host_cpu_features()
    except Exception as error:  # Whatever is wrong with it, the fit does not need it.
        return 32, _described(error)
    if switch != "1" and not (features.get("avx2") and features.get("fma")):
        return 32, "the processor lacks AVX2 or FMA"
    return 64 if features.get("avx512f") else 32, ""


def _described(error: Exception) -> str:
    detail = str(error).strip().partition("\n")[0]
    return f"llvmlite failed with {type(error).__name__}: {detail}"


def aligned_zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    """Return zeros that start a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    room = np.zeros(size + LINE, np.uint8)
    start = -room.ctypes.data % LINE
    return room[start : start + size].view(dtype).reshape(shape)


def run(describe: Callable[..., None], variant: tuple[Hashable, ...], *given: Array | int) -> None:
    """Run `describe(code, *variant, *given)` as machine code, without the GIL."""
    global _failure
    with _lock:
        try:
            function, _ = _loaded(describe, variant)
        except Exception as error:
            _failure = _described(error)
            raise KernelError(_failure) from error
    function(*(each.ctypes.data if isinstance(each, np.ndarray) else each for each in given))


@cache
def _loaded(describe: Callable[..., None], variant: tuple[Hashable, ...]) -> tuple[Any, Any]:
    """Return the function, and what must outlive it: the engine, and the bytes that it borrows."""
    import llvmlite
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple = binding.get_process_triple()
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    machine = binding.Target.from_triple(triple).create_target_machine(*processor, opt=2, jit=True)
    n_arguments = len(inspect.signature(describe).parameters) - 1 - len(variant)
    compiled = kept(
        partial(_compiled, describe, variant, n_arguments, machine),
        [Path(inspect.getfile(describe)), Path(__file__), Path(__file__).with_name("code.py")],
        repr((describe.__qualname__, variant, triple, processor, llvmlite.__version__)),
    )
    empty = binding.parse_assembly("", binding.create_context())
    engine = binding.create_mcjit_compiler(empty, machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(compiled))
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * n_arguments)
    if not (address := engine.get_function_address("kernel")):
        raise LookupError("the compiled code has no entry")
    return signature(address), (engine, compiled)


def _compiled(
    describe: Callable[..., None], variant: tuple[Hashable, ...], n_arguments: int, machine: Any
) -> bytes:
    from llvmlite import binding

    from karhunen._linalg.kernels.code import Code

    code = Code(n_arguments)
    describe(code, *variant, *code.arguments)
    module = binding.parse_assembly(code.finished(), binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))
