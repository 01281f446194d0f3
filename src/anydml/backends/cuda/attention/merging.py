"""Merges, in a fixed order, the results of the programs that split a query's keys among them (flash decoding)."""

from dataclasses import dataclass

from anydml.backends.cuda.attention.softmax import MINUS_INFINITY, base_of, quotient, weight
from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access, every, flat_offset, power_of_two
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.attention import Attention
from anydml.ir.expr import compute_type
from anydml.ir.view import View, temporary
from anydml.symbolic import formatted

WIDTH = 64
WARPS = 2


@dataclass(frozen=True)
class PartialAttention:
    """Each chunk's results for each query. Queries are counted through the batch, the heads and the positions."""

    sums: View  # (queries, chunks, value size)
    statistics: View  # (queries, 2, chunks): the maximum scores, and the softmax denominators

    @classmethod
    def of(cls, a: Attention, chunks: int) -> "PartialAttention":
        dtype = compute_type(a.query.dtype)
        queries = a.target[:, :, :, 0].count
        sums = temporary("partial sums", dtype, (queries, chunks, a.target.sizes[3]))
        return cls(sums, temporary("softmax statistics", dtype, (queries, 2, chunks)))


def launch_merging(a: Attention, partials: PartialAttention, target: Target) -> Launch:
    queries, chunks, head_size = partials.sums.sizes
    across = ceil_div(head_size, WIDTH)
    k = Builder("merge_attention", target, queries * across, WARPS, (partials.sums, a.target))
    query = k.let("query", f"{k.program} // {across}")
    columns = k.let("columns", f"{k.program} % {across} * {WIDTH} + {k.lanes(WIDTH)}")
    numbers = k.let("numbers", k.lanes(power_of_two(chunks)))
    is_chunk = k.let("is_chunk", f"{numbers} < {k.count(chunks)}")
    is_column = k.let("is_column", f"{columns} < {head_size}")
    sums, statistics = (Access(k, k.input(view), view) for view in (partials.sums, partials.statistics))
    parts = sums.load(query, f"{numbers}[:, None]", columns, mask=every(f"{is_chunk}[:, None]", is_column))
    maxima, denominators = (statistics.load(query, which, numbers, mask=is_chunk) for which in (0, 1))
    maxima = k.let("maxima", f"tl.where({is_chunk}, {maxima}, {MINUS_INFINITY})")
    factors = weight(k, a, maxima, base_of(k, k.let("maximum", f"tl.max({maxima}, 0)")))
    part = k.let("sums", f"tl.sum({parts} * {factors}[:, None], 0)")
    denominator = f"tl.sum({denominators} * {factors}, 0)"
    offset = f"{flat_offset(k, a.target, (0, 1, 2), query)} + {columns} * {k.integer(a.target.strides[3])}"
    k.store(f"{k.output(a.target)} + ({offset})", quotient(a, part, denominator), is_column)
    return k.launch(formatted("{} from {} chunks of keys", a.target.buffer.name, chunks))
