"""PyDirectML's interface, against PyTorch and plain formulas."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

import anydml
import anydml.pydirectml as dml

F32, OWNED = dml.TensorDataType.FLOAT32, dml.TensorFlags.OWNED_BY_DML
RELU, TANH = (dml.FusedActivation(kind) for kind in (dml.ACTIVATION_RELU, dml.OperatorType.ACTIVATION_TANH))


class Script:
    """Gathers the bindings, as PyDirectML's scripts do."""

    def __init__(self, rng, device):
        self.rng = rng
        self.device = device
        self.bindings = []
        self.builder = dml.GraphBuilder(device)

    def input(self, desc, data):
        expression = dml.input_tensor(self.builder, len(self.bindings), desc)
        self.bindings.append(dml.Binding(expression, data))
        return expression

    def random(self, *sizes, flags=dml.TensorFlags.NONE, low=-1):
        """An expression, and its value in float64."""
        data = self.rng.uniform(low, 1, sizes).astype(np.float32)
        return self.input(dml.TensorDesc(F32, flags, list(sizes)), data), torch.from_numpy(data).double()

    def compute(self, *outputs):
        model = self.builder.build(dml.ExecutionFlags.NONE, list(outputs))
        return [np.array(result) for result in self.device.compute(model, self.bindings, list(outputs))]

    def check(self, *pairs):
        for (output, expected), actual in zip(pairs, self.compute(*(pair[0] for pair in pairs)), strict=True):
            assert output.get_output_desc().sizes == list(actual.shape) == list(expected.shape)
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.fixture
def script(rng):
    return Script(rng, dml.Device(False))


@pytest.fixture
def on_each_device(script, device):
    script.device._device = device
    return script


def test_a_small_classifier(on_each_device):
    s = on_each_device
    (x, tx) = s.random(1, 2, 9, 9)
    (w, tw) = s.random(4, 2, 3, 3, flags=OWNED)
    (b, tb) = s.random(1, 4, 1, 1)
    y = dml.convolution(x, w, b, start_padding=[1, 0], end_padding=[1, 0], fused_activation=RELU)
    ty = functional.conv2d(tx, tw, tb.ravel(), padding=(1, 0)).relu()
    shift = s.rng.normal(size=4)  # float64, and broadcast by strides, of which the first is arbitrary
    y = dml.add(y, s.input(dml.TensorDesc(F32, [1, 4, 9, 7], [4, 1, 0, 0]), shift))
    y = dml.max_pooling(y, [3, 3], [2, 2]).values
    ty = functional.max_pool2d(ty + torch.tensor(shift)[:, None, None], 3, 2)
    matrix, tm = s.random(4, 4, 3, 5, flags=OWNED)
    row = dml.reinterpret(y, F32, [1, 1, 1, 48], [48, 48, 48, 1])
    logits = dml.gemm(row, dml.reinterpret(dml.activation_identity(matrix), F32, [1, 1, 48, 5], None))
    s.check((dml.activation_soft_max(logits), (ty.reshape(1, 1, 1, 48) @ tm.reshape(48, 5)).softmax(-1)))


def test_convolutions(script):
    (x, tx) = script.random(1, 4, 5, 5)
    (w, tw) = script.random(4, 2, 2, 2)
    (t, tt) = script.random(4, 3, 3, 3)
    modes = dml.ConvolutionMode.CONVOLUTION, dml.ConvolutionDirection.FORWARD
    backward = {"direction": dml.ConvolutionDirection.BACKWARD, "strides": [2, 2]}
    script.check(
        (
            dml.convolution(x, w, None, *modes, [2, 1], [1, 2], [], [], [], 2, TANH, []),
            functional.conv2d(tx, tw.flip(2, 3), stride=(2, 1), dilation=(1, 2), groups=2).tanh(),
        ),
        (  # one more than the formula gives
            dml.convolution(x, t, **backward, output_sizes=[1, 3, 12, 12]),
            functional.conv_transpose2d(tx, tt, stride=2, output_padding=1),
        ),
    )
    with pytest.raises(anydml.ValidationError, match=r"CONVOLUTION .*OutputTensor"):
        dml.convolution(x, t, **backward, output_sizes=[1, 3, 13, 13])


