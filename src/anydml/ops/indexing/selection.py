"""The operators that convert between values and their positions: top K, non-zero coordinates and one-hot encoding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core import enums
from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.layout import packed_strides
from anydml.core.tensor import TensorDesc, expand_rank, packed_like, to_data_type
from anydml.core.values import to_integer
from anydml.ir.expr import UINT32, Op
from anydml.ir.program import Program
from anydml.ir.scan_sort import MAX_SORTED, Scan, Sort
from anydml.ir.view import View, temporary
from anydml.ops.movement.base import bits, resized, same_sizes_except_axis, wrap_negative
from anydml.schema import rules
from anydml.schema.arguments import to_axis
from anydml.schema.data_types import FLOATS, INDICES, MOVABLE, NUMBERS, POSITIONS, SIGNED, UNSIGNED
from anydml.schema.fields import Input, Output, Takes, UInt
from anydml.schema.operator import Application, Errors, Operator


@dataclass(frozen=True, kw_only=True)
class TopK(Operator, value=71, since="1_0"):
    """Returns the K largest values along Axis, largest first, and their indices.

    Of equal values, the earlier comes first. The function's `data_type` is the type of the indices.
    """

    InputTensor: Input
    OutputValueTensor: Output
    OutputIndexTensor: Annotated[Output, Takes(POSITIONS)]
    Axis: UInt
    K: UInt

    data_types = NUMBERS
    caveat = "K may be the whole axis. NaN is above every number, and the two zeros are equal."

    @classmethod
    def describe(
        cls, input: TensorDesc, *, k: int, axis: int = -1, data_type: TensorDataType | str = "uint32", **attributes: Any
    ) -> Application:
        axis, k = to_axis(axis, len(input.Sizes)), to_integer(k, "K", "uint32")
        values = packed_like(input, resized(input.Sizes, axis, max(min(k, input.Sizes[axis]), 1)))
        indices = TensorDesc(to_data_type(data_type, "data_type"), values.Sizes, values.Strides)
        desc = cls.from_arguments(input=input, output_value=values, output_index=indices, axis=axis, k=k, **attributes)
        return Application(desc)

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputValueTensor")
        yield from rules.in_order(rules.names_axes(self, "Axis", len(self.InputTensor.Sizes)), self._check_sizes())

    def _check_sizes(self) -> Errors:
        length = self.InputTensor.Sizes[self.Axis]
        if length > MAX_SORTED:
            yield ValidationError(
                "InputTensor", verb="has on Axis the size", actual=length, expected=f"at most {MAX_SORTED}"
            )
        yield from rules.in_order(
            rules.within(self, "K", 1, length, "That is the input's size on Axis."),
            same_sizes_except_axis(self, "OutputValueTensor", "InputTensor", self.Axis, self.K),
            rules.same_sizes(self, "OutputValueTensor", "OutputIndexTensor"),
        )

    def lower(self, p: Program) -> None:
        source, values, indices = (p.view(tensor).moved_last(self.Axis) for tensor in self.tensors().values())
        p.add(Sort(source, values, indices, getattr(self, "AxisDirection", None) != enums.AxisDirection.INCREASING))


@dataclass(frozen=True, kw_only=True)
class TopK1(TopK, value=112, since="2_1"):
    """Computes TOP_K if AxisDirection is DECREASING. If it is INCREASING, returns the K smallest, smallest first."""

    AxisDirection: enums.AxisDirection


@dataclass(frozen=True, kw_only=True)
class NonzeroCoordinates(Operator, value=133, since="3_0"):
    """Counts the elements that are not zero, and returns a row of coordinates for each, in row-major order.

    The output must have a row for every element of the input. The rows past the count are left unchanged.
    """

    InputTensor: Annotated[Input, Takes((*FLOATS, *SIGNED, *UNSIGNED))]
    OutputCountTensor: Output
    OutputCoordinatesTensor: Annotated[Output, Takes(ranks=range(2, 9))]

    data_types = (TensorDataType.UINT32,)
    caveat = "NaN is not zero."

    @classmethod
    def describe(cls, input: TensorDesc) -> Application:
        count, rows = TensorDesc("uint32", (1,)), TensorDesc("uint32", (math.prod(input.Sizes), len(input.Sizes)))
        return Application(cls(InputTensor=input, OutputCountTensor=count, OutputCoordinatesTensor=rows))

    def check(self, strict: bool) -> Errors:
        count, ones = math.prod(self.InputTensor.Sizes), (1,) * len(self.OutputCountTensor.Sizes)
        if count >= 2**32:
            why = "The count must fit in UINT32."
            yield ValidationError(
                "InputTensor", verb="has element count", actual=count, expected=f"at most {2**32 - 1}", why=why
            )
        yield from rules.has_sizes(self, "OutputCountTensor", ones, "It is one number.")
        yield from rules.in_order(rules.has_rank_from(self, "OutputCoordinatesTensor", 2), self._check_rows())

    def _check_rows(self) -> Errors:
        sizes, (*leading, _, columns) = self.InputTensor.Sizes, self.OutputCoordinatesTensor.Sizes
        least = next((len(sizes) - axis for axis, size in enumerate(sizes) if size > 1), 1)
        expected = (*[1] * len(leading), math.prod(sizes), min(max(columns, least), len(sizes)))
        why = "It has a row for each element of the input, and a column for each axis. Leading 1s need no column."
        yield from rules.has_sizes(self, "OutputCoordinatesTensor", expected, why)

    def is_partly_written(self, output: str) -> bool:
        return output == "OutputCoordinatesTensor"

    def lower(self, p: Program) -> None:
        rows = p.view(self.OutputCoordinatesTensor).with_rank(2)
        source = p.view(self.InputTensor).with_rank(rows.sizes[1])
        running = temporary("running count", UINT32, (source.count,))
        counts = View(running.buffer, UINT32, source.sizes, packed_strides(source.sizes))
        with p.loop(source.sizes) as k:
            k.store(counts, ~k.load(source).equals(0))
        p.add(Scan(running, running, Op.SUM))
        p.copy(running[-1:], p.view(self.OutputCountTensor).with_rank(1))
        with p.loop(source.sizes) as k:
            row, is_nonzero = k.load(counts) - 1, ~k.load(source).equals(0)
            for axis in range(len(source.sizes)):
                k.scatter(rows[:, axis], [row], k.index(axis), when=is_nonzero)


@dataclass(frozen=True, kw_only=True)
class OneHot(Operator, value=95, since="2_0"):
    """Encodes each index along Axis, as the second of the Values at that index and the first everywhere else.

    An index out of range selects nothing. The function's `sizes` are the output's. If the indices have one axis fewer,
    `axis` is inserted.
    """

    IndicesTensor: Annotated[Input, Takes(INDICES)]
    ValuesTensor: Input
    OutputTensor: Output
    Axis: UInt

    data_types = MOVABLE

    @classmethod
    def describe(cls, indices: TensorDesc, values: TensorDesc, *, sizes: Sequence[int], axis: int = -1) -> Application:
        output = TensorDesc(values.DataType, sizes)
        rank = len(output.Sizes)
        axis = to_axis(axis, rank)
        if len(indices.Sizes) == rank - 1:
            indices = expand_rank(indices, rank, [other for other in range(rank) if other != axis])
        desc = cls(IndicesTensor=indices, ValuesTensor=expand_rank(values, rank), OutputTensor=output, Axis=axis)
        return Application(desc)

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "ValuesTensor", "OutputTensor")
        if math.prod(self.ValuesTensor.Sizes) < 2:
            why = "It holds the value for off, then the value for on."
            yield ValidationError("ValuesTensor", verb="has element count", actual=1, expected="at least 2", why=why)
        yield from rules.in_order(
            rules.same_rank(self, "OutputTensor", "IndicesTensor", "ValuesTensor"),
            rules.names_axes(self, "Axis", len(self.OutputTensor.Sizes)),
            same_sizes_except_axis(self, "IndicesTensor", "OutputTensor", self.Axis, 1),
        )

    def lower(self, p: Program) -> None:
        values, target = bits(p, self.ValuesTensor), bits(p, self.OutputTensor)
        values = values.pick_axes([max(axis for axis, size in enumerate(values.sizes) if size > 1)])
        off, on = (values[number].with_rank(len(target.sizes)) for number in (0, 1))
        p.copy(off, target)
        with p.loop(self.IndicesTensor.Sizes) as k:
            target_index = [k.index(axis) for axis in range(len(target.sizes))]
            target_index[self.Axis] = wrap_negative(k.load(self.IndicesTensor), target.sizes[self.Axis])
            k.scatter(target, target_index, k.load(on))
