"""Matrix products and convolutions, from NumPy and PyTorch in float64."""

import math

import numpy as np
import torch.nn.functional as F

from anydml import ops
from tests.support.accuracy import epsilon, wide
from tests.support.activations import activate_with_error, random_activation
from tests.support.layouts import numpy_type
from tests.support.oracles import Case, oracle

# None of these activations has a discontinuity, at which a rounding would change the result by much.
ACTIVATIONS = (ops.ActivationRelu, ops.ActivationSigmoid, ops.ActivationLeakyRelu, ops.ActivationGelu)
BYTES = ("int8", "uint8")


def sum_error(dtype, k_size, magnitudes):
    """Blocks of up to 256 terms are summed in order, and then the blocks are. A few more roundings follow."""
    return epsilon(dtype) * (min(k_size, 256) / 2 + k_size / 64 + 4) * magnitudes


def _activation(draw, *others):
    activation = random_activation(draw.rng, draw.pick(ACTIVATIONS))
    return draw.pick([activation, None, None, ops.ElementWiseClip(Min=-0.5, Max=2), *others])


def _activated(activation, x, error, dtype):
    if isinstance(activation, ops.ElementWiseClip):
        return x.clamp(activation.Min, activation.Max), error
    if isinstance(activation, ops.ActivationSoftmax | ops.ActivationSoftmax1):
        axes = getattr(activation, "Axes", [-1])
        logarithm = x - x.logsumexp(axes, keepdim=True)
        relative = 2 * error.amax(axes, keepdim=True) + epsilon(dtype) * (8 - logarithm)
        return logarithm.exp(), logarithm.exp() * relative + 2.0**-140
    return activate_with_error(activation, x, epsilon(dtype), error)


def _matrix_sizes(draw):
    """The batch, the rows, K and the columns."""
    rank = draw.rank(range(2, 5))
    batch = [draw.pick([2, 1, 1, 3]) for _ in range(rank - 2)]
    return batch, draw.pick([3, 1, 2, 9, 17, 40]), draw.pick([4, 1, 7, 32, 67, 300]), draw.pick([5, 1, 16, 20, 49, 70])


@oracle(ops.Gemm)
def gemm(draw, kind):
    dtype, (batch, rows, k_size, columns) = draw.data_type(kind), _matrix_sizes(draw)
    transposed = {"ATensor": not draw.chance(), "BTensor": not draw.chance()}
    shapes = {"ATensor": (rows, k_size), "BTensor": (k_size, columns)} | (
        {"CTensor": (rows, columns)} if draw.chance() else {}
    )
    tensors = {
        name: draw.input(dtype, (*batch, *sizes[:: -1 if transposed.get(name) else 1]))
        for name, sizes in shapes.items()
    }
    desc = kind(
        **tensors,
        OutputTensor=draw.output(dtype, (*batch, rows, columns)),
        TransA=int(transposed["ATensor"]),
        TransB=int(transposed["BTensor"]),
        Alpha=draw.pick([0.5, 1, 1, -1.3]),
        Beta=draw.pick([2, 1, 1, -0.7]),
        FusedActivation=_activation(draw, draw.pick([ops.ActivationSoftmax(), ops.ActivationSoftmax1(Axes=[0, 1])])),
    )
    return gemm_case(draw, desc)


def gemm_case(draw, desc):
    inputs, dtype = _inputs(draw, desc), numpy_type(desc.ATensor)
    a, b = (wide(inputs[f"{name}Tensor"]) for name in "AB")
    a, b, c = a.mT if desc.TransA else a, b.mT if desc.TransB else b, desc.Beta * wide(inputs.get("CTensor", 0))
    error = sum_error(dtype, a.shape[-1], abs(desc.Alpha) * a.abs() @ b.abs() + c.abs())
    expected, error = _activated(desc.FusedActivation, desc.Alpha * a @ b + c, error, dtype)
    return Case(desc, inputs, {"OutputTensor": expected}, {"OutputTensor": error})


def _inputs(draw, desc):
    """The scales keep most quantised results inside their range."""
    bounds = {"OutputScaleTensor": (0.5, 2), "BiasTensor": (-3000, 3000) if "Quantized" in type(desc).__name__ else ()}
    return {
        name: draw.values(tensor, *bounds.get(name, (0.01, 0.06) if "Scale" in name else ()))
        for name, tensor in desc.tensors().items()
        if name != "OutputTensor"
    }


def _parameters(draw, kind, types, axes_and_counts):
    """Scales and zero points. `axes_and_counts` has, for each tensor, the axis and the count of its values."""
    rank, names, tensors = draw.rank(range(1, 5)), kind.tensor_names()[0], {}
    for owner, (axis, count) in axes_and_counts.items():
        for name, dtype in (f"{owner}ScaleTensor", types["Scale"]), (f"{owner}ZeroPointTensor", types[owner]):
            if name in names and ("Scale" in name or draw.chance()):
                sizes = [1] * rank
                sizes[axis if rank > 1 else 0] = count if draw.chance() else 1
                tensors[name] = draw.input(dtype, sizes)
    return tensors


