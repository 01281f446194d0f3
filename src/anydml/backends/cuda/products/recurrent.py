"""Chooses between the persistent kernel and a launch for each step."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops import select_loop
from anydml.backends.cuda.products.cells import Layer
from anydml.backends.cuda.products.exchange import FRESH, mailboxes
from anydml.backends.cuda.products.finishing import launch_finishing
from anydml.backends.cuda.products.persistent import launch_persistent
from anydml.backends.cuda.products.sharing import Sharing, share_layer
from anydml.backends.cuda.products.splitting import split_rows
from anydml.backends.cuda.products.stepwise import launch_stepwise
from anydml.backends.cuda.target import Target
from anydml.ir.expr import FLOAT32, constant
from anydml.ir.loop import Loop, Store
from anydml.ir.recurrent import Cell, Recurrent


def select_recurrent(recurrent: Recurrent, target: Target) -> Iterator[Launch]:
    for _, cells in itertools.groupby(recurrent.cells, _formulas):
        yield from _select_layer(Layer(replace(recurrent, cells=tuple(cells))), target)


def _formulas(cell: Cell) -> str:
    return repr([product.operand for product in cell.products] + [state.update for state in cell.states])


def _select_layer(layer: Layer, target: Target) -> Iterator[Launch]:
    is_float32 = layer.states.dtype == FLOAT32
    singles = [Layer(replace(layer.recurrent, cells=(cell,))) for cell in layer.cells]
    if is_float32 and (sharing := share_layer(layer, target.multiprocessors)):
        yield from _select_persistent(layer, target, sharing)
    elif is_float32 and share_layer(singles[0], target.multiprocessors):
        for single in singles:
            yield from _select_layer(single, target)
    else:
        reason = "the weights do not fit in the card's registers" if is_float32 else "the type is FLOAT64"
        yield launch_stepwise(layer, target, reason)
        yield launch_finishing(layer, target, None)


def _select_persistent(layer: Layer, target: Target, sharing: Sharing) -> Iterator[Launch]:
    products = zip(*(cell.products for cell in layer.cells), strict=True)
    splitting = [[split_rows(product.weights, target) for product in cells] for cells in products]
    yield from (launch for cells in splitting for _, launch in cells)
    memory = None if sharing.is_alone else mailboxes(layer, sharing)
    if memory:
        yield from select_loop(Loop(memory.sizes, (), (), (Store(memory, constant(FRESH, memory.dtype)),)), target)
    yield launch_persistent(layer, target, sharing, [[split for split, _ in cells] for cells in splitting], memory)
    yield launch_finishing(layer, target, memory and memory[-1:])
