"""Builds small ONNX models, and holds anydml's results to ONNX Runtime's."""

import numpy as np
import onnx
from onnx import helper

import anydml.onnx

IR_VERSION = 10


def declare(name, array, shape=None):
    """An input or an output with the array's type, and by default its shape."""
    array = np.asarray(array)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape if shape is None else shape)


def node(type_name, inputs, outputs="y", **attributes):
    """Names are separated by spaces, with - for an absent one. A type may have its domain in front."""
    domain, _, op_type = type_name.rpartition(".")
    inputs, outputs = ([name.replace("-", "") for name in names.split()] for names in (inputs, outputs))
    return helper.make_node(op_type, inputs, outputs, domain=domain, **attributes)


def graph(nodes, inputs=(), outputs="y", weights=None):
    """`inputs` are declarations, or arrays by name. `outputs` are declarations, or names that declare nothing."""
    if isinstance(inputs, dict):
        inputs = [declare(name, array) for name, array in inputs.items()]
    if isinstance(outputs, str):
        outputs = [onnx.ValueInfoProto(name=name) for name in outputs.split()]
    initializers = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()]
    return helper.make_graph(nodes, "test", inputs, outputs, initializers)


def model(nodes, inputs=(), outputs="y", weights=None, opset=21, functions=()):
    opsets = {"": opset, "com.microsoft": 1} | {function.domain: 1 for function in functions}
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    return helper.make_model(
        graph(nodes, inputs, outputs, weights), opset_imports=imports, ir_version=IR_VERSION, functions=functions
    )


def session(device, proto):
    return anydml.onnx.InferenceSession(proto, device=device)


def peer(source):
    """ONNX Runtime's session on one thread, which runs each node as it is given."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def assert_close(actual, expected, tolerance=1e-5):
    """Floats agree to this fraction of the largest finite magnitude, and all else exactly, as do types and shapes."""
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs, tolerance)
    elif expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def agree(device, nodes, feeds, outputs="y", weights=None, opset=21, tolerance=1e-5):
    """Runs the nodes in anydml and in ONNX Runtime, and compares. Returns anydml's outputs."""
    feeds = {name: np.asarray(array) for name, array in feeds.items()}
    proto = model(nodes if isinstance(nodes, list) else [nodes], feeds, outputs, weights, opset)
    actual = session(device, proto).run(None, feeds)
    assert_close(actual, peer(proto).run(None, feeds), tolerance)
    return actual


def explanation(session, feeds):
    """The kernels of every stage that a run goes through."""
    texts = []
    session._runner.observer = lambda executable, arrays: texts.append(executable.explain())
    session.run(None, feeds)
    session._runner.observer = None
    return "\n".join(texts)
