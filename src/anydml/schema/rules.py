"""The pieces from which operators build their own rules."""

import itertools
from collections.abc import Iterator, Sequence

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc
from anydml.schema.operator import Errors, Operator

WIDER_FLOATS = (TensorDataType.FLOAT64, TensorDataType.BFLOAT16)


def in_order(*checks: Errors) -> Errors:
    """The errors of the first check that has any. A later one may thus rely on those before it."""
    for check in checks:
        if found := list(check):
            yield from found
            return


def _present(desc: Operator, names: Sequence[str]) -> list[tuple[str, TensorDesc]]:
    """The rules below pass over tensors that are absent."""
    return [(name, tensor) for name in names if (tensor := desc.tensor(name)) is not None]


def has_type(desc: Operator, name: str, allowed: Sequence[TensorDataType], strict: bool, why: str = "") -> Errors:
    """Without `strict`, the wider floats are taken wherever FLOAT32 is."""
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
    for (first, model), (name, _) in _beside_the_first(desc, names):
        yield from has_sizes(desc, name, model.Sizes, f"It must have the sizes of {first}.")


def same_type(desc: Operator, *names: str) -> Errors:
    for (first, model), (name, tensor) in _beside_the_first(desc, names):
        if tensor.DataType != model.DataType:
            why = f"It must have the type of {first}."
            yield ValidationError(
                name, verb="has type", actual=tensor.DataType.name, expected=model.DataType.name, why=why
            )


def same_rank(desc: Operator, *names: str) -> Errors:
    for (first, model), (name, tensor) in _beside_the_first(desc, names):
        if len(tensor.Sizes) != len(model.Sizes):
            why = f"It must have as many dimensions as {first}."
            yield ValidationError(
                name, verb="has dimension count", actual=len(tensor.Sizes), expected=len(model.Sizes), why=why
            )


def broadcasts_to(desc: Operator, *names: str) -> Errors:
    """The others to the first."""
    for (first, model), (name, tensor) in _beside_the_first(desc, names):
        sizes, full = tensor.Sizes, model.Sizes
        if len(sizes) != len(full) or any(size not in (1, whole) for size, whole in zip(sizes, full, strict=True)):
            why = f"Each of its sizes must be that of {first}, or 1 to broadcast."
            yield ValidationError(name, verb="has sizes", actual=sizes, expected=f"{full}, with 1 on any axes", why=why)


def _beside_the_first(desc: Operator, names: Sequence[str]) -> Iterator[tuple[tuple[str, TensorDesc], ...]]:
    present = _present(desc, names)
    return itertools.product(present[:1], present[1:])


def within(desc: Operator, name: str, low: int, high: int | None = None, why: str = "") -> Errors:
    """For an attribute that is a whole number, or for each of an array of them. Both ends are included."""
    value = getattr(desc, name)
    for number, item in enumerate(value if isinstance(value, tuple) else [value]):
        if item < low or (high is not None and item > high):
            expected = f"at least {low}" if high is None else low if low == high else f"{low} to {high}"
            yield ValidationError(
                f"{name}[{number}]" if isinstance(value, tuple) else name, actual=item, expected=expected, why=why
            )


def has_length(desc: Operator, names: Sequence[str], expected: int, why: str) -> Errors:
    for name in names:
        if len(getattr(desc, name)) != expected:
            yield ValidationError(name, verb="has length", actual=len(getattr(desc, name)), expected=expected, why=why)


def names_axes(desc: Operator, name: str, rank: int) -> Errors:
    """For one axis, or an array of at least one, all different."""
    yield from within(desc, name, 0, rank - 1, f"The input has {rank} dimension{'s' * (rank > 1)}.")
    if isinstance(axes := getattr(desc, name), tuple) and len(set(axes)) != max(len(axes), 1):
        yield ValidationError(name, actual=axes, expected="at least one axis, and none twice")


def types_scalars(desc: Operator, name: str, tensor_name: str) -> Errors:
    """For the field that holds the type of scalar unions."""
    for _, tensor in _present(desc, [tensor_name]):
        if getattr(desc, name) != tensor.DataType:
            why = f"It must be the type of {tensor_name}."
            yield ValidationError(name, actual=getattr(desc, name).name, expected=tensor.DataType.name, why=why)
