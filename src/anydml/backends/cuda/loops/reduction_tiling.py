"""Tilings for a loop with reductions.

A row reduction includes the innermost axis, and a column reduction keeps it. A group is *held* if it stays in a
program's registers through all the loop's stages.
"""

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.loops.tiling import WARPS, LoopTiling, TileSide, is_small, size_of, vector_length
from anydml.backends.cuda.target import WARP
from anydml.core.layout import ceil_div
from anydml.ir.loop import Loop, stages
from anydml.symbolic import larger, smaller

# Chosen on an H100, by the batch-norm and reduction cases of the benchmarks.
COLUMN_WARPS = 2
COLUMN_VECTORS = 16  # across a tile
TILES = 4  # that a program reduces in one iteration. A tile has one vector for each thread
ROW_PROGRAMS = 1 << 16  # with fewer groups than this, each is reduced in chunks
COLUMN_PROGRAMS = 528  # far fewer, since each writes a whole row of partial results
READING_PROGRAMS = 2048  # where nothing is stored but the reductions
READING_COLUMN_PROGRAMS = 1056
FEW_ITERATIONS = 4  # this many take less time than a second kernel would
MAX_ITERATIONS = 64  # bounds the rounding error of a lane's accumulator
SHORT_LOOP = 1 << 24  # elements. Chosen on an H200, by batch-norm gradients of odd channels in float16
# Chosen by the softmax and layer-norm cases.
MAX_WARPS = 32
HELD_VECTORS = 2  # for each thread, until a program would have too many
LONG_ROW_VECTORS = 4  # for each thread, once a row has a whole program
MAX_HELD = 32  # words of a thread's 64 registers
LONGEST_HELD_ROW = 52 << 10  # words; it takes nearly all of a multiprocessor's registers
NARROW_COLUMNS = 8  # vectors
# The elements of a group that a program holds, in an argmax.
ROW_CHUNK = 4096
COLUMN_CHUNK = 128
# The fewest and the longest rows that later stages read again from the L2 cache.
CACHED_ROWS = 48
CACHED_ROW_BYTES = 1 << 20


def tile_whole_groups(loop: Loop) -> LoopTiling | None:
    """A tiling that reads each group from memory once, however many stages there are, or None.

    Each program has whole groups. They stay in its registers or, if they are long rows, in the L2 cache.
    """
    group = size_of(loop, loop.reduced)
    if len(loop.reduced) == len(loop.sizes) and group <= WARPS * WARP:  # One kernel serves every short group.
        return _tiling(loop, WARPS, groups=1, length=WARPS * WARP, tiles=1)
    loads = [view for view in loop.loads if not (view.is_counter or loop.is_per_group(view))]
    data = [view for view in loads if view.distinct == view.count]
    broadcast_words = 1 if data != loads else 0
    words = max(sum(ceil_div(view.dtype.itemsize, 4) for view in data) + broadcast_words, 1)  # for each element
    room = MAX_WARPS * WARP * MAX_HELD // words
    has_stages = _passes(loop) > 1
    if not _is_along_rows(loop):
        fits = power_of_two(group) * _narrowest(loop) <= room // 2
        return _hold_columns(loop, group) if has_stages and fits else None
    if not has_stages:
        return _hold_rows(loop, group) if _only_reads(loop) and not is_small(loop) and group <= room // 8 else None
    if group <= room:
        return _hold_rows(loop, group)
    nbytes = group * sum(view.dtype.itemsize for view in data)
    if len(loop.reduced) > 1 or _groups(loop) < CACHED_ROWS or nbytes > CACHED_ROW_BYTES:
        return None
    length = MAX_WARPS * WARP * vector_length(loop)
    tiles = 1 if group % vector_length(loop) else 2
    if words == 1 and group <= LONGEST_HELD_ROW:
        length = MAX_WARPS * WARP * (vector_length(loop) if tiles > 1 else 4)
        return _tiling(loop, MAX_WARPS, groups=1, length=length, tiles=ceil_div(group, length))
    iterations = ceil_div(group, length * tiles)
    return _tiling(loop, MAX_WARPS, 1, length, tiles, iterations) if iterations <= MAX_ITERATIONS else None


def fits_one_chunk(loop: Loop) -> bool:
    """Whether a group fits in one chunk, or in so few that a second kernel would not pay."""
    return size_of(loop, loop.reduced) <= (4 * ROW_CHUNK if _is_along_rows(loop) else 2 * COLUMN_CHUNK)


def tile_held_chunks(loop: Loop) -> LoopTiling:
    """A tiling in which each program runs all the stages on its own chunk, as if that were the group."""
    return _hold_rows(loop, ROW_CHUNK) if _is_along_rows(loop) else _hold_columns(loop, COLUMN_CHUNK)


def _held(loop: Loop, vectors: int) -> int:
    """The elements for each thread. A small loop is quickest on many threads."""
    return vector_length(loop) * (1 if is_small(loop) else vectors)


def _narrowest(loop: Loop) -> int:
    return smaller(power_of_two(_groups(loop)), NARROW_COLUMNS * vector_length(loop))


