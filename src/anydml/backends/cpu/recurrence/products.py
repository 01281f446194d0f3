"""The matrix products of a recurrence's task: those of each step, and the projection of a block of steps."""

import itertools
from collections.abc import Sequence

from anydml.backends.cpu.codegen.memory import prefetch
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.products.microkernel import multiply, tile_rows
from anydml.backends.cpu.products.unpacked import multiply_unpacked, start_sums
from anydml.backends.cpu.recurrence.layout import PanelLayout, UnpackedLayout
from anydml.backends.cpu.recurrence.task import RecurrenceTask, Step
from anydml.core.alignment import CACHE_LINE

_PACK = "weights", "biases"


def emit_projection(own: RecurrenceTask, panels: PanelLayout, first_step: Value) -> None:
    """Projects the input for a block of steps, without the padding. Each panel is fetched once, and meets every row."""
    f = own.f
    task = own.task
    time_stride, row_stride, k_size = (task.integer("projection_sizes", 3 * own.cell + word) for word in range(3))
    sources = task.worker_memory()
    targets = sources + 8 * own.block_steps * own.row_count
    count = f.variable(0)
    for position in f.range(0, own.block_steps.minimum(own.steps - first_step)):
        step = own.step(first_step + position, position)
        for row in own.rows():
            with f.when(step.time < row.length):
                source = task.pointer("projection_rows", own.cell) + step.time * time_stride + row.number * row_stride
                f.store(sources + 8 * count.value, source)
                f.store(targets + 8 * count.value, own.projected(step, row, 0, own.first_unit))
                count.value += 1
    for unit in f.range(own.first_unit, own.end_unit, panels.width * own.lanes):
        for matrix in f.range(0, panels.matrices):
            pack = [task.pointer(f"projection_{name}", own.cell * panels.matrices + matrix) for name in _PACK]
            code = task.pointer("projection_code")
            _multiply_panel(own, panels, code, (sources, targets, count.value), pack, k_size, unit, matrix)


def emit_product(own: RecurrenceTask, step: Step, product: int) -> None:
    f = own.f
    layout = own.layout.products[product]
    slots = own.operand_slots(step, product)
    targets, *sources = (own.task.worker_memory() + 8 * table * own.batch for table in range(1 + len(slots)))
    active = f.variable(0)
    first_gate = sum(own.layout.gates[:product])
    for row in own.rows():
        with f.when(step.time < row.length):
            for table, slot in zip(sources, slots, strict=True):
                f.store(table + 8 * active.value, own.slot(row, slot))
            f.store(targets + 8 * active.value, own.gate(active.value, first_gate, own.first_unit))
            active.value += 1
    _prefetch_shared(own, step, slots, own.result_slots(step, product))
    if isinstance(layout, PanelLayout):
        _multiply_panels(own, layout, step, product, sources, targets, active.value)
    else:
        _multiply_unpacked(own, layout, step, product, sources, targets, active.value)


