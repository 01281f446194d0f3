"""Each rule for descriptions. Rules are checked before a back end sees anything, so one device serves."""

import dataclasses

import pytest

import anydml as dml
from anydml import TensorDesc, ops
from anydml.schema.operator import OPERATORS
from anydml.schema.validation import errors
from tests.support.examples import example, refused

SIZES = (2, 3, 4, 6)
CHANNELS = (1, 3, 1, 1)
GRADIENT_PARAMETERS = ("Mean", "Variance", "Scale", "OutputScaleGradient", "OutputBiasGradient")


def tensor(sizes=SIZES, dtype="float32", **rest):
    return TensorDesc(dtype, sizes, **rest)


def vary(kind, **changes):
    return dataclasses.replace(example(kind), **changes)


def elu(source, target=None):
    return ops.ActivationElu(InputTensor=source, OutputTensor=target or source)


def gradient(data_type, parameter_type, **changes):
    data = {f"{name}Tensor": tensor(SIZES, data_type) for name in ("Input", "InputGradient", "OutputGradient")}
    parameters = {f"{name}Tensor": tensor(CHANNELS, parameter_type) for name in GRADIENT_PARAMETERS}
    return vary(ops.BatchNormalizationGrad, **{**data, **parameters, **changes})


def case_name(value):
    return getattr(value, "type_name", None)


