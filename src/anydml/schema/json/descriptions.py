"""Reads and writes whole operator descriptions as JSON, in the spelling of DxDispatch's model files."""

import contextlib
import dataclasses
import difflib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from anydml.core.enums import TensorDataType, TensorFlags, c_prefix
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import MAX_DIMENSIONS, TensorDesc
from anydml.core.user_warnings import warn_user
from anydml.core.values import to_tuple
from anydml.schema.fields import Field, Kind, ScaleBias, Size2D
from anydml.schema.json import json_numbers
from anydml.schema.json import json_values as values
from anydml.schema.json.json_values import Object, optional, required, show
from anydml.schema.operator import OLDER_NAMES, OPERATORS, Operator

TYPE_PREFIX = "DML_OPERATOR_"
MAX_NESTING = 8  # operators within operators; DirectML itself uses one level

_NEWER_NAMES = {older: name for name, older in OLDER_NAMES.items()}
# The one field that DirectML's struct always has and DxDispatch's parser lets a model leave out, with its value then.
_DEFAULTS = {("BATCH_NORMALIZATION_GRAD", "Epsilon"): 0.0}
_TENSOR_KEYS = ("DimensionCount", *(field.name for field in dataclasses.fields(TensorDesc)))


def from_json(source: Mapping[str, Any]) -> Operator:
    """The description that a parsed JSON object such as {"type": "DML_OPERATOR_GRU", "desc": {...}} spells.

    As in DxDispatch, every field but the optional ones must be there, count fields included. An unknown key among
    the fields gets a warning, as does a field outside "desc". The operator's own rules are checked when it is compiled.
    """
    parsed = ParsedDescription(source)
    for field, warning in parsed.warnings:
        warn_user(f"{parsed.type_name}: {field} {warning}")
    if parsed.desc is None:
        raise parsed.errors[0]
    return parsed.desc


def to_json(desc: Operator) -> dict[str, Any]:
    return {"type": TYPE_PREFIX + OLDER_NAMES.get(desc.type_name, desc.type_name), "desc": _write_fields(desc)}


def find_operator(name: str, field: str) -> type[Operator]:
    """The operator of this name, with or without its prefix and in any letter case."""
    short = name.upper().removeprefix(TYPE_PREFIX)
    short = _NEWER_NAMES.get(short, short)
    if short in OPERATORS:
        return OPERATORS[short]
    meant = next((known for known in OPERATORS if known.endswith(f"_{short}")), None) or _mistyped(short)
    why = f"Did you mean {TYPE_PREFIX}{meant}?" if meant else "`anydml ops` lists them."
    raise ValidationError(field, actual=show(name), expected="an operator that anydml has", why=why)


def _mistyped(name: str) -> str | None:
    """The operator whose name is within two edits of this one. Further names are likely to be other operators."""
    match = values.nearest(name, OPERATORS)
    edit_count = match and sum(change[0] != " " for change in difflib.ndiff(name, match))
    return match if edit_count and edit_count <= 2 else None


def fields_key(source: Object) -> str | None:
    """The key under which an operator's fields sit, or None where they are inline."""
    return next((key for key in ("Desc", "desc") if key in source), None)


