"""Loops over vectors, written in Python and recorded as LLVM's instructions.

A `for` over `code.range` becomes a loop of the kernel. One over Python's `range` is unrolled.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from karhunen._linalg.kernels.programs.program import INDEX
from karhunen._linalg.kernels.programs.values import WORD, Operand, Value, type_of
from karhunen._linalg.kernels.targets import Target
from karhunen._sources.arrays import DType


@dataclass(frozen=True)
class Pointer:
    """A place in an array. Offsets count elements."""

    builder: Any
    raw: Any
    dtype: DType

    def __add__(self, offset: Operand) -> "Pointer":
        count = offset.raw if isinstance(offset, Value) else type_of(INDEX)(offset)
        return Pointer(self.builder, self.builder.gep(self.raw, [count]), self.dtype)

    @property
    def address(self) -> Value:
        return Value(self.builder, self.builder.ptrtoint(self.raw, type_of(INDEX)))

    def _to(self, kind: Any) -> Any:
        return self.builder.bitcast(self.raw, kind.as_pointer())

    def load(self, lanes: int | None = None) -> Value:
        return Value(self.builder, self.builder.load(self._to(type_of(self.dtype, lanes)), align=1))

    def read(self, dtype: DType, lanes: int | None = None) -> Value:
        """Load, and convert to another type."""
        return self.load(lanes).converted(dtype, is_signed=self.dtype.kind != "u")

    def load_where(self, mask: Value, otherwise: Value) -> Value:
        """The other lanes' addresses are not touched."""
        place = self._to(otherwise.raw.type)
        return otherwise.intrinsic("masked.load", place, WORD(1), mask.raw, otherwise.raw)

    def store(self, value: Value) -> None:
        value.builder.store(value.raw, self._to(value.raw.type), align=1)

    def store_where(self, mask: Value, value: Value) -> None:
        place = self._to(value.raw.type)
        value.intrinsic("masked.store", value.raw, place, WORD(1), mask.raw, returns=False)

    def add(self, value: Value) -> None:
        self.store(self.load(value.lanes) + value.converted(self.dtype))

    def load_shared(self) -> Value:
        """Load what another thread has stored, and see all that it stored before."""
        return Value(self.builder, self.builder.load_atomic(self.raw, "acquire", 8))

    def store_shared(self, value: Value) -> None:
        self.builder.store_atomic(value.raw, self.raw, "release", 8)

    def add_shared(self, value: Value) -> None:
        self.builder.atomic_rmw("add", self.raw, value.raw, "acq_rel")

    def replace_shared(self, old: Value, new: Value) -> Value:
        """Store a value if the old one is still there, and return whether it was."""
        outcome = self.builder.cmpxchg(self.raw, old.raw, new.raw, "acq_rel", "acquire")
        return Value(self.builder, self.builder.extract_value(outcome, 1))

    def prefetch(self) -> None:
        """Start to bring this place into the second cache. Any address is harmless."""
        place = self._to(ir.IntType(8))
        self.address.call("llvm.prefetch.p0", ir.VoidType(), place, WORD(0), WORD(2), WORD(1))


class Variable:
    """A value that changes from one turn of a loop to the next, and stays in registers."""

    def __init__(self, start: Value) -> None:
        self._builder = start.builder
        with self._builder.goto_entry_block():
            self._slot = self._builder.alloca(start.raw.type)
        self.set(start)

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    def set(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)

    def add(self, term: Operand) -> None:
        self.set(self.value + term)


