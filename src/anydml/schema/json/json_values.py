"""Reads single JSON values by DxDispatch's rules, which are stricter than those for Python arguments."""

import difflib
import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from anydml.core.enums import Member, to_member
from anydml.core.exceptions import ValidationError

Value = TypeVar("Value")
Default = TypeVar("Default")
Object = Mapping[str, Any]

_NON_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_LONGEST_NAME = 100  # far beyond any known name; comparing longer text would only be slow


def show(value: object) -> str:
    """A value as JSON spells it. Containers, which may be of any size or depth, are only named."""
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, list | tuple):
        return "an array"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a number of more than 38 digits"
    if isinstance(value, str | int | float | None):
        return json.dumps(value, ensure_ascii=False)
    return f"a {type(value).__name__}"


def nearest(name: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    """The known name most like this one, whatever the letter case."""
    by_folded = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name[:_LONGEST_NAME].lower(), by_folded, 1, cutoff)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, known: Collection[str]) -> str:
    match = nearest(name, known)
    return f"Did you mean {show(match)}?" if match else ""


def unknown_keys(source: Object, known: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields each key that is not known, with the rest of a warning's sentence about it."""
    for key in (str(key) for key in source if key not in known):
        match = nearest(key, known, cutoff=0)
        yield key, "is not a known key, and is ignored." + (f" The nearest known key is {match}." if match else "")


def required(source: Object, key: str, read: Callable[[Any, str], Value]) -> Value:
    if key not in source:
        alike = next((other for other in source if str(other).lower() == key.lower()), None)
        why = f"Keys are case-sensitive, so {show(alike)} does not count." if alike else ""
        raise ValidationError(key, actual="absent", expected="a value", why=why)
    return read(source[key], key)


def optional(source: Object, key: str, read: Callable[[Any, str], Value], default: Default) -> Value | Default:
    if key in source and source[key] is None:
        raise ValidationError(
            key, actual="null", expected="a value", why="To go without an optional field, leave it out."
        )
    return read(source[key], key) if key in source else default


def read_object(value: object, field: str) -> Object:
    if isinstance(value, Mapping):
        return value
    raise ValidationError(field, actual=show(value), expected="an object")


def read_array(value: object, field: str) -> Sequence[Any]:
    if isinstance(value, list | tuple):
        return value
    raise ValidationError(field, actual=show(value), expected="an array")


def array_of(read: Callable[[Any, str], Value]) -> Callable[[Any, str], list[Value]]:
    return lambda value, field: [read(item, f"{field}[{i}]") for i, item in enumerate(read_array(value, field))]


def read_string(value: object, field: str) -> str:
    if isinstance(value, str):
        return value
    raise ValidationError(field, actual=show(value), expected="a string")


def read_bool(value: object, field: str) -> bool:
    if isinstance(value, bool):
        return value
    raise ValidationError(field, actual=show(value), expected="true or false")


def read_integer(value: object, field: str, low: int = 0, high: int = 2**64 - 1) -> int:
    if type(value) is int and low <= value <= high:
        return value
    why = "An integer has no decimal point or exponent." if isinstance(value, float) else ""
    raise ValidationError(field, actual=show(value), expected=f"an integer from {low} to {high}", why=why)


def read_float(value: object, field: str) -> float:
    if isinstance(value, float) or (type(value) is int and value.bit_length() < 1024):
        return float(value)
    if isinstance(value, str) and value.lower() in _NON_FINITE:
        return _NON_FINITE[value.lower()]
    raise ValidationError(field, actual=show(value), expected='a number, "nan", "inf" or "-inf"')


def enum_of(kind: type[Member]) -> Callable[[Any, str], Member]:
    return lambda value, field: to_member(kind, read_string(value, field), field)


def flags_of(kind: type[Member]) -> Callable[[Any, str], Member]:
    """Flags are one name or an array of them."""

    def read(value: object, field: str) -> Member:
        one = enum_of(kind)
        members = array_of(one)(value, field) if isinstance(value, list | tuple) else [one(value, field)]
        return to_member(kind, sum({int(member) for member in members}), field)

    return read
