"""Chooses the kernels for each primitive. The rarer families of kernels are imported when they are first needed."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from anydml.backends.cpu.convolution import select_convolution
from anydml.backends.cpu.convolution.depth_first import launch_depth_first
from anydml.backends.cpu.convolution.row_tiles import (
    ConvolutionChain,
    DepthFirstGroup,
    depth_first_or_apart,
    with_convolution_chains,
)
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.narrow_recurrence.grouping import NarrowLayers, with_narrow_layers
from anydml.backends.cpu.products.matmul import select_matmul
from anydml.backends.cpu.recurrence.grouping import ProjectedRecurrent, with_projected_recurrents
from anydml.backends.cpu.target import Target
from anydml.ir.attention import Attention
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import with_overlap_adds
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Recurrent
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.taps import Taps

Group: TypeAlias = Primitive | ConvolutionChain | NarrowLayers | ProjectedRecurrent


def group_primitives(primitives: Sequence[Primitive], target: Target) -> Sequence[Group]:
    parts = with_narrow_layers(list(with_overlap_adds(primitives)))
    return with_projected_recurrents(with_convolution_chains(parts, target), parts)


def select_launches(group: Group, target: Target, threads: int) -> list[Launch]:
    parts = depth_first_or_apart(group, target, threads) if isinstance(group, ConvolutionChain) else [group]
    return [launch for part in parts for launch in _launches(part, target, threads)]


def _launches(
    primitive: Primitive | DepthFirstGroup | NarrowLayers | ProjectedRecurrent, target: Target, threads: int
) -> Iterator[Launch]:
    match primitive:
        case Loop():
            return select_loop(primitive, target, threads)
        case Taps():
            from anydml.backends.cpu.taps import select_taps

            return select_taps(primitive, target, threads)
        case Matmul():
            return select_matmul(primitive, target, threads)
        case Scan():
            from anydml.backends.cpu.scan_sort import select_scan

            return select_scan(primitive, target, threads)
        case Sort():
            from anydml.backends.cpu.scan_sort import select_sort

            return select_sort(primitive, target, threads)
        case Convolution():
            return select_convolution(primitive, target, threads)
        case DepthFirstGroup():
            return launch_depth_first(primitive, target, threads)
        case Attention():
            from anydml.backends.cpu.attention import select_attention

            return select_attention(primitive, target, threads)
        case NarrowLayers():
            from anydml.backends.cpu.narrow_recurrence.launching import launch_narrow_layers

            return launch_narrow_layers(primitive, target, threads)
        case Recurrent() | ProjectedRecurrent():
            from anydml.backends.cpu.recurrence.launching import select_recurrent

            return select_recurrent(primitive, target, threads)
