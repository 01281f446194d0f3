"""The loop primitive: formulas over a grid of indices, with reductions over some of its axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from anydml.core.layout import Sizes
from anydml.ir.expr import READS, REDUCTIONS, Expr, Op, cast, compute_type, evaluate, leaf, rewrite, walk
from anydml.ir.view import Role, View


@dataclass(frozen=True)
class Store:
    view: View
    value: Expr  # in the compute type of the view, and rounded as it is stored


@dataclass(frozen=True)
class Loop:
    """Every view of a loop has the loop's sizes, with stride 0 where it is broadcast.

    The indices that differ only on the `reduced` axes form a *group*, and a reduction runs over one group. It may
    use the result of another, which makes it a later *stage*: one more pass over the group. A store whose view has
    stride 0 on the reduced axes is made once per group.

    A view that is gathered from or scattered to gives only the regular part of each address, and may lie partly
    outside its buffer. A loop that scatters has no reductions. Where two indices scatter to one element, either wins.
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
    def reductions(self) -> list[Expr]:
        return [node for node in walk(self.values) if node.op in REDUCTIONS]

    @cached_property
    def indirect_views(self) -> tuple[View, ...]:
        """The views that are gathered from or scattered to. A set would not do: views hash otherwise in a recording."""
        gathered = sorted({node.index for node in walk(self.values) if node.op == Op.GATHER})
        scattered = (store.view for store in self.stores if store.value.op == Op.SCATTER)
        return *(self.loads[index] for index in gathered), *scattered

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether the loop has one result, each element of which depends on one element of each load."""
        is_plain = not any(node.op in (Op.GATHER, Op.SCATTER, Op.ITERATE) for node in walk(self.values))
        return is_plain and not self.reduced and len(self.stores) == 1

    @property
    def is_copy(self) -> bool:
        is_load = self.is_pointwise and self.values[0].op == Op.LOAD and len(self.loads) == 1
        return is_load and self.loads[0].dtype == self.writes[0].dtype and not self.loads[0].is_counter

    def is_per_group(self, view: View) -> bool:
        return all(view.strides[axis] == 0 or self.sizes[axis] == 1 for axis in self.reduced)

    def with_axes(self, change: Callable[[View], View], reduced: Sizes) -> "Loop":
        """The loop with the axes of every view rearranged by `change`."""
        stores = tuple(Store(change(store.view), store.value) for store in self.stores)
        return Loop(stores[0].view.sizes, reduced, tuple(map(change, self.loads)), stores)


def copy_loop(source: View, target: View) -> Loop:
    """A loop that copies or casts. A copy moves the bits, which is quickest and keeps NaN payloads."""
    if source.dtype == target.dtype and Role.TEMPORARY not in (source.buffer.role, target.buffer.role):
        source, target = source.as_bits(), target.as_bits()
    value = cast(leaf(Op.LOAD, 0, compute_type(source.dtype)), compute_type(target.dtype))
    return Loop(target.sizes, (), (source,), (Store(target, value),))


def without_unused_loads(loop: Loop) -> Loop:
    used = sorted({node.index for node in walk(loop.values) if node.op in READS})
    if len(used) == len(loop.loads):
        return loop

    def renumbered(node: Expr) -> Expr:
        return replace(node, value=used.index(node.index)) if node.op in READS else node

    values = rewrite(loop.values, renumbered)
    return Loop(loop.sizes, loop.reduced, tuple(loop.loads[i] for i in used), tuple(map(Store, loop.writes, values)))


def stages(roots: Sequence[Expr]) -> dict[Expr, int]:
    """For each node, how many passes over a group must end before it can be computed."""
    found: dict[Expr, int] = {}
    evaluate(roots, lambda node, args: max(args, default=0) + (node.op in REDUCTIONS), found)
    return found


def varying(roots: Sequence[Expr], load_varies: Sequence[bool]) -> set[Expr]:
    """The nodes that differ within a group, given which loads do. Loop-carried values always count as varying."""
    found: dict[Expr, bool] = {}

    def rule(node: Expr, args: list[bool]) -> bool:
        if node.op in REDUCTIONS:
            return False
        return any(args) or node.op == Op.CARRIED or (node.op in READS and load_varies[node.index])

    evaluate(roots, rule, found)
    return {node for node, varies in found.items() if varies}
