"""Tables in exact arithmetic may stand for PyTorch's rounded coordinates only where they are the same."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml.torch
from anydml.torch import pixels


@pytest.mark.parametrize("rule", pixels.Rule)
@pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")])
def test_an_exact_table_is_the_rounded_one(rule, dtype):
    exact = 0
    cases = [(length, scale) for length in (1, 7, 1000) for scale in (1, 2, 3, 5, 7, 8, 25, 41, 0.5, 2 / 3, 0.4, 1.7)]
    for length, scale in [*cases, (2**22 // 3, 3)] if rule is pixels.Rule.NEAREST else cases:
        size, step = max(int(length * scale), 1), float(dtype.type(1 / scale))
        table = pixels._table(length, size, step, dtype, rule)
        if table.period():
            exact += 1
            ours, rounded = table.matrix(), pixels.RoundedTable(length, size, step, dtype, rule).matrix()
            for field in "start", "index", "weight":
                assert np.array_equal(getattr(ours, field), getattr(rounded, field)), (length, scale)
    assert exact >= 15


@pytest.mark.parametrize(("mode", "scale"), [("linear", 2), ("linear", 3), ("nearest", 3), ("nearest-exact", 0.5)])
def test_each_new_length_agrees_with_pytorch(mode, scale):
    generator = torch.Generator().manual_seed(0)
    for length in (*range(30, 50), 2047, 2048, 2049, 70_001):
        x = torch.randn(2, 3, length, generator=generator, requires_grad=True)
        ours, theirs = (f(x, scale_factor=scale, mode=mode) for f in (anydml.torch.interpolate, F.interpolate))
        dy = torch.randn(theirs.shape, generator=generator)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(torch.autograd.grad(ours, x, dy), torch.autograd.grad(theirs, x, dy))
