"""MatMul, Gemm, their fused forms, Einsum and Det."""

import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import agree, assert_close, explanation, model, node, session


def normal(*shape, dtype=np.float32):
    return np.asarray(np.random.default_rng([len(shape), *shape]).normal(size=shape), dtype)


def run(device, one_node, feeds, weights=None, opset=21):
    return session(device, model([one_node], feeds, weights=weights, opset=opset)).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((2, 1, 2, 1, 3, 5), (3, 1, 2, 5, 4)),
        ((3, 0), (0, 4)),
        ((0, 3, 5), (5, 4)),
    ],
)
def test_matmul_has_numpys_shapes(device, left, right):
    a, b = normal(*left), normal(*right) + 1
    assert_close(run(device, node("MatMul", "a b"), {"a": a, "b": b}), np.asarray(a @ b))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_products_are_exact_and_wrap(device, dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    a, b = (rng.integers(limits.min, limits.max, shape, dtype) for shape in ((2, 3, 7), (7, 4)))
    assert_close(run(device, node("MatMul", "a b"), {"a": a, "b": b}), a @ b)
    gemm = node("Gemm", "a b c", alpha=3.0, beta=2.0)
    assert_close(run(device, gemm, {"a": a[0], "b": b, "c": b[0]}), 3 * (a[0] @ b) + 2 * b[0])


def test_a_fraction_of_an_integer_product_is_truncated(device):
    feeds = {"a": np.int32([[1, 2], [-1, -2]]), "b": np.int32([[3], [4]])}
    assert run(device, node("Gemm", "a b", alpha=0.5), feeds).tolist() == [[5], [-5]]


def test_a_batch_by_one_matrix_is_one_product_with_its_bias():
    feeds, weights = {"x": normal(3, 7, 32)}, {"w": normal(32, 48), "b": normal(48)}
    proto = model([node("MatMul", "x w", "p"), node("Add", "b p")], feeds, weights=weights)
    text = explanation(session(dml.Device("cpu"), proto), feeds)
    assert text.count("SpecializedMatmul") == text.count("PackWeights") == 1
    assert "Elementwise" not in text


def test_gemm_leaves_c_out_where_beta_is_0(device):
    feeds = {"a": normal(3, 2), "b": normal(4, 3), "c": np.float32([np.nan])}
    agree(device, node("Gemm", "a b c", transA=1, transB=1, alpha=0.5, beta=0.0), feeds, opset=7)


def test_gemm_without_terms_is_its_bias(device):
    feeds = {"a": normal(2, 0), "b": normal(0, 3), "c": np.float32([1, 2, 3])}
    assert run(device, node("Gemm", "a b c", beta=0.5), feeds).tolist() == [[0.5, 1, 1.5]] * 2


@pytest.mark.parametrize(
    ("left", "right", "attributes"),
    [
        ((2, 5, 3), (4, 5), {"transA": 1, "transB": 1, "alpha": 0.3}),
        ((3, 2, 6, 5), (4, 2, 6, 5), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ((5, 2, 3), (2, 5, 4), {"transBatchA": 1, "transA": 1}),
        ((5,), (4, 5), {"transA": 1, "transB": 1}),
    ],
)
def test_fused_matmul(device, left, right, attributes):
    agree(device, node("com.microsoft.FusedMatMul", "a b", **attributes), {"a": normal(*left), "b": normal(*right)})


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "Selu", "activation_alpha": 0.3, "activation_gamma": 2.0},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.1},
    ],
)
def test_fused_gemm(device, attributes):
    gemm = node("com.microsoft.FusedGemm", "a b c", transB=1, beta=2.0, **attributes)
    agree(device, gemm, {"a": normal(3, 5)}, weights={"b": normal(4, 5), "c": normal(4)})


def test_a_softmax_fused_into_matmul(device):
    a, b = normal(2, 3, 5), normal(5, 4)
    fused = node("com.microsoft.FusedMatMulActivation", "a b", activation="Softmax", activation_axis=1, alpha=0.5)
    weights = np.exp(a @ b / 2)
    assert_close(run(device, fused, {"a": a, "b": b}), weights / weights.sum(1, keepdims=True))


EQUATIONS = [
    ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
    ("iji->j", [(3, 2, 3)]),
    ("iii", [(3, 3, 3)]),
    ("bA", [(2, 3)]),
    ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
    ("ij,kl,jk,m->li", [(2, 3), (4, 5), (3, 4), (6,)]),
    ("i,i,i->i", [(4,), (1,), (4,)]),
    ("ij,jk->ik", [(2, 1), (3, 4)]),
    (",i->", [(), (4,)]),
    ("ij,jk->ik", [(2, 0), (0, 3)]),
]


@pytest.mark.parametrize(("equation", "shapes"), EQUATIONS)
def test_einsum(device, equation, shapes):
    feeds = {f"x{number}": normal(*shape) for number, shape in enumerate(shapes)}
    actual = run(device, node("Einsum", " ".join(feeds), equation=equation), feeds)
    assert_close(actual, np.asarray(np.einsum(equation, *feeds.values())))


def test_einsum_of_bytes_wraps(device):
    a = np.arange(100, 112, dtype=np.int8).reshape(3, 4)
    assert_close(run(device, node("Einsum", "a a", equation="ij,kj->i"), {"a": a}), np.einsum("ij,kj->i", a, a))


def test_einsum_packs_weights_that_come_first():
    feeds = {"x": normal(20, 32)}
    proto = model([node("Einsum", "w x", equation="oi,bi->bo")], feeds, weights={"w": normal(48, 32)})
    assert "SpecializedMatmul" in explanation(session(dml.Device("cpu"), proto), feeds)


def test_det_pivots_and_takes_singular_matrices(device):
    x = normal(4, 3, 3)
    x[1], x[2, :, 0], x[3] = np.eye(3)[::-1], 0, np.diag([1e30, 1e30, 1e-35])
    np.testing.assert_allclose(run(device, node("Det", "x"), {"x": x}), np.linalg.det(x.astype(float)), rtol=1e-6)


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (node("MatMul", "a a"), "as many columns"),
        (node("Gemm", "a a a", transB=1), "broadcast together"),
        (node("Det", "a"), "square"),
        (node("Einsum", "a", equation="ii"), "label i has sizes 2 and 3"),
        (node("Einsum", "a", equation="ij,jk"), "1 terms"),
        (node("Einsum", "a", equation="i1"), "terms of letters"),
        (node("Einsum", "a", equation="ijk"), "axes of the term ijk"),
        (node("Einsum", "a", equation="ij->ik"), "letters that the inputs have"),
        (node("com.microsoft.FusedGemm", "a a", transB=1, activation="Loop"), "activation is 'Loop'"),
        (node("com.microsoft.FusedGemm", "a a", transB=1, activation="Relu", activation_beta=1.0), "takes none"),
    ],
)
def test_refusals(device, refused, message):
    with pytest.raises(dml.ValidationError, match=message):
        run(device, refused, {"a": normal(2, 3)})
