"""The kernel for the recurrent primitive.

Time is cut into *phases*: one that sets up the states, then one for each product of each step. A task has one cell,
some of its rows and a slice of its hidden units. With all the units it needs nobody, and runs every phase at one go.
With a slice, each phase is a round, and the threads meet after it. That is how a small batch uses several cores: each
keeps its share of the weights in its own cache.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import emit_formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, prefetch, vector_type
from anydml.backends.cpu.codegen.values import I32, I64, Value
from anydml.backends.cpu.launch import Kernel, Task
from anydml.backends.cpu.products.microkernel import multiply
from anydml.core.alignment import CACHE_LINE
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, Op

VECTORS_AT_ONCE = 2  # in the formulas, whose long chains of dependent instructions would otherwise leave the core idle


@dataclass(frozen=True)
class Formulas:
    operands: tuple[Expr, ...]  # for each product
    updates: tuple[Expr, ...]  # for each state


@dataclass(frozen=True)
class Recurrence(Kernel):
    """Each row of each cell has a record of *slots*, each as long as the hidden units rounded up to whole vectors.

    The slots are the states for even steps, those for odd steps, and the operands of later products. Each task keeps
    its gates in memory of its own, out of the reach of other cores' prefetchers.
    """

    dtype: DType
    gates: tuple[int, ...]  # for each product
    variants: tuple[Formulas, ...]  # cells with equal formulas share their code
    views: tuple[tuple[str, Access], ...]  # those present of: inputs, and initial, final and sequence with a number
    is_ragged: bool

    @property
    def states(self) -> int:
        return len(self.variants[0].updates)

    def operand_slot(self, product: int) -> int:
        return 2 * self.states + product - 1

    @property
    def slots(self) -> int:
        return self.operand_slot(len(self.gates))

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _Emitter(f, task, self)
        phases = task.integer("phases_per_round")
        for phase in f.range(task.round * phases, (task.round + 1) * phases):
            for is_first in f.either(phase.equals(0)):
                if is_first:
                    emitter.emit_start()
                    continue
                step = (phase - 1) // len(self.gates)
                for product in f.switch((phase - 1) % len(self.gates), range(len(self.gates))):
                    emitter.emit_phase(step, product)


class _Emitter:
    def __init__(self, f: Function, task: Task, kernel: Recurrence) -> None:
        self.f, self.task, self.kernel = f, task, kernel
        self.lanes, self.size = f.target.lanes(kernel.dtype), kernel.dtype.itemsize
        self.steps, self.batch, self.hidden, self.slot_bytes = task.integers("sizes")
        # Rows are dealt out in turn, so that lengths in sorted order still share the work evenly.
        self.cell, self.first_row, self.row_step, self.first_unit, self.end_unit = (
            f.load(I64, task.pointer("shares") + 8 * (5 * task.number + word)) for word in range(5)
        )
        self.records = task.pointer("records", self.cell)
        self.gates, self.gate_bytes = task.pointer("gates", task.number), task.integer("gate_bytes")
        self.reverse = task.integer("reverse", self.cell) > 0
        self.accesses = dict(kernel.views)
        self.starts = {name: task.pointer(name, self.cell) for name in self.accesses}
        self.strides = {name: task.integers(f"{name}_strides") for name in self.accesses}

    def rows(self, until: Value | None = None) -> Iterator[tuple[Value, Value]]:
        """This task's rows, with their lengths."""
        for row in self.f.range(self.first_row, self.batch if until is None else until, self.row_step):
            length = self.steps
            if self.kernel.is_ragged:
                place = self.task.pointer("lengths") + row * self.task.integer("lengths_stride")
                length = self.f.load(I32, place).convert("zext", "i64").minimum(self.steps)
            yield row, length

    def slot(self, row: Value, slot: Value | int, unit: Value | int = 0) -> Value:
        return self.records + (row * self.kernel.slots + slot) * self.slot_bytes + unit * self.size

    def gate(self, rank: Value, gate: int, unit: Value) -> Value:
        """For the row that is at `rank` among this step's active ones."""
        return (
            self.gates + (rank * sum(self.kernel.gates) + gate) * self.gate_bytes + (unit - self.first_unit) * self.size
        )

    def place(self, name: str, indices: Sequence[Value | int], unit: Value) -> Value:
        *outer, inner = self.strides[name]
        row = self.starts[name] + sum(index * stride for index, stride in zip(indices, outer, strict=True))
        return self.accesses[name].advance(row, unit, inner)

    def load(self, name: str, indices: Sequence[Value | int], unit: Value, lanes: int, count: Value | None) -> Value:
        return self.accesses[name].load(self.place(name, indices, unit), lanes, self.strides[name][-1], count)

    def store(self, name: str, indices: Sequence[Value | int], unit: Value, value: Value, count: Value | None) -> None:
        if name in self.accesses:
            self.accesses[name].store(self.place(name, indices, unit), value, self.strides[name][-1], count)

    def single_vectors(self, first: Value) -> Iterator[tuple[Value, Value]]:
        for unit in self.f.range(first, self.end_unit, self.lanes):
            yield unit, self.end_unit - unit

    def emit_start(self) -> None:
        f, states = self.f, self.kernel.states
        for row, length in self.rows():
            for unit, count in self.single_vectors(self.first_unit):
                for state in range(states):
                    value = f.constant(0, vector_type(self.kernel.dtype, self.lanes))
                    if f"initial{state}" in self.accesses:
                        value = self.load(f"initial{state}", [row], unit, self.lanes, count)
                    for slot in state, states + state:  # in reverse, a short row may start at either kind of step
                        f.store(self.slot(row, slot, unit), value)
                    with f.when(length.equals(0)):
                        self.store(f"final{state}", [row], unit, value, count)

    def emit_phase(self, step: Value, product: int) -> None:
        f, kernel = self.f, self.kernel
        time = self.reverse.select(self.steps - 1 - step, step)
        self._emit_product(step, time, product)
        rank = f.variable(0)
        for row, length in self.rows():
            for is_active in f.either(time < length):
                if is_active:
                    is_last = time.equals(self.reverse.select(0, length - 1))
                    for variant in f.switch(self.task.integer("variant", self.cell), range(len(kernel.variants))):
                        self._emit_formulas(kernel.variants[variant], product, row, rank.value, step, time, is_last)
                    rank.value += 1
                elif product == 0 and kernel.is_ragged:
                    for unit, count in self.single_vectors(self.first_unit):
                        zero = f.constant(0, vector_type(kernel.dtype, self.lanes))
                        for state in range(kernel.states):
                            self.store(f"sequence{state}", [time, row], unit, zero, count)

    def _result_slots(self, step: Value, product: int) -> list[Value | int]:
        """Of the formulas that follow a product: the next product's operand, or else the new states."""
        if product + 1 < len(self.kernel.gates):
            return [self.kernel.operand_slot(product + 1)]
        return [(~step & 1) * self.kernel.states + state for state in range(self.kernel.states)]

    def _emit_product(self, step: Value, time: Value, product: int) -> None:
        f, kernel, task = self.f, self.kernel, self.task
        state_slot = (step & 1) * kernel.states + kernel.variants[0].operands[0].index
        operand_slot, gates = kernel.operand_slot(product) if product else state_slot, kernel.gates[product]
        sources = task.worker_memory()
        targets, active = sources + 8 * self.batch, f.variable(0)
        for row, length in self.rows():
            with f.when(time < length):
                f.store(sources + 8 * active.value, self.slot(row, operand_slot))
                f.store(
                    targets + 8 * active.value, self.gate(active.value, sum(kernel.gates[:product]), self.first_unit)
                )
                active.value += 1
        # Where other cores wrote parts of the operand, or last read what is about to be written, fetch it all at once.
        for row, _ in self.rows(until=(self.end_unit - self.first_unit < self.hidden).select(self.batch, 0)):
            for unit in f.range(0, self.hidden, CACHE_LINE // self.size):
                prefetch(self.slot(row, operand_slot, unit), level=1)
            for unit in f.range(self.first_unit, self.end_unit, CACHE_LINE // self.size):
                for slot in self._result_slots(step, product):
                    prefetch(self.slot(row, slot, unit), level=1, to_write=True)
        weights, bias = (task.pointer(name, self.cell * len(kernel.gates) + product) for name in ("weights", "biases"))
        # Odd steps take the panels in reverse, starting with those that the last step left in the nearest cache.
        last_unit = self.first_unit + (self.end_unit - self.first_unit - 1) // self.lanes * self.lanes
        for forward, _ in self.single_vectors(self.first_unit):
            unit = (step & 1).equals(0).select(forward, self.first_unit + last_unit - forward)
            if product == 0:  # what the formulas will read and write arrives during the multiplication
                for row, _ in self.rows():
                    for gate in range(sum(kernel.gates)):
                        prefetch(self.place("inputs", [time, row, gate], unit))
                    for name in self.accesses:
                        if name.startswith("sequence"):
                            prefetch(self.place(name, [time, row], unit))
            offset = unit * self.size
            panel, own_bias = weights + offset * gates * self.hidden, bias + offset * gates
            code = task.pointer("code", product)
            in_slice = (unit - self.first_unit) * self.size
            multiply(code, sources, targets, active.value, panel, own_bias, self.hidden, in_slice, self.gate_bytes)

    def _emit_formulas(
        self, formulas: Formulas, product: int, row: Value, rank: Value, step: Value, time: Value, is_last: Value
    ) -> None:
        """Those that follow a product: the next product's operand, or else the new states."""
        f, kernel = self.f, self.kernel

        def emit(unit: Value, lanes: int, count: Value | None) -> None:
            type = vector_type(kernel.dtype, lanes)

            def leaf(node: Expr) -> Value:
                if node.op == Op.INPUT:
                    return self.load("inputs", [time, row, node.index], unit, lanes, count)
                if node.op == Op.PRODUCT:
                    return f.load(type, self.gate(rank, node.index, unit))
                return f.load(type, self.slot(row, (step & 1) * kernel.states + node.index, unit))

            operands = formulas.operands[product + 1 : product + 2]
            values = emit_formulas(f, lanes, operands or formulas.updates, leaf, {})
            for slot, value in zip(self._result_slots(step, product), values, strict=True):
                f.store(self.slot(row, slot, unit), value)
            for state, value in enumerate(() if operands else values):
                self.store(f"sequence{state}", [time, row], unit, value, count)
                with f.when(is_last):
                    self.store(f"final{state}", [row], unit, value, count)

        wide = self.lanes * VECTORS_AT_ONCE
        whole = self.end_unit - (self.end_unit - self.first_unit) % wide
        for unit in f.range(self.first_unit, whole, wide):
            emit(unit, wide, None)
        for unit, count in self.single_vectors(whole):
            emit(unit, self.lanes, count)
