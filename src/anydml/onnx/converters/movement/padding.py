"""Pad, whose negative amounts crop, and the old Crop."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.onnx.converters.composition import apply, concatenate, distinct_axes, integers, require_one_of, with_type_of
from anydml.onnx.evaluation.folding import can_fold
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, empty, full
from anydml.onnx.model.types import stored_type

_MODES = {"constant": "constant", "reflect": "reflection", "edge": "edge", "wrap": "wrap"}


@converts("Pad")
def pad_by_attributes(x: Tensor, *, pads: Sequence[int], mode: str = "constant", value: float = 0.0) -> Tensor:
    return pad(x, constant(pads, np.int64), constant(value, np.float32).astype(x.dtype), mode=mode)


@converts("Pad", since=11)
@converts("com.microsoft.Pad")
def pad(
    x: Tensor, pads: Tensor, value: Tensor | None = None, axes: Tensor | None = None, *, mode: str = "constant"
) -> Tensor:
    require_one_of("mode", mode, *_MODES)
    starts, ends = _amounts(x.rank, pads, axes)
    shape = tuple(map(sum, zip(x.shape, starts, ends, strict=True)))
    if any(size < 0 for size in shape):
        raise ValidationError(
            "pads", actual=starts + ends, expected=f"amounts that remove no more than the shape {x.shape} has"
        )
    if 0 in shape:
        return empty(shape, x.dtype)

    for axis, (length, start, end) in enumerate(zip(x.shape, starts, ends, strict=True)):
        if start < 0 or end < 0:
            x = x.along(axis, slice(max(-start, 0), max(length + min(end, 0), 0)))
    if x.shape == shape and x.size:
        return x
    value = constant(0, x.dtype) if value is None or not value.size or mode != "constant" else value.reshape(())
    require_one_type(x, value)
    if x.size:
        return padded(x, [max(start, 0) for start in starts], [max(end, 0) for end in ends], mode, value)
    if mode != "constant":
        raise ValidationError(
            "The input", verb="is left with shape", actual=x.shape, expected=f"some elements for the mode {mode}"
        )
    return value.broadcast_to(shape)


def zeros_added(y: Tensor) -> tuple[Tensor, list[int], list[int]] | None:
    """If a Pad made the tensor just by adding zeros: its input, and the amounts at the starts and at the ends."""
    if not (producer := y.made_by("Pad")) or producer.node.attributes.get("mode", "constant") != "constant":
        return None
    inputs: list[Any] = [*producer.inputs, None, None, None]
    x, pads, value, axes = inputs[:4]
    if producer.node.opset < 11:
        pads = constant(producer.node.attributes["pads"])
        value = constant(producer.node.attributes.get("value", 0))
    if not x.size or any(given and given.known is None for given in (pads, value, axes)):
        return None
    starts, ends = _amounts(x.rank, pads, axes)
    return None if any(amount < 0 for amount in starts + ends) or (value and value.read().any()) else (x, starts, ends)


def _amounts(rank: int, pads: Tensor, axes: Tensor | None) -> tuple[list[int], list[int]]:
    """The amounts of padding at the start of each axis, and at its end."""
    named = range(rank) if axes is None else distinct_axes(axes, rank)
    amounts = integers(pads.reshape((pads.size,)))
    if len(amounts) != 2 * len(named):
        raise ValidationError("pads", actual=amounts, expected=f"{2 * len(named)} numbers, two for each axis")
    starts, ends = [0] * rank, [0] * rank
    for position, axis in enumerate(named):
        starts[axis] = amounts[position]
        ends[axis] = amounts[len(named) + position]
    return starts, ends


def padded(
    x: Tensor, starts: Sequence[int], ends: Sequence[int], mode: str = "constant", value: Tensor | None = None
) -> Tensor:
    """Pads a tensor that is not empty, by amounts that are not negative. The value is a scalar, by default 0."""
    value = full((), 0, x.dtype) if value is None else value
    if can_fold([x, value], math.prod(map(sum, zip(x.shape, starts, ends, strict=True)))):
        keywords: dict[str, Any] = {"mode": mode} | ({"constant_values": value.read()} if mode == "constant" else {})
        return constant(np.pad(x.read(), list(zip(starts, ends, strict=True)), **keywords))
    if value.known is not None:
        number = value.known.astype(stored_type(x.dtype)).item()
        amounts = {"start_padding": starts, "end_padding": ends}
        return with_type_of(apply(dml.padding, x, padding_mode=_MODES[mode], padding_value=number, **amounts), x)
    for axis, (start, end) in enumerate(zip(starts, ends, strict=True)):
        before, after = (value.broadcast_to((*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in (start, end))
        x = concatenate([before, x, after], axis)
    return x


@converts("Crop")
def crop(x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """The border is left, top, right and bottom. A scale is the height and width, and overrides the last two."""
    if x.rank != 4:
        raise ValidationError("The input", verb="has dimension count", actual=x.rank, expected=4)
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    if min(*border, height, width) < 0 or top + height > x.shape[2] or left + width > x.shape[3]:
        raise ValidationError(
            "border and scale", verb="are", actual=(border, scale), expected=f"a part of {x.shape[2:]}"
        )
    return x[:, :, top : top + height, left : left + width]
