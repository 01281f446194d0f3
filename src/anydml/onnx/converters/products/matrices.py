"""Matrix products, ONNX's own and those that ONNX Runtime's optimisers write."""

from anydml.core.exceptions import ValidationError
from anydml.onnx.converters.composition import require_one_of
from anydml.onnx.converters.products.matmul import matmul
from anydml.onnx.evaluation.registry import CONVERTERS, converts
from anydml.onnx.evaluation.tensor import Tensor

_ACTIVATIONS = (
    *("Celu", "Elu", "HardSigmoid", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh", "Selu", "Sigmoid"),
    *("Softmax", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"),
)


@converts("MatMul")
def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b)


@converts("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if (a.rank, b.rank) != (2, 2):
        raise ValidationError("A and B", verb="have shapes", actual=[a.shape, b.shape], expected="two matrices")
    return matmul(_transposed(a, transA), _transposed(b, transB), alpha, c, beta)


@converts("Gemm", since=29)
def gemm_of_any_rank(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if b.rank != 2:
        raise ValidationError("B", verb="has shape", actual=b.shape, expected="a matrix")
    return matmul(_transposed(a, transA), _transposed(b, transB), alpha, c, beta)


@converts("com.microsoft.FusedGemm")
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return activated(product, activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma)


@converts("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    """With transBatch, an operand has its rows on the first axis, before the batch."""
    a = a.move_axis(0, -2) if transBatchA else a
    b = b.move_axis(0, -2) if transBatchB else b
    return matmul(_transposed(a, transA), _transposed(b, transB), alpha)


@converts("com.microsoft.FusedMatMulActivation")
def fused_matmul_activation(
    a: Tensor,
    b: Tensor,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_axis: int | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    y = fused_matmul(a, b, alpha=alpha, transA=transA, transB=transB, transBatchA=transBatchA, transBatchB=transBatchB)
    return activated(
        y, activation, alpha=activation_alpha, axis=activation_axis, beta=activation_beta, gamma=activation_gamma
    )


def _transposed(x: Tensor, is_asked: int) -> Tensor:
    """Swaps the last two axes if asked to. A vector is returned as it is."""
    return x.move_axis(-1, -2) if is_asked and x.rank > 1 else x


def activated(x: Tensor, activation: str, **attributes: float | None) -> Tensor:
    """Applies an activation by the newest converter of its type. The compiler fuses it into the product."""
    require_one_of("activation", activation, *_ACTIVATIONS)
    converter = CONVERTERS[activation][0]
    given = {name: a for name, a in attributes.items() if a is not None}
    if unknown := given.keys() - converter.signature.parameters.keys():
        raise ValidationError(
            f"activation_{min(unknown)}", actual="present", expected="none", why=f"{activation} takes none."
        )
    result: Tensor = converter.function(x, **given)
    return result
