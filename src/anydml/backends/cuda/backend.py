"""Joins the choice of kernels to the GPU that runs them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from anydml.backends.cuda.executable import CudaExecutable
from anydml.backends.cuda.gpu import Gpu
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.select import Group, groups_of, select_group
from anydml.backends.cuda.setup import CudaSetup
from anydml.backends.setup import set_up
from anydml.ir.plan import Plan
from anydml.ir.program import Primitive


class CudaBackend:
    threads = 1
    optimizes_graphs = True
    has_winograd = False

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

    def load(self, plan: Plan[Launch]) -> CudaExecutable:
        prepared = set_up(plan, CudaSetup(self.memory, plan.steps))
        return CudaExecutable(plan, prepared, self.memory)
