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
from anydml.core.errors import ValidationError
from anydml.core.lazy import lazy_attributes
from anydml.core.tensor import TensorDesc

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
    "from_json",
    "gru_weights_from_torch",
    "ops",
]

if TYPE_CHECKING:
    from anydml import abi, functions
    from anydml.functions import *  # noqa: F403  (one function for each operator)
    from anydml.ir.profile import KernelProfile, Profile
    from anydml.ops.fields import ScaleBias, Size2D
    from anydml.ops.json_form import from_json
    from anydml.runtime.compiled import CompiledOperator
    from anydml.runtime.device import Device
    from anydml.runtime.expression import Expression
    from anydml.runtime.graph import Graph
    from anydml.weights import gru_weights_from_torch

    __all__ += functions.__all__  # type: ignore[has-type]
else:
    _FUNCTIONS = [name.lower() for name in ops.PLACES]
    __all__ += _FUNCTIONS
    __getattr__, __dir__ = lazy_attributes(
        globals(),
        {
            "abi": "anydml.abi",
            "functions": "anydml.functions",
            **dict.fromkeys(_FUNCTIONS, "anydml.functions"),
            "KernelProfile": "anydml.ir.profile",
            "Profile": "anydml.ir.profile",
            "ScaleBias": "anydml.ops.fields",
            "Size2D": "anydml.ops.fields",
            "from_json": "anydml.ops.json_form",
            "CompiledOperator": "anydml.runtime.compiled",
            "Device": "anydml.runtime.device",
            "Expression": "anydml.runtime.expression",
            "Graph": "anydml.runtime.graph",
            "gru_weights_from_torch": "anydml.weights",
        },
    )
