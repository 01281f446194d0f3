"""Rewrites a loop as several where that fills the vectors, saves arithmetic or gives threads their share.

What is decided here fixes the order of each reduction, so it depends on the loop alone and never on the thread count.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.decompositions.loops import canonicalized, reordered, transposed_axis, with_nodes_loaded
from anydml.ir.decompositions.reductions import SplitReduction
from anydml.ir.expr import Expr, frontier
from anydml.ir.loop import Loop, Store, stages, varying
from anydml.ir.view import View, temporary
from anydml.symbolic import gcd, one_instruction, smaller

SMALL_LOOP = 1 << 12  # elements; below this, one more step costs more than it can save
LARGE_LOOP = 1 << 15
SHORT_ROW = 256
LONG_ROW = 1024  # the length that short rows are joined to, and the most columns that a task reduces
REUSE = 16  # a temporary must be this many times smaller than the loop
CHUNKS = 64  # for threads to share, where there are few groups
MIN_CHUNK_ROWS = 64
LARGE_GROUP = 1 << 16  # elements, which repay one more step for their chunks
# Rows this short would leave most lanes empty, so gathering along a longer axis is quicker.
TINY_ROW = 4
MIN_TRANSPOSED_ROWS = 6  # with fewer, most of each square would be wasted
# Rows of these lengths are reduced within a transposed tile.
MIN_TILED_ROW = 32
MAX_TILED_ROW = 512


def transposable_loads(loop: Loop, axis: int) -> list[int]:
    """The loads that are contiguous along this axis and not along the lanes."""
    return [
        number
        for number, view in enumerate(loop.loads)
        if loop.sizes[axis] >= MIN_TRANSPOSED_ROWS and view.strides[axis] == 1 and view.strides[-1] not in (0, 1)
        if not view.is_counter and view not in loop.indirect_views
    ]


def tiled_axis(loop: Loop) -> int | None:
    """The other axis of the tiles in which the loop's inputs can be transposed, if they need to be."""
    axis = transposed_axis(loop)
    return axis if axis is not None and axis not in loop.reduced and transposable_loads(loop, axis) else None


def reduces_in_tiles(loop: Loop) -> bool:
    """Whether each group is one row of a transposed tile, and takes one pass."""
    is_one_row = loop.reduced == (len(loop.sizes) - 1,) and _stage_count(loop) == 1
    if (
        not is_one_row
        or loop.indirect_views
        or tiled_axis(loop) is None
        or not MIN_TILED_ROW <= loop.sizes[-1] <= MAX_TILED_ROW
    ):
        return False
    stage = stages(loop.values)
    return all(loop.is_per_group(store.view) or not stage[store.value] for store in loop.stores)


def reduces_along_lanes(loop: Loop) -> bool:
    return len(loop.sizes) - 1 in loop.reduced


def split_loop(loop: Loop, first_rewrite: int = 0) -> Iterator[Loop]:
    """Applies the first rewrite that suits the loop, and then splits its parts.

    A part is offered only the later rewrites, unless it has fewer stages than the loop, so the recursion ends.
    """
    loop = canonicalized(loop)
    rewrites = (_join_short_rows, _split_reductions if loop.reductions else _hoist_row_invariants)
    if math.prod(loop.sizes) < SMALL_LOOP:
        first_rewrite = len(rewrites)
    elif loop.indirect_views:
        # A loop that gathers or scatters takes only one rewrite: the splitting of its reductions, if it has any.
        first_rewrite = max(first_rewrite, 1) if loop.reductions else len(rewrites)
    for number in range(first_rewrite, len(rewrites)):
        if parts := rewrites[number](loop):
            for part in parts:
                yield from split_loop(part, 0 if _stage_count(part) < _stage_count(loop) else number + 1)
            return
    yield _with_best_lanes(loop)


