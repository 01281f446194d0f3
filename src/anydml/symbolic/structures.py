"""Structures of tuples, lists, dicts and dataclasses with symbols inside, and how a tape builds them again."""

import dataclasses
import enum
import functools
import gc
import types
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from anydml.symbolic.symbols import SYMBOL_TYPES, exact_key, example_of, is_symbol, pin, slot_of
from anydml.symbolic.tape import Function, Record, Tape, is_recording

T = TypeVar("T")


class Unchanging:
    """The base of classes whose instances never hold a symbol, and are too large or too tangled to search for one."""


class Parts(NamedTuple):
    """`build(*items)` makes the object again."""

    build: Function
    items: Sequence[Any]


_ATOMS = (
    *(str, bytes, int, float, range, type, enum.Enum, np.dtype, np.generic),
    *(types.NoneType, types.EllipsisType, types.ModuleType, Unchanging),
)


_is_atom: Callable[[type], bool] = functools.cache(lambda kind: issubclass(kind, _ATOMS))


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def make_dict(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


class DataclassBuilder:
    """Makes an instance from its fields. It skips the constructor, whose checks are on the tape as guards."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.names = tuple(field.name for field in dataclasses.fields(kind))
        self.has_slots = "__slots__" in vars(kind)

    def build(self, *values: Any) -> Any:
        instance = object.__new__(self.kind)
        if self.has_slots:
            for name, value in zip(self.names, values, strict=True):
                object.__setattr__(instance, name, value)
        else:
            instance.__dict__.update(zip(self.names, values))  # noqa: B905 - the keyword makes `zip` slow
        return instance


_builder_of: Callable[[type], DataclassBuilder] = functools.cache(DataclassBuilder)


def parts_of(value: Any) -> Parts | None:
    """None for an object that cannot be built from parts."""
    kind: Any = type(value)
    if kind is tuple:
        return Parts(make_tuple, value)
    if kind is list:
        return Parts(make_list, value)
    if kind is dict:
        return Parts(make_dict, [item for pair in value.items() for item in pair])
    if kind is slice:
        return Parts(slice, (value.start, value.stop, value.step))
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return Parts(kind, value)
    if hasattr(kind, "__dataclass_fields__") and not issubclass(kind, BaseException):
        builder = _builder_of(kind)
        return Parts(builder.build, [getattr(value, name) for name in builder.names])
    return None


class Builder:
    """Records on a tape how to build structures. What holds no symbol is a constant, which all replays share.

    `given` has the slots of the objects that a replay supplies, by identity. Instances of `renewed` classes, lists and
    dicts are built anew in every replay.
    """

    def __init__(self, tape: Tape, given: Mapping[int, int] = {}, renewed: tuple[type, ...] = ()) -> None:
        self._tape, self._given, self._renewed = tape, given, (list, dict, *renewed)
        self._slots: dict[int, int | None] = dict(given)  # by identity, and None for a constant
        self._searched: set[int] = set()

    def slot_of(self, root: Any) -> int:
        """Formulas are too deep for recursion, so this has a stack of its own."""
        stack: list[tuple[Any, Parts | None]] = [(root, None)]
        slots = self._slots
        while stack:
            value, parts = stack.pop()
            if parts is not None:
                self._finish(value, parts)
            elif id(value) in slots or _is_atom(type(value)):
                continue
            elif type(value) in SYMBOL_TYPES:
                slots[id(value)] = slot_of(value, self._tape)
            elif (parts := parts_of(value)) is None:
                slots[id(value)] = None
                self._pin_hidden_symbols(value)
            else:
                stack.append((value, parts))
                stack += [(item, None) for item in parts.items if not _is_atom(type(item))]
        return self._operand(root)

    def _finish(self, value: Any, parts: Parts) -> None:
        slots, tape = self._slots, self._tape
        is_renewed = isinstance(value, self._renewed)
        if not is_renewed and all(slots.get(id(item)) is None for item in parts.items):
            slots[id(value)] = None
            return
        operands = tuple(map(self._operand, parts.items))
        if not is_renewed and all(map(tape.is_constant, operands)):  # Its symbols are all pinned.
            slots[id(value)] = tape.constant(parts.build(*[tape.constants[slot] for slot in operands]))
        else:
            slots[id(value)] = tape.call(parts.build, operands, may_be_dropped=True)

    def _operand(self, value: Any) -> int:
        slot = self._slots.get(id(value))
        return self._tape.constant(value) if slot is None else slot

    def _pin_hidden_symbols(self, root: Any) -> None:
        """An object such as a closure is shared as it is, so nothing in it may differ between replays."""
        stack = [root]
        while stack:
            value = stack.pop()
            if type(value) in SYMBOL_TYPES:
                pin(value)
            elif id(value) in self._given or isinstance(value, self._renewed[2:]):
                raise TypeError(f"A {type(root).__name__} holds a {type(value).__name__} that a replay must replace.")
            elif not _is_atom(type(value)) and id(value) not in self._searched:
                self._searched.add(id(value))
                stack += _referents(value)


def _referents(value: Any) -> Sequence[Any]:
    if isinstance(value, types.FunctionType):  # Its module's globals were there before the recording.
        return [value.__closure__, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    return gc.get_referents(value)


def leaves_of(root: Any) -> Iterator[Any]:
    """What cannot be taken apart, in a fixed order. A part that occurs twice is visited once."""
    stack, seen = [root], set()
    while stack:
        value = stack.pop()
        if _is_atom(type(value)) or (parts := parts_of(value)) is None:
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            stack += reversed(parts.items)


def has_symbols(value: Any) -> bool:
    """Whether a structure may differ when the recording is replayed."""
    return is_recording() and any(map(is_symbol, leaves_of(value)))


def pinned(value: T) -> T:
    """The structure with plain numbers for its symbols, each of which is pinned."""
    if not any(type(leaf) in SYMBOL_TYPES for leaf in leaves_of(value)):
        return value
    tape = Tape(0)
    result: T = Record(tape, Builder(tape).slot_of(value)).replay(())
    return result


class Template(NamedTuple):
    """A structure with holes. `record` takes the symbols' values and then the objects, and builds the structure."""

    form: Hashable  # equal for structures that differ only in what fills their holes
    record: Record
    symbols: list[Any]
    objects: list[Any]


def template_of(root: Any, is_hole: Function, compared_by_identity: tuple[type, ...]) -> Template:
    """The holes are the symbols, and the objects for which `is_hole` is true."""
    form: list[Any] = []
    symbols: dict[int, Any] = {}
    objects: dict[int, Any] = {}
    first_seen: dict[int, int] = {}
    stack = [root]
    while stack:
        value = stack.pop()
        if type(value) in SYMBOL_TYPES and not is_symbol(value):
            value = example_of(value)
        if _is_atom(type(value)):
            form += type(value), exact_key(value)
        elif id(value) in first_seen:
            form += "again", first_seen[id(value)]
        elif type(value) in SYMBOL_TYPES or is_hole(value):
            first_seen[id(value)] = len(form)
            (symbols if type(value) in SYMBOL_TYPES else objects)[id(value)] = value
            form.append(type(value))
        elif (parts := parts_of(value)) is not None:
            if isinstance(value, compared_by_identity):
                first_seen[id(value)] = len(form)
            form += parts.build, len(parts.items)
            stack += parts.items
        elif isinstance(value, np.ndarray):
            form += value.dtype, value.shape, value.tobytes()
        else:
            form.append(value)
    tape = Tape(len(symbols) + len(objects))
    given = {identity: slot for slot, identity in enumerate([*symbols, *objects])}
    record = Record(tape, Builder(tape, given).slot_of(root))
    return Template(tuple(form), record, list(symbols.values()), list(objects.values()))
