"""One function for each operator. Generated from anydml.ops by tools/generate.py."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from numpy.typing import DTypeLike

from anydml import ops
from anydml.core.enums import (
    AxisDirection,
    ConvolutionDirection,
    ConvolutionMode,
    DepthSpaceOrder,
    InterpolationMode,
    IsInfinityMode,
    MatrixTransform,
    MultiheadAttentionMaskType,
    PaddingMode,
    RandomGeneratorType,
    RecurrentNetworkDirection,
    ReduceFunction,
    RoundingMode,
    TensorDataType,
)
from anydml.runtime.eager import AnyArray, call

if TYPE_CHECKING:  # a family of operators is loaded only when one of them is used
    from anydml.ops.elementwise.activations import Activation
    from anydml.schema.operator import Operator

__all__ = [
    "activation_celu",
    "activation_elu",
    "activation_gelu",
    "activation_hard_sigmoid",
    "activation_hard_swish",
    "activation_hardmax",
    "activation_hardmax1",
    "activation_identity",
    "activation_leaky_relu",
    "activation_linear",
    "activation_log_softmax",
    "activation_log_softmax1",
    "activation_parameterized_relu",
    "activation_parametric_softplus",
    "activation_relu",
    "activation_relu_grad",
    "activation_scaled_elu",
    "activation_scaled_tanh",
    "activation_shrink",
    "activation_sigmoid",
    "activation_softmax",
    "activation_softmax1",
    "activation_softplus",
    "activation_softsign",
    "activation_swish",
    "activation_tanh",
    "activation_thresholded_relu",
    "adam_optimizer",
    "argmax",
    "argmin",
    "average_pooling",
    "average_pooling1",
    "average_pooling_grad",
    "batch_normalization",
    "batch_normalization_grad",
    "batch_normalization_training",
    "batch_normalization_training_grad",
    "cast",
    "convolution",
    "convolution_integer",
    "cumulative_product",
    "cumulative_summation",
    "depth_to_space",
    "depth_to_space1",
    "dequantize",
    "diagonal_matrix",
    "diagonal_matrix1",
    "dynamic_quantize_linear",
    "element_wise_abs",
    "element_wise_acos",
    "element_wise_acosh",
    "element_wise_add",
    "element_wise_add1",
    "element_wise_asin",
    "element_wise_asinh",
    "element_wise_atan",
    "element_wise_atan_yx",
    "element_wise_atanh",
    "element_wise_bit_and",
    "element_wise_bit_count",
    "element_wise_bit_not",
    "element_wise_bit_or",
    "element_wise_bit_shift_left",
    "element_wise_bit_shift_right",
    "element_wise_bit_xor",
    "element_wise_ceil",
    "element_wise_clip",
    "element_wise_clip1",
    "element_wise_clip_grad",
    "element_wise_clip_grad1",
    "element_wise_constant_pow",
    "element_wise_cos",
    "element_wise_cosh",
    "element_wise_dequantize_linear",
    "element_wise_difference_square",
    "element_wise_divide",
    "element_wise_erf",
    "element_wise_exp",
    "element_wise_floor",
    "element_wise_identity",
    "element_wise_if",
    "element_wise_is_infinity",
    "element_wise_is_nan",
    "element_wise_log",
    "element_wise_logical_and",
    "element_wise_logical_equals",
    "element_wise_logical_greater_than",
    "element_wise_logical_greater_than_or_equal",
    "element_wise_logical_less_than",
    "element_wise_logical_less_than_or_equal",
    "element_wise_logical_not",
    "element_wise_logical_or",
    "element_wise_logical_xor",
    "element_wise_max",
    "element_wise_mean",
    "element_wise_min",
    "element_wise_modulus_floor",
    "element_wise_modulus_truncate",
    "element_wise_multiply",
    "element_wise_negate",
    "element_wise_pow",
    "element_wise_quantize_linear",
    "element_wise_quantized_linear_add",
    "element_wise_recip",
    "element_wise_round",
    "element_wise_sign",
    "element_wise_sin",
    "element_wise_sinh",
    "element_wise_sqrt",
    "element_wise_subtract",
    "element_wise_tan",
    "element_wise_tanh",
    "element_wise_threshold",
    "fill_value_constant",
    "fill_value_sequence",
    "fold",
    "gather",
    "gather_elements",
    "gather_nd",
    "gather_nd1",
    "gemm",
    "gru",
    "join",
    "local_response_normalization",
    "local_response_normalization_grad",
    "lp_normalization",
    "lp_pooling",
    "lp_pooling1",
    "lstm",
    "matrix_multiply_integer",
    "matrix_multiply_integer_to_float",
    "max_pooling",
    "max_pooling1",
    "max_pooling2",
    "max_pooling_grad",
    "max_unpooling",
    "mean_variance_normalization",
    "mean_variance_normalization1",
    "mean_variance_normalization2",
    "multihead_attention",
    "multihead_attention1",
    "nonzero_coordinates",
    "one_hot",
    "padding",
    "padding1",
    "quantize",
    "quantized_linear_average_pooling",
    "quantized_linear_convolution",
    "quantized_linear_matrix_multiply",
    "random_generator",
    "reduce",
    "resample",
    "resample1",
    "resample2",
    "resample3",
    "resample_grad",
    "resample_grad1",
    "reverse_subsequences",
    "rnn",
    "roi_align",
    "roi_align1",
    "roi_align_grad",
    "roi_pooling",
    "scatter_elements",
    "scatter_nd",
    "slice",
    "slice1",
    "slice_grad",
    "space_to_depth",
    "space_to_depth1",
    "split",
    "tile",
    "top_k",
    "top_k1",
    "unfold",
    "upsample_2d",
    "value_scale_2d",
]


def activation_celu(input: AnyArray, *, alpha: float = 1.0, out: AnyArray | None = None) -> AnyArray:
    """Returns x where x > 0, otherwise Alpha * (exp(x / Alpha) - 1)."""
    return call(ops.ActivationCelu, (input,), out, alpha=alpha)[0]


def activation_elu(input: AnyArray, *, alpha: float = 1.0, out: AnyArray | None = None) -> AnyArray:
    """Returns x where x >= 0, otherwise Alpha * (exp(x) - 1)."""
    return call(ops.ActivationElu, (input,), out, alpha=alpha)[0]


def activation_gelu(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes x * (1 + erf(x / sqrt(2))) / 2."""
    return call(ops.ActivationGelu, (input,), out)[0]


