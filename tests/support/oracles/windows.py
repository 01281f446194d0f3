"""Pooling, folding, local response normalisation and the newer resamplings, by PyTorch and its autograd."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import torch
from torch.nn import functional

from anydml import ops
from tests.support import resampling
from tests.support.accuracy import SUM, epsilon, wide
from tests.support.oracles import Case, oracle


def fields_of(kind, **fields):
    return kind(**{field.name: fields[field.name] for field in kind.fields()})


@dataclass
class Geometry:
    """An image's sizes, and a window's arrays."""

    sizes: tuple
    window: list
    strides: list
    dilations: list
    start: list
    end: list
    rounds_up: bool = False

    @classmethod
    def even(cls, sizes, window, stride=1, padding=0, dilation=1):
        return cls(sizes, *([value] * (len(sizes) - 2) for value in (window, stride, dilation, padding, padding)))

    @classmethod
    def drawn(cls, draw, kind):
        sizes, axes = draw.sizes(draw.rank(kind.ranks), most=1500), []
        is_global = draw.pick([False] * 6 + [True])
        for length in sizes[2:]:
            few = len(sizes) > 5
            start, end = (draw.pick([0, 0, 1] if few else [0, 0, 1, 2, 5]) for _ in range(2))
            dilation = draw.pick([1, 1, 2, 3]) if any(f.name == "Dilations" for f in kind.fields()) else 1
            size = min(draw.pick([2, 1] if few else [2, 1, 3, 3, 5, 9, 40]), (start + length + end - 1) // dilation + 1)
            axes.append(
                (length, 1, 1, 0, 0) if is_global else (size, draw.pick([1, 1, 2, 2, 3, 7]), dilation, start, end)
            )
        rounds_up = kind not in (ops.Fold, ops.Unfold) and draw.chance()
        return cls(sizes, *map(list, zip(*axes, strict=True)), rounds_up)

    @property
    def fields(self):
        arrays = {"Strides": self.strides, "Dilations": self.dilations, "StartPadding": self.start}
        return {"WindowSize": self.window, "WindowSizes": self.window, "EndPadding": self.end, **arrays}

    def windows(self, image, padding=0, beyond=None):
        """The image's windows, with the axes batch, channel, the positions, and last a window's elements.

        `beyond` fills what rounding up adds after the padding.
        """
        amounts = [amount for pair in zip(self.start[::-1], self.end[::-1], strict=True) for amount in pair]
        image = functional.pad(image, amounts, value=padding)
        for axis, (size, stride, dilation) in enumerate(zip(self.window, self.strides, self.dilations, strict=True), 2):
            extent = (size - 1) * dilation + 1
            if self.rounds_up:
                amounts = [0, 0] * (image.dim() - 1 - axis) + [0, stride - 1]
                image = functional.pad(image, amounts, value=padding if beyond is None else beyond)
            image = image.unfold(axis, extent, stride)[..., ::dilation]
        return image.flatten(len(self.sizes))

    @property
    def pooled(self):
        return tuple(self.windows(torch.empty(self.sizes, device="meta")).shape[:-1])

    def average(self, image, include_padding):
        counts = self.windows(torch.ones_like(image), int(include_padding), beyond=0).sum(-1)
        return self.windows(image).sum(-1) / counts.clamp(min=1)

    def winners(self, values):
        """The flat index of each window's first maximum, or -1. Ranks stand for the values, so any type will do."""
        ranks = np.unique(values if values.dtype.kind in "iu" else values.astype(float), return_inverse=True)[1]
        picked = self.windows(torch.from_numpy(ranks.reshape(self.sizes)), -1).argmax(-1, keepdim=True)
        return self.windows(torch.arange(values.size).reshape(self.sizes), -1).gather(-1, picked)[..., 0].numpy()

    def columns(self, image):
        return self.windows(image).movedim(-1, 2).flatten(3).flatten(1, 2)

    def sum_error(self, dtype):
        """The error relative to the sum of magnitudes: that of a short sum and a rounded weight on each axis."""
        return sum(1 + min(size, 32) ** 0.5 for size in self.window) * epsilon(dtype)


def pulled_back(function, sizes, *gradients):
    image = torch.zeros(sizes, dtype=torch.float64, requires_grad=True)
    return [torch.autograd.grad(function(image), image, gradient)[0] for gradient in gradients]


def _pooling(draw, kind, geometry, dtype, **fields):
    source, target = draw.input(dtype, geometry.sizes), draw.output(dtype, geometry.pooled)
    return fields_of(kind, InputTensor=source, OutputTensor=target, **geometry.fields, **fields)


