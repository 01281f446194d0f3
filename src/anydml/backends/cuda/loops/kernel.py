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
from anydml.ir.expr import Expr, Op, walk
from anydml.ir.loop import Loop, Store, stages, varying
from anydml.ir.printer import describe
from anydml.ir.view import View

Indices = Sequence[str | None]  # along each side of the tile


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
    is_scattered = any(view.distinct == view.count > 1 and 1 not in view.strides for view in loop.reads + loop.writes)
    slow_paths = ["one element at a time, since no axis of a tensor is contiguous"] if is_scattered else []
    return k.launch(describe(loop), slow_paths=slow_paths)


class _Tiles:
    def __init__(self, k: Builder, loop: Loop, tiling: Tiling) -> None:
        self._k, self._loop, self._sides = k, loop, tiling.sides
        self._sources = [k.input(view) for view in loop.loads]
        self._targets = {store: k.output(store.view) for store in loop.stores}
        self._masked = True
        # Programs that run together work close together in memory: on the same chunk of neighbouring groups.
        quick = 0 if tiling.summed == 1 else 1
        self._places = ["0", k.program]
        if self._sides[0].axes:
            count = k.count(self._sides[quick].programs)
            self._places = [k.let("place", f"{k.program} {'%' if side == quick else '//'} {count}") for side in (0, 1)]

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

    def _fetch(self, load: Expr, indices: Indices) -> str:
        """In the stored type, which takes the fewest registers."""
        address, mask = self._locate(self._sources[load.index], self._loop.loads[load.index], indices)
        return self._k.let("loaded", f"tl.load({address}, {mask})")

    def _widened(self, load: Expr, fetched: str) -> str:
        return self._k.let("loaded", f"{fetched}.to({type_name(load.dtype)})")

    def _loader(self, indices: Indices) -> Callable[[Expr], str]:
        return lambda load: self._widened(load, self._fetch(load, indices))

    def _emit_stores(self, stores: Sequence[Store], indices: Indices, known: dict[Expr, str], shift: str = "0") -> None:
        values = emit_formulas(self._k, [store.value for store in stores], self._loader(indices), known)
        for store, value in zip(stores, values, strict=True):
            address, mask = self._locate(self._targets[store], store.view, indices)
            self._k.store(total(address, shift), value, mask)


class _Elementwise(_Tiles):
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


class _Sums(_Tiles):
    def __init__(self, k: Builder, loop: Loop, tiling: Tiling, summed: int) -> None:
        super().__init__(k, loop, tiling)
        self._summed, self._side, self._chunks = summed, tiling.sides[summed], k.count(tiling.chunks, "chunks")
        self._group = [None if side == summed else self._index(side, self._places[side]) for side in (0, 1)]
        self._varies = varying(loop.values, [not loop.is_per_group(view) for view in loop.loads])
        self._steady: dict[Expr, str] = {}  # what is known so far of the nodes that are the same all over a group

    def emit(self, chunk_stride: int) -> None:
        k, loop, stage = self._k, self._loop, stages(self._loop.values)
        parameters = [node for node in walk(loop.values) if node.op == Op.LOAD and node not in self._varies]
        emit_formulas(k, parameters, self._loader(self._group), self._steady)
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
        loads = [node for node in needed if node.op == Op.LOAD and node in self._varies]

        def fetch(turn: str) -> list[str]:
            return [self._fetch(load, indices) for indices in self._tiles(turn) for load in loads]

        def work(turn: str, fetched: Sequence[str]) -> None:
            addends, values = [], iter(fetched)
            for indices in self._tiles(turn):
                known = self._steady | {load: self._widened(load, next(values)) for load in loads}
                self._emit_stores(stores, indices, known)
                is_inside = f"{indices[self._summed]} < {k.integer(self._side.size)}"
                results = emit_formulas(k, terms, self._loader(indices), known)
                addends.append([k.let("addend", f"tl.where({is_inside}, {result}, 0)") for result in results])
            for name, *parts in zip(running, *addends, strict=True):
                k.line(f"{name} += {' + '.join(parts)}")

        ahead, shape = fetch("0"), [side.length for side in self._sides]
        emit_formulas(k, [node for node in needed if node not in self._varies], self._loader(self._group), self._steady)
        running = [k.let("running", f"tl.zeros({shape}, {type_name(node.dtype)})") for node in sums]
        if self._side.turns == 1:
            work("0", ahead)
        else:
            with k.loop("turn", k.count(self._side.turns, "turns")) as turn:
                fetched = [k.let("loaded", name) for name in ahead]
                for name, following in zip(ahead, fetch(f"({turn} + 1)"), strict=True):
                    k.line(f"{name} = {following}")
                work(turn, fetched)
        for node, name in zip(sums, running, strict=True):
            self._steady[node] = k.let("sum", f"tl.sum({name}, {self._summed}, keep_dims=True)")

    def _tiles(self, turn: str) -> list[Indices]:
        """The chunks are woven together, so that all programs move through memory as one."""
        first = f"({turn} * {self._chunks} + {self._places[self._summed]}) * {self._side.tiles}"
        indices = [self._index(self._summed, f"({first} + {number})") for number in range(self._side.tiles)]
        return [[other or index for other in self._group] for index in indices]
