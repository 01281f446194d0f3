"""ONNX Runtime and OpenVINO, each at its best. Both optimise fully unless told not to."""

import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bench.harness.case import THREADS

# Neither may report home. OpenVINO's telemetry comes with its conversion tools, which it can do without.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools"] = sys.modules["openvino_telemetry"] = None

import onnxruntime  # noqa: E402
import openvino.passes  # noqa: E402

Arrays = Mapping[str, np.ndarray]


def onnxruntime_session(model: bytes, threads: int = THREADS) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def bind_onnxruntime(session: onnxruntime.InferenceSession, inputs: Arrays, outputs: Arrays) -> Callable[[], Any]:
    binding = session.io_binding()
    for bind, arrays in (binding.bind_input, inputs), (binding.bind_output, outputs):
        for name, array in arrays.items():
            bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return functools.partial(session.run_with_iobinding, binding)


_openvino_core = functools.cache(openvino.Core)


def openvino_model(
    model: bytes, threads: int = THREADS, carried: Mapping[str, str] | None = None, shapes: Mapping | None = None
) -> openvino.CompiledModel:
    """The `carried` inputs, each with the output that feeds it, become the model's own state."""
    core = _openvino_core()
    graph = core.read_model(model)
    if shapes:
        graph.reshape({name: openvino.PartialShape(list(shape)) for name, shape in shapes.items()})
    if carried:
        passes = openvino.passes.Manager()
        passes.register_pass(openvino.passes.MakeStateful(dict(carried)))
        passes.run_passes(graph)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # left alone, it computes in bfloat16 where the processor has that
    }
    return core.compile_model(graph, "CPU", settings)


def openvino_request(model: openvino.CompiledModel, arrays: Arrays) -> openvino.InferRequest:
    request = model.create_infer_request()
    for name, array in arrays.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    return request
