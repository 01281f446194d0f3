from dataclasses import dataclass, replace

import torch

import anydml as dml
from bench.core.workload import CoreWorkload, in_both_types
from bench.harness import probes
from bench.harness.case import hyphenated, spell
from bench.operands import Call, describe
from bench.peers import pytorch
from bench.peers.onnx_node import OnnxNode

ALPHA = 0.1


@dataclass(frozen=True)
class LeakyRelu(CoreWorkload):
    sizes: tuple[int, ...]
    nhwc: bool = False

    def label(self):
        return hyphenated(spell(self.sizes), nhwc=self.nhwc)

    def call(self, on):
        x = on.random(self.sizes, self.dtype, nhwc=self.nhwc)
        desc = dml.ops.ActivationLeakyRelu(InputTensor=describe(x), OutputTensor=describe(x), Alpha=ALPHA)
        return Call(desc, {"InputTensor": x})

    def aten(self, x):
        return torch.nn.functional.leaky_relu(x, ALPHA)

    def jax(self, jax, x):
        return [jax.nn.leaky_relu(x, ALPHA)]

    def probes(self, posed):
        return probes.memory(*posed.outputs, *posed.inputs)

    def cpu_peers(self, posed):
        from bench.peers.onnx_model import OnnxModel

        (x,) = posed.inputs
        function = torch._C._nn.leaky_relu  # what torch.nn.functional calls; it takes `out`, and is quicker to enter
        stored = x.movedim(1, -1) if self.nhwc else x  # ONNX has no strides, so it gets the axes as they lie in memory
        arrange = (lambda y: y.movedim(-1, 1)) if self.nhwc else None
        return {
            "torch": lambda: pytorch.eager(function, x, ALPHA, out=torch.empty_like(x)),
            "torch.compile": lambda: pytorch.eager(pytorch.compiled(function), x, ALPHA),
            **OnnxModel(OnnxNode("LeakyRelu", stored, alpha=ALPHA), [stored], posed.on, arrange).peers(),
        }


def on_gpu(_dtype):
    return [
        LeakyRelu((64, 256, 112, 112), over_limit=1.03, required=None),
        LeakyRelu((31, 127, 113, 113)),
    ]


ON_CPU = [
    LeakyRelu((32, 64, 112, 112)),
    LeakyRelu((1, 64, 56, 56)),
    LeakyRelu((7, 61, 113, 113)),
    LeakyRelu((1, 3, 227, 227)),
    LeakyRelu((1, 3, 227, 227), nhwc=True),
    LeakyRelu((32, 64, 112, 112), dtype="float16"),
    LeakyRelu((1, 64, 56, 56), dtype="float16"),
]
TOO_SMALL_TO_PROBE = [LeakyRelu((16,), required=3), LeakyRelu((1021,))]
WORKLOADS = {
    "cpu": [replace(each, over_limit=1.6) for each in ON_CPU] + TOO_SMALL_TO_PROBE,
    "cuda": in_both_types(on_gpu),
}
