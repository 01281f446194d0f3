"""com.microsoft.dml's types: an operator and an activation, as ONNX Runtime saves them for its DirectML provider."""

import inspect
from collections.abc import Callable
from typing import Any

from anydml.onnx.converters.elementwise import arithmetic
from anydml.onnx.converters.normalization import batch_norm, norms
from anydml.onnx.converters.products import matrices
from anydml.onnx.converters.windows import convolutions
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor

_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": arithmetic.variadic_sum,
    "BatchNormalization": batch_norm.batch_normalization,
    "Conv": convolutions.convolution,
    "ConvTranspose": convolutions.transposed_convolution,
    "Gemm": matrices.gemm,
    "InstanceNormalization": norms.instance_normalization,
    "MatMul": matrices.matrix_product,
    "MeanVarianceNormalization": norms.mean_variance_normalization_1,
    "Sum": arithmetic.variadic_sum,
}


def _with_activation(operator: Callable[..., Any]) -> Callable[..., Tensor]:
    def fused(
        *inputs: Tensor | None,
        fused_activation: str,
        fused_activation_domain: str = "",
        fused_activation_since_version: int = 0,
        fused_alpha: float | None = None,
        fused_beta: float | None = None,
        fused_gamma: float | None = None,
        fused_ratio: float | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Each activation has one meaning at every version, and a Dropout of any ratio does nothing in inference."""
        result = operator(*inputs, **attributes)
        y: Tensor = result[0] if isinstance(result, tuple) else result
        if fused_activation == "Dropout":
            return y
        return matrices.activated(y, fused_activation, alpha=fused_alpha, beta=fused_beta, gamma=fused_gamma)

    # A signature says which attributes are honoured, so this one lists the operator's and then the activation's.
    added = [p for p in inspect.signature(fused).parameters.values() if p.kind is p.KEYWORD_ONLY]
    vars(fused)["__signature__"] = inspect.Signature([*inspect.signature(operator).parameters.values(), *added])
    return fused


for name, operator in _OPERATORS.items():
    converts(f"com.microsoft.dml.DmlFused{name}")(_with_activation(operator))
