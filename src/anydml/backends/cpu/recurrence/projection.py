"""Prepares the operands of an input projection that a recurrence's tasks compute."""

from collections.abc import Sequence
from dataclasses import replace

from anydml.backends.cpu.codegen.memory import Access, LaneStep
from anydml.backends.cpu.launch import Argument, byte_strides
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.products.matmul import LONGEST_ROW
from anydml.backends.cpu.products.unpacked_matmul import suits_unpacked
from anydml.backends.cpu.recurrence.grouping import ProjectedRecurrent
from anydml.backends.cpu.recurrence.layout import PanelLayout
from anydml.backends.cpu.recurrence.weights import Weights, packed_weights, panel_layout
from anydml.backends.cpu.target import Target
from anydml.ir.decompositions.operands import OperandFormat, staged
from anydml.ir.matmul import Matmul
from anydml.ir.recurrent import Product
from anydml.ir.view import View


def suits_tasks(projection: Matmul) -> bool:
    """A block of longer rows would not stay in L2 while the panels pass."""
    return projection.weights.sizes[-1] <= LONGEST_ROW and not suits_unpacked(projection)


def projection_weights(
    group: ProjectedRecurrent, unit_multiple: int, target: Target, threads: int
) -> tuple[PanelLayout, Weights]:
    """The arguments and the launches include the rows, which are copied if the micro-kernel cannot read them."""
    by_gate = group.recurrent.cells[0].inputs[0].sizes[2:]
    cells = [
        [Product((), m.weights.split(0, *by_gate), m.bias and m.bias.split(0, *by_gate))] for m in group.projections
    ]
    panels = panel_layout(cells[0][0], group.projections[0].row_count, target)
    if panels.width == 3 and unit_multiple % 3:  # a common multiple would make the slices uneven
        panels = replace(panels, vectors=2)
    panels = replace(panels, prefetches=panels.together == 1, is_in_l2=panels.together == 1)
    weights = packed_weights((panels,), cells, target, threads)
    launches = list(weights.launches)
    views: list[View] = []
    for number, matmul in enumerate(group.projections):
        rows = matmul.rows
        if number and rows.buffer is (before := group.projections[number - 1].rows).buffer and rows == before:
            rows = views[-1]
        elif rows.dtype != matmul.accumulator_type or Access.along(rows, -1).step != LaneStep.CONTIGUOUS:
            loop, rows = staged(rows, OperandFormat(matmul.accumulator_type), channel_axis=2, order=range(3))
            launches += select_loop(loop, target, threads)
        views.append(rows)
    arguments: dict[str, Sequence[Argument]] = {
        **weights.arguments,
        "rows": views,
        "sizes": [number for view in views for number in (*byte_strides(view, [0, 1]), view.sizes[2])],
    }
    named = {f"projection_{name}": values for name, values in arguments.items()}
    return panels, weights._replace(arguments=named, reads=weights.reads + views, launches=launches)
