"""Reductions over any axes, which stay in the output with size 1."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from numpy.typing import DTypeLike

from anydml.core.enums import AxisDirection as Direction
from anydml.core.enums import ReduceFunction, TensorDataType, to_member
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, packed_like, to_data_type
from anydml.ir.expr import Expr, constant, exp, limits, log, sqrt, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ops.reduction.formulas import group_size, position_of_extreme
from anydml.schema import rules
from anydml.schema.arguments import Integers, to_axes
from anydml.schema.data_types import FLOATS, INDICES, NUMBERS
from anydml.schema.fields import AxisList, Input, Output, Takes
from anydml.schema.operator import Application, Errors, Operator

# With at least this many groups for each element of a group, an ARGMAX over an outer axis is done in one pass.
MANY_GROUPS = 256

_POSITIONAL = (ReduceFunction.ARGMAX, ReduceFunction.ARGMIN)
_ON_WIDE_INTEGERS = (ReduceFunction.L1, ReduceFunction.MULTIPLY, ReduceFunction.SUM, ReduceFunction.SUM_SQUARE)


def _lower_arg_extreme(p: Program, desc: "Reduce | _ArgExtreme", largest: bool, first: bool = True) -> None:
    x, axis = p.view(desc.InputTensor), desc.Axes[0]
    is_innermost = all(stride >= x.strides[axis] for stride in x.strides if stride)
    if len(desc.Axes) > 1 or is_innermost or x.sizes[axis] ** 2 * MANY_GROUPS > x.count:
        with p.loop(x.sizes, reduce=desc.Axes) as k:
            k.store(desc.OutputTensor, position_of_extreme(k, k.load(x), desc.Axes, largest, first))
        return
    x = x if first else x.along(axis, slice(None, None, -1))
    with p.loop(desc.OutputTensor.Sizes) as k:  # one pass, with the best so far in a register

        def step(index: Expr, best: Expr, position: Expr) -> list[Expr]:
            value = k.gather_clamped(x, [index if own == axis else k.index(own) for own in range(len(x.sizes))])
            wins = ~(value <= best if largest else value >= best) & best.equals(best)
            return [where(wins, value, best), where(wins, index, position)]

        _, position = k.iterate(x.sizes[axis], step, k.load(x.along(axis, slice(1))), constant(0, k.index_type))
        k.store(desc.OutputTensor, position if first else x.sizes[axis] - 1 - position)


def _reduced(input: TensorDesc, axes: Sizes, data_type: Any) -> TensorDesc:
    output = packed_like(input, [1 if axis in axes else size for axis, size in enumerate(input.Sizes)])
    return TensorDesc(to_data_type(data_type, "data_type"), output.Sizes, output.Strides)


def _check_axes(desc: "Reduce | _ArgExtreme", gives_positions: bool) -> Errors:
    sizes, output_type = desc.InputTensor.Sizes, desc.OutputTensor.DataType
    if errors := list(rules.names_axes(desc, "Axes", len(sizes))):
        yield from errors
        return
    expected = [1 if axis in desc.Axes else size for axis, size in enumerate(sizes)]
    yield from rules.has_sizes(desc, "OutputTensor", expected, "They are those of InputTensor, with 1 on the Axes.")
    last = math.prod(sizes[axis] for axis in desc.Axes) - 1
    if gives_positions and output_type in INDICES and last > limits(NUMPY_TYPES[output_type])[1]:
        yield ValidationError(
            "OutputTensor", verb="has type", actual=output_type.name, expected=f"one that holds {last}"
        )


@dataclass(frozen=True, kw_only=True)
class Reduce(Operator, value=55, since="1_0"):
    """Reduces the input over the Axes with the Function. Of equal values, ARGMAX and ARGMIN choose the first.

    Only ARGMAX, ARGMIN, MAX and MIN take every type. L1, MULTIPLY, SUM and SUM_SQUARE take floats, and integers of 32
    or 64 bits. The others take floats.
    """

    Function: ReduceFunction | str
    InputTensor: Input
    OutputTensor: Output
    Axes: AxisList

    data_types = NUMBERS

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        function: ReduceFunction | str,
        axes: Integers | None = None,
        data_type: TensorDataType | DTypeLike | None = None,
    ) -> Application:
        axes, function = to_axes(axes, len(input.Sizes)), to_member(ReduceFunction, function, "Function")
        usual = TensorDataType.INT64 if function in _POSITIONAL else input.DataType
        output = _reduced(input, axes, usual if data_type is None else data_type)
        return Application(cls(Function=function, InputTensor=input, OutputTensor=output, Axes=axes))

    def check(self, strict: bool) -> Errors:
        why = f"Those are the types of Function={ReduceFunction(int(self.Function)).name}."
        if self.Function in _POSITIONAL:
            yield from rules.has_type(self, "OutputTensor", INDICES, strict, why)
        else:
            yield from rules.same_type(self, "InputTensor", "OutputTensor")
        if self.Function not in (*_POSITIONAL, ReduceFunction.MAX, ReduceFunction.MIN):
            allowed = FLOATS + INDICES if self.Function in _ON_WIDE_INTEGERS else FLOATS
            yield from rules.has_type(self, "InputTensor", allowed, strict, why)
        yield from _check_axes(self, self.Function in _POSITIONAL)

    def lower(self, p: Program) -> None:
        if self.Function in _POSITIONAL:
            _lower_arg_extreme(p, self, self.Function == ReduceFunction.ARGMAX)
            return
        with p.loop(self.InputTensor.Sizes, reduce=self.Axes) as k:
            k.store(self.OutputTensor, self._formula(p, k, k.load(self.InputTensor)))

    def _formula(self, p: Program, k: LoopBuilder, x: Expr) -> Expr:
        match self.Function:
            case ReduceFunction.AVERAGE:
                return k.sum(x) / group_size(self.InputTensor.Sizes, self.Axes, x.dtype)
            case ReduceFunction.L1:
                return k.sum(abs(x))
            case ReduceFunction.L2:
                return sqrt(k.sum(x * x))
            case ReduceFunction.LOG_SUM:
                return log(k.sum(x))
            case ReduceFunction.LOG_SUM_EXP:
                peak = where(abs(largest := k.max(x)) < math.inf, largest, 0)
                return log(k.sum(exp(x - peak))) + peak
            case ReduceFunction.MAX:
                return k.max(x)
            case ReduceFunction.MIN:
                return k.min(x)
            case ReduceFunction.MULTIPLY:
                return k.product(x)
            case ReduceFunction.SUM_SQUARE:
                return k.sum(x * x)
        return k.sum(x)


@dataclass(frozen=True, kw_only=True)
class _ArgExtreme(Operator):
    InputTensor: Input
    OutputTensor: Annotated[Output, Takes(INDICES)]
    Axes: AxisList
    AxisDirection: Direction | str = Direction.INCREASING

    data_types = NUMBERS
    finds_largest: ClassVar[bool]

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        axes: Integers | None = None,
        data_type: TensorDataType | DTypeLike = "int64",
        **attributes: Any,
    ) -> Application:
        axes = to_axes(axes, len(input.Sizes))
        output = _reduced(input, axes, data_type)
        return Application(cls.from_arguments(input=input, output=output, axes=axes, **attributes))

    def check(self, strict: bool) -> Errors:
        yield from _check_axes(self, gives_positions=True)

    def lower(self, p: Program) -> None:
        _lower_arg_extreme(p, self, self.finds_largest, self.AxisDirection == Direction.INCREASING)


class Argmax(_ArgExtreme, value=138, since="3_0"):
    """Returns the row-major position of the largest value over the Axes. NaN counts as the largest.

    Of equal values, the first is chosen, or the last if AxisDirection is DECREASING.
    """

    finds_largest = True


class Argmin(_ArgExtreme, value=137, since="3_0"):
    """Returns the row-major position of the smallest value over the Axes. NaN counts as the smallest.

    Of equal values, the first is chosen, or the last if AxisDirection is DECREASING.
    """

    finds_largest = False
