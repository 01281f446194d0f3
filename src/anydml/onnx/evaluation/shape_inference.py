"""ONNX's own rules for the types and shapes of a node's outputs, for where no converter gives them."""

from collections.abc import Sequence

import onnx

from anydml.onnx.evaluation.function_bodies import schema_of
from anydml.onnx.evaluation.tensor import Tensor, Value
from anydml.onnx.model.structure import OnnxNode
from anydml.onnx.model.types import Declaration, read_declaration, to_element_type

SHAPE_ELEMENTS = 64  # a known input up to this size may hold a shape, axes or pads, which the rules then read


def infer_outputs(node: OnnxNode, inputs: Sequence[Value]) -> dict[str, Declaration]:
    """The outputs that shape inference tells anything about, by name. Unknown attributes are left out."""
    schema = schema_of(node.type, node.opset)
    tensors = {name: value for name, value in zip(node.inputs, inputs, strict=True) if isinstance(value, Tensor)}
    if not (schema and node.serialized and all(name in tensors for name in node.inputs if name)):
        return {}
    given = onnx.NodeProto.FromString(node.serialized)
    attributes = [attribute for attribute in given.attribute if attribute.name in schema.attributes]
    proto = onnx.NodeProto(op_type=given.op_type, input=node.inputs, output=node.outputs, attribute=attributes)
    proto.domain = given.domain
    try:
        types = {n: onnx.helper.make_tensor_type_proto(to_element_type(t.dtype), t.shape) for n, t in tensors.items()}
        small = {name: t.known for name, t in tensors.items() if t.known is not None and t.size <= SHAPE_ELEMENTS}
        data = {name: onnx.numpy_helper.from_array(array) for name, array in small.items()}
        inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types, data)
    except (ValueError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return {}
    return {name: read_declaration(name, inferred[name]) for name in node.outputs if name in inferred}
