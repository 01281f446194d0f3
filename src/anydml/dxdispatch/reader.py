"""Reads a model file and applies every rule that needs no memory, so that all faults are found in one go."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from anydml.core.enums import ExecutionFlags
from anydml.core.exceptions import ValidationError
from anydml.dxdispatch import images
from anydml.dxdispatch.bindings import Binding, Bindings, check_constants, check_dispatch
from anydml.dxdispatch.document import by_name, read_document
from anydml.dxdispatch.model import Command, Dispatch, Dispatchable, Model, OnnxBinding, OnnxDispatch, Print, WriteFile
from anydml.dxdispatch.onnx_builder import ONNX_KEYS, OnnxDispatchBuilder
from anydml.dxdispatch.onnx_settings import ONNX_SUFFIXES, OnnxSettings
from anydml.dxdispatch.output import written_shape
from anydml.dxdispatch.paths import find_file, read_path
from anydml.dxdispatch.report import Report, join
from anydml.dxdispatch.resources import (
    IMAGE_KEYS,
    RESOURCE_KEYS,
    Resource,
    element_type,
    names_image,
    read_resource,
    refuse_archive,
)
from anydml.dxdispatch.serialized_graph import SerializedGraph, read_graph
from anydml.schema import validation
from anydml.schema.feature_levels import FeatureLevel, feature_level, show_level
from anydml.schema.json import json_values as values
from anydml.schema.json.descriptions import ParsedDescription, fields_key
from anydml.schema.json.json_values import Object, optional, required, show
from anydml.schema.operator import Operator

Description = Operator | SerializedGraph

_DISPATCHABLE_KEYS = ("type", "Type", "desc", "Desc", "executionFlags", "dmlCompileType", "bindings")
_GRAPH_KEYS = ("type", "sourcePath", "executionFlags", "bindings")
_COMPILE_TYPES = ("DmlCompileOp", "DmlCompileGraph")
_BINDING_KEYS = ("name", "elementOffset", "elementSizeInBytes", "elementCount", "format", "shape", "counter")
_COMMAND_KEYS = ("type", "dispatchable", "bindings", "resource", "verbose", "targetPath", "dimensions")


def read_model(
    report: Report,
    input_folder: Path | None,
    strict: bool,
    level: FeatureLevel | None,
    onnx: OnnxSettings | None = None,
) -> Model:
    """Reads the report's file. `strict` applies DirectML's own rules, and `level` refuses later operators."""
    reader = _ModelReader(
        report, input_folder or report.file.parent, strict=strict, level=level, onnx=onnx or OnnxSettings()
    )
    if report.file.suffix.lower() in ONNX_SUFFIXES:
        reader.onnx.read_alone(report.file)
    elif (root := read_document(report)) is not None:
        reader.read(root)
    if not report.error_count:
        reader.onnx.check_settings()
    return reader.model


class _ModelReader:
    def __init__(
        self, report: Report, input_folder: Path, strict: bool, level: FeatureLevel | None, onnx: OnnxSettings
    ) -> None:
        self.model = Model()
        self.onnx = OnnxDispatchBuilder(
            self.model, report, onnx, checks_conversion=strict, has_feature_level=level is not None
        )
        self._report = report
        self._input_folder = input_folder
        self._strict = strict
        self._level = level
        # Everything that the file declares. An entry that the model lacks has had its error, and gets no second one.
        self._resources: dict[str, Any] = {}
        self._dispatchables: dict[str, Any] = {}
        self._deferred: set[str] = set()
        self._filled: set[str] = set()  # the deferred resources that the commands read so far have filled

    def read(self, root: Object) -> None:
        with self._report.at(""):
            self._resources = by_name(required(root, "resources", values.read_object))
        with self._report.at(""):
            self._dispatchables = by_name(required(root, "dispatchables", values.read_object))
        with self._report.at(""):
            commands = required(root, "commands", values.read_array)
        if self._report.error_count:
            return
        for name, source in self._resources.items():
            with self._report.at("resources"):
                self._read_resource(name, values.read_object(source, name))
        for name, source in self._dispatchables.items():
            with self._report.at("dispatchables"):
                self._read_dispatchable(name, values.read_object(source, name))
        for number, source in enumerate(commands):
            path = f"commands[{number}]"
            with self._report.at(""):
                self._read_command(path, values.read_object(source, path))

    def _read_resource(self, name: str, source: Object) -> None:
        path = f"resources.{name}"
        self._report.warn_of_typos(path, source, RESOURCE_KEYS)
        with self._report.at(path):
            resource = read_resource(source, self._input_folder)
            if resource is None:
                self._deferred.add(name)
                return
            self.model.resources[name] = resource
            for key in IMAGE_KEYS:
                if key in source and not names_image(source):
                    self._report.add("warning", f"{path}.{key}", f"{key} is ignored, since sourcePath names no image.")
            if resource.offset:
                warning = f"The values start at byte {resource.offset}. DxDispatch itself loads them at byte 0."
                self._report.add("warning", f"{path}.initialValuesOffsetInBytes", warning)

    def _read_dispatchable(self, name: str, source: Object) -> None:
        path = f"dispatchables.{name}"
        flags = ExecutionFlags.NONE
        constants = None
        kind = source.get("type")
        if isinstance(kind, str) and kind.lower() == "hlsl":
            why = "HLSL dispatchables need a shader compiler and Direct3D 12."
            expected = "a DirectML operator, a graph or an ONNX model"
            self._report.refuse(path, ValidationError("type", actual=show(kind), expected=expected, why=why))
            return
        if _is_onnx(source):
            self._report.warn_of_typos(path, source, ONNX_KEYS)
            with self._report.at(path):
                file = find_file(required(source, "sourcePath", read_path), self._input_folder)
                self.onnx.read_dispatchable(name, file, source, path)
            return
        is_graph = isinstance(kind, str) and kind.lower() == "dmlserializedgraph"
        desc = self._read_graph(path, source) if is_graph else self._read_operator(name, source)
        if desc and self._level and feature_level(desc) > self._level:
            actual = show_level(feature_level(desc))
            expected = f"at most {show_level(self._level)}"
            error = ValidationError(
                "type", verb="needs feature level", actual=actual, expected=expected, operator=desc.type_name
            )
            self._report.refuse(path, error, name)
        with self._report.at(path):
            flags = optional(source, "executionFlags", values.flags_of(ExecutionFlags), flags)
        with self._report.at(path):
            compile_type = optional(source, "dmlCompileType", values.read_string, _COMPILE_TYPES[0])
            if compile_type.lower() not in map(str.lower, _COMPILE_TYPES):
                raise ValidationError("dmlCompileType", actual=show(compile_type), expected=" or ".join(_COMPILE_TYPES))
        with self._report.at(path):
            constants = self._read_bindings(path, optional(source, "bindings", values.read_object, {}), desc)
        if desc and constants is not None:
            self._refuse_bindings(path, name, desc, check_constants(desc, constants, self._strict))
            self.model.dispatchables[name] = Dispatchable(desc, join(path, fields_key(source)), flags, constants)

    def _read_operator(self, name: str, source: Object) -> Operator | None:
        path = f"dispatchables.{name}"
        reading = ParsedDescription(source, _DISPATCHABLE_KEYS)
        if fields_key(source):
            self._report.warn_of_typos(path, source, _DISPATCHABLE_KEYS)
        desc = reading.desc
        desc_path = join(path, fields_key(source))
        for field, warning in reading.warnings:
            self._report.add("warning", join(desc_path, field), f"{field} {warning}")
        errors = reading.errors if desc is None else validation.errors(desc, self._strict)
        for error in errors:
            self._report.refuse(path if error.field.lower() in ("type", "desc") else desc_path, error, name)
        if desc and not errors:
            for warning in desc.warnings():
                self._report.add("warning", desc_path, warning)
        return desc

    def _read_graph(self, path: str, source: Object) -> SerializedGraph | None:
        """Errors and warnings about the graph's file are located at its sourcePath, and name their node."""
        self._report.warn_of_typos(path, source, _GRAPH_KEYS)
        location = f"{path}.sourcePath"
        try:
            graph = read_graph(find_file(required(source, "sourcePath", read_path), self._input_folder))
        except ValidationError as error:
            self._report.add("error", location, str(error))
            return None
        errors = list(graph.errors(self._strict))
        for node_error in errors:
            self._report.add("error", location, str(node_error))
        for node in () if errors else graph.nodes:
            for warning in node.desc.warnings():
                self._report.add("warning", location, f'"{node.label}": {warning}')
        return graph

    def _read_bindings(self, path: str, source: Object, desc: Description | None) -> Bindings:
        bindings: dict[str, Binding | None] = {}
        for field, value in by_name(source).items():
            is_list = desc is not None and field in desc.list_names()
            names = [f"{field}[{i}]" for i in range(len(getattr(desc, field)))] if is_list else [field]
            bindings |= dict.fromkeys(names)
            items = value if isinstance(value, list) else [value]
            if desc and len(items) != len(names):
                expected = f"{len(names)}, one for each tensor" if is_list else "one"
                count = "1 resource" if len(items) == 1 else f"{len(items)} resources"
                self._report.refuse(
                    f"{path}.bindings", ValidationError(field, verb="is bound to", actual=count, expected=expected)
                )
                continue
            for name, item in zip(itertools.cycle(names), items):  # an unreadable operator may take any number
                with self._report.at(f"{path}.bindings"):
                    bindings[name] = self._read_binding(f"{path}.bindings.{name}", item, name)
        return bindings

    def _read_binding(self, path: str, value: Any, field: str) -> Binding | None:
        if not isinstance(value, dict):
            resource = self._find_resource(value, field)
            return Binding(value, 0, resource.size, resource.only_as) if resource else None
        self._report.warn_of_typos(path, value, _BINDING_KEYS)
        with self._report.at(path):
            resource = required(value, "name", self._find_resource)
            element_offset = optional(value, "elementOffset", values.read_integer, 0)
            element_size = optional(value, "elementSizeInBytes", values.read_integer, 0)
            if resource is None:
                return None
            if element_offset and not element_size:
                element_size = element_type(resource, "name", "elementOffset needs elementSizeInBytes here.").itemsize
            offset = element_offset * element_size
            return Binding(value["name"], offset, max(resource.size - offset, 0), resource.only_as)
        return None

    def _refuse_bindings(self, path: str, name: str, desc: Description, errors: Iterable[ValidationError]) -> None:
        for error in errors:
            self._report.refuse(f"{path}.bindings", error.within(desc.type_name), name)

    def _find_resource(self, value: object, field: str) -> Resource | None:
        name = _declared_name(value, field, self._resources, "resource")
        if name in self._deferred:
            why = "Only an ONNX dispatchable can give it values, for later ones and for print and writeFile."
            raise ValidationError(
                field, verb="is the deferred resource", actual=show(name), expected="one with initial values", why=why
            )
        return self.model.resources.get(name)

    def _read_command(self, path: str, source: Object) -> None:
        self._report.warn_of_typos(path, source, _COMMAND_KEYS)
        action: Dispatch | OnnxDispatch | Print | WriteFile
        with self._report.at(path):
            kind = required(source, "type", values.read_string)
            match kind.lower():
                case "dispatch":
                    action = self._read_dispatch(path, source)
                case "print":
                    action = self._read_print(source)
                case "writefile":
                    action = self._read_write_file(source)
                case _:
                    raise ValidationError("type", actual=show(kind), expected="dispatch, print or writeFile")
            text = json.dumps(source, separators=(",", ":"), ensure_ascii=False)
            self.model.commands.append(Command(action, path, text))

    def _read_dispatch(self, path: str, source: Object) -> Dispatch | OnnxDispatch:
        given = required(source, "dispatchable", values.read_string)
        name = _declared_name(given, "dispatchable", self._dispatchables, "dispatchable")
        found = self.model.dispatchables.get(name)
        listed = required(source, "bindings", values.read_object)
        if _is_onnx(self._dispatchables[name]):
            return self._read_onnx_dispatch(path, name, listed)
        bindings = self._read_bindings(path, listed, found.desc if found else None)
        if found:
            errors = check_dispatch(found.desc, found.constants, bindings, self._strict)
            self._refuse_bindings(path, name, found.desc, errors)
        return Dispatch(name, bindings)

    def _read_onnx_dispatch(self, path: str, name: str, listed: Object) -> OnnxDispatch:
        given = {}
        errors_before = self._report.error_count
        found = self.model.onnx_dispatchables.get(name)
        for field, value in by_name(listed).items():
            with self._report.at(f"{path}.bindings"):
                is_input = found is not None and field in found.inputs
                given[field] = self._read_onnx_binding(f"{path}.bindings.{field}", value, field, is_input)
        self._filled.update(binding.target for binding in given.values() if isinstance(binding.target, str))
        if not found or self._report.error_count > errors_before:
            return OnnxDispatch(name, {}, {})
        return self.onnx.bind(name, given, f"{path}.bindings")

    def _read_onnx_binding(self, path: str, value: Any, field: str, is_input: bool) -> OnnxBinding:
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        source = value if isinstance(value, dict) else {"name": value}
        shape = None
        with self._report.at(path):
            shape = tuple(optional(source, "shape", values.array_of(values.read_integer), ())) or None
        name = source.get("name")
        if isinstance(name, str) and name in (self._filled if is_input else self._deferred):
            return OnnxBinding(name, shape)
        return OnnxBinding(self._read_binding(path, value, field), shape)

    def _find_readable(self, value: object, field: str) -> Resource | None:
        """Returns None for a deferred resource that has been filled, since it is known only once the model runs."""
        # After a fault in a model with ONNX dispatchables, it is unknown which of them would have been filled.
        is_in_doubt = self._report.error_count and any(map(_is_onnx, self._dispatchables.values()))
        filled = self._deferred if is_in_doubt else self._filled
        return None if isinstance(value, str) and value in filled else self._find_resource(value, field)

    def _read_print(self, source: Object) -> Print:
        if resource := required(source, "resource", self._find_readable):
            element_type(resource, "resource", "A mixed list cannot be printed.")
        return Print(source["resource"], optional(source, "verbose", values.read_bool, False))

    def _read_write_file(self, source: Object) -> WriteFile:
        resource = required(source, "resource", self._find_readable)
        target = required(source, "targetPath", read_path)
        dimensions = optional(source, "dimensions", values.array_of(values.read_integer), ())
        refuse_archive(target, "targetPath")
        if images.is_image(target):
            images.require_supported(target, "targetPath")
        action = WriteFile(source["resource"], target, tuple(dimensions))
        if resource:
            written_shape(resource, action)
        return action


def _is_onnx(source: object) -> bool:
    return isinstance(source, dict) and str(source.get("type")).lower() == "onnx"


def _declared_name(value: object, field: str, declared: Object, noun: str) -> str:
    name = values.read_string(value, field)
    if name not in declared:
        raise ValidationError(
            field, actual=show(name), expected=f"the name of a {noun}", why=values.suggestion(name, declared)
        )
    return name
