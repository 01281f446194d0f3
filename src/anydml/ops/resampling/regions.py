"""What the operators on regions of interest share: where their samples lie, and the layout that they work in.

Loops here have the axes region, channel, output row and output column. All that depends on a region's coordinates is
worked out first, in float64, so that every device takes the same samples.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import (
    ALWAYS,
    FLOAT64,
    INT32,
    Expr,
    cast,
    ceiling,
    clamp,
    compute_type,
    floor,
    is_nan,
    maximum,
    minimum,
    multiply_add,
    where,
)
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.schema.operator import Errors, Operator

MAX_LENGTH = 2**24  # up to here, float32 can name each pixel
CHANNELS_LAST = (0, 2, 3, 1)
MANY_CHANNELS = 8
READS_PER_OUTPUT = 16  # typically: four samples of four pixels
SLACK = 2**-20  # of a pixel, so that rounding never puts a sample on the very edge outside


def check_lengths(desc: Operator, *names: str) -> Errors:
    for name in names:
        if max(sizes := getattr(desc, name).Sizes[2:]) > MAX_LENGTH:
            yield ValidationError(name, verb="has height and width", actual=sizes, expected=f"none above {MAX_LENGTH}")


def _lacks_channel_vectors(view: View) -> bool:
    return view.sizes[1] >= MANY_CHANNELS and view.strides[1] != 1


def read_channels_last(p: Program, view: View, outputs: int) -> View:
    """Returns the view, or a channels-last copy of it where the reads will repay the copy.

    All channels share their samples, so with channels last every gather is one vector load.
    """
    if not _lacks_channel_vectors(view) or view.count > READS_PER_OUTPUT * outputs:
        return view
    p.copy(view, copy := temporary("channels last", view.dtype, view.sizes, CHANNELS_LAST))
    return copy


@contextmanager
def write_channels_last(p: Program, view: View) -> Iterator[View]:
    """Yields a view for a loop to fill: the view itself, or a channels-last temporary that is then copied to it."""
    if not _lacks_channel_vectors(view):
        yield view
        return
    yield (result := temporary("result with channels last", view.dtype, view.sizes, CHANNELS_LAST))
    p.copy(result, view)


def on_axis(table: View, axis: int) -> View:
    """Views a table of (region, output) so that it broadcasts in a loop. The axis is 0 for rows and 1 for columns."""
    return table[:, None, None, :] if axis else table[:, None, :, None]


class Sample(NamedTuple):
    """The position of a sample on one axis."""

    coordinate: Expr  # inside the input, and whole in nearest mode
    progress: Expr  # through the region, from 0 to 1

    @property
    def below(self) -> Expr:
        return cast(floor(self.coordinate), INT32)

    @property
    def fraction(self) -> Expr:
        return self.coordinate - floor(self.coordinate)


def weight_of(pixel: Expr, coordinate: Expr) -> Expr:
    """The weight of a pixel in the linear interpolation at a coordinate."""
    return clamp(1 - abs(coordinate - cast(pixel, coordinate.dtype)), low=0)


@dataclass(frozen=True)
class SampleRule:
    """The attributes that position the samples on one axis."""

    length: int  # of the input
    outputs: int
    scale: float
    input_offset: float
    output_offset: float
    min_samples: int
    max_samples: int
    to_corners: bool
    is_nearest: bool

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and greatest coordinates in bounds.

        A sample past the outermost pixel but in bounds takes its value.
        """
        margin = SLACK + (min(abs(self.input_offset), 1) if self.to_corners else 1)
        return -margin, self.length - 1 + margin


