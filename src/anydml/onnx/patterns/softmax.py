"""Softmax and its logarithm, written out from exp(x - max(x)) and its sum over the same axes."""

from anydml import functions as dml
from anydml.core.layout import Sizes
from anydml.onnx.converters.composition import apply
from anydml.onnx.evaluation.registry import recognises
from anydml.onnx.evaluation.tensor import Origin, Tensor
from anydml.onnx.patterns.matching import operands, reduced


@recognises("Div")
def softmax(origin: Origin) -> Tensor | None:
    weights, total = origin.inputs
    found = _from_total(total)
    if found and list(operands(weights, "Exp")) == [found[1]]:
        return apply(dml.activation_softmax1, found[0], axes=found[2])
    return None


@recognises("Sub")
def log_softmax(origin: Origin) -> Tensor | None:
    shifted, logarithm = origin.inputs
    found = _from_total(total[0]) if (total := operands(logarithm, "Log")) else None
    if found and found[1] is shifted:
        return apply(dml.activation_log_softmax1, found[0], axes=found[2])
    return None


def _from_total(total: Tensor) -> tuple[Tensor, Tensor, Sizes] | None:
    """For sum(exp(x - max(x))): x, that difference, and the axes."""
    if not ((summed := reduced(total, "ReduceSum")) and (exponent := operands(summed[0], "Exp"))):
        return None
    terms = operands(exponent[0], "Sub")
    is_shifted = terms and reduced(terms[1], "ReduceMax") == (terms[0], summed[1])
    return (terms[0], exponent[0], summed[1]) if is_shifted else None
