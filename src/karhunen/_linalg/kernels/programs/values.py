"""Numbers that are known only when a kernel runs, and their arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

from karhunen._sources.arrays import DType

WORD = ir.IntType(32)
_REALS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
Operand: TypeAlias = "Value | float"


def type_of(dtype: DType, lanes: int | None = None) -> Any:
    element = _REALS[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    return element if lanes is None else ir.VectorType(element, lanes)


def _arithmetic(whole: str, real: str = "") -> Callable[["Value", Operand], "Value"]:
    def apply(self: "Value", other: Operand) -> "Value":
        # A product may fuse with a sum. Nothing is reordered, and NaN keeps its meaning.
        name, options = (real, {"flags": ["contract"]}) if self.is_real else (whole, {})
        return self._new(getattr(self.builder, name)(self.raw, self.like(other).raw, **options))

    return apply


def _comparison(relation: str) -> Callable[["Value", Operand], "Value"]:
    def apply(self: "Value", other: Operand) -> "Value":
        compare = self.builder.fcmp_ordered if self.is_real else self.builder.icmp_signed
        return self._new(compare(relation, self.raw, self.like(other).raw))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """An integer, a real number, a truth value, or a vector of one of these."""

    builder: Any
    raw: Any

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __truediv__ = __floordiv__ = _arithmetic("sdiv", "fdiv")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    shift_right_signed = _arithmetic("ashr")
    """So many times, keeping the sign."""
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("This is not known until the kernel runs. Use `code.when` or `choose`.")

    def _new(self, raw: Any) -> "Value":
        return Value(self.builder, raw)

    @property
    def lanes(self) -> int | None:
        return getattr(self.raw.type, "count", None)

    @property
    def _element(self) -> Any:
        return getattr(self.raw.type, "element", self.raw.type)

    @property
    def is_real(self) -> bool:
        return not isinstance(self._element, ir.IntType)

    def like(self, other: Operand) -> "Value":
        """Return a number with as many lanes as this value, and a constant in its type."""
        if not isinstance(other, Value):
            other = self._new(self._element(float(other) if self.is_real else other))
        return other.repeated(self.lanes) if self.lanes and not other.lanes else other

    def choose(self, then: "Value", otherwise: Operand) -> "Value":
        """Return one or the other, by this truth value."""
        return self._new(self.builder.select(self.raw, then.raw, then.like(otherwise).raw))

    def at_most(self, other: Operand) -> "Value":
        return (self < other).choose(self, other)

    def at_least(self, other: Operand) -> "Value":
        return (self > other).choose(self, other)

    def rounded_up(self, step: int) -> "Value":
        """Return the next multiple of a power of two."""
        return (self + (step - 1)) & -step

    def repeated(self, lanes: int) -> "Value":
        first = self.builder.insert_element(
            ir.VectorType(self.raw.type, 1)(None), self.raw, WORD(0)
        )
        return self._new(first).shuffled([0] * lanes)

    def shuffled(self, lanes: list[int], following: "Value | None" = None) -> "Value":
        """Return these lanes. Those of the `following` vector are numbered after this one's."""
        second = self.raw if following is None else following.raw
        mask = ir.VectorType(WORD, len(lanes))(lanes)
        return self._new(self.builder.shuffle_vector(self.raw, second, mask))

    def total(self) -> "Value":
        """Return the sum of the lanes."""
        if (lanes := self.lanes or 1) == 1:
            return self._new(self.builder.extract_element(self.raw, WORD(0)))
        halves = [self.shuffled(list(range(at, at + lanes // 2))) for at in (0, lanes // 2)]
        return (halves[0] + halves[1]).total()

    def converted(self, dtype: DType, is_signed: bool = True) -> "Value":
        builder, kind = self.builder, type_of(dtype, self.lanes)
        bits = int(self._element.intrinsic_name[1:])
        is_wider, is_real = 8 * dtype.itemsize > bits, dtype.kind == "f"
        if self.is_real and is_real:
            convert = builder.fpext if is_wider else builder.fptrunc
        elif self.is_real:
            convert = builder.fptosi
        elif is_real:
            convert = builder.sitofp if is_signed else builder.uitofp
        else:
            convert = (builder.sext if is_signed else builder.zext) if is_wider else builder.trunc
        return self._new(convert(self.raw, kind))

    def as_bits(self, dtype: DType, lanes: int | None = None) -> "Value":
        return self._new(self.builder.bitcast(self.raw, type_of(dtype, lanes or self.lanes)))

    def pinned(self) -> "Value":
        """Return this integer, hidden from the optimiser, which also moves no load past it."""
        signature = ir.FunctionType(self.raw.type, [self.raw.type])
        return self._new(self.builder.asm(signature, "", "=r,0,~{memory}", [self.raw], True))

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs", self.raw)

    def count_ones(self) -> "Value":
        return self.intrinsic("ctpop", self.raw)

    def lowest_one(self) -> "Value":
        """Return the place of the lowest bit that is set. There must be one."""
        return self.intrinsic("cttz", self.raw, ir.IntType(1)(1))

    def root(self) -> "Value":
        return self.intrinsic("sqrt", self.raw)

    def intrinsic(self, name: str, *arguments: Any, returns: bool = True) -> "Value":
        """Call the form of one of LLVM's functions that suits this type."""
        suffix = (f"v{self.lanes}" if self.lanes else "") + self._element.intrinsic_name
        suffix += ".p0" * name.startswith("masked")
        result = self.raw.type if returns else ir.VoidType()
        return self.call(f"llvm.{name}.{suffix}", result, *arguments)

    def call(self, name: str, result: Any, *arguments: Any) -> "Value":
        module = self.builder.module
        signature = ir.FunctionType(result, [each.type for each in arguments])
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return self._new(self.builder.call(function, arguments))
