"""Kernels for the recurrent primitive: RNN, GRU and LSTM layers, and their gradients.

A time step is one or two *products*, each the recurrent weights times an *operand* (the state, or a value computed from
it), followed by the cell's formulas. A *unit* is a hidden unit, a *row* is one sequence of the batch, and a Triton
*program* is a CTA. There are four ways to run a layer:

- `persistent`: one launch for the whole sequence, with the weights in registers. `partition` shards them over CTAs,
  `register_weights` multiplies them with `mma.sync`, `exchange` all-gathers the operand before each product, and
  `prefetch_pipeline` loads the inputs some steps ahead.
- `shared_persistent`: the same for large float16 layers, with the weights in shared memory. `shared_partition` shards
  them, `shared_weights` multiplies them with `wgmma`, and `fragment_exchange` all-gathers the operand.
- `per_step`: one launch for each product of each step, for weights too large for either (`tensor_core_step`) and for
  float64 (`plain_step`).
- `single_step`: a layer of one step, with its input projection (`projection_fusion`). Its `gate_sums` need none of what
  the next paragraph describes.

The tensor cores reach float32 accuracy through a hi/lo split into two float16 numbers. `scaling` keeps each row of an
operand in float16's range by delayed scaling, which `row_maximum` and `scale_tracking` do for the persistent kernel.
`precision_flags` record where the split may have lost accuracy. The last kernel, `finalize`, recomputes the flagged
rows in plain float32 and writes the final states.

`layer`, `cell_access` and `activations` serve all of these kernels.
"""

from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cuda.codegen.instructions import WORD
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops import select_loop
from anydml.backends.cuda.products.hi_lo_split import HiLoSplit, split_rows
from anydml.backends.cuda.products.matmul import select_matmul
from anydml.backends.cuda.recurrence import single_step
from anydml.backends.cuda.recurrence.cell_access import Splits
from anydml.backends.cuda.recurrence.exchange import EMPTY_SLOT, exchange_buffer
from anydml.backends.cuda.recurrence.finalize import launch_finalize
from anydml.backends.cuda.recurrence.fragment_exchange import ExchangeMemory
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import Partition, Scope, partition_layer
from anydml.backends.cuda.recurrence.per_step import launch_per_step
from anydml.backends.cuda.recurrence.persistent import launch_persistent
from anydml.backends.cuda.recurrence.projection_fusion import SingleStep
from anydml.backends.cuda.recurrence.scaling import launch_scaling
from anydml.backends.cuda.recurrence.shared_partition import SharedPartition, partition_in_shared_memory
from anydml.backends.cuda.recurrence.shared_persistent import launch_shared_persistent
from anydml.backends.cuda.target import Target
from anydml.ir.expr import FLOAT32, constant
from anydml.ir.loop import Loop, Store
from anydml.ir.recurrent import Recurrent
from anydml.ir.view import View, temporary


def select_single_step(step: SingleStep, target: Target, splits: dict[View, HiLoSplit]) -> Iterator[Launch]:
    if tile := single_step.choose_tile(step, target):
        yield from single_step.launch_single_step(step, tile, target)
        return
    for projection in step.projections:
        yield from select_matmul(projection, target, splits)
    yield from select_recurrent(step.recurrent, target)


def select_recurrent(recurrent: Recurrent, target: Target) -> Iterator[Launch]:
    for cells in [recurrent.cells] if recurrent.has_equal_formulas else [(cell,) for cell in recurrent.cells]:
        yield from _select_layer(GpuLayer(replace(recurrent, cells=cells)), target)


def _select_layer(layer: GpuLayer, target: Target) -> Iterator[Launch]:
    if layer.states.dtype != FLOAT32:
        yield launch_per_step(layer, target, splits=(), reason="the type is FLOAT64")
        yield launch_finalize(layer, target, statuses=None)
        return
    partition = _partition(layer, target)
    singles = [GpuLayer(replace(layer.recurrent, cells=(cell,))) for cell in layer.cells]
    if not partition and _partition(singles[0], target):  # the GPU holds one cell's weights at a time
        yield from (launch for single in singles for launch in _select_layer(single, target))
        return
    splits: list[list[HiLoSplit]] = []
    for product_of_each_cell in zip(*(cell.products for cell in layer.cells), strict=True):
        splits.append([])
        for product in product_of_each_cell:
            split, launches = split_rows(product.weights, target, shares_scales=len(product.operands) > 1)
            splits[-1].append(split)
            yield from launches
    if layer.is_scaled and (linear_in := layer.cells[0].linear_in) is not None:
        yield launch_scaling(layer, target, linear_in)
    if isinstance(partition, SharedPartition):
        memory = ExchangeMemory.of(layer, partition)
        yield from _filled(memory.arrivals, 0, target)
        yield launch_shared_persistent(layer, target, partition, splits, memory)
        yield launch_finalize(layer, target, memory.statuses)
    elif partition:
        yield from _select_persistent(layer, target, partition, splits)
    else:
        if layer.is_scaled:
            yield from _filled(layer.maxima, 0, target)
        yield launch_per_step(layer, target, splits, "the weights do not fit in the GPU's registers")
        yield launch_finalize(layer, target, statuses=None)


def _partition(layer: GpuLayer, target: Target) -> Partition | SharedPartition | None:
    in_registers = partition_layer(layer, target)
    return partition_in_shared_memory(layer, target, in_registers) or in_registers


def _filled(words: View, value: int, target: Target) -> Iterator[Launch]:
    yield from select_loop(Loop(words.sizes, (), (), (Store(words, constant(value, WORD)),)), target)


def _select_persistent(layer: GpuLayer, target: Target, partition: Partition, splits: Splits) -> Iterator[Launch]:
    statuses = None if partition.scope is Scope.CTA else temporary("statuses", WORD, (partition.programs(layer),))
    memory = exchange_buffer(layer, partition) if partition.scope is Scope.GRID else None
    if memory:
        yield from _filled(memory, EMPTY_SLOT, target)
    yield launch_persistent(layer, target, partition, splits, statuses, memory)
    yield launch_finalize(layer, target, statuses)
