"""Lays out a recurrence's memory, and shares its work among threads."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.codegen.formulas import slow_paths
from anydml.backends.cpu.codegen.memory import STREAMING_BYTES, Access
from anydml.backends.cpu.launch import NANOSECONDS_PER_THREAD, Argument, Launch, byte_strides
from anydml.backends.cpu.products.microkernel import MIN_TILE_ROWS, MicroKernel, product_nanoseconds, tile_rows
from anydml.backends.cpu.products.packing import pack
from anydml.backends.cpu.products.recurrence import CellFormulas, PanelLayout, Recurrence, UnpackedLayout
from anydml.backends.cpu.products.unpacked import repays_packing, unpacked_kernel, weight_stride
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.recurrent import Cell, Product, Recurrent
from anydml.ir.view import View, temporary
from anydml.symbolic import one_instruction, opaque_result

PAGE_BYTES = 4096  # prefetchers do not cross a page
ROWS_FOR_A_THREAD = 6  # with this many, multiplying takes longer than fetching all the weights
# The same for weights that come from beyond L2: those that no step has just packed, and those of more than L2_BYTES.
FAR_ROWS_FOR_A_THREAD = 32
L2_BYTES = 2 << 20
MANY_ROWS = 16  # chosen by GRUs and LSTMs of 256 and 512 units on a Skylake Xeon
SUMS_AT_ONCE = 8  # two FMA units with a latency of four cycles; chosen by the batch-1 GRUs on Zen 3
UNITS_IN_L1 = 64  # with more, AVX-512 waits on the cache however many sums there are


class _Weights(NamedTuple):
    """How the kernel reaches the weights and the biases."""

    products: tuple[PanelLayout, ...] | tuple[UnpackedLayout, ...]
    arguments: dict[str, Sequence[Argument]]
    reads: list[View]
    launches: list[Launch]  # that pack them
    unit_multiple: int  # of a task's slice
    rows_for_a_thread: int


def select_recurrent(recurrent: Recurrent, target: Target, threads: int) -> Iterator[Launch]:
    cells = recurrent.cells
    lengths = recurrent.lengths
    steps, batch, hidden = cells[0].sizes
    dtype = cells[0].dtype
    lanes = target.lanes(dtype)
    weights = _unpacked(recurrent, lanes) or _packed(recurrent, target, threads)
    products = weights.products
    yield from weights.launches

    views = list(map(_named_views, cells))
    variants = cells[:1] if recurrent.has_equal_formulas else cells
    streamed = _streamed(recurrent)
    accesses = tuple((name, Access.along(view, -1, streaming=view in streamed)) for name, view in views[0].items())
    input_gates = tuple(view.sizes[2] for view in cells[0].inputs)
    kernel = Recurrence(
        dtype=dtype,
        products=products,
        input_gates=input_gates,
        variants=tuple(map(_formulas, variants)),
        views=accesses,
        is_ragged=lengths is not None,
        has_many_rows=batch >= MANY_ROWS,
    )
    gates = kernel.gates
    # A spare line keeps rows out of each other's cache sets.
    slot = (round_up(hidden * dtype.itemsize, CACHE_LINE) + CACHE_LINE) // dtype.itemsize
    records = temporary("states", dtype, (len(cells), batch, kernel.slots, slot))

    step_nanoseconds = product_nanoseconds(batch, sum(gates) * hidden * round_up(hidden, lanes), lanes)
    row_groups, slices = _task_grid(
        ceil_div(threads, len(cells)), batch, weights.rows_for_a_thread, step_nanoseconds / len(gates)
    )
    slice_units = round_up(ceil_div(hidden, slices), weights.unit_multiple)
    tasks = len(cells) * row_groups * ceil_div(hidden, slice_units)
    gate_bytes = slice_units * dtype.itemsize + CACHE_LINE
    task_bytes = round_up(ceil_div(batch, row_groups) * sum(gates) * gate_bytes, CACHE_LINE) + PAGE_BYTES
    own_gates = temporary("gates", np.dtype(np.uint8), (tasks, task_bytes))
    phases = 1 + steps * len(gates)
    rounds = phases if slice_units < hidden else 1
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "sizes": [steps, batch, hidden, slot * dtype.itemsize],
        "task_table": _task_table(len(cells), row_groups, hidden, slice_units),
        "phases_per_round": phases // rounds,
        "records": [records[cell] for cell in range(len(cells))],
        "gates": [own_gates[task] for task in range(tasks)],
        "gate_bytes": gate_bytes,
        "reverse": [int(cell.reverse) for cell in cells],
        "variant": [cell % len(variants) for cell in range(len(cells))],
        **weights.arguments,
    }
    worker_bytes = 8 * batch * (1 + max(layout.operands for layout in products))
    if not weights.launches:
        arguments["spare_offset"] = worker_bytes = round_up(worker_bytes, CACHE_LINE)
        worker_bytes += ceil_div(batch, row_groups) * gate_bytes
    for name, view in views[0].items():
        arguments[name] = [own[name] for own in views]
        arguments[f"{name}_strides"] = byte_strides(view, range(len(view.sizes)))
    if lengths:
        arguments |= {"lengths": lengths, "lengths_stride": byte_strides(lengths, [0])}

    written = recurrent.writes
    reads = [view for own in views for view in own.values() if view not in written]
    reads += weights.reads + ([lengths] if lengths else [])
    yield Launch(
        kernel,
        arguments,
        reads=tuple(reads),
        outputs=(*written, records, own_gates),
        tasks=tasks,
        nanoseconds=len(cells) * steps * step_nanoseconds,
        rounds=rounds,
        threads=threads,
        worker_bytes=worker_bytes,
        flops=2 * len(cells) * steps * batch * sum(gates) * hidden * hidden,
        summary=recurrent,
        slow_paths=slow_paths([node for cell in cells for node in cell.formulas]),
    )


def _streamed(recurrent: Recurrent) -> list[View]:
    """The outputs that get streaming stores, which also keep them from driving the weights out of L2.

    They are the gates that are kept for a gradient, if the forward and the backward pass together outgrow the cache.
    """
    cell = recurrent.cells[0]
    outputs = [output.view for output in cell.outputs]
    gates = [view for view in outputs if view.sizes[2] > 1 and view.sizes[3] * view.dtype.itemsize % CACHE_LINE == 0]
    if not gates:
        return []
    nbytes = len(recurrent.cells) * sum(view.nbytes for view in (*cell.inputs, *outputs))
    return gates if 2 * nbytes > STREAMING_BYTES else []


def _unpacked(recurrent: Recurrent, lanes: int) -> _Weights | None:
    """None unless the weights change at each dispatch, and are used too little to repay packing them."""
    if not recurrent.has_non_constant_weights:
        return None
    cells = recurrent.cells
    steps, batch, _ = cells[0].sizes
    skips = all(cell.starts_without_product for cell in cells)
    products = cells[0].products
    used_steps = steps - 1 if skips and len(products) == 1 else steps
    code = [kernel for product in products if (kernel := unpacked_kernel(product.weights))]
    if len(code) < len(products) or repays_packing(products[0].weights, used_steps, batch):
        return None
    layouts = tuple(
        UnpackedLayout(
            gates=p.weights.sizes[0],
            operands=len(p.operands),
            bias=Access.along(p.bias, -1) if p.bias else None,
            skips_first_step=skips and number == 0,
        )
        for number, p in enumerate(products)
    )
    strides: list[int] = []
    for product in products:
        strides += *byte_strides(product.weights, [0, 1]), weight_stride(product.weights)
        strides += byte_strides(product.bias, [0, 1]) if product.bias else [0, 0]
    every = [product for cell in cells for product in cell.products]
    arguments: dict[str, Sequence[Argument]] = {
        "code": code,
        "weights": [product.weights for product in every],
        "biases": [product.bias or 0 for product in every],
        "weight_strides": strides,
    }
    reads = [view for product in every for view in (product.weights, product.bias) if view]
    return _Weights(layouts, arguments, reads, [], lanes, FAR_ROWS_FOR_A_THREAD)


def _packed(recurrent: Recurrent, target: Target, threads: int) -> _Weights:
    first = recurrent.cells[0]
    products = tuple(_panels(product, first.sizes[1], target) for product in first.products)
    packs = [
        pack(weights, bias, panels.vectors, target, threads, panels.together)
        for cell in recurrent.cells
        for product, panels in zip(cell.products, products, strict=True)
        for weights, bias in _matrices(product, panels)
    ]
    arguments: dict[str, Sequence[Argument]] = {
        "code": [MicroKernel(first.dtype, panels.vectors, panels=panels.together) for panels in products],
        "weights": [packed.weights for packed in packs],
        "biases": [packed.bias for packed in packs],
    }
    reads = [view for packed in packs for view in packed.views]
    launches = [launch for packed in packs for launch in packed.launches]
    unit_multiple = target.lanes(first.dtype) * math.lcm(*(panels.width for panels in products))
    is_far = sum(product.weights.count for product in first.products) * first.dtype.itemsize > L2_BYTES
    rows_for_a_thread = FAR_ROWS_FOR_A_THREAD if is_far else ROWS_FOR_A_THREAD
    return _Weights(products, arguments, reads, launches, unit_multiple, rows_for_a_thread)


def _panels(product: Product, batch: int, target: Target) -> PanelLayout:
    """Chooses a product's panels. With few rows, it takes more vectors to keep the FMA units busy."""
    gates = product.weights.sizes[0]
    operands = len(product.operands)
    if operands < gates:
        if batch >= MIN_TILE_ROWS > tile_rows(target, gates):  # as for an LSTM's four gates in 16 registers
            return PanelLayout(gates, operands, 3, interleaves_gates=False)
        waits_on_sums = batch == 1 and (target.vector_bytes < 64 or product.weights.sizes[1] <= UNITS_IN_L1)
        together = max(SUMS_AT_ONCE // gates, 1) if waits_on_sums else 1
        return PanelLayout(gates, operands, gates, interleaves_gates=True, together=together)
    return PanelLayout(gates, operands, 2 if batch >= ROWS_FOR_A_THREAD else 4, interleaves_gates=False)


def _matrices(product: Product, panels: PanelLayout) -> list[tuple[View, View | None]]:
    """The weights and the bias that each operand meets."""
    if panels.interleaves_gates:
        return [(product.weights, product.bias)]
    return [(product.weights[gate], product.bias and product.bias[gate]) for gate in range(panels.gates)]


def _formulas(cell: Cell) -> CellFormulas:
    operands = tuple(p.operands for p in cell.products)
    updates = tuple(state.update for state in cell.states)
    return CellFormulas(operands, updates, tuple(output.values for output in cell.outputs))


def _named_views(cell: Cell) -> dict[str, View]:
    views: dict[str, View | None] = {f"input{number}": view for number, view in enumerate(cell.inputs)}
    views |= {f"output{number}": output.view for number, output in enumerate(cell.outputs)}
    for number, state in enumerate(cell.states):
        views |= {f"initial{number}": state.initial, f"final{number}": state.final}
    return {name: view for name, view in views.items() if view}


@opaque_result
def _task_table(cells: int, row_groups: int, hidden: int, slice_units: int) -> Array:
    tasks = [
        (cell, group, row_groups, unit, min(unit + slice_units, hidden))
        for cell in range(cells)
        for group in range(row_groups)
        for unit in range(0, hidden, slice_units)
    ]
    return np.array(tasks, np.int64)


@one_instruction
def _task_grid(threads: int, batch: int, rows_for_a_thread: int, phase_nanoseconds: float) -> tuple[int, int]:
    """How many groups of rows, and slices of units, to cut one cell into. No bit of the result depends on them."""
    row_groups = max(1, min(threads, batch // rows_for_a_thread))
    slices = min(threads // row_groups, int(phase_nanoseconds / row_groups / NANOSECONDS_PER_THREAD))
    return (row_groups, slices) if slices > 1 else (min(threads, batch), 1)
