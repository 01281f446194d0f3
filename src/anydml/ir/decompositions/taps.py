"""Puts taps in the form that kernels expect: axes in memory order, and no long reductions."""

from collections.abc import Iterator

from anydml.core.layout import memory_order
from anydml.ir.coalesce import coalesce
from anydml.ir.decompositions.tap_tables import in_blocks, interleaved, repeated
from anydml.ir.tap_tables import TapTable, count_taps
from anydml.ir.taps import Taps
from anydml.ir.view import temporary

BLOCK = 32  # taps; longer sums are taken in blocks, which bounds their rounding error
# Tables for a whole plane pay only if they are small, and serve many planes.
MAX_PLANE_ROWS = 64
MIN_PLANES = 16


def in_short_reductions(taps: Taps, block: int = BLOCK) -> Iterator[Taps]:
    """An equivalent sequence of canonicalised taps, with at most `block` taps in any row."""
    taps = _canonicalized(taps)
    blocks = [
        in_blocks(table, block) if table and count_taps(table).longest > block else (table, None)
        for table in taps.tables
    ]
    first, second = zip(*blocks, strict=True)
    if not any(second):
        yield taps
        return
    sizes = tuple(table.size if table else size for table, size in zip(first, taps.source.sizes, strict=True))
    sums = temporary("block sums", taps.dtype, sizes)
    yield Taps(taps.source, sums, first, taps.reduction)
    yield from in_short_reductions(Taps(sums, taps.target, second, taps.reduction), block)


def _canonicalized(taps: Taps) -> Taps:
    """The taps in the larger view's memory order. Axes without a table are coalesced, or dropped if of size 1."""
    larger = max(taps.source, taps.target, key=lambda view: view.distinct)
    kept = [axis for axis in memory_order(larger.sizes, larger.strides) if taps.tables[axis] or larger.sizes[axis] > 1]
    order = sorted(kept, key=lambda axis: larger.sizes[axis] > 1)  # axes of size 1 go outermost
    taps = taps.with_axes(lambda view: view.pick_axes(order), (taps.tables[a] for a in order))
    untouched = (axis for axis in range(len(order) - 1) if taps.tables[axis : axis + 2] == (None, None))
    result = coalesce([taps.source, taps.target], untouched)
    source, target = result.views
    return Taps(source, target, tuple(taps.tables[axis] for axis in result.kept_axes(len(order))), taps.reduction)


def with_channels_in_rows(taps: Taps, most: int) -> Taps:
    """Up to `most` channels, too few to fill a vector, become part of the resampled axis outside them."""
    axis = len(taps.tables) - 2
    channels = taps.target.sizes[-1]
    if axis < 0 or taps.tables[-1] or channels > most or not _can_merge(taps, axis):
        return taps
    table = taps.tables[axis]
    return _merged(taps, axis, table and interleaved(table, channels))


def with_pixels_in_rows(taps: Taps) -> Taps | None:
    """The taps of the outer axes alone, on rows that hold all the channels of a row of pixels."""
    axis = len(taps.tables) - 2
    return _merged(taps, axis, None) if axis > 0 and not taps.tables[-1] and _can_merge(taps, axis) else None


def in_whole_planes(taps: Taps, widest: int) -> tuple[Taps, list[TapTable]] | None:
    """Rows of up to `widest` elements cost more to visit than to work on. So each plane becomes one row.

    Returns the taps of the outer axes, and the tables that such a row then goes through: down the plane, and across it.
    """
    axis = len(taps.tables) - 2
    *_, down, across = (None, None, *taps.tables)
    if not (down and across and _can_merge(taps, axis)) or max(across.size, across.source_size) > widest:
        return None
    if max(down.size, down.source_size) > MAX_PLANE_ROWS or taps.target.count < MIN_PLANES * down.size * across.size:
        return None
    return _merged(taps, axis, None), [interleaved(down, across.source_size), repeated(across, down.size)]


def _can_merge(taps: Taps, axis: int) -> bool:
    return taps.source.can_merge(axis) and taps.target.can_merge(axis)


def _merged(taps: Taps, axis: int, table: TapTable | None) -> Taps:
    return taps.with_axes(lambda view: view.merge(axis), (*taps.tables[:axis], table, *taps.tables[axis + 2 :]))
