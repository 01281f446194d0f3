"""The random types. Each session has a seed, so these tests repeat."""

import math

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch

from anydml import ValidationError
from anydml.onnx.converters.control_flow import iteration
from tests.support.onnx_models import agree, model, node, session
from tests.support.onnx_text import parse

COUNT = 20_000


def draw(device, tested, feeds=None, outputs="y", weights=None):
    return session(device, model([tested], feeds or {}, outputs, weights, opset=22)).run(None, feeds or {})


def assert_distributed(samples, distribution_function):
    """The Kolmogorov-Smirnov test, at a significance level of 0.001."""
    probabilities = distribution_function(torch.from_numpy(np.sort(samples.astype(np.float64)))).numpy()
    assert np.abs(probabilities - np.linspace(0, 1, len(samples))).max() < 1.95 / math.sqrt(len(samples))


def assert_frequencies(hits, probabilities):
    """Each frequency is within four standard deviations of its probability."""
    probabilities = np.asarray(probabilities)
    assert (abs(hits.mean(0) - probabilities) <= 4 * np.sqrt(probabilities * (1 - probabilities) / len(hits))).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_uniform_numbers_stay_below_one(device, dtype):
    (y,) = draw(device, node("RandomUniformLike", "x", seed=1.0), {"x": np.zeros(COUNT, dtype)})
    assert y.dtype == dtype
    assert 0 <= y.min() <= y.max() < 1
    assert_distributed(y, lambda x: x)


def test_uniform_numbers_in_a_range(device):
    (y,) = draw(device, node("RandomUniform", "", shape=[COUNT], low=-3.0, high=5.0, seed=1.0))
    assert_distributed(y, lambda x: (x + 3) / 8)


@pytest.mark.parametrize("dtype", [onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE])
def test_normal_numbers(device, dtype):
    tested = node("RandomNormalLike", "x", dtype=dtype, mean=2.0, scale=3.0, seed=1.0)
    assert_distributed(draw(device, tested, {"x": np.zeros(COUNT, bool)})[0], torch.distributions.Normal(2, 3).cdf)


def test_bernoulli(device):
    probabilities = np.float32([0, 0.1, 0.7, 1])
    (y,) = draw(device, node("Bernoulli", "p", dtype=9, seed=1.0), {"p": np.tile(probabilities, (COUNT, 1))})
    assert y.dtype == bool
    assert_frequencies(y, probabilities)


def test_multinomial(device):
    logits = np.float32([[1000, -np.inf, 1001, 999, -np.inf], [-np.inf, 0, 0, 0, 2]])
    (y,) = draw(device, node("Multinomial", "x", sample_size=COUNT, seed=1.0), {"x": logits})
    assert y.dtype == np.int32
    assert_frequencies(y.T[..., None] == np.arange(5), torch.from_numpy(logits).softmax(1).numpy())


def test_dropout_in_training_and_outside_it(device):
    x, tested = np.arange(1, COUNT + 1, dtype=np.float32), node("Dropout", "x ratio trains", "y mask", seed=1)
    y, mask = draw(device, tested, {"x": x, "ratio": np.array(0.75), "trains": np.array(True)}, "y mask")
    assert_frequencies(mask, 0.25)
    np.testing.assert_array_equal(y, x * mask * 4)
    agree(device, tested, {"x": x, "ratio": np.array(0.75), "trains": np.array(False)}, "y mask")
    agree(device, node("Dropout", "x", ratio=0.9), {"x": x}, opset=7)
    with pytest.raises(ValidationError, match="ratio is 1"):
        draw(device, tested, {"x": x}, weights={"ratio": np.float32(1), "trains": True})


EVERYWHERE = """g (bool c) => (a, b, after_cut, all) <int64 n = {2}> {
    a = RandomUniform <shape = [8] SEED> ()
    b = RandomUniform <shape = [8] SEED> ()
    after_cut = If (c) <then_branch = t () => (r) { r = RandomUniformLike <low = 0.0 SEED> (a) },
                        else_branch = e () => (r) { r = Identity (a) }>
    all = Loop (n, "") <body = b (i, c) => (c, item) { item = RandomUniform <shape = [8] SEED> () }>
}"""


def two_runs(device, seed):
    ours = session(device, parse(EVERYWHERE.replace("SEED", seed)))
    return np.concatenate([y.ravel() for _ in range(2) for y in ours.run(None, {"c": np.array(True)})])


@pytest.mark.parametrize("unrolled_nodes", [-1, 256])
def test_no_two_nodes_stages_iterations_or_runs_draw_alike(device, monkeypatch, unrolled_nodes):
    monkeypatch.setattr(iteration, "UNROLLED_NODES", unrolled_nodes)
    numbers = two_runs(device, ", seed = 5.0")
    assert len(set(numbers)) == len(numbers) == 80


def test_sessions_agree_only_with_one_seed(device):
    np.testing.assert_array_equal(two_runs(device, ", seed = 5.0"), two_runs(device, ", seed = 5.0"))
    assert (two_runs(device, ", seed = 5.0") != two_runs(device, ", seed = 6.0")).all()
    assert (two_runs(device, "") != two_runs(device, "")).any()
