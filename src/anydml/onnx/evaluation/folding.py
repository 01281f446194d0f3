"""Constant folding: which results are computed in NumPy, and where NumPy's arithmetic differs from the kernels'."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np

from anydml.core.tensor import DType
from anydml.onnx.evaluation.elements import MAX_ELEMENTS
from anydml.symbolic import is_symbol

if TYPE_CHECKING:
    from anydml.onnx.evaluation.tensor import Tensor

FOLDED_ELEMENTS = 1 << 20  # a result beyond both this and its operands is left to the kernels, which allocate later


def can_fold(operands: Sequence["Tensor"], result_size: int) -> bool:
    """Whether to constant-fold in NumPy: all operands are known, and the result is not too large."""
    if is_symbol(result_size):
        return False
    count = 0
    for operand in operands:
        if (array := operand.known) is None:
            return False
        count += math.prod(size for size, step in zip(array.shape, array.strides, strict=True) if step)
    return result_size <= max(FOLDED_ELEMENTS, count)


def can_fold_elements(operands: Sequence["Tensor"], result_size: int) -> bool:
    """Whether this is shape arithmetic: all operands are small constants whose elements can be read for nothing."""
    if is_symbol(result_size) or result_size > MAX_ELEMENTS:
        return False
    return all(x.elements is not None or (x.known is not None and x.size <= MAX_ELEMENTS) for x in operands)


def divide(a: Any, b: Any) -> Any:
    """A quotient of integers is truncated, where NumPy's is rounded down."""
    return a / b if np.result_type(a, b).kind == "f" else (a - np.fmod(a, b)) // b


def is_in_range(x: "Tensor", integer_type: DType) -> bool:
    """Whether the tensor's values are known to be within the type's range."""
    limits = ml_dtypes.iinfo(integer_type)
    if x.elements is not None:
        return all(limits.min <= element < limits.max for element in x.elements)
    if not x.size or x.known is None:
        return x.repeated is not None and is_in_range(x.repeated, integer_type)
    wide = x.known.astype(np.float64)
    return bool(np.all((wide >= limits.min) & (wide < limits.max)))
