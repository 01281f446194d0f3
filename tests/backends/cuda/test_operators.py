"""One small case of every operator. `--device interpreter` or `--device cuda` runs all their tests."""

import pytest

from anydml.schema.operator import OPERATORS
from tests.support.oracles import Draw, check, oracles


@pytest.mark.parametrize("name", sorted(kind.type_name for kind in oracles()))
def test_a_plain_case(gpu, rng, name):
    check(gpu, oracles()[OPERATORS[name]](Draw(rng, plain=True), OPERATORS[name]), rng)
