"""The interface of Microsoft's PyDirectML, over anydml's graphs.

Write `import anydml.pydirectml as dml`, or run a script as it is with `python -m anydml.pydirectml SCRIPT`.
"""

from typing import TYPE_CHECKING, Any

from anydml.core.enums import (
    ConvolutionDirection,
    ConvolutionMode,
    ExecutionFlags,
    InterpolationMode,
    MatrixTransform,
    PaddingMode,
    RecurrentNetworkDirection,
    TensorFlags,
)
from anydml.pydirectml.enums import MEMBERS as _MEMBERS
from anydml.pydirectml.enums import OperatorType, OutputOptions, TensorDataType
from anydml.pydirectml.expressions import Expression, FusedActivation, GRUOutputs, MaxPoolingOutputs, Size2D
from anydml.pydirectml.functions import (
    activation_identity,
    activation_linear,
    activation_relu,
    activation_sigmoid,
    activation_soft_max,
    activation_tanh,
    add,
    average_pooling,
    batch_normalization,
    convolution,
    divide,
    gather,
    gemm,
    gru,
    join,
    local_response_normalization,
    max_pooling,
    mean_variance_normalization,
    multiply,
    padding,
    reinterpret,
    slice,
    subtract,
    up_sample_2d,
    value_scale_2d,
)
from anydml.pydirectml.models import Binding, Device, GraphBuilder, Model, input_tensor
from anydml.pydirectml.tensors import Dimensions, TensorData, TensorDesc, TensorPolicy

globals().update(_MEMBERS)

__all__ = [
    "Binding",
    "ConvolutionDirection",
    "ConvolutionMode",
    "Device",
    "Dimensions",
    "ExecutionFlags",
    "Expression",
    "FusedActivation",
    "GRUOutputs",
    "GraphBuilder",
    "InterpolationMode",
    "MatrixTransform",
    "MaxPoolingOutputs",
    "Model",
    "OperatorType",
    "OutputOptions",
    "PaddingMode",
    "RecurrentNetworkDirection",
    "Size2D",
    "TensorData",
    "TensorDataType",
    "TensorDesc",
    "TensorFlags",
    "TensorPolicy",
    "activation_identity",
    "activation_linear",
    "activation_relu",
    "activation_sigmoid",
    "activation_soft_max",
    "activation_tanh",
    "add",
    "average_pooling",
    "batch_normalization",
    "convolution",
    "divide",
    "gather",
    "gemm",
    "gru",
    "input_tensor",
    "join",
    "local_response_normalization",
    "max_pooling",
    "mean_variance_normalization",
    "multiply",
    "padding",
    "reinterpret",
    "slice",
    "subtract",
    "up_sample_2d",
    "value_scale_2d",
]
__all__ += sorted(_MEMBERS)

if TYPE_CHECKING:  # the enums' members are names here too

    def __getattr__(name: str) -> Any: ...
