"""Sorts within a program, by Triton's bitonic network. Limited by its comparisons and shuffles.

It sorts *entries*: integers with an element's key above its index. No two are equal, and ties go by index.
"""

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.formulas import constant, emit_formulas
from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.scan_sort.row_tile import RowTile, row_count
from anydml.backends.cuda.target import WARP, Target
from anydml.core.layout import ceil_div
from anydml.core.tensor import DType
from anydml.ir.decompositions.scan_sort import coalesced_rows, sort_key
from anydml.ir.expr import UINT32, UINT64, Op, cast, leaf, limits
from anydml.ir.scan_sort import Sort
from anydml.ir.view import View
from anydml.symbolic import formatted, larger, smaller

LONGEST = 4096  # the longest row that one program sorts whole
RUN = 2048  # the elements of a longer row that one program sorts
FEW = 16  # elements to keep; up to here, a pass for each takes fewer instructions than the network
LEAST_TILE = 512
PER_THREAD = 8
VECTOR = 4  # elements that a thread loads at once


def launch_sort(sort: Sort, target: Target) -> Launch:
    source, *results = views = coalesced_rows([sort.source.as_bits(), sort.values.as_bits(), sort.indices])
    width, kept = (power_of_two(larger(view.sizes[-1], 2)) for view in views[:2])
    height = smaller(larger(LEAST_TILE // width, 1), power_of_two(row_count(source)))
    k = Builder("sort", target, ceil_div(row_count(source), height), _warps(height * width), views)
    rows = RowTile(k, [source], results, k.program, height)
    dtype = UINT64 if source.dtype.itemsize > 2 else UINT32
    entries = _inverted_entries(k, sort, rows, k.lanes(width, 1), dtype)
    positions = k.let("positions", k.lanes(kept, 1))
    if kept == width or kept > FEW:
        first = _by_network(k, entries, height, width, kept)
    else:
        first = _one_by_one(k, entries, positions, height, sort.values.sizes[-1], dtype)
    entries = _inverted(k, first, dtype)
    indices = k.let("indices", f"({entries} & {16**dtype.itemsize - 1}).to({type_name(k.index_type)})")
    mask = k.let("mask", f"{rows.mask} & ({positions} < {k.integer(sort.values.sizes[-1])})")
    k.store(rows.address(1, positions), k.load(rows.address(0, indices), source.dtype, mask), mask)
    k.store(rows.address(2, positions), indices, mask)
    return k.launch(sort, f"  in tiles of {height} x {width}")


def launch_sort_runs(sort: Sort, entries: View, target: Target) -> Launch:
    source, entries = views = coalesced_rows([sort.source.as_bits(), entries])
    runs = ceil_div(source.sizes[-1], RUN)
    k = Builder("sort_runs", target, row_count(source) * runs, _warps(RUN), views)
    rows = RowTile(k, [source], [entries], f"{k.program} // {k.integer(runs)}", 1)
    positions = k.let("positions", f"{k.program} % {k.integer(runs)} * {RUN} + {k.lanes(RUN, 1)}")
    mask = f"{positions} < {k.integer(source.sizes[-1])}"
    inverted = _inverted_entries(k, sort, rows, positions, UINT64)
    k.store(rows.address(1, positions), _inverted(k, _by_network(k, inverted, 1, RUN, RUN), UINT64), mask)
    return k.launch(formatted("{} sorted in runs of {}", source.buffer.name, RUN))


def _warps(tile: int) -> int:
    return ceil_div(tile, WARP * PER_THREAD)


def _inverted_entries(k: Builder, sort: Sort, rows: RowTile, positions: str, dtype: DType) -> str:
    """Entries with their bits inverted, since Triton's top-k keeps the largest. Positions past the row's end get 0."""
    bits = leaf(Op.LOAD, 0, np.dtype(f"u{sort.source.dtype.itemsize}"))
    mask = k.let("mask", f"{rows.mask} & ({positions} < {k.integer(sort.source.sizes[-1])})")
    loaded = k.load(rows.address(0, positions), bits.dtype, mask)
    (key,) = emit_formulas(k, [cast(sort_key(bits, sort), dtype)], lambda _: loaded)
    entries = k.let("entries", f"({key} << {4 * dtype.itemsize}) | ({positions}).to({type_name(dtype)})")
    return k.let("inverted", f"tl.where({mask}, {_inverted(k, entries, dtype)}, 0)")


def _inverted(k: Builder, entries: str, dtype: DType) -> str:
    return k.let("inverted", f"{entries} ^ {constant(k, limits(dtype)[1], dtype)}")


def _by_network(k: Builder, entries: str, height: int, width: int, kept: int) -> str:
    """The network mostly compares near neighbours, so each thread's entries are first made adjacent.

    That is allowed, since the entries may start in any order.
    """
    if height == 1 and width > k.threads * VECTOR:
        loaded = f"tl.reshape({entries}, [{width // k.threads // VECTOR}, {k.threads}, {VECTOR}])"
        entries = k.let("entries", f"tl.reshape(tl.permute({loaded}, [1, 0, 2]), [1, {width}])")
    return k.let("sorted", f"tl.topk({entries}, {kept})" if kept < width else f"tl.sort({entries}, descending=True)")


def _one_by_one(k: Builder, entries: str, positions: str, height: int, kept: int, dtype: DType) -> str:
    """Selection sort: takes out the largest remaining entry, `kept` times."""
    found = k.let("found", f"tl.zeros([{height}, {power_of_two(larger(kept, 2))}], {type_name(dtype)})")
    with k.loop("position", k.count(kept)) as position:
        largest = k.let("largest", f"tl.max({entries}, 1, keep_dims=True)")
        k.line(f"{found} = tl.where({positions} == {position}, {largest}, {found})")
        k.line(f"{entries} = tl.where({entries} == {largest}, 0, {entries})")
    return found
