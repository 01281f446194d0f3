"""The base class, rules and views of the operators that only move or fill in values.

These operators copy bits as unsigned integers, which preserves the payload of a NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
from anydml.symbolic import one_instruction


@dataclass(frozen=True, kw_only=True)
class Move(Operator):
    """An operator with one input, and one output of the same type and rank."""

    InputTensor: Input
    OutputTensor: Output

    data_types = MOVABLE

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.in_order(rules.same_rank(self, "InputTensor", "OutputTensor"), self.check_sizes())

    def check_sizes(self) -> Errors:
        raise NotImplementedError


def resized(sizes: Sizes, axis: int, size: int) -> Sizes:
    """The sizes, with the one on `axis` replaced."""
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def same_sizes_except_axis(desc: Operator, name: str, reference: str, axis: int, size: int | None = None) -> Errors:
    """Checks that a tensor has the sizes of `reference` on every other axis, and `size` on `axis` if that is given."""
    own, other = desc.tensor(name), desc.tensor(reference)
    assert own and other
    if own.Sizes != (sizes := resized(other.Sizes, axis, size or own.Sizes[axis])):
        why = f"It must have the sizes of {reference}, " + (f"with {size} on Axis." if size else "except on Axis.")
        yield from rules.has_sizes(desc, name, sizes, why)


def one_for_each_dimension(desc: Operator, names: Sequence[str], rank: int) -> Errors:
    return rules.has_length(desc, names, rank, "It has a value for each dimension of the tensors.")


def has_leading_ones(desc: Operator, name: str, count: int, why: str) -> Errors:
    """Checks that only the last `count` axes are longer than 1."""
    tensor = desc.tensor(name)
    assert tensor
    ignored = len(tensor.Sizes) - count
    yield from rules.has_sizes(desc, name, (1,) * ignored + tensor.Sizes[ignored:], why)


def right_aligned(sizes: Sequence[int], rank: int) -> Sizes:
    """Adds or drops leading 1s to reach `rank`. The result is longer if there are too few 1s to drop."""
    first = next((axis for axis, size in enumerate(sizes) if size != 1), len(sizes))
    return (1,) * (rank - len(sizes) + first) + tuple(sizes[first:])


def with_unit_axes(view: View, axis: int, count: int) -> View:
    """Inserts `count` axes of size 1 before `axis`."""
    return view[(slice(None),) * axis + (None,) * count]


def strided_slice(view: View, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> View:
    """The view whose element i is this view's element starts + steps * i."""
    offset = view.offset + sum(start * stride for start, stride in zip(starts, view.strides, strict=True))
    axes = zip(steps, view.strides, sizes, strict=True)
    strides = (step * stride if size > 1 else 0 for step, stride, size in axes)
    return replace(view, sizes=tuple(sizes), strides=tuple(strides), offset=offset)


def bits(p: Program, tensor: TensorDesc) -> View:
    return p.view(tensor).as_bits()


@one_instruction
def bits_of(value: float, dtype: DType) -> int:
    return int(as_element(value, dtype).view(f"u{dtype.itemsize}"))


def fill(p: Program, target: View, value: int) -> None:
    """Fills the target. It is a copy, so that in a graph its readers can load the single value instead."""
    p.copy(p.numbers("value", [value], target.dtype).with_rank(len(target.sizes)), target)


def wrap_negative(index: Expr, size: int) -> Expr:
    """Adds `size` to a negative index, so that it counts from the end. An index out of range stays out of range."""
    if index.dtype.kind == "u":
        return index
    index = cast(index, INT64) if size > limits(index.dtype)[1] else index
    return where(index < 0, index + size, index)
