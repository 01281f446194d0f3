"""The normalisations that ONNX Runtime's tools write into quantised encoders and into diffusion models."""

import numpy as np
import pytest
import torch

from tests.support.onnx_models import agree, assert_close, model, node, session


@pytest.mark.parametrize("has_segments", [True, False])
def test_quantised_embeddings(device, has_segments):
    rng = np.random.default_rng(0)
    shapes = {"words": (9, 8), "positions": (6, 8), "segments": (2, 8), "gamma": (8,), "beta": (8,)}
    feeds = {"ids": rng.integers(0, 9, (2, 5)), "kinds": rng.integers(0, 2, (2, 5)), "mask": np.tri(2, 5, 3)}
    feeds = {name: array.astype(np.int32) for name, array in feeds.items()}
    weights = {name: rng.integers(0, 256, shape, np.uint8) for name, shape in shapes.items()}
    scales = {f"{name}_scale": np.float32(rng.uniform(0.01, 0.02)) for name in shapes}
    zero_points = {f"{name}_zero": np.uint8(rng.integers(100, 150)) for name in shapes}
    names = ["ids", "kinds", *weights, "mask", *scales, *zero_points]
    inputs = " ".join(name if has_segments or not name.startswith(("kinds", "segments")) else "-" for name in names)
    embedding = node("com.microsoft.QEmbedLayerNormalization", inputs, "y counts", epsilon=1e-3)
    agree(device, embedding, feeds, "y counts", weights | scales | zero_points)


@pytest.mark.parametrize("skip_shape", [(2, 3, 5, 6), (2, 1, 1, 6), (2, 6)])
def test_group_normalisation_of_a_sum(device, skip_shape):
    rng = np.random.default_rng(0)
    shapes = {"x": (2, 3, 5, 6), "gamma": (6,), "beta": (6,), "skip": skip_shape, "bias": (6,)}
    feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    x, gamma, beta, skip, bias = map(torch.from_numpy, feeds.values())
    total = x + (skip[:, None, None] if skip.dim() == 2 else skip) + bias
    y = torch.nn.functional.silu(torch.group_norm(total.movedim(3, 1), 2, gamma, beta)).movedim(1, 3)
    fused = node("com.microsoft.SkipGroupNorm", " ".join(feeds), "y total", activation=1, groups=2)
    assert_close(session(device, model([fused], feeds, "y total")).run(None, feeds), [y.numpy(), total.numpy()])
