"""Copies between GPU arrays of any type and strides, through PyTorch's copy of integers."""

import math
from typing import TYPE_CHECKING, Any

from anydml.backends.device_memory import DeviceArray

if TYPE_CHECKING:
    from anydml.backends.cuda.gpu import Gpu


def copy_array(gpu: "Gpu", target: DeviceArray, source: DeviceArray) -> None:
    """Copies in the widest words to which both arrays are aligned."""
    if 0 in target.shape:
        return
    target_strides, source_strides = _strides_in_use(target), _strides_in_use(source)
    word_bytes = math.gcd(8, target.itemsize, target.address, source.address, *target_strides, *source_strides)
    pairs = enumerate(zip(target_strides, source_strides, strict=True))
    opposed = [axis for axis, (first, second) in pairs if (first < 0) != (second < 0)]
    values = _as_words(gpu, source, word_bytes)
    _as_words(gpu, target, word_bytes).copy_(values.flip(opposed) if opposed else values)


def _strides_in_use(array: DeviceArray) -> list[int]:
    return [stride if size > 1 else 0 for size, stride in zip(array.shape, array.strides, strict=True)]


def _as_words(gpu: "Gpu", array: DeviceArray, word_bytes: int) -> Any:
    """A tensor with a last axis for each element's words. PyTorch has no negative strides, so such axes are flipped."""
    strides = _strides_in_use(array)
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)]
    start = array.address + sum(min(reach, 0) for reach in reaches)
    nbytes = sum(map(abs, reaches)) + array.itemsize
    words = gpu.integers_at(start, nbytes // word_bytes, word_bytes)
    word_strides = [abs(stride) // word_bytes for stride in strides]
    return words.as_strided((*array.shape, array.itemsize // word_bytes), (*word_strides, 1))
