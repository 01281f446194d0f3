"""Lays out a recurrence's memory, and shares its work among threads."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.codegen.formulas import slow_paths
from anydml.backends.cpu.codegen.memory import STREAMING_BYTES, Access
from anydml.backends.cpu.launch import NANOSECONDS_PER_THREAD, Argument, Launch, byte_strides
from anydml.backends.cpu.products.matmul import select_parts
from anydml.backends.cpu.products.microkernel import MIN_TILE_ROWS, product_nanoseconds
from anydml.backends.cpu.products.unpacked import MIN_WEIGHTS
from anydml.backends.cpu.recurrence.grouping import ProjectedRecurrent
from anydml.backends.cpu.recurrence.kernel import Recurrence
from anydml.backends.cpu.recurrence.layout import CellFormulas, PanelLayout
from anydml.backends.cpu.recurrence.projection import projection_weights, suits_tasks
from anydml.backends.cpu.recurrence.task import PROJECTED
from anydml.backends.cpu.recurrence.weights import (
    ROWS_FOR_A_THREAD,
    Weights,
    packed_weights,
    recurrent_layouts,
    unpacked_weights,
    widened,
)
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.matmul import Matmul
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View, temporary
from anydml.symbolic import gcd, one_instruction, opaque_result, smaller

PAGE_BYTES = 4096  # prefetchers do not cross a page
# Takes the place of ROWS_FOR_A_THREAD where the weights come from beyond L2: those that no step has just packed, and
# those of more than L2_BYTES.
FAR_ROWS_FOR_A_THREAD = 32
L2_BYTES = 2 << 20
# A ragged batch has fewer rows at most steps, and groups of them would be uneven. Slices repay that from this size up.
RAGGED_SLICING_BYTES = 256 << 10
BARRIER_NANOSECONDS = 800  # and as much again to pass each ROWS_FOR_A_THREAD rows of state between the cores
MANY_ROWS = 16  # chosen by GRUs and LSTMs of 256 and 512 units on a Skylake Xeon
BLOCK_ROWS = 128  # that a task projects at a time
MAX_PROJECTION_BYTES = 32 << 20  # beyond this, saving the memory is worth a little time
SHARED_BYTES_PER_NANOSECOND = 6  # that one core reads of what another wrote


class _Grid(NamedTuple):
    """How a cell is cut into tasks. No bit of the result depends on it."""

    row_groups: int
    slice_units: int
    tasks: int  # of all the cells


def select_recurrent(group: Recurrent | ProjectedRecurrent, target: Target, threads: int) -> Iterator[Launch]:
    recurrent, matmuls = (group, ()) if isinstance(group, Recurrent) else group
    first = recurrent.cells[0]
    lanes = target.lanes(first.dtype)
    weights = unpacked_weights(recurrent, lanes)
    if not weights:
        if threads > 1 and not _repays_sharing(recurrent, matmuls, lanes):
            threads = 1
        layouts = recurrent_layouts(first, target)
        weights = packed_weights(layouts, [cell.products for cell in recurrent.cells], target, threads)
    if isinstance(group, ProjectedRecurrent) and weights.launches and all(map(suits_tasks, matmuls)):
        panels, own = projection_weights(group, weights.unit_multiple, target, threads)
        both = Weights(
            weights.products,
            weights.arguments | own.arguments,
            weights.reads + own.reads,
            weights.launches + own.launches,
            math.lcm(weights.unit_multiple, own.unit_multiple),
        )
        grid = _grid(recurrent, both, lanes, threads)
        if _gains_from_projecting(group, grid.tasks, lanes, threads):
            yield from both.launches
            yield _launch(recurrent, both, grid, target, threads, panels, matmuls)
            return
    yield from select_parts(matmuls, target, threads)
    yield from weights.launches
    yield _launch(recurrent, weights, _grid(recurrent, weights, lanes, threads), target, threads)


def _repays_sharing(recurrent: Recurrent, projections: Sequence[Matmul], lanes: int) -> bool:
    """Whether the work outweighs passing small weights between the cores, which happens each time they are packed."""
    first = recurrent.cells[0]
    weights = first.products[0].weights
    every = weights, *(projection.weights for projection in projections)
    if not recurrent.has_non_constant_weights or any(view.count >= MIN_WEIGHTS for view in every):
        return True
    nanoseconds = len(recurrent.cells) * first.sizes[0] * _step_nanoseconds(first, lanes)
    return nanoseconds > 2 * weights.nbytes / SHARED_BYTES_PER_NANOSECOND


def _gains_from_projecting(group: ProjectedRecurrent, tasks: int, lanes: int, threads: int) -> bool:
    """Whether the tasks should project their own input. A matmul of its own can share the work more evenly."""
    nbytes = sum(matmul.target.nbytes for matmul in group.projections)
    if nbytes > MAX_PROJECTION_BYTES and 2 * tasks > threads:
        return True
    if group.projections[0].weights.nbytes > L2_BYTES and not group.recurrent.lengths:
        return False
    nanoseconds = _projection_nanoseconds(group.projections, lanes)
    return (
        nanoseconds / tasks - nanoseconds / threads < 2 * NANOSECONDS_PER_THREAD + nbytes / SHARED_BYTES_PER_NANOSECOND
    )


def _step_nanoseconds(cell: Cell, lanes: int) -> float:
    _, batch, hidden = cell.sizes
    gates = sum(product.weights.sizes[0] for product in cell.products)
    return product_nanoseconds(batch, gates * hidden * round_up(hidden, lanes), lanes)


def _projection_nanoseconds(matmuls: Sequence[Matmul], lanes: int) -> float:
    return product_nanoseconds(matmuls[0].row_count, sum(matmul.weights.count for matmul in matmuls), lanes)


def _grid(recurrent: Recurrent, weights: Weights, lanes: int, threads: int) -> _Grid:
    cells = recurrent.cells
    first = cells[0]
    _, batch, hidden = first.sizes
    nbytes = sum(product.weights.count for product in first.products) * first.dtype.itemsize
    prefers_slices = not weights.launches or nbytes > (RAGGED_SLICING_BYTES if recurrent.lengths else L2_BYTES)
    row_groups, slice_units = _task_grid(
        threads=ceil_div(threads, len(cells)),
        batch=batch,
        hidden=hidden,
        unit_multiple=weights.unit_multiple,
        rows_for_a_thread=FAR_ROWS_FOR_A_THREAD if prefers_slices else ROWS_FOR_A_THREAD,
        is_in_l2=not prefers_slices and all(isinstance(p, PanelLayout) and p.is_in_l2 for p in weights.products),
        phase_nanoseconds=_step_nanoseconds(first, lanes) / len(first.products),
    )
    return _Grid(row_groups, slice_units, len(cells) * row_groups * ceil_div(hidden, slice_units))


def _launch(
    recurrent: Recurrent,
    weights: Weights,
    grid: _Grid,
    target: Target,
    threads: int,
    projection: PanelLayout | None = None,
    matmuls: Sequence[Matmul] = (),
) -> Launch:
    cells = recurrent.cells
    lengths = recurrent.lengths
    steps, batch, hidden = cells[0].sizes
    dtype = cells[0].dtype
    lanes = target.lanes(dtype)
    row_groups, slice_units, tasks = grid
    own_rows = ceil_div(batch, row_groups)
    block_steps = ceil_div(steps, ceil_div(steps * own_rows, BLOCK_ROWS)) if projection else 1
    block_rows = block_steps * own_rows if projection else 0
    padded_units = round_up(hidden, lanes)
    common_units = gcd(smaller(slice_units, padded_units), padded_units)
    panels = tuple(widened(p, own_rows, common_units, target) for p in weights.products if isinstance(p, PanelLayout))
    products = panels or weights.products
    if projection and not recurrent.has_non_constant_weights and steps == 1:  # Only a stream repays more kernels.
        projection = widened(projection, block_rows, common_units, target)
    views = [_named_views(cell, without=PROJECTED if projection else None) for cell in cells]
    variants = cells[:1] if recurrent.has_equal_formulas else cells
    streamed = _streamed(recurrent)
    accesses = tuple((name, Access.along(view, -1, streaming=view in streamed)) for name, view in views[0].items())
    input_gates = tuple(view.sizes[2] for view in cells[0].inputs)
    kernel = Recurrence(
        dtype=dtype,
        products=products,
        projection=projection,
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

    gate_bytes = slice_units * dtype.itemsize + CACHE_LINE
    task_bytes = round_up((own_rows * sum(gates) + block_rows * input_gates[0]) * gate_bytes, CACHE_LINE) + PAGE_BYTES
    own_gates = temporary("gates", np.dtype(np.uint8), (tasks, task_bytes))
    phases = 1 + steps * len(gates)
    rounds = phases if slice_units < hidden else 1
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "sizes": [steps, batch, hidden, slot * dtype.itemsize, block_steps],
        "task_table": _task_table(len(cells), batch, row_groups, hidden, slice_units, lengths is not None),
        "phases_per_round": phases // rounds,
        "records": [records[cell] for cell in range(len(cells))],
        "gates": [own_gates[task] for task in range(tasks)],
        "gate_bytes": gate_bytes,
        "reverse": [int(cell.reverse) for cell in cells],
        "variant": [cell % len(variants) for cell in range(len(cells))],
        **weights.arguments,
    }
    if panels:
        arguments["code"] = [layout.code for layout in panels]
    if projection:
        arguments["projection_code"] = [projection.code]
    worker_bytes = 8 * batch * (1 + max(layout.operands for layout in products)) + 16 * block_rows
    if not weights.launches:
        arguments["spare_offset"] = worker_bytes = round_up(worker_bytes, CACHE_LINE)
        worker_bytes += own_rows * gate_bytes
    for name, view in views[0].items():
        arguments[name] = [own[name] for own in views]
        arguments[f"{name}_strides"] = byte_strides(view, range(len(view.sizes)))
    if lengths:
        arguments |= {"lengths": lengths, "lengths_stride": byte_strides(lengths, [0])}

    written = recurrent.writes
    reads = [view for own in views for view in own.values() if view not in written]
    reads += weights.reads + ([lengths] if lengths else [])
    nanoseconds = len(cells) * steps * _step_nanoseconds(cells[0], lanes)
    multiplied = len(cells) * sum(gates) * hidden * hidden + sum(matmul.weights.count for matmul in matmuls)
    return Launch(
        kernel,
        arguments,
        reads=tuple(reads),
        outputs=(*written, records, own_gates),
        tasks=tasks,
        nanoseconds=nanoseconds + _projection_nanoseconds(matmuls, lanes) if matmuls else nanoseconds,
        rounds=rounds,
        threads=threads,
        worker_bytes=worker_bytes,
        flops=2 * steps * batch * multiplied,
        summary=recurrent,
        summary_parts=matmuls,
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


def _formulas(cell: Cell) -> CellFormulas:
    operands = tuple(p.operands for p in cell.products)
    updates = tuple(state.update for state in cell.states)
    return CellFormulas(operands, updates, tuple(output.values for output in cell.outputs))


def _named_views(cell: Cell, without: str | None) -> dict[str, View]:
    views: dict[str, View | None] = {f"input{number}": view for number, view in enumerate(cell.inputs)}
    views |= {f"output{number}": output.view for number, output in enumerate(cell.outputs)}
    for number, state in enumerate(cell.states):
        views |= {f"initial{number}": state.initial, f"final{number}": state.final}
    return {name: view for name, view in views.items() if view and name != without}


@opaque_result
def _task_table(cells: int, batch: int, row_groups: int, hidden: int, slice_units: int, is_ragged: bool) -> Array:
    """A task's cell, its first row, the step and the count of its rows, and its first unit and its end.

    Ragged rows are dealt out round-robin, so that lengths in sorted order still share the work evenly. Otherwise a
    task's rows are neighbours, so that few cache lines of the outputs have two writers.
    """
    counts = [len(range(group, batch, row_groups)) for group in range(row_groups)]
    firsts = range(row_groups) if is_ragged else itertools.accumulate(counts, initial=0)
    groups = list(zip(firsts, counts, strict=False))
    tasks = [
        (cell, first, row_groups if is_ragged else 1, count, unit, min(unit + slice_units, hidden))
        for cell in range(cells)
        for first, count in groups
        for unit in range(0, hidden, slice_units)
    ]
    return np.array(tasks, np.int64)


@one_instruction
def _task_grid(
    threads: int,
    batch: int,
    hidden: int,
    unit_multiple: int,
    rows_for_a_thread: int,
    is_in_l2: bool,
    phase_nanoseconds: float,
) -> tuple[int, int]:
    """How many groups of rows to cut one cell into, and how many units to give each slice."""
    by_rows = min(threads, batch), round_up(hidden, unit_multiple)
    row_groups = max(1, min(threads, batch // rows_for_a_thread))
    slices = min(threads // row_groups, int(phase_nanoseconds / row_groups / NANOSECONDS_PER_THREAD))
    if slices <= 1:
        return by_rows
    sliced = row_groups, round_up(ceil_div(hidden, slices), unit_multiple)

    def nanoseconds(groups: int, units: int) -> float:
        rows = max(ceil_div(batch, groups), MIN_TILE_ROWS)
        return phase_nanoseconds * rows / max(batch, 2) * min(units / hidden, 1)

    barrier = BARRIER_NANOSECONDS * (1 + ceil_div(batch, row_groups) / ROWS_FOR_A_THREAD)
    return by_rows if is_in_l2 and nanoseconds(*by_rows) < nanoseconds(*sliced) + barrier else sliced
