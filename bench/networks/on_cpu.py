"""Sets up anydml, and ONNX Runtime and OpenVINO in each way that might be their quickest, with the same bindings."""

import functools
import io
import warnings
from collections.abc import Callable
from typing import Any

import torch

from bench.harness.case import THREADS
from bench.harness.comparison import SetUps
from bench.harness.contender import Contender
from bench.networks.network import Network
from bench.peers import onnx_runtimes
from bench.peers.onnx_runtimes import Arrays, openvino
from bench.problem import aligned, empty

CALLS = 2  # in each run of a network that carries state

# The extension's own method. The one in Python around it takes several microseconds to look at its arguments.
_infer = openvino._pyopenvino.InferRequest.infer


def contender(network: Network, like: Arrays, bind: Callable[[Arrays, Arrays], Callable[[], Any]]) -> Contender:
    """`bind` takes inputs and outputs. State goes to and fro between two bindings, so that nobody has to copy it."""
    inputs = network.inputs | {name: aligned(network.inputs[name]) for name in network.carried}
    outputs = {name: empty(array.shape, array.dtype) for name, array in like.items()}
    returned = outputs | {source: inputs[name] for name, source in network.carried.items()}

    def results(_: Any) -> list:
        return [(inputs | outputs | returned)[name] for name in like]  # which also keeps all the arrays alive

    there = bind(inputs, outputs)
    if not network.carried:
        return Contender(there, results)
    back = bind(inputs | {name: outputs[source] for name, source in network.carried.items()}, returned)
    return Contender(lambda: (there(), back()), results, repeats=CALLS)


def peers(network: Network, like: Arrays) -> SetUps:
    """A network of one frame may be too small to share between threads."""
    plain, found = functools.cache(lambda: _export(network)), {}
    ways = {"onnxruntime#plain": (_onnxruntime, plain), "openvino#plain": (_openvino, plain)}
    if network.fused_onnx:
        ways["onnxruntime#fused"] = _onnxruntime, network.fused_onnx
    if network.carried:
        ways["openvino#stateful"] = _stateful_openvino, plain
    for threads in (THREADS, 1) if network.carried else (THREADS,):
        for name, (set_up, model) in ways.items():
            found[f"{name}-{threads}"] = functools.partial(set_up, network, like, model, threads)
    return found


def _export(network: Network) -> bytes:
    names, file = {"input_names": list(network.inputs), "output_names": network.outputs}, io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of the exporter's age, and of batch sizes that never change
        torch.onnx.export(network.module, network.tensors(), file, **names, opset_version=20, dynamo=False)
    return file.getvalue()


def _onnxruntime(network: Network, like: Arrays, model: Callable[[], bytes], threads: int) -> Contender:
    session = onnx_runtimes.onnxruntime_session(model(), threads)

    def bind(inputs: Arrays, outputs: Arrays):
        (binding,) = onnx_runtimes.bind_onnxruntime(session, inputs, outputs).args
        return functools.partial(session._sess.run_with_iobinding, binding._iobinding, None)  # as for _infer

    return contender(network, like, bind)


def _bind_openvino(model, inputs: Arrays, outputs: Arrays):
    return functools.partial(_infer, onnx_runtimes.openvino_request(model, {**inputs, **outputs}), {}, True, False)


def _openvino(network: Network, like: Arrays, model: Callable[[], bytes], threads: int) -> Contender:
    return contender(network, like, functools.partial(_bind_openvino, onnx_runtimes.openvino_model(model(), threads)))


def _stateful_openvino(network: Network, like: Arrays, model: Callable[[], bytes], threads: int) -> Contender:
    """OpenVINO keeps the state to itself."""
    inputs = {name: array for name, array in network.inputs.items() if name not in network.carried}
    outputs = {name: empty(a.shape, a.dtype) for name, a in like.items() if name not in network.carried.values()}
    infer = _bind_openvino(onnx_runtimes.openvino_model(model(), threads, network.carried), inputs, outputs)
    for state in infer.args[0].query_state():
        state.state = openvino.Tensor(next(a for name, a in network.inputs.items() if state.name.startswith(name)))
    return Contender(lambda: (infer(), infer()), lambda _: [outputs.get(name) for name in like], repeats=CALLS)
