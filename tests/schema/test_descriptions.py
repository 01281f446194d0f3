"""Descriptions, devices and errors as values: how they are made, compared, printed and pickled."""

import dataclasses
import pickle

import ml_dtypes
import numpy as np
import pytest

import anydml as dml
from anydml import TensorDesc, ops
from anydml.schema.operator import OPERATORS
from tests.support.examples import example, refused


@pytest.mark.parametrize(
    "spelling",
    ["float16", "FLOAT16", "DML_TENSOR_DATA_TYPE_FLOAT16", np.float16, np.dtype("f2"), dml.TensorDataType.FLOAT16, 2],
)
def test_spellings_of_a_type(spelling):
    assert TensorDesc(spelling, [2, 3]) == TensorDesc("float16", (2, 3))


def test_sizes_may_be_numpy_integers():
    tensor = TensorDesc(ml_dtypes.bfloat16, np.array([2, 3]), [np.uint8(1), np.int64(2)])
    assert repr(tensor) == "TensorDesc('bfloat16', (2, 3), Strides=(1, 2))"


@pytest.mark.parametrize(
    ("dtype", "sizes", "strides", "total"),
    [
        ("float32", (2, 3), None, 24),
        ("float16", (3,), None, 8),
        ("uint8", (2, 3), (5, 1), 8),
        ("float32", (7, 3), (0, 1), 12),
        ("float32", (1, 3), (1000, 1), 12),
        ("int4", (9,), None, 8),
    ],
)
def test_total_size_reaches_the_last_element_and_rounds_up_to_4(dtype, sizes, strides, total):
    assert TensorDesc(dtype, sizes, strides).TotalTensorSizeInBytes == total


