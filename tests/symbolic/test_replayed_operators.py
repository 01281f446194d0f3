"""Every operator, recorded with symbols for all its sizes and strides. Each six `--cases` add a random description."""

import functools

import pytest

from anydml.backends.cpu.backend import CpuBackend
from anydml.schema.operator import OPERATORS
from tests.support.examples import example
from tests.support.oracles import Draw, oracles
from tests.support.symbolic_planning import Planner, layout_numbers, program_with_layouts, resized_numbers

CASES_FOR_EACH_DRAW = 6


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OPERATORS)
def test_replayed_plans_equal_plain_ones(request, name, rng):
    kind = OPERATORS[name]
    descriptions = [example(kind)]
    if kind in oracles():
        draws = request.config.option.cases // CASES_FOR_EACH_DRAW
        descriptions += [oracles()[kind](Draw(rng), kind).desc for _ in range(draws)]
    for desc in descriptions:
        print(desc)  # pytest shows this for a test that fails
        planner = Planner(CpuBackend(threads=2), functools.partial(program_with_layouts, desc))
        assert planner.check(layout_numbers(desc))
        old = int(rng.choice([size for tensor in desc.tensors().values() for size in tensor.Sizes if size > 1] or [1]))
        for new in old + 1, int(rng.choice([1, 16, 2 * old, 65])):
            planner.check(resized_numbers(desc, old, new))
