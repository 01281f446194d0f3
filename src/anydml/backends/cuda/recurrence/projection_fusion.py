"""Finds the layers of a single step, whose input projections can be computed in the step's own kernel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cuda.loops.horizontal_fusion import FusedLoops
from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.expr import FLOAT32
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View


@dataclass(frozen=True)
class SingleStep:
    projections: tuple[Matmul, ...]  # for each cell, what makes its first input, which nothing else reads
    recurrent: Recurrent

    @property
    def reads(self) -> tuple[View, ...]:
        return (*(view for matmul in self.projections for view in matmul.reads), *self.recurrent.reads)

    @property
    def writes(self) -> tuple[View, ...]:
        return self.recurrent.writes


def with_single_steps(primitives: Sequence[Primitive | FusedLoops]) -> Sequence[Primitive | FusedLoops | SingleStep]:
    if not any(isinstance(primitive, Recurrent) for primitive in primitives):
        return primitives
    parts = (part for each in primitives for part in (each.loops if isinstance(each, FusedLoops) else [each]))
    readers = Counter(view.buffer for part in parts for view in part.reads)
    result: list[Primitive | FusedLoops | SingleStep] = []
    for primitive in primitives:
        if isinstance(primitive, Recurrent) and primitive.cells[0].sizes[0] == 1:
            cells = primitive.cells
            before = [each for each in result[-len(cells) :] if isinstance(each, Matmul)]
            is_private = all(readers[m.target.buffer] == 1 and m.target.buffer.is_internal for m in before)
            if len(before) == len(cells) and is_private and all(map(_is_projection_of, before, cells)):
                result[-len(cells) :] = [SingleStep(tuple(before), primitive)]
                continue
        result.append(primitive)
    return result


def _is_projection_of(matmul: Matmul, cell: Cell) -> bool:
    _, batch, gates, hidden = cell.inputs[0].sizes
    is_plain = matmul.epilogue == NO_EPILOGUE and matmul.k_rank == 1 and not (matmul.batch or matmul.is_integral)
    return (
        is_plain
        and cell.dtype == FLOAT32
        and all(len(product.operands) == 1 for product in cell.products)
        and matmul.target.sizes == (1, batch, gates * hidden)
        and matmul.target.split(2, gates, hidden) == cell.inputs[0]
    )