@oracle(ops.AveragePooling, ops.AveragePooling1)
def average(draw, kind, geometry=None):
    geometry = geometry or Geometry.drawn(draw, kind)
    desc = _pooling(draw, kind, geometry, draw.data_type(kind), IncludePadding=draw.chance())
    x = draw.values(desc.InputTensor)
    exact, magnitude = (geometry.average(values, desc.IncludePadding) for values in (wide(x), wide(x).abs()))
    errors = {"OutputTensor": geometry.sum_error(x.dtype) * magnitude}
    return Case(desc, {"InputTensor": x}, {"OutputTensor": exact}, errors)


@oracle(ops.AveragePoolingGrad)
def average_gradient(draw, kind, geometry=None):
    geometry, dtype = geometry or Geometry.drawn(draw, kind), draw.data_type(kind)
    desc = fields_of(
        kind,
        InputGradientTensor=draw.input(dtype, geometry.pooled),
        OutputGradientTensor=draw.output(dtype, geometry.sizes),
        IncludePadding=draw.chance(),
        **geometry.fields,
    )
    dy = draw.values(desc.InputGradientTensor)
    exact, magnitude = pulled_back(
        lambda x: geometry.average(x, desc.IncludePadding), geometry.sizes, wide(dy), wide(dy).abs()
    )
    errors = {"OutputGradientTensor": geometry.sum_error(dy.dtype) * magnitude}
    return Case(desc, {"InputGradientTensor": dy}, {"OutputGradientTensor": exact}, errors)


@oracle(ops.LpPooling, ops.LpPooling1)
def norm(draw, kind, geometry=None):
    geometry = geometry or Geometry.drawn(draw, kind)
    desc = _pooling(draw, kind, geometry, draw.data_type(kind), P=draw.pick([2, 1, 3, 4]))
    x = draw.values(desc.InputTensor)
    exact = torch.linalg.vector_norm(geometry.windows(wide(x)), desc.P, -1)
    # A root errs by the rounding of its exponent times the logarithm of the result, and each power by a few ULP.
    relative = geometry.sum_error(x.dtype) + (4 + exact.clamp(min=1e-30).log().abs()) * epsilon(x.dtype)
    return Case(desc, {"InputTensor": x}, {"OutputTensor": exact}, {"OutputTensor": relative * exact})


@oracle(ops.QuantizedLinearAveragePooling)
def quantized_average(draw, kind, geometry=None):
    geometry = geometry or Geometry.drawn(draw, kind)
    rank, types = len(geometry.sizes), {"Input": draw.data_type(kind), "Output": draw.data_type(kind)}
    per_channel = (1, geometry.sizes[1], *[1] * (rank - 2))
    tensors = {"InputTensor": draw.input(types["Input"], geometry.sizes)}
    for side, dtype in types.items():
        shapes = [
            (1,) * (draw.wanted_rank if draw.wanted_rank in range(1, 6) else rank),
            (1,),
            per_channel[1:],
            per_channel,
        ]
        tensors[f"{side}ScaleTensor"] = draw.input("float32", draw.pick(shapes))
        tensors[f"{side}ZeroPointTensor"] = draw.input(dtype, draw.pick(shapes)) if draw.chance() else None
    output = draw.output(types["Output"], geometry.pooled)
    desc = fields_of(kind, **tensors, OutputTensor=output, IncludePadding=draw.chance(), **geometry.fields)
    inputs = {name: draw.values(t, 0.5, 2) if "Scale" in name else draw.values(t) for name, t in tensors.items() if t}
    x, scale, zero, output_scale, output_zero = (wide(inputs.get(name, np.zeros(1))) for name in tensors)
    real = geometry.average((x - zero) * scale, desc.IncludePadding) / output_scale
    limits = np.iinfo(types["Output"])
    # Rounding may go either way within float32's error of a tie.
    low, high = (((real + slack).round() + output_zero).clamp(limits.min, limits.max) for slack in (-2e-4, 2e-4))
    return Case(desc, inputs, {"OutputTensor": (low + high) / 2}, {"OutputTensor": (high - low) / 2})


def _with_ties(draw, tensor):
    if draw.chance():
        return draw.values(tensor)
    values = draw.values(tensor, -2, 2)
    return values if values.dtype.kind in "iu" else np.round(values.astype(float)).astype(values.dtype)


@oracle(ops.MaxPooling, ops.MaxPooling1, ops.MaxPooling2)
def maximum(draw, kind, geometry=None):
    geometry = geometry or Geometry.drawn(draw, kind)
    index_type = draw.pick(["uint32", "uint64", None]) if kind is not ops.MaxPooling else None
    indices = index_type and draw.output(index_type, geometry.pooled)
    desc = _pooling(draw, kind, geometry, draw.data_type(kind), OutputIndicesTensor=indices)
    x = _with_ties(draw, desc.InputTensor)
    winners, least = geometry.winners(x), np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    expected = {"OutputTensor": np.append(x, np.array(least, x.dtype))[winners]}
    if indices:
        expected["OutputIndicesTensor"] = winners.astype(index_type)
    return Case(desc, {"InputTensor": x}, expected)


