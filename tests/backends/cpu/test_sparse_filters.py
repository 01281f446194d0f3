"""Winograd's method is for ordinary learnt filters. In any other, a weight of zero hides its pixel."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml.core.layout import packed_strides

CHANNELS = 16
SIZES = (CHANNELS, CHANNELS, 3, 3)


def compiled(weights, derive=lambda graph, weights: weights, groups=1):
    graph = dml.Graph()
    sizes = 1, groups * weights.shape[1], 12, 12
    x = graph.input("x", dml.TensorDesc("float32", sizes, packed_strides(sizes, (0, 2, 3, 1)) if groups > 1 else None))
    y = dml.convolution(x, derive(graph, weights), start_padding=1, end_padding=1, group_count=groups)
    return dml.Device("cpu").compile(graph, outputs={"y": y})


def masks():
    identity, one_zero, one_column = np.zeros(SIZES, np.float32), *np.ones((2, *SIZES), np.float32)
    identity[range(CHANNELS), range(CHANNELS), 1, 1] = 1
    one_zero[3, 0, 1, 1] = one_column[..., 2] = 0
    return {"identity": identity, "one zero": one_zero, "one column": one_column}


@pytest.mark.parametrize("name", masks())
@pytest.mark.parametrize("is_derived", [False, True], ids=["given", "masked in the graph"])
def test_a_zero_hides_a_large_pixel(rng, name, is_derived):
    dense, mask = rng.uniform(0.5, 1, SIZES).astype(np.float32), masks()[name]
    op = compiled(dense, lambda graph, w: graph.constant(w) * mask) if is_derived else compiled(dense * mask)
    x = np.ones((1, CHANNELS, 12, 12), np.float32)
    x[0, 0, 5, 6] = 1e9
    expected = F.conv2d(torch.from_numpy(x).double(), torch.from_numpy(dense * mask).double(), padding=1)
    np.testing.assert_allclose(op(x=x)["y"], expected, rtol=2e-6)


def test_a_zero_in_one_group_hides_a_large_pixel(rng):
    weights = rng.uniform(0.5, 1, (2 * CHANNELS, CHANNELS, 3, 3)).astype(np.float32)
    assert "Winograd" in compiled(weights, groups=2).explain()
    weights[-1, 0, 1, 1] = 0
    x = np.ones((1, 12, 12, 2 * CHANNELS), np.float32).transpose(0, 3, 1, 2)
    x[0, CHANNELS, 5, 6] = 1e9
    expected = F.conv2d(torch.from_numpy(x).double(), torch.from_numpy(weights).double(), padding=1, groups=2)
    np.testing.assert_allclose(compiled(weights, groups=2)(x=x)["y"], expected, rtol=2e-6)


def test_learnt_filters_keep_the_method(rng):
    weights = rng.standard_normal((112, 112, 3, 3)).astype(np.float32)
    weights[5] = weights[:, 7] = weights[0, 0, 0, 0] = 0  # dead channels, and a zero by chance
    assert "Winograd" in compiled(weights).explain()
    halves = rng.uniform(0.5, 1, SIZES).astype(np.float16)
    assert "Winograd" in compiled(halves, lambda graph, w: dml.cast(graph.constant(w), data_type="float32")).explain()
