"""What becomes of a product's sums on their way to its target: a bias, an activation, a quantisation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from anydml.ir.expr import Expr, Op, rewrite, walk
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.view import View


@dataclass(frozen=True)
class Epilogue:
    """A pointwise formula of the sum, which is its PRODUCT leaf, and of `loads`, which have the target's sizes.

    Its value has the target's compute type. Without one, the sum itself is stored.
    """

    value: Expr | None = None
    loads: tuple[View, ...] = ()

    def with_axes(self, change: Callable[[View], View]) -> "Epilogue":
        return replace(self, loads=tuple(map(change, self.loads)))

    def apply(self, k: LoopBuilder, sums: Expr) -> Expr:
        """As a part of a loop over the target."""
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
        return [f"then {', '.join(steps)}" + f", with {names}" * bool(names)]


NO_EPILOGUE = Epilogue()
