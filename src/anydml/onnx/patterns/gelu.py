"""GELU as x * (1 + erf(x / sqrt(2))) / 2, and as its approximation by tanh, with the factors in any order."""

import math

import ml_dtypes
import numpy as np

from anydml.core.arrays import Array
from anydml.onnx.converters.elementwise.activations import exact_gelu, fast_gelu
from anydml.onnx.evaluation.registry import recognizes
from anydml.onnx.evaluation.tensor import Producer, Tensor
from anydml.onnx.patterns.matching import either_order, number, operands, with_number

_GAIN = math.sqrt(2 / math.pi)
_COEFFICIENTS = {"Erf": (0, math.sqrt(0.5)), "Tanh": (0, _GAIN, 0, 0.044715 * _GAIN)}  # of their arguments
_MAX_NODES = 5  # between x and the argument of erf or tanh


@recognizes("Div", "Mul")
def gelu(producer: Producer) -> Tensor | None:
    for x, gate in _halved_factors(producer):
        terms = with_number(gate.made_by("Add"))
        if not (terms and terms[1] == 1 and (function := terms[0].made_by(*_COEFFICIENTS))):
            continue
        found = _polynomial(function.inputs[0], x, _MAX_NODES)
        expected = _COEFFICIENTS[function.node.type]
        tolerance = 2 * float(ml_dtypes.finfo(gate.dtype).eps)  # the constants were rounded to their type
        if found is not None and len(found) == len(expected) and np.allclose(found, expected, tolerance, 0):
            return exact_gelu(x) if function.node.type == "Erf" else fast_gelu(x)
    return None


def _halved_factors(producer: Producer) -> list[tuple[Tensor, Tensor]]:
    """The pairs (a, b) for which the node computes a * b / 2."""
    if whole := _operand_of_halving(producer):
        return either_order(whole.made_by("Mul"))
    if producer.node.type != "Mul":
        return []
    pairs = []
    for half, other in either_order(producer):
        if whole := _operand_of_halving(half.made_by("Div", "Mul")):
            pairs += [(whole, other), (other, whole)]
    return pairs


def _operand_of_halving(producer: Producer | None) -> Tensor | None:
    factors = with_number(producer)
    return factors[0] if factors and factors[1] == 0.5 else None


def _polynomial(y: Tensor, x: Tensor, depth: int) -> Array | None:
    """The coefficients of y as a polynomial in x. None of its constants is negative, so no terms cancel."""
    if y is x:
        return np.array([0.0, 1.0])
    if (value := number(y, x)) is not None:
        return np.array([value]) if 0 < value < 2**16 else None
    inputs = operands(y, "Add", "Div", "Mul", "Pow") if depth else ()
    a, b = [_polynomial(operand, x, depth - 1) for operand in inputs] or (None, None)
    if a is None or b is None or max(len(a), len(b)) > 4:
        return None
    polynomial = np.polynomial.polynomial  # NumPy imports this on first use
    if y.made_by("Add", "Mul"):
        return np.asarray((polynomial.polyadd if y.made_by("Add") else polynomial.polymul)(a, b))
    if y.made_by("Div"):
        return a / b if len(b) == 1 else None
    return np.asarray(polynomial.polypow(a, int(b[0]))) if b.tolist() in ([2], [3]) else None
