"""anydml.torch.GRU against torch.nn.GRU, and against its formula where PyTorch has no such GRU."""

import copy

import pytest
import torch
from torch import nn
from torch.func import functional_call
from torch.nn.utils import parametrizations, rnn

from anydml import ValidationError, ops
from anydml.torch import GRU, convert
from tests.support.activations import ACTIVATIONS, random_activation, short_name
from tests.support.training import (
    assert_all_close,
    assert_like_stock,
    gru_and_formula,
    gru_case,
    in_float64,
    results_of,
)

TYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize(
    ("options", "shape", "state"),
    [
        ({}, (9, 3, 5), None),
        ({"num_layers": 2, "bidirectional": True}, (6, 7, 5), (4, 7, 20)),
        ({"batch_first": True, "bias": False}, (3, 8, 5), (1, 3, 20)),
        ({"num_layers": 2, "batch_first": True}, (4, 5), (2, 20)),
    ],
    ids=["plain", "two layers both ways", "batch first", "unbatched"],
)
def test_it_matches_stock(torch_device, dtype, options, shape, state):
    inputs = [torch.randn(s).to(torch_device, dtype) for s in filter(None, [shape, state])]
    assert_like_stock(nn.GRU(5, 20, **options).to(torch_device, dtype), *inputs)


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 5, 3, 17),
        (7, 1, 1, 33),
        (30, 2, 70, 200),
        (41, 27, 50, 101),
        (3, 13, 1100, 64),
        (4, 6, 9, 400),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_awkward_sizes(torch_device, sizes, dtype):
    steps, batch, features, hidden = sizes
    x, hx = (torch.randn(shape).to(torch_device, dtype) for shape in [(steps, batch, features), (1, batch, hidden)])
    assert_like_stock(nn.GRU(features, hidden).to(torch_device, dtype), x, hx)


def test_every_size_may_be_one(torch_device):
    assert_like_stock(
        nn.GRU(1, 1).to(torch_device, torch.float64), *torch.randn(2, 1, 1, 1).to(torch_device, torch.float64)
    )


def test_it_starts_from_the_same_parameters_and_prints_alike():
    modules = []
    for kind in nn.GRU, GRU:
        torch.manual_seed(0)
        modules.append(kind(3, 4, 2, True, True, 0.5, True))
    stock, ours = modules
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), rtol=0, atol=0)
    assert list(ours.state_dict()) == list(stock.state_dict()) and repr(ours) == repr(stock)
    assert ours.activations == (ops.ActivationSigmoid(), ops.ActivationTanh()) * 2
    other = GRU(3, 4, activations=[ops.ActivationSigmoid(), ops.ActivationRelu()], linear_before_reset=False)
    assert "ActivationRelu" in repr(other) and "linear_before_reset=False" in repr(other)


@pytest.mark.parametrize("batch_first", [False, True])
def test_results_lie_in_memory_as_those_of_stock(native_device, batch_first):
    stock = nn.GRU(3, 4, 2, batch_first=batch_first, bidirectional=True).to(native_device)
    x = torch.randn(5, 6, 3).to(native_device)
    assert [y.stride() for y in convert(stock)(x)] == [y.stride() for y in stock(x)]


@pytest.mark.slow
@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("kind", ACTIVATIONS, ids=short_name)
def test_every_activation_as_either_gate(torch_device, rng, kind, linear):
    """Each direction has its own pair."""
    own = random_activation(rng, kind, choices=(0.1, 0.3, 0.75))
    activations = [own, ops.ActivationTanh(), ops.ActivationSigmoid(), own]
    case = gru_case(
        3, 3, 4, 5, device=torch_device, bidirectional=True, activations=activations, linear_before_reset=linear
    )
    assert_all_close(*gru_and_formula(*case, [3, 1, 2]), torch.float32)


