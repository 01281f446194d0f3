"""Finds every node that cannot run, by converting each whose inputs are known. No data is needed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from anydml.core.exceptions import ValidationError
from anydml.onnx.evaluation.builder import StageBuilder
from anydml.onnx.evaluation.evaluator import GRAPH_BREAKS, convert, value_of
from anydml.onnx.evaluation.shape_inference import infer_outputs
from anydml.onnx.evaluation.single_graph import graph_input, known_value
from anydml.onnx.evaluation.tensor import Tensor, Value
from anydml.onnx.evaluation.validation import node_errors
from anydml.onnx.model.structure import OnnxModel, OnnxNode
from anydml.runtime.device import Device


class DryRun(NamedTuple):
    errors: list[ValidationError]  # beyond those of `validation.errors`
    unreached: int  # the count of nodes whose inputs stayed unknown


def dry_run(model: OnnxModel, shapes: Mapping[str, Sequence[int]], values: Mapping[str, Any]) -> DryRun:
    """Converts what it can. An input with neither a shape nor a value is unknown, unless it has a default."""
    body = model.body
    builder = StageBuilder(Device("cpu"), model.weight_bytes, may_cut=True)
    errors: list[ValidationError] = []
    known: dict[str, Value] = {name: known_value(array) for name, array in values.items()}
    unreached = 0
    with builder.as_current():
        for declared in body.inputs:
            try:
                if declared.name in shapes and declared.name not in known:
                    known[declared.name] = graph_input(builder, declared, shapes[declared.name])
            except ValidationError as error:
                errors.append(error)
        for node in body.nodes:
            if not all(name in known or name in body.constants for name in node.reads):
                unreached += 1
                continue
            try:
                if not any(node_errors(node, set())):
                    convert(node, known, body)
                    continue
            except GRAPH_BREAKS:
                unreached += 1
                continue
            except ValidationError as error:
                errors.append(error)
            known |= _placeholder_outputs(node, [value_of(name, known, body) for name in node.inputs], builder)
    return DryRun(errors, unreached)


def _placeholder_outputs(node: OnnxNode, inputs: Sequence[Value], builder: StageBuilder) -> dict[str, Tensor]:
    """Graph inputs in place of a refused node's outputs, by shape inference, so that later nodes are checked too."""
    try:
        return {name: graph_input(builder, declared, None) for name, declared in infer_outputs(node, inputs).items()}
    except ValidationError:
        return {}
