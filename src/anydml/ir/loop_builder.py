"""Builds the body of a loop. Whatever the indices hold, gathers and scatters stay in bounds."""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from anydml.core.layout import Sizes, packed_strides
from anydml.core.tensor import DType, TensorDesc
from anydml.ir.expr import (
    ALWAYS,
    INT32,
    INT64,
    NUMBERS,
    Expr,
    Op,
    Operand,
    cast,
    compute_type,
    constant,
    index_number,
    leaf,
    limits,
    maximum,
    minimum,
    number,
    parameter,
    where,
)
from anydml.ir.iteration import carried_leaves
from anydml.ir.loop import Loop, Store
from anydml.ir.view import COUNTER, View
from anydml.symbolic import as_int, larger, smaller

Index: TypeAlias = Expr | int

INT32_INDEX_LIMIT = 2**30  # sums of two numbers below this fit in 32 bits
MAX_UNROLLED = 4  # `iterate` unrolls a constant count of up to this many iterations


def index_type(largest: int) -> DType:
    return INT32 if largest < INT32_INDEX_LIMIT else INT64


@dataclass(frozen=True)
class _Affine:
    """An index as `start + dot(loop indices, steps) + rest`. Only the rest is unknown until the kernel runs."""

    steps: Sizes
    start: int = 0
    rest: Expr | None = None

    def __add__(self, other: "_Affine") -> "_Affine":
        if self.rest is None or other.rest is None:
            rest = other.rest if self.rest is None else self.rest
        else:
            rest = self.rest + other.rest
        return _Affine(tuple(map(operator.add, self.steps, other.steps)), self.start + other.start, rest)

    def __mul__(self, factor: int) -> "_Affine":
        rest = None if self.rest is None else self.rest * factor
        return _Affine(tuple(step * factor for step in self.steps), self.start * factor, rest)

    def bounds(self, sizes: Sizes) -> tuple[int, int]:
        """The least and the greatest value, without the rest."""
        extents = [step * (size - 1) for step, size in zip(self.steps, sizes, strict=True)]
        return self.start + sum(min(r, 0) for r in extents), self.start + sum(max(r, 0) for r in extents)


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
        self._bounds: dict[Hashable, list[Expr]] = {}
        self.index_type = index_type(math.prod(sizes))
        self.loads: list[View] = []
        self.stores: list[Store] = []

    def build(self) -> Loop:
        return Loop(self._sizes, self._reduced, tuple(self.loads), tuple(self.stores))

    def load(self, tensor: TensorDesc | View) -> Expr:
        view = self._view(tensor).broadcast(self._sizes)
        return leaf(Op.LOAD, self._load_number(view), compute_type(view.dtype))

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

    def is_inside(self, index: Expr, size: int) -> Expr:
        """Whether 0 <= index < size. It is the comparison that a gather makes, so a compiler can merge the two."""
        affine = self._affine(index)
        low, high = affine.bounds(self._sizes)
        if affine.rest is None and low >= 0 and high < size:
            return ALWAYS
        return self._in_bounds(affine, size, larger(-low, high, abs(affine.start)) + size)

    def gather(
        self, tensor: TensorDesc | View, indices: Sequence[Index], outside: Operand = 0, when: Expr = ALWAYS
    ) -> Expr:
        """The element at an index for each of the tensor's axes. Beyond its sizes, or unless `when`, it is `outside`.

        Sums and multiples of the loop's own indices become strides, so they cost nothing and keep loads contiguous.
        """
        view, displacement, condition = self._locate(self._view(tensor), indices, when, clamped=False)
        value = Expr(Op.GATHER, compute_type(view.dtype), (displacement, condition), self._load_number(view))
        is_zero = not isinstance(outside, Expr) and outside == 0 and math.copysign(1, outside) > 0
        return value if is_zero or condition is ALWAYS else where(condition, value, outside)

    def gather_clamped(self, tensor: TensorDesc | View, indices: Sequence[Index]) -> Expr:
        """Gathers an element with each index clamped to its axis."""
        view, displacement, condition = self._locate(self._view(tensor), indices, ALWAYS, clamped=True)
        return Expr(Op.GATHER, compute_type(view.dtype), (displacement, condition), self._load_number(view))

    def scatter(self, tensor: TensorDesc | View, indices: Sequence[Index], value: Operand, when: Expr = ALWAYS) -> None:
        """Stores at an index for each of the tensor's axes. Beyond its sizes, or unless `when`, nothing is stored."""
        view, displacement, condition = self._locate(self._view(tensor), indices, when, clamped=False)
        dtype = compute_type(view.dtype)
        self.stores.append(Store(view, Expr(Op.SCATTER, dtype, (_as_type(value, dtype), displacement, condition))))

    def iterate(self, count: Index, step: Callable[..., Sequence[Expr]], *initial: Expr) -> list[Expr]:
        """The values after `count` iterations of `values = step(iteration, *values)`. Calls may nest.

        A count that is a formula must be bounded whatever the data holds, or a kernel could run for hours.
        """
        if isinstance(count, int) and count <= MAX_UNROLLED:
            values = list(initial)
            for iteration in range(count):
                values = list(step(constant(iteration, self.index_type), *values))
            return values
        trip_count = (
            count if isinstance(count, Expr) else index_number(count, index_type(max(count, math.prod(self._sizes))))
        )
        starts = constant(0, trip_count.dtype), *initial
        counter, *carried = carried_leaves(self._nesting, starts)
        self._nesting += 1
        updates = list(step(counter, *carried))
        self._nesting -= 1
        assert [update.dtype for update in updates] == [value.dtype for value in initial]
        if isinstance(count, Expr):
            updates = [where(counter < count, *choice) for choice in zip(updates, carried, strict=True)]
        node = Expr(Op.ITERATE, trip_count.dtype, (trip_count, *starts, counter + 1, *updates), self._nesting)
        return [Expr(Op.RESULT, value.dtype, (node,), position) for position, value in enumerate(initial, 1)]

    def _view(self, tensor: TensorDesc | View) -> View:
        if isinstance(tensor, View):
            return tensor
        assert self._view_of is not None
        return self._view_of(tensor)

    def _load_number(self, view: View) -> int:
        if view not in self.loads:
            self.loads.append(view)
        return self.loads.index(view)

    def _counter(self, steps: Sizes, dtype: DType) -> Expr:
        return self.load(View(COUNTER, dtype, self._sizes, steps))

    def _affine(self, index: Index) -> _Affine:
        no_steps = (0,) * len(self._sizes)
        if isinstance(index, int) or index.op in NUMBERS:
            return _Affine(no_steps, index if isinstance(index, int) else as_int(index.value))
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
                case Op.MULTIPLY, (a, b) if b.op in NUMBERS:
                    return self._affine(a) * as_int(b.value)
                case Op.MULTIPLY, (a, b) if a.op in NUMBERS:
                    return self._affine(b) * as_int(a.value)
        return _Affine(no_steps, 0, index)

    def _locate(self, view: View, indices: Sequence[Index], when: Expr, clamped: bool) -> tuple[View, Expr, Expr]:
        """A view with the loop's sizes, the displacement from it, and the condition for touching memory."""
        regular = self._affine(0)  # the part of the address that becomes strides
        irregular: list[tuple[Expr, int]] = []  # the other parts, each with its stride
        conditions = [] if when is ALWAYS else [when]
        max_displacement = 0  # wherever the conditions hold
        for axis, (index, size, stride) in enumerate(zip(indices, view.sizes, view.strides, strict=True)):
            affine = self._affine(index)
            low, high = affine.bounds(self._sizes)
            largest = larger(-low, high, abs(affine.start)) + size
            if affine.rest is not None or low < 0 or high >= size:
                if clamped:
                    affine = replace(self._affine(0), rest=_clamped(index, size))
                    largest = size
                else:
                    conditions.append(self._in_bounds(affine, size, largest, axis))
            regular += replace(affine, rest=None) * stride
            if affine.rest is not None and stride:
                irregular.append((affine.rest, stride))
            max_displacement += 2 * largest * abs(stride)
        dtype = index_type(max_displacement // 2)
        terms = [cast(rest, dtype) * stride if stride != 1 else cast(rest, dtype) for rest, stride in irregular]
        if regular.start or not terms:
            terms.append(index_number(regular.start, dtype))
        strides = tuple(step if size > 1 else 0 for step, size in zip(regular.steps, self._sizes, strict=True))
        condition = functools.reduce(operator.and_, conditions) if conditions else ALWAYS
        return replace(view, sizes=self._sizes, strides=strides), sum(terms[1:], terms[0]), condition

    def _in_bounds(self, index: _Affine, size: int, largest: int, axis: int | None = None) -> Expr:
        """The condition 0 <= index < size. As unsigned, a negative index is too large, so one comparison does."""
        dtype = INT64 if index.rest is not None and index.rest.dtype.itemsize > 4 else index_type(largest)
        terms = [self._counter(index.steps, dtype)] if any(index.steps) else []
        if index.rest is not None:
            terms.append(cast(index.rest, dtype))
        if index.start or not terms:
            terms.append(index_number(index.start, dtype))
        unsigned = np.dtype(f"u{dtype.itemsize}")
        along = tuple(map(bool, index.steps)) if any(index.steps) else axis
        return cast(sum(terms[1:], terms[0]), unsigned) < self._bound(size, unsigned, along)

    def _bound(self, size: int, dtype: DType, along: Hashable) -> Expr:
        """The taps of a window share one parameter for a bound, so that a compiler can merge their comparisons.

        Only the bounds `along` one axis are compared, so sizes that are equal by chance do not change the kernel.
        """
        bounds = self._bounds.setdefault((along, dtype), [])
        if not any(bound.value == size for bound in bounds):
            bounds.append(parameter(size, dtype))
        return next(bound for bound in bounds if bound.value == size)


def _clamped(index: Index, size: int) -> Expr:
    index = index if isinstance(index, Expr) else index_number(index, INT64)
    index = minimum(index, parameter(smaller(size - 1, limits(index.dtype)[1]), index.dtype))
    return maximum(index, 0) if index.dtype.kind == "i" else index


def _as_type(value: Operand, dtype: DType) -> Expr:
    return cast(value, dtype) if isinstance(value, Expr) else number(value, dtype)
