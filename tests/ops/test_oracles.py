"""Every operator against an oracle outside anydml, with random attributes, types and strides."""

import pytest

from anydml import ops
from anydml.schema.operator import OPERATORS
from tests.support.activations import ACTIVATIONS
from tests.support.normalization import NORMALIZATIONS
from tests.support.oracles import Draw, check, oracles

# These operators have test files of their own, which go further.
RESAMPLINGS = (ops.Resample, ops.Resample1, ops.Resample2, ops.ResampleGrad, ops.ResampleGrad1)
TESTED_APART = {*ACTIVATIONS, *NORMALIZATIONS, *RESAMPLINGS, ops.Gru}

NAMES = sorted(kind.type_name for kind in oracles())


def test_every_operator_has_an_oracle():
    assert set(OPERATORS.values()) == TESTED_APART | oracles().keys()


@pytest.mark.parametrize("name", NAMES)
def test_random_cases(request, device, rng, name):
    for _ in range(request.config.option.cases):
        check(device, oracles()[OPERATORS[name]](Draw(rng), OPERATORS[name]), rng)