def activation_hardmax(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns 1 at the first largest value along the last axis, and 0 elsewhere."""
    return call(ops.ActivationHardmax, (input,), out)[0]


def activation_hardmax1(
    input: AnyArray, *, axes: int | Sequence[int] | None = -1, out: AnyArray | None = None
) -> AnyArray:
    """Returns 1 at the first largest value over the Axes, and 0 elsewhere."""
    return call(ops.ActivationHardmax1, (input,), out, axes=axes)[0]


def activation_hard_sigmoid(
    input: AnyArray, *, alpha: float = 0.2, beta: float = 0.5, out: AnyArray | None = None
) -> AnyArray:
    """Computes Alpha * x + Beta, clamped to the range from 0 to 1."""
    return call(ops.ActivationHardSigmoid, (input,), out, alpha=alpha, beta=beta)[0]


def activation_hard_swish(
    input: AnyArray, *, alpha: float = 0.16666666666666666, beta: float = 0.5, out: AnyArray | None = None
) -> AnyArray:
    """Computes x * max(0, min(Alpha * x + Beta, 1))."""
    return call(ops.ActivationHardSwish, (input,), out, alpha=alpha, beta=beta)[0]


def activation_identity(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns x unchanged."""
    return call(ops.ActivationIdentity, (input,), out)[0]


def activation_leaky_relu(input: AnyArray, *, alpha: float = 0.01, out: AnyArray | None = None) -> AnyArray:
    """Returns x where x >= 0, otherwise Alpha * x."""
    return call(ops.ActivationLeakyRelu, (input,), out, alpha=alpha)[0]


def activation_linear(input: AnyArray, *, alpha: float, beta: float, out: AnyArray | None = None) -> AnyArray:
    """Computes Alpha * x + Beta."""
    return call(ops.ActivationLinear, (input,), out, alpha=alpha, beta=beta)[0]


def activation_log_softmax(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes x - ln(sum(exp(x))), with the sum along the last axis."""
    return call(ops.ActivationLogSoftmax, (input,), out)[0]


def activation_log_softmax1(
    input: AnyArray, *, axes: int | Sequence[int] | None = -1, out: AnyArray | None = None
) -> AnyArray:
    """Computes x - ln(sum(exp(x))), with the sum over the Axes."""
    return call(ops.ActivationLogSoftmax1, (input,), out, axes=axes)[0]


def activation_parameterized_relu(input: AnyArray, slope: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns x where x >= 0, otherwise slope * x."""
    return call(ops.ActivationParameterizedRelu, (input, slope), out)[0]


def activation_parametric_softplus(
    input: AnyArray, *, alpha: float, beta: float, out: AnyArray | None = None
) -> AnyArray:
    """Computes Alpha * ln(1 + exp(Beta * x))."""
    return call(ops.ActivationParametricSoftplus, (input,), out, alpha=alpha, beta=beta)[0]


def activation_relu(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes max(0, x)."""
    return call(ops.ActivationRelu, (input,), out)[0]


def activation_relu_grad(input: AnyArray, input_gradient: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes the gradient of ACTIVATION_RELU: the incoming gradient where x > 0, otherwise 0."""
    return call(ops.ActivationReluGrad, (input, input_gradient), out)[0]


def activation_scaled_elu(
    input: AnyArray,
    *,
    alpha: float = 1.6732632423543772,
    gamma: float = 1.0507009873554805,
    out: AnyArray | None = None,
) -> AnyArray:
    """Returns Gamma * x where x > 0, otherwise Gamma * Alpha * (exp(x) - 1)."""
    return call(ops.ActivationScaledElu, (input,), out, alpha=alpha, gamma=gamma)[0]


def activation_scaled_tanh(input: AnyArray, *, alpha: float, beta: float, out: AnyArray | None = None) -> AnyArray:
    """Computes Alpha * tanh(Beta * x)."""
    return call(ops.ActivationScaledTanh, (input,), out, alpha=alpha, beta=beta)[0]


def activation_shrink(
    input: AnyArray, *, bias: float = 0.0, threshold: float = 0.5, out: AnyArray | None = None
) -> AnyArray:
    """Returns x - Bias where x > Threshold, x + Bias where x < -Threshold, otherwise 0."""
    return call(ops.ActivationShrink, (input,), out, bias=bias, threshold=threshold)[0]


def activation_sigmoid(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes 1 / (1 + exp(-x))."""
    return call(ops.ActivationSigmoid, (input,), out)[0]


def activation_softmax(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes exp(x) / sum(exp(x)), with the sum along the last axis. It can be fused into GEMM."""
    return call(ops.ActivationSoftmax, (input,), out)[0]


def activation_softmax1(
    input: AnyArray, *, axes: int | Sequence[int] | None = -1, out: AnyArray | None = None
) -> AnyArray:
    """Computes exp(x) / sum(exp(x)), with the sum over the Axes. It can be fused into GEMM."""
    return call(ops.ActivationSoftmax1, (input,), out, axes=axes)[0]


def activation_softplus(input: AnyArray, *, steepness: float = 1.0, out: AnyArray | None = None) -> AnyArray:
    """Computes ln(1 + exp(Steepness * x)) / Steepness."""
    return call(ops.ActivationSoftplus, (input,), out, steepness=steepness)[0]


def activation_softsign(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes x / (1 + |x|)."""
    return call(ops.ActivationSoftsign, (input,), out)[0]


def activation_swish(input: AnyArray, *, sigmoid_input_scale: float = 1.0, out: AnyArray | None = None) -> AnyArray:
    """Computes x * sigmoid(SigmoidInputScale * x)."""
    return call(ops.ActivationSwish, (input,), out, sigmoid_input_scale=sigmoid_input_scale)[0]


def activation_tanh(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes tanh(x)."""
    return call(ops.ActivationTanh, (input,), out)[0]


def activation_thresholded_relu(input: AnyArray, *, alpha: float = 1.0, out: AnyArray | None = None) -> AnyArray:
    """Returns x where x > Alpha, otherwise 0."""
    return call(ops.ActivationThresholdedRelu, (input,), out, alpha=alpha)[0]


class AdamOptimizerResult(NamedTuple):
    output_parameters: AnyArray
    output_first_moment: AnyArray
    output_second_moment: AnyArray


def adam_optimizer(
    input_parameters: AnyArray,
    input_first_moment: AnyArray,
    input_second_moment: AnyArray,
    gradient: AnyArray,
    training_step: AnyArray,
    *,
    learning_rate: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-08,
    out: tuple[AnyArray | None, ...] | None = None,
) -> AdamOptimizerResult:
    """Takes one step of Adam, for the gradient g and the step number t, which counts from 1.

    The moments become m = Beta1 * m + (1 - Beta1) * g and v = Beta2 * v + (1 - Beta2) * g^2. The parameters fall by
    LearningRate * sqrt(1 - Beta2^t) / (1 - Beta1^t) * m / (sqrt(v) + Epsilon). Unlike in PyTorch, Epsilon is
    added before the bias correction of v.
    """
    return AdamOptimizerResult(
        *call(
            ops.AdamOptimizer,
            (input_parameters, input_first_moment, input_second_moment, gradient, training_step),
            out,
            learning_rate=learning_rate,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
        )
    )


def argmax(
    input: AnyArray,
    *,
    axes: int | Sequence[int] | None = None,
    data_type: TensorDataType | DTypeLike = "int64",
    axis_direction: AxisDirection | str = "increasing",
    out: AnyArray | None = None,
) -> AnyArray:
    """Returns the row-major position of the largest value over the Axes. NaN counts as the largest.

    Of equal values, the first is chosen, or the last if AxisDirection is DECREASING.
    """
    return call(ops.Argmax, (input,), out, axes=axes, data_type=data_type, axis_direction=axis_direction)[0]


def argmin(
    input: AnyArray,
    *,
    axes: int | Sequence[int] | None = None,
    data_type: TensorDataType | DTypeLike = "int64",
    axis_direction: AxisDirection | str = "increasing",
    out: AnyArray | None = None,
) -> AnyArray:
    """Returns the row-major position of the smallest value over the Axes. NaN counts as the smallest.

    Of equal values, the first is chosen, or the last if AxisDirection is DECREASING.
    """
    return call(ops.Argmin, (input,), out, axes=axes, data_type=data_type, axis_direction=axis_direction)[0]


def average_pooling(
    input: AnyArray,
    *,
    window_size: int | Sequence[int],
    include_padding: bool,
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the mean of each window.

    With IncludePadding the padding counts as zeros, and otherwise it is skipped.
    """
    return call(
        ops.AveragePooling,
        (input,),
        out,
        window_size=window_size,
        include_padding=include_padding,
        strides=strides,
        start_padding=start_padding,
        end_padding=end_padding,
    )[0]


def average_pooling1(
    input: AnyArray,
    *,
    window_size: int | Sequence[int],
    include_padding: bool,
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    dilations: int | Sequence[int] = 1,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes AVERAGE_POOLING with a dilated window."""
    return call(
        ops.AveragePooling1,
        (input,),
        out,
        window_size=window_size,
        include_padding=include_padding,
        strides=strides,
        start_padding=start_padding,
        end_padding=end_padding,
        dilations=dilations,
    )[0]


def average_pooling_grad(
    input_gradient: AnyArray,
    *,
    sizes: Sequence[int],
    window_size: int | Sequence[int],
    include_padding: bool,
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the gradient of AVERAGE_POOLING with the same window. The output has the sizes of the forward input."""
    return call(
        ops.AveragePoolingGrad,
        (input_gradient,),
        out,
        sizes=sizes,
        window_size=window_size,
        include_padding=include_padding,
        strides=strides,
        start_padding=start_padding,
        end_padding=end_padding,
    )[0]


def batch_normalization(
    input: AnyArray,
    mean: AnyArray,
    variance: AnyArray,
    scale: AnyArray,
    bias: AnyArray,
    *,
    axis: int | Sequence[int] | None = None,
    spatial: bool = True,
    epsilon: float = 1e-05,
    fused_activation: Activation | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes Scale * (x - Mean) / sqrt(Variance + Epsilon) + Bias, and then applies the FusedActivation.

    Spatial has no effect.
    """
    return call(
        ops.BatchNormalization,
        (input, mean, variance, scale, bias),
        out,
        axis=axis,
        spatial=spatial,
        epsilon=epsilon,
        fused_activation=fused_activation,
    )[0]


class BatchNormalizationGradResult(NamedTuple):
    output_gradient: AnyArray
    output_scale_gradient: AnyArray
    output_bias_gradient: AnyArray


def batch_normalization_grad(
    input: AnyArray,
    input_gradient: AnyArray,
    mean: AnyArray,
    variance: AnyArray,
    scale: AnyArray,
    *,
    axis: int | Sequence[int] | None = None,
    epsilon: float = 1e-05,
    out: tuple[AnyArray | None, ...] | None = None,
) -> BatchNormalizationGradResult:
    """Computes the gradients of BATCH_NORMALIZATION for its input, Scale and Bias. Mean and Variance are constants."""
    return BatchNormalizationGradResult(
        *call(
            ops.BatchNormalizationGrad, (input, input_gradient, mean, variance, scale), out, axis=axis, epsilon=epsilon
        )
    )


class BatchNormalizationTrainingResult(NamedTuple):
    output: AnyArray
    output_mean: AnyArray
    output_variance: AnyArray


def batch_normalization_training(
    input: AnyArray,
    scale: AnyArray,
    bias: AnyArray,
    fused_add: AnyArray | None = None,
    *,
    axis: int | Sequence[int] | None = None,
    epsilon: float = 1e-05,
    fused_activation: Activation | None = None,
    out: tuple[AnyArray | None, ...] | None = None,
) -> BatchNormalizationTrainingResult:
    """Normalises the input by its own mean and variance, adds FusedAdd, and then applies the FusedActivation.

    The variance is biased: it is divided by the number of values. The mean and the variance are outputs too.
    """
    return BatchNormalizationTrainingResult(
        *call(
            ops.BatchNormalizationTraining,
            (input, scale, bias, fused_add),
            out,
            axis=axis,
            epsilon=epsilon,
            fused_activation=fused_activation,
        )
    )


class BatchNormalizationTrainingGradResult(NamedTuple):
    output_gradient: AnyArray
    output_scale_gradient: AnyArray
    output_bias_gradient: AnyArray


def batch_normalization_training_grad(
    input: AnyArray,
    input_gradient: AnyArray,
    mean: AnyArray,
    variance: AnyArray,
    scale: AnyArray,
    *,
    axis: int | Sequence[int] | None = None,
    epsilon: float = 1e-05,
    out: tuple[AnyArray | None, ...] | None = None,
) -> BatchNormalizationTrainingGradResult:
    """Computes the gradients of BATCH_NORMALIZATION_TRAINING, where Mean and Variance are those of the input."""
    return BatchNormalizationTrainingGradResult(
        *call(
            ops.BatchNormalizationTrainingGrad,
            (input, input_gradient, mean, variance, scale),
            out,
            axis=axis,
            epsilon=epsilon,
        )
    )


def cast(input: AnyArray, *, data_type: TensorDataType | str, out: AnyArray | None = None) -> AnyArray:
    """Converts x to the type of the output.

    A float result is rounded to nearest. Floats become integers by truncating and saturating, with 0 for NaN.
    Integers wrap when they are converted to a narrower type.
    """
    return call(ops.Cast, (input,), out, data_type=data_type)[0]


def convolution(
    input: AnyArray,
    filter: AnyArray,
    bias: AnyArray | None = None,
    *,
    direction: ConvolutionDirection | str = "forward",
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    group_count: int = 1,
    mode: ConvolutionMode | str = "cross_correlation",
    fused_activation: Operator | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Slides each filter over the input, adds the Bias, and applies the FusedActivation, which may also be a clip.

    The usual Mode is CROSS_CORRELATION, and CONVOLUTION flips the window. FORWARD takes a filter of sizes (output
    channels, input channels in a group, *window). BACKWARD is the transposed convolution, and takes (input channels,
    output channels in a group, *window).
    """
    return call(
        ops.Convolution,
        (input, filter, bias),
        out,
        direction=direction,
        strides=strides,
        dilations=dilations,
        start_padding=start_padding,
        end_padding=end_padding,
        output_padding=output_padding,
        group_count=group_count,
        mode=mode,
        fused_activation=fused_activation,
    )[0]


def convolution_integer(
    input: AnyArray,
    input_zero_point: AnyArray | None,
    filter: AnyArray,
    filter_zero_point: AnyArray | None = None,
    *,
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    group_count: int = 1,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the cross-correlation of Input - InputZeroPoint with Filter - FilterZeroPoint, in int32.

    The padding counts as the zero point. The filter may have a zero point for each output channel.
    """
    return call(
        ops.ConvolutionInteger,
        (input, input_zero_point, filter, filter_zero_point),
        out,
        strides=strides,
        dilations=dilations,
        start_padding=start_padding,
        end_padding=end_padding,
        group_count=group_count,
    )[0]


def cumulative_product(
    input: AnyArray,
    *,
    axis: int,
    axis_direction: AxisDirection | str = "increasing",
    has_exclusive_product: bool = False,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the running product along Axis, from its end if AxisDirection is DECREASING.

    With HasExclusiveProduct, each element is left out of its own product.
    """
    return call(
        ops.CumulativeProduct,
        (input,),
        out,
        axis=axis,
        axis_direction=axis_direction,
        has_exclusive_product=has_exclusive_product,
    )[0]


def cumulative_summation(
    input: AnyArray,
    *,
    axis: int,
    axis_direction: AxisDirection | str = "increasing",
    has_exclusive_sum: bool = False,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the running sum along Axis, from its end if AxisDirection is DECREASING.

    With HasExclusiveSum, each element is left out of its own sum.
    """
    return call(
        ops.CumulativeSummation,
        (input,),
        out,
        axis=axis,
        axis_direction=axis_direction,
        has_exclusive_sum=has_exclusive_sum,
    )[0]


def depth_to_space(input: AnyArray, *, block_size: int, out: AnyArray | None = None) -> AnyArray:
    """Spreads the channels of an NCHW tensor over squares of BlockSize pixels, in ONNX's DCR order."""
    return call(ops.DepthToSpace, (input,), out, block_size=block_size)[0]


def depth_to_space1(
    input: AnyArray, *, block_size: int, order: DepthSpaceOrder | str, out: AnyArray | None = None
) -> AnyArray:
    """Computes DEPTH_TO_SPACE in either Order. COLUMN_ROW_DEPTH is ONNX's CRD, and PyTorch's pixel_shuffle."""
    return call(ops.DepthToSpace1, (input,), out, block_size=block_size, order=order)[0]


def dequantize(input: AnyArray, quantization_tensors: Sequence[AnyArray], *, out: AnyArray | None = None) -> AnyArray:
    """Computes (x - zero point) * scale.

    QuantizationTensors holds the scale, and then any zero point. Each of their elements serves one block of x: on every
    axis, as many elements as the size of x over that of the scale. Without a zero point, it is 8 for UINT4, 128 for
    UINT8, and 0 for the signed types.
    """
    return call(ops.Dequantize, (input, quantization_tensors), out)[0]


def diagonal_matrix(
    *,
    sizes: Sequence[int],
    data_type: TensorDataType | str,
    offset: int = 0,
    value: float = 1.0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Returns matrices of zeros, with Value where column - row is Offset. For integers, Value is truncated."""
    return call(ops.DiagonalMatrix, (), out, sizes=sizes, data_type=data_type, offset=offset, value=value)[0]


def diagonal_matrix1(
    input: AnyArray | None = None,
    *,
    value: float,
    diagonal_fill_begin: int,
    diagonal_fill_end: int,
    sizes: Sequence[int] | None = None,
    data_type: TensorDataType | str | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Returns the input, or zeros, with Value where DiagonalFillBegin <= column - row < DiagonalFillEnd.

    If the end is below the beginning, Value goes everywhere but between them. Without an input, the function needs
    `sizes` and `data_type`.
    """
    return call(
        ops.DiagonalMatrix1,
        (input,),
        out,
        value=value,
        diagonal_fill_begin=diagonal_fill_begin,
        diagonal_fill_end=diagonal_fill_end,
        sizes=sizes,
        data_type=data_type,
    )[0]


class DynamicQuantizeLinearResult(NamedTuple):
    output: AnyArray
    output_scale: AnyArray
    output_zero_point: AnyArray


def dynamic_quantize_linear(
    input: AnyArray, *, data_type: TensorDataType | str = "uint8", out: tuple[AnyArray | None, ...] | None = None
) -> DynamicQuantizeLinearResult:
    """Quantises x, and returns the scale and zero point that it chose.

    They map the range of x, extended to include 0, onto the range of the output's type.
    """
    return DynamicQuantizeLinearResult(*call(ops.DynamicQuantizeLinear, (input,), out, data_type=data_type))


def element_wise_abs(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes |x|. The least value of a signed integer type stays as it is."""
    return call(ops.ElementWiseAbs, (input,), out, scale_bias=scale_bias)[0]


def element_wise_acos(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the angle from 0 to pi whose cosine is x."""
    return call(ops.ElementWiseAcos, (input,), out, scale_bias=scale_bias)[0]


def element_wise_acosh(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes ln(x + sqrt(x^2 - 1)), the inverse of cosh."""
    return call(ops.ElementWiseAcosh, (input,), out, scale_bias=scale_bias)[0]


def element_wise_add(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes a + b."""
    return call(ops.ElementWiseAdd, (a, b), out)[0]


def element_wise_add1(
    a: AnyArray, b: AnyArray, *, fused_activation: Activation | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes a + b, and then applies the FusedActivation."""
    return call(ops.ElementWiseAdd1, (a, b), out, fused_activation=fused_activation)[0]


def element_wise_asin(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the angle from -pi / 2 to pi / 2 whose sine is x."""
    return call(ops.ElementWiseAsin, (input,), out, scale_bias=scale_bias)[0]


def element_wise_asinh(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes ln(x + sqrt(x^2 + 1)), the inverse of sinh."""
    return call(ops.ElementWiseAsinh, (input,), out, scale_bias=scale_bias)[0]


def element_wise_atan(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the angle from -pi / 2 to pi / 2 whose tangent is x."""
    return call(ops.ElementWiseAtan, (input,), out, scale_bias=scale_bias)[0]


def element_wise_atanh(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes ln((1 + x) / (1 - x)) / 2, the inverse of tanh."""
    return call(ops.ElementWiseAtanh, (input,), out, scale_bias=scale_bias)[0]


def element_wise_atan_yx(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes atan2(a, b): the angle, from -pi to pi, of the point whose y is a and whose x is b."""
    return call(ops.ElementWiseAtanYx, (a, b), out)[0]


def element_wise_bit_and(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns the bits that are set in both a and b. Floats are treated as their bit patterns."""
    return call(ops.ElementWiseBitAnd, (a, b), out)[0]


def element_wise_bit_count(
    input: AnyArray, *, data_type: TensorDataType | str = "uint8", out: AnyArray | None = None
) -> AnyArray:
    """Counts the bits of x that are set. Floats are treated as their bit patterns."""
    return call(ops.ElementWiseBitCount, (input,), out, data_type=data_type)[0]


def element_wise_bit_not(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Inverts every bit of x. Floats are treated as their bit patterns."""
    return call(ops.ElementWiseBitNot, (input,), out)[0]


def element_wise_bit_or(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns the bits that are set in a or in b. Floats are treated as their bit patterns."""
    return call(ops.ElementWiseBitOr, (a, b), out)[0]


def element_wise_bit_shift_left(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Shifts a left by b bits, filling with zeros."""
    return call(ops.ElementWiseBitShiftLeft, (a, b), out)[0]


def element_wise_bit_shift_right(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Shifts a right by b bits, filling with zeros."""
    return call(ops.ElementWiseBitShiftRight, (a, b), out)[0]


def element_wise_bit_xor(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns the bits that are set in just one of a and b. Floats are treated as their bit patterns."""
    return call(ops.ElementWiseBitXor, (a, b), out)[0]


def element_wise_ceil(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Returns the least whole number that is not below x."""
    return call(ops.ElementWiseCeil, (input,), out, scale_bias=scale_bias)[0]


def element_wise_clip(
    input: AnyArray,
    *,
    min: float,
    max: float,
    scale_bias: tuple[float, float] | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes max(Min, min(x, Max)), with the bounds cast to the type of x. Min wins if it is above Max.

    It can also be the FusedActivation of a convolution or a GEMM.
    """
    return call(ops.ElementWiseClip, (input,), out, min=min, max=max, scale_bias=scale_bias)[0]


def element_wise_clip1(
    input: AnyArray,
    *,
    min: float,
    max: float,
    scale_bias: tuple[float, float] | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes max(Min, min(x, Max)), with bounds of the type of x. Min wins if it is above Max."""
    return call(ops.ElementWiseClip1, (input,), out, min=min, max=max, scale_bias=scale_bias)[0]


def element_wise_clip_grad(
    input: AnyArray, input_gradient: AnyArray, *, min: float, max: float, out: AnyArray | None = None
) -> AnyArray:
    """Computes the gradient of a clip: 0 where x is at or beyond Min or Max, otherwise the incoming gradient."""
    return call(ops.ElementWiseClipGrad, (input, input_gradient), out, min=min, max=max)[0]


def element_wise_clip_grad1(
    input: AnyArray, input_gradient: AnyArray, *, min: float, max: float, out: AnyArray | None = None
) -> AnyArray:
    """Computes the gradient of a clip: 0 where x is at or beyond Min or Max, otherwise the incoming gradient.

    The bounds have the type of x.
    """
    return call(ops.ElementWiseClipGrad1, (input, input_gradient), out, min=min, max=max)[0]


def element_wise_constant_pow(
    input: AnyArray, *, exponent: float, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Raises x to the power Exponent. A negative x needs a whole exponent, or gives NaN."""
    return call(ops.ElementWiseConstantPow, (input,), out, exponent=exponent, scale_bias=scale_bias)[0]


def element_wise_cos(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the cosine of x, in radians."""
    return call(ops.ElementWiseCos, (input,), out, scale_bias=scale_bias)[0]


def element_wise_cosh(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes (exp(x) + exp(-x)) / 2."""
    return call(ops.ElementWiseCosh, (input,), out, scale_bias=scale_bias)[0]


def element_wise_dequantize_linear(
    input: AnyArray, scale: AnyArray, zero_point: AnyArray | None = None, *, out: AnyArray | None = None
) -> AnyArray:
    """Computes (x - zero point) * scale.

    The scale and the zero point have the sizes of x: strides of 0 share them along an axis.
    """
    return call(ops.ElementWiseDequantizeLinear, (input, scale, zero_point), out)[0]


def element_wise_difference_square(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes (a - b)^2."""
    return call(ops.ElementWiseDifferenceSquare, (a, b), out)[0]


def element_wise_divide(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes a / b. A quotient of integers is truncated towards zero."""
    return call(ops.ElementWiseDivide, (a, b), out)[0]


def element_wise_erf(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
    return call(ops.ElementWiseErf, (input,), out, scale_bias=scale_bias)[0]


def element_wise_exp(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes e to the power x."""
    return call(ops.ElementWiseExp, (input,), out, scale_bias=scale_bias)[0]


def element_wise_floor(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Returns the greatest whole number that is not above x."""
    return call(ops.ElementWiseFloor, (input,), out, scale_bias=scale_bias)[0]


def element_wise_identity(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Copies x. Between tensors with different strides, that changes the layout or broadcasts."""
    return call(ops.ElementWiseIdentity, (input,), out, scale_bias=scale_bias)[0]


def element_wise_if(condition: AnyArray, a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns a where the condition is not 0, otherwise b."""
    return call(ops.ElementWiseIf, (condition, a, b), out)[0]


def element_wise_is_infinity(
    input: AnyArray, *, infinity_mode: IsInfinityMode | str = "either", out: AnyArray | None = None
) -> AnyArray:
    """Returns 1 where x is an infinity of the sign that InfinityMode names, otherwise 0."""
    return call(ops.ElementWiseIsInfinity, (input,), out, infinity_mode=infinity_mode)[0]


def element_wise_is_nan(
    input: AnyArray, *, data_type: TensorDataType | str = "uint8", out: AnyArray | None = None
) -> AnyArray:
    """Returns 1 where x is NaN, otherwise 0."""
    return call(ops.ElementWiseIsNan, (input,), out, data_type=data_type)[0]


def element_wise_log(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the natural logarithm of x: minus infinity at 0, and NaN below."""
    return call(ops.ElementWiseLog, (input,), out, scale_bias=scale_bias)[0]


def element_wise_logical_and(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns 1 where neither a nor b is 0, otherwise 0."""
    return call(ops.ElementWiseLogicalAnd, (a, b), out)[0]


def element_wise_logical_equals(
    a: AnyArray, b: AnyArray, *, data_type: TensorDataType | str = "uint8", out: AnyArray | None = None
) -> AnyArray:
    """Returns 1 where a == b, otherwise 0."""
    return call(ops.ElementWiseLogicalEquals, (a, b), out, data_type=data_type)[0]


def element_wise_logical_greater_than(
    a: AnyArray, b: AnyArray, *, data_type: TensorDataType | str = "uint8", out: AnyArray | None = None
) -> AnyArray:
    """Returns 1 where a > b, otherwise 0."""
    return call(ops.ElementWiseLogicalGreaterThan, (a, b), out, data_type=data_type)[0]


def element_wise_logical_greater_than_or_equal(
    a: AnyArray, b: AnyArray, *, data_type: TensorDataType | str = "uint8", out: AnyArray | None = None
) -> AnyArray:
    """Returns 1 where a >= b, otherwise 0."""
    return call(ops.ElementWiseLogicalGreaterThanOrEqual, (a, b), out, data_type=data_type)[0]


def element_wise_logical_less_than(
    a: AnyArray, b: AnyArray, *, data_type: TensorDataType | str = "uint8", out: AnyArray | None = None
) -> AnyArray:
    """Returns 1 where a < b, otherwise 0."""
    return call(ops.ElementWiseLogicalLessThan, (a, b), out, data_type=data_type)[0]


def element_wise_logical_less_than_or_equal(
    a: AnyArray, b: AnyArray, *, data_type: TensorDataType | str = "uint8", out: AnyArray | None = None
) -> AnyArray:
    """Returns 1 where a <= b, otherwise 0."""
    return call(ops.ElementWiseLogicalLessThanOrEqual, (a, b), out, data_type=data_type)[0]


def element_wise_logical_not(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns 1 where x is 0, otherwise 0."""
    return call(ops.ElementWiseLogicalNot, (input,), out)[0]


def element_wise_logical_or(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns 0 where both a and b are 0, otherwise 1."""
    return call(ops.ElementWiseLogicalOr, (a, b), out)[0]


def element_wise_logical_xor(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns 1 where just one of a and b is 0, otherwise 0."""
    return call(ops.ElementWiseLogicalXor, (a, b), out)[0]


def element_wise_max(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns the greater of a and b, or NaN if either is."""
    return call(ops.ElementWiseMax, (a, b), out)[0]


def element_wise_mean(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes (a + b) / 2."""
    return call(ops.ElementWiseMean, (a, b), out)[0]


def element_wise_min(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns the lesser of a and b, or NaN if either is."""
    return call(ops.ElementWiseMin, (a, b), out)[0]


def element_wise_modulus_floor(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes the remainder of a / b, with the quotient rounded down. It has the sign of b, as in Python."""
    return call(ops.ElementWiseModulusFloor, (a, b), out)[0]


def element_wise_modulus_truncate(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes the remainder of a / b, with the quotient rounded towards zero. It has the sign of a, as in C."""
    return call(ops.ElementWiseModulusTruncate, (a, b), out)[0]


def element_wise_multiply(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes a * b."""
    return call(ops.ElementWiseMultiply, (a, b), out)[0]


def element_wise_negate(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes -x. The least value of a signed integer type stays as it is."""
    return call(ops.ElementWiseNegate, (input,), out)[0]


def element_wise_pow(
    input: AnyArray, exponent: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Raises x to the power of the exponent, which may have another type.

    A negative x needs a whole exponent, or gives NaN. An integer to the power of an integer is exact, and wraps.
    """
    return call(ops.ElementWisePow, (input, exponent), out, scale_bias=scale_bias)[0]


def element_wise_quantized_linear_add(
    a: AnyArray,
    a_scale: AnyArray,
    a_zero_point: AnyArray | None,
    b: AnyArray,
    b_scale: AnyArray,
    b_zero_point: AnyArray | None,
    output_scale: AnyArray,
    output_zero_point: AnyArray | None = None,
    *,
    data_type: TensorDataType | str | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Dequantises a and b, adds them, and quantises the sum. Each has one scale, and one zero point or else 0."""
    return call(
        ops.ElementWiseQuantizedLinearAdd,
        (a, a_scale, a_zero_point, b, b_scale, b_zero_point, output_scale, output_zero_point),
        out,
        data_type=data_type,
    )[0]


def element_wise_quantize_linear(
    input: AnyArray,
    scale: AnyArray,
    zero_point: AnyArray | None = None,
    *,
    data_type: TensorDataType | str | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes round(x / scale) + zero point, clamped to the range of the output's type.

    The scale and the zero point have the sizes of x: strides of 0 share them along an axis.
    """
    return call(ops.ElementWiseQuantizeLinear, (input, scale, zero_point), out, data_type=data_type)[0]


def element_wise_recip(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes 1 / x."""
    return call(ops.ElementWiseRecip, (input,), out, scale_bias=scale_bias)[0]


def element_wise_round(
    input: AnyArray, *, rounding_mode: RoundingMode | str = "halves_to_nearest_even", out: AnyArray | None = None
) -> AnyArray:
    """Rounds x to a whole number.

    HALVES_TO_NEAREST_EVEN rounds to nearest, with halves to even. TOWARD_INFINITY also rounds to nearest, with halves
    away from zero. TOWARD_ZERO drops the fraction.
    """
    return call(ops.ElementWiseRound, (input,), out, rounding_mode=rounding_mode)[0]


def element_wise_sign(input: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Returns 1 where x > 0, -1 where x < 0, and otherwise 0, even for NaN."""
    return call(ops.ElementWiseSign, (input,), out)[0]


def element_wise_sin(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the sine of x, in radians."""
    return call(ops.ElementWiseSin, (input,), out, scale_bias=scale_bias)[0]


def element_wise_sinh(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes (exp(x) - exp(-x)) / 2."""
    return call(ops.ElementWiseSinh, (input,), out, scale_bias=scale_bias)[0]


def element_wise_sqrt(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the square root of x, which is NaN below 0."""
    return call(ops.ElementWiseSqrt, (input,), out, scale_bias=scale_bias)[0]


def element_wise_subtract(a: AnyArray, b: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Computes a - b."""
    return call(ops.ElementWiseSubtract, (a, b), out)[0]


def element_wise_tan(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes the tangent of x, in radians."""
    return call(ops.ElementWiseTan, (input,), out, scale_bias=scale_bias)[0]


def element_wise_tanh(
    input: AnyArray, *, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes sinh(x) / cosh(x)."""
    return call(ops.ElementWiseTanh, (input,), out, scale_bias=scale_bias)[0]


def element_wise_threshold(
    input: AnyArray, *, min: float, scale_bias: tuple[float, float] | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Computes max(x, Min)."""
    return call(ops.ElementWiseThreshold, (input,), out, min=min, scale_bias=scale_bias)[0]


def fill_value_constant(
    *, sizes: Sequence[int], data_type: TensorDataType | str, value: float, out: AnyArray | None = None
) -> AnyArray:
    """Fills a tensor with Value."""
    return call(ops.FillValueConstant, (), out, sizes=sizes, data_type=data_type, value=value)[0]


def fill_value_sequence(
    *,
    sizes: Sequence[int],
    data_type: TensorDataType | str,
    value_start: float = 0,
    value_delta: float = 1,
    out: AnyArray | None = None,
) -> AnyArray:
    """Fills a tensor with a sequence: element i, in row-major order, is ValueStart + i * ValueDelta.

    Integers wrap, which lets an unsigned sequence decrease. The function takes a negative `value_delta` for that.
    """
    return call(
        ops.FillValueSequence,
        (),
        out,
        sizes=sizes,
        data_type=data_type,
        value_start=value_start,
        value_delta=value_delta,
    )[0]


def fold(
    input: AnyArray,
    *,
    sizes: Sequence[int],
    window_sizes: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Adds columns back into an image, as col2im does. It is the transpose of UNFOLD.

    Where windows overlap, their values are added. The function's `sizes` are all the sizes of the output.
    """
    return call(
        ops.Fold,
        (input,),
        out,
        sizes=sizes,
        window_sizes=window_sizes,
        strides=strides,
        dilations=dilations,
        start_padding=start_padding,
        end_padding=end_padding,
    )[0]


def gather(
    input: AnyArray, indices: AnyArray, *, axis: int, index_dimensions: int | None = None, out: AnyArray | None = None
) -> AnyArray:
    """Gathers along Axis, as numpy.take does: output[a..., i..., b...] = input[a..., indices[i...], b...].

    Only the last IndexDimensions axes of the indices are used. The function takes arrays of any ranks, and uses all
    their axes.
    """
    return call(ops.Gather, (input, indices), out, axis=axis, index_dimensions=index_dimensions)[0]


def gather_elements(input: AnyArray, indices: AnyArray, *, axis: int, out: AnyArray | None = None) -> AnyArray:
    """Gathers one element for each index, as numpy.take_along_axis does.

    Each output element comes from the same position in the input, except that its index gives the position on Axis.
    """
    return call(ops.GatherElements, (input, indices), out, axis=axis)[0]


def gather_nd(input: AnyArray, indices: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Gathers a slice for each tuple on the indices' last axis: output[i..., b...] = input[*indices[i...], b...].

    The two dimension counts say how many of each tensor's last axes are used. The function takes arrays of any ranks,
    and uses all their axes.
    """
    return call(ops.GatherNd, (input, indices), out)[0]


def gather_nd1(
    input: AnyArray, indices: AnyArray, *, batch_dimension_count: int = 0, out: AnyArray | None = None
) -> AnyArray:
    """Computes GATHER_ND within each batch.

    Of the axes that are used, the first BatchDimensionCount are batch axes in all three tensors.
    """
    return call(ops.GatherNd1, (input, indices), out, batch_dimension_count=batch_dimension_count)[0]


def gemm(
    a: AnyArray,
    b: AnyArray,
    c: AnyArray | None = None,
    *,
    trans_a: MatrixTransform | str = "none",
    trans_b: MatrixTransform | str = "none",
    alpha: float = 1.0,
    beta: float = 1.0,
    fused_activation: Operator | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes Alpha * TransA(A) @ TransB(B) + Beta * C, and then applies the FusedActivation.

    The FusedActivation may also be a clip or a softmax.
    """
    return call(
        ops.Gemm,
        (a, b, c),
        out,
        trans_a=trans_a,
        trans_b=trans_b,
        alpha=alpha,
        beta=beta,
        fused_activation=fused_activation,
    )[0]


class GruResult(NamedTuple):
    output_sequence: AnyArray | None
    output_single: AnyArray | None


def gru(
    input: AnyArray,
    weight: AnyArray,
    recurrence: AnyArray,
    bias: AnyArray | None = None,
    hidden_init: AnyArray | None = None,
    sequence_lengths: AnyArray | None = None,
    *,
    linear_before_reset: bool,
    direction: RecurrentNetworkDirection | str = "forward",
    activations: Sequence[Activation] | None = None,
    out: tuple[AnyArray | None, ...] | None = None,
) -> GruResult:
    """Runs one layer of gated recurrent units, time-major, with the gates in the order z, r, h.

    z = f(x Wz' + h Rz' + Wbz + Rbz), r likewise, and the new state is (1 - z) * n + z * h. With LinearBeforeReset,
    as in PyTorch, n = g(x Wh' + r * (h Rh' + Rbh) + Wbh); without, n = g(x Wh' + (r * h) Rh' + Rbh + Wbh).
    The activations are f and g for each direction.
    """
    return GruResult(
        *call(
            ops.Gru,
            (input, weight, recurrence, bias, hidden_init, sequence_lengths),
            out,
            linear_before_reset=linear_before_reset,
            direction=direction,
            activations=activations,
        )
    )


def join(inputs: Sequence[AnyArray], *, axis: int, out: AnyArray | None = None) -> AnyArray:
    """Concatenates the inputs along Axis."""
    return call(ops.Join, (inputs,), out, axis=axis)[0]


def local_response_normalization(
    input: AnyArray,
    *,
    local_size: int,
    cross_channel: bool = True,
    alpha: float = 0.0001,
    beta: float = 0.75,
    bias: float = 1.0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes x / (Bias + Alpha / LocalSize * sum of x^2)^Beta.

    With CrossChannel the sum is over LocalSize neighbouring channels, and otherwise over a square of pixels.
    """
    return call(
        ops.LocalResponseNormalization,
        (input,),
        out,
        local_size=local_size,
        cross_channel=cross_channel,
        alpha=alpha,
        beta=beta,
        bias=bias,
    )[0]


def local_response_normalization_grad(
    input: AnyArray,
    input_gradient: AnyArray,
    *,
    local_size: int,
    cross_channel: bool = True,
    alpha: float = 0.0001,
    beta: float = 0.75,
    bias: float = 1.0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the gradient of LOCAL_RESPONSE_NORMALIZATION with the same attributes."""
    return call(
        ops.LocalResponseNormalizationGrad,
        (input, input_gradient),
        out,
        local_size=local_size,
        cross_channel=cross_channel,
        alpha=alpha,
        beta=beta,
        bias=bias,
    )[0]


def lp_normalization(
    input: AnyArray, *, axis: int, epsilon: float = 1e-05, p: int = 2, out: AnyArray | None = None
) -> AnyArray:
    """Divides x by its P-norm along the Axis, or by Epsilon if that is greater. P is 1 or 2."""
    return call(ops.LpNormalization, (input,), out, axis=axis, epsilon=epsilon, p=p)[0]


def lp_pooling(
    input: AnyArray,
    *,
    window_size: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    p: int = 2,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the P-norm of each window: the sum of |x|^P, to the power 1 / P."""
    return call(
        ops.LpPooling,
        (input,),
        out,
        window_size=window_size,
        strides=strides,
        start_padding=start_padding,
        end_padding=end_padding,
        p=p,
    )[0]


def lp_pooling1(
    input: AnyArray,
    *,
    window_size: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    dilations: int | Sequence[int] = 1,
    p: int = 2,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes LP_POOLING with a dilated window."""
    return call(
        ops.LpPooling1,
        (input,),
        out,
        window_size=window_size,
        strides=strides,
        start_padding=start_padding,
        end_padding=end_padding,
        dilations=dilations,
        p=p,
    )[0]


class LstmResult(NamedTuple):
    output_sequence: AnyArray | None
    output_single: AnyArray | None
    output_cell_single: AnyArray | None


def lstm(
    input: AnyArray,
    weight: AnyArray,
    recurrence: AnyArray,
    bias: AnyArray | None = None,
    hidden_init: AnyArray | None = None,
    cell_mem_init: AnyArray | None = None,
    sequence_lengths: AnyArray | None = None,
    peephole: AnyArray | None = None,
    *,
    direction: RecurrentNetworkDirection | str = "forward",
    activations: Sequence[Activation] | None = None,
    clip_threshold: float | None = None,
    couple_input_forget: bool = False,
    out: tuple[AnyArray | None, ...] | None = None,
) -> LstmResult:
    """Runs one layer of long short-term memory, time-major, with the gates in the order i, o, f, c.

    Each gate starts as x W' + h R' + Wb + Rb. The peepholes, in the order i, o, f, add P * C to it, where C is the old
    cell for i and f, and the new one for o. With UseClipThreshold, it is then clipped to within ClipThreshold of zero.
    The new cell is f(f) * C + f(i) * g(c), or with CoupleInputForget (1 - f(i)) * C + f(i) * g(c). The new hidden state
    is f(o) * h(C), of the new cell. The activations are f, g and h for each direction.
    """
    return LstmResult(
        *call(
            ops.Lstm,
            (input, weight, recurrence, bias, hidden_init, cell_mem_init, sequence_lengths, peephole),
            out,
            direction=direction,
            activations=activations,
            clip_threshold=clip_threshold,
            couple_input_forget=couple_input_forget,
        )
    )


def matrix_multiply_integer(
    a: AnyArray,
    a_zero_point: AnyArray | None,
    b: AnyArray,
    b_zero_point: AnyArray | None = None,
    *,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes (A - AZeroPoint) @ (B - BZeroPoint) in int32.

    A may have a zero point for each row, and B for each column.
    """
    return call(ops.MatrixMultiplyInteger, (a, a_zero_point, b, b_zero_point), out)[0]


def matrix_multiply_integer_to_float(
    a: AnyArray,
    a_scale: AnyArray,
    a_zero_point: AnyArray | None,
    b: AnyArray,
    b_scale: AnyArray,
    b_zero_point: AnyArray | None = None,
    bias: AnyArray | None = None,
    *,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes (A - AZeroPoint) @ (B - BZeroPoint) * AScale * BScale + Bias.

    A may have a scale and a zero point for each row, and B for each column.
    """
    return call(ops.MatrixMultiplyIntegerToFloat, (a, a_scale, a_zero_point, b, b_scale, b_zero_point, bias), out)[0]


def max_pooling(
    input: AnyArray,
    *,
    window_size: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the maximum of each window. The padding is skipped."""
    return call(
        ops.MaxPooling,
        (input,),
        out,
        window_size=window_size,
        strides=strides,
        start_padding=start_padding,
        end_padding=end_padding,
    )[0]


class MaxPooling1Result(NamedTuple):
    output: AnyArray
    output_indices: AnyArray | None


def max_pooling1(
    input: AnyArray,
    *,
    window_size: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    with_indices: bool = False,
    out: tuple[AnyArray | None, ...] | None = None,
) -> MaxPooling1Result:
    """Computes MAX_POOLING, and the index of each maximum in the flattened input. Of equal values, the first wins."""
    return MaxPooling1Result(
        *call(
            ops.MaxPooling1,
            (input,),
            out,
            window_size=window_size,
            strides=strides,
            start_padding=start_padding,
            end_padding=end_padding,
            with_indices=with_indices,
        )
    )


class MaxPooling2Result(NamedTuple):
    output: AnyArray
    output_indices: AnyArray | None


def max_pooling2(
    input: AnyArray,
    *,
    window_size: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    dilations: int | Sequence[int] = 1,
    with_indices: bool = False,
    out: tuple[AnyArray | None, ...] | None = None,
) -> MaxPooling2Result:
    """Computes MAX_POOLING1 with a dilated window."""
    return MaxPooling2Result(
        *call(
            ops.MaxPooling2,
            (input,),
            out,
            window_size=window_size,
            strides=strides,
            start_padding=start_padding,
            end_padding=end_padding,
            dilations=dilations,
            with_indices=with_indices,
        )
    )


def max_pooling_grad(
    input: AnyArray,
    input_gradient: AnyArray,
    *,
    window_size: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    dilations: int | Sequence[int] = 1,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the gradient of MAX_POOLING2: each window's gradient is added to its first maximum."""
    return call(
        ops.MaxPoolingGrad,
        (input, input_gradient),
        out,
        window_size=window_size,
        strides=strides,
        start_padding=start_padding,
        end_padding=end_padding,
        dilations=dilations,
    )[0]


def max_unpooling(input: AnyArray, indices: AnyArray, *, sizes: Sequence[int], out: AnyArray | None = None) -> AnyArray:
    """Puts each value at its index in the flattened output, and zeros everywhere else."""
    return call(ops.MaxUnpooling, (input, indices), out, sizes=sizes)[0]


def mean_variance_normalization(
    input: AnyArray,
    scale: AnyArray | None = None,
    bias: AnyArray | None = None,
    *,
    cross_channel: bool,
    normalize_variance: bool = True,
    epsilon: float = 1e-05,
    fused_activation: Activation | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes MEAN_VARIANCE_NORMALIZATION1 over the height and width, and with CrossChannel over the channels too."""
    return call(
        ops.MeanVarianceNormalization,
        (input, scale, bias),
        out,
        cross_channel=cross_channel,
        normalize_variance=normalize_variance,
        epsilon=epsilon,
        fused_activation=fused_activation,
    )[0]


def mean_variance_normalization1(
    input: AnyArray,
    scale: AnyArray | None = None,
    bias: AnyArray | None = None,
    *,
    axes: int | Sequence[int] | None,
    normalize_variance: bool = True,
    epsilon: float = 1e-05,
    fused_activation: Activation | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes Scale * (x - mean) / sqrt(variance + Epsilon) + Bias, and then applies the FusedActivation.

    The mean and the variance are taken over the Axes. Without NormalizeVariance there is no division.
    """
    return call(
        ops.MeanVarianceNormalization1,
        (input, scale, bias),
        out,
        axes=axes,
        normalize_variance=normalize_variance,
        epsilon=epsilon,
        fused_activation=fused_activation,
    )[0]


def mean_variance_normalization2(
    input: AnyArray,
    scale: AnyArray | None = None,
    bias: AnyArray | None = None,
    *,
    axes: int | Sequence[int] | None,
    use_mean: bool = True,
    use_variance: bool = True,
    epsilon: float = 1e-05,
    fused_activation: Activation | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes MEAN_VARIANCE_NORMALIZATION1. Without UseMean the mean counts as 0, which gives RMS normalisation."""
    return call(
        ops.MeanVarianceNormalization2,
        (input, scale, bias),
        out,
        axes=axes,
        use_mean=use_mean,
        use_variance=use_variance,
        epsilon=epsilon,
        fused_activation=fused_activation,
    )[0]


class MultiheadAttentionResult(NamedTuple):
    output: AnyArray
    output_present_key: AnyArray | None
    output_present_value: AnyArray | None


def multihead_attention(
    query: AnyArray | None = None,
    key: AnyArray | None = None,
    value: AnyArray | None = None,
    stacked_query_key: AnyArray | None = None,
    stacked_key_value: AnyArray | None = None,
    stacked_query_key_value: AnyArray | None = None,
    bias: AnyArray | None = None,
    mask: AnyArray | None = None,
    relative_position_bias: AnyArray | None = None,
    past_key: AnyArray | None = None,
    past_value: AnyArray | None = None,
    *,
    head_count: int,
    scale: float | None = None,
    mask_filter_value: float = -10000.0,
    mask_type: MultiheadAttentionMaskType | str = "none",
    with_present: bool = False,
    out: tuple[AnyArray | None, ...] | None = None,
) -> MultiheadAttentionResult:
    """Computes softmax(Scale * Q K' + RelativePositionBias + MaskFilterValue where masked) V for each head.

    The attention is not causal.

    Q, K and V are each (batch, length, heads * head size), or part of a stack (batch, length, heads, 2 or 3, head
    size). Bias holds their biases end to end. Past keys and values, (batch, heads, length, head size), come before
    the new ones, and the present outputs hold both. In the function, the scale is 1 / sqrt(head size) unless given.

    A BOOLEAN mask broadcasts to (batch, heads, queries, keys), and masks where it is 0. KEY_SEQUENCE_LENGTH keeps each
    batch row's first keys. KEY_SEQUENCE_END_START has a row of ends, then one of starts.
    KEY_QUERY_SEQUENCE_LENGTH_START_END lists the key lengths, then batch + 1 query offsets, then batch + 1 key offsets.
    The offsets count tokens through the whole batch.
    """
    return MultiheadAttentionResult(
        *call(
            ops.MultiheadAttention,
            (
                query,
                key,
                value,
                stacked_query_key,
                stacked_key_value,
                stacked_query_key_value,
                bias,
                mask,
                relative_position_bias,
                past_key,
                past_value,
            ),
            out,
            head_count=head_count,
            scale=scale,
            mask_filter_value=mask_filter_value,
            mask_type=mask_type,
            with_present=with_present,
        )
    )


class MultiheadAttention1Result(NamedTuple):
    output: AnyArray
    output_present_key: AnyArray | None
    output_present_value: AnyArray | None


def multihead_attention1(
    query: AnyArray | None = None,
    key: AnyArray | None = None,
    value: AnyArray | None = None,
    stacked_query_key: AnyArray | None = None,
    stacked_key_value: AnyArray | None = None,
    stacked_query_key_value: AnyArray | None = None,
    bias: AnyArray | None = None,
    mask: AnyArray | None = None,
    relative_position_bias: AnyArray | None = None,
    past_key: AnyArray | None = None,
    past_value: AnyArray | None = None,
    past_sequence_lengths: AnyArray | None = None,
    *,
    query_head_count: int,
    key_value_head_count: int,
    scale: float | None = None,
    mask_filter_value: float = -10000.0,
    mask_type: MultiheadAttentionMaskType | str = "none",
    with_present: bool = False,
    cache_length: int | None = None,
    out: tuple[AnyArray | None, ...] | None = None,
) -> MultiheadAttention1Result:
    """Computes MULTIHEAD_ATTENTION with a cache. Neighbouring query heads may share one head of keys and values.

    With PastSequenceLengths it is causal, and the present outputs are a cache that is updated in place. A batch row of
    length n has its new keys and values stored from position n on, and its query i sees the positions up to n + i. The
    rest of the cache stays as it is. Past tensors, if there are any, are first copied to its start.

    The function takes the cache in `out`, and its capacity as `cache_length` unless that is the past tensors' length.
    """
    return MultiheadAttention1Result(
        *call(
            ops.MultiheadAttention1,
            (
                query,
                key,
                value,
                stacked_query_key,
                stacked_key_value,
                stacked_query_key_value,
                bias,
                mask,
                relative_position_bias,
                past_key,
                past_value,
                past_sequence_lengths,
            ),
            out,
            query_head_count=query_head_count,
            key_value_head_count=key_value_head_count,
            scale=scale,
            mask_filter_value=mask_filter_value,
            mask_type=mask_type,
            with_present=with_present,
            cache_length=cache_length,
        )
    )


class NonzeroCoordinatesResult(NamedTuple):
    output_count: AnyArray
    output_coordinates: AnyArray


def nonzero_coordinates(input: AnyArray, *, out: tuple[AnyArray | None, ...] | None = None) -> NonzeroCoordinatesResult:
    """Counts the elements that are not zero, and returns a row of coordinates for each, in row-major order.

    The output must have a row for every element of the input. The rows past the count are left unchanged.
    """
    return NonzeroCoordinatesResult(*call(ops.NonzeroCoordinates, (input,), out))


def one_hot(
    indices: AnyArray, values: AnyArray, *, sizes: Sequence[int], axis: int = -1, out: AnyArray | None = None
) -> AnyArray:
    """Encodes each index along Axis, as the second of the Values at that index and the first everywhere else.

    An index out of range selects nothing. The function's `sizes` are the output's. If the indices have one axis fewer,
    `axis` is inserted.
    """
    return call(ops.OneHot, (indices, values), out, sizes=sizes, axis=axis)[0]


def padding(
    input: AnyArray,
    *,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    padding_mode: PaddingMode | str = "constant",
    padding_value: float = 0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Pads the input at both ends of each axis.

    CONSTANT pads with PaddingValue, which is truncated for integers. EDGE repeats the outermost element. REFLECTION and
    SYMMETRIC mirror the input, and only SYMMETRIC repeats its edge. WRAP continues from the other end. The padding may
    be longer than the input.
    """
    return call(
        ops.Padding,
        (input,),
        out,
        start_padding=start_padding,
        end_padding=end_padding,
        padding_mode=padding_mode,
        padding_value=padding_value,
    )[0]


def padding1(
    input: AnyArray,
    *,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    padding_mode: PaddingMode | str = "constant",
    padding_value: float = 0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Pads as PADDING does, with a PaddingValue of the tensors' own type."""
    return call(
        ops.Padding1,
        (input,),
        out,
        start_padding=start_padding,
        end_padding=end_padding,
        padding_mode=padding_mode,
        padding_value=padding_value,
    )[0]


def quantize(
    input: AnyArray,
    quantization_tensors: Sequence[AnyArray],
    *,
    data_type: TensorDataType | str | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes round(x / scale) + zero point, with halves to even, clamped to the range of the output's type.

    QuantizationTensors holds the scale, and then any zero point. Each of their elements serves one block of x: on
    every axis, as many elements as the size of x over that of the scale. Without a zero point, it is 8 for UINT4, 128
    for UINT8, and 0 for the signed types.
    """
    return call(ops.Quantize, (input, quantization_tensors), out, data_type=data_type)[0]


def quantized_linear_average_pooling(
    input: AnyArray,
    input_scale: AnyArray,
    input_zero_point: AnyArray | None,
    output_scale: AnyArray,
    output_zero_point: AnyArray | None = None,
    *,
    window_size: int | Sequence[int],
    include_padding: bool,
    strides: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    dilations: int | Sequence[int] = 1,
    out: AnyArray | None = None,
) -> AnyArray:
    """Dequantises, averages as AVERAGE_POOLING1 does, and quantises.

    Each scale and zero point is one number, or one for each channel. The function also takes those as vectors.
    """
    return call(
        ops.QuantizedLinearAveragePooling,
        (input, input_scale, input_zero_point, output_scale, output_zero_point),
        out,
        window_size=window_size,
        include_padding=include_padding,
        strides=strides,
        start_padding=start_padding,
        end_padding=end_padding,
        dilations=dilations,
    )[0]


def quantized_linear_convolution(
    input: AnyArray,
    input_scale: AnyArray,
    input_zero_point: AnyArray | None,
    filter: AnyArray,
    filter_scale: AnyArray,
    filter_zero_point: AnyArray | None,
    bias: AnyArray | None,
    output_scale: AnyArray,
    output_zero_point: AnyArray | None = None,
    *,
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    data_type: TensorDataType | str | None = None,
    group_count: int = 1,
    out: AnyArray | None = None,
) -> AnyArray:
    """Dequantises the input and the filter, takes their forward cross-correlation, and quantises that.

    The filter may have a scale and a zero point for each output channel. The Bias has the scale InputScale *
    FilterScale, and no zero point.
    """
    return call(
        ops.QuantizedLinearConvolution,
        (
            input,
            input_scale,
            input_zero_point,
            filter,
            filter_scale,
            filter_zero_point,
            bias,
            output_scale,
            output_zero_point,
        ),
        out,
        strides=strides,
        dilations=dilations,
        start_padding=start_padding,
        end_padding=end_padding,
        data_type=data_type,
        group_count=group_count,
    )[0]


def quantized_linear_matrix_multiply(
    a: AnyArray,
    a_scale: AnyArray,
    a_zero_point: AnyArray | None,
    b: AnyArray,
    b_scale: AnyArray,
    b_zero_point: AnyArray | None,
    output_scale: AnyArray,
    output_zero_point: AnyArray | None = None,
    *,
    data_type: TensorDataType | str | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Dequantises A and B, multiplies them, and quantises the product.

    A and the output may have a scale and a zero point for each row, and B for each column.
    """
    return call(
        ops.QuantizedLinearMatrixMultiply,
        (a, a_scale, a_zero_point, b, b_scale, b_zero_point, output_scale, output_zero_point),
        out,
        data_type=data_type,
    )[0]


class RandomGeneratorResult(NamedTuple):
    output: AnyArray
    output_state: AnyArray | None


def random_generator(
    input_state: AnyArray,
    *,
    sizes: Sequence[int],
    type: RandomGeneratorType | str = "philox_4x32_10",
    out: tuple[AnyArray | None, ...] | None = None,
) -> RandomGeneratorResult:
    """Generates uniform random bits, which depend only on the state: a counter of four words, then a key of two.

    In the output state, the counter has advanced past the numbers that were drawn.
    """
    return RandomGeneratorResult(*call(ops.RandomGenerator, (input_state,), out, sizes=sizes, type=type))


def reduce(
    input: AnyArray,
    *,
    function: ReduceFunction | str,
    axes: int | Sequence[int] | None = None,
    data_type: TensorDataType | DTypeLike | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Reduces the input over the Axes with the Function. Of equal values, ARGMAX and ARGMIN choose the first.

    Only ARGMAX, ARGMIN, MAX and MIN take every type. L1, MULTIPLY, SUM and SUM_SQUARE take floats, and integers of 32
    or 64 bits. The others take floats.
    """
    return call(ops.Reduce, (input,), out, function=function, axes=axes, data_type=data_type)[0]


def resample(
    input: AnyArray,
    *,
    interpolation_mode: InterpolationMode | str,
    sizes: Sequence[int] | None = None,
    scales: Sequence[float] | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Resizes any axes, sampling at pixel centres. Nearest-neighbour ties go up."""
    return call(ops.Resample, (input,), out, interpolation_mode=interpolation_mode, sizes=sizes, scales=scales)[0]


def resample1(
    input: AnyArray,
    *,
    interpolation_mode: InterpolationMode | str,
    sizes: Sequence[int] | None = None,
    scales: Sequence[float] | None = None,
    input_pixel_offsets: float | Sequence[float] = 0.5,
    output_pixel_offsets: float | Sequence[float] = -0.5,
    out: AnyArray | None = None,
) -> AnyArray:
    """Resizes any axes. Output k reads the coordinate (k - OutputPixelOffset) / Scale - InputPixelOffset.

    Nearest-neighbour ties go up.
    """
    return call(
        ops.Resample1,
        (input,),
        out,
        interpolation_mode=interpolation_mode,
        sizes=sizes,
        scales=scales,
        input_pixel_offsets=input_pixel_offsets,
        output_pixel_offsets=output_pixel_offsets,
    )[0]


def resample2(
    input: AnyArray,
    *,
    interpolation_mode: InterpolationMode | str,
    rounding_direction: AxisDirection | str,
    sizes: Sequence[int] | None = None,
    scales: Sequence[float] | None = None,
    input_pixel_offsets: float | Sequence[float] = 0.5,
    output_pixel_offsets: float | Sequence[float] = -0.5,
    out: AnyArray | None = None,
) -> AnyArray:
    """Resizes as RESAMPLE1 does, but nearest-neighbour sampling rounds in the RoundingDirection.

    DECREASING takes the floor of the coordinate, and INCREASING takes its ceiling.
    """
    return call(
        ops.Resample2,
        (input,),
        out,
        interpolation_mode=interpolation_mode,
        rounding_direction=rounding_direction,
        sizes=sizes,
        scales=scales,
        input_pixel_offsets=input_pixel_offsets,
        output_pixel_offsets=output_pixel_offsets,
    )[0]


def resample3(
    input: AnyArray,
    *,
    interpolation_mode: InterpolationMode | str,
    rounding_direction: AxisDirection | str,
    sizes: Sequence[int] | None = None,
    scales: Sequence[float] | None = None,
    input_pixel_offsets: float | Sequence[float] = 0.5,
    output_pixel_offsets: float | Sequence[float] = -0.5,
    antialiased: bool = False,
    out: AnyArray | None = None,
) -> AnyArray:
    """Resizes as RESAMPLE2 does, with optional antialiasing.

    With Antialiased, linear sampling widens its filter by 1 / Scale where Scale is below 1/2.
    """
    return call(
        ops.Resample3,
        (input,),
        out,
        interpolation_mode=interpolation_mode,
        rounding_direction=rounding_direction,
        sizes=sizes,
        scales=scales,
        input_pixel_offsets=input_pixel_offsets,
        output_pixel_offsets=output_pixel_offsets,
        antialiased=antialiased,
    )[0]


def resample_grad(
    input_gradient: AnyArray,
    *,
    sizes: Sequence[int],
    interpolation_mode: InterpolationMode | str,
    scales: Sequence[float] | None = None,
    input_pixel_offsets: float | Sequence[float] = 0.5,
    output_pixel_offsets: float | Sequence[float] = -0.5,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the gradient of RESAMPLE1 with the same scales and offsets.

    The output has the sizes of the forward input.
    """
    return call(
        ops.ResampleGrad,
        (input_gradient,),
        out,
        sizes=sizes,
        interpolation_mode=interpolation_mode,
        scales=scales,
        input_pixel_offsets=input_pixel_offsets,
        output_pixel_offsets=output_pixel_offsets,
    )[0]


def resample_grad1(
    input_gradient: AnyArray,
    *,
    sizes: Sequence[int],
    interpolation_mode: InterpolationMode | str,
    rounding_direction: AxisDirection | str,
    scales: Sequence[float] | None = None,
    input_pixel_offsets: float | Sequence[float] = 0.5,
    output_pixel_offsets: float | Sequence[float] = -0.5,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the gradient of RESAMPLE2 with the same scales, offsets and rounding."""
    return call(
        ops.ResampleGrad1,
        (input_gradient,),
        out,
        sizes=sizes,
        interpolation_mode=interpolation_mode,
        rounding_direction=rounding_direction,
        scales=scales,
        input_pixel_offsets=input_pixel_offsets,
        output_pixel_offsets=output_pixel_offsets,
    )[0]


def reverse_subsequences(
    input: AnyArray, sequence_lengths: AnyArray, *, axis: int, out: AnyArray | None = None
) -> AnyArray:
    """Reverses the first n elements of each sequence along Axis, where n is its length, and copies the rest.

    A length beyond the axis counts as the whole axis. The function broadcasts the lengths.
    """
    return call(ops.ReverseSubsequences, (input, sequence_lengths), out, axis=axis)[0]


class RnnResult(NamedTuple):
    output_sequence: AnyArray | None
    output_single: AnyArray | None


def rnn(
    input: AnyArray,
    weight: AnyArray,
    recurrence: AnyArray,
    bias: AnyArray | None = None,
    hidden_init: AnyArray | None = None,
    sequence_lengths: AnyArray | None = None,
    *,
    direction: RecurrentNetworkDirection | str = "forward",
    activations: Sequence[Activation] | None = None,
    out: tuple[AnyArray | None, ...] | None = None,
) -> RnnResult:
    """Runs one layer of a simple recurrent network, time-major. The new state is f(x W' + h R' + Wb + Rb).

    The activations are f for each direction.
    """
    return RnnResult(
        *call(
            ops.Rnn,
            (input, weight, recurrence, bias, hidden_init, sequence_lengths),
            out,
            direction=direction,
            activations=activations,
        )
    )


def roi_align(
    input: AnyArray,
    roi: AnyArray,
    batch_indices: AnyArray,
    *,
    sizes: Sequence[int],
    reduction_function: ReduceFunction | str = "average",
    interpolation_mode: InterpolationMode | str = "linear",
    spatial_scale_x: float = 1.0,
    spatial_scale_y: float = 1.0,
    out_of_bounds_input_value: float = 0.0,
    minimum_samples_per_output: int = 1,
    maximum_samples_per_output: int = 4294967295,
    out: AnyArray | None = None,
) -> AnyArray:
    """Resamples each region [x1, y1, x2, y2] to the output's size, by the AVERAGE or MAX of a grid of samples.

    On each axis, an output takes as many samples as it covers pixels, within the minimum and the maximum. `sizes` are
    the output's: (regions, channels, height, width).
    """
    return call(
        ops.RoiAlign,
        (input, roi, batch_indices),
        out,
        sizes=sizes,
        reduction_function=reduction_function,
        interpolation_mode=interpolation_mode,
        spatial_scale_x=spatial_scale_x,
        spatial_scale_y=spatial_scale_y,
        out_of_bounds_input_value=out_of_bounds_input_value,
        minimum_samples_per_output=minimum_samples_per_output,
        maximum_samples_per_output=maximum_samples_per_output,
    )[0]


def roi_align1(
    input: AnyArray,
    roi: AnyArray,
    batch_indices: AnyArray,
    *,
    sizes: Sequence[int],
    reduction_function: ReduceFunction | str = "average",
    interpolation_mode: InterpolationMode | str = "linear",
    spatial_scale_x: float = 1.0,
    spatial_scale_y: float = 1.0,
    input_pixel_offset: float = 0.5,
    output_pixel_offset: float = -0.5,
    out_of_bounds_input_value: float = 0.0,
    minimum_samples_per_output: int = 1,
    maximum_samples_per_output: int = 4294967295,
    align_regions_to_corners: bool = False,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes ROI_ALIGN with pixel offsets, as in RESAMPLE1.

    AlignRegionsToCorners stretches the grid of samples to the corners of the region.
    """
    return call(
        ops.RoiAlign1,
        (input, roi, batch_indices),
        out,
        sizes=sizes,
        reduction_function=reduction_function,
        interpolation_mode=interpolation_mode,
        spatial_scale_x=spatial_scale_x,
        spatial_scale_y=spatial_scale_y,
        input_pixel_offset=input_pixel_offset,
        output_pixel_offset=output_pixel_offset,
        out_of_bounds_input_value=out_of_bounds_input_value,
        minimum_samples_per_output=minimum_samples_per_output,
        maximum_samples_per_output=maximum_samples_per_output,
        align_regions_to_corners=align_regions_to_corners,
    )[0]


class RoiAlignGradResult(NamedTuple):
    output_gradient: AnyArray | None
    output_roi_gradient: AnyArray | None


def roi_align_grad(
    input: AnyArray | None,
    input_gradient: AnyArray,
    roi: AnyArray,
    batch_indices: AnyArray,
    *,
    sizes: Sequence[int] | None = None,
    with_gradient: bool = True,
    with_roi_gradient: bool = False,
    reduction_function: ReduceFunction | str = "average",
    interpolation_mode: InterpolationMode | str = "linear",
    spatial_scale_x: float = 1.0,
    spatial_scale_y: float = 1.0,
    input_pixel_offset: float = 0.5,
    output_pixel_offset: float = -0.5,
    minimum_samples_per_output: int = 1,
    maximum_samples_per_output: int = 4294967295,
    align_regions_to_corners: bool = False,
    out: tuple[AnyArray | None, ...] | None = None,
) -> RoiAlignGradResult:
    """Computes the gradients of ROI_ALIGN1 for its input and for its regions.

    The gradient for the regions needs the forward input, and so does the ReductionFunction MAX. Without that input, the
    function's `sizes` gives its sizes.
    """
    return RoiAlignGradResult(
        *call(
            ops.RoiAlignGrad,
            (input, input_gradient, roi, batch_indices),
            out,
            sizes=sizes,
            with_gradient=with_gradient,
            with_roi_gradient=with_roi_gradient,
            reduction_function=reduction_function,
            interpolation_mode=interpolation_mode,
            spatial_scale_x=spatial_scale_x,
            spatial_scale_y=spatial_scale_y,
            input_pixel_offset=input_pixel_offset,
            output_pixel_offset=output_pixel_offset,
            minimum_samples_per_output=minimum_samples_per_output,
            maximum_samples_per_output=maximum_samples_per_output,
            align_regions_to_corners=align_regions_to_corners,
        )
    )


def roi_pooling(
    input: AnyArray,
    roi: AnyArray,
    *,
    pooled_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Divides each region into a grid of cells, and returns the maximum of each cell.

    A region is [batch, x1, y1, x2, y2], with its corners included. PooledSize is the grid's (Width, Height).
    """
    return call(ops.RoiPooling, (input, roi), out, pooled_size=pooled_size, spatial_scale=spatial_scale)[0]


def scatter_elements(
    input: AnyArray, indices: AnyArray, updates: AnyArray, *, axis: int, out: AnyArray | None = None
) -> AnyArray:
    """Copies the input, and replaces the elements that GATHER_ELEMENTS would read with the updates."""
    return call(ops.ScatterElements, (input, indices, updates), out, axis=axis)[0]


def scatter_nd(input: AnyArray, indices: AnyArray, updates: AnyArray, *, out: AnyArray | None = None) -> AnyArray:
    """Copies the input, and replaces the slices that GATHER_ND would read with the updates."""
    return call(ops.ScatterNd, (input, indices, updates), out)[0]


def slice(
    input: AnyArray,
    *,
    offsets: int | Sequence[int] = 0,
    sizes: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = 1,
    out: AnyArray | None = None,
) -> AnyArray:
    """Takes a strided slice: output[i] = input[Offsets + Strides * i].

    The function's `sizes` default to the largest that stay inside the input.
    """
    return call(ops.Slice, (input,), out, offsets=offsets, sizes=sizes, strides=strides)[0]


def slice1(
    input: AnyArray,
    *,
    input_window_offsets: int | Sequence[int] = 0,
    input_window_sizes: int | Sequence[int] | None = None,
    input_window_strides: int | Sequence[int] = 1,
    sizes: Sequence[int] | None = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Takes a strided slice of a window of the input: from its start, or from its end where the stride is negative.

    The output may be smaller than the window allows. By default, the function's window runs to the input's end, and its
    `sizes` cover the whole window.
    """
    return call(
        ops.Slice1,
        (input,),
        out,
        input_window_offsets=input_window_offsets,
        input_window_sizes=input_window_sizes,
        input_window_strides=input_window_strides,
        sizes=sizes,
    )[0]


def slice_grad(
    input_gradient: AnyArray,
    *,
    sizes: Sequence[int],
    input_window_offsets: int | Sequence[int] = 0,
    input_window_sizes: int | Sequence[int] | None = None,
    input_window_strides: int | Sequence[int] = 1,
    out: AnyArray | None = None,
) -> AnyArray:
    """Computes the gradient of SLICE1: each value goes back to where it was read, and all other elements are 0.

    The function's `sizes` are those of the input of SLICE1.
    """
    return call(
        ops.SliceGrad,
        (input_gradient,),
        out,
        sizes=sizes,
        input_window_offsets=input_window_offsets,
        input_window_sizes=input_window_sizes,
        input_window_strides=input_window_strides,
    )[0]


def space_to_depth(input: AnyArray, *, block_size: int, out: AnyArray | None = None) -> AnyArray:
    """Moves squares of BlockSize pixels into the channels of an NCHW tensor. It is the inverse of DEPTH_TO_SPACE."""
    return call(ops.SpaceToDepth, (input,), out, block_size=block_size)[0]


def space_to_depth1(
    input: AnyArray, *, block_size: int, order: DepthSpaceOrder | str, out: AnyArray | None = None
) -> AnyArray:
    """Computes SPACE_TO_DEPTH in either Order. It is the inverse of DEPTH_TO_SPACE1."""
    return call(ops.SpaceToDepth1, (input,), out, block_size=block_size, order=order)[0]


def split(
    input: AnyArray, *, sections: int | Sequence[int], axis: int, out: Sequence[AnyArray | None] | None = None
) -> list[AnyArray]:
    """Splits the input along Axis. The function's `sections` is a number of equal parts, or the size of each part."""
    return call(ops.Split, (input,), out, sections=sections, axis=axis)


def tile(input: AnyArray, *, repeats: int | Sequence[int], out: AnyArray | None = None) -> AnyArray:
    """Repeats the whole input along each axis, as many times as Repeats says."""
    return call(ops.Tile, (input,), out, repeats=repeats)[0]


class TopKResult(NamedTuple):
    output_value: AnyArray
    output_index: AnyArray


def top_k(
    input: AnyArray,
    *,
    k: int,
    axis: int = -1,
    data_type: TensorDataType | str = "uint32",
    out: tuple[AnyArray | None, ...] | None = None,
) -> TopKResult:
    """Returns the K largest values along Axis, largest first, and their indices.

    Of equal values, the earlier comes first. The function's `data_type` is the type of the indices.
    """
    return TopKResult(*call(ops.TopK, (input,), out, k=k, axis=axis, data_type=data_type))


class TopK1Result(NamedTuple):
    output_value: AnyArray
    output_index: AnyArray


def top_k1(
    input: AnyArray,
    *,
    k: int,
    axis_direction: AxisDirection | str,
    axis: int = -1,
    data_type: TensorDataType | str = "uint32",
    out: tuple[AnyArray | None, ...] | None = None,
) -> TopK1Result:
    """Computes TOP_K if AxisDirection is DECREASING. If it is INCREASING, returns the K smallest, smallest first."""
    return TopK1Result(
        *call(ops.TopK1, (input,), out, k=k, axis_direction=axis_direction, axis=axis, data_type=data_type)
    )


def unfold(
    input: AnyArray,
    *,
    window_sizes: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    start_padding: int | Sequence[int] = 0,
    end_padding: int | Sequence[int] = 0,
    out: AnyArray | None = None,
) -> AnyArray:
    """Copies each window of the input into a column, as im2col does. The padding is zeros.

    The input is (batch, channels, *spatial), and the output is (batch, channels * window elements, windows).
    """
    return call(
        ops.Unfold,
        (input,),
        out,
        window_sizes=window_sizes,
        strides=strides,
        dilations=dilations,
        start_padding=start_padding,
        end_padding=end_padding,
    )[0]


def upsample_2d(
    input: AnyArray,
    *,
    scale_size: int | Sequence[int],
    interpolation_mode: InterpolationMode | str,
    out: AnyArray | None = None,
) -> AnyArray:
    """Enlarges the last two axes by whole factors, sampling at pixel centres. ScaleSize is (Width, Height)."""
    return call(ops.Upsample2D, (input,), out, scale_size=scale_size, interpolation_mode=interpolation_mode)[0]


def value_scale_2d(input: AnyArray, *, scale: float, bias: Sequence[float], out: AnyArray | None = None) -> AnyArray:
    """Computes Scale * x + Bias[channel], for sizes (batch, channels, height, width)."""
    return call(ops.ValueScale2d, (input,), out, scale=scale, bias=bias)[0]
