"""The loop primitive: formulas over a grid of indices, with sums over some of its axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from anydml.core.layout import Sizes
from anydml.ir.expr import Expr, Op, cast, compute_type, evaluate, leaf, walk
from anydml.ir.view import View


@dataclass(frozen=True)
class Store:
    view: View
    value: Expr  # in the compute type of the view, and rounded as it is stored


@dataclass(frozen=True)
class Loop:
    """Every view has the loop's sizes, with stride 0 where it is broadcast.

    The indices that differ only on the `reduced` axes form a *group*, and a sum adds over one group. A sum may use
    the result of another, which makes it a later *stage*: one more pass over the group. A store whose view has stride
    0 on the reduced axes is made once per group.
    """

    sizes: Sizes
    reduced: Sizes
    loads: tuple[View, ...]
    stores: tuple[Store, ...]

    @property
    def reads(self) -> tuple[View, ...]:
        return self.loads

    @property
    def writes(self) -> tuple[View, ...]:
        return tuple(store.view for store in self.stores)

    @property
    def values(self) -> list[Expr]:
        return [store.value for store in self.stores]

    @cached_property
    def sums(self) -> list[Expr]:
        return [node for node in walk(self.values) if node.op == Op.SUM]

    def is_per_group(self, view: View) -> bool:
        return all(view.strides[axis] == 0 or self.sizes[axis] == 1 for axis in self.reduced)

    def with_axes(self, change: Callable[[View], View], reduced: Sizes) -> "Loop":
        """The same formulas, with the axes of every view rearranged by `change`."""
        stores = tuple(Store(change(store.view), store.value) for store in self.stores)
        return Loop(stores[0].view.sizes, reduced, tuple(map(change, self.loads)), stores)


def copying(source: View, target: View) -> Loop:
    value = cast(leaf(Op.LOAD, 0, compute_type(source.dtype)), compute_type(target.dtype))
    return Loop(target.sizes, (), (source,), (Store(target, value),))


def stages(roots: Sequence[Expr]) -> dict[Expr, int]:
    """For each node, how many passes over a group must end before it can be computed."""
    found: dict[Expr, int] = {}
    evaluate(roots, lambda node, args: max(args, default=0) + (node.op == Op.SUM), found)
    return found


def varying(roots: Sequence[Expr], load_varies: Sequence[bool]) -> set[Expr]:
    """The nodes that differ within a group, given which loads do."""
    found: dict[Expr, bool] = {}

    def rule(node: Expr, args: list[bool]) -> bool:
        return load_varies[node.index] if node.op == Op.LOAD else node.op != Op.SUM and any(args)

    evaluate(roots, rule, found)
    return {node for node, varies in found.items() if varies}