def test_normalisations(script):
    x, tx = script.random(1, 3, 4, 5)
    (mean, tm), (variance, tv), (scale, ts), (bias, tb) = (script.random(1, 3, 1, 1, low=0.1) for _ in range(4))
    script.check(
        (
            dml.batch_normalization(x, mean, variance, scale, bias, 1, 0.01, RELU),
            ((tx - tm) / (tv + 0.01).sqrt() * ts + tb).relu(),
        ),
        (
            dml.mean_variance_normalization(x, scale, bias, [0, 2, 3], 1, 0.01, TANH),
            functional.instance_norm(tx, weight=ts.ravel(), bias=tb.ravel(), eps=0.01).tanh(),
        ),
        (dml.mean_variance_normalization(x, axes=[3], normalize_variance=0, epsilon=0), tx - tx.mean(3, True)),
        (
            dml.local_response_normalization(x, True, 3, 0.5, 0.75, 2),
            functional.local_response_norm(tx, 3, 0.5, 0.75, 2),
        ),
    )
    with pytest.raises(TypeError, match="epsilon"):
        dml.mean_variance_normalization(x, axes=[3], normalize_variance=0)


def test_windows_and_movement(script):
    (x, tx), linear = script.random(1, 2, 4, 5), dml.InterpolationMode.LINEAR
    pooled = dml.max_pooling(x, [2, 2], dilations=[1, 2], output_indices=True)
    values, indices = functional.max_pool2d(tx, 2, 1, dilation=(1, 2), return_indices=True)
    script.check(
        (pooled.values, values),
        (pooled.indices, indices + torch.tensor([0, 20])[:, None, None]),
        (
            dml.average_pooling(x, [1, 2], [3, 3], [1, 1], [1, 1], 0),
            functional.avg_pool2d(tx, 3, (1, 2), 1, count_include_pad=False),
        ),
        (dml.up_sample_2d(x, dml.Size2D(3, 2), linear), functional.interpolate(tx, (8, 15), mode="bilinear")),
        (dml.padding(x, dml.REFLECTION, 0, [0, 0, 1, 2], [0, 0, 3, 0]), functional.pad(tx, (2, 0, 1, 3), "reflect")),
        (dml.slice(x, [0, 1, 1, 0], [1, 1, 3, 5], [1, 1, 2, -2]), tx[:, 1:, 1::2].flip(3)[..., ::2]),
        (dml.join([x, -x], 1), torch.cat([tx, -tx], 1)),
    )


def test_arithmetic(script):
    (a, ta), (b, tb) = script.random(1, 3, 2, 2), script.random(1, 3, 2, 2, low=0.5)
    alias = total = dml.subtract(a, b)
    total += 2  # it changes the object, as in PyDirectML
    total *= b
    bare, sloped = (dml.FusedActivation(dml.ACTIVATION_LEAKY_RELU, *slope) for slope in ([], [0.25]))
    script.check(
        (alias, (ta - tb + 2) * tb),
        (np.float32(3) * a + (1 - b) / 4 - 2 / b + a % b, 3 * ta + (1 - tb) / 4 - 2 / tb + ta.fmod(tb)),
        (dml.divide(dml.activation_sigmoid(a), dml.multiply(b, dml.activation_tanh(b))), ta.sigmoid() / tb / tb.tanh()),
        (dml.activation_linear(dml.activation_relu(a), 2, 3), 2 * ta.relu() + 3),
        (dml.value_scale_2d(a, 2, [1, 2, 3]), 2 * ta + torch.tensor([1, 2, 3])[:, None, None]),
        (dml.add(a, -b, bare), (ta - tb).relu()),
        (dml.add(a, -b, sloped), functional.leaky_relu(ta - tb, 0.25)),
        (dml.add(a, b, dml.FusedActivation(dml.ACTIVATION_LINEAR, 2, 3)), 2 * (ta + tb) + 3),
        (dml.gemm(a, b, a, dml.TRANSPOSE, dml.NONE, 2, 3, dml.FusedActivation(dml.INVALID)), 2 * ta.mT @ tb + 3 * ta),
    )


def test_gru_is_pytorchs_by_default(script):
    (x, tx) = script.random(1, 4, 2, 3)
    (w, tw) = script.random(1, 1, 15, 3)
    (r, tr) = script.random(1, 1, 15, 5)
    layer = torch.nn.GRU(3, 5, bias=False).double().requires_grad_(False)
    for parameter, value in (layer.weight_ih_l0, tw), (layer.weight_hh_l0, tr):
        parameter[:] = value.reshape(3, 5, -1)[[1, 0, 2]].flatten(0, 1)
    expected = layer(tx[0])[0]
    lengths = script.input(dml.TensorDesc(dml.UINT32, [1, 1, 1, 2]), [4, 2])
    common = {"activation_descs": [dml.FusedActivation(dml.ACTIVATION_SIGMOID), TANH], "direction": dml.FORWARD}
    both = dml.gru(x, w, r, **common, output_options=dml.OutputOptions.Both)
    short = dml.gru(x, w, r, sequence_lengths=lengths, **common, output_options=dml.OutputOptions.Single)
    script.check(
        (both.sequence, expected[:, None]),
        (both.single, expected[-1:, None]),
        (short.single, expected[[3, 1], [0, 1]][None, None]),
    )
    with pytest.raises(anydml.ValidationError, match="an empty Expression"):
        dml.activation_relu(short.sequence)


