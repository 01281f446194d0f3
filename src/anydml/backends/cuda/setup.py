"""A GPU's part in a plan's setup."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

from anydml.backends.cuda.executable import CudaExecutable, usual_variants
from anydml.backends.cuda.gpu import Gpu
from anydml.backends.cuda.launch import Argument, Launch
from anydml.backends.setup import Block, Prepared
from anydml.core.arrays import Array
from anydml.ir.plan import Location, plan_of
from anydml.ir.view import Buffer


class CudaSetup:
    """All its memory belongs to the stream of `Gpu.aside`. An executable shares it with the streams that it runs on."""

    def __init__(self, gpu: Gpu, steps: Sequence[Launch]) -> None:
        """The kernels of the plan's `steps` are compiled in parallel with those of the setup."""
        self.identity = self._gpu = gpu
        self._steps = steps

    def describe(self, launch: Launch) -> tuple[Hashable, Iterable[Argument]]:
        return (launch.kernel, launch.programs, launch.rounds, launch.cooperative, launch.cluster), launch.arguments

    def working(self, launches: Sequence[Launch]) -> AbstractContextManager[object]:
        if launches:
            self._gpu.compile_ahead(usual_variants([*launches, *self._steps]))
        return self._gpu.aside()

    def place(self, constant: Array) -> Block:
        block = self.allocate_temporary(constant.nbytes)
        self._gpu.upload(block.address, constant, constant.nbytes)
        return block

    def allocate(self, sizes: Sequence[int]) -> list[Block]:
        return [self.allocate_temporary(nbytes) for nbytes in sizes]

    def allocate_temporary(self, nbytes: int) -> Block:
        memory = self._gpu.allocate(nbytes)
        return Block(memory.data_ptr(), nbytes, memory)

    def run(self, launches: Sequence[Launch], locations: Mapping[Buffer, Location]) -> None:
        CudaExecutable(plan_of(launches), Prepared(locations), self._gpu).run_and_wait()
