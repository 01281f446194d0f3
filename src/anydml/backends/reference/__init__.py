"""The reference device: NumPy in float64, with exact integers, rounded once as each output is stored."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from anydml.backends.reference.memory import Memory
from anydml.backends.reference.primitives import run_primitive
from anydml.ir.plan import Array, Plan
from anydml.ir.printer import describe
from anydml.ir.program import Primitive


class ReferenceBackend:
    def select(self, primitives: Sequence[Primitive]) -> list[Primitive]:
        return list(primitives)

    def load(self, plan: Plan[Primitive]) -> "Interpreter":
        return Interpreter(plan)


class Interpreter:
    def __init__(self, plan: Plan[Primitive]) -> None:
        self._plan = plan

    def run(self, *arrays: Array) -> None:
        plan = self._plan
        memory = Memory({**plan.constants, **dict(zip(plan.arguments, arrays, strict=True))})
        with np.errstate(all="ignore"):  # infinities and NaN are values like any other
            for primitive in plan.setup + plan.steps:
                run_primitive(primitive, memory)

    def bind(self, *arrays: Array) -> Callable[[], None]:
        return functools.partial(self.run, *arrays)

    def explain(self) -> str:
        return "\n".join(map(describe, self._plan.setup + self._plan.steps))
