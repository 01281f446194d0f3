"""Comparisons, logic and operations on bits."""

import operator

import numpy as np

from anydml import functions as dml
from anydml.ir.expr import BOOL
from anydml.onnx.converters.composition import require_one_of, where
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, elementwise, full

converts("Less")(operator.lt)
converts("LessOrEqual")(operator.le)
converts("Greater")(operator.gt)
converts("GreaterOrEqual")(operator.ge)
converts("Equal")(Tensor.equals)
converts("And", "BitwiseAnd")(operator.and_)
converts("Or", "BitwiseOr")(operator.or_)
converts("Xor", "BitwiseXor")(operator.xor)
converts("Not", "BitwiseNot")(operator.invert)
converts("Where")(where)


@converts("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return elementwise(dml.element_wise_is_nan, x, fold=np.isnan, dtype=BOOL)


@converts("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if not (detect_negative or detect_positive):
        return full(x.shape, False, BOOL)
    one_sign = "negative" if detect_negative else "positive"
    mode = "either" if detect_negative and detect_positive else one_sign
    return elementwise(dml.element_wise_is_infinity, x, dtype=BOOL, infinity_mode=mode)


@converts("BitShift")
def bit_shift(x: Tensor, amount: Tensor, *, direction: str) -> Tensor:
    """An amount that is negative, or the type's width or more, shifts every bit out."""
    require_one_of("direction", direction, "LEFT", "RIGHT")
    require_one_type(x, amount)
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    kernel = dml.element_wise_bit_shift_left if direction == "LEFT" else dml.element_wise_bit_shift_right

    def shifted(bits: Tensor) -> Tensor:
        return elementwise(kernel, bits.astype(unsigned), amount.astype(unsigned)).astype(x.dtype)

    if direction == "RIGHT" and x.dtype.kind == "i":  # DirectML shifts in zeros, so a negative number is inverted
        return where(x < 0, ~shifted(~x), shifted(x))
    return shifted(x)
