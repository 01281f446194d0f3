"""The operators for one recurrent layer and its gradient, against PyTorch's LSTM and RNN in float64."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.flop_counter import FlopCounterMode

from anydml.core.exceptions import ValidationError
from anydml.torch.recurrent_operators import BACKWARD, FORWARD
from tests.support.training import TOLERANCES, assert_all_close, in_float64

MODES = ["LSTM", "RNN_TANH", "RNN_RELU"]


class Case:
    """A stock layer, its input and initial states, and the gradients of its output and final states."""

    def __init__(self, mode, steps, batch, features, hidden, dtype=torch.float32, lengths=None, **options):
        kind, extra = (nn.LSTM, {}) if mode == "LSTM" else (nn.RNN, {"nonlinearity": mode[4:].lower()})
        self.module = kind(features, hidden, dtype=dtype, **extra, **options)
        self.lengths = lengths
        directions = 1 + self.module.bidirectional
        states = [(directions, batch, hidden)] * (2 if mode == "LSTM" else 1)
        self.inputs = [torch.randn(shape).to(dtype) for shape in ((steps, batch, features), *states)]
        self.incoming = [torch.randn(shape).to(dtype) for shape in ((steps, batch, directions * hidden), *states)]

    def ours(self, device, wanted=(True,) * 11):
        """The outputs, and then the gradients of the inputs and the parameters."""

        def padded(tensors, count):
            return [None if t is None else t.detach().to(device) for t in tensors] + [None] * (count - len(tensors))

        parameters = padded([t for own in self.module.all_weights for t in padded(own, 4)], 8)
        inputs, incoming, kind = padded(self.inputs, 3), padded(self.incoming, 3), (self.module.mode, "", True)
        lengths = self.lengths and torch.tensor(self.lengths, dtype=torch.int32, device=device)
        with torch.no_grad():
            *outputs, saved = FORWARD(*inputs, lengths, *kind, True, *parameters)
            gradients = BACKWARD(*incoming, list(wanted), *kind, saved, lengths, *inputs, *parameters)
        return [result for result in (*outputs, *gradients) if result.numel()]

    def stock(self):
        module = copy.deepcopy(self.module).double()
        x, *states = inputs = [t.requires_grad_() for t in in_float64(self.inputs)]
        packed = pack_padded_sequence(x, self.lengths, enforce_sorted=False) if self.lengths else x
        y, final = module.forward(packed, states if module.mode == "LSTM" else states[0])
        y = pad_packed_sequence(y, total_length=len(x))[0] if self.lengths else y
        outputs = [y, *(final if module.mode == "LSTM" else [final])]
        used, incoming = zip(*((y, dy.double()) for y, dy in zip(outputs, self.incoming) if dy is not None))  # noqa: B905
        return [*outputs, *torch.autograd.grad(used, [*inputs, *module.parameters()], incoming)]

    def check(self, device, tolerance=None):
        assert_all_close(self.ours(device), self.stock(), self.inputs[0].dtype, tolerance)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("sizes", "options"),
    [((5, 3, 7, 19), {}), ((1, 1, 1, 1), {"bias": False}), ((4, 18, 5, 70), {"bidirectional": True})],
)
def test_both_passes_match_stock(torch_device, mode, sizes, options):
    Case(mode, *sizes, **options).check(torch_device)


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("dtype", [dtype for dtype in TOLERANCES if dtype != torch.float32], ids=str)
def test_the_other_types(torch_device, mode, dtype):
    Case(mode, 5, 3, 7, 19, dtype).check(torch_device)


@pytest.mark.parametrize("mode", MODES)
def test_padding_has_no_effect(torch_device, mode):
    case = Case(mode, 6, 4, 5, 19, lengths=[2, 5, 1, 4], bidirectional=True)
    for row, length in enumerate(case.lengths):
        case.inputs[0][length:, row] = case.incoming[0][length:, row] = math.nan
    case.check(torch_device)


def test_a_row_without_steps_passes_its_states_and_their_gradients_on(torch_device):
    case = Case("LSTM", 6, 4, 5, 19, lengths=[2, 0, 1, 4], bidirectional=True)
    y, h, c, dx, dh, dc, *_ = (result[:, 1].cpu() for result in case.ours(torch_device)[:6])
    assert not y.any() and not dx.any()
    for actual, expected in zip((h, c, dh, dc), case.inputs[1:] + case.incoming[1:], strict=True):
        assert torch.equal(actual, expected[:, 1])


@pytest.mark.parametrize("given", range(3))
def test_one_output_gradient_is_enough(torch_device, given):
    case = Case("LSTM", 5, 3, 7, 19)
    case.incoming = [gradient if number == given else None for number, gradient in enumerate(case.incoming)]
    case.check(torch_device)


@pytest.mark.parametrize("number", range(7))
def test_each_gradient_alone(torch_device, number):
    case = Case("LSTM", 5, 3, 7, 19)
    actual = case.ours(torch_device, [other == number for other in range(11)])[3:]
    assert_all_close(actual, [case.stock()[3 + number]], torch.float32)


@pytest.mark.parametrize("mode", MODES)
def test_absent_states_are_zeros(torch_device, mode):
    case = Case(mode, 5, 3, 7, 19)
    count = len(case.inputs)
    for state in case.inputs[1:]:
        state.zero_()
    expected = case.stock()
    del case.inputs[1:], expected[count + 1 : 2 * count]
    assert_all_close(case.ours(torch_device), expected, torch.float32)


def test_the_slope_of_relu_is_zero_at_zero(torch_device):
    case = Case("RNN_RELU", 1, 1, 1, 1, bias=False)
    for tensor in case.inputs:
        tensor.zero_()
    assert not any(result.any() for result in case.ours(torch_device))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("where", ["inputs", "incoming"])
def test_nan_and_infinity_spread_as_in_stock(torch_device, mode, value, where):
    case = Case(mode, 5, 3, 7, 19)
    getattr(case, where)[0][3, 1, 2] = value
    case.check(torch_device)


@pytest.mark.parametrize("mode", MODES)
def test_rows_of_very_different_magnitudes_keep_their_accuracy(torch_device, mode):
    case = Case(mode, 5, 3, 7, 19)
    scales = torch.tensor([1e-25, 1, 1e25])[:, None]
    case.incoming = [gradient * scales for gradient in case.incoming]
    count = len(case.inputs)
    results = case.ours(torch_device), case.stock()
    assert_all_close(*([t.cpu() / scales for t in own[count : 2 * count]] for own in results), torch.float32)


@pytest.mark.parametrize(("mode", "gain"), [("LSTM", 1), ("RNN_TANH", 1), ("RNN_RELU", 1), ("RNN_RELU", 5)])
def test_a_gradient_that_vanishes_or_explodes_is_accurate_at_every_step(torch_device, mode, gain):
    case = Case(mode, 40, 3, 7, 19)
    case.module.weight_hh_l0.data *= gain
    case.incoming[0] = None
    actual, expected = (own[len(case.inputs)].cpu() for own in (case.ours(torch_device), case.stock()))
    scales = expected.abs().amax(2, keepdim=True)
    assert scales.max() > 1e3 * scales.min()
    assert_all_close([actual / scales], [expected / scales], torch.float32, 2e-5)


@pytest.mark.parametrize("mode", MODES[:2])
def test_flops_are_counted_as_for_stock(mode):
    case = Case(mode, 5, 4, 3, 6, torch.float64, lengths=[5, 2, 5, 3], bidirectional=True)
    counts = []
    for run in case.stock, lambda: case.ours("cpu"):
        with FlopCounterMode(display=False) as counter:
            run()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


def test_bad_arguments_are_named():
    case = Case("RNN_TANH", 2, 2, 2, 2)
    case.incoming.append(case.incoming[1])
    with pytest.raises(ValidationError, match="final cell state's gradient is given"):
        case.ours("cpu")
    case.inputs.append(case.inputs[1])
    with pytest.raises(ValidationError, match="cx is given"):
        case.ours("cpu")
    case.module.mode = "RNN"
    with pytest.raises(ValidationError, match="mode is 'RNN'"):
        case.ours("cpu")


@pytest.mark.parametrize("sizes", [(4, 2100, 3, 32), (20, 13, 3, 400)], ids=["streamed gates", "weights beyond L2"])
def test_layers_that_outgrow_the_cache(native_device, sizes):
    lengths = torch.randint(1, sizes[0] + 1, sizes[1:2]).tolist()
    Case("LSTM", *sizes, lengths=lengths, bidirectional=True).check(native_device)
