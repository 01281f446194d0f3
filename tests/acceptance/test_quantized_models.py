"""Models that PyTorch exports and ONNX Runtime's tools quantise give ONNX Runtime's results.

A value within rounding of half a step may be quantised either way, and later layers spread that step. So a whole model
is held to single steps at its output, and each layer is also checked alone, on ONNX Runtime's own inputs to it.
"""

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
from onnxruntime.quantization import QuantFormat, QuantType
from torch import nn

import anydml as dml
from tests.support.onnx_models import assert_close, declare, node, peer, session
from tests.support.quantized_onnx import assert_within_a_step

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporter's and the quantiser's


class Convolutional(nn.Module):
    shape = 2, 3, 32, 32

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU())
        self.separable = nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1, groups=16), nn.LeakyReLU(0.1), nn.Conv2d(16, 16, 1))
        self.dense = nn.Sequential(nn.Conv2d(32, 32, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2), nn.AvgPool2d(2))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 40))

    def forward(self, x):
        x = self.stem(x)
        y = self.separable(x)
        return self.head(self.dense(torch.cat([x + y, x * y.sigmoid()], 1)))


class Transformer(nn.Module):
    shape = 2, 12, 64

    def __init__(self):
        super().__init__()
        self.projection, self.output, self.norm = nn.Linear(64, 192), nn.Linear(64, 64), nn.LayerNorm(64)
        self.feed_forward = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 160), nn.GELU(), nn.Linear(160, 64))

    def forward(self, x):
        q, k, v = (part.unflatten(-1, (4, 16)).transpose(1, 2) for part in self.projection(self.norm(x)).chunk(3, -1))
        x = x + self.output(((q @ k.transpose(2, 3) / 4).softmax(-1) @ v).transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Recurrent(nn.Module):
    shape = 20, 2, 24

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(24, 32, num_layers=2, bidirectional=True)

    def forward(self, x):
        return self.lstm(x)[0]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, kind):
        self.batches = (feeds_of(kind, seed) for seed in range(1, 9))

    def get_next(self):
        return next(self.batches, None)


def feeds_of(kind, seed=0):
    return {"x": np.random.default_rng(seed).standard_normal(kind.shape, np.float32)}


@pytest.fixture(scope="module")
def device(request):
    return dml.Device("cuda" if "cuda" in request.config.option.device else "cpu")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("originals"), {}
    for kind in Convolutional, Transformer, Recurrent:
        torch.manual_seed(0)
        paths[kind] = folder / f"{kind.__name__}.onnx"
        example = (torch.zeros(kind.shape),)
        torch.onnx.export(kind().eval(), example, paths[kind], input_names=["x"], opset_version=17, dynamo=False)
    return paths


def types_in(proto):
    return {each.op_type for each in proto.graph.node}


def with_layers_apart(proto, feeds):
    """A model in which each quantised activation is an output, and its readers take it from an input instead.

    Returns it with its feeds, which are ONNX Runtime's values.
    """
    whole, apart = onnx.ModelProto(), onnx.ModelProto()
    whole.CopyFrom(proto), apart.CopyFrom(proto)
    names = [each.output[0] for each in proto.graph.node if each.op_type.startswith("Q")]
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = dict(zip(names, peer(whole).run(names, feeds), strict=True))
    for each in apart.graph.node:
        each.input[:] = [f"given {name}" if name in values else name for name in each.input]
    given = {f"given {name}": array for name, array in values.items()}
    apart.graph.input.extend(declare(name, array) for name, array in given.items())
    apart.graph.output.extend(declare(name, array) for name, array in values.items())
    return apart, feeds | given, values


