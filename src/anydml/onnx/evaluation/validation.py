"""The checks that need no shapes: of operator types, opsets, attributes and the types of inputs."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

import anydml.onnx.converters  # registers the converters
import anydml.onnx.patterns  # noqa: F401  (and the patterns)
from anydml.core.exceptions import ValidationError
from anydml.onnx.errors import InvalidGraph, as_error_type
from anydml.onnx.evaluation.function_bodies import body_of, has_standard_body, local_function, schema_of
from anydml.onnx.evaluation.registry import Converter, converter_of
from anydml.onnx.model.file import ModelFile, Source
from anydml.onnx.model.parser import open_model
from anydml.onnx.model.structure import GraphBody, OnnxModel, OnnxNode
from anydml.onnx.model.types import NARROW_TYPES, Declaration, to_dtype

OLDEST_OPSET = 7

_Type = onnx.defs.OpSchema.AttrType
_PYTHON_TYPES = {
    _Type.INT: int,
    _Type.FLOAT: float,
    _Type.STRING: str,
    _Type.TENSOR: np.ndarray,
    _Type.GRAPH: GraphBody,
}
_ITEM_TYPES = {_Type.INTS: int, _Type.FLOATS: float, _Type.STRINGS: str}


def open_checked(source: Source | ModelFile) -> OnnxModel:
    """Opens a model, and raises the first of its errors."""
    try:
        model = open_model(source)
        if error := next(errors(model), None):
            raise error
    except ValidationError as error:
        raise as_error_type(error, InvalidGraph) from None
    return model


def errors(model: OnnxModel) -> Iterator[ValidationError]:
    for declared in model.body.inputs:
        try:
            if declared.name not in model.body.constants:
                _check_input(declared)
        except ValidationError as error:
            yield error
    checked_functions: set[int] = set()
    for node in model.body.nodes:
        yield from node_errors(node, checked_functions)


def _check_input(declared: Declaration) -> None:
    field = f'The input "{declared.name}"'
    if "map" in declared.containers or to_dtype(declared.element_type, field) in NARROW_TYPES:
        expected = "a tensor with at least 8 bits to an element, or a sequence of those"
        raise ValidationError(field, verb="has type", actual=declared.type_name, expected=expected)


def node_errors(node: OnnxNode, checked_functions: set[int]) -> Iterator[ValidationError]:
    """The errors of a node, of its subgraphs, and of its function unless that has been checked."""
    inner_bodies = node.bodies
    try:
        check_node(node)
        if (function := local_function(node)) and id(function) not in checked_functions:
            checked_functions.add(id(function))
            inner_bodies = [*inner_bodies, *filter(None, [body_of(node, [])])]
    except ValidationError as error:
        yield node.with_context(error)
    for inner in (inner for body in inner_bodies for inner in body.nodes):
        yield from map(node.with_context, node_errors(inner, checked_functions))


def check_node(node: OnnxNode) -> None:
    if local_function(node):
        return
    if "." not in node.type and node.opset > (newest := onnx.defs.onnx_opset_version()):
        why = "That is the newest that the installed onnx package knows."
        raise ValidationError("The opset", actual=node.opset, expected=f"at most {newest}", why=why)
    schema = schema_of(node.type, node.opset)
    if "." not in node.type and node.opset < OLDEST_OPSET and not _is_unchanged_at_oldest_opset(node):
        why = "onnx.version_converter can upgrade the model."
        raise ValidationError("The opset", actual=node.opset, expected=f"at least {OLDEST_OPSET}", why=why)
    if schema:
        _check_against_schema(node, schema)
    if converter := converter_of(node):
        _check_against_converter(converter, len(node.inputs), tuple(node.attributes))
    elif node.type.startswith("com.microsoft.nchwc."):
        why = "ONNX Runtime saved it for one processor, at ORT_ENABLE_ALL. Use the original, or ORT_ENABLE_EXTENDED."
        raise ValidationError("The type", actual=node.type, expected="one that anydml runs", why=why)
    elif not has_standard_body(node):
        raise ValidationError(
            "The type", actual=node.type, expected="one that anydml runs", why="The manual lists them."
        )


def _is_unchanged_at_oldest_opset(node: OnnxNode) -> bool:
    schema = schema_of(node.type, OLDEST_OPSET)
    return schema is not None and schema.since_version <= node.opset


def _check_against_schema(node: OnnxNode, schema: onnx.defs.OpSchema) -> None:
    declared = schema.attributes
    for name, value in node.attributes.items():
        if name not in declared:
            raise _unknown_attribute(name, list(declared))
        if not _has_type(value, declared[name].type):
            raise ValidationError(name, actual=repr(value), expected=f"one of {declared[name].type}")
    if missing := [name for name, entry in declared.items() if entry.required and name not in node.attributes]:
        raise ValidationError(missing[0], actual="absent", expected="a value")
    counts = {
        "inputs": (len(node.inputs), schema.min_input, schema.max_input),
        "outputs": (len(node.outputs), schema.min_output, schema.max_output),
    }
    for side, (count, least, most) in counts.items():
        if not least <= count <= most:
            expected = f"at least {least}" if count < least else f"at most {most}"
            raise ValidationError(f"The count of {side}", actual=count, expected=expected)
    for name, formal in zip(node.inputs, schema.inputs, strict=False):
        if not name and formal.option == onnx.defs.OpSchema.FormalParameterOption.Single:
            raise ValidationError(f"The input {formal.name}", actual="absent", expected="a value")


def _has_type(value: Any, kind: Any) -> bool:
    if kind in _ITEM_TYPES:
        return isinstance(value, tuple) and all(isinstance(item, _ITEM_TYPES[kind]) for item in value)
    return isinstance(value, _PYTHON_TYPES.get(kind, object))


@functools.lru_cache(maxsize=1024)  # A model has few kinds of node, and binding a signature is slow.
def _check_against_converter(converter: Converter, input_count: int, attributes: tuple[str, ...]) -> None:
    parameters = converter.signature.parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    honored = [name for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY and name != "node"]
    for name in attributes:
        if name == "node" or (name not in parameters and not takes_any):
            raise _unknown_attribute(name, honored)
    try:
        keywords = (*attributes, "node") if converter.takes_node else attributes
        converter.signature.bind(*range(input_count), **dict.fromkeys(keywords))
    except TypeError as error:
        actual = f"{input_count} inputs and the attributes {list(attributes)}"
        raise ValidationError(
            "The node", verb="has", actual=actual, expected="those that its type takes", why=f"{error}."
        ) from None


def _unknown_attribute(name: str, known: list[str]) -> ValidationError:
    expected = f"one of {', '.join(sorted(known))}" if known else "none"
    return ValidationError("An attribute", actual=name, expected=expected, why="An attribute is never ignored.")
