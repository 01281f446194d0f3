"""Takes a loop's reductions in two passes, so that several threads can share the work on one group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from anydml.ir.decompositions.loops import with_nodes_loaded
from anydml.ir.expr import Expr, Op, leaf, rewrite
from anydml.ir.loop import Loop, Store, stages
from anydml.ir.view import temporary


class SplitReduction:
    """The back end's first pass makes the `first_pass_stores` and fills `partials`. The `final_loops` do the rest."""

    def __init__(self, loop: Loop, chunks: Mapping[int, int], order: Sequence[int] | None = None) -> None:
        """`chunks` gives the number of partial results along some reduced axes, and `order` their memory order."""
        self._loop = loop
        self._split_axes = tuple(sorted(chunks))
        self._stage = stages(loop.values)
        self._result_sizes = tuple(1 if axis in loop.reduced else size for axis, size in enumerate(loop.sizes))
        self._partial_sizes = tuple(chunks.get(axis, size) for axis, size in enumerate(self._result_sizes))
        first_stage = [node for node in loop.reductions if self._stage[node] == 1]
        self.partials = {
            node: temporary(f"partial{number}", node.dtype, self._partial_sizes, order)
            for number, node in enumerate(first_stage)
        }
        self._per_group = [store for store in loop.stores if first_stage and loop.is_per_group(store.view)]
        self.first_pass_stores = [
            store for store in loop.stores if store not in self._per_group and self._stage[store.value] == 0
        ]

    def final_loops(self) -> list[Loop]:
        """A loop that combines the partial results, and another if there are later stages."""
        if not self.partials:
            return []
        loop = self._loop
        finished = [store for store in self._per_group if self._stage[store.value] <= 1]
        later = [store for store in loop.stores if store not in self.first_pass_stores + finished]
        if not later:
            return [self._combining_loop(finished)]
        reductions = list(self.partials)
        results = [temporary(f"total{n}", node.dtype, self._result_sizes) for n, node in enumerate(reductions)]
        result_stores = map(Store, [view.broadcast(loop.sizes) for view in results], reductions)
        return [self._combining_loop([*finished, *result_stores]), with_nodes_loaded(loop, later, reductions, results)]

    def _combining_loop(self, stores: Sequence[Store]) -> Loop:
        sizes = self._partial_sizes
        combined = {
            node: Expr(node.op, node.dtype, (leaf(Op.LOAD, len(self._loop.loads) + number, node.dtype),))
            for number, node in enumerate(self.partials)
        }
        values = rewrite([store.value for store in stores], lambda node: node, combined)
        loads = (*(replace(view, sizes=sizes) for view in self._loop.loads), *self.partials.values())
        targets = [replace(store.view, sizes=sizes) for store in stores]
        return Loop(sizes, self._split_axes, loads, tuple(map(Store, targets, values)))