class AxisSamples:
    """For each region and output, the samples on one axis that are in bounds.

    Above the minimum count, samples are over half a pixel apart. So however large a region is, few are in bounds.
    """

    def __init__(self, p: Program, rule: SampleRule, starts: View, ends: View) -> None:
        """`starts` and `ends` hold one coordinate for each region."""
        self.rule = rule
        self.dtype = compute_type(starts.dtype)
        sizes = (starts.sizes[0], rule.outputs)
        self.count = temporary("sample counts", INT32, sizes)
        self.weight = temporary("sample weights", self.dtype, sizes)  # in an average
        self.fraction_inside = temporary("fractions in bounds", self.dtype, sizes)
        # The first value and the step of the coordinate, and then those of the progress through the region.
        self._progressions = [temporary("sample progressions", self.dtype, sizes) for _ in range(4)]
        with p.loop(sizes) as k:
            start, end = (cast(k.load(view[:, None]), FLOAT64) * rule.scale for view in (starts, ends))
            size = end - start
            sample_count = where(
                is_nan(size),
                rule.min_samples,
                clamp(ceiling(abs(size) / rule.outputs), rule.min_samples, rule.max_samples),
            )
            gaps = sample_count * rule.outputs - (1 if rule.to_corners else 0)
            progress_step = where(gaps > 0, 1 / gaps, 0)
            progress = where(gaps > 0, (cast(k.index(1), FLOAT64) * sample_count - rule.output_offset) / gaps, 0.5)
            origin, step = start + size * progress - rule.input_offset, size * progress_step
            crossings = [(bound - origin) / step for bound in rule.bounds]  # infinite where the step is 0
            first, last = (
                maximum(ceiling(minimum(*crossings)), 0),
                minimum(floor(maximum(*crossings)), sample_count - 1),
            )
            longest = max(rule.min_samples, 2 * (rule.length + 2))
            count = clamp(cast(last - first + 1, INT32), 0, longest)
            k.store(self.count, count)
            k.store(self.weight, 1 / sample_count)
            k.store(self.fraction_inside, cast(count, FLOAT64) / sample_count)
            progressions = (
                (origin + first * step, 0),
                (step, 1),
                (progress + first * progress_step, 0),
                (progress_step, 1),
            )
            for view, (value, needed_above) in zip(self._progressions, progressions, strict=True):
                k.store(view, where(count > needed_above, value, 0))

    def iterate(
        self, k: LoopBuilder, load: Callable[[View], Expr], visit: Callable[..., Sequence[Expr]], *initial: Expr
    ) -> list[Expr]:
        """Loops over one output's samples. `load` reads a table, and `visit` takes a sample and the carried values."""
        first, step, progress, progress_step = map(load, self._progressions)

        def iteration(number: Expr, *values: Expr) -> Sequence[Expr]:
            steps = cast(number, self.dtype)
            coordinate = clamp(multiply_add(steps, step, first), 0, self.rule.length - 1)
            coordinate = floor(coordinate + 0.5) if self.rule.is_nearest else coordinate
            return visit(Sample(coordinate, multiply_add(steps, progress_step, progress)), *values)

        return k.iterate(load(self.count), iteration, *initial)


class Patch:
    """The 2 x 2 pixels round a sample. A pixel whose weight is 0 is not read, and counts as 0."""

    def __init__(self, k: LoopBuilder, source: View, image: Expr, y: Sample, x: Sample) -> None:
        self.y, self.x = y, x
        below = y.below, x.below
        self._between = y.fraction > 0, x.fraction > 0

        def pixel(down: int, right: int, when: Expr = ALWAYS) -> Expr:
            return k.gather(source, (image, k.index(1), below[0] + down, below[1] + right), when=when)

        self.nearest = pixel(0, 0)
        self._right, self._down = pixel(0, 1, self._between[1]), pixel(1, 0, self._between[0])
        self._diagonal = pixel(1, 1, self._between[0] & self._between[1])

    @property
    def _rows(self) -> tuple[Expr, Expr]:
        return _lerp(self.nearest, self._right, self.x.fraction), _lerp(self._down, self._diagonal, self.x.fraction)

    @property
    def interpolated(self) -> Expr:
        return _lerp(*self._rows, self.y.fraction)

    @property
    def slopes(self) -> tuple[Expr, Expr]:
        """The derivatives of the interpolated value downwards and to the right. Each is 0 on a whole coordinate."""
        upper, lower = self._rows
        rightwards = _lerp(self._right - self.nearest, self._diagonal - self._down, self.y.fraction)
        return where(self._between[0], lower - upper, 0), where(self._between[1], rightwards, 0)


def _lerp(first: Expr, second: Expr, fraction: Expr) -> Expr:
    return multiply_add(second, fraction, first * (1 - fraction))