def _broadcastable(inputs, name, trailing):
    """A scale or a zero point, reshaped to have `trailing` axes of size 1 after its own."""
    return wide(inputs.get(name, 0)).reshape(-1, *[1] * trailing)


def _quantized_case(desc, inputs, real, trailing):
    """Three float32 roundings come before the last one, which may then go either way at a tie."""
    real, limits = real / _broadcastable(inputs, "OutputScaleTensor", trailing), np.iinfo(numpy_type(desc.OutputTensor))
    low, high = (
        (
            (real + side * 2.0**-21 * real.abs()).round() + _broadcastable(inputs, "OutputZeroPointTensor", trailing)
        ).clamp(limits.min, limits.max)
        for side in (-1, 1)
    )
    return Case(desc, inputs, {"OutputTensor": (low + high) / 2}, {"OutputTensor": (high - low) / 2})


@oracle(ops.MatrixMultiplyInteger, ops.QuantizedLinearMatrixMultiply, ops.MatrixMultiplyIntegerToFloat)
def integer_product(draw, kind):
    batch, rows, k_size, columns = _matrix_sizes(draw)
    types = {
        "A": draw.wanted_type or draw.pick(BYTES),
        "B": draw.pick(BYTES),
        "Output": draw.pick(BYTES),
        "Scale": "float32",
    }
    tensors = {}
    if kind is ops.MatrixMultiplyInteger:
        types["Output"] = "int32"
    elif kind is ops.MatrixMultiplyIntegerToFloat:
        types["A"] = draw.wanted_type or draw.pick([*BYTES, *BYTES, "int16", "uint16", "int32", "uint32"])
        types["B"] = draw.pick([types["A"], types["A"], "int8"])
        types["Scale"] = types["Output"] = draw.pick(["float32", "float32", "float16"])
        tensors = {"BiasTensor": draw.input(types["Output"], (*batch, rows, columns))} if draw.chance() else {}
    desc = kind(
        ATensor=draw.input(types["A"], (*batch, rows, k_size)),
        BTensor=draw.input(types["B"], (*batch, k_size, columns)),
        OutputTensor=draw.output(types["Output"], (*batch, rows, columns)),
        **_parameters(draw, kind, types, {"A": (-2, rows), "B": (-1, columns), "Output": (-2, rows)}),
        **tensors,
    )
    return integer_product_case(draw, desc)


def integer_product_case(draw, desc):
    inputs = _inputs(draw, desc)
    a = wide(inputs["ATensor"]) - _broadcastable(inputs, "AZeroPointTensor", 1)
    b = wide(inputs["BTensor"]) - _broadcastable(inputs, "BZeroPointTensor", 0)
    if isinstance(desc, ops.MatrixMultiplyInteger):
        return Case(desc, inputs, {"OutputTensor": (a @ b).numpy()})
    scale = _broadcastable(inputs, "AScaleTensor", 1) * _broadcastable(inputs, "BScaleTensor", 0)
    if isinstance(desc, ops.QuantizedLinearMatrixMultiply):
        return _quantized_case(desc, inputs, a @ b * scale, 1)
    real, bias = a @ b * scale, wide(inputs.get("BiasTensor", 0))
    error = 2 * epsilon("float32") * (real.abs() + bias.abs()) + sum_error(
        "float64", a.shape[-1], a.abs() @ b.abs() * scale
    )
    return Case(desc, inputs, {"OutputTensor": real + bias}, {"OutputTensor": error})


