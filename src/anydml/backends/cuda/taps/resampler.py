"""What both taps kernels share: resampling the source along some axes."""

import math
from collections.abc import Mapping, Sequence

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.formulas import constant
from anydml.backends.cuda.codegen.indexing import every, total
from anydml.backends.cuda.taps.padded import TapLookup, padded, stored_row
from anydml.backends.cuda.taps.sizes import KernelSizes
from anydml.ir.expr import identity, is_integer, limits
from anydml.ir.taps import Taps

MAX_UNROLLED = 32  # taps


class Resampler:
    """Reduces the taps on the first `axes`, one axis inside another. Absent taps are masked, not weighted by zero."""

    def __init__(self, sizes: KernelSizes, axes: int, most_unrolled: int = MAX_UNROLLED) -> None:
        k, taps = sizes.k, sizes.taps
        self._k, self._sizes, self._taps, self._source, self._dtype = k, sizes, taps, taps.source, taps.dtype
        self._pointer = k.input(taps.source)
        self._most_unrolled = min(most_unrolled, MAX_UNROLLED)
        self._tables = {axis: padded(table, taps.dtype) for axis, table in enumerate(taps.tables[:axes]) if table}
        self._lookups = {
            axis: (TapLookup(sizes, table.indices), TapLookup(sizes, table.weights))
            for axis, table in self._tables.items()
        }

    def resample(
        self, indices: Mapping[int, str], columns: str, mask: str | None, shape: list[int], shift: str = "0"
    ) -> str:
        """`indices` differ between the rows of the tile. `columns` is the offset of each element from there.

        Calls that differ only in `shift`, a further offset, share the arithmetic on their taps.
        """
        self._shape, self._shift = shape, shift
        self._rows, origin = {}, dict(indices)
        for axis, table in self._tables.items():
            self._rows[axis], moved = stored_row(self._sizes, axis, origin.pop(axis), table.repeat)
            if table.repeat.count:
                origin[axis] = moved
        offset = self._k.let("offset", total(self._sizes.source_offset(origin), columns))
        return self._reduce(list(self._tables), offset, mask)

    def _reduce(self, axes: Sequence[int], offset: str, mask: str | None) -> str:
        k = self._k
        if not axes:
            value = k.load(total(self._pointer, offset, self._shift), self._source.dtype, mask)
            if is_integer(self._source.dtype):
                value = k.let("loaded", f"{value}.to({type_name(self._dtype)})")
            if mask and self._taps.is_maximum:
                value = k.let("loaded", f"tl.where({mask}, {value}, {constant(k, -math.inf, self._dtype)})")
            return value
        axis = axes[0]
        table = self._tables[axes[0]]

        def term(tap: int | str) -> tuple[str, str]:
            index, weight = (lookup.at(tap, self._rows[axis]) for lookup in self._lookups[axis])
            is_always = isinstance(tap, int) and tap < table.shortest
            inner = k.let("offset", f"{offset} + {k.as_index(index)} * {self._sizes.source_stride(axis)}")
            return weight, self._reduce(axes[1:], inner, mask if is_always else every(mask, f"{index} >= 0"))

        if math.prod(self._tables[inner].longest for inner in axes) > self._most_unrolled:
            result = k.let("resample", empty_result(k, self._taps, self._shape))
            with k.loop("tap", table.longest) as tap:
                k.line(f"{result} = {_accumulate(self._taps, result, *term(tap))}")
            return result
        return reduce_taps(k, self._taps, [term(tap) for tap in range(table.longest)])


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
