"""In float32, each sum is right to within the rounding of its own terms, whatever else is in its row or column."""

import numpy as np
import pytest
import torch

import anydml as dml
from anydml.backends.cuda.products import hi_lo_split, matmul
from anydml.backends.cuda.products.presplit_kernel import PresplitTile
from anydml.ir.matmul import Matmul
from tests.support.accuracy import assert_close, wide
from tests.support.programs import run
from tests.support.recurrence_paths import IS_INTERPRETED, chosen

ERROR = 1e-6  # of the sum of the terms' magnitudes
SPREADS = [(1e2, 1e-8), (1, 1e-13), (1e30, 1e-30), (1e-3, 1e-36)]


@pytest.fixture(autouse=True)
def few_strips(monkeypatch):
    if IS_INTERPRETED:  # each idle program takes time
        monkeypatch.setattr(hi_lo_split, "STRIPS", 2)


@pytest.fixture
def no_second_product(monkeypatch):
    """A tile that is multiplied again becomes wrong."""
    monkeypatch.setattr(
        PresplitTile, "_tf32_sums", lambda tile, k_block: tile._k.let("sums", f"tl.zeros({tile._shape}, tl.float32)")
    )


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def assert_product(actual, a, b):
    assert_close(actual, wide(a) @ wide(b), ERROR * (wide(a).abs() @ wide(b).abs()))


def gemm(gpu, a, b, is_constant):
    desc = dml.ops.Gemm.describe(*(dml.TensorDesc(x.dtype, x.shape) for x in (a, b))).desc
    op = gpu.compile(desc, constants={"BTensor": b} if is_constant else {})
    return op({"ATensor": a} | ({} if is_constant else {"BTensor": b}))["OutputTensor"], op.explain()


def weight_gradient(gpu, gradients, inputs):
    """Both have a row for each step."""

    def write(p, gradients, inputs, target):
        p.add(Matmul(gradients.pick_axes([1, 0]), inputs.pick_axes([1, 0]), None, target))

    return run(gpu, [gradients, inputs], [np.empty((gradients.shape[1], inputs.shape[1]), np.float32)], write)[0]


@pytest.mark.parametrize(("large", "small"), SPREADS)
@pytest.mark.parametrize("side", ["rows", "columns"])
@pytest.mark.parametrize(
    ("sizes", "is_constant", "is_split_ahead"),
    [
        ((32, 40, 256), True, True),
        ((20, 40, 24), False, False),
        chosen(False, (1024, 1024, 1024), False, True),
        chosen(False, (1700, 333, 1500), True, True),
        chosen(False, (64, 5000, 256), True, True),
    ],
    ids=str,
)
def test_small_numbers_beside_a_large_one_that_is_ignored(
    gpu, rng, sizes, is_constant, is_split_ahead, side, large, small
):
    a, b = normal(rng, *sizes[:2]), normal(rng, *sizes[1:])
    own, other = (a, b.T) if side == "rows" else (b.T, a)
    own[::3] *= small
    own[:, 5], other[:, 5] = large, 0
    result, explanation = gemm(gpu, a, b, is_constant)
    assert_product(result, a, b)
    assert ("float16 parts" in explanation) == is_split_ahead


def test_features_and_weights_whose_scales_make_up_for_each_other(gpu, rng):
    scales = np.logspace(-25, 25, 40, dtype=np.float32)
    a, b = normal(rng, 2, 32, 40) * scales, normal(rng, 2, 40, 256) / scales[:, None]
    assert_product(gemm(gpu, a, b, True)[0], a, b)


def test_an_identity_matrix_keeps_every_number(gpu, rng):
    a = normal(rng, 32, 256) * np.float32(10) ** rng.integers(-36, 36, (32, 256)).astype(np.float32)
    np.testing.assert_allclose(gemm(gpu, a, np.eye(256, dtype=np.float32), True)[0], a, rtol=5e-7)


