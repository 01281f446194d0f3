"""Validates a description: the rules for every tensor, and then the operator's own."""

import math

from anydml.core import layout
from anydml.core.enums import TensorFlags
from anydml.core.exceptions import ValidationError, raise_first
from anydml.core.tensor import TensorDesc, bit_width, byte_extent, strides_of
from anydml.schema.fields import Field, Kind
from anydml.schema.operator import Errors, Operator, Signature
from anydml.schema.rules import has_type
from anydml.symbolic import larger

MAX_RANK = 8
MAX_ELEMENTS = 2**48  # keeps every address and count far inside 64 bits
MAX_STRICT_ELEMENTS = 2**32 - 1


def errors(desc: Operator, strict: bool) -> list[ValidationError]:
    """Every error in a description. With `strict`, that includes all that DirectML documents as refused."""
    found: list[ValidationError] = []
    has_valid_shapes = True
    for field in (field for field in desc.fields() if field.is_tensor):
        for name, tensor in desc.slots(field).items():
            if tensor is None:
                shape_errors = [] if field.optional else [ValidationError(name, actual="absent", expected="a tensor")]
            else:
                shape_errors = list(_check_shape(desc, field, name, tensor, strict))
            found += shape_errors
            has_valid_shapes &= not shape_errors
            if tensor is not None:
                found += has_type(desc, name, field.takes.data_types or desc.data_types, strict)
            if tensor is not None and not shape_errors:
                found += _check_memory(desc, field, name, tensor, strict)
    if has_valid_shapes:
        found += desc.check(strict)
    if strict:
        found += _check_strictly(desc)
    return [error.within(desc.type_name) for error in found]


def _check_strictly(desc: Operator) -> Errors:
    yield from desc.check_strictly()
    for field in (field for field in desc.fields() if field.kind is Kind.OPERATOR):
        value = getattr(desc, field.name)
        for number, nested in enumerate(value if field.count else [value]):
            name = f"{field.name}[{number}]" if field.count else field.name
            if nested is not None:
                yield from (error.within(None, name) for error in nested.check_strictly())


def validate(desc: Operator, strict: bool) -> None:
    """Raises the first error."""
    raise_first(errors(desc, strict))


def check_tensor(name: str, tensor: TensorDesc) -> Errors:
    """Checks the rules that hold for a tensor whichever operator reads it."""
    if not 1 <= len(tensor.Sizes) <= MAX_RANK:
        yield ValidationError(name, verb="has dimension count", actual=len(tensor.Sizes), expected=f"1 to {MAX_RANK}")
    elif 0 in tensor.Sizes:
        yield _empty(name, tensor)
    else:
        yield from _check_count(name, tensor, MAX_ELEMENTS)


def _empty(name: str, tensor: TensorDesc) -> ValidationError:
    return ValidationError(
        name, verb="has sizes", actual=tensor.Sizes, expected="none below 1", why="DirectML has no empty tensors."
    )


def _check_count(name: str, tensor: TensorDesc, limit: int) -> Errors:
    elements = larger(math.prod(tensor.Sizes), layout.extent(tensor.Sizes, strides_of(tensor)))
    if elements > limit:
        why = "The count is of elements, and includes the gaps between strides."
        yield ValidationError(name, verb="has element count", actual=elements, expected=f"at most {limit}", why=why)


def _check_shape(desc: Operator, field: Field, name: str, tensor: TensorDesc, strict: bool) -> Errors:
    ranks = range(1, MAX_RANK + 1) if desc.rank_agnostic and not strict else field.takes.ranks or desc.ranks
    if len(tensor.Sizes) not in ranks:
        expected = ranks[0] if len(ranks) == 1 else f"{ranks[0]} to {ranks[-1]}"
        yield ValidationError(name, verb="has dimension count", actual=len(tensor.Sizes), expected=expected)
    elif 0 in tensor.Sizes:
        yield _empty(name, tensor)


def _check_memory(desc: Operator, field: Field, name: str, tensor: TensorDesc, strict: bool) -> Errors:
    strides, size = strides_of(tensor), layout.ceil_div(bit_width(tensor.DataType), 8)
    limit = MAX_STRICT_ELEMENTS if strict else MAX_ELEMENTS
    if too_large := list(_check_count(name, tensor, limit)):
        yield from too_large
        return
    if strict and max(tensor.Strides or [0]) > limit:
        yield ValidationError(name, verb="has strides", actual=tensor.Strides, expected=f"none above {limit}")

    total, needed = tensor.TotalTensorSizeInBytes, layout.round_up(byte_extent(tensor), 4 if strict else 1)
    if total < needed:
        why = "It must reach the last element, and DirectML rounds that up to 4 bytes."
        yield ValidationError(f"{name}.TotalTensorSizeInBytes", actual=total, expected=f"at least {needed}", why=why)
    elif strict and total > limit * size:
        yield ValidationError(f"{name}.TotalTensorSizeInBytes", actual=total, expected=f"at most {limit * size}")

    alignment = tensor.GuaranteedBaseOffsetAlignment
    if alignment and (alignment.bit_count() > 1 or alignment < size):
        expected = f"0, or a power of two that is at least {size}"
        yield ValidationError(f"{name}.GuaranteedBaseOffsetAlignment", actual=alignment, expected=expected)

    if field.kind is Kind.OUTPUT and layout.overlaps_itself(tensor.Sizes, strides):
        why = "An output may not overlap itself."
        yield ValidationError(
            name, verb="has strides", actual=tensor.Strides, expected="a separate offset for each element", why=why
        )

    if TensorFlags.OWNED_BY_DML in tensor.Flags:
        if field.kind is Kind.OUTPUT:
            yield ValidationError(
                f"{name}.Flags", actual="OWNED_BY_DML", expected="NONE", why="Only an input can be owned."
            )
        elif strict and not desc.takes_owned_inputs:
            why = f"DirectML owns no input of {desc.type_name}."
            yield ValidationError(f"{name}.Flags", actual="OWNED_BY_DML", expected="NONE", why=why)


def check_shared_memory(desc: Signature, output: str, other: str, is_exact: bool, strict: bool) -> Errors:
    """Checks an output that overlaps another tensor. `is_exact` means the same start and the same strides."""
    if desc.is_output(other):
        why = "Two outputs may not overlap."
    elif not desc.runs_in_place(output, other, strict):
        why = f"{desc.type_name} cannot write {output} in place of {other}."
    elif is_exact:
        return
    else:
        why = "To run in place, both must have the same start and the same strides."
    yield ValidationError(output, verb="overlaps", actual=other, expected="memory of its own", why=why)
