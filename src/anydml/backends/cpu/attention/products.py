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
ROWS_AHEAD = 16  # keys and values are prefetched this many rows ahead


@dataclass(frozen=True)
class WorkerRows:
    """Rows in the worker's memory, in the compute type. They are padded to whole vectors or panels."""

    start: Value
    pitch: Number  # bytes

    def __getitem__(self, row: Value) -> Value:
        return self.start + row * self.pitch


@dataclass(frozen=True)
class KeyBlock:
    """A block of keys and their values in the caller's tensors, and the memory into which they may be packed."""

    keys: Matrix
    values: Matrix
    packed_keys: Value
    packed_values: Value


@dataclass(frozen=True)
class AttentionProducts:
    key: Access
    value: Access
    value_vectors: int  # how many vectors of a row's sums are worked on together

    def prepare(self, task: Task, block: KeyBlock, keys: Value) -> None:
        """Is called once for each block, before the products."""

    def score(
        self, task: Task, block: KeyBlock, keys: Value, rows: Value, queries: WorkerRows, scores: WorkerRows
    ) -> None:
        """scores = queries @ transposed keys. Scores past the last key are left undefined."""
        raise NotImplementedError

    def add_weighted_values(
        self, task: Task, block: KeyBlock, keys: Value, rows: Value, weights: WorkerRows, sums: WorkerRows
    ) -> None:
        """sums += weights @ values."""
        raise NotImplementedError

    def _vector(self, f: Function) -> Type:
        return vector_type(compute_type(self.key.dtype), f.target.lanes(self.key.dtype))


