"""ONNX Runtime and OpenVINO, in each way that might be their quickest. Both optimise fully unless told not to."""

import functools
import io
import warnings
from collections.abc import Iterator

import torch

from bench import peers
from bench.case import THREADS, Contender, empty
from bench.networks.calling import CALLS, Arrays, contender
from bench.networks.network import Network
from bench.peers import openvino

# The extension's own method. The one in Python around it takes several microseconds to look at its arguments.
_infer = openvino._pyopenvino.InferRequest.infer


def ways(network: Network, like: Arrays) -> Iterator[tuple[str, str, Contender]]:
    """Each has an engine and a remark. A network of one frame may be too small to share between threads."""
    plain = _export(network)
    for threads in (THREADS, 1) if network.carried else (THREADS,):
        remark = f"{threads} thread{'s' * (threads > 1)}"
        yield "onnxruntime", remark, _onnxruntime(network, like, plain, threads)
        if network.fused_onnx:
            yield "onnxruntime", f"{remark}, fused", _onnxruntime(network, like, network.fused_onnx(), threads)
        model = peers.openvino_model(plain, threads)
        yield "openvino", remark, contender(network, like, functools.partial(_bind_openvino, model))
        if network.carried:
            yield "openvino", f"{remark}, stateful", _stateful_openvino(network, like, plain, threads)


def _export(network: Network) -> bytes:
    names, file = {"input_names": list(network.inputs), "output_names": network.outputs}, io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of the exporter's age, and of batch sizes that never change
        torch.onnx.export(network.module, network.tensors(), file, **names, opset_version=20, dynamo=False)
    return file.getvalue()


def _onnxruntime(network: Network, like: Arrays, model: bytes, threads: int) -> Contender:
    session = peers.onnxruntime_session(model, threads)

    def bind(inputs: Arrays, outputs: Arrays):
        (binding,) = peers.bind_onnxruntime(session, inputs, outputs).args
        return functools.partial(session._sess.run_with_iobinding, binding._iobinding, None)  # as for _infer

    return contender(network, like, bind)


def _bind_openvino(model, inputs: Arrays, outputs: Arrays):
    return functools.partial(_infer, peers.openvino_request(model, inputs, outputs), {}, True, False)


def _stateful_openvino(network: Network, like: Arrays, model: bytes, threads: int) -> Contender:
    """It keeps the state to itself."""
    inputs = {name: array for name, array in network.inputs.items() if name not in network.carried}
    outputs = {name: empty(a.shape, a.dtype) for name, a in like.items() if name not in network.carried.values()}
    infer = _bind_openvino(peers.openvino_model(model, threads, network.carried), inputs, outputs)
    for state in infer.args[0].query_state():
        state.state = openvino.Tensor(next(a for name, a in network.inputs.items() if state.name.startswith(name)))

    def run() -> None:
        infer()
        infer()

    return Contender(run, lambda _: outputs, repeats=CALLS)
