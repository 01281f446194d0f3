"""Every kernel family with AVX2 and with baseline x86-64. `ANYDML_CPU=haswell pytest` runs the whole suite that way."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml.schema.operator import OPERATORS
from tests.support.oracles import Draw, check, oracles
from tests.support.processors import PROCESSORS, use_processor

pytestmark = pytest.mark.parametrize("processor", PROCESSORS)


def run(device, kind, inputs, output_sizes, **fields):
    dtype = next(iter(inputs.values())).dtype
    tensors = {
        name: dml.TensorDesc(a.dtype, a.shape, [s // a.itemsize for s in a.strides]) for name, a in inputs.items()
    }
    tensors |= {name: dml.TensorDesc(dtype, sizes) for name, sizes in output_sizes.items()}
    return device.compile(kind(**tensors, **fields))(inputs)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("alpha", [1.0, 0.3, 1.5, 3e-4, 700.0])
def test_every_half_precision_value_converts_exactly(processor, dtype, alpha, monkeypatch):
    x = np.arange(1 << 16).astype(np.uint16).view(dtype)
    device = use_processor(processor, monkeypatch)
    y = run(device, dml.ops.ActivationLeakyRelu, {"InputTensor": x}, {"OutputTensor": x.shape}, Alpha=alpha)
    with np.errstate(all="ignore"):
        wide = x.astype(np.float32)
        expected = np.where(wide < 0, np.float32(alpha) * wide, wide).astype(dtype)
    np.testing.assert_array_equal(y["OutputTensor"].astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_batch_normalization_and_resampling_gradients(processor, layout, monkeypatch):
    device, generator = use_processor(processor, monkeypatch), torch.Generator().manual_seed(0)
    x, dy = (torch.randn(3, 21, 19, 37, generator=generator).contiguous(memory_format=layout) for _ in range(2))
    mean, variance, scale = (torch.rand(1, 21, 1, 1, generator=generator) + 0.5 for _ in range(3))
    inputs = dict(zip(dml.ops.BatchNormalizationGrad.tensor_names()[0], (x, dy, mean, variance, scale), strict=True))
    sizes = dict(zip(dml.ops.BatchNormalizationGrad.tensor_names()[1], (x.shape, mean.shape, mean.shape), strict=True))
    actual = run(device, dml.ops.BatchNormalizationGrad, {k: v.numpy() for k, v in inputs.items()}, sizes)
    leaves = [t.double().requires_grad_() for t in (x, scale.ravel(), mean.ravel())]
    y = F.batch_norm(leaves[0], mean.ravel().double(), variance.ravel().double(), *leaves[1:])
    for ours, theirs in zip(actual.values(), torch.autograd.grad(y, leaves, dy.double()), strict=True):
        np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, atol=5e-7 * theirs.abs().max().item(), rtol=0)

    small = torch.zeros(3, 21, 8, 23, dtype=torch.float64, requires_grad=True)
    (expected,) = torch.autograd.grad(F.interpolate(small, (19, 37), mode="bilinear"), small, dy.double())
    offsets = {"InputPixelOffsets": [0.5] * 4, "OutputPixelOffsets": [-0.5] * 4}
    fields = {"InterpolationMode": "linear", "Scales": [1, 1, 19 / 8, 37 / 23], **offsets}
    sizes = {"OutputGradientTensor": small.shape}
    actual = run(device, dml.ops.ResampleGrad, {"InputGradientTensor": dy.numpy()}, sizes, **fields)
    np.testing.assert_allclose(actual["OutputGradientTensor"], expected, atol=2e-6, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("images", "original", "resized"),
    [
        ((3, 7), (7, 7), (14, 14)),
        ((1, 3), (5, 61), (9, 17)),
        ((1, 1), (9, 2500), (13, 6250)),
        ((1, 1), (3, 9), (5, 40)),
    ],
    ids=["whole planes", "columns without taps", "several segments", "fewer rows than lanes"],
)
def test_an_infinity_reaches_only_its_own_taps(processor, images, original, resized, dtype, monkeypatch):
    device, generator = use_processor(processor, monkeypatch), torch.Generator().manual_seed(0)
    dy = torch.randn(images + resized, generator=generator, dtype=dtype)
    dy[0, 0, 2, 3], dy[-1, -1, -1, -1] = torch.inf, -torch.inf
    x = torch.zeros(images + original, dtype=torch.float64, requires_grad=True)
    rows, columns = (torch.arange(new) * old // new for old, new in zip(original, resized, strict=True))
    (expected,) = torch.autograd.grad(x[:, :, rows][..., columns], x, dy.double())
    # A hair's offset keeps each sample off the edge between two pixels.
    offsets = {"InputPixelOffsets": [0.5] * 4, "OutputPixelOffsets": [-0.5, -0.5, -0.01, -0.01]}
    scales = [1, 1, *(new / old for old, new in zip(original, resized, strict=True))]
    fields = {"InterpolationMode": "nearest_neighbor", "Scales": scales, **offsets}
    sizes = {"OutputGradientTensor": x.shape}
    actual = run(device, dml.ops.ResampleGrad, {"InputGradientTensor": dy.numpy()}, sizes, **fields)
    np.testing.assert_allclose(actual["OutputGradientTensor"], expected, atol=2e-6, rtol=0)


@pytest.mark.parametrize("sizes", [(3, 11, 9, 7), (1, 2, 21, 75)])
def test_max_pooling_of_negative_numbers(processor, sizes, monkeypatch):
    x = -1 - torch.rand(sizes, generator=torch.Generator().manual_seed(0))
    tensor = dml.TensorDesc("float32", sizes)
    desc = dml.ops.MaxPooling.describe(tensor, window_size=(3, 3), start_padding=1, end_padding=1).desc
    y = use_processor(processor, monkeypatch).compile(desc)(InputTensor=x.numpy())["OutputTensor"]
    np.testing.assert_array_equal(y, F.max_pool2d(x, 3, 1, 1))


@pytest.mark.parametrize(
    "name",
    [
        *("CAST", "ELEMENT_WISE_MODULUS_FLOOR", "ELEMENT_WISE_IDENTITY", "SLICE1", "GATHER_ELEMENTS", "SCATTER_ND"),
        *("MAX_POOLING2", "ACTIVATION_SOFTMAX1", "TOP_K1", "CUMULATIVE_SUMMATION", "CONVOLUTION_INTEGER"),
        *("MATRIX_MULTIPLY_INTEGER", "MULTIHEAD_ATTENTION"),
    ],
)
def test_other_kernels(processor, name, rng, monkeypatch):
    device, kind = use_processor(processor, monkeypatch), OPERATORS[name]
    for _ in range(2):
        check(device, oracles()[kind](Draw(rng), kind), rng)


def test_an_output_that_is_streamed(processor, monkeypatch):
    x = np.arange((1 << 22) + 5, dtype=np.float32)[1:]
    t = dml.TensorDesc("float32", x.shape)
    negate = use_processor(processor, monkeypatch).compile(dml.ops.ElementWiseNegate(InputTensor=t, OutputTensor=t))
    y = negate(InputTensor=x)["OutputTensor"]
    np.testing.assert_array_equal(y, -x)
    negate.bind(InputTensor=y, OutputTensor=y)()  # in place, it is not
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize("batch", [1, 11])
def test_gru(processor, batch, monkeypatch):
    torch.manual_seed(0)
    gru, x = torch.nn.GRU(19, 141).requires_grad_(False), torch.randn(6, batch, 19)
    weights = dml.gru_weights_from_torch(*(parameter.numpy() for parameter in gru.parameters()))
    inputs = dict(zip(dml.ops.Gru.tensor_names()[0], (x.numpy()[None], *weights), strict=False))
    fields = {"ActivationDescs": [dml.ops.ActivationSigmoid(), dml.ops.ActivationTanh()], "LinearBeforeReset": True}
    sizes = {"OutputSequenceTensor": (6, 1, batch, 141)}
    actual = run(use_processor(processor, monkeypatch), dml.ops.Gru, inputs, sizes, **fields)
    np.testing.assert_allclose(actual["OutputSequenceTensor"][:, 0], gru.double()(x.double())[0], atol=1e-6, rtol=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("length", [100, 20_011])
def test_floats_saturate_to_bytes(processor, dtype, length, rng, monkeypatch):
    extremes = np.outer([1, -1], [np.nan, np.inf, 3e38, 2.0**31, 65536, 32768, 256, 255.9, 128.9, 128, 127.9, 0.9, 0])
    x = rng.permutation(np.concatenate([extremes.ravel(), rng.uniform(-300, 300, length)], dtype=np.float32))
    desc = dml.ops.Cast(InputTensor=dml.TensorDesc("float32", x.shape), OutputTensor=dml.TensorDesc(dtype, x.shape))
    actual = use_processor(processor, monkeypatch).compile(desc)(InputTensor=x)["OutputTensor"]
    np.testing.assert_array_equal(actual, np.nan_to_num(x).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integer_division_on_both_sides_of_what_floats_hold(processor, dtype, monkeypatch):
    """Each pair fills whole vectors, since one large lane sends its neighbours the slow way too."""
    limits, edge = np.iinfo(dtype), 2 ** (23 if np.dtype(dtype).itemsize == 4 else 51)
    magnitudes = 0, 1, 2, 3, 1000, edge - 1, edge, edge + 1, 2 * edge - 1, 4 * edge + 1, limits.max
    numbers = sorted({limits.min, *(sign * n for n in magnitudes for sign in (1, -1) if sign * n >= limits.min)})
    pairs = [(a, b) for a in numbers for b in numbers]
    quotients = [abs(a) // abs(b) * (-1 if a * b < 0 else 1) if b else 0 for a, b in pairs]
    remainders = [a - q * b if b else 0 for (a, b), q in zip(pairs, quotients, strict=True)]
    a, b = np.array(pairs, dtype).repeat(64, axis=0).T.copy()
    device = use_processor(processor, monkeypatch)
    for kind, exact in (dml.ops.ElementWiseDivide, quotients), (dml.ops.ElementWiseModulusTruncate, remainders):
        actual = run(device, kind, {"ATensor": a, "BTensor": b}, {"OutputTensor": a.shape})["OutputTensor"]
        wrapped = np.array([n % 2**64 for n in exact], np.uint64).astype(dtype)
        np.testing.assert_array_equal(actual, wrapped.repeat(64))


@pytest.mark.parametrize(("channels", "groups", "stride"), [(16, 1, 1), (37, 1, 2), (34, 2, 1), (15, 1, 1)])
def test_an_integer_convolution_with_channels_first(processor, channels, groups, stride, rng, monkeypatch):
    x = rng.integers(0, 256, (2, channels, 11, 13), np.uint8)
    weights, zero = rng.integers(-128, 128, (20, channels // groups, 3, 3), np.int8), np.full((1, 1, 1, 1), 9, np.uint8)
    tensors = (dml.TensorDesc(array.dtype, array.shape) for array in (x, zero, weights))
    options = {"strides": stride, "start_padding": 1, "end_padding": 1, "group_count": groups}
    desc = dml.ops.ConvolutionInteger.describe(*tensors, **options).desc
    op = use_processor(processor, monkeypatch).compile(desc, constants={"FilterTensor": weights})
    expected = F.conv2d(torch.tensor(x).double() - 9, torch.tensor(weights).double(), None, stride, 1, groups=groups)
    np.testing.assert_array_equal(op(InputTensor=x, InputZeroPointTensor=zero)["OutputTensor"], expected)