@dataclass(frozen=True)
class PackedProducts(AttentionProducts):
    """For many queries: each block is packed, and goes through the micro-kernel. Limited by multiply-adds."""

    key_vectors: int

    def prepare(self, task: Task, block: KeyBlock, keys: Value) -> None:
        f = keys.function
        head_size, value_head_size, _, padded_value_head_size = task.integers("head_sizes")
        vector = self._vector(f)
        source = block.keys
        lanes = vector.lanes
        size = vector.bits // 8
        width = self.key_vectors * vector.lanes
        lead = ROWS_AHEAD * f.as_value(source.row_stride)
        for first in f.range(0, keys, width):
            source_panel = replace(source, start=source.start + first * source.row_stride, prefetch_lead=lead)
            panel = Matrix(
                Access(compute_type(self.key.dtype)), block.packed_keys + first * head_size * size, width * size
            )
            copy_transposed(source_panel, panel, (keys - first).minimum(width), head_size, lanes)
        source = block.values
        width = self.value_vectors * lanes
        for key in f.range(0, keys):
            for first in f.range(0, padded_value_head_size, width):
                panel_row = block.packed_values + (first * KEY_BLOCK + key * width) * size
                for column in range(0, width, lanes):
                    address = source.address(key, first + column)
                    left = value_head_size - first - column
                    prefetch(source.address(key + ROWS_AHEAD, first + column))
                    f.store(panel_row + column * size, self.value.load(address, lanes, source.column_stride, left))

    def score(
        self, task: Task, block: KeyBlock, keys: Value, rows: Value, queries: WorkerRows, scores: WorkerRows
    ) -> None:
        f = keys.function
        head_size = task.integer("head_sizes")
        code = task.pointer("code")
        zeros = task.pointer("zeros")
        vector = self._vector(f)
        sources, targets = _list_rows(task, rows, queries, scores)
        for at in f.range(0, keys * (vector.bits // 8), self.key_vectors * vector.nbytes):
            panel = block.packed_keys + at * head_size
            multiply(
                code,
                sources,
                targets,
                count=rows,
                panel=panel,
                bias=zeros,
                k_size=head_size,
                offset=at,
                vector_stride=vector.nbytes,
            )

    def add_weighted_values(
        self, task: Task, block: KeyBlock, keys: Value, rows: Value, weights: WorkerRows, sums: WorkerRows
    ) -> None:
        f = keys.function
        code = task.pointer("code", 1)
        vector = self._vector(f)
        sources, targets = _list_rows(task, rows, weights, sums)
        for at in f.range(0, sums.pitch, self.value_vectors * vector.nbytes):
            panel = block.packed_values + at * KEY_BLOCK
            no_bias = Value(f, "null", POINTER)
            multiply(
                code,
                sources,
                targets,
                count=rows,
                panel=panel,
                bias=no_bias,
                k_size=keys,
                offset=at,
                vector_stride=vector.nbytes,
            )


def _list_rows(task: Task, count: Value, sources: WorkerRows, targets: WorkerRows) -> tuple[Value, Value]:
    """Fills the tables of addresses that the micro-kernel takes, at the start of the worker's memory."""
    f = count.function
    table = task.worker_memory()
    for row in f.range(0, count):
        f.store(table + 8 * row, sources[row])
        f.store(table + 8 * (count + row), targets[row])
    return table, table + 8 * count


@dataclass(frozen=True)
class DirectProducts(AttentionProducts):
    """For a few queries, as in decoding: keys and values are used where they lie. Limited by memory traffic."""

    height: int  # how many rows share each load. The last rows may be padding
    is_whole: bool  # no vector reaches past the end of a key or a value

    def score(
        self, task: Task, block: KeyBlock, keys: Value, rows: Value, queries: WorkerRows, scores: WorkerRows
    ) -> None:
        f = keys.function
        head_size = task.integer("head_sizes")
        vector = self._vector(keys.function)
        count = vector.lanes // self.height
        size = vector.bits // 8
        for first in f.range(0, keys, count):
            listed = [(first + number).minimum(keys - 1) for number in range(count)]
            for row in f.range(0, rows, self.height):
                sums = [[f.variable(f.constant(0, vector)) for _ in listed] for _ in range(self.height)]
                for column in f.range(0, head_size, vector.lanes):
                    loaded = [self._load(block.keys, key, column, head_size, vector.lanes) for key in listed]
                    for number, row_sums in enumerate(sums):
                        query = f.load(vector, queries[row + number] + column * size)
                        for total, key in zip(row_sums, loaded, strict=True):
                            total.value = query.multiply_add(key, total.value)
                totals = _horizontal_sums([total.value for row_sums in sums for total in row_sums])
                for number in range(self.height):
                    own_lanes = range(number * count, (number + 1) * count)
                    f.store(scores[row + number] + first * size, totals.shuffle(own_lanes))

    def add_weighted_values(
        self, task: Task, block: KeyBlock, keys: Value, rows: Value, weights: WorkerRows, sums: WorkerRows
    ) -> None:
        f = keys.function
        head_size = task.integer("head_sizes", 1)
        vector = self._vector(keys.function)
        lanes = vector.lanes
        size = vector.bits // 8
        for row, first, some_keys in self._tiles(rows, head_size, keys, self.value_vectors * lanes):
            columns = [first + number * lanes for number in range(self.value_vectors)]
            partial_sums = [[f.variable(f.constant(0, vector)) for _ in columns] for _ in range(self.height)]
            for key in some_keys:
                loaded = [self._load(block.values, key, column, head_size, lanes) for column in columns]
                for number, row_sums in enumerate(partial_sums):
                    weight = f.load(Type(vector.element), weights[row + number] + key * size).splat(lanes)
                    for partial_sum, value in zip(row_sums, loaded, strict=True):
                        partial_sum.value = weight.multiply_add(value, partial_sum.value)
            for number, row_sums in enumerate(partial_sums):
                for partial_sum, column in zip(row_sums, columns, strict=True):
                    address = sums[row + number] + column * size
                    f.store(address, f.load(vector, address) + partial_sum.value)

    def _tiles(
        self, rows: Value, head_size: Value, keys: Value, width: int
    ) -> Iterator[tuple[Value, Value, Iterator[Value]]]:
        """Takes a few rows of values at a time, so that memory is read nearly in order."""
        f = keys.function
        for key in f.range(0, keys, ROWS_AHEAD):
            for row in f.range(0, rows, self.height):
                for column in f.range(0, head_size, width):
                    yield row, column, f.range(key, (key + ROWS_AHEAD).minimum(keys))

    def _load(self, matrix: Matrix, row: Value, column: Value, head_size: Value, lanes: int) -> Value:
        address = matrix.address(row, column)
        prefetch(address + ROWS_AHEAD * matrix.row_stride)
        return matrix.access.load(address, lanes, matrix.column_stride, None if self.is_whole else head_size - column)


def _horizontal_sums(vectors: Sequence[Value]) -> Value:
    """Lane i of the result is the sum of vector i, added pairwise. There must be as many vectors as lanes."""
    lanes = len(vectors)
    size = 1
    while size < lanes:
        low = [lane - size + lanes if lane & size else lane for lane in range(lanes)]
        high = [lane + lanes if lane & size else lane + size for lane in range(lanes)]
        vectors = [a.shuffle(low, b) + a.shuffle(high, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
        size *= 2
    return vectors[0]
