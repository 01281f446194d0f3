"""Gathers and scatters.

A negative index counts from the end. A read out of range is clamped, and a write out of range is dropped.
"""

import itertools
from dataclasses import dataclass
from typing import Annotated

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, expand_rank, packed_like
from anydml.core.values import to_integer
from anydml.ir.expr import Expr
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.movement.base import (
    bits,
    has_leading_ones,
    right_aligned,
    same_sizes_except_axis,
    with_unit_axes,
    wrap_negative,
)
from anydml.schema import rules
from anydml.schema.arguments import to_axis
from anydml.schema.data_types import INDICES, MOVABLE
from anydml.schema.fields import Input, Output, Takes, UInt
from anydml.schema.operator import Application, Errors, Operator

Indices = Annotated[Input, Takes(INDICES)]

CLAMPED = "An index out of range is clamped."
DROPPED = "An update whose index is out of range is dropped. Of several updates to one element, any may win."


@dataclass(frozen=True, kw_only=True)
class _Indexing(Operator):
    InputTensor: Input
    IndicesTensor: Indices

    data_types = MOVABLE

    def check(self, strict: bool) -> Errors:
        names = list(self.tensors())
        yield from rules.same_type(self, *(name for name in names if name != "IndicesTensor"))
        yield from rules.in_order(rules.same_rank(self, *names), self.check_sizes())

    def check_sizes(self) -> Errors:
        raise NotImplementedError

    @property
    def _rank(self) -> int:
        return len(self.InputTensor.Sizes)


def _last_axes(name: str, rank: int, count: int) -> dict[str, Sizes]:
    return {name: tuple(range(rank - max(count, 1), rank))}


@dataclass(frozen=True, kw_only=True)
class Gather(_Indexing, value=67, since="1_0"):
    """Gathers along Axis, as numpy.take does: output[a..., i..., b...] = input[a..., indices[i...], b...].

    Only the last IndexDimensions axes of the indices are used. The function takes arrays of any ranks, and uses all
    their axes.
    """

    OutputTensor: Output
    Axis: UInt
    IndexDimensions: UInt

    caveat = CLAMPED

    @classmethod
    def describe(
        cls, input: TensorDesc, indices: TensorDesc, *, axis: int, index_dimensions: int | None = None
    ) -> Application:
        axis, count = to_axis(axis, len(input.Sizes)), len(indices.Sizes)
        count = count if index_dimensions is None else to_integer(index_dimensions, "IndexDimensions", "uint32")
        sizes = _gathered_sizes(input.Sizes, indices.Sizes, axis, count)
        rank = max(len(input.Sizes), len(indices.Sizes), len(sizes))
        desc = cls(
            InputTensor=expand_rank(input, rank),
            IndicesTensor=expand_rank(indices, rank),
            OutputTensor=expand_rank(packed_like(input, sizes or (1,)), rank),
            Axis=axis + rank - len(input.Sizes),
            IndexDimensions=count,
        )
        return Application(desc, _last_axes("OutputTensor", rank, len(sizes)))

    def check_sizes(self) -> Errors:
        count = self.IndexDimensions
        sizes = right_aligned(
            _gathered_sizes(self.InputTensor.Sizes, self.IndicesTensor.Sizes, self.Axis, count), self._rank
        )
        why = "They are the input's, with those of the indices in place of Axis. All tensors need that many dimensions."
        return rules.in_order(
            rules.names_axes(self, "Axis", self._rank),
            rules.within(self, "IndexDimensions", 0, self._rank),
            has_leading_ones(self, "IndicesTensor", count, f"IndexDimensions says that only the last {count} count."),
            rules.has_sizes(self, "OutputTensor", sizes, why),
        )

    def lower(self, p: Program) -> None:
        source, axis, count = bits(p, self.InputTensor), self.Axis, max(self.IndexDimensions, 1)
        indices = p.view(self.IndicesTensor).with_rank(count)
        indices = with_unit_axes(indices.with_rank(axis + count), axis + count, self._rank - axis - 1)
        target = bits(p, self.OutputTensor)
        if not self.IndexDimensions:
            target = with_unit_axes(target[0], axis, 1)
        target = target.with_rank(len(indices.sizes))
        with p.loop(target.sizes) as k:
            source_index = [k.index(loop_axis) for loop_axis in range(len(target.sizes))]
            source_index[axis : axis + count] = [wrap_negative(k.load(indices), source.sizes[axis])]
            k.store(target, k.gather_clamped(source, source_index))


def _gathered_sizes(input: Sizes, indices: Sizes, axis: int, count: int) -> Sizes:
    return input[:axis] + indices[max(len(indices) - count, 0) :] + input[axis + 1 :]


