"""Attention's two matrix products, for a tile of queries and a block of keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, prefetch, vector_type
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import POINTER, Number, Type, Value
from anydml.backends.cpu.launch import Task
from anydml.backends.cpu.products.microkernel import multiply
from anydml.ir.expr import compute_type

KEY_BLOCK = 256
ROWS_AHEAD = 16  # of keys or values, which are prefetched


@dataclass(frozen=True)
class Rows:
    """Rows in the worker's memory, in the compute type. They are padded to whole vectors or panels."""

    start: Value
    pitch: Number  # bytes

    def __getitem__(self, row: Value) -> Value:
        return self.start + row * self.pitch


@dataclass(frozen=True)
class Block:
    """Keys and their values, where the caller has them."""

    keys: Matrix
    values: Matrix
    packed_keys: Value
    packed_values: Value


@dataclass(frozen=True)
class Products:
    key: Access
    value: Access
    value_vectors: int  # of each row's sums, that are worked on together

    def prepare(self, task: Task, block: Block, keys: Value) -> None:
        """Once for each block."""

    def score(self, task: Task, block: Block, keys: Value, rows: Value, queries: Rows, scores: Rows) -> None:
        """scores = queries @ transposed keys. Those past the last key may become anything."""
        raise NotImplementedError

    def blend(self, task: Task, block: Block, keys: Value, rows: Value, weights: Rows, sums: Rows) -> None:
        """sums += weights @ values."""
        raise NotImplementedError

    def _vector(self, f: Function) -> Type:
        return vector_type(compute_type(self.key.dtype), f.target.lanes(self.key.dtype))


