"""Joins the choice of kernels to the GPU that runs them."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from anydml.backends.cuda.executable import CudaExecutable
from anydml.backends.cuda.gpu import Gpu
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.select import Group, groups_of, select_group
from anydml.core.arrays import Array
from anydml.ir.plan import Plan
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer


class CudaBackend:
    threads = 1
    optimizes_graphs = True

    def __init__(self, gpu: Gpu) -> None:
        self.memory = gpu

    @property
    def description(self) -> str:
        return self.memory.description

    def compiling(self) -> AbstractContextManager[object]:
        return self.memory.compiling()

    def group(self, primitives: Sequence[Primitive]) -> list[Group]:
        return groups_of(primitives)

    def select(self, group: Group) -> list[Launch]:
        return select_group(group, self.memory.target)

    def load(self, plan: Plan[Launch], constants: Mapping[Buffer, Array]) -> CudaExecutable:
        return CudaExecutable(plan, constants, self.memory)