@dataclass(frozen=True, kw_only=True)
class GatherElements(_Indexing, value=107, since="2_1"):
    """Gathers one element for each index, as numpy.take_along_axis does.

    Each output element comes from the same position in the input, except that its index gives the position on Axis.
    """

    OutputTensor: Output
    Axis: UInt

    caveat = CLAMPED

    @classmethod
    def describe(cls, input: TensorDesc, indices: TensorDesc, *, axis: int) -> Application:
        output, axis = packed_like(input, indices.Sizes), to_axis(axis, len(input.Sizes))
        return Application(cls(InputTensor=input, IndicesTensor=indices, OutputTensor=output, Axis=axis))

    def check_sizes(self) -> Errors:
        return _check_elements(self, "OutputTensor")

    def lower(self, p: Program) -> None:
        with p.loop(self.IndicesTensor.Sizes) as k:
            k.store(bits(p, self.OutputTensor), k.gather_clamped(bits(p, self.InputTensor), _element_index(k, self)))


@dataclass(frozen=True, kw_only=True)
class ScatterElements(_Indexing, value=94, since="2_0"):
    """Copies the input, and replaces the elements that GATHER_ELEMENTS would read with the updates."""

    UpdatesTensor: Input
    OutputTensor: Output
    Axis: UInt

    caveat = DROPPED

    @classmethod
    def describe(cls, input: TensorDesc, indices: TensorDesc, updates: TensorDesc, *, axis: int) -> Application:
        output, axis = packed_like(input), to_axis(axis, len(input.Sizes))
        return Application(cls.from_arguments(input=input, indices=indices, updates=updates, output=output, axis=axis))

    def check_sizes(self) -> Errors:
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        yield from _check_elements(self, "UpdatesTensor")

    def lower(self, p: Program) -> None:
        p.copy(self.InputTensor, self.OutputTensor)
        with p.loop(self.IndicesTensor.Sizes) as k:
            k.scatter(bits(p, self.OutputTensor), _element_index(k, self), k.load(bits(p, self.UpdatesTensor)))


def _check_elements(desc: GatherElements | ScatterElements, selected: str) -> Errors:
    return rules.in_order(
        rules.names_axes(desc, "Axis", desc._rank),
        same_sizes_except_axis(desc, "IndicesTensor", "InputTensor", desc.Axis),
        rules.same_sizes(desc, "IndicesTensor", selected),
    )


def _element_index(k: LoopBuilder, desc: GatherElements | ScatterElements) -> list[Expr]:
    index = wrap_negative(k.load(desc.IndicesTensor), desc.InputTensor.Sizes[desc.Axis])
    return [index if axis == desc.Axis else k.index(axis) for axis in range(desc._rank)]


class _NdIndexing(_Indexing):
    """The base of GATHER_ND and SCATTER_ND.

    The last axis of the indices holds a tuple, which selects a slice of the input. Both tensors may begin with batch
    axes.
    """

    InputDimensionCount: int
    IndicesDimensionCount: int

    @property
    def _batch_rank(self) -> int:
        return getattr(self, "BatchDimensionCount", 0)

    @property
    def _sizes(self) -> tuple[Sizes, Sizes]:
        """The sizes of the input and of the indices, without the leading axes that the dimension counts exclude."""
        input, indices = self.InputTensor.Sizes, self.IndicesTensor.Sizes
        return input[-self.InputDimensionCount :], indices[-self.IndicesDimensionCount :]

    def _check_slices(self, selected: str) -> Errors:
        counts = {"InputTensor": "InputDimensionCount", "IndicesTensor": "IndicesDimensionCount"}
        why = "Only as many as {} says may differ from 1, at the end."
        return rules.in_order(
            itertools.chain(*(rules.within(self, count, 1, self._rank) for count in counts.values())),
            itertools.chain(*(has_leading_ones(self, t, getattr(self, n), why.format(n)) for t, n in counts.items())),
            self._check_tuples(selected),
        )

    def _check_tuples(self, selected: str) -> Errors:
        (input, indices), batch = self._sizes, self._batch_rank
        if batch >= min(len(input), len(indices)):
            why = "It must be below InputDimensionCount and IndicesDimensionCount."
            yield from rules.within(self, "BatchDimensionCount", 0, min(len(input), len(indices)) - 1, why)
        elif indices[:batch] != input[:batch]:
            why = "Its batches must be those of InputTensor."
            yield ValidationError(
                "IndicesTensor", verb="has the batch sizes", actual=indices[:batch], expected=input[:batch], why=why
            )
        elif indices[-1] > len(input) - batch:
            expected, why = f"at most {len(input) - batch}", "It counts the input's axes that each tuple indexes."
            yield ValidationError(
                "IndicesTensor", verb="has the last size", actual=indices[-1], expected=expected, why=why
            )
        else:
            why = "They are those of the indices less the last, then those of the input that no tuple indexes."
            yield from rules.has_sizes(
                self, selected, right_aligned(_slice_sizes(input, indices, batch), self._rank), why
            )

    def _as_slices(self, selected: View) -> View:
        """Views the output or the updates with one extra leading axis, so that there is always at least one axis."""
        return selected.with_rank(1 + len(_slice_sizes(*self._sizes, self._batch_rank)))

    def _input_index(self, p: Program, k: LoopBuilder) -> list[Expr | int]:
        """The index into the input, in a loop over the sizes of `_as_slices`."""
        (input, indices), batch = self._sizes, self._batch_rank
        tuples, inner = p.view(self.IndicesTensor).with_rank(1 + len(indices)), len(input) - batch - indices[-1]
        source_index: list[Expr | int] = [0] * (self._rank - len(input))
        source_index += [k.index(1 + axis) for axis in range(batch)]
        for number, size in enumerate(input[batch : batch + indices[-1]]):
            component = with_unit_axes(tuples.along(len(indices), number), len(indices), inner)
            source_index.append(wrap_negative(k.load(component), size))
        return source_index + [k.index(len(indices) + axis) for axis in range(inner)]


