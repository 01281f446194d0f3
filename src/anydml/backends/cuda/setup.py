"""A GPU's part in a plan's setup. All of it is called within `Gpu.aside`."""

from collections.abc import Mapping, Sequence

from anydml.backends.cuda.executable import CudaExecutable
from anydml.backends.cuda.gpu import Gpu
from anydml.backends.cuda.launch import Launch
from anydml.backends.setup import Block, Prepared
from anydml.core.arrays import Array
from anydml.ir.plan import Location, plan_of
from anydml.ir.view import Buffer


class CudaSetup:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def allocate(self, sizes: Sequence[int]) -> list[Block]:
        return [Block(memory.data_ptr(), memory) for memory in map(self._gpu.allocate, sizes)]

    def place(self, constant: Array) -> Block:
        (block,) = self.allocate([constant.nbytes])
        self._gpu.upload(block.address, constant, constant.nbytes)
        return block

    def run(self, launches: Sequence[Launch], locations: Mapping[Buffer, Location]) -> None:
        CudaExecutable(plan_of(launches), Prepared(locations), self._gpu).run_and_wait()
