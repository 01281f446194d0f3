"""The convolution primitive."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from anydml.core.tensor import DType
from anydml.ir.epilogue import NO_EPILOGUE, Epilogue
from anydml.ir.expr import INT32, compute_type
from anydml.ir.matmul import ZeroPoints
from anydml.ir.view import View


class WindowAxis(NamedTuple):
    """Along one axis, a tap of a position reads the source at (start + position * stride + tap * dilation) / spacing.

    Outside the source it reads zero, and where the division leaves a remainder there is no term. A backward
    convolution has its stride as the spacing, and a flipped filter has a negative dilation.
    """

    start: int
    stride: int
    dilation: int
    spacing: int = 1


@dataclass(frozen=True)
class Convolution:
    """target[b, g, n, *position] = epilogue(sum over c and taps of source[b, g, c, *read] * weights[g, n, c, *tap]).

    Axis g is that of the groups. Any view may have any layout. The epilogue, the zero points and the flags are as
    in a `Matmul`.
    """

    source: View
    weights: View
    target: View
    window_axes: tuple[WindowAxis, ...]
    epilogue: Epilogue = NO_EPILOGUE
    is_integral: bool = False
    zero_points: ZeroPoints = (None, None)
    has_non_constant_weights: bool = False
    has_dense_filter: bool = False  # the 3 x 3 filter is constant and has next to no zeros, so Winograd is safe

    @property
    def reads(self) -> tuple[View, ...]:
        return tuple(filter(None, (self.source, self.weights, *self.zero_points, *self.epilogue.loads)))

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)

    @property
    def accumulator_type(self) -> DType:
        return INT32 if self.is_integral else compute_type(self.source.dtype)

    def rules(self) -> Iterator[tuple[bool, str]]:
        batch, groups, channels = self.source.sizes[:3]
        ranks = {len(view.sizes) for view in (self.source, self.weights, self.target)}
        yield ranks == {3 + len(self.window_axes)}, "each spatial axis must have a window axis"
        yield self.target.sizes[:2] == (batch, groups), "each group of each image must have a target"
        yield self.weights.sizes[:3] == (groups, self.target.sizes[2], channels), "the weights must join the channels"
        yield all(axis.spacing == 1 or axis.stride == 1 for axis in self.window_axes), "a spaced axis has no stride"
        yield all(view.sizes == self.target.sizes for view in self.epilogue.loads), "an epilogue is pointwise"

    def text_lines(self) -> list[str]:
        heading = f"convolution of {self.source.sizes} with {self.weights.sizes} to {self.target.sizes}"
        formula = f"{self.target.buffer.name} = {self.source.buffer.name} * {self.weights.buffer.name}"
        return [heading, formula, *map(str, self.window_axes), *self.epilogue.text_lines()]
