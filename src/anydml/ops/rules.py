"""Validation: the rules for every tensor and operator, and the pieces from which operators build their own."""

import math
from collections.abc import Sequence

from anydml.core import layout
from anydml.core.enums import TensorDataType, TensorFlags
from anydml.core.errors import ValidationError
from anydml.core.tensor import TensorDesc, bit_width, byte_extent, strides_of
from anydml.ops.fields import Field, Kind
from anydml.ops.operator import Findings, Operator

MAX_RANK = 8
MAX_ELEMENTS = 2**48  # keeps every address and count far inside 64 bits
MAX_STRICT_ELEMENTS = 2**32 - 1
WIDER_FLOATS = (TensorDataType.FLOAT64, TensorDataType.BFLOAT16)


def findings(desc: Operator, strict: bool) -> list[ValidationError]:
    """All that is wrong with a description. With `strict`, that is all that DirectML documents as refused."""
    found: list[ValidationError] = []
    comparable = True
    for field in (field for field in desc.fields() if field.is_tensor):
        tensor = getattr(desc, field.name)
        if tensor is None:
            structural = [] if field.optional else [ValidationError(None, field.name, "absent", "a tensor")]
        else:
            structural = list(_check_shape(desc, field.name, tensor, strict))
        found += structural
        comparable &= not structural
        if tensor is not None:
            found += _check_type(desc, field, tensor, strict)
        if tensor is not None and not structural:
            found += _check_memory(desc, field, tensor, strict)
    if comparable:
        found += desc.check(strict)
    return [finding.within(desc.type_name) for finding in found]


def validate(desc: Operator, strict: bool) -> None:
    """Raises the first finding."""
    for finding in findings(desc, strict):
        raise finding


def _check_shape(desc: Operator, name: str, tensor: TensorDesc, strict: bool) -> Findings:
    ranks = range(1, MAX_RANK + 1) if desc.rank_agnostic and not strict else desc.ranks
    if len(tensor.Sizes) not in ranks:
        expected = ranks[0] if len(ranks) == 1 else f"{ranks[0]} to {ranks[-1]}"
        yield ValidationError(None, name, len(tensor.Sizes), expected, "has dimension count")
    elif 0 in tensor.Sizes:
        yield ValidationError(None, name, tensor.Sizes, "none below 1", "has sizes", "DirectML has no empty tensors.")


def _check_type(desc: Operator, field: Field, tensor: TensorDesc, strict: bool) -> Findings:
    allowed = (field.only,) if field.only else desc.data_types + (() if strict else WIDER_FLOATS)
    if tensor.DataType not in allowed:
        expected = " or ".join(data_type.name for data_type in allowed)
        yield ValidationError(None, field.name, tensor.DataType.name, expected, "has type")


def _check_memory(desc: Operator, field: Field, tensor: TensorDesc, strict: bool) -> Findings:
    name, strides, size = field.name, strides_of(tensor), layout.ceil_div(bit_width(tensor.DataType), 8)
    limit = MAX_STRICT_ELEMENTS if strict else MAX_ELEMENTS
    elements = max(math.prod(tensor.Sizes), layout.extent(tensor.Sizes, strides))
    if elements > limit:
        why = "The count is of elements, and includes the gaps between strides."
        yield ValidationError(None, name, elements, f"at most {limit}", "has element count", why)
        return
    if strict and max(tensor.Strides or [0]) > limit:
        yield ValidationError(None, name, tensor.Strides, f"none above {limit}", "has strides")

    total, needed = tensor.TotalTensorSizeInBytes, layout.round_up(byte_extent(tensor), 4 if strict else 1)
    if total < needed:
        why = "It must reach the last element, and DirectML rounds that up to 4 bytes."
        yield ValidationError(None, f"{name}.TotalTensorSizeInBytes", total, f"at least {needed}", why=why)
    elif strict and total > limit * size:
        yield ValidationError(None, f"{name}.TotalTensorSizeInBytes", total, f"at most {limit * size}")

    alignment = tensor.GuaranteedBaseOffsetAlignment
    if alignment and (alignment.bit_count() > 1 or alignment < size):
        expected = f"0, or a power of two that is at least {size}"
        yield ValidationError(None, f"{name}.GuaranteedBaseOffsetAlignment", alignment, expected)

    if field.kind is Kind.OUTPUT and layout.overlaps_itself(tensor.Sizes, strides):
        why = "An output may not overlap itself."
        yield ValidationError(None, name, tensor.Strides, "a place for each element", "has strides", why)

    if TensorFlags.OWNED_BY_DML in tensor.Flags:
        if field.kind is Kind.OUTPUT:
            yield ValidationError(None, f"{name}.Flags", "OWNED_BY_DML", "NONE", why="Only an input can be owned.")
        elif strict and not desc.takes_owned_inputs:
            why = f"DirectML owns no input of {desc.type_name}."
            yield ValidationError(None, f"{name}.Flags", "OWNED_BY_DML", "NONE", why=why)


def check_shared_memory(desc: Operator, output: str, other: str, is_exact: bool, strict: bool) -> Findings:
    """For an output that is bound over another tensor. `is_exact` means the same start and the same strides."""
    if other in desc.tensor_names()[1]:
        why = "Two outputs may not overlap."
    elif not desc.runs_in_place(output, other, strict):
        why = f"{desc.type_name} cannot write {output} in place of {other}."
    elif is_exact:
        return
    else:
        why = "To run in place, both must have the same start and the same strides."
    yield ValidationError(None, output, other, "memory of its own", "overlaps", why)


def has_sizes(desc: Operator, name: str, expected: Sequence[int], why: str) -> Findings:
    tensor = getattr(desc, name)
    if tensor is not None and tensor.Sizes != tuple(expected):
        yield ValidationError(None, name, tensor.Sizes, tuple(expected), "has sizes", why)


def same_sizes(desc: Operator, first: str, *others: str) -> Findings:
    for name in others:
        yield from has_sizes(desc, name, getattr(desc, first).Sizes, f"It must have the sizes of {first}.")


def same_type(desc: Operator, first: str, *others: str) -> Findings:
    expected = getattr(desc, first).DataType
    for name in others:
        tensor = getattr(desc, name)
        if tensor is not None and tensor.DataType != expected:
            why = f"It must have the type of {first}."
            yield ValidationError(None, name, tensor.DataType.name, expected.name, "has type", why)


def broadcasts_to(desc: Operator, target: str, *names: str) -> Findings:
    full = getattr(desc, target).Sizes
    for name in names:
        sizes = getattr(desc, name).Sizes
        if len(sizes) != len(full) or any(size not in (1, whole) for size, whole in zip(sizes, full, strict=True)):
            why = f"Each of its sizes must be that of {target}, or 1 to broadcast."
            yield ValidationError(None, name, sizes, f"{full}, with 1 on any axes", "has sizes", why)
