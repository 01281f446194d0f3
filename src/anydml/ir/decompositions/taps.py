"""Puts taps in the form that kernels expect: axes in memory order, and no long sums."""

from collections.abc import Iterator

from anydml.core.layout import memory_order
from anydml.ir.coalesce import coalesce
from anydml.ir.taps import Taps, TapTable
from anydml.ir.view import temporary

BLOCK = 32  # taps; longer sums are taken in blocks, which bounds their rounding error
MAX_PLANE_ROWS, MIN_PLANES = 64, 16  # a plane's tables must be small, and serve many


def in_short_reductions(taps: Taps, block: int = BLOCK) -> Iterator[Taps]:
    """Arranged taps that do the same one after another, with at most `block` taps in any row."""
    taps = _arranged(taps)
    blocks = [
        table.in_blocks(block) if table and table.lengths.max() > block else (table, None) for table in taps.tables
    ]
    first, second = zip(*blocks, strict=True)
    if not any(second):
        yield taps
        return
    sizes = tuple(table.size if table else size for table, size in zip(first, taps.source.sizes, strict=True))
    sums = temporary("block sums", taps.dtype, sizes)
    yield Taps(taps.source, sums, first, taps.reduction)
    yield from in_short_reductions(Taps(sums, taps.target, second, taps.reduction), block)


def _arranged(taps: Taps) -> Taps:
    """In the memory order of the larger view, without idle unit axes, and with untouched neighbours merged."""
    larger = max(taps.source, taps.target, key=lambda view: view.distinct)
    order = memory_order(larger.sizes, larger.strides)
    order = tuple(
        sorted((a for a in order if taps.tables[a] or larger.sizes[a] > 1), key=lambda a: larger.sizes[a] > 1)
    )
    taps = taps.with_axes(lambda view: view.pick_axes(order), (taps.tables[a] for a in order))
    untouched = (axis for axis in range(len(order) - 1) if taps.tables[axis : axis + 2] == (None, None))
    result = coalesce([taps.source, taps.target], untouched)
    source, target = result.views
    return Taps(source, target, tuple(taps.tables[axis] for axis in result.kept_axes(len(order))), taps.reduction)


def with_channels_in_rows(taps: Taps, most: int) -> Taps:
    """Up to `most` channels, too few to fill a vector, become part of the resampled axis outside them."""
    axis, channels = len(taps.tables) - 2, taps.target.sizes[-1]
    if axis < 0 or taps.tables[-1] or channels > most or not _can_merge(taps, axis):
        return taps
    table = taps.tables[axis]
    return _merged(taps, axis, table and table.interleaved(channels))


def in_whole_planes(taps: Taps, widest: int) -> tuple[Taps, list[TapTable]] | None:
    """Rows of up to `widest` elements cost more to visit than to work on. So each plane becomes one row.

    Gives the taps of the outer axes, and the tables that such a row then goes through: down the plane, and across it.
    """
    axis, (*_, down, across) = len(taps.tables) - 2, (None, None, *taps.tables)
    if not (down and across and _can_merge(taps, axis)) or max(across.size, across.source_size) > widest:
        return None
    if max(down.size, down.source_size) > MAX_PLANE_ROWS or taps.target.count < MIN_PLANES * down.size * across.size:
        return None
    return _merged(taps, axis, None), [down.interleaved(across.source_size), across.repeated(down.size)]


def _can_merge(taps: Taps, axis: int) -> bool:
    return taps.source.can_merge(axis) and taps.target.can_merge(axis)


def _merged(taps: Taps, axis: int, table: TapTable | None) -> Taps:
    return taps.with_axes(lambda view: view.merge(axis), (*taps.tables[:axis], table, *taps.tables[axis + 2 :]))
