"""Depth-first tiling of convolutions: against PyTorch, and bit for bit against the same convolutions run apart."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml.backends.cpu.convolution import row_tiles
from anydml.core.layout import packed_strides
from tests.support.guarded import POISON, guarded_buffer


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.option.cases))


def layer(rng, channels, outputs, taps=1, groups=1, stride=1, dilation=1, padding=(0, 0), rank=2):
    weights = rng.standard_normal((outputs, channels // groups, *[taps] * rank))
    return (
        weights / np.sqrt(weights[0].size),
        rng.standard_normal((1, outputs, *[1] * rank)),
        groups,
        stride,
        dilation,
        padding,
    )


def with_torch(x, layers, dtype):
    first = x = torch.from_numpy(x.astype(np.float64))
    for weights, bias, groups, stride, dilation, padding in layers:
        weights, bias = (torch.from_numpy(a.astype(dtype).astype(np.float64)) for a in (weights, bias))
        padded, convolve = F.pad(x, padding * (x.ndim - 2)), getattr(F, f"conv{x.ndim - 2}d")
        x = convolve(padded, weights, bias.ravel(), stride, 0, dilation, groups).relu()
    return (x + first if x.shape == first.shape else x).numpy()


def with_anydml(x, layers, threads, is_planar=False):
    """The result, from guarded buffers with their channels last, and the explanation."""

    def channels_last(sizes):
        return dml.TensorDesc(x.dtype, sizes, packed_strides(sizes, (0, *range(2, x.ndim), 1)))

    graph = dml.Graph()
    first = y = graph.input("x", dml.TensorDesc(x.dtype, x.shape) if is_planar else channels_last(x.shape))
    for weights, bias, groups, stride, dilation, (before, after) in layers:
        sliding = {"strides": stride, "dilations": dilation, "start_padding": before, "end_padding": after}
        y = dml.convolution(y, weights.astype(x.dtype), bias.astype(x.dtype), group_count=groups, **sliding)
        y = dml.activation_relu(y)
    y = y + first if y.shape == first.shape else y
    copy = dml.ops.ElementWiseIdentity(InputTensor=y.tensor, OutputTensor=channels_last(y.shape))
    op = dml.Device("cpu", threads=threads).compile(
        graph, outputs={"y": graph.add(copy, InputTensor=y)["OutputTensor"]}
    )
    source, result = guarded_buffer(first.tensor, "ending a page", POISON), guarded_buffer(copy.OutputTensor)
    source.write(x)
    op.bind(x=source.flat, y=result.flat)()
    return result.take_result("y"), op.explain()


def check(monkeypatch, x, layers, threads, **layout):
    actual, explanation = with_anydml(x, layers, threads, **layout)
    expected, tolerance = with_torch(x, layers, x.dtype), 4 * np.finfo(x.dtype).eps * len(layers)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
    monkeypatch.setattr(row_tiles, "MAX_CONVOLUTIONS", 1)
    apart, plain = with_anydml(x, layers, 1, **layout)
    np.testing.assert_array_equal(actual, apart)
    assert "DepthFirstTiling" not in plain
    return explanation


@pytest.mark.parametrize(("dtype", "threads", "batch"), [(np.float32, 2, 1), (np.float32, 3, 2), (np.float16, 1, 3)])
def test_an_inverted_residual_is_one_kernel_with_one_copy_of_its_weights(rng, monkeypatch, dtype, threads, batch):
    layers = layer(rng, 16, 96), layer(rng, 96, 96, 3, 96, padding=(1, 1)), layer(rng, 96, 16)
    explanation = check(monkeypatch, rng.standard_normal((batch, 16, 61, 50)).astype(dtype), layers, threads)
    setup, steps = explanation.split("at each dispatch:")
    assert steps.count("kernel") == steps.count("kernel DepthFirstTiling") == 1 and setup.count("PackWeights") == 3


def test_a_stem_is_padded_tile_by_tile(rng, monkeypatch):
    layers = layer(rng, 3, 32, 3, stride=2, padding=(1, 1)), layer(rng, 32, 32, 3, 32, padding=(1, 1))
    x = rng.standard_normal((2, 3, 200, 131)).astype(np.float32)
    assert "DepthFirstTiling" in check(monkeypatch, x, layers, 2, is_planar=True)


def test_random_windows_in_thin_tiles(monkeypatch, seed):
    monkeypatch.setattr(row_tiles, "TILE_BYTES", 1 << 16)
    monkeypatch.setattr(row_tiles, "MAX_WORK", 100)
    rng = np.random.default_rng(seed)
    rank, channels = rng.choice([2, 2, 3]), rng.choice([16, 20, 37])

    def window(groups):
        taps, stride, dilation, *padding = map(int, rng.integers([1, 1, 1, 0, 0], [4, 3, 3, 5, 5]))
        return layer(
            rng, channels, channels, taps if groups > 1 else min(taps, 2), groups, stride, dilation, (*padding,), rank
        )

    layers = [window(int(rng.choice([1, channels, channels]))) for _ in range(rng.integers(2, 4))]
    x = rng.standard_normal((rng.integers(1, 3), channels, 43, *[31] * (rank - 1))).astype(np.float32)
    check(monkeypatch, x, layers, int(rng.integers(1, 5)), is_planar=bool(rng.integers(2)))
