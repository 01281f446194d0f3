"""OrtValue and IOBinding, on the host and on a GPU or its interpreter."""

import numpy as np
import pytest

import anydml as dml
import anydml.onnx as ours
from anydml.backends.cuda import discovery, presence
from anydml.onnx import OrtValue
from tests.support.onnx_models import assert_close, declare, model, node, peer

CPU, CUDA, DML = "CPUExecutionProvider", "CUDAExecutionProvider", "DmlExecutionProvider"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def summing():
    """total = state + x, and above = x > state."""
    inputs = [declare(name, X, ["rows", 3]) for name in ("x", "state")]
    nodes = [node("Add", "state x", "total"), node("Greater", "x state", "above")]
    return model(nodes, inputs, "total above").SerializeToString()


@pytest.fixture(params=["cpu", "cuda"])
def device_type(request, monkeypatch):
    if request.param == "cuda":
        memory = request.getfixturevalue("gpu").memory
        monkeypatch.setattr(discovery, "open_gpu", lambda index: memory)
        monkeypatch.setattr(presence, "has_gpu", lambda: True)
    return request.param


@pytest.fixture
def session(device_type):
    return ours.InferenceSession(summing(), providers=[CUDA if device_type == "cuda" else CPU])


def test_a_value_describes_itself_as_in_onnx_runtime():
    import onnxruntime

    queries = "shape data_type element_type device_name data_ptr tensor_size_in_bytes has_value is_tensor"
    for array in X, np.array(True), np.int64([1, 2]):
        own, theirs = (kind.ortvalue_from_numpy(array) for kind in (OrtValue, onnxruntime.OrtValue))
        for query in queries.split():
            assert getattr(own, query)() == getattr(theirs, query)(), query
        assert np.shares_memory(np.from_dlpack(own), array) and np.shares_memory(np.asarray(own), array)


def test_outputs_come_in_the_order_of_binding_as_in_onnx_runtime(session):
    results = []
    for runner in session, peer(summing()):
        binding = runner.io_binding()
        binding.bind_cpu_input("x", X)
        binding.bind_cpu_input("state", X[::-1])
        binding.bind_output("above")
        binding.bind_output("total")
        runner.run_with_iobinding(binding)
        results.append(binding.copy_outputs_to_cpu())
    assert_close(*results)


def test_state_stays_on_the_device_and_earlier_results_stay_whole(session, device_type, monkeypatch):
    binding, totals = session.io_binding(), [OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, device_type)]
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(X, device_type, 0))
    binding.bind_output("total", device_type)
    for iteration in range(5):
        with monkeypatch.context() as patch:
            for copy in ("upload", "download") if iteration and device_type == "cuda" else ():
                patch.setattr(session._runner.device.memory, copy, None)
            binding.bind_ortvalue_input("state", totals[-1])
            session.run_with_iobinding(binding)
            totals += binding.get_outputs()
    assert {total.device_name() for total in totals} == {device_type}
    assert_close([total.numpy() for total in totals], [iteration * X for iteration in range(6)])


def test_memory_is_bound_by_address_and_may_be_both_input_and_output(session, device_type):
    binding, x, state = session.io_binding(), *(OrtValue.ortvalue_from_numpy(X.copy(), device_type) for _ in range(2))
    binding.bind_input("x", device_type, 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_input("state", device_type, 0, state.element_type(), (2, 3), state.data_ptr())
    binding.bind_output("total", device_type, 0, np.float32, (2, 3), state.data_ptr())
    binding.bind_ortvalue_output("above", OrtValue.ortvalue_from_numpy(above := np.zeros((2, 3), bool)))
    session.run_with_iobinding(binding)
    copied = binding.copy_outputs_to_cpu()
    x.update_inplace(np.full((2, 3), 5, np.float32))
    session.run_with_iobinding(binding)
    assert_close([copied[0], state.numpy(), above], [2 * X, 2 * X + 5, 2 * X < 5])
    assert binding.get_outputs()[0].data_ptr() == state.data_ptr()


@pytest.mark.parametrize("rows", [2, 0])
def test_values_go_in_and_come_out(session, device_type, rows):
    feeds = {
        "x": OrtValue.ortvalue_from_numpy(X[:rows], device_type),
        "state": OrtValue.ortvalue_from_numpy(X[:rows] + 1),
    }
    (total,) = session.run_with_ort_values(["total"], feeds)
    assert total.device_name() == device_type
    for result in total.numpy(), session.run(None, feeds)[0], ours.InferenceSession(summing()).run(None, feeds)[0]:
        assert_close(result, 2 * X[:rows] + 1)


def test_wrong_bindings_are_refused(session, device_type):
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("state", X)
    small = OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32, device_type)
    for call, cause in [
        (lambda: session.run_with_iobinding(binding), "no output"),
        (lambda: ours.InferenceSession(summing()).run_with_iobinding(binding), "another session"),
        (lambda: binding.bind_output("sum"), '"sum" is no output'),
        (lambda: binding.bind_cpu_input("y", X), '"y" is no input'),
        (lambda: binding.bind_ortvalue_input("x", X), "OrtValue"),
        (lambda: binding.bind_input("x", device_type, 0, np.float32, (2, 3), 0), "buffer_ptr is 0"),
        (lambda: binding.bind_input("x", device_type, 0, np.float32, (-1, 3), 8), "shape"),
        (lambda: binding.bind_output("total", "npu"), "device_type"),
        (lambda: binding.bind_output("total", device_type, buffer_ptr=small.data_ptr()), "element_type and shape"),
        (lambda: (binding.bind_ortvalue_output("total", small), session.run_with_iobinding(binding)), r"\[3, 2\]"),
        (lambda: small.update_inplace(X.T.astype(np.int32)), "int32"),
    ]:
        with pytest.raises(dml.ValidationError, match=cause):
            call()
    assert not small.numpy().any()


def test_the_directml_provider_takes_the_gpu_where_there_is_one(device_type, monkeypatch):
    monkeypatch.setattr(presence, "has_gpu", lambda: device_type == "cuda")
    session = ours.InferenceSession(summing(), providers=[DML])
    assert session.get_providers() == [DML, CPU] and session._runner.device.name.startswith(device_type)
    value = OrtValue.ortvalue_from_numpy(X, "dml")
    assert_close(session.run(["total"], {"x": value, "state": value}), [2 * X])


def test_pytorch_tensors_are_bound_where_they_lie(cuda):
    import torch

    assert ours.get_available_providers() == [CUDA, DML, CPU] and ours.get_device() == "GPU"
    stream = torch.cuda.Stream()
    session = ours.InferenceSession(summing(), providers=[(CUDA, {"user_compute_stream": stream.cuda_stream})])
    x, total, binding = torch.zeros(2, 3, device="cuda"), torch.zeros(2, 3, device="cuda"), session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data_ptr())
    binding.bind_ortvalue_input("state", OrtValue.from_dlpack(x))
    binding.bind_output("total", "cuda", 0, np.float32, total.shape, total.data_ptr())
    binding.bind_output("above", "cuda")
    session.run_with_iobinding(binding)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)  # cycles, so that the run must wait for this stream
        x.fill_(4)
    session.run_with_iobinding(binding)
    bound, above = map(torch.from_dlpack, binding.get_outputs())
    assert bound.data_ptr() == total.data_ptr() and total.eq(8).all()
    assert above.is_cuda and above.dtype == torch.bool and not above.any()
    assert_close(session.run(["total"], {"x": x, "state": X}), [X + 4])
