"""UNFOLD copies each window of an image into a column, and FOLD adds such columns back into an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc
from anydml.core.values import to_unsigned_tuple
from anydml.ir.expr import Expr
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.pooling.window import (
    Sliding,
    Window,
    check_sliding,
    positions,
    spatial_rank,
    window_arguments,
    window_of,
)
from anydml.ops.pooling.window_access import TapAccess, plane_indices, sum_over_windows
from anydml.schema import rules
from anydml.schema.arguments import Integers, per_dimension
from anydml.schema.data_types import MOVABLE
from anydml.schema.fields import Input, Output, PerDimension
from anydml.schema.operator import Application, Errors


def _column_sizes(image: Sizes, window: Window) -> Sizes:
    return image[0], image[1] * math.prod(window1d.size for window1d in window), math.prod(positions(window, image[2:]))


@dataclass(frozen=True, kw_only=True)
class _Folding(Sliding):
    data_types = MOVABLE
    ranks = range(3, 9)
    rank_agnostic = False
    caveat = (
        "DirectML's reference lists no types, so all of 8 bits or more are taken. The columns have three "
        "dimensions, as in its examples, or leading 1s as well, as its constraints ask."
    )
    image: ClassVar[str]
    columns: ClassVar[str]

    InputTensor: Input
    OutputTensor: Output
    WindowSizes: PerDimension
    Strides: PerDimension
    Dilations: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension

    @property
    def window(self) -> Window:
        return window_of(self, self.WindowSizes)

    @classmethod
    def _geometry(cls, image: Sizes, sizes: Integers, *arrays: Integers) -> tuple[Window, dict[str, Sizes]]:
        sizes = per_dimension(sizes, spatial_rank(cls.image, image), "WindowSizes", least=1)
        window, arguments = window_arguments(sizes, *arrays)
        return window, {"window_sizes": sizes, **arguments}

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        image, columns = (getattr(self, name).Sizes for name in (self.image, self.columns))
        if len(columns) != 3:
            yield from rules.same_rank(self, self.image, self.columns)
        if found := list(check_sliding(self, "WindowSizes", self.image)):
            yield from found
        else:
            why = f"They are the batch of {self.image}, its channels times a window's elements, and the windows."
            expected = (1,) * (len(columns) - 3) + _column_sizes(image, self.window)
            yield from rules.has_sizes(self, self.columns, expected, why)

    def _views(self, p: Program) -> tuple[View, View]:
        """The image, and the columns with the axes batch, channel, taps and positions."""
        image, columns = (p.view(getattr(self, name)) for name in (self.image, self.columns))
        columns = columns.pick_axes([-3, -2, -1]).split(2, *positions(self.window, image.sizes[2:]))
        return image, columns.split(1, image.sizes[1], *self.WindowSizes)


class Unfold(_Folding, value=177, since="6_4"):
    """Copies each window of the input into a column, as im2col does. The padding is zeros.

    The input is (batch, channels, *spatial), and the output is (batch, channels * window elements, windows).
    """

    image = "InputTensor"
    columns = "OutputTensor"

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        window_sizes: Integers,
        strides: Integers = 1,
        dilations: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
    ) -> Application:
        window, arguments = cls._geometry(input.Sizes, window_sizes, strides, dilations, start_padding, end_padding)
        output = TensorDesc(input.DataType, _column_sizes(input.Sizes, window))
        return Application(cls.from_arguments(input=input, output=output, **arguments))

    def lower(self, p: Program) -> None:
        image, columns = self._views(p)
        count = len(self.window)
        with p.loop(columns.sizes) as k:
            elements = (
                window1d.element(k.index(axis + count), k.index(axis)) for axis, window1d in enumerate(self.window, 2)
            )
            k.store(columns.as_bits(), k.gather(image.as_bits(), (*plane_indices(k), *elements)))


class Fold(_Folding, value=176, since="6_4"):
    """Adds columns back into an image, as col2im does. It is the transpose of UNFOLD.

    Where windows overlap, their values are added. The function's `sizes` are all the sizes of the output.
    """

    image = "OutputTensor"
    columns = "InputTensor"

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        sizes: Sequence[int],
        window_sizes: Integers,
        strides: Integers = 1,
        dilations: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
    ) -> Application:
        output = TensorDesc(input.DataType, to_unsigned_tuple(sizes, "sizes"))
        _, arguments = cls._geometry(output.Sizes, window_sizes, strides, dilations, start_padding, end_padding)
        return Application(cls.from_arguments(input=input, output=output, **arguments))

    def lower(self, p: Program) -> None:
        image, columns = self._views(p)

        def value(k: LoopBuilder, access: TapAccess) -> Expr:
            return k.gather(columns, (*plane_indices(k), *access.taps, *access.positions), when=access.when)

        sum_over_windows(p, image, self.window, value)
