from dataclasses import dataclass

import torch

import anydml as dml
from bench.case import spell
from bench.gpu.case import Case, Problem, describe, empty, random_source

EPSILON = 1e-5


@dataclass(frozen=True)
class BatchNormalizationGrad(Case):
    """The channels are axis 1. Statistics are float32, also for float16 data, as in mixed-precision training."""

    operator = "batch_normalization_grad"
    sizes: tuple[int, ...]
    nhwc: bool = False

    def traits(self):
        return [spell(self.sizes), self.nhwc and "nhwc"]

    def problem(self, seed=0):
        random = random_source(seed)
        per_channel = [size if axis == 1 else 1 for axis, size in enumerate(self.sizes)]
        inputs = {
            "InputTensor": random(self.sizes, self.dtype, self.nhwc),
            "InputGradientTensor": random(self.sizes, self.dtype, self.nhwc),
            "MeanTensor": random(per_channel, "float32"),
            "VarianceTensor": random(per_channel, "float32", low=0.5, high=2),
            "ScaleTensor": random(per_channel, "float32"),
        }
        outputs = {
            "OutputGradientTensor": empty(self.sizes, self.dtype, self.nhwc),
            "OutputScaleGradientTensor": empty(per_channel, "float32"),
            "OutputBiasGradientTensor": empty(per_channel, "float32"),
        }
        return Problem(dml.ops.BatchNormalizationGrad(**describe(inputs | outputs), Epsilon=EPSILON), inputs, outputs)

    def reference(self, problem):
        return self._formula(torch.rsqrt, *(tensor.double() for tensor in problem.inputs.values()))

    def aten(self, x, dy, *statistics):
        mean, variance, scale = (tensor.flatten() for tensor in statistics)
        unsaved = mean.new_empty(0)  # what autograd passes in evaluation mode. The CUDA kernels refuse None
        backward = torch.ops.aten.native_batch_norm_backward.default
        return backward(dy, x, scale, mean, variance, unsaved, unsaved, False, EPSILON, [True] * 3)

    def jax(self, jax, x, dy, *statistics):
        if self.nhwc:
            statistics = [jax.numpy.moveaxis(array, 1, -1) for array in statistics]
        dx, *sums = self._formula(jax.lax.rsqrt, x.astype("float32"), dy.astype("float32"), *statistics)
        return [dx.astype(x.dtype), *sums]

    @staticmethod
    def _formula(rsqrt, x, dy, mean, variance, scale):
        axes = tuple(axis for axis, size in enumerate(mean.shape) if size == 1)
        inv_std = rsqrt(variance + EPSILON)
        return [dy * (scale * inv_std), (dy * (x - mean)).sum(axes) * inv_std.flatten(), dy.sum(axes)]


def cases(dtype):
    required = {"dtype": dtype, "over_floor": 1.15, "speedup": 1.3}
    return [
        BatchNormalizationGrad((64, 64, 112, 112), **required),
        BatchNormalizationGrad((64, 256, 56, 56), **required),
        BatchNormalizationGrad((256, 2048, 7, 7), **required),
        BatchNormalizationGrad((64, 256, 56, 56), nhwc=True, **required),
        BatchNormalizationGrad((65536, 512), **required),
        BatchNormalizationGrad((256, 512, 13, 13), dtype=dtype),
        BatchNormalizationGrad((21, 1024, 13, 13), dtype=dtype),
        BatchNormalizationGrad((64, 3, 224, 224), nhwc=True, dtype=dtype),
    ]
