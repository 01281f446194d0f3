"""Top-K: the first K elements of each row, in sorted order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import emit_formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, lane_mask, vector_type
from anydml.backends.cpu.codegen.values import I32, Type, Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.core.layout import round_up
from anydml.core.tensor import DType
from anydml.ir.decompositions.scan_sort import coalesced_rows, sort_key
from anydml.ir.expr import Expr, Op, leaf
from anydml.ir.scan_sort import Sort
from anydml.ir.view import View
from anydml.symbolic import larger, smaller

RADIX = 256
MAX_LANES = 16
COUNTS_BYTES = 8 * RADIX * 4  # a histogram for each byte of a key; the memory also serves for ranks
RANKED_VECTORS = 4  # Up to this many vectors for each byte of a key, comparing all pairs beats a radix sort.


@dataclass(frozen=True)
class SortKernel(Kernel):
    """What the sorts share. Their views are the source's bits, the values and the indices."""

    source: Access
    key: Expr
    index_type: DType

    def candidates(self, f: Function, task: Task, start: Value, room: Value) -> "Candidates":
        vector = vector_type(self.key.dtype, f.target.lanes(self.key.dtype))
        return Candidates(task.worker_memory(), start, room, vector, self.source.dtype.itemsize)

    def load_keys(self, row: Value, first: Value, step: Value, count: Value | None) -> Value:
        f = row.function
        lanes = f.target.lanes(self.key.dtype)
        bits = self.source.load(self.source.advance(row, first, step), lanes, step, count)
        return emit_formulas(f, lanes, [self.key], lambda _: bits, {})[0]

    def store_result(self, task: Task, row: Value, results: Sequence[Value], rank: Value, index: Value) -> None:
        f = row.function
        (values, indices), (step, value_step, index_step) = results, task.integers("steps")
        index = index.convert("zext", "i64")
        f.store(values + rank * value_step, f.load(vector_type(self.source.dtype, 0), row + index * step))
        f.store(indices + rank * index_step, index.convert("trunc", vector_type(self.index_type, 0).element))


@dataclass(frozen=True)
class SortRows(SortKernel):
    """Elements that beat the K-th best so far join a list, which is sorted and cut back to K whenever it fills.

    For a small K few get in, and the kernel is limited by reading the row. For a large K all fit, and there is one
    sort. The list is filled in the row's order and its sorts are stable, so that of equal elements the earliest wins.
    """

    def emit_task(self, f: Function, task: Task) -> None:
        lanes = f.target.lanes(self.key.dtype)
        sizes = task.integers("sizes")
        step, length, kept, capacity = map(task.integer, ("steps", "length", "kept", "capacity"))
        span = task.share(math.prod(sizes[1:], start=sizes[0]))
        best = self.candidates(f, task, task.worker_memory() + COUNTS_BYTES, task.integer("room"))
        for _, (row, *results) in walk_grid(f, sizes, task.pointers("views"), task.table("strides", 3), span):
            position = f.variable(0)
            limit = f.variable(f.constant(-1, best.key_type))
            best.count.value = 0
            with f.loop() as rounds:
                worst = limit.value.splat(lanes)
                with f.loop() as filling:
                    first = position.value
                    filling.leave_if((first >= length) | (best.count.value >= capacity))
                    for is_whole in f.either(first + lanes <= length):
                        count = None if is_whole else length - first
                        keys = self.load_keys(row, first, step, count)
                        is_good = keys.compare("ule", "", worst)
                        best.add(keys, first, is_good if count is None else is_good & lane_mask(count, lanes))
                    position.value = first + lanes
                best.sort()
                best.count.value, last = kept, best.key(kept - 1)
                rounds.leave_if((position.value >= length) | last.equals(0))
                limit.value = last - 1
            for number in f.range(0, kept):
                self.store_result(task, row, results, number, best.index(number))


