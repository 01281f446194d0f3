"""Selection by a mask. Only the count of true elements is read, so one stage serves all data with that count."""

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import BOOL, INT64
from anydml.onnx.converters.composition import apply_multi_output, take
from anydml.onnx.converters.reduction.reductions import reduce
from anydml.onnx.evaluation.folding import can_fold
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, empty
from anydml.schema.arguments import to_axis


@converts("NonZero")
def nonzero(x: Tensor) -> Tensor:
    """A scalar counts as a list of one, as in ONNX Runtime."""
    mask = x.astype(BOOL).reshape(x.shape or (1,))
    if can_fold([mask], mask.size):
        return constant(np.nonzero(mask.read()), INT64)
    if not (count := reduce(mask.astype(INT64), "sum", tuple(range(mask.rank))).item()):
        return empty((mask.rank, 0), INT64)
    _, coordinates = apply_multi_output(dml.nonzero_coordinates, mask)
    return coordinates[:count].astype(INT64).transpose((1, 0))


@converts("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    """A condition that is shorter than the axis drops the rest, and a longer one is cut, as in ONNX Runtime."""
    if condition.rank != 1:
        raise ValidationError("condition", verb="has rank", actual=condition.rank, expected=1)
    x, axis = (x.reshape((x.size,)), 0) if axis is None else (x, to_axis(axis, x.rank))
    return take(x, nonzero(condition[: x.shape[axis]])[0], axis)
