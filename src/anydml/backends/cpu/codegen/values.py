"""Typed values of the code being written. Python's operators on them emit instructions."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from anydml.backends.cpu.codegen.function import Function

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}


@dataclass(frozen=True)
class Type:
    element: str  # LLVM's name
    lanes: int = 0  # 0 for a scalar

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BITS

    @property
    def bits(self) -> int:
        if self.is_float:
            return _FLOAT_BITS[self.element]
        return 64 if self.element == "ptr" else int(self.element[1:])

    @property
    def nbytes(self) -> int:
        return self.bits // 8 * max(self.lanes, 1)

    @property
    def suffix(self) -> str:
        """The type as the names of intrinsics spell it, such as v16f32."""
        element = "p0" if self.element == "ptr" else f"{'f' if self.is_float else 'i'}{self.bits}"
        return f"v{self.lanes}{element}" if self.lanes else element

    def of(self, element: str) -> "Type":
        return Type(element, self.lanes)

    def literal(self, number: float | Sequence[float]) -> str:
        if type(number) is int and not self.lanes and not self.is_float:
            return str(number)
        if isinstance(number, Sequence):
            scalar = Type(self.element)
            return "<" + ", ".join([f"{self.element} {scalar.literal(n)}" for n in number]) + ">"
        if self.lanes:
            return f"splat ({self.element} {Type(self.element).literal(number)})"
        if not self.is_float:
            return str(int(number))
        with np.errstate(over="ignore"):
            rounded = float(np.float32(number)) if self.element == "float" else number
        return "0x" + struct.pack(">d", rounded).hex()


VOID = Type("void")
BOOL = Type("i1")
I32 = Type("i32")
I64 = Type("i64")
POINTER = Type("ptr")

Number: TypeAlias = "Value | float"


class Value:
    """Integers are signed, and a pointer plus an integer counts bytes. `==` is Python's own: use `equals`."""

    def __init__(self, function: "Function", text: str, type: Type, literal: float | None = None) -> None:
        self.function = function
        self.text = text
        self.type = type
        self.literal = literal

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("a value is unknown until the kernel runs: use when() or select()")

    def like(self, other: Number) -> "Value":
        return other if isinstance(other, Value) else self.function.constant(other, self.type)

    def binary(self, for_integers: str, for_floats: str, other: Number) -> "Value":
        instruction = for_floats if self.type.is_float else for_integers
        return self.function.emit(self.type, f"{instruction} {self}, {self.like(other).text}")

    def compare(self, for_integers: str, for_floats: str, other: Number) -> "Value":
        instruction = f"fcmp {for_floats}" if self.type.is_float else f"icmp {for_integers}"
        return self.function.emit(self.type.of("i1"), f"{instruction} {self}, {self.like(other).text}")

    def _is_unchanged_by(self, other: Number, identity: int) -> bool:
        """Addresses are full of such steps, and LLVM takes time over each instruction that it must remove."""
        return type(other) is int and other == identity and not self.type.is_float

    def __add__(self, other: Number) -> "Value":
        if self._is_unchanged_by(other, 0):
            return self
        if self.type != POINTER:
            return self.binary("add", "fadd", other)
        offset = other if isinstance(other, Value) else self.function.constant(other)
        return self.function.emit(offset.type.of("ptr"), f"getelementptr i8, {self}, {offset}")

    def __radd__(self, other: float) -> "Value":
        return self + other

    def __sub__(self, other: Number) -> "Value":
        return self.binary("sub", "fsub", other)

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __mul__(self, other: Number) -> "Value":
        return self if self._is_unchanged_by(other, 1) else self.binary("mul", "fmul", other)

    def __rmul__(self, other: float) -> "Value":
        return self * other

    def __truediv__(self, other: Number) -> "Value":
        return self.binary("", "fdiv", other)

    def __floordiv__(self, other: Number) -> "Value":
        """Unsigned division, since only counts are divided."""
        return self.binary("udiv", "", other)

    def __mod__(self, other: Number) -> "Value":
        return self.binary("urem", "", other)

    def __and__(self, other: Number) -> "Value":
        return self.binary("and", "", other)

    def __or__(self, other: Number) -> "Value":
        return self.binary("or", "", other)

    def __invert__(self) -> "Value":
        return self.binary("xor", "", -1)

    def __lshift__(self, other: Number) -> "Value":
        return self.binary("shl", "", other)

    def __rshift__(self, other: Number) -> "Value":
        return self.binary("ashr", "", other)

    def __neg__(self) -> "Value":
        return self.function.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs") if self.type.is_float else self.maximum(-self)

    def __lt__(self, other: Number) -> "Value":
        return self.compare("slt", "olt", other)

    def __le__(self, other: Number) -> "Value":
        return self.compare("sle", "ole", other)

    def __gt__(self, other: Number) -> "Value":
        return self.compare("sgt", "ogt", other)

    def __ge__(self, other: Number) -> "Value":
        return self.compare("sge", "oge", other)

    def equals(self, other: Number) -> "Value":
        return self.compare("eq", "oeq", other)

    def select(self, if_true: Number, if_false: Number) -> "Value":
        """Chooses by this value, which is a condition. Two plain numbers give an i64."""
        model = next((v for v in (if_true, if_false) if isinstance(v, Value)), self.function.constant(0))
        return self.function.emit(model.type, f"select {self}, {model.like(if_true)}, {model.like(if_false)}")

    def minimum(self, other: Number) -> "Value":
        """Keeps this value where it is NaN, as does `maximum`."""
        return (self > other).select(other, self)

    def maximum(self, other: Number) -> "Value":
        return (self < other).select(other, self)

    def intrinsic(self, name: str, *others: Number) -> "Value":
        return self.function.call(f"llvm.{name}.{self.type.suffix}", self.type, self, *map(self.like, others))

    def multiply_add(self, factor: Number, addend: Number) -> "Value":
        return self.intrinsic("fmuladd", factor, addend)

    def convert(self, instruction: str, element: str) -> "Value":
        """Applies a conversion, such as bitcast or sext, to each lane."""
        result = self.type.of(element)
        return self if result == self.type else self.function.emit(result, f"{instruction} {self} to {result}")

    def to_float(self, element: str) -> "Value":
        """Converts from another width of float."""
        return self.convert("fpext" if Type(element).bits > self.type.bits else "fptrunc", element)

    def splat(self, lanes: int) -> "Value":
        single = Type(self.type.element, 1)
        return self.function.emit(single, f"insertelement {single} poison, {self}, i32 0").shuffle([0] * lanes)

    def lane(self, number: int) -> "Value":
        return self.function.emit(Type(self.type.element), f"extractelement {self}, i32 {number}")

    def shuffle(self, picks: Sequence[int], other: "Value | None" = None) -> "Value":
        """Picks lanes by number, counting on into `other`. A negative number means that any value will do."""
        mask = ", ".join("i32 poison" if pick < 0 else f"i32 {pick}" for pick in picks)
        instruction = f"shufflevector {self}, {self.type} {'poison' if other is None else other.text}"
        return self.function.emit(Type(self.type.element, len(picks)), f"{instruction}, <{len(picks)} x i32> <{mask}>")

    def fold(self, join: Callable[["Value", "Value"], "Value"]) -> "Value":
        """A horizontal reduction: joins the lanes pairwise, into a vector of one lane."""
        value = self
        while (half := value.type.lanes // 2) >= 1:
            value = join(value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
        return value

    def total(self) -> "Value":
        return self.fold(Value.__add__).lane(0)

    def any(self) -> "Value":
        """Whether any lane of a vector of conditions is true."""
        return self.function.call(f"llvm.vector.reduce.or.{self.type.suffix}", BOOL, self)


class Uniform(Value):
    """A vector whose lanes are known to be equal. `single` is a vector of just one of them."""

    def __init__(self, wide: Value, single: Value) -> None:
        super().__init__(wide.function, wide.text, wide.type, wide.literal)
        self.single = single

    @classmethod
    def spread(cls, single: Value, lanes: int) -> "Uniform":
        f = single.function
        if single.type.element == "i1" and lanes >= 8 and f.target.vector_bytes == 64:
            # LLVM would fill a mask register by a dozen shifts. From an integer it takes one move.
            bits = single.lane(0).convert("sext", f"i{lanes}")
            return cls(f.emit(Type("i1", lanes), f"bitcast {bits} to {Type('i1', lanes)}"), single)
        if single.type.element == "i1" and lanes == 8 and f.target.vector_bytes == 32:
            # LLVM would spread it as bytes, and then narrow and widen each mask of floats that meets it.
            return cls(single.lane(0).convert("sext", "i32").splat(lanes) < 0, single)
        return cls(single.shuffle([0] * lanes), single)


class Conjunction(Value):
    """The AND of two conditions, which remembers its parts, since a uniform part may need no mask."""

    def __init__(self, *parts: Value) -> None:
        joined = parts[0] & parts[1]
        super().__init__(joined.function, joined.text, joined.type)
        self.parts: list[Value] = [
            own for part in parts for own in (part.parts if isinstance(part, Conjunction) else [part])
        ]


def concatenate(parts: Sequence[Value]) -> Value:
    """Concatenates vectors of one type, whose number is a power of two."""
    while len(parts) > 1:
        picks = range(2 * parts[0].type.lanes)
        parts = [low.shuffle(picks, high) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]
