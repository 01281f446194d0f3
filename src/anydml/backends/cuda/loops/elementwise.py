"""The tiles and the kernel for loops without reductions. Limited by memory traffic."""

import itertools
from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops.tile_emitter import TileEmitter, changes_along_lanes, iterates, slow_paths
from anydml.backends.cuda.loops.tiling import WARPS, LoopTiling, TileSide, is_small, is_tiny, size_of, vector_length
from anydml.backends.cuda.target import LINE_BYTES, VECTOR_BYTES, WARP, Target
from anydml.core.layout import ceil_div
from anydml.ir.decompositions.loops import transposed_axis
from anydml.ir.expr import Expr, Op, walk
from anydml.ir.loop import Loop
from anydml.symbolic import larger, smaller

# Chosen on an H100, by the leaky ReLU, batch-norm, cast, copy and pooling cases of the benchmarks.
THREADS = WARPS * WARP
TRANSPOSED_TILE = 4096  # elements
TRANSPOSED_SIDE = 64
SHORT_TRANSPOSED_AXIS = 16
SHORTEST_ROW = 64
ROWS = 2  # for each thread, so that its arithmetic on parameters and indices serves several rows
ROWS_OF_PLANES = 4  # where a row holds many small planes, so that each element computes its own parameters
FEW_GATHERS = 2
ROWS_OF_WINDOWS = 4
ROUND = 256  # programs

# Chosen on an H200, by the elementwise workloads.
VECTORS_OF_LIGHT = 2
VECTORS_OF_COSTLY = 2
WINDOW_REGISTERS = 128  # Given a limit, the assembler starts all the loads of a window before it waits for one
MOST_WINDOW_GATHERS = 16  # more might not fit in those registers
_COSTLY = (Op.POWER, Op.LOG1P, Op.EXPM1, Op.SINH, Op.ATAN, Op.ASINH, Op.ACOSH, Op.ATANH, Op.ITERATE)


def launch_elementwise(loops: Sequence[Loop], target: Target, backwards: bool = False) -> Launch:
    """The loops must be canonicalised, and independent of each other. Each gets its own programs.

    Going `backwards` starts with what an earlier pass has left in the L2 cache.
    """
    tilings = [tile_elementwise(loop) for loop in loops]
    programs = sum(tiling.programs for tiling in tilings)
    warps = larger(*(tiling.warps for tiling in tilings))
    k = Builder("elementwise", target, programs, warps, [view for loop in loops for view in loop.reads + loop.writes])
    if backwards:
        k.program = k.let("program", f"{k.count(programs - 1)} - {k.program}")
    if len(loops) == 1:
        _Elementwise(k, loops[0], tilings[0], k.program).emit()
    else:
        _emit_in_rounds(k, loops, tilings)
    reasons = dict.fromkeys(reason for loop in loops for reason in slow_paths(loop))
    registers = WINDOW_REGISTERS if all(map(_has_window_of_vectors, loops)) else None
    return k.launch(*loops, slow_paths=reasons, registers=registers)


def _emit_in_rounds(k: Builder, loops: Sequence[Loop], tilings: Sequence[LoopTiling]) -> None:
    """Interleaves the loops' programs, so that a cache line which they share is complete before it is evicted."""
    rounds = smaller(ceil_div(k.programs, ROUND), *(tiling.programs for tiling in tilings))
    shares = [ceil_div(tiling.programs, rounds) for tiling in tilings]
    k.programs = rounds * sum(shares)
    length = k.count(sum(shares))
    number = k.let("round", f"{k.program} // {length}")
    position = k.let("position", f"{k.program} % {length}")
    for loop, tiling, start, share in zip(loops, tilings, itertools.accumulate([0, *shares]), shares, strict=False):
        own = k.let("position", f"{position} - {k.count(start, 'start')}")
        count = k.count(share)
        program = k.let("program", f"{number} * {count} + {own}")
        with k.block(f"if ({own} >= 0) & ({own} < {count}) & ({program} < {k.count(tiling.programs)})"):
            _Elementwise(k, loop, tiling, program).emit()


