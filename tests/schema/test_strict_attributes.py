"""Attributes that run by default, and that `strict` refuses."""

import dataclasses

import pytest

import anydml as dml
from anydml import ops
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from anydml.schema.validation import errors
from tests.support.examples import example, refused

HOSTS = [(kind, field) for kind in OPERATORS.values() for field in kind.fields() if field.kind is Kind.OPERATOR]


@pytest.mark.parametrize("steepness", [0.5, -2, float("nan")])
def test_a_steepness_below_1(steepness):
    desc = dataclasses.replace(example(ops.ActivationSoftplus), Steepness=steepness)
    dml.Device("reference").compile(desc)
    with refused("Steepness"):
        dml.Device("reference", strict=True).compile(desc)


@pytest.mark.parametrize(("kind", "field"), HOSTS, ids=[kind.type_name for kind, _ in HOSTS])
def test_a_nested_steepness_below_1(kind, field):
    def refused_fields(steepness, strict):
        host, softplus = example(kind), ops.ActivationSoftplus(Steepness=steepness)
        nested = (softplus, *[ops.ActivationTanh()] * (len(getattr(host, field.name)) - 1)) if field.count else softplus
        return [error.field for error in errors(dataclasses.replace(host, **{field.name: nested}), strict)]

    assert refused_fields(0.5, strict=False) == refused_fields(1, strict=True) == []
    assert refused_fields(0.5, strict=True) == [field.name + "[0]" * bool(field.count) + ".Steepness"]
