import json
import math
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anydml as dml
from anydml.schema.operator import OPERATORS
from tests.support.filled import filled

TENSOR = {"DataType": "FLOAT32", "Sizes": [2, 3]}
LEAKY = {"InputTensor": TENSOR, "OutputTensor": TENSOR, "Alpha": 0.25}
RESAMPLE = {"InputTensor": TENSOR, "OutputTensor": TENSOR, "InterpolationMode": "LINEAR", "Scales": [1, 1]}
NORMALIZATION = {"Spatial": True, "Epsilon": 0}


def leaky(**fields):
    return {"type": "DML_OPERATOR_ACTIVATION_LEAKY_RELU", "desc": {**LEAKY, **fields}}


def with_tensor(**fields):
    return leaky(InputTensor={**TENSOR, **fields})


@pytest.mark.parametrize("optional", [True, False])
@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_survives_strict_json(name, optional):
    desc = filled(OPERATORS[name], optional)
    assert dml.from_json(json.loads(json.dumps(desc.to_json(), allow_nan=False))) == desc


def test_the_written_form():
    tensor = dml.TensorDesc("float32", (2, 3))
    desc = dml.ops.Resample(InputTensor=tensor, OutputTensor=tensor, InterpolationMode="linear", Scales=[0.1, 1])
    fields = {**RESAMPLE, "InterpolationMode": "DML_INTERPOLATION_MODE_LINEAR", "ScaleCount": 2, "Scales": [0.1, 1]}
    assert desc.to_json() == {"type": "DML_OPERATOR_RESAMPLE", "desc": fields}


@settings(derandomize=True, database=None)
@given(st.floats(width=32))
def test_every_float_is_kept(alpha):
    text = json.dumps(dml.ops.ActivationLeakyRelu(Alpha=alpha).to_json(), allow_nan=False)
    assert repr(dml.from_json(json.loads(text)).Alpha) == repr(alpha)


