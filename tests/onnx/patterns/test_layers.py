"""Layers that exporters write out. Each case agrees with ONNX Runtime, and is recognised or, as a near miss, is not."""

import math

import numpy as np
import onnx
import pytest

import anydml.onnx
from tests.support.onnx_models import assert_close, peer, session

LEAST = np.finfo(np.float32).min


def arrays(dtype=np.float32, **shapes):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=shape).astype(dtype) for name, shape in shapes.items()}


def recognised(device, text, feeds, weights, opset=13, tolerance=1e-5):
    """Checks the results of nodes in ONNX's text form, and returns the names of the operators that they became."""
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> test () => () {{{text}}}')
    for name, array in feeds.items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        proto.graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, array.shape))
    proto.graph.output.add(name="y")
    dtype = next(iter(feeds.values())).dtype
    for name, value in weights.items():
        array = value if isinstance(value, np.ndarray) else np.asarray(value, dtype)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    assert_close(session(device, proto).run(None, feeds), peer(proto).run(None, feeds), tolerance)
    graph, _ = anydml.onnx.load(proto)
    return [made.desc for made in graph.so_far().nodes]


def norms(descs):
    return [desc for desc in descs if desc.type_name == "MEAN_VARIANCE_NORMALIZATION2"]


LAYER_NORM = """
    m = ReduceMean<axes=[-1]>(x)  d = Sub(x, m)  s = Pow(d, two)  v = ReduceMean<axes=[2]>(s)
    t = Add(v, epsilon)  r = Sqrt(t)  n = Div(d, r)  p = Mul(gain, n)  y = Add(p, bias)
"""
NORM_WEIGHTS = {"one": 1, "two": 2, "epsilon": 1e-3} | arrays(gain=4, bias=4)


def edited(text, edits):
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(
    ("edits", "axes", "centred"),
    [
        ({}, (2,), True),
        ({"[-1]": "[-2, -1]", "[2]": "[1, 2]"}, (1, 2), True),
        ({"m = ": "u = Transpose<perm=[0, 2, 1]>(x)  m = ", "]>(x)  d = Sub(x": "]>(u)  d = Sub(u"}, (2,), True),
        ({"Pow(d, two)": "Mul(d, d)", "n = Div(d, r)": "i = Reciprocal(r)  n = Mul(i, d)"}, (2,), True),
        ({"Sub(x, m)": "Identity(x)", "n = Div(d, r)": "i = Div(one, r)  n = Mul(d, i)"}, (2,), False),
        ({"[-1]": "[1]"}, (2,), False),  # the mean is over another axis, so only the rest is a normalisation
        ({"Sub(x, m)": "Sub(m, x)"}, (2,), False),
    ],
)
def test_layer_norm(device, edits, axes, centred):
    norm = norms(recognised(device, edited(LAYER_NORM, edits), arrays(x=(4, 4, 4)), NORM_WEIGHTS))[-1]
    assert (tuple(norm.Axes), norm.UseMean) == (axes, centred)
    assert norm.ScaleTensor and norm.BiasTensor


@pytest.mark.parametrize(
    ("edits", "weights"),
    [
        ({}, {"two": 4}),
        ({}, {"epsilon": np.float32([1, 2, 3, 4])}),
        ({}, {"epsilon": np.full((1, 1, 1, 1), 0.5, np.float32)}),
        ({"axes=[2]": "axes=[2], keepdims=0"}, {}),
        ({"Div(d, r)": "Div(x, r)"}, {}),
        ({"Div(d, r)": "Div(r, d)"}, {}),
        ({"t = Add(v, epsilon)  r = Sqrt(t)": "t = Sqrt(v)  r = Add(t, epsilon)"}, {}),
        ({"n = Div(d, r)": "i = Div(two, r)  n = Mul(d, i)"}, {}),
    ],
)
def test_what_is_nearly_a_layer_norm(device, edits, weights):
    assert not norms(recognised(device, edited(LAYER_NORM, edits), arrays(x=(4, 4, 4)), NORM_WEIGHTS | weights))


def test_a_gain_that_enlarges_the_result_stays_outside(device):
    weights = NORM_WEIGHTS | arrays(gain=(3, 1, 4))
    assert not norms(recognised(device, LAYER_NORM, arrays(x=(1, 4, 4)), weights))[-1].ScaleTensor


def test_an_epsilon_of_float64_is_not_rounded(device):
    weights = {"two": 2, "epsilon": 0.1} | arrays(np.float64, gain=4, bias=4)
    recognised(device, LAYER_NORM, arrays(np.float64, x=(4, 4, 4)), weights, tolerance=1e-14)


