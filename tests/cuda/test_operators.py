"""One small case of every operator. `--device interpreter` or `--device cuda` runs all their tests."""

import pytest
from support.oracles import Draw, check, oracles

from anydml.ops.operator import OPERATORS


@pytest.mark.parametrize("name", sorted(kind.type_name for kind in oracles()))
def test_a_plain_case(gpu, rng, name):
    check(gpu, oracles()[OPERATORS[name]](Draw(rng, plain=True), OPERATORS[name]), rng)