class Candidates:
    """Keys and their indices, double-buffered: each pass of a sort moves them to the spare buffer."""

    def __init__(self, counts: Value, start: Value, room: Value, vector: Type, key_bytes: int) -> None:
        """The buffers lie at `start`, and each has `room` entries. Only the low `key_bytes` of a key differ from 0."""
        self._f = f = start.function
        self._vector = vector
        self._key_bytes = key_bytes
        self.key_type = Type(vector.element)
        self._counts = counts
        self._to_indices = room * self.key_type.nbytes
        self._own = f.variable(start)
        self._spare = f.variable(start + self._to_indices + 4 * room)
        self.count = f.variable(0)

    def _addresses(self, start: Value, number: Value) -> tuple[Value, Value]:
        return start + number * self.key_type.nbytes, start + self._to_indices + number * 4

    def key(self, number: Value, type: Type | None = None) -> Value:
        return self._f.load(type or self.key_type, self._addresses(self._own.value, number)[0])

    def index(self, number: Value) -> Value:
        return self._f.load(I32, self._addresses(self._own.value, number)[1])

    def add(self, keys: Value, first: Value, mask: Value) -> None:
        f = self._f
        lanes = keys.type.lanes
        with f.when(mask.any()):
            indices = first.convert("trunc", "i32").splat(lanes) + f.constant(range(lanes), keys.type.of("i32"))
            for address, vector in zip(
                self._addresses(self._own.value, self.count.value), (keys, indices), strict=True
            ):
                f.store(address, vector.intrinsic("experimental.vector.compress", mask, _undefined(vector)))
            self.count.value += count_lanes(mask)

    def sort(self) -> None:
        for is_short in self._f.either(self.count.value <= RANKED_VECTORS * self._key_bytes * self._vector.lanes):
            if is_short:
                self._sort_by_rank()
            else:
                self._sort_by_digits()

    def _sort_by_rank(self) -> None:
        """A rank sort: an element's position is the number of elements that precede it.

        No branch depends on the data.
        """
        f = self._f
        count = self.count.value
        lanes = self._vector.lanes
        for first in f.range(0, count, lanes):
            keys = self.key(first, self._vector)
            ranks = f.variable(f.constant(0, self._vector))
            end = (first + lanes).minimum(count)
            for start, stop, comparison in (0, first, "ule"), (first, end, "ult"), (end, count, "ult"):
                for number in f.range(start, stop):
                    other = self.key(number).splat(lanes)
                    is_before = other.compare(comparison, "", keys)
                    if start is first:
                        is_before |= other.equals(keys) & ~lane_mask(number - first + 1, lanes)
                    ranks.value = is_before.select(ranks.value + 1, ranks.value)
            f.store(self._counts + 4 * first, ranks.value.convert("trunc", "i32"))
        for number in f.range(0, count):
            self._move(number, self.key(number), f.load(I32, self._counts + 4 * number))
        self._swap_buffers()

    def _sort_by_digits(self) -> None:
        """An LSD radix sort, which skips any byte that all keys share."""
        f = self._f
        count = self.count.value
        for offset in f.range(0, 4 * RADIX * self._key_bytes, 64):
            f.store(self._counts + offset, f.constant(0, Type("i32", 16)))
        for number in f.range(0, count):
            key = self.key(number)
            for byte in map(f.constant, range(self._key_bytes)):
                self._post_increment(key, byte)
        for byte in f.range(0, self._key_bytes):
            shared = f.load(I32, self._counter(self.key(f.constant(0)), byte))
            with f.when(shared.convert("zext", "i64") < count):
                self._exclusive_prefix_sum(self._counts + byte * (4 * RADIX))
                for number in f.range(0, count):
                    key = self.key(number)
                    self._move(number, key, self._post_increment(key, byte))
                self._swap_buffers()

    def _counter(self, key: Value, byte: Value) -> Value:
        return self._counts + byte * (4 * RADIX) + ((key.convert("zext", "i64") >> 8 * byte) & (RADIX - 1)) * 4

    def _post_increment(self, key: Value, byte: Value) -> Value:
        """Counts the key's digit in the histogram, and returns the count from before."""
        before = self._f.load(I32, counter := self._counter(key, byte))
        self._f.store(counter, before + 1)
        return before

    def _exclusive_prefix_sum(self, counts: Value) -> None:
        total = self._f.variable(self._f.constant(0, I32))
        for offset in self._f.range(0, 4 * RADIX, 4):
            own = self._f.load(I32, counts + offset)
            self._f.store(counts + offset, total.value)
            total.value += own

    def _move(self, number: Value, key: Value, position: Value) -> None:
        entry: Sequence[Value] = key, self.index(number)
        for address, value in zip(
            self._addresses(self._spare.value, position.convert("zext", "i64")), entry, strict=True
        ):
            self._f.store(address, value)

    def _swap_buffers(self) -> None:
        self._own.value, self._spare.value = self._spare.value, self._own.value


def count_lanes(mask: Value) -> Value:
    """How many lanes are true."""
    bits = Type(f"i{mask.type.lanes}")
    return mask.function.emit(bits, f"bitcast {mask} to {bits}").convert("zext", "i64").intrinsic("ctpop")


def candidate_bytes(key_type: DType) -> int:
    """What one entry takes in the two buffers of `Candidates`."""
    return 2 * (key_type.itemsize + 4)


def _undefined(like: Value) -> Value:
    return Value(like.function, "undef", like.type)


def row_arguments(sort: Sort) -> tuple[View, dict[str, Argument | Sequence[Argument]]]:
    """The source's bits with its outer axes coalesced, and the arguments that every `SortKernel` takes."""
    views = coalesced_rows([sort.source.as_bits(), sort.values, sort.indices])
    *sizes, length = views[0].sizes
    return views[0], {
        "views": views,
        "sizes": sizes,
        "strides": [stride for view in views for stride in byte_strides(view, range(len(sizes)))],
        "steps": [byte_strides(view, [-1])[0] for view in views],
        "length": length,
        "kept": sort.values.sizes[-1],
    }


def launch_sort(sort: Sort, threads: int) -> Launch:
    source, arguments = row_arguments(sort)
    *sizes, length = source.sizes
    kept = sort.values.sizes[-1]
    key = sort_key(leaf(Op.LOAD, 0, source.dtype), sort)
    capacity = 2 * kept if 3 * kept < length else length
    capacity = larger(capacity, MAX_LANES)
    room = round_up(capacity + 2 * MAX_LANES, MAX_LANES)  # whole vectors are stored, whatever they hold
    nanoseconds = math.prod(sizes) * (0.2 * length + 10 * smaller(length, 8 * capacity))
    tasks, share = split_work(math.prod(sizes), nanoseconds, threads)
    return Launch(
        SortRows(Access.in_loop(source), key, sort.indices.dtype),
        {**arguments, "capacity": capacity, "room": room, "share": share},
        reads=sort.reads,
        outputs=sort.writes,
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=COUNTS_BYTES + room * candidate_bytes(key.dtype),
        summary=sort,
    )
