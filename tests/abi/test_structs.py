import ctypes
import dataclasses
import enum
import gc
import mmap
from ctypes import c_float, c_uint32, pointer

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import abi
from anydml.schema.operator import OPERATORS
from tests.support.filled import filled


def published(base):
    return {n: kind for n in abi.__all__ if isinstance(kind := getattr(abi, n), type) and issubclass(kind, base)}


def c_type(spelling):
    name = spelling.removeprefix("const ")
    if name.endswith("*"):
        return {"void*": ctypes.c_void_p, "char*": ctypes.c_char_p}.get(name) or ctypes.POINTER(c_type(name[:-1]))
    plain = {"UINT": c_uint32, "UINT64": ctypes.c_uint64, "FLOAT": c_float, "BOOL": ctypes.c_int32}
    plain |= {"INT": ctypes.c_int32, "DOUBLE": ctypes.c_double, "BYTE[8]": ctypes.c_uint8 * 8}
    plain |= {"SIZE_T": ctypes.c_size_t, "IDMLOperator": abi.DML_OPERATOR_DESC}
    plain |= {f"{u}INT{n}": getattr(ctypes, f"c_{u.lower()}int{n}") for u in ("", "U") for n in (8, 16, 32, 64)}
    return plain.get(name) or (ctypes.c_int32 if name in published(enum.Enum) else getattr(abi, name))


def test_structs_are_laid_out_as_in_the_header(catalogue):
    structs = published(ctypes.Structure | ctypes.Union)
    assert len(set(structs.values())) == len(OPERATORS) + 14
    for struct in structs.values():
        name = struct.__name__
        expected = catalogue["structs"][name]
        fields = [(field, kind, getattr(struct, field).offset) for field, kind in struct._fields_]
        assert fields == [(f["name"], c_type(f["ctype"]), f["offset"]) for f in expected["fields"]], name
        assert ctypes.sizeof(struct) == expected["sizeof"], name


def test_enums_are_those_of_the_header(catalogue):
    assert {"DML_EXECUTION_FLAGS", "DML_TENSOR_TYPE"} <= published(enum.Enum).keys()
    members = {}
    for name, kind in published(enum.Enum).items():
        values = catalogue["enums"][name]["values"]
        if name == "DML_OPERATOR_TYPE":
            values = {f"DML_OPERATOR_{n}": values[f"DML_OPERATOR_{n}"] for n in ("INVALID", "SCATTER", *OPERATORS)}
        assert sorted(kind.__members__.values()) == sorted(values.values())
        members |= values
    assert {name: value for name in abi.__all__ if isinstance(value := getattr(abi, name), int)} == members


@pytest.mark.parametrize(
    ("data_type", "member", "held", "value"),
    [("int8", "Int8", -3, -3), ("uint64", "UInt64", 2**64 - 1, 2**64 - 1), ("float16", "UInt16", 0x3E00, 1.5)],
)
def test_a_scalar_union_is_read_by_its_type_alone(data_type, member, held, value):
    desc = dml.ops.FillValueConstant(OutputTensor=dml.TensorDesc(data_type, (1,)), ValueDataType=data_type, Value=value)
    union = body(struct := abi.to_struct(desc)).Value
    assert getattr(union, member) == held
    union.UInt64 = 0xAAAAAAAAAAAAAAAA  # C leaves the other bytes as they were
    setattr(union, member, held)
    assert abi.from_struct(struct) == desc
    for wrong, field in (0, "ValueDataType"), (dml.TensorDataType.INT4, "Value"):
        body(struct).ValueDataType = wrong
        with pytest.raises(dml.ValidationError, match=f"CONSTANT: {field} "):
            abi.from_struct(struct)


@pytest.mark.parametrize("fused", [dml.ops.ElementWiseClip(Min=0, Max=6), dml.ops.ActivationSoftmax1(Axes=[1])])
def test_what_else_can_be_fused_is_nested_too(fused):
    desc = dataclasses.replace(filled(dml.ops.Gemm), FusedActivation=fused)
    assert abi.from_struct(abi.to_struct(desc)) == dml.from_json(desc.to_json()) == desc