def test_small_numbers_among_large_terms_take_one_product(gpu, rng, no_second_product):
    a, b = normal(rng, 32, 100) * 1e6, normal(rng, 100, 256) * 1e6
    a[:, ::2] *= 1e-20
    a[3], b[:, 7] = 0, 0
    assert_product(gemm(gpu, a, b, True)[0], a, b)


@pytest.mark.parametrize("fading", ["gradients", "inputs"])
@pytest.mark.parametrize("sizes", [(700, 20, 24), chosen(False, (8192, 1536, 512))], ids=str)
def test_a_weight_gradient_that_fades_takes_one_product(gpu, rng, no_second_product, sizes, fading):
    gradients, inputs = normal(rng, *sizes[:2]), normal(rng, *sizes[::2])
    fade = (10.0 ** -abs(np.linspace(-70, 30, sizes[0])))[:, None].astype(np.float32)
    gradients, inputs = (gradients * fade, inputs) if fading == "gradients" else (gradients, inputs * fade)
    assert_product(weight_gradient(gpu, gradients, inputs), gradients.T, inputs)


@pytest.mark.parametrize("sizes", [(700, 20, 24), chosen(False, (8192, 1536, 512))], ids=str)
def test_the_weight_gradient_of_a_feature_that_comes_only_where_it_has_faded(gpu, rng, sizes):
    gradients = normal(rng, *sizes[:2]) * np.logspace(-30, 0, sizes[0], dtype=np.float32)[:, None]
    inputs = np.eye(sizes[2], dtype=np.float32)[np.arange(sizes[0]) * sizes[2] // sizes[0]]
    assert_product(weight_gradient(gpu, gradients, inputs), gradients.T, inputs)


def test_a_k_block_longer_than_the_padding_is_refused(gpu, rng, monkeypatch):
    monkeypatch.setattr(matmul, "SMALL_TILE", matmul.SMALL_TILE._replace(height=16, width=16, k_block=128))
    with pytest.raises(ValueError, match="K-block of 128"):
        weight_gradient(gpu, normal(rng, 200, 16), normal(rng, 200, 16))


@pytest.mark.parametrize(("large", "small"), SPREADS[1::2])
@pytest.mark.parametrize(("taps", "filters"), [(1, 256), (3, 16)])
def test_convolutions(gpu, rng, taps, filters, large, small):
    x, w = normal(rng, 1, 16, 6, 6) * np.float32(small), normal(rng, filters, 16, taps, taps)
    x[:, 2], w[:, 2] = large, 0
    desc = dml.ops.Convolution.describe(*(dml.TensorDesc(own.dtype, own.shape) for own in (x, w))).desc
    result = gpu.compile(desc, constants={"FilterTensor": w})(InputTensor=x)["OutputTensor"]
    assert_close(result, torch.conv2d(wide(x), wide(w)), ERROR * torch.conv2d(wide(x).abs(), wide(w).abs()))


@pytest.mark.parametrize(("large", "small"), [(1, 1e-13), (np.finfo(np.float32).max, 1e-37)])
@pytest.mark.parametrize("which", ["queries", "keys", "values"])
def test_attention(gpu, rng, which, large, small):
    q, k, v = (normal(rng, 1, 40, 16) for _ in range(3))
    if which == "values":  # no query looks at the large ones
        v *= small
        q[..., 0], k[:, 3, 0], v[:, 3] = 10, -1000, large
    else:
        own, other = (q, k) if which == "queries" else (k, q)
        own *= small
        other /= small * 8
        own[..., 0], other[..., 0] = large, 0
    desc = dml.ops.MultiheadAttention.describe(*[dml.TensorDesc("float32", q.shape)] * 3, head_count=1).desc
    result = gpu.compile(desc)(QueryTensor=q, KeyTensor=k, ValueTensor=v)["OutputTensor"]
    weights = (wide(q) @ wide(k).mT * desc.Scale).softmax(-1)
    assert_close(result, weights @ wide(v), 2 * ERROR * (weights @ wide(v).abs()))
