"""Takes vectors of sums through an epilogue to their target."""

from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import emit_formulas, instruction_count
from anydml.backends.cpu.codegen.memory import Access, LaneStep
from anydml.backends.cpu.codegen.values import Value
from anydml.ir.epilogue import Epilogue
from anydml.ir.expr import Expr, Op
from anydml.ir.view import View

SHORT_INSTRUCTIONS = 16


@dataclass(frozen=True)
class VectorEpilogue:
    """The vectors run along the last axis. The *views* are the target and then the epilogue's loads."""

    value: Expr | None
    accesses: tuple[Access, ...]
    by_row: tuple[bool, ...]  # whether a view moves along any other axis, which a bias does not

    @classmethod
    def of(cls, target: View, epilogue: Epilogue) -> "VectorEpilogue":
        views = target, *epilogue.loads
        accesses = tuple(Access.along(view, -1) for view in views)
        return cls(epilogue.value, accesses, tuple(any(view.steps[:-1]) for view in views))

    @property
    def instructions(self) -> int:
        return 1 if self.value is None else instruction_count([self.value])

    @property
    def is_short(self) -> bool:
        """Whether its code is worth repeating for each vector of a tile, so that the sums never leave the registers."""
        return self.instructions <= SHORT_INSTRUCTIONS and all(a.step != LaneStep.STRIDED for a in self.accesses)

    def emit(
        self, sums: Value, rows: Sequence[Value], column: Value, steps: Sequence[Value], left: Value | None = None
    ) -> None:
        """Each view has the address of its row, and its step in bytes. Only the first `left` lanes are touched."""
        lanes = sums.type.lanes
        addresses = [
            access.advance(row, column, step) for access, row, step in zip(self.accesses, rows, steps, strict=True)
        ]

        def leaf(node: Expr) -> Value:
            view = 1 + node.index
            return (
                sums if node.op == Op.PRODUCT else self.accesses[view].load(addresses[view], lanes, steps[view], left)
            )

        value = sums if self.value is None else emit_formulas(sums.function, lanes, [self.value], leaf, {})[0]
        self.accesses[0].store(addresses[0], value, steps[0], left)