@pytest.mark.parametrize("indices", [[2, 0], np.float32([2, 0]), np.uint32([2, 0])])
def test_indices_come_as_numbers(script, indices):
    (x, tx), desc = script.random(1, 1, 3, 4), dml.TensorDesc(dml.UINT32, [1, 1, 2, 1])
    script.check((dml.gather(x, script.input(desc, indices), 2, 2), tx[0][:, [2, 0], None]))


def test_halves_come_as_numbers(script):
    desc, values = dml.TensorDesc(dml.FLOAT16, [4]), np.float16([1, 2, 3, 4])
    (total,) = script.compute(script.input(desc, np.float32(values)) + script.input(desc, values))
    assert total.dtype == np.float16 and total.tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("data_type", "data", "message"),
    [
        (dml.INT32, np.float32([1, 2, 3, 2.9999998]), "holds 2.99999"),
        (dml.UINT32, np.float32([1, 2, 3, -1]), "holds -1"),
        (dml.UINT32, np.uint32([2, 0, 1, 1]).view(np.float32), r"data.view\(np.uint32\)"),
        (dml.FLOAT16, np.float32([0.5, 1.5]), r"(?s)at least 4.*data.view\(np.float16\)"),
        (dml.UINT8, np.float32([1]), "at least 4"),
        (dml.FLOAT16, [1, 2, np.inf, 1e5], "holds 100000.0; expected numbers in the range of FLOAT16"),
    ],
)
def test_numbers_that_do_not_fit_are_never_taken_as_bits(script, data_type, data, message):
    with pytest.raises(anydml.ValidationError, match=message):
        script.input(dml.TensorDesc(data_type, [4]), data)


def test_a_number_in_arithmetic_stays_what_it_is(script):
    x = script.input(dml.TensorDesc(dml.INT64, [1]), [2])
    assert script.compute(x + (2**53 + 1))[0].tolist() == [2**53 + 3]
    with pytest.raises(anydml.ValidationError, match="masked"):
        x + np.ma.masked


def test_a_binding_is_a_flat_copy_in_c_order(script):
    data = np.arange(6.0).reshape(2, 3).T
    x = script.input(dml.TensorDesc(F32, [1, 1, 1, 6]), data)
    data[...] = 0
    assert script.compute(x + 0)[0].ravel().tolist() == [0, 3, 1, 4, 2, 5]


def test_results_are_packed_and_reinterpretations_see_that(script):
    desc = dml.TensorDesc(F32, [1, 2, 1, 3], dml.TensorPolicy.interleaved_channel)
    x = script.input(desc, range(6))
    y = dml.activation_identity(x)
    assert desc.strides == [6, 1, 6, 2] and y.get_output_desc().strides is None
    seen = script.compute(
        *(dml.reinterpret(z, F32, [2, 6], [0, 1]) for z in (x, y)), dml.reinterpret(y, dml.INT32, [2], None)
    )
    assert [array.tolist() for array in seen] == [[[0, 1, 2, 3, 4, 5]] * 2, [[0, 2, 4, 1, 3, 5]] * 2, [0, 0x40000000]]


def test_owned_inputs_are_read_at_each_compute(script, monkeypatch):
    compiled, compile = [], anydml.Device.compile
    monkeypatch.setattr(
        anydml.Device, "compile", lambda *a, **k: compiled.append(len(k["constants"])) or compile(*a, **k)
    )
    desc = dml.TensorDesc(F32, OWNED, [2])
    a, unused, b, a_again = (dml.input_tensor(script.builder, index, desc) for index in (2, 1, 0, 2))
    model = script.builder.build(dml.NONE, [y := a * a_again + b])
    for value in 1, 1, 2, 3:
        (result,) = script.device.compute(model, [dml.Binding(b, [value, 0]), None, dml.Binding(a, [4, 5])], [y])
        assert result.tolist() == [16 + value, 25] and memoryview(result).format == "f"
    assert compiled == [3, 2] and unused.get_output_desc().flags == OWNED