@pytest.mark.slow
@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("activation", [ops.ActivationTanh(), ops.ActivationGelu()], ids=["tanh", "gelu"])
def test_gradcheck(torch_device, linear, activation):
    options = {
        "bidirectional": True,
        "linear_before_reset": linear,
        "activations": [ops.ActivationSigmoid(), activation],
    }
    module, *inputs = gru_case(3, 2, 2, 2, torch.float64, torch_device, **options)
    names = [name for name, _ in module.named_parameters()]

    def run(x, hx, *parameters):
        return functional_call(module, dict(zip(names, parameters, strict=True)), (x, hx), {"lengths": [2, 3]})

    assert torch.autograd.gradcheck(run, [t.detach().requires_grad_() for t in (*inputs, *module.parameters())])


def test_a_relu_that_rests_at_zero_passes_nothing_back(torch_device):
    module, x, hx = gru_case(
        2, 2, 3, 4, device=torch_device, bias=False, activations=[ops.ActivationSigmoid(), ops.ActivationRelu()]
    )
    assert_all_close(*gru_and_formula(module, x * 0, hx * 0), torch.float32)


@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_padding_is_never_read(torch_device, linear, dtype):
    lengths = [6, 0, 2, 9, 1, 5, 3]
    module, x, hx = gru_case(6, 7, 5, 37, dtype, torch_device, bidirectional=True, linear_before_reset=linear)
    is_padding = (torch.arange(6)[:, None] >= torch.tensor(lengths))[..., None]
    x = x.masked_fill(is_padding.to(torch_device), torch.nan)

    def spoil_gradient(outputs):
        outputs[0].register_hook(lambda gradient: gradient.masked_fill(is_padding.to(gradient.device), torch.nan))
        return outputs

    actual, expected = gru_and_formula(module, x, hx, lengths, spoil_gradient)
    assert all(result.isfinite().all() for result in actual)
    assert_all_close(actual, expected, dtype)


def test_lengths_of_any_kind(native_device):
    module, x, _ = gru_case(4, 3, 2, 5, device=native_device)
    expected = module(x, lengths=[4, 1, 0])
    for lengths in (
        (4, 1, 0),
        torch.tensor([2**40, 1, 0]),
        torch.tensor([4, 1, 0], dtype=torch.uint8, device=native_device),
    ):
        torch.testing.assert_close(module(x, lengths=lengths), expected, rtol=0, atol=0)
    torch.testing.assert_close(module(x[:, 1], lengths=1)[0], expected[0][:, 1])


@pytest.mark.parametrize("lengths", [[5, 3, 3, 1], [2, 5, 1, 4]], ids=["sorted", "unsorted"])
def test_packed_sequences(torch_device, lengths):
    stock = nn.GRU(3, 6, 2, batch_first=True, bidirectional=True)
    inputs = torch.randn(5, 4, 3), torch.randn(4, 4, 6)

    def results(module, inputs):
        def run(x, hx):
            output, final = module(rnn.pack_padded_sequence(x, lengths, enforce_sorted=lengths[0] == 5), hx)
            return output.data, rnn.pad_packed_sequence(output)[0], final

        return results_of(run, inputs, module.parameters())

    actual = results(convert(copy.deepcopy(stock)).to(torch_device), [x.to(torch_device) for x in inputs])
    assert_all_close(actual, results(stock.double(), in_float64(inputs)), torch.float32)


def test_dropout_falls_between_layers_and_only_in_training():
    stock, x = nn.GRU(3, 8, 3, dropout=0.4), torch.randn(5, 2, 3)
    for is_training in True, False:
        outputs = []
        for module in stock.train(is_training), convert(stock):
            torch.manual_seed(1)
            outputs.append(module(x))
        torch.testing.assert_close(*outputs)


@pytest.mark.parametrize("used", [0, 1], ids=["the sequence", "the final state"])
@pytest.mark.parametrize("wanted", ["x", "hx", "weight_ih_l0", "weight_hh_l0_reverse", "bias_ih_l0", "bias_hh_l0"])
def test_one_gradient_of_one_output(torch_device, used, wanted):
    stock, gradients = nn.GRU(3, 5, bidirectional=True).requires_grad_(False), []
    x, hx = torch.randn(4, 2, 3), torch.randn(2, 2, 5)
    for module in convert(copy.deepcopy(stock)).to(torch_device), stock.double():
        tensors = {"x": x.to(module.weight_ih_l0, copy=True), "hx": hx.to(module.weight_ih_l0, copy=True)}
        leaf = (tensors | dict(module.named_parameters()))[wanted].requires_grad_()
        gradients.append(torch.autograd.grad(module(*tensors.values())[used].sum(), leaf))
    assert_all_close(*gradients, torch.float32)


