"""ONNX's own Attention and RotaryEmbedding."""

import numpy as np
import pytest
import torch

import anydml as dml
from tests.support.onnx_models import agree, assert_close, explanation, model, node, session


def arrays(dtype=np.float32, **shapes):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=shape).astype(dtype) for name, shape in shapes.items()}


@pytest.mark.parametrize("past", [0, 3])
def test_causal_attention_extends_its_past(device, past):
    feeds = arrays(q=(2, 5, 32), k=(2, 5, 16), v=(2, 5, 12), pk=(2, 2, past, 8), pv=(2, 2, past, 6))
    causal = node("Attention", "q k v - pk pv", "y k2 v2", is_causal=1, q_num_heads=4, kv_num_heads=2)
    agree(device, causal, feeds, "y k2 v2", opset=23)


def test_causal_attention_needs_no_mask():
    feeds = arrays(q=(1, 2, 5, 8))
    proto = model([node("Attention", "q q q", is_causal=1)], feeds, opset=23)
    assert "causal attention" in explanation(session(dml.Device("cpu"), proto), feeds)


def test_a_window_a_short_mask_and_lengths_in_float64(device):
    feeds, lengths = arrays(np.float64, q=(2, 2, 3, 7), k=(2, 1, 6, 7), v=(2, 1, 6, 4), mask=(3, 5)), np.int64([5, 2])
    behind = (lengths[:, None, None, None] - 3 + np.arange(3)[:, None]) - np.arange(6)
    bias = np.where((behind >= 0) & (behind <= 1), np.pad(feeds["mask"], ((0, 0), (0, 1))), -np.inf)
    tensors = map(torch.tensor, (feeds["q"], feeds["k"], feeds["v"], bias))
    expected = torch.nn.functional.scaled_dot_product_attention(*tensors, enable_gqa=True).numpy()
    assert not expected[1, :, 0].any()

    feeds["lengths"] = lengths
    proto = model([node("Attention", "q k v mask - - lengths", is_causal=1, left_window_size=1)], feeds, opset=25)
    assert_close(session(device, proto).run(None, feeds), [expected], 1e-13)


def test_a_soft_cap_runs_the_function_body(device):
    agree(device, node("Attention", "q k k", softcap=0.5), arrays(q=(1, 2, 3, 4), k=(1, 2, 5, 4)), opset=23)


@pytest.mark.parametrize(("shape", "interleaved"), [((2, 3, 16), 1), ((2, 2, 3, 8), 0)])
def test_a_partial_rotation_by_fed_positions(device, shape, interleaved):
    feeds = arrays(x=shape) | {"positions": np.int64([[4, 5, 6], [0, 2, 1]])}
    rotary = node("RotaryEmbedding", "x c s positions", num_heads=2, rotary_embedding_dim=6, interleaved=interleaved)
    agree(device, rotary, feeds, weights=arrays(c=(7, 3), s=(7, 3)), opset=23)


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (node("Attention", "x x x"), "q_num_heads"),
        (node("Attention", "x x x", q_num_heads=2, kv_num_heads=4), "must divide"),
        (node("Attention", "x x x - x", q_num_heads=2, kv_num_heads=2), "past_key with past_value"),
        (node("RotaryEmbedding", "x x x", num_heads=2), r"\(batch, length, 2\)"),
    ],
)
def test_refusals(device, refused, message):
    feeds = arrays(x=(1, 3, 8))
    with pytest.raises(dml.ValidationError, match=message):
        session(device, model([refused], feeds, opset=23)).run(None, feeds)
