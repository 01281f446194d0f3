"""Integer arithmetic, with the corner cases that the IR defines and the hardware does not."""

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, Op

_SIGNS = {Op.DIVIDE: "//", Op.REMAINDER: "%", Op.SHIFT_LEFT: "<<", Op.SHIFT_RIGHT: ">>"}


def _unsigned(dtype: DType) -> str:
    return type_name(np.dtype(f"u{dtype.itemsize}"))


def negate(k: Builder, node: Expr, x: str) -> str:
    """NVIDIA's assembler negates 16 bits in 32 and fails to wrap, so those subtract from a run-time zero."""
    zero = f"{k.count(0, 'zero')}.to({type_name(node.dtype)})" if node.dtype.itemsize == 2 else "0"
    return k.let("negated", f"{zero} - {x}")


def absolute(k: Builder, node: Expr, x: str) -> str:
    return k.let("absolute", f"tl.where({x} < 0, {negate(k, node, x)}, {x})") if node.dtype.kind == "i" else x


def divide(k: Builder, node: Expr, a: str, b: str) -> str:
    """The quotient or the remainder.

    Signed numbers are divided as magnitudes. That makes the minimum over -1 wrap. It also hides ranges of negative
    indices from Triton, which would assume that their quotients are equal and their remainders contiguous.
    """
    (dividend, divisor) = node.args
    sign = _SIGNS[node.op]
    is_signed = node.dtype.kind == "i"
    if divisor.op == Op.CONSTANT and divisor.value > 0 and (not is_signed or dividend.op == Op.LOAD):
        return k.let(node.op, f"{a} {sign} {b}")
    x, y = (k.let("magnitude", f"{absolute(k, node, value)}.to({_unsigned(node.dtype)})") for value in (a, b))
    result = k.let(node.op, f"({x} {sign} tl.where({y} == 0, {y} + 1, {y})).to({type_name(node.dtype)})")
    if is_signed:
        is_negative = f"({a} ^ {b}) < 0" if node.op == Op.DIVIDE else f"{a} < 0"
        result = k.let(node.op, f"tl.where({is_negative}, {negate(k, node, result)}, {result})")
    return k.let(node.op, f"tl.where({b} == 0, {b}, {result})")


def shift(k: Builder, node: Expr, x: str, amount: str) -> str:
    return k.let(node.op, f"{x} {_SIGNS[node.op]} ({amount} & {8 * node.dtype.itemsize - 1})")


def count_bits(k: Builder, node: Expr, x: str) -> str:
    bits = 64 if node.dtype.itemsize > 4 else 32
    word = f"{x}.to({_unsigned(node.dtype)})"
    if k.target.has_ptx:
        return k.let(node.op, f"libdevice.popc({word}.to(tl.int{bits})).to({type_name(node.dtype)})")
    counts = k.let("counts", f"{word}.to(tl.uint{bits})")  # of fields that double in width
    for width in (2**step for step in range(bits.bit_length() - 1)):
        mask = (2**bits - 1) // (2**width + 1)
        counts = k.let("counts", f"({counts} & {mask}) + ({counts} >> {width} & {mask})")
    return k.let(node.op, f"{counts}.to({type_name(node.dtype)})")