# A description, then the field, what was seen and what was needed.
ALWAYS_REFUSED = [
    (ops.ActivationElu(), "InputTensor", "absent", "a tensor"),
    (ops.ActivationElu(InputTensor=tensor()), "OutputTensor", "absent", "a tensor"),
    (elu(tensor(())), "InputTensor", 0, "1 to 8"),
    (elu(tensor((1,) * 9)), "InputTensor", 9, "1 to 8"),
    (elu(tensor((2, 0))), "InputTensor", (2, 0), "none below 1"),
    (elu(tensor(), tensor(SIZES, "float16")), "OutputTensor", "FLOAT16", "FLOAT32"),
    (elu(tensor(), tensor((2, 3, 6, 4))), "OutputTensor", (2, 3, 6, 4), SIZES),
    (elu(tensor((1, 6)), tensor((6,))), "OutputTensor", (6,), (1, 6)),
    (elu(tensor((6,), TotalTensorSizeInBytes=20)), "InputTensor.TotalTensorSizeInBytes", 20, "at least 24"),
    *[
        (
            elu(tensor(GuaranteedBaseOffsetAlignment=alignment)),
            "InputTensor.GuaranteedBaseOffsetAlignment",
            alignment,
            "0, or a power of two that is at least 4",
        )
        for alignment in (2, 24)
    ],
    *[
        (
            elu(tensor((3, 3)), tensor((3, 3), Strides=strides)),
            "OutputTensor",
            strides,
            "a separate offset for each element",
        )
        for strides in [(0, 1), (1, 1), (2, 1), (4, 2)]
    ],
    (elu(tensor(), tensor(Flags="owned_by_dml")), "OutputTensor.Flags", "OWNED_BY_DML", "NONE"),
    # Batch normalisation
    (vary(ops.BatchNormalization, BiasTensor=None), "BiasTensor", "absent", "a tensor"),
    *[
        (vary(kind, ScaleTensor=tensor(sizes)), "ScaleTensor", sizes, f"{SIZES}, with 1 on any axes")
        for kind in (ops.BatchNormalization, ops.BatchNormalizationTraining)
        for sizes in [(3,), (1, 2, 1, 1)]
    ],
    (vary(ops.BatchNormalization, OutputTensor=tensor(CHANNELS)), "OutputTensor", CHANNELS, SIZES),
    (
        vary(ops.BatchNormalization, FusedActivation=elu(tensor())),
        "FusedActivation.InputTensor",
        "present",
        "it to be absent",
    ),
    (
        vary(ops.BatchNormalizationTraining, FusedActivation=example(ops.Gru)),
        "FusedActivation",
        "GRU",
        "an activation that can be fused",
    ),
    (vary(ops.BatchNormalizationTraining, FusedAddTensor=tensor(CHANNELS)), "FusedAddTensor", CHANNELS, SIZES),
    (vary(ops.BatchNormalizationTraining, OutputMeanTensor=tensor()), "OutputMeanTensor", SIZES, CHANNELS),
    (vary(ops.BatchNormalizationGrad, MeanTensor=tensor((3,))), "MeanTensor", (3,), f"{SIZES}, with 1 on any axes"),
    (vary(ops.BatchNormalizationGrad, InputGradientTensor=tensor(CHANNELS)), "InputGradientTensor", CHANNELS, SIZES),
    (vary(ops.BatchNormalizationTrainingGrad, VarianceTensor=tensor()), "VarianceTensor", SIZES, CHANNELS),
    (gradient("float32", "float16"), "MeanTensor", "FLOAT16", "FLOAT32"),
    (gradient("float32", "float32", OutputBiasGradientTensor=None), "OutputBiasGradientTensor", "absent", "a tensor"),
    # Resampling
    (vary(ops.Resample, OutputTensor=tensor((4, 12))), "OutputTensor", 2, 4),
    (vary(ops.Resample, OutputTensor=tensor(SIZES, "uint8")), "OutputTensor", "UINT8", "FLOAT32"),
    (vary(ops.Resample, Scales=[1, 2]), "Scales", 2, 4),
    (vary(ops.Resample1, Scales=[]), "Scales", 0, 4),
    (vary(ops.Resample2, InputPixelOffsets=[0] * 5), "InputPixelOffsets", 5, 4),
    (vary(ops.ResampleGrad, OutputPixelOffsets=[0]), "OutputPixelOffsets", 1, 4),
    (vary(ops.ResampleGrad, Scales=[1, 1, 1, 0]), "Scales", (1, 1, 1, 0.0), "numbers above 0"),
    (vary(ops.ResampleGrad, Scales=[1, 1, -1, 2]), "Scales", (1, 1, -1, 2), "numbers above 0"),
    (vary(ops.ResampleGrad1, InputPixelOffsets=[1e400] * 4), "InputPixelOffsets", (1e400,) * 4, "finite numbers"),
    (vary(ops.Resample, OutputTensor=tensor((2, 3, 4, 2**26))), "OutputTensor", 2**26, f"at most {2**25}"),
    # GRU, with 2 steps, a batch of 3, 4 inputs and 5 hidden units
    (vary(ops.Gru, InputTensor=tensor((2, 3, 4))), "InputTensor", 3, 4),
    *[
        (vary(ops.Gru, **{name: tensor(wrong, getattr(example(ops.Gru), name).DataType)}), name, wrong, right)
        for name, wrong, right in [
            ("InputTensor", (2, 2, 3, 4), (1, 2, 3, 4)),
            ("WeightTensor", (1, 1, 4, 15), (1, 1, 15, 4)),
            ("RecurrenceTensor", (1, 2, 15, 5), (1, 1, 15, 5)),
            ("BiasTensor", (1, 1, 1, 15), (1, 1, 1, 30)),
            ("HiddenInitTensor", (1, 1, 1, 5), (1, 1, 3, 5)),
            ("SequenceLengthsTensor", (1, 1, 1, 2), (1, 1, 1, 3)),
            ("OutputSequenceTensor", (1, 2, 3, 5), (2, 1, 3, 5)),
            ("OutputSingleTensor", (1, 3, 1, 5), (1, 1, 3, 5)),
        ]
    ],
    (vary(ops.Gru, Direction="bidirectional"), "RecurrenceTensor", (1, 1, 15, 5), (1, 2, 15, 5)),
    (vary(ops.Gru, WeightTensor=tensor((1, 1, 15, 4), "float16")), "WeightTensor", "FLOAT16", "FLOAT32"),
    (vary(ops.Gru, SequenceLengthsTensor=tensor((1, 1, 1, 3), "int32")), "SequenceLengthsTensor", "INT32", "UINT32"),
    (vary(ops.Gru, OutputSequenceTensor=None, OutputSingleTensor=None), "OutputSequenceTensor", "absent", "a tensor"),
    (vary(ops.Gru, ActivationDescs=[]), "ActivationDescs", 0, 2),
    (vary(ops.Gru, ActivationDescs=[ops.ActivationTanh()] * 4), "ActivationDescs", 4, 2),
    (
        vary(ops.Gru, ActivationDescs=[ops.ActivationTanh(), elu(tensor())]),
        "ActivationDescs[1].InputTensor",
        "present",
        "it to be absent",
    ),
]

