"""A whole recurrence in one launch, with the weights in registers.

Limited by latency: a step is one trip through the L2 cache, a few tensor-core products, a sum across warps and the
formulas. A group with several tiles takes them in turn at each step, so one's operand travels while it works on another.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import every
from anydml.backends.cuda.codegen.instructions import prefetch
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.cells import CellAccess, Layer
from anydml.backends.cuda.products.exchange import Exchange
from anydml.backends.cuda.products.resident import Element, ResidentWeights, as_words
from anydml.backends.cuda.products.sharing import BLOCK, Sharing
from anydml.backends.cuda.products.splitting import ROW_MAGNITUDE, Split, magnitude_bits
from anydml.backends.cuda.products.stepwise import INFINITY_BITS
from anydml.backends.cuda.target import Target
from anydml.core.layout import round_up
from anydml.ir.expr import Expr, Op
from anydml.ir.printer import describe
from anydml.ir.view import View

SAFE_WEIGHT = 128  # up to here, what an operand's parts lose of small elements adds less than 2^-24 to a sum
STEPS_AHEAD = 8  # for the inputs to reach the L2 cache


def launch_persistent(
    layer: Layer, target: Target, sharing: Sharing, splits: Sequence[Sequence[Split]], mailboxes: View | None
) -> Launch:
    """`splits` has the weights of each product for each cell."""
    programs = len(layer.cells) * sharing.groups * sharing.slices
    k = Builder("recurrence", target, programs, sharing.warps, [*layer.views, *filter(None, [mailboxes])])
    _Recurrence(k, layer, sharing, splits, mailboxes).emit()
    summary = f"{describe(layer.recurrent)}\n  weights in the registers of {sharing.slices} programs"
    return k.launch(summary, cooperative=not sharing.is_alone)


class _Carried:
    """An element's constants, and the variables that last from step to step."""

    def __init__(self, element: Element, scales: list[list[str]], biases: list[list[str]]) -> None:
        self.element, self.unit, self.scales, self.biases = element, element.unit, scales, biases
        self.row = self.mask = self.sends = self.peak = ""
        self.length: str | None = None
        self.states: list[str] = []


