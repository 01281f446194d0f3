"""A reduction with too few groups for many threads is cut into chunks, which no thread count changes."""

import re

import numpy as np
import pytest

import anydml as dml
from tests.support.accuracy import assert_same_bits


@pytest.mark.parametrize(("groups", "length"), [(16, 1 << 16), (21, 70_001), (32, 1 << 16)])
def test_long_sums_of_16_to_32_groups_have_more_tasks_than_groups(rng, groups, length):
    x = rng.uniform(0, 1, (groups, length)).astype(np.float32)
    desc, _ = dml.ops.Reduce.describe(dml.TensorDesc(x.dtype, x.shape), function="sum", axes=[1])
    one, many = (dml.Device("cpu", threads=threads).compile(desc) for threads in (1, 64))
    assert int(re.search(r"\((\d+) tasks", many.explain())[1]) > groups
    sums = many(InputTensor=x)["OutputTensor"]
    np.testing.assert_allclose(sums, x.sum(1, np.float64, keepdims=True), rtol=3e-7)
    assert_same_bits(sums, one(InputTensor=x)["OutputTensor"])
