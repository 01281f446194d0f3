"""Memory planning: decides which steps run once, and the offset of each temporary in its arena."""

from collections.abc import Mapping, Sequence

import numpy as np

from anydml.core.arrays import Array
from anydml.core.constants import shared_constant
from anydml.core.exceptions import ValidationError
from anydml.core.layout import round_up
from anydml.ir.plan import AnyStep, Arena, Plan, Step, changing_buffers
from anydml.ir.view import Buffer

# Two cache lines, since processors fetch lines in pairs and threads should not share one.
ALIGNMENT = 128
MAX_ARENA_BYTES = 2**56  # keeps every offset inside 64 bits


def make_plan(
    steps: Sequence[AnyStep], arguments: tuple[Buffer, ...], constants: Mapping[Buffer, Array]
) -> Plan[AnyStep]:
    changing = changing_buffers(steps, arguments)
    setup = tuple(step for step in steps if step.writes[0].buffer not in changing)
    per_dispatch = tuple(step for step in steps if step.writes[0].buffer in changing)
    read = {view.buffer for step in steps for view in step.reads} if constants else ()
    constants = {buffer: shared_constant(array, buffer.nbytes) for buffer, array in constants.items() if buffer in read}
    scratch = _packed_by_lifetime(per_dispatch, _written(per_dispatch))
    return Plan(arguments=arguments, constants=constants, setup=setup, steps=per_dispatch, scratch=scratch)


def _written(steps: Sequence[Step]) -> list[Buffer]:
    return list(dict.fromkeys(view.buffer for step in steps for view in step.writes if view.buffer.is_internal))


def _within_limit(nbytes: int) -> int:
    if nbytes > MAX_ARENA_BYTES:
        raise ValidationError(
            "The working memory", verb="has byte size", actual=nbytes, expected=f"at most {MAX_ARENA_BYTES}"
        )
    return nbytes


def _packed_by_lifetime(steps: Sequence[Step], buffers: Sequence[Buffer]) -> Arena:
    """Gives each buffer the lowest gap that is free from its first step to its last.

    This is greedy by size: the largest go first, and small ones then fill the holes that they leave.
    """
    last_use = {view.buffer: number for number, step in enumerate(steps) for view in step.reads + step.writes}
    first_use = {view.buffer: number for number, step in reversed(list(enumerate(steps))) for view in step.writes}
    offsets: dict[Buffer, int] = {}
    assigned = np.zeros((4, len(buffers)), np.int64)  # the first step, last step, start and end of each
    nbytes = 0
    for buffer in sorted(buffers, key=lambda buffer: -buffer.nbytes):
        first, last = first_use[buffer], last_use[buffer]
        firsts, lasts, starts, ends = assigned[:, : len(offsets)]
        live = np.flatnonzero((firsts <= last) & (lasts >= first))
        live = live[np.argsort(starts[live], kind="stable")]
        free_from = np.maximum.accumulate(np.append(0, ends[live]))
        fits = np.append(starts[live] - free_from[:-1] >= min(buffer.nbytes, MAX_ARENA_BYTES), True)
        start = int(free_from[fits.argmax()])
        nbytes = _within_limit(max(nbytes, start + buffer.nbytes))
        assigned[:, len(offsets)] = first, last, start, round_up(start + buffer.nbytes, ALIGNMENT)
        offsets[buffer] = start
    return Arena(offsets, nbytes)
