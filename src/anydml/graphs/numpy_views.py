"""NumPy's rules for reshaping and indexing, as arithmetic on sizes and strides."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, packed_strides
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, strides_of
from anydml.core.values import is_whole_number
from anydml.ir.composition import compose_views
from anydml.ir.view import COUNTER, View


def reshaped_sizes(old: Sizes, new: Sequence[Any]) -> Sizes:
    """The new sizes, with a -1 among them worked out."""
    count = math.prod(old)
    if all(is_whole_number(size) and size >= -1 for size in new) and list(new).count(-1) <= 1:
        rest = math.prod(int(size) for size in new if size != -1)
        sizes = tuple(count // max(rest, 1) if size == -1 else int(size) for size in new)
        if math.prod(sizes) == count:
            return sizes
    expected = f"sizes with the {count} elements of {old}, of which one may be -1"
    raise ValidationError("The shape", actual=tuple(new), expected=expected)


def reshaped_strides(tensor: TensorDesc, sizes: Sizes) -> Sizes | None:
    """The strides that reach a tensor's elements in row-major order with other sizes, or None if none do."""
    source = View(COUNTER, NUMPY_TYPES[tensor.DataType], tensor.Sizes, strides_of(tensor))
    packed = replace(source, strides=packed_strides(tensor.Sizes))
    view = compose_views(replace(source, sizes=sizes, strides=packed_strides(sizes)), packed, source)
    return view.strides if view else None


def parse_index(key: Any, sizes: Sizes) -> tuple[list[range], Sizes]:
    """The positions that a key picks on each axis, and the sizes of the result."""
    items = list(key) if isinstance(key, tuple) else [key]
    named = sum(item is not None and item is not ... for item in items)
    ellipses = [number for number, item in enumerate(items) if item is ...]
    if named > len(sizes) or len(ellipses) > 1:
        raise ValidationError("The index", actual=key, expected=f"at most {len(sizes)} axes and one ellipsis")
    rest = ellipses[0] if ellipses else len(items)
    items[rest : rest + 1] = [slice(None)] * (len(sizes) - named)

    ranges: list[range] = []
    result = []
    for item in items:
        if item is None:
            result.append(1)
            continue
        ranges.append(_positions(item, len(ranges), sizes[len(ranges)]))
        if isinstance(item, slice):
            result.append(len(ranges[-1]))
    return ranges, tuple(result)


def _positions(item: Any, axis: int, size: int) -> range:
    field = f"The index on axis {axis}"
    if is_whole_number(item):
        if not -size <= item < size:
            raise ValidationError(field, actual=item, expected=f"one from {-size} to {size - 1}")
        return range(item % size, item % size + 1)
    try:
        picked = range(*item.indices(size))
    except (AttributeError, TypeError, ValueError):
        why = "To index by a tensor, use gather()."
        raise ValidationError(
            field, actual=repr(item), expected="a whole number, or a slice of them", why=why
        ) from None
    if not picked:
        why = "DirectML has no empty tensors."
        raise ValidationError(field, actual=item, expected=f"a slice with some of the {size} elements", why=why)
    return picked if len(picked) > 1 else range(picked.start, picked.start + 1)
