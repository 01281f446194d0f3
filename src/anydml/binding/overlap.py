"""Which arrays of a dispatch may share memory."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anydml.backends.device_memory import DeviceArray
from anydml.binding.arrays import HostOrDeviceArray, address_of
from anydml.core.exceptions import ValidationError, raise_first
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, bit_width, strides_of
from anydml.schema.operator import Signature
from anydml.schema.validation import check_shared_memory

FEW_OUTPUTS = 8  # up to here, comparing every pair is quicker than sorting


class Span(NamedTuple):
    """The bytes from `start` up to `end`, of which a tensor uses at most the first `width` in every `pitch`."""

    start: int
    end: int
    is_output: bool
    pitch: int = 1
    width: int = 1


def pairs_that_may_meet(spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    """The indices of each output span and any span that may overlap it, by a sweep in order of address.

    A SPLIT has too many outputs to try every pair.
    """
    order = sorted(range(len(spans)), key=lambda number: spans[number].start)
    start, end, is_output, pitch, width = np.array([spans[number] for number in order], np.int64).reshape(-1, 5).T
    for first, stop in enumerate(np.searchsorted(start, end).tolist()):
        if stop > first + 1:
            later = slice(first + 1, stop)
            phase = (start[later] - start[first]) % pitch[first]
            interleave = (width[first] <= phase) & (phase + width[later] <= pitch[first])
            interleave &= pitch[later] == pitch[first]
            for second in first + 1 + np.flatnonzero((is_output[later] | is_output[first]) & ~interleave):
                yield (order[second], order[first]) if is_output[second] else (order[first], order[second])


@dataclass(frozen=True)
class OverlapRules:
    """An output shares memory with no other tensor, except exactly with an input that it may replace."""

    desc: Signature
    strict: bool

    def check(self, arrays: Mapping[str, HostOrDeviceArray], outputs: Mapping[str, HostOrDeviceArray]) -> None:
        """`outputs` are those of `arrays` that are written."""
        for name, other_name in self._pairs(arrays, outputs):
            output, other = arrays[name], arrays[other_name]
            if name != other_name and self._meet(name, output, other_name, other):
                is_exact = _address_and_steps(output) == _address_and_steps(other)
                raise_first(check_shared_memory(self.desc, name, other_name, is_exact, self.strict))

    def allows_in_place(self, output: str, other: str) -> bool:
        """Whether buffers for the two may start at one address."""
        return not list(self.errors_of_shared_buffers(output, other, have_one_start=True))

    def errors_of_shared_buffers(self, output: str, other: str, have_one_start: bool) -> Iterator[ValidationError]:
        """For two tensors whose buffers are known to overlap."""
        is_exact = have_one_start and _byte_steps(self._tensor(output)) == _byte_steps(self._tensor(other))
        return check_shared_memory(self.desc, output, other, is_exact, self.strict)

    def _tensor(self, name: str) -> TensorDesc:
        tensor = self.desc.tensor(name)
        assert tensor
        return tensor

    def _pairs(
        self, arrays: Mapping[str, HostOrDeviceArray], outputs: Mapping[str, HostOrDeviceArray]
    ) -> Iterable[tuple[str, str]]:
        if len(outputs) <= FEW_OUTPUTS:
            return itertools.product(outputs, arrays)
        names, spans = list(arrays), [self._span(name, array, name in outputs) for name, array in arrays.items()]
        return ((names[output], names[other]) for output, other in pairs_that_may_meet(spans))

    def _span(self, name: str, array: HostOrDeviceArray, is_output: bool) -> Span:
        address = address_of(array)
        if self.strict:
            return Span(address, address + self._tensor(name).TotalTensorSizeInBytes, is_output)
        axes = sorted((abs(s), (size - 1) * s) for size, s in zip(array.shape, array.strides, strict=True) if size > 1)
        start = address + sum(min(reach, 0) for _, reach in axes)
        end = start + sum(abs(reach) for _, reach in axes) + array.itemsize
        # Slices of one array along an axis have the same strides outside it, so the first gap tells them apart.
        width = array.itemsize
        for number, (stride, reach) in enumerate(axes):
            if stride > width and all(outer % stride == 0 for outer, _ in axes[number:]):
                return Span(start, end, is_output, stride, width)
            width += abs(reach)
        return Span(start, end, is_output)

    def _meet(self, name: str, array: HostOrDeviceArray, other_name: str, other: HostOrDeviceArray) -> bool:
        if type(array) is not type(other):
            return False
        if self.strict:  # DirectML may write anywhere within TotalTensorSizeInBytes
            size, other_size = (self._tensor(field).TotalTensorSizeInBytes for field in (name, other_name))
            return bool(-other_size < address_of(other) - address_of(array) < size)
        if isinstance(array, DeviceArray) and isinstance(other, DeviceArray):
            array, other = array.outline(), other.outline()
        try:
            return np.shares_memory(array, other, max_work=100_000)  # type: ignore[arg-type]  # the stubs lag
        except np.exceptions.TooHardError:
            return True


def _address_and_steps(array: HostOrDeviceArray) -> tuple[int, list[int]]:
    return address_of(array), _steps(array.shape, array.strides)


def _byte_steps(tensor: TensorDesc) -> list[float]:
    return [step * bit_width(tensor.DataType) / 8 for step in _steps(tensor.Sizes, strides_of(tensor))]


def _steps(sizes: Sizes, strides: Sizes) -> list[int]:
    return [stride for size, stride in zip(sizes, strides, strict=True) if size > 1]
