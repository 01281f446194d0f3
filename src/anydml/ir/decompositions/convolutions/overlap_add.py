"""Rewrites a backward convolution as an overlap-add, whose time follows its terms whatever the strides and dilations.

Each element of the source makes a *frame*: its channels' sum for every tap. That is one pointwise product. Along an
axis, tap t of frame i lands at i * spacing + t * dilation, and each position gathers only the taps that land on it.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anydml.core.layout import Sizes, ceil_div
from anydml.ir.convolution import Convolution, WindowAxis
from anydml.ir.decompositions.convolutions.geometry import CHANNELS, SPATIAL, phase_count
from anydml.ir.decompositions.matmuls import merged
from anydml.ir.decompositions.operands import OperandFormat, staged
from anydml.ir.expr import ALWAYS, INT64, Expr, cast, maximum, where
from anydml.ir.loop_builder import Index, LoopBuilder
from anydml.ir.program import Primitive, Program
from anydml.ir.view import View, temporary

# Each phase would be a launch of its own. More are worth it where the output channels fill a vector.
MOST_PHASES, MOST_WIDE_PHASES, WIDE = 16, 64, 16
MOST_WASTE = 8  # the terms that phases would add up, padding included, for each one that exists
MOST_GROWTH = 16  # of the frames, beside the convolution's own tensors. Beyond it, each is computed where it is used
FEW_FRAME_ELEMENTS = 1 << 22  # are stored in any case
FEWEST_LANES = 8  # with a shorter spacing, vectors run along the channels if there are this many
UNROLLED_TERMS = 8

Landing = tuple[Expr, Expr, list[Expr]]  # a frame, its tap, and the conditions for them to exist


def with_overlap_adds(primitives: Sequence[Primitive]) -> Iterator[Primitive]:
    """In place of each convolution that has too many phases, or whose phases would mostly read padding."""
    for primitive in primitives:
        yield from _overlap_add(primitive) if isinstance(primitive, Convolution) and _suits(primitive) else [primitive]


@dataclass(frozen=True)
class _Axis:
    """Its positions are walked in blocks. With a dilation of 1 a block is a spacing long, and no index is divided."""

    start: int  # where the first position lies, counted from the first tap of the first frame
    spacing: int
    dilation: int
    is_flipped: bool
    frames: int
    taps: int
    positions: int

    @classmethod
    def all_of(cls, convolution: Convolution) -> list["_Axis"]:
        views = convolution.source, convolution.weights, convolution.target
        axes = []
        for axis, (start, _, dilation, spacing) in enumerate(convolution.window_axes, SPATIAL):
            frames, taps, positions = (view.sizes[axis] for view in views)
            start += (taps - 1) * max(dilation, 0)
            axes.append(cls(start, spacing, abs(dilation) if taps > 1 else 1, dilation > 0, frames, taps, positions))
        return axes

    @property
    def common(self) -> int:
        """Taps land only on multiples of this."""
        return math.gcd(self.spacing, self.dilation)

    @property
    def tap_step(self) -> int:
        """Between the taps that land on one position."""
        return self.spacing // self.common

    @property
    def frame_step(self) -> int:
        """Between their frames."""
        return self.dilation // self.common

    @property
    def terms(self) -> int:
        """The most that land on one position."""
        return min(ceil_div(self.taps, self.tap_step), ceil_div(self.frames, self.frame_step))

    @property
    def has_blocks(self) -> bool:
        return self.dilation == 1 and self.spacing <= self.positions

    @property
    def skipped(self) -> int:
        """Of the first block, before the first position."""
        return self.start % self.spacing if self.has_blocks else 0

    @property
    def grid(self) -> Sizes:
        """The number of blocks, and their length."""
        length = self.spacing if self.has_blocks else 1
        return ceil_div(self.skipped + self.positions, length), length

    def landing(self, block: Expr, offset: Expr, term: Index) -> Landing:
        """The frame or the tap may lie outside its axis, and then there is no such term."""
        conditions = []
        if self.has_blocks:
            frame, tap = block + self.start // self.spacing, offset
        else:
            place = cast(block, INT64) + self.start
            tap = place / self.common * pow(self.frame_step, -1, self.tap_step) % self.tap_step
            frame = (place - tap * self.dilation) / self.spacing
            conditions += [(place % self.common).equals(0)] * (self.common > 1)
            term = term if isinstance(term, int) else cast(term, INT64)
        if self.terms < ceil_div(self.taps, self.tap_step):  # the first taps may belong to frames past the last
            term = maximum(frame - self.frames + self.frame_step, 0) / self.frame_step + term
        tap += term * self.tap_step
        return frame - term * self.frame_step, self.taps - 1 - tap if self.is_flipped else tap, conditions


def _suits(convolution: Convolution) -> bool:
    if convolution.is_integral or any(window_axis.stride > 1 for window_axis in convolution.window_axes):
        return False
    axes = _Axis.all_of(convolution)
    by_phases = math.prod(ceil_div(axis.positions * axis.taps, axis.spacing) for axis in axes)
    existing = math.prod(max(axis.frames * axis.taps, axis.positions) for axis in axes)
    most_phases = MOST_WIDE_PHASES if convolution.target.sizes[CHANNELS] >= WIDE else MOST_PHASES
    return phase_count(convolution) > most_phases or by_phases > MOST_WASTE * existing


def _overlap_add(convolution: Convolution) -> list[Primitive]:
    p, axes = Program({}, {}), _Axis.all_of(convolution)
    source, weights, target = convolution.source, convolution.weights, convolution.target
    is_by_channel = target.sizes[CHANNELS] >= FEWEST_LANES > axes[-1].spacing
    room = max(MOST_GROWTH * (source.distinct + weights.distinct + target.count), FEW_FRAME_ELEMENTS)
    has_frames = source.sizes[CHANNELS] > 1 and source[:, :, 0].count * weights[0, :, 0].count <= room
    frames = _add_frames(p, convolution, is_by_channel) if has_frames else None

    sizes = (*target.sizes[:SPATIAL], *(size for axis in axes for size in axis.grid))
    order = (0, 1, *range(SPATIAL, len(sizes)), CHANNELS) if is_by_channel else None
    sums = temporary("overlapped sums", convolution.accumulator_type, sizes, order)

    def term(k: LoopBuilder, indices: Sequence[Index]) -> Expr:
        channel, *terms = indices
        grid = [(k.index(place), k.index(place + 1)) for place in range(SPATIAL, len(sizes), 2)]
        landings = (axis.landing(*own, term) for axis, own, term in zip(axes, grid, terms, strict=True))
        frame, tap, conditions = zip(*landings, strict=True)
        (image, group, output), when = map(k.index, range(SPATIAL)), _all([c for own in conditions for c in own])
        if frames:
            return k.gather(frames, (image, group, output, *frame, *tap), when=when)
        value = k.gather(source, (image, group, channel, *frame), when=when)
        weight = k.gather(weights, (group, output, channel, *tap), when=when)
        # A term that does not exist must not become infinity times 0.
        bounds = zip((*frame, *tap), source.sizes[SPATIAL:] + weights.sizes[SPATIAL:], strict=True)
        return where(_all([(index >= 0) & (index < size) for index, size in bounds]), value * weight, 0)

    _add_sums(p, sums, (1 if frames else source.sizes[CHANNELS], *(axis.terms for axis in axes)), term)
    for place, axis in enumerate(axes, SPATIAL):
        sums = sums.merge(place).along(place, slice(axis.skipped, axis.skipped + axis.positions))
    with p.loop(target.sizes) as k:
        k.store(target, convolution.epilogue.apply(k, k.load(sums)))
    return p.primitives


def _add_frames(p: Program, convolution: Convolution, is_by_channel: bool) -> View:
    """Their axes are the image, the group, the output channel, those of the source, and those of the taps."""
    source, weights, rank = convolution.source, convolution.weights, len(convolution.window_axes)
    spatial = range(SPATIAL, SPATIAL + rank)
    inner = (*spatial, 1) if is_by_channel else (1, *spatial)  # the axes of the weights that make up a frame
    matrix = merged(weights.pick_axes([0, CHANNELS, *inner]), 2)
    if len(matrix.sizes) > 3 or min(matrix.strides) < 0:
        copy = staged(p, weights, None, OperandFormat(weights.dtype), CHANNELS, (0, CHANNELS, *inner))
        matrix = merged(copy.pick_axes([0, CHANNELS, *inner]), 2)
    sizes = (*source.sizes[:CHANNELS], matrix.sizes[-1], *source.sizes[SPATIAL:])
    products = temporary("frames", convolution.accumulator_type, sizes, (0, 1, *spatial, CHANNELS))
    pointwise = matrix.pick_axes([0, 2, 1])[:, :, :, *[None] * rank]
    window_axes = (WindowAxis(0, 1, 1),) * rank
    p.add(
        Convolution(
            source, pointwise, products, window_axes, has_non_constant_weights=convolution.has_non_constant_weights
        )
    )
    frames = products.moved_last(CHANNELS).split(CHANNELS + rank, *(weights.sizes[axis] for axis in inner))
    output, *taps = (CHANNELS + rank + inner.index(axis) for axis in (1, *spatial))
    return frames.pick_axes([0, 1, output, *range(CHANNELS, CHANNELS + rank), *taps])


def _add_sums(p: Program, sums: View, terms: Sizes, term: Callable[[LoopBuilder, Sequence[Index]], Expr]) -> None:
    """Over a grid of terms. A short sum is written out, and a long one is a reduction, which does not drift."""
    rank = len(sums.sizes)
    if math.prod(terms) <= UNROLLED_TERMS:
        with p.loop(sums.sizes) as k:
            k.store(sums, functools.reduce(operator.add, (term(k, indices) for indices in np.ndindex(terms))))
        return
    summed = range(rank, rank + len(terms))
    with p.loop(sums.sizes + terms, reduce=summed) as k:
        k.store(sums[(*[slice(None)] * rank, *[None] * len(terms))], k.sum(term(k, list(map(k.index, summed)))))


def _all(conditions: Sequence[Expr]) -> Expr:
    return functools.reduce(operator.and_, conditions) if conditions else ALWAYS
