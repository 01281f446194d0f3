"""Half-precision attention over long sequences on Hopper, with the ping-pong schedule of FlashAttention-3.

The arithmetic is that of `kernel`. Limited by the tensor cores, on which a program's two warpgroups take turns. In its
turn, a warpgroup multiplies its queries by one block of keys, and the previous block's weights by their values. It then
computes the new weights during the other's turn. Triton cannot schedule that, so every tensor here has one element for
each thread, and there is no portable form.

A tile of n blocks takes n + 1 turns. A program takes tile after tile, and loads each during the last turns of the one
before.

Keys and values each have a ring of three blocks in shared memory, which moves on at every turn. So the barriers that
pass the turn guard the rings too:

- The first warpgroup copies the keys. When its turn t starts, both have done with keys t - 1, which keys t + 2 replace.
- The second copies the values. When its turn t starts, both have done with values t - 2, which values t + 1 replace.
- Each waits for its copy before it passes its next turn on, which is before anyone reads that block.
"""

from collections.abc import Callable, Sequence

from anydml.backends.cuda.attention.queries import QueryTile, pointers_to
from anydml.backends.cuda.attention.softmax import MINUS_INFINITY, base_of, quotient, weight
from anydml.backends.cuda.attention.swizzled_blocks import WARPGROUP_THREADS, SwizzledBlocks
from anydml.backends.cuda.attention.tiling import AttentionTile
from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import as_tree
from anydml.backends.cuda.codegen.instructions import WORD, pack_halves, ptx
from anydml.backends.cuda.launch import Launch, Products
from anydml.backends.cuda.target import LINE_BYTES, VECTOR_BYTES, WARP, Target
from anydml.ir.attention import Attention
from anydml.ir.expr import FLOAT32
from anydml.ir.view import View
from anydml.symbolic import smaller

MOST_REGISTERS = 255
FENCE = "wgmma.fence.sync.aligned;"


def launch_ping_pong(a: Attention, tile: AttentionTile, target: Target) -> Launch:
    programs = smaller(tile.programs(a), target.multiprocessors)
    k = Builder("ping_pong_attention", target, programs, tile.warps, [*a.reads, a.target])
    _Program(k, a, tile).emit()
    return k.launch(a, registers=MOST_REGISTERS, products=Products(a.flops, a.query.dtype))


