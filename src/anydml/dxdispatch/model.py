"""A model as read from its file: resources, operators and the commands that use them."""

from dataclasses import dataclass, field
from pathlib import Path

from anydml.core.enums import ExecutionFlags
from anydml.dxdispatch.bindings import Bindings
from anydml.dxdispatch.resources import Resource
from anydml.dxdispatch.serialized_graph import SerializedGraph
from anydml.ops.operator import Operator


@dataclass(frozen=True)
class Dispatchable:
    desc: Operator | SerializedGraph
    desc_path: str
    flags: ExecutionFlags
    constants: Bindings


@dataclass(frozen=True)
class Dispatch:
    dispatchable: str
    bindings: Bindings


@dataclass(frozen=True)
class Print:
    resource: str
    verbose: bool


@dataclass(frozen=True)
class WriteFile:
    resource: str
    target: Path
    shape: tuple[int, ...] | None  # of a .npy file or an image; None for raw bytes


@dataclass(frozen=True)
class Command:
    action: Dispatch | Print | WriteFile
    path: str  # such as commands[2]
    text: str  # its JSON on one line


@dataclass
class Model:
    """It holds only what could be read, so it is whole only if its report has no errors."""

    resources: dict[str, Resource] = field(default_factory=dict)
    dispatchables: dict[str, Dispatchable] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)
