"""Decides which steps run once, and where each temporary lies."""

from collections.abc import Mapping, Sequence

import numpy as np

from anydml.core.errors import ValidationError
from anydml.core.layout import round_up
from anydml.ir.plan import AnyStep, Arena, Array, Plan, Step, changing_buffers, flat_bits
from anydml.ir.view import Buffer

# Two cache lines, since processors fetch lines in pairs and threads should not share one.
ALIGNMENT = 128
MAX_ARENA_BYTES = 2**56  # keeps every offset inside 64 bits


def make_plan(
    steps: Sequence[AnyStep], arguments: tuple[Buffer, ...], constants: Mapping[Buffer, Array]
) -> Plan[AnyStep]:
    changing = changing_buffers(steps, arguments)
    setup = tuple(step for step in steps if step.writes[0].buffer not in changing)
    each_time = tuple(step for step in steps if step.writes[0].buffer in changing)
    read = {view.buffer for step in each_time for view in step.reads}
    constants = {
        buffer: flat_bits(array, buffer.nbytes).copy() for buffer, array in constants.items() if buffer in read
    }
    return Plan(arguments, constants, setup, each_time, _place(setup, reuse=False), _place(each_time, reuse=True))


def _place(steps: Sequence[Step], reuse: bool) -> Arena:
    """Gives each buffer that the steps write the lowest gap that is free from its first step to its last.

    The largest choose first, since small ones then fill the holes that they leave.
    """
    last_use = {view.buffer: number for number, step in enumerate(steps) for view in step.reads + step.writes}
    first_use: dict[Buffer, int] = {}
    for number, step in enumerate(steps):
        for buffer in (view.buffer for view in step.writes if view.buffer.is_internal):
            first_use.setdefault(buffer, number)
    offsets: dict[Buffer, int] = {}
    placed = np.zeros((4, len(first_use)), np.int64)  # the first step, last step, start and end of each
    nbytes = 0
    for buffer in sorted(first_use, key=lambda buffer: -buffer.nbytes * reuse):
        first, last = (first_use[buffer], last_use[buffer]) if reuse else (0, 0)
        firsts, lasts, starts, ends = placed[:, : len(offsets)]
        meets = np.flatnonzero((firsts <= last) & (lasts >= first))
        meets = meets[np.argsort(starts[meets], kind="stable")]
        free_from = np.maximum.accumulate(np.append(0, ends[meets]))
        fits = np.append(starts[meets] - free_from[:-1] >= min(buffer.nbytes, MAX_ARENA_BYTES), True)
        start = int(free_from[fits.argmax()])
        if (nbytes := max(nbytes, start + buffer.nbytes)) > MAX_ARENA_BYTES:
            raise ValidationError(None, "The working memory", nbytes, f"at most {MAX_ARENA_BYTES}", "has byte size")
        placed[:, len(offsets)] = first, last, start, round_up(start + buffer.nbytes, ALIGNMENT)
        offsets[buffer] = start
    return Arena(offsets, nbytes)
