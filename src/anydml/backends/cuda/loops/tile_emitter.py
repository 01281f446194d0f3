"""A loop's formulas on one tile: its loads, counters, gathers, iterations and stores.

A value has length 1 on a side of the tile along which it does not vary. Lanes past the end of a side hold undefined
values, so whatever varies along that side is masked before it reaches memory or sets an iteration count.
"""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from anydml.backends.cuda.codegen.builder import INT32_INDEX_LIMIT, Builder, type_name
from anydml.backends.cuda.codegen.division import LARGEST_SMALL_SIZE, Divisors, divide_program, is_worth_a_constant
from anydml.backends.cuda.codegen.formulas import emit_formulas, power_or_square
from anydml.backends.cuda.codegen.indexing import (
    alignment,
    every,
    merged,
    merged_offset,
    offset_by_reciprocals,
    total,
    vector_along,
)
from anydml.backends.cuda.loops.tiling import LoopTiling, vector_length
from anydml.backends.cuda.target import WARP
from anydml.core.layout import ceil_div
from anydml.ir.expr import NUMBERS, READS, REDUCTIONS, Expr, Op, evaluate, is_integer, walk
from anydml.ir.iteration import IterationBody, is_iteration_counter
from anydml.ir.loop import Loop, Store
from anydml.ir.view import View
from anydml.symbolic import as_int, larger, smaller

INTERLEAVED_STORES = (2, 4)  # the numbers of stores that can become one

Indices: TypeAlias = Sequence[str | None]  # along each side of the tile


def stored_values(stores: Sequence[Store]) -> list[Expr]:
    return [part for store in stores for part in (store.value.args if store.value.op == Op.SCATTER else [store.value])]


def changes_along_lanes(loop: Loop, *roots: Expr) -> bool:
    return any(loop.loads[node.index].strides[-1] for node in walk(roots) if node.op in READS)


def iterates(loop: Loop) -> bool:
    return any(node.op == Op.ITERATE for node in walk(loop.values))


def slow_paths(loop: Loop) -> list[str]:
    views = [view for view in loop.reads + loop.writes if not view.is_counter and view not in loop.indirect_views]
    is_scattered = any(view.distinct == view.count > 1 and 1 not in view.strides for view in views)
    return ["one element at a time, since no axis of a tensor is contiguous"] if is_scattered else []


