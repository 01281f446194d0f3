"""Merges sorted runs of entries in pairs, as loops.

An entry's position is the number of entries before it in its own run, plus that in the other run, which a binary search
finds. Neighbouring entries take nearly the same path, so their loads coalesce.
"""

from anydml.ir.decompositions.scan_sort import gather_in_row, row_indices
from anydml.ir.expr import UINT32, UINT64, Expr, cast, constant, where
from anydml.ir.loop_builder import LoopBuilder, index_type
from anydml.ir.program import Primitive
from anydml.ir.scan_sort import Sort
from anydml.ir.view import View, temporary


def merge_runs(sort: Sort, entries: View, run: int) -> list[Primitive]:
    loops: list[Primitive] = []
    while 2 * run < entries.sizes[-1]:
        merged = temporary("merged runs", UINT64, entries.sizes)
        k = LoopBuilder(entries.sizes)
        k.scatter(merged, _merged_position(k, entries, run), k.load(entries))
        loops.append(k.build())
        entries = merged
        run = 2 * run
    k = LoopBuilder(entries.sizes)  # the scatter drops the positions that the sort does not keep
    position = _merged_position(k, entries, run)
    index = cast(k.load(entries), UINT32)
    k.scatter(sort.indices, position, index)
    k.scatter(sort.values.as_bits(), position, gather_in_row(k, sort.source.as_bits(), index))
    return [*loops, k.build()]


def _merged_position(k: LoopBuilder, entries: View, run: int) -> list[Expr]:
    dtype = index_type(2 * entries.sizes[-1])
    own = k.load(entries)
    position = k.index(len(entries.sizes) - 1, dtype=dtype)
    other = (position & -run) ^ run  # where the other run starts

    def step(found: Expr, distance: Expr | int) -> Expr:
        return where(gather_in_row(k, entries, found + distance - 1, outside=2**64 - 1) < own, found + distance, found)

    def halve(_: Expr, found: Expr, distance: Expr) -> list[Expr]:
        return [step(found, distance), distance >> 1]

    found, _ = k.iterate(run.bit_length() - 1, halve, other, constant(run // 2, dtype))
    return row_indices(k, entries, (position & ~run) + step(found, 1) - other)
