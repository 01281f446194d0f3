"""The kernel for convolutions in half precision, in each of its ways of tiling. Small integers make every sum exact."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import torch

import anydml as dml
from anydml.backends.cuda import convolution
from anydml.backends.cuda.codegen import builder


class Case(NamedTuple):
    channels: int
    outputs: int
    sizes: tuple
    taps: tuple
    padding: tuple  # before and after, on every axis
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    batch: int = 1

    def convolve(self, x, weights):
        sliding = {"strides": self.stride, "dilations": self.dilation, "group_count": self.groups}
        return dml.convolution(x, weights, start_padding=self.padding[0], end_padding=self.padding[1], **sliding)

    def expected(self, x, weights):
        x, weights = (torch.from_numpy(array.astype(np.float32)) for array in (x, weights))
        function = getattr(torch, f"conv{len(self.sizes)}d")
        padded = torch.nn.functional.pad(x, self.padding * len(self.sizes))
        return function(padded, weights, None, self.stride, 0, self.dilation, self.groups).numpy()

    def operands(self, rng, dtype):
        shapes = (self.batch, self.channels, *self.sizes), (self.outputs, self.channels // self.groups, *self.taps)
        return [rng.integers(-2, 3, shape).astype(dtype) for shape in shapes]


@pytest.fixture
def tilings(monkeypatch):
    """Those of the kernel's launches."""
    chosen, launch = [], convolution.launch_convolution
    monkeypatch.setattr(convolution, "launch_convolution", lambda *given: chosen.append(given[1]) or launch(*given))
    return chosen


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def run(device, function, **arrays):
    graph = dml.Graph()
    tensors = {n: dml.TensorDesc(a.dtype, a.shape, [s // a.itemsize for s in a.strides]) for n, a in arrays.items()}
    y = function(*(graph.input(name, tensor) for name, tensor in tensors.items()))
    return device.compile(graph, outputs={"y": y})(arrays)["y"]


def check_with_epilogue(device, rng, case, dtype):
    x, weights = case.operands(rng, dtype)
    sums = case.expected(x, weights).astype(dtype)
    scale = rng.normal(size=(1, case.outputs, *[1] * len(case.sizes))).astype(dtype)
    shift, shortcut = rng.normal(size=(1, 1, *sums.shape[2:])).astype(dtype), rng.normal(size=sums.shape).astype(dtype)

    def block(x, shortcut):
        return dml.activation_relu(case.convolve(x, weights) * scale + shift + shortcut)

    actual = run(device, block, x=channels_last(x), shortcut=channels_last(shortcut))
    np.testing.assert_array_equal(actual, np.maximum(sums * scale + shift + shortcut, 0))


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        (Case(64, 80, (6, 7), (3, 3), (1, 1), batch=2), np.float16),
        (Case(24, 5, (9, 8), (3, 2), (2, 0), stride=2, dilation=2), ml_dtypes.bfloat16),
        (Case(3, 16, (12, 11), (7, 7), (3, 3), stride=2), np.float16),
        (Case(16, 24, (5, 5), (1, 1), (1, 2), groups=2), np.float16),
        (Case(8, 8, (40,), (33,), (16, 16)), np.float16),
        (Case(8, 8, (3, 4, 5), (2, 3, 1), (0, 1)), np.float16),
        (Case(8, 8, (2, 2), (1, 1), (0, 0), stride=2**30 - 1), np.float16),
    ],
    ids=["3x3", "dilated", "stem", "grouped", "many taps", "3d", "one pixel"],
)
def test_windows(gpu, rng, tilings, case, dtype):
    check_with_epilogue(gpu, rng, case, dtype)
    assert len(tilings) == 1


@pytest.mark.parametrize(("channels", "outputs", "taps", "is_persistent"), [(8, 24, 2, True), (40, 24, 3, False)])
def test_many_tiles(gpu, rng, tilings, channels, outputs, taps, is_persistent):
    batch = gpu.memory.target.multiprocessors * (7 if is_persistent else 1)
    check_with_epilogue(gpu, rng, Case(channels, outputs, (9, 11), (taps, taps), (1, 1), batch=batch), np.float16)
    assert bool(tilings[0].persistent_ctas) == is_persistent


@pytest.mark.parametrize(("outputs", "batch", "chunks"), [(24, 1, 8), (200, 3, 4), (500, 5, 2)])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_long_sums_are_shared_by_a_cluster(cuda, rng, tilings, outputs, batch, chunks, dtype):
    check_with_epilogue(cuda, rng, Case(488, outputs, (7, 9), (3, 3), (1, 1), batch=batch), dtype)
    if cuda.memory.target.clusters(8) >= 16:
        assert tilings[0].chunks == chunks


def test_wide_indices_in_both_directions(gpu, rng, monkeypatch):
    monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", 0)
    case = Case(16, 16, (9, 9), (2, 2), (1, 0))
    x, weights = case.operands(rng, np.float16)
    actual = run(gpu, lambda x, w: case.convolve(case.convolve(x, w), w), x=channels_last(x), w=weights)
    np.testing.assert_array_equal(actual, case.expected(case.expected(x, weights), weights).astype(np.float16))


@pytest.mark.parametrize("channels", [3, 8])
def test_an_infinity_reaches_only_its_own_windows(gpu, channels):
    case, x = Case(channels, 16, (6, 6), (3, 3), (1, 1)), np.zeros((1, channels, 6, 6), np.float16)
    x[0, 0, 3, 0] = np.inf
    actual = run(gpu, lambda x: case.convolve(x, np.ones((16, channels, 3, 3), np.float16)), x=channels_last(x))
    expected = np.zeros_like(actual)
    expected[:, :, 2:5, :2] = np.inf
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("channels", "taps", "batch"), [(64, 1, 40), (256, 3, 1), (128, 3, 8)])
def test_an_epilogue_changes_no_bit_of_the_sums(cuda, rng, channels, taps, batch):
    case = Case(channels, 128, (28, 28), (taps, taps), (taps // 2, taps // 2), batch=batch)
    x, weights = (channels_last(rng.normal(size=a.shape).astype(np.float16)) for a in case.operands(rng, np.float16))
    sums = run(cuda, lambda x: case.convolve(x, weights), x=x)
    a, b = (channels_last(rng.normal(size=sums.shape).astype(np.float16)) for _ in range(2))
    fused = run(cuda, lambda x, a, b: case.convolve(x, weights) * a + b, x=x, a=a, b=b)
    np.testing.assert_array_equal(fused, sums * a + b)


@pytest.mark.parametrize(("channels", "padding", "stride"), [(4, (0, 0), 1), (4, (1, 1), 2), (3, (2, 0), 1)])
def test_narrow_groups(gpu, rng, tilings, channels, padding, stride):
    case = Case(3 * channels, 18, (7, 6), (3, 2), padding, stride, groups=3, batch=2)
    check_with_epilogue(gpu, rng, case, np.float16)
    assert len(tilings) == 1
