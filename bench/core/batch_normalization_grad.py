from dataclasses import dataclass, replace

import torch

import anydml as dml
from bench.core.workload import CoreWorkload, in_both_types
from bench.harness import probes
from bench.harness.case import hyphenated, spell
from bench.operands import Call, describe
from bench.peers import pytorch

EPSILON = 1e-5
BACKWARD = torch.ops.aten.native_batch_norm_backward.default  # its `out` form only adds a copy


@dataclass(frozen=True)
class BatchNormalizationGrad(CoreWorkload):
    """The channels are axis 1. Statistics are float32, also for float16 data, as in mixed-precision training."""

    sizes: tuple[int, ...]
    nhwc: bool = False
    mixed_layouts: bool = False  # the incoming gradient alone has the other layout

    def label(self):
        return hyphenated(spell(self.sizes), nhwc=self.nhwc, mixed_layouts=self.mixed_layouts)

    def call(self, on):
        per_channel = [size if axis == 1 else 1 for axis, size in enumerate(self.sizes)]
        inputs = {
            "InputTensor": on.random(self.sizes, self.dtype, nhwc=self.nhwc),
            "InputGradientTensor": on.random(self.sizes, self.dtype, nhwc=self.nhwc != self.mixed_layouts),
            "MeanTensor": on.random(per_channel),
            "VarianceTensor": on.random(per_channel, low=0.5, high=2),
            "ScaleTensor": on.random(per_channel),
        }
        tensors = {name: describe(tensor) for name, tensor in inputs.items()}
        desc = dml.ops.BatchNormalizationGrad(
            **tensors,
            OutputGradientTensor=tensors["InputTensor"],
            OutputScaleGradientTensor=tensors["ScaleTensor"],
            OutputBiasGradientTensor=tensors["ScaleTensor"],
            Epsilon=EPSILON,
        )
        return Call(desc, inputs)

    def aten(self, *inputs):
        return BACKWARD(*_aten_arguments(*inputs))

    def jax(self, jax, x, dy, *statistics):
        if self.nhwc:
            statistics = [jax.numpy.moveaxis(array, 1, -1) for array in statistics]
        dx, *sums = _formula(jax.lax.rsqrt, x.astype("float32"), dy.astype("float32"), *statistics)
        return [dx.astype(x.dtype), *sums]

    def probes(self, posed):
        return probes.memory(posed.outputs[0], *posed.inputs[:2])

    def reference(self, posed):
        return _formula(torch.rsqrt, *(tensor.double() for tensor in posed.inputs))

    def cpu_peers(self, posed):
        arguments = _aten_arguments(*posed.inputs)
        return {
            "torch": lambda: pytorch.eager(BACKWARD, *arguments),
            "torch.compile": lambda: pytorch.eager(pytorch.compiled(BACKWARD), *arguments),
        }


def _aten_arguments(x, dy, *statistics):
    mean, variance, scale = (tensor.flatten() for tensor in statistics)
    unsaved = mean.new_empty(0) if x.is_cuda else None  # the CUDA kernels need what autograd passes in evaluation mode
    return dy, x, scale, mean, variance, unsaved, unsaved, False, EPSILON, [True] * 3


def _formula(rsqrt, x, dy, mean, variance, scale):
    axes = tuple(axis for axis, size in enumerate(mean.shape) if size == 1)
    inv_std = rsqrt(variance + EPSILON)
    return [dy * (scale * inv_std), (dy * (x - mean)).sum(axes) * inv_std.flatten(), dy.sum(axes)]


def on_gpu(_dtype):
    targets = {"over_limit": 1.15, "required": 1.3}
    odd = {"net_over_limit": 1.25}
    return [
        BatchNormalizationGrad((64, 64, 112, 112), **targets),
        BatchNormalizationGrad((64, 256, 56, 56), **targets),
        BatchNormalizationGrad((256, 2048, 7, 7), **targets),
        BatchNormalizationGrad((64, 256, 56, 56), nhwc=True, **targets),
        BatchNormalizationGrad((65536, 512), **targets),
        BatchNormalizationGrad((256, 512, 13, 13), **odd),
        BatchNormalizationGrad((21, 1024, 13, 13), **odd),
        BatchNormalizationGrad((16, 256, 65, 65), **odd),
        BatchNormalizationGrad((64, 255, 27, 27), **odd),
        BatchNormalizationGrad((255, 333, 7, 7), **odd),
        BatchNormalizationGrad((31, 75, 77, 77), nhwc=True, **odd),
        BatchNormalizationGrad((64, 3, 224, 224), nhwc=True, **odd),
    ]


ON_CPU = [
    BatchNormalizationGrad((32, 64, 112, 112)),
    BatchNormalizationGrad((32, 256, 56, 56)),
    BatchNormalizationGrad((64, 2048, 7, 7)),
    BatchNormalizationGrad((32, 256, 56, 56), nhwc=True),
    BatchNormalizationGrad((16384, 512)),
    BatchNormalizationGrad((13, 67, 37, 37)),
    BatchNormalizationGrad((13, 67, 37, 37), nhwc=True),
    BatchNormalizationGrad((16, 3, 224, 224)),
    BatchNormalizationGrad((16, 3, 224, 224), nhwc=True),
    BatchNormalizationGrad((1, 256, 14, 14)),
    BatchNormalizationGrad((8, 2048, 7, 7)),
    BatchNormalizationGrad((16, 64, 56, 56), mixed_layouts=True),
    BatchNormalizationGrad((32, 256, 56, 56), dtype="float16"),
    BatchNormalizationGrad((32, 256, 56, 56), nhwc=True, dtype="float16"),
    BatchNormalizationGrad((64, 2048, 7, 7), dtype="float16"),
    BatchNormalizationGrad((16, 64, 56, 56), mixed_layouts=True, dtype="float16"),
]
WORKLOADS = {"cpu": [replace(each, over_limit=1.6) for each in ON_CPU], "cuda": in_both_types(on_gpu)}
