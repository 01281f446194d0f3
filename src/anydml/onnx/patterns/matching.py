"""The steps by which patterns follow a tensor back to the nodes that made it."""

from collections.abc import Sequence

from anydml.core.layout import Sizes
from anydml.onnx.evaluation.tensor import Producer, Tensor


def operands(x: Tensor, *types: str) -> Sequence[Tensor]:
    """The inputs of the tensor's producer, or none if the producer has another type."""
    producer = x.made_by(*types)
    return producer.inputs if producer else ()


def either_order(producer: Producer | None) -> list[tuple[Tensor, Tensor]]:
    """The two inputs of an Add or a Mul, both ways round."""
    if producer is None:
        return []
    a, b = producer.inputs
    return [(a, b), (b, a)]


def number(x: Tensor, beside: Tensor) -> float | None:
    """The value of a known single element, if broadcasting it leaves the other operand's shape unchanged."""
    return float(x.item()) if x.size == 1 and x.rank <= beside.rank and x.known is not None else None


def with_number(producer: Producer | None) -> tuple[Tensor, float] | None:
    """For x + c, the pair of x and c. Likewise for x * c, and for x / c with the reciprocal of c."""
    if producer is None:
        return None
    is_quotient = producer.node.type == "Div"
    for x, other in either_order(producer)[: 1 if is_quotient else 2]:
        value = number(other, x)
        if value is not None and x.is_float and x.dtype == other.dtype and (value or not is_quotient):
            return x, 1 / value if is_quotient else value
    return None


def base_of(x: Tensor, exponent: float) -> Tensor | None:
    """The base, if a Pow with this exponent produced the tensor."""
    inputs = operands(x, "Pow")
    return inputs[0] if inputs and number(inputs[1], inputs[0]) == exponent else None


def reduced(x: Tensor, *types: str) -> tuple[Tensor, Sizes] | None:
    """The input and the axes of the keepdims reduction that produced the tensor. Axes of size 1 are left out."""
    inputs = operands(x, *types)
    if not inputs or inputs[0].rank != x.rank:
        return None
    axes = tuple(axis for axis, size in enumerate(inputs[0].shape) if size != x.shape[axis])
    return (inputs[0], axes) if axes else None