def test_members_serve_in_descriptions():
    tensor = dml.TensorDesc(abi.DML_TENSOR_DATA_TYPE_FLOAT16, (2,), Flags=abi.DML_TENSOR_FLAG_NONE)
    desc = dml.ops.Resample(
        InputTensor=tensor, OutputTensor=tensor, InterpolationMode=abi.DML_INTERPOLATION_MODE_LINEAR, Scales=[1]
    )
    op = dml.Device("reference").compile(desc, flags=abi.DML_EXECUTION_FLAG_DESCRIPTORS_VOLATILE)
    assert op(InputTensor=np.float16([1, 2]))["OutputTensor"].tolist() == [1, 2]


@pytest.mark.parametrize("optional", [True, False])
@pytest.mark.parametrize("name", OPERATORS)
def test_round_trip(name, optional):
    desc = filled(OPERATORS[name], optional)
    struct = abi.to_struct(desc)
    assert struct.Type == getattr(abi, f"DML_OPERATOR_{name}")
    assert abi.from_struct(struct) == abi.from_address(ctypes.addressof(struct)) == desc


def test_a_struct_keeps_what_it_points_to_alive():
    descs = [filled(kind) for kind in OPERATORS.values()]
    structs = [abi.to_struct(desc) for desc in descs]
    gc.collect()
    overwriting = [(ctypes.c_int8 * size)(*[-1] * size) for size in range(8, 100, 8) for _ in range(500)]
    assert [abi.from_struct(struct) for struct in structs] == descs
    del overwriting


def body(struct):
    name = abi.DML_OPERATOR_TYPE(struct.Type).name
    return getattr(abi, f"DML_{name}_OPERATOR_DESC").from_address(struct.Desc)


def input_buffer(struct):
    return abi.DML_BUFFER_TENSOR_DESC.from_address(body(struct).InputTensor[0].Desc)


def test_a_description_is_a_deep_copy():
    struct = abi.to_struct(filled(dml.ops.Resample1))
    desc = abi.from_struct(struct)
    body(struct).Scales[0] = input_buffer(struct).Sizes[0] = 99
    assert desc == filled(dml.ops.Resample1) != abi.from_struct(struct)


def test_a_misspelt_field_is_an_error():
    with pytest.raises(AttributeError, match="alpha"):
        abi.DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC(alpha=0.1)


def tensor(*sizes):
    """As a C program describes a packed float32 tensor."""
    buffer = abi.DML_BUFFER_TENSOR_DESC()
    buffer.DataType = abi.DML_TENSOR_DATA_TYPE_FLOAT32
    buffer.DimensionCount = len(sizes)
    buffer.Sizes = (c_uint32 * len(sizes))(*sizes)
    buffer.TotalTensorSizeInBytes = 4 * np.prod(sizes)
    return pointer(abi.DML_TENSOR_DESC(abi.DML_TENSOR_TYPE_BUFFER, pointer(buffer)))


def run(device, operator_type, struct, **arrays):
    desc = abi.DML_OPERATOR_DESC(operator_type, pointer(struct))
    return list(device.compile(abi.from_address(ctypes.addressof(desc)))(**arrays).values())


def test_leaky_relu_by_hand(device):
    struct = abi.DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC(tensor(3), tensor(3), 0.25)
    (y,) = run(device, abi.DML_OPERATOR_ACTIVATION_LEAKY_RELU, struct, InputTensor=np.float32([-2, 0, 3]))
    assert y.tolist() == [-0.5, 0, 3]


