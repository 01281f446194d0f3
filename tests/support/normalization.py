"""Cases for the four batch normalisations, and PyTorch's answers with a bound on the error of each output.

Each bound counts the roundings on the way, at half an epsilon each, and SUM for a sum.
"""

import math

import numpy as np
import torch

from anydml import ops
from anydml.schema.fields import Kind
from tests.support.accuracy import SUM, epsilon, wide
from tests.support.activations import activate_with_error
from tests.support.layouts import fit, lay_out, normal, numpy_type

DATA = ("InputTensor", "InputGradientTensor", "FusedAddTensor", "OutputTensor", "OutputGradientTensor")


def make_case(rng, kind, sizes, kept, dtype="float32", *, parameter_type=None, layouts=None, centre=0.5, **fields):
    """A description and its inputs, with statistics along the axes `kept`.

    `layouts` is one layout for all the data, a mapping from fields to layouts (packed otherwise), or "random".
    """
    parameter_sizes = [size if axis in kept else 1 for axis, size in enumerate(sizes)]
    layouts = dict.fromkeys(DATA, layouts) if isinstance(layouts, str) and layouts != "random" else layouts or {}
    tensors = {}
    for field in (field for field in kind.fields() if field.is_tensor and field.name not in fields):
        layout = f"any {field.kind.name.lower()}" if layouts == "random" else layouts.get(field.name, "packed")
        type_and_sizes = (dtype, sizes) if field.name in DATA else (parameter_type or dtype, parameter_sizes)
        tensors[field.name] = lay_out(rng, *type_and_sizes, layout)
    desc = kind(**tensors, **fields)
    inputs = {name: normal(rng, tensor, 0.25) for name, tensor in desc.tensors(Kind.INPUT).items()}
    inputs["InputTensor"] = normal(rng, desc.InputTensor, centre)
    if "MeanTensor" in inputs:
        inputs["MeanTensor"] = normal(rng, desc.MeanTensor, centre, 0.2)
        inputs["VarianceTensor"] = fit(desc.VarianceTensor, rng.uniform(0.2, 2, desc.VarianceTensor.Sizes))
    return desc, inputs


class _Channels:
    """Rearranges tensors to (samples, channels), which is what PyTorch normalises, and back."""

    def __init__(self, sizes, parameter_sizes):
        self.sizes, self.parameter_sizes = sizes, parameter_sizes
        self.order = sorted(range(len(sizes)), key=lambda axis: parameter_sizes[axis] > 1)

    def gather(self, name, values):
        if name in DATA:
            return wide(values.transpose(self.order)).reshape(-1, math.prod(self.parameter_sizes))
        return wide(np.broadcast_to(values, self.parameter_sizes)).flatten()

    def scatter(self, name, values):
        values = values.detach().numpy()
        if name in DATA:
            return values.reshape([self.sizes[axis] for axis in self.order]).transpose(np.argsort(self.order))
        return values.reshape(self.parameter_sizes)


def expected_outputs(desc, inputs):
    """For each output, the exact values and the bound on their error."""
    parameter_sizes = np.broadcast_shapes(*(values.shape for name, values in inputs.items() if name not in DATA))
    channels = _Channels(desc.InputTensor.Sizes, parameter_sizes)
    arguments = [channels.gather(name, inputs[name]) for name in desc.tensors(Kind.INPUT)]
    results = _ORACLES[type(desc)](desc, epsilon(numpy_type(desc.InputTensor)), *arguments)
    return {
        name: [channels.scatter(name, part) for part in result]
        for name, result in zip(desc.tensors(Kind.OUTPUT), results, strict=True)
    }


def _inference(desc, eps, x, mean, variance, scale, bias):
    y = torch.native_batch_norm(x - mean, scale, bias, torch.zeros_like(mean), variance, False, 0, desc.Epsilon)[0]
    error = eps * (3 * (y - bias).abs() + bias.abs())
    return [activate_with_error(desc.FusedActivation, y, eps, error)]


def _training(desc, eps, x, scale, bias, added=None):
    y = torch.native_batch_norm(x, scale, bias, None, None, True, 0, desc.Epsilon)[0]
    variance, mean = torch.var_mean(x, 0, correction=0)
    mean_error = (SUM + 1) * eps * x.abs().mean(0)
    variance_error = (SUM + 2.5) * eps * variance + mean_error**2  # an error of the mean cancels to first order
    widened = variance + desc.Epsilon
    error = (y - bias).abs() * (3.5 * eps + variance_error / widened / 2) + mean_error * scale.abs() / widened.sqrt()
    error += eps * bias.abs()
    if added is not None:
        y, error = y + added, error + eps * added.abs()
    return [activate_with_error(desc.FusedActivation, y, eps, error), (mean, mean_error), (variance, variance_error)]


def _parameter_gradient_errors(desc, eps, x, dy, mean, variance):
    moment = (dy * (x - mean)).abs().sum(0)
    return (SUM + 2.5) * eps * moment / (variance + desc.Epsilon).sqrt(), SUM * eps * dy.abs().sum(0)


def _gradient(desc, eps, x, dy, mean, variance, scale):
    leaves = [tensor.clone().requires_grad_() for tensor in (x, scale, torch.zeros_like(scale))]
    y = torch.native_batch_norm(*leaves, mean, variance, False, 0, desc.Epsilon)[0]
    dx, *others = torch.autograd.grad(y, leaves, dy)
    errors = 2.5 * eps * dx.abs(), *_parameter_gradient_errors(desc, eps, x, dy, mean, variance)
    return list(zip((dx, *others), errors, strict=True))


def _training_gradient(desc, eps, x, dy, mean, variance, scale):
    # What autograd calls for a training step. Called directly, it uses the statistics that we are given.
    inverse = (variance + desc.Epsilon).rsqrt()
    gradients = torch.ops.aten.native_batch_norm_backward(
        dy, x, scale, None, None, mean, inverse, True, desc.Epsilon, [True] * 3
    )
    centred = (x - mean).abs()
    summed = dy.abs().mean(0) + centred * (dy.abs() * centred).mean(0) * inverse**2
    dx_error = eps * scale.abs() * inverse * (3 * dy.abs() + (SUM + 6) * summed)
    return list(zip(gradients, (dx_error, *_parameter_gradient_errors(desc, eps, x, dy, mean, variance)), strict=True))


_ORACLES = {
    ops.BatchNormalization: _inference,
    ops.BatchNormalizationTraining: _training,
    ops.BatchNormalizationGrad: _gradient,
    ops.BatchNormalizationTrainingGrad: _training_gradient,
}
NORMALIZATIONS = list(_ORACLES)
