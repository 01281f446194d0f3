"""What the operators that only move or fill in values share. They work on bits, which keeps those of NaN."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anydml.core.layout import Sizes
from anydml.core.tensor import DType, TensorDesc
from anydml.ir.expr import INT64, Expr, cast, limits, where
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.schema import rules
from anydml.schema.coercion import as_element
from anydml.schema.data_types import MOVABLE
from anydml.schema.fields import Input, Output
from anydml.schema.operator import Errors, Operator


@dataclass(frozen=True, kw_only=True)
class Move(Operator):
    """From one input to one output of its type and rank."""

    InputTensor: Input
    OutputTensor: Output

    data_types = MOVABLE

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.in_order(rules.same_rank(self, "InputTensor", "OutputTensor"), self.check_sizes())

    def check_sizes(self) -> Errors:
        raise NotImplementedError


def resized(sizes: Sizes, axis: int, size: int) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def sized_but_for_axis(desc: Operator, name: str, model: str, axis: int, size: int | None = None) -> Errors:
    """On the axis itself it must have `size`, or if that is None any size."""
    own, other = desc.tensor(name), desc.tensor(model)
    assert own and other
    why = f"It must have the sizes of {model}, " + (f"with {size} on Axis." if size else "except on Axis.")
    yield from rules.has_sizes(desc, name, resized(other.Sizes, axis, size or own.Sizes[axis]), why)


def one_for_each_dimension(desc: Operator, names: Sequence[str], rank: int) -> Errors:
    return rules.has_length(desc, names, rank, "It has a value for each dimension of the tensors.")


def ones_before(desc: Operator, name: str, count: int, why: str) -> Errors:
    """Only the last `count` axes may be longer than 1."""
    tensor = desc.tensor(name)
    assert tensor
    ignored = len(tensor.Sizes) - count
    yield from rules.has_sizes(desc, name, (1,) * ignored + tensor.Sizes[ignored:], why)


def right_aligned(sizes: Sequence[int], rank: int) -> Sizes:
    """With leading 1s added or dropped to reach `rank`, as far as that can be done."""
    first = next((axis for axis, size in enumerate(sizes) if size != 1), len(sizes))
    return (1,) * (rank - len(sizes) + first) + tuple(sizes[first:])


def with_unit_axes(view: View, axis: int, count: int) -> View:
    """They go before `axis`."""
    return view[(slice(None),) * axis + (None,) * count]


def stepped(view: View, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> View:
    """Element i is the view's element starts + steps * i."""
    offset = view.offset + sum(start * stride for start, stride in zip(starts, view.strides, strict=True))
    strides = (step * stride * (size > 1) for step, stride, size in zip(steps, view.strides, sizes, strict=True))
    return replace(view, sizes=tuple(sizes), strides=tuple(strides), offset=offset)


def bits(p: Program, tensor: TensorDesc) -> View:
    return p.view(tensor).as_bits()


def bits_of(value: float, dtype: DType) -> int:
    return int(as_element(value, dtype).view(f"u{dtype.itemsize}"))


def fill(p: Program, target: View, value: int) -> None:
    """The value is loaded, so that a new one needs no new kernel."""
    p.copy(p.constant("value", np.full([1] * len(target.sizes), value, target.dtype)), target)


def from_the_end(index: Expr, size: int) -> Expr:
    """Where a negative index points on an axis of `size`. A wild one stays outside it."""
    if index.dtype.kind == "u":
        return index
    index = cast(index, INT64) if size > limits(index.dtype)[1] else index
    return where(index < 0, index + size, index)
