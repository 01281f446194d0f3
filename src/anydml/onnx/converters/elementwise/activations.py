"""Activation functions, ONNX's own and com.microsoft's."""

import math

from anydml import functions as dml
from anydml.ir.expr import FLOAT64
from anydml.onnx.converters.composition import require_one_of, split, where
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, elementwise


@converts("Relu")
def relu(x: Tensor) -> Tensor:
    return elementwise(dml.activation_relu, x) if x.is_float else where(x < 0, 0, x)


@converts("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return elementwise(dml.activation_leaky_relu, x, alpha=alpha)


@converts("PRelu")
def parameterized_relu(x: Tensor, slope: Tensor) -> Tensor:
    slope = slope.broadcast_to(x.shape)
    return elementwise(dml.activation_parameterized_relu, x, slope) if x.is_float else where(x < 0, x * slope, x)


@converts("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elementwise(dml.activation_thresholded_relu, x, alpha=alpha)


@converts("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elementwise(dml.activation_elu, x, alpha=alpha)


@converts("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elementwise(dml.activation_celu, x, alpha=alpha)


@converts("Selu")
def selu(x: Tensor, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875) -> Tensor:
    return elementwise(dml.activation_scaled_elu, x, alpha=alpha, gamma=gamma)


@converts("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return elementwise(dml.activation_sigmoid, x)


@converts("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return elementwise(dml.activation_hard_sigmoid, x, alpha=alpha, beta=beta)


@converts("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return elementwise(dml.activation_hard_swish, x)


@converts("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elementwise(dml.activation_swish, x, sigmoid_input_scale=alpha)


@converts("com.microsoft.QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return swish(x, alpha=alpha)


@converts("Softplus")
def softplus(x: Tensor) -> Tensor:
    return elementwise(dml.activation_softplus, x)


@converts("ParametricSoftplus")
def parametric_softplus(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return (softplus(x.widened() * beta) * alpha).astype(x.dtype)


@converts("Softsign")
def softsign(x: Tensor) -> Tensor:
    return elementwise(dml.activation_softsign, x)


@converts("ScaledTanh")
def scaled_tanh(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return elementwise(dml.activation_scaled_tanh, x, alpha=alpha, beta=beta)


@converts("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    floats = x if x.is_float else x.astype(FLOAT64)
    return elementwise(dml.activation_shrink, floats, bias=bias, threshold=lambd).astype(x.dtype)


@converts("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    require_one_of("approximate", approximate, "none", "tanh")
    return fast_gelu(x) if approximate == "tanh" else exact_gelu(x)


@converts("com.microsoft.Gelu")
def exact_gelu(x: Tensor) -> Tensor:
    return elementwise(dml.activation_gelu, x)


@converts("com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return exact_gelu(_biased(x, bias)).astype(x.dtype)


@converts("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    """The approximation by tanh, with (1 + tanh(u)) / 2 written as sigmoid(2 u), which does not cancel."""
    wide = _biased(x, bias)
    gain = 2 * math.sqrt(2 / math.pi)
    return (wide * sigmoid(wide * (gain + 0.044715 * gain * (wide * wide)))).astype(x.dtype)


@converts("com.microsoft.BiasSplitGelu")
def bias_split_gelu(x: Tensor, bias: Tensor) -> Tensor:
    values, gates = split(_biased(x, bias), [x.shape[-1] // 2] * 2, axis=-1)
    return (values * exact_gelu(gates)).astype(x.dtype)


@converts("com.microsoft.BiasAdd")
def bias_add(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return (_biased(x, bias) + skip.widened()).astype(x.dtype)


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x.widened()
    require_one_type(x, bias)
    return x.widened() + bias.widened()
