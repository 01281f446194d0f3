"""Kernels for scan and sort. A *row* is one 1-D slice along the scan or sort axis.

Each kernel handles a row within one program, and longer rows are decomposed to suit them.
"""

from collections.abc import Iterable, Iterator

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops import select_loop
from anydml.backends.cuda.scan_sort.merging import merge_runs
from anydml.backends.cuda.scan_sort.scan import chunk_length, launch_scan
from anydml.backends.cuda.scan_sort.sort import LONGEST, RUN, launch_sort, launch_sort_runs
from anydml.backends.cuda.target import Target
from anydml.ir.decompositions.scan_sort import scan_in_chunks, sort_best_groups, sort_by_halves
from anydml.ir.expr import UINT64
from anydml.ir.loop import Loop
from anydml.ir.program import Primitive
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.view import temporary

SPARSE = 16  # elements of a row for each that a sort keeps; from here on, most groups can be skipped


def select_scan(scan: Scan, target: Target) -> Iterator[Launch]:
    if length := chunk_length(scan):
        yield from _select_each(scan_in_chunks(scan, length), target)
    else:
        yield launch_scan(scan, target)


def select_sort(sort: Sort, target: Target) -> Iterator[Launch]:
    length = sort.source.sizes[-1]
    if length > max(LONGEST, SPARSE * sort.values.sizes[-1]):
        yield from _select_each(sort_best_groups(sort), target)
    elif sort.source.dtype.itemsize > 4:
        yield from _select_each(sort_by_halves(sort), target)
    elif length > LONGEST:
        entries = temporary("sorted runs", UINT64, sort.source.sizes)
        yield launch_sort_runs(sort, entries, target)
        yield from _select_each(merge_runs(sort, entries, RUN), target)
    else:
        yield launch_sort(sort, target)


def _select_each(parts: Iterable[Primitive], target: Target) -> Iterator[Launch]:
    for part in parts:
        match part:
            case Loop():
                yield from select_loop(part, target)
            case Scan():
                yield from select_scan(part, target)
            case Sort():
                yield from select_sort(part, target)