def _hold_rows(loop: Loop, group: int) -> LoopTiling:
    """A row is cut into a few tiles, so that few threads share it and few lanes lie past its end."""
    padded = power_of_two(group)
    rows = smaller(larger(WARPS * WARP * _held(loop, HELD_VECTORS) // padded, 1), power_of_two(_groups(loop)))
    warps = smaller(larger(padded // (_held(loop, LONG_ROW_VECTORS) * WARP), WARPS), MAX_WARPS)
    vector = 1 if loop.sizes[-1] % vector_length(loop) else vector_length(loop)
    length = padded if is_small(loop) else larger(padded // TILES, smaller(padded, 4 * vector))
    if vector == 1 and length == 2 * WARP and not is_small(loop):  # twice the tiles, but no second warp to wait for
        length = WARP
    if length >= warps * WARP * vector and group > padded - length:  # one tile puts the same values in each thread
        length = padded
    return _tiling(loop, warps, rows, length, ceil_div(group, length))


def _hold_columns(loop: Loop, group: int) -> LoopTiling:
    """A short column stays within one thread, which then takes fewer columns."""
    padded = power_of_two(group)
    vector = vector_length(loop)
    held = _held(loop, LONG_ROW_VECTORS)
    max_vector = None
    if padded <= MAX_HELD and not is_small(loop):
        max_vector = smaller(larger(MAX_HELD // padded, vector // 4), vector)
    width = WARPS * WARP * max_vector if max_vector else larger(_narrowest(loop), WARPS * WARP * held // padded)
    width = smaller(width, power_of_two(_groups(loop)))
    warps = WARPS if max_vector else smaller(ceil_div(padded * width, held * WARP), MAX_WARPS // 2)
    length = padded if 4 * group > 3 * padded or is_small(loop) else padded // 4
    return _tiling(loop, warps, width, length, ceil_div(group, length), max_vector=max_vector)


def has_narrow_tiles(loop: Loop) -> bool:
    """For a loop whose rows are joined. If it is short, much of its time goes in adding up the lanes of each tile."""
    return vector_length(loop) == 8 and loop.stores[0].view.count < SHORT_LOOP and not _only_reads(loop)


def tile_in_chunks(loop: Loop, is_narrow: bool = False, most_tiles: int = TILES) -> LoopTiling:
    """Shares each group among several programs, where whole groups would leave the GPU idle.

    A narrow tile of columns is half as wide, and has one warp, which adds up its lanes without shared memory.
    """
    groups = _groups(loop)
    group = size_of(loop, loop.reduced)
    along_rows = _is_along_rows(loop)
    vector = vector_length(loop)
    small = is_small(loop)
    column_warps = 1 if is_narrow else COLUMN_WARPS
    warps = WARPS if along_rows or small else column_warps  # a small loop gets narrow tiles, and so many programs
    tile = warps * WARP * vector
    column_width = vector if small else (NARROW_COLUMNS if is_narrow else COLUMN_VECTORS) * vector
    least_width = 1 if along_rows else column_width
    length = smaller(power_of_two(group), tile // smaller(power_of_two(groups), least_width))
    width = smaller(power_of_two(groups), larger(least_width, (warps * WARP if small else tile) // length))
    is_scalar = along_rows and loop.sizes[-1] % vector and not small  # each element then needs its own registers
    needed = ceil_div(group, length)
    if is_scalar and needed <= TILES and width == 1:  # thin tiles give a thread a single accumulator
        return _tiling(loop, warps, width, warps * WARP, ceil_div(group, warps * WARP))
    tiles_of_long_group = 1 if is_scalar else most_tiles
    tiles = needed if needed <= TILES else tiles_of_long_group
    iterations = ceil_div(group, length * tiles)
    if _only_reads(loop) and not small:
        programs = READING_PROGRAMS if along_rows else READING_COLUMN_PROGRAMS
    else:
        programs = ROW_PROGRAMS if along_rows else COLUMN_PROGRAMS * COLUMN_WARPS // column_warps
    wanted = programs // ceil_div(groups, width) if iterations > FEW_ITERATIONS else 1
    chunks = larger(smaller(wanted, iterations), ceil_div(iterations, MAX_ITERATIONS))
    return _tiling(loop, warps, width, length, tiles, ceil_div(iterations, chunks))


def _tiling(
    loop: Loop, warps: int, groups: int, length: int, tiles: int, iterations: int = 1, max_vector: int | None = None
) -> LoopTiling:
    """A tile has `length` elements of each of `groups` groups."""
    kept = tuple(axis for axis in range(len(loop.sizes)) if axis not in loop.reduced)
    across = TileSide(kept, _groups(loop), groups, max_vector=max_vector)
    reduced_side = TileSide(loop.reduced, size_of(loop, loop.reduced), length, tiles, iterations)
    return (
        LoopTiling((across, reduced_side), warps, 1)
        if _is_along_rows(loop)
        else LoopTiling((reduced_side, across), warps, 0)
    )


def _groups(loop: Loop) -> int:
    return size_of(loop, tuple(axis for axis in range(len(loop.sizes)) if axis not in loop.reduced))


def _is_along_rows(loop: Loop) -> bool:
    return len(loop.sizes) - 1 in loop.reduced


def _only_reads(loop: Loop) -> bool:
    return all(map(loop.is_per_group, loop.writes))


def _passes(loop: Loop) -> int:
    stage = stages(loop.values)
    # A store to every element takes one more pass, after the reductions that it needs.
    return max(stage[store.value] + (0 if loop.is_per_group(store.view) else 1) for store in loop.stores)
