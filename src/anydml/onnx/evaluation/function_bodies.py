"""The bodies of a model's own functions, and those by which ONNX defines some of its operators."""

import functools
from collections.abc import Sequence

import onnx

from anydml.core.exceptions import ValidationError
from anydml.onnx.evaluation.tensor import Tensor, Value
from anydml.onnx.model.names import text_of
from anydml.onnx.model.parser import Parser, opsets_of
from anydml.onnx.model.structure import GraphBody, OnnxNode, OpsetScope
from anydml.onnx.model.types import to_element_type
from anydml.symbolic import is_symbol


@functools.lru_cache(maxsize=1024)
def schema_of(type_name: str, opset: int) -> onnx.defs.OpSchema | None:
    domain, _, name = type_name.rpartition(".")
    try:
        return onnx.defs.get_schema(name, opset, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def local_function(node: OnnxNode) -> onnx.FunctionProto | None:
    if not node.scope.functions:
        return None
    return node.scope.functions.get((node.type, text_of(onnx.NodeProto.FromString(node.serialized).overload)))


def has_standard_body(node: OnnxNode) -> bool:
    schema = schema_of(node.type, node.opset)
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))  # type: ignore[attr-defined]


def body_of(node: OnnxNode, inputs: Sequence[Value]) -> GraphBody | None:
    """The function body of a node, or None. One that ONNX defines may depend on the types of the inputs."""
    function = local_function(node)
    if function:
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
    elif (schema := schema_of(node.type, node.opset)) and (function := _standard_function(schema, node, inputs)):
        defaults = {name: entry.default_value for name, entry in schema.attributes.items() if entry.default_value.type}
    else:
        return None
    given = {attribute.name: attribute for attribute in onnx.NodeProto.FromString(node.serialized).attribute}
    opsets = {**node.scope.opsets, **opsets_of(function.opset_import)}
    return Parser().function(function, OpsetScope(opsets, node.scope.functions, defaults | given))


def _standard_function(
    schema: onnx.defs.OpSchema, node: OnnxNode, inputs: Sequence[Value]
) -> onnx.FunctionProto | None:
    def nearest(versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= node.opset), default=min(versions))

    if versions := schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
        types = [_type_of(value).SerializeToString() for value in inputs]
        try:
            data = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                nearest(versions), node.serialized, types
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError) as error:
            raise ValidationError(
                "The node", actual="malformed", expected="one that ONNX defines", why=str(error)
            ) from None
    elif versions := schema.function_opset_versions:  # type: ignore[attr-defined]
        data = schema.get_function_with_opset_version(nearest(versions))  # type: ignore[attr-defined]
    else:
        return None
    function = onnx.FunctionProto.FromString(data)
    # A body that was made for this node defines only the outputs that the node has.
    function.output[:] = [name if node.wants(number) else "" for number, name in enumerate(function.output)]
    return function if function.node else None


def _type_of(value: Value) -> onnx.TypeProto:
    if isinstance(value, Tensor):
        shape = [None if is_symbol(size) else int(size) for size in value.shape]
        return onnx.helper.make_tensor_type_proto(to_element_type(value.dtype), shape)
    if value is None:
        return onnx.TypeProto()
    first = value[0] if value else None
    element_type = to_element_type(first.dtype) if isinstance(first, Tensor) else onnx.TensorProto.FLOAT
    return onnx.helper.make_sequence_type_proto(onnx.helper.make_tensor_type_proto(element_type, None))
