"""Decides which steps run once, and where each temporary lies."""

from collections.abc import Mapping, Sequence

from anydml.core.errors import ValidationError
from anydml.core.layout import round_up
from anydml.ir.plan import AnyStep, Arena, Array, Plan, Step, flat_bits
from anydml.ir.view import Buffer

# Two cache lines, since processors fetch lines in pairs and threads should not share one.
ALIGNMENT = 128
MAX_ARENA_BYTES = 2**56  # keeps every offset inside 64 bits


def make_plan(
    steps: Sequence[AnyStep], arguments: tuple[Buffer, ...], constants: Mapping[Buffer, Array]
) -> Plan[AnyStep]:
    changing = _changing_buffers(steps, arguments)
    setup = tuple(step for step in steps if step.writes[0].buffer not in changing)
    each_time = tuple(step for step in steps if step.writes[0].buffer in changing)
    read = {view.buffer for step in each_time for view in step.reads}
    constants = {
        buffer: flat_bits(array, buffer.nbytes).copy() for buffer, array in constants.items() if buffer in read
    }
    return Plan(arguments, constants, setup, each_time, _place(setup, reuse=False), _place(each_time, reuse=True))


def _changing_buffers(steps: Sequence[Step], arguments: tuple[Buffer, ...]) -> set[Buffer]:
    """The arguments, and all that is written by a step that touches a changing buffer."""
    changing, before = set(arguments), -1
    while len(changing) != before:  # twice is enough, unless several steps fill one buffer
        before = len(changing)
        for step in steps:
            if any(view.buffer in changing for view in step.reads + step.writes):
                changing.update(view.buffer for view in step.writes)
    return changing


def _place(steps: Sequence[Step], reuse: bool) -> Arena:
    """Gives each temporary that the steps write the lowest gap that fits, from its first step to its last."""
    last_use = {view.buffer: number for number, step in enumerate(steps) for view in step.reads + step.writes}
    offsets: dict[Buffer, int] = {}
    live: list[Buffer] = []
    for number, step in enumerate(steps):
        live = [buffer for buffer in live if not reuse or last_use[buffer] >= number]
        for buffer in (view.buffer for view in step.writes):
            if not buffer.is_internal or buffer in offsets:
                continue
            start = 0
            for other in sorted(live, key=offsets.__getitem__):
                if start + buffer.nbytes <= offsets[other]:
                    break
                start = round_up(offsets[other] + other.nbytes, ALIGNMENT)
            offsets[buffer] = start
            live.append(buffer)
    nbytes = max((start + buffer.nbytes for buffer, start in offsets.items()), default=0)
    if nbytes > MAX_ARENA_BYTES:
        raise ValidationError(None, "The working memory", nbytes, f"at most {MAX_ARENA_BYTES}", "has byte size")
    return Arena(offsets, nbytes)
