"""Kernels for the loop primitive.

A *group* is the elements that reduce to one result. A group too large for one program is reduced in chunks, and a
second kernel combines their partial results.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops.argmax import argmax_in_chunks, as_argmax
from anydml.backends.cuda.loops.elementwise import launch_elementwise
from anydml.backends.cuda.loops.peeling import can_peel, tile_aligned_rows
from anydml.backends.cuda.loops.reduction import launch_reduction
from anydml.backends.cuda.loops.reduction_tiling import (
    COLUMN_VECTORS,
    NARROW_COLUMNS,
    TILES,
    fits_one_chunk,
    has_narrow_tiles,
    tile_in_chunks,
    tile_whole_groups,
)
from anydml.backends.cuda.loops.tiling import is_small, vector_length
from anydml.backends.cuda.target import Target
from anydml.ir.decompositions.loops import canonicalized
from anydml.ir.decompositions.reductions import SplitReduction
from anydml.ir.loop import Loop, Store
from anydml.symbolic import gcd

SHORT_ROW = 32  # vectors; a shorter plane is reduced across the batch first
MIN_ROWS = 32  # for each partial result, which keeps their traffic small
# Chosen on an H200, by batch-norm gradients of 13x13 to 57x57 planes.
SMALL_PLANE = 256  # elements
LARGE_BATCH = 64
# Chosen on an H200, by batch-norm gradients of 5x5 to 9x9 planes.
MIN_JOINED_SAMPLES = 8
JOINED_SAMPLE_TILES = 2  # in one iteration


def select_loop(loop: Loop, target: Target, is_later_pass: bool = False) -> Iterator[Launch]:
    loop = canonicalized(loop)
    if not loop.reduced:
        yield launch_elementwise([loop], target, backwards=is_later_pass)
        return
    if not fits_one_chunk(loop) and (argmax := as_argmax(loop)):
        launch, second_pass = argmax_in_chunks(loop, argmax, target)
        yield launch
        yield from select_loop(second_pass, target)
        return
    original = first = loop
    axis, rows = (0, _samples_to_join(loop)) if _has_planes(loop) else (len(loop.sizes) - 2, _rows_to_join(loop))
    if rows > 1:
        loop = _with_rows_joined(axis, rows, loop)
        first = replace(loop, reduced=loop.reduced[: loop.reduced.index(axis) + 1])
        most_tiles = JOINED_SAMPLE_TILES if _has_planes(original) else TILES
        tiling = tile_in_chunks(first, has_narrow_tiles(original), most_tiles)
        tiling = replace(tiling, peeled=original.sizes[axis] % rows * math.prod(original.sizes[axis + 1 :]))
    elif not _has_awkward_rows(loop):
        tiling = tile_whole_groups(loop) or tile_aligned_rows(loop) or tile_in_chunks(loop)
    elif not _is_quicker_across_batch(loop) and (aligned := tile_aligned_rows(loop)):
        tiling = aligned
    else:
        first = replace(loop, reduced=loop.reduced[:-1])
        tiling = tile_in_chunks(first)
    if first is loop and tiling.chunks == 1:
        yield launch_reduction(loop, tiling, target)
        return
    chunk_axis = loop.reduced[0]
    postponed_axes = loop.reduced[len(first.reduced) :]
    partial_counts = {chunk_axis: tiling.chunks} | {axis: loop.sizes[axis] for axis in postponed_axes}
    partial = SplitReduction(loop, partial_counts, tiling.partials_order(len(loop.sizes), chunk_axis))
    first_chunk = (*[slice(None)] * chunk_axis, slice(1))
    partial_stores = [Store(view[first_chunk].broadcast(loop.sizes), node) for node, view in partial.partials.items()]
    chunk_stride = next(iter(partial.partials.values())).strides[chunk_axis]
    first_pass = replace(first, stores=(*partial.first_pass_stores, *partial_stores))
    yield launch_reduction(first_pass, tiling, target, chunk_stride)
    final_loops = partial.final_loops()
    if rows > 1 and tiling.peeled:
        final_loops[1:] = [_with_all_rows(original, later) for later in final_loops[1:]]
    for later in final_loops:
        yield from select_loop(later, target, is_later_pass=True)


def _has_awkward_rows(loop: Loop) -> bool:
    """Whether planes are small or odd. Reduced across the batch first, they merge into long rows of whole vectors."""
    *outer, inner = loop.reduced
    if inner != len(loop.sizes) - 1 or is_small(loop):
        return False
    vectors, left = divmod(loop.sizes[inner], vector_length(loop))
    return (left > 0 or vectors < SHORT_ROW) and math.prod(loop.sizes[axis] for axis in outer) >= MIN_ROWS


def _is_quicker_across_batch(loop: Loop) -> bool:
    """Than with peeled rows. The planes must be small and merge into whole vectors, and the batch must be large."""
    is_merged = loop.sizes[-1] * loop.sizes[-2] % vector_length(loop) == 0
    return is_merged and loop.sizes[-1] < SMALL_PLANE and loop.sizes[0] >= LARGE_BATCH


def _rows_to_join(loop: Loop) -> int:
    """How many rows to treat as one, so that few or odd channels, as in NHWC, fill whole tiles."""
    outer = len(loop.sizes) - 2
    views = loop.reads + loop.writes
    if loop.reduced[-1:] != (outer,) or is_small(loop):
        return 1
    (rows, columns) = loop.sizes[outer:]
    vector = vector_length(loop)
    width = COLUMN_VECTORS * vector
    is_awkward = columns % vector or -columns % width * 8 > columns  # an eighth more lanes than columns
    if not is_awkward or not all(view.can_merge(outer) or loop.is_per_group(view) for view in views):
        return 1
    width = NARROW_COLUMNS * vector if has_narrow_tiles(loop) else width
    joined = width // gcd(width, columns)
    if outer == 0 and can_peel(loop) and all(view.strides[0] in (0, columns) for view in views):
        while joined > 1 and rows < joined * MIN_ROWS:
            joined //= 2
        return joined if joined * columns % vector == 0 else 1
    joined = gcd(rows, joined)
    return joined if rows >= joined * MIN_ROWS else 1


def _has_planes(loop: Loop) -> bool:
    """Whether the axes are a batch, the groups and a plane, as in NCHW."""
    return len(loop.sizes) == 3 and loop.reduced == (0, 2)


def _samples_to_join(loop: Loop) -> int:
    """How many samples to treat as one, where neither a plane nor a sample is a whole number of vectors."""
    batch, groups, plane = loop.sizes
    vector = vector_length(loop)
    if not _has_awkward_rows(loop) or not can_peel(loop) or tile_aligned_rows(loop):
        return 1
    is_packed = all(
        view.strides[:2] == (groups * plane, plane) or loop.is_per_group(view) for view in loop.reads + loop.writes
    )
    joined = vector // gcd(vector, groups * plane)
    return joined if is_packed and batch >= joined * MIN_JOINED_SAMPLES else 1


def _with_rows_joined(axis: int, rows: int, loop: Loop) -> Loop:
    reduced = (*(own for own in loop.reduced if own <= axis), *(own + 1 for own in loop.reduced if own >= axis))
    return loop.with_axes(lambda view: view.split(axis, loop.sizes[axis] // rows, rows), reduced)


def _with_all_rows(original: Loop, later: Loop) -> Loop:
    """A later stage of a loop whose rows were joined, with the rows that were left over as well."""
    reduced = original.reduced if later.reduced else ()
    return later.with_axes(lambda view: replace(view.merge(0), sizes=original.sizes), reduced)
