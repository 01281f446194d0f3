"""A whole model as one ordinary graph, at fixed shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc
from anydml.core.values import to_unsigned_tuple
from anydml.graphs.builder import Graph
from anydml.graphs.expression import Expression
from anydml.onnx.evaluation.builder import StageBuilder
from anydml.onnx.evaluation.evaluator import GRAPH_BREAKS, convert, value_of
from anydml.onnx.evaluation.tensor import Tensor, Value, computed, constant, empty
from anydml.onnx.evaluation.validation import open_checked
from anydml.onnx.interface.feeds import check_shape, take_feed
from anydml.onnx.model.file import Source
from anydml.onnx.model.structure import OnnxModel
from anydml.onnx.model.types import Declaration, stored_type
from anydml.runtime.device import Device


def load(
    source: Source, *, shapes: Mapping[str, Sequence[int]] | None = None, values: Mapping[str, Any] | None = None
) -> tuple[Graph, dict[str, Expression]]:
    """The graph and its outputs, for `Device.compile`. `source` is a path, a file's bytes or a ModelProto.

    `shapes` fixes the inputs whose sizes the model leaves free. `values` makes inputs constants, as it must for those
    that decide a shape or a branch. In the graph a scalar has the shape (1,), and booleans are UINT8.
    """
    return single_graph(open_checked(source), shapes or {}, values or {})


def single_graph(
    model: OnnxModel, shapes: Mapping[str, Sequence[int]], values: Mapping[str, Any]
) -> tuple[Graph, dict[str, Expression]]:
    body = model.body
    builder = StageBuilder(Device("cpu"), model.weight_bytes, may_cut=False)
    with builder.as_current():
        known = starting_values(model, builder, shapes, values)
        for node in body.nodes:
            try:
                convert(node, known, body)
            except GRAPH_BREAKS:
                why = "Give the inputs that decide it in `values` (--value), or run the model in an InferenceSession."
                error = ValidationError(
                    "A shape, branch or loop", verb="depends on", actual="the data", expected="a constant", why=why
                )
                raise node.with_context(error) from None
        results = zip(body.outputs, body.results, strict=True)
        return builder.graph, {
            declared.name: _output(declared, value_of(name, known, body)) for declared, name in results
        }


def starting_values(
    model: OnnxModel, builder: StageBuilder, shapes: Mapping[str, Sequence[int]], values: Mapping[str, Any]
) -> dict[str, Value]:
    inputs = {declared.name: declared for declared in model.body.inputs}
    if unknown := [name for name in (*shapes, *values) if name not in inputs]:
        raise ValidationError(f'The name "{unknown[0]}"', actual="no input", expected=f"one of {list(inputs)}")
    started: dict[str, Value] = {}
    for name, declared in inputs.items():
        if name in values:
            started[name] = known_value(take_feed(values[name], declared, builder.device))
        elif name in shapes or name not in model.body.constants:
            started[name] = graph_input(builder, declared, shapes.get(name))
    return started


def known_value(value: Any) -> Value:
    if isinstance(value, list):
        return [known_value(item) for item in value]
    return None if value is None else constant(value.copy())


def graph_input(builder: StageBuilder, declared: Declaration, given: Sequence[int] | None) -> Tensor:
    field = f'The input "{declared.name}"'
    if "seq" in declared.containers:
        raise ValidationError(
            field, verb="has type", actual=declared.type_name, expected="a tensor", why="A graph takes only tensors."
        )
    if given is None and (declared.shape is None or not all(isinstance(size, int) for size in declared.shape)):
        actual = "unknown" if declared.shape is None else list(declared.shape)
        raise ValidationError(
            field, verb="has shape", actual=actual, expected="fixed sizes", why="Give them in `shapes` (--shape)."
        )
    shape = to_unsigned_tuple(declared.shape if given is None else given, field)
    check_shape(shape, declared)
    if 0 in shape:
        return empty(shape, declared.dtype)
    tensor = TensorDesc(stored_type(declared.dtype), shape or (1,))
    return computed(builder.input(declared.name, tensor), shape, declared.dtype)


def _output(declared: Declaration, value: Value) -> Expression:
    if not isinstance(value, Tensor) or not value.size:
        why = "Run the model in an InferenceSession."
        raise ValidationError(f'The output "{declared.name}"', actual=value, expected="a tensor with elements", why=why)
    return value.packed()
