"""Each of ONNX's own node tests passes or is refused by name, and those of DirectML's types pass."""

import re

import pytest

import anydml as dml
from tests.support.onnx_node_cases import node_cases, run_case

# Why the expected values of a case are at fault, by a pattern of its name.
AT_FAULT = {
    "test_training_dropout(_default)?(_mask)?|test_bernoulli.*": "it needs the very numbers that NumPy draws",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what ceil_mode adds as padding, which neither the specification nor ONNX Runtime does"
    ),
    "test_dft_inverse(_opset19)?": "it expects 1.9e-7 within 1e-7 where the true value is 0",
    "test_attention_4d(_causal)?_fp16(_expanded)?": "its values are further from the exact ones than ours are",
}


@pytest.fixture(scope="module")
def device(request):
    return dml.Device("cuda" if "cuda" in request.config.option.device else "cpu")


@pytest.fixture(scope="module")
def in_scope(shared):
    """The cases with ordinary tensors and only the types that ONNX Runtime's DirectML provider registers."""
    return set((shared / "onnx" / "node_cases.txt").read_text(encoding="utf-8").split())


@pytest.mark.parametrize("name", node_cases())
def test_node(device, in_scope, name):
    try:
        run_case(node_cases()[name], device)
    except AssertionError:
        if reasons := [reason for pattern, reason in AT_FAULT.items() if re.fullmatch(pattern, name)]:
            pytest.xfail(reasons[0])
        raise
    except dml.ValidationError as error:
        if name in in_scope or not (error.label or error.field.startswith('The input "')):
            raise
        pytest.skip(f"refused: {error}")