def _with_best_lanes(loop: Loop) -> Loop:
    """Moves another axis to the lanes where the innermost one suits them badly."""
    *others, last = range(len(loop.sizes))
    best = last
    if loop.sizes[last] <= TINY_ROW:
        best = max(reversed(range(last + 1)), key=lambda axis: smaller(loop.sizes[axis], 4 * TINY_ROW))
    elif last in loop.reduced and (across := transposed_axis(loop)) is not None and across not in loop.reduced:
        # Reducing one group at a time would fetch each line of that view once for each group.
        best = last if reduces_in_tiles(loop) or loop.sizes[across] <= TINY_ROW else across
    return reordered(loop, [axis for axis in (*others, last) if axis != best] + [best])


def _stage_count(loop: Loop) -> int:
    return max(stages(loop.values).values())


def is_parameter(view: View) -> bool:
    return view.distinct * REUSE <= view.count


def _join_short_rows(loop: Loop) -> list[Loop]:
    """Joins short rows, as of small planes or of few channels in NHWC, into long ones.

    Only the parameters keep such rows from merging. So the parameters are written out along a long row, and any
    reductions are first taken for each position in that row.
    """
    outer = len(loop.sizes) - 2
    inner = len(loop.sizes) - 1
    if outer < 0 or loop.sizes[inner] >= SHORT_ROW:
        return []
    if not all(view.can_merge(outer) or is_parameter(view) for view in loop.reads + loop.writes):
        return []
    parameters = [view for view in loop.reads + loop.writes if is_parameter(view)]
    if not any(view.strides[outer] for view in parameters):
        line = CACHE_LINE // min(view.dtype.itemsize for view in loop.reads + loop.writes)
        whole_lines = line // gcd(line, loop.sizes[inner])
        axis = outer
        length = round_up(ceil_div(LONG_ROW // 2, loop.sizes[inner]), whole_lines)
    elif inner in loop.reduced or not loop.reductions:
        axis = inner
        length = loop.sizes[inner]
    else:
        return []
    if length > loop.sizes[axis] or (loop.reductions and axis not in loop.reduced):
        return []
    main, *others = _cut(loop, axis, length, keep_inner=True)
    hoisted = _hoist_parameters(main, along={outer, outer + 1, outer + 2} - {axis})
    return hoisted + others if hoisted else []


def _hoist_row_invariants(loop: Loop) -> list[Loop]:
    """Loop-invariant code motion: arithmetic on parameters that vary along a row is done once, not for each row."""
    changing = varying(_parameter_values(loop), [view.strides[-1] != 0 for view in _with_best_lanes(loop).loads])
    return _hoist_parameters(loop, along=()) if any(node.args for node in changing) else []


def _parameter_values(loop: Loop) -> list[Expr]:
    from_data = varying(loop.values, [not is_parameter(view) for view in loop.loads])
    stage = stages(loop.values)
    return frontier(loop.values, lambda node: node not in from_data and stage[node] == 0)


def _hoist_parameters(loop: Loop, along: Collection[int]) -> list[Loop]:
    """Splits off a loop that computes all that depends on parameters alone, repeated `along` some axes.

    Returns that loop, and then the given loop, which now loads those values.
    """
    parameters = list(filter(is_parameter, loop.loads))
    moves = [axis in along or any(view.strides[axis] for view in parameters) for axis in range(len(loop.sizes))]
    sizes = tuple(size if is_moving else 1 for size, is_moving in zip(loop.sizes, moves, strict=True))
    if math.prod(sizes) * REUSE > math.prod(loop.sizes):
        return []
    values = _parameter_values(loop)
    kept = [temporary(f"parameter{number}", value.dtype, sizes) for number, value in enumerate(values)]
    loads = tuple(replace(view, sizes=sizes) for view in loop.loads)
    first = [Loop(sizes, (), loads, tuple(map(Store, kept, values)))] if values else []
    return [*first, with_nodes_loaded(loop, loop.stores, values, kept)]


def _split_reductions(loop: Loop) -> list[Loop]:
    """Where there are too few groups for the threads, each group is reduced in chunks."""
    count = math.prod(loop.sizes)
    if count < LARGE_LOOP:
        return []
    if _suits_tiles(loop):
        length = _tile_length(loop.sizes[-1])
        return _cut(loop, len(loop.sizes) - 1, length, keep_inner=False, kept_apart=loop.reduced[:-1])
    loop = _with_best_lanes(loop)
    group = math.prod(loop.sizes[axis] for axis in loop.reduced)
    along_lanes = reduces_along_lanes(loop)
    tasks = count // group if along_lanes else count // group // loop.sizes[-1] * ceil_div(loop.sizes[-1], LONG_ROW)
    chunks = smaller(CHUNKS // tasks, count // tasks // (LARGE_LOOP // 4), group // MIN_CHUNK_ROWS)
    # A later stage would find a whole group in the cache, so such a loop is cut only where the groups are very few.
    has_few_groups = tasks < CHUNKS // 4 or (group >= LARGE_GROUP and _stage_count(loop) == 1)
    if not has_few_groups or chunks < 2:
        return []
    axis = max(loop.reduced, key=lambda axis: smaller(loop.sizes[axis], CHUNKS // 4))  # the outermost that will do
    length = _chunk_length(loop.sizes[axis], chunks, axis == len(loop.sizes) - 1)
    return _cut(loop, axis, length, keep_inner=False)


def _suits_tiles(loop: Loop) -> bool:
    """Whether rows are reduced, and at most half of the views run down the columns, as NHWC does beside NCHW."""
    if not reduces_along_lanes(loop) or (axis := tiled_axis(loop)) is None or loop.sizes[-1] < MIN_TILED_ROW:
        return False
    along = [view for view in loop.reads + loop.writes if view.distinct == view.count and view.strides[-1] == 1]
    return len(along) >= len(transposable_loads(loop, axis)) and not loop.indirect_views and not reduces_in_tiles(loop)


@one_instruction
def _tile_length(size: int) -> int:
    """The whole row if it fits a tile. Otherwise whole lines, and if possible with no remainder."""
    if size <= MAX_TILED_ROW:
        return size
    lengths = range(MAX_TILED_ROW, MAX_TILED_ROW // 2, -32)
    return next((length for length in lengths if size % length == 0), MAX_TILED_ROW)


@one_instruction
def _chunk_length(size: int, chunks: int, is_along_lanes: bool) -> int:
    even = [size // n for n in range(chunks, max(chunks // 2, 1), -1) if size % n == 0]  # these need no second step
    length = even[0] if even else max(size // chunks, 1)
    return length - length % 64 if is_along_lanes and length > SHORT_ROW else length


def _cut(loop: Loop, axis: int, length: int, keep_inner: bool, kept_apart: Collection[int] = ()) -> list[Loop]:
    """Cuts an axis into blocks of `length`, and a remainder.

    The first stage's reductions are left partial: one for each position in a block (`keep_inner`), or else one for each
    block, and one for each index on the axes that are `kept_apart`. Returns the loops for the blocks, for the
    remainder, for joining the partial results, and for the later stages.
    """
    blocks, left = divmod(loop.sizes[axis], length)
    partial_count, extra = (length, left) if keep_inner else (blocks, smaller(left, 1))
    split = SplitReduction(loop, {axis: partial_count + extra} | {a: loop.sizes[a] for a in kept_apart})

    def part(start: int, outer: int, inner: int, first_partial: int) -> Loop:
        def narrowed(view: View, first: int, *sizes: int) -> View:
            return view[(*[slice(None)] * axis, slice(first, first + math.prod(sizes)))].split(axis, *sizes)

        sizes = (*loop.sizes[:axis], outer, inner, *loop.sizes[axis + 1 :])
        kept = (1, inner) if keep_inner else (outer, 1)
        stores = [Store(narrowed(store.view, start, outer, inner), store.value) for store in split.first_pass_stores]
        stores += [
            Store(narrowed(view, first_partial, *kept).broadcast(sizes), s) for s, view in split.partials.items()
        ]
        # Later axes move up by one. The cut axis is reduced over its blocks with `keep_inner`, and else within them.
        first_moved = axis + 1 if keep_inner else axis
        reduced = tuple(a + 1 if a >= first_moved else a for a in loop.reduced if a not in kept_apart)
        return Loop(sizes, reduced, tuple(narrowed(view, start, outer, inner) for view in loop.loads), tuple(stores))

    loops = [part(0, blocks, length, 0)] + ([part(blocks * length, 1, left, partial_count)] if left else [])
    return loops + split.final_loops()