class TileEmitter:
    def __init__(self, k: Builder, loop: Loop, tiling: LoopTiling, program: str) -> None:
        self._k, self._loop, self._sides = k, loop, tiling.sides
        self._sources = {view: k.input(view) for view in loop.loads if not view.is_counter}
        self._targets = {store: k.output(store.view) for store in loop.stores}
        self._inside: set[str | None] = {None}  # the indices that need no mask
        inner = tiling.sides[1]
        self._max_vectors = self._find_max_vectors(tiling)
        self._displacements: list[tuple[int, str]] = []
        self._bounds: dict[int, str] = {}  # for each side
        # Division by a run-time number is too slow to do for each element.
        is_odd = len(inner.axes) > 1 and (inner.max_vector == 1 or loop.sizes[-1] % vector_length(loop))
        self._divisors = Divisors(k) if loop.indirect_views or is_odd else None
        self._is_whole = (
            tiling.reduced_side is not None and tiling.sides[tiling.reduced_side].iterations == tiling.chunks == 1
        )
        self._index_parameters = {node: self._index_parameter(node) for node in _index_parameters(loop)}
        self._varying_sides = self._find_varying_sides(tiling.reduced_side)
        # Consecutive programs take the same chunk of neighbouring groups, so they work close together in memory.
        fastest = 0 if tiling.reduced_side == 1 else 1
        self._positions = ["0", program]
        if self._sides[0].axes and self._divisors:
            slow, fast = divide_program(k, program, self._sides[fastest].programs)
            self._positions = [slow, fast] if fastest else [fast, slow]
        elif self._sides[0].axes:
            count = k.count(self._sides[fastest].programs)
            self._positions = [
                k.let("position", f"{program} {'%' if side == fastest else '//'} {count}") for side in (0, 1)
            ]

    def _find_max_vectors(self, tiling: LoopTiling) -> tuple[int, int]:
        """For each side, the longest vector that can lie along it. The code need know no other factor of a size."""
        outer, inner = self._sides
        longest = self._k.vector_within(ceil_div(outer.length * inner.length, tiling.warps * WARP))
        views = [view for view in self._loop.reads + self._loop.writes if not view.is_counter]
        is_transposed = any(self._sides_of(view) == {0, 1} and view.strides[outer.axes[-1]] == 1 for view in views)
        return longest if is_transposed else 1, smaller(longest, inner.max_vector or longest)

    def _index_parameter(self, node: Expr) -> str:
        """Triton must know the factors of an offset or a bound to use vectors."""
        number = as_int(node.value)
        is_constant = iterates(self._loop) and is_worth_a_constant(number)
        value = str(number) if is_constant else self._k.integer(number, larger(*self._max_vectors))
        return self._k.let("parameter", f"tl.cast({value}, {type_name(node.dtype)})")

    def _find_varying_sides(self, reduced_side: int | None) -> dict[Expr, set[int]]:
        """For each node, the sides along which it varies."""

        def rule(node: Expr, args: list[set[int]]) -> set[int]:
            if node.op == Op.RESULT or (node.op == Op.CARRIED and not is_iteration_counter(node)):
                return {0, 1}
            if node.op in REDUCTIONS:
                return {0, 1} - {reduced_side}
            return set().union(*args, self._sides_of(self._loop.loads[node.index]) if node.op in READS else ())

        found: dict[Expr, set[int]] = {}
        evaluate(self._loop.values, rule, found)
        return found

    def _sides_of(self, view: View) -> set[int]:
        return {number for number, side in enumerate(self._sides) if any(view.strides[axis] for axis in side.axes)}

    def _shape(self, varying: Collection[int] = (0, 1)) -> list[int]:
        return [side.length if number in varying else 1 for number, side in enumerate(self._sides)]

    def _index(self, side: int, tile: str) -> str:
        length = self._sides[side].length
        vector = self._sides[side].max_vector
        index = f"{tile} * {length} + {self._k.lanes(length, side)}"
        if vector and vector < length:
            index = f"tl.max_contiguous(tl.multiple_of({index}, [1, {vector}]), [1, {vector}])"
        return self._k.let("index", index)

    def _mask(self, varying: Collection[int], indices: Indices) -> str | None:
        sides = [side for side in sorted(varying) if indices[side] not in self._inside]
        return every(*(f"{indices[side]} < {self._bound(side)}" for side in sides))

    def _bound(self, side: int) -> str:
        if side not in self._bounds:
            self._bounds[side] = self._k.stride(self._sides[side].size, self._max_vectors[side])
        return self._bounds[side]

    def _offset(self, view: View, indices: Indices, varying: Collection[int] = ()) -> str:
        k = self._k
        parts = {number: merged(view, side.axes) for number, side in enumerate(self._sides) if side.axes}
        aligned = k.vector_within(*(alignment(k, part) for part in parts.values()))
        if view.strides[-1] not in INTERLEAVED_STORES:
            aligned = smaller(aligned, larger(*self._max_vectors))

        def as_stride(stride: int) -> str:
            return str(stride) if self._divisors and is_worth_a_constant(stride) else k.integer(stride, aligned)

        offsets = []
        for side, part in parts.items():
            if index := indices[side]:
                segment = smaller(self._max_vectors[side], vector_along(k, part))
                if self._divisors:
                    offsets.append(offset_by_reciprocals(self._divisors, part, index, segment, as_stride))
                else:
                    offsets.append(merged_offset(part, index, functools.partial(k.integer, vector=segment), as_stride))
        return total(f"tl.zeros({self._shape(varying)}, tl.int32)", *offsets)

    def _locate(self, pointer: str, view: View, indices: Indices) -> tuple[str, str | None]:
        """The addresses and their mask."""
        varying = self._sides_of(view)
        if spread := self._is_whole and all(indices):
            # The addresses are broadcast to the whole tile, or parameters loaded once for several groups would pass
            # through shared memory. With the sides added separately, a thread reaches all its elements from one
            # register.
            outer = self._offset(view, [indices[0], None])
            inner = self._offset(view, [None, indices[1]], (0, 1))
            address = f"{pointer} + ({outer}) + ({inner})"
        else:
            address = f"{pointer} + ({self._offset(view, indices)})"
        return self._with_layout_hint(address, view, (0, 1) if spread else varying), self._mask(varying, indices)

    def _locate_indirect(
        self, pointer: str, view: View, node: Expr, indices: Indices, displacement: str, condition: str
    ) -> tuple[str, str | None]:
        """The addresses and mask of a gather or scatter. Each offset is added to the pointer separately, in 64 bits."""
        varying = self._varying_sides[node] | self._sides_of(view)
        (move, guard) = node.args[-2:]
        address = f"{pointer} + ({self._offset(view, indices, varying)})"
        if move in self._index_parameters and self._max_vectors == (1, 1):
            address += f" + {self._near_displacement(as_int(move.value), displacement)}"
        elif move.op != Op.CONSTANT or move.value:
            address += f" + {displacement}"
        mask = every(self._mask(varying, indices), None if _always_holds(guard) else condition)
        return self._with_layout_hint(address, view, varying, move), mask

    def _near_displacement(self, value: int, name: str) -> str:
        """Writes a window's tap as its neighbour plus a constant, which a load adds at no cost."""
        for earlier, earlier_name in self._displacements:
            if abs(value - earlier) <= LARGEST_SMALL_SIZE:
                return f"{earlier_name} + {value - earlier}"
        self._displacements.append((value, name))
        return name

    def _with_layout_hint(self, address: str, view: View, varying: Collection[int], move: Expr | None = None) -> str:
        """Tells Triton along which side to lay out the threads, where it sees no contiguous segment to go by.

        Version 3.6 would pick the outer side. A claim of 2 contiguous, unaligned elements decides it, and permits no
        vector access.
        """
        if 1 in self._shape(varying):
            return address
        is_irregular = move is not None and changes_along_lanes(self._loop, move)
        is_transposed = view.strides[self._sides[0].axes[-1]] == 1 and abs(view.strides[-1]) > 1 and not is_irregular
        number = 0 if is_transposed else 1
        side = self._sides[number]
        own = merged(view, side.axes)
        is_contiguous = own.strides[-1] == 1 and self._max_vectors[number] > 1 and vector_along(self._k, own) > 1
        if is_contiguous and not is_irregular and (move is None or len(side.axes) == 1 or view.sizes[-1] % 2 == 0):
            return address
        return f"tl.max_contiguous(tl.multiple_of({address}, [1, 1]), {[2, 1] if is_transposed else [1, 2]})"

    def _is_fetched(self, node: Expr) -> bool:
        return node.op == Op.LOAD and not self._loop.loads[node.index].is_counter

    def _fetch(self, load: Expr, indices: Indices) -> str:
        """Loads in the stored type, which takes the fewest registers."""
        view = self._loop.loads[load.index]
        address, mask = self._locate(self._sources[view], view, indices)
        return self._k.let("loaded", f"tl.load({address}, {mask})")

    def _widened(self, load: Expr, fetched: str) -> str:
        return self._k.let("loaded", f"{fetched}.to({type_name(load.dtype)})")

    def _read(self, indices: Indices, node: Expr, *indirection: str) -> str:
        k = self._k
        view = self._loop.loads[node.index]
        if view.is_counter:
            position = total(self._offset(view, indices), k.integer(view.offset))
            return k.let("counter", f"({position}).to({type_name(node.dtype)})")
        if node.op == Op.LOAD:
            return self._widened(node, self._fetch(node, indices))
        address, mask = self._locate_indirect(self._sources[view], view, node, indices, *indirection)
        other = "" if _always_holds(node.args[1]) else ", other=0"
        return self._widened(node, k.let("gathered", f"tl.load({address}, {mask}{other})"))

    def _repeat(
        self, indices: Indices, node: Expr, count: str, initial: list[str], step: IterationBody[str]
    ) -> list[str]:
        """The whole tile iterates as often as its busiest lane.

        The counter stays a scalar, so that loads stay simple.
        """
        k = self._k
        iterations = node.args[0]
        shape = self._shape()
        if iterations.op not in NUMBERS:
            varying = self._varying_sides[iterations]
            wide = "tl.int32" if node.dtype.itemsize < 4 or node.dtype == "i4" else "tl.int64"
            count = k.let("count", f"{count}.to({wide}) + tl.zeros({self._shape(varying)}, {wide})")
            mask = self._mask(varying, indices)
            count = k.let("count", f"tl.max(tl.where({mask}, {count}, 0))" if mask else f"tl.max({count})")
        carried = [k.let("carried", f"tl.broadcast_to({value}, {shape})") for value in initial[1:]]
        with k.block(f"for {(iteration := k.name('iteration'))} in range({count})"):
            _, *updates = step([k.let("iteration", f"tl.cast({iteration}, {type_name(node.dtype)})"), *carried])
            spread = [k.let("update", f"tl.broadcast_to({update}, {shape})") for update in updates]
            for name, update in zip(carried, spread, strict=True):
                k.line(f"{name} = {update}")
        return [count, *carried]

    def _compute(self, roots: Sequence[Expr], indices: Indices, known: dict[Expr, str]) -> list[str]:
        read = functools.partial(self._read, indices)
        repeat = functools.partial(self._repeat, indices)
        known |= self._index_parameters
        exponents = [node.args[1] for node in walk(roots) if node.op == Op.POWER]
        are_single = all(y.op == Op.LOAD and not self._varying_sides[y] for y in exponents)
        return emit_formulas(self._k, roots, read, known, {Op.POWER: power_or_square} if are_single else None, repeat)

    def _emit_stores(self, stores: Sequence[Store], indices: Indices, known: dict[Expr, str], shift: str = "0") -> None:
        """Stores each value before computing the next. Triton 3.6 can fail on a store that follows the value's uses."""
        values = stored_values(stores)
        if len(stores) > 1:  # A store may overwrite what is read, so all reads come first.
            reads = [node for node in walk(values) if node.op in READS]
            self._compute(values if iterates(self._loop) else reads, indices, known)
        for store, *others in interleaved(stores):
            self._compute(stored_values([store, *others]), indices, known)
            if others:
                self._store_interleaved(store, [known[each.value] for each in (store, *others)], indices, shift)
                continue
            value, *indirection = (known[part] for part in stored_values([store]))
            if indirection:
                address, mask = self._locate_indirect(
                    self._targets[store], store.view, store.value, indices, *indirection
                )
            else:
                address, mask = self._locate(self._targets[store], store.view, indices)
            self._k.store(total(address, shift), value, mask)

    def _store_interleaved(self, first: Store, values: Sequence[str], indices: Indices, shift: str) -> None:
        """Makes interleaved stores one vector store, on a third side.

        Each alone would write a part of every cache line.
        """
        k = self._k
        varying = self._sides_of(first.view)
        values = [f"tl.broadcast_to({value}, {self._shape(varying)})" for value in values]
        count = len(values)
        while half := len(values) // 2:
            values = [k.let("joined", f"tl.join({a}, {b})") for a, b in zip(values[:half], values[half:], strict=True)]
        offset = total(self._offset(first.view, indices), shift)
        address = f"{self._targets[first]} + (({offset})[:, :, None] + tl.arange(0, {count})[None, None, :])"
        mask = self._mask(varying, indices)
        k.store(address, f"tl.reshape({values[0]}, {[*self._shape(varying), count]})", mask and f"({mask})[:, :, None]")


