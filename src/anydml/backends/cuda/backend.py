"""Joins the choice of kernels to the card that runs them."""

from collections.abc import Mapping, Sequence

from anydml.backends.cuda.card import Card
from anydml.backends.cuda.executable import CudaExecutable
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.select import select
from anydml.core.arrays import Array
from anydml.ir.plan import Plan
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer


class CudaBackend:
    def __init__(self, card: Card) -> None:
        self._card = card

    def select(self, primitives: Sequence[Primitive]) -> list[Launch]:
        return select(primitives, self._card.target)

    def load(self, plan: Plan[Launch], constants: Mapping[Buffer, Array]) -> CudaExecutable:
        return CudaExecutable(plan, constants, self._card)
