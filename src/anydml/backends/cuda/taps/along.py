"""Taps along rows: the innermost axis is resampled too, as in NCHW.

A program first blends some rows along the other axes, with vector loads, into shared memory. Then each thread gathers
the taps of one column from there, for several rows. Any table will do, whether or not it repeats.
"""

import math
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import every, power_of_two
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.taps.blending import (
    Blender,
    Lookup,
    digits_of,
    locate,
    offset_of,
    padded,
    vector_length,
    weighted_sum,
)
from anydml.backends.cuda.target import WARP, Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import compute_type
from anydml.ir.printer import describe
from anydml.ir.taps import Indices, Taps

# Chosen on an H100, by the NCHW cases of the benchmark.
WARPS = 4
VECTORS = 2  # that a thread blends
MAX_OUTPUTS = 16  # that a thread gathers
REGISTERS = 128
MAX_WINDOW = 1024
BANKS = 32


@dataclass(frozen=True)
class Windows:
    """The row is cut into spans of `span` outputs, and the taps of each lie in one window of the source."""

    span: int
    starts: Indices
    length: int
    vector: int


def plan_windows(taps: Taps) -> Windows | None:
    """None if most of what they hold would not be used."""
    table, vector = taps.tables[-1], vector_length(taps.source)
    if not table:
        return None
    span = min(power_of_two(table.size), WARPS * WARP)
    while True:
        first, last = (np.full(ceil_div(table.size, span), end) for end in (table.source_size - 1, 0))
        np.minimum.at(first, table.row // span, table.index)
        np.maximum.at(last, table.row // span, table.index)
        starts = first // vector * vector
        length = round_up(max(int((last - starts).max()) + 1, 1), vector)
        if length > 4 * span * table.lengths.max() + vector:
            return None
        if length <= MAX_WINDOW:
            return Windows(span, starts, length, vector)
        span //= 2
        if not span:
            return None


def launch_along(taps: Taps, windows: Windows, target: Target) -> Launch:
    if len(taps.tables) == 1:
        taps = Taps(taps.source[(None,)], taps.target[(None,)], (None, *taps.tables))
    last, threads, vectors = len(taps.tables) - 1, WARPS * WARP, windows.length // windows.vector
    digits = digits_of(taps, last)
    count = math.prod(digit.size for digit in digits)
    rows = min(power_of_two(ceil_div(VECTORS * threads, vectors)), MAX_OUTPUTS * threads // windows.span)
    rows = max(min(rows, power_of_two(count)), threads // windows.span)
    spans = len(windows.starts)
    k = Builder("taps_along_rows", target, ceil_div(count, rows) * spans, WARPS, taps.reads + taps.writes)
    first_row, span = k.let("row", f"{k.program} // {spans} * {rows}"), k.let("span", f"{k.program} % {spans}")
    limit, passes = k.count(count), ceil_div(rows * vectors, threads)
    # A gap after every 32 elements spreads strided accesses over the banks. The last gap holds the zero of absent taps.
    pitch, dtype = windows.length + ceil_div(windows.length, BANKS), compute_type(taps.source.dtype)
    shared = SharedMemory(k, dtype, ceil_div(passes * threads, vectors) * pitch)

    start = "0"
    if spans > 1 or windows.starts[0]:
        blocks = Lookup(k, (windows.starts // windows.vector).astype(np.int32)[None]).at(0, span)
        start = k.let("start", f"{k.as_index(blocks)} * {windows.vector}")
    blender, blended = Blender(k, taps, last), []
    for number in range(passes):
        lane = k.let("lane", f"{number * threads} + {k.lanes(threads, 0)}")
        row = k.let("row", f"{lane} // {vectors}")
        first = k.let("first", f"{lane} % {vectors} * {windows.vector}")
        indices, _ = locate(k, taps.target, digits, f"({first_row} + {row})", limit)
        inside = f"tl.minimum({start} + {first}, {taps.source.sizes[last] - windows.vector})"
        columns = k.let("columns", f"({inside} + {k.lanes(windows.vector, 1)}) * {taps.source.strides[last]}")
        is_wanted = f"{row} < {rows}" if (number + 1) * threads > rows * vectors else None
        values = blender.blend(indices, columns, is_wanted, [threads, windows.vector])
        blended.append((f"{row} * {pitch} + {first} + {first} // {BANKS} + {k.lanes(windows.vector, 1)}", values))
    for index, values in blended:  # after all the loads, so that they are under way together
        shared.store(shared.locate(index), 0, values)
    zeros = k.let("row", k.lanes(rows))
    shared.store(shared.locate(f"{zeros} * {pitch}"), pitch - 1, f"({zeros} * 0).to(tl.{dtype.name})")

    table = taps.tables[last]
    assert table
    places = table.index - windows.starts[table.row // windows.span]
    lookups = (
        Lookup(k, padded(table, (places + places // BANKS).astype(np.int32), pitch - 1)),
        Lookup(k, padded(table, table.weight.astype(dtype), 0)),
    )
    together = threads // windows.span  # rows that the threads gather at once
    thread = k.let("thread", k.lanes(threads))
    column, row = k.let("column", f"{span} * {windows.span} + {thread} % {windows.span}"), f"{thread} // {windows.span}"
    is_column, entries = k.let("is_column", f"{column} < {table.size}"), []
    for tap in range(table.lengths.max()):
        place, weight = (lookup.at(tap, f"tl.minimum({column}, {table.size - 1})") for lookup in lookups)
        entries.append((shared.locate(f"{row} * {pitch} + {place}"), weight))
    k.barrier()
    results = [
        weighted_sum(k, [(weight, shared.load(place, step * pitch)[0]) for place, weight in entries])
        for step in range(0, rows, together)
    ]
    pointer = k.let("pointer", f"{k.output(taps.target)} + {column} * {taps.target.strides[last]}")
    for step, result in zip(range(0, rows, together), results, strict=True):
        indices, exists = locate(k, taps.target, digits, k.let("number", f"{first_row} + {row} + {step}"), limit)
        k.store(f"{pointer} + ({offset_of(taps.target, indices)})", result, every(exists, is_column))
    return k.launch(describe(taps), registers=REGISTERS)