def _of_row(fragment: Sequence[str], half: int) -> list[str]:
    """For every 8 columns, a thread has two numbers of its upper row and then two of its lower."""
    return [value for number, value in enumerate(fragment) if number // 2 % 2 == half]


def _operands(*counts: int) -> list[list[str]]:
    """Numbers the operands of some PTX, in lists of these lengths."""
    return [[f"${sum(counts[:place]) + n}" for n in range(count)] for place, count in enumerate(counts)]


def _tied(arguments: Sequence[str]) -> list[str]:
    """Constraints that give the first arguments of some PTX the registers of its first results."""
    return list(map(str, range(len(arguments))))


def _wait(unfinished: int) -> str:
    """PTX that waits until only the latest `unfinished` products are still running."""
    return f"wgmma.wait_group.sync.aligned {unfinished};"


def _is_aligned(address: str) -> str:
    return f"(({address}).to(tl.int64) & {VECTOR_BYTES - 1}) == 0"


class _Program:
    def __init__(self, k: Builder, a: Attention, tile: AttentionTile) -> None:
        self._k, self._a, self._tile = k, a, tile
        self._pointers = pointers_to(k, a, writes_target=True)
        self._blocks = SwizzledBlocks(k, a.query.dtype, 2 * tile.stages + 1, tile.keys, tile.columns)
        self._query_block = self._blocks.location(str(2 * tile.stages))
        self._thread = k.let("thread", f"tl.arange(0, {k.threads})")
        # The shuffle tells the assembler that a whole warp has the same number.
        text = f"mov.u32 $0, %tid.x; div.u32 $0, $0, {WARPGROUP_THREADS}; shfl.sync.idx.b32 $0, $0, 0, 31, -1;"
        (self._warpgroup,) = ptx(k, "warpgroup", text, [WORD], "")
        self._stride = self._keys_or_values(lambda view: k.integer(view.steps[2]))
        self._programs = k.count(k.programs)
        # The reduction changes nothing, but `SharedMemory` needs Triton to have some shared memory of its own.
        self._tiles = k.let("tiles", f"tl.min({k.count(tile.programs(a))} + {self._thread})")
        self._first_slot = k.let("slot", "tl.full([], 0, tl.int32)")  # of the current tile, in both rings

    def emit(self) -> None:
        k = self._k
        first = self._query_tile(k.program)
        self._start_queries(first)
        with k.loop("block", f"2 - {self._warpgroup}") as block:
            self._start_block(block, self._source(first), block, first.seen_by_any)
        self._blocks.await_copies()
        with k.block(f"if {self._warpgroup} == 1"):
            self._pass_turn()
        number = k.let("number", k.program)
        with k.block(f"while {number} < {self._tiles}"):
            # Every other round runs backwards, which evens out the work of causal attention.
            following = k.let("number", f"({number} // {self._programs} + 1) * 2 * {self._programs} - 1 - {number}")
            self._emit_tile(number, following)
            k.line(f"{number} = {following}")
        with k.block(f"if {self._warpgroup} == 0"):
            self._await_turn()
        self._blocks.await_copies()

    def _emit_tile(self, number: str, following: str) -> None:
        k, tile, thread = self._k, self._tile, self._thread
        self._own = own = self._query_tile(number)
        next_tile = self._query_tile(k.let("number", f"tl.minimum({following}, {self._tiles} - 1)"))
        self._sources = self._source(own), self._source(next_tile)
        self._ends = own.seen_by_any, k.let("end", f"tl.where({following} < {self._tiles}, {next_tile.seen_by_any}, 0)")
        self._count = k.let("blocks", f"tl.cdiv({own.seen_by_any}, {tile.keys})")
        self._rows = [f"({thread} // {WARP} * 16 + {thread} % {WARP} // 4 + {8 * half})" for half in (0, 1)]
        self._maxima = [self._filled("maximum", MINUS_INFINITY) for _ in self._rows]
        self._denominators = [self._filled("total", "0") for _ in self._rows]  # each over a quarter of the keys
        self._sums = [self._filled("sums", "0") for _ in range(tile.columns // 2)]
        self._weights: list[str] = []  # of the previous block, in pairs
        self._synchronize_warpgroup()
        self._queries = self._blocks.load_fragments(self._query_block)
        self._weights = self._turn("0")
        self._start_queries(next_tile)
        with k.loop("block", 1, self._count) as block:
            k.line(f"{', '.join(self._weights)} = {', '.join(self._turn(block))}")
        self._store(self._last_turn())
        k.line(f"{self._first_slot} = (({self._first_slot} + {self._count} + 1) % {tile.stages}).to(tl.int32)")

    def _query_tile(self, number: str) -> QueryTile:
        return QueryTile(self._k, self._a, self._tile, number, self._pointers)

    def _filled(self, hint: str, value: str) -> str:
        return self._k.let(hint, f"tl.full([{self._k.threads}], {value}, tl.float32)")

    def _slot(self, ring: str | int, block: str) -> str:
        stages = self._tile.stages
        return self._blocks.location(f"{ring} * {stages} + ({self._first_slot} + {block}) % {stages}")

    def _keys_or_values(self, of: Callable[[View], str]) -> str:
        """For whichever this warpgroup copies."""
        return self._k.let("own", f"tl.where({self._warpgroup} == 0, {of(self._a.key)}, {of(self._a.value)})")

    def _source(self, tile: QueryTile) -> str:
        return self._keys_or_values(lambda view: tile.address(view, tile.group, "0", "0"))

    def _start_queries(self, tile: QueryTile) -> None:
        """Each warpgroup copies its own."""
        blocks, query, rows = self._blocks, self._a.query, self._tile.rows // 2

        def source(first: str) -> tuple[str, str]:
            queries = tile.queries(f"{self._warpgroup} * {rows} + {first} + {blocks.copied_row}")
            return tile.address(query, queries.heads, queries.positions, blocks.copied_column), queries.exist

        location = f"{self._query_block} + {self._warpgroup} * {rows * LINE_BYTES}"
        blocks.start_copy(location, rows, source, _is_aligned(self._pointers[query]))

    def _start_block(self, turn: str, start: str, block: str, end: str) -> None:
        """Copies a block of the keys or values at `start`, of which there are `end`, to the slot of a turn."""
        k, blocks = self._k, self._blocks
        row = k.let("row", f"{block} * {self._tile.keys} + {blocks.copied_row}")
        address = k.let("address", f"{start} + {row} * {self._stride} + {blocks.copied_column}")
        left = k.let("left", f"{end} - {row}")

        def source(first: str) -> tuple[str, str]:
            return f"{address} + {first} * {self._stride}", f"{first} < {left}"

        blocks.start_copy(self._slot(self._warpgroup, turn), self._tile.keys, source, _is_aligned(start))

    def _end_turn(self, turn: str) -> None:
        """Passes the turn on, and starts the next copy. The slots of a tile's last turn get zeros, which none reads."""
        k = self._k
        self._blocks.await_copies()
        self._pass_turn()
        later = k.let("turn", f"{turn} + 2 - {self._warpgroup}")
        pairs = self._sources, (later, f"{later} - {self._count} - 1"), self._ends
        start, block, end = (k.let("own", f"tl.where({later} <= {self._count}, {a}, {b})") for a, b in pairs)
        self._start_block(later, start, block, end)

    # Triton's barrier has the number 0.

    def _await_turn(self) -> None:
        ptx(self._k, "unused", f"bar.sync $1, {self._k.threads};", [WORD], "r", f"1 + {self._warpgroup}")

    def _pass_turn(self) -> None:
        ptx(self._k, "unused", f"bar.arrive $1, {self._k.threads};", [WORD], "r", f"2 - {self._warpgroup}")

    def _synchronize_warpgroup(self) -> None:
        ptx(self._k, "unused", f"bar.sync $1, {WARPGROUP_THREADS};", [WORD], "r", f"3 + {self._warpgroup}")

    def _turn(self, block: str) -> list[str]:
        """Returns the block's weights. The sums then hold the earlier blocks, relative to the new maxima."""
        k = self._k
        self._await_turn()
        scores, sums = self._multiply(block)
        self._end_turn(block)
        self._hide_keys(scores, f"{block} * {self._tile.keys}")
        bases, factors = zip(*(self._raise_maximum(half, _of_row(scores, half)) for half in (0, 1)), strict=True)
        weights = [weight(k, self._a, score, bases[number // 2 % 2]) for number, score in enumerate(scores)]
        for half, denominator in enumerate(self._denominators):
            total = as_tree(_of_row(weights, half), lambda a, b: f"({a} + {b})")
            k.line(f"{denominator} = tl.fma({denominator}, {factors[half]}, {total})")
        if sums:
            sums = ptx(k, "sums", _wait(0), [FLOAT32] * len(sums), _tied(sums), *sums)
            for number, (old, new) in enumerate(zip(self._sums, sums, strict=True)):
                k.line(f"{old} = {new} * {factors[number // 2 % 2]}")
        return self._packed(weights)

    def _multiply(self, block: str) -> tuple[list[str], list[str]]:
        """The scores, and the sums with the previous block's values, which the tensor cores are still adding."""
        k, blocks, count = self._k, self._blocks, self._tile.keys // 2
        sums = self._sums if self._weights else []
        words = [*self._queries, self._slot(0, block)]
        words += [*self._weights, self._slot(1, f"({block} - 1)")] if self._weights else []
        new_sums, scores, _, queries, (keys,), weights, (values,) = _operands(
            len(sums), count, len(sums), len(self._queries), 1, len(self._weights), 1
        )
        text = f"{FENCE} {blocks.product_with_rows(scores, queries, keys)}"
        text += blocks.product_with_columns(new_sums, weights, values) if sums else ""
        text += _wait(1 if sums else 0)
        kinds = [*_tied(sums), *"r" * len(words)]
        results = ptx(k, "product", text, [FLOAT32] * (len(sums) + count), kinds, *sums, *words)
        return results[len(sums) :], results[: len(sums)]

    def _last_turn(self) -> list[str]:
        """The sums, with the last block's values."""
        k, count = self._k, len(self._sums)
        self._await_turn()
        results, _, weights, (values,) = _operands(count, count, len(self._weights), 1)
        text = f"{FENCE} {self._blocks.product_with_columns(results, weights, values)} {_wait(0)}"
        words = [*self._weights, self._slot(1, f"({self._count} - 1)")]
        sums = ptx(k, "sums", text, [FLOAT32] * count, [*_tied(self._sums), *"r" * len(words)], *self._sums, *words)
        self._end_turn(self._count)
        return sums

    def _hide_keys(self, scores: Sequence[str], first: str) -> None:
        k = self._k
        with k.block(f"if {first} + {self._tile.keys} > {self._own.seen_by_all}"):
            for half, row in enumerate(self._rows):
                end = self._own.seen_by(self._own.queries(row).positions)
                seen = k.let("seen", f"{end} - {first} - {self._thread} % 4 * 2")
                for number, score in enumerate(_of_row(scores, half)):
                    k.line(f"{score} = tl.where({number // 2 * 8 + number % 2} < {seen}, {score}, {MINUS_INFINITY})")

    def _raise_maximum(self, half: int, scores: Sequence[str]) -> tuple[str, str]:
        """Returns what to subtract from the row's scores, and the factor for its earlier sums."""
        k, old = self._k, self._maxima[half]

        def larger(a: str, b: str) -> str:
            return f"tl.maximum({a}, {b})"

        maximum = self._over_quad(as_tree([old, *scores], larger), larger)
        base = base_of(k, maximum)
        factor = weight(k, self._a, old, base)
        k.line(f"{old} = {maximum}")
        return base, factor

    def _over_quad(self, value: str, join: Callable[[str, str], str]) -> str:
        """Reduces over the four threads that share a row."""
        k = self._k
        value = k.let("reduced", value)
        for distance in 1, 2:
            (other,) = ptx(k, "other", f"shfl.sync.bfly.b32 $0, $1, {distance}, 31, -1;", [FLOAT32], "f", value)
            value = k.let("reduced", join(value, other))
        return value

    def _store(self, sums: Sequence[str]) -> None:
        """In PTX, since Triton might pass its own stores through shared memory, between barriers of all threads."""
        k, target = self._k, self._a.target
        for half, row in enumerate(self._rows):
            denominator = self._over_quad(self._denominators[half], lambda a, b: f"{a} + {b}")
            inverse = k.let("inverse", quotient(self._a, "1.0", denominator))
            queries = self._own.queries(row)
            address = self._own.address(target, queries.heads, queries.positions, f"({self._thread} % 4 * 2)")
            address = k.let("address", address)
            words = self._packed([f"{total} * {inverse}" for total in _of_row(sums, half)])
            with k.block(f"if {_is_aligned(self._pointers[target])}"):
                for number, word in enumerate(words):
                    text = f"@$3 st.global.b32 [$1 + {16 * number}], $2;"
                    ptx(k, "unused", text, [WORD], "lrb", address, word, queries.exist)
            with k.block("else"):
                for number, word in enumerate(words):
                    text = f"@$3 st.global.b16 [$1 + {16 * number}], x; @$3 st.global.b16 [$1 + {16 * number + 2}], y;"
                    text = f"{{ .reg .b16 x, y; mov.b32 {{x, y}}, $2; {text} }}"
                    ptx(k, "unused", text, [WORD], "lrb", address, word, queries.exist)

    def _packed(self, values: Sequence[str]) -> list[str]:
        pairs = zip(values[::2], values[1::2], strict=True)
        return [pack_halves(self._k, odd, even, self._a.query.dtype.name) for even, odd in pairs]