def interleaved(stores: Sequence[Store]) -> Iterator[Sequence[Store]]:
    """Batches the stores. A batch of several writes consecutive elements between them."""
    while stores:
        first = stores[0].view
        batch = stores[: first.strides[-1] if first.strides[-1] in INTERLEAVED_STORES else 1]
        are_neighbours = len(batch) == first.strides[-1] and all(
            store.view == replace(first, offset=first.offset + n) and store.value.op != Op.SCATTER
            for n, store in enumerate(batch)
        )
        yield (batch := batch if are_neighbours else batch[:1])
        stores = stores[len(batch) :]


def _index_parameters(loop: Loop) -> list[Expr]:
    """The parameters in the displacements and conditions of gathers and scatters.

    Those that clamp or wrap an index are left out, since no vector runs along such an index.
    """
    parts = [part for node in walk(loop.values) if node.op in (Op.GATHER, Op.SCATTER) for part in node.args[-2:]]
    nodes = walk(parts, stop=lambda node: node.op in (Op.MINIMUM, Op.MAXIMUM, Op.WHERE))
    parameters = (node for node in nodes if node.op == Op.PARAMETER and is_integer(node.dtype))
    return [node for node in parameters if abs(node.value) < INT32_INDEX_LIMIT]


def _always_holds(condition: Expr) -> bool:
    return condition.op == Op.CONSTANT and bool(condition.value)
