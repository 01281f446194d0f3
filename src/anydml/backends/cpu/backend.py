"""Chooses the kernels for each primitive."""

import contextlib
from collections.abc import Iterator, Sequence

from anydml.backends.cpu.attention import select_attention
from anydml.backends.cpu.convolution import select_convolution
from anydml.backends.cpu.convolution.depth_first import launch_depth_first
from anydml.backends.cpu.convolution.row_tiles import (
    ConvolutionChain,
    DepthFirstGroup,
    depth_first_or_apart,
    with_convolution_chains,
)
from anydml.backends.cpu.cores import available_threads
from anydml.backends.cpu.executable import CpuExecutable
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.pool import Team
from anydml.backends.cpu.products.matmul import select_matmul
from anydml.backends.cpu.products.recurrence_launch import select_recurrent
from anydml.backends.cpu.scan_sort import select_scan, select_sort
from anydml.backends.cpu.setup import CpuSetup
from anydml.backends.cpu.tables import MAX_THREADS
from anydml.backends.cpu.taps import select_taps
from anydml.backends.cpu.target import host_target
from anydml.backends.explaining import counted
from anydml.backends.setup import set_up
from anydml.ir.attention import Attention
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import with_overlap_adds
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.plan import Plan
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Recurrent
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.taps import Taps


class CpuBackend:
    memory = None
    optimizes_graphs = True

    def __init__(self, threads: int | None, team: Team | None = None) -> None:
        self.target, self.threads = host_target(), min(threads or available_threads(), MAX_THREADS)
        self._team = team
        self._setup = CpuSetup(self.target, self.threads, team)

    @property
    def description(self) -> str:
        return f"{self.target}, {counted(self.threads, 'thread')}"

    def compiling(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def group(self, primitives: Sequence[Primitive]) -> Sequence[Primitive | ConvolutionChain]:
        return with_convolution_chains(list(with_overlap_adds(primitives)), self.target)

    def select(self, group: Primitive | ConvolutionChain) -> list[Launch]:
        parts = (
            depth_first_or_apart(group, self.target, self.threads) if isinstance(group, ConvolutionChain) else [group]
        )
        return [launch for part in parts for launch in self._launches(part)]

    def load(self, plan: Plan[Launch]) -> CpuExecutable:
        return CpuExecutable(plan, set_up(plan, self._setup), self.target, self.threads, self._team)

    def _launches(self, primitive: Primitive | DepthFirstGroup) -> Iterator[Launch]:
        match primitive:
            case Loop():
                return select_loop(primitive, self.threads)
            case Taps():
                return select_taps(primitive, self.target, self.threads)
            case Matmul():
                return select_matmul(primitive, self.target, self.threads)
            case Scan():
                return select_scan(primitive, self.target, self.threads)
            case Sort():
                return select_sort(primitive, self.target, self.threads)
            case Convolution():
                return select_convolution(primitive, self.target, self.threads)
            case DepthFirstGroup():
                return launch_depth_first(primitive, self.target, self.threads)
            case Attention():
                return select_attention(primitive, self.target, self.threads)
            case Recurrent():
                return select_recurrent(primitive, self.target, self.threads)
