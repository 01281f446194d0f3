"""GEMM, convolution and their integer forms: large sizes, special values, refusals and the functions."""

import dataclasses

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml import TensorDesc, ops
from anydml.schema.validation import errors
from tests.support import guarded
from tests.support.accuracy import assert_same_bits
from tests.support.examples import example
from tests.support.layouts import lay_out
from tests.support.oracles import Draw, check
from tests.support.oracles.products import convolution_case, gemm_case, integer_convolution_case, integer_product_case
from tests.support.processors import PROCESSORS, use_processor

HUGE = 2**32 - 1


def gemm(dtype, rows, k_size, columns, batch=(), trans_a=0, trans_b=0, **attributes):
    a, b = (rows, k_size)[:: -1 if trans_a else 1], (k_size, columns)[:: -1 if trans_b else 1]
    tensors = (TensorDesc(dtype, sizes) for sizes in ((*batch, *a), (*batch, *b), (columns,)))
    return ops.Gemm.describe(*tensors, trans_a=trans_a, trans_b=trans_b, **attributes).desc


def run(device, kind, *arrays, **attributes):
    """Runs an operator as its function would, but on any device."""
    desc = kind.describe(*(None if a is None else TensorDesc(a.dtype, a.shape) for a in arrays), **attributes).desc
    inputs = {name: a for name, a in zip(kind.tensor_names()[0], arrays, strict=False) if a is not None}
    return guarded.run(device, desc, inputs)["OutputTensor"]


GEMMS = {
    "one row": gemm("float32", 1, 301, 1100),
    "one row of halves": gemm("float16", 1, 70, 515, alpha=0.5),
    "one row, transposed": gemm("float32", 1, 700, 300, trans_b=1),
    "few rows": gemm("float32", 13, 600, 530, fused_activation=ops.ActivationRelu()),
    "many rows": gemm("float32", 530, 130, 260, trans_b=1),
    "long": gemm("float32", 20, 2100, 70, alpha=2, fused_activation=ops.ActivationRelu()),
    "long, of halves": gemm("float16", 20, 2100, 70, trans_a=1),
    "batch": gemm("float32", 33, 40, 100, batch=(2, 3), trans_a=1),
    "large batch": gemm("float32", 256, 16, 260, batch=(2,)),
    "softmax": gemm("bfloat16", 9, 30, 200, fused_activation=ops.ActivationSoftmax()),
}
SAME = {"start_padding": 1, "end_padding": 1}
CONVOLUTIONS = {
    "nchw": ("float32", "packed", (2, 16, 20, 19), (70, 16, 3, 3), SAME),
    "nhwc": ("float16", "nhwc", (1, 64, 12, 13), (40, 64, 3, 3), SAME),
    "deep": ("float32", "nhwc", (1, 130, 5, 5), (50, 130, 3, 3), SAME),
    "stem": ("float32", "packed", (1, 3, 40, 40), (32, 3, 7, 7), {"strides": 2, "start_padding": 3}),
    "pointwise": ("float32", "packed", (2, 40, 8, 9), (30, 20, 1, 1), {"group_count": 2}),
    "depthwise": ("float32", "nhwc", (1, 40, 20, 20), (40, 1, 3, 3), {**SAME, "group_count": 40}),
    "long depthwise": ("float32", "packed", (1, 3, 200), (3, 1, 70), {"start_padding": 9, "group_count": 3}),
    "backward": ("float32", "packed", (1, 20, 9, 9), (20, 20, 4, 4), {**SAME, "strides": 2, "direction": 1}),
    "many phases": ("float32", "packed", (1, 2, 2, 3), (2, 4, 5, 19), {"strides": 17, "direction": 1}),
}


@pytest.mark.parametrize("name", GEMMS)
def test_large_products(device, rng, name):
    check(device, gemm_case(Draw(rng), GEMMS[name]), rng)


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_large_convolutions(device, rng, name):
    dtype, layout, sizes, filter_sizes, attributes = CONVOLUTIONS[name]
    desc = ops.Convolution.describe(lay_out(rng, dtype, sizes, layout), TensorDesc(dtype, filter_sizes), **attributes)[
        0
    ]
    check(device, convolution_case(Draw(rng), desc), rng)


