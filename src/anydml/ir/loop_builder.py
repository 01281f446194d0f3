"""The body of a loop, as operators write it. Whatever the indices hold, its gathers and scatters stay in bounds."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from anydml.core.layout import Sizes, packed_strides
from anydml.core.tensor import DType, TensorDesc
from anydml.ir.expr import (
    ALWAYS,
    INT32,
    INT64,
    Expr,
    Op,
    Operand,
    cast,
    compute_type,
    constant,
    leaf,
    limits,
    maximum,
    minimum,
    where,
)
from anydml.ir.iteration import carried_leaves
from anydml.ir.loop import Loop, Store
from anydml.ir.view import COUNTER, View

Index: TypeAlias = Expr | int

NARROW = 2**30  # sums of two numbers below this fit in 32 bits
UNROLLED = 4  # `iterate` writes out a known count of up to this many turns


def index_type(largest: int) -> DType:
    return INT32 if largest < NARROW else INT64


@dataclass(frozen=True)
class _Affine:
    """An index as `start + dot(loop indices, steps) + rest`. Only the rest is unknown until the kernel runs."""

    steps: Sizes
    start: int = 0
    rest: Expr | None = None

    def __add__(self, other: "_Affine") -> "_Affine":
        rest = other.rest if self.rest is None else self.rest if other.rest is None else self.rest + other.rest
        return _Affine(tuple(map(operator.add, self.steps, other.steps)), self.start + other.start, rest)

    def __mul__(self, factor: int) -> "_Affine":
        rest = None if self.rest is None else self.rest * factor
        return _Affine(tuple(step * factor for step in self.steps), self.start * factor, rest)

    def span(self, sizes: Sizes) -> tuple[int, int]:
        """The least and the greatest value, without the rest."""
        reaches = [step * (size - 1) for step, size in zip(self.steps, sizes, strict=True)]
        return self.start + sum(min(r, 0) for r in reaches), self.start + sum(max(r, 0) for r in reaches)


class LoopBuilder:
    """Builds a `Loop`. Tensors that are loaded or stored are broadcast from their axes of size 1."""

    def __init__(
        self, sizes: Sizes, reduce: Sequence[int] = (), view_of: Callable[[TensorDesc], View] | None = None
    ) -> None:
        """`view_of` finds the view of an operator's tensor. Without it the builder takes only views."""
        self._sizes = sizes
        self._reduced = tuple(sorted(reduce))
        self._view_of = view_of
        self._nesting = 0  # how many calls of `iterate` are under way
        self.index_type = index_type(math.prod(sizes))
        self.loads: list[View] = []
        self.stores: list[Store] = []

    def build(self) -> Loop:
        return Loop(self._sizes, self._reduced, tuple(self.loads), tuple(self.stores))

    def load(self, tensor: TensorDesc | View) -> Expr:
        view = self._view(tensor).broadcast(self._sizes)
        return leaf(Op.LOAD, self._number(view), compute_type(view.dtype))

    def store(self, tensor: TensorDesc | View, value: Operand) -> None:
        view = self._view(tensor).broadcast(self._sizes)
        self.stores.append(Store(view, _as_type(value, compute_type(view.dtype))))

    def sum(self, value: Expr) -> Expr:
        return Expr(Op.SUM, value.dtype, (value,))

    def product(self, value: Expr) -> Expr:
        return Expr(Op.PRODUCT_OF, value.dtype, (value,))

    def max(self, value: Expr) -> Expr:
        return Expr(Op.MAXIMUM_OF, value.dtype, (value,))

    def min(self, value: Expr) -> Expr:
        return Expr(Op.MINIMUM_OF, value.dtype, (value,))

    def index(self, *axes: int, dtype: DType | None = None) -> Expr:
        """The loop's index on an axis, or its row-major position over several."""
        steps = dict(zip(axes, packed_strides([self._sizes[axis] for axis in axes]), strict=True))
        return self._counter(tuple(steps.get(axis, 0) for axis in range(len(self._sizes))), dtype or self.index_type)

    def gather(
        self, tensor: TensorDesc | View, indices: Sequence[Index], outside: Operand = 0, when: Expr = ALWAYS
    ) -> Expr:
        """The element at an index for each of the tensor's axes. Beyond its sizes, or unless `when`, it is `outside`.

        Sums and multiples of the loop's own indices become strides, so they cost nothing and keep loads contiguous.
        """
        view, displacement, condition = self._locate(self._view(tensor), indices, when, clamped=False)
        value = Expr(Op.GATHER, compute_type(view.dtype), (displacement, condition), self._number(view))
        is_zero = not isinstance(outside, Expr) and outside == 0 and math.copysign(1, outside) > 0
        return value if is_zero or condition is ALWAYS else where(condition, value, outside)

    def gather_clamped(self, tensor: TensorDesc | View, indices: Sequence[Index]) -> Expr:
        """As `gather`, but an index beyond an end of its axis counts as that end."""
        view, *place = self._locate(self._view(tensor), indices, ALWAYS, clamped=True)
        return Expr(Op.GATHER, compute_type(view.dtype), tuple(place), self._number(view))

    def scatter(self, tensor: TensorDesc | View, indices: Sequence[Index], value: Operand, when: Expr = ALWAYS) -> None:
        """Stores at an index for each of the tensor's axes. Beyond its sizes, or unless `when`, nothing is stored."""
        view, *place = self._locate(self._view(tensor), indices, when, clamped=False)
        dtype = compute_type(view.dtype)
        self.stores.append(Store(view, Expr(Op.SCATTER, dtype, (_as_type(value, dtype), *place))))

    def iterate(self, count: Index, step: Callable[..., Sequence[Expr]], *initial: Expr) -> list[Expr]:
        """What is left after `count` turns of `values = step(turn, *values)`. Calls may nest.

        A count that is a formula must be bounded whatever the data holds, or a kernel could run for hours.
        """
        if isinstance(count, int) and count <= UNROLLED:
            values = list(initial)
            for turn in range(count):
                values = list(step(constant(turn, self.index_type), *values))
            return values
        turns = count if isinstance(count, Expr) else constant(count, index_type(max(count, math.prod(self._sizes))))
        starts = constant(0, turns.dtype), *initial
        counter, *carried = carried_leaves(self._nesting, starts)
        self._nesting += 1
        updates = list(step(counter, *carried))
        self._nesting -= 1
        assert [update.dtype for update in updates] == [value.dtype for value in initial]
        if isinstance(count, Expr):
            updates = [where(counter < count, *choice) for choice in zip(updates, carried, strict=True)]
        iteration = Expr(Op.ITERATE, turns.dtype, (turns, *starts, counter + 1, *updates), self._nesting)
        return [Expr(Op.RESULT, value.dtype, (iteration,), number) for number, value in enumerate(initial, 1)]

    def _view(self, tensor: TensorDesc | View) -> View:
        if isinstance(tensor, View):
            return tensor
        assert self._view_of is not None
        return self._view_of(tensor)

    def _number(self, view: View) -> int:
        if view not in self.loads:
            self.loads.append(view)
        return self.loads.index(view)

    def _counter(self, steps: Sizes, dtype: DType) -> Expr:
        return self.load(View(COUNTER, dtype, self._sizes, steps))

    def _affine(self, index: Index) -> _Affine:
        still = (0,) * len(self._sizes)
        if isinstance(index, int) or index.op == Op.CONSTANT:
            return _Affine(still, index if isinstance(index, int) else int(index.value))
        if index.op == Op.LOAD and self.loads[index.index].is_counter:
            return _Affine(self.loads[index.index].strides)
        if index.dtype in (INT32, INT64):
            match index.op, index.args:
                case Op.ADD, (a, b):
                    return self._affine(a) + self._affine(b)
                case Op.SUBTRACT, (a, b):
                    return self._affine(a) + self._affine(b) * -1
                case Op.NEGATE, (a,):
                    return self._affine(a) * -1
                case (Op.MULTIPLY, (a, Expr(op=Op.CONSTANT) as b)) | (Op.MULTIPLY, (Expr(op=Op.CONSTANT) as b, a)):
                    return self._affine(a) * int(b.value)
        return _Affine(still, 0, index)

    def _locate(self, view: View, indices: Sequence[Index], when: Expr, clamped: bool) -> tuple[View, Expr, Expr]:
        """A view with the loop's sizes, the displacement from it, and the condition for touching memory."""
        regular, terms, conditions = self._affine(0), [], [] if when is ALWAYS else [when]
        reach = 0  # bounds the displacement wherever the conditions hold
        for index, size, stride in zip(indices, view.sizes, view.strides, strict=True):
            parts = self._affine(index)
            low, high = parts.span(self._sizes)
            largest = max(-low, high, abs(parts.start)) + size
            if parts.rest is not None or low < 0 or high >= size:
                if clamped:
                    parts, largest = replace(self._affine(0), rest=_clamped(index, size)), size
                else:
                    conditions.append(self._is_below(parts, size, largest))
            regular += replace(parts, rest=None) * stride
            terms += [(parts.rest, stride)] if parts.rest is not None and stride else []
            reach += 2 * largest * abs(stride)
        dtype = index_type(reach // 2)
        moves = [cast(rest, dtype) * stride if stride != 1 else cast(rest, dtype) for rest, stride in terms]
        moves += [constant(regular.start, dtype)] if regular.start or not moves else []
        strides = tuple(step if size > 1 else 0 for step, size in zip(regular.steps, self._sizes, strict=True))
        condition = functools.reduce(operator.and_, conditions) if conditions else ALWAYS
        return replace(view, sizes=self._sizes, strides=strides), sum(moves[1:], moves[0]), condition

    def _is_below(self, index: _Affine, size: int, largest: int) -> Expr:
        """Taken as unsigned, a negative index is too large, so one comparison guards both ends."""
        dtype = INT64 if index.rest is not None and index.rest.dtype.itemsize > 4 else index_type(largest)
        terms = [self._counter(index.steps, dtype)] if any(index.steps) else []
        terms += [] if index.rest is None else [cast(index.rest, dtype)]
        terms += [constant(index.start, dtype)] if index.start or not terms else []
        return cast(sum(terms[1:], terms[0]), np.dtype(f"u{dtype.itemsize}")) < size


def _clamped(index: Index, size: int) -> Expr:
    index = index if isinstance(index, Expr) else constant(index, INT64)
    index = minimum(index, min(size - 1, limits(index.dtype)[1]))
    return maximum(index, 0) if index.dtype.kind == "i" else index


def _as_type(value: Operand, dtype: DType) -> Expr:
    return cast(value, dtype) if isinstance(value, Expr) else constant(value, dtype)