@pytest.mark.parametrize(("shifted", "is_norm"), [("m", True), ("v", False)])
def test_tensorflows_layer_norm(device, shifted, is_norm):
    end = f"i = Reciprocal(r)  g = Mul(i, gain)  p = Mul(x, g)  q = Mul({shifted}, g)  b = Sub(bias, q)  y = Add(p, b)"
    text = LAYER_NORM.partition("n = Div")[0] + end
    assert bool(norms(recognised(device, text, arrays(x=(4, 4, 4)), NORM_WEIGHTS))) == is_norm


GELU = "u = Div(x, root)  e = Erf(u)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)"
TANH = {"u = Div(x, root)  e = Erf(u)": "c = Pow(x, three)  b = Mul(a, c)  s = Add(x, b)  u = Mul(k, s)  e = Tanh(u)"}
FACTORED = {"c = Pow(x, three)": "c = Mul(x, x)", "s = Add(x, b)": "t = Add(one, b)  s = Mul(t, x)"}
GELU_WEIGHTS = {"root": math.sqrt(2), "one": 1, "half": 0.5, "three": 3, "a": 0.044715, "k": math.sqrt(2 / math.pi)}


@pytest.mark.parametrize(
    ("edits", "weights", "operator"),
    [
        ({}, {}, "ACTIVATION_GELU"),
        ({"p = Mul(x, g)  y = Mul(p, half)": "p = Mul(half, g)  y = Mul(x, p)"}, {}, "ACTIVATION_GELU"),
        (
            {"Div": "Mul", "Mul(x, g)  y = Mul(p, half)": "Mul(x, half)  y = Mul(p, g)"},
            {"root": 0.5**0.5},
            "ACTIVATION_GELU",
        ),
        (TANH, {}, "ACTIVATION_SIGMOID"),
        (TANH | FACTORED, {}, "ACTIVATION_SIGMOID"),
        ({}, {"root": 1.414}, None),
        ({}, {"one": 1.5}, None),
        ({}, {"half": np.full((1, 1), 0.5, np.float32)}, None),
        ({"Mul(x, g)": "Mul(u, g)"}, {}, None),
        ({"Erf": "Tanh"}, {}, None),
        (TANH, {"three": 2}, None),
        (TANH, {"a": 0.05}, None),
    ],
)
def test_gelu(device, edits, weights, operator):
    descs = recognised(
        device, edited(GELU, edits), {"x": np.linspace(-5, 5, 21, dtype=np.float32)}, GELU_WEIGHTS | weights
    )
    assert {desc.type_name for desc in descs if "ACTIVATION" in desc.type_name} == ({operator} if operator else set())


SOFTMAX = "m = ReduceMax<axes=[1]>(x)  d = Sub(x, m)  e = Exp(d)  s = ReduceSum<axes=[1]>(e)  y = Div(e, s)"
LOGARITHM = {"y = Div(e, s)": "l = Log(s)  y = Sub(d, l)"}


@pytest.mark.parametrize(
    ("edits", "operator"),
    [
        ({}, "ACTIVATION_SOFTMAX1"),
        (LOGARITHM, "ACTIVATION_LOG_SOFTMAX1"),
        ({"ReduceMax<axes=[1]": "ReduceMax<axes=[0]"}, None),
        ({"Div(e, s)": "Div(d, s)"}, None),
        (LOGARITHM | {"Sub(d, l)": "Sub(x, l)"}, None),
    ],
)
def test_softmax(device, edits, operator):
    descs = recognised(device, edited(SOFTMAX, edits), arrays(x=(3, 3, 3)), {}, opset=11)
    assert {desc.type_name for desc in descs if "ACTIVATION" in desc.type_name} == ({operator} if operator else set())


ATTENTION = """
    t = Transpose<perm=[0, 1, 3, 2]>(k)  s = MatMul(q, t)  d = Div(s, root)  a = Add(d, mask)
    p = Softmax(a)  y = MatMul(p, v)
"""
SHAPES = {"q": (2, 4, 5, 8), "k": (2, 4, 5, 8), "v": (2, 4, 5, 6), "mask": (2, 1, 5, 5)}
ATTENTION_WEIGHTS = {"root": 3, "zero": 0, "flat": np.int64([8, 5, 5]), "heads": np.int64([2, 4, 5, 5])}
GUARD = {"y = MatMul(p, v)": "n = IsNaN(p)  g = Where(n, zero, p)  y = MatMul(g, v)"}
THREE_AXES = {"[0, 1, 3, 2]": "[0, 2, 1]"}


