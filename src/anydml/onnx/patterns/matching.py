"""The steps by which patterns follow a tensor back to the nodes that made it."""

from collections.abc import Sequence

from anydml.core.layout import Sizes
from anydml.onnx.evaluation.tensor import Origin, Tensor


def operands(x: Tensor, *types: str) -> Sequence[Tensor]:
    """The inputs of the node that made it, or none if that has another type."""
    origin = x.made_by(*types)
    return origin.inputs if origin else ()


def either_order(origin: Origin | None) -> list[tuple[Tensor, Tensor]]:
    """The two inputs of an Add or a Mul, both ways round."""
    if origin is None:
        return []
    a, b = origin.inputs
    return [(a, b), (b, a)]


def number(x: Tensor, beside: Tensor) -> float | None:
    """Its value, if it is one known number that leaves the shape of the other operand as it is."""
    return float(x.item()) if x.size == 1 and x.rank <= beside.rank and x.known is not None else None


def with_number(origin: Origin | None) -> tuple[Tensor, float] | None:
    """For x + c, the pair of x and c. Likewise for x * c, and for x / c with the reciprocal of c."""
    if origin is None:
        return None
    is_quotient = origin.node.type == "Div"
    for x, other in either_order(origin)[: 1 if is_quotient else 2]:
        value = number(other, x)
        if value is not None and x.is_float and x.dtype == other.dtype and (value or not is_quotient):
            return x, 1 / value if is_quotient else value
    return None


def base_of(x: Tensor, exponent: float) -> Tensor | None:
    """What a Pow raised to this exponent to make it."""
    inputs = operands(x, "Pow")
    return inputs[0] if inputs and number(inputs[1], inputs[0]) == exponent else None


def reduced(x: Tensor, *types: str) -> tuple[Tensor, Sizes] | None:
    """What a reduction that keeps its axes made it from, and those axes. Any of size 1 do not matter."""
    inputs = operands(x, *types)
    if not inputs or inputs[0].rank != x.rank:
        return None
    axes = tuple(axis for axis, size in enumerate(inputs[0].shape) if size != x.shape[axis])
    return (inputs[0], axes) if axes else None
