"""Implicit im2col: reads a convolution's windows straight from its source, as the rows of a matrix product."""

import math
from dataclasses import replace

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.division import Divisor
from anydml.backends.cuda.codegen.indexing import every, merged, scaled, total
from anydml.backends.cuda.convolution.tilings import is_within_pixel, pixel_axes
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import CHANNELS, SPATIAL, input_ranges

MOST_FLAGS = 30  # taps, added up over the axes that need masks


def can_be_masked(convolution: Convolution) -> bool:
    """Whether masks can stand for the padding: the taps fit in the flags, and no index lies far from the source."""
    sizes = zip(input_ranges([convolution]), convolution.source.sizes[SPATIAL:], strict=True)
    is_near = all(
        reached.start >= -size - MOST_FLAGS and reached.stop <= 2 * size + MOST_FLAGS for reached, size in sizes
    )
    return is_near and sum(convolution.weights.sizes[axis] for axis in _padded_axes(convolution)) <= MOST_FLAGS


def _padded_axes(convolution: Convolution) -> list[int]:
    sizes = convolution.source.sizes
    return [
        a
        for a, reached in enumerate(input_ranges([convolution]), SPATIAL)
        if reached.start < 0 or reached.stop > sizes[a]
    ]


class Im2colLoader:
    """Loads the windows of one tile's pixels. Along K the taps follow each other, each with all its channels.

    A pixel has a flag for each tap of each axis that falls outside the source, so that a load's mask is one test.
    """

    def __init__(self, k: Builder, convolution: Convolution, start: str, pixels: str, exists: str | None) -> None:
        """`start` points to the group's first channel."""
        self._k, self._convolution, self._exists = k, convolution, exists
        self._unsigned = f"tl.u{k.index_type.name}"
        source, target = convolution.source, convolution.target
        steps = list(zip(source.strides[SPATIAL:], convolution.window_axes, strict=True))
        strides = (*source.strides[:SPATIAL], *(step * window_axis.stride for step, window_axis in steps))
        corners = merged(replace(source, sizes=target.sizes, strides=strides), pixel_axes(target))
        positions = self._positions(pixels)
        if len(corners.sizes) == 1:
            corner = scaled(pixels, self._stride(corners.strides[0], source.strides[-1]))
        else:
            corner = total(*(scaled(positions[a], self._stride(strides[a], source.strides[a])) for a in positions))
        shift = total(*(self._stride(step * window_axis.start, step) for step, window_axis in steps))
        self._corners = k.let("corners", f"{start} + ({pixels} * 0 + {corner} + {shift})")
        self._first_flags: dict[int, int] = {}  # of each padded axis. Flag 1 is always set, for lanes past a row's end
        flags = ["1"]
        next_flag = 2
        for axis in _padded_axes(convolution):
            self._first_flags[axis] = next_flag
            flags += self._flags_along(axis, positions[axis])
            next_flag <<= convolution.weights.sizes[axis]
        self._flags = k.let("outside", " | ".join(flags))
        if exists and self._first_flags:
            self._flags = k.let("outside", f"tl.where({exists}, {self._flags}, -1)")

    def _positions(self, pixels: str) -> dict[int, str]:
        """The pixels' indices along each of their axes. The compiler drops those that are not used."""
        target = self._convolution.target
        positions = {}
        for axis in reversed(pixel_axes(target)[1:]):
            pixels, positions[axis] = Divisor(self._k, target.sizes[axis]).divide(pixels)
        return positions | {0: pixels}

    def _stride(self, distance: int, step: int) -> str:
        """A distance in the source, as a constant if it lies along an axis whose `step` does not vary with the size."""
        source = self._convolution.source
        if not distance or is_within_pixel(source, step):
            return str(distance)
        return self._k.stride(distance, source.sizes[CHANNELS])

    def _flags_along(self, axis: int, position: str) -> list[str]:
        convolution = self._convolution
        (start, stride, dilation, _) = convolution.window_axes[axis - SPATIAL]
        size = convolution.source.sizes[axis]
        last = (convolution.target.sizes[axis] - 1) * stride
        bound = self._k.let("bound", f"tl.cast({self._k.count(size)}, {self._unsigned})")
        moved = self._k.let("moved", f"{position} * {stride}")
        return [
            f"tl.where(({moved} + {first}).to({self._unsigned}) < {bound}, 0, {self._first_flags[axis] << tap})"
            for tap in range(convolution.weights.sizes[axis])
            if (first := start + tap * dilation) < 0 or first + last >= size
        ]

    def load(self, first: str, k_block: int) -> str:
        """Loads one K-block of each window, from index `first` on."""
        k, convolution, sizes = self._k, self._convolution, self._convolution.weights.sizes
        terms = k.let("terms", f"{first} + {k.lanes(k_block, 1)}")
        k_size = math.prod(sizes[CHANNELS:])
        tap, channels = self._tap_and_channels(first, terms, k_block)
        offsets = [channels]
        flags = []
        for axis, window_axis in enumerate(convolution.window_axes, SPATIAL):
            index = f"{tap} // {math.prod(sizes[axis + 1 :])}"
            if axis > SPATIAL:
                index += f" % {sizes[axis]}"
            index = k.let("tap", f"({index}).to({type_name(k.index_type)})") if sizes[axis] > 1 else "0"
            if index != "0":
                step = convolution.source.strides[axis]
                offsets.append(scaled(index, self._stride(step * window_axis.dilation, step)))
            if axis in self._first_flags:
                flags.append(f"tl.full([], {self._first_flags[axis]}, tl.int32) << tl.cast({index}, tl.int32)")
        is_term = f"{terms} < {k_size}" if k_size % k_block else None
        if flags:
            wanted = k.let("wanted", " | ".join(flags))
            mask = f"({self._flags} & {f'tl.where({is_term}, {wanted}, 1)' if is_term else wanted}) == 0"
        else:
            mask = every(self._exists, is_term) or ""
        return k.let("windows", f"tl.load({self._corners} + ({total(*offsets)}){f', {mask}, 0' if mask else ''})")

    def _tap_and_channels(self, first: str, terms: str, k_block: int) -> tuple[str, str]:
        """The tap is unsigned, which is cheaper to divide, and a scalar where no K-block straddles two taps."""
        k = self._k
        (channels, *taps) = self._convolution.weights.sizes[CHANNELS:]
        if math.prod(taps) == 1:
            return "0", terms
        index = type_name(k.index_type)
        is_scalar = channels % k_block == 0
        unsigned = k.let("term", f"tl.cast({first if is_scalar else terms}, {self._unsigned})")
        tap = k.let("tap", f"{unsigned} // {channels}")
        # Triton 3.6 forgets the factors of a scalar's remainder, and would not load vectors.
        channel = f"{terms} - {tap}.to({index}) * {channels}" if is_scalar else f"({unsigned} % {channels}).to({index})"
        return tap, k.let("channels", channel)
