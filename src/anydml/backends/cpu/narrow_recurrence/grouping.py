"""Finds the recurrent layers whose state fits in one vector, and lets independent ones of one form share vectors."""

from collections.abc import Sequence
from typing import NamedTuple

from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.expr import are_equal
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.reordering import Footprint, merge_steps
from anydml.ir.view import Role, View

VECTOR_BYTES = 64  # Narrower processors split such a vector, and the latencies of its parts then overlap.
MIN_SLOT_LANES = 4  # Each slot has loads and stores of its own.
MAX_PROJECTED_INPUTS = 32  # The projection is unrolled. A longer one is left to a matmul kernel.


class NarrowCell(NamedTuple):
    cell: Cell
    projection: Matmul | None  # gives the cell's input, which is then never stored

    @property
    def input(self) -> View:
        """(T, B, G, H), or (T, B, K) before a projection."""
        return self.projection.rows if self.projection else self.cell.inputs[0]

    @property
    def matrices(self) -> list[tuple[View, View | None]]:
        """The (G, H, K) weights and the (G, H) bias of each product, with the projection first."""
        products = [(product.weights, product.bias) for product in self.cell.products]
        if not self.projection:
            return products
        by_gate = self.cell.inputs[0].sizes[2:]
        bias = self.projection.bias
        return [(self.projection.weights.split(0, *by_gate), bias and bias.split(0, *by_gate)), *products]

    @property
    def views(self) -> dict[str, View]:
        """What is read or written at each dispatch, by numbered name."""
        views: dict[str, View | None] = {"input": self.input}
        views |= {f"output{number}": output.view for number, output in enumerate(self.cell.outputs)}
        for number, state in enumerate(self.cell.states):
            views |= {f"initial{number}": state.initial, f"final{number}": state.final}
        return {name: view for name, view in views.items() if view}


class NarrowLayers(NamedTuple):
    """Independent cells that differ only in their direction and in where their views lie."""

    cells: Sequence[NarrowCell]

    @property
    def lanes(self) -> int:
        return VECTOR_BYTES // self.cells[0].cell.dtype.itemsize

    @property
    def slot_lanes(self) -> int:
        """The lanes that one row of one cell takes."""
        width = MIN_SLOT_LANES
        while width < self.cells[0].cell.sizes[2]:
            width *= 2
        return width

    @property
    def reads(self) -> tuple[View, ...]:
        steps = (step for narrow in self.cells for step in narrow if step)
        return tuple(view for step in steps for view in step.reads)

    @property
    def writes(self) -> tuple[View, ...]:
        return tuple(view for narrow in self.cells for view in narrow.cell.writes)


def with_narrow_layers(primitives: Sequence[Primitive]) -> list[Primitive | NarrowLayers]:
    parts: list[Primitive | NarrowLayers] = []
    for primitive in primitives:
        if not (isinstance(primitive, Recurrent) and _is_narrow(primitive)):
            parts.append(primitive)
            continue
        cells = primitive.cells
        projections = list(map(_projection_of, cells, parts[-len(cells) :]))
        projected = list(map(NarrowCell, cells, projections))
        if len(projected) == len(cells) and all(projections) and _are_alike(projected):
            parts[-len(cells) :] = [NarrowLayers(tuple(projected))]
        else:
            parts.append(NarrowLayers(tuple(NarrowCell(cell, None) for cell in cells)))
    return merge_steps(parts, lambda part: isinstance(part, NarrowLayers), _side_by_side)


def _is_narrow(recurrent: Recurrent) -> bool:
    cell = recurrent.cells[0]
    if recurrent.has_non_constant_weights or recurrent.lengths or cell.linear_in is not None:
        return False
    is_plain = len(cell.inputs) == 1 and all(len(product.operands) == 1 for product in cell.products)
    return is_plain and cell.sizes[2] * cell.dtype.itemsize <= VECTOR_BYTES and recurrent.has_equal_formulas


def _projection_of(cell: Cell, earlier: Primitive | NarrowLayers) -> Matmul | None:
    """The earlier step, if it is the cell's input projection and is short enough to run inside the cell."""
    (projected,) = cell.inputs
    if not isinstance(earlier, Matmul) or earlier.target.buffer is not projected.buffer:
        return None
    is_plain = not (earlier.is_specialized or earlier.batch or earlier.has_non_constant_weights)
    is_plain &= earlier.epilogue == NO_EPILOGUE and len(earlier.rows.sizes) == 3 and earlier.k_rank == 1
    is_private = projected.buffer.role == Role.TEMPORARY and earlier.target == projected.merge(2)
    return earlier if is_plain and is_private and earlier.rows.sizes[2] <= MAX_PROJECTED_INPUTS else None


def _side_by_side(first: Primitive | NarrowLayers, second: Primitive | NarrowLayers) -> NarrowLayers | None:
    assert isinstance(first, NarrowLayers) and isinstance(second, NarrowLayers)
    if Footprint([first]).passes_data_with(second):
        return None
    cells = (*first.cells, *second.cells)
    fits = len(cells) * first.slot_lanes <= first.lanes
    return NarrowLayers(cells) if fits and _are_alike([first.cells[0], second.cells[0]]) else None


def _are_alike(cells: Sequence[NarrowCell]) -> bool:
    first, *others = cells
    return all(_form(first) == _form(other) and are_equal(first.cell.formulas, other.cell.formulas) for other in others)


def _form(narrow: NarrowCell) -> list[object]:
    """All that the cells of one launch have in common, apart from their formulas."""
    views = [(name, view.dtype, view.sizes, view.steps[-1]) for name, view in narrow.views.items()]
    parameters = [view and (view.dtype, view.sizes, view.steps) for pair in narrow.matrices for view in pair]
    return [*views, *parameters]
