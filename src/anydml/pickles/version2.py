"""Format version 2: each object is a call `anydml.pickles.load(2, name, fields)`.

A name is a member of DML_OPERATOR_TYPE less its prefix, a public class, or a part of a DML_GRAPH_DESC. The fields are
DirectML's where it has them, and hold plain values or other stored objects. Reading calls the constructors, so every
field is checked. A change to a name or a field needs a new version, and a new fixture in tests/pickles.
"""

import dataclasses
import enum
import functools
from collections.abc import Mapping
from typing import Any, SupportsIndex

import numpy as np

from anydml.core import enums
from anydml.core.constants import shared_constant
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc
from anydml.graphs.builder import Graph
from anydml.graphs.expression import Expression
from anydml.graphs.network import Edge, Network, Node, Port
from anydml.pickles import load
from anydml.runtime.compiled_operator import CompiledOperator
from anydml.runtime.device import Device
from anydml.schema.catalogue import DECLARATIONS
from anydml.schema.fields import ScaleBias, Size2D
from anydml.schema.operator import OPERATORS, Operator

VERSION = 2

Fields = dict[str, Any]

_VALUE_CLASSES: dict[str, Any] = {
    kind.__name__: kind for kind in (TensorDesc, ScaleBias, Size2D, Device, ValidationError)
}


def reduce(value: Any, protocol: SupportsIndex) -> str | tuple[Any, ...]:
    """What `pickle` stores for a value. A subclass, such as a user's own, is stored under its own module and name."""
    if isinstance(value, ValidationError) and type(value) is not ValidationError:
        return functools.partial(type(value), **_take_apart(value)[1]), ()
    if not type(value).__module__.startswith("anydml."):
        return object.__reduce_ex__(value, protocol)
    return load, (VERSION, *_take_apart(value))


def _take_apart(value: Any) -> tuple[str, Fields]:
    name = type(value).__name__
    match value:
        case Operator():
            return value.type_name, {field.name: getattr(value, field.name) for field in value.fields()}
        case TensorDesc() | ValidationError():
            return name, {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case ScaleBias() | Size2D():
            return name, value._asdict()
        case enum.Enum():
            return name, {"value": value.value}
        case Device():
            return name, {"name": value.name, "threads": value.thread_limit, "strict": value.strict}
        case CompiledOperator():
            flags = {"Flags": int(value.flags)} if value.flags else {}
            return name, {"Device": value.device, "Desc": value.desc, "Constants": value.constant_bytes(), **flags}
        case Edge():
            # The nodes that share an edge hold one object, and pickle keeps that identity.
            return "GRAPH_EDGE", {"Name": value.name, "Data": None if value.data is None else value.data.tobytes()}
        case Network():
            return "GRAPH", {
                "Nodes": [(node.desc, dict(node.edges), node.label) for node in value.nodes],
                "Inputs": _pairs(value.inputs),
                "Outputs": _pairs(value.outputs),
                "UnusedInputs": sorted(value.unused_inputs),
            }
        case Graph():
            return name, {"Graph": value.so_far(), "ConstantCount": value.constant_count}
        case Expression():
            return name, {"Graph": value.graph, "Edge": value.edge, "Tensor": value.tensor, "Bytes": value.edge_bytes}
    raise TypeError(f"{name} has no stored form")


def rebuild(name: str, fields: Fields) -> Any:
    if name in DECLARATIONS:
        return OPERATORS[name](**fields)
    match name:
        case "CompiledOperator":
            return _compile(fields["Device"], fields["Desc"], fields["Constants"], fields.get("Flags", 0))
        case "GRAPH_EDGE":
            return _edge(fields["Name"], fields["Data"])
        case "GRAPH":
            return Network(
                nodes=tuple(Node(desc, edges, label) for desc, edges, label in fields["Nodes"]),
                inputs=_ports(fields["Inputs"]),
                outputs=_ports(fields["Outputs"]),
                unused_inputs=frozenset(fields["UnusedInputs"]),
            )
        case "Graph":
            return Graph.resuming(fields["Graph"], fields["ConstantCount"])
        case "Expression":
            return Expression(fields["Graph"], fields["Edge"], fields["Tensor"], fields["Bytes"])
    return (_VALUE_CLASSES.get(name) or getattr(enums, name))(**fields)


def _pairs(ports: Mapping[str, Port]) -> dict[str, tuple[Edge, TensorDesc]]:
    return {name: (port.edge, port.tensor) for name, port in ports.items()}


def _ports(pairs: Mapping[str, tuple[Edge, TensorDesc]]) -> dict[str, Port]:
    return {name: Port(edge, tensor) for name, (edge, tensor) in pairs.items()}


def _edge(name: str, data: bytes | None) -> Edge:
    return Edge(name, None if data is None else shared_constant(np.frombuffer(data, np.uint8), len(data)))


def _compile(device: Device, desc: Operator | Network, constants: Mapping[str, bytes], flags: int) -> CompiledOperator:
    """A pickle holds no machine code. A strict device wants each constant padded to its tensor's total size."""
    tensors = desc.tensors()
    if device.strict:
        constants = {name: data.ljust(tensors[name].TotalTensorSizeInBytes, b"\0") for name, data in constants.items()}
    return device.compile(desc, constants=constants, flags=enums.ExecutionFlags(flags))
