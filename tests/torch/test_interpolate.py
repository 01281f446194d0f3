"""anydml.torch.interpolate against PyTorch's, in the same type, since that decides which pixels are picked."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from anydml import ValidationError
from anydml.torch import Upsample, interpolate
from tests.support.layouts import pick
from tests.support.training import assert_all_close, assert_like_stock, results_of

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def random_arguments(rng, mode, rank):
    """One long axis and some short ones."""
    sizes = [int(size) for size in rng.permutation([rng.integers(1, 120), *rng.integers(1, 6, rank - 1)])]
    options = {"mode": LINEAR[rank], "align_corners": pick(rng, [None, True])} if mode == "linear" else {"mode": mode}
    if rng.random() < 0.5:
        options["size"] = [int(rng.integers(1, 3 * size + 2)) for size in sizes]
    else:
        factors = [1, 1.02, 1.5, 1.7, 2, 2.05, 2.7, 3]
        options["scale_factor"] = [pick(rng, [*factors, 0.3, 0.5] if size > 3 else factors) for size in sizes]
        options["recompute_scale_factor"] = pick(rng, [None, None, True])
    return sizes, options


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear"])
def test_it_picks_the_pixels_that_pytorch_picks(torch_device, rng, mode, rank, dtype):
    """PyTorch's gradient may pick others, so ours is held to be the transpose: <resized x, g> = <x, gradient>."""
    for _ in range(12 if torch_device == "cpu" else 4):
        sizes, options = random_arguments(rng, mode, rank)
        x = torch.randn(2, pick(rng, [1, 4]), *sizes, dtype=dtype, device=torch_device)
        x = pick(rng, [x, x.movedim(1, -1).contiguous().movedim(-1, 1)]).requires_grad_()
        actual, expected = interpolate(x, **options), F.interpolate(x, **options)
        assert_all_close([actual], [expected], dtype)
        assert actual.is_contiguous() == expected.is_contiguous()
        (gradient,) = torch.autograd.grad(actual, x, incoming := torch.rand_like(actual))
        other = torch.rand_like(x)
        sums = ((a.double() * b).sum() for a, b in [(other, gradient), (F.interpolate(other, **options), incoming)])
        torch.testing.assert_close(*sums, rtol=1e-6, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    "stock",
    [nn.Upsample(scale_factor=2), nn.Upsample(scale_factor=2, mode="bilinear"), nn.UpsamplingBilinear2d((17, 5))],
    ids=["nearest", "bilinear", "corners"],
)
def test_the_module_matches_stock(torch_device, stock, layout, dtype):
    results = assert_like_stock(stock, torch.randn(2, 5, 9, 11).to(torch_device, dtype, memory_format=layout))
    assert results[0].is_contiguous(memory_format=layout)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 2, 5), {"scale_factor": 1.7, "mode": "linear"}),
        ((1, 2, 3, 4), {"size": (5, 3), "mode": "bilinear", "align_corners": True}),
        ((1, 1, 2, 3, 2), {"size": 3, "mode": "trilinear"}),
        ((1, 2, 3, 4), {"scale_factor": (2.5, 0.6)}),
        ((1, 2, 7), {"size": 4, "mode": "nearest-exact"}),
    ],
    ids=str,
)
def test_gradcheck(torch_device, shape, options):
    x = torch.randn(shape, dtype=torch.float64, device=torch_device, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: interpolate(x, **options), x)


def test_sizes_may_be_tensors():
    x = torch.randn(1, 2, 3, 4)
    assert_all_close(
        *(results_of(lambda x, f=f: f(x, tuple(torch.tensor([6, 8]))), [x]) for f in (interpolate, F.interpolate)),
        x.dtype,
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 4, "mode": "trilinear"}, "input has dimension count 4; expected 5"),
        ({"size": 4, "align_corners": False}, "Only the linear modes"),
        ({}, "one of size and scale_factor"),
        ({"size": 4, "scale_factor": 2}, "one of size and scale_factor"),
        ({"size": 4, "recompute_scale_factor": True}, "no scale_factor to recompute"),
        ({"size": (1, 2, 4, 4)}, "Batch and channels are not resized"),
        ({"size": (0, 4)}, r"spatial sizes \(0, 4\)"),
        ({"size": (2**60, 4)}, "spatial sizes"),
        ({"scale_factor": 0.1}, "spatial sizes"),
        ({"scale_factor": float("nan")}, "finite numbers above 0"),
        ({"scale_factor": -1}, "finite numbers above 0"),
    ],
    ids=str,
)
def test_refusals(options, words):
    with pytest.raises(ValidationError, match=words):
        interpolate(torch.zeros(1, 2, 3, 3), **options)


@pytest.mark.parametrize("options", [{"mode": "bicubic"}, {"mode": "area"}, {"mode": "bilinear", "antialias": True}])
def test_pytorch_runs_the_modes_that_the_kernels_lack(options):
    x = torch.randn(1, 2, 7, 7)
    assert torch.equal(interpolate(x, 4, **options), torch.nn.functional.interpolate(x, 4, **options))


def test_pytorch_runs_on_integers():
    x = torch.arange(8, dtype=torch.uint8).view(1, 2, 2, 2)
    assert torch.equal(Upsample(scale_factor=2)(x), x.repeat_interleave(2, 2).repeat_interleave(2, 3))
