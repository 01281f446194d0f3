"""The kernel for a loop: formulas over a tile, in one pass along the reduced axes for each stage of sums.

Limited by memory traffic. Each lane keeps its own running sum, and the lanes are added pairwise at the end: no
atomics, and the same bits on every run.
"""

from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.formulas import constant
from anydml.backends.cuda.codegen.indexing import scaled
from anydml.backends.cuda.codegen.reductions import joined, reduce_lanes
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops.tiles import Indices, Tiles, stored_values
from anydml.backends.cuda.loops.tiling import Tiling, vector_length
from anydml.backends.cuda.target import Target
from anydml.ir.expr import Expr, Op, identity, walk
from anydml.ir.loop import Loop, Store, stages, varying
from anydml.ir.printer import describe


def launch_loop(
    loop: Loop, tiling: Tiling, target: Target, chunk_stride: int | None = None, backwards: bool = False
) -> Launch:
    """Where the sums are partial, each chunk makes its own per-group stores, `chunk_stride` apart.

    An elementwise loop that goes `backwards` starts with what an earlier pass has left in the L2 cache.
    """
    name = "elementwise" if tiling.summed is None else ("column_sums", "row_sums")[tiling.summed]
    programs = tiling.sides[0].programs * tiling.sides[1].programs
    k = Builder(name, target, programs, tiling.warps, loop.reads + loop.writes)
    if chunk_stride is not None:
        k.admit_next_kernel()
    if tiling.summed is None:
        if backwards:
            k.program = k.let("program", f"{k.count(programs - 1)} - {k.program}")
        _Elementwise(k, loop, tiling).emit()
    else:
        _Sums(k, loop, tiling, tiling.summed).emit(chunk_stride or 0)
    views = [view for view in loop.reads + loop.writes if not view.is_counter and view not in loop.displaced]
    is_scattered = any(view.distinct == view.count > 1 and 1 not in view.strides for view in views)
    slow_paths = ["one element at a time, since no axis of a tensor is contiguous"] if is_scattered else []
    return k.launch(describe(loop), slow_paths=slow_paths)


class _Elementwise(Tiles):
    def emit(self) -> None:
        k, (outer, inner) = self._k, self._sides
        indices = [self._index(side, self._places[side]) for side in (0, 1)]
        if outer.axes or inner.size % vector_length(self._loop) == 0:
            self._emit_stores(self._loop.stores, indices, {})
            return
        # A mask that ends inside a vector would make every access a scalar one, so only the last tile has it.
        for heading, self._masked in (f"if {k.program} + 1 < {k.count(k.programs)}", False), ("else", True):
            with k.block(heading):
                self._emit_stores(self._loop.stores, indices, {})


class _Sums(Tiles):
    def __init__(self, k: Builder, loop: Loop, tiling: Tiling, summed: int) -> None:
        super().__init__(k, loop, tiling)
        self._summed, self._side, self._chunks = summed, tiling.sides[summed], k.count(tiling.chunks, "chunks")
        self._group = [None if side == summed else self._index(side, self._places[side]) for side in (0, 1)]
        self._varies = varying(loop.values, [not loop.is_per_group(view) for view in loop.loads])
        self._steady: dict[Expr, str] = {}  # what is known so far of the nodes that are the same all over a group

    def emit(self, chunk_stride: int) -> None:
        k, loop, stage = self._k, self._loop, stages(self._loop.values)
        parameters = [node for node in walk(loop.values) if node.op == Op.LOAD and node not in self._varies]
        self._compute(parameters, self._group, self._steady)
        per_group = [store for store in loop.stores if loop.is_per_group(store.view)]
        for number in range(max(stage.values()) + 1):
            sums = [node for node in loop.reductions if stage[node] == number + 1]
            stores = [store for store in loop.stores if store not in per_group and stage[store.value] == number]
            if sums or stores:
                self._emit_pass(sums, stores)
        shift = scaled(self._places[self._summed], k.integer(chunk_stride))
        self._emit_stores(per_group, self._group, self._steady, shift)

    def _emit_pass(self, sums: Sequence[Expr], stores: Sequence[Store]) -> None:
        """A turn's loads are sent off during the turn before, and the first before any arithmetic on parameters."""
        k, terms = self._k, [node.args[0] for node in sums]
        needed = list(walk(terms + [store.value for store in stores], self._steady.__contains__))
        loads = [node for node in needed if self._is_fetched(node) and node in self._varies]

        def fetch(turn: str) -> list[str]:
            return [self._fetch(load, indices) for indices in self._tiles(turn) for load in loads]

        def work(turn: str, fetched: Sequence[str]) -> None:
            addends, values = [], iter(fetched)
            for indices in self._tiles(turn):
                known = self._steady | {load: self._widened(load, next(values)) for load in loads}
                results = self._compute([*terms, *stored_values(stores)], indices, known)[: len(terms)]
                self._emit_stores(stores, indices, known)
                is_inside = f"{indices[self._summed]} < {k.integer(self._side.size)}"
                pairs = zip(results, identities, strict=True)
                addends.append([k.let("term", f"tl.where({is_inside}, {result}, {idle})") for result, idle in pairs])
            for node, name, first, *others in zip(sums, running, *addends, strict=True):
                for other in others:
                    first = k.let("terms", joined(node.op, node.dtype, first, other))
                k.line(f"{name} = {joined(node.op, node.dtype, name, first)}")

        ahead, shape = fetch("0"), [side.length for side in self._sides]
        self._compute([node for node in needed if node not in self._varies], self._group, self._steady)
        identities = [constant(k, identity(node.op, node.dtype), node.dtype) for node in sums]
        running = [k.let("running", f"tl.broadcast_to({start}, {shape})") for start in identities]
        if self._side.turns == 1:
            work("0", ahead)
        else:
            with k.loop("turn", k.count(self._side.turns, "turns")) as turn:
                fetched = [k.let("loaded", name) for name in ahead]
                for name, following in zip(ahead, fetch(f"({turn} + 1)"), strict=True):
                    k.line(f"{name} = {following}")
                work(turn, fetched)
        for node, name in zip(sums, running, strict=True):
            self._steady[node] = reduce_lanes(k, node.op, node.dtype, name, self._summed)

    def _tiles(self, turn: str) -> list[Indices]:
        """The chunks are woven together, so that all programs move through memory as one."""
        first = f"({turn} * {self._chunks} + {self._places[self._summed]}) * {self._side.tiles}"
        indices = [self._index(self._summed, f"({first} + {number})") for number in range(self._side.tiles)]
        return [[other or index for other in self._group] for index in indices]
