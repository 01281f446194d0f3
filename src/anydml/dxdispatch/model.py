"""A model as read from its file: resources, operators and the commands that use them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from anydml.core.arrays import Array
from anydml.core.enums import ExecutionFlags
from anydml.dxdispatch.bindings import Binding, Bindings
from anydml.dxdispatch.resources import Resource
from anydml.dxdispatch.serialized_graph import SerializedGraph
from anydml.schema.operator import Operator

if TYPE_CHECKING:  # the onnx package is optional
    from anydml.onnx.interface.options import SessionOptions
    from anydml.onnx.model.structure import OnnxModel
    from anydml.onnx.model.types import Declaration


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
class OnnxDispatchable:
    model: "OnnxModel"
    options: "SessionOptions"
    inputs: dict[str, "Declaration"]  # with the options' overrides
    outputs: dict[str, "Declaration"]


class OnnxBinding(NamedTuple):
    target: Binding | str | None  # a range of a resource, the name of a deferred one, or nothing
    shape: tuple[int, ...] | None
    values: Array | None = None  # from the command line
    is_shape_guessed: bool = False


@dataclass(frozen=True)
class OnnxDispatch:
    dispatchable: str
    inputs: dict[str, OnnxBinding]
    outputs: dict[str, OnnxBinding]
    shows_results: bool = False  # set for a bare ONNX file, which has no print commands


@dataclass(frozen=True)
class Print:
    resource: str
    verbose: bool


@dataclass(frozen=True)
class WriteFile:
    resource: str
    target: Path
    dimensions: tuple[int, ...]


@dataclass(frozen=True)
class Command:
    action: Dispatch | OnnxDispatch | Print | WriteFile
    path: str  # such as commands[2]
    text: str  # its JSON on one line


@dataclass
class Model:
    """What could be read from a model file. It is complete only if the report has no errors."""

    resources: dict[str, Resource] = field(default_factory=dict)
    dispatchables: dict[str, Dispatchable] = field(default_factory=dict)
    onnx_dispatchables: dict[str, OnnxDispatchable] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)
