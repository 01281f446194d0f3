from dataclasses import dataclass

import torch

import anydml as dml
from bench.case import spell
from bench.gpu.case import Case, Problem, describe, empty, random_source


@dataclass(frozen=True)
class ResampleGrad(Case):
    """The gradient of resizing images from `original` to `resized`, by default sampled at pixel centres."""

    operator = "resample_grad"
    mode: str
    images: tuple[int, int]  # batch and channels
    original: tuple[int, ...]
    resized: tuple[int, ...]
    nhwc: bool = False
    align_corners: bool = False

    @property
    def scales(self):
        ends = int(self.align_corners)
        return [(new - ends) / (old - ends) for new, old in zip(self.resized, self.original, strict=True)]

    def traits(self):
        sizes = spell(self.images + self.original), "to", spell(self.resized)
        return [self.mode, *sizes, self.nhwc and "nhwc", self.align_corners and "align_corners"]

    def problem(self, seed=0):
        inputs = {"InputGradientTensor": random_source(seed)(self.images + self.resized, self.dtype, self.nhwc)}
        outputs = {"OutputGradientTensor": empty(self.images + self.original, self.dtype, self.nhwc)}
        scales = [1, 1, *self.scales]
        desc = dml.ops.ResampleGrad(
            **describe(inputs | outputs),
            InterpolationMode=self.mode,
            Scales=scales,
            InputPixelOffsets=[0 if self.align_corners else 0.5] * len(scales),
            OutputPixelOffsets=[0 if self.align_corners else -0.5] * len(scales),
        )
        return Problem(desc, inputs, outputs)

    def reference(self, problem):
        return self.aten(problem.inputs["InputGradientTensor"].double())

    def aten(self, dy):
        aten, arguments = torch.ops.aten, (dy, self.resized, self.images + self.original)
        if self.mode == "nearest":  # at whole scales, this picks the pixels that sampling at centres does
            return [aten.upsample_nearest2d_backward.default(*arguments)]
        backward = aten.upsample_bilinear2d_backward if dy.ndim == 4 else aten.upsample_trilinear3d_backward
        return [backward.default(*arguments, self.align_corners)]

    def to_compile(self, dy):
        """Inductor would only call ATen's linear backward, but it generates kernels for the gradient of the forward."""
        if self.mode == "nearest":
            return self.aten(dy)

        def resize(x):
            mode = "bilinear" if x.ndim == 4 else "trilinear"
            return torch.nn.functional.interpolate(x, self.resized, mode=mode, align_corners=self.align_corners)

        layout = torch.channels_last if self.nhwc else torch.contiguous_format
        x = torch.empty(self.images + self.original, dtype=dy.dtype, device=dy.device, memory_format=layout)
        return torch.func.vjp(resize, x)[1](dy)

    def inductor_options(self):
        """The linear gradient's kernels scatter with atomic additions. They are slow to tune, and far from the best."""
        return super().inductor_options() if self.mode == "nearest" else [{}]

    def jax(self, jax, dy):
        def resize(x):
            if not self.align_corners:
                return jax.image.resize(x, dy.shape, self.mode, antialias=False)
            axes, scales = [axis + 2 - self.nhwc for axis in range(len(self.resized))], jax.numpy.array(self.scales)
            return jax.image.scale_and_translate(x, dy.shape, axes, scales, (1 - scales) / 2, "linear", antialias=False)

        batch, channels = self.images
        sizes = (batch, *self.original, channels) if self.nhwc else (batch, channels, *self.original)
        return jax.vjp(resize, jax.numpy.zeros(sizes, dy.dtype))[1](dy)


def cases(dtype):
    nearest = {"dtype": dtype, "over_floor": 1.03, "speedup": None}
    linear = {"dtype": dtype, "over_floor": 1.2, "speedup": 3}
    fractional = linear | {"over_floor": 1.4 if dtype == "float16" else 1.2}
    return [
        ResampleGrad("nearest", (32, 256), (64, 64), (128, 128), **nearest),
        ResampleGrad("nearest", (32, 256), (64, 64), (128, 128), nhwc=True, **nearest),
        ResampleGrad("linear", (32, 256), (64, 64), (128, 128), **linear),
        ResampleGrad("linear", (32, 256), (64, 64), (128, 128), nhwc=True, **linear),
        ResampleGrad("linear", (16, 21), (64, 64), (512, 512), **linear),
        ResampleGrad("linear", (32, 64), (128, 128), (192, 192), **fractional),
        ResampleGrad("linear", (4, 32), (32, 64, 64), (64, 128, 128), **linear),
        ResampleGrad("nearest", (32, 64), (64, 64), (192, 192), dtype=dtype),
        ResampleGrad("linear", (32, 64), (64, 64), (192, 192), dtype=dtype),
        ResampleGrad("linear", (32, 256), (64, 64), (128, 128), align_corners=True, dtype=dtype),
        ResampleGrad("linear", (256, 256), (13, 13), (26, 26), dtype=dtype),
    ]