@pytest.mark.parametrize(
    ("field", "changes"),
    [
        *[("DataType", {"DataType": bad}) for bad in ("float", "", None, 0, True, np.complex64, str, np.dtype(">f4"))],
        ("DataType", {"DataType": dml.InterpolationMode.LINEAR}),
        *[("Sizes", {"Sizes": bad}) for bad in (3, None, "23", {2, 3}, np.ones((2, 2), int), range(10**9))],
        ("Sizes", {"Sizes": [2**32 - 1] * 3000}),
        *[("Sizes[1]", {"Sizes": (2, bad)}) for bad in (-1, 3.0, "3", None, True, 2**64)],
        ("Strides", {"Strides": (1,)}),
        ("Strides[0]", {"Strides": (-3, 1)}),
        ("Flags", {"Flags": 2}),
        ("TotalTensorSizeInBytes", {"TotalTensorSizeInBytes": -4}),
        ("GuaranteedBaseOffsetAlignment", {"GuaranteedBaseOffsetAlignment": "16"}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_malformed_tensor(field, changes):
    with refused(field):
        TensorDesc(**{"DataType": "float32", "Sizes": (2, 3), **changes})


@pytest.mark.parametrize(
    ("kind", "name", "value", "field"),
    [
        *[
            (ops.ActivationElu, "Alpha", bad, "Alpha")
            for bad in ("0.1", None, True, 1j, [0.1], 1e39, np.timedelta64(1, "s"))
        ],
        (ops.ActivationElu, "InputTensor", np.zeros(3), "InputTensor"),
        (ops.Resample, "InterpolationMode", "cubic", "InterpolationMode"),
        (ops.Resample, "InterpolationMode", 2, "InterpolationMode"),
        (ops.Resample, "Scales", 2.0, "Scales"),
        (ops.Resample, "Scales", [1, "2"], "Scales[1]"),
        (ops.Gru, "LinearBeforeReset", "false", "LinearBeforeReset"),
        (ops.Gru, "Direction", None, "Direction"),
        (ops.Gru, "ActivationDescs", None, "ActivationDescs"),
        (ops.Gru, "ActivationDescs", ["sigmoid", "tanh"], "ActivationDescs[0]"),
        (ops.BatchNormalization, "FusedActivation", ops.ActivationRelu, "FusedActivation"),
    ],
    ids=lambda value: str(getattr(value, "__name__", value))[:20],
)
def test_a_malformed_field(kind, name, value, field):
    with refused(field, operator=kind.type_name):
        dataclasses.replace(example(kind), **{name: value})


@pytest.mark.parametrize("number", [float, np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_number_may_be_a_scalar_of_any_type_of_floats(number):
    assert ops.ActivationElu(Alpha=number(0.5)).Alpha == 0.5
    resample = ops.Resample1.describe(
        TensorDesc("float32", (2, 3)), sizes=(4, 6), interpolation_mode="linear", input_pixel_offsets=number(0.25)
    )
    assert resample.desc.InputPixelOffsets == (0.25, 0.25)
    for data_type in "int8", "float32":
        assert ops.FillValueConstant.describe(sizes=[1], data_type=data_type, value=number(-3)).desc.Value == -3
    for bad in 2.5, np.inf, np.nan:
        with refused("Value"):
            ops.FillValueConstant.describe(sizes=[1], data_type="int8", value=number(bad))


def test_attributes_are_held_as_directml_holds_them():
    scales = [1, 1, 1, 0.1]
    desc = dataclasses.replace(example(ops.Resample), Scales=scales, InterpolationMode="Nearest")
    scales[0] = 5
    assert desc.Scales == (1, 1, 1, float(np.float32(0.1)))
    assert desc.InterpolationMode is dml.InterpolationMode.NEAREST_NEIGHBOR
    with pytest.raises(dataclasses.FrozenInstanceError):
        desc.Scales = scales


@pytest.mark.parametrize("name", OPERATORS)
def test_a_description_survives_pickling(name):
    desc = example(OPERATORS[name])
    copy = pickle.loads(pickle.dumps(desc))
    assert (copy, hash(copy)) == (desc, hash(desc))


def test_an_error_reads_well_and_survives_pickling():
    desc = dataclasses.replace(example(ops.Gru), RecurrenceTensor=TensorDesc("float32", (1, 1, 10, 5)))
    with pytest.raises(ValueError, match="RecurrenceTensor") as caught:
        dml.Device("reference").compile(desc)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), vars(copy)) == (dml.ValidationError, vars(caught.value))
    assert str(copy) == (
        "GRU: RecurrenceTensor has sizes (1, 1, 10, 5); expected (1, 1, 15, 5).\n"
        "The sizes are (1, directions, 3 * hidden, hidden), and Direction=FORWARD means one direction."
    )


def test_a_device_reports_its_settings():
    device = dml.Device(threads=3, strict=True)
    assert (device.name, device.threads, device.strict) == ("cpu", 3, True)
    assert repr(device) == "Device('cpu', threads=3, strict=True)"


@pytest.mark.parametrize(
    ("field", "arguments"),
    [
        *[("The device", {"name": bad}) for bad in ("gpu", "", None, 0)],
        *[("threads", {"threads": bad}) for bad in (0, -1, 1.5, "2", True, 10**6)],
        ("strict", {"strict": "no"}),
    ],
    ids=str,
)
def test_a_malformed_device(field, arguments):
    with refused(field):
        dml.Device(**arguments)


@pytest.mark.parametrize("desc", [None, "relu", {"type": "DML_OPERATOR_GRU"}, ops.ActivationRelu], ids=str)
def test_only_a_description_compiles(device, desc):
    with refused("desc"):
        device.compile(desc)


def test_the_base_class_is_no_description():
    with refused("Operator"):
        ops.Operator()


def test_execution_flags(device):
    desc, flags = example(ops.ActivationRelu), dml.ExecutionFlags
    for accepted in "descriptors_volatile", flags.ALLOW_HALF_PRECISION_COMPUTATION | flags.DISABLE_META_COMMANDS:
        assert "ACTIVATION_RELU" in device.compile(desc, flags=accepted).explain()
    for bad in "fast", 8, None:
        with refused("flags"):
            device.compile(desc, flags=bad)
