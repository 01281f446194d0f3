"""What both taps kernels share: numbering the target's elements, and resampling the source along some axes.

Tables belong to one pair of sizes, so here sizes and strides are constants, which also makes division cheap.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.formulas import constant
from anydml.backends.cuda.codegen.indexing import every, scaled, total
from anydml.backends.cuda.target import VECTOR_BYTES
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div
from anydml.ir.expr import identity, is_integer, limits
from anydml.ir.tap_tables import TapTable
from anydml.ir.taps import Taps
from anydml.ir.view import View

MAX_UNROLLED = 32  # taps
MAX_EXCEPTIONS = 2  # to the formula of a computed tap. At an integer scale, the first and last rows are exceptions
NEIGHBOURS = 4  # along the outer of two resampled axes, that one program takes. Chosen on an H100, by trilinear 2x


@dataclass(frozen=True)
class Digit:
    """A digit of the mixed-radix number of a target's element. It adds `step` times itself to the index on its axis."""

    axis: int
    size: int
    step: int = 1


def digits_of(taps: Taps, axes: int) -> list[Digit]:
    """The digits of the first `axes`, outermost first. Consecutive numbers fill tiles, which share more taps."""
    digits = [Digit(axis, size) for axis, size in enumerate(taps.target.sizes[:axes])]
    resampled = [digit for digit in digits if taps.tables[digit.axis]]
    if len(resampled) >= 2 and resampled[-2].size >= 2 * NEIGHBOURS:
        outer, inner = resampled[-2:]
        digits[outer.axis] = Digit(outer.axis, ceil_div(outer.size, NEIGHBOURS), NEIGHBOURS)
        digits.insert(inner.axis + 1, Digit(outer.axis, NEIGHBOURS))
    return digits


def locate(k: Builder, view: View, digits: Sequence[Digit], number: str, count: str) -> tuple[dict[int, str], str]:
    """The index on each axis, and whether the element exists. `count` is the product of the digits' sizes.

    An element that does not exist gets valid indices, so that only its store needs a mask.
    """
    unsigned = k.let("number", f"tl.minimum({number}, {count} - 1).to(tl.u{k.index_type.name})")  # cheaper to divide
    indices: dict[int, str] = {}
    masks = [f"{number} < {count}"]
    inside = 1
    for position, digit in reversed(list(enumerate(digits))):
        value = f"({unsigned} // {inside}{f' % {digit.size}' if position else ''}).to({type_name(k.index_type)})"
        indices[digit.axis] = index = k.let("index", total(indices.get(digit.axis, "0"), scaled(value, digit.step)))
        if digit.size * digit.step > (size := view.sizes[digit.axis]):
            masks.append(f"{index} < {size}")
            indices[digit.axis] = k.let("index", f"tl.minimum({index}, {size - 1})")
        inside *= digit.size
    return indices, k.let("exists", f"{every(*masks)}")


def offset_of(view: View, indices: Mapping[int, str]) -> str:
    return total(*(scaled(index, view.strides[axis]) for axis, index in indices.items()))


