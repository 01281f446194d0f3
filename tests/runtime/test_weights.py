import numpy as np
import pytest
import torch

import anydml as dml

NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def layer(**options):
    torch.manual_seed(0)
    return torch.nn.GRU(5, 7, **options).requires_grad_(False), torch.randn(4, 3, 5)


def assert_same_as_torch(module, x, weights):
    direction = "bidirectional" if module.bidirectional else "forward"
    sequence, last = dml.gru(x.numpy(), *weights, linear_before_reset=True, direction=direction)
    expected_sequence, expected_last = module(x)
    np.testing.assert_allclose(sequence.transpose(0, 2, 1, 3).reshape(4, 3, -1), expected_sequence, atol=1e-6)
    np.testing.assert_allclose(last[0], expected_last, atol=1e-6)


@pytest.mark.parametrize("bias", [True, False])
def test_one_direction_equals_torch(bias):
    module, x = layer(bias=bias)
    weights = dml.gru_weights_from_torch(*(parameter.numpy() for parameter in module.parameters()))
    assert (weights.weight.shape, weights.recurrence.shape) == ((1, 1, 21, 5), (1, 1, 21, 7))
    assert weights.bias.shape == (1, 1, 1, 42) if bias else weights.bias is None
    assert_same_as_torch(module, x, weights)


@pytest.mark.parametrize("join", [tuple, list, np.stack])
def test_two_directions_equal_torch(join):
    module, x = layer(bidirectional=True)
    pairs = [join([getattr(module, f"{name}_l0{end}").numpy() for end in ("", "_reverse")]) for name in NAMES]
    weights = dml.gru_weights_from_torch(*pairs)
    assert [array.shape for array in weights] == [(1, 2, 21, 5), (1, 2, 21, 7), (1, 1, 2, 42)]
    assert_same_as_torch(module, x, weights)


@pytest.mark.parametrize("absent", ["bias_ih", "bias_hh"])
def test_an_absent_bias_is_zero(absent):
    module, x = layer()
    getattr(module, f"{absent}_l0").zero_()
    arrays = {name: getattr(module, f"{name}_l0").numpy() for name in NAMES if name != absent}
    assert_same_as_torch(module, x, dml.gru_weights_from_torch(**arrays))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_tensors_keep_their_kind_and_type(dtype):
    module, _ = layer(dtype=dtype)
    weights = dml.gru_weights_from_torch(*module.parameters())
    assert [tensor.dtype for tensor in weights] == [dtype] * 3
    assert torch.equal(weights.weight[0, 0, :7], module.weight_ih_l0[7:14])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_parameters_may_require_gradients(dtype):
    module, _ = layer(dtype=dtype, bidirectional=True)
    pairs = [[getattr(module, f"{name}_l0{end}") for end in ("", "_reverse")] for name in NAMES]
    expected = dml.gru_weights_from_torch(*pairs)
    module.requires_grad_()
    weights = dml.gru_weights_from_torch(*pairs)
    assert all(map(torch.equal, weights, expected))
    assert torch.equal(weights.recurrence[0, 1, :7], module.weight_hh_l0_reverse[7:14])
    assert not any(tensor.requires_grad for tensor in weights)
    assert all(parameter.requires_grad for parameter in module.parameters())


def test_a_layer_in_training_runs_as_it_is():
    module, x = layer()
    weights = dml.gru_weights_from_torch(*module.requires_grad_().parameters())
    torch.testing.assert_close(dml.gru(x, *weights, linear_before_reset=True)[0][:, 0], module(x)[0])


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("weight_hh", zeros(28, 7), r"has sizes \(28, 7\); expected \(21, 7\)"),  # an LSTM's
        ("weight_hh", zeros(0, 0), "a matrix"),
        ("weight_hh", zeros(21, 7, dtype=np.int32), "has type INT32"),
        ("weight_ih", zeros(5, 21), r"has sizes \(5, 21\)"),
        ("weight_ih", zeros(21), "a matrix"),
        ("weight_ih", zeros(1, 1, 21, 5), "a matrix"),
        ("weight_ih", zeros(2, 21, 5), "direction count 2; expected 1"),
        ("weight_ih", zeros(3, 21, 5), "direction count 3; expected 1 or 2"),
        ("weight_ih", [], "direction count 0"),
        ("weight_ih", (zeros(21, 5), zeros(21, 4)), "Both directions"),
        ("weight_ih", (zeros(21, 5), zeros(21, 5, dtype=np.float16)), "Both directions"),
        ("weight_ih", None, "NoneType"),
        ("weight_ih", torch.zeros(21, 5, device="meta"), "meta device"),
        ("bias_ih", zeros(42), r"has sizes \(42,\)"),
        ("bias_hh", zeros(21, dtype=np.float64), "has type FLOAT64; expected FLOAT32"),
    ],
)
def test_refusals_name_the_argument(name, value, message):
    with pytest.raises(dml.ValidationError, match=message) as refusal:
        dml.gru_weights_from_torch(**{"weight_ih": zeros(21, 5), "weight_hh": zeros(21, 7), name: value})
    assert refusal.value.field.startswith(name)
