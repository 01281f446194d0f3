"""Fused attention with an online softmax, as in FlashAttention, in memory that does not grow with the sequence.

A task takes some of the queries that share a head of keys, and passes over those keys a block at a time. Each query
keeps the maximum of its scores so far, the denominator that sums its weights exp(score - maximum), and its sums of
weighted values. When the maximum rises, the other two are rescaled to match. A query's arithmetic is the same whatever
task it falls in.

Few queries would make few tasks, so their keys are cut into *spans*, as in Flash-Decoding. Each span leaves those three
partial results, which are then rescaled to one maximum and added. Where several tasks share the spans of one head, the
adding is a second round.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from anydml.backends.cpu.attention.products import KEY_BLOCK, AttentionProducts, DirectProducts, KeyBlock, WorkerRows
from anydml.backends.cpu.codegen.float32_math import exp_of_nonpositive
from anydml.backends.cpu.codegen.formulas import emit_op
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, lane_mask, vector_type
from anydml.backends.cpu.codegen.transposing import Matrix
from anydml.backends.cpu.codegen.values import I32, I64, POINTER, Type, Value
from anydml.backends.cpu.launch import Kernel, Task
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import round_up
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, Op, compute_type

# The scores of this many queries exist at a time. It is a whole number of vectors, and of the micro-kernel's tiles.
TILE_ROWS = 48
UNROLL = 4  # vectors of scores
SCORE_PITCH = KEY_BLOCK + 16 * (UNROLL + 1)  # elements, with room to pad any row


class Workspace(NamedTuple):
    """Where each array starts in a worker's memory, after the micro-kernel's tables."""

    factors: int
    scores: int
    row_records: int  # for each query: how many keys it sees, and where its bias and its mask start
    maxima: int
    denominators: int
    queries: int
    sums: int
    packed_keys: int
    packed_values: int
    end: int

    @classmethod
    def of(cls, rows: int, head_size: int, value_head_size: int, dtype: DType) -> "Workspace":
        # Each count is that of the elements that lie before the field named beside it.
        counts = [
            TILE_ROWS * 4,  # factors
            TILE_ROWS * 2,  # scores
            TILE_ROWS * SCORE_PITCH,  # row_records
            rows * 6,  # maxima
            rows,  # denominators
            rows * 16,  # queries
            rows * head_size,  # sums
            rows * value_head_size,  # packed_keys
            SCORE_PITCH * head_size,  # packed_values
            KEY_BLOCK * value_head_size,  # end
        ]
        return cls(*itertools.accumulate(round_up(count * dtype.itemsize, CACHE_LINE) for count in counts))


@dataclass(frozen=True)
class FusedAttention(Kernel):
    query: Access
    target: Access
    bias: Access | None
    mask: Access | None
    is_causal: bool
    products: AttentionProducts

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _AttentionEmitter(f, task, self)
        seen = emitter.count_keys_seen(emitter.rows - 1)
        if isinstance(self.products, DirectProducts):
            _attend_by_spans(emitter, seen)
        else:
            emitter.attend(f.constant(0), seen)
            emitter.finish_rows(f.constant(0), 1)


def _attend_by_spans(emitter: "_AttentionEmitter", seen: Value) -> None:
    """The spans share the blocks that the queries see, so a cache that is mostly empty costs nothing."""
    f = emitter.f
    max_spans, tasks, last_round = emitter.task.integers("spans")
    blocks = (seen + (KEY_BLOCK - 1)) // KEY_BLOCK
    spans = max_spans.minimum(blocks)
    position = emitter.task.number % tasks
    with f.when(emitter.task.round.equals(0)):
        for span in f.range(position, spans, tasks):
            start, end = (blocks * number // spans * KEY_BLOCK for number in (span, span + 1))
            emitter.attend(start, end.minimum(seen))
            for is_whole in f.either(spans.equals(1)):
                if is_whole:
                    emitter.finish_rows(f.constant(0), 1)
                else:
                    emitter.store_partials(span)
    with f.when(emitter.task.round.equals(last_round) & (spans > 1)):
        for row in f.range(position, emitter.rows, tasks):
            emitter.add_partials(row, spans)
        emitter.finish_rows(position, tasks)


class _AttentionEmitter:
    def __init__(self, f: Function, task: Task, kernel: FusedAttention) -> None:
        self.f = f
        self.task = task
        self.kernel = kernel
        self.dtype = compute_type(kernel.query.dtype)
        self.lanes = f.target.lanes(self.dtype)
        self.size = self.dtype.itemsize
        self.vector = vector_type(self.dtype, self.lanes)
        self.scalar = Type(self.vector.element)
        groups, self.group_size, all_rows, self.keys, task_rows, row_blocks = task.integers("sizes")
        self.head_size, self.value_head_size, padded_head_size, padded_value_head_size = task.integers("head_sizes")
        number = task.number // task.integer("spans", 1)
        self.key_head = number // row_blocks  # counted over the whole batch
        self.batch = self.key_head // groups
        self.group = self.key_head % groups
        # The last queries come first, since they are the slowest where attention is causal.
        self.first_row = (row_blocks - 1 - number % row_blocks) * task_rows
        self.rows = (all_rows - self.first_row).minimum(task_rows)
        starts = (task.worker_memory() + offset for offset in task.integers("workspace"))
        self.memory = memory = dict(zip(Workspace._fields, starts, strict=True))
        self.scores = WorkerRows(memory["scores"], SCORE_PITCH * self.size)
        self.row_records = WorkerRows(memory["row_records"], 24)
        self.maxima = WorkerRows(memory["maxima"], self.size)
        self.denominators = WorkerRows(memory["denominators"], self.vector.nbytes)
        self.queries = WorkerRows(memory["queries"], padded_head_size * self.size)
        self.sums = WorkerRows(memory["sums"], padded_value_head_size * self.size)
        # For each row of a tile, `bases` holds first its new maximum and then what is subtracted from its scores, and
        # `factors` holds the factor that rescales its sums.
        self.bases, self.factors = (
            WorkerRows(memory["factors"] + n * TILE_ROWS * self.size, self.size) for n in (0, 1)
        )

    def attend(self, start: Value, end: Value) -> None:
        self._start_rows()
        for first_key in self.f.range(start, end, KEY_BLOCK):
            block = self._block(first_key)
            self.kernel.products.prepare(self.task, block, (end - first_key).minimum(KEY_BLOCK))
            for first_row in self.f.range(0, self.rows, TILE_ROWS):
                self._emit_tile(block, first_row, first_key)

    def _start_rows(self) -> None:
        f = self.f
        kernel = self.kernel
        zero = self.f.constant(0, self.vector)
        scale = self._number(0)
        step = self.task.integer("query_strides", 3)
        for row in f.range(0, self.rows):
            source = self._row_start("query", row)
            for column in f.range(0, self.head_size, self.lanes):
                left = self.head_size - column
                query = kernel.query.load(kernel.query.advance(source, column, step), self.lanes, step, left)
                f.store(self.queries[row] + column * self.size, lane_mask(left, self.lanes).select(query * scale, 0))
            for address in self._vectors(self.sums, row):
                f.store(address, zero)
            f.store(self.denominators[row], zero)
            f.store(self.maxima[row], f.constant(-math.inf, self.scalar))
            f.store(self.row_records[row], self.count_keys_seen(row))
            for offset, name in (8, "bias"), (16, "mask"):
                if getattr(kernel, name):
                    f.store(self.row_records[row] + offset, self._row_start(name, row))
        for row in f.range(self.rows, (self.rows + 3) & -4):  # `DirectProducts` multiplies these too
            for address in self._vectors(self.queries, row):
                f.store(address, zero)

    def keys_seen(self, row: Value) -> Value:
        return self.f.load(I64, self.row_records[row])

    def _block(self, first_key: Value) -> KeyBlock:
        def matrix(name: str, access: Access) -> Matrix:
            batch, group, key, column = self.task.integers(f"{name}_strides")
            start = self.task.pointer(name) + self.batch * batch + self.group * group + first_key * key
            return Matrix(access, start, key, column)

        keys = matrix("key", self.kernel.products.key)
        values = matrix("value", self.kernel.products.value)
        return KeyBlock(keys, values, self.memory["packed_keys"], self.memory["packed_values"])

    def _emit_tile(self, block: KeyBlock, first_row: Value, first_key: Value) -> None:
        f = self.f
        products = self.kernel.products
        rows = (self.rows - first_row).minimum(TILE_ROWS)
        keys = (self.keys_seen(first_row + rows - 1) - first_key).minimum(KEY_BLOCK)
        queries, sums = (WorkerRows(whole[first_row], whole.pitch) for whole in (self.queries, self.sums))
        with f.when(keys > 0):
            products.score(self.task, block, keys, rows, queries, self.scores)
            for row in f.range(0, rows):
                self._adjust_scores(self.scores[row], first_row + row, first_key, keys)
            for row in f.range(0, rows):
                f.store(self.bases[row], self._row_maximum(self.scores[row], keys))
            for row in f.range(0, rows, self.lanes):
                self._update_maxima(row, first_row + row)
            for row in f.range(0, rows):
                self._exponentiate(row, first_row + row, keys)
            products.add_weighted_values(self.task, block, keys, rows, self.scores, sums)

    def _partials(self, span: Value, row: Value) -> tuple[Value, Value, Value]:
        """Where a span leaves a query's maximum, denominator and sums."""
        number = (self.key_head * self.task.integer("spans") + span) * self.rows + row
        start = self.task.pointer("partials") + number * (self.sums.pitch + 2 * self.vector.nbytes)
        return start, start + self.vector.nbytes, start + 2 * self.vector.nbytes

    def store_partials(self, span: Value) -> None:
        f = self.f
        for row in f.range(0, self.rows):
            maximum, denominator, sums = self._partials(span, row)
            f.store(maximum, f.load(self.scalar, self.maxima[row]).splat(self.lanes))
            f.store(denominator, f.load(self.vector, self.denominators[row]))
            for at in f.range(0, self.sums.pitch, self.vector.nbytes):
                f.store(sums + at, f.load(self.vector, self.sums[row] + at))

    def add_partials(self, row: Value, spans: Value) -> None:
        f = self.f
        base = f.variable(f.constant(-math.inf, self.vector))
        for span in f.range(0, spans):
            base.value = base.value.maximum(f.load(self.vector, self._partials(span, row)[0]))
        total = f.variable(f.constant(0, self.vector))
        for address in self._vectors(self.sums, row):
            f.store(address, f.constant(0, self.vector))
        for span in f.range(0, spans):
            maximum, denominator, sums = self._partials(span, row)
            factor = self._weight(f.load(self.vector, maximum) - base.value)
            total.value = f.load(self.vector, denominator).multiply_add(factor, total.value)
            for at in f.range(0, self.sums.pitch, self.vector.nbytes):
                so_far = f.load(self.vector, self.sums[row] + at)
                f.store(self.sums[row] + at, f.load(self.vector, sums + at).multiply_add(factor, so_far))
        f.store(self.denominators[row], total.value)

    def finish_rows(self, first_row: Value, row_step: Value | int) -> None:
        f = self.f
        target = self.kernel.target
        step = self.task.integer("target_strides", 3)
        for row in f.range(first_row, self.rows, row_step):
            start = self._row_start("target", row)
            total = f.load(self.vector, self.denominators[row]).total()
            inverse = (total.like(1) / total).splat(self.lanes)
            for column in f.range(0, self.value_head_size, self.lanes):
                result = f.load(self.vector, self.sums[row] + column * self.size) * inverse
                target.store(target.advance(start, column, step), result, step, self.value_head_size - column)

    def _adjust_scores(self, scores: Value, row: Value, first_key: Value, keys: Value) -> None:
        """Adds the bias and the mask, and hides the keys that the query does not see, and the padding."""
        f = self.f
        bias = self.kernel.bias
        mask = self.kernel.mask

        def load(name: str, access: Access, offset: int, key: Value) -> Value:
            start = f.load(POINTER, self.row_records[row] + offset)
            step = self.task.integer(f"{name}_strides", 3)
            return access.load(access.advance(start, first_key + key, step), self.lanes, step, keys - key)

        masked_score = self._number(1)
        if bias or mask:
            for key in f.range(0, keys, self.lanes):
                score = f.load(self.vector, scores + key * self.size)
                if bias:
                    score += load("bias", bias, 8, key)
                if mask:
                    score = load("mask", mask, 16, key).equals(0).select(score + masked_score, score)
                f.store(scores + key * self.size, score)
        seen = (self.keys_seen(row) - first_key).maximum(0).minimum(keys)
        for key in f.range(seen, (keys + (UNROLL * self.lanes - 1)) & -(UNROLL * self.lanes), self.lanes):
            f.store(scores + key * self.size, f.constant(-math.inf, self.vector))

    def _row_maximum(self, scores: Value, keys: Value) -> Value:
        """The maximum may ignore a NaN, which still reaches the result through its own weight."""
        maxima = self.f.variable(self.f.constant(-math.inf, self.vector))
        for addresses in self._unrolled(scores, keys):
            loaded = [self.f.load(self.vector, address) for address in addresses]
            maxima.value = maxima.value.maximum(functools.reduce(Value.maximum, loaded))
        return maxima.value.fold(Value.maximum)

    def _update_maxima(self, tile_row: Value, row: Value) -> None:
        f = self.f
        old = f.load(self.vector, self.maxima[row])
        new = old.maximum(f.load(self.vector, self.bases[tile_row]))
        base = new.equals(-math.inf).select(0, new)  # no key has counted yet, and a later one may
        f.store(self.maxima[row], new)
        f.store(self.bases[tile_row], base)
        f.store(self.factors[tile_row], self._weight(old - base))

    def _exponentiate(self, tile_row: Value, row: Value, keys: Value) -> None:
        f = self.f
        base, factor = (f.load(self.scalar, rows[tile_row]).splat(self.lanes) for rows in (self.bases, self.factors))
        total = f.variable(f.constant(0, self.vector))
        for addresses in self._unrolled(self.scores[tile_row], keys):
            weights = [self._weight(f.load(self.vector, address) - base) for address in addresses]
            total.value += functools.reduce(Value.__add__, weights)
            for address, weight in zip(addresses, weights, strict=True):
                f.store(address, weight)
        f.store(self.denominators[row], f.load(self.vector, self.denominators[row]).multiply_add(factor, total.value))
        for address in self._vectors(self.sums, row):
            f.store(address, f.load(self.vector, address) * factor)

    def _weight(self, x: Value) -> Value:
        """`x` is a score less a maximum, whose own weight is 1. Subnormals would slow the products a hundredfold."""
        if self.dtype == FLOAT32:
            return exp_of_nonpositive(x, keeps_subnormals=False)
        return emit_op(Op.EXP, self.dtype, x)

    def _unrolled(self, scores: Value, keys: Value) -> Iterator[list[Value]]:
        for at in self.f.range(0, keys * self.size, UNROLL * self.vector.nbytes):
            yield [scores + at + number * self.vector.nbytes for number in range(UNROLL)]

    def _vectors(self, rows: WorkerRows, row: Value) -> Iterator[Value]:
        for at in self.f.range(0, rows.pitch, self.vector.nbytes):
            yield rows[row] + at

    def _number(self, index: int) -> Value:
        return self.f.load(self.scalar, self.task.pointer("numbers") + index * self.size).splat(self.lanes)

    def _row_start(self, name: str, row: Value) -> Value:
        batch, head, position, _ = self.task.integers(f"{name}_strides")
        row = self.first_row + row
        own_head = self.group * self.group_size + row % self.group_size
        return self.task.pointer(name) + self.batch * batch + own_head * head + row // self.group_size * position

    def count_keys_seen(self, row: Value) -> Value:
        if not self.kernel.is_causal:
            return self.keys
        address = self.task.pointer("past_lengths") + self.batch * self.task.integer("past_lengths_strides")
        past = self.f.load(I32, address).convert("sext", "i64").maximum(0)
        return (past + (self.first_row + row) // self.group_size + 1).minimum(self.keys)
