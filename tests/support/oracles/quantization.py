"""The quantising operators, in NumPy. The tests in tests/ops/quantization check them against ONNX Runtime too."""

import ml_dtypes
import numpy as np

from anydml import ops
from anydml.schema.data_types import FLOATS, QUANTIZED
from tests.support.accuracy import epsilon
from tests.support.layouts import fit, numpy_type
from tests.support.oracles import Case, oracle

SMALL_INTEGERS = ["int8", "uint8", "int4", "uint4", "int4", "uint4"]


def wide(values):
    return 0 if values is None else values.astype(np.float64)


def scales_for(draw, tensor):
    """Random scales. They are often powers of two, which give exact ties."""
    if draw.chance():
        return fit(tensor, 2.0 ** draw.rng.integers(-3, 2, tensor.Sizes))
    return draw.values(tensor, 0.05, 1.5)


def reals_for(draw, tensor):
    if numpy_type(tensor).kind == "i":
        return draw.values(tensor, -300, 300)
    values = np.round(draw.rng.normal(size=tensor.Sizes) * draw.pick([3, 100]) * 16) / 16
    return fit(tensor, np.where(draw.rng.random(tensor.Sizes) < 0.02, draw.pick([np.inf, -np.inf, 1e30]), values))


def quantize(real, error, zero_point, tensor, ties_are_exact=True):
    """The integers, and how far each may be off: a step, where `error` reaches across a tie that is not exact."""
    limits = ml_dtypes.iinfo(numpy_type(tensor))
    with np.errstate(invalid="ignore"):
        from_tie = abs(real % 1 - 0.5)
    whole = np.clip(np.rint(real) + wide(zero_point), limits.min, limits.max)
    return whole, ((from_tie <= error) & ~(ties_are_exact & (from_tie == 0))).astype(float)


def quantized_case(desc, inputs, real, zero_point, error=None):
    error = 2.0**-24 * abs(real) if error is None else error
    whole, steps = quantize(real, error, zero_point, desc.OutputTensor)
    return Case(desc, present(inputs), {"OutputTensor": whole}, {"OutputTensor": steps})


def dequantized_case(desc, inputs, x, scale, zero_point):
    real = (wide(x) - wide(zero_point)) * wide(scale)
    error = epsilon(numpy_type(desc.OutputTensor)) * abs(real)
    return Case(desc, present(inputs), {"OutputTensor": real}, {"OutputTensor": error})


def present(inputs):
    return {name: values for name, values in inputs.items() if values is not None}


def optional(draw, dtype, sizes):
    """A zero point's description and values, or None for both."""
    tensor = draw.input(dtype, sizes) if draw.chance() else None
    return tensor, tensor and draw.values(tensor)


@oracle(ops.ElementWiseQuantizeLinear)
def quantize_linear(draw, kind):
    sizes, real, small = draw.sizes(draw.rank(kind.ranks)), draw.other_type(FLOATS), draw.other_type(QUANTIZED)
    source = draw.pick([real, real, "int32"])
    zero_tensor, zero_point = optional(draw, small, sizes)
    desc = kind(
        InputTensor=draw.input(source, sizes),
        ScaleTensor=draw.input("float32" if source == "int32" else real, sizes),
        ZeroPointTensor=zero_tensor,
        OutputTensor=draw.output(small, sizes),
    )
    x, scale = reals_for(draw, desc.InputTensor), scales_for(draw, desc.ScaleTensor)
    inputs = {"InputTensor": x, "ScaleTensor": scale, "ZeroPointTensor": zero_point}
    return quantized_case(desc, inputs, wide(x) / wide(scale), zero_point)


@oracle(ops.ElementWiseDequantizeLinear)
def dequantize_linear(draw, kind):
    sizes, real, small = draw.sizes(draw.rank(kind.ranks)), draw.other_type(FLOATS), draw.other_type(kind.data_types)
    zero_tensor, zero_point = optional(draw, small, sizes)
    desc = kind(
        InputTensor=draw.input(small, sizes),
        ScaleTensor=draw.input(real, sizes),
        ZeroPointTensor=zero_tensor,
        OutputTensor=draw.output(real, sizes),
    )
    x, scale = draw.values(desc.InputTensor), scales_for(draw, desc.ScaleTensor)
    inputs = {"InputTensor": x, "ScaleTensor": scale, "ZeroPointTensor": zero_point}
    return dequantized_case(desc, inputs, x, scale, zero_point)


