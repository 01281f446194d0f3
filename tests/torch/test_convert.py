import copy
import logging
import pickle

import pytest
import torch
from torch import nn

import anydml.torch
from anydml import ValidationError
from anydml.torch import convert, revert
from tests.support.torch_modules import Everything


class OwnBatchNorm(nn.BatchNorm2d):
    pass


def test_it_swaps_what_it_can_and_says_so(caplog):
    patched = nn.LeakyReLU()
    patched.forward = torch.tanh
    left = {"bicubic": nn.Upsample(4, mode="bicubic"), "own": OwnBatchNorm(3), "lazy": nn.LazyBatchNorm2d()}
    left |= {"sync": nn.SyncBatchNorm(3), "patched": patched}
    swapped = [nn.GRU(2, 3), nn.BatchNorm1d(2), nn.BatchNorm2d(2), nn.BatchNorm3d(2), nn.LeakyReLU(), nn.Upsample(4)]
    model = nn.ModuleDict({"inner": nn.Sequential(*swapped), "conv": nn.Conv2d(1, 1, 1), "nothing": None} | left)
    kinds = [getattr(anydml.torch, type(module).__name__) for module in swapped]
    with caplog.at_level(logging.INFO, "anydml.torch"):
        assert convert(model) is model
    assert [type(module) for module in model.inner] == kinds
    assert all(model[name] is module for name, module in left.items())
    assert caplog.messages[0] == "Swapped inner.0 (GRU)."
    assert caplog.messages[6] == "Left bicubic (Upsample): anydml has no bicubic mode."
    assert len(caplog.messages) == len(swapped) + len(left)


def test_the_state_is_shared_and_keeps_its_keys():
    model = nn.Sequential(nn.GRU(2, 3, 2, bidirectional=True), nn.BatchNorm1d(2).eval())
    model[0].bias_hh_l1.requires_grad_(False)
    before = model.state_dict(keep_vars=True)
    after = convert(model).state_dict(keep_vars=True)
    assert list(after) == list(before) and all(after[name] is before[name] for name in before)
    assert [module.training for module in model] == [True, False] and not model[0].bias_hh_l1.requires_grad


def test_the_root_is_replaced_and_the_original_still_works():
    stock, x = nn.GRU(2, 3), torch.randn(4, 2)
    ours = convert(stock)
    assert (type(stock), type(ours)) == (nn.GRU, anydml.torch.GRU) and ours.weight_hh_l0 is stock.weight_hh_l0
    torch.testing.assert_close(ours(x), stock(x))
    assert convert(ours) is ours


def test_a_module_that_is_used_twice_stays_one():
    shared = nn.BatchNorm1d(2)
    model = convert(nn.Sequential(shared, shared, nn.Sequential(shared)))
    assert model[0] is model[1] is model[2][0] is shared and type(shared) is anydml.torch.BatchNorm1d


def compiled_in_place(module):
    module.compile(backend="eager")
    return module


class Holder(nn.Module):
    """Calls its child by way of something else that holds it."""

    def __init__(self, child, hold):
        super().__init__()
        self.child, self.calls = child, [hold(child)]

    def forward(self, x):
        return self.calls[0](x)


