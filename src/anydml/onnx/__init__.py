"""Runs ONNX models, through ONNX Runtime's interface or as anydml's graphs. It needs the `onnx` package alone."""

import importlib.util

if not importlib.util.find_spec("onnx"):
    raise ModuleNotFoundError("ONNX models need the onnx package: pip install 'anydml[onnx]'", name="onnx")

from anydml.onnx.evaluation.single_graph import load
from anydml.onnx.interface.binding import IOBinding
from anydml.onnx.interface.environment import (
    __version__,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from anydml.onnx.interface.metadata import ModelMetadata, NodeArg
from anydml.onnx.interface.module_aliases import install
from anydml.onnx.interface.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from anydml.onnx.interface.providers import get_all_providers, get_available_providers, get_device
from anydml.onnx.interface.session import InferenceSession
from anydml.onnx.interface.values import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "load",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