def test_a_gradient_that_fades_over_many_steps_keeps_its_accuracy(torch_device):
    actual, expected = gru_and_formula(*gru_case(30, 2, 3, 24, device=torch_device), weigh=lambda outputs: outputs[1])
    first_step = [results[1][0] for results in (actual, expected)]
    assert first_step[1].abs().max() < 1e-5
    assert_all_close(first_step[:1], first_step[1:], torch.float32, tolerance=1e-5)


def test_the_output_may_be_changed_in_place(native_device):
    module, x, _ = gru_case(4, 2, 3, 5, device=native_device)
    changed, copied = (results_of(lambda x, f=f: f(module(x)[0]), [x]) for f in (torch.relu_, torch.relu))
    torch.testing.assert_close(changed, copied, rtol=0, atol=0)


def test_weights_are_never_stale(native_device):
    stock, x = nn.GRU(3, 5).to(native_device), torch.randn(4, 2, 3).to(native_device)
    ours = convert(stock)

    def step():
        ours(x)[0].sum().backward()
        torch.optim.SGD(ours.parameters(), lr=0.1).step()

    changes = (
        step,
        lambda: ours.weight_hh_l0.data.mul_(2),  # which no version counter sees
        lambda: ours.load_state_dict(nn.GRU(3, 5).state_dict()),
        lambda: setattr(ours, "weight_ih_l0", nn.Parameter(torch.randn(3, 15, device=native_device).T)),
    )
    for change in changes:
        before = ours(x)[0]
        change()
        exact = nn.GRU(3, 5).double()
        exact.load_state_dict(ours.state_dict())
        assert_all_close(ours(x), exact(*in_float64([x])), torch.float32)
        assert not torch.allclose(ours(x)[0], before)


def test_parametrised_weights():
    stock, x = nn.GRU(3, 5), torch.randn(4, 2, 3)
    modules = [
        parametrizations.weight_norm(module, "weight_hh_l0") for module in (convert(copy.deepcopy(stock)), stock)
    ]
    assert_all_close(*(results_of(module, [x], module.parameters()) for module in modules), torch.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, x: m(x[..., :2]), "input has feature count 2; expected 3"),
        (lambda m, x: m(x[None]), "input has dimension count 4"),
        (lambda m, x: m(x[:0]), "with steps"),
        (lambda m, x: m(x.double()), "weight_ih has type torch.float32; expected torch.float64"),
        (lambda m, x: m(x.int()), "input has type torch.int32"),
        (lambda m, x: m(x, torch.zeros(2, 1, 5)), r"hx has shape \(2, 1, 5\); expected \(1, 2, 5\)"),
        (lambda m, x: m(x[:, 0], torch.zeros(1, 1, 5)), r"hx has shape \(1, 1, 5\); expected \(1, 5\)"),
        (lambda m, x: m(x, torch.zeros(1, 2, 5, device="meta")), "hx is on meta; expected cpu"),
        (lambda m, x: m(x, lengths=[1, 2, 3]), r"lengths has shape \(3,\)"),
        (lambda m, x: m(x, lengths=[1, -2]), "lengths holds -2"),
        (lambda m, x: m(x, lengths=[1.5, 2]), "lengths has type"),
        (lambda m, x: m(rnn.pack_sequence([x[0]]), lengths=[2]), "has its own"),
        (lambda m, x: GRU(3, 5, activations=[ops.ActivationTanh()]), "activations has length 1"),
        (lambda m, x: GRU(3, 5, activations=["sigmoid", "tanh"]), "a description, such as"),
        (lambda m, x: GRU(3, 5, linear_before_reset="no"), "linear_before_reset"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(ValidationError, match=words) as caught:
        call(GRU(3, 5), torch.zeros(4, 2, 3))
    assert caught.value.operator == "GRU"
