"""Cumulative sums and products, a tile at a time. Their order depends on the scan alone, and never on the GPU."""

from contextlib import nullcontext

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.indexing import every, power_of_two
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.scan_sort.row_tile import RowTile, row_count
from anydml.backends.cuda.target import WARP, Target
from anydml.core.layout import ceil_div
from anydml.ir.decompositions.scan_sort import (
    ContinuedScan,
    coalesced_rows,
    has_interleaved_rows,
    scan_accumulator_type,
)
from anydml.ir.expr import Op, compute_type, identity
from anydml.ir.scan_sort import Scan
from anydml.ir.view import View
from anydml.symbolic import smaller

TILE = 2048
PER_THREAD = 8
ACROSS = 32  # rows in a tile, where they are interleaved in memory
ENOUGH_PROGRAMS = 256
FEW_ITERATIONS = 8  # this many take less time than two more kernels would
MAX_ITERATIONS = 256  # bounds the rounding error of float64 sums


def _tile(source: View) -> tuple[int, int]:
    """The number of rows in a tile, and of elements in each."""
    rows = power_of_two(row_count(source))
    length = power_of_two(source.sizes[-1])
    least = smaller(power_of_two(source.sizes[-2]), ACROSS) if has_interleaved_rows(source, 2) else 1
    width = smaller(length, TILE // least)
    return smaller(rows, TILE // width), width


def chunk_length(scan: Scan) -> int | None:
    """The length of the chunks to cut rows into, or None if whole rows give the GPU enough to do."""
    if isinstance(scan, ContinuedScan):
        return None
    source = coalesced_rows([scan.source, scan.target])[0]
    height, width = _tile(source)
    is_few = ceil_div(row_count(source), height) < ENOUGH_PROGRAMS
    return width if source.sizes[-1] > width * (FEW_ITERATIONS if is_few else MAX_ITERATIONS) else None


def launch_scan(scan: Scan, target: Target) -> Launch:
    """Limited by memory traffic. An exclusive scan loads each tile a second time, one step back."""
    source, *start, result = views = coalesced_rows([*scan.reads, scan.target])
    (height, width) = _tile(source)
    length = source.sizes[-1]
    k = Builder("scan", target, ceil_div(row_count(source), height), ceil_div(height * width, WARP * PER_THREAD), views)
    rows = RowTile(k, views[:-1], [result], k.program, height)
    sign, scanning = ("+", "cumsum") if scan.reduction == Op.SUM else ("*", "cumprod")
    wide = type_name(scan_accumulator_type(source.dtype))
    neutral = identity(scan.reduction, source.dtype)

    def load(view: int, positions: str, mask: str | None) -> str:
        loaded = k.load(rows.address(view, positions), views[view].dtype, mask)
        return k.let("terms", f"tl.where({mask}, {loaded}, {neutral}).to({wide})")

    carry = load(1, "0", rows.mask) if start else k.let("carry", f"tl.full([{height}, 1], {neutral}, {wide})")
    with k.loop("first", 0, k.integer(length), width) if length > width else nullcontext("0") as first:
        steps = k.let("steps", f"{first} + {k.lanes(width, 1)}")
        mask = k.let("mask", f"{rows.mask} & ({steps} < {k.integer(length)})")
        terms = load(0, steps, mask)
        scanned = load(0, f"{steps} - 1", every(mask, f"{steps} > {first}")) if scan.exclusive else terms
        running = k.let("running", f"{carry} {sign} tl.{scanning}({scanned}, 1).to({wide})")
        if length > width:
            join = k.function("join", "a, b", f"a {sign} b")
            k.line(f"{carry} {sign}= tl.reduce({terms}, 1, {join}, keep_dims=True)")
        k.barrier()  # in place, no thread may store what another has yet to load
        k.store(rows.address(-1, steps), f"{running}.to({type_name(compute_type(result.dtype))})", mask)
    return k.launch(scan, f"  in tiles of {height} x {width}")
