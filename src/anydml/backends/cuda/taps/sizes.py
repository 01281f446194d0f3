"""How a taps kernel gets its sizes and strides, and numbers the target's elements with them.

Small tensors pass them at run time, so that one kernel serves many shapes. Their launch takes longer than the few
instructions that this adds. Large tensors have them as constants in the code.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.division import Divisor
from anydml.backends.cuda.codegen.indexing import every, scaled, total
from anydml.backends.cuda.target import VECTOR_BYTES
from anydml.core.layout import ceil_div
from anydml.ir.taps import Taps
from anydml.ir.view import View

MAX_SMALL = 1 << 21  # elements of the source and of the target
MAX_SMALL_PICTURES = 1 << 18  # likewise, with several resampled axes. Above it, arguments cost up to 23% on an H200
NEIGHBOURS = 4  # along the outer of two resampled axes, that one program takes. Chosen on an H100, by trilinear 2x


@dataclass(frozen=True)
class Digit:
    """A digit of the mixed-radix number of a target's element. It adds `step` times itself to the index on its axis."""

    axis: int
    size: int
    step: int = 1
    is_constant: bool = False  # in the code, even for a small tensor


def digits_of(taps: Taps, axes: int) -> list[Digit]:
    """The digits of the first `axes`, outermost first. Consecutive numbers fill tiles, which share more taps."""
    digits = [Digit(axis, size) for axis, size in enumerate(taps.target.sizes[:axes])]
    resampled = [digit for digit in digits if taps.tables[digit.axis]]
    if len(resampled) >= 2 and resampled[-2].size >= 2 * NEIGHBOURS:
        outer, inner = resampled[-2:]
        digits[outer.axis] = Digit(outer.axis, ceil_div(outer.size, NEIGHBOURS), NEIGHBOURS)
        digits.insert(inner.axis + 1, Digit(outer.axis, NEIGHBOURS, is_constant=True))
    return digits


def vector_length(*views: View) -> int:
    """How many elements along the last axis one load or store can take."""
    if any(view.strides[-1] != 1 for view in views):
        return 1
    lengths = (math.gcd(VECTOR_BYTES // v.dtype.itemsize, v.sizes[-1], *v.strides[:-1]) for v in views)
    return min(lengths)


def is_small(taps: Taps) -> bool:
    axes = sum(table is not None for table in taps.tables)
    return max(taps.source.count, taps.target.count) <= (MAX_SMALL_PICTURES if axes > 1 else MAX_SMALL)


class KernelSizes:
    """The numbers of one kernel that depend on the shape. The vectors' lengths divide the views' outer strides."""

    def __init__(self, k: Builder, taps: Taps, source_vector: int, target_vector: int) -> None:
        self.k, self.taps = k, taps
        self.are_arguments = is_small(taps) and k.index_type.itemsize == 4
        self._source_vector, self._target_vector = source_vector, target_vector
        self._arguments: dict[Hashable, str] = {}
        self._divisors: dict[Hashable, Divisor] = {}

    def number(self, role: Hashable, value: int, multiple: int = 1) -> str:
        """`role` names the number, so that the code does not depend on which numbers happen to be equal."""
        if not self.are_arguments:
            return str(value)
        if role not in self._arguments:
            self._arguments[role] = self.k.count(value // multiple, "size")
        return self._arguments[role] if multiple == 1 else f"({self._arguments[role]} * {multiple})"

    def source_stride(self, axis: int) -> str:
        return self._stride("source", self.taps.source, axis, self._source_vector)

    def target_stride(self, axis: int) -> str:
        return self._stride("target", self.taps.target, axis, self._target_vector)

    def _stride(self, name: str, view: View, axis: int, vector: int) -> str:
        axis %= len(view.sizes)
        if axis == len(view.sizes) - 1 and view.strides[axis] == 1:
            return "1"
        return self.number((name, axis), view.strides[axis], vector)

    def source_offset(self, indices: Mapping[int, str]) -> str:
        return total(*(scaled(index, self.source_stride(axis)) for axis, index in indices.items()))

    def target_offset(self, indices: Mapping[int, str]) -> str:
        return total(*(scaled(index, self.target_stride(axis)) for axis, index in indices.items()))

    def divided(self, role: Hashable, number: str, divisor: int) -> tuple[str, str]:
        """The quotient and the remainder."""
        if not self.are_arguments:
            return f"{number} // {divisor}", f"{number} % {divisor}"
        if role not in self._divisors:
            self._divisors[role] = Divisor(self.k, divisor)
        return self._divisors[role].divide(number)

    def locate(self, digits: Sequence[Digit], number: str, count: str) -> tuple[dict[int, str], str]:
        """The index on each axis, and whether the element exists. `count` is the product of the digits' sizes.

        An element that does not exist gets valid indices, so that only its store needs a mask.
        """
        k = self.k
        valid = f"tl.minimum({number}, {count} - 1)"
        values = self._by_reciprocals(digits, valid) if self.are_arguments else self._by_constants(digits, valid)
        indices: dict[int, str] = {}
        masks = [f"{number} < {count}"]
        for digit, value in zip(reversed(digits), values, strict=True):
            axis, size = digit.axis, self.taps.target.sizes[digit.axis]
            indices[axis] = index = k.let("index", total(indices.get(axis, "0"), scaled(value, digit.step)))
            is_tiled = self.taps.tables[axis] is not None and digit.step > 1
            if digit.size * digit.step > size or (self.are_arguments and is_tiled):
                masks.append(f"{index} < {self.number(('size', axis), size)}")
                indices[axis] = k.let("index", f"tl.minimum({index}, {self.number(('last', axis), size - 1)})")
        return indices, k.let("exists", f"{every(*masks)}")

    def _by_constants(self, digits: Sequence[Digit], number: str) -> list[str]:
        """The value of each digit, innermost first."""
        k = self.k
        unsigned = k.let("number", f"{number}.to(tl.u{k.index_type.name})")  # cheaper to divide
        values, inside = [], 1
        for position, digit in reversed(list(enumerate(digits))):
            wrapped = f" % {digit.size}" if position else ""
            values.append(f"({unsigned} // {inside}{wrapped}).to({type_name(k.index_type)})")
            inside *= digit.size
        return values

    def _by_reciprocals(self, digits: Sequence[Digit], number: str) -> list[str]:
        rest, values = self.k.let("number", number), []
        for position, digit in reversed(list(enumerate(digits))[1:]):
            if digit.is_constant:
                unsigned = f"{rest}.to(tl.uint32)"
                value = f"({unsigned} % {digit.size}).to(tl.int32)"
                rest = self.k.let("quotient", f"({unsigned} // {digit.size}).to(tl.int32)")
            else:
                rest, value = self.divided(position, rest, digit.size)
            values.append(value)
        return [*values, rest]
