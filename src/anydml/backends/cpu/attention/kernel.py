"""Attention with an online softmax, in memory that does not grow with the sequence.

A task takes some of the queries that share a head of keys, and passes over those keys a block at a time. Each query
keeps the *peak* of its scores so far, the *total* of its weights exp(score - peak), and its *sums* of weighted values.
When the peak rises, the other two shrink to match. A query's arithmetic is the same whatever task it falls in.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from anydml.backends.cpu.attention.products import KEY_BLOCK, Block, Products, Rows
from anydml.backends.cpu.codegen.formulas import emit_formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, lane_mask, vector_type
from anydml.backends.cpu.codegen.transposing import Matrix
from anydml.backends.cpu.codegen.values import I32, I64, POINTER, Type, Value
from anydml.backends.cpu.launch import Kernel, Task
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import round_up
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, Op, compute_type, exp, leaf

TILE_ROWS = 48  # whose scores exist at a time: whole vectors, and whole tiles of the micro-kernel
UNROLL = 4  # vectors of scores
SCORE_PITCH = KEY_BLOCK + 16 * (UNROLL + 1)  # elements, with room to pad any row
# Weights below this count as 0 beside the peak's 1. They would be subnormal, and slow the products a hundredfold.
LEAST_FLOAT32_EXPONENT = -87.0


class Workspace(NamedTuple):
    """Where each array starts in a worker's memory, after the micro-kernel's tables."""

    factors: int
    scores: int
    places: int  # for each query: how many keys it sees, and where its bias and its mask start
    peaks: int
    totals: int
    queries: int
    sums: int
    packed_keys: int
    packed_values: int
    end: int

    @classmethod
    def of(cls, rows: int, depth: int, value_depth: int, dtype: DType) -> "Workspace":
        counts = [TILE_ROWS * 4, TILE_ROWS * 2, TILE_ROWS * SCORE_PITCH, rows * 6, rows, rows * 16, rows * depth]
        counts += [rows * value_depth, SCORE_PITCH * depth, KEY_BLOCK * value_depth]
        return cls(*itertools.accumulate(round_up(count * dtype.itemsize, CACHE_LINE) for count in counts))


@dataclass(frozen=True)
class FusedAttention(Kernel):
    query: Access
    target: Access
    bias: Access | None
    mask: Access | None
    is_causal: bool
    products: Products

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _Emitter(f, task, self)
        emitter.start_rows()
        end = emitter.keys_seen(emitter.rows - 1)
        for first_key in f.range(0, end, KEY_BLOCK):
            block = emitter.block(first_key)
            self.products.prepare(task, block, (end - first_key).minimum(KEY_BLOCK))
            for first_row in f.range(0, emitter.rows, TILE_ROWS):
                emitter.emit_tile(block, first_row, first_key)
        emitter.finish_rows()


class _Emitter:
    def __init__(self, f: Function, task: Task, kernel: FusedAttention) -> None:
        self.f, self.task, self.kernel, self.dtype = f, task, kernel, compute_type(kernel.query.dtype)
        self.lanes, self.size = f.target.lanes(self.dtype), self.dtype.itemsize
        self.vector = vector_type(self.dtype, self.lanes)
        self.scalar = Type(self.vector.element)
        groups, self.group_size, all_rows, self.keys, task_rows, tasks_per_group = task.integers("sizes")
        self.depth, self.value_depth, padded_depth, padded_value_depth = task.integers("depths")
        self.batch, self.group = task.number // tasks_per_group // groups, task.number // tasks_per_group % groups
        # The last queries come first, since they are the slowest where attention is causal.
        self.first_row = (tasks_per_group - 1 - task.number % tasks_per_group) * task_rows
        self.rows = (all_rows - self.first_row).minimum(task_rows)
        starts = (task.worker_memory() + offset for offset in task.integers("workspace"))
        self.memory = memory = dict(zip(Workspace._fields, starts, strict=True))
        self.scores, self.places = Rows(memory["scores"], SCORE_PITCH * self.size), Rows(memory["places"], 24)
        self.peaks, self.totals = Rows(memory["peaks"], self.size), Rows(memory["totals"], self.vector.nbytes)
        self.queries = Rows(memory["queries"], padded_depth * self.size)
        self.sums = Rows(memory["sums"], padded_value_depth * self.size)
        # For each row of a tile: first its new peak and then what its scores are measured from; how its sums shrink.
        self.bases, self.factors = (Rows(memory["factors"] + n * TILE_ROWS * self.size, self.size) for n in (0, 1))

    def start_rows(self) -> None:
        f, kernel, zero = self.f, self.kernel, self.f.constant(0, self.vector)
        scale, step = self._number(0), self.task.integer("query_strides", 3)
        for row in f.range(0, self.rows):
            source = self._row_start("query", row)
            for column in f.range(0, self.depth, self.lanes):
                left = self.depth - column
                query = kernel.query.load(kernel.query.advance(source, column, step), self.lanes, step, left)
                f.store(self.queries[row] + column * self.size, lane_mask(left, self.lanes).select(query * scale, 0))
            for place in self._vectors(self.sums, row):
                f.store(place, zero)
            f.store(self.totals[row], zero)
            f.store(self.peaks[row], f.constant(-math.inf, self.scalar))
            f.store(self.places[row], self._count_keys_seen(row))
            for offset, name in (8, "bias"), (16, "mask"):
                if getattr(kernel, name):
                    f.store(self.places[row] + offset, self._row_start(name, row))
        for row in f.range(self.rows, (self.rows + 3) & -4):  # `DirectProducts` multiplies these too
            for place in self._vectors(self.queries, row):
                f.store(place, zero)

    def keys_seen(self, row: Value) -> Value:
        return self.f.load(I64, self.places[row])

    def block(self, first_key: Value) -> Block:
        def matrix(name: str, access: Access) -> Matrix:
            batch, group, key, column = self.task.integers(f"{name}_strides")
            start = self.task.pointer(name) + self.batch * batch + self.group * group + first_key * key
            return Matrix(access, start, key, column)

        keys, values = matrix("key", self.kernel.products.key), matrix("value", self.kernel.products.value)
        return Block(keys, values, self.memory["packed_keys"], self.memory["packed_values"])

    def emit_tile(self, block: Block, first_row: Value, first_key: Value) -> None:
        f, products, rows = self.f, self.kernel.products, (self.rows - first_row).minimum(TILE_ROWS)
        keys = (self.keys_seen(first_row + rows - 1) - first_key).minimum(KEY_BLOCK)
        queries, sums = (Rows(whole[first_row], whole.pitch) for whole in (self.queries, self.sums))
        with f.when(keys > 0):
            products.score(self.task, block, keys, rows, queries, self.scores)
            for row in f.range(0, rows):
                self._adjust_scores(self.scores[row], first_row + row, first_key, keys)
            for row in f.range(0, rows):
                f.store(self.bases[row], self._peak(self.scores[row], keys))
            for row in f.range(0, rows, self.lanes):
                self._raise_peaks(row, first_row + row)
            for row in f.range(0, rows):
                self._weigh(row, first_row + row, keys)
            products.blend(self.task, block, keys, rows, self.scores, sums)

    def finish_rows(self) -> None:
        f, target, step = self.f, self.kernel.target, self.task.integer("target_strides", 3)
        for row in f.range(0, self.rows):
            start, total = self._row_start("target", row), f.load(self.vector, self.totals[row]).total()
            inverse = (total.like(1) / total).splat(self.lanes)
            for column in f.range(0, self.value_depth, self.lanes):
                result = f.load(self.vector, self.sums[row] + column * self.size) * inverse
                target.store(target.advance(start, column, step), result, step, self.value_depth - column)

    def _adjust_scores(self, scores: Value, row: Value, first_key: Value, keys: Value) -> None:
        """Adds the bias and the mask, and hides the keys that the query does not see, and the padding."""
        f, bias, mask = self.f, self.kernel.bias, self.kernel.mask

        def load(name: str, access: Access, offset: int, key: Value) -> Value:
            start, step = f.load(POINTER, self.places[row] + offset), self.task.integer(f"{name}_strides", 3)
            return access.load(access.advance(start, first_key + key, step), self.lanes, step, keys - key)

        masked_score = self._number(1)
        for key in f.range(0, keys, self.lanes) if bias or mask else ():
            score = f.load(self.vector, scores + key * self.size)
            score = score + load("bias", bias, 8, key) if bias else score
            score = load("mask", mask, 16, key).equals(0).select(score + masked_score, score) if mask else score
            f.store(scores + key * self.size, score)
        seen = (self.keys_seen(row) - first_key).maximum(0).minimum(keys)
        for key in f.range(seen, (keys + (UNROLL * self.lanes - 1)) & -(UNROLL * self.lanes), self.lanes):
            f.store(scores + key * self.size, f.constant(-math.inf, self.vector))

    def _peak(self, scores: Value, keys: Value) -> Value:
        """It may pass over NaN, which reaches the result through its own weight."""
        peaks = self.f.variable(self.f.constant(-math.inf, self.vector))
        for places in self._unrolled(scores, keys):
            loaded = [self.f.load(self.vector, place) for place in places]
            peaks.value = peaks.value.maximum(functools.reduce(Value.maximum, loaded))
        return peaks.value.fold(Value.maximum)

    def _raise_peaks(self, tile_row: Value, row: Value) -> None:
        f = self.f
        old = f.load(self.vector, self.peaks[row])
        new = old.maximum(f.load(self.vector, self.bases[tile_row]))
        base = new.equals(-math.inf).select(0, new)  # no key has counted yet, and a later one may
        f.store(self.peaks[row], new)
        f.store(self.bases[tile_row], base)
        f.store(self.factors[tile_row], self._weight(old - base))

    def _weigh(self, tile_row: Value, row: Value, keys: Value) -> None:
        f = self.f
        base, factor = (f.load(self.scalar, rows[tile_row]).splat(self.lanes) for rows in (self.bases, self.factors))
        total = f.variable(f.constant(0, self.vector))
        for places in self._unrolled(self.scores[tile_row], keys):
            weights = [self._weight(f.load(self.vector, place) - base) for place in places]
            total.value += functools.reduce(Value.__add__, weights)
            for place, weight in zip(places, weights, strict=True):
                f.store(place, weight)
        f.store(self.totals[row], f.load(self.vector, self.totals[row]).multiply_add(factor, total.value))
        for place in self._vectors(self.sums, row):
            f.store(place, f.load(self.vector, place) * factor)

    def _weight(self, x: Value) -> Value:
        x = (x < LEAST_FLOAT32_EXPONENT).select(-math.inf, x) if self.dtype == FLOAT32 else x
        return emit_formulas(self.f, self.lanes, [exp(leaf(Op.LOAD, 0, self.dtype))], lambda _: x, {})[0]

    def _unrolled(self, scores: Value, keys: Value) -> Iterator[list[Value]]:
        for at in self.f.range(0, keys * self.size, UNROLL * self.vector.nbytes):
            yield [scores + at + number * self.vector.nbytes for number in range(UNROLL)]

    def _vectors(self, rows: Rows, row: Value) -> Iterator[Value]:
        for at in self.f.range(0, rows.pitch, self.vector.nbytes):
            yield rows[row] + at

    def _number(self, index: int) -> Value:
        return self.f.load(self.scalar, self.task.pointer("numbers") + index * self.size).splat(self.lanes)

    def _row_start(self, name: str, row: Value) -> Value:
        (batch, head, position, _), row = self.task.integers(f"{name}_strides"), self.first_row + row
        own_head = self.group * self.group_size + row % self.group_size
        return self.task.pointer(name) + self.batch * batch + own_head * head + row // self.group_size * position

    def _count_keys_seen(self, row: Value) -> Value:
        if not self.kernel.is_causal:
            return self.keys
        place = self.task.pointer("past_lengths") + self.batch * self.task.integer("past_lengths_strides")
        past = self.f.load(I32, place).convert("sext", "i64").maximum(0)
        return (past + (self.first_row + row) // self.group_size + 1).minimum(self.keys)
