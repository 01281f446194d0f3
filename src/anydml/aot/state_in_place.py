"""Finds the state that a run can update in place. What such a state keeps from run to run is then never copied."""

from collections.abc import Sequence
from dataclasses import replace

from anydml.aot.interface import StatePair
from anydml.backends.cpu.launch import Launch
from anydml.ir.loop import Loop
from anydml.ir.plan import Plan
from anydml.ir.view import Buffer


def with_state_in_place(
    plans: Sequence[Plan[Launch]], state: Sequence[StatePair], buffers: dict[str, Buffer], overwritten: set[Buffer]
) -> tuple[list[Plan[Launch]], list[StatePair]]:
    """The plans of all the levels, and the pairs whose input and output they let lie in the same memory.

    It looks at launches and not at primitives, since the back end may change the order of those.
    """
    steps = [plan.steps for plan in plans]
    in_place = []
    for pair in state:
        if pair.input not in buffers:  # nothing reads it
            continue
        old, new = buffers[pair.input], buffers[pair.output]
        shortened = [_without_kept_parts(own, old, new, new in overwritten) for own in steps]
        if all(_reads_before_writing(own, old, new) for own in shortened):
            steps = shortened
            in_place.append(pair)
    return [replace(plan, steps=own) for plan, own in zip(plans, steps, strict=True)], in_place


def _without_kept_parts(steps: Sequence[Launch], old: Buffer, new: Buffer, is_overwritten: bool) -> tuple[Launch, ...]:
    """Drops the copies that would leave each element where it is. One that may undo an earlier store stays."""
    remaining = []
    may_undo = False
    for step in steps:
        if may_undo or not _keeps_elements(step, old, new):
            remaining.append(step)
            may_undo |= is_overwritten and any(view.buffer is new for view in step.writes)
    return tuple(remaining)


def _keeps_elements(step: Launch, old: Buffer, new: Buffer) -> bool:
    if not isinstance(copy := step.summary, Loop) or not copy.is_copy:
        return False
    (source,), (target,) = copy.loads, copy.writes
    is_unmoved = (source.offset, source.steps) == (target.offset, target.steps)
    return source.buffer is old and target.buffer is new and is_unmoved


def _reads_before_writing(steps: Sequence[Launch], old: Buffer, new: Buffer) -> bool:
    is_written = False
    for step in steps:
        is_written |= any(view.buffer is new for view in step.writes)
        if is_written and any(view.buffer is old for view in step.reads):
            return False
    return True