def test_batch_normalization_grad_by_hand(device):
    data, statistic = tensor(2, 2), tensor(1, 2)
    struct = abi.DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC(
        data, data, statistic, statistic, statistic, data, statistic, statistic, Epsilon=1
    )
    values = {
        "Input": [1, 2, 3, 4],
        "InputGradient": [1, 2, 4, 8],
        "Mean": [1, 0],
        "Variance": [3, 15],
        "Scale": [4, 2],
    }
    arrays = {f"{name}Tensor": np.float32(value) for name, value in values.items()}
    results = run(device, abi.DML_OPERATOR_BATCH_NORMALIZATION_GRAD, struct, **arrays)
    assert [result.tolist() for result in results] == [[[2, 1], [8, 4]], [[4, 9]], [[5, 10]]]


def test_resample_grad_by_hand(device):
    struct = abi.DML_RESAMPLE_GRAD_OPERATOR_DESC(
        InputGradientTensor=tensor(1, 4),
        OutputGradientTensor=tensor(1, 2),
        InterpolationMode=abi.DML_INTERPOLATION_MODE_LINEAR,
        DimensionCount=2,
        Scales=(c_float * 2)(1, 2),
        InputPixelOffsets=(c_float * 2)(0.5, 0.5),
        OutputPixelOffsets=(c_float * 2)(-0.5, -0.5),
    )
    (dx,) = run(device, abi.DML_OPERATOR_RESAMPLE_GRAD, struct, InputGradientTensor=np.float32([1, 4, 8, 16]))
    assert dx.tolist() == [[1 + 3 + 2, 1 + 6 + 16]]


def test_gru_by_hand(device):
    sigmoid = abi.DML_ACTIVATION_SIGMOID_OPERATOR_DESC()
    tanh = abi.DML_ACTIVATION_TANH_OPERATOR_DESC()
    struct = abi.DML_GRU_OPERATOR_DESC(
        InputTensor=tensor(1, 4, 2, 5),
        WeightTensor=tensor(1, 1, 9, 5),
        RecurrenceTensor=tensor(1, 1, 9, 3),
        OutputSequenceTensor=tensor(4, 1, 2, 3),
        ActivationDescCount=2,
        ActivationDescs=(abi.DML_OPERATOR_DESC * 2)(
            (abi.DML_OPERATOR_ACTIVATION_SIGMOID, pointer(sigmoid)), (abi.DML_OPERATOR_ACTIVATION_TANH, pointer(tanh))
        ),
        Direction=abi.DML_RECURRENT_NETWORK_DIRECTION_FORWARD,
        LinearBeforeReset=True,
    )
    torch.manual_seed(0)
    module, x = torch.nn.GRU(5, 3, bias=False).requires_grad_(False), torch.randn(4, 2, 5)
    weight, recurrence, _ = dml.gru_weights_from_torch(*module.parameters())
    (y,) = run(device, abi.DML_OPERATOR_GRU, struct, InputTensor=x, WeightTensor=weight, RecurrenceTensor=recurrence)
    np.testing.assert_allclose(y[:, 0], module(x)[0], atol=1e-6)


def itself(struct):
    return struct


def input_tensor(struct):
    return body(struct).InputTensor[0]


def second_gate(struct):
    return body(struct).ActivationDescs[1]


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (itself, "Type", 0, "^Type is 0"),
        (itself, "Type", 9999, "^Type is 9999"),
        (itself, "Desc", None, "^GRU: Desc is null"),
        (itself, "Desc", 8, "^GRU: Desc is 0x8; expected the address of 88 bytes"),
        (body, "WeightTensor", None, "WeightTensor is null"),
        (body, "ActivationDescs", None, "ActivationDescs is null"),
        (body, "ActivationDescCount", 2**32 - 1, "ActivationDescCount is 4294967295"),
        (body, "Direction", 3, "Direction is 3"),
        (body, "Direction", -1, "Direction is -1"),
        (second_gate, "Type", -5, r"ActivationDescs\[1\].Type is -5"),
        (second_gate, "Desc", None, r"ActivationDescs\[1\].Desc is null"),
        (input_tensor, "Type", 0, "InputTensor.Type is 0"),
        (input_tensor, "Desc", None, "InputTensor.Desc is null"),
        (input_tensor, "Desc", 2**64 - 8, "InputTensor.Desc is 0xfff"),
        (input_buffer, "DataType", 0, "InputTensor.DataType is 0"),
        (input_buffer, "DataType", dml.TensorDataType.BFLOAT16, "InputTensor.DataType is 256"),
        (input_buffer, "Flags", 2, "InputTensor.Flags is 2"),
        (input_buffer, "DimensionCount", 0, "InputTensor.DimensionCount is 0"),
        (input_buffer, "DimensionCount", 2**31, "InputTensor.DimensionCount is 2147483648"),
        (input_buffer, "Sizes", None, "InputTensor.Sizes is null"),
        (input_buffer, "TotalTensorSizeInBytes", 0, "TotalTensorSizeInBytes is 0; expected at least 12"),
    ],
)
def test_a_damaged_struct_is_refused(part, field, value, message):
    struct = abi.to_struct(filled(dml.ops.Gru))
    setattr(part(struct), field, value)
    with pytest.raises(dml.ValidationError, match=message):
        abi.from_struct(struct)


