"""Kernels for the loop primitive. `splitting` reshapes a loop into ones that suit them."""

from collections.abc import Iterator

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.loops.column_reduction import launch_column_reduction
from anydml.backends.cpu.loops.elementwise import launch_elementwise
from anydml.backends.cpu.loops.row_reduction import launch_row_reduction
from anydml.backends.cpu.loops.splitting import reduces_along_lanes, split_loop
from anydml.backends.cpu.loops.transposing import launch_transposing, transposable_loads
from anydml.ir.decompositions.loops import transposed_axis
from anydml.ir.loop import Loop


def select_loop(loop: Loop, threads: int) -> Iterator[Launch]:
    for part in split_loop(loop):
        if part.reductions and reduces_along_lanes(part):
            yield launch_row_reduction(part, threads)
        elif part.reductions:
            yield launch_column_reduction(part, threads)
        elif (axis := transposed_axis(part)) is not None and transposable_loads(part, axis):
            yield launch_transposing(part, axis, threads)
        else:
            yield launch_elementwise(part, threads)
