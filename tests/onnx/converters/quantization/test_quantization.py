"""QuantizeLinear, DequantizeLinear and the operators on quantised tensors, against ONNX Runtime and plain formulas."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import anydml as dml
from tests.support.onnx_models import agree, assert_close, model, node, peer, session
from tests.support.quantized_onnx import assert_within_a_step, integers, parameters, reals, scales

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4


def agree_within_a_step(device, operator, feeds, weights):
    proto = model([operator], feeds, weights=weights)
    assert_within_a_step(session(device, proto).run(None, feeds)[0], peer(proto).run(None, feeds)[0])


@pytest.mark.parametrize(
    ("dtype", "shape", "attributes"),
    [
        (np.int8, (), {}),
        (np.uint16, (10,), {}),
        (np.int16, (3,), {"axis": -1}),
        (UINT4, (10,), {}),
        (INT4, (2, 3, 3), {"block_size": 4}),
        (np.uint8, (2, 2, 3), {"block_size": 5}),
        (np.uint8, (2, 1, 3), {"block_size": 16}),
    ],
)
def test_a_round_trip_saturates_and_rounds_as_in_onnx_runtime(device, dtype, shape, attributes):
    nodes = [node("QuantizeLinear", "x s z", "q", **attributes), node("DequantizeLinear", "q s z", **attributes)]
    x = reals((2, 10, 3)) * ml_dtypes.iinfo(dtype).max / 20
    agree(device, nodes, {"x": x}, weights={"s": scales(shape), "z": integers(shape, dtype)}, tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, UINT4, ml_dtypes.uint2, np.int32])
def test_an_absent_zero_point_is_0_and_not_the_midpoint(device, dtype):
    weights = {"q": np.array([0, 1, 3]).astype(dtype)}
    proto = model([node("DequantizeLinear", "q s")], {"s": np.float32(0)}, weights=weights, opset=25)
    assert session(device, proto).run(None, {"s": np.array(0.5, np.float32)})[0].tolist() == [0, 0.5, 1.5]


def test_narrow_integers_keep_their_values_through_a_cut_a_pad_and_a_cast(device):
    nodes = [node("QuantizeLinear", "x s z", "q"), node("NonZero", "x", "n"), node("Pad", "q pads z", "p")]
    nodes += [node("DequantizeLinear", "p s z"), node("Cast", "p", "c", to=onnx.TensorProto.INT32)]
    feeds, weights = {"x": np.array([-9, 1, 30], np.float32)}, {"s": np.float32(1), "z": INT4(-2), "pads": [1, 0]}
    y, codes, _ = session(device, model(nodes, feeds, "y c n", weights)).run(None, feeds)
    assert (y.tolist(), codes.tolist()) == ([0, -6, 1, 9], [-2, -8, -1, 7])


def test_halves_round_to_even_before_the_zero_point_is_added(device):
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5, np.inf, -np.inf], np.float32)
    (y,) = agree(device, node("QuantizeLinear", "x s z"), {"x": x, "s": np.float32(1), "z": np.int8(1)})
    assert y.tolist() == [1, 3, 3, 1, -1, 127, -128]


def test_precision_sets_the_type_of_the_division(device):
    x, outputs = np.array([2049, 4099], np.float32), []
    for precision in 0, onnx.TensorProto.FLOAT16:
        operator = node("QuantizeLinear", "x s", precision=precision, output_dtype=onnx.TensorProto.INT16)
        proto = model([operator], {"x": x}, weights={"s": np.float32(1)}, opset=23)
        outputs.append(session(device, proto).run(None, {"x": x})[0].tolist())
    assert outputs == [[2049, 4099], [2048, 4100]]


@pytest.mark.parametrize("x", [reals((3, 5)), np.zeros(4, np.float32), np.float32(-3), np.abs(reals((7,)))])
def test_dynamic_quantization(device, x):
    agree(device, node("DynamicQuantizeLinear", "x", "y s z"), {"x": x}, "y s z", tolerance=1e-6)


@pytest.mark.parametrize(
    ("a_shape", "a_zero", "b_shape", "b_zero"),
    [
        ((2, 5, 7), (), (7, 3), (3,)),
        ((5, 7), (5,), (2, 7, 3), ()),
        ((2, 5, 7), (2, 5, 1), (2, 7, 3), (2, 1, 3)),
        ((7,), (), (7,), (1,)),
        ((5, 0), (), (0, 3), ()),
    ],
)
def test_zero_points_of_rows_columns_and_batches(device, a_shape, a_zero, b_shape, b_zero):
    feeds = {"a": integers(a_shape, np.uint8), "b": integers(b_shape, np.int8)}
    feeds |= {"p": integers(a_zero, np.uint8), "q": integers(b_zero, np.int8)}
    a, b, p, q = (array.astype(np.int32) for array in feeds.values())
    expected = (a - (p[:, None] if p.ndim == 1 else p)) @ (b - q)
    proto = model([node("MatMulInteger", "a b p q")], feeds)
    assert_close(session(device, proto).run(None, feeds), [np.asarray(expected)])


def test_products_that_give_floats(device):
    weights = {"b": integers((20, 6), np.uint8), "c": reals((6,))} | parameters("a", np.uint8)
    weights |= parameters("b", np.uint8, (6,))
    to_float = node("com.microsoft.MatMulIntegerToFloat", "a b as bs az bz c")
    agree(device, to_float, {"a": integers((2, 3, 20), np.uint8)}, weights=weights)
    agree(device, node("com.microsoft.DynamicQuantizeMatMul", "a b bs bz c"), {"a": reals((3, 20))}, weights=weights)
    weights |= {"b": weights["b"].T, "c": integers((6,), np.int16).astype(np.int32)}
    gemm = node("com.microsoft.QGemm", "a as az b bs bz c", alpha=0.5, transA=1, transB=1)
    agree(device, gemm, {"a": integers((20, 3), np.uint8)}, weights=weights)


@pytest.mark.parametrize(
    "operator", [node("QLinearMatMul", "a as az b bs bz ys yz"), node("com.microsoft.QGemm", "a as az b bs bz - ys yz")]
)
def test_products_that_give_bytes(device, operator):
    weights = {"b": integers((20, 30), np.uint8)} | parameters("a", np.uint8) | parameters("b", np.uint8, (30,))
    weights |= {"ys": np.float32(8), "yz": np.uint8(100)}
    agree_within_a_step(device, operator, {"a": integers((9, 20), np.uint8)}, weights)


@pytest.mark.parametrize(
    ("plane", "attributes"),
    [
        ((9,), {"strides": [2], "auto_pad": "SAME_LOWER"}),
        ((6, 7), {"group": 2, "pads": [1, 0, 2, 1], "dilations": [1, 2]}),
        ((4, 4, 5), {"pads": [1] * 6}),
    ],
)
def test_convolutions_pad_with_the_zero_point(device, plane, attributes):
    feeds = {"x": integers((2, 4, *plane), np.uint8)}
    weights = {"w": integers((6, 4 // attributes.get("group", 1), *[3] * len(plane)), np.uint8)}
    weights |= parameters("x", np.uint8) | parameters("w", np.uint8) | {"ys": np.float32(9), "yz": np.uint8(128)}
    agree(device, node("ConvInteger", "x w xz wz", **attributes), feeds, weights=weights)
    weights |= {"ws": scales((6,)), "b": integers((6,), np.int16).astype(np.int32)}
    agree_within_a_step(device, node("QLinearConv", "x xs xz w ws wz ys yz b", **attributes), feeds, weights)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes"),
    [
        ("Add", "a as az b bs bz ys yz", {}),
        ("Mul", "a as az b ps bz ys yz", {}),
        ("Where", "c a as az b bs bz ys yz", {}),
        ("Concat", "ys yz a as az a bs bz", {"axis": -2}),
        ("Sigmoid", "a as az ps pz", {}),
        ("LeakyRelu", "a as az ys yz", {"alpha": 0.3}),
        ("Softmax", "a as az ps pz", {"axis": 2, "opset": 13}),
        ("Softmax", "a as az ps pz", {"axis": 2, "opset": 11}),
        ("AveragePool", "a as az ys yz", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": 1}),
        ("AveragePool", "a as az ys yz", {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
        ("GlobalAveragePool", "a as az ys yz", {"channels_last": 1}),
    ],
)
def test_layers_on_bytes(device, name, inputs, attributes):
    feeds = {"a": integers((2, 3, 7, 9), np.int8), "b": integers((7, 1), np.int8), "c": reals((9,)) > 0}
    weights = parameters("a", np.int8) | {"bs": np.float32(0.0371), "bz": np.int8(-3)}
    weights |= {"ys": np.float32(0.1173), "yz": np.int8(5), "ps": np.float32(1 / 256), "pz": np.int8(-128)}
    agree_within_a_step(device, node(f"com.microsoft.QLinear{name}", inputs, **attributes), feeds, weights)


def test_layers_with_their_channels_last(device):
    feeds = {"x": integers((2, 6, 7, 4), np.uint8)}
    agree(device, node("com.microsoft.NhwcMaxPool", "x", kernel_shape=[3, 2], pads=[1, 0, 1, 1]), feeds)
    weights = {"w": integers((5, 4, 3, 3), np.uint8), "ys": np.float32(9)}
    weights |= parameters("x", np.uint8) | parameters("w", np.uint8)
    convolution = node("com.microsoft.QLinearConv", "x xs xz w ws wz ys xz", channels_last=1)
    agree_within_a_step(device, convolution, feeds, weights)


@pytest.mark.parametrize(
    ("bits", "inputs"),
    [(4, "a b s"), (4, "a b s z - c"), (4, "a b s f"), (4, "a b s z g"), (2, "a b s z"), (8, "a b s z")],
)
def test_weights_of_a_few_bits(device, bits, inputs):
    """The last of the three blocks is short, and their zero points do not fill whole bytes."""
    weights = {"b": integers((5, 3, 2 * bits), np.uint8), "s": scales((5, 3)), "c": reals((5,)), "f": reals((5, 3))}
    weights |= {"z": integers((5, -(-3 * bits // 8)), np.uint8), "g": np.arange(40, dtype=np.int32) % 3}
    operator = node("com.microsoft.MatMulNBits", inputs, K=40, N=5, bits=bits, block_size=16)
    if "g" not in inputs:
        agree(device, operator, {"a": reals((2, 3, 40))}, weights=weights)
        return
    codes, zeros = (np.stack([weights[n] & 15, weights[n] >> 4], -1).reshape(5, -1).astype(np.float32) for n in "bz")
    dense, a = (codes[:, :40] - zeros[:, weights["g"]]) * weights["s"][:, weights["g"]], reals((3, 40))
    assert_close(session(device, model([operator], {"a": a}, weights=weights)).run(None, {"a": a}), [a @ dense.T])


@pytest.mark.parametrize(
    ("table", "zero_points", "blocks", "axis"),
    [
        (integers((6, 40), INT4), integers((6, 3), INT4), (6, 3), 1),
        (integers((20, 4), UINT4), None, (2, 4), 0),
        (integers((6, 24), np.uint8), integers((6, 2), np.uint8), (6, 3), 1),
        (integers((6, 24), np.uint8), None, (6, 3), 1),
    ],
)
def test_a_gather_from_blocks(device, table, zero_points, blocks, axis):
    weights = {"t": table, "s": scales(blocks)} | ({} if zero_points is None else {"z": zero_points})
    inputs = "t i s" if zero_points is None else "t i s z"
    operator = node("com.microsoft.GatherBlockQuantized", inputs, block_size=16, quantize_axis=axis)
    agree(device, operator, {"i": np.array([[0, -1, 99], [5, 2, -6]])}, weights=weights)


@pytest.mark.parametrize("shape", [(2,), (2, 12)])
def test_an_lstm_of_quantised_weights_is_that_of_what_they_stand_for(device, shape):
    weights = {"w": integers((2, 5, 12), np.int8), "r": integers((2, 3, 12), np.int8), "b": reals((2, 24))}
    weights |= {"s": scales(shape) / 20, "z": integers(shape, np.int8)}
    attributes, feeds = {"hidden_size": 3, "direction": "bidirectional"}, {"x": reals((4, 2, 5))}
    scale, zero_point = (weights[name].reshape(2, 1, -1).astype(np.float32) for name in "sz")
    dense = weights | {name: ((weights[name] - zero_point) * scale).swapaxes(1, 2) for name in "wr"}
    ours = node("com.microsoft.DynamicQuantizeLSTM", "x w r b - - - - s z s z", "y h c", **attributes)
    expected = peer(model([node("LSTM", "x w r b", "y h c", **attributes)], feeds, "y h c", dense)).run(None, feeds)
    assert_close(session(device, model([ours], feeds, "y h c", weights)).run(None, feeds), expected)


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (node("DequantizeLinear", "q three"), r"one element, or \(4,\) for axis 1"),
        (node("DequantizeLinear", "q s signed"), "the quantised tensor's uint8"),
        (node("DequantizeLinear", "q three", block_size=2), "in blocks of 2"),
        (node("DequantizeLinear", "s s"), "an integer of 2 to 32 bits"),
        (node("QuantizeLinear", "s s signed", output_dtype=onnx.TensorProto.UINT8), "the quantised tensor's uint8"),
        (node("QuantizeLinear", "s s", output_dtype=onnx.TensorProto.INT4), "at least 8 bits"),
        (node("MatMulInteger", "q q - three"), "one for each column"),
        (node("com.microsoft.MatMulNBits", "q q s", K=4, N=4, block_size=16, bits=3), "bits"),
        (node("com.microsoft.MatMulNBits", "q q s", K=4, N=4, block_size=16), "4 rows of 8 elements"),
    ],
)
def test_refusals_name_the_cause(device, operator, message):
    feeds = {"q": integers((4, 4), np.uint8)}
    weights = {"s": np.float32(1), "three": scales((3,)), "signed": np.int8(1)}
    with pytest.raises(dml.ValidationError, match=message):
        session(device, model([operator], feeds, weights=weights)).run(None, feeds)
