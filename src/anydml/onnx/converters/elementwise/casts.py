"""Changes of type, and operators that pass their input on."""

from anydml.core.exceptions import ValidationError
from anydml.onnx.converters.quantization.quantized_tensor import as_bytes
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, Value, computed, constant
from anydml.onnx.model.types import NARROW_TYPES, stored_type, to_dtype, to_element_type


@converts("Identity", "MemcpyFromHost", "MemcpyToHost")
def identity(x: Value) -> Value:
    return x


@converts("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """`saturate` and `round_mode` apply only to floats of 8 bits, which are refused."""
    target = to_dtype(to, "to")
    to_dtype(to_element_type(x.dtype), "The input")
    if target != x.dtype and target in NARROW_TYPES:
        why = "QuantizeLinear reaches those types."
        raise ValidationError(
            "The cast", actual=f"from {x.dtype} to {target}", expected="one to at least 8 bits", why=why
        )
    return x if target == x.dtype else as_bytes(x).astype(target)


@converts("CastLike")
def cast_like(x: Tensor, template: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, to=to_element_type(template.dtype))


@converts("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    target = to_dtype(to, "to")
    if target.itemsize != x.dtype.itemsize or x.dtype in NARROW_TYPES or target in NARROW_TYPES:
        raise ValidationError("to", actual=target, expected=f"a type of whole bytes that is as wide as {x.dtype}")
    if x.known is not None:
        return constant(x.known.view(target))
    bits = x.expression
    return computed(bits.reinterpret(bits.shape, bits.tensor.Strides, stored_type(target)), x.shape, target)