def attentions(descs):
    return [desc for desc in descs if desc.type_name == "MULTIHEAD_ATTENTION1"]


@pytest.mark.parametrize(
    ("edits", "shapes", "is_fused"),
    [
        ({}, {}, True),
        ({"s = MatMul(q, t)  d = Div(s, root)": "u = Div(q, root)  w = Mul(root, t)  d = MatMul(u, w)"}, {}, True),
        ({"d = Div(s, root)": "w = Pow(root, root)  d = Div(s, w)"}, {}, True),
        ({"a = Add(d, mask)": "b = Add(mask, d)  a = Add(b, other)"}, {"other": (4, 1, 5)}, True),
        ({}, {"k": (1, 1, 5, 8), "v": (5, 6)}, True),
        (THREE_AXES, {"q": (4, 5, 8), "k": (4, 5, 8), "v": (4, 5, 6), "mask": (4, 1, 5)}, True),
        (
            THREE_AXES | {"a = Add(d, mask)": "b = Reshape(d, heads)  c = Add(b, mask)  a = Reshape(c, flat)"},
            {"q": (8, 5, 8), "k": (8, 5, 8), "v": (8, 5, 6)},
            True,
        ),
        ({"Softmax": "Softmax<axis=2>"}, {}, False),
        ({"d = Div(s, root)  a = Add(d, mask)": "d = Add(s, mask)  a = Div(d, root)"}, {}, False),
        ({"Div(s, root)": "Div(s, each)"}, {"each": (4, 1, 1)}, False),
        ({}, {"q": (1, 4, 5, 8), "k": (1, 4, 5, 8)}, False),
        ({}, {"v": (3, 2, 4, 5, 6)}, False),
        ({}, {"v": (5,)}, False),
    ],
)
def test_attention(device, edits, shapes, is_fused):
    descs = recognised(device, edited(ATTENTION, edits), arrays(**SHAPES | shapes), ATTENTION_WEIGHTS)
    assert bool(attentions(descs)) == is_fused


def test_an_old_softmax_over_several_axes_is_no_attention(device):
    assert not attentions(recognised(device, ATTENTION, arrays(**SHAPES), ATTENTION_WEIGHTS, opset=11))


@pytest.mark.parametrize("edits", [{}, GUARD])
@pytest.mark.parametrize("hidden", [LEAST, -np.inf])
def test_rows_that_are_masked_wholly(device, edits, hidden):
    feeds = arrays(**SHAPES)
    feeds["mask"][0, 0, 1], feeds["mask"][1, 0, :, :3], feeds["v"][0, 0, 2, 3] = hidden, hidden, np.nan
    assert attentions(recognised(device, edited(ATTENTION, edits), feeds, ATTENTION_WEIGHTS))


BY_THREE_AXES = "f = Reshape(k, rows)  g = Transpose<perm=[0, 2, 1]>(f)  t = Reshape(g, columns)"


@pytest.mark.parametrize("edits", [{}, {"t = Transpose<perm=[0, 1, 3, 2]>(k)": BY_THREE_AXES}])
def test_repeated_heads_are_read_in_place(device, edits):
    repeated = " ".join(
        f"{x}5 = Unsqueeze({x}0, two)  {x}r = Expand({x}5, twice)  {x} = Reshape({x}r, whole)" for x in "kv"
    )
    weights = ATTENTION_WEIGHTS | {"two": np.int64([2]), "twice": np.int64([2, 1, 1]), "whole": np.int64([2, 4, 5, 8])}
    feeds = arrays(q=(2, 4, 1, 8), k0=(2, 2, 5, 8), v0=(2, 2, 5, 8), mask=5)
    weights |= {"rows": np.int64([8, 5, 8]), "columns": np.int64([2, 4, 8, 5])}
    (fused,) = attentions(recognised(device, repeated + edited(ATTENTION, edits), feeds, weights))
    assert fused.KeyValueHeadCount == 2


def test_half_precision_with_a_wider_softmax(device):
    text = edited(ATTENTION, {"p = Softmax(a)": "w = Cast<to=1>(a)  e = Softmax(w)  p = Cast<to=10>(e)"})
    assert attentions(recognised(device, text, arrays(np.float16, **SHAPES), ATTENTION_WEIGHTS, tolerance=3e-3))
