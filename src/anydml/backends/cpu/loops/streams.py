"""Walks a loop that is too large for the cache as several streams side by side.

A hardware prefetcher keeps only so many lines of one stream in flight. On Sapphire Rapids, four streams are read in
two thirds of the time of one, and copied in four fifths.
"""

from collections.abc import Iterator, Sequence

from anydml.backends.cpu.codegen.memory import is_beyond_cache
from anydml.backends.cpu.codegen.values import I64, POINTER, Type, Value
from anydml.backends.cpu.loops.body import Body, Emitter
from anydml.backends.cpu.loops.splitting import is_parameter
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.ir.loop import Loop

STREAMS = 4
# A stream's turn lasts for a piece. With pieces of 2 KB, most of the gain is lost.
PIECE_BYTES = 256
MIN_ROW = 128  # elements, which repay finding the row


def suits_streams(loop: Loop, body: Body, target: Target) -> bool:
    """Whether the loop is limited by memory beyond the cache, and each large view is one stream of long rows."""
    views = zip(loop.reads + loop.writes, body.accesses, strict=True)
    return (
        is_beyond_cache(target, *loop.reads, *loop.writes)
        and not loop.indirect_views
        and all(access.is_beyond_l2 or is_parameter(view) for view, access in views)
        and all(access.streaming for access in body.accesses[len(loop.loads) :])
        and not any(access.is_paced or access.is_slow for access in body.accesses)
        and loop.sizes[-1] >= MIN_ROW
    )


def interleaved_pieces(
    emit: Emitter, starts: Sequence[Value], span: tuple[Value, Value]
) -> Iterator[tuple[list[Value], Value]]:
    """Visits the rows in a span of the grid "outer" piece by piece. Yields each piece and its length."""
    f, task = emit.f, emit.task
    start, stop = span
    widest = max(access.dtype.itemsize for access in emit.body.accesses if access.is_beyond_l2)
    interleaves = _fills_lines(emit, starts)
    least = max(CACHE_LINE, 4 * emit.lanes // emit.body.vectors)  # whole lines of any type, and unrolled iterations
    piece = interleaves.select(max(PIECE_BYTES // widest, least), task.integer("segment"))
    spacing = interleaves.select((stop - start + STREAMS - 1) // STREAMS, stop - start)
    entry_bytes = 8 * (1 + len(starts))  # a row's length, and its address in each view
    entries = f.stack_memory(Type("i64", STREAMS * entry_bytes // 8))
    for first in f.range(start, start + spacing):
        used, longest = f.variable(0), f.variable(0)
        for position in f.range(first, stop, spacing):
            for row, length in emit.walk("outer", starts, (position, position + 1)):
                for number, word in enumerate([length, *row]):
                    f.store(entries + used.value + 8 * number, word)
                longest.value = longest.value.maximum(length)
            used.value += entry_bytes
        for column in f.range(0, longest.value, piece):
            for offset in f.range(0, used.value, entry_bytes):
                row = [f.load(POINTER, entries + offset + 8 * (1 + view)) for view in range(len(starts))]
                length = (f.load(I64, entries + offset) - column).minimum(piece).maximum(0)
                yield [emit.address(view, row, column) for view in range(len(row))], length


def _fills_lines(emit: Emitter, starts: Sequence[Value]) -> Value:
    """Whether each piece's streaming stores fill whole lines. A line that waits for its other half is slow."""
    offsets = emit.f.constant(0)
    strides = emit.task.table("outer_strides", len(starts) + 1)
    for access, start, own in zip(emit.body.accesses, starts, strides, strict=False):
        for offset in [start.convert("ptrtoint", "i64"), *own] if access.streaming else []:
            offsets |= offset
    return (offsets % CACHE_LINE).equals(0)
