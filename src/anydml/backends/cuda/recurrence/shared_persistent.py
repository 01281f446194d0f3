"""A persistent kernel for large float16 layers: a whole recurrence in one launch, with the weights in shared memory.

Limited by the tensor cores, and by the latency of the exchange, during which they rest. They take the operand from
registers, since the weights leave no room to stage it.

A thread has an upper and a lower row in each product. They are the high and the low part of one row of the batch or,
where operands may be rounded, two rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import pack_halves, prefetch
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.hi_lo_split import LOW_SCALE
from anydml.backends.cuda.recurrence import precision_flags
from anydml.backends.cuda.recurrence.cell_access import CellAccess, Leaves, Splits
from anydml.backends.cuda.recurrence.fragment_exchange import ExchangeMemory, FragmentExchange
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import UNIT_GROUP
from anydml.backends.cuda.recurrence.persistent import MOST_REGISTERS
from anydml.backends.cuda.recurrence.register_weights import as_words
from anydml.backends.cuda.recurrence.shared_partition import SharedPartition
from anydml.backends.cuda.recurrence.shared_weights import SharedWeights
from anydml.backends.cuda.target import Target
from anydml.ir.expr import FLOAT32, Expr, Op

UNITS = 4  # consecutive ones that a thread has in each unit group


def launch_shared_persistent(
    layer: GpuLayer, target: Target, partition: SharedPartition, splits: Splits, memory: ExchangeMemory
) -> Launch:
    k = Builder("shared_recurrence", target, partition.programs(layer), partition.warps, [*layer.views, *memory])
    _Kernel(k, layer, partition, splits, memory).emit()
    rounding = ", and operands rounded to float16" if layer.operand_parts == 1 else ""
    method = f"  weights in shared memory{rounding}"
    return k.launch(layer.recurrent, method, cooperative=True, registers=MOST_REGISTERS, products=layer.products)


@dataclass
class _Piece:
    """A thread's units of one row in one unit group, as tensors of the shape (threads, UNITS)."""

    group: int
    half: int  # 0 for the thread's upper row, and 1 for its lower
    row: str
    units: str
    mask: str
    first: tuple[str, str, str]  # the row, unit and mask of the first element, with the shape (threads,)
    length: str | None
    states: list[str]


