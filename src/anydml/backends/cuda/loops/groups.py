"""The tiles for a loop with reductions. Rows are groups that lie along the innermost axis, and columns cross it."""

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.loops.tiling import WARPS, Side, Tiling, is_small, size_of, vector_length
from anydml.backends.cuda.target import WARP
from anydml.core.layout import ceil_div
from anydml.ir.loop import Loop, stages

# Chosen on an H100, by the batch-norm and reduction cases of the benchmarks.
COLUMN_WARPS = 2
COLUMN_VECTORS = 16  # across a tile
TILES = 4  # that a program sums in a turn. A tile has one vector for each thread
ROW_PROGRAMS = 1 << 16  # where there are fewer groups, each is summed in chunks
COLUMN_PROGRAMS = 528  # far fewer, since each leaves a whole row of partial sums
READING_PROGRAMS = 2048  # where nothing is stored but the reductions
READING_COLUMN_PROGRAMS = 1056
FEW_TURNS = 4  # these take less time than a second kernel would
MAX_TURNS = 64  # it bounds the rounding error of a lane's running sum
# By the softmax and layer-norm cases.
MAX_WARPS = 32
HELD, MAX_HELD = 16, 32  # words of a thread's registers, for the values of its groups
HELD_WARPS = 4
NARROW_COLUMNS = 8  # vectors
CACHED_ROW_BYTES = 1 << 20
CACHED_ROWS = 48
CACHED_WARPS = 32
CACHED_TILES = 2


def tile_whole_groups(loop: Loop) -> Tiling | None:
    """Each program has whole groups, and reads them from memory once however many stages there are.

    They stay in its registers or, if they are long rows, in the L2 cache.
    """
    group, loads = size_of(loop, loop.reduced), [v for v in loop.loads if not (v.is_counter or loop.is_per_group(v))]
    words = max(sum(ceil_div(view.dtype.itemsize, 4) for view in loads), 1)
    room, has_stages = MAX_WARPS * WARP * MAX_HELD // words, _passes(loop) > 1
    if not _is_along_rows(loop):
        width = min(power_of_two(_groups(loop)), NARROW_COLUMNS * vector_length(loop))
        return _hold_columns(loop, width) if has_stages and power_of_two(group) * width <= room // 2 else None
    if not has_stages:
        return _hold_rows(loop) if _only_reads(loop) and not is_small(loop) and group <= room // 8 else None
    if group <= room:
        return _hold_rows(loop)
    nbytes = group * sum(view.dtype.itemsize for view in loads if view.distinct == view.count)
    if len(loop.reduced) > 1 or _groups(loop) < CACHED_ROWS or nbytes > CACHED_ROW_BYTES:
        return None
    length, tiles = CACHED_WARPS * WARP * vector_length(loop), 1 if group % vector_length(loop) else CACHED_TILES
    turns = ceil_div(group, length * tiles)
    return _tiling(loop, CACHED_WARPS, 1, length, tiles, turns) if turns <= MAX_TURNS else None


def _held(loop: Loop) -> int:
    """A small loop is quickest on many threads."""
    return vector_length(loop) if is_small(loop) else HELD * vector_length(loop) // 4


def _hold_rows(loop: Loop) -> Tiling:
    """A row is cut into a few tiles, so that few threads share it and few lanes lie past its end."""
    padded, held = power_of_two(group := size_of(loop, loop.reduced)), min(_held(loop), MAX_HELD)
    rows = min(max(HELD_WARPS * WARP * held // padded, 1), power_of_two(_groups(loop)))
    warps = min(ceil_div(rows * padded, held * WARP), MAX_WARPS)
    vector = 1 if loop.sizes[-1] % vector_length(loop) else vector_length(loop)
    length = padded if is_small(loop) else max(padded // TILES, min(padded, 4 * vector))
    if length >= warps * WARP * vector and group > padded - length:  # one tile puts the same values in each thread
        length = padded
    return _tiling(loop, warps, rows, length, ceil_div(group, length))


def _hold_columns(loop: Loop, least_width: int) -> Tiling:
    """A short column stays within one thread, which then takes fewer of them."""
    padded, vector, run = power_of_two(group := size_of(loop, loop.reduced)), vector_length(loop), None
    if padded <= MAX_HELD and not is_small(loop):
        run = min(max(MAX_HELD // padded, vector // 4), vector)
        width = HELD_WARPS * WARP * run
    else:
        width = max(least_width, HELD_WARPS * WARP * _held(loop) // padded)
    width = min(width, power_of_two(_groups(loop)))
    warps = HELD_WARPS if run else min(ceil_div(padded * width, min(_held(loop), MAX_HELD) * WARP), MAX_WARPS // 2)
    length = padded if 4 * group > 3 * padded or is_small(loop) else padded // 4
    return _tiling(loop, warps, width, length, ceil_div(group, length), run=run)


def tile_in_chunks(loop: Loop) -> Tiling:
    """Where that would leave the card idle, a group is shared among programs."""
    groups, group = _groups(loop), size_of(loop, loop.reduced)
    along_rows, vector, small = _is_along_rows(loop), vector_length(loop), is_small(loop)
    warps = WARPS if along_rows or small else COLUMN_WARPS  # a small loop gets narrow tiles, and so many programs
    tile = warps * WARP * vector
    least_width = 1 if along_rows else vector if small else COLUMN_VECTORS * vector
    length = min(power_of_two(group), tile // min(power_of_two(groups), least_width))
    width = min(power_of_two(groups), max(least_width, (warps * WARP if small else tile) // length))
    is_scalar = along_rows and loop.sizes[-1] % vector and not small  # each element then needs its own registers
    tiles = 1 if is_scalar else min(ceil_div(group, length), TILES)
    turns = ceil_div(group, length * tiles)
    if _only_reads(loop) and not small:
        programs = READING_PROGRAMS if along_rows else READING_COLUMN_PROGRAMS
    else:
        programs = ROW_PROGRAMS if along_rows else COLUMN_PROGRAMS
    wanted = programs // ceil_div(groups, width) if turns > FEW_TURNS else 1
    chunks = max(min(wanted, turns), ceil_div(turns, MAX_TURNS))
    return _tiling(loop, warps, width, length, tiles, ceil_div(turns, chunks))


def _tiling(
    loop: Loop, warps: int, groups: int, length: int, tiles: int, turns: int = 1, run: int | None = None
) -> Tiling:
    """A tile has `length` elements of each of `groups` groups."""
    kept = tuple(axis for axis in range(len(loop.sizes)) if axis not in loop.reduced)
    across = Side(kept, _groups(loop), groups, run=run)
    summed = Side(loop.reduced, size_of(loop, loop.reduced), length, tiles, turns)
    return Tiling((across, summed), warps, 1) if _is_along_rows(loop) else Tiling((summed, across), warps, 0)


def _groups(loop: Loop) -> int:
    return size_of(loop, tuple(axis for axis in range(len(loop.sizes)) if axis not in loop.reduced))


def _is_along_rows(loop: Loop) -> bool:
    return len(loop.sizes) - 1 in loop.reduced


def _only_reads(loop: Loop) -> bool:
    return all(map(loop.is_per_group, loop.writes))


def _passes(loop: Loop) -> int:
    stage = stages(loop.values)
    return max(stage[store.value] + (not loop.is_per_group(store.view)) for store in loop.stores)
