"""Tensors of more than 2^31 elements, checked against PyTorch at their far end."""

import pytest
import torch

import anydml as dml


@pytest.fixture
def random(cuda):
    if torch.cuda.mem_get_info()[0] < 24 << 30:
        pytest.skip("needs 24 GiB of free GPU memory")
    generator = torch.Generator("cuda").manual_seed(0)
    yield lambda *sizes: torch.empty(sizes, dtype=torch.float16, device="cuda").uniform_(-1, 1, generator=generator)
    torch.cuda.empty_cache()


def assert_near(actual, expected):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=1e-3, atol=1e-6 * float(expected.abs().max()))


def test_leaky_relu(random):
    x = random(3, 2**30 + 5)
    assert torch.equal(dml.activation_leaky_relu(x, alpha=0.25), torch.nn.functional.leaky_relu(x, 0.25))


@pytest.mark.parametrize("sizes", [(33, 1024, 256, 256), (2**21 + 77, 1024)], ids=str)
def test_batch_normalization_gradient(random, sizes):
    x, dy, ones = random(*sizes), random(*sizes), torch.ones(sizes[1], device="cuda")
    dx, dscale, dbias = dml.batch_normalization_grad(x, dy, 0 * ones, ones, 2 * ones, epsilon=0, axis=1)
    assert torch.equal(dx[-3:], 2 * dy[-3:])
    for channel in 0, -1:
        assert_near(dscale[channel], (x[:, channel].double() * dy[:, channel]).sum())
        assert_near(dbias[channel], dy[:, channel].double().sum())


@pytest.mark.parametrize("nhwc", [False, True])
def test_resample_gradient(random, nhwc):
    dy = random(2050, 128, 128, 64).permute(0, 3, 1, 2) if nhwc else random(2050, 64, 128, 128)
    dx = dml.resample_grad(dy, sizes=(2050, 64, 64, 64), interpolation_mode="linear")
    for ends in slice(2), slice(-3, None):
        sizes = list(dx[ends].shape)
        assert_near(dx[ends], torch.ops.aten.upsample_bilinear2d_backward(dy[ends].double(), [128, 128], sizes, False))


def test_gru(random):
    """Its projection is the tensor that is too large."""
    layer, x = torch.nn.GRU(16, 256).requires_grad_(False).to("cuda", torch.float16), random(2800, 1024, 16)
    weights = dml.gru_weights_from_torch(*layer.parameters())
    sequence = dml.gru(x, *weights, linear_before_reset=True)[0]
    assert_near(sequence[:, 0, -3:], layer.double()(x[:, -3:].double())[0])