@pytest.mark.parametrize("kind", [Convolutional, Transformer])
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [
        (QuantType.QInt8, QuantType.QInt8, True),
        (QuantType.QUInt8, QuantType.QInt8, True),
        (QuantType.QUInt8, QuantType.QUInt8, False),
    ],
)
def test_static_quantisation(device, originals, tmp_path, kind, form, activations, weights, per_channel):
    """Signed weights have 7 bits, since ONNX Runtime's sums of 8 saturate on processors without VNNI."""
    path, feeds = tmp_path / "model.onnx", feeds_of(kind)
    options = {"activation_type": activations, "weight_type": weights, "reduce_range": weights == QuantType.QInt8}
    quantization.quantize_static(originals[kind], path, Calibration(kind), form, per_channel=per_channel, **options)
    proto = onnx.load(path)
    assert bool(types_in(proto) & {"QLinearConv", "QLinearMatMul"}) == (form == QuantFormat.QOperator)

    apart, given, expected = with_layers_apart(proto, feeds)
    for name, actual in zip(expected, session(device, apart).run(list(expected), given), strict=True):
        assert_within_a_step(actual, expected[name], share=0.002)

    (last,) = (each for each in proto.graph.node if each.output[0] == proto.graph.output[0].name)
    (step,) = (onnx.numpy_helper.to_array(weight) for weight in proto.graph.initializer if weight.name == last.input[1])
    ours, theirs = (np.rint(each.run(None, feeds)[0] / step) for each in (session(device, path), peer(path)))
    assert_within_a_step(ours, theirs, share=0.05)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_lstm(device, originals, tmp_path, per_channel):
    """ONNX Runtime also rounds the input and each state to bytes, so its result is the further from the original."""
    path, feeds = tmp_path / "model.onnx", feeds_of(Recurrent)
    quantization.quantize_dynamic(originals[Recurrent], path, per_channel=per_channel, reduce_range=True)
    assert "DynamicQuantizeLSTM" in types_in(onnx.load(path))
    sessions = session(device, path), peer(path), peer(originals[Recurrent])
    ours, theirs, original = (each.run(None, feeds)[0] for each in sessions)
    assert np.abs(ours - theirs).max() <= 2 / 255  # a step of a state, which lies between -1 and 1
    assert np.linalg.norm(ours - original) <= np.linalg.norm(theirs - original)


def pack_weights(proto, block_size, is_symmetric):
    """Replaces each product with weights by MatMulNBits. ONNX Runtime's own routine quantises them."""
    weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in proto.graph.initializer}
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    for product in proto.graph.node:
        if product.op_type == "MatMul" and (name := product.input[1]) in weights:
            depth, columns = weights[name].shape
            blocks = -(-depth // block_size)
            codes = np.zeros((columns, blocks, block_size // 2), np.uint8)
            scales, zeros = np.zeros((columns, blocks), np.float32), np.zeros((columns, -(-blocks // 2)), np.uint8)
            quantize_matmul_4bits(codes, weights[name], scales, zeros, block_size, columns, depth, is_symmetric)
            added = {f"{name}_codes": codes, f"{name}_scales": scales} | ({} if is_symmetric else {f"{name}_0": zeros})
            proto.graph.initializer.extend(onnx.numpy_helper.from_array(array, key) for key, array in added.items())
            inputs, sizes = " ".join([product.input[0], *added]), {"K": depth, "N": columns, "block_size": block_size}
            product.CopyFrom(node("com.microsoft.MatMulNBits", inputs, product.output[0], bits=4, **sizes))


@pytest.mark.parametrize("block_size", [16, 64])
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_weights_of_4_bits(device, originals, block_size, is_symmetric):
    """No activation is rounded, so the results agree as floats do."""
    proto, feeds = onnx.load(originals[Transformer]), feeds_of(Transformer)
    pack_weights(proto, block_size, is_symmetric)
    assert "MatMulNBits" in types_in(proto)
    actual = session(device, proto).run(None, feeds)
    assert_close(actual, peer(proto).run(None, feeds))
    assert_close(actual, peer(originals[Transformer]).run(None, feeds), 0.05)
