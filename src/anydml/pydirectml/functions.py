"""PyDirectML's operators, with its arguments in its order. An empty list stands for an attribute's default."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import anydml as dml
from anydml.core.enums import (
    ConvolutionDirection,
    ConvolutionMode,
    InterpolationMode,
    MatrixTransform,
    PaddingMode,
    RecurrentNetworkDirection,
    to_member,
)
from anydml.core.exceptions import ValidationError
from anydml.graphs.network import naming
from anydml.pydirectml.enums import OutputOptions
from anydml.pydirectml.expressions import (
    Expression,
    FusedActivation,
    GRUOutputs,
    MaxPoolingOutputs,
    Size2D,
    tensor_of,
    unwrap,
    wrap,
)
from anydml.pydirectml.tensors import enum_number
from anydml.schema.operator import Operator

Integers = Sequence[int]

_REQUIRED: Any = object()  # for an argument that has no default, yet follows one that has
_LISTS_WITHOUT_DEFAULT = ("axes", "bias", "activations")


def _keywords(**attributes: Any) -> dict[str, Any]:
    """Converts attributes to the keywords of anydml's functions, leaving out those that ask for the default."""
    keywords = {}
    for name, value in attributes.items():
        if value is _REQUIRED:
            raise TypeError(f"The argument {name!r} is missing.")
        is_empty_list = isinstance(value, list | tuple) and not value
        if is_empty_list and name not in _LISTS_WITHOUT_DEFAULT:
            continue
        keywords[name] = value._desc if isinstance(value, FusedActivation) else enum_number(value)
    return keywords


def _unwrap_all(inputs: Sequence[Expression | None]) -> list[Any]:
    return [None if value is None else unwrap(value, f"Argument {n + 1}") for n, value in enumerate(inputs)]


def _apply(function: Callable[..., Any], *inputs: Expression | None, **attributes: Any) -> Expression:
    return wrap(function(*_unwrap_all(inputs), **_keywords(**attributes)))


def _apply_with_sizes(
    kind: type[Operator], sizes: Integers, *inputs: Expression | None, **attributes: Any
) -> Expression:
    """Adds an operator whose output has the given sizes, in place of those that anydml would infer."""
    expressions = _unwrap_all(inputs)
    graph = unwrap(inputs[0] or Expression(), "input").graph
    with naming(kind.type_name, graph._label()):
        desc: Any = kind.describe(*(e if e is None else e.tensor for e in expressions), **_keywords(**attributes)).desc
        desc = replace(desc, OutputTensor=dml.TensorDesc(desc.OutputTensor.DataType, sizes))
    return wrap(graph.add(desc, dict(zip(kind.tensor_names()[0], expressions, strict=True)))["OutputTensor"])


def reinterpret(input: Expression, new_type: Any, new_size: Integers, new_strides: Integers | None) -> Expression:
    old = tensor_of(input, "input")
    return input._reinterpreted(replace(old, DataType=enum_number(new_type), Sizes=new_size, Strides=new_strides))  # type: ignore[arg-type]


def add(a: Expression, b: Expression, fused_activation: FusedActivation | None = None) -> Expression:
    return _apply(dml.element_wise_add1, a, b, fused_activation=fused_activation)


def subtract(a: Expression, b: Expression) -> Expression:
    return _apply(dml.element_wise_subtract, a, b)


def multiply(a: Expression, b: Expression) -> Expression:
    return _apply(dml.element_wise_multiply, a, b)


def divide(a: Expression, b: Expression) -> Expression:
    return _apply(dml.element_wise_divide, a, b)


def activation_identity(input: Expression) -> Expression:
    return _apply(dml.activation_identity, input)


def activation_linear(input: Expression, alpha: float, beta: float) -> Expression:
    return _apply(dml.activation_linear, input, alpha=alpha, beta=beta)


def activation_relu(input: Expression) -> Expression:
    return _apply(dml.activation_relu, input)


def activation_sigmoid(input: Expression) -> Expression:
    return _apply(dml.activation_sigmoid, input)


def activation_tanh(input: Expression) -> Expression:
    return _apply(dml.activation_tanh, input)


def activation_soft_max(input: Expression) -> Expression:
    return _apply(dml.activation_softmax, input)


def value_scale_2d(input: Expression, scale: float, bias: Sequence[float]) -> Expression:
    return _apply(dml.value_scale_2d, input, scale=scale, bias=bias)


def convolution(
    input: Expression,
    filter: Expression,
    bias: Expression | None = None,
    mode: ConvolutionMode = ConvolutionMode.CROSS_CORRELATION,
    direction: ConvolutionDirection = ConvolutionDirection.FORWARD,
    strides: Integers = (),
    dilations: Integers = (),
    start_padding: Integers = (),
    end_padding: Integers = (),
    output_padding: Integers = (),
    group_count: int = 1,
    fused_activation: FusedActivation | None = None,
    output_sizes: Integers = (),
) -> Expression:
    attributes: dict[str, Any] = {
        "mode": mode,
        "direction": direction,
        "strides": strides,
        "dilations": dilations,
        "start_padding": start_padding,
        "end_padding": end_padding,
        "output_padding": output_padding,
        "group_count": group_count,
        "fused_activation": fused_activation,
    }
    if len(output_sizes):
        return _apply_with_sizes(dml.ops.Convolution, output_sizes, input, filter, bias, **attributes)
    return _apply(dml.convolution, input, filter, bias, **attributes)


