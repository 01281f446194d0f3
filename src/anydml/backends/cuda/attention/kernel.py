"""Attention with an online softmax, as in FlashAttention. A program takes a tile of the queries of one key head.

It passes over the keys a block at a time. Each query keeps its maximum score so far, its softmax denominator and its
sums of weighted values, and the last two are rescaled when the maximum rises. Limited by the tensor cores and the
exponentials, or with few queries by memory traffic.

Half-precision weights are rounded to that type for their product with the values. Float32 operands are split into three
bfloat16 parts, which keep their range and all their bits, and take six products.
"""

from anydml.backends.cuda.attention.merging import PartialAttention
from anydml.backends.cuda.attention.queries import QueryTile, pointers_to
from anydml.backends.cuda.attention.softmax import MINUS_INFINITY, base_of, defers_scale, quotient, weight
from anydml.backends.cuda.attention.tiling import AttentionTile
from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.floats import add_outside_tensor_cores, bfloat16x3_product
from anydml.backends.cuda.codegen.indexing import Access, every
from anydml.backends.cuda.launch import Launch, Products
from anydml.backends.cuda.target import Target
from anydml.ir.attention import Attention
from anydml.ir.expr import FLOAT32, compute_type, parameter
from anydml.ir.view import View


def launch_attention(a: Attention, tile: AttentionTile, partials: PartialAttention | None, target: Target) -> Launch:
    views = [*a.reads, a.target, *([partials.sums] if partials else [])]
    k = Builder("attention", target, tile.programs(a), tile.warps, views)
    program = _AttentionProgram(k, a, tile, pointers_to(k, a, writes_target=not partials))
    if partials:
        k.admit_next_kernel()
    start, whole, end = program.key_range()
    with k.loop("first", start, whole, tile.keys) as first:
        program.emit_block(first, None)
    if a.past_lengths or a.key.sizes[2] % tile.keys:
        with k.block(f"for first in tl.range({whole}, {end}, {tile.keys}, num_stages=1)"):
            program.emit_block(k.as_index("first"), end)
    program.finish(partials)
    return k.launch(a, stages=tile.stages, products=Products(a.flops, a.query.dtype))