@pytest.mark.parametrize(
    "source",
    [
        {"Type": "ACTIVATION_LEAKY_RELU", "Desc": LEAKY},
        {"type": "activation_leaky_relu", **LEAKY},
        {"name": "keys beside the fields are not ours", **leaky()},
        with_tensor(DataType="DML_TENSOR_DATA_TYPE_FLOAT32", DimensionCount=2, Strides=[], TotalTensorSizeInBytes=0),
        with_tensor(Flags=["DML_TENSOR_FLAG_NONE"], Type="BUFFER"),
        leaky(InputTensor={"Type": "DML_TENSOR_TYPE_BUFFER", "Desc": TENSOR}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_spellings_of_one_description(source):
    tensor = dml.TensorDesc("float32", (2, 3))
    assert dml.from_json(source) == dml.ops.ActivationLeakyRelu(InputTensor=tensor, OutputTensor=tensor, Alpha=0.25)


@pytest.mark.parametrize(
    ("source", "field"),
    [
        (leaky(Alpha="0.1"), "Alpha"),
        (leaky(Alpha=True), "Alpha"),
        (leaky(Alpha=10**5000), "Alpha"),
        (leaky(Alpha=1e39), "Alpha"),
        ({"type": "ACTIVATION_LEAKY_RELU"}, "Alpha"),
        (leaky(InputTensor=None), "InputTensor"),
        (with_tensor(Sizes=[2.0, 3]), "InputTensor.Sizes[0]"),
        (with_tensor(Sizes=[2, -3]), "InputTensor.Sizes[1]"),
        (with_tensor(Sizes=[2**63] * 10000), "InputTensor.Sizes"),
        (with_tensor(DataType=1), "InputTensor.DataType"),
        (with_tensor(DimensionCount=3), "InputTensor.DimensionCount"),
        (with_tensor(Strides=[1]), "InputTensor.Strides"),
        (with_tensor(Flags=["OWNED"]), "InputTensor.Flags[0]"),
        (with_tensor(Type="FLOAT32"), "InputTensor.Type"),
        ({"type": "RESAMPLE", **RESAMPLE}, "ScaleCount"),
        ({"type": "RESAMPLE", **RESAMPLE, "ScaleCount": 4}, "ScaleCount"),
        ({"type": "BATCH_NORMALIZATION", **NORMALIZATION, "Spatial": 1}, "Spatial"),
        ({"type": "BATCH_NORMALIZATION", **NORMALIZATION, "FusedActivation": {"Type": "X"}}, "FusedActivation.Type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_operator_and_the_field(source, field):
    with pytest.raises(dml.ValidationError) as refusal:
        dml.from_json(source)
    assert (refusal.value.operator, refusal.value.field) == (source["type"].removeprefix("DML_OPERATOR_"), field)


def filling(data_type, value):
    tensor = {"DataType": data_type, "Sizes": [1]}
    return {"type": "FILL_VALUE_CONSTANT", "OutputTensor": tensor, "ValueDataType": data_type, "Value": value}


@pytest.mark.parametrize(
    ("data_type", "given", "value", "written"),
    [
        ("FLOAT32", {"Float32": 0.1}, 0.10000000149011612, 0.1),
        ("FLOAT32", "-inf", -math.inf, {"Float32": "-inf"}),
        ("FLOAT64", 0.1, 0.1, 0.1),
        ("FLOAT16", {"UInt16": 0x3E00}, 1.5, 1.5),
        ("FLOAT16", "inf", math.inf, {"UInt16": 0x7C00}),
        ("UINT64", {"UInt64": 2**64 - 1}, 2**64 - 1, 2**64 - 1),
        ("INT8", -128, -128, -128),
    ],
)
def test_scalar_unions(data_type, given, value, written):
    desc = dml.from_json(filling(data_type, given))
    assert (desc.Value, desc.to_json()["desc"]["Value"]) == (value, written)


@pytest.mark.parametrize(
    ("source", "field"),
    [
        (filling("INT8", 128), "Value"),
        (filling("FLOAT16", 1e9), "Value"),
        (filling("INT32", 1.0), "Value"),
        (filling("INT4", 1), "Value"),
        (filling("FLOAT32", True), "Value"),
        (filling("FLOAT32", {"Int32": 1}), "Value.Float32"),
        (filling("FLOAT16", {"UInt16": 1.5}), "Value.UInt16"),
        ({**filling("INT8", 1), "ValueDataType": "BYTE"}, "ValueDataType"),
        ({"type": "ELEMENT_WISE_ABS", "ScaleBias": {"Scale": 1}}, "ScaleBias.Bias"),
        ({"type": "ELEMENT_WISE_ABS", "ScaleBias": [1, 0]}, "ScaleBias"),
        ({"type": "JOIN", "InputCount": 2, "InputTensors": [TENSOR], "Axis": 0}, "InputCount"),
        ({"type": "JOIN", "InputCount": 0, "Axis": 0}, "InputTensors"),
        ({"type": "JOIN", "InputCount": 1, "InputTensors": [TENSOR], "Axis": -1}, "Axis"),
    ],
)
def test_wrong_numbers_and_arrays(source, field):
    with pytest.raises(dml.ValidationError) as refusal:
        dml.from_json(source)
    assert refusal.value.field == field


def test_the_batch_norm_gradients_epsilon_may_be_left_out_and_is_then_zero_as_in_dxdispatch():
    source = filled(dml.ops.BatchNormalizationGrad, True).to_json()
    del source["desc"]["Epsilon"]
    with warnings.catch_warnings(action="error"):
        assert dml.from_json(source).Epsilon == 0
    source["type"] = "BATCH_NORMALIZATION_TRAINING_GRAD"
    with pytest.raises(dml.ValidationError, match="Epsilon is absent"):
        dml.from_json(source)


def test_scatter_is_written_as_dxdispatch_names_it():
    source = filled(dml.ops.ScatterElements).to_json()
    assert source["type"] == "DML_OPERATOR_SCATTER"
    assert dml.from_json(source) == dml.from_json({**source, "type": "DML_OPERATOR_SCATTER_ELEMENTS"})


def test_unknown_keys_get_the_nearest_name():
    with pytest.warns(UserWarning, match=r"InputTensor\.Stride is not a known key.* Strides\."):
        dml.from_json(with_tensor(Stride=[3, 1]))
    with pytest.warns(UserWarning, match="nearest known key is Alpha"), pytest.raises(ValueError, match="case-sens"):
        dml.from_json({"type": "ACTIVATION_LEAKY_RELU", "desc": {"alpha": 1}})


@pytest.mark.parametrize(
    ("source", "field"),
    [
        ({"type": "BATCH_NORMALIZATION", "desc": NORMALIZATION, "FusedActivation": leaky()}, "FusedActivation"),
        (leaky(InputTensor={"Desc": TENSOR, "Strides": [1, 2]}), "InputTensor.Strides"),
        (
            {
                "type": "ELEMENT_WISE_ADD1",
                "FusedActivation": {"Type": "ACTIVATION_ELU", "Desc": {"Alpha": 1}, "Alpha": 2},
            },
            "FusedActivation.Alpha",
        ),
    ],
)
def test_a_field_outside_desc_is_not_dropped_in_silence(source, field):
    with pytest.warns(UserWarning, match=f": {field} is ignored, since it is beside [Dd]esc"):
        dml.from_json(source)


def test_a_second_desc_in_other_letter_case_is_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="desc is ignored, since there is a Desc too"):
        desc = dml.from_json({"type": "ACTIVATION_ELU", "Desc": {"Alpha": 1}, "desc": {"Alpha": 2}})
    assert desc.Alpha == 1


@pytest.mark.filterwarnings("error")
def test_the_operators_type_is_not_taken_for_a_misplaced_field():
    desc = dml.from_json({"Type": "RANDOM_GENERATOR", "Desc": {"Type": "PHILOX_4X32_10"}})
    assert desc.Type is dml.RandomGeneratorType.PHILOX_4X32_10


def test_tensors_of_a_nested_activation_are_ignored_as_in_dxdispatch():
    with pytest.warns(UserWarning, match=r"FusedActivation\.\w+Tensor is ignored"):
        desc = dml.from_json({"type": "BATCH_NORMALIZATION", **NORMALIZATION, "FusedActivation": leaky()})
    assert desc.FusedActivation == dml.ops.ActivationLeakyRelu(Alpha=0.25)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("DML_OPERATOR_GUR", "Did you mean DML_OPERATOR_GRU?"),
        ("LEAKY_RELU", "Did you mean DML_OPERATOR_ACTIVATION_LEAKY_RELU?"),
        ("BATCH_NORMALISATION_GRAD", "Did you mean DML_OPERATOR_BATCH_NORMALIZATION_GRAD?"),
        ("ACTIVATION_SOFTNESS", "`anydml ops` lists them."),
    ],
)
def test_an_unknown_operator_is_refused_by_name(name, hint):
    with pytest.raises(dml.ValidationError, match=name) as refusal:
        dml.from_json({"type": name, "desc": {}})
    assert refusal.value.why == hint


def test_endless_nesting_is_refused():
    source = {"type": "BATCH_NORMALIZATION", **NORMALIZATION}
    source["FusedActivation"] = source
    with pytest.raises(dml.ValidationError, match="nested too deeply"):
        dml.from_json(source)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "nan", "FLOAT16", "GRU"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["Type", "Desc", "Sizes", "DataType"]), inner),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.sampled_from(["GRU", "RESAMPLE2", "BATCH_NORMALIZATION", "ELEMENT_WISE_CLIP1", "UPSAMPLE_2D", "JOIN"]), st.data()
)
def test_any_value_is_read_or_refused(name, data):
    source = filled(OPERATORS[name]).to_json()
    source["desc"][data.draw(st.sampled_from(list(source["desc"])))] = data.draw(ANY_JSON)
    with warnings.catch_warnings(action="ignore"):
        try:
            assert dml.from_json(source).type_name == name
        except dml.ValidationError as refusal:
            assert refusal.operator == name
