"""Fields that are arrays of tensors, operators without inputs, and outputs that are left out."""

import itertools
import pickle

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import TensorDesc, ops
from anydml.binding.overlap import OverlapRules
from tests.support.examples import aligned, counting, noise, refused

ROW = TensorDesc("float32", (1, 4))
A, B, C = counting(3, 1, 4)


def joining(count=3):
    return ops.Join(InputTensors=[ROW] * count, OutputTensor=TensorDesc("float32", (count, 4)), Axis=0)


def splitting(count=3):
    return ops.Split(InputTensor=TensorDesc("float32", (count, 4)), OutputTensors=[ROW] * count, Axis=0)


def test_inputs_come_as_a_list_or_by_name(device):
    op, expected = device.compile(joining()), counting(3, 4).tolist()
    assert op(InputTensors=[A, B, C])["OutputTensor"].tolist() == expected
    assert op({"InputTensors[1]": B}, InputTensors=(A, None, C))["OutputTensor"].tolist() == expected
    op.bind(InputTensors=[A, B, C], OutputTensor=(out := np.zeros((3, 4), "f")))()
    assert out.tolist() == expected
    assert repr(op) == "<compiled JOIN(InputTensors, OutputTensor)>"


@pytest.mark.parametrize("constants", [{"InputTensors": [None, B, None]}, {"InputTensors[1]": B}], ids=["list", "name"])
def test_some_of_a_list_may_be_constant(device, constants):
    op = device.compile(joining(), constants=constants)
    for either in op, pickle.loads(pickle.dumps(op)):
        assert either(InputTensors=[A, None, C])["OutputTensor"].tolist() == counting(3, 4).tolist()
    with refused("InputTensors[1]", "given as a constant"):
        op(InputTensors=[A, B, C])


def test_outputs_return_as_a_list(device):
    second = np.zeros((1, 4), "f")
    ((name, parts),) = device.compile(splitting())(
        InputTensor=counting(3, 4), OutputTensors=[None, second, None]
    ).items()
    assert name == "OutputTensors" and parts[1] is second
    assert np.concatenate(parts).tolist() == counting(3, 4).tolist()


@pytest.mark.parametrize(
    ("tensors", "field", "message"),
    [
        ({"InputTensors": counting(3, 1, 4)}, "InputTensors", "a list of arrays"),
        ({"InputTensors": [A, B]}, "InputTensors", "length 2; expected 3"),
        ({"InputTensors": [A, None, C]}, "InputTensors[1]", "not bound"),
        ({"InputTensors": [A, B, C.astype("f2")]}, "InputTensors[2]", "FLOAT16"),
        ({"InputTensors": [A, B, C], "InputTensors[0]": A}, "InputTensors[0]", "twice"),
        ({"InputTensors": [A, B, C], "InputTensors[3]": A}, "InputTensors[3]", "no tensor to bind"),
    ],
)
def test_a_wrong_list(tensors, field, message):
    with refused(field, message, operator="JOIN"):
        dml.Device("reference").compile(joining())(tensors)


def test_functions_take_and_give_lists():
    for parts in [A, B], (A, B), [B, C, A], [A]:
        assert dml.join(parts, axis=0).tolist() == np.concatenate(parts).tolist()
    for wrong in A, None:
        with refused("InputTensors", "a list of arrays"):
            dml.join(wrong, axis=0)
    with refused("InputTensors[1]"):
        dml.join([A, None], axis=0)
    with pytest.raises(dml.ValidationError):
        dml.join([], axis=0)

    x, out = torch.arange(6.0), torch.zeros(3)
    first, second = dml.split(x, sections=2, axis=0, out=[None, out])
    assert second is out and torch.equal(torch.cat([first, second]), x)
    with refused("out", actual=1, expected=2):
        dml.split(x, sections=2, axis=0, out=[out])


def test_a_function_without_inputs_gives_the_kind_of_out():
    assert dml.fill_value_constant(sizes=(2,), data_type=np.int16, value=7).tolist() == [7, 7]
    out = torch.zeros(2, dtype=torch.int16)
    assert dml.fill_value_constant(sizes=(2,), data_type="int16", value=7, out=out) is out
    assert out.tolist() == [7, 7]
    with refused("OutputTensor", actual="INT16", expected="INT32"):
        dml.fill_value_constant(sizes=(2,), data_type="int32", value=7, out=out)


def test_an_output_that_is_not_asked_for_is_none():
    x = counting(1, 1, 2, 2)
    for _ in range(2):
        values, indices = dml.max_pooling1(x, window_size=2)
        assert (values.item(), indices) == (3, None)
    with refused("OutputIndicesTensor", "do not ask for"):
        dml.max_pooling1(x, window_size=2, out=(None, np.zeros((1, 1, 1, 1), np.uint32)))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_many_outputs_are_not_compared_pair_by_pair(monkeypatch, axis):
    x = noise(*np.roll((200, 2, 3), axis))
    parts = np.split(out := np.zeros_like(x), 200, axis)
    tensors = [TensorDesc("float32", part.shape) for part in parts]
    op = dml.Device("reference").compile(
        ops.Split(InputTensor=TensorDesc("float32", x.shape), OutputTensors=tensors, Axis=axis)
    )
    monkeypatch.setattr(OverlapRules, "_meet", None)
    op(InputTensor=x, OutputTensors=parts)
    assert np.array_equal(out, x)


def test_overlap_among_many_outputs_is_what_numpy_finds(rng):
    rules, memory, seen = OverlapRules(splitting(10), strict=False), aligned((12, 10, 8)), set()
    for _ in range(300):
        views = []
        for _ in range(11):
            starts, steps = rng.integers(memory.shape), rng.choice([-2, -1, 1, 2, 3], 3)
            view = memory[tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))]
            views.append(view[tuple(map(slice, rng.integers(1, 4, 3)))].transpose(rng.permutation(3)))
        arrays = dict(zip(rules.desc.tensors(), views, strict=True))
        overlap = any(np.shares_memory(*pair) for pair in itertools.combinations(views, 2))
        try:
            rules.check(arrays, {name: arrays[name] for name in arrays if name != "InputTensor"})
        except dml.ValidationError:
            assert overlap
        else:
            assert not overlap
        seen.add(overlap)
    assert seen == {False, True}
