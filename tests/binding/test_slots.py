"""Which arrays a compiled operator takes, what it does with them, and what it refuses."""

import gc
import weakref

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

import anydml as dml
from anydml import TensorDesc, ops
from anydml.schema.fields import Kind
from tests.support.examples import (
    COLUMNS,
    DOUBLED,
    PACKED,
    PADDED,
    aligned,
    arrays_for,
    counting,
    doubling,
    example,
    refused,
)


@pytest.fixture(params=["call", "bind"])
def dispatch(request):
    """Runs an operator on tensors by either route."""
    return (lambda op, **tensors: op(**tensors)) if request.param == "call" else lambda op, **t: op.bind(**t)()


@pytest.fixture
def strict_device(device):
    return dml.Device(device.name, strict=True)


def test_an_output_is_allocated_with_the_strides_of_its_description(device):
    for target in PACKED, PADDED, COLUMNS:
        (y,) = doubling(device, target=target)(InputTensor=counting(2, 3)).values()
        assert (y.tolist(), y.dtype) == (DOUBLED, np.float32)
        assert y.strides == tuple(4 * stride for stride in target.Strides or (3, 1))


def test_an_output_that_is_passed_is_returned_and_none_means_allocate(device):
    op, y = doubling(device), np.zeros(6, np.float32)
    assert op({"InputTensor": counting(2, 3)}, OutputTensor=y)["OutputTensor"] is y
    assert op(InputTensor=counting(2, 3), OutputTensor=None)["OutputTensor"].tolist() == DOUBLED


@pytest.mark.parametrize("wrap", [np.asarray, bytes, bytearray, memoryview, torch.from_numpy])
@pytest.mark.parametrize("length", [7, 50])
def test_a_flat_buffer_is_read_through_the_strides(device, dispatch, wrap, length):
    y = np.zeros((2, 3), np.float32)
    dispatch(doubling(device, PADDED), InputTensor=wrap(counting(length)), OutputTensor=y)
    assert y.tolist() == [[0, 2, 4], [8, 10, 12]]


def test_a_flat_buffer_is_written_through_the_strides_and_its_gaps_are_left(device, dispatch):
    memory = bytearray(np.full(9, -1, np.float32))
    dispatch(doubling(device, target=PADDED), InputTensor=counting(2, 3), OutputTensor=memory)
    assert np.frombuffer(memory, np.float32).tolist() == [0, 2, 4, -1, 6, 8, 10, -1, -1]


def test_leading_ones_and_the_strides_of_unit_axes_do_not_matter(device, dispatch):
    op = doubling(device, TensorDesc("float32", (1, 2, 1, 3), (99, 3, 0, 1)), TensorDesc("float32", (1, 2, 1, 3)))
    y = np.zeros((1, 1, 1, 2, 1, 3), np.float32)
    dispatch(op, InputTensor=as_strided(counting(6), (2, 1, 3), (12, -40, 4)), OutputTensor=y)
    assert y.reshape(2, 3).tolist() == DOUBLED


OTHER_LAYOUTS = {
    "columns": lambda: np.zeros((2, 3), np.float32, order="F"),
    "a slice": lambda: np.zeros((2, 8), np.float32)[:, 1:7:2],
    "reversed": lambda: np.zeros((2, 3), np.float32)[::-1, ::-1],
    "a record's field": lambda: np.zeros((2, 3), "u1,f4")["f1"],
}


@pytest.mark.parametrize("layout", OTHER_LAYOUTS)
def test_a_call_copies_another_layout_and_bind_refuses_it(device, layout):
    op, x, y = doubling(device), OTHER_LAYOUTS[layout](), OTHER_LAYOUTS[layout]()
    x[...] = counting(2, 3)
    with refused("InputTensor", "never copies", expected=(3, 1)):
        op.bind(InputTensor=x, OutputTensor=counting(2, 3))
    with refused("OutputTensor", "never copies"):
        op.bind(InputTensor=counting(2, 3), OutputTensor=y)
    op(InputTensor=x, OutputTensor=y)
    assert y.tolist() == DOUBLED
    op(InputTensor=x, OutputTensor=x)
    assert x.tolist() == DOUBLED


@pytest.mark.parametrize("strides", [(0, 1), (0, 10)])
def test_a_broadcast_tensor_takes_only_an_array_that_repeats(device, strides):
    op = doubling(device, TensorDesc("float32", (2, 3), strides))
    assert op(InputTensor=np.tile(counting(3), (2, 1)))["OutputTensor"].tolist() == [[0, 2, 4]] * 2
    with refused("InputTensor", "broadcast"):
        op(InputTensor=counting(2, 3))


