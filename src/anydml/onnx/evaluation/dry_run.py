"""Finds every node that cannot run, by converting each whose inputs are known. No data is needed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from anydml.core.exceptions import ValidationError
from anydml.onnx.evaluation.builder import Builder
from anydml.onnx.evaluation.evaluator import INTERRUPTIONS, convert, value_of
from anydml.onnx.evaluation.shape_inference import infer_outputs
from anydml.onnx.evaluation.single_graph import graph_input, known_value
from anydml.onnx.evaluation.tensor import Tensor, Value
from anydml.onnx.evaluation.validation import node_errors
from anydml.onnx.model.structure import Model, Node
from anydml.runtime.device import Device


class DryRun(NamedTuple):
    errors: list[ValidationError]  # beyond those of `checking.errors`
    unreached: int  # the count of nodes whose inputs stayed unknown


def dry_run(model: Model, shapes: Mapping[str, Sequence[int]], values: Mapping[str, Any]) -> DryRun:
    """`values` are arrays. An input that is in neither mapping is unknown, unless it has a default."""
    body, builder = model.body, Builder(Device("cpu"), model.weight_bytes, may_cut=True)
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
            except INTERRUPTIONS:
                unreached += 1
                continue
            except ValidationError as error:
                errors.append(error)
            known |= _stand_ins(node, [value_of(name, known, body) for name in node.inputs], builder)
    return DryRun(errors, unreached)


def _stand_ins(node: Node, inputs: Sequence[Value], builder: Builder) -> dict[str, Tensor]:
    """For the outputs of a refused node, where ONNX's own rules give their shapes, so that it hides no later one."""
    try:
        return {name: graph_input(builder, declared, None) for name, declared in infer_outputs(node, inputs).items()}
    except ValidationError:
        return {}
