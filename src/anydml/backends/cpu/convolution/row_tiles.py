"""Finds convolutions that are best taken together, a band of rows at a time, so that their edges stay in the cache.

An inverted residual is such a *chain*: it widens, filters each channel, and narrows again. Neighbouring bands compute
some rows twice. Each sum keeps its order, so no bit depends on the bands.
"""

import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from anydml.backends.cpu.convolution import FEWEST_WEIGHTS
from anydml.backends.cpu.convolution.depthwise import suits_narrow_groups
from anydml.backends.cpu.convolution.direct import suits_planes
from anydml.backends.cpu.convolution.winograd_launch import suits_winograd
from anydml.backends.cpu.products.microkernel import DEPTH_BLOCK
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import CHANNELS, SPATIAL, has_channels_last, suits_matmuls
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer, Role

LONGEST = 4
FEWEST_PIXELS = FEWEST_OUTPUTS = 4  # of a row. With fewer, a band's product would be another kind of sum
# These were chosen by MobileNetV2 on Sapphire Rapids.
BAND_BYTES = 512 << 10  # of a band's edges, which stay in a core's L2
MOST_WEIGHT_BYTES = 512 << 10  # each thread reads them all
MOST_WORK = 1.15  # beside that of the plain convolutions

Band = tuple[range, ...]  # the rows of the first source, and of each target


class DepthFirstGroup(NamedTuple):
    convolutions: Sequence[Convolution]
    bands: Sequence[Band]  # of one image


def with_depth_first_groups(
    primitives: Sequence[Primitive], target: Target, threads: int
) -> list[Primitive | DepthFirstGroup]:
    """A chain stands where its last convolution stood."""
    parts: dict[int, Primitive | DepthFirstGroup] = dict(enumerate(primitives))
    for run in _runs(primitives, target):
        if len(run) > 1 and (chain := _divided(list(run.values()), target, threads)):
            *earlier, last = run
            parts[last] = chain
            for place in earlier:
                del parts[place]
    return list(parts.values())


def narrowed(convolution: Convolution, source_rows: range, rows: range) -> Convolution:
    """Some rows of the first image, which need no more than `source_rows`."""
    (first, *others), whole = convolution.window_axes, slice(None)
    source, target = ((slice(1), whole, whole, slice(own.start, own.stop)) for own in (source_rows, rows))
    return replace(
        convolution,
        source=convolution.source[source],
        target=convolution.target[target],
        window_axes=(first._replace(start=first.start + rows.start * first.stride - source_rows.start), *others),
        epilogue=convolution.epilogue.with_axes(operator.itemgetter(target)),
    )


def _runs(primitives: Sequence[Primitive], target: Target) -> Iterator[dict[int, Convolution]]:
    """By their places. A run ends before a convolution that widens, so the edges between runs are the small ones."""
    uses = Counter(view.buffer for primitive in primitives for view in primitive.reads + primitive.writes)
    ending_in: dict[Buffer, dict[int, Convolution]] = {}
    for place, convolution in enumerate(primitives):
        if not isinstance(convolution, Convolution) or not _keeps_its_sums(convolution, target):
            continue
        source, run = convolution.source, {}
        if source.buffer in ending_in and source.buffer.role == Role.EDGE and uses[source.buffer] == 2:
            *_, before = (earlier := ending_in[source.buffer]).values()
            is_same = source.can_merge(1) and before.target.merge(1) == source.merge(1)
            if is_same and convolution.target.count <= source.count and len(earlier) < LONGEST:
                run = ending_in.pop(source.buffer)
        if convolution.target.buffer not in ending_in:
            ending_in[convolution.target.buffer] = run | {place: convolution}
    return iter(ending_in.values())


def _keeps_its_sums(convolution: Convolution, target: Target) -> bool:
    """Whether it has a kernel whose order of sums is the same for any part of the image."""
    c, weights, result = convolution, convolution.weights, convolution.target
    is_plain = not (c.is_integral or c.has_non_constant_weights or suits_winograd(c)) and all(
        r.spacing == 1 for r in c.window_axes
    )
    has_rows = len(c.window_axes) > 1 and result.sizes[-1] >= FEWEST_PIXELS
    if not (is_plain and has_rows and has_channels_last(result) and result.can_merge(1)):
        return False
    is_one_run = weights[0, 0, 0].count == 1 and c.source.strides[CHANNELS] == 1
    is_product = suits_matmuls(c, FEWEST_WEIGHTS) and result.sizes[CHANNELS] >= FEWEST_OUTPUTS
    is_product = is_product and not suits_planes(c, target)
    return suits_narrow_groups(c, target) or (is_product and (is_one_run or weights[0, 0].count <= DEPTH_BLOCK))


def _divided(convolutions: Sequence[Convolution], target: Target, threads: int) -> DepthFirstGroup | None:
    images, _, _, height, *_ = convolutions[-1].target.sizes
    edge_bytes = sum(convolution.target[0].nbytes for convolution in convolutions[:-1])
    count = round_up(ceil_div(edge_bytes, BAND_BYTES), threads // math.gcd(threads, images))
    if count > height or sum(convolution.weights.nbytes for convolution in convolutions) > MOST_WEIGHT_BYTES:
        return None
    bands = [_band(convolutions, range(n * height // count, (n + 1) * height // count)) for n in range(count)]
    row_work = [c.target[0, :, :, 0].count * c.weights[0, 0].count for c in convolutions]
    banded = sum(work * len(rows) for band in bands for work, rows in zip(row_work, band[1:], strict=True))
    plain = sum(work * c.target.sizes[SPATIAL] for work, c in zip(row_work, convolutions, strict=True))
    parts = (part for band in bands for part in map(narrowed, convolutions, band, band[1:]))
    is_worth_it = banded <= MOST_WORK * plain and all(_keeps_its_sums(part, target) for part in parts)
    return DepthFirstGroup(convolutions, bands) if is_worth_it else None


def _band(convolutions: Sequence[Convolution], rows: range) -> Band:
    band = [rows]
    for convolution in reversed(convolutions):
        (start, stride, dilation, _), size = convolution.window_axes[0], convolution.source.sizes[SPATIAL]
        window_axis = (convolution.weights.sizes[SPATIAL] - 1) * dilation
        first, last = (
            start + band[0][0] * stride + min(window_axis, 0),
            start + band[0][-1] * stride + max(window_axis, 0),
        )
        band.insert(0, range(min(max(first, 0), size - 1), min(max(last, 0), size - 1) + 1))
    return tuple(band)