REFUSED_WHEN_STRICT = [
    (elu(tensor(SIZES, "float64")), "InputTensor", "FLOAT64", "FLOAT32 or FLOAT16"),
    (elu(tensor(SIZES, "bfloat16")), "InputTensor", "BFLOAT16", "FLOAT32 or FLOAT16"),
    (elu(tensor((2**16, 2**16))), "InputTensor", 2**32, f"at most {2**32 - 1}"),
    (elu(tensor((1, 2), Strides=(2**32, 1))), "InputTensor", (2**32, 1), f"none above {2**32 - 1}"),
    (elu(tensor((3,), "float16", TotalTensorSizeInBytes=6)), "InputTensor.TotalTensorSizeInBytes", 6, "at least 8"),
    (elu(tensor(TotalTensorSizeInBytes=2**34)), "InputTensor.TotalTensorSizeInBytes", 2**34, f"at most {2**34 - 4}"),
    (gradient("float16", "float32"), "MeanTensor", "FLOAT32", "FLOAT16"),
    (example(ops.ResampleGrad, rank=5), "InputGradientTensor", 5, "1 to 4"),
    (vary(ops.Gru, WeightTensor=tensor((1, 1, 15, 4), Flags=1)), "WeightTensor.Flags", "OWNED_BY_DML", "NONE"),
]

REFUSED_EVEN_WHEN_LENIENT = [
    (elu(tensor(SIZES, "int32")), "InputTensor", "INT32", "FLOAT32 or FLOAT16 or FLOAT64 or BFLOAT16"),
    (elu(tensor((2**32,) * 2)), "InputTensor", 2**64, f"at most {2**48}"),
    (elu(tensor((2**63,) * 8)), "InputTensor", 2**504, f"at most {2**48}"),
    (elu(tensor((3,), Strides=(2**63,))), "InputTensor", 2**64 + 1, f"at most {2**48}"),
    (elu(tensor((2**32,) * 2, Strides=(0, 0))), "InputTensor", 2**64, f"at most {2**48}"),
    (example(ops.Resample, rank=9), "InputTensor", 9, "1 to 8"),
    (gradient("float64", "float32"), "MeanTensor", "FLOAT32", "FLOAT64"),
    (gradient("float16", "float32", ScaleTensor=tensor(CHANNELS, "float16")), "ScaleTensor", "FLOAT16", "FLOAT32"),
    (gradient("float16", "float32", OutputGradientTensor=tensor()), "OutputGradientTensor", "FLOAT32", "FLOAT16"),
]


def check(strict, desc, field, actual, expected):
    with pytest.raises(dml.ValidationError) as caught:
        dml.Device("reference", strict=strict).compile(desc)
    error = caught.value
    assert (error.operator, error.field, error.actual, error.expected) == (desc.type_name, field, actual, expected)
    assert str(error).startswith(f"{desc.type_name}: {field} ")
    assert f"{error.actual}; expected {error.expected}." in str(error)


@pytest.mark.parametrize(("desc", "field", "actual", "expected"), ALWAYS_REFUSED, ids=case_name)
@pytest.mark.parametrize("strict", [False, True])
def test_always_refused(strict, desc, field, actual, expected):
    check(strict, desc, field, actual, expected)


@pytest.mark.parametrize(("desc", "field", "actual", "expected"), REFUSED_WHEN_STRICT, ids=case_name)
def test_refused_only_when_strict(desc, field, actual, expected):
    check(True, desc, field, actual, expected)
    assert errors(desc, strict=False) == []


@pytest.mark.parametrize(("desc", "field", "actual", "expected"), REFUSED_EVEN_WHEN_LENIENT, ids=case_name)
def test_refused_even_when_lenient(desc, field, actual, expected):
    check(False, desc, field, actual, expected)
    assert errors(desc, strict=True)


@pytest.mark.parametrize(
    "desc",
    [
        *map(example, OPERATORS.values()),
        elu(tensor((3, 2), Strides=(2, 3))),  # interleaved, yet no two elements meet
        elu(tensor((1, 3), Strides=(0, 1))),
        elu(tensor((3, 3), Strides=(1, 1)), tensor((3, 3))),
        elu(tensor(TotalTensorSizeInBytes=4096, GuaranteedBaseOffsetAlignment=256)),
        elu(tensor((2**32 - 1,))),
    ],
    ids=case_name,
)
def test_accepted_even_when_strict(desc):
    assert errors(desc, strict=True) == []


def test_every_error_is_listed():
    desc = vary(ops.Gru, BiasTensor=tensor((1, 1, 1, 7), "float16"), ActivationDescs=[])
    assert [error.field for error in errors(desc, strict=False)] == ["BiasTensor", "BiasTensor", "ActivationDescs"]


def test_a_scale_of_nan(device):
    with refused("Scales", expected="finite numbers"):
        device.compile(vary(ops.ResampleGrad, Scales=[1, 1, 1, float("nan")]))
