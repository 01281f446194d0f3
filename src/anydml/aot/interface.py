"""The tensors of an exported model: which of them its caller passes, and which stay inside as its state."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from anydml import ops
from anydml.core.enums import TensorFlags
from anydml.core.exceptions import ValidationError
from anydml.core.layout import overlaps_itself
from anydml.core.tensor import TensorDesc, strides_of
from anydml.graphs.builder import Graph
from anydml.graphs.expression import Expression
from anydml.graphs.network import Edge, Network, Node, Port, naming
from anydml.schema.validation import validate

MAX_PARAMETERS = 1000  # of the function that runs the model


class StatePair(NamedTuple):
    output: str
    input: str
    tensor: TensorDesc


@dataclass(frozen=True)
class Interface:
    network: Network  # without the inputs that nothing reads
    inputs: Mapping[str, TensorDesc]  # the caller's, in order, with those that nothing reads
    outputs: Mapping[str, TensorDesc]  # the caller's, in order
    state: tuple[StatePair, ...]


def interface_of(graph: Graph, outputs: Mapping[str, Expression], state: Mapping[str, str]) -> Interface:
    if not isinstance(graph, Graph):
        raise ValidationError("graph", verb="is a", actual=type(graph).__name__, expected="a Graph")
    network = graph.network(outputs)
    inputs = {name: port.tensor for name, port in graph.so_far().inputs.items()}
    if owned := [name for name, tensor in inputs.items() if TensorFlags.OWNED_BY_DML in tensor.Flags]:
        why = "An exported model has its weights inside. Add them with Graph.constant()."
        raise ValidationError(f'The input "{owned[0]}"', actual="OWNED_BY_DML", expected="no flags", why=why)
    results = {name: TensorDesc(port.tensor.DataType, port.tensor.Sizes) for name, port in network.outputs.items()}
    pairs = _state_pairs(state, inputs, results)
    network = _with_layouts(network, results | {pair.output: pair.tensor for pair in pairs})
    for pair in pairs:
        del inputs[pair.input], results[pair.output]
    if (count := len(inputs) + len(results)) > MAX_PARAMETERS:
        raise ValidationError("The count of inputs and outputs", actual=count, expected=f"at most {MAX_PARAMETERS}")
    return Interface(network, inputs, results, pairs)


def _state_pairs(
    state: Mapping[str, str], inputs: Mapping[str, TensorDesc], outputs: Mapping[str, TensorDesc]
) -> tuple[StatePair, ...]:
    if not isinstance(state, Mapping):
        expected = "a mapping from names of outputs to names of inputs"
        raise ValidationError("state", verb="is a", actual=type(state).__name__, expected=expected)
    pairs: dict[str, StatePair] = {}
    for output, input in state.items():
        field = f'The state "{output}" to "{input}"'
        if output not in outputs:
            why = "The output comes first, and then the input." if output in inputs else ""
            expected = f"one of the outputs {list(outputs)}"
            raise ValidationError(field, verb="starts at", actual="no output", expected=expected, why=why)
        if not isinstance(input, str) or input not in inputs:
            raise ValidationError(field, verb="ends at", actual="no input", expected=f"one of {list(inputs)}")
        if input in pairs:
            actual = f'the same input as "{pairs[input].output}"'
            raise ValidationError(field, verb="ends at", actual=actual, expected="an input of its own")
        written, read = outputs[output], inputs[input]
        if (written.DataType, written.Sizes) != (read.DataType, read.Sizes):
            expected = f"the input's type and shape, {_spelt(read)}"
            raise ValidationError(field, verb="has the output", actual=_spelt(written), expected=expected)
        if overlaps_itself(read.Sizes, strides_of(read)):
            expected = "an address for each element"
            raise ValidationError(field, verb="ends at", actual="a broadcast input", expected=expected)
        pairs[input] = StatePair(output, input, TensorDesc(read.DataType, read.Sizes, read.Strides))
    # The order is the model's, so that the order of the pairs changes no byte of the files.
    return tuple(pairs[name] for name in inputs if name in pairs)


def _spelt(tensor: TensorDesc) -> str:
    return f"{tensor.DataType.name} {list(tensor.Sizes)}"


def _with_layouts(network: Network, wanted: Mapping[str, TensorDesc]) -> Network:
    """Adds a copy for each output whose strides are not the wanted ones, such as a transposed view."""
    nodes, outputs = list(network.nodes), dict(network.outputs)
    for name, (edge, tensor) in network.outputs.items():
        if strides_of(tensor) != strides_of(wanted[name]):
            copy = ops.ElementWiseIdentity(InputTensor=tensor, OutputTensor=wanted[name])
            with naming(copy.type_name, name):
                validate(copy, strict=False)
            outputs[name] = Port(Edge(name), wanted[name])
            nodes.append(Node(copy, {"InputTensor": edge, "OutputTensor": outputs[name].edge}, name))
    return replace(network, nodes=tuple(nodes), outputs=outputs)