class ParsedDescription:
    """One operator's JSON, parsed to the end so that every error is found. `desc` is None if there are `errors`.

    `neighbours` are keys of the same object that the caller reads, and which therefore get no warning.
    """

    def __init__(self, source: object, neighbours: Collection[str] = (), depth: int = 0) -> None:
        self.desc: Operator | None = None
        self.type_name: str | None = None
        self.errors: list[ValidationError] = []
        self.warnings: list[tuple[str, str]] = []  # a field, and the rest of a sentence about it
        self._depth = depth
        with self._collecting():
            self._read(values.read_object(source, "The description"), neighbours)

    @contextlib.contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            self.errors.append(error.within(self.type_name))

    def _read(self, source: Object, neighbours: Collection[str]) -> None:
        type_key = "Type" if "Type" in source else "type"
        kind = find_operator(required(source, type_key, values.read_string), type_key)
        self.type_name = kind.type_name
        known = [name for field in kind.fields() for name in (field.name, field.count) if name]
        if key := fields_key(source):
            self.warnings += _misplaced(source, key, [name for name in known if name != type_key])
            if key == "Desc" and "desc" in source:
                self.warnings.append(("desc", "is ignored, since there is a Desc too."))
            source = values.read_object(source[key], key)
        else:
            known += [type_key, "desc", *neighbours]
        self.warnings += values.unknown_keys(source, known)

        arguments: dict[str, Any] = {}
        for field in kind.fields():
            with self._collecting():
                arguments[field.name] = self._read_field(source, field, arguments)
        for count in dict.fromkeys(field.count for field in kind.fields() if field.count):
            with self._collecting():
                _check_count(source, count, {f.name: arguments.get(f.name) for f in kind.fields() if f.count == count})
        if not self.errors:
            self.desc = kind(**arguments)

    def _read_field(self, source: Object, field: Field, earlier: Mapping[str, Any]) -> Any:
        def read_one(value: object, name: str) -> Any:
            match field.kind:
                case Kind.FLOAT:
                    return json_numbers.read_float32(value, name)
                case Kind.UINT:
                    return json_numbers.read_uint(value, name)
                case Kind.INT:
                    return values.read_integer(value, name, -(2**31), 2**31 - 1)
                case Kind.SCALAR_UNION if field.typed_by and field.typed_by in earlier:
                    return json_numbers.read_scalar(value, earlier[field.typed_by], name)
                case Kind.SCALAR_UNION:  # The field for its type has an error, which is reported already.
                    return None
                case Kind.SCALE_BIAS:
                    return self._read_members(value, name, ScaleBias._fields, json_numbers.read_float32)
                case Kind.SIZE_2D:
                    return self._read_members(value, name, Size2D._fields, json_numbers.read_uint)
                case Kind.BOOL:
                    return values.read_bool(value, name)
                case Kind.ENUM:
                    return values.enum_of(field.enum)(value, name)
                case Kind.OPERATOR:
                    return self._read_nested(values.read_object(value, name), name)
            return self._read_tensor(values.read_object(value, name), name)

        def read_many(value: object, name: str) -> Any:
            return values.array_of(read_one)(to_tuple(values.read_array(value, name), name), name)

        read = read_many if field.count else read_one
        if field.is_tensor and self._depth:
            if field.name in source:
                self.warnings.append((field.name, "is ignored, since a nested activation has no tensors of its own."))
            return None
        if field.optional or (field.is_tensor and not field.count):  # Validation reports a missing tensor.
            return optional(source, field.name, read, None)
        if (key := (self.type_name, field.name)) in _DEFAULTS:
            return optional(source, field.name, read, _DEFAULTS[key])
        return required(source, field.name, read)

    def _read_members(
        self, value: object, name: str, members: tuple[str, ...], read: Callable[[Any, str], float]
    ) -> list[float]:
        source = values.read_object(value, name)
        self.warnings += ((f"{name}.{key}", warning) for key, warning in values.unknown_keys(source, members))
        try:
            return [required(source, member, read) for member in members]
        except ValidationError as error:
            raise error.within(None, name) from None

    def _read_nested(self, source: Object, name: str) -> Operator | None:
        if self._depth >= MAX_NESTING:
            raise ValidationError(name, verb="is nested", actual="too deeply", expected=f"at most {MAX_NESTING} levels")
        nested = ParsedDescription(source, depth=self._depth + 1)
        self.errors += (error.within(self.type_name, name) for error in nested.errors)
        self.warnings += ((f"{name}.{field}", warning) for field, warning in nested.warnings)
        return nested.desc

    def _read_tensor(self, source: Object, name: str) -> TensorDesc:
        try:
            tensor_type = optional(source, "Type", values.read_string, "BUFFER")
            if tensor_type.upper().removeprefix("DML_TENSOR_TYPE_") != "BUFFER":
                raise ValidationError(
                    "Type", actual=show(tensor_type), expected="BUFFER", why="The element type is DataType."
                )
            ignored = _misplaced(source, "Desc", _TENSOR_KEYS) if "Desc" in source else []
            source = optional(source, "Desc", values.read_object, source)
            ignored += values.unknown_keys(source, (*_TENSOR_KEYS, "Type"))
            self.warnings += ((f"{name}.{key}", warning) for key, warning in ignored)
            return _read_buffer_tensor(source)
        except ValidationError as error:
            raise error.within(None, name) from None


