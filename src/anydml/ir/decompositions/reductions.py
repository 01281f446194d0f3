"""Takes a loop's reductions in two steps, so that the work on one group can be shared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from anydml.ir.decompositions.loops import with_nodes_loaded
from anydml.ir.expr import Expr, Op, leaf, rewrite
from anydml.ir.loop import Loop, Store, stages
from anydml.ir.view import temporary


class SplitReduction:
    """The back end's first pass makes `first_pass_stores` and fills `partials`. The finishing loops do the rest."""

    def __init__(self, loop: Loop, pieces: Mapping[int, int], order: Sequence[int] | None = None) -> None:
        """`pieces` says how many partial sums lie along some of the reduced axes, and `order` how they are stored."""
        self._loop, self._axes, self._stage = loop, tuple(sorted(pieces)), stages(loop.values)
        self._group_sizes = tuple(1 if axis in loop.reduced else size for axis, size in enumerate(loop.sizes))
        self._sizes = tuple(pieces.get(axis, size) for axis, size in enumerate(self._group_sizes))
        first = [node for node in loop.reductions if self._stage[node] == 1]
        self.partials = {s: temporary(f"partial{n}", s.dtype, self._sizes, order) for n, s in enumerate(first)}
        self._per_group = [store for store in loop.stores if first and loop.is_per_group(store.view)]
        self.first_pass_stores = [s for s in loop.stores if s not in self._per_group and self._stage[s.value] == 0]

    def final_loops(self) -> list[Loop]:
        """One that adds up the partial sums, and one for any later stages."""
        if not self.partials:
            return []
        loop, sums = self._loop, list(self.partials)
        finished = [store for store in self._per_group if self._stage[store.value] <= 1]
        later = [store for store in loop.stores if store not in self.first_pass_stores + finished]
        totals = [temporary(f"total{n}", node.dtype, self._group_sizes) for n, node in enumerate(sums) if later]
        adding_up = self._adding_up([*finished, *map(Store, [view.broadcast(loop.sizes) for view in totals], sums)])
        return [adding_up, with_nodes_loaded(loop, later, sums, totals)] if later else [adding_up]

    def _adding_up(self, stores: Sequence[Store]) -> Loop:
        totals = {
            node: Expr(node.op, node.dtype, (leaf(Op.LOAD, len(self._loop.loads) + number, node.dtype),))
            for number, node in enumerate(self.partials)
        }
        values = rewrite([store.value for store in stores], lambda node: node, totals)
        loads = (*(replace(view, sizes=self._sizes) for view in self._loop.loads), *self.partials.values())
        targets = [replace(store.view, sizes=self._sizes) for store in stores]
        return Loop(self._sizes, self._axes, loads, tuple(map(Store, targets, values)))
