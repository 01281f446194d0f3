"""Puts a body's nodes in an order in which they can run, and merges those that compute the same."""

import graphlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from anydml.core.exceptions import ValidationError
from anydml.onnx.evaluation.tensor import Tensor
from anydml.onnx.model.structure import Body, Node

MERGED_CONSTANT_BYTES = 64  # equal constants up to this size count as one, as in the shapes that exporters repeat
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def in_order(nodes: Sequence[Node], given: Collection[str]) -> list[Node]:
    """`given` are the inputs and constants. The file's order is kept where it is valid, as it nearly always is."""
    makers: dict[str, Node] = {}
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in makers or name in given:
                raise node.blamed(
                    ValidationError(f'The output "{name}"', actual="defined twice", expected="a name of its own")
                )
            makers[name] = node
    positions = {node: position for position, node in enumerate(nodes)}
    needs = {node: [makers[name] for name in node.reads if name in makers] for node in nodes}
    if all(positions[maker] < positions[node] for node in nodes for maker in needs[node]):
        return list(nodes)
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        path = " -> ".join(f'"{node.name}"' for node in cycle)
        raise cycle[0].blamed(
            ValidationError("The graph", verb="has the cycle", actual=path, expected="none")
        ) from None


def merged(nodes: Sequence[Node], constants: Mapping[str, Tensor]) -> tuple[list[Node], dict[str, str]]:
    """The nodes without those that repeat an earlier one, and the name that now stands for each lost value."""
    kept_names = {name for node in nodes for body in node.bodies for name in body.captured}
    names: dict[str, str] = {}
    first_constants: dict[Hashable, str] = {}
    for name, tensor in constants.items():
        if tensor.read().nbytes <= MERGED_CONSTANT_BYTES:
            names[name] = first_constants.setdefault(_contents(tensor.read()), name)

    first_nodes: dict[Hashable, Node] = {}
    kept = []
    for node in nodes:
        inputs = tuple([names.get(name, name) for name in node.inputs])
        attributes = tuple([(name, _contents(value)) for name, value in node.attributes.items()])
        key = node.type, inputs, attributes, tuple(map(bool, node.outputs))
        is_repeatable = not (node.bodies or node.scope.functions or node.type.startswith(_RANDOM))
        if is_repeatable and key in first_nodes and kept_names.isdisjoint(node.outputs):
            names.update(zip(node.outputs, first_nodes[key].outputs, strict=True))
        else:
            first_nodes.setdefault(key, node)
            kept.append(node if inputs == node.inputs else replace(node, inputs=inputs))
    return kept, names


def _contents(value: object) -> Hashable:
    """Unlike ==, it tells 0.0 from -0.0."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return value if isinstance(value, Body) else repr(value)


def with_constant_nodes_late(nodes: Sequence[Node], constants: Collection[str]) -> list[Node]:
    """Moves each node that reads only constants to just before its first reader.

    Dequantised weights then never cross a cut, after which they would count as data.
    """
    constant_names, waiting = set(constants), dict[str, tuple[int, Node]]()
    ordered: list[Node] = []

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
