"""A task of a recurrence, as seen from inside the kernel: its rows, its units and their addresses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, prefetch
from anydml.backends.cpu.codegen.values import I32, I64, Value
from anydml.backends.cpu.launch import Task
from anydml.backends.cpu.recurrence.layout import RecurrenceLayout
from anydml.core.alignment import CACHE_LINE

PROJECTED = "input0"  # the input that a projection gives


class Row(NamedTuple):
    number: Value  # in the batch
    position: Value  # among the task's rows
    length: Value


class Step(NamedTuple):
    number: Value
    time: Value  # falls as the number rises, in a reverse cell
    position: Value  # in its block of projected steps


class UnitRow(NamedTuple):
    """The elements of a view that differ only in their hidden unit."""

    access: Access
    start: Value  # of unit 0
    stride: Value

    def _address(self, unit: Value) -> Value:
        return self.access.advance(self.start, unit, self.stride)

    def load(self, unit: Value, lanes: int, count: Value | None) -> Value:
        return self.access.load(self._address(unit), lanes, self.stride, count)

    def store(self, unit: Value, value: Value, count: Value | None) -> None:
        self.access.store(self._address(unit), value, self.stride, count)

    def prefetch(self, first: Value, width: int) -> None:
        for unit in range(0, width, CACHE_LINE // self.access.dtype.itemsize):
            prefetch(self._address(first + unit))


class RecurrenceTask:
    def __init__(self, f: Function, task: Task, layout: RecurrenceLayout) -> None:
        self.f = f
        self.task = task
        self.layout = layout
        self.lanes = f.target.lanes(layout.dtype)
        self.size = layout.dtype.itemsize
        self.steps, self.batch, self.hidden, self.slot_bytes, self.block_steps = task.integers("sizes")
        self.cell, self.first_row, self.row_step, self.row_count, self.first_unit, self.end_unit = (
            f.load(I64, task.pointer("task_table") + 8 * (6 * task.number + word)) for word in range(6)
        )
        self.records = task.pointer("records", self.cell)
        self.gates = task.pointer("gates", task.number)
        self.gate_bytes = task.integer("gate_bytes")
        self.projected_gates = self.gates + self.row_count * sum(layout.gates) * self.gate_bytes
        self.reverse = task.integer("reverse", self.cell) > 0
        self.accesses = dict(layout.views)
        self.starts = {name: task.pointer(name, self.cell) for name in self.accesses}
        self.strides = {name: task.integers(f"{name}_strides") for name in self.accesses}

    def step(self, number: Value, position: Value) -> Step:
        return Step(number, self.reverse.select(self.steps - 1 - number, number), position)

    def rows(self) -> Iterator[Row]:
        for position in self.f.range(0, self.row_count):
            number = self.first_row + position * self.row_step
            length = self.steps
            if self.layout.is_ragged:
                address = self.task.pointer("lengths") + number * self.task.integer("lengths_stride")
                length = self.f.load(I32, address).convert("zext", "i64").minimum(self.steps)
            yield Row(number, position, length)

    def slot(self, row: Row, slot: Value | int, unit: Value | int = 0) -> Value:
        return self.records + (row.number * self.layout.slots + slot) * self.slot_bytes + unit * self.size

    def operand_slots(self, step: Step, product: int) -> list[Value | int]:
        first = self.layout.operand_slot(product) if product else (step.number & 1) * self.layout.states
        return [first + number for number in range(self.layout.products[product].operands)]

    def result_slots(self, step: Step, product: int) -> list[Value | int]:
        """Where the formulas that follow a product store: the next product's operands, or else the new states."""
        if product + 1 < len(self.layout.products):
            return self.operand_slots(step, product + 1)
        return [(~step.number & 1) * self.layout.states + state for state in range(self.layout.states)]

    def gate(self, active_index: Value, gate: Value | int, unit: Value) -> Value:
        """The address of a gate, for the row at `active_index` among this step's active rows."""
        return self._own(self.gates, active_index * sum(self.layout.gates) + gate, unit)

    def projected(self, step: Step, row: Row, gate: int, unit: Value) -> Value:
        position = step.position * self.row_count + row.position
        return self._own(self.projected_gates, position * self.layout.input_gates[0] + gate, unit)

    def _own(self, start: Value, number: Value, unit: Value) -> Value:
        return start + number * self.gate_bytes + (unit - self.first_unit) * self.size

    def is_projected(self, name: str) -> bool:
        return name == PROJECTED and self.layout.projection is not None

    def row_of(self, name: str, indices: Sequence[Value | int]) -> UnitRow:
        *outer, inner = self.strides[name]
        start = self.starts[name] + sum(index * stride for index, stride in zip(indices, outer, strict=True))
        return UnitRow(self.accesses[name], start, inner)

    def gate_row(self, name: str, step: Step, row: Row, gate: int) -> UnitRow:
        """One gate of an input or an output."""
        if self.is_projected(name):
            start = self.projected(step, row, gate, self.f.constant(0))
            return UnitRow(Access(self.layout.dtype), start, self.f.constant(self.size))
        return self.row_of(name, [step.time, row.number, gate])

    def store(self, name: str, indices: Sequence[Value | int], unit: Value, value: Value, count: Value | None) -> None:
        if name in self.accesses:
            self.row_of(name, indices).store(unit, value, count)

    def prefetched_rows(self, gates: Sequence[tuple[str, int]], step: Step, row: Row) -> list[UnitRow]:
        rows = [self.gate_row(name, step, row, gate) for name, gate in gates]
        return [own for own in rows if not (own.access.streaming and self.f.target.streams)]
