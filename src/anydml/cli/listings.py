"""The commands that list what anydml has."""

import importlib.metadata
import inspect
import platform
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

import anydml
from anydml.backends.devices import GPU_NAME, HOST_DEVICES, describe_gpus
from anydml.cli.terminal import counted, fail, say
from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.runtime.device import Device
from anydml.schema.feature_levels import feature_level, show_level
from anydml.schema.fields import Field, Kind, Takes
from anydml.schema.json.descriptions import TYPE_PREFIX, find_operator
from anydml.schema.operator import OPERATORS, Operator

_KIND_NAMES = {
    Kind.INPUT: "input tensor",
    Kind.OUTPUT: "output tensor",
    Kind.OPERATOR: "activation",
    Kind.FLOAT: "number",
    Kind.BOOL: "true or false",
    Kind.UINT: "unsigned integer",
    Kind.INT: "integer",
    Kind.SCALE_BIAS: "Scale and Bias",
    Kind.SIZE_2D: "Width and Height",
}


def ops(name: Annotated[str | None, typer.Argument(help="An operator, such as GRU.")] = None) -> None:
    """List the operators, or show the fields of one."""
    if name is None:
        rows = [(key, show_level(feature_level(kind)), kind.basis.value) for key, kind in sorted(OPERATORS.items())]
        _print_table(("Operator", "Level", "Basis"), rows)
        return
    by_class_name = {kind.__name__.lower(): kind for kind in OPERATORS.values()}
    try:
        _show_operator(by_class_name.get(name.lower()) or find_operator(name, "NAME"))
    except ValidationError as error:
        fail(error)


def _show_operator(kind: type[Operator]) -> None:
    say(f"{TYPE_PREFIX}{kind.type_name}, since feature level {show_level(feature_level(kind))}\n")
    say(f"{inspect.getdoc(kind)}\n")
    say(f"Basis: {kind.basis}. {kind.caveat}".strip() + "\n")
    rows: dict[str, str] = {}
    for field in kind.fields():
        if field.count:
            rows.setdefault(field.count, f"the length of {field.name}")
        rows[field.name] = _describe_field(field)
    _print_table(("Field", "Holds"), list(rows.items()))
    has_exceptions = any(field.takes != Takes() for field in kind.fields())
    unless = ", unless a field says otherwise" if has_exceptions else ""
    types = ", ".join(data_type.name for data_type in kind.data_types)
    say(f"\nDirectML takes {types}, with {_dimensions(kind.ranks)}{unless}.")
    say(f"In Python: anydml.ops.{kind.__name__} and anydml.{kind.type_name.lower()}()")


def _dimensions(ranks: range) -> str:
    if len(ranks) > 1:
        return f"{ranks[0]} to {ranks[-1]} dimensions"
    return counted(ranks[0], "dimension")


def _describe_field(field: Field) -> str:
    if field.typed_by:
        return f"number of the type that {field.typed_by} names"
    if field.enum:
        return "data type" if field.enum is TensorDataType else " or ".join(field.enum.__members__)
    parts = [f"array of {_KIND_NAMES[field.kind]}s" if field.count else _KIND_NAMES[field.kind]]
    if field.takes.data_types:
        parts.append(" or ".join(data_type.name for data_type in field.takes.data_types))
    if field.takes.ranks:
        parts.append(_dimensions(field.takes.ranks))
    if field.optional:
        parts.append("optional")
    return ", ".join(parts)


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False).print(table)


def devices() -> None:
    """List the devices."""
    for name in HOST_DEVICES:
        say(describe_device(Device(name)))
    for line in describe_gpus():
        say(line)


def describe_device(device: Device) -> str:
    return f"{device.name}: {device.backend.description}"


def choose_device(substring: str) -> Device:
    """The first device whose name holds the substring, or else the first whose description does.

    A GPU must be named in full, since looking for one loads PyTorch.
    """
    wanted = substring.lower()
    if GPU_NAME.fullmatch(wanted):
        try:
            return Device(wanted)
        except ValidationError as error:
            fail(error)
    for name in HOST_DEVICES:
        if wanted in name:
            return Device(name)
    described = [device for device in map(Device, HOST_DEVICES) if wanted in describe_device(device).lower()]
    if not described:
        fail(f"No device matches '{substring}'. The devices are cpu, reference and cuda; see `anydml devices`.")
    return described[0]


def dependencies() -> None:
    say(f"anydml {anydml.__version__}\nPython {platform.python_version()}")
    for package in ("llvmlite", "ml-dtypes", "numpy", "python-rapidjson"):
        say(f"{package} {importlib.metadata.version(package)}")
