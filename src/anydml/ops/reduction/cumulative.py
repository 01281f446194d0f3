"""Running sums and products."""

from dataclasses import dataclass
from typing import Any

from anydml.core import enums
from anydml.core.tensor import TensorDesc, packed_like
from anydml.ir.expr import Op
from anydml.ir.program import Program
from anydml.ir.scan_sort import Scan
from anydml.schema import rules
from anydml.schema.arguments import to_axis
from anydml.schema.data_types import FLOATS, INDICES
from anydml.schema.fields import Bool, Input, Output, UInt
from anydml.schema.operator import Application, Errors, Operator


@dataclass(frozen=True, kw_only=True)
class _Cumulative(Operator):
    InputTensor: Input
    OutputTensor: Output
    Axis: UInt
    AxisDirection: enums.AxisDirection = enums.AxisDirection.INCREASING

    data_types = (*FLOATS, *INDICES)

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        axis: int,
        axis_direction: enums.AxisDirection | str = "increasing",
        **attributes: Any,
    ) -> Application:
        attributes |= {"axis": to_axis(axis, len(input.Sizes)), "axis_direction": axis_direction}
        return Application(cls.from_arguments(input=input, output=packed_like(input), **attributes))

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        yield from rules.names_axes(self, "Axis", len(self.InputTensor.Sizes))

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        return True

    def _scan(self, p: Program, reduction: Op, exclusive: bool) -> None:
        order = slice(None, None, -1 if self.AxisDirection == enums.AxisDirection.DECREASING else 1)
        source, target = (p.view(t).along(self.Axis, order).moved_last(self.Axis) for t in self.tensors().values())
        p.add(Scan(source, target, reduction, exclusive))


@dataclass(frozen=True, kw_only=True)
class CumulativeSummation(_Cumulative, value=105, since="2_1"):
    """Computes the running sum along Axis, from its end if AxisDirection is DECREASING.

    With HasExclusiveSum, each element is left out of its own sum.
    """

    HasExclusiveSum: Bool = False

    def lower(self, p: Program) -> None:
        self._scan(p, Op.SUM, self.HasExclusiveSum)


@dataclass(frozen=True, kw_only=True)
class CumulativeProduct(_Cumulative, value=145, since="3_1"):
    """Computes the running product along Axis, from its end if AxisDirection is DECREASING.

    With HasExclusiveProduct, each element is left out of its own product.
    """

    HasExclusiveProduct: Bool = False

    caveat = "Factors are grouped. On a GPU, a segment whose own product overflows float64 can give NaN."

    def lower(self, p: Program) -> None:
        self._scan(p, Op.PRODUCT_OF, self.HasExclusiveProduct)
