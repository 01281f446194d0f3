"""Adds ONNX dispatchables and their dispatches to a model. The onnx package is imported only if there is one."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from anydml.core.exceptions import ValidationError
from anydml.dxdispatch.model import Command, Model, OnnxBinding, OnnxDispatch
from anydml.dxdispatch.onnx_settings import OnnxSettings
from anydml.dxdispatch.report import Report
from anydml.schema.json.json_values import Object

ONNX_KEYS = (
    *("type", "sourcePath", "freeDimensionNameOverrides", "freeDimensionDenotationOverrides"),
    *("sessionOptionsConfigEntries", "graphOptimizationLevel", "loggingLevel"),
)


class OnnxDispatchBuilder:
    """With `checks_conversion`, each dispatch's nodes are also checked, by converting them at the dispatch's shapes."""

    def __init__(
        self, model: Model, report: Report, settings: OnnxSettings, *, checks_conversion: bool, has_feature_level: bool
    ) -> None:
        self._model = model
        self._report = report
        self._settings = settings
        self._checks_conversion = checks_conversion
        self._has_feature_level = has_feature_level

    def read_alone(self, file: Path) -> None:
        """As in DxDispatch, an ONNX file stands for a model that dispatches it once, with nothing bound."""
        self.read_dispatchable(file.name, file, source={}, path="")
        if file.name in self._model.onnx_dispatchables:
            text = json.dumps({"type": "dispatch", "dispatchable": file.name}, separators=(",", ":"))
            dispatch = replace(self.bind(file.name, given={}, path=""), shows_results=True)
            self._model.commands.append(Command(dispatch, path="", text=text))

    def read_dispatchable(self, name: str, file: Path, source: Object, path: str) -> None:
        if self._has_feature_level:
            self._report.add("error", path, "An ONNX model has no feature level, so --dml_feature_level cannot hold.")
        try:
            from anydml.dxdispatch.onnx_reader import read_dispatchable

            self._model.onnx_dispatchables[name] = read_dispatchable(file, source, self._settings, self._report, path)
        except (ImportError, ValidationError) as error:
            self._report.add("error", path, str(error))

    def bind(self, name: str, given: Mapping[str, OnnxBinding], path: str) -> OnnxDispatch:
        from anydml.dxdispatch.onnx_reader import bind, check_conversion

        dispatchable = self._model.onnx_dispatchables[name]
        dispatch, errors = bind(name, dispatchable, given, self._settings)
        for error in errors:
            self._report.add("error", path, str(error))
        if self._checks_conversion:
            check_conversion(dispatchable, dispatch, self._report, path)
        return dispatch

    def check_settings(self) -> None:
        """Reports each name on the command line that no ONNX dispatchable has."""
        dispatchables = self._model.onnx_dispatchables.values()
        inputs = [name for found in dispatchables for name in found.inputs]
        outputs = [name for found in dispatchables for name in found.outputs]
        shaped = self._settings.shapes if dispatchables else ()  # DxDispatch's -b is ignored by other models
        for name in (*self._settings.values, *(name for name in shaped if name not in outputs)):
            if name not in inputs:
                error = ValidationError(
                    f'The name "{name}"', actual="no input of an ONNX model", expected=f"one of {inputs}"
                )
                self._report.add("error", "", str(error))
