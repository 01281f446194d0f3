from dataclasses import dataclass

import torch

import anydml as dml
from bench.core.workload import CoreWorkload, in_both_types
from bench.harness import probes
from bench.harness.case import hyphenated, spell
from bench.operands import Call, describe
from bench.peers import pytorch

aten = torch.ops.aten


@dataclass(frozen=True)
class ResampleGrad(CoreWorkload):
    """The gradient of resizing images from `original` to `resized`, by default sampled at pixel centres."""

    mode: str
    images: tuple[int, int]  # batch and channels
    original: tuple[int, ...]
    resized: tuple[int, ...]
    nhwc: bool = False
    align_corners: bool = False

    @property
    def scales(self):
        ends = 1 if self.align_corners else 0
        return [(new - ends) / (old - ends) for new, old in zip(self.resized, self.original, strict=True)]

    @property
    def inductor_options(self):
        """The linear gradient's kernels scatter with atomic additions. They are slow to tune, and far from the best."""
        return CoreWorkload.inductor_options if self.mode == "nearest" else [{}]

    def label(self):
        sizes = spell(self.images + self.original), "to", spell(self.resized)
        return hyphenated(self.mode, *sizes, nhwc=self.nhwc, align_corners=self.align_corners)

    def call(self, on):
        dy = on.random(self.images + self.resized, self.dtype, nhwc=self.nhwc)
        scales = [1, 1, *self.scales]
        desc = dml.ops.ResampleGrad(
            InputGradientTensor=describe(dy),
            OutputGradientTensor=describe(on.empty(self.images + self.original, self.dtype, self.nhwc)),
            InterpolationMode=self.mode,
            Scales=scales,
            InputPixelOffsets=[0 if self.align_corners else 0.5] * len(scales),
            OutputPixelOffsets=[0 if self.align_corners else -0.5] * len(scales),
        )
        return Call(desc, {"InputGradientTensor": dy})

    def _aten_call(self, dy):
        arguments = [dy, self.resized, self.images + self.original]
        if self.mode == "linear":
            function = aten.upsample_bilinear2d_backward if dy.ndim == 4 else aten.upsample_trilinear3d_backward
            return function, [*arguments, self.align_corners]
        if all(new % old == 0 for new, old in zip(self.resized, self.original, strict=True)):
            return aten.upsample_nearest2d_backward, arguments  # at whole scales, this picks the same pixels
        return aten._upsample_nearest_exact2d_backward, arguments  # only this one samples at centres

    def aten(self, dy):
        function, arguments = self._aten_call(dy)
        return function.default(*arguments)

    def to_compile_on_gpu(self, dy):
        """Inductor would only call ATen's linear backward, but it generates kernels for the gradient of the forward."""
        if self.mode == "nearest":
            return self.aten(dy)

        def resize(x):
            mode = "bilinear" if x.ndim == 4 else "trilinear"
            return torch.nn.functional.interpolate(x, self.resized, mode=mode, align_corners=self.align_corners)

        layout = torch.channels_last if self.nhwc else torch.contiguous_format
        x = torch.empty(self.images + self.original, dtype=dy.dtype, device=dy.device, memory_format=layout)
        return torch.func.vjp(resize, x)[1](dy)

    def jax(self, jax, dy):
        def resize(x):
            if not self.align_corners:
                return jax.image.resize(x, dy.shape, self.mode, antialias=False)
            first = 1 if self.nhwc else 2
            axes, scales = [*range(first, first + len(self.resized))], jax.numpy.array(self.scales)
            return jax.image.scale_and_translate(x, dy.shape, axes, scales, (1 - scales) / 2, "linear", antialias=False)

        batch, channels = self.images
        sizes = (batch, *self.original, channels) if self.nhwc else (batch, channels, *self.original)
        return jax.vjp(resize, jax.numpy.zeros(sizes, dy.dtype))[1](dy)

    def probes(self, posed):
        return probes.memory(*posed.outputs, *posed.inputs)

    def cpu_peers(self, posed):
        function, arguments = self._aten_call(*posed.inputs)
        return {
            "torch": lambda: pytorch.eager(
                function.grad_input, *arguments, grad_input=torch.empty_like(*posed.outputs)
            ),
            "torch.compile": lambda: pytorch.eager(pytorch.compiled(function.default), *arguments),
        }