def _misplaced(source: Object, key: str, fields: Collection[str]) -> list[tuple[str, str]]:
    """Warnings for fields that stand beside the `key` that should hold them, as after a misplaced brace."""
    return [(name, f"is ignored, since it is beside {key} and not inside it.") for name in source if name in fields]


def _read_buffer_tensor(source: Object) -> TensorDesc:
    sizes = required(source, "Sizes", _read_per_axis)
    if "DimensionCount" in source:
        _check_count(source, "DimensionCount", {"Sizes": sizes})
    return TensorDesc(
        DataType=required(source, "DataType", values.enum_of(TensorDataType)),
        Sizes=sizes,
        Strides=optional(source, "Strides", _read_per_axis, None) or None,
        Flags=optional(source, "Flags", values.flags_of(TensorFlags), TensorFlags.NONE),
        TotalTensorSizeInBytes=optional(source, "TotalTensorSizeInBytes", values.read_integer, 0),
        GuaranteedBaseOffsetAlignment=optional(source, "GuaranteedBaseOffsetAlignment", values.read_integer, 0),
    )


def _read_per_axis(value: object, field: str) -> list[int]:
    length = len(values.read_array(value, field))
    if length > MAX_DIMENSIONS:
        raise ValidationError(field, verb="has length", actual=length, expected="one number for each dimension")
    return values.array_of(values.read_integer)(value, field)


def _check_count(source: Object, name: str, arrays: Mapping[str, Any]) -> None:
    count = required(source, name, values.read_integer)
    for array_name, array in arrays.items():
        if array is not None and len(array) != count:
            raise ValidationError(
                name, actual=count, expected=len(array), why=f"It must be the length of {array_name}."
            )


def _write_fields(desc: Operator) -> dict[str, Any]:
    written: dict[str, Any] = {}
    for field in desc.fields():
        value = getattr(desc, field.name)
        if field.count:
            written.setdefault(field.count, len(value or ()))
        if field.typed_by:
            written[field.name] = json_numbers.write_scalar(value, getattr(desc, field.typed_by))
        elif value is not None:
            written[field.name] = [_write(field, item) for item in value] if field.count else _write(field, value)
    return written


def _write(field: Field, value: Any) -> Any:
    match field.kind:
        case Kind.FLOAT:
            return json_numbers.write_float32(value)
        case Kind.BOOL | Kind.UINT | Kind.INT:
            return value
        case Kind.SCALE_BIAS:
            return {member: json_numbers.write_float32(part) for member, part in value._asdict().items()}
        case Kind.SIZE_2D:
            return value._asdict()
        case Kind.ENUM:
            return c_prefix(field.enum) + value.name
        case Kind.OPERATOR:
            return {"Type": TYPE_PREFIX + value.type_name, "Desc": _write_fields(value)}
    return _write_tensor(value)


def _write_tensor(tensor: TensorDesc) -> dict[str, Any]:
    written: dict[str, Any] = {"DataType": tensor.DataType.name, "Sizes": list(tensor.Sizes)}
    if tensor.Strides is not None:
        written["Strides"] = list(tensor.Strides)
    if tensor.Flags:
        written["Flags"] = [flag.name for flag in tensor.Flags]
    implied = TensorDesc(tensor.DataType, tensor.Sizes, tensor.Strides)
    for name in ("TotalTensorSizeInBytes", "GuaranteedBaseOffsetAlignment"):
        if getattr(tensor, name) != getattr(implied, name):
            written[name] = getattr(tensor, name)
    return written
