"""Finds the matmuls that project a recurrence's input, so that its tasks can compute them a block of steps at a time.

The projection then stays in the cache of the core that needs it, takes no memory for the whole sequence, and leaves out
the padding of a ragged batch. Each sum keeps the order that it has in `PackedMatmul`, so no bit depends on the choice.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from anydml.backends.cpu.narrow_recurrence.grouping import NarrowLayers
from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Recurrent
from anydml.ir.view import View

Group = TypeVar("Group")


class ProjectedRecurrent(NamedTuple):
    """Each cell's first input is the result of a matmul, which nothing else reads."""

    recurrent: Recurrent
    projections: Sequence[Matmul]


def with_projected_recurrents(
    groups: Sequence[Group], primitives: Sequence[Primitive | NarrowLayers]
) -> list[Group | ProjectedRecurrent]:
    """Joins each recurrence among the `groups` with its projections. The groups were made from the `primitives`."""
    joined = {id(found.recurrent): found for found in _projected_recurrents(primitives)}
    taken = {id(matmul) for found in joined.values() for matmul in found.projections}
    return [joined.get(id(group), group) for group in groups if id(group) not in taken]


def _projected_recurrents(primitives: Sequence[Primitive | NarrowLayers]) -> Iterator[ProjectedRecurrent]:
    if not any(isinstance(primitive, Recurrent) for primitive in primitives):
        return
    uses = Counter(view.buffer for primitive in primitives for view in primitive.reads + primitive.writes)
    last_write = {view.buffer: index for index, primitive in enumerate(primitives) for view in primitive.writes}

    def projection_of(input: View) -> Matmul | None:
        if not input.buffer.is_internal or uses[input.buffer] != 2 or input.buffer not in last_write:
            return None
        matmul = primitives[index := last_write[input.buffer]]
        if not isinstance(matmul, Matmul) or not _projects(matmul, input):
            return None
        # The matmul moves to the recurrence's place, so nothing may overwrite its operands in the meantime.
        return matmul if all(last_write.get(view.buffer, -1) < index for view in matmul.reads) else None

    for recurrent in primitives:
        if isinstance(recurrent, Recurrent):
            found = [matmul for cell in recurrent.cells if (matmul := projection_of(cell.inputs[0]))]
            if len(found) == len(recurrent.cells) and len({matmul.weights.dtype for matmul in found}) == 1:
                yield ProjectedRecurrent(recurrent, tuple(found))


def _projects(matmul: Matmul, input: View) -> bool:
    target = matmul.target
    is_plain = matmul.epilogue == NO_EPILOGUE and matmul.k_rank == 1 and target.dtype == matmul.accumulator_type
    if not is_plain or matmul.is_specialized or matmul.is_integral or matmul.batch or len(target.sizes) != 3:
        return False
    return input.can_merge(2) and input.merge(2) == target
