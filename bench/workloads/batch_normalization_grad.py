from dataclasses import dataclass

import torch

import anydml as dml
from bench import peers, probes
from bench.case import Case, Problem, describe, empty_like, random, spell

EPSILON = 1e-5


@dataclass(frozen=True)
class BatchNormalizationGrad(Case):
    """The channels are axis 1. Statistics are float32, also for float16 data, as in mixed-precision training."""

    operator = "batch_normalization_grad"
    sizes: tuple[int, ...]
    nhwc: bool = False
    mixed_layouts: bool = False  # the incoming gradient alone has the other layout

    def traits(self):
        return [spell(self.sizes), self.nhwc and "nhwc", self.mixed_layouts and "mixed_layouts"]

    def problem(self):
        per_channel = [size if axis == 1 else 1 for axis, size in enumerate(self.sizes)]
        inputs = {
            "InputTensor": random(self.sizes, self.dtype, self.nhwc),
            "InputGradientTensor": random(self.sizes, self.dtype, self.nhwc != self.mixed_layouts),
            "MeanTensor": random(per_channel, "float32"),
            "VarianceTensor": random(per_channel, "float32", low=0.5, high=2),
            "ScaleTensor": random(per_channel, "float32"),
        }
        outputs = {
            "OutputGradientTensor": empty_like(inputs["InputTensor"]),
            "OutputScaleGradientTensor": empty_like(inputs["ScaleTensor"]),
            "OutputBiasGradientTensor": empty_like(inputs["ScaleTensor"]),
        }
        return Problem(dml.ops.BatchNormalizationGrad(**describe(inputs | outputs), Epsilon=EPSILON), inputs, outputs)

    def peers(self, problem):
        x, dy, *statistics = problem.inputs.values()
        mean, variance, scale = (array.ravel() for array in statistics)
        function = torch.ops.aten.native_batch_norm_backward.default  # its `out` form only adds a copy
        arguments = dy, x, scale, mean, variance, None, None, False, EPSILON, [True] * 3
        return {
            "torch": lambda: peers.eager(function, *arguments),
            "torch.compile": lambda: peers.compiled(function, *arguments),
        }

    def probes(self, problem):
        x, dy, *_ = problem.inputs.values()
        return probes.memory(problem.outputs["OutputGradientTensor"], x, dy)


CASES = [
    BatchNormalizationGrad((32, 64, 112, 112), required=1.7),
    BatchNormalizationGrad((32, 256, 56, 56), required=1.7),
    BatchNormalizationGrad((64, 2048, 7, 7), required=2.4),
    BatchNormalizationGrad((32, 256, 56, 56), nhwc=True, required=1.7),
    BatchNormalizationGrad((16384, 512), required=1.7),
    BatchNormalizationGrad((13, 67, 37, 37)),
    BatchNormalizationGrad((13, 67, 37, 37), nhwc=True),
    BatchNormalizationGrad((16, 3, 224, 224)),
    BatchNormalizationGrad((16, 3, 224, 224), nhwc=True),
    BatchNormalizationGrad((1, 256, 14, 14)),
    BatchNormalizationGrad((16, 64, 56, 56), mixed_layouts=True),
    BatchNormalizationGrad((32, 256, 56, 56), dtype="float16"),
    BatchNormalizationGrad((32, 256, 56, 56), nhwc=True, dtype="float16"),
]
