"""Calls of F.interpolate in a converted model reach the kernels, and nothing else changes."""

import copy
import functools
import io
import logging
import threading

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.functional import interpolate as resize
from torch.utils.checkpoint import checkpoint

from anydml.torch import convert, revert
from tests.support.training import kernel_calls, results_of

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


class Direct(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 2, 1)

    def forward(self, x):
        return self.conv(F.interpolate(x, scale_factor=2, mode="bilinear"))


class Inherited(Direct):
    def forward(self, x):
        return super().forward(x) + 1


class Imported(nn.Module):
    def forward(self, x):
        return resize(input=x, size=(5, 7))


class Spelt(nn.Module):
    @torch.enable_grad()
    def forward(self, x):
        return sum([torch.nn.functional.upsample_bilinear(part, size=9) for part in (x,)])


def to_size_of(x, other):
    return F.interpolate(x, other.shape[2:], mode="bilinear", align_corners=True)


class Helped(nn.Module):
    def forward(self, x):
        return x + to_size_of(x[..., :2], x)


class Stored(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = functools.partial(F.interpolate, scale_factor=3)

    def forward(self, x):
        return self.up(x)


class Calling(nn.Module):
    def forward(self, x, callback):
        callback()
        return F.interpolate(x, scale_factor=2)


@pytest.fixture
def x():
    return torch.randn(2, 2, 3, 4)


def reaches_the_kernels(model, *inputs):
    with kernel_calls() as calls:
        model(*inputs)
    return "interpolate" in calls


@pytest.mark.parametrize("kind", [Direct, Inherited, Imported, Spelt, Helped, Stored])
def test_each_way_of_calling(kind, native_device, x):
    stock, x = kind().to(native_device), x.to(native_device)
    ours = convert(nn.Sequential(copy.deepcopy(stock)))
    with kernel_calls() as calls, torch.backends.cudnn.flags(enabled=False):
        torch.testing.assert_close(*(results_of(m, [x], m.parameters()) for m in (ours, stock)))
    assert calls == ["interpolate", "interpolate_backward"]
    assert type(ours) is nn.Sequential and type(ours[0]) == kind and repr(ours[0]) == repr(stock)  # noqa: E721


def test_other_threads_and_later_calls_are_left_alone(x):
    others = []

    def in_a_thread():
        thread = threading.Thread(
            target=lambda: others.append(Direct()(x.requires_grad_()).grad_fn.next_functions[0][0])
        )
        thread.start()
        thread.join()

    def interrupt():
        raise KeyboardInterrupt

    model = convert(Calling())
    assert reaches_the_kernels(model, x, in_a_thread) and others[0].name() == "UpsampleBilinear2DBackward0"
    with pytest.raises(KeyboardInterrupt):
        model(x, interrupt)
    assert not reaches_the_kernels(Calling(), x, lambda: None) and not torch.overrides.has_torch_function((x,))


def test_copies_and_files_keep_the_scope_and_use_their_own_parameters(x):
    model = convert(Direct())
    expected = model(x)
    torch.save(model, file := io.BytesIO())
    replica = model._replicate_for_data_parallel()
    copies = (
        copy.deepcopy(model),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
        copy.copy(model),
        replica,
    )
    model._modules = {"conv": nn.Identity()}
    for other in copies:
        assert reaches_the_kernels(other, x) and torch.equal(other(x), expected)


def test_revert_and_only(x):
    assert type(revert(convert(Direct()))) is Direct
    assert type(convert(Direct(), only=[nn.GRU])) is Direct
    assert reaches_the_kernels(convert(Direct(), only=[nn.Upsample]), x)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing(x, is_reentrant):
    stock = Direct()
    ours = convert(copy.deepcopy(stock))
    checkpoint(ours, x.requires_grad_(), use_reentrant=is_reentrant).square().sum().backward()
    stock(x).square().sum().backward()
    torch.testing.assert_close(ours.conv.weight.grad, stock.conv.weight.grad)


@pytest.mark.parametrize("part", ["the model", "in place", "a child"])
def test_torch_compile(x, part):
    torch.compiler.reset()
    stock = Inherited()
    ours = convert(copy.deepcopy(stock))
    if part == "the model":
        ours = torch.compile(ours, backend="aot_eager", fullgraph=True)
    elif part == "in place":
        ours.compile(backend="aot_eager", fullgraph=True)
    else:
        ours.conv = torch.compile(ours.conv, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(*(results_of(m, [x], m.parameters()) for m in (ours, stock)))


def test_attention_keeps_its_fast_path(x):
    class Attending(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(8, 2, batch_first=True)

        def forward(self, x):
            return self.layer(F.interpolate(x, scale_factor=2).flatten(1, 2))

    with torch.no_grad(), torch.profiler.profile() as profile:
        convert(Attending()).eval()(x)
    assert "aten::_transformer_encoder_layer_fwd" in {event.name for event in profile.events()}


def test_a_class_that_keeps_track_of_its_subclasses_is_left(caplog):
    class Registered(Direct):
        def __init_subclass__(cls):
            raise AssertionError

    with caplog.at_level(logging.INFO, "anydml.torch"):
        assert type(convert(Registered())) is Registered
    assert "keeps track of its subclasses" in caplog.text


def test_a_long_chain_of_helpers_is_followed_and_the_stock_class_is_not_touched():
    helper = to_size_of
    for _ in range(3000):
        helper = (lambda inner: lambda *arguments: inner(*arguments))(helper)
    model = Stored()
    model.up = helper
    before = dict(vars(Stored))
    assert type(convert(model)) is not Stored and dict(vars(Stored)) == before
