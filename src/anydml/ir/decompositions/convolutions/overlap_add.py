"""Rewrites a transposed convolution as an overlap-add, whose time follows its terms whatever its strides and dilations.

Each element of the source makes a *frame*: for every tap, the sum over the channels. That is one 1 x 1 convolution.
Along an axis, tap t of frame i lands at i * spacing + t * dilation, and each position gathers the taps that land on it.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anydml.core.layout import Sizes, ceil_div
from anydml.ir.coalesce import coalesce_from
from anydml.ir.convolution import Convolution, WindowAxis
from anydml.ir.decompositions.convolutions.geometry import CHANNELS, SPATIAL, phase_count
from anydml.ir.decompositions.operands import OperandFormat, staged
from anydml.ir.expr import ALWAYS, INT64, Expr, cast, maximum, where
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import Index, LoopBuilder
from anydml.ir.program import Primitive
from anydml.ir.view import View, temporary
from anydml.symbolic import larger, smaller

# In the polyphase decomposition each phase is a launch. More are worth it where the output channels fill a vector.
MAX_PHASES = 16
MAX_WIDE_PHASES = 64
WIDE_CHANNELS = 16
MAX_WASTE = 8  # how many terms the phases may add up, padding included, for each term that exists
# Frames are stored if they are few, or at most so many times the size of the convolution's own tensors. Otherwise each
# is computed where it is used.
MAX_GROWTH = 16
FEW_FRAME_ELEMENTS = 1 << 22
MIN_LANES = 8  # with a shorter spacing, vectors run along the channels if there are this many
UNROLLED_TERMS = 8


def with_overlap_adds(primitives: Sequence[Primitive]) -> Iterator[Primitive]:
    """Replaces each convolution that has too many phases, or whose phases would mostly read padding."""
    for primitive in primitives:
        if isinstance(primitive, Convolution) and _suits(primitive):
            yield from _overlap_add(primitive)
        else:
            yield primitive


class _Term(NamedTuple):
    """Along one axis, the frame and the tap that give a term, and the conditions for the term to exist."""

    frame: Expr
    tap: Expr
    conditions: list[Expr]


@dataclass(frozen=True)
class _OverlapAxis:
    """A spatial axis, walked in blocks. With a dilation of 1 a block is one spacing long, and no index is divided."""

    start: int  # where the first position lies, counted from the first tap of the first frame
    spacing: int
    dilation: int
    is_flipped: bool
    frames: int
    taps: int
    positions: int

    @classmethod
    def all_of(cls, convolution: Convolution) -> list["_OverlapAxis"]:
        axes = []
        for axis, (start, _, dilation, spacing) in enumerate(convolution.window_axes, SPATIAL):
            taps = convolution.weights.sizes[axis]
            overlap_axis = cls(
                start=start + (taps - 1) * max(dilation, 0),
                spacing=spacing,
                dilation=abs(dilation) if taps > 1 else 1,
                is_flipped=dilation > 0,
                frames=convolution.source.sizes[axis],
                taps=taps,
                positions=convolution.target.sizes[axis],
            )
            axes.append(overlap_axis)
        return axes

    @property
    def gcd(self) -> int:
        """Taps land only on multiples of this."""
        return math.gcd(self.spacing, self.dilation)

    @property
    def tap_step(self) -> int:
        """The distance between the taps that land on one position."""
        return self.spacing // self.gcd

    @property
    def frame_step(self) -> int:
        """The distance between the frames that land on one position."""
        return self.dilation // self.gcd

    @property
    def terms(self) -> int:
        """The most terms that land on one position."""
        return smaller(ceil_div(self.taps, self.tap_step), ceil_div(self.frames, self.frame_step))

    @property
    def has_blocks(self) -> bool:
        return self.dilation == 1 and self.spacing <= self.positions

    @property
    def skipped(self) -> int:
        """How many elements of the first block lie before the first position."""
        return self.start % self.spacing if self.has_blocks else 0

    @property
    def grid(self) -> Sizes:
        """The number of blocks, and their length."""
        length = self.spacing if self.has_blocks else 1
        return ceil_div(self.skipped + self.positions, length), length

    def term(self, block: Expr, offset: Expr, number: Index) -> _Term:
        """One of a position's terms. It does not exist if its frame or its tap lies outside its axis."""
        conditions = []
        if self.has_blocks:
            frame = block + self.start // self.spacing
            tap = offset
        else:
            position = cast(block, INT64) + self.start
            tap = position / self.gcd * pow(self.frame_step, -1, self.tap_step) % self.tap_step
            frame = (position - tap * self.dilation) / self.spacing
            if self.gcd > 1:
                conditions.append((position % self.gcd).equals(0))
            number = number if isinstance(number, int) else cast(number, INT64)
        if self.terms < ceil_div(self.taps, self.tap_step):  # the first taps may belong to frames past the last
            number = maximum(frame - self.frames + self.frame_step, 0) / self.frame_step + number
        tap += number * self.tap_step
        return _Term(frame - number * self.frame_step, self.taps - 1 - tap if self.is_flipped else tap, conditions)


def _suits(convolution: Convolution) -> bool:
    if convolution.is_integral or any(axis.stride > 1 for axis in convolution.window_axes):
        return False
    axes = _OverlapAxis.all_of(convolution)
    terms_by_phases = math.prod(ceil_div(axis.positions * axis.taps, axis.spacing) for axis in axes)
    existing_terms = math.prod(larger(axis.frames * axis.taps, axis.positions) for axis in axes)
    max_phases = MAX_WIDE_PHASES if convolution.target.sizes[CHANNELS] >= WIDE_CHANNELS else MAX_PHASES
    return phase_count(convolution) > max_phases or terms_by_phases > MAX_WASTE * existing_terms


