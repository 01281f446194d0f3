"""Reductions over axes, the positions of extremes, and running sums and products."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.ir.expr import BOOL, FLOAT64, INT64
from anydml.onnx.converters.composition import apply, distinct_axes, maximum, minimum, with_type_of
from anydml.onnx.evaluation.folding import can_fold
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, empty, full
from anydml.schema.arguments import to_axis

_FUNCTIONS = {
    "ReduceL1": "l1",
    "ReduceL2": "l2",
    "ReduceLogSum": "log_sum",
    "ReduceLogSumExp": "log_sum_exp",
    "ReduceMax": "max",
    "ReduceMean": "average",
    "ReduceMin": "min",
    "ReduceProd": "multiply",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum_square",
}
_IDENTITY_ON_ONE_VALUE = (
    "average",
    "log_sum_exp",
    "max",
    "min",
    "multiply",
    "sum",
)  # of a single value, they give that value
_INTEGER_FOLDS: dict[str, Callable[..., Any]] = {"max": np.max, "min": np.min, "multiply": np.prod, "sum": np.sum}
_PAIRWISE: dict[str, Callable[..., Tensor]] = {
    "max": maximum,
    "min": minimum,
    "multiply": operator.mul,
    "sum": operator.add,
}
_EMPTY_RESULTS = {
    "log_sum": -math.inf,
    "log_sum_exp": -math.inf,
    "max": -math.inf,
    "min": math.inf,
    "multiply": 1,
}  # the others give 0


def reduce(x: Tensor, function: str, axes: Sizes) -> Tensor:
    """Reduces by one of DirectML's functions, for any type and shape. The axes are kept with size 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    if not x.size:
        return full(shape, _saturated(_EMPTY_RESULTS.get(function, 0), x), x.dtype)
    if shape == x.shape and function in _IDENTITY_ON_ONE_VALUE:
        return x
    if not axes:
        return reduce(x.reshape((-1, 1)), function, (1,)).reshape(shape)
    if not x.is_float:
        if function in _INTEGER_FOLDS and can_fold([x], x.size):
            return constant(_INTEGER_FOLDS[function](x.read(), axes, keepdims=True).astype(x.dtype))
        if function in _INTEGER_FOLDS and x.elements is not None and x.rank == 1:
            parts = (x[index : index + 1] for index in range(x.size))
            return functools.reduce(_PAIRWISE[function], parts)
        if function == "average":
            wide = x if x.dtype.itemsize == 8 else x.astype(INT64)
            return (reduce(wide, "sum", axes) / (x.size // math.prod(shape))).astype(x.dtype)
        if function in ("l2", "log_sum", "log_sum_exp"):
            return reduce(x.astype(FLOAT64), function, axes).astype(x.dtype)
    return with_type_of(apply(dml.reduce, x, function=function, axes=sorted(axes)), x)


def _saturated(value: float, x: Tensor) -> float:
    """Replaces an infinity by the end of the range, if x's type has no infinity."""
    if x.is_float or math.isfinite(value):
        return value
    if x.dtype == BOOL:
        return value > 0
    return np.iinfo(x.dtype).max if value > 0 else np.iinfo(x.dtype).min


def _reduction(function: str) -> Callable[..., Tensor]:
    def convert(
        x: Tensor, axes: Tensor | Sequence[int] | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        reduced = () if axes is None else distinct_axes(axes, x.rank)
        if not reduced and not noop_with_empty_axes:
            reduced = tuple(range(x.rank))
        return _with_axes(reduce(x, function, reduced), reduced, keepdims)

    return convert


def _with_axes(result: Tensor, reduced: Sizes, keepdims: int) -> Tensor:
    return result.reshape([size for axis, size in enumerate(result.shape) if keepdims or axis not in reduced])


def _arg_reduction(kernel: Callable[..., Any]) -> Callable[..., Tensor]:
    def convert(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        axis = to_axis(axis, x.rank)
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        if 0 in shape:
            return _with_axes(empty(shape, INT64), (axis,), keepdims)
        if not x.size:
            raise ValidationError(
                "The input", verb="has shape", actual=x.shape, expected=f"some elements on axis {axis}"
            )
        direction = "decreasing" if select_last_index else "increasing"
        return _with_axes(apply(kernel, x, axes=axis, axis_direction=direction), (axis,), keepdims)

    return convert


def _cumulative(kernel: Callable[..., Any], exclusive_name: str) -> Callable[..., Tensor]:
    def convert(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        along = to_axis(axis.item(), x.rank)
        direction = "decreasing" if reverse else "increasing"
        if not x.size:
            return x
        return apply(kernel, x, axis=along, axis_direction=direction, **{exclusive_name: bool(exclusive)})

    return convert


for name, function in _FUNCTIONS.items():
    converts(name)(_reduction(function))
converts("ArgMax")(_arg_reduction(dml.argmax))
converts("ArgMin")(_arg_reduction(dml.argmin))
converts("CumSum")(_cumulative(dml.cumulative_summation, "has_exclusive_sum"))
converts("CumProd")(_cumulative(dml.cumulative_product, "has_exclusive_product"))