class _AttentionProgram:
    def __init__(self, k: Builder, a: Attention, tile: AttentionTile, pointers: dict[View, str]) -> None:
        self._k = k
        self._a = a
        self._tile = tile
        self._dtype = compute_type(a.query.dtype)
        self._head_size, value_size = a.key.sizes[3], a.value.sizes[3]
        self._own = own = QueryTile(k, a, tile, k.program, pointers)
        self._rows = own.queries(k.lanes(tile.rows, 0))
        self._columns = k.let("columns", f"{own.column_tile} * {tile.columns} + {k.lanes(tile.columns, 1)}")
        self._is_column = f"{self._columns} < {value_size}" if value_size % tile.columns else None
        self._queries = self._load_queries("0") if self._head_size <= tile.k_block else None
        name = type_name(self._dtype)
        self._maximum = k.let("maximum", f"tl.full([{tile.rows}, 1], {MINUS_INFINITY}, {name})")
        self._denominator = k.let("total", f"tl.zeros([{tile.rows}, 1], {name})")
        self._sums = k.let("sums", f"tl.zeros({[tile.rows, tile.columns]}, {name})")

    def key_range(self) -> tuple[str, str, str]:
        """Three key indices: the first, the end of the whole blocks that all queries see, and the end of all seen."""
        k, block, end = self._k, self._tile.keys, self._own.seen_by_any
        start = "0"
        whole = k.let("whole", f"{self._own.seen_by_all} // {block} * {block}")
        if self._tile.chunks > 1:
            length = k.let("length", f"tl.cdiv({end}, {k.count(self._tile.chunks * block)}) * {block}")
            start = k.let("start", f"{self._own.chunk} * {length}")
            end = k.let("end", f"tl.minimum({start} + {length}, {end})")
            whole = k.let("whole", f"tl.maximum(tl.minimum({whole}, {start} + {length}), {start})")
        return start, whole, end

    def emit_block(self, first: str, end: str | None) -> None:
        """Accumulates one block of keys. With an `end`, the block is masked, since some of its keys may be hidden."""
        k, a = self._k, self._a
        across, down = (k.let("keys", f"{first} + {k.lanes(self._tile.keys, axis)}") for axis in (1, 0))
        is_across, is_down = (end and f"{keys} < {end}" for keys in (across, down))
        scores = self._adjusted(self._scores(across, is_across), across, is_across)
        if end:
            is_seen = every(
                is_across, f"{across} < {self._own.seen_by(self._rows.positions)}" if a.past_lengths else None
            )
            scores = k.let("scores", f"tl.where({is_seen}, {scores}, {MINUS_INFINITY})")
        maximum = k.let("maximum", f"tl.maximum({self._maximum}, tl.max({scores}, 1, keep_dims=True))")
        base = base_of(k, maximum)
        weights = weight(k, a, scores, base)
        factor = weight(k, a, self._maximum, base)
        k.line(f"{self._maximum} = {maximum}")
        k.line(f"{self._denominator} = tl.fma({self._denominator}, {factor}, tl.sum({weights}, 1, keep_dims=True))")
        address = self._own.address(a.value, self._own.group, down, self._columns)
        operands = f"{weights}.to({type_name(a.value.dtype)})", self._load(address, every(is_down, self._is_column))
        if a.value.dtype.itemsize == 2:
            k.line(f"{self._sums} = {self._dot(*operands, f'{self._sums} * {factor}')}")
        else:  # the tensor cores round toward zero, so errors would pile up in a long sum
            k.line(f"{self._sums} = tl.fma({self._sums}, {factor}, {self._dot(*operands, 'None')})")

    def finish(self, partials: PartialAttention | None) -> None:
        k = self._k
        a = self._a
        mask = every(self._rows.exist, self._is_column)
        if not partials:
            address = self._own.address(a.target, self._rows.heads, self._rows.positions, self._columns)
            k.store(address, quotient(a, self._sums, self._denominator), mask)
            return
        _, heads, positions, _ = a.query.sizes
        query = k.let("query", f"({self._own.batch} * {k.count(heads)} + {self._rows.heads}) * {k.count(positions)}")
        query = k.let("query", f"{query} + {self._rows.positions}")
        sums, statistics = (Access(k, k.output(view), view) for view in (partials.sums, partials.statistics))
        sums.store(self._sums, query, self._own.chunk, self._columns, mask=mask)
        for which, value in enumerate((self._maximum, self._denominator)):
            statistics.store(value, query, which, self._own.chunk, mask=self._rows.exist)

    def _scores(self, keys: str, is_key: str | None) -> str:
        k, step = self._k, self._tile.k_block

        def product(queries: str, first: str) -> str:
            inner = k.let("inner", f"{first} + {k.lanes(step, 0)}")
            address = self._own.address(self._a.key, self._own.group, keys, inner)
            return self._dot(queries, self._load(address, every(is_key, self._is_inner(inner))), "None")

        if self._queries:
            return k.let("scores", product(self._queries, "0"))
        scores = k.let("scores", f"tl.zeros({[self._tile.rows, self._tile.keys]}, {type_name(self._dtype)})")
        with k.loop("start", 0, self._head_size, step) as first:
            add_outside_tensor_cores(k, scores, product(self._load_queries(first), first))
        return scores

    def _adjusted(self, scores: str, keys: str, is_key: str | None) -> str:
        k, a = self._k, self._a

        def load(view: View) -> str:
            # What is the same for all queries is loaded as a single row.
            heads = self._rows.heads if view.strides[1] else "0"
            positions = self._rows.positions if view.strides[2] else "0"
            return self._load(self._own.address(view, heads, positions, keys), is_key)

        if defers_scale(a):
            return scores
        scale = k.formula_parameter(parameter(a.scale, self._dtype))
        scores = (
            f"tl.fma({scores}, {scale}, {load(a.bias)}.to({type_name(self._dtype)}))"
            if a.bias
            else f"{scores} * {scale}"
        )
        if a.mask:
            masked_score = k.formula_parameter(parameter(a.masked_score, self._dtype))
            scores += f" + tl.where({load(a.mask)} == 0, {masked_score}, 0)"
        return k.let("scores", scores)

    def _load_queries(self, first: str) -> str:
        inner = self._k.let("inner", f"{first} + {self._k.lanes(self._tile.k_block, 1)}")
        address = self._own.address(self._a.query, self._rows.heads, self._rows.positions, inner)
        return self._load(address, self._is_inner(inner))

    def _is_inner(self, inner: str) -> str | None:
        return f"{inner} < {self._head_size}" if self._head_size % self._tile.k_block else None

    def _load(self, address: str, mask: str | None) -> str:
        return self._k.let("loaded", f"tl.load({address}, mask={mask}, other=0)" if mask else f"tl.load({address})")

    def _dot(self, a: str, b: str, start: str) -> str:
        if self._a.query.dtype == FLOAT32:
            return bfloat16x3_product(self._k, a, b)
        return f'tl.dot({a}, {b}, {start}, input_precision="ieee", out_dtype={type_name(self._dtype)})'