def on_gpu(dtype):
    nearest = {"over_limit": 1.03, "required": None}
    linear = {"over_limit": 1.2, "required": 3}
    fractional = linear | {"over_limit": 1.4 if dtype == "float16" else 1.2}
    odd = {"net_over_limit": 1.35}
    return [
        ResampleGrad("nearest", (32, 256), (64, 64), (128, 128), **nearest),
        ResampleGrad("nearest", (32, 256), (64, 64), (128, 128), nhwc=True, **nearest),
        ResampleGrad("linear", (32, 256), (64, 64), (128, 128), **linear),
        ResampleGrad("linear", (32, 256), (64, 64), (128, 128), nhwc=True, **linear),
        ResampleGrad("linear", (16, 21), (64, 64), (512, 512), **linear),
        ResampleGrad("linear", (32, 64), (128, 128), (192, 192), **fractional),
        ResampleGrad("linear", (4, 32), (32, 64, 64), (64, 128, 128), **linear),
        ResampleGrad("nearest", (32, 64), (64, 64), (192, 192)),
        ResampleGrad("linear", (32, 64), (64, 64), (192, 192)),
        ResampleGrad("linear", (32, 256), (64, 64), (128, 128), align_corners=True),
        ResampleGrad("linear", (256, 256), (13, 13), (26, 26)),
        ResampleGrad("linear", (16, 21), (65, 65), (513, 513), **odd),
        ResampleGrad("linear", (64, 75), (20, 20), (77, 77), nhwc=True, **odd),
        ResampleGrad("linear", (32, 256), (37, 37), (75, 75), **odd),
        ResampleGrad("linear", (32, 256), (75, 75), (37, 37), **odd),
    ]


LARGE, AWKWARD, SMALL_PLANES = 1.25, 2, 3  # the most that our time may be, over the limit
ON_CPU = [
    ResampleGrad("nearest", (8, 128), (64, 64), (128, 128), over_limit=LARGE),
    ResampleGrad("nearest", (8, 128), (64, 64), (128, 128), nhwc=True, over_limit=LARGE),
    ResampleGrad("linear", (8, 128), (64, 64), (128, 128), over_limit=LARGE),
    ResampleGrad("linear", (8, 128), (64, 64), (128, 128), nhwc=True, over_limit=LARGE),
    ResampleGrad("linear", (4, 21), (64, 64), (512, 512), over_limit=LARGE),
    ResampleGrad("linear", (8, 64), (128, 128), (192, 192), over_limit=LARGE),
    ResampleGrad("linear", (1, 16), (32, 64, 64), (64, 128, 128), over_limit=1.4),
    ResampleGrad("nearest", (3, 37), (37, 53), (101, 131), over_limit=AWKWARD),
    ResampleGrad("linear", (3, 37), (37, 53), (101, 131), over_limit=AWKWARD),
    ResampleGrad("linear", (3, 37), (37, 53), (101, 131), nhwc=True, over_limit=AWKWARD),
    ResampleGrad("linear", (16, 256), (7, 7), (14, 14), over_limit=SMALL_PLANES),
    ResampleGrad("linear", (16, 128), (9, 9), (18, 18), over_limit=SMALL_PLANES),
    ResampleGrad("linear", (8, 3), (224, 224), (448, 448), over_limit=AWKWARD),
    ResampleGrad("linear", (8, 3), (224, 224), (448, 448), nhwc=True, over_limit=AWKWARD),
    ResampleGrad("nearest", (8, 64), (128, 128), (64, 64), over_limit=LARGE),
    ResampleGrad("linear", (8, 64), (128, 128), (64, 64), over_limit=LARGE),
    ResampleGrad("linear", (8, 64), (128, 128), (47, 47), nhwc=True, over_limit=LARGE),
    ResampleGrad("nearest", (8, 128), (64, 64), (128, 128), dtype="float16", over_limit=AWKWARD),
    ResampleGrad("linear", (8, 128), (64, 64), (128, 128), dtype="float16", over_limit=AWKWARD),
    ResampleGrad("linear", (8, 128), (64, 64), (128, 128), nhwc=True, dtype="float16", over_limit=AWKWARD),
]
WORKLOADS = {"cpu": ON_CPU, "cuda": in_both_types(on_gpu)}
