"""Tensors of 4-bit elements, as buffers and as arrays of ml_dtypes."""

import pickle

import ml_dtypes
import numpy as np
import pytest
import torch

import anydml as dml
from anydml import TensorDesc, ops
from tests.support.examples import refused
from tests.support.gpu import Mirror

VALUES = np.float32([[-8, -1, 0], [1, 2, 7]])
INT4 = VALUES.astype(ml_dtypes.int4)
PACKED = [0xF8, 0x10, 0x72]
SCALE = np.ones((1, 1), np.float32)


def converting(kind, strides=None):
    tensors = TensorDesc("float32", (2, 3)), TensorDesc("int4", (2, 3), strides)
    source, target = tensors if kind is ops.Quantize else tensors[::-1]
    scale = TensorDesc("float32", (1, 1))
    return kind(InputTensor=source, QuantizationType="scale", QuantizationTensors=[scale], OutputTensor=target)


@pytest.mark.parametrize(
    "x",
    [np.uint8(PACKED), bytes([*PACKED, 9]), torch.tensor(PACKED, dtype=torch.uint8), INT4, INT4.T.copy().T, INT4[None]],
    ids=["buffer", "bytes", "torch", "array", "columns", "leading 1"],
)
def test_an_input(device, x):
    op = device.compile(converting(ops.Dequantize))
    assert op(InputTensor=x, QuantizationTensors=[SCALE])["OutputTensor"].tolist() == VALUES.tolist()
    op = device.compile(converting(ops.Dequantize), constants={"InputTensor": x})
    for either in op, pickle.loads(pickle.dumps(op)):
        assert either(QuantizationTensors=[SCALE])["OutputTensor"].tolist() == VALUES.tolist()


@pytest.mark.parametrize("strides", [None, (1, 2), (9, 3)])
def test_an_output_as_an_array(device, strides):
    op = device.compile(converting(ops.Quantize, strides), constants={"QuantizationTensors": [SCALE]})
    np.testing.assert_array_equal(op(InputTensor=VALUES)["OutputTensor"], INT4, strict=True)
    memory = np.full((2, 6), 5, ml_dtypes.int4)
    op(InputTensor=VALUES, OutputTensor=memory[:, ::2])
    assert memory.astype(int).tolist() == [[-8, 5, -1, 5, 0, 5], [1, 5, 2, 5, 7, 5]]


def test_an_output_as_a_buffer_keeps_its_gaps(device):
    op = device.compile(converting(ops.Quantize, (8, 1)), constants={"QuantizationTensors": [SCALE]})
    op.bind(InputTensor=VALUES, OutputTensor=(buffer := np.full(7, 0x55, np.uint8)))()
    assert buffer.tolist() == [0xF8, 0x50, 0x55, 0x55, 0x21, 0x57, 0x55]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.uint8(PACKED[:2]), "at least 3"),
        (np.zeros((2, 3), np.uint8), "two elements to a byte"),
        (np.int8([1, 2, 3]), "two elements to a byte"),
        (INT4.astype(np.int8).astype(ml_dtypes.uint4), "ml_dtypes.int4"),
        (INT4.ravel(), "shape"),
    ],
)
def test_a_wrong_input(x, message):
    with refused("InputTensor", message):
        dml.Device("reference").compile(converting(ops.Dequantize))(InputTensor=x, QuantizationTensors=[SCALE])


def test_bind_takes_only_the_buffer():
    op = dml.Device("reference").compile(converting(ops.Dequantize))
    with refused("InputTensor", "never copies"):
        op.bind(InputTensor=INT4, QuantizationTensors=[SCALE], OutputTensor=VALUES.copy())


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[:, ::2], np.s_[:1]], ids=str)
def test_the_functions_undo_each_other(view):
    for _ in range(2):
        quantized = dml.quantize(VALUES[view], [SCALE], data_type="int4")
        np.testing.assert_array_equal(quantized, INT4[view], strict=True)
        for x in quantized, INT4[view]:
            assert dml.dequantize(x, [SCALE]).tolist() == VALUES[view].tolist()


def test_other_libraries_get_the_buffer():
    x, scale = torch.from_numpy(VALUES), torch.ones(1, 1)
    assert dml.quantize(x, [scale], data_type="int4").tolist() == PACKED
    assert dml.quantize(x, [scale], data_type="int4", out=torch.zeros(3, dtype=torch.uint8)).tolist() == PACKED
    with refused("OutputTensor", "at least 3 bytes"):
        dml.quantize(x, [scale], data_type="int4", out=torch.zeros(2, dtype=torch.uint8))


def test_on_a_gpu(gpu):
    x, scale = (Mirror(gpu.memory, a.view(np.uint8).ravel()).view(a.ravel()) for a in (VALUES, SCALE))
    op = gpu.compile(converting(ops.Quantize, (8, 1)))
    result = op(InputTensor=x, QuantizationTensors=[scale])["OutputTensor"]
    assert result.tolist() == [0xF8, 0, 0, 0, 0x21, 0x07]
