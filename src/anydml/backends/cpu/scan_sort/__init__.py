"""Kernels for scan and sort. A row is one 1-D slice along the scan or sort axis.

Where a few long rows would leave threads idle, they are rewritten as many short ones, or divided by their keys.
"""

import math
from collections.abc import Iterable, Iterator

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.scan_sort.sample_sort import launch_sample_sort, suits_sample_sort
from anydml.backends.cpu.scan_sort.scan import MIN_ACROSS, STRIP, launch_scan
from anydml.backends.cpu.scan_sort.sort import launch_sort
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.decompositions.scan_sort import coalesced_rows, has_interleaved_rows, scan_in_chunks, sort_best_groups
from anydml.ir.expr import FLOAT64, Op, is_integer
from anydml.ir.loop import Loop
from anydml.ir.program import Primitive
from anydml.ir.scan_sort import Scan, Sort

FEW_ROWS = 4
LARGE = 1 << 17  # elements
CHUNK = 2048  # elements; this also bounds the rounding error of float64 sums, which have no wider accumulator
SPARSE = 1024  # a sort goes by groups only where it keeps fewer than one in this many elements of a row


def select_scan(scan: Scan, target: Target, threads: int) -> Iterator[Launch]:
    """Chunks fix the order of a sum, so they do not depend on the thread count.

    Products of floats are not chunked, since a chunk's product may overflow where the running product does not.
    """
    views = coalesced_rows([*scan.reads, scan.target])
    source = views[0]
    length = scan.source.sizes[-1]
    is_across = has_interleaved_rows(source, MIN_ACROSS)
    tasks = math.prod(source.sizes[:-2]) * ceil_div(source.sizes[-2], STRIP if is_across else 1)
    is_long = length > 2 * CHUNK and (source.dtype == FLOAT64 or (tasks < FEW_ROWS and source.count > LARGE))
    if is_long and (scan.reduction == Op.SUM or is_integer(source.dtype)):
        yield from _select_each(scan_in_chunks(scan, CHUNK), target, threads)
    else:
        yield launch_scan(scan, views, is_across, threads)


def select_sort(sort: Sort, target: Target, threads: int) -> Iterator[Launch]:
    length = sort.source.sizes[-1]
    if length > max(LARGE, SPARSE * sort.values.sizes[-1]) and sort.source.count < length * threads:
        yield from _select_each(sort_best_groups(sort), target, threads)
    elif suits_sample_sort(sort, threads):
        yield launch_sample_sort(sort, threads)
    else:
        yield launch_sort(sort, threads)


def _select_each(parts: Iterable[Primitive], target: Target, threads: int) -> Iterator[Launch]:
    for part in parts:
        match part:
            case Loop():
                yield from select_loop(part, target, threads)
            case Scan():
                yield from select_scan(part, target, threads)
            case Sort():
                yield from select_sort(part, target, threads)
