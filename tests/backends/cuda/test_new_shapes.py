"""A new shape replays a record, and seldom needs a new kernel. Choosing kernels needs no GPU."""

import collections
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from anydml import TensorDesc, ops
from anydml.backends.cuda.codegen.division import reciprocal_of
from anydml.backends.cuda.select import groups_of, select_group
from anydml.backends.cuda.target import Target
from tests.support.families import GruGradient, LstmGradient, gru
from tests.support.symbolic_planning import Planner

H100 = Target(90, 132)
# Sizes of 1, tile edges, and both sides of the limits on 32-bit indices.
EDGES = (1, 2, 3, 4, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 1023, 1024, 1025, 4096, 4097, 2**20, 2**24 + 1)
LENGTHS = np.random.default_rng(0).permutation(range(33, 400))[:100].tolist()


def floats(*sizes):
    return TensorDesc("float32", sizes)


def halves(*sizes):
    return TensorDesc("float16", sizes)


def channels_last(dtype, batch, channels, height, width):
    return TensorDesc(
        dtype, (batch, channels, height, width), (height * width * channels, 1, width * channels, channels)
    )


def batch_norm_grad(x):
    statistic = floats(1, 32, 1, 1)
    return ops.BatchNormalizationGrad.describe(x, x, statistic, statistic, statistic).desc


def convolution(x, weights, **attributes):
    return ops.Convolution.describe(x, weights, start_padding=(1, 1), end_padding=(1, 1), **attributes).desc


def attention(n, batch=1, head_size=64):
    return ops.MultiheadAttention.describe(*[halves(batch, n, 2 * head_size)] * 3, head_count=2).desc


# For each family of kernels: a description for a length, and the most kernels of one name that LENGTHS may need.
FAMILIES = {
    "elementwise": (lambda n: ops.ActivationLeakyRelu.describe(floats(8, 16, n)).desc, 1),
    "join": (lambda n: ops.Join.describe([floats(n, 64), floats(n, 64)], axis=1).desc, 1),
    "rows": (lambda n: batch_norm_grad(floats(8, 32, 1, n)), 16),
    "columns": (lambda n: batch_norm_grad(channels_last("float32", 8, 32, 1, n)), 6),
    "argmax": (lambda n: ops.Argmax.describe(floats(n, 128), axes=1).desc, 1),
    "scan": (lambda n: ops.CumulativeSummation.describe(floats(n, 128), axis=1).desc, 1),
    "sort": (lambda n: ops.TopK.describe(floats(n, 128), k=5).desc, 1),
    "half product": (lambda n: ops.Gemm.describe(halves(n, 128), halves(128, 512)).desc, 3),
    "split product": (lambda n: ops.Gemm.describe(floats(n, 1024), floats(1024, 512)).desc, 6),
    "attention": (attention, 4),
    "long attention": (lambda n: attention(n + 2048, batch=8, head_size=128), 1),
    "batch of a convolution": (lambda n: convolution(channels_last("float16", n, 32, 9, 9), halves(64, 32, 3, 3)), 6),
    "width of a convolution": (lambda n: convolution(channels_last("float16", 1, 32, 9, n), halves(64, 32, 3, 3)), 6),
    "float32 convolution": (lambda n: convolution(floats(1, 16, 9, n), floats(32, 16, 3, 3)), 8),
    "depthwise": (lambda n: convolution(floats(1, 16, 9, n), floats(16, 1, 3, 3), group_count=16), 4),
    "recurrence": (lambda n: gru("float32", n, 4, 64), 2),
    "recurrence by steps": (lambda n: gru("float16", n, 4, 2048), 2),
    "gradient of a recurrence": (lambda n: GruGradient("float32", n, 4, 64), 6),
    "gradient of an LSTM": (lambda n: LstmGradient("float32", n, 4, 64), 6),
}


def planner_for(describe):
    backend = SimpleNamespace(group=groups_of, select=lambda group: select_group(group, H100))
    return Planner(backend, lambda n: describe(n).program())


@pytest.mark.parametrize("family", FAMILIES)
def test_replayed_plans_equal_plain_ones(family):
    planner = planner_for(FAMILIES[family][0])
    accepted = [length for length in (*LENGTHS[:6], *EDGES) if planner.check([length])]
    assert len(accepted) > len(EDGES)


