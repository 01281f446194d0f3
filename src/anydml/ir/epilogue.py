"""The epilogue of a product: what is applied to each accumulator before it is stored, such as a bias or activation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from anydml.ir.expr import Expr, Op, rewrite, walk
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.view import View


@dataclass(frozen=True)
class Epilogue:
    """A pointwise formula of the accumulator (the PRODUCT leaf) and of `loads`, which have the target's sizes.

    `value` has the target's compute type. If it is None, the accumulator itself is stored.
    """

    value: Expr | None = None
    loads: tuple[View, ...] = ()

    def with_axes(self, change: Callable[[View], View]) -> "Epilogue":
        return replace(self, loads=tuple(map(change, self.loads)))

    def apply(self, k: LoopBuilder, sums: Expr) -> Expr:
        """The epilogue's value for the accumulator `sums`, in a loop over the target."""
        if self.value is None:
            return sums
        leaves = (node for node in walk([self.value]) if node.op in (Op.PRODUCT, Op.LOAD))
        known = {node: sums if node.op == Op.PRODUCT else k.load(self.loads[node.index]) for node in leaves}
        return rewrite([self.value], lambda node: node, known)[0]

    def text_lines(self) -> list[str]:
        if self.value is None:
            return []
        steps = dict.fromkeys(node.op for node in walk([self.value]) if node.args)
        names = ", ".join(view.buffer.name for view in self.loads)
        text = f"then {', '.join(steps)}"
        return [f"{text}, with {names}" if names else text]


NO_EPILOGUE = Epilogue()