class _Elementwise(TileEmitter):
    def emit(self) -> None:
        k = self._k
        (outer, inner) = self._sides
        indices = [self._index(side, self._positions[side]) for side in (0, 1)]
        if self._divisors and outer.size % outer.length == 0:
            # A mask for each row multiplies the predicates, and when those run out the assembler delays loads.
            self._inside.add(indices[0])
        if outer.axes or inner.max_vector == 1 or inner.size % vector_length(self._loop) == 0:
            self._emit_stores(self._loop.stores, indices, {})
            return
        # A mask that ends inside a vector would make every access a scalar one, so only the last tile has it.
        is_whole = f"{self._positions[1]} + 1 < {k.count(inner.programs)}"
        for heading, inside in (f"if {is_whole}", indices), ("else", []):
            self._inside = {None, *inside}
            with k.block(heading):
                self._emit_stores(self._loop.stores, indices, {})


def tile_elementwise(loop: Loop) -> LoopTiling:
    axes = tuple(range(len(loop.sizes)))
    if is_tiny(loop):
        return LoopTiling((TileSide((), 1, 1), TileSide(axes, size_of(loop, axes), THREADS, max_vector=1)))
    max_vector = None
    sizes = {first: size_of(loop, axes[first:]) for first in axes}
    if (transposed := transposed_axis(loop)) is not None:  # Triton transposes, so each view moves whole cache lines
        others = tuple(axis for axis in axes if axis != transposed)
        tile = TRANSPOSED_TILE
        if loop.sizes[transposed] <= SHORT_TRANSPOSED_AXIS < loop.sizes[-1]:
            outer = axes[transposed : transposed + 1]
            inner = others
            width = smaller(tile // power_of_two(loop.sizes[transposed]), power_of_two(size_of(loop, inner)))
        else:
            outer = (*others[:-1], transposed)
            inner = axes[-1:]
            width = smaller(power_of_two(loop.sizes[-1]), TRANSPOSED_SIDE)
    elif _has_many_scalar_gathers(loop):  # neighbouring threads take neighbouring windows, which share cache lines
        first = max((first for first, size in sizes.items() if size >= 4 * THREADS or size % THREADS == 0), default=0)
        outer = axes[:first]
        inner = axes[first:]
        max_vector = 1
        tile = THREADS * ROWS_OF_WINDOWS
        width = THREADS if first else smaller(tile, power_of_two(sizes[0]))
    else:  # rows of whole vectors, long enough that few lanes are idle
        vector = vector_length(loop)
        first = max((first for first, size in sizes.items() if size % vector == 0 and size >= SHORTEST_ROW), default=0)
        outer = axes[:first]
        inner = axes[first:]
        tile = THREADS * vector * _vectors_to_a_thread(loop)
        size = power_of_two(sizes[first])
        cache_line = vector * LINE_BYTES // VECTOR_BYTES
        width = smaller(
            tile, larger(sizes[first] & -sizes[first], size // (8 if first else 1), smaller(size, cache_line))
        )
        if first:
            tile *= ROWS_OF_PLANES if len(inner) > 1 else ROWS
    height = smaller(tile // width, power_of_two(size_of(loop, outer)))
    return LoopTiling(
        (
            TileSide(outer, size_of(loop, outer), height),
            TileSide(inner, size_of(loop, inner), width, max_vector=max_vector),
        )
    )


def _vectors_to_a_thread(loop: Loop) -> int:
    """One vector keeps memory busy, unless programs end faster than they can be started, or mostly compute."""
    if len(loop.sizes) > 1 or loop.indirect_views or is_small(loop):
        return 1
    if any(node.op in _COSTLY for node in walk(loop.values)):
        return VECTORS_OF_COSTLY
    moved = sum(view.dtype.itemsize for view in loop.reads + loop.writes if view.strides[0] and not view.is_counter)
    return VECTORS_OF_LIGHT if moved * vector_length(loop) < 2 * VECTOR_BYTES else 1


def _has_window_of_vectors(loop: Loop) -> bool:
    gathers = sum(node.op == Op.GATHER for node in walk(loop.values))
    return FEW_GATHERS < gathers <= MOST_WINDOW_GATHERS and not iterates(loop) and not _has_many_scalar_gathers(loop)


def _has_many_scalar_gathers(loop: Loop) -> bool:
    def is_scalar(gather: Expr) -> bool:
        return changes_along_lanes(loop, *gather.args) or loop.loads[gather.index].strides[-1] not in (0, 1)

    count = sum(node.op == Op.GATHER and is_scalar(node) for node in walk(loop.values))
    return count > (0 if iterates(loop) else FEW_GATHERS)
