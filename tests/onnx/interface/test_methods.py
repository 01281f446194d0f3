"""The small methods of ONNX Runtime's interface. Where anydml accepts a call, the same test runs on both libraries."""

import importlib

import numpy as np
import pytest

import anydml as dml
import anydml.onnx
from tests.support.onnx_models import declare, model, node

CPU = "CPUExecutionProvider"
X = np.float32([1, -2, 3])
Y = np.float32([10, 20, 30])


@pytest.fixture(params=["anydml.onnx", "onnxruntime"])
def runtime(request):
    return importlib.import_module(request.param)


@pytest.fixture
def session(runtime):
    nodes = [node("Add", "x y", "total"), node("Neg", "x", "negated")]
    source = model(nodes, [declare("x", X), declare("y", Y)], "total negated").SerializeToString()
    return runtime.InferenceSession(source, providers=[CPU])


@pytest.fixture
def binding(session):
    """A binding of every input and output, which has been run once."""
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("y", Y)
    binding.bind_output("total")
    binding.bind_output("negated")
    session.run_with_iobinding(binding)
    return binding


def test_clearing_the_inputs_forgets_them_all_and_keeps_the_outputs(session, binding):
    binding.clear_binding_inputs()
    binding.bind_cpu_input("x", 2 * X)
    with pytest.raises(Exception, match=r"\by\b"):
        session.run_with_iobinding(binding)

    binding.bind_cpu_input("y", Y)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [2 * X + Y, -2 * X])


def test_clearing_the_outputs_keeps_the_inputs_and_the_results_already_taken(session, binding):
    total, _ = binding.get_outputs()
    binding.clear_binding_outputs()
    assert binding.copy_outputs_to_cpu() == []
    with pytest.raises(Exception, match=r"(?i)at least one"):
        session.run_with_iobinding(binding)

    binding.bind_output("negated")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-X])
    if isinstance(total, anydml.onnx.OrtValue):  # ONNX Runtime's own values point into the binding
        np.testing.assert_array_equal(total.numpy(), X + Y)


def test_options_have_providers_once_one_is_added(runtime):
    options = runtime.SessionOptions()
    assert options.has_providers() is False
    options.add_provider(CPU, {})
    assert options.has_providers() is True
    assert runtime.SessionOptions().has_providers() is False


def test_run_options_keep_their_own_entries(runtime, session):
    options = runtime.RunOptions()
    options.add_run_config_entry("gpu_graph_id", "1")
    options.add_run_config_entry("gpu_graph_id", "-1")
    assert options.get_run_config_entry("gpu_graph_id") == "-1"
    with pytest.raises(RuntimeError, match="gpu_graph_id"):
        runtime.RunOptions().get_run_config_entry("gpu_graph_id")
    np.testing.assert_array_equal(session.run(["total"], {"x": X, "y": Y}, options), [X + Y])


def test_dense_values_are_not_sparse(runtime, binding):
    for value in runtime.OrtValue.ortvalue_from_numpy(np.zeros(3, np.float32)), *binding.get_outputs():
        assert value.is_tensor() and value.is_sparse_tensor() is False


def test_an_adapter_is_refused_with_the_alternative():
    with pytest.raises(dml.ValidationError, match=r"(?s)An adapter.*Feed its weights as inputs"):
        anydml.onnx.RunOptions().add_active_adapter(object())