@pytest.mark.parametrize(
    ("value", "attributes"),
    [
        (np.zeros((2, 3)), {"actual": "FLOAT64", "expected": "FLOAT32"}),
        (np.zeros(24, np.uint8), {"actual": "UINT8", "expected": "FLOAT32"}),
        (np.zeros(6, ">f4"), {"actual": ">f4"}),
        (np.zeros(6, object), {"actual": "object"}),
        (counting(3, 2), {"actual": (3, 2), "expected": (2, 3)}),
        (counting(2, 3, 1), {"actual": (2, 3, 1)}),
        (counting(12)[::2], {"actual": (6,)}),
        (counting(1).reshape(()), {"actual": ()}),
        (counting(5), {"actual": 20, "expected": "at least 24"}),
        (counting(0), {"actual": 0}),
        (bytearray(23), {"actual": 23, "expected": "at least 24"}),
        (memoryview(bytearray(48))[::2], {}),
        (memoryview(np.zeros(6, object)), {}),
        ([[0.0] * 3] * 2, {"actual": "list"}),
        (1.5, {"actual": "float"}),
        ("x" * 24, {"actual": "str"}),
        (PACKED, {"actual": "TensorDesc"}),
        (torch.zeros(2, 3, requires_grad=True), {}),
        (torch.zeros(2, 3, device="meta"), {}),
        (torch.zeros(2, 3).to_sparse(), {}),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("name", ["InputTensor", "OutputTensor"])
def test_a_wrong_array(device, dispatch, name, value, attributes):
    tensors = {"InputTensor": counting(2, 3), "OutputTensor": counting(2, 3)}
    with refused(name, operator="ACTIVATION_LINEAR", **attributes):
        dispatch(doubling(device), **{**tensors, name: value})
    assert np.array_equal(tensors["OutputTensor"], counting(2, 3))


@pytest.mark.parametrize("y", [bytes(24), memoryview(bytes(24)), np.frombuffer(bytes(24), np.float32)], ids=type)
def test_a_read_only_output(device, dispatch, y):
    with refused("OutputTensor", actual="read-only memory"):
        dispatch(doubling(device), InputTensor=counting(2, 3), OutputTensor=y)


def test_an_output_array_that_overlaps_itself(device, dispatch):
    y = torch.zeros(3).expand(2, 3)
    with refused("OutputTensor"):
        dispatch(doubling(device), InputTensor=counting(2, 3), OutputTensor=y)
    assert not y.any()


def test_a_small_buffer_for_a_vast_tensor(device, dispatch):
    vast = TensorDesc("float32", (2, 3), (2**45, 1))
    with refused("InputTensor", actual=24, expected=f"at least {4 * (2**45 + 3)}"):
        dispatch(doubling(device, vast), InputTensor=counting(6), OutputTensor=counting(6))


def test_missing_unknown_and_repeated_bindings(device, dispatch):
    op, x, y = doubling(device), counting(2, 3), counting(2, 3)
    for tensors in {}, {"InputTensor": None}:
        with refused("InputTensor", actual="not bound", operator="ACTIVATION_LINEAR"):
            dispatch(op, **tensors, OutputTensor=y)
    with refused("input", expected="one of InputTensor, OutputTensor"):
        dispatch(op, input=x, OutputTensor=y)
    with refused("OutputTensor", actual="not bound"):
        op.bind(InputTensor=x)
    with refused("InputTensor", actual="twice"):
        op({"InputTensor": x}, InputTensor=x)
    with refused("The positional argument", "InputTensor"):
        op(x)


def test_in_place_needs_the_very_same_range(device, dispatch):
    memory = counting(12)
    with refused("OutputTensor", "same start", actual="InputTensor"):
        dispatch(doubling(device), InputTensor=memory, OutputTensor=memory[5:])
    with refused("OutputTensor", "same strides"):
        dispatch(doubling(device, target=COLUMNS), InputTensor=memory, OutputTensor=memory)
    dispatch(doubling(device), InputTensor=memory, OutputTensor=memory[6:])
    dispatch(doubling(device), InputTensor=memory[6:].reshape(2, 3), OutputTensor=memoryview(memory[6:]))
    assert memory.tolist() == [0, 1, 2, 3, 4, 5, 0, 4, 8, 12, 16, 20]


def test_tensors_may_interleave_unless_strict(device, strict_device, dispatch):
    alternate, memory = TensorDesc("float32", (2, 3), (16, 1)), aligned(24)
    memory[:] = counting(24)
    with refused("OutputTensor", "overlaps"):
        dispatch(doubling(strict_device, alternate, alternate), InputTensor=memory, OutputTensor=memory[4:])
    dispatch(doubling(device, alternate, alternate), InputTensor=memory, OutputTensor=memory[4:])
    assert memory[[4, 5, 6, 7, 20, 21, 22]].tolist() == [0, 2, 4, 7, 32, 34, 36]


@pytest.mark.parametrize(
    ("output", "other", "reason"),
    [
        ("OutputGradientTensor", "InputGradientTensor", "cannot write"),
        ("OutputScaleGradientTensor", "ScaleTensor", "cannot write"),
        ("OutputScaleGradientTensor", "OutputBiasGradientTensor", "Two outputs"),
    ],
)
def test_other_overlaps_are_refused_and_nothing_is_written(device, dispatch, output, other, reason):
    desc = example(ops.BatchNormalizationGrad)
    tensors = arrays_for(desc, None)
    with refused(output, reason, actual=other):
        dispatch(device.compile(desc), **{**tensors, output: tensors[other]})
    np.testing.assert_equal(tensors, arrays_for(desc, None))


def test_inputs_may_overlap(device):
    desc = example(ops.BatchNormalizationGrad)
    op, inputs = device.compile(desc), arrays_for(desc)
    x = inputs.pop("InputGradientTensor")
    shared = op(inputs | {"InputTensor": x}, InputGradientTensor=x)
    np.testing.assert_equal(shared, op(inputs | {"InputTensor": x}, InputGradientTensor=x.copy()))


def test_a_state_updated_in_place_is_refused_when_strict(strict_device):
    desc = example(ops.Gru)
    tensors = {name: aligned(array.shape, array.dtype) for name, array in arrays_for(desc, None).items()}
    with refused("OutputSingleTensor", actual="HiddenInitTensor"):
        strict_device.compile(desc).bind(tensors | {"OutputSingleTensor": tensors["HiddenInitTensor"]})


def test_strict_buffers_are_aligned_and_cover_the_total_size(strict_device, dispatch):
    source = TensorDesc("float32", (2, 3), TotalTensorSizeInBytes=32, GuaranteedBaseOffsetAlignment=64)
    op = doubling(strict_device, source)
    dispatch(op, InputTensor=aligned(8), OutputTensor=aligned(6, past=16))
    with refused("InputTensor", actual=28, expected="at least 32"):
        dispatch(op, InputTensor=aligned(7), OutputTensor=aligned(6))
    with refused("InputTensor", expected="a multiple of 64"):
        dispatch(op, InputTensor=aligned(8, past=32), OutputTensor=aligned(6))
    with refused("OutputTensor", expected="a multiple of 16"):
        dispatch(op, InputTensor=aligned(8), OutputTensor=aligned(6, past=4))


def test_a_bound_operator_sees_changes_and_keeps_its_arrays_alive(device):
    x, y = np.zeros((2, 3), np.float32), np.zeros((2, 3), np.float32)
    run = doubling(device).bind(InputTensor=x, OutputTensor=y)
    assert not y.any()
    x[...], alive = counting(2, 3), weakref.ref(x)
    del x
    gc.collect()
    assert run() is None
    assert (alive() is not None, y.tolist()) == (True, DOUBLED)
    del run
    gc.collect()
    assert alive() is None


def test_a_bound_bytearray_cannot_be_resized(device):
    memory = bytearray(counting(6))
    run = doubling(device).bind(InputTensor=memory, OutputTensor=memory)
    with pytest.raises(BufferError):
        memory.clear()
    run()
    assert memory == (2 * counting(6)).tobytes()


def test_constants_are_copied_once_and_belong_to_their_operator(device):
    desc = example(ops.Gru)
    inputs = arrays_for(desc)
    inputs["WeightTensor"] -= 1.5
    expected = device.compile(desc)(inputs)
    constants = {name: inputs.pop(name) for name in ("WeightTensor", "RecurrenceTensor", "HiddenInitTensor")}
    op = device.compile(desc, constants=constants)
    for values in constants.values():
        values[...] = 0
    other = device.compile(desc, constants=constants)
    for name, values in op(inputs).items():
        np.testing.assert_allclose(values, expected[name], rtol=0, atol=4e-6)
        assert not np.allclose(values, other(inputs)[name])
    with refused("WeightTensor", "constant"):
        op(inputs, WeightTensor=constants["WeightTensor"])


def test_wrong_constants(device):
    for name in "OutputTensor", "Input":
        with refused(name, operator="ACTIVATION_LINEAR", expected="one of InputTensor"):
            doubling(device, constants={name: counting(2, 3)})
    for value in counting(5), np.zeros((2, 3)), None:
        with refused("InputTensor", operator="ACTIVATION_LINEAR"):
            doubling(device, constants={"InputTensor": value})
    with refused("constants"):
        doubling(device, constants=[counting(2, 3)])


def test_owned_inputs_are_constants(device, strict_device):
    owned, constants = TensorDesc("float32", (2, 3), Flags="owned_by_dml"), {"InputTensor": counting(2, 3)}
    for either in device, strict_device:
        assert doubling(either, owned, constants=constants)()["OutputTensor"].tolist() == DOUBLED
        with refused("InputTensor", "OWNED_BY_DML"):
            doubling(either, owned)
    with refused("InputTensor.Flags", actual="NONE"):
        doubling(strict_device, constants=constants)


def test_torch_tensors_give_torch_tensors_in_the_order_of_the_fields(device):
    desc = example(ops.BatchNormalizationGrad)
    op, inputs = device.compile(desc), arrays_for(desc)
    outputs = op({name: torch.from_numpy(values) for name, values in inputs.items()})
    assert list(outputs) == list(desc.tensors(Kind.OUTPUT))
    assert all(torch.equal(outputs[name], torch.from_numpy(values)) for name, values in op(inputs).items())
