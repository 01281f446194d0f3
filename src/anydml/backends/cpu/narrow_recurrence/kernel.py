"""The kernel for recurrent layers whose state fits in one vector, and the kernel that packs their weights.

A vector is cut into equal *slots*, each of which holds the units of one row of one cell. No lane reads another slot,
so a NaN stays in its own row. Each sum runs in the order of the GEMM micro-kernel.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import emit_formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, vector_type
from anydml.backends.cpu.codegen.values import Type, Value, concatenate
from anydml.backends.cpu.launch import Kernel, Task
from anydml.backends.cpu.narrow_recurrence.grouping import VECTOR_BYTES
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, Op, compute_type

MAX_TASK_VECTORS = 16  # Their states lie on the stack.


@dataclass(frozen=True)
class PackSlots(Kernel):
    """packed[k, gate, lane] = the lane's source[gate, unit, k]. Lanes past a slot's last unit repeat that unit."""

    dtype: DType

    def emit_task(self, f: Function, task: Task) -> None:
        gates, hidden, k_size = task.integers("sizes")
        gate_stride, unit_stride, k_stride = task.integers("strides")
        size = compute_type(self.dtype).itemsize
        for k in f.range(0, k_size):
            for gate in f.range(0, gates):
                for lane in f.range(0, VECTOR_BYTES // size):
                    unit = (lane % task.integer("slot_lanes")).minimum(hidden - 1)
                    source = task.pointer("sources", lane) + gate * gate_stride + unit * unit_stride + k * k_stride
                    target = task.pointer("packed") + (k * gates + gate) * VECTOR_BYTES + lane * size
                    f.store(target, Access(self.dtype).load(source, 1))


@dataclass(frozen=True)
class SlotProduct:
    gates: int
    k_size: int
    has_bias: bool
    operand: Expr | None  # None stands for the layer's input, and makes this the projection


@dataclass(frozen=True)
class NarrowRecurrence(Kernel):
    """A task steps a few vectors through time. One vector is limited by the latency of its activations."""

    dtype: DType
    hidden: int
    slot_lanes: int
    cells: int  # in one vector. Its other slots hold further rows of them
    vectors: int  # that are worked on at once, as one long vector with further rows
    products: tuple[SlotProduct, ...]
    updates: tuple[Expr, ...]
    outputs: tuple[tuple[Expr, ...], ...]
    views: tuple[tuple[str, Access], ...]

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _Emitter(f, task, self)
        for row, states in emitter.vectors():
            for number, address in enumerate(states):
                name = f"initial{number}"
                zeros = f.constant(0, emitter.type)
                f.store(address, emitter.load(name, row, [], self.hidden) if name in emitter.accesses else zeros)
        for step in f.range(0, task.integer("steps")):
            for row, states in emitter.vectors():
                emitter.emit_step(step, row, states)
        for row, states in emitter.vectors():
            for number, address in enumerate(states):
                if f"final{number}" in emitter.accesses:
                    emitter.store(f"final{number}", row, [], f.load(emitter.type, address))


class _Emitter:
    """A view's argument has a start for each cell. Its strides are, for each cell, that of the rows and the others."""

    def __init__(self, f: Function, task: Task, kernel: NarrowRecurrence) -> None:
        self.f = f
        self.task = task
        self.kernel = kernel
        self.lanes = kernel.vectors * VECTOR_BYTES // kernel.dtype.itemsize
        self.type = vector_type(kernel.dtype, self.lanes)
        self.slots = self.lanes // kernel.slot_lanes
        self.accesses = dict(kernel.views)
        self.last_row = task.integer("rows") - 1
        self.first_row, self.end_row = task.share(task.integer("rows"), task.number % task.integer("row_tasks"))
        self.block = task.number // task.integer("row_tasks")
        own_lanes = self.lanes // kernel.vectors
        self.states = f.stack_memory(Type(self.type.element, len(kernel.updates) * MAX_TASK_VECTORS * own_lanes))

    def vectors(self) -> Iterator[tuple[Value, list[Value]]]:
        """Yields the first row of each of the task's vectors, and the addresses of its states."""
        states = len(self.kernel.updates)
        rows = self.slots // self.kernel.cells
        for row in self.f.range(self.first_row, self.end_row, rows):
            start = self.states + (row - self.first_row) * (states * self.type.nbytes // rows)
            yield row, [start + state * self.type.nbytes for state in range(states)]

    def _addresses(self, name: str, row: Value, indices: Sequence[Value | int]) -> Iterator[Value]:
        """For each slot. One past the last row repeats that row, and so stores the same values again."""
        for slot in range(self.slots):
            later_rows, cell = divmod(slot, self.kernel.cells)
            number = self.block * self.kernel.cells + cell
            own = [(row + later_rows).minimum(self.last_row) if later_rows else row, *indices]
            strides = (self.task.integer(f"{name}_strides", number * len(own) + axis) for axis in range(len(own)))
            yield self.task.pointer(name, number) + sum(stride * i for stride, i in zip(strides, own, strict=True))

    def _count(self, units: int) -> Value | None:
        return None if units == self.kernel.slot_lanes else self.f.constant(units)

    def load(self, name: str, row: Value, indices: Sequence[Value | int], units: int, first: int = 0) -> Value:
        access = self.accesses[name]
        stride = self.task.integer(f"{name}_lane_stride")
        starts = (access.advance(address, first, stride) for address in self._addresses(name, row, indices))
        return concatenate([access.load(start, self.kernel.slot_lanes, stride, self._count(units)) for start in starts])

    def store(self, name: str, row: Value, indices: Sequence[Value | int], value: Value) -> None:
        width = self.kernel.slot_lanes
        stride = self.task.integer(f"{name}_lane_stride")
        for slot, address in enumerate(self._addresses(name, row, indices)):
            part = value.shuffle(range(slot * width, (slot + 1) * width))
            self.accesses[name].store(address, part, stride, self._count(self.kernel.hidden))

    def _packed(self, start: Value, number: int) -> Value:
        type = Type(self.type.element, self.lanes // self.kernel.vectors)
        return concatenate([self.f.load(type, start + number * VECTOR_BYTES)] * self.kernel.vectors)

    def _multiply(self, number: int, chunks: Sequence[Value]) -> list[Value]:
        """The gates of a product. Each of the `chunks` holds as many elements of the operand as a slot has lanes."""
        f = self.f
        product = self.kernel.products[number]
        width = self.kernel.slot_lanes
        weights = self.task.pointer(f"weights{number}", self.block)
        sums = [f.constant(0, self.type)] * product.gates
        for k in range(product.k_size):
            element = chunks[k // width].shuffle([lane - lane % width + k % width for lane in range(self.lanes)])
            for gate in range(product.gates):
                weight = self._packed(weights, k * product.gates + gate)
                sums[gate] = element.multiply_add(weight, sums[gate])
        if not product.has_bias:
            return [total + 0.0 for total in sums]
        bias = self.task.pointer(f"bias{number}", self.block)
        return [self._packed(bias, gate) + total for gate, total in enumerate(sums)]

    def emit_step(self, step: Value, row: Value, states: Sequence[Value]) -> None:
        f = self.f
        kernel = self.kernel
        width = kernel.slot_lanes
        known: dict[Expr, Value] = {}
        projected: list[Value] = []
        gates: list[Value] = []

        def leaf(node: Expr) -> Value:
            if node.op == Op.INPUT:
                return (
                    projected[node.index] if projected else self.load("input", row, [step, node.index], kernel.hidden)
                )
            return gates[node.index] if node.op == Op.PRODUCT else f.load(self.type, states[node.index])

        for number, product in enumerate(kernel.products):
            if product.operand is None:
                firsts = range(0, product.k_size, width)
                chunks = [self.load("input", row, [step], min(product.k_size - k, width), k) for k in firsts]
                projected += self._multiply(number, chunks)
            else:
                gates += self._multiply(number, emit_formulas(f, self.lanes, [product.operand], leaf, known))
        emit_formulas(f, self.lanes, [*kernel.updates, *itertools.chain(*kernel.outputs)], leaf, known)
        for address, update in zip(states, kernel.updates, strict=True):
            f.store(address, known[update])
        for number, values in enumerate(kernel.outputs):
            for gate, value in enumerate(values):
                self.store(f"output{number}", row, [step, gate], known[value])
