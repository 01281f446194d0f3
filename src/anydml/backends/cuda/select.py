"""Chooses the kernels for each primitive."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, assert_never

from anydml.backends.cuda.attention import select_attention
from anydml.backends.cuda.convolution import select_convolution
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops import select_loop
from anydml.backends.cuda.loops.elementwise import launch_elementwise
from anydml.backends.cuda.loops.horizontal_fusion import FusedLoops, fuse_horizontally
from anydml.backends.cuda.products.hi_lo_split import HiLoSplit
from anydml.backends.cuda.products.matmul import select_matmul
from anydml.backends.cuda.recurrence import select_recurrent, select_single_step
from anydml.backends.cuda.recurrence.projection_fusion import SingleStep, with_single_steps
from anydml.backends.cuda.scan_sort import select_scan, select_sort
from anydml.backends.cuda.taps import select_taps
from anydml.backends.cuda.target import Target
from anydml.ir.attention import Attention
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import with_overlap_adds
from anydml.ir.decompositions.loops import canonicalized
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Recurrent
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.taps import Taps
from anydml.ir.view import Buffer, View


class Group(NamedTuple):
    """Usually one primitive. Products that may share the hi/lo split of an operand are in one group."""

    primitives: Sequence[Primitive | FusedLoops | SingleStep]
    # Convolutions alternate direction, so that each starts with what the one before left in the L2 cache.
    starts_backwards: bool


def groups_of(primitives: Sequence[Primitive]) -> list[Group]:
    fused = with_single_steps(list(fuse_horizontally(list(with_overlap_adds(primitives)))))
    last_reader = {buffer: index for index, primitive in enumerate(fused) for buffer in _split_operands(primitive)}
    groups, start, end, backwards = [], 0, 0, False
    for index, primitive in enumerate(fused):
        end = max([end, index, *(last_reader[buffer] for buffer in _split_operands(primitive))])
        if index == end:
            members = fused[start : end + 1]
            convolutions = sum(isinstance(member, Convolution) for member in members)
            groups.append(Group(tuple(members), starts_backwards=backwards and convolutions > 0))
            backwards ^= convolutions % 2 == 1
            start = index + 1
    return groups


def _split_operands(primitive: Primitive | FusedLoops | SingleStep) -> list[Buffer]:
    return [primitive.rows.buffer, primitive.weights.buffer] if isinstance(primitive, Matmul) else []


def select(primitives: Sequence[Primitive], target: Target) -> list[Launch]:
    return [launch for group in groups_of(primitives) for launch in select_group(group, target)]


def select_group(group: Group, target: Target) -> list[Launch]:
    launches: list[Launch] = []
    splits: dict[View, HiLoSplit] = {}  # both directions of a layer multiply the same rows
    directions = itertools.cycle((group.starts_backwards, not group.starts_backwards))
    for primitive in group.primitives:
        match primitive:
            case Loop():
                launches += select_loop(primitive, target)
            case FusedLoops(loops):
                launches.append(launch_elementwise([canonicalized(loop) for loop in loops], target))
            case Taps():
                launches += select_taps(primitive, target)
            case Matmul():
                launches += select_matmul(primitive, target, splits)
            case Scan():
                launches += select_scan(primitive, target)
            case Sort():
                launches += select_sort(primitive, target)
            case Convolution():
                launches += select_convolution(primitive, target, backwards=next(directions))
            case Attention():
                launches += select_attention(primitive, target)
            case Recurrent():
                launches += select_recurrent(primitive, target)
            case SingleStep():
                launches += select_single_step(primitive, target, splits)
            case _:
                assert_never(primitive)
        written = {view.buffer for view in primitive.writes}
        splits = {view: split for view, split in splits.items() if view.buffer not in written}
    return launches
