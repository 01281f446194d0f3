"""Passes over a body's nodes: topological sorting, common subexpression elimination and constant sinking."""

import graphlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from anydml.core.exceptions import ValidationError
from anydml.onnx.evaluation.tensor import Tensor
from anydml.onnx.model.structure import GraphBody, OnnxNode

MERGED_CONSTANT_BYTES = 64  # equal constants up to this size count as one, as in the shapes that exporters repeat
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def topological_order(nodes: Sequence[OnnxNode], given: Collection[str]) -> list[OnnxNode]:
    """Sorts nodes, but keeps the file's order if it is valid. `given` names the inputs and constants."""
    producers: dict[str, OnnxNode] = {}
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in producers or name in given:
                raise node.with_context(
                    ValidationError(f'The output "{name}"', actual="defined twice", expected="a name of its own")
                )
            producers[name] = node
    positions = {node: position for position, node in enumerate(nodes)}
    needs = {node: [producers[name] for name in node.reads if name in producers] for node in nodes}
    if all(positions[producer] < positions[node] for node in nodes for producer in needs[node]):
        return list(nodes)
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        path = " -> ".join(f'"{node.name}"' for node in cycle)
        raise cycle[0].with_context(
            ValidationError("The graph", verb="has the cycle", actual=path, expected="none")
        ) from None


def merge_duplicates(
    nodes: Sequence[OnnxNode], constants: Mapping[str, Tensor]
) -> tuple[list[OnnxNode], dict[str, str]]:
    """Common subexpression elimination. Returns the nodes that remain, and the new name of each merged value."""
    kept_names = {name for node in nodes for body in node.bodies for name in body.captured}
    names: dict[str, str] = {}
    first_constants: dict[Hashable, str] = {}
    for name, tensor in constants.items():
        if tensor.read().nbytes <= MERGED_CONSTANT_BYTES:
            names[name] = first_constants.setdefault(_hash_key(tensor.read()), name)

    first_nodes: dict[Hashable, OnnxNode] = {}
    kept = []
    for node in nodes:
        inputs = tuple([names.get(name, name) for name in node.inputs])
        attributes = tuple([(name, _hash_key(value)) for name, value in node.attributes.items()])
        key = node.type, inputs, attributes, tuple(map(bool, node.outputs))
        is_repeatable = not (node.bodies or node.scope.functions or node.type.startswith(_RANDOM))
        if is_repeatable and key in first_nodes and kept_names.isdisjoint(node.outputs):
            names.update(zip(node.outputs, first_nodes[key].outputs, strict=True))
        else:
            first_nodes.setdefault(key, node)
            kept.append(node if inputs == node.inputs else replace(node, inputs=inputs))
    return kept, names


def _hash_key(value: object) -> Hashable:
    """A key by which attributes and constants are compared. Unlike ==, it tells 0.0 from -0.0."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return value if isinstance(value, GraphBody) else repr(value)


def sink_constant_nodes(nodes: Sequence[OnnxNode], constants: Collection[str]) -> list[OnnxNode]:
    """Moves each node that reads only constants to just before its first reader.

    Dequantised weights then never cross a cut, after which they would count as data.
    """
    constant_names = set(constants)
    waiting = dict[str, tuple[int, OnnxNode]]()
    ordered: list[OnnxNode] = []

    def release(names: list[str]) -> None:
        released = []
        while names:
            if entry := waiting.get(names.pop()):
                released.append(entry)
                names += entry[1].reads
                for name in entry[1].outputs:
                    waiting.pop(name, None)
        ordered.extend(node for _, node in sorted(released))

    for position, node in enumerate(nodes):
        if constant_names.issuperset(node.reads):
            constant_names.update(node.outputs)
            waiting.update(dict.fromkeys(filter(None, node.outputs), (position, node)))
        else:
            release(list(node.reads))
            ordered.append(node)
    release(list(waiting))
    return ordered