def gemm(
    a: Expression,
    b: Expression,
    c: Expression | None = None,
    trans_a: MatrixTransform = MatrixTransform.NONE,
    trans_b: MatrixTransform = MatrixTransform.NONE,
    alpha: float = 1.0,
    beta: float = 1.0,
    fused_activation: FusedActivation | None = None,
) -> Expression:
    return _apply(
        dml.gemm, a, b, c, trans_a=trans_a, trans_b=trans_b, alpha=alpha, beta=beta, fused_activation=fused_activation
    )


def batch_normalization(
    input: Expression,
    mean: Expression,
    variance: Expression,
    scale: Expression,
    bias: Expression,
    spatial: bool,
    epsilon: float,
    fused_activation: FusedActivation | None = None,
) -> Expression:
    tensors = input, mean, variance, scale, bias
    return _apply(
        dml.batch_normalization, *tensors, spatial=spatial, epsilon=epsilon, fused_activation=fused_activation
    )


def mean_variance_normalization(
    input: Expression,
    scale: Expression | None = None,
    bias: Expression | None = None,
    axes: Integers = (),
    normalize_variance: bool = _REQUIRED,
    epsilon: float = _REQUIRED,
    fused_activation: FusedActivation | None = None,
) -> Expression:
    attributes: dict[str, Any] = {"axes": axes, "normalize_variance": normalize_variance, "epsilon": epsilon}
    return _apply(dml.mean_variance_normalization1, input, scale, bias, **attributes, fused_activation=fused_activation)


def local_response_normalization(
    input: Expression, cross_channel: bool, local_size: int, alpha: float, beta: float, bias: float
) -> Expression:
    window: dict[str, Any] = {"cross_channel": cross_channel, "local_size": local_size}
    return _apply(dml.local_response_normalization, input, **window, alpha=alpha, beta=beta, bias=bias)


def average_pooling(
    input: Expression,
    strides: Integers,
    window_sizes: Integers,
    start_padding: Integers,
    end_padding: Integers,
    include_padding: bool,
) -> Expression:
    window = _keywords(strides=strides, start_padding=start_padding, end_padding=end_padding)
    return _apply(dml.average_pooling, input, window_size=window_sizes, **window, include_padding=include_padding)


def max_pooling(
    input: Expression,
    window_sizes: Integers,
    strides: Integers = (),
    start_padding: Integers = (),
    end_padding: Integers = (),
    dilations: Integers = (),
    output_indices: bool = False,
) -> MaxPoolingOutputs:
    window = _keywords(strides=strides, start_padding=start_padding, end_padding=end_padding, dilations=dilations)
    results = dml.max_pooling2(unwrap(input, "input"), window_size=window_sizes, **window, with_indices=output_indices)
    return MaxPoolingOutputs(*map(wrap, results))


def up_sample_2d(input: Expression, scale_size: Size2D, interpolation_mode: InterpolationMode) -> Expression:
    factors = scale_size.width, scale_size.height
    return _apply(dml.upsample_2d, input, scale_size=factors, interpolation_mode=interpolation_mode)


def padding(
    input: Expression, padding_mode: PaddingMode, padding_value: float, start_padding: Integers, end_padding: Integers
) -> Expression:
    widths = _keywords(start_padding=start_padding, end_padding=end_padding)
    return _apply(dml.padding, input, padding_mode=padding_mode, padding_value=padding_value, **widths)


def slice(
    input: Expression, input_window_offsets: Integers, input_window_sizes: Integers, input_window_strides: Integers
) -> Expression:
    window = _keywords(input_window_offsets=input_window_offsets, input_window_sizes=input_window_sizes)
    return _apply(dml.slice1, input, **window, input_window_strides=input_window_strides)


def join(input: Sequence[Expression], axis: int) -> Expression:
    if not input:
        raise ValidationError("input", actual="empty", expected="at least one Expression", operator="JOIN")
    return wrap(dml.join([unwrap(item, f"input[{n}]") for n, item in enumerate(input)], axis=axis))


def gather(input: Expression, indices: Expression, axis: int, index_dimensions: int) -> Expression:
    """The result has as many dimensions as the input."""
    gathered = _apply(dml.gather, input, indices, axis=axis, index_dimensions=index_dimensions)
    tensor = tensor_of(gathered, "input")
    rank = len(tensor_of(input, "input").Sizes)
    sizes = (1,) * rank + tensor.Sizes
    if set(sizes[:-rank]) != {1}:
        why = "To make room for the indices' dimensions, the input needs leading sizes of 1."
        raise ValidationError(
            "The result",
            verb="has sizes",
            actual=tensor.Sizes,
            expected=f"{rank} dimensions",
            why=why,
            operator="GATHER",
        )
    return wrap(unwrap(gathered, "input").reinterpret(sizes[-rank:]))


def gru(
    input: Expression,
    weight: Expression,
    recurrence: Expression,
    bias: Expression | None = None,
    hidden_init: Expression | None = None,
    sequence_lengths: Expression | None = None,
    activation_descs: Sequence[FusedActivation] = _REQUIRED,
    direction: RecurrentNetworkDirection = _REQUIRED,
    linear_before_reset: int = 1,
    output_options: OutputOptions = _REQUIRED,
) -> GRUOutputs:
    _keywords(activation_descs=activation_descs, output_options=output_options)  # refuses missing ones
    wanted = to_member(OutputOptions, output_options, "output_options")
    sequence, single = dml.gru(
        *_unwrap_all([input, weight, recurrence, bias, hidden_init, sequence_lengths]),
        activations=[activation._desc for activation in activation_descs],  # type: ignore[misc]
        **_keywords(direction=direction, linear_before_reset=linear_before_reset),
    )
    return GRUOutputs(
        wrap(None if wanted is OutputOptions.Single else sequence),
        wrap(None if wanted is OutputOptions.Sequence else single),
    )
