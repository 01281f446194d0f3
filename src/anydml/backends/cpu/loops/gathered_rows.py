"""Prefetches the rows that an index tensor picks, as in an embedding. No hardware prefetcher can guess them."""

from collections.abc import Iterator, Sequence

from anydml.backends.cpu.codegen.memory import PREFETCHING_BYTES, LaneStep, prefetch, prefetch_vectors
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.loops.body import Body, Emitter
from anydml.core.alignment import CACHE_LINE
from anydml.ir.expr import Expr, Op, walk
from anydml.ir.loop import Loop, varying

BATCH_ROWS = 16  # chosen by embeddings of 32 to 100 floats on Zen 5
MAX_ROW_BYTES = 8 * CACHE_LINE  # a longer row's first miss matters little


def _row_gathers(body: Body) -> list[Expr]:
    """The gathers of contiguous rows whose displacement is loaded from memory."""
    nodes = list(walk(body.values))
    if all(node.op != Op.GATHER for node in nodes) or any(node.op == Op.ITERATE for node in nodes):
        return []
    by_lane = varying(body.values, [access.step != LaneStep.BROADCAST for access in body.accesses])
    loaded = varying(body.values, [not access.is_counter for access in body.accesses])
    return [
        node
        for node in nodes
        if node.op == Op.GATHER and body.accesses[node.index].step == LaneStep.CONTIGUOUS
        if node.args[0] in loaded and node.args[0] not in by_lane
    ]


def bytes_to_prefetch(loop: Loop, body: Body) -> int:
    """The bytes of a gathered row, in whole lines. It is 0 unless short rows come from beyond a core's own cache."""
    tables = [loop.loads[node.index] for node in _row_gathers(body)]
    if len(loop.sizes) < 2 or all(table.buffer.nbytes <= PREFETCHING_BYTES for table in tables):
        return 0
    nbytes = loop.sizes[-1] * min(table.dtype.itemsize for table in tables)
    return next((most for most in range(CACHE_LINE, MAX_ROW_BYTES + 1, CACHE_LINE) if nbytes <= most), 0)


def prefetching_batches(
    emit: Emitter, starts: Sequence[Value], span: tuple[Value, Value], nbytes: int
) -> Iterator[tuple[Value, Value]]:
    """Yields the span in batches. Before each, it prefetches the rows of the next."""
    start, stop = span
    for first in emit.f.range(start, stop, BATCH_ROWS):
        end = (first + BATCH_ROWS).minimum(stop)
        for row, _ in emit.walk("outer", starts, (end, (end + BATCH_ROWS).minimum(stop))):
            for node in _row_gathers(emit.body):
                (displacement,) = emit.compute(node.args[:1], {}, row)
                itemsize = emit.body.accesses[node.index].dtype.itemsize
                address = row[node.index] + displacement.lane(0).convert("sext", "i64") * itemsize
                prefetch_vectors(address, nbytes)
                prefetch(address + (nbytes - 1))  # a row that is not aligned reaches one more line
        yield first, end