class Code:
    """One function, which returns nothing."""

    def __init__(self, n_arguments: int, target: Target) -> None:
        self.instructions = target.instructions
        self.extension = ""
        """Any that the function needs, beyond the target's own instructions."""
        self._module = ir.Module()
        function = ir.Function(self._module, _signature(n_arguments), "kernel")
        function.calling_convention = self._convention = target.convention
        entry, body = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(body)
        self._builder = ir.IRBuilder(body)
        self.arguments = [Value(self._builder, argument) for argument in function.args]

    def finished(self) -> str:
        self._builder.ret_void()
        return str(self._module)

    def lanes(self, dtype: DType) -> int:
        return self.instructions.vector_bytes // dtype.itemsize

    def number(self, number: Operand, dtype: DType = INDEX, lanes: int | None = None) -> Value:
        return Value(self._builder, type_of(dtype, lanes)(None)).like(number)

    def numbers(self, numbers: list[int], dtype: DType) -> Value:
        return Value(self._builder, type_of(dtype, len(numbers))(numbers))

    def broadcast(self, place: Pointer, count: int, lanes: int) -> Iterator[Value]:
        """Yield some consecutive numbers, each in all the lanes of a vector."""
        if self.instructions.is_arm:  # NEON multiplies by one lane, so they can share registers.
            together = place.load(count)
            return (together.shuffled([i] * lanes) for i in range(count))
        return ((place + i).load().repeated(lanes) for i in range(count))

    def first_lanes(self, count: Value, dtype: DType, lanes: int) -> Value:
        """Return a mask for vectors of this type."""
        whole = np.dtype(f"i{dtype.itemsize}")
        return self.numbers(list(range(lanes)), whole) < count.converted(whole).repeated(lanes)

    def variable(
        self, start: Operand = 0, dtype: DType = INDEX, lanes: int | None = None
    ) -> Variable:
        return Variable(self.number(start, dtype, lanes))

    def pointer(self, address: Value, dtype: DType) -> Pointer:
        raw = self._builder.inttoptr(address.raw, type_of(dtype).as_pointer())
        return Pointer(self._builder, raw, dtype)

    def local(self, dtype: DType, count: int) -> Pointer:
        """Return a small array on the stack."""
        with self._builder.goto_entry_block():
            slot = self._builder.alloca(ir.ArrayType(type_of(dtype), count))
            slot.align = 64
        return Pointer(
            self._builder, self._builder.bitcast(slot, type_of(dtype).as_pointer()), dtype
        )

    def call(self, address: Value, *arguments: Operand) -> None:
        """Run another kernel, or a function of the system's."""
        function = self._builder.inttoptr(address.raw, _signature(len(arguments)).as_pointer())
        given = [self.number(each).raw for each in arguments]
        self._builder.call(function, given, cconv=self._convention)

    def pause(self) -> None:
        """Idle for some tens of cycles, in a loop that waits."""
        if self.instructions.is_arm:  # Its `yield` takes no time, so the pipeline is drained.
            self.number(0).call("llvm.aarch64.isb", ir.VoidType(), WORD(15))
        else:
            self.number(0).call("llvm.x86.sse2.pause", ir.VoidType())

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        manager: AbstractContextManager[Any] = self._builder.if_then(condition.raw)
        return manager

    def either(self, condition: Value) -> AbstractContextManager[Any]:
        """Give two contexts: for what is done if the condition holds, and if it does not."""
        manager: AbstractContextManager[Any] = self._builder.if_else(condition.raw, likely=True)
        return manager

    def range(
        self, start: Operand, stop: "Operand | Variable", step: Operand = 1
    ) -> Iterator[Value]:
        """Count up to `stop`, by a positive step. A variable stop may change on the way."""
        builder, before = self._builder, self._builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        counter = Value(builder, builder.phi(type_of(INDEX)))
        counter.raw.add_incoming(self.number(start).raw, before)
        builder.cbranch(
            (counter < (stop.value if isinstance(stop, Variable) else stop)).raw, body, after
        )
        builder.position_at_end(body)
        yield counter
        counter.raw.add_incoming((counter + step).raw, builder.block)
        builder.branch(test)
        builder.position_at_end(after)


def _signature(n_arguments: int) -> Any:
    return ir.FunctionType(ir.VoidType(), [type_of(INDEX)] * n_arguments)