HOLDERS = {
    "a list": lambda module: Holder(module, lambda module: module),
    "a bound method": lambda module: Holder(module, lambda module: module.forward),
    "another model": lambda module: Holder(module, nn.Sequential),
    "torch.compile": lambda module: nn.Sequential(torch.compile(module, backend="eager")),
    "torch.compile as the root": lambda module: torch.compile(module, backend="eager"),
    "its own compile": lambda module: nn.Sequential(compiled_in_place(module)),
    "its own compile as the root": compiled_in_place,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_eval_reaches_a_module_that_is_also_held_elsewhere(holder):
    torch.compiler.reset()
    x, stock = torch.randn(8, 4) + 5, nn.BatchNorm1d(4)
    model = HOLDERS[holder](nn.BatchNorm1d(4))
    model(x), stock(x)
    model = convert(model)
    for is_training in False, True, False:
        torch.testing.assert_close(model.train(is_training)(x), stock.train(is_training)(x))


@pytest.mark.parametrize("holder", ["a list", "a bound method"])
def test_eval_reaches_the_dropout_of_a_gru_that_is_held_elsewhere(holder):
    stock, x = nn.GRU(2, 3, 2, dropout=0.5), torch.randn(4, 5, 2)
    model = convert(HOLDERS[holder](copy.deepcopy(stock)))
    torch.testing.assert_close(model.eval()(x), stock.eval()(x))


def test_a_reference_from_before_still_changes_the_model():
    model = nn.Sequential(activation := nn.LeakyReLU(0.5))
    convert(model)
    activation.negative_slope = 0.25
    assert model(torch.tensor(-4.0)) == -1


def test_hooks_carry_over_and_can_still_be_removed():
    stock = nn.LeakyReLU(0.5)
    handle = stock.register_forward_hook(lambda module, inputs, output: output + 10)
    ours = convert(stock)
    assert ours(torch.tensor(-2.0)) == 9
    handle.remove()
    assert ours(torch.tensor(-2.0)) == -1


def test_a_loading_hook_gets_the_module_that_is_left():
    model = nn.Sequential(nn.BatchNorm1d(2))
    stock = nn.BatchNorm1d(2)
    seen = []
    model[0].register_load_state_dict_pre_hook(lambda module, *_: seen.append(module))
    stock.register_load_state_dict_pre_hook(lambda module, *_: seen.append(module))
    convert(model), convert(stock)
    twin = copy.deepcopy(model)
    for loader in model, twin, stock:
        loader.load_state_dict(loader.state_dict())
    assert seen == [model[0], twin[0], stock]


def test_only_a_module_is_taken():
    with pytest.raises(ValidationError, match="model is a OrderedDict"):
        convert(nn.GRU(2, 3).state_dict())


def test_only_the_listed_classes_are_swapped():
    model = convert(nn.Sequential(nn.GRU(2, 2), nn.LeakyReLU(), nn.UpsamplingNearest2d(4)), only=[nn.GRU, nn.Upsample])
    assert [type(module).__module__ for module in model] == ["anydml.torch", nn.LeakyReLU.__module__, "anydml.torch"]
    assert type(convert(nn.LeakyReLU(), only=nn.LeakyReLU)) is anydml.torch.LeakyReLU
    assert type(convert(nn.LeakyReLU(), only=[])) is nn.LeakyReLU


@pytest.mark.parametrize("only", [[nn.LeakyReLU, nn.Linear], "GRU", [nn.LeakyReLU()]], ids=str)
def test_a_class_that_cannot_be_swapped_is_refused_before_any_change(only):
    model = nn.Sequential(nn.LeakyReLU())
    with pytest.raises(ValidationError, match=r"only holds .*; expected classes among nn\.GRU"):
        convert(model, only=only)
    assert type(model[0]) is nn.LeakyReLU


def test_revert_leaves_no_trace():
    stock = nn.ModuleList([Everything(), nn.UpsamplingBilinear2d(4), nn.RNN(2, 2), nn.LSTMCell(2, 2)])
    model = convert(copy.deepcopy(stock))
    model[0](torch.randn(2, 3, 2, 2))
    parameters = list(model.parameters())
    assert revert(model) is model
    for mine, right in zip(model.modules(), stock.modules(), strict=True):
        assert type(mine) is type(right) and vars(mine).keys() == vars(right).keys()
    assert all(old is new for old, new in zip(parameters, model.parameters(), strict=True))
    assert b"anydml" not in pickle.dumps(model)


def test_revert_takes_a_module_that_was_made_directly_unless_pytorch_lacks_it(caplog):
    model = revert(nn.Sequential(anydml.torch.GRU(2, 2), anydml.torch.GRU(2, 2, linear_before_reset=False)))
    assert type(model[0]) is nn.GRU and type(model[1]) is anydml.torch.GRU
    assert caplog.messages == ["Left 1 (GRU): PyTorch has no such module."]
