"""A whole recurrence in one launch, with the weights in registers.

Limited by latency: a step is one exchange of the state, a few tensor-core products, a sum across warps and the
formulas. A group with several tiles takes them in turn at each step, so one's state travels while it works on another.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.floats import magnitude_bits
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.recurrence.cells import CellAccess, Leaves, Scaling, Splits, first_peak
from anydml.backends.cuda.recurrence.exchange import (
    ClusterExchange,
    Element,
    Exchange,
    LoneExchange,
    ScatteredExchange,
    WaitingExchange,
)
from anydml.backends.cuda.recurrence.feeding import Feed, Place, choose_feed
from anydml.backends.cuda.recurrence.layer import Layer
from anydml.backends.cuda.recurrence.resident import ResidentWeights, as_words
from anydml.backends.cuda.recurrence.sharing import BLOCK, Group, Sharing
from anydml.backends.cuda.target import Target
from anydml.core.layout import round_up
from anydml.ir.expr import Expr, Op
from anydml.ir.printer import describe
from anydml.ir.view import View


def launch_persistent(
    layer: Layer, target: Target, sharing: Sharing, splits: Splits, reports: View | None, mailboxes: View | None
) -> Launch:
    k = Builder(
        "recurrence", target, sharing.programs(layer), sharing.warps, [*layer.views, *filter(None, [mailboxes])]
    )
    exchange: Exchange
    if reports and mailboxes:
        exchange = ScatteredExchange(k, layer, sharing, reports, mailboxes)
    else:
        exchange = ClusterExchange(k, layer, sharing, reports) if reports else LoneExchange(k, layer, sharing)
    _Recurrence(k, layer, sharing, splits, exchange).emit()
    if isinstance(exchange, WaitingExchange):
        exchange.finish()
    return k.launch(
        f"{describe(layer.recurrent)}\n  weights in the registers of {sharing.group}",
        cooperative=sharing.group is Group.SCATTERED,
        cluster=sharing.slices if sharing.group is Group.CLUSTER else 1,
        products=layer.products,
    )


@dataclass
class _Variables:
    """What a thread keeps for one of its elements."""

    element: Element
    scales: list[list[str]]  # for each gate of each product
    biases: list[list[str]]
    # In the current tile:
    scaling: Scaling
    row: str = ""
    mask: str = ""
    is_sent: str = ""  # the units that pad the last block are sent too, as zeros
    length: str | None = None
    # From step to step:
    states: list[str] = field(default_factory=list)
    peak: str = ""

    @property
    def unit(self) -> str:
        return self.element.unit

    @property
    def is_stored(self) -> str:
        return f"{self.mask} & ({self.element.copy} == 0)" if self.element.copies > 1 else self.mask


class _Recurrence:
    def __init__(self, k: Builder, layer: Layer, sharing: Sharing, splits: Splits, exchange: Exchange) -> None:
        self._k, self._layer, self._sharing, self._exchange = k, layer, sharing, exchange
        self._groups, self._tiles, self._rows, self._batch = map(
            k.count, (sharing.groups, sharing.tiles, sharing.rows, layer.batch)
        )
        self._group = k.let("group", f"{k.program} // {sharing.slices} % {self._groups}")
        self._access = access = CellAccess(k, layer, f"{k.program} // {sharing.slices} // {self._groups}")
        words = [access.reach([as_words(split.parts) for split in product]) for product in splits]
        self._weights = ResidentWeights(k, layer, sharing, f"{k.program} % {sharing.slices}", words)
        self._variables = []
        for element in self._weights.elements:
            mask = k.let("is_unit", f"{element.unit} < {layer.hidden}")
            biases = [access.biases(product, element.unit, mask) for product in range(len(layer.gates))]
            self._variables.append(_Variables(element, access.scales(splits, element.unit, mask), biases, Scaling(k)))

    def emit(self) -> None:
        k, access = self._k, self._access
        with self._each_tile(is_first=True):
            for v in self._variables:
                v.states = [k.let("state", state) for state in access.initial_states(v.row, v.unit, v.mask)]
                v.peak = first_peak(k, v.scales)
                self._send(v, "0", v.states[: self._layer.operands[0]])
        feed = choose_feed(k, access, self._layer, self._sharing, self._places())
        k.barrier()
        with k.loop("step", access.steps) as step, self._each_tile(is_first=False):
            self._emit_step(step, feed)
        if self._sharing.turns == 1:
            self._store_carried()

    @contextmanager
    def _each_tile(self, is_first: bool) -> Iterator[None]:
        """What is carried stays in registers if the group has one tile, and otherwise waits in memory for its turn."""
        if self._sharing.turns == 1:
            if is_first:
                self._enter(self._group)
            yield
            return
        cell, states, peaks = self._access.number, self._access.states, self._access.peaks
        with self._k.loop("tile", self._group, self._tiles, self._groups) as tile:
            self._enter(tile)
            for v in () if is_first else self._variables:
                v.states = [states.load(cell, 0, n, v.row, v.unit, mask=v.mask) for n in range(len(v.states))]
                v.peak = peaks.load(cell, v.row, v.unit, mask=v.mask)
            yield
            self._store_carried()

    def _enter(self, tile: str) -> None:
        k, hidden = self._k, self._layer.hidden
        rows = k.let("rows", f"tl.minimum({self._rows}, {self._batch} - {tile} * {self._rows})")
        self._box = k.let("box", f"{self._access.number} * {self._tiles} + {tile}")
        self._operand_index = self._weights.operand_index(rows)
        for v in self._variables:
            is_row = k.let("is_row", f"{v.element.row} < {rows}")
            v.row = k.let("row", f"{tile} * {self._rows} + {v.element.row}")
            v.mask, v.is_sent = (
                k.let("mask", f"{is_row} & ({v.unit} < {n})") for n in (hidden, round_up(hidden, BLOCK))
            )
            v.length, v.scaling = self._access.length(v.row, is_row), self._access.scaling(v.row, is_row)

    def _places(self) -> list[Place]:
        return [(v.row, v.unit, v.mask) for v in self._variables]

    def _store_carried(self) -> None:
        access = self._access
        for v in self._variables:
            for number, state in enumerate(v.states):
                access.states.store(state, access.number, 0, number, v.row, v.unit, mask=v.is_stored)
            access.peaks.store(v.peak, access.number, v.row, v.unit, mask=v.is_stored)

    def _emit_step(self, step: str, feed: Feed) -> None:
        k, access, layer, count = self._k, self._access, self._layer, len(self._layer.gates)
        time = access.time(step)
        running = [v.length and k.let("is_running", f"{time} < {v.length}") for v in self._variables]
        known: list[dict[Expr, str]] = [{} for _ in self._variables]
        inputs, is_alone = feed.take(step, self._places()), self._sharing.group is Group.ALONE
        leaves: list[Leaves] = [
            {Op.INPUT: own, Op.STATE: [k.let("before", state) for state in v.states], Op.PRODUCT: []}
            for v, own in zip(self._variables, inputs, strict=True)
        ]
        if not is_alone:  # it is about to wait anyway
            feed.order(step, self._places())

        def receive(product: int, number: str, operands: range) -> list[str]:
            words = self._exchange.receive(self._box, number, self._operand_index, operands)
            if is_alone and product == operands.start == 0:
                feed.order(step, self._places())
            return words

        for product in range(count):
            number, is_last = k.let("number", f"{step} * {count} + {product}"), product == count - 1
            products = self._weights.multiply(product, functools.partial(receive, product, number))
            for n, (v, sums) in enumerate(zip(self._variables, products, strict=True)):
                terms = zip(sums, map(v.scaling.undo, v.scales[product]), v.biases[product], strict=True)
                leaves[n][Op.PRODUCT] += [k.let("gate", f"tl.fma({', '.join(term)})") for term in terms]
                results = access.results(product, leaves[n], running[n], known[n])
                if is_last:
                    k.line(f"{', '.join(v.states)} = {', '.join(results)}")
                self._send(v, f"({number} + 1)", results[: layer.operands[0]] if is_last else results)
            k.barrier()
        for n, v in enumerate(self._variables):
            access.store_outputs(access.outputs(leaves[n], running[n], known[n]), time, v.row, v.unit, v.is_stored)

    def _send(self, v: _Variables, number: str, operands: Sequence[str]) -> None:
        values = list(map(v.scaling.apply, operands))
        if self._layer.hidden % BLOCK:
            values = [self._k.let("operand", f"tl.where({v.mask}, {value}, 0)") for value in values]
        self._exchange.send(self._box, number, v.element, values, v.is_sent)
        for value in values:
            self._k.line(f"{v.peak} = tl.maximum({v.peak}, {magnitude_bits(value)})")
