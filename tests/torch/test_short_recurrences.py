"""The gradients of a few steps, at sizes where the CPU's kernels share unpacked weights among threads."""

import pytest
import torch

from tests.torch.test_recurrent_operators import Case


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((1, 1, 300, 270), {}),
        ((1, 1, 70, 141), {"dtype": torch.float16, "bidirectional": True}),
        ((3, 4, 1, 141), {"bias": False}),
        ((1, 32, 70, 141), {}),
        ((1, 70, 30, 50), {}),
        ((1, 3, 70, 141), {"dtype": torch.bfloat16}),
        ((3, 4, 70, 141), {"lengths": [3, 1, 2, 3], "bidirectional": True}),
    ],
    ids=str,
)
def test_both_passes_match_stock(sizes, options):
    Case("LSTM", *sizes, **options).check("cpu")
