"""DirectML's operator descriptions, compiled to native kernels without Windows or Direct3D 12."""

from typing import TYPE_CHECKING

from anydml import ops
from anydml.core.enums import (
    AxisDirection,
    ConvolutionDirection,
    ConvolutionMode,
    DepthSpaceOrder,
    ExecutionFlags,
    InterpolationMode,
    IsInfinityMode,
    MatrixTransform,
    MultiheadAttentionMaskType,
    PaddingMode,
    QuantizationType,
    RandomGeneratorType,
    RecurrentNetworkDirection,
    ReduceFunction,
    RoundingMode,
    TensorDataType,
    TensorFlags,
)
from anydml.core.exceptions import ValidationError
from anydml.core.lazy import lazy_attributes
from anydml.core.tensor import TensorDesc
from anydml.pickles.version1 import install_import_hook
from anydml.schema.catalogue import DECLARATIONS

install_import_hook()

__version__ = "0.1.0"

__all__ = [
    "AxisDirection",
    "CompiledOperator",
    "ConvolutionDirection",
    "ConvolutionMode",
    "DepthSpaceOrder",
    "Device",
    "ExecutionFlags",
    "Expression",
    "Graph",
    "InterpolationMode",
    "IsInfinityMode",
    "KernelProfile",
    "MatrixTransform",
    "MultiheadAttentionMaskType",
    "PaddingMode",
    "Profile",
    "QuantizationType",
    "RandomGeneratorType",
    "RecurrentNetworkDirection",
    "ReduceFunction",
    "RoundingMode",
    "ScaleBias",
    "Size2D",
    "TensorDataType",
    "TensorDesc",
    "TensorFlags",
    "ValidationError",
    "__version__",
    "abi",
    "export",
    "from_json",
    "gru_weights_from_torch",
    "ops",
]

if TYPE_CHECKING:
    from anydml import abi, functions
    from anydml.aot import export
    from anydml.backends.profile import KernelProfile, Profile
    from anydml.functions import *  # noqa: F403  (one function for each operator)
    from anydml.graphs.builder import Graph
    from anydml.graphs.expression import Expression
    from anydml.runtime.compiled_operator import CompiledOperator
    from anydml.runtime.device import Device
    from anydml.runtime.weights import gru_weights_from_torch
    from anydml.schema.fields import ScaleBias, Size2D
    from anydml.schema.json.descriptions import from_json

    __all__ += functions.__all__  # type: ignore[has-type]
else:
    _FUNCTIONS = [name.lower() for name in DECLARATIONS]
    __all__ += _FUNCTIONS
    __getattr__, __dir__ = lazy_attributes(
        globals(),
        {
            "abi": "anydml.abi",
            "functions": "anydml.functions",
            **dict.fromkeys(_FUNCTIONS, "anydml.functions"),
            "KernelProfile": "anydml.backends.profile",
            "Profile": "anydml.backends.profile",
            "ScaleBias": "anydml.schema.fields",
            "Size2D": "anydml.schema.fields",
            "export": "anydml.aot",
            "from_json": "anydml.schema.json.descriptions",
            "CompiledOperator": "anydml.runtime.compiled_operator",
            "Device": "anydml.runtime.device",
            "Expression": "anydml.graphs.expression",
            "Graph": "anydml.graphs.builder",
            "gru_weights_from_torch": "anydml.runtime.weights",
        },
    )