def test_indices_widen_in_a_replay_as_they_do_plainly():
    planner = planner_for(lambda n: ops.ActivationRelu.describe(floats(n)).desc)
    for length in 2**30 - 4, 2**30, 2**30 + 4, 2**31 - 4, 2**31, 2**31 + 4, 2**29:
        assert planner.check([length])
        (launch,) = planner.replayed([length]).steps
        assert ("i64" in launch.kernel.parameter_types) == (length > 2**30)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_hundred_lengths_take_few_records_and_kernels(family):
    planner = planner_for(FAMILIES[family][0])
    kernels = {launch.kernel for length in LENGTHS for launch in planner.replayed([length]).steps}
    most = FAMILIES[family][1]
    assert max(collections.Counter(kernel.name for kernel in kernels).values()) <= most
    assert planner.counts.outline_records == 1
    assert planner.counts.most_select_records <= most + 4


@given(st.integers(1, 2**31 - 1), st.integers(0, 2**31 - 1))
def test_a_reciprocal_divides_exactly(size, index):
    factor, shift = reciprocal_of(size)
    assert factor < 2**32
    last_multiple = (2**31 - 1) // size * size
    for own in index, last_multiple, last_multiple - 1, 2**31 - 1:
        assert own * factor >> shift == own // size


def run_replayed(planner, numbers, *tensors):
    """The tensors are the description's, in its order."""
    replayed, _ = planner.executables(numbers)
    replayed.run(*(tensor.numpy() for tensor in tensors))


def like(tensor, sizes):
    dtype = str(tensor.dtype).removeprefix("torch.")
    return channels_last(dtype, *sizes) if tensor.stride(1) == 1 else TensorDesc(dtype, sizes)


@pytest.mark.slow
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "nhwc"])
@pytest.mark.parametrize(("dtype", "groups"), [(torch.float16, 1), (torch.float16, 2), (torch.float32, 16)], ids=str)
def test_replayed_convolutions_are_right(gpu, layout, dtype, groups):
    def program(batch, height, width):
        attributes = {"StartPadding": (1, 1), "EndPadding": (1, 1), "Strides": (1, 2), "GroupCount": groups}
        source, target = (like(model, (batch, 16, height, own)) for own in (width, (width + 1) // 2))
        tensors = {"InputTensor": source, "FilterTensor": like(weights, tuple(weights.shape)), "OutputTensor": target}
        return ops.Convolution(**tensors, Dilations=(1, 1), OutputPadding=(0, 0), **attributes).program()

    torch.manual_seed(0)
    model = torch.empty(2, 2, 2, 2, dtype=dtype, memory_format=layout)
    weights = torch.randn(16, 16 // groups, 3, 3).to(dtype)
    planner = Planner(gpu.backend, program)
    for batch, height, width in (2, 10, 21), (3, 11, 25), (2, 14, 29), (1, 1, 21), (2, 12, 1):
        x = torch.randn(batch, 16, height, width).to(dtype).contiguous(memory_format=layout)
        expected = torch.conv2d(x.double(), weights.double(), stride=(1, 2), padding=1, groups=groups)
        y = torch.full(expected.shape, torch.nan, dtype=dtype).contiguous(memory_format=layout)
        run_replayed(planner, (batch, height, width), x, weights, y)
        torch.testing.assert_close(y.double(), expected, rtol=1e-3, atol=1e-4)


def test_replayed_reductions_of_odd_rows_are_right(gpu):
    torch.manual_seed(0)
    planner = Planner(
        gpu.backend, lambda n: ops.Reduce.describe(floats(5, 3, n), function="sum", axes=(0, 2))[0].program()
    )
    for length in 27, 29, 31, 30, 50, 1:
        x, y = torch.randn(5, 3, length), torch.full((1, 3, 1), torch.nan)
        run_replayed(planner, [length], x, y)
        torch.testing.assert_close(y.double(), x.double().sum((0, 2), keepdim=True), rtol=1e-5, atol=1e-5)
    assert planner.counts.outline_replays >= 4
