"""The checks from which operators build their own rules. Each yields its errors, and skips absent tensors."""

import itertools
from collections.abc import Iterator, Sequence

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc
from anydml.schema.operator import Errors, Operator

WIDER_FLOATS = (TensorDataType.FLOAT64, TensorDataType.BFLOAT16)


def in_order(*checks: Errors) -> Errors:
    """Yields the errors of the first check that has any, so a later check may assume that the earlier ones passed."""
    for check in checks:
        if found := list(check):
            yield from found
            return


def _present(desc: Operator, names: Sequence[str]) -> list[tuple[str, TensorDesc]]:
    """The named tensors that are present, each with its name."""
    return [(name, tensor) for name in names if (tensor := desc.tensor(name)) is not None]


def has_type(desc: Operator, name: str, allowed: Sequence[TensorDataType], strict: bool, why: str = "") -> Errors:
    """Checks a tensor's type. Without `strict`, FLOAT64 and BFLOAT16 are allowed wherever FLOAT32 is."""
    if TensorDataType.FLOAT32 in allowed and not strict:
        allowed = tuple(dict.fromkeys((*allowed, *WIDER_FLOATS)))
    for _, tensor in _present(desc, [name]):
        if tensor.DataType not in allowed:
            expected = " or ".join(data_type.name for data_type in allowed)
            yield ValidationError(name, verb="has type", actual=tensor.DataType.name, expected=expected, why=why)


def has_rank_from(desc: Operator, name: str, least: int) -> Errors:
    for _, tensor in _present(desc, [name]):
        if len(tensor.Sizes) < least:
            yield ValidationError(
                name, verb="has dimension count", actual=len(tensor.Sizes), expected=f"at least {least}"
            )


def has_sizes(desc: Operator, name: str, expected: Sequence[int], why: str) -> Errors:
    for _, tensor in _present(desc, [name]):
        if tensor.Sizes != tuple(expected):
            yield ValidationError(name, verb="has sizes", actual=tensor.Sizes, expected=tuple(expected), why=why)


def same_sizes(desc: Operator, *names: str) -> Errors:
    for (first, reference), (name, _) in _paired_with_first(desc, names):
        yield from has_sizes(desc, name, reference.Sizes, f"It must have the sizes of {first}.")


def same_type(desc: Operator, *names: str) -> Errors:
    for (first, reference), (name, tensor) in _paired_with_first(desc, names):
        if tensor.DataType != reference.DataType:
            why = f"It must have the type of {first}."
            yield ValidationError(
                name, verb="has type", actual=tensor.DataType.name, expected=reference.DataType.name, why=why
            )


def same_rank(desc: Operator, *names: str) -> Errors:
    for (first, reference), (name, tensor) in _paired_with_first(desc, names):
        if len(tensor.Sizes) != len(reference.Sizes):
            why = f"It must have as many dimensions as {first}."
            yield ValidationError(
                name, verb="has dimension count", actual=len(tensor.Sizes), expected=len(reference.Sizes), why=why
            )


def broadcasts_to(desc: Operator, *names: str) -> Errors:
    """Checks that the other tensors broadcast to the first."""
    for (first, reference), (name, tensor) in _paired_with_first(desc, names):
        sizes, full = tensor.Sizes, reference.Sizes
        if len(sizes) != len(full) or any(
            size not in (1, full_size) for size, full_size in zip(sizes, full, strict=True)
        ):
            why = f"Each of its sizes must be that of {first}, or 1 to broadcast."
            yield ValidationError(name, verb="has sizes", actual=sizes, expected=f"{full}, with 1 on any axes", why=why)


def _paired_with_first(desc: Operator, names: Sequence[str]) -> Iterator[tuple[tuple[str, TensorDesc], ...]]:
    present = _present(desc, names)
    return itertools.product(present[:1], present[1:])


def within(desc: Operator, name: str, low: int, high: int | None = None, why: str = "") -> Errors:
    """Checks that an integer attribute, or each item of an array of them, is from `low` to `high` inclusive."""
    value = getattr(desc, name)
    is_array = isinstance(value, tuple)
    for number, item in enumerate(value if is_array else [value]):
        if item < low or (high is not None and item > high):
            field = f"{name}[{number}]" if is_array else name
            yield ValidationError(field, actual=item, expected=_range_text(low, high), why=why)


def _range_text(low: int, high: int | None) -> int | str:
    if high is None:
        return f"at least {low}"
    return low if low == high else f"{low} to {high}"


def has_length(desc: Operator, names: Sequence[str], expected: int, why: str) -> Errors:
    for name in names:
        if len(getattr(desc, name)) != expected:
            yield ValidationError(name, verb="has length", actual=len(getattr(desc, name)), expected=expected, why=why)


def names_axes(desc: Operator, name: str, rank: int) -> Errors:
    """Checks an attribute that is one axis, or an array of at least one axis with no repeats."""
    dimensions = "dimensions" if rank > 1 else "dimension"
    yield from within(desc, name, 0, rank - 1, f"The input has {rank} {dimensions}.")
    if isinstance(axes := getattr(desc, name), tuple) and len(set(axes)) != max(len(axes), 1):
        yield ValidationError(name, actual=axes, expected="at least one axis, and none twice")


def types_scalars(desc: Operator, name: str, tensor_name: str) -> Errors:
    """Checks that the field which gives the type of the scalar unions names the tensor's type."""
    for _, tensor in _present(desc, [tensor_name]):
        if getattr(desc, name) != tensor.DataType:
            why = f"It must be the type of {tensor_name}."
            yield ValidationError(name, actual=getattr(desc, name).name, expected=tensor.DataType.name, why=why)