@oracle(ops.ElementWiseQuantizedLinearAdd)
def quantized_add(draw, kind):
    sizes, tensors, inputs = draw.sizes(draw.rank(kind.ranks)), {}, {}
    for name in "A", "B", "Output":
        small, ones = draw.other_type(QUANTIZED), (1,) * len(sizes)
        data, scale, zero_point = f"{name}Tensor", f"{name}ScaleTensor", f"{name}ZeroPointTensor"
        tensors[data] = (draw.output if name == "Output" else draw.input)(small, sizes)
        inputs[data] = None if name == "Output" else draw.values(tensors[data])
        tensors[scale] = draw.input("float32", ones)
        inputs[scale] = scales_for(draw, tensors[scale])
        tensors[zero_point], inputs[zero_point] = optional(draw, small, ones)
    a, b = (
        (wide(inputs[f"{name}Tensor"]) - wide(inputs[f"{name}ZeroPointTensor"])) * inputs[f"{name}ScaleTensor"]
        for name in "AB"
    )
    scale, zero_point = inputs["OutputScaleTensor"], inputs["OutputZeroPointTensor"]
    return quantized_case(kind(**tensors), inputs, (a + b) / scale, zero_point, 2.0**-22 * (abs(a) + abs(b)) / scale)


@oracle(ops.DynamicQuantizeLinear)
def dynamic_quantize(draw, kind):
    sizes, small = draw.sizes(draw.rank(kind.ranks)), draw.other_type(QUANTIZED)
    desc = kind(
        InputTensor=draw.input(draw.other_type(FLOATS), sizes),
        OutputTensor=draw.output(small, sizes),
        OutputScaleTensor=draw.output("float32", ones := (1,) * len(sizes)),
        OutputZeroPointTensor=draw.output(small, ones),
    )
    x = draw.values(desc.InputTensor, *draw.pick([(-3, 5), (2, 9), (-40, -1)]))
    low, high = min(wide(x).min(), 0), max(wide(x).max(), 0)
    scale = np.full(ones, (high - low) / 255)
    near = 255 * 2.0**-22  # the scale is rounded twice, and a quotient once more
    zero_point, shift = quantize(np.iinfo(small).min - low / scale, near, None, desc.OutputTensor, ties_are_exact=False)
    whole, steps = quantize(wide(x) / scale, near, zero_point, desc.OutputTensor, ties_are_exact=False)
    names = kind.tensor_names()[1]
    errors = dict(zip(names, (steps + shift, 2.0**-23 * scale, shift), strict=True))
    return Case(desc, {"InputTensor": x}, dict(zip(names, (whole, scale, zero_point), strict=True)), errors)


@oracle(ops.Quantize, ops.Dequantize)
def blockwise(draw, kind):
    sizes, real, small = draw.sizes(draw.rank(kind.ranks)), draw.other_type(FLOATS), draw.pick(SMALL_INTEGERS)
    last = draw.pick([1, 2, 16]) * sizes[-1]
    sizes = (*sizes[:-1], last if np.prod(sizes) < 200 else sizes[-1])
    blocks = tuple(draw.pick([n for n in range(1, size + 1) if size % n == 0]) for size in sizes)
    scale_tensor, (zero_tensor, zero_point) = draw.input(real, blocks), optional(draw, small, blocks)
    source, target = (real, small) if kind is ops.Quantize else (small, real)
    desc = kind(
        InputTensor=draw.input(source, sizes),
        QuantizationType="scale_zero_point" if zero_tensor else "scale",
        QuantizationTensors=[scale_tensor, zero_tensor] if zero_tensor else [scale_tensor],
        OutputTensor=draw.output(target, sizes),
    )
    x = reals_for(draw, desc.InputTensor) if kind is ops.Quantize else draw.values(desc.InputTensor)
    scale = scales_for(draw, scale_tensor)
    inputs = {"InputTensor": x, "QuantizationTensors[0]": scale, "QuantizationTensors[1]": zero_point}
    block = np.ones([size // count for size, count in zip(sizes, blocks, strict=True)])
    zero_point = zero_point if zero_tensor else np.full(blocks, {"uint4": 8, "uint8": 128}.get(small, 0))
    scale, zero_point = np.kron(wide(scale), block), np.kron(wide(zero_point), block)
    if kind is ops.Quantize:
        return quantized_case(desc, inputs, wide(x) / scale, zero_point)
    return dequantized_case(desc, inputs, x, scale, zero_point)