class _Kernel:
    def __init__(
        self, k: Builder, layer: GpuLayer, partition: SharedPartition, splits: Splits, memory: ExchangeMemory
    ) -> None:
        self._k, self._layer, self._partition, self._splits = k, layer, partition, splits
        self._replicas = k.count(partition.replicas)
        self._access = access = CellAccess(k, layer, f"{k.program} // {partition.shards} // {self._replicas}")
        shard = k.let("shard", f"{k.program} % {partition.shards}")
        self._first_unit = k.let("first", f"{shard} * {partition.width}")
        self._thread = k.let("thread", k.lanes(k.threads))
        self._exchange = FragmentExchange(k, partition, memory, shard)
        words = [access.access_to([as_words(split.hi_lo) for split in product]) for product in splits]
        self._weights = [
            SharedWeights(k, layer, len(gates), own, self._first_unit, partition.width)
            for gates, own in zip(layer.gates, words, strict=True)
        ]
        self._table = SharedMemory(k, FLOAT32, 2 * layer.gates[-1].stop * partition.width)
        self._weight_flags = self._fill_table()
        k.barrier()

    def _fill_table(self) -> str:
        """Stores each gate's scales and biases, which would take too many registers. Returns the weights' flags."""
        k, layer, access, width = self._k, self._layer, self._access, self._partition.width
        unit = k.let("unit", f"{self._first_unit} + {self._thread} % {width}")
        is_unit = k.let("is_unit", f"{unit} < {layer.hidden}")
        scales = access.scales(self._splits, unit, is_unit)
        location = self._table.locate(f"{self._thread} % {width}")
        for product, gates in enumerate(layer.gates):
            for gate, *pair in zip(gates, scales[product], access.biases(product, unit, is_unit), strict=True):
                for which, value in enumerate(pair):
                    self._table.store(location, (2 * gate + which) * width, value)
        return k.let("flags", f"tl.max({access.initial_flags(self._splits, scales, unit, is_unit)})")

    def emit(self) -> None:
        k, access, partition = self._k, self._access, self._partition
        tiles = k.count(partition.tiles)
        with k.loop("tile", f"{k.program} // {partition.shards} % {self._replicas}", tiles, self._replicas) as tile:
            pieces = self._pieces(tile)
            self._exchange.enter(f"({access.number} * {tiles} + {tile})", pieces[0].first[2])
            # One word for each row is enough, since `finalize` joins the flags of all units.
            self._flags = [
                k.let("flags", f"tl.zeros([{k.threads}], tl.int32) + {self._weight_flags}") for _ in self._halves
            ]
            self._send("0", pieces, [piece.states[0] for piece in pieces])
            with k.loop("step", access.steps) as step:
                self._emit_step(step, pieces)
            for piece in pieces:
                for number, state in enumerate(piece.states):
                    access.states.store(state, access.number, 0, number, piece.row, piece.units, mask=piece.mask)
                flags = self._joined([self._flags[piece.half]] * UNITS)
                access.flags.store(flags, access.number, piece.row, piece.units, mask=piece.mask)
        self._exchange.finish()

    @property
    def _halves(self) -> range:
        """The rows of the batch that a thread has."""
        return range(2 // self._layer.operand_parts)

    def _pieces(self, tile: str) -> list[_Piece]:
        k, layer, access = self._k, self._layer, self._access
        rows, batch = k.count(self._partition.rows), k.count(layer.batch)
        pieces = []
        for half in self._halves:
            in_tile = k.let("row", f"{self._thread} // 4 * {len(self._halves)} + {half}")
            row = k.let("row", f"{tile} * {rows} + {in_tile}")
            is_row = k.let("is_row", f"({in_tile} < {rows}) & ({row} < {batch})")
            row_2d, is_row_2d = (k.let("column", f"{vector}[:, None]") for vector in (row, is_row))
            length = access.length(row_2d, is_row_2d)
            for group in range(self._partition.unit_groups):
                unit = k.let("unit", f"{self._first_unit} + {group * UNIT_GROUP} + {self._thread} % 4 * {UNITS}")
                units = k.let("units", f"{unit}[:, None] + {k.lanes(UNITS, 1)}")
                mask = k.let("mask", f"{is_row_2d} & ({units} < {layer.hidden})")
                states = [k.let("state", state) for state in access.initial_states(row_2d, units, mask)]
                first = row, k.let("unit", f"tl.minimum({unit}, {layer.hidden - 1})"), is_row
                pieces.append(_Piece(group, half, row_2d, units, mask, first, length, states))
        return pieces

    def _emit_step(self, step: str, pieces: Sequence[_Piece]) -> None:
        k, access, count = self._k, self._access, len(self._layer.gates)
        time = access.time(step)
        running = [piece.length and k.let("is_running", f"{time} < {piece.length}") for piece in pieces]
        known: list[dict[Expr, str]] = [{} for _ in pieces]
        leaves: list[Leaves] = [
            {
                Op.INPUT: access.load_inputs(time, piece.row, piece.units, piece.mask),
                Op.STATE: [k.let("before", state) for state in piece.states],
                Op.PRODUCT: [],
            }
            for piece in pieces
        ]
        for product in range(count):
            number = k.let("number", f"{step} * {count} + {product}")
            load = self._exchange.receive(number)
            if not product:
                self._prefetch(f"tl.minimum({step} + 1, {access.steps} - 1)", pieces)
            sums = self._weights[product].multiply(load)
            operands = []
            for n, piece in enumerate(pieces):
                leaves[n][Op.PRODUCT] += self._gates(product, piece, sums)
                results = access.results(product, leaves[n], running[n], known[n])
                operands.append(results[0])
                if product == count - 1:
                    k.line(f"{', '.join(piece.states)} = {', '.join(results)}")
            self._send(f"({number} + 1)", pieces, operands)
        for n, piece in enumerate(pieces):
            outputs = access.outputs(leaves[n], running[n], known[n])
            access.store_outputs(outputs, time, piece.row, piece.units, piece.mask)

    def _prefetch(self, step: str, pieces: Sequence[_Piece]) -> None:
        time = self._access.time(step)
        for row, unit, is_row in (piece.first for piece in pieces):
            for address in self._access.input_addresses(time, row, unit):
                prefetch(self._k, address, is_row)

    def _gates(self, product: int, piece: _Piece, sums: Sequence[str]) -> list[str]:
        width = self._partition.width
        location = self._table.locate(f"{self._thread} % 4 * {UNITS}")
        gates = []
        for index, gate in enumerate(self._layer.gates[product]):
            first = (index * width + piece.group * UNIT_GROUP) // 2
            upper, lower = ([sums[first + 2 * half + n] for n in (0, 1, 4, 5)] for half in (0, 1))
            if self._layer.operand_parts == 2:
                totals = [f"tl.fma({low}, {1 / LOW_SCALE}, {high})" for high, low in zip(upper, lower, strict=True)]
            else:
                totals = lower if piece.half else upper
            offsets = ((2 * gate + which) * width + piece.group * UNIT_GROUP for which in (0, 1))
            terms = zip(totals, *(self._table.load(location, offset, UNITS) for offset in offsets), strict=True)
            gates.append(self._joined([f"tl.fma({', '.join(term)})" for term in terms]))
        return gates

    def _send(self, number: str, pieces: Sequence[_Piece], operands: Sequence[str]) -> None:
        k = self._k
        groups: list[list[list[str]]] = [[] for _ in range(self._partition.unit_groups)]
        for piece, operand in zip(pieces, operands, strict=True):
            values = self._split(f"tl.where({piece.mask}, {operand}, 0)")
            for value in values:
                precision_flags.flag_overflow(k, self._flags[piece.half], value)
            pairs = [values[:2], values[2:]]
            highs = [pack_halves(k, odd, even) for even, odd in pairs]
            groups[piece.group].append(highs)
            if self._layer.operand_parts == 2:
                groups[piece.group].append(list(map(self._low_parts, pairs, highs)))
        self._exchange.send(number, groups)

    def _low_parts(self, pair: Sequence[str], word: str) -> str:
        highs = (f"({word} >> {shift}).to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32)" for shift in (0, 16))
        even, odd = (self._k.let("low", f"({x} - {high}) * {LOW_SCALE}") for x, high in zip(pair, highs, strict=True))
        return pack_halves(self._k, odd, even)

    def _joined(self, values: Sequence[str]) -> str:
        a, b, c, d = values
        shape = [self._k.threads, UNITS]
        return self._k.let("joined", f"tl.reshape(tl.join(tl.join({a}, {c}), tl.join({b}, {d})), {shape})")

    def _split(self, piece: str) -> list[str]:
        k = self._k
        even, odd = k.let_several("pair", 2, f"tl.split(tl.reshape({piece}, [{k.threads}, 2, 2]))")
        (a, c), (b, d) = (k.let_several("value", 2, f"tl.split({pair})") for pair in (even, odd))
        return [a, b, c, d]