def _overlap_add(convolution: Convolution) -> Iterator[Primitive]:
    axes = _OverlapAxis.all_of(convolution)
    source, weights, target = convolution.source, convolution.weights, convolution.target
    channels_last = target.sizes[CHANNELS] >= MIN_LANES > axes[-1].spacing
    max_frame_elements = larger(MAX_GROWTH * (source.distinct + weights.distinct + target.count), FEW_FRAME_ELEMENTS)
    frames = None
    if source.sizes[CHANNELS] > 1 and source[:, :, 0].count * weights[0, :, 0].count <= max_frame_elements:
        primitives, frames = _frames(convolution, channels_last)
        yield from primitives

    sizes = (*target.sizes[:SPATIAL], *(size for axis in axes for size in axis.grid))
    order = (0, 1, *range(SPATIAL, len(sizes)), CHANNELS) if channels_last else None
    sums = temporary("overlapped sums", convolution.accumulator_type, sizes, order)

    def term(k: LoopBuilder, indices: Sequence[Index]) -> Expr:
        channel, *numbers = indices
        grid = [(k.index(axis), k.index(axis + 1)) for axis in range(SPATIAL, len(sizes), 2)]
        terms = (axis.term(*position, number) for axis, position, number in zip(axes, grid, numbers, strict=True))
        frame, tap, conditions = zip(*terms, strict=True)
        image, group, output = map(k.index, range(SPATIAL))
        when = _all([condition for of_axis in conditions for condition in of_axis])
        if frames:
            return k.gather(frames, (image, group, output, *frame, *tap), when=when)
        value = k.gather(source, (image, group, channel, *frame), when=when)
        weight = k.gather(weights, (group, output, channel, *tap), when=when)
        # A term that does not exist must not become infinity times 0.
        bounds = zip((*frame, *tap), source.sizes[SPATIAL:] + weights.sizes[SPATIAL:], strict=True)
        return where(_all([(index >= 0) & (index < size) for index, size in bounds]), value * weight, 0)

    summed_channels = 1 if frames else source.sizes[CHANNELS]
    yield _summing_loop(sums, (summed_channels, *(axis.terms for axis in axes)), term)
    for number, axis in enumerate(axes, SPATIAL):
        sums = sums.merge(number).along(number, slice(axis.skipped, axis.skipped + axis.positions))
    k = LoopBuilder(target.sizes)
    k.store(target, convolution.epilogue.apply(k, k.load(sums)))
    yield k.build()


def _frames(convolution: Convolution, channels_last: bool) -> tuple[list[Primitive], View]:
    """The primitives that compute the frames, and their view: (image, group, output channel, *position, *tap)."""
    source, weights = convolution.source, convolution.weights
    rank = len(convolution.window_axes)
    spatial = range(SPATIAL, SPATIAL + rank)
    inner = (*spatial, 1) if channels_last else (1, *spatial)  # the axes of the weights that make up a frame
    order = (0, CHANNELS, *inner)
    primitives: list[Primitive] = []
    matrix = coalesce_from(weights.pick_axes(order), 2)
    if len(matrix.sizes) > 3 or min(matrix.strides) < 0:
        loop, copy = staged(weights, OperandFormat(weights.dtype), channel_axis=CHANNELS, order=order)
        primitives.append(loop)
        matrix = coalesce_from(copy.pick_axes(order), 2)
    sizes = (*source.sizes[:CHANNELS], matrix.sizes[-1], *source.sizes[SPATIAL:])
    products = temporary("frames", convolution.accumulator_type, sizes, (0, 1, *spatial, CHANNELS))
    pointwise = Convolution(
        source=source,
        weights=matrix.pick_axes([0, 2, 1])[:, :, :, *[None] * rank],
        target=products,
        window_axes=(WindowAxis(start=0, stride=1, dilation=1),) * rank,
        has_non_constant_weights=convolution.has_non_constant_weights,
    )
    frames = products.moved_last(CHANNELS).split(CHANNELS + rank, *(weights.sizes[axis] for axis in inner))
    output, *taps = (CHANNELS + rank + inner.index(axis) for axis in (1, *spatial))
    return [*primitives, pointwise], frames.pick_axes([0, 1, output, *range(CHANNELS, CHANNELS + rank), *taps])


def _summing_loop(sums: View, terms: Sizes, term: Callable[[LoopBuilder, Sequence[Index]], Expr]) -> Loop:
    """Adds up a grid of terms. A short sum is unrolled. A long one is a reduction, which bounds its rounding error."""
    if math.prod(terms) <= UNROLLED_TERMS:
        k = LoopBuilder(sums.sizes)
        k.store(sums, functools.reduce(operator.add, (term(k, indices) for indices in np.ndindex(terms))))
        return k.build()
    rank = len(sums.sizes)
    summed = range(rank, rank + len(terms))
    k = LoopBuilder(sums.sizes + terms, reduce=summed)
    k.store(sums[(*[slice(None)] * rank, *[None] * len(terms))], k.sum(term(k, list(map(k.index, summed)))))
    return k.build()


def _all(conditions: Sequence[Expr]) -> Expr:
    return functools.reduce(operator.and_, conditions) if conditions else ALWAYS