@oracle(ops.MaxPoolingGrad)
def maximum_gradient(draw, kind, geometry=None):
    geometry, dtype = geometry or Geometry.drawn(draw, kind), draw.data_type(kind)
    desc = fields_of(
        kind,
        InputTensor=draw.input(dtype, geometry.sizes),
        InputGradientTensor=draw.input(dtype, geometry.pooled),
        OutputGradientTensor=draw.output(dtype, geometry.sizes),
        **geometry.fields,
    )
    x, dy = _with_ties(draw, desc.InputTensor), draw.values(desc.InputGradientTensor)
    winners = torch.from_numpy(geometry.winners(x))
    exact, magnitude, terms = pulled_back(
        lambda image: functional.pad(image.flatten(), (0, 1))[winners],
        geometry.sizes,
        *(wide(dy), wide(dy).abs(), torch.ones_like(wide(dy))),
    )
    errors = {"OutputGradientTensor": (terms - 1).clamp(min=0).sqrt() * epsilon(dtype) * magnitude}
    return Case(desc, {"InputTensor": x, "InputGradientTensor": dy}, {"OutputGradientTensor": exact}, errors)


@oracle(ops.MaxUnpooling)
def unpooling(draw, kind):
    sizes, dtype = draw.sizes(4, most=500), draw.data_type(kind)
    output = draw.output(dtype, [size * draw.pick([1, 2]) for size in sizes])
    source, index_tensor = draw.input(dtype, sizes), draw.output(draw.pick(["uint32", "uint64"]), sizes)
    count, index_type = math.prod(output.Sizes), index_tensor.DataType.name.lower()
    x, indices = draw.values(source), draw.rng.permutation(count)[: math.prod(sizes)].reshape(sizes).astype(index_type)
    is_out_of_range = draw.rng.random(sizes) < 0.1
    indices[is_out_of_range] = draw.values(index_tensor, count, 2**64)[is_out_of_range]
    expected = np.zeros(output.Sizes, x.dtype)
    expected.flat[indices[~is_out_of_range].astype(int)] = x[~is_out_of_range]
    desc = kind(InputTensor=source, IndicesTensor=index_tensor, OutputTensor=output)
    return Case(desc, {"InputTensor": x, "IndicesTensor": indices}, {"OutputTensor": expected})


@oracle(ops.Fold, ops.Unfold)
def folding(draw, kind, geometry=None):
    geometry, dtype = geometry or Geometry.drawn(draw, kind), draw.data_type(kind)
    element_numbers = geometry.columns(torch.arange(1, math.prod(geometry.sizes) + 1).reshape(geometry.sizes)).numpy()
    element_numbers = element_numbers.reshape(
        draw.pick([(1,) * (len(geometry.sizes) - 3), ()]) + element_numbers.shape
    )  # 0 is the padding
    sizes = (geometry.sizes, element_numbers.shape)[:: 1 if kind is ops.Unfold else -1]
    source, target = draw.input(dtype, sizes[0]), draw.output(dtype, sizes[1])
    desc, x = fields_of(kind, InputTensor=source, OutputTensor=target, **geometry.fields), draw.values(source)
    if kind is ops.Unfold:
        return Case(desc, {"InputTensor": x}, {"OutputTensor": np.append(np.zeros(1, x.dtype), x)[element_numbers]})

    def folded(values):
        sums = np.zeros(math.prod(geometry.sizes) + 1, values.dtype)
        np.add.at(sums, element_numbers, values)
        return sums[1:].reshape(geometry.sizes)

    if x.dtype.kind in "iu":
        return Case(desc, {"InputTensor": x}, {"OutputTensor": folded(x)})
    error = np.sqrt(folded(np.ones(x.shape))) * epsilon(dtype) * folded(abs(x.astype(float)))
    return Case(desc, {"InputTensor": x}, {"OutputTensor": folded(x.astype(float))}, {"OutputTensor": error})


