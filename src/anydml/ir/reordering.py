"""Brings steps together so that they can be merged, and keeps every dependence between them and the others."""

from collections.abc import Callable, Sequence

from anydml.ir.plan import AnyStep, Step
from anydml.ir.view import Buffer

WINDOW = 32  # How many steps back a partner is looked for, which keeps the time linear in the number of steps.


def merge_steps(
    steps: Sequence[AnyStep],
    is_candidate: Callable[[AnyStep], bool],
    merge: Callable[[AnyStep, AnyStep], AnyStep | None],
) -> list[AnyStep]:
    """Merges each candidate with the latest earlier one that `merge` accepts, unless a step must run between them.

    The steps that depend on the earlier candidate move to after the merged one. A dependence between the two
    candidates themselves is left to `merge`.
    """
    done: list[AnyStep] = []
    is_partner: list[bool] = []
    pending = list(reversed(steps))
    while pending:
        step = pending.pop()
        can_merge = is_candidate(step)
        for position in reversed(range(max(len(done) - WINDOW, 0), len(done) if can_merge else 0)):
            if not is_partner[position] or (merged := merge(done[position], step)) is None:
                continue
            before, after = _split_by_dependence(done[position], done[position + 1 :])
            if not Footprint(after).conflicts_with(step):
                done[position:] = before
                is_partner[position:] = map(is_candidate, before)
                pending += [*reversed(after), merged]
                break
        else:
            done.append(step)
            is_partner.append(can_merge)
    return done


def _split_by_dependence(first: AnyStep, later: Sequence[AnyStep]) -> tuple[list[AnyStep], list[AnyStep]]:
    """The later steps that could run before the first, and those that must stay after it."""
    footprint = Footprint([first])
    free, dependent = [], []
    for step in later:
        if footprint.conflicts_with(step):
            footprint.add(step)
            dependent.append(step)
        else:
            free.append(step)
    return free, dependent


class Footprint:
    """The buffers that some steps read and write."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._read: set[Buffer] = set()
        self._written: set[Buffer] = set()
        for step in steps:
            self.add(step)

    def add(self, step: Step) -> None:
        self._read.update(view.buffer for view in step.reads)
        self._written.update(view.buffer for view in step.writes)

    def passes_data_with(self, step: Step) -> bool:
        """Whether either side reads a buffer that the other writes."""
        reads_written = any(view.buffer in self._written for view in step.reads)
        return reads_written or any(view.buffer in self._read for view in step.writes)

    def conflicts_with(self, step: Step) -> bool:
        return self.passes_data_with(step) or any(view.buffer in self._written for view in step.writes)
