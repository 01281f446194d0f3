"""Records a small program's planning all the way down to the words that its back end loads.

Such a replay builds no views, launches or plan, so it is several times as quick as the two levels of `replaying.py`.
But any failed guard costs a whole recording, so these records are made only for functions that are replayed often.
"""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from anydml.backends.interface import Backend, Encoded, Encoder, select_all
from anydml.compiler import optimize_program
from anydml.compiler.memory import make_plan
from anydml.compiler.replaying import record_bytes
from anydml.ir.plan import AnyStep
from anydml.ir.program import Program
from anydml.symbolic import Replayer

MISSES_BEFORE_RECORDING = 8  # This doubles with each record, so that records which seldom hold cost little.

Details = TypeVar("Details")


class ReplayingEncoder(Generic[Details]):
    """Stands for one pure function of some numbers, which returns a program and other details."""

    def __init__(self, backend: Backend[AnyStep]) -> None:
        self._backend = backend
        self.replayer = Replayer[tuple[Encoded | None, Details]](must_record=True)
        self._miss_count = 0  # since the last record

    @property
    def nbytes(self) -> int:
        return sum(map(record_bytes, self.replayer.records()))

    def call(
        self, function: Callable[..., tuple[Program | None, Details]], numbers: Sequence[float]
    ) -> tuple[Encoded | None, Details] | None:
        """None if no record holds, and another is not yet due. A program with a setup has no encoded form."""
        if result := self.replayer.replay(numbers):
            return result
        self._miss_count += 1
        if self._miss_count < MISSES_BEFORE_RECORDING << self.replayer.record_count:
            return None
        self._miss_count = 0
        if not isinstance(backend := self._backend, Encoder):
            return None

        def encode(*values: float) -> tuple[Encoded | None, Details]:
            program, details = function(*values)
            if program is None or program.constants:
                return None, details
            primitives, arguments, _ = optimize_program(program, {}, self._backend)
            plan = make_plan(select_all(self._backend, primitives), arguments, {})
            return None if plan.setup else backend.encode(plan), details

        return self.replayer.call(encode, numbers)
