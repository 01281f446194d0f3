"""The kernel for a loop: formulas over a tile, in one pass along the reduced axes for each stage of sums.

Limited by memory traffic. Each lane keeps its own running sum, and the lanes are added pairwise at the end: no
atomics, and the same bits on every run.
"""

from collections.abc import Callable, Sequence

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.formulas import emit_formulas
from anydml.backends.cuda.codegen.indexing import every, flat_offset, scaled, total
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops.tiling import Tiling, vector_length
from anydml.backends.cuda.target import Target
from anydml.ir.expr import Expr, walk
from anydml.ir.loop import Loop, Store, stages, varying
from anydml.ir.printer import describe
from anydml.ir.view import View

STAGES = 1
Indices = Sequence[str | None]  # along each side of the tile


def launch_loop(loop: Loop, tiling: Tiling, target: Target, chunk_stride: int = 0) -> Launch:
    """Where groups are summed in chunks, each chunk makes its own per-group stores, `chunk_stride` apart."""
    name = "elementwise" if tiling.summed is None else ("column_sums", "row_sums")[tiling.summed]
    programs = tiling.sides[0].programs * tiling.sides[1].programs
    k = Builder(name, target, programs, tiling.warps, loop.reads + loop.writes)
    kernel = _LoopKernel(k, loop, tiling)
    if tiling.summed is None:
        kernel.emit_elementwise()
    else:
        kernel.emit_sums(tiling.summed, chunk_stride)
    is_scattered = any(view.distinct == view.count > 1 and 1 not in view.strides for view in loop.reads + loop.writes)
    slow_paths = ["one element at a time, since no axis of a tensor is contiguous"] if is_scattered else []
    return k.launch(describe(loop), slow_paths=slow_paths, stages=STAGES)


class _LoopKernel:
    def __init__(self, k: Builder, loop: Loop, tiling: Tiling) -> None:
        self._k, self._loop, self._sides = k, loop, tiling.sides
        self._sources = [k.input(view) for view in loop.loads]
        self._targets = {store: k.output(store.view) for store in loop.stores}
        self._places = ["0", k.program]
        if self._sides[0].axes:
            across = k.count(self._sides[1].programs)
            self._places = [k.let("place", f"{k.program} {operator} {across}") for operator in ("//", "%")]
        self._masked = True

    def emit_elementwise(self) -> None:
        k, (outer, inner) = self._k, self._sides
        indices = [self._index(side, self._places[side]) for side in (0, 1)]
        if outer.axes or inner.size % vector_length(self._loop) == 0:
            self._emit_stores(self._loop.stores, indices, {})
            return
        # A mask that ends inside a vector would make every access a scalar one, so only the last tile has it.
        for heading, self._masked in (f"if {k.program} + 1 < {k.count(k.programs)}", False), ("else", True):
            with k.block(heading):
                self._emit_stores(self._loop.stores, indices, {})

    def emit_sums(self, summed: int, chunk_stride: int) -> None:
        k, loop = self._k, self._loop
        stage = stages(loop.values)
        varies = varying(loop.values, [not loop.is_per_group(view) for view in loop.loads])
        group = [None if side == summed else self._index(side, self._places[side]) for side in (0, 1)]
        per_group = [store for store in loop.stores if loop.is_per_group(store.view)]
        known: dict[Expr, str] = {}
        for number in range(max(stage.values()) + 1):
            steady = [node for node in walk(loop.values) if stage[node] <= number and node not in varies]
            emit_formulas(k, steady, self._loader(group), known)
            sums = [node for node in loop.sums if stage[node] == number + 1]
            stores = [store for store in loop.stores if store not in per_group and stage[store.value] == number]
            if sums or stores:
                known.update(zip(sums, self._emit_pass(summed, group, sums, stores, dict(known)), strict=True))
        self._emit_stores(per_group, group, known, scaled(self._places[summed], k.integer(chunk_stride)))

    def _emit_pass(
        self, summed: int, group: Indices, sums: Sequence[Expr], stores: Sequence[Store], known: dict[Expr, str]
    ) -> list[str]:
        k, side = self._k, self._sides[summed]
        shape = [side.length for side in self._sides]
        running = [k.let("running", f"tl.zeros({shape}, {type_name(node.dtype)})") for node in sums]
        turns = k.count(side.turns, "turns")
        with k.loop("turn", turns) as turn:
            indices = list(group)
            indices[summed] = index = self._index(summed, f"({self._places[summed]} * {turns} + {turn})")
            terms = emit_formulas(k, [node.args[0] for node in sums], self._loader(indices), known)
            self._emit_stores(stores, indices, known)
            for name, term in zip(running, terms, strict=True):
                k.line(f"{name} += tl.where({index} < {k.integer(side.size)}, {term}, 0)")
        return [k.let("sum", f"tl.sum({name}, {summed}, keep_dims=True)") for name in running]

    def _emit_stores(
        self, stores: Sequence[Store], indices: Indices, known: dict[Expr, str], offset: str = "0"
    ) -> None:
        values = emit_formulas(self._k, [store.value for store in stores], self._loader(indices), known)
        for store, value in zip(stores, values, strict=True):
            address, mask = self._locate(self._targets[store], store.view, indices)
            self._k.store(total(address, offset), value, mask)

    def _loader(self, indices: Indices) -> Callable[[Expr], str]:
        def load(node: Expr) -> str:
            view = self._loop.loads[node.index]
            address, mask = self._locate(self._sources[node.index], view, indices)
            return self._k.load(address, view.dtype, mask)

        return load

    def _index(self, side: int, tile: str) -> str:
        length = self._sides[side].length
        return self._k.let("index", f"{tile} * {length} + {self._k.lanes(length, side)}")

    def _locate(self, pointer: str, view: View, indices: Indices) -> tuple[str, str | None]:
        """The addresses and their mask, of length 1 on a side along which the view is broadcast."""
        k, offsets, masks = self._k, ["tl.zeros([1, 1], tl.int32)"], []
        for side, index in zip(self._sides, indices, strict=True):
            if index and (offset := flat_offset(k, view, side.axes, index)) != "0":
                offsets.append(offset)
                masks.append(f"{index} < {k.integer(side.size)}" if self._masked else None)
        return f"{pointer} + ({total(*offsets)})", every(*masks)
