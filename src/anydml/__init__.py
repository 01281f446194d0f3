"""DirectML's operator descriptions, compiled to native kernels without Windows or Direct3D 12."""

from anydml import abi, functions, ops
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
from anydml.core.tensor import TensorDesc
from anydml.functions import *  # noqa: F403  (one function for each operator)
from anydml.ops.fields import ScaleBias, Size2D
from anydml.ops.json_form import from_json
from anydml.runtime.compiled import CompiledOperator
from anydml.runtime.device import Device
from anydml.weights import gru_weights_from_torch

__version__ = "0.1.0"

__all__ = [
    "AxisDirection",
    "CompiledOperator",
    "ConvolutionDirection",
    "ConvolutionMode",
    "DepthSpaceOrder",
    "Device",
    "ExecutionFlags",
    "InterpolationMode",
    "IsInfinityMode",
    "MatrixTransform",
    "MultiheadAttentionMaskType",
    "PaddingMode",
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
__all__ += functions.__all__
