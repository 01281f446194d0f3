"""Matrix products with NumPy's meaning, of floats and of integers."""

import functools
import operator

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.ir.expr import FLOAT64
from anydml.onnx.converters.composition import apply
from anydml.onnx.evaluation.operand_checks import broadcast_shape, require_one_type
from anydml.onnx.evaluation.tensor import Tensor, constant, elementwise, full

_FLOAT64_BITS = 53


def matmul(a: Tensor, b: Tensor, alpha: float = 1.0, c: Tensor | None = None, beta: float = 1.0) -> Tensor:
    """alpha * a @ b + beta * c. A vector is a row on the left and a column on the right, and its axis is dropped."""
    require_one_type(a, b, *filter(None, [c]))
    shape = product_shape(a, b)
    left, right = as_matrices(a, b)
    sizes = product_shape(left, right)
    c = c.broadcast_to(shape).reshape(sizes) if c and beta else None
    if not (a.size and b.size):
        return _scale_and_add(full(sizes, 0, a.dtype), 1, c, beta).reshape(shape)
    if a.is_float:
        return apply(dml.gemm, left, right, c, alpha=alpha, beta=beta).reshape(shape)
    return _scale_and_add(_integer_product(left, right), alpha, c, beta).reshape(shape)


def product_shape(a: Tensor, b: Tensor) -> Sizes:
    if not (a.rank and b.rank) or a.shape[-1] != b.shape[-min(b.rank, 2)]:
        expected = "as many columns in the first as rows in the second"
        raise ValidationError("The matrices", verb="have shapes", actual=[a.shape, b.shape], expected=expected)
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    return (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ()))


def as_matrices(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    return a if a.rank > 1 else a[None], b if b.rank > 1 else b[:, None]


def _integer_product(a: Tensor, b: Tensor) -> Tensor:
    """DirectML multiplies only bytes. Wider integers are cut into digits, whose products float64 sums exactly."""
    bits = (_FLOAT64_BITS - a.shape[-1].bit_length()) // 2
    shifts = range(0, 8 * a.dtype.itemsize, bits)

    def digit(x: Tensor, shift: int) -> Tensor:
        shifted = elementwise(dml.element_wise_bit_shift_right, x.astype(np.uint64), constant(shift, np.uint64))
        return (shifted & constant(2**bits - 1, np.uint64)).astype(FLOAT64)

    left, right = ({shift: digit(x, shift) for shift in shifts} for x in (a, b))
    pairs = [(i, j) for i in shifts for j in shifts if i + j in shifts]  # higher digits overflow the type
    terms = (apply(dml.gemm, left[i], right[j]).astype(np.uint64) * 2 ** (i + j) for i, j in pairs)
    total: Tensor = functools.reduce(operator.add, terms)
    return total.astype(a.dtype)


def _scale_and_add(product: Tensor, alpha: float, c: Tensor | None, beta: float) -> Tensor:
    """alpha * product + beta * c. Integers stay exact where the factors are whole, and are else truncated."""
    factors = (alpha, beta) if c else (alpha,)
    is_exact = all(float(f).is_integer() and abs(f) < 2**31 and (f >= 0 or product.dtype.kind != "u") for f in factors)
    dtype = product.dtype if is_exact else FLOAT64

    def scaled(x: Tensor, factor: float) -> Tensor:
        return x.astype(dtype) if factor == 1 else x.astype(dtype) * (int(factor) if is_exact else factor)

    return (scaled(product, alpha) + scaled(c, beta) if c else scaled(product, alpha)).astype(product.dtype)
