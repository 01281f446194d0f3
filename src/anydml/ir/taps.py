"""The taps primitive: a separable sparse resampling, with a CSR matrix for each axis.

Each output element is a weighted sum, or the maximum, of the source elements that those matrices pick.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, Op, compute_type, is_integer
from anydml.ir.tap_tables import TapTable
from anydml.ir.view import View


@dataclass(frozen=True)
class Taps:
    """Applies one table along each axis, or None to leave the axis as it is.

    For MAXIMUM_OF every weight is 1, and an empty row gives minus infinity. Integers of up to 16 bits are worked on
    as floats, and stored rounded to even and saturated.
    """

    source: View
    target: View
    tables: tuple[TapTable | None, ...]
    reduction: Op = Op.SUM

    @staticmethod
    def takes(dtype: DType) -> bool:
        return not is_integer(dtype) or dtype.itemsize <= 2

    @property
    def dtype(self) -> DType:
        """The type in which the arithmetic is done."""
        return FLOAT32 if is_integer(self.source.dtype) else compute_type(self.source.dtype)

    @property
    def is_maximum(self) -> bool:
        return self.reduction == Op.MAXIMUM_OF

    def with_axes(self, change: Callable[[View], View], tables: Iterable[TapTable | None]) -> "Taps":
        return Taps(change(self.source), change(self.target), tuple(tables), self.reduction)

    @property
    def reads(self) -> tuple[View, ...]:
        return (self.source,)

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)
