"""The kernel for the recurrent primitive.

Time is cut into *phases*: one that sets up the states, then one for each product of each step. A task has one cell,
some of its rows and a slice of its hidden units. A task with all the units depends on no other, and runs every phase at
one go. With a slice, each phase is a round, and a barrier follows it. That is how a small batch uses several cores:
each keeps its share of the weights in its own cache (weight-stationary).
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import emit_formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, finish_streaming, prefetch, vector_type
from anydml.backends.cpu.codegen.values import I32, I64, Value
from anydml.backends.cpu.launch import Kernel, Task
from anydml.backends.cpu.products.microkernel import multiply
from anydml.backends.cpu.products.unpacked import multiply_unpacked, start_sums
from anydml.core.alignment import CACHE_LINE
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, Op

VECTORS_AT_ONCE = 2  # in the formulas, whose long chains of dependent instructions would otherwise leave the core idle


@dataclass(frozen=True)
class CellFormulas:
    operands: tuple[tuple[Expr, ...], ...]  # for each product
    updates: tuple[Expr, ...]  # for each state
    outputs: tuple[tuple[Expr, ...], ...]


@dataclass(frozen=True)
class PanelLayout:
    """How a product's weights are packed. A panel has one vector of each gate, or else neighbours in a single gate."""

    gates: int
    operands: int
    vectors: int
    interleaves_gates: bool  # the gates must then share their operand
    together: int = 1  # interleaved panels that are multiplied at once

    @property
    def matrices(self) -> int:
        return 1 if self.interleaves_gates else self.gates

    @property
    def width(self) -> int:
        """The vectors of units that one multiplication covers."""
        return self.together if self.interleaves_gates else self.vectors


@dataclass(frozen=True)
class UnpackedLayout:
    """A product whose weights and bias are read where they lie."""

    gates: int
    operands: int
    bias: Access | None
    skips_first_step: bool  # its operands are zero then


@dataclass(frozen=True)
class Recurrence(Kernel):
    """Each row of each cell has a record of *slots*, each as long as the hidden units rounded up to whole vectors.

    The slots are the states for even steps, those for odd steps, and the operands of later products. Each task keeps
    its gates in memory of its own, out of the reach of other cores' prefetchers.
    """

    dtype: DType
    products: tuple[PanelLayout, ...] | tuple[UnpackedLayout, ...]
    input_gates: tuple[int, ...]  # for each input
    variants: tuple[CellFormulas, ...]  # cells with equal formulas share their code
    # The inputs, outputs, initial and final states that exist, by numbered name.
    views: tuple[tuple[str, Access], ...]
    is_ragged: bool
    # With many rows, inputs and outputs are prefetched a row ahead, since a whole step's would stall the core.
    has_many_rows: bool

    @property
    def states(self) -> int:
        return len(self.variants[0].updates)

    @property
    def gates(self) -> list[int]:
        return [panels.gates for panels in self.products]

    @property
    def inputs(self) -> list[tuple[str, int]]:
        """The view and the gate of each input."""
        return [(f"input{number}", gate) for number, gates in enumerate(self.input_gates) for gate in range(gates)]

    @property
    def outputs(self) -> list[tuple[str, int]]:
        outputs = enumerate(self.variants[0].outputs)
        return [(f"output{number}", gate) for number, values in outputs for gate in range(len(values))]

    def operand_slot(self, product: int) -> int:
        return 2 * self.states + sum(panels.operands for panels in self.products[1:product])

    @property
    def slots(self) -> int:
        return self.operand_slot(len(self.products))

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _RecurrenceEmitter(f, task, self)
        phases = task.integer("phases_per_round")
        for phase in f.range(task.round * phases, (task.round + 1) * phases):
            for is_first in f.either(phase.equals(0)):
                if is_first:
                    emitter.emit_start()
                    continue
                step = (phase - 1) // len(self.gates)
                for product in f.switch((phase - 1) % len(self.gates), range(len(self.gates))):
                    emitter.emit_phase(step, product)
        if any(access.streaming for _, access in self.views):
            finish_streaming(f)


