"""Makes `import onnxruntime` give anydml's interface."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.onnx import errors

_ORIGIN = "anydml.onnx"
_RAISED = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.InvalidProtobuf, errors.NoSuchFile)
_NEVER_RAISED = ("EPFail", "EngineError", "ModelLoaded", "NoModel", "NotFound", "NotImplemented", "RuntimeException")
_SUBMODULES = ("_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection")  # those of `capi`


def install() -> None:
    """From here on, `import onnxruntime` gives anydml's. A module that has imported the real one keeps that."""
    if getattr(getattr(sys.modules.get("onnxruntime"), "__spec__", None), "origin", None) == _ORIGIN:
        return
    package = sys.modules[_ORIGIN]
    public = {name: getattr(package, name) for name in package.__all__ if name not in ("install", "load")}
    inner = public | {kind.__name__: kind for kind in _RAISED} | {"Session": package.InferenceSession}
    inner |= {name: type(name, (ValidationError,), {}) for name in _NEVER_RAISED}
    for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
        del sys.modules[name]
    submodules = {name: _add_module(f"onnxruntime.capi.{name}", inner) for name in _SUBMODULES}
    _add_module("onnxruntime", public | {"capi": _add_module("onnxruntime.capi", submodules)})


def _add_module(name: str, contents: Mapping[str, Any]) -> ModuleType:
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, None, origin=_ORIGIN, is_package=True)
    )
    vars(module).update(contents)
    sys.modules[name] = module
    return module
