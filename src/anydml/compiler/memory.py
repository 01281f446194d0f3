"""Memory planning: decides which steps run once, and the offset of each temporary in its arena."""

import bisect
import operator
from collections.abc import Mapping, Sequence

from anydml.core.arrays import Array
from anydml.core.constants import shared_constant
from anydml.core.exceptions import ValidationError
from anydml.core.layout import round_up
from anydml.ir.plan import AnyStep, Arena, Plan, Step, changing_buffers
from anydml.ir.view import Buffer

# Two cache lines, since processors fetch lines in pairs and threads should not share one.
ALIGNMENT = 128
MAX_ARENA_BYTES = 2**56  # keeps every offset inside 64 bits
STEPS_PER_BLOCK = 32


def make_plan(
    steps: Sequence[AnyStep], arguments: tuple[Buffer, ...], constants: Mapping[Buffer, Array]
) -> Plan[AnyStep]:
    changing = changing_buffers(steps, arguments)
    setup: list[AnyStep] = []
    per_dispatch: list[AnyStep] = []
    for step in steps:
        (per_dispatch if step.writes[0].buffer in changing else setup).append(step)
    _within_limit(sum(step.writes[0].buffer.nbytes for step in setup))
    read = {view.buffer for step in steps for view in step.reads} if constants else ()
    constants = {buffer: shared_constant(array, buffer.nbytes) for buffer, array in constants.items() if buffer in read}
    scratch = _packed_by_lifetime(per_dispatch)
    return Plan(
        arguments=arguments, constants=constants, setup=tuple(setup), steps=tuple(per_dispatch), scratch=scratch
    )


def _within_limit(nbytes: int) -> int:
    if nbytes > MAX_ARENA_BYTES:
        raise ValidationError(
            "The working memory", verb="has byte size", actual=nbytes, expected=f"at most {MAX_ARENA_BYTES}"
        )
    return nbytes


def _lifetimes(steps: Sequence[Step]) -> dict[Buffer, list[int]]:
    """The first and the last step that use each temporary that the steps write."""
    lifetimes: dict[Buffer, list[int]] = {}
    for number, step in enumerate(steps):
        for view in step.writes:
            if view.buffer in lifetimes:
                lifetimes[view.buffer][1] = number
            elif view.buffer.is_internal:
                lifetimes[view.buffer] = [number, number]
        if lifetimes:
            for view in step.reads:
                if view.buffer in lifetimes:
                    lifetimes[view.buffer][1] = number
    return lifetimes


def _packed_by_lifetime(steps: Sequence[Step]) -> Arena:
    """Gives each temporary the lowest gap that is free from its first step to its last.

    This is greedy by size: the largest go first, and small ones then fill the holes that they leave.
    """
    lifetimes = _lifetimes(steps)
    offsets: dict[Buffer, int] = {}
    nbytes = 0
    # The start, end, first step and last step of each placed buffer, in order. A buffer that lives within one block of
    # steps need only avoid those that are listed for that block, which keeps long plans quick.
    placed: list[tuple[int, int, int, int]] = []
    placed_by_block: dict[int, list[tuple[int, int, int, int]]] = {}
    for buffer in sorted(lifetimes, key=operator.attrgetter("nbytes"), reverse=True):
        first, last = lifetimes[buffer]
        blocks = range(first // STEPS_PER_BLOCK, last // STEPS_PER_BLOCK + 1)
        size = buffer.nbytes
        start = 0
        neighbours = placed_by_block.get(blocks[0], ()) if len(blocks) == 1 else placed
        for other_start, other_end, other_first, other_last in neighbours:
            if other_first <= last and other_last >= first and other_end > start:
                if other_start - start >= size:
                    break
                start = other_end
        offsets[buffer] = start
        nbytes = max(nbytes, start + size)
        placement = start, round_up(start + size, ALIGNMENT), first, last
        bisect.insort(placed, placement)
        for block in blocks:
            bisect.insort(placed_by_block.setdefault(block, []), placement)
    return Arena(offsets, _within_limit(nbytes))