class _RecurrenceEmitter:
    def __init__(self, f: Function, task: Task, kernel: Recurrence) -> None:
        self.f = f
        self.task = task
        self.kernel = kernel
        self.lanes = f.target.lanes(kernel.dtype)
        self.size = kernel.dtype.itemsize
        self.steps, self.batch, self.hidden, self.slot_bytes = task.integers("sizes")
        # Rows are dealt out round-robin, so that lengths in sorted order still share the work evenly.
        self.cell, self.first_row, self.row_step, self.first_unit, self.end_unit = (
            f.load(I64, task.pointer("task_table") + 8 * (5 * task.number + word)) for word in range(5)
        )
        self.records = task.pointer("records", self.cell)
        self.gates = task.pointer("gates", task.number)
        self.gate_bytes = task.integer("gate_bytes")
        self.reverse = task.integer("reverse", self.cell) > 0
        self.accesses = dict(kernel.views)
        self.starts = {name: task.pointer(name, self.cell) for name in self.accesses}
        self.strides = {name: task.integers(f"{name}_strides") for name in self.accesses}

    def rows(self, until: Value | None = None) -> Iterator[tuple[Value, Value]]:
        """This task's rows, with their lengths."""
        for row in self.f.range(self.first_row, self.batch if until is None else until, self.row_step):
            length = self.steps
            if self.kernel.is_ragged:
                address = self.task.pointer("lengths") + row * self.task.integer("lengths_stride")
                length = self.f.load(I32, address).convert("zext", "i64").minimum(self.steps)
            yield row, length

    def slot(self, row: Value, slot: Value | int, unit: Value | int = 0) -> Value:
        return self.records + (row * self.kernel.slots + slot) * self.slot_bytes + unit * self.size

    def gate(self, active_index: Value, gate: Value | int, unit: Value) -> Value:
        """The address of a gate, for the row at `active_index` among this step's active rows."""
        return (
            self.gates
            + (active_index * sum(self.kernel.gates) + gate) * self.gate_bytes
            + (unit - self.first_unit) * self.size
        )

    def address(self, name: str, indices: Sequence[Value | int], unit: Value) -> Value:
        *outer, inner = self.strides[name]
        row = self.starts[name] + sum(index * stride for index, stride in zip(indices, outer, strict=True))
        return self.accesses[name].advance(row, unit, inner)

    def load(self, name: str, indices: Sequence[Value | int], unit: Value, lanes: int, count: Value | None) -> Value:
        return self.accesses[name].load(self.address(name, indices, unit), lanes, self.strides[name][-1], count)

    def store(self, name: str, indices: Sequence[Value | int], unit: Value, value: Value, count: Value | None) -> None:
        if name in self.accesses:
            self.accesses[name].store(self.address(name, indices, unit), value, self.strides[name][-1], count)

    def single_vectors(self, first: Value) -> Iterator[tuple[Value, Value]]:
        for unit in self.f.range(first, self.end_unit, self.lanes):
            yield unit, self.end_unit - unit

    def emit_start(self) -> None:
        f = self.f
        states = self.kernel.states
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
        f = self.f
        kernel = self.kernel
        time = self.reverse.select(self.steps - 1 - step, step)
        self._emit_product(step, time, product)
        active_index = f.variable(0)
        for row, length in self.rows():
            for is_active in f.either(time < length):
                if is_active:
                    is_last = time.equals(self.reverse.select(0, length - 1))
                    for variant in f.switch(self.task.integer("variant", self.cell), range(len(kernel.variants))):
                        self._emit_formulas(
                            kernel.variants[variant], product, row, active_index.value, step, time, is_last
                        )
                    active_index.value += 1
                elif product == 0 and kernel.is_ragged:
                    for unit, count in self.single_vectors(self.first_unit):
                        zero = f.constant(0, vector_type(kernel.dtype, self.lanes))
                        for name, gate in kernel.outputs:
                            self.store(name, [time, row, gate], unit, zero, count)

    def _operand_slots(self, step: Value, product: int) -> list[Value | int]:
        first = self.kernel.operand_slot(product) if product else (step & 1) * self.kernel.states
        return [first + number for number in range(self.kernel.products[product].operands)]

    def _result_slots(self, step: Value, product: int) -> list[Value | int]:
        """Where the formulas that follow a product store: the next product's operands, or else the new states."""
        if product + 1 < len(self.kernel.products):
            return self._operand_slots(step, product + 1)
        return [(~step & 1) * self.kernel.states + state for state in range(self.kernel.states)]

    def _emit_product(self, step: Value, time: Value, product: int) -> None:
        f = self.f
        kernel = self.kernel
        task = self.task
        layout = kernel.products[product]
        slots = self._operand_slots(step, product)
        targets, *sources = (task.worker_memory() + 8 * table * self.batch for table in range(1 + len(slots)))
        active = f.variable(0)
        first_gate = sum(kernel.gates[:product])
        for row, length in self.rows():
            with f.when(time < length):
                for table, slot in zip(sources, slots, strict=True):
                    f.store(table + 8 * active.value, self.slot(row, slot))
                f.store(targets + 8 * active.value, self.gate(active.value, first_gate, self.first_unit))
                active.value += 1
        self._prefetch_shared(slots, self._result_slots(step, product))
        if isinstance(layout, PanelLayout):
            self._multiply_panels(layout, step, time, product, sources, targets, active.value)
        else:
            self._multiply_unpacked(layout, step, product, sources, targets, active.value)

    def _multiply_unpacked(
        self, layout: UnpackedLayout, step: Value, product: int, sources: list[Value], targets: Value, count: Value
    ) -> None:
        f = self.f
        task = self.task
        number = self.cell * len(self.kernel.products) + product
        gate_stride, unit_stride, stride, bias_gate_stride, bias_step = task.table(
            "weight_strides", len(self.kernel.products)
        )[product]
        units = self.end_unit - self.first_unit
        k_size = (step.equals(0) & layout.skips_first_step).select(0, self.hidden)
        for gate in f.range(0, layout.gates):
            bias = None
            if layout.bias:
                start = task.pointer("biases", number) + gate * bias_gate_stride
                bias = layout.bias, layout.bias.advance(start, self.first_unit, bias_step), bias_step
            for row in f.range(0, count):
                target = self.gate(row, gate + sum(self.kernel.gates[:product]), self.first_unit)
                f.store(targets + 8 * row, target)
                start_sums(target, units, self.kernel.dtype, bias)
            multiply_unpacked(
                task.pointer("code", product),
                sources[0] + gate % layout.operands * 8 * self.batch,
                targets,
                count=count,
                weights=task.pointer("weights", number) + gate * gate_stride + self.first_unit * unit_stride,
                stride=stride,
                units=units,
                k_size=k_size,
                spare=task.worker_memory() + task.integer("spare_offset"),
            )

    def _multiply_panels(
        self,
        panels: PanelLayout,
        step: Value,
        time: Value,
        product: int,
        sources: list[Value],
        targets: Value,
        count: Value,
    ) -> None:
        f = self.f
        kernel = self.kernel
        task = self.task
        # Odd steps take the panels in reverse, starting with those that the last step left in the nearest cache.
        width = panels.width * self.lanes
        last_unit = self.first_unit + (self.end_unit - self.first_unit - 1) // width * width
        packs = [earlier.matrices for earlier in kernel.products if isinstance(earlier, PanelLayout)]
        first_pack = self.cell * sum(packs) + sum(packs[:product])
        code = task.pointer("code", product)
        stride = self.gate_bytes if panels.interleaves_gates else self.lanes * self.size
        for forward in f.range(self.first_unit, self.end_unit, width):
            unit = (step & 1).equals(0).select(forward, self.first_unit + last_unit - forward)
            offset = unit * (self.size * panels.vectors * panels.together // panels.width)
            for number, table in zip(range(panels.matrices), itertools.cycle(sources)):
                if product == 0 and not kernel.has_many_rows:  # the formulas' data arrives during the multiplication
                    self._prefetch_step((kernel.inputs + kernel.outputs)[number :: panels.matrices], time, unit, width)
                weights, bias = (task.pointer(name, first_pack + number) for name in ("weights", "biases"))
                target_offset = (unit - self.first_unit) * self.size + number * self.gate_bytes
                panel = weights + offset * self.hidden
                own_bias = bias + offset
                multiply(
                    code,
                    table,
                    targets,
                    count=count,
                    panel=panel,
                    bias=own_bias,
                    k_size=self.hidden,
                    offset=target_offset,
                    vector_stride=stride,
                )

    def _prefetch_shared(self, operands: Sequence[Value | int], results: Sequence[Value | int]) -> None:
        """Prefetches the operands that other cores wrote, and the result slots that other cores last read."""
        for row, _ in self.rows(until=(self.end_unit - self.first_unit < self.hidden).select(self.batch, 0)):
            for unit in self.f.range(0, self.hidden, CACHE_LINE // self.size):
                for slot in operands:
                    prefetch(self.slot(row, slot, unit), level=1)
            for unit in self.f.range(self.first_unit, self.end_unit, CACHE_LINE // self.size):
                for slot in results:
                    prefetch(self.slot(row, slot, unit), level=1, to_write=True)

    def _prefetch_step(self, gates: Sequence[tuple[str, int]], time: Value, first: Value, width: int) -> None:
        for row, _ in self.rows():
            self._prefetch_row(gates, time, row, first, width)

    def _prefetch_row(
        self, gates: Sequence[tuple[str, int]], time: Value, row: Value, first: Value, width: int
    ) -> None:
        for name, gate in gates:
            if self.accesses[name].streaming and self.f.target.streams:
                continue
            for unit in range(0, width, CACHE_LINE // self.accesses[name].dtype.itemsize):
                prefetch(self.address(name, [time, row, gate], first + unit))

    def _next_row(self, time: Value, row: Value) -> tuple[Value, Value]:
        """The time and the number of the row whose formulas this task computes next."""
        is_last = row + self.row_step >= self.batch
        later = self.reverse.select(time - 1, time + 1)
        return is_last.select(later, time), is_last.select(self.first_row, row + self.row_step)

    def _emit_formulas(
        self,
        formulas: CellFormulas,
        product: int,
        row: Value,
        active_index: Value,
        step: Value,
        time: Value,
        is_last: Value,
    ) -> None:
        """Emits the formulas that follow a product: the next product's operands, or else the new states and outputs."""
        f = self.f
        kernel = self.kernel
        ends_step = product + 1 == len(self.kernel.products)
        ahead = self._next_row(time, row) if kernel.has_many_rows and product == 0 else None

        def emit(unit: Value, lanes: int, count: Value | None) -> None:
            type = vector_type(kernel.dtype, lanes)
            known = dict[Expr, Value]()

            def leaf(node: Expr) -> Value:
                if node.op == Op.INPUT:
                    name, gate = kernel.inputs[node.index]
                    return self.load(name, [time, row, gate], unit, lanes, count)
                if node.op == Op.PRODUCT:
                    return f.load(type, self.gate(active_index, node.index, unit))
                return f.load(type, self.slot(row, (step & 1) * kernel.states + node.index, unit))

            if ahead:
                self._prefetch_row(kernel.inputs + kernel.outputs, *ahead, unit, lanes)
            roots = formulas.updates if ends_step else formulas.operands[product + 1]
            results = emit_formulas(f, lanes, roots, leaf, known)
            for slot, value in zip(self._result_slots(step, product), results, strict=True):
                f.store(self.slot(row, slot, unit), value)
            if not ends_step:
                return
            outputs = emit_formulas(f, lanes, list(itertools.chain(*formulas.outputs)), leaf, known)
            for (name, gate), value in zip(kernel.outputs, outputs, strict=True):
                self.store(name, [time, row, gate], unit, value, count)
            with f.when(is_last):
                for state, value in enumerate(results):
                    self.store(f"final{state}", [row], unit, value, count)

        wide = self.lanes * VECTORS_AT_ONCE
        whole = self.end_unit - (self.end_unit - self.first_unit) % wide
        for unit in f.range(self.first_unit, whole, wide):
            emit(unit, wide, None)
        for unit, count in self.single_vectors(whole):
            emit(unit, self.lanes, count)
