"""The inputs and the errors with which PyTorch tests its own modules, run on anydml's."""

import copy
import pickle

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import anydml.torch

NAMES = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "LeakyReLU", "GRU", "LSTM", "RNN", "GRUCell", "LSTMCell"]
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def module_infos():
    """Importing PyTorch's test library freezes the flags of torch.backends, which other tests set."""
    from torch.testing._internal.common_modules import module_db

    torch.backends.__dict__["__allow_nonbracketed_mutation_flag"] = True
    return {info.module_cls: info for info in module_db}


def samples(info, function, device, is_training):
    return function(info, device=device, dtype=torch.float64, requires_grad=True, training=is_training)


def results(module, call):
    """The outputs, the gradients of the inputs and the parameters, and the buffers."""
    inputs = tree_map_only(torch.Tensor, lambda t: t.detach().requires_grad_(t.is_floating_point()), call.args)
    copies = tree_map_only(torch.Tensor, torch.clone, inputs)  # for a module that works in place
    outputs = [y for y in tree_leaves(module(*copies, **call.kwargs)) if y is not None and y.is_floating_point()]
    leaves = [x for x in (*tree_leaves(inputs), *module.parameters()) if x is not None and x.requires_grad]
    return outputs, torch.autograd.grad(sum(y.sin().sum() for y in outputs), leaves), list(module.buffers())


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_inputs(module_infos, name, native_device):
    info = module_infos[getattr(torch.nn, name)]
    for is_training in (True, False) if name.startswith("Batch") else (True,):
        for sample in samples(info, info.module_inputs_func, native_device, is_training):
            make = sample.constructor_input
            stock, ours = (
                kind(*make.args, **make.kwargs).to(native_device, torch.float64).train(is_training)
                for kind in (info.module_cls, getattr(anydml.torch, name))
            )
            ours.load_state_dict(stock.state_dict())
            ours = pickle.loads(pickle.dumps(copy.deepcopy(ours)))
            assert repr(ours) == repr(stock)
            torch.testing.assert_close(results(ours, sample.forward_input), results(stock, sample.forward_input))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "LeakyReLU"])
def test_the_errors(module_infos, name):
    info = module_infos[getattr(torch.nn, name)]
    for sample in samples(info, info.module_error_inputs_func, "cpu", True):
        make, call = sample.module_error_input.constructor_input, sample.module_error_input.forward_input
        with pytest.raises(sample.error_type, match=sample.error_regex):
            getattr(anydml.torch, name)(*make.args, **make.kwargs).double()(*call.args, **call.kwargs)
