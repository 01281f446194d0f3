from dataclasses import dataclass

import torch

import anydml as dml
from bench import peers, probes
from bench.case import Case, Problem, describe, empty, empty_like, random, spell


@dataclass(frozen=True)
class ResampleGrad(Case):
    """The gradient of resizing images from `original` to `resized`, sampled at pixel centres."""

    operator = "resample_grad"
    mode: str
    images: tuple[int, int]  # batch and channels
    original: tuple[int, ...]
    resized: tuple[int, ...]
    nhwc: bool = False

    def traits(self):
        return [self.mode, spell(self.images + self.original), "to", spell(self.resized), self.nhwc and "nhwc"]

    def problem(self):
        inputs = {"InputGradientTensor": random(self.images + self.resized, self.dtype, self.nhwc)}
        outputs = {"OutputGradientTensor": empty(self.images + self.original, self.dtype, self.nhwc)}
        scales = [1, 1, *(new / old for new, old in zip(self.resized, self.original, strict=True))]
        desc = dml.ops.ResampleGrad(
            **describe(inputs | outputs),
            InterpolationMode=self.mode,
            Scales=scales,
            InputPixelOffsets=[0.5] * len(scales),
            OutputPixelOffsets=[-0.5] * len(scales),
        )
        return Problem(desc, inputs, outputs)

    def peers(self, problem):
        (dy,), (dx,), aten = problem.inputs.values(), problem.outputs.values(), torch.ops.aten
        arguments = [dy, self.resized, dx.shape]
        if self.mode == "linear":
            function = aten.upsample_bilinear2d_backward if dy.ndim == 4 else aten.upsample_trilinear3d_backward
            arguments.append(False)  # align_corners
        elif all(new % old == 0 for new, old in zip(self.resized, self.original, strict=True)):
            function = aten.upsample_nearest2d_backward
        else:
            function = aten._upsample_nearest_exact2d_backward  # only this one samples at centres
        return {
            "torch": lambda: peers.eager(function.grad_input, *arguments, grad_input=empty_like(dx)),
            "torch.compile": lambda: peers.compiled(function.default, *arguments),
        }

    def probes(self, problem):
        return probes.memory(*problem.outputs.values(), *problem.inputs.values())


CASES = [
    ResampleGrad("nearest", (8, 128), (64, 64), (128, 128), required=4.5),
    ResampleGrad("nearest", (8, 128), (64, 64), (128, 128), nhwc=True, required=1.4),
    ResampleGrad("linear", (8, 128), (64, 64), (128, 128), required=20),
    ResampleGrad("linear", (8, 128), (64, 64), (128, 128), nhwc=True, required=2.8),
    ResampleGrad("linear", (4, 21), (64, 64), (512, 512), required=20),
    ResampleGrad("linear", (8, 64), (128, 128), (192, 192), required=15),
    ResampleGrad("linear", (1, 16), (32, 64, 64), (64, 128, 128), required=20),
    ResampleGrad("nearest", (3, 37), (37, 53), (101, 131)),
    ResampleGrad("linear", (3, 37), (37, 53), (101, 131)),
    ResampleGrad("linear", (3, 37), (37, 53), (101, 131), nhwc=True),
    ResampleGrad("linear", (16, 256), (7, 7), (14, 14)),
    ResampleGrad("linear", (8, 3), (224, 224), (448, 448)),
    ResampleGrad("linear", (8, 3), (224, 224), (448, 448), nhwc=True),
    ResampleGrad("nearest", (8, 64), (128, 128), (64, 64)),
    ResampleGrad("linear", (8, 64), (128, 128), (64, 64)),
    ResampleGrad("linear", (8, 64), (128, 128), (47, 47), nhwc=True),
    ResampleGrad("nearest", (8, 128), (64, 64), (128, 128), dtype="float16"),
    ResampleGrad("linear", (8, 128), (64, 64), (128, 128), dtype="float16"),
    ResampleGrad("linear", (8, 128), (64, 64), (128, 128), nhwc=True, dtype="float16"),
]
