"""The geometry of a window that slides over the axes after batch and channel, as in pooling and convolution."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.ir.expr import Expr
from anydml.schema import rules
from anydml.schema.arguments import Integers, per_dimension
from anydml.schema.operator import Errors, Operator

Index = TypeVar("Index", int, Expr)

# The limit for a padded axis, a stride and a dilation. Any sum of two indices then fits in 32 bits.
MAX_PADDED_SIZE = 2**30 - 1
# The arrays of a window, in the order of Window1d's fields, each with its least value. That is also its default.
LEAST = {"Strides": 1, "Dilations": 1, "StartPadding": 0, "EndPadding": 0}


class Window1d(NamedTuple):
    """A sliding window along one axis. It has `size` taps, and each of its positions gives one output."""

    size: int
    stride: int = 1
    dilation: int = 1
    start_padding: int = 0
    end_padding: int = 0
    overhang: int = 0  # the last part of `end_padding`, which `rounded_up` added and no average counts

    @property
    def extent(self) -> int:
        """The number of elements from the first tap to the last, gaps included."""
        return (self.size - 1) * self.dilation + 1

    @property
    def is_padded(self) -> bool:
        return self.start_padding + self.end_padding > 0

    def padded(self, length: int) -> int:
        return self.start_padding + length + self.end_padding

    def positions(self, length: int) -> int:
        """The number of positions on an axis of this length, which is below 1 if the window does not fit."""
        return (self.padded(length) - self.extent) // self.stride + 1

    def rounded_up(self, length: int) -> "Window1d":
        """The window with one more position if part of the padded axis is left over, as with ONNX's ceil_mode."""
        overhang = (self.extent - self.padded(length)) % self.stride
        return self._replace(end_padding=self.end_padding + overhang, overhang=overhang)

    def padding_end(self, length: int) -> int:
        """The index just past the padding that the description gives."""
        return length + self.end_padding - self.overhang

    def least_length(self, positions: int) -> int:
        """The inverse of `positions`. An axis that is up to `stride - 1` longer has as many."""
        return (positions - 1) * self.stride + self.extent - self.start_padding - self.end_padding

    def element(self, position: Index, tap: Index | int) -> Index:
        """The index on the axis that a tap reads. In the padding, it lies outside the axis."""
        return position * self.stride + tap * self.dilation - self.start_padding


Window = tuple[Window1d, ...]


class Sliding(Operator):
    """An operator with an attribute for the sizes of its window."""

    @property
    def window(self) -> Window:
        raise NotImplementedError


def window_of(desc: Operator, sizes: Sequence[int]) -> Window:
    """Builds a window from the operator's Strides, Dilations if it has them, StartPadding and EndPadding."""
    return tuple(map(Window1d, sizes, *(getattr(desc, name, [least] * len(sizes)) for name, least in LEAST.items())))


def spatial_rank(name: str, sizes: Sizes) -> int:
    """The number of axes after the batch and the channel. Raises an error if there are none."""
    if len(sizes) < 3:
        raise _too_few_axes(name, sizes)
    return len(sizes) - 2


def _too_few_axes(name: str, sizes: Sizes) -> ValidationError:
    why = "The dimensions are batch, channel, and then the spatial ones."
    return ValidationError(name, verb="has dimension count", actual=len(sizes), expected="at least 3", why=why)


def window_arguments(
    sizes: Sequence[int], strides: Integers, dilations: Integers, start_padding: Integers, end_padding: Integers
) -> tuple[Window, dict[str, Sizes]]:
    """Converts a function's arguments to the window, and to those four arguments with one number for each axis."""
    given = zip(LEAST.items(), (strides, dilations, start_padding, end_padding), strict=True)
    arrays = [per_dimension(values, len(sizes), name, least) for (name, least), values in given]
    names = "strides", "dilations", "start_padding", "end_padding"
    return tuple(map(Window1d, sizes, *arrays)), dict(zip(names, arrays, strict=True))


def positions(window: Window, lengths: Sequence[int]) -> Sizes:
    """The number of positions on each axis. It is 1 where the window does not fit, which `check_window` reports."""
    return tuple(max(window1d.positions(length), 1) for window1d, length in zip(window, lengths, strict=True))


def check_arrays(desc: Operator, count: int, *others: str) -> Errors:
    """Checks the strides, dilations and padding, and the lengths of the `others`.

    A window can be built only if this finds no error.
    """
    present = [name for name in LEAST if hasattr(desc, name)]
    yield from rules.has_length(desc, [*others, *present], count, "There is one value for each spatial dimension.")
    for name in present:
        yield from rules.within(desc, name, LEAST[name], MAX_PADDED_SIZE)


def check_window(window: Window, lengths: Sequence[int], window_name: str, tensor_name: str) -> Errors:
    """Checks that the window fits on the spatial axes of a tensor. The two names are of fields, for the errors."""
    for axis, (window1d, length) in enumerate(zip(window, lengths, strict=True)):
        padded = window1d.padded(length)
        where = f"On spatial dimension {axis}"
        if padded > MAX_PADDED_SIZE:
            why = f"{where}, that is its size of {length} plus StartPadding and EndPadding."
            yield ValidationError(
                tensor_name, verb="has a padded size of", actual=padded, expected=f"at most {MAX_PADDED_SIZE}", why=why
            )
        elif window1d.size < 1 or window1d.extent > padded:
            largest = (padded - 1) // window1d.dilation + 1
            dilated = f", dilated by {window1d.dilation}," if window1d.dilation > 1 else ""
            why = f"{where}, the window{dilated} must fit in {tensor_name}, which with its padding has size {padded}."
            yield ValidationError(
                window_name, verb="has a window of size", actual=window1d.size, expected=f"1 to {largest}", why=why
            )


def check_sliding(desc: Sliding, window_name: str, tensor_name: str) -> Errors:
    """Checks the rank, the arrays and then the fit of a window whose sizes are in an attribute."""
    sizes = getattr(desc, tensor_name).Sizes
    if len(sizes) < 3:
        yield _too_few_axes(tensor_name, sizes)
    elif found := list(check_arrays(desc, len(sizes) - 2, window_name)):
        yield from found
    else:
        yield from check_window(desc.window, sizes[2:], window_name, tensor_name)
