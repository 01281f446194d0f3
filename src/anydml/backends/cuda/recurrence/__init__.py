"""Kernels for the recurrent primitive. This chooses between the persistent one and a launch for each step."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cuda.codegen.instructions import WORD
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops import select_loop
from anydml.backends.cuda.products.hi_lo_split import split_rows
from anydml.backends.cuda.recurrence.cell_access import Splits
from anydml.backends.cuda.recurrence.exchange import EMPTY_SLOT, exchange_buffer
from anydml.backends.cuda.recurrence.finalize import launch_finalize
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import Partition, Scope, partition_layer
from anydml.backends.cuda.recurrence.per_step import launch_per_step
from anydml.backends.cuda.recurrence.persistent import launch_persistent
from anydml.backends.cuda.recurrence.scaling import launch_scaling
from anydml.backends.cuda.target import Target
from anydml.ir.expr import FLOAT32, constant
from anydml.ir.loop import Loop, Store
from anydml.ir.recurrent import Recurrent
from anydml.ir.view import View, temporary


def select_recurrent(recurrent: Recurrent, target: Target) -> Iterator[Launch]:
    for _, cells in itertools.groupby(recurrent.cells, lambda cell: repr(cell.formulas)):
        yield from _select_layer(GpuLayer(replace(recurrent, cells=tuple(cells))), target)


def _select_layer(layer: GpuLayer, target: Target) -> Iterator[Launch]:
    if layer.states.dtype != FLOAT32:
        yield launch_per_step(layer, target, (), "the type is FLOAT64")
        yield launch_finalize(layer, target, None)
        return
    partition = partition_layer(layer, target)
    singles = [GpuLayer(replace(layer.recurrent, cells=(cell,))) for cell in layer.cells]
    if not partition and partition_layer(singles[0], target):
        yield from (launch for single in singles for launch in _select_layer(single, target))
        return
    products = zip(*(cell.products for cell in layer.cells), strict=True)
    splitting = [[split_rows(own.weights, target, len(own.operands) > 1) for own in cells] for cells in products]
    yield from (launch for cells in splitting for _, launches in cells for launch in launches)
    splits = [[split for split, _ in cells] for cells in splitting]
    if layer.is_scaled and (linear_in := layer.cells[0].linear_in) is not None:
        yield launch_scaling(layer, target, linear_in)
    if partition:
        yield from _select_persistent(layer, target, partition, splits)
    else:
        yield from _filled(layer.maxima, 0, target) if layer.is_scaled else ()
        yield launch_per_step(layer, target, splits, "the weights do not fit in the card's registers")
        yield launch_finalize(layer, target, None)


def _filled(words: View, value: int, target: Target) -> Iterator[Launch]:
    yield from select_loop(Loop(words.sizes, (), (), (Store(words, constant(value, WORD)),)), target)


def _select_persistent(layer: GpuLayer, target: Target, partition: Partition, splits: Splits) -> Iterator[Launch]:
    statuses = None if partition.scope is Scope.CTA else temporary("statuses", WORD, (partition.programs(layer),))
    memory = exchange_buffer(layer, partition) if partition.scope is Scope.GRID else None
    if memory:
        yield from _filled(memory, EMPTY_SLOT, target)
    yield launch_persistent(layer, target, partition, splits, statuses, memory)
    yield launch_finalize(layer, target, statuses)