def test_a_cycle_is_refused():
    struct = abi.to_struct(filled(dml.ops.BatchNormalization))
    body(struct).FusedActivation = pointer(struct)
    with pytest.raises(dml.ValidationError, match=r"FusedActivation\.Type is BATCH_NORMALIZATION"):
        abi.from_struct(struct)


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
def test_a_count_that_runs_off_its_memory_is_refused():
    pages = (c_float * (mmap.PAGESIZE // 2)).from_buffer(mmap.mmap(-1, 2 * mmap.PAGESIZE))
    second_page = ctypes.c_void_p(ctypes.addressof(pages) + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(second_page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    struct = abi.to_struct(filled(dml.ops.Resample))
    body(struct).Scales, body(struct).ScaleCount = pages, mmap.PAGESIZE // 4
    assert len(abi.from_struct(struct).Scales) == mmap.PAGESIZE // 4
    body(struct).ScaleCount += 1
    with pytest.raises(dml.ValidationError, match="Scales is 0x"):
        abi.from_struct(struct)


@pytest.mark.parametrize("address", [0, 1, -1, 2**63, 2**64, None, "0x10", 1.5])
def test_a_bad_address_is_refused(address):
    with pytest.raises(dml.ValidationError, match=r"^address is"):
        abi.from_address(address)


@pytest.mark.parametrize("convert", [abi.from_struct, abi.to_struct])
def test_an_argument_of_another_type_is_refused(convert):
    with pytest.raises(dml.ValidationError, match="is a DML_GRU_OPERATOR_DESC"):
        convert(abi.DML_GRU_OPERATOR_DESC())


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"InputTensor": dml.TensorDesc("bfloat16", (2,))}, "InputTensor.DataType"),
        ({"InputTensor": dml.TensorDesc("float32", (1, 2**32))}, "InputTensor.Sizes[1]"),
        ({"InputTensor": dml.TensorDesc("float32", (2,), (2**32,))}, "InputTensor.Strides[0]"),
        ({"InputTensor": dml.TensorDesc("float32", (2**31,) * 3)}, "InputTensor.TotalTensorSizeInBytes"),
        (
            {"InputTensor": dml.TensorDesc("float32", (2,), GuaranteedBaseOffsetAlignment=2**32)},
            "InputTensor.GuaranteedBaseOffsetAlignment",
        ),
        ({"InputPixelOffsets": [0.5]}, "InputPixelOffsets"),
    ],
)
def test_what_a_struct_cannot_hold_is_refused(change, field):
    with pytest.raises(dml.ValidationError) as refusal:
        abi.to_struct(dataclasses.replace(filled(dml.ops.Resample1), **change))
    assert (refusal.value.operator, refusal.value.field) == ("RESAMPLE1", field)


def test_only_an_activation_is_written_nested():
    desc = dataclasses.replace(filled(dml.ops.BatchNormalization), FusedActivation=filled(dml.ops.Gru))
    with pytest.raises(dml.ValidationError, match=r"FusedActivation\.Type is GRU"):
        abi.to_struct(desc)
