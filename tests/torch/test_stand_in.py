"""Code that looks for a stock module, such as quantisation and fusing, finds a converted one."""

import abc
import copy

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.ao.quantization.backend_config import get_onednn_backend_config
from torch.ao.quantization.quantize_jit import fuse_conv_bn_jit
from torch.fx.experimental.optimization import fuse

import anydml.torch
from anydml import ops
from anydml.torch import GRU, convert
from tests.support.torch_modules import randomized

pytestmark = pytest.mark.filterwarnings("ignore")
NAMES = [name for name in anydml.torch.__all__ if name[0].isupper()]


@pytest.mark.parametrize("name", NAMES)
def test_a_class_equals_the_one_that_it_stands_in_for(name):
    ours, stock = getattr(anydml.torch, name), getattr(nn, name)
    assert issubclass(ours, stock) and not issubclass(stock, ours)
    assert ours == stock and stock == ours and {stock: 1}[ours] and ours != nn.Linear
    assert repr(ours) == f"<class 'anydml.torch.{name}'>"


def test_a_subclass_is_a_class_of_its_own_and_may_be_abstract():
    class Own(anydml.torch.LeakyReLU, abc.ABC):
        pass

    assert Own != nn.LeakyReLU and Own.__module__ == Own().__module__ == __name__


def images(*more):
    stubs = quantization.QuantStub(), quantization.DeQuantStub()
    return nn.Sequential(stubs[0], nn.Conv2d(2, 2, 1), randomized(nn.BatchNorm2d(2)), *more, stubs[1])


def statically(model, x):
    model.qconfig = quantization.get_default_qconfig(torch.backends.quantized.engine)
    model = quantization.prepare(model.eval())
    model(x)
    return quantization.convert(model)


def aware_in_training(model, x):
    model = quantization.fuse_modules_qat(model, ["1", "2"])
    model.qconfig = quantization.get_default_qat_qconfig(torch.backends.quantized.engine)
    model = quantization.prepare_qat(model)
    model(x)
    return quantization.convert(model.eval())


def by_fx(model, x):
    mapping = quantization.get_default_qconfig_mapping(torch.backends.quantized.engine)
    model = quantize_fx.prepare_fx(model.eval(), mapping, (x,))
    model(x)
    return quantize_fx.convert_fx(model)


TOOLS = {
    "static": statically,
    "in training": aware_in_training,
    "fx": by_fx,
    "fuse_modules": lambda model, x: quantization.fuse_modules(model.eval(), ["1", "2"]),
    "fx fuse": lambda model, x: fuse(model.eval()),
    "sync": lambda model, x: nn.SyncBatchNorm.convert_sync_batchnorm(model).eval(),
}


def classes_of(model):
    return [type(module) for module in model.modules() if module is not model]


@pytest.mark.parametrize("tool", TOOLS)
def test_it_becomes_what_the_stock_model_does(tool):
    stock, x = images(nn.LeakyReLU(0.2), nn.Upsample(scale_factor=2)), torch.randn(2, 2, 3, 3)
    ours, theirs = (TOOLS[tool](model, x) for model in (convert(copy.deepcopy(stock)), stock))
    assert classes_of(ours) == classes_of(theirs)
    torch.testing.assert_close(ours(x), theirs(x))


def test_a_linear_layer_fuses_with_a_leaky_relu():
    model = convert(nn.Sequential(nn.Linear(2, 2), nn.LeakyReLU())).eval()
    fused = quantize_fx.fuse_fx(model, backend_config=get_onednn_backend_config())
    assert torch.ao.nn.intrinsic.LinearLeakyReLU in classes_of(fused)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM, nn.GRUCell, nn.LSTMCell])
@pytest.mark.parametrize("names_it", [True, False])
def test_dynamic_quantisation(kind, names_it):
    stock, x = nn.Sequential(kind(4, 4)), torch.randn(3, 4) if "Cell" in kind.__name__ else torch.randn(3, 2, 4)
    models = convert(copy.deepcopy(stock)), stock
    ours, theirs = (quantization.quantize_dynamic(model, {kind} if names_it else None) for model in models)
    assert type(ours[0]) is getattr(torch.ao.nn.quantized.dynamic, kind.__name__)
    torch.testing.assert_close(ours(x), theirs(x))


def test_quantisation_leaves_a_gru_with_other_formulas():
    model = nn.Sequential(GRU(4, 4, activations=[ops.ActivationSigmoid(), ops.ActivationRelu()]))
    x = torch.randn(3, 2, 4)
    torch.testing.assert_close(quantization.quantize_dynamic(model, {nn.GRU})(x), model(x))
    mapping = quantization.QConfigMapping().set_object_type(nn.GRU, quantization.default_dynamic_qconfig)
    by_graph = quantize_fx.convert_fx(quantize_fx.prepare_fx(model.eval(), mapping, (x,)))
    torch.testing.assert_close(by_graph.get_submodule("0")(x), model(x))


@pytest.mark.skipif(not hasattr(torch.jit, "freeze"), reason="this PyTorch has no TorchScript")
def test_torchscript_folds_the_batch_norm():
    model = convert(nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)).eval())
    scripted = torch.jit.script(model)
    assert "batch_norm" not in str(torch.jit.freeze(scripted).graph)
    assert "batch_norm" not in str(fuse_conv_bn_jit(scripted).inlined_graph)


def test_the_compiler_still_runs_a_stock_gru_outside_its_graphs():
    ours, stock, x = GRU(2, 2), nn.GRU(2, 2), torch.ones(3, 1, 2)
    torch.compile(lambda x: ours(x), fullgraph=True, backend="eager")(x)
    with pytest.raises(torch._dynamo.exc.Unsupported, match="RNN, GRU, or LSTM"):
        torch.compile(lambda x: stock(x), fullgraph=True, backend="eager")(x)