@pytest.mark.parametrize("rows", [1, 21])
@pytest.mark.parametrize("types", [("uint8", "int8"), ("int8", "int8")])
def test_large_integer_products(device, rng, rows, types):
    a, b = TensorDesc(types[0], (rows, 2301)), TensorDesc(types[1], (2301, 300))
    zero_points = (TensorDesc(types[0], (rows,)), TensorDesc(types[1], (300,))) if types[0] == "uint8" else (None, None)
    desc = ops.MatrixMultiplyInteger.describe(a, zero_points[0], b, zero_points[1]).desc
    check(device, integer_product_case(Draw(rng), desc), rng)


@pytest.mark.parametrize("groups", [1, 33])
def test_large_quantized_convolutions(device, rng, groups):
    x, w = lay_out(rng, "uint8", (1, 33, 14, 15), "nhwc"), TensorDesc("int8", (33, 33 // groups, 3, 3))
    scale, zero, by_channel = TensorDesc("float32", (1,)), TensorDesc("uint8", (1,)), TensorDesc("float32", (33,))
    tensors = x, scale, zero, w, by_channel, TensorDesc("int8", (33,)), TensorDesc("int32", (33,)), scale, zero
    desc = ops.QuantizedLinearConvolution.describe(*tensors, **SAME, group_count=groups).desc
    check(device, integer_convolution_case(Draw(rng), desc), rng)


@pytest.mark.parametrize("processor", PROCESSORS[1:])
def test_lesser_processors(rng, processor, monkeypatch):
    device, x, w = (
        use_processor(processor, monkeypatch),
        TensorDesc("uint8", (1, 7, 30)),
        TensorDesc("int8", (27, 7, 3)),
    )
    check(device, integer_convolution_case(Draw(rng), ops.ConvolutionInteger.describe(x, None, w).desc), rng)
    check(device, gemm_case(Draw(rng), GEMMS["few rows"]), rng)


@pytest.mark.parametrize("name", ["one row", "few rows", "long"])
def test_owned_weights(device, rng, name):
    desc = dataclasses.replace(GEMMS[name], BTensor=dataclasses.replace(GEMMS[name].BTensor, Flags="owned_by_dml"))
    case = gemm_case(Draw(rng), desc)
    result = guarded.run(device, desc, case.inputs, constants=["BTensor"])["OutputTensor"]
    assert (abs(result - case.expected["OutputTensor"].numpy()) <= case.errors["OutputTensor"].numpy()).all()


@pytest.mark.parametrize("name", ["one row", "few rows", "long", "batch"])
def test_the_thread_count_changes_no_bit(rng, name):
    inputs = gemm_case(Draw(rng), GEMMS[name]).inputs
    assert_same_bits(*(guarded.run(dml.Device("cpu", threads=n), GEMMS[name], inputs)["OutputTensor"] for n in (1, 3)))


@pytest.mark.parametrize("rows", [1, 20, 256])
@pytest.mark.parametrize("scale", [1.0, 1e-38])
def test_float32_keeps_its_accuracy(device, rng, rows, scale):
    """Positive terms, whose errors cannot hide, and factors at the end of the range."""
    a, b = rng.uniform(0.1, 1, (rows, 512)) * scale, rng.uniform(0.1, 1, (512, 256)) * (1e30 if scale < 1 else 1)
    a, b = a.astype(np.float32), b.astype(np.float32)
    np.testing.assert_allclose(run(device, ops.Gemm, a, b), a.astype(float) @ b.astype(float), rtol=2e-6)


@pytest.mark.parametrize("rows", [1, 5, 256])
def test_special_values_reach_only_their_own_sums(device, rng, rows):
    a, b = rng.integers(1, 9, (rows, 24)).astype(np.float32), rng.integers(1, 9, (24, 256)).astype(np.float32)
    b[3, 0], b[4, 1], b[5, 2], b[6, 2], b[:, 3] = np.inf, np.nan, np.inf, -np.inf, 0
    a[:, 7], b[7, 3] = 1, np.finfo(np.float32).max
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run(device, ops.Gemm, a, b), (a[:, :, None] * b).sum(1))


def test_halves_are_rounded_once_after_the_activation(device):
    a = np.float16([[300, 300], [1, 2**-11]])
    result = run(device, ops.Gemm, a, a.T.copy(), fused_activation=ops.ActivationLinear(Alpha=0.25, Beta=0))
    np.testing.assert_array_equal(result, (a.astype(float) @ a.T.astype(float) / 4).astype(np.float16))


@pytest.mark.parametrize("rows", [1, 2])
def test_integer_sums_wrap(device, rows):
    a, b = np.full((rows, 40001), 255, np.uint8), np.full((40001, 2), -128, np.int8)
    result = run(device, ops.MatrixMultiplyInteger, a, None, b, np.int8([127]))
    np.testing.assert_array_equal(result, np.full((rows, 2), 2**32 - 40001 * 255 * 255))


def test_quantising_rounds_halves_to_even_and_saturates(device):
    a, b, one = np.int8([[1], [100]]), np.int8([[1, 3, 5, -1, -5]]), np.float32([1])
    result = run(device, ops.QuantizedLinearMatrixMultiply, a, one, None, b, one, None, 2 * one, np.uint8([11]))
    np.testing.assert_array_equal(result, [[11, 13, 13, 11, 9], [61, 161, 255, 0, 0]])


def test_modes_and_directions(device):
    x, w = np.float32([[[1, 2, 3]]]), np.float32([[[1, 10]]])
    for attributes, expected in (
        ({}, [21, 32]),
        ({"mode": "convolution"}, [12, 23]),
        ({"output_padding": 1}, [21, 32, 0]),
        ({"direction": "backward"}, [1, 12, 23, 30]),
        ({"direction": "backward", "mode": "convolution"}, [10, 21, 32, 3]),
        (
            {"direction": "backward", "strides": 3, "end_padding": 1, "output_padding": 2},
            [1, 10, 0, 2, 20, 0, 3, 30, 0],
        ),
    ):
        np.testing.assert_array_equal(run(device, ops.Convolution, x, w, **attributes), [[expected]])


@pytest.mark.parametrize("channels", [1, 8])
def test_far_reaching_windows_need_no_memory(device, channels):
    x, w, far = np.ones((1, channels, 3, 3), np.float32), np.ones((channels, channels, 1, 2), np.float32), 2**28
    result = run(device, ops.Convolution, x, w, strides=far, start_padding=far, end_padding=far)
    np.testing.assert_array_equal(result[0, 0], [[0, 0, 0], [0, 2 * channels, 0], [0, 0, 0]])
    result = run(device, ops.Convolution, x, w, direction="backward", strides=far, start_padding=far, end_padding=far)
    np.testing.assert_array_equal(result[0, 0], [[channels, channels]])


def resized(desc, **sizes):
    return dataclasses.replace(desc, **{n: TensorDesc(desc.tensor(n).DataType, s) for n, s in sizes.items()})


def refused(desc, strict=False):
    return [error.field for error in errors(desc, strict)][:1]


def test_products_refuse_by_field():
    desc = gemm("float32", 3, 4, 5, batch=(2,))
    for name, sizes in {"ATensor": (4,), "BTensor": (1, 4, 5), "CTensor": (1, 1, 5), "OutputTensor": (2, 5, 3)}.items():
        assert refused(resized(desc, **{name: sizes})) == [name]
    for activation, field in (
        (ops.ActivationSoftmax1(Axes=[3]), "FusedActivation.Axes[0]"),
        (ops.ActivationSoftmax(InputTensor=desc.CTensor), "FusedActivation.InputTensor"),
        (desc, "FusedActivation"),
    ):
        assert refused(dataclasses.replace(desc, FusedActivation=activation)) == [field]
    desc = example(ops.QuantizedLinearMatrixMultiply)
    for name in "AScaleTensor", "AZeroPointTensor", "BScaleTensor", "OutputScaleTensor", "OutputZeroPointTensor":
        assert refused(resized(desc, **{name: (1, 1, 1, 3)})) == [name]
    assert (refused(mixed := resized(desc, BScaleTensor=(5,))), refused(mixed, strict=True)) == ([], ["BScaleTensor"])


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_convolutions_refuse_by_field(direction):
    tensors = (TensorDesc("float32", sizes) for sizes in ((1, 4, 6, 6), (4, 2, 3, 3), (4,)))
    desc = ops.Convolution.describe(*tensors, strides=2, group_count=2, direction=direction).desc
    for name, value, field in (
        ("GroupCount", 0, "GroupCount"),
        ("GroupCount", 3, "GroupCount"),
        ("GroupCount", HUGE, "GroupCount"),
        ("Strides", (1,), "Strides"),
        ("Strides", (0, 1), "Strides[0]"),
        ("Dilations", (1, HUGE), "Dilations[1]"),
        ("Dilations", (1, 2**29), "FilterTensor" if direction == "forward" else "OutputTensor"),
        ("StartPadding", (HUGE, 0), "StartPadding[0]"),
        ("EndPadding", (2**29, 0), "OutputTensor"),
        ("OutputPadding", (0, 0, 0), "OutputPadding"),
        ("OutputPadding", (0, HUGE), "OutputPadding[1]"),
        ("FusedActivation", ops.ActivationSoftmax(), "FusedActivation"),
    ):
        assert refused(dataclasses.replace(desc, **{name: value})) == [field]
    for name, sizes in {"InputTensor": (4, 6), "FilterTensor": (2, 4, 3, 3), "BiasTensor": (1, 2, 1, 1)}.items():
        assert refused(resized(desc, **{name: sizes})) == [name]
    *leading, width = desc.OutputTensor.Sizes
    taken = [more for more in range(-1, 3) if not refused(resized(desc, OutputTensor=(*leading, width + more)))]
    assert taken == ([0, 1] if direction == "backward" else [0])


def test_integer_convolutions_refuse_by_field():
    desc = example(ops.QuantizedLinearConvolution)
    for name in "InputScaleTensor", "InputZeroPointTensor", "FilterScaleTensor", "OutputScaleTensor", "BiasTensor":
        assert refused(resized(desc, **{name: (1, 3, 1, 1)})) == [name]


def test_the_functions(rng):
    a, b, c = (rng.integers(-5, 5, sizes).astype(np.float32) for sizes in ((2, 1, 3, 4), (5, 6, 4), (6,)))
    np.testing.assert_array_equal(dml.gemm(a, b, c, trans_b="transpose", beta=2), a @ b.swapaxes(1, 2) + 2 * c)
    x = torch.from_numpy(rng.integers(-5, 5, (1, 7, 8, 4)).astype(np.float32)).permute(0, 3, 1, 2)
    w, bias = torch.from_numpy(rng.integers(-5, 5, (6, 4, 3, 3)).astype(np.float32)), torch.from_numpy(c)
    y = dml.convolution(x, w, bias, strides=(2, 1), start_padding=1, end_padding=1)
    assert torch.equal(y, F.conv2d(x, w, bias, (2, 1), 1)) and y.is_contiguous(memory_format=torch.channels_last)
    y = dml.convolution_integer(x.to(torch.int8), np.int8(2), w.to(torch.int8))
    assert torch.equal(y, F.conv2d(x - 2, w).int())
    a, b = np.uint8([[1, 2], [3, 4]]), np.int8([[1, -1], [2, 5]])
    y = dml.matrix_multiply_integer_to_float(a, np.float32([1, 2]), np.uint8(1), b, np.float32(0.5))
    np.testing.assert_array_equal(y, [[1, 2.5], [8, 13]])


def test_the_functions_refuse_by_field():
    x, w = np.ones((1, 2, 5), np.float32), np.ones((2, 2, 3), np.float32)
    for field, call in {
        "ATensor": lambda: dml.gemm(x[0, 0], x),
        "BTensor": lambda: dml.gemm(x, x),
        "CTensor": lambda: dml.gemm(x, x, x, trans_b="transpose"),
        "TransA": lambda: dml.gemm(x, x, trans_a="yes"),
        "InputTensor": lambda: dml.convolution(x[0], w),
        "FilterTensor": lambda: dml.convolution(x, w, dilations=3),
        "Strides": lambda: dml.convolution(x, w, strides=(1, 1)),
        "GroupCount": lambda: dml.convolution(x, w, direction="backward", group_count=HUGE),
        "OutputTensor": lambda: dml.convolution(x, w, direction="backward", start_padding=9),
    }.items():
        with pytest.raises(dml.ValidationError) as raised:
            call()
        assert raised.value.field == field


def test_backward_padding_that_leaves_nothing_is_named():
    x, w = np.ones((1, 1, 4), np.float32), np.ones((1, 1, 2), np.float32)
    whole = F.conv_transpose1d(torch.from_numpy(x), torch.from_numpy(w)).shape[-1]
    with pytest.raises(dml.ValidationError, match=f"EndPadding are cut off its length of {whole}"):
        dml.convolution(x, w, direction="backward", start_padding=whole)
