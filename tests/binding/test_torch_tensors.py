"""A binding follows PyTorch tensors as they move, and keeps autograd informed."""

import gc
import types
import weakref
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch.autograd import forward_ad

import anydml as dml
from tests.support.examples import DOUBLED, counting, doubling, refused


@pytest.fixture(params=["cpu", "reference", "host tensors on the GPU", "cuda"])
def bound(request):
    """x, y and a binding that doubles the one into the other."""
    device = dml.Device(request.param) if request.param in ("cpu", "reference") else request.getfixturevalue("cuda")
    place = "cuda" if request.param == "cuda" else "cpu"
    x, y = torch.tensor(counting(2, 3), device=place), torch.zeros(2, 3, device=place)
    return types.SimpleNamespace(x=x, y=y, run=doubling(device).bind(InputTensor=x, OutputTensor=y))


def send(tensor):
    if tensor.is_cuda:
        pytest.skip("a GPU's tensor is sent without being moved")
    ForkingPickler.loads(ForkingPickler.dumps(tensor))


def free_and_restore(tensor):
    """As sharded training does with its parameters."""
    storage = tensor.untyped_storage()
    storage.resize_(0)
    tensor.in_its_old_place = tensor.new_empty(6)
    storage.resize_(24)


MOVES = {
    "share_memory_": torch.Tensor.share_memory_,
    "data": lambda t: setattr(t, "data", t.clone()),
    "resize_": lambda t: t.resize_(1 << 16).resize_(2, 3),
    "set_": lambda t: t.set_(t.new_zeros(9)[3:].view(2, 3)),
    "sent to a process": send,
    "freed and restored": free_and_restore,
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("name", ["x", "y"])
def test_a_tensor_that_moves_is_followed(bound, name, move):
    bound.run()
    MOVES[move](getattr(bound, name))
    for factor in 3, 5:
        bound.x.copy_(torch.from_numpy(factor * counting(2, 3)))
        bound.run()
        assert (bound.y / factor).tolist() == DOUBLED


def test_memory_that_a_tensor_has_left_is_not_written(bound):
    old = bound.y.detach()
    bound.y.data = torch.zeros_like(old)
    bound.run()
    assert bound.y.tolist() == DOUBLED and not old.any()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda t: t.resize_(5), "reach the last element"),
        (torch.Tensor.t_, "shape"),
        (lambda t: t.as_strided_((2, 3), (1, 2)), "strides"),
        (lambda t: setattr(t, "data", t.view(torch.int32)), "INT32"),
        (lambda t: t.untyped_storage().resize_(0), "freed or shrunk"),
        (lambda t: t.untyped_storage().resize_(20), "freed or shrunk"),
        (torch.Tensor.requires_grad_, "detach"),
    ],
)
@pytest.mark.parametrize(("name", "field"), [("x", "InputTensor"), ("y", "OutputTensor")])
def test_a_tensor_that_no_longer_fits_is_refused_until_it_does(bound, name, field, change, reason):
    tensor = getattr(bound, name)
    original = tensor.clone()
    change(tensor)
    for _ in range(2):
        with refused(field, reason, operator="ACTIVATION_LINEAR"):
            bound.run()
    tensor.requires_grad_(False).data = original
    bound.run()
    assert bound.y.tolist() == DOUBLED


def test_a_tensor_that_moves_onto_another_is_refused(bound):
    memory = bound.x.new_zeros(8)
    bound.x.data, bound.y.data = memory[:6], memory[2:]
    with refused("OutputTensor", actual="InputTensor"):
        bound.run()


def test_a_tangent_that_comes_later_is_refused(bound):
    with forward_ad.dual_level():
        bound.run()
        bound.x.copy_(forward_ad.make_dual(bound.x.clone(), torch.ones_like(bound.x)))
        with refused("InputTensor", "tangent"):
            bound.run()


def test_autograd_learns_of_each_dispatch(bound):
    w = torch.ones_like(bound.x, requires_grad=True)
    for _ in range(2):
        of_input, of_output = (w * bound.x).sum(), (w * bound.y).sum()
        bound.run()
        assert torch.equal(torch.autograd.grad(of_input, w)[0], bound.x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            of_output.backward()


def test_tensors_of_inference_mode(device):
    with torch.inference_mode():
        x, y = torch.tensor(counting(2, 3)), torch.zeros(2, 3)
    doubling(device).bind(InputTensor=x, OutputTensor=y)()
    assert y.tolist() == DOUBLED


def test_tensors_live_as_long_as_their_binding(device):
    x = torch.ones(6)
    run, alive = doubling(device).bind(InputTensor=x, OutputTensor=counting(6)), weakref.ref(x)
    del x
    gc.collect()
    assert alive() is not None
    del run
    assert alive() is None


def test_a_binding_of_numpy_arrays_is_one_native_call():
    run = doubling(dml.Device("cpu")).bind(InputTensor=counting(6), OutputTensor=counting(6))
    assert isinstance(run, types.BuiltinFunctionType)
