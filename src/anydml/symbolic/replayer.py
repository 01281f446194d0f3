"""The records of one function, and the search for one whose guards hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar

from anydml.symbolic.compiling import compile_record
from anydml.symbolic.structures import Builder
from anydml.symbolic.symbols import OpaqueSymbol, symbol_for
from anydml.symbolic.tape import FailedGuard, Record, Tape, recording

Result = TypeVar("Result")

MAX_RECORDS = 64  # of one function. With more, it starts again from none
FREE_RECORDS = 8  # Beyond these, a function that may run plainly is recorded only as often as it is replayed.
# Compiling a record takes about as long as interpreting it this many times.
RUNS_BEFORE_COMPILING = 40

_START = FailedGuard(0)


@dataclass(eq=False, slots=True)
class _Branch:
    """A record, and for each of its guards the record to try if that one fails. Together they are a decision tree."""

    record: Record
    alternatives: dict[int, "_Branch"] = field(default_factory=dict)
    compiled: Callable[[Sequence[Any]], Any] | None = None
    run_count: int = 0

    def interpret(self, inputs: Sequence[Any]) -> Any:
        self.run_count += 1
        if self.run_count >= RUNS_BEFORE_COMPILING:
            self.compiled = compile_record(self.record)
        return self.record.replay(inputs)


class Replayer(Generic[Result]):
    """Stands for one pure function of some numbers and objects. Any thread may use it.

    `renewed` are the classes whose instances must be new in each result. Without `must_record`, the function may be
    run on plain numbers where records do not pay, so it must give the same result for those as for symbols.
    """

    def __init__(self, *, renewed: tuple[type, ...] = (), must_record: bool = False) -> None:
        self._renewed, self.must_record = renewed, must_record
        self._roots: dict[int, _Branch] = {}
        self._last: _Branch | None = None
        self.record_count = 0
        self.replay_count = 0

    def records(self) -> list[Record]:
        branches = list(self._roots.values())
        for branch in branches:
            branches += list(branch.alternatives.values())
        return [branch.record for branch in branches]

    def replay(self, inputs: Sequence[Any]) -> Result | None:
        """The result for these numbers and objects, if a record's guards hold for them."""
        result = self._search(inputs)[0]
        return None if type(result) is FailedGuard else result

    def call(self, function: Callable[..., Result], numbers: Sequence[float], objects: Sequence[Any] = ()) -> Result:
        """What `function(*numbers, *objects)` gives.

        The objects are distinct dataclass instances. While it is recorded, the function sees a stand-in for each.
        """
        inputs = (*numbers, *objects)
        result, alternatives = self._search(inputs)
        if type(result) is not FailedGuard:
            return result  # type: ignore[no-any-return]
        if self.record_count >= FREE_RECORDS + self.replay_count and not self.must_record:
            return function(*inputs)
        try:
            record = self._record(function, numbers, objects)
        except Exception:
            record = None
        if record is None:  # The plain call raises the error again, with plain numbers in it.
            result = function(*inputs)
            self.record_count += 1  # There was no error, so the function does something that symbols cannot do.
            return result
        self._last = branch = _Branch(record)
        if self.record_count >= MAX_RECORDS:
            self._roots, self.record_count = {0: branch}, 0
        else:
            alternatives[result.position] = branch
        self.record_count += 1
        first: Result = record.replay(inputs)
        assert type(first) is not FailedGuard, "a recorded call is not pure"
        return first

    def _search(self, inputs: Sequence[Any]) -> tuple[Any, dict[int, _Branch]]:
        """The result or the last failed guard, and the alternatives among which a new record belongs."""
        result, alternatives = _START, self._roots
        try:
            # Equal layers and close sizes come in runs, so the record that held last is tried before the tree.
            last = self._last
            last_result = (last.compiled or last.interpret)(inputs) if last else _START
            if type(last_result) is not FailedGuard:
                self.replay_count += 1
                return last_result, alternatives
            while branch := alternatives.get(result.position):
                result = last_result if branch is last else (branch.compiled or branch.interpret)(inputs)
                if type(result) is not FailedGuard:
                    self.replay_count += 1
                    self._last = branch
                    break
                alternatives = branch.alternatives
        except Exception:  # The function itself meets that error too, and either handles it or says why.
            return _START, {}
        return result, alternatives

    def _record(self, function: Callable[..., Result], numbers: Sequence[float], objects: Sequence[Any]) -> Record:
        tape = Tape(len(numbers) + len(objects))
        try:
            with recording():
                symbols = [symbol_for(tape, slot, number) for slot, number in enumerate(numbers)]
                stand_ins = [_stand_in(tape, slot, item) for slot, item in enumerate(objects, len(numbers))]
                given = {id(item): slot for slot, item in enumerate(stand_ins, len(numbers))}
                result = function(*symbols, *stand_ins)
                return Record(tape, Builder(tape, given, self._renewed).slot_of(result))
        finally:
            tape.close()


def _stand_in(tape: Tape, slot: int, item: Any) -> Any:
    """A copy whose numbers are symbols, whose strings are opaque, and whose other fields are pinned."""
    copy = object.__new__(type(item))
    for name in (declared.name for declared in fields(item)):
        value = getattr(item, name)
        value_slot = tape.call(getattr, (slot, tape.constant(name)), may_be_dropped=True)
        vars(copy)[name] = (OpaqueSymbol if type(value) is str else symbol_for)(tape, value_slot, value)
    return copy