def _convolution_sizes(draw, kind, is_backward=False):
    """The attributes, and the sizes of the input, the filter and the output."""
    count, groups = draw.rank(kind.ranks) - 2, draw.pick([2, 1, 1, 1, 3, 17])
    channels, filters = (draw.pick([2, 1, 1, 3] if groups > 3 else [2, 1, 3, 8, 17, 35]) for _ in range(2))
    attributes, lengths, window, results = {"GroupCount": groups}, [], [], []
    for _ in range(count):
        taps, stride, dilation = draw.pick([3, 1, 1, 2, 4]), draw.pick([2, 1, 1, 1, 3]), draw.pick([1, 1, 1, 2, 3])
        start, end, extent = draw.pick([1, 0, 0, 2]), draw.pick([0, 0, 0, 1, 3]), (taps - 1) * dilation + 1
        length = draw.pick([5, 1, 2, 7, 18, 35][: 7 - count])
        if is_backward:
            length = max(length, math.ceil((start + end + 1 - extent) / stride) + 1)
            results.append((length - 1) * stride + extent - start - end)
        else:
            length = max(length, extent - start - end)
            results.append((length + start + end - extent) // stride + 1)
        lengths.append(length)
        window.append(taps)
        for name, value in ("Strides", stride), ("Dilations", dilation), ("StartPadding", start), ("EndPadding", end):
            attributes.setdefault(name, []).append(value)
    batch, leading = draw.pick([1, 1, 2]), (groups * channels, filters) if is_backward else (groups * filters, channels)
    return attributes, (batch, groups * channels, *lengths), (*leading, *window), (batch, groups * filters, *results)


def _convolved(desc, x, w):
    count, sizes = x.ndim - 2, desc.OutputTensor.Sizes[2:]
    options = {"stride": desc.Strides, "dilation": desc.Dilations, "groups": desc.GroupCount}
    if getattr(desc, "Mode", 1) == 0:
        w = w.flip(list(range(2, x.ndim)))
    if getattr(desc, "Direction", 0) == 1:
        y, starts = getattr(F, f"conv_transpose{count}d")(x, w, **options), desc.StartPadding
    else:
        padding = [n for pair in zip(desc.StartPadding[::-1], desc.EndPadding[::-1], strict=True) for n in pair]
        y, starts = getattr(F, f"conv{count}d")(F.pad(x, padding), w, **options), [0] * count
    y = F.pad(y, [n for size, start in zip(sizes[::-1], starts[::-1], strict=True) for n in (0, start + size)])
    return y[:, :, *(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))]


@oracle(ops.Convolution)
def convolution(draw, kind):
    dtype, is_backward = draw.data_type(kind), draw.pick([False, False, True])
    attributes, source, weights, (batch, filters, *lengths) = _convolution_sizes(draw, kind, is_backward)
    extra = [draw.pick([0, 0, 0, 1, 2] if is_backward else [0] * 9 + [1]) for _ in lengths]
    slack = [draw.pick([0, 0, stride - 1]) for stride in attributes["Strides"]]
    if not is_backward:
        slack = [0] * len(slack)
    desc = kind(
        InputTensor=draw.input(dtype, source),
        FilterTensor=draw.input(dtype, weights),
        BiasTensor=draw.input(dtype, (1, filters, *[1] * len(lengths))) if draw.chance() else None,
        OutputTensor=draw.output(dtype, (batch, filters, *np.sum([lengths, extra, slack], 0))),
        Mode=draw.pick(["cross_correlation", "cross_correlation", "convolution"]),
        Direction=int(is_backward),
        OutputPadding=extra,
        FusedActivation=_activation(draw),
        **attributes,
    )
    return convolution_case(draw, desc)


def convolution_case(draw, desc):
    inputs, dtype = _inputs(draw, desc), numpy_type(desc.InputTensor)
    x, w, bias = (wide(inputs.get(name, 0)) for name in ("InputTensor", "FilterTensor", "BiasTensor"))
    k_size = x.shape[1] // desc.GroupCount * w[0, 0].numel()
    error = sum_error(dtype, k_size, _convolved(desc, x.abs(), w.abs()) + bias.abs())
    expected, error = _activated(desc.FusedActivation, _convolved(desc, x, w) + bias, error, dtype)
    return Case(desc, inputs, {"OutputTensor": expected}, {"OutputTensor": error})


@oracle(ops.ConvolutionInteger, ops.QuantizedLinearConvolution)
def integer_convolution(draw, kind):
    attributes, source, weights, target = _convolution_sizes(draw, kind)
    output_type = "int32" if kind is ops.ConvolutionInteger else draw.pick(BYTES)
    types = {"Input": draw.data_type(kind), "Filter": draw.pick(BYTES), "Output": output_type, "Scale": "float32"}
    if kind is ops.QuantizedLinearConvolution and draw.chance():
        attributes["BiasTensor"] = draw.input("int32", (1, target[1], *[1] * (len(target) - 2)))
    desc = kind(
        InputTensor=draw.input(types["Input"], source),
        FilterTensor=draw.input(types["Filter"], weights),
        OutputTensor=draw.output(output_type, target),
        **_parameters(draw, kind, types, {"Input": (0, 1), "Filter": (1, target[1]), "Output": (0, 1)}),
        **attributes,
    )
    return integer_convolution_case(draw, desc)


def integer_convolution_case(draw, desc):
    inputs, count = _inputs(draw, desc), len(desc.Strides)
    x = wide(inputs["InputTensor"]) - _broadcastable(inputs, "InputZeroPointTensor", 0)
    sums = _convolved(
        desc, x, wide(inputs["FilterTensor"]) - _broadcastable(inputs, "FilterZeroPointTensor", count + 1)
    )
    if isinstance(desc, ops.ConvolutionInteger):
        return Case(desc, inputs, {"OutputTensor": sums.numpy()})
    scale = _broadcastable(inputs, "InputScaleTensor", 0) * _broadcastable(inputs, "FilterScaleTensor", count)
    return _quantized_case(desc, inputs, (sums + wide(inputs.get("BiasTensor", 0))) * scale, 0)
