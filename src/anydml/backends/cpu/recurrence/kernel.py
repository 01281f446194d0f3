"""The kernel for the recurrent primitive.

Time is cut into *phases*: one that sets up the states, then one for each product of each step. A task has one cell,
some of its rows and a slice of its hidden units. A task with all the units depends on no other, and runs every phase at
one go. With a slice, each phase is a round, and a barrier follows it. That is how a small batch uses several cores:
each keeps its share of the weights in its own cache (weight-stationary).

A task that projects its own input does so at the end of the phase before each block of steps.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import emit_formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import finish_streaming, vector_type
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Kernel, Task
from anydml.backends.cpu.recurrence.layout import CellFormulas, RecurrenceLayout
from anydml.backends.cpu.recurrence.products import emit_product, emit_projection
from anydml.backends.cpu.recurrence.task import RecurrenceTask, Row, Step
from anydml.ir.expr import Expr, Op

VECTORS_AT_ONCE = 2  # in the formulas, whose long chains of dependent instructions would otherwise leave the core idle


@dataclass(frozen=True)
class Recurrence(RecurrenceLayout, Kernel):
    def emit_task(self, f: Function, task: Task) -> None:
        own = RecurrenceTask(f, task, self)
        products = len(self.products)
        phases = task.integer("phases_per_round")
        for phase in f.range(task.round * phases, (task.round + 1) * phases):
            for is_first in f.either(phase.equals(0)):
                if is_first:
                    _emit_start(own)
                    continue
                number = (phase - 1) // products
                step = own.step(number, number % own.block_steps)
                for product in f.switch((phase - 1) % products, range(products)):
                    _emit_phase(own, step, product)
            if self.projection:
                with f.when((phase % (own.block_steps * products)).equals(0) & (phase < own.steps * products)):
                    emit_projection(own, self.projection, phase // products)
        if any(access.streaming for _, access in self.views):
            finish_streaming(f)


def _single_vectors(own: RecurrenceTask, first: Value) -> Iterator[tuple[Value, Value]]:
    for unit in own.f.range(first, own.end_unit, own.lanes):
        yield unit, own.end_unit - unit


def _emit_start(own: RecurrenceTask) -> None:
    f = own.f
    states = own.layout.states
    for row in own.rows():
        for unit, count in _single_vectors(own, own.first_unit):
            for state in range(states):
                value = f.constant(0, vector_type(own.layout.dtype, own.lanes))
                if f"initial{state}" in own.accesses:
                    value = own.row_of(f"initial{state}", [row.number]).load(unit, own.lanes, count)
                f.store(own.slot(row, state, unit), value)
                if own.layout.is_ragged:  # in reverse, a short row may start at either kind of step
                    f.store(own.slot(row, states + state, unit), value)
                    with f.when(row.length.equals(0)):
                        own.store(f"final{state}", [row.number], unit, value, count)


def _emit_phase(own: RecurrenceTask, step: Step, product: int) -> None:
    f = own.f
    layout = own.layout
    emit_product(own, step, product)
    active_index = f.variable(0)
    for row in own.rows():
        for is_active in f.either(step.time < row.length):
            if is_active:
                for variant in f.switch(own.task.integer("variant", own.cell), range(len(layout.variants))):
                    _emit_formulas(own, layout.variants[variant], step, product, row, active_index.value)
                active_index.value += 1
            elif product == 0 and layout.is_ragged:
                for unit, count in _single_vectors(own, own.first_unit):
                    zero = f.constant(0, vector_type(layout.dtype, own.lanes))
                    for name, gate in layout.outputs:
                        own.store(name, [step.time, row.number, gate], unit, zero, count)


def _next_row(own: RecurrenceTask, step: Step, row: Row) -> tuple[Step, Row]:
    """The row whose formulas the task computes next, for prefetching."""
    is_last = (row.position + 1).equals(own.row_count)
    steps = is_last.select(1, 0)
    position = is_last.select(0, row.position + 1)
    later = own.step(step.number + steps, step.position + steps)
    return later, Row(own.first_row + position * own.row_step, position, row.length)


def _emit_formulas(
    own: RecurrenceTask, formulas: CellFormulas, step: Step, product: int, row: Row, active_index: Value
) -> None:
    """Emits the formulas that follow a product: the next product's operands, or else the new states and outputs."""
    f = own.f
    layout = own.layout
    ends_step = product + 1 == len(layout.products)
    is_last = step.time.equals(own.reverse.select(0, row.length - 1))
    # LLVM's quick passes move nothing out of a loop, so each row's address is computed here.
    inputs = [own.gate_row(name, step, row, gate) for name, gate in layout.inputs]
    gates = [own.gate(active_index, gate, f.constant(0)) for gate in range(sum(layout.gates[: product + 1]))]
    states = [own.slot(row, (step.number & 1) * layout.states + state) for state in range(layout.states)]
    result_slots = [own.slot(row, slot) for slot in own.result_slots(step, product)]
    output_rows = [own.gate_row(name, step, row, gate) for name, gate in layout.outputs]
    ahead = []
    if layout.has_many_rows and product == 0:
        ahead = own.prefetched_rows(layout.inputs + layout.outputs, *_next_row(own, step, row))

    def emit(unit: Value, lanes: int, count: Value | None) -> None:
        type = vector_type(layout.dtype, lanes)
        known = dict[Expr, Value]()

        def leaf(node: Expr) -> Value:
            if node.op == Op.INPUT:
                return inputs[node.index].load(unit, lanes, count)
            return f.load(type, (gates if node.op == Op.PRODUCT else states)[node.index] + unit * own.size)

        for later in ahead:
            later.prefetch(unit, lanes)
        roots = formulas.updates if ends_step else formulas.operands[product + 1]
        results = emit_formulas(f, lanes, roots, leaf, known)
        for slot, value in zip(result_slots, results, strict=True):
            f.store(slot + unit * own.size, value)
        if not ends_step:
            return
        outputs = emit_formulas(f, lanes, list(itertools.chain(*formulas.outputs)), leaf, known)
        for output, value in zip(output_rows, outputs, strict=True):
            output.store(unit, value, count)
        with f.when(is_last):
            for state, value in enumerate(results):
                own.store(f"final{state}", [row.number], unit, value, count)

    wide = own.lanes * VECTORS_AT_ONCE
    whole = own.end_unit - (own.end_unit - own.first_unit) % wide
    for unit in f.range(own.first_unit, whole, wide):
        emit(unit, wide, None)
    for unit, count in _single_vectors(own, whole):
        emit(unit, own.lanes, count)
