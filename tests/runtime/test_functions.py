"""The functions on arrays: their defaults, their results' shapes and kinds, and their refusals."""

import array
import ctypes
import inspect

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml import ops
from anydml.schema.operator import OPERATORS
from tests.support.accuracy import assert_close, assert_same_bits, wide
from tests.support.examples import channel_vectors, noise, refused


def leaky(x, alpha=0.01):
    return np.where(x < 0, np.float32(alpha) * x, x)


@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator_has_a_function_with_tensors_first(name):
    assert name.lower() in dml.__all__
    parameters = inspect.signature(getattr(dml, name.lower())).parameters
    positional = [p.name for p in parameters.values() if p.kind is not p.KEYWORD_ONLY]
    kind = OPERATORS[name]
    assert positional == [field.argument for field in kind.fields() if field.name in kind.tensor_names()[0]]
    assert parameters["out"].default is None


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (dml.activation_celu, F.celu),
        (dml.activation_elu, F.elu),
        (dml.activation_leaky_relu, F.leaky_relu),
        (dml.activation_scaled_elu, F.selu),
        (dml.activation_shrink, F.hardshrink),
        (dml.activation_softplus, F.softplus),
    ],
)
def test_defaults_are_the_conventional_ones(ours, theirs):
    assert_close(ours(noise(50)), theirs(wide(noise(50))), 2e-6)


def test_out_is_written_and_returned():
    x, out = noise(4, 5), np.zeros((1, 4, 5), np.float32)
    assert dml.activation_leaky_relu(x, out=out) is out
    assert_same_bits(out[0], leaky(x))
    assert dml.activation_leaky_relu(x, out=x) is x
    assert_same_bits(x, out[0])


