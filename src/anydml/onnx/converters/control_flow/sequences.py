"""Sequences and optionals. They exist only while a model is converted, as lists and None."""

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT64
from anydml.onnx.converters import composition
from anydml.onnx.converters.composition import concatenate, integers, stack
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, Value, constant
from anydml.onnx.model.types import Declaration
from anydml.schema.arguments import to_axis


@converts("SequenceEmpty")
def empty_sequence(*, dtype: int = 1) -> list[Tensor]:
    return []


@converts("SequenceConstruct")
def construct(*tensors: Tensor) -> list[Tensor]:
    return list(tensors)


@converts("SequenceLength")
def length(sequence: list[Tensor]) -> Tensor:
    return constant(len(sequence), INT64)


@converts("SequenceAt")
def item_at(sequence: list[Tensor], position: Tensor) -> Tensor:
    return sequence[_position(position, sequence, len(sequence) - 1)]


@converts("SequenceInsert")
def insert(sequence: list[Tensor], tensor: Tensor, position: Tensor | None = None) -> list[Tensor]:
    at = _position(position, sequence, len(sequence))
    return [*sequence[:at], tensor, *sequence[at:]]


@converts("SequenceErase")
def erase(sequence: list[Tensor], position: Tensor | None = None) -> list[Tensor]:
    at = _position(position, sequence, len(sequence) - 1)
    return [*sequence[:at], *sequence[at + 1 :]]


def _position(given: Tensor | None, sequence: list[Tensor], last: int) -> int:
    """A position in a sequence, by default the last. A negative one counts from the end."""
    position: int = last if given is None else given.item()
    if not -len(sequence) <= position <= last:
        raise ValidationError("position", actual=position, expected=f"one within a sequence of {len(sequence)}")
    return position + len(sequence) if position < 0 else position


@converts("ConcatFromSequence")
def concatenate_sequence(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    if not sequence:
        raise ValidationError("The sequence", actual="empty", expected="at least one tensor")
    return stack(sequence, axis) if new_axis else concatenate(sequence, axis)


@converts("SplitToSequence")
def split_to_sequence(x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    size = x.shape[axis := to_axis(axis, x.rank)]
    if split is None:
        current_builder().count_node(size)
        return [x.along(axis, slice(at, at + 1) if keepdims else at) for at in range(size)]
    if split.rank:
        return composition.split(x, integers(split), axis)
    if (part := split.item()) < 1:
        raise ValidationError("split", actual=part, expected="at least 1")
    current_builder().count_node(size // part)
    return [x.along(axis, slice(at, at + part)) for at in range(0, size, part)]


@converts("Optional")
def optional(value: Value = None, *, type: Declaration | None = None) -> Value:
    return value


@converts("OptionalHasElement")
def has_element(value: Value = None) -> Tensor:
    return constant(value is not None)


@converts("OptionalGetElement")
def get_element(value: Value) -> Value:
    if value is None:
        raise ValidationError("The optional", actual="empty", expected="one with a value")
    return value
