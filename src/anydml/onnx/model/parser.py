"""From ONNX's protocol buffers to a `OnnxModel`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto

from anydml.core.exceptions import ValidationError
from anydml.onnx.evaluation.tensor import Tensor, constant
from anydml.onnx.model import limits
from anydml.onnx.model.call_graph import check_calls
from anydml.onnx.model.file import ModelFile, Source, read_model
from anydml.onnx.model.names import domain_of, function_key, qualified, text_of
from anydml.onnx.model.node_order import merge_duplicates, sink_constant_nodes, topological_order
from anydml.onnx.model.structure import GraphBody, OnnxModel, OnnxNode, OpsetScope
from anydml.onnx.model.types import Declaration, read_declaration
from anydml.onnx.model.weights import WeightReader

_CONSTANT_ATTRIBUTE_TYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def open_model(source: Source | ModelFile) -> OnnxModel:
    """Parses a model from a path, the bytes of a file, or a ModelProto."""
    proto, path = read_model(source)
    weights = WeightReader(path)
    functions = {function_key(f.domain, f.name, f.overload): f for f in proto.functions}
    if functions:
        check_calls(proto.graph, functions)
    functions = {key: _self_contained(function, weights) for key, function in functions.items()}
    body = Parser(weights).graph(proto.graph, OpsetScope(opsets_of(proto.opset_import), functions))
    if body.captured:
        name = body.captured[0]
        error = ValidationError(
            f'The value "{name}"', actual="never defined", expected="an input, a weight or a node's output"
        )
        reader = next((node for node in body.nodes if name in node.reads), None)
        raise reader.with_context(error) if reader else error
    if not body.outputs:
        raise ValidationError("The graph", verb="has", actual="no output", expected="at least one")
    return _model(proto, body, weights.nbytes, weights)


def open_interface(file: ModelFile, weight_bytes: int) -> OnnxModel:
    """A valid model without its nodes, and with no weights but its inputs' defaults."""
    proto, path = read_model(file)
    graph = proto.graph
    names = {declared.name for declared in graph.input}
    interface = onnx.GraphProto(
        input=graph.input,
        output=graph.output,
        initializer=[tensor for tensor in graph.initializer if tensor.name in names],
        sparse_initializer=[tensor for tensor in graph.sparse_initializer if tensor.values.name in names],
    )
    weights = WeightReader(path)
    return _model(proto, Parser(weights).graph(interface, OpsetScope({}, {})), weight_bytes, weights)


def _model(proto: onnx.ModelProto, body: GraphBody, weight_bytes: int, weights: WeightReader) -> OnnxModel:
    return OnnxModel(
        body=body,
        weight_bytes=weight_bytes,
        weights=weights.arrays,
        external_weights=weights.external_arrays,
        header=_header(proto),
        graph_name=text_of(proto.graph.name),
        graph_description=text_of(proto.graph.doc_string),
    )


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


def _header(proto: onnx.ModelProto) -> onnx.ModelProto:
    header = onnx.ModelProto(ir_version=proto.ir_version, model_version=proto.model_version)
    for name in "producer_name", "producer_version", "domain", "doc_string":
        setattr(header, name, text_of(getattr(proto, name)))
    for entry in proto.metadata_props:
        header.metadata_props.add(key=text_of(entry.key), value=text_of(entry.value))
    return header


def _self_contained(function: onnx.FunctionProto, weights: WeightReader) -> onnx.FunctionProto:
    """A copy that holds its external constants, and lets the model's own proto be freed."""
    (copy := onnx.FunctionProto()).CopyFrom(function)
    for tensor in (attribute.t for node in copy.node for attribute in node.attribute):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights.array(tensor)))
    return copy