VIEWS = {
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[1:, ::2],
    "reversed": lambda x: x[::-1, ::-2],
    "a column": lambda x: x[:, 3],
    "a reversed unit axis": lambda x: x[:1][::-1],
    "strides of odd bytes": lambda x: np.ndarray((3, 4), x.dtype, x, 0, (25, 5)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_numpy_view_serves_as_input_and_as_out(view):
    memory = np.full((4, 6), -1, np.float32)
    out = VIEWS[view](memory)
    out[...] = x = noise(*out.shape)
    assert_same_bits(dml.activation_leaky_relu(out), leaky(x))
    expected = memory.copy()
    VIEWS[view](expected)[...] = leaky(x)
    dml.activation_leaky_relu(out, out=out)
    assert_same_bits(memory, expected)


def test_broadcast_and_read_only_inputs():
    x = np.broadcast_to(noise(5), (3, 5))
    y = dml.activation_leaky_relu(x)
    assert_same_bits(y, leaky(x))
    assert y.flags.c_contiguous and y.flags.writeable


def test_channels_last_stays_channels_last():
    x = noise(2, 5, 6, 3).transpose(0, 3, 1, 2)
    for y in (
        dml.activation_relu(x),
        dml.resample(x, scales=[1, 1, 2, 2], interpolation_mode="linear"),
        dml.resample_grad(x, sizes=(2, 3, 2, 3), interpolation_mode="nearest"),
        dml.batch_normalization_grad(x, x, *channel_vectors(3), axis=1).output_gradient,
    ):
        assert y.transpose(0, 2, 3, 1).flags.c_contiguous


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_torch_tensors(dtype):
    x = wide(noise(2, 3, 4, 5)).to(dtype).contiguous(memory_format=torch.channels_last)
    y, expected = dml.activation_leaky_relu(x, alpha=0.25), F.leaky_relu(x, 0.25)
    assert (type(y), y.dtype, y.stride()) == (torch.Tensor, dtype, x.stride())
    assert torch.equal(y, expected)
    assert dml.activation_leaky_relu(x, alpha=0.25, out=x) is x
    assert torch.equal(x, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_tensor_that_requires_a_gradient_is_not_detached_silently(dtype):
    with refused("InputTensor", "detach"):
        dml.activation_relu(torch.ones(3, dtype=dtype, requires_grad=True))


def relu_by_function(x):
    dml.activation_relu(x, out=x)


def relu_by_operator(x):
    t = dml.TensorDesc("float32", x.shape)
    dml.Device().compile(ops.ActivationRelu(InputTensor=t, OutputTensor=t))(InputTensor=x, OutputTensor=x)


@pytest.mark.parametrize("overwrite", [relu_by_function, relu_by_operator])
def test_autograd_refuses_a_saved_tensor_that_was_overwritten(overwrite):
    x = torch.tensor([-1.0, 2.0])
    loss = (torch.ones(2, requires_grad=True) * x).sum()
    overwrite(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("overwrite", [relu_by_function, relu_by_operator])
def test_an_inference_tensor_can_be_overwritten_although_it_has_no_version(overwrite):
    with torch.inference_mode():
        x = torch.tensor([-1.0, 2.0])
    overwrite(x)
    assert x.tolist() == [0, 2]


def test_a_lazily_negated_tensor_is_not_read_with_the_wrong_sign():
    with refused("InputTensor", "resolve_neg"):
        dml.activation_identity(torch.tensor([1 + 2j, 3 + 4j]).conj().imag)


class OnlyDlpack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@pytest.mark.parametrize(
    "x",
    [
        array.array("f", [-2, 3]),
        memoryview(array.array("f", [-2, 3])),
        (ctypes.c_float * 2)(-2, 3),
        OnlyDlpack(np.array([-2, 3], np.float32)),
        np.array([-2, 3], ml_dtypes.bfloat16),
    ],
    ids=lambda x: type(x).__name__,
)
def test_other_kinds_of_array(x):
    assert dml.activation_leaky_relu(x, alpha=0.5).tolist() == [-1, 3]


def test_a_repeated_call_heeds_each_change():
    x = noise(4, 4)
    for alpha in 0.5, 0.25, 0.5, np.float32(0.75), 2, 0.0, -0.0, 0:
        for view in x, x.T, x[:2], x.astype(np.float64):
            assert_same_bits(dml.activation_leaky_relu(view, alpha=alpha), leaky(view, alpha))
    assert not np.shares_memory(dml.activation_relu(x), dml.activation_relu(x))
    dml.activation_leaky_relu(x, alpha=1)
    with refused("Alpha"):
        dml.activation_leaky_relu(x, alpha=True)


def test_a_repeated_call_heeds_changes_inside_an_attribute():
    x, sizes = np.array([-1, -2], np.float32), [4]
    for sizes[0] in 4, 6:
        assert len(dml.resample(x, sizes=sizes, interpolation_mode="nearest")) == sizes[0]
    zeros, ones = np.zeros(2, np.float32), np.ones(2, np.float32)
    for alpha in 0.5, 0.0, -0.0:
        fused = ops.ActivationLeakyRelu(Alpha=alpha)
        y = dml.batch_normalization(x, zeros, ones, ones, zeros, epsilon=0, fused_activation=fused)
        assert_same_bits(y, leaky(x, alpha))


@pytest.mark.parametrize(
    "x",
    [
        None,
        [1.0, 2.0],
        1.5,
        "text",
        np.ndarray,
        np.zeros((2, 0), np.float32),
        np.zeros((1,) * 9, np.float32),
        *(np.zeros(3, dtype) for dtype in (int, bool, complex, object, "U3", ">f4", "M8[s]", "f4,f4", "V0")),
    ],
    ids=lambda x: f"{x.dtype} {x.shape}" if isinstance(x, np.ndarray) else str(x),
)
def test_a_wrong_input(x):
    with refused("InputTensor", operator="ACTIVATION_TANH"):
        dml.activation_tanh(x)


def test_a_repeated_call_checks_out_again():
    memory = noise(4, 6)
    dml.activation_leaky_relu(memory[:3], out=(out := np.zeros((3, 6), np.float32)))
    out.flags.writeable = False
    for wrong in out, memory[1:]:
        with refused("OutputTensor", operator="ACTIVATION_LEAKY_RELU"):
            dml.activation_leaky_relu(memory[:3], out=wrong)
    dml.activation_leaky_relu(memory[:3], out=memory[:3])
    assert_same_bits(memory[:3], leaky(noise(4, 6)[:3]))


def test_a_wrong_out_is_refused_and_nothing_is_written():
    memory = noise(4, 6)
    x = memory[:3]
    for out in (
        np.zeros((6, 3), np.float32),
        np.zeros(18, np.float32),
        np.zeros((3, 6)),
        np.broadcast_to(noise(3, 6), (3, 6)),
        [0.0] * 18,
        memory[1:],
        x[::-1],
        torch.zeros(6).expand(3, 6),
        np.lib.stride_tricks.as_strided(memory[3], (3, 6), (0, 4))[:, ::-1],
    ):
        with refused("OutputTensor", operator="ACTIVATION_TANH"):
            dml.activation_tanh(x, out=out)
    with refused("out", actual=2, expected=1):
        dml.activation_tanh(x, out=(x, x))
    assert_same_bits(memory, noise(4, 6))
