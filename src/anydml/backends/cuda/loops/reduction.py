"""The kernel for a loop with reductions. It makes one pass along the reduced axes for each stage of the formulas.

Limited by memory traffic. Each lane has its own accumulator, and the lanes are combined pairwise at the end: no
atomics, and the same bits on every run. Where one iteration covers a group, later passes find their values in
registers.
"""

from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.formulas import constant
from anydml.backends.cuda.codegen.indexing import scaled
from anydml.backends.cuda.codegen.reductions import combined, reduce_lanes
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops.peeling import Placement, RowEnds, peeling_for
from anydml.backends.cuda.loops.tile_emitter import Indices, TileEmitter, slow_paths, stored_values
from anydml.backends.cuda.loops.tiling import LoopTiling
from anydml.backends.cuda.target import Target
from anydml.ir.expr import Expr, Op, identity, walk
from anydml.ir.loop import Loop, Store, stages, varying
from anydml.ir.view import View


def launch_reduction(loop: Loop, tiling: LoopTiling, target: Target, chunk_stride: int | None = None) -> Launch:
    """With a `chunk_stride`, each chunk stores partial results, that many elements after the previous chunk's."""
    name = "row_reduction" if tiling.reduced_side else "column_reduction"
    k = Builder(name, target, tiling.programs, tiling.warps, loop.reads + loop.writes)
    if chunk_stride is not None:
        k.admit_next_kernel()
    _Reduction(k, loop, tiling).emit(chunk_stride or 0)
    return k.launch(loop, slow_paths=slow_paths(loop))