class _Recurrence:
    def __init__(
        self, k: Builder, layer: Layer, sharing: Sharing, splits: Sequence[Sequence[Split]], mailboxes: View | None
    ) -> None:
        self._k, self._layer, self._sharing = k, layer, sharing
        slices, self._groups = k.count(sharing.slices), k.count(sharing.groups)
        self._tiles, self._rows, self._batch = map(k.count, (sharing.tiles, sharing.rows, layer.batch))
        self._hidden, self._takes_turns = k.integer(layer.hidden), sharing.tiles > sharing.groups
        self._group = k.let("group", f"{k.program} // {slices} % {self._groups}")
        self._access = access = CellAccess(k, layer, f"{k.program} // {slices} // {self._groups}")
        words = [access.reach([as_words(split.parts) for split in product]) for product in splits]
        self._weights = ResidentWeights(k, layer, sharing, f"{k.program} % {slices}", words)
        self._exchange = Exchange(k, layer, mailboxes)
        scales = [access.reach([split.scales for split in product]) for product in splits]
        self._elements = []
        for element in self._weights.elements:
            mask = k.let("is_unit", f"{element.unit} < {self._hidden}")
            own_scales = [
                [view.load(f"{gate} * {self._hidden} + {element.unit}", mask=mask) for gate in range(len(gates))]
                for view, gates in zip(scales, layer.gates, strict=True)
            ]
            biases = [access.biases(product, element.unit, mask) for product in range(len(layer.gates))]
            self._elements.append(_Carried(element, own_scales, biases))

    def emit(self) -> None:
        k, access = self._k, self._access
        with self._each_tile(is_first=True):
            for e in self._elements:
                e.states = [k.let("state", state) for state in access.initial_states(e.row, e.unit, e.mask)]
                is_huge = " | ".join(f"({s} > {SAFE_WEIGHT / ROW_MAGNITUDE})" for scales in e.scales for s in scales)
                e.peak = k.let("peak", f"tl.where({is_huge}, {INFINITY_BITS}, 0)")
                self._send_state(e, "0")
        k.barrier()
        # A lone program's step is shorter than a load, so it loads each step's inputs during the one before.
        ahead = self._load_inputs("0") if self._sharing.is_alone else []
        with k.loop("step", access.steps) as step, self._each_tile(is_first=False):
            if ahead:
                inputs = [[k.let("input", name) for name in names] for names in ahead]
                for names, values in zip(ahead, self._load_inputs(f"{step} + 1"), strict=True):
                    k.line(f"{', '.join(names)} = {', '.join(values)}")
            else:
                inputs = self._load_inputs(step)
            self._emit_step(step, inputs)
        if not self._takes_turns:
            self._store_carried()
        self._exchange.report_expiry()

    @contextmanager
    def _each_tile(self, is_first: bool) -> Iterator[None]:
        """What is carried stays in registers if the group has one tile, and otherwise waits in memory for its turn."""
        if not self._takes_turns:
            if is_first:
                self._enter(self._group)
            yield
            return
        access = self._access
        with self._k.loop("tile", self._group, self._tiles, self._groups) as tile:
            self._enter(tile)
            for e in () if is_first else self._elements:
                e.states = [
                    access.states.load(access.number, 0, n, e.row, e.unit, mask=e.mask) for n in range(len(e.states))
                ]
                e.peak = access.peaks.load(access.number, e.row, e.unit, mask=e.mask)
            yield
            self._store_carried()

    def _enter(self, tile: str) -> None:
        k, padded = self._k, self._k.integer(round_up(self._layer.hidden, BLOCK))
        rows = k.let("rows", f"tl.minimum({self._rows}, {self._batch} - {tile} * {self._rows})")
        self._box = k.let("box", f"{self._access.number} * {self._tiles} + {tile}")
        self._operand_index = self._weights.operand_index(rows)
        for e in self._elements:
            is_row = k.let("is_row", f"{every(f'{e.element.row} < {rows}', e.element.is_own)}")
            e.row = k.let("row", f"{tile} * {self._rows} + {e.element.row}")
            e.mask, e.sends = (k.let("mask", f"{is_row} & ({e.unit} < {end})") for end in (self._hidden, padded))
            e.length = self._access.length(e.row, is_row)

    def _store_carried(self) -> None:
        access = self._access
        for e in self._elements:
            for number, state in enumerate(e.states):
                access.states.store(state, access.number, 0, number, e.row, e.unit, mask=e.mask)
            access.peaks.store(e.peak, access.number, e.row, e.unit, mask=e.mask)

    def _load_inputs(self, step: str) -> list[list[str]]:
        time = self._access.time(f"tl.minimum({step}, {self._access.steps} - 1)")
        return [self._access.load_inputs(time, e.row, e.unit, e.mask) for e in self._elements]

    def _prefetch_inputs(self, step: str) -> None:
        time = self._access.time(f"tl.minimum({step} + {STEPS_AHEAD}, {self._access.steps} - 1)")
        for e in self._elements:
            for address in self._access.input_addresses(time, e.row, e.unit):
                prefetch(self._k, address, e.mask)

    def _emit_step(self, step: str, inputs: list[list[str]]) -> None:
        k, access, last = self._k, self._access, len(self._layer.gates) - 1
        time = access.time(step)
        running = [e.length and k.let("is_running", f"{time} < {e.length}") for e in self._elements]
        gates: list[list[str]] = [[] for _ in self._elements]
        known: list[dict[Expr, str]] = [{} for _ in self._elements]
        self._prefetch_inputs(step)
        for product in range(last + 1):
            words = self._exchange.receive(self._box, step, product, self._operand_index, self._sharing.depth)
            for n, (e, sums) in enumerate(zip(self._elements, self._weights.multiply(product, words), strict=True)):
                terms = zip(sums, e.scales[product], e.biases[product], strict=True)
                gates[n] += [k.let("gate", f"tl.fma({', '.join(term)})") for term in terms]
                leaves = {Op.INPUT: inputs[n], Op.STATE: e.states, Op.PRODUCT: gates[n]}
                results = access.results(product, leaves, running[n], known[n])
                if product < last:
                    self._send(e, step, product + 1, results[0])
                else:
                    k.line(f"{', '.join(e.states)} = {', '.join(results)}")
                    self._send_state(e, f"({step} + 1)")
            k.barrier()
        for e, is_running in zip(self._elements, running, strict=True):
            access.store_sequences(e.states, is_running, time, e.row, e.unit, mask=e.mask)

    def _send_state(self, e: _Carried, step: str) -> None:
        self._send(e, step, 0, e.states[self._layer.cells[0].products[0].operand.index])

    def _send(self, e: _Carried, step: str, product: int, value: str) -> None:
        if self._layer.hidden % BLOCK:
            value = self._k.let("operand", f"tl.where({e.mask}, {value}, 0)")
        self._exchange.send(self._box, step, product, e.element.row, e.unit, value, e.sends)
        self._k.line(f"{e.peak} = tl.maximum({e.peak}, {magnitude_bits(value)})")
