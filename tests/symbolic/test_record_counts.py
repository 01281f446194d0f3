"""The common layers need few records, however many sizes they meet. A new pin would make one for each size."""

import collections

import numpy as np
import pytest

import anydml as dml
from anydml.backends.cpu.backend import CpuBackend
from anydml.graphs.compiling import network_program
from tests.support.symbolic_planning import Planner

SIZES = np.random.default_rng(0).permutation(np.arange(40, 200))[:16].tolist()
MAX_SELECT_RECORDS = 5  # of any one group. These sizes cross a few thresholds, which depend on the processor
MAX_KERNELS = 4  # for any one step
MAX_REGISTER_TILES = 12  # A specialised matmul has a kernel for each.


def weights(*sizes):
    return np.random.default_rng(0).uniform(0.5, 1, sizes).astype(np.float32)


def convolved(x, outputs, window, **attributes):
    channels = x.shape[1] // attributes.get("group_count", 1)
    filter = weights(outputs, channels, *[window] * (len(x.shape) - 2))
    return dml.convolution(x, filter, start_padding=window // 2, end_padding=window // 2, **attributes)


def inverted_residual(x):
    narrow = convolved(x, 16, 3, strides=2)
    wide = convolved(dml.activation_relu(convolved(narrow, 96, 1)), 96, 3, group_count=96)
    return convolved(narrow + convolved(wide, 16, 1), 8, 1)


def encoder(x):
    query, key, value = (dml.gemm(x, weights(64, 64), weights(64)) for _ in range(3))
    attended = dml.multihead_attention(query, key, value, head_count=4)[0]
    x = dml.mean_variance_normalization1(x + attended, axes=[2])
    return dml.gemm(dml.activation_gelu(dml.gemm(x, weights(64, 256))), weights(256, 64))


def per_channel(x):
    return [weights(1, x.shape[1], 1, 1)] * 3


def gru(x):
    return dml.gru(x, weights(1, 192, 64), weights(1, 192, 64), weights(1, 384), linear_before_reset=True)[0]


def lstm(x):
    return dml.lstm(x, weights(1, 256, 64), weights(1, 256, 64))[0]


def resample_gradient(x):
    return dml.resample_grad(x, interpolation_mode="linear", sizes=(*x.shape[:3], x.shape[3] // 2))


def image(n):
    return 1, 16, n, 240 - n // 2


# For each layer, its input's sizes and its function.
LAYERS = {
    "leaky relu": (image, dml.activation_leaky_relu),
    "batch norm gradient": (image, lambda x: dml.batch_normalization_grad(x, x, *per_channel(x))[1]),
    "resample gradient": (image, resample_gradient),
    "gru by steps": (lambda n: (n, 8, 64), gru),
    "gru by batch": (lambda n: (10, n, 64), gru),
    "lstm": (lambda n: (n, 1, 64), lstm),
    "gemm": (lambda n: (n, 64), lambda x: dml.gemm(x, weights(64, 100))),
    "gemm of two inputs": (lambda n: (4, n, 32), lambda x: dml.gemm(x, x, trans_b="transpose")),
    "integer gemm": (
        lambda n: (n, 64),
        lambda x: dml.matrix_multiply_integer(dml.cast(x, data_type="int8"), None, np.ones((64, 48), np.int8)),
    ),
    "encoder": (lambda n: (1, n, 64), encoder),
    "softmax": (lambda n: (4, n, n), lambda x: dml.activation_softmax1(x, axes=[2])),
    "mean": (image, lambda x: dml.reduce(x, function="average", axes=[2, 3])),
    "convolution of sound": (lambda n: (8, 32, n), lambda x: convolved(x, 32, 5)),
    "winograd": (image, lambda x: convolved(convolved(x, 32, 3), 32, 3)),
    "transposed convolution": (
        image,
        lambda x: dml.convolution(x, weights(16, 16, 2, 2), strides=2, direction="backward"),
    ),
    "depth-first tiling": (image, inverted_residual),
    "join and split": (image, lambda x: dml.join(dml.split(x, sections=2, axis=1)[::-1], axis=2)),
    "slice and pad": (
        image,
        lambda x: dml.padding(dml.slice1(x, input_window_offsets=(0, 0, 1, 2)), start_padding=1, end_padding=1),
    ),
    "top k": (lambda n: (4, n), lambda x: dml.top_k(x, axis=1, k=5)[0]),
    "cumulative sum": (lambda n: (4, n), lambda x: dml.cumulative_summation(x, axis=1)),
}


def planner_of(name):
    sizes_for, layer = LAYERS[name]

    def make_program(n):
        graph = dml.Graph()
        result = layer(graph.input("x", dml.TensorDesc("float32", sizes_for(n))))
        return network_program(graph.network({"y": result}), {}, optimize=True)

    return Planner(CpuBackend(threads=2), make_program, fusing=True)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_needs_few_records(name):
    planner = planner_of(name)
    for n in SIZES[:-2]:
        planner.replayed([n])
    for n in SIZES[-2:]:
        assert planner.check([n])
    assert planner.counts.outline_records == 1
    assert planner.counts.most_select_records <= MAX_SELECT_RECORDS


@pytest.mark.parametrize("name", ["encoder", "gru by steps", "softmax", "mean", "slice and pad"])
def test_few_kernels_follow_a_size(name):
    planner = planner_of(name)
    kernels = collections.defaultdict(set)
    for n in range(40, 200, 3):
        for position, step in enumerate(planner.replayed([n]).steps):
            kernels[position, step.kernel.name].add(repr(step.units))
    for (_, kind), variants in kernels.items():
        assert len(variants) <= (MAX_REGISTER_TILES if kind == "SpecializedMatmul" else MAX_KERNELS), kind