def vector_length(*views: View) -> int:
    """How many elements along the last axis one load or store can take."""
    if any(view.strides[-1] != 1 for view in views):
        return 1
    lengths = (math.gcd(VECTOR_BYTES // v.dtype.itemsize, v.sizes[-1], *v.strides[:-1]) for v in views)
    return min(lengths)


def padded(table: TapTable, values: Array, filler: float) -> Array:
    """A value for each tap in ELL format, as (position in its row, row)."""
    result = np.full((table.lengths.max(), table.size), filler, values.dtype)
    result[np.arange(len(values)) - table.starts[table.row], table.row] = values
    return result


class TapLookup:
    """Reads a padded table in a kernel. A tap whose values follow a simple formula is computed, which saves a load."""

    def __init__(self, k: Builder, values: Array) -> None:
        self._k = k
        self._values = values
        self._pointer = ""

    def at(self, tap: int | str, row: str) -> str:
        k, values = self._k, self._values
        if isinstance(tap, int) and (entry := self._computed(values[tap], row)):
            return entry
        self._pointer = self._pointer or k.table(values)
        return k.load(f"{self._pointer} + {tap} * {values.shape[1]} + {row}", values.dtype)

    def _computed(self, values: Array, row: str) -> str | None:
        """A formula for weights that are all equal or indices that take equal steps, or None.

        The middle row sets it.
        """
        k = self._k
        middle = len(values) // 2
        is_weight = values.dtype.kind == "f"
        step = 0 if is_weight else int(values[middle]) - int(values[middle - 1])
        start = values[middle].item() - step * middle
        exceptions = np.flatnonzero(values != start + step * np.arange(len(values)))
        if len(exceptions) > min(MAX_EXCEPTIONS, len(values) // 3):
            return None
        entry = constant(k, start, values.dtype) if is_weight else k.let("entry", f"{row} * {step} + {start}")
        for number in exceptions:
            entry = k.let(
                "entry",
                f"tl.where({row} == {number}, {constant(k, values[number], values.dtype)}, {entry})",
            )
        return entry


class Resampler:
    """Reduces the taps on the first `axes`, one axis inside another. Absent taps are masked, not weighted by zero."""

    def __init__(self, k: Builder, taps: Taps, axes: int, most_unrolled: int = MAX_UNROLLED) -> None:
        self._k, self._taps, self._source, self._dtype = k, taps, taps.source, taps.dtype
        self._pointer = k.input(taps.source)
        self._most_unrolled = min(most_unrolled, MAX_UNROLLED)
        self._tables = {axis: table for axis, table in enumerate(taps.tables[:axes]) if table}
        self._lookups = {
            axis: (
                TapLookup(k, padded(t, t.index.astype(np.int32), -1)),
                TapLookup(k, padded(t, t.weight.astype(self._dtype), 0)),
            )
            for axis, t in self._tables.items()
        }

    def resample(
        self, indices: Mapping[int, str], columns: str, mask: str | None, shape: list[int], shift: int = 0
    ) -> str:
        """`indices` differ between the rows of the tile. `columns` is the offset of each element from there.

        Calls that differ only in `shift`, a further offset, share the arithmetic on their taps.
        """
        untouched = {axis: index for axis, index in indices.items() if axis not in self._tables}
        self._indices, self._shape, self._shift = indices, shape, shift
        offset = self._k.let("offset", total(offset_of(self._source, untouched), columns))
        return self._reduce(list(self._tables), offset, mask)

    def _reduce(self, axes: Sequence[int], offset: str, mask: str | None) -> str:
        k = self._k
        if not axes:
            value = k.load(total(self._pointer, offset, str(self._shift)), self._source.dtype, mask)
            if is_integer(self._source.dtype):
                value = k.let("loaded", f"{value}.to({type_name(self._dtype)})")
            if mask and self._taps.is_maximum:
                value = k.let("loaded", f"tl.where({mask}, {value}, {constant(k, -math.inf, self._dtype)})")
            return value
        axis = axes[0]
        table = self._tables[axes[0]]

        def term(tap: int | str) -> tuple[str, str]:
            index, weight = (lookup.at(tap, self._indices[axis]) for lookup in self._lookups[axis])
            is_always = isinstance(tap, int) and tap < table.lengths.min()
            inner = k.let("offset", f"{offset} + {k.as_index(index)} * {self._source.strides[axis]}")
            return weight, self._reduce(axes[1:], inner, mask if is_always else every(mask, f"{index} >= 0"))

        if math.prod(int(self._tables[inner].lengths.max()) for inner in axes) > self._most_unrolled:
            result = k.let("resample", empty_result(k, self._taps, self._shape))
            with k.loop("tap", int(table.lengths.max())) as tap:
                k.line(f"{result} = {_accumulate(self._taps, result, *term(tap))}")
            return result
        return reduce_taps(k, self._taps, [term(tap) for tap in range(table.lengths.max())])


def empty_result(k: Builder, taps: Taps, shape: list[int]) -> str:
    """The result of an output that has no taps."""
    return f"tl.broadcast_to({constant(k, identity(taps.reduction, taps.dtype), taps.dtype)}, {shape})"


def reduce_taps(k: Builder, taps: Taps, terms: Sequence[tuple[str, str]]) -> str:
    """The weighted sum or the maximum of `terms`, each of which is a weight and a value."""
    result = terms[0][1] if taps.is_maximum else k.let("resample", " * ".join(terms[0]))
    for weight, value in terms[1:]:
        result = k.let("resample", _accumulate(taps, result, weight, value))
    return result


def _accumulate(taps: Taps, result: str, weight: str, value: str) -> str:
    if taps.is_maximum:
        return f"tl.maximum({result}, {value}, propagate_nan=tl.PropagateNan.ALL)"
    return f"tl.fma({weight}, {value}, {result})"


def storable(k: Builder, taps: Taps, value: str) -> str:
    if not is_integer(dtype := taps.target.dtype):
        return value
    least, greatest = map(float, limits(dtype))
    return k.let("whole", f"libdevice.rint(tl.clamp({value}, {least}, {greatest})).to({type_name(dtype)})")