def _prefetch_shared(
    own: RecurrenceTask, step: Step, operands: Sequence[Value | int], results: Sequence[Value | int]
) -> None:
    """Prefetches the operands that other cores wrote, and the result slots that other cores last read."""
    f = own.f
    with f.when(own.end_unit - own.first_unit < own.hidden):
        for row in own.rows():
            with f.when(step.time < row.length):
                for unit in f.range(0, own.hidden, CACHE_LINE // own.size):
                    for slot in operands:
                        prefetch(own.slot(row, slot, unit), level=1)
                for unit in f.range(own.first_unit, own.end_unit, CACHE_LINE // own.size):
                    for slot in results:
                        prefetch(own.slot(row, slot, unit), level=1, to_write=True)


def _multiply_unpacked(
    own: RecurrenceTask,
    layout: UnpackedLayout,
    step: Step,
    product: int,
    sources: list[Value],
    targets: Value,
    count: Value,
) -> None:
    f = own.f
    task = own.task
    number = own.cell * len(own.layout.products) + product
    gate_stride, unit_stride, stride, bias_gate_stride, bias_step = task.table(
        "weight_strides", len(own.layout.products)
    )[product]
    units = own.end_unit - own.first_unit
    k_size = (step.number.equals(0) & layout.skips_first_step).select(0, own.hidden)
    for gate in f.range(0, layout.gates):
        bias = None
        if layout.bias:
            start = task.pointer("biases", number) + gate * bias_gate_stride
            bias = layout.bias, layout.bias.advance(start, own.first_unit, bias_step), bias_step
        for row in f.range(0, count):
            target = own.gate(row, gate + sum(own.layout.gates[:product]), own.first_unit)
            f.store(targets + 8 * row, target)
            start_sums(target, units, own.layout.dtype, bias)
        multiply_unpacked(
            task.pointer("code", product),
            sources[0] + gate % layout.operands * 8 * own.batch,
            targets,
            count=count,
            weights=task.pointer("weights", number) + gate * gate_stride + own.first_unit * unit_stride,
            stride=stride,
            units=units,
            k_size=k_size,
            spare=task.worker_memory() + task.integer("spare_offset"),
        )


def _multiply_panels(
    own: RecurrenceTask,
    panels: PanelLayout,
    step: Step,
    product: int,
    sources: list[Value],
    targets: Value,
    count: Value,
) -> None:
    layout = own.layout
    packs = [earlier.matrices for earlier in layout.products if isinstance(earlier, PanelLayout)]
    first_pack = own.cell * sum(packs) + sum(packs[:product])
    code = own.task.pointer("code", product)
    # Odd steps take the panels in reverse, starting with those that the last step left in the nearest cache.
    width = panels.width * own.lanes
    last_unit = own.first_unit + (own.end_unit - own.first_unit - 1) // width * width
    for forward in own.f.range(own.first_unit, own.end_unit, width):
        unit = (step.number & 1).equals(0).select(forward, own.first_unit + last_unit - forward)
        for matrix, table in zip(range(panels.matrices), itertools.cycle(sources)):
            if product == 0 and not layout.has_many_rows:  # the formulas' data arrives during the multiplication
                gates = (layout.inputs + layout.outputs)[matrix :: panels.matrices]
                for row in own.rows():
                    for gate_row in own.prefetched_rows(gates, step, row):
                        gate_row.prefetch(unit, width)
            pack = [own.task.pointer(name, first_pack + matrix) for name in _PACK]
            _multiply_panel(own, panels, code, (table, targets, count), pack, own.hidden, unit, matrix)


def _multiply_panel(
    own: RecurrenceTask,
    panels: PanelLayout,
    code: Value,
    rows: tuple[Value, Value, Value],
    pack: Sequence[Value],
    k_size: Value,
    unit: Value,
    matrix: Value | int,
) -> None:
    """`rows` has the tables of sources and of targets, and their length. `pack` has the weights and the biases."""
    sources, targets, count = rows
    weights, biases = pack
    column = unit * (panels.vectors * panels.together // panels.width)
    panel = weights + column * k_size * panels.dtype.itemsize
    upcoming: list[Value] = []
    if panels.prefetches:
        row_bytes = panels.vectors * own.lanes * panels.dtype.itemsize
        following = panel + k_size * row_bytes
        tiles = (count // tile_rows(own.f.target, panels.vectors)).maximum(1)
        upcoming = [following, ((tiles + (row_bytes - 1)) // tiles).minimum(CACHE_LINE)]
    multiply(
        code,
        sources,
        targets,
        count=count,
        panel=panel,
        bias=biases + column * own.size,
        k_size=k_size,
        offset=(unit - own.first_unit) * own.size + matrix * own.gate_bytes,
        vector_stride=own.gate_bytes if panels.interleaves_gates else own.lanes * own.size,
        upcoming=upcoming,
    )
