"""A model as plain data: bodies of nodes in an order in which they can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import onnx

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.onnx.model.types import Declaration
from anydml.symbolic import Unchanging

if TYPE_CHECKING:
    from anydml.onnx.evaluation.tensor import Tensor


@dataclass(frozen=True, eq=False)
class OnnxNode(Unchanging):
    type: str  # with its domain in front, unless that is ONNX's own: Conv, or com.microsoft.FusedConv
    opset: int  # of that domain
    name: str
    inputs: tuple[str, ...]  # "" for one that is absent
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]  # numbers, strings, tuples of those, arrays and bodies
    serialized: bytes = field(repr=False)  # the NodeProto, from which a function's body is made
    scope: "OpsetScope" = field(repr=False)

    @cached_property
    def bodies(self) -> list["GraphBody"]:
        return [value for value in self.attributes.values() if isinstance(value, GraphBody)]

    @cached_property
    def reads(self) -> list[str]:
        """The names of the node's inputs, and of the values that its subgraphs capture."""
        return [*filter(None, self.inputs), *(name for body in self.bodies for name in body.captured)]

    def wants(self, output: int) -> bool:
        """Whether the node has this optional output."""
        return output < len(self.outputs) and bool(self.outputs[output])

    def with_context(self, error: ValidationError) -> ValidationError:
        """The error with this node's name in front of whatever it names already."""
        inner = f'{error.operator} "{error.label}"' if error.label else error.operator
        named = f"{inner}: {error.field}" if inner else error.field
        return replace(error, operator=f"{self.type} (opset {self.opset})", label=self.name, field=named)


@dataclass(frozen=True, eq=False)
class GraphBody(Unchanging):
    """The graph of a model, a branch, a loop or a function. Each node comes after those that it reads from."""

    nodes: tuple[OnnxNode, ...]
    inputs: tuple[Declaration, ...]
    outputs: tuple[Declaration, ...]
    results: tuple[str, ...]  # the value that each output is, which has another name where nodes were merged
    constants: Mapping[str, "Tensor"]  # by name. A constant with an input's name is that input's default

    @cached_property
    def last_reads(self) -> dict[str, int]:
        """For each value, the position of the last node that reads it. Outputs are read after the last node."""
        reads = {name: position for position, node in enumerate(self.nodes) for name in node.reads}
        return reads | dict.fromkeys(self.results, len(self.nodes))

    @cached_property
    def captured(self) -> tuple[str, ...]:
        """The names of the values that the body captures from enclosing graphs."""
        own = {name for node in self.nodes for name in node.outputs}
        own |= {declared.name for declared in self.inputs} | self.constants.keys()
        return tuple(name for name in self.last_reads if name not in own)

    def for_outputs(self, positions: list[int]) -> "GraphBody":
        """The body with only these outputs, after dead-code elimination."""
        results = tuple(self.results[position] for position in positions)
        needed, nodes = set(results), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.reads)
                nodes.append(node)
        outputs = tuple(self.outputs[position] for position in positions)
        return replace(self, nodes=tuple(reversed(nodes)), outputs=outputs, results=results)


@dataclass(frozen=True, eq=False)
class OpsetScope:
    """The opsets, functions and call attributes against which the nodes of a model or a function are resolved."""

    opsets: Mapping[str, int]  # by domain, which is "" for ONNX's own
    functions: Mapping[tuple[str, str], onnx.FunctionProto]  # the model's own, by type and overload
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)  # those of the call, in a function


@dataclass(frozen=True, eq=False)
class OnnxModel:
    body: GraphBody
    weight_bytes: int
    weights: Sequence[Array]  # every dense tensor of the file, in the order that they were read
    external_weights: Sequence[Array]  # those of them that lie in other files
    header: onnx.ModelProto  # without its graph's contents: the producer, the metadata and so on
    graph_name: str
    graph_description: str