def _slice_sizes(input: Sizes, indices: Sizes, batch: int) -> Sizes:
    return indices[:-1] + input[batch + indices[-1] :]


def _dimension_counts(input: TensorDesc, indices: TensorDesc) -> dict[str, int]:
    return {"input_dimension_count": len(input.Sizes), "indices_dimension_count": len(indices.Sizes)}


@dataclass(frozen=True, kw_only=True)
class GatherNd(_NdIndexing, value=108, since="2_1"):
    """Gathers a slice for each tuple on the indices' last axis: output[i..., b...] = input[*indices[i...], b...].

    The two dimension counts say how many of each tensor's last axes are used. The function takes arrays of any ranks,
    and uses all their axes.
    """

    OutputTensor: Output
    InputDimensionCount: UInt
    IndicesDimensionCount: UInt

    caveat = CLAMPED

    @classmethod
    def describe(cls, input: TensorDesc, indices: TensorDesc) -> Application:
        return cls._described(input, indices)

    @classmethod
    def _described(cls, input: TensorDesc, indices: TensorDesc, **batches: int) -> Application:
        sizes = _slice_sizes(input.Sizes, indices.Sizes, sum(batches.values()))
        rank = max(len(input.Sizes), len(indices.Sizes), len(sizes))
        desc = cls.from_arguments(
            input=expand_rank(input, rank),
            indices=expand_rank(indices, rank),
            output=TensorDesc(input.DataType, right_aligned(sizes, rank)),
            **_dimension_counts(input, indices),
            **batches,
        )
        return Application(desc, _last_axes("OutputTensor", rank, len(sizes)))

    def check_sizes(self) -> Errors:
        return self._check_slices("OutputTensor")

    def lower(self, p: Program) -> None:
        target = self._as_slices(bits(p, self.OutputTensor))
        with p.loop(target.sizes) as k:
            k.store(target, k.gather_clamped(bits(p, self.InputTensor), self._input_index(p, k)))


@dataclass(frozen=True, kw_only=True)
class GatherNd1(GatherNd, value=140, since="3_0"):
    """Computes GATHER_ND within each batch.

    Of the axes that are used, the first BatchDimensionCount are batch axes in all three tensors.
    """

    BatchDimensionCount: UInt = 0

    @classmethod
    def describe(cls, input: TensorDesc, indices: TensorDesc, *, batch_dimension_count: int = 0) -> Application:
        count = to_integer(batch_dimension_count, "BatchDimensionCount", "uint32")
        return cls._described(input, indices, batch_dimension_count=count)


@dataclass(frozen=True, kw_only=True)
class ScatterNd(_NdIndexing, value=109, since="2_1"):
    """Copies the input, and replaces the slices that GATHER_ND would read with the updates."""

    UpdatesTensor: Input
    OutputTensor: Output
    InputDimensionCount: UInt
    IndicesDimensionCount: UInt

    caveat = DROPPED

    @classmethod
    def describe(cls, input: TensorDesc, indices: TensorDesc, updates: TensorDesc) -> Application:
        rank = max(len(tensor.Sizes) for tensor in (input, indices, updates))
        tensors = {"input": input, "indices": indices, "updates": updates, "output": packed_like(input)}
        desc = cls.from_arguments(
            **{name: expand_rank(t, rank) for name, t in tensors.items()}, **_dimension_counts(input, indices)
        )
        return Application(desc, _last_axes("OutputTensor", rank, len(input.Sizes)))

    def check_sizes(self) -> Errors:
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        yield from self._check_slices("UpdatesTensor")

    def lower(self, p: Program) -> None:
        p.copy(self.InputTensor, self.OutputTensor)
        updates = self._as_slices(bits(p, self.UpdatesTensor))
        with p.loop(updates.sizes) as k:
            k.scatter(bits(p, self.OutputTensor), self._input_index(p, k), k.load(updates))
