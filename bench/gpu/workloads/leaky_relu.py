from dataclasses import dataclass

import torch

import anydml as dml
from bench.case import spell
from bench.gpu.case import Case, Problem, describe, empty, random_source

ALPHA = 0.1


@dataclass(frozen=True)
class LeakyRelu(Case):
    operator = "leaky_relu"
    sizes: tuple[int, ...]

    def traits(self):
        return [spell(self.sizes)]

    def problem(self, seed=0):
        inputs = {"InputTensor": random_source(seed)(self.sizes, self.dtype)}
        outputs = {"OutputTensor": empty(self.sizes, self.dtype)}
        return Problem(dml.ops.ActivationLeakyRelu(**describe(inputs | outputs), Alpha=ALPHA), inputs, outputs)

    def reference(self, problem):
        return self.aten(problem.inputs["InputTensor"].double())

    def aten(self, x):
        return [torch.nn.functional.leaky_relu(x, ALPHA)]

    def jax(self, jax, x):
        return [jax.nn.leaky_relu(x, ALPHA)]


def cases(dtype):
    return [
        LeakyRelu((64, 256, 112, 112), dtype=dtype, over_floor=1.03, speedup=None),
        LeakyRelu((31, 127, 113, 113), dtype=dtype),
    ]
