"""Kernels for the loop primitive. `splitting` reshapes a loop into ones that suit them."""

from collections.abc import Iterator

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.loops.columns import launch_column_sums
from anydml.backends.cpu.loops.rows import launch_elementwise, launch_row_sums
from anydml.backends.cpu.loops.splitting import split_loop, sums_along_lanes
from anydml.ir.loop import Loop


def select_loop(loop: Loop, threads: int) -> Iterator[Launch]:
    for part in split_loop(loop):
        if not part.reductions:
            yield launch_elementwise(part, threads)
        else:
            yield (launch_row_sums if sums_along_lanes(part) else launch_column_sums)(part, threads)
