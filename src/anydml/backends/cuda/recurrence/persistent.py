"""The persistent kernel: a whole recurrence in one launch, with the weights in registers.

Limited by latency: a step is one exchange of the state, a few tensor-core products, a reduction across warps and the
formulas. A replica with several batch tiles goes through them all at each step, so one tile's state travels while it
computes another.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import every
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.recurrence import precision_flags
from anydml.backends.cuda.recurrence.cell_access import CellAccess, Leaves, Splits
from anydml.backends.cuda.recurrence.exchange import (
    ClusterExchange,
    CtaExchange,
    Exchange,
    GridExchange,
    OperandValue,
    PollingExchange,
    ThreadElement,
)
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import UNIT_GROUP, Partition, Scope
from anydml.backends.cuda.recurrence.precision_flags import SampledSum, TermBound
from anydml.backends.cuda.recurrence.prefetch_pipeline import ElementIndex, PrefetchPipeline, choose_pipeline
from anydml.backends.cuda.recurrence.register_weights import RegisterWeights, as_words
from anydml.backends.cuda.recurrence.row_maximum import ReceiverRowMaximum, SenderRowMaximum
from anydml.backends.cuda.recurrence.scale_tracking import MAX_RETRIES, ScaleTracker, saved_exponents
from anydml.backends.cuda.recurrence.scaling import inverse_of
from anydml.backends.cuda.target import Target
from anydml.core.layout import round_up
from anydml.ir.expr import Expr, Op
from anydml.ir.view import View

# Unless it is told that a thread may use all its registers, the assembler serialises a gradient's products.
MOST_REGISTERS = 255


def launch_persistent(
    layer: GpuLayer,
    target: Target,
    partition: Partition,
    splits: Splits,
    statuses: View | None,
    exchange_buffer: View | None,
) -> Launch:
    saved = saved_exponents(layer, partition) if layer.is_scaled and partition.tiles_per_replica > 1 else None
    views = [*layer.views, *filter(None, [exchange_buffer, saved])]
    k = Builder("recurrence", target, partition.programs(layer), partition.warps, views)
    exchange: Exchange
    if statuses and exchange_buffer:
        exchange = GridExchange(k, layer, partition, statuses, exchange_buffer)
    elif statuses:
        exchange = ClusterExchange(k, layer, partition, statuses)
    else:
        exchange = CtaExchange(k, layer, partition)
    _PersistentKernel(k, layer, partition, splits, exchange, saved).emit()
    if isinstance(exchange, PollingExchange):
        exchange.finish()
    return k.launch(
        layer.recurrent,
        f"  weights in the registers of {partition.scope}",
        cooperative=partition.scope is Scope.GRID,
        cluster=partition.shards if partition.scope is Scope.CLUSTER else 1,
        registers=MOST_REGISTERS if layer.is_scaled else None,
        products=layer.products,
    )


@dataclass
class _ElementRegisters:
    """The kernel variables that a thread keeps for one of its elements."""

    element: ThreadElement
    scales: list[list[str]]  # for each sum of each product
    biases: list[list[str]]  # for each gate
    bounds: list[TermBound]  # for each product, if operands are scaled
    # In the current tile:
    row: str = ""
    mask: str = ""
    is_sent: str = ""  # the units that pad the last unit group are sent too, as zeros
    length: str | None = None
    # From step to step:
    states: list[str] = field(default_factory=list)
    factors: list[str] = field(default_factory=list)  # for each product, if operands are scaled
    flags: str = ""
    # Running minima, which are folded into the flags when those are stored:
    least_bound: str = ""  # see `TermBound`
    smallest: str = ""  # see `track_smallest`; used only where there is no sticky bit

    @property
    def unit(self) -> str:
        return self.element.unit

    @property
    def is_stored(self) -> str:
        return f"{self.mask} & ({self.element.copy} == 0)" if self.element.copies > 1 else self.mask


class _PersistentKernel:
    def __init__(
        self, k: Builder, layer: GpuLayer, partition: Partition, splits: Splits, exchange: Exchange, saved: View | None
    ) -> None:
        self._splits = splits
        self._k, self._layer, self._partition, self._exchange = k, layer, partition, exchange
        self._replicas = k.count(partition.replicas)
        self._tiles = k.count(partition.tiles)
        self._rows = k.count(partition.rows)
        self._batch = k.count(layer.batch)
        self._replica = k.let("replica", f"{k.program} // {partition.shards} % {self._replicas}")
        self._access = access = CellAccess(k, layer, f"{k.program} // {partition.shards} // {self._replicas}")
        words = [access.access_to([as_words(split.hi_lo) for split in product]) for product in splits]
        self._weights = RegisterWeights(k, layer, partition, f"{k.program} % {partition.shards}", words)
        self._tracker = None
        if layer.is_scaled:
            kind = SenderRowMaximum if partition.scope is Scope.CTA else ReceiverRowMaximum
            row_maximum = kind(k, partition, self._weights.tracked_row)
            self._tracker = ScaleTracker(k, layer, partition, row_maximum, saved)
        self._variables = []
        for element in self._weights.elements:
            mask = k.let("is_unit", f"{element.unit} < {layer.hidden}")
            biases = [access.biases(product, element.unit, mask) for product in range(len(layer.gates))]
            scales = access.scales(splits, element.unit, mask)
            bounds = [TermBound(k, *own) for own in zip(scales, biases, strict=True) if layer.is_scaled]
            self._variables.append(_ElementRegisters(element, scales, biases, bounds))

    def emit(self) -> None:
        k = self._k
        if self._partition.tiles_per_replica == 1:  # the states stay in registers
            self._start_tile(self._replica)
        else:  # each tile's states are kept in memory between its steps
            with k.loop("tile", self._replica, self._tiles, self._replicas) as tile:
                self._start_tile(tile)
                self._suspend()
        pipeline = choose_pipeline(k, self._access, self._layer, self._partition, self._element_indices())
        if self._tracker:
            self._weights.spill()
        k.barrier()
        if self._partition.tiles_per_replica == 1:
            self._emit_steps(pipeline)
            self._store_states()
        else:
            with k.loop("step", self._access.steps) as step:
                self._emit_tiles(step, pipeline)

    def _emit_steps(self, pipeline: PrefetchPipeline) -> None:
        k, steps, tracker = self._k, self._access.steps, self._tracker
        if not tracker:
            pipeline.start("0", self._element_indices())
            with k.loop("step", steps) as step:
                self._emit_step(step, step, pipeline)
            return
        step, attempt, failures = (k.let(name, f"{steps} * 0") for name in ("step", "attempt", "failures"))
        with k.block(f"while {step} < {steps}"):
            pipeline.start(step, self._element_indices())
            first = k.let("first", step)
            continues = k.let("continues", f"{step} < {steps}")
            has_failed = k.let("has_failed", f"~{continues}")
            with k.block(f"while {continues}"):
                self._emit_step(step, attempt, pipeline)
                k.line(f"{step}, {attempt}, {has_failed} = {step} + 1, {attempt} + 1, {tracker.has_failed}")
                k.line(f"{continues} = ~{has_failed} & ({step} < {steps})")
            k.line(f"{failures} = tl.where({step} == {first} + 1, {failures} + 1, 1)")
            k.line(f"{step} = tl.where({has_failed} & ({failures} < {MAX_RETRIES}), {step} - 1, {step})")

    def _emit_tiles(self, step: str, pipeline: PrefetchPipeline) -> None:
        k, tracker = self._k, self._tracker
        if not tracker:
            with k.loop("tile", self._replica, self._tiles, self._replicas) as tile, self._resumed(tile):
                self._emit_step(step, step, pipeline)
            return
        tile = k.let("tile", self._replica)
        failures = k.let("failures", f"{step} * 0")
        with k.block(f"while {tile} < {self._tiles}"):
            # A step is retried until the slots and tags are those of its first attempt, so no tile needs its own
            # counter.
            must_fail = k.let("must_fail", f"{failures} * {len(self._layer.gates)} % 4 != 0")
            with self._resumed(tile):
                self._emit_step(step, f"({step} + {failures})", pipeline, must_fail)
            retries = k.let("retries", f"({tracker.has_failed} | {must_fail}) & ({failures} < {MAX_RETRIES})")
            k.line(f"{failures} = tl.where({retries}, {failures} + 1, 0)")
            k.line(f"{tile} = tl.where({retries}, {tile}, {tile} + {self._replicas})")

    def _start_tile(self, tile: str) -> None:
        k = self._k
        access = self._access
        rows = self._enter(tile)
        if self._tracker:
            self._tracker.start(access.number, f"{tile} * {self._rows}", rows)
        for v in self._variables:
            v.states = [k.let("state", state) for state in access.initial_states(v.row, v.unit, v.mask)]
            v.flags = access.initial_flags(self._splits, v.scales, v.unit, v.mask)
        self._take_factors()
        self._send(0, "0", [v.states for v in self._variables])
        self._exchange.expect(self._operand_index)

    def _take_factors(self) -> None:
        if self._tracker:
            for v in self._variables:
                v.factors = [self._tracker.factor(product, v.element.row) for product in range(len(self._layer.gates))]

    @contextmanager
    def _resumed(self, tile: str) -> Iterator[None]:
        """Loads a tile's states from memory, and stores them again afterwards."""
        access = self._access
        self._enter(tile)
        if self._tracker:
            self._tracker.resume(self._tile_id)
        for v in self._variables:
            v.states = [
                access.states.load(access.number, 0, n, v.row, v.unit, mask=v.mask) for n in range(len(v.states))
            ]
            v.flags = access.flags.load(access.number, v.row, v.unit, mask=v.mask)
        yield
        self._suspend()

    def _suspend(self) -> None:
        self._store_states()
        if self._tracker:
            self._tracker.suspend(self._tile_id)

    def _enter(self, tile: str) -> str:
        """Makes `tile` the current batch tile, and returns its number of rows."""
        k, hidden = self._k, self._layer.hidden
        rows = k.let("rows", f"tl.minimum({self._rows}, {self._batch} - {tile} * {self._rows})")
        self._tile_id = k.let("tile_id", f"{self._access.number} * {self._tiles} + {tile}")
        self._operand_index = self._weights.operand_index(rows)
        for v in self._variables:
            is_row = k.let("is_row", f"{v.element.row} < {rows}")
            v.row = k.let("row", f"{tile} * {self._rows} + {v.element.row}")
            v.mask = k.let("mask", f"{is_row} & ({v.unit} < {hidden})")
            v.is_sent = k.let("is_sent", f"{is_row} & ({v.unit} < {round_up(hidden, UNIT_GROUP)})")
            v.length = self._access.length(v.row, is_row)
            v.least_bound = k.let("least_bound", f'tl.full([{k.threads}], float("inf"), tl.float32)')
            v.smallest = k.let("smallest", f"tl.full([{k.threads}], {2**32 - 1}, tl.uint32)")
        return rows

    def _element_indices(self) -> list[ElementIndex]:
        return [(v.row, v.unit, v.mask) for v in self._variables]

    def _store_states(self) -> None:
        access = self._access
        for v in self._variables:
            for number, state in enumerate(v.states):
                access.states.store(state, access.number, 0, number, v.row, v.unit, mask=v.is_stored)
            if self._tracker:
                self._k.line(
                    f"{v.flags} |= {precision_flags.of_bound(self._k, v.least_bound, str(self._layer.hidden))}"
                )
                self._k.line(f"{v.flags} |= {precision_flags.of_smallest(self._k, v.smallest)}")
            access.flags.store(v.flags, access.number, v.row, v.unit, mask=v.is_stored)

    def _emit_step(self, step: str, attempt: str, pipeline: PrefetchPipeline, must_fail: str | None = None) -> None:
        """One attempt at a step. `attempt` numbers the exchanges.

        An attempt that fails keeps its states, and the next one overwrites its outputs.
        """
        k = self._k
        access = self._access
        count = len(self._layer.gates)
        time = access.time(step)
        running = [v.length and k.let("is_running", f"{time} < {v.length}") for v in self._variables]
        known: list[dict[Expr, str]] = [{} for _ in self._variables]
        inputs = pipeline.take(step, self._element_indices())
        is_single_cta = self._partition.scope is Scope.CTA
        leaves: list[Leaves] = [
            {Op.INPUT: own, Op.STATE: [k.let("before", state) for state in v.states], Op.PRODUCT: []}
            for v, own in zip(self._variables, inputs, strict=True)
        ]
        if not is_single_cta:  # the exchange is about to wait anyway
            pipeline.prefetch_ahead(step, self._element_indices())

        def receive(product: int, number: str, operands: range) -> list[str]:
            words = self._exchange.receive(self._tile_id, number, self._operand_index, operands)
            if tracker:
                tracker.row_maximum.note_received(words, operands.stop == self._layer.operands[product])
            if is_single_cta and product == operands.start == 0 and not self._weights.is_spilled:
                pipeline.prefetch_ahead(step, self._element_indices())
            return words

        tracker = self._tracker
        for product in range(count):
            number = k.let("number", f"{attempt} * {count} + {product}")
            is_last = product == count - 1
            products = self._weights.multiply(product, functools.partial(receive, product, number))
            # An earlier prefetch would delay the spilled weights' loads.
            if is_single_cta and not product and self._weights.is_spilled:
                pipeline.prefetch_ahead(step, self._element_indices())
            self._exchange.advance()
            is_valid = self._update_scales(product, must_fail)
            results = []
            for n, (v, sums) in enumerate(zip(self._variables, products, strict=True)):
                leaves[n][Op.PRODUCT] += access.as_gates(product, self._unscaled(v, product, sums))
                advances = every(running[n], is_valid if is_last else None)
                results.append(access.results(product, leaves[n], advances, known[n]))
                if is_last:
                    k.line(f"{', '.join(v.states)} = {', '.join(results[n])}")
            self._send((product + 1) % count, f"({number} + 1)", results)
            k.barrier()
        for n, v in enumerate(self._variables):
            access.store_outputs(access.outputs(leaves[n], running[n], known[n]), time, v.row, v.unit, v.is_stored)

    def _update_scales(self, product: int, must_fail: str | None) -> str | None:
        """Returns the condition that the attempt has not failed so far, or None if operands are not scaled."""
        if not (tracker := self._tracker):
            return None
        if self._partition.tiles_per_replica > 1 and not product:  # this late, since it waits for the exponents' loads
            self._take_factors()
        tracker.update(product)
        return every(f"~{tracker.has_failed}", must_fail and f"~{must_fail}")

    def _unscaled(self, v: _ElementRegisters, product: int, sums: Sequence[SampledSum]) -> list[str]:
        """Unscales the sums and adds their biases.

        Also records their `TermBound`, and takes the element's next factor.
        """
        k, tracker = self._k, self._tracker
        terms = list(zip((own.total for own in sums), v.scales[product], v.biases[product], strict=False))
        if not tracker:
            return [k.let("gate", f"tl.fma({', '.join(term)})") for term in terms]
        factor = v.factors[product]
        inverse = inverse_of(k, v.factors[product])
        results = [k.let("gate", f"tl.fma({total} * {scale}, {inverse}, {bias})") for total, scale, bias in terms]
        least_bound = precision_flags.smaller_bound(k, v.least_bound, v.bounds[product].of(sums, factor))
        k.line(f"{v.least_bound} = tl.where({tracker.has_errors(v.element.row)}, {least_bound}, {v.least_bound})")
        k.line(f"{factor} = {tracker.factor(product, v.element.row)}")
        return results

    def _send(self, product: int, number: str, results: Sequence[Sequence[str]]) -> None:
        """Sends the operands of `product`, which are the first of each element's `results`."""
        pairs = [(v, own[: self._layer.operands[product]]) for v, own in zip(self._variables, results, strict=True)]
        if self._tracker:
            self._tracker.row_maximum.note_sent([(v.mask, operands) for v, operands in pairs])
        for v, operands in pairs:
            values = [self._value(v, product, operand) for operand in operands]
            self._exchange.send(self._tile_id, number, v.element, values, v.is_sent)

    def _value(self, v: _ElementRegisters, product: int, operand: str) -> OperandValue:
        k = self._k
        operand = k.let("operand", f"tl.where({v.mask}, {operand}, 0)") if self._layer.hidden % UNIT_GROUP else operand
        if not self._tracker:
            precision_flags.flag_overflow(k, v.flags, operand)
            return OperandValue(operand, None)
        scaled = k.let("scaled", f"{operand} * {v.factors[product]}")
        if not self._tracker.row_maximum.needs_sticky_bit:
            precision_flags.track_smallest(k, v.smallest, operand, v.factors[product])
            return OperandValue(scaled, None)
        # UNDERFLOW is the bit above the tag, so it also serves as the sticky bit.
        underflow = precision_flags.of_scaled(k, operand, v.factors[product])
        k.line(f"{v.flags} |= {underflow}")
        return OperandValue(scaled, underflow)