@oracle(ops.LocalResponseNormalization, ops.LocalResponseNormalizationGrad)
def local_response(draw, kind, sizes=None):
    sizes, dtype, size = sizes or draw.sizes(4), draw.data_type(kind), draw.pick([3, 1, 2, 4, 5, 9])
    source, gradient, target = draw.input(dtype, sizes), draw.input(dtype, sizes), draw.output(dtype, sizes)
    tensors = {"InputTensor": source, "InputGradientTensor": gradient}
    desc = fields_of(
        kind,
        **tensors,
        OutputTensor=target,
        OutputGradientTensor=target,
        CrossChannel=draw.chance(),
        LocalSize=size,
        Alpha=draw.pick([1e-4, 0.3, 2]),
        Beta=draw.pick([0.75, 0.5, 1, 0.3]),
        Bias=draw.pick([1, 2, 0.5]),
    )
    inputs = {name: draw.values(tensor) for name, tensor in tensors.items() if hasattr(desc, name)}
    x = wide(inputs["InputTensor"]).requires_grad_()
    squares = x * x
    for axis in [1] if desc.CrossChannel else [2, 3]:
        padded = functional.pad(squares.movedim(axis, -1), ((size - 1) // 2, size // 2))
        squares = padded.unfold(-1, size, 1).sum(-1).movedim(-1, axis)
    gain = (desc.Bias + desc.Alpha / size * squares) ** -desc.Beta
    relative = (4 + size ** (0.5 if desc.CrossChannel else 1)) * epsilon(dtype)  # a sum, a power and a division
    if kind is ops.LocalResponseNormalization:
        exact = (x * gain).detach()
        return Case(desc, inputs, {"OutputTensor": exact}, {"OutputTensor": relative * exact.abs()})
    dy = wide(inputs["InputGradientTensor"])
    (exact,) = torch.autograd.grad(x * gain, x, dy, retain_graph=True)
    magnitude = (dy * gain).abs().detach() + torch.autograd.grad(gain, x, (dy * x).abs().detach())[0].abs()
    return Case(desc, inputs, {"OutputGradientTensor": exact}, {"OutputGradientTensor": 2 * relative * magnitude})


@oracle(ops.Upsample2D)
def upsampling(draw, kind):
    sizes, dtype = draw.sizes(draw.rank(kind.ranks), most=400), draw.data_type(kind)
    width, height, is_linear = draw.pick([2, 1, 3, 5]), draw.pick([3, 1, 2, 4]), draw.chance()
    source, target = draw.input(dtype, sizes), draw.output(dtype, (*sizes[:-2], sizes[-2] * height, sizes[-1] * width))
    mode = "linear" if is_linear else "nearest_neighbor"
    desc = kind(InputTensor=source, OutputTensor=target, ScaleSize=(width, height), InterpolationMode=mode)
    x = draw.values(source)
    exact, magnitude = (
        functional.interpolate(
            values.reshape(1, -1, *sizes[-2:]), target.Sizes[-2:], mode="bilinear" if is_linear else "nearest-exact"
        ).reshape(target.Sizes)
        for values in (wide(x), wide(x).abs())
    )
    # PyTorch's own coordinates are rounded to float64.
    error = (SUM + 2) * epsilon(dtype) * magnitude + 1e-13 if is_linear else 0
    return Case(desc, {"InputTensor": x}, {"OutputTensor": exact}, {"OutputTensor": error})


@oracle(ops.Resample3)
def antialiased(draw, kind):
    sizes, dtype = draw.sizes(draw.rank(kind.ranks)), draw.data_type(kind)
    resized = [max(int(size * draw.pick([1, 0.1, 0.3, 0.45, 0.5, 0.7, 1.5])), 1) for size in sizes]
    axes, sampling = resampling.axes_between(sizes, resized), draw.pick(["linear"] * 3 + ["floor", "ceiling"])
    desc = kind(
        InputTensor=draw.input(dtype, sizes),
        OutputTensor=draw.output(dtype, resized),
        InterpolationMode="linear" if sampling == "linear" else "nearest_neighbor",
        RoundingDirection=resampling.ROUNDING_DIRECTIONS.get(sampling, "increasing"),
        Scales=[axis.scale for axis in axes],
        InputPixelOffsets=[0.5] * len(axes),
        OutputPixelOffsets=[-0.5] * len(axes),
        Antialiased=draw.pick([True, True, False]),
    )
    x = draw.values(desc.InputTensor)
    if sampling != "linear":
        return Case(desc, {"InputTensor": x}, {"OutputTensor": resampling.expected_output(kind, axes, sampling, x)[0]})
    both, roundings = torch.stack([wide(x), wide(x).abs()]), 0
    for number, axis in enumerate(axes, 1):
        rows, widens = both.movedim(number, -1), desc.Antialiased and axis.scale < Fraction(1, 2)
        flat = functional.interpolate(
            rows.reshape(1, -1, 1, axis.source_size), (1, axis.size), mode="bilinear", antialias=widens
        )
        both = flat.reshape(*rows.shape[:-1], axis.size).movedim(-1, number)
        if axis.scale != 1:
            roundings += 1 + SUM if widens else 1
    error = (SUM + roundings) * epsilon(dtype) * both[1] + 1e-13 * float(both[1].max())
    return Case(desc, {"InputTensor": x}, {"OutputTensor": both[0]}, {"OutputTensor": error})
