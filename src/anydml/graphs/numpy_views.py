"""NumPy's rules for reshaping and indexing, as arithmetic on sizes and strides."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Progression, Sizes, packed_strides, sliced
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, strides_of
from anydml.core.values import is_whole_number
from anydml.ir.composition import compose_views
from anydml.ir.view import COUNTER, View
from anydml.symbolic import as_int


def reshaped_sizes(old: Sizes, new: Sequence[Any]) -> Sizes:
    """The new sizes, with a -1 among them worked out."""
    count = math.prod(old)
    if all(is_whole_number(size) and size >= -1 for size in new) and list(new).count(-1) <= 1:
        rest = math.prod(as_int(size) for size in new if size != -1)
        sizes = tuple(count // (rest or 1) if size == -1 else as_int(size) for size in new)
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


def parse_index(key: Any, sizes: Sizes, may_be_empty: bool = False) -> tuple[list[Progression], Sizes]:
    """The positions that a key picks on each axis, and the sizes of the result."""
    items = list(key) if isinstance(key, tuple) else [key]
    named = sum(item is not None and item is not ... for item in items)
    ellipses = [number for number, item in enumerate(items) if item is ...]
    if named > len(sizes) or len(ellipses) > 1:
        raise ValidationError("The index", actual=key, expected=f"at most {len(sizes)} axes and one ellipsis")
    rest = ellipses[0] if ellipses else len(items)
    items[rest : rest + 1] = [slice(None)] * (len(sizes) - named)

    ranges: list[Progression] = []
    result = []
    for item in items:
        if item is None:
            result.append(1)
            continue
        ranges.append(_positions(item, len(ranges), sizes[len(ranges)], may_be_empty))
        if isinstance(item, slice):
            result.append(ranges[-1].length)
    return ranges, tuple(result)


def _positions(item: Any, axis: int, size: int, may_be_empty: bool) -> Progression:
    field = f"The index on axis {axis}"
    if is_whole_number(item):
        if not -size <= item < size:
            raise ValidationError(field, actual=item, expected=f"one from {-size} to {size - 1}")
        return Progression(as_int(item) + size if item < 0 else as_int(item), 1, 1)
    try:
        picked = sliced(slice(*map(_bound, (item.start, item.stop, item.step))), size) if type(item) is slice else None
    except (TypeError, ValueError):
        picked = None
    if picked is None:
        why = "To index by a tensor, use gather()."
        raise ValidationError(field, actual=repr(item), expected="a whole number, or a slice of them", why=why)
    if not picked.length and not may_be_empty:
        why = "DirectML has no empty tensors."
        raise ValidationError(field, actual=item, expected=f"a slice with some of the {size} elements", why=why)
    return picked if picked.step == 1 or picked.length > 1 else picked._replace(step=1)


def _bound(value: Any) -> int | None:
    if value is None:
        return None
    return as_int(value) if is_whole_number(value) else operator.index(value)
