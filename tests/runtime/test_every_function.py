"""Each function, given the arrays and attributes of its operator's example, gives what the description gives."""

import inspect

import numpy as np
import pytest

import anydml as dml
from anydml.runtime import plan_cache, prepared
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from anydml.schema.tensor_lists import flatten_lists, group_lists
from tests.support.examples import arrays_for, example

REFERENCE = dml.Device("reference")


@pytest.fixture(autouse=True)
def functions_on_the_reference_device(monkeypatch):
    monkeypatch.setattr(prepared, "_device", lambda card: REFERENCE)
    monkeypatch.setattr(plan_cache, "shared", plan_cache.PlanCache())


def keywords_for(function, desc):
    outputs = list(desc.tensors(Kind.OUTPUT).values())
    known = {field.argument: getattr(desc, field.name) for field in desc.fields() if not field.is_tensor}
    known |= {"data_type": outputs[0].DataType, "sizes": outputs[0].Sizes}
    if desc.type_name == "SPLIT":
        known["sections"] = [tensor.Sizes[desc.Axis] for tensor in outputs]
    elif desc.type_name.startswith("TOP_K"):
        known["data_type"] = desc.OutputIndexTensor.DataType
    elif desc.type_name == "DIAGONAL_MATRIX1":  # its input says both
        del known["data_type"], known["sizes"]
    parameters = inspect.signature(function).parameters
    return {name: known.get(name, True) for name in parameters if name in known or name.startswith("with_")}


def listed(result):
    return result if isinstance(result, tuple | list) else [result]


@pytest.mark.parametrize("name", OPERATORS)
def test_every_function(name):
    function, desc = getattr(dml, name.lower()), example(OPERATORS[name])
    arrays, keywords = group_lists(arrays_for(desc)), keywords_for(function, desc)
    inputs = [arrays.get(field) for field in desc.tensor_names()[0]]
    expected = flatten_lists(desc, REFERENCE.compile(desc)(arrays))
    for _ in range(2):  # the second call finds what the first prepared
        result = function(*inputs, **keywords)
        for slot, actual in zip(desc.all_slots(Kind.OUTPUT), listed(result), strict=True):
            if slot in expected:
                np.testing.assert_array_equal(actual.ravel(), expected[slot].ravel(), slot, strict=True)
    again = function(*inputs, **keywords, out=result)
    assert list(map(id, listed(again))) == list(map(id, listed(result)))
