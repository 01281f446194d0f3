"""The softmaxes and normalisations, in the forms that ONNX's node tests leave out."""

import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import agree, assert_close, model, node, session


def arrays(dtype=np.float32, **shapes):
    rng = np.random.default_rng(0)
    return {name: rng.uniform(0.5, 3, shape).astype(dtype) for name, shape in shapes.items()}


def run(device, one_node, feeds, outputs="y", opset=21):
    return session(device, model([one_node], feeds, outputs, opset=opset)).run(None, feeds)


def standardised(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_the_axis_of_a_softmax_depends_on_the_opset(device, kind, opset):
    agree(device, node(kind, "x", axis=1), arrays(x=(2, 3, 4)), opset=opset)


def test_log_softmax_keeps_a_probability_near_1(device):
    (y,) = run(device, node("LogSoftmax", "x"), {"x": np.float32([[0, -30, -30], [7, 7, -np.inf]])})
    np.testing.assert_allclose(y, [[-2 * np.exp(-30), -30, -30], [-np.log(2), -np.log(2), -np.inf]], rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "parameter", "attributes", "opset"),
    [((2, 3, 4), (3, 4), {"spatial": 0}, 7), ((2, 3), (3,), {"momentum": 0.5}, 9), ((5,), (1,), {}, 15)],
)
def test_batch_normalization(device, shape, parameter, attributes, opset):
    weights = arrays(**dict.fromkeys("sbmv", parameter))
    agree(device, node("BatchNormalization", "x s b m v", **attributes), arrays(x=shape), "y", weights, opset)


def test_batch_normalization_in_training_with_three_types(device):
    feeds = arrays(np.float16, x=(4, 3, 5)) | arrays(s=3, b=3) | arrays(np.float64, m=3, v=3)
    training = node("BatchNormalization", "x s b m v", "y m2 v2", training_mode=1, momentum=0.75)
    x, scale, bias, mean, variance = (array.astype(float) for array in feeds.values())
    y, *running = run(device, training, feeds, "y m2 v2")
    assert_close(y, np.float16(standardised(x, (0, 2)) * scale[:, None] + bias[:, None]), 1e-3)
    assert_close(running, [0.75 * mean + 0.25 * x.mean((0, 2)), 0.75 * variance + 0.25 * x.var((0, 2))])


def test_layer_normalization_of_half_precision_does_not_overflow(device):
    feeds = arrays(np.float16, x=(2, 3, 8), s=8)
    feeds["x"] *= 1000
    agree(device, node("LayerNormalization", "x s", "y m i"), feeds, "y m i", tolerance=1e-3)


def test_onnx_runtimes_layer_normalizations_before_their_opsets(device):
    feeds = arrays(x=(2, 3, 4), s=(3, 4))
    agree(device, node("LayerNormalization", "x s s", axis=1), feeds, opset=11)
    agree(device, node("SimplifiedLayerNormalization", "x s", "y i", axis=1, epsilon=0.1), feeds, "y i", opset=11)


@pytest.mark.parametrize(("opset", "count"), [(18, 2), (21, 6)])
def test_group_normalization_has_parameters_by_group_or_by_channel(device, opset, count):
    x, scale, bias = (feeds := arrays(x=(2, 6, 5), s=count, b=count)).values()
    scale, bias = (np.repeat(parameter, 6 // count)[:, None] for parameter in (scale, bias))
    expected = standardised(x.reshape(2, 2, -1), 2).reshape(x.shape) * scale + bias
    assert_close(run(device, node("GroupNormalization", "x s b", num_groups=2), feeds, opset=opset), [expected])


def test_group_norm_with_channels_last_and_swish(device):
    x, scale, bias = (feeds := arrays(x=(2, 3, 4, 6), s=6, b=6)).values()
    y = standardised(x.reshape(2, 12, 2, 3), (1, 3)).reshape(x.shape) * scale + bias
    actual = run(device, node("com.microsoft.GroupNorm", "x s b", groups=2, activation=1), feeds)
    assert_close(actual, [y / (1 + np.exp(-y))])


def test_instance_normalization_of_a_sequence(device):
    agree(device, node("InstanceNormalization", "x s b", epsilon=0.1), arrays(x=(2, 3, 7), s=3, b=3), opset=7)


@pytest.mark.parametrize(("attributes", "opset"), [({"axes": [-1, 0]}, 13), ({"across_channels": 1}, 7), ({}, 8)])
def test_mean_variance_normalization(device, attributes, opset):
    agree(device, node("MeanVarianceNormalization", "x", **attributes), arrays(x=(2, 3, 4, 5)), opset=opset)


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_has_no_epsilon(device, p):
    agree(device, node("LpNormalization", "x", p=p), {"x": np.float32([[0, 0], [3e-12, -4e-12], [1, 2]])})


def test_lrn_of_an_even_size_on_a_sequence(device):
    x = arrays(x=(2, 5, 3))["x"]
    squares = np.stack([(x[:, max(c - 1, 0) : c + 3] ** 2).sum(1) for c in range(5)], 1)
    actual = run(device, node("LRN", "x", size=4, alpha=0.5, beta=0.6, bias=2.0), {"x": x})
    assert_close(actual, [x / (2 + 0.5 / 4 * squares) ** 0.6])


@pytest.mark.parametrize(("kind", "inputs"), [("Layer", "x k s b c"), ("SimplifiedLayer", "x k s c")])
def test_skip_normalizations(device, kind, inputs):
    skip = node(f"com.microsoft.Skip{kind}Normalization", inputs, "y - - total", epsilon=0.01)
    agree(device, skip, arrays(x=(2, 3, 8), k=(3, 8), s=8, b=8, c=8), "y total")


def test_the_statistics_of_a_skip_normalization(device):
    feeds = arrays(x=(2, 3, 8), k=(2, 3, 8), s=8)
    _, *actual = run(device, node("com.microsoft.SkipLayerNormalization", "x k s", "y m i"), feeds, "y m i")
    total = feeds["x"] + feeds["k"]
    assert_close(actual, [total.mean(2, keepdims=True), 1 / total.std(2, keepdims=True)])


@pytest.mark.parametrize("inputs", ["ids segments w p e s b mask", "ids - w p - s b - positions"])
def test_embed_layer_normalization(device, inputs):
    ids = np.int32([[4, 0, 2], [1, 1, 3]])
    feeds = {"ids": ids, "segments": ids % 2, "mask": np.int32([[1, 1, 0], [1, 0, 0]]), "positions": ids[:1]}
    embed = node("com.microsoft.EmbedLayerNormalization", inputs, "y counts total")
    agree(device, embed, feeds, "y counts total", arrays(w=(5, 8), p=(6, 8), e=(2, 8), s=8, b=8))


@pytest.mark.parametrize(
    ("refused", "opset", "message"),
    [
        (node("Softmax", "x", axis=3), 13, "axis"),
        (node("BatchNormalization", "x s s s s"), 15, "Each channel has one value"),
        (node("BatchNormalization", "x c c c c", "y m v m2 v2"), 9, "saved_mean and saved_var"),
        (node("LayerNormalization", "x c"), 17, "broadcast together"),
        (node("LayerNormalization", "x s", stash_type=7), 17, "stash_type is 7"),
        (node("GroupNormalization", "x c c", num_groups=2), 21, "divisor of the 3 channels"),
        (node("LpNormalization", "x", p=3), 21, "p is 3"),
    ],
)
def test_refusals(device, refused, opset, message):
    with pytest.raises(dml.ValidationError, match=message):
        run(device, refused, arrays(x=(2, 3, 4), s=4, c=3), opset=opset)
