"""Chooses the kernels for each primitive."""

import itertools
from collections.abc import Sequence
from typing import assert_never

from anydml.backends.cuda.attention import select_attention
from anydml.backends.cuda.convolution import select_convolution
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops import select_loop
from anydml.backends.cuda.loops.elementwise import launch_elementwise
from anydml.backends.cuda.loops.horizontal_fusion import FusedLoops, fuse_horizontally
from anydml.backends.cuda.products.hi_lo_split import HiLoSplit
from anydml.backends.cuda.products.matmul import select_matmul
from anydml.backends.cuda.recurrence import select_recurrent
from anydml.backends.cuda.scan_sort import select_scan, select_sort
from anydml.backends.cuda.taps import select_taps
from anydml.backends.cuda.target import Target
from anydml.core.progress import tracked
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
from anydml.ir.view import View


def select(primitives: Sequence[Primitive], target: Target) -> list[Launch]:
    launches: list[Launch] = []
    splits: dict[View, HiLoSplit] = {}  # both directions of a layer multiply the same rows
    # Convolutions alternate direction, so that each starts with what the one before left in the L2 cache.
    directions = itertools.cycle((False, True))
    for primitive in tracked(list(fuse_horizontally(list(with_overlap_adds(primitives)))), "choosing kernels"):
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
            case _:
                assert_never(primitive)
        written = {view.buffer for view in primitive.writes}
        splits = {view: split for view, split in splits.items() if view.buffer not in written}
    return launches