def test_tensor_descriptions():
    full = dml.TensorDesc(dml.FLOAT16, OWNED, [2, 3], [4, 1], 64, 32)
    fields = full.data_type, full.flags, full.sizes, full.strides, full.total_tensor_size_in_bytes
    assert (*fields, full.guaranteed_base_offset_alignment) == (dml.FLOAT16, OWNED, [2, 3], [4, 1], 64, 32)
    assert repr(full) == "dml.TensorDesc of type 2 and shape [2,3] with flags 1"
    assert dml.TensorDesc(sizes=(3,), data_type=dml.UINT8).total_tensor_size_in_bytes == 4
    assert dml.TensorDesc(F32, [3], None).strides is dml.TensorDesc(F32, dml.NONE, sizes=[3]).strides is None
    with pytest.raises(TypeError, match=r"\(data_type, flags, sizes\)"):
        dml.TensorDesc(F32, [3], OWNED)
    assert np.array(dml.TensorData([[1, 2]])).dtype == np.float32


def test_the_enums_have_directmls_values(catalogue):
    assert (len(dml.OperatorType), len(dml.TensorDataType)) == (97, 12)
    for kind, name in (dml.OperatorType, "DML_OPERATOR_TYPE"), (dml.TensorDataType, "DML_TENSOR_DATA_TYPE"):
        values = catalogue["enums"][name]["values"]
        prefix = name.replace("OPERATOR_TYPE", "OPERATOR")
        assert all(values[f"{prefix}_{member.name}"] == member == getattr(dml, member.name) for member in kind)
    assert all(hasattr(dml, name) for name in dml.__all__)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s, x, model: dml.Binding(x, [1, 2]), "data has element count 2; expected at least 3"),
        (lambda s, x, model: dml.Binding(x, ["a"] * 3), "expected real numbers"),
        (lambda s, x, model: s.input(dml.TensorDesc(dml.UINT8, [2]), [1, 300]), "data holds 300; expected whole"),
        (lambda s, x, model: s.device.compute(model, [], [x]), r"inputs\[0\] is missing; expected a Binding"),
        (lambda s, x, model: s.device.compute(model, [np.ones(3)], [x]), r"inputs\[0\] is a ndarray"),
        (lambda s, x, model: s.device.compute(model, s.bindings, []), "outputs has length 0; expected 1"),
        (lambda s, x, model: s.device.compute(model, s.bindings, [s.random(4)[0]]), "has byte size 16"),
        (lambda s, x, model: dml.GraphBuilder(s.device).build(dml.NONE, [x]), "another GraphBuilder"),
        (lambda s, x, model: dml.reinterpret(x, F32, [4], None), "has byte size 16; expected at most 12"),
        (lambda s, x, model: dml.add(x, s.random(4)[0]), "ELEMENT_WISE_ADD1"),
        (
            lambda s, x, model: dml.activation_relu(dml.max_pooling(s.random(1, 1, 2, 2)[0], [2, 2])),
            "MaxPoolingOutputs",
        ),
        (lambda s, x, model: dml.FusedActivation(dml.GEMM), "is GEMM; expected an activation that can be fused"),
        (lambda s, x, model: dml.TensorDesc(dml.UNKNOWN, [1]), "DataType is 0"),
    ],
)
def test_mistakes_are_explained(script, mistake, message):
    x, _ = script.random(3)
    with pytest.raises(anydml.ValidationError, match=message):
        mistake(script, x, script.builder.build(dml.NONE, [x]))


def test_a_gpu_is_used_where_there_is_one():
    assert repr(dml.Device(True, True)) == f"dml.Device on {'GPU' if torch.cuda.is_available() else 'CPU'}"
    assert repr(dml.Device(use_gpu=0)) == "dml.Device on CPU"


def test_a_script_runs_as_python_would_run_it(tmp_path):
    (folder := tmp_path / "a b").mkdir()
    (folder / "neighbour.py").write_text("from pydirectml import *\nDESC = TensorDesc(FLOAT32, [1])")
    (folder / "double.py").write_text("""
import sys, neighbour, pydirectml as dml
device = dml.Device(False)
builder = dml.GraphBuilder(device)
x = dml.input_tensor(builder, 0, neighbour.DESC)
(y,) = device.compute(builder.build(dml.NONE, [x + x]), [dml.Binding(x, [float(sys.argv[1])])], [x])
print(__name__, sys.argv, y[0])
sys.exit(7)
""")
    command = [sys.executable, "-m", "anydml.pydirectml", "a b/double.py", "-21", "--help"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (7, "__main__ ['a b/double.py', '-21', '--help'] -42.0\n"), (
        result.stderr
    )


@pytest.mark.parametrize(("arguments", "status"), [([], 2), (["absent.py"], 2), (["-h"], 0)])
def test_the_usage(arguments, status, monkeypatch, capsys):
    from anydml.pydirectml.__main__ import main

    monkeypatch.setattr(sys, "argv", ["pydirectml", *arguments])
    assert main() == status and "usage: " in "".join(capsys.readouterr())
