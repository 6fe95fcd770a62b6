"""Loops over vectors, written in Python and recorded as LLVM's instructions.

A `for` over `code.range` becomes a loop of the kernel. One over Python's `range` is unrolled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

from karhunen._sources.arrays import DType

INDEX = ir.IntType(64)
_BYTE, _WORD = ir.IntType(8), ir.IntType(32)
_ELEMENTS = {
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
    "float16": ir.HalfType(),
    "int8": _BYTE,
    "int16": ir.IntType(16),
    "uint16": ir.IntType(16),
    "int32": _WORD,
    "int64": INDEX,
    "uint8": _BYTE,
}
Operand: TypeAlias = "Value | int"


@dataclass(frozen=True)
class Value:
    """An integer, a real number or a vector of them, known when the kernel runs."""

    code: "Code"
    raw: Any

    def _with(self, operation: str, other: Operand) -> "Value":
        builder, right = self.code.builder, self.code.value(other).raw
        if self.raw.type == INDEX:
            return Value(self.code, getattr(builder, operation)(self.raw, right))
        # A product may fuse with a sum. Nothing is reordered, and NaN keeps its meaning.
        real = getattr(builder, f"f{operation}")
        return Value(self.code, real(self.raw, right, flags=["contract"]))

    def __add__(self, other: Operand) -> "Value":
        return self._with("add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._with("sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._with("mul", other)

    def __floordiv__(self, other: Operand) -> "Value":
        return self._with("sdiv", other)

    def __and__(self, other: Operand) -> "Value":
        return self._with("and_", other)

    def compare(self, relation: str, other: Operand) -> Any:
        return self.code.builder.icmp_signed(relation, self.raw, self.code.value(other).raw)

    def at_most(self, other: Operand) -> "Value":
        return self.code.select(self.compare("<", other), self, other)

    def at_least(self, other: Operand) -> "Value":
        return self.code.select(self.compare(">", other), self, other)

    def repeated(self, lanes: int) -> "Value":
        return self.code.vector([self] * lanes)

    def widened(self, dtype: DType) -> "Value":
        wide = ir.VectorType(_ELEMENTS[dtype.name], self.raw.type.count)
        return Value(self.code, self.code.builder.fpext(self.raw, wide))


@dataclass(frozen=True)
class Pointer:
    """A place in an array. Offsets count elements."""

    code: "Code"
    raw: Any
    dtype: DType

    def __add__(self, offset: Operand) -> "Pointer":
        raw = self.code.builder.gep(self.raw, [self.code.value(offset).raw])
        return Pointer(self.code, raw, self.dtype)

    def _to(self, kind: Any) -> Any:
        return self.code.builder.bitcast(self.raw, kind.as_pointer())

    def load(self, lanes: int | None = None) -> Value:
        builder, element = self.code.builder, _ELEMENTS[self.dtype.name]
        kind = element if lanes is None else ir.VectorType(element, lanes)
        raw = builder.load(self._to(kind), align=1)
        if self.dtype.itemsize < 4:  # Cells of data, all of which a float32 holds exactly.
            convert = {"f": builder.fpext, "i": builder.sitofp, "u": builder.uitofp}[
                self.dtype.kind
            ]
            single = ir.FloatType() if lanes is None else ir.VectorType(ir.FloatType(), lanes)
            return Value(self.code, convert(raw, single))
        return Value(self.code, builder.sext(raw, INDEX) if self.dtype.kind == "i" else raw)

    def store(self, vector: Value) -> None:
        self.code.builder.store(vector.raw, self._to(vector.raw.type), align=1)

    def count(self) -> Value:
        """Add one to a byte, and return one if that took it round to zero; else zero."""
        builder = self.code.builder
        byte = builder.add(builder.load(self.raw), _BYTE(1))
        builder.store(byte, self.raw)
        return Value(self.code, builder.zext(builder.icmp_unsigned("==", byte, _BYTE(0)), INDEX))

    def add(self, vector: Value) -> None:
        self.store(self.load(vector.raw.type.count) + vector.widened(self.dtype))

    def prefetch(self) -> None:
        """Start to bring this place into the second cache. Any address is harmless."""
        builder, place = self.code.builder, self._to(_BYTE)
        signature = ir.FunctionType(ir.VoidType(), [place.type, _WORD, _WORD, _WORD])
        intrinsic = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        builder.call(intrinsic, [place, _WORD(0), _WORD(2), _WORD(1)])


class Sum:
    """A running total that stays in registers."""

    def __init__(self, code: "Code", dtype: DType | None = None, lanes: int = 1) -> None:
        """Start at zero: an integer, or a vector of `dtype`."""
        kind = INDEX if dtype is None else ir.VectorType(_ELEMENTS[dtype.name], lanes)
        self._code = code
        with code.builder.goto_entry_block():
            self._slot = code.builder.alloca(kind)
        code.builder.store(kind(None), self._slot)

    @property
    def value(self) -> Value:
        return Value(self._code, self._code.builder.load(self._slot))

    def add(self, term: Operand) -> None:
        self._code.builder.store((self.value + term).raw, self._slot)


class Code:
    """One function. Its arguments are all integers, of which some are addresses."""

    def __init__(self, n_arguments: int) -> None:
        self.module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [INDEX] * n_arguments)
        function = ir.Function(self.module, signature, "kernel")
        entry, body = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(body)
        self.builder = ir.IRBuilder(body)
        self.arguments = [Value(self, argument) for argument in function.args]

    def finished(self) -> str:
        self.builder.ret_void()
        return str(self.module)

    def value(self, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else Value(self, INDEX(operand))

    def pointer(self, address: Value, dtype: DType) -> Pointer:
        raw = self.builder.inttoptr(address.raw, _ELEMENTS[dtype.name].as_pointer())
        return Pointer(self, raw, dtype)

    def sum(self, dtype: DType | None = None, lanes: int = 1) -> Sum:
        return Sum(self, dtype, lanes)

    def select(self, condition: Any, then: Operand, otherwise: Operand) -> Value:
        choices = (self.value(then).raw, self.value(otherwise).raw)
        return Value(self, self.builder.select(condition, *choices))

    def vector(self, numbers: list[Value]) -> Value:
        raw = ir.VectorType(numbers[0].raw.type, len(numbers))(ir.Undefined)
        for lane, number in enumerate(numbers):
            raw = self.builder.insert_element(raw, number.raw, _WORD(lane))
        return Value(self, raw)

    def range(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Count up to `stop`, by a positive step."""
        builder, before = self.builder, self.builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        counter = Value(self, builder.phi(INDEX))
        counter.raw.add_incoming(self.value(start).raw, before)
        builder.cbranch(counter.compare("<", stop), body, after)
        builder.position_at_end(body)
        yield counter
        counter.raw.add_incoming((counter + step).raw, builder.block)
        builder.branch(test)
        builder.position_at_end(after)