class _Reduction(TileEmitter):
    def __init__(self, k: Builder, loop: Loop, tiling: LoopTiling) -> None:
        super().__init__(k, loop, tiling, k.program)
        reduced_side = tiling.reduced_side or 0
        self._reduced_side = reduced_side
        self._side = tiling.sides[reduced_side]
        self._chunks = k.count(tiling.chunks, "chunks")
        self._group = [None if side == reduced_side else self._index(side, self._positions[side]) for side in (0, 1)]
        self._varies = varying(loop.values, [not loop.is_per_group(view) for view in loop.loads])
        self._per_group: dict[Expr, str] = {}  # the values computed so far that are constant within a group
        self._peeling = peeling_for(k, loop, tiling, self._positions, self._group)
        self._placed: dict[str | None, Placement] = {}  # by the index on the reduced side
        self._is_held = self._side.iterations == 1
        self._held: list[dict[Expr, str]] = [{} for _ in range(self._side.tiles)]  # the other values, for each tile

    def emit(self, chunk_stride: int) -> None:
        k = self._k
        loop = self._loop
        stage = stages(self._loop.values)
        parameters = [node for node in walk(loop.values) if node.op == Op.LOAD and node not in self._varies]
        self._compute(parameters, self._group, self._per_group)
        per_group = [store for store in loop.stores if loop.is_per_group(store.view)]
        for number in range(max(stage.values()) + 1):
            reductions = [node for node in loop.reductions if stage[node] == number + 1]
            stores = [store for store in loop.stores if store not in per_group and stage[store.value] == number]
            if reductions or stores:
                self._emit_pass(reductions, stores)
        shift = scaled(self._positions[self._reduced_side], k.integer(chunk_stride))
        self._emit_stores(per_group, self._group, self._per_group, shift)

    def _emit_pass(self, reductions: Sequence[Expr], stores: Sequence[Store]) -> None:
        """Loads are issued one iteration ahead, and the first ones before any arithmetic on parameters."""
        k = self._k
        terms = [node.args[0] for node in reductions]
        roots = terms + stored_values(stores)
        known = self._per_group | self._held[0]
        needed = [node for node in walk(roots, known.__contains__) if node not in known]
        loads = [node for node in needed if self._is_fetched(node) and node in self._varies]

        def fetch(iteration: str) -> list[str]:
            return [self._fetch(load, indices) for indices in self._tiles(iteration) for load in loads]

        def work(iteration: str, fetched: Sequence[str]) -> None:
            addends = []
            values = iter(fetched)
            for number, indices in enumerate(self._tiles(iteration)):
                known = (
                    self._per_group | self._held[number] | {load: self._widened(load, next(values)) for load in loads}
                )
                results = self._compute(roots, indices, known)
                self._emit_stores(stores, indices, known)
                addends.append([self._term(indices, *pair) for pair in zip(results, identities, strict=False)])
                self._held[number] = known if self._is_held else {}
            for node, name, first, *others in zip(reductions, accumulators, *addends, strict=True):
                for other in others:
                    first = k.let("terms", combined(node.op, node.dtype, first, other))
                k.line(f"{name} = {combined(node.op, node.dtype, name, first)}")

        ahead = fetch("0")
        peeled = self._fetch_peeled(roots)
        self._compute([node for node in needed if node not in self._varies], self._group, self._per_group)
        identities = [constant(k, identity(node.op, node.dtype), node.dtype) for node in reductions]
        accumulators = [k.let("accumulators", f"tl.broadcast_to({start}, {self._shape()})") for start in identities]
        if self._side.iterations == 1:
            work("0", ahead)
        else:
            with k.loop("iteration", k.count(self._side.iterations, "iterations")) as iteration:
                fetched = [k.let("loaded", name) for name in ahead]
                for name, following in zip(ahead, fetch(f"({iteration} + 1)"), strict=True):
                    k.line(f"{name} = {following}")
                work(iteration, fetched)
        totals = [
            reduce_lanes(k, node.op, node.dtype, name, self._reduced_side)
            for node, name in zip(reductions, accumulators, strict=True)
        ]
        if peeled:
            indices, fetched_there = peeled
            known = self._per_group | {load: self._widened(load, name) for load, name in fetched_there.items()}
            results = self._compute(roots, indices, known)
            self._emit_stores(stores, indices, known)
            for number, node in enumerate(reductions):
                term = self._term(indices, results[number], identities[number])
                rest = reduce_lanes(k, node.op, node.dtype, term, self._reduced_side)
                totals[number] = k.let("total", combined(node.op, node.dtype, totals[number], rest))
        self._per_group.update(zip(reductions, totals, strict=True))

    def _fetch_peeled(self, roots: Sequence[Expr]) -> tuple[Indices, dict[Expr, str]] | None:
        """The tile of peeled elements and its loads, if there is one. It is worked on last, but loaded early."""
        if not self._peeling:
            return None
        indices = self._placed_tile(self._peeling.peeled())
        loads = (node for node in walk(roots, self._per_group.__contains__) if self._is_fetched(node))
        return indices, {load: self._fetch(load, indices) for load in loads if load in self._varies}

    def _placed_tile(self, placement: Placement) -> Indices:
        self._placed[placement.offset] = placement
        return [other or placement.offset for other in self._group]

    def _locate(self, pointer: str, view: View, indices: Indices) -> tuple[str, str | None]:
        if placement := self._placed.get(indices[self._reduced_side]):
            return placement.address(pointer), placement.mask
        return super()._locate(pointer, view, indices)

    def _term(self, indices: Indices, value: str, neutral: str) -> str:
        """Lanes past the end of the group get the `neutral` element."""
        placement = self._placed.get(indices[self._reduced_side])
        mask = placement.mask if placement else self._mask([self._reduced_side], indices)
        return self._k.let("term", f"tl.where({mask}, {value}, {neutral})") if mask else value

    def _tiles(self, iteration: str) -> list[Indices]:
        """The tiles of one iteration. Chunks are interleaved, so that all programs sweep through memory together."""
        first = f"({iteration} * {self._chunks} + {self._positions[self._reduced_side]}) * {self._side.tiles}"
        tiles = [str(number) if self._is_whole else f"({first} + {number})" for number in range(self._side.tiles)]
        indices = [self._index(self._reduced_side, tile) for tile in tiles]
        if isinstance(self._peeling, RowEnds):
            return [self._placed_tile(self._peeling.vectors(index)) for index in indices]
        self._inside.update(indices[: self._side.size // self._side.length] if self._is_whole else ())
        return [[other or index for other in self._group] for index in indices]
