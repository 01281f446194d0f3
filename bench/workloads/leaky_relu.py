from dataclasses import dataclass

import numpy as np
import onnx
import torch

import anydml as dml
from bench import peers, probes
from bench.case import Case, Problem, describe, empty_like, random, spell

ALPHA = 0.1


@dataclass(frozen=True)
class LeakyRelu(Case):
    operator = "leaky_relu"
    sizes: tuple[int, ...]
    nhwc: bool = False

    def traits(self):
        return [spell(self.sizes), self.nhwc and "nhwc"]

    def problem(self):
        x = random(self.sizes, self.dtype, self.nhwc)
        inputs, outputs = {"InputTensor": x}, {"OutputTensor": empty_like(x)}
        return Problem(dml.ops.ActivationLeakyRelu(**describe(inputs | outputs), Alpha=ALPHA), inputs, outputs)

    def peers(self, problem):
        x = problem.inputs["InputTensor"]
        function = torch._C._nn.leaky_relu  # what torch.nn.functional calls; it takes `out`, and is quicker to enter
        node = onnx.helper.make_node("LeakyRelu", ["x"], ["y"], alpha=ALPHA)
        order = (0, 2, 3, 1) if self.nhwc else range(x.ndim)
        stored = x.transpose(order)  # ONNX has no strides, so it gets the axes as they lie in memory
        return {
            "torch": lambda: peers.eager(function, x, ALPHA, out=empty_like(x)),
            "torch.compile": lambda: peers.compiled(function, x, ALPHA),
            **peers.onnx_peers(node, {"x": stored}, {"y": stored}, {}, lambda y: y.transpose(np.argsort(order))),
        }

    def probes(self, problem):
        return probes.memory(*problem.outputs.values(), *problem.inputs.values())


CASES = [
    LeakyRelu((32, 64, 112, 112), required=1.3),
    LeakyRelu((1, 64, 56, 56), required=1.8),
    LeakyRelu((16,), required=3),
    LeakyRelu((7, 61, 113, 113)),
    LeakyRelu((1, 3, 227, 227)),
    LeakyRelu((1, 3, 227, 227), nhwc=True),
    LeakyRelu((1021,)),
    LeakyRelu((32, 64, 112, 112), dtype="float16"),
    LeakyRelu((1, 64, 56, 56), dtype="float16"),
]