@dataclass(frozen=True)
class PackedProducts(Products):
    """For many queries: each block is packed, and goes through the micro-kernel. Limited by multiply-adds."""

    key_vectors: int

    def prepare(self, task: Task, block: Block, keys: Value) -> None:
        f, (depth, value_depth, _, padded_value_depth) = keys.function, task.integers("depths")
        vector, source = self._vector(f), block.keys
        lanes, size, width = vector.lanes, vector.bits // 8, self.key_vectors * vector.lanes
        lead = ROWS_AHEAD * f.as_value(source.row_stride)
        for first in f.range(0, keys, width):
            some = replace(source, start=source.start + first * source.row_stride, prefetch_lead=lead)
            panel = Matrix(Access(compute_type(self.key.dtype)), block.packed_keys + first * depth * size, width * size)
            copy_transposed(some, panel, (keys - first).minimum(width), depth, lanes)
        source, width = block.values, self.value_vectors * lanes
        for key in f.range(0, keys):
            for first in f.range(0, padded_value_depth, width):
                line = block.packed_values + (first * KEY_BLOCK + key * width) * size
                for column in range(0, width, lanes):
                    place, left = source.place(key, first + column), value_depth - first - column
                    prefetch(source.place(key + ROWS_AHEAD, first + column))
                    f.store(line + column * size, self.value.load(place, lanes, source.column_stride, left))

    def score(self, task: Task, block: Block, keys: Value, rows: Value, queries: Rows, scores: Rows) -> None:
        f, depth, code, zeros = keys.function, task.integer("depths"), task.pointer("code"), task.pointer("zeros")
        vector, (sources, targets) = self._vector(f), _list_rows(task, rows, queries, scores)
        for at in f.range(0, keys * (vector.bits // 8), self.key_vectors * vector.nbytes):
            multiply(code, sources, targets, rows, block.packed_keys + at * depth, zeros, depth, at, vector.nbytes)

    def blend(self, task: Task, block: Block, keys: Value, rows: Value, weights: Rows, sums: Rows) -> None:
        f, code = keys.function, task.pointer("code", 1)
        vector, (sources, targets) = self._vector(f), _list_rows(task, rows, weights, sums)
        for at in f.range(0, sums.pitch, self.value_vectors * vector.nbytes):
            panel = block.packed_values + at * KEY_BLOCK
            multiply(code, sources, targets, rows, panel, Value(f, "null", POINTER), keys, at, vector.nbytes)


def _list_rows(task: Task, count: Value, sources: Rows, targets: Rows) -> tuple[Value, Value]:
    """The tables of addresses that the micro-kernel takes. They open the worker's memory."""
    f, table = count.function, task.worker_memory()
    for row in f.range(0, count):
        f.store(table + 8 * row, sources[row])
        f.store(table + 8 * (count + row), targets[row])
    return table, table + 8 * count


@dataclass(frozen=True)
class DirectProducts(Products):
    """For a few queries, as in decoding: keys and values are used where they lie. Limited by memory traffic."""

    height: int  # rows that share each load. The last may be padding
    is_whole: bool  # no vector reaches past the end of a key or a value

    def score(self, task: Task, block: Block, keys: Value, rows: Value, queries: Rows, scores: Rows) -> None:
        f, depth, vector = keys.function, task.integer("depths"), self._vector(keys.function)
        count, size = vector.lanes // self.height, vector.bits // 8
        for first in f.range(0, keys, count):
            listed = [(first + number).minimum(keys - 1) for number in range(count)]
            for row in f.range(0, rows, self.height):
                sums = [[f.variable(f.constant(0, vector)) for _ in listed] for _ in range(self.height)]
                for column in f.range(0, depth, vector.lanes):
                    loaded = [self._load(block.keys, key, column, depth, vector.lanes) for key in listed]
                    for number, own in enumerate(sums):
                        query = f.load(vector, queries[row + number] + column * size)
                        for total, key in zip(own, loaded, strict=True):
                            total.value = query.multiply_add(key, total.value)
                totals = _totals([total.value for own in sums for total in own])
                for number in range(self.height):
                    own_lanes = range(number * count, (number + 1) * count)
                    f.store(scores[row + number] + first * size, totals.shuffle(own_lanes))

    def blend(self, task: Task, block: Block, keys: Value, rows: Value, weights: Rows, sums: Rows) -> None:
        f, depth, vector = keys.function, task.integer("depths", 1), self._vector(keys.function)
        lanes, size = vector.lanes, vector.bits // 8
        for row, first, some_keys in self._tiles(rows, depth, keys, self.value_vectors * lanes):
            columns = [first + number * lanes for number in range(self.value_vectors)]
            parts = [[f.variable(f.constant(0, vector)) for _ in columns] for _ in range(self.height)]
            for key in some_keys:
                loaded = [self._load(block.values, key, column, depth, lanes) for column in columns]
                for number, own in enumerate(parts):
                    weight = f.load(Type(vector.element), weights[row + number] + key * size).splat(lanes)
                    for part, value in zip(own, loaded, strict=True):
                        part.value = weight.multiply_add(value, part.value)
            for number, own in enumerate(parts):
                for part, column in zip(own, columns, strict=True):
                    place = sums[row + number] + column * size
                    f.store(place, f.load(vector, place) + part.value)

    def _tiles(
        self, rows: Value, depth: Value, keys: Value, width: int
    ) -> Iterator[tuple[Value, Value, Iterator[Value]]]:
        """A few values at a time, so that memory is read nearly in order."""
        f = keys.function
        for key in f.range(0, keys, ROWS_AHEAD):
            for row in f.range(0, rows, self.height):
                for column in f.range(0, depth, width):
                    yield row, column, f.range(key, (key + ROWS_AHEAD).minimum(keys))

    def _load(self, matrix: Matrix, row: Value, column: Value, depth: Value, lanes: int) -> Value:
        place = matrix.place(row, column)
        prefetch(place + ROWS_AHEAD * matrix.row_stride)
        return matrix.access.load(place, lanes, matrix.column_stride, None if self.is_whole else depth - column)


def _totals(vectors: Sequence[Value]) -> Value:
    """Of as many vectors as each has lanes: lane i is the sum of vector i, added pairwise."""
    lanes, size = len(vectors), 1
    while size < lanes:
        low = [lane - size + lanes if lane & size else lane for lane in range(lanes)]
        high = [lane + lanes if lane & size else lane + size for lane in range(lanes)]
        vectors = [a.shuffle(low, b) + a.shuffle(high, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
        size *= 2
    return vectors[0]
