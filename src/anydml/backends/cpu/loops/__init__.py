"""Kernels for the loop primitive. `splitting` reshapes a loop into ones that suit them."""

from collections.abc import Iterator

from anydml.backends.cpu.codegen.memory import is_beyond_cache
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.loops.column_reduction import launch_column_reduction
from anydml.backends.cpu.loops.copying import is_long_copy, launch_copy
from anydml.backends.cpu.loops.elementwise import launch_elementwise
from anydml.backends.cpu.loops.plane_reduction import has_small_planes, launch_plane_reduction
from anydml.backends.cpu.loops.row_reduction import launch_row_reduction
from anydml.backends.cpu.loops.splitting import reduces_along_lanes, reduces_in_tiles, split_loop, tiled_axis
from anydml.backends.cpu.loops.transposing import launch_transposing
from anydml.backends.cpu.target import Target
from anydml.ir.loop import Loop


def select_loop(loop: Loop, target: Target, threads: int) -> Iterator[Launch]:
    for part in split_loop(loop):
        if (axis := tiled_axis(part)) is not None and (not part.reductions or reduces_in_tiles(part)):
            yield launch_transposing(part, axis, target, threads)
        elif has_small_planes(part):
            yield launch_plane_reduction(part, target, threads)
        elif part.reductions and reduces_along_lanes(part):
            yield launch_row_reduction(part, target, threads)
        elif part.reductions:
            yield launch_column_reduction(part, target, threads)
        elif is_long_copy(part, target):
            yield launch_copy(part, target, threads)
        else:
            follows_a_pass = bool(loop.reductions) and is_beyond_cache(target, *part.reads)
            yield launch_elementwise(part, target, threads, is_reversed=follows_a_pass)
