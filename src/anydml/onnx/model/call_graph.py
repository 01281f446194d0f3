"""Refuses functions that call themselves, or that would expand past the limits, without expanding any."""

import graphlib
from collections.abc import Iterable, Iterator, Mapping

import onnx

from anydml.core.exceptions import ValidationError
from anydml.onnx.model import limits
from anydml.onnx.model.names import FunctionKey, function_key


def check_calls(graph: onnx.GraphProto, functions: Mapping[FunctionKey, onnx.FunctionProto]) -> None:
    types = {key: list(_types_in(function.node, function.attribute_proto)) for key, function in functions.items()}
    callees = {key: functions.keys() & set(inner) for key, inner in types.items()}
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as error:
        path = " -> ".join(name for name, _ in reversed(error.args[1]))
        raise ValidationError("A function", verb="calls itself:", actual=path, expected="no recursion") from None
    counts: dict[FunctionKey, int] = {}
    depths: dict[FunctionKey, int] = {}
    for key in order:
        depths[key] = 1 + max((depths[callee] for callee in callees[key]), default=0)
        if depths[key] > limits.MAX_NESTING:
            raise ValidationError(
                "The nesting of functions", actual="deeper", expected=f"at most {limits.MAX_NESTING} levels"
            )
        counts[key] = 1 + sum(counts.get(inner, 1) for inner in types[key])
    if (count := sum(counts.get(key, 1) for key in _types_in(graph.node))) > limits.MAX_NODES:
        why = "Each call of a function counts as all of its nodes."
        raise ValidationError("The count of nodes", actual=count, expected=f"at most {limits.MAX_NODES}", why=why)


def _types_in(nodes: Iterable[onnx.NodeProto], defaults: Iterable[onnx.AttributeProto] = ()) -> Iterator[FunctionKey]:
    """The type of each node, including those in branches and loops."""
    waiting = [nodes, *(attribute.g.node for attribute in defaults)]
    while waiting:
        for node in waiting.pop():
            yield function_key(node.domain, node.op_type, node.overload)
            waiting += (attribute.g.node for attribute in node.attribute if attribute.HasField("g"))
