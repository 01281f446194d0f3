"""Public ONNX models on the CPU, beside ONNX Runtime, OpenVINO and tract. Needs the list of models in ../shared."""

import functools

import numpy as np

import anydml as dml
from bench.harness import timing
from bench.harness.case import MEASURED, OURS, THREADS, Case, Figures, Settings, Table
from bench.harness.comparison import Comparison, compare
from bench.harness.contender import Contender
from bench.harness.processes import cold_and_warm, in_fresh_process
from bench.models import loading
from bench.models.catalogue import PublicModel, public_models
from bench.models.workloads import WORKLOADS

SPEEDUP = f"onnxruntime ÷ {OURS}"
BURST_SECONDS = 0.1


def tables(device: str) -> list[Table]:
    if device != "cpu":
        return []
    inference = [
        Case(name, functools.partial(_inference, name), at_least={SPEEDUP: workload.required})
        for name, workload in WORKLOADS.items()
    ]
    # This model has four inputs and four outputs.
    call = Case("gtcrn_simple: `run` beyond a bound dispatch, µs", _call_overhead, at_most={MEASURED: 8})
    return [
        Table("inference", inference, runs=3, timeout=600),
        Table("calls", [call], runs=3),
        Table("loading", [Case(name, functools.partial(_loading, name)) for name in WORKLOADS], timeout=600),
    ]


def _ours(model: PublicModel, feeds: dict, threads: int) -> Contender:
    import anydml.onnx

    options = anydml.onnx.SessionOptions()
    options.intra_op_num_threads = threads
    return Contender(functools.partial(anydml.onnx.InferenceSession(model.path(), options).run, None, feeds))


def _inference(name: str, settings: Settings) -> Figures:
    from bench.peers import onnx_runtimes

    model = public_models()[name]
    feeds, file = model.feeds(np.random.default_rng(0)), model.path().read_bytes()

    def onnxruntime(threads: int) -> Contender:
        return Contender(functools.partial(onnx_runtimes.onnxruntime_session(file, threads).run, None, feeds))

    def openvino() -> Contender:
        """OpenVINO gets fixed shapes, at which it is quickest."""
        shapes = {name: array.shape for name, array in feeds.items()}
        request = onnx_runtimes.openvino_model(file, threads=1, shapes=shapes).create_infer_request()
        return Contender(lambda: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple())

    rival = onnxruntime(threads=1)
    comparison = Comparison(
        {OURS: _ours(model, feeds, threads=1), f"{OURS}, {THREADS} threads": _ours(model, feeds, THREADS)},
        {"onnxruntime": lambda: rival},
        bystanders={
            f"onnxruntime, {THREADS} threads": lambda: onnxruntime(THREADS),
            "openvino": openvino,
            "tract": lambda: _tract(model, feeds),
        },
        optional=("openvino", "tract"),
        speedup_column=SPEEDUP,
        expected=rival.run(),
        tolerance=WORKLOADS[name].tolerance,
        burst_seconds=BURST_SECONDS,
    )
    return compare(comparison, settings)


def _tract(model: PublicModel, feeds: dict) -> Contender:
    """tract gets fixed shapes too. The declared shapes of outputs are dropped, since some are wrong."""
    import tract

    graph = tract.onnx().load(model.path())
    arrays = [feeds[graph.input_name(position)] for position in range(graph.input_count())]
    for position, array in enumerate(arrays):
        graph.set_input_fact(position, ",".join([*map(str, array.shape), f"{array.dtype.kind}{8 * array.itemsize}"]))
    for position in range(graph.output_count()):
        graph.set_output_fact(position, None)
    state = graph.into_model().into_runnable().spawn_state()
    return Contender(lambda: [output.to_numpy() for output in state.run(arrays)])


def _call_overhead(settings: Settings) -> Figures:
    import anydml.onnx

    model = public_models()["gtcrn_simple"]
    feeds = model.feeds(np.random.default_rng(0))
    graph, outputs = anydml.onnx.load(model.path())
    op = dml.Device("cpu", threads=1).compile(graph, outputs=outputs)
    calls = {"session": _ours(model, feeds, threads=1), "bound": Contender(op.bind(feeds | op(feeds)))}
    calls["session"].run()
    times = timing.interleave({n: timing.timer_for(c, "cpu", BURST_SECONDS) for n, c in calls.items()}, settings.rounds)
    return {MEASURED: times["session"] - times["bound"]}


def _loading(name: str, _: Settings) -> Figures:
    model, shapes = public_models()[name], WORKLOADS[name].other_shapes
    (cold, cold_shape), (warm, warm_shape) = cold_and_warm(loading.milliseconds, model, "anydml.onnx", shapes)
    peer, _ = in_fresh_process(loading.milliseconds, model, "onnxruntime")
    figures = {"first result, empty cache": cold, "first result, disk cache": warm, "onnxruntime": peer}
    return figures | ({"new shape, empty cache": cold_shape, "new shape, disk cache": warm_shape} if shapes else {})