class Parser:
    def __init__(self, weights: WeightReader | None = None) -> None:
        self._weights = weights or WeightReader(None)
        self._node_count = 0
        self._depth = 0

    def graph(self, proto: onnx.GraphProto, scope: OpsetScope) -> GraphBody:
        if self._depth > limits.MAX_NESTING:
            raise ValidationError("The nesting", actual="deeper", expected=f"at most {limits.MAX_NESTING} levels")
        sparse = proto.sparse_initializer
        constants = {text_of(tensor.name): constant(self._weights.array(tensor)) for tensor in proto.initializer}
        constants |= {text_of(tensor.values.name): constant(self._weights.sparse_array(tensor)) for tensor in sparse}
        inputs, outputs = ([read_declaration(v.name, v.type) for v in side] for side in (proto.input, proto.output))
        self._depth += 1
        body = self._body(proto.node, inputs, outputs, constants, scope)
        self._depth -= 1
        return body

    def function(self, proto: onnx.FunctionProto, scope: OpsetScope) -> GraphBody:
        inputs, outputs = ([Declaration(text_of(name)) for name in names] for names in (proto.input, proto.output))
        return self._body(proto.node, inputs, outputs, {}, scope)

    def _body(
        self,
        protos: Sequence[onnx.NodeProto],
        inputs: Sequence[Declaration],
        outputs: Sequence[Declaration],
        constants: dict[str, Tensor],
        scope: OpsetScope,
    ) -> GraphBody:
        self._node_count += len(protos)
        if self._node_count > limits.MAX_NODES:
            raise ValidationError("The count of nodes", actual=self._node_count, expected=f"at most {limits.MAX_NODES}")
        input_names = {declared.name for declared in inputs}
        if len(input_names) < len(inputs):
            raise ValidationError(
                "The inputs", verb="have the names", actual=[d.name for d in inputs], expected="no name twice"
            )
        nodes = topological_order([self._node(proto, scope) for proto in protos], input_names | constants.keys())
        for node in nodes:
            if node.type == "Constant":
                constants[node.outputs[0]] = _value_of(node)
        fixed = {name: tensor for name, tensor in constants.items() if name not in input_names}
        nodes, names = merge_duplicates([node for node in nodes if node.type != "Constant"], fixed)
        results = tuple(names.get(declared.name, declared.name) for declared in outputs)
        nodes = sink_constant_nodes(nodes, constants)
        body = GraphBody(tuple(nodes), tuple(inputs), tuple(outputs), results, constants)
        return body.for_outputs(list(range(len(outputs))))

    def _node(self, proto: onnx.NodeProto, scope: OpsetScope) -> OnnxNode:
        domain = domain_of(proto.domain)
        attributes = dict[str, Any]()
        if any(attribute.ref_attr_name for attribute in proto.attribute):
            proto = _with_attributes_of_call(proto, scope.attributes)
        type_name = qualified(domain, proto.op_type)
        outputs = tuple(map(text_of, proto.output))
        is_large = type_name in ("Constant", "If", "Loop", "Scan")  # and none of these is a function
        node = OnnxNode(
            type=type_name,
            # ONNX Runtime needs no import of its own domains, and its optimisers may write none.
            opset=scope.opsets.get(domain, 1 if domain.startswith("com.microsoft") else 0),
            name=text_of(proto.name) or next(filter(None, outputs), ""),
            inputs=tuple(map(text_of, proto.input)),
            outputs=outputs,
            attributes=attributes,
            serialized=b"" if is_large else proto.SerializeToString(),
            scope=scope,
        )
        try:
            for attribute in proto.attribute:
                if (name := text_of(attribute.name)) in attributes:
                    raise ValidationError(name, actual="given twice", expected="one value")
                attributes[name] = self._attribute(attribute, scope)
        except ValidationError as error:
            raise node.with_context(error) from None
        return node

    def _attribute(self, proto: AttributeProto, scope: OpsetScope) -> Any:
        match proto.type:
            case AttributeProto.INT:
                return proto.i
            case AttributeProto.INTS:
                return tuple(proto.ints)
            case AttributeProto.FLOAT:
                return proto.f
            case AttributeProto.FLOATS:
                return tuple(proto.floats)
            case AttributeProto.STRING:
                return proto.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return tuple(text.decode(errors="replace") for text in proto.strings)
            case AttributeProto.TENSOR:
                return self._weights.array(proto.t)
            case AttributeProto.SPARSE_TENSOR:
                return self._weights.sparse_array(proto.sparse_tensor)
            case AttributeProto.GRAPH:
                return self.graph(proto.g, scope)
            case AttributeProto.TYPE_PROTO:
                return read_declaration(proto.name, proto.tp)
        kind = AttributeProto.AttributeType.Name(proto.type)
        raise ValidationError(
            proto.name, verb="has type", actual=kind, expected="numbers, strings, a tensor or a graph"
        )


def _with_attributes_of_call(proto: onnx.NodeProto, given: Mapping[str, AttributeProto]) -> onnx.NodeProto:
    """Resolves a node's references to the attributes of its function's call. One that the call lacks is dropped."""
    resolved = onnx.NodeProto()
    resolved.CopyFrom(proto)
    del resolved.attribute[:]
    for attribute in proto.attribute:
        source = given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if source:
            resolved.attribute.append(source)
            resolved.attribute[-1].name = text_of(attribute.name)
    return resolved


def _value_of(node: OnnxNode) -> Tensor:
    """The tensor that a Constant node holds."""
    if len(node.attributes) != 1 or len(node.outputs) != 1:
        raise node.with_context(
            ValidationError("It", verb="has", actual=list(node.attributes), expected="one value and one output")
        )
    ((name, value),) = node.attributes.items()
    if name in ("value", "sparse_value") and isinstance(value, np.ndarray):
        return constant(value)
    if name in _CONSTANT_ATTRIBUTE_TYPES and np.asarray(value).dtype.kind in "if":
        return constant(value, _CONSTANT_ATTRIBUTE_TYPES[name])
    raise node.with_context(ValidationError("Its attribute", actual=name, expected="a tensor, or numbers"))
