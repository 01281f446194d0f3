"""ONNX Runtime's interface, held to what ONNX Runtime itself does."""

import enum
import os
import queue
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import anydml as dml
import anydml.onnx as ours
from anydml.backends.cuda import presence
from anydml.onnx import errors
from anydml.onnx.execution import runner
from anydml.onnx.interface import environment
from tests.support.onnx_models import assert_close, declare, graph, model, node, peer

CPU, CUDA, DML = "CPUExecutionProvider", "CUDAExecutionProvider", "DmlExecutionProvider"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def scaled():
    """y = x * scale and z = -x, where scale has a default."""
    inputs = [declare("x", X, ["batch", 3]), declare("scale", np.float32([2]))]
    inputs[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    outputs = [declare(name, X, ["batch", 3]) for name in "yz"]
    proto = model([node("Mul", "x scale"), node("Neg", "x", "z")], inputs, outputs, {"scale": np.float32([2])})
    proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "maker", "org.example", "About", 7
    proto.graph.doc_string = "The graph"
    onnx.helper.set_model_props(proto, {"character": "a\nb\n字"})
    return proto.SerializeToString()


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(presence, "has_gpu", lambda: False)


def public(value):
    return {name: getattr(value, name) for name in dir(value) if name[0] != "_" and not callable(getattr(value, name))}


def test_a_session_describes_its_model_as_onnx_runtime_does(tmp_path):
    (path := tmp_path / "net.onnx").write_bytes(scaled())
    session, theirs = ours.InferenceSession(path), peer(path)
    for method in "get_inputs", "get_outputs", "get_overridable_initializers":
        assert list(map(public, getattr(session, method)())) == list(map(public, getattr(theirs, method)()))
    assert public(session.get_modelmeta()) == public(theirs.get_modelmeta())
    assert str(session.get_inputs()[0]) == str(theirs.get_inputs()[0])
    for method in "get_providers", "get_provider_options", "end_profiling":
        assert getattr(session, method)() == getattr(theirs, method)()
    assert session._model_path == theirs._model_path


def test_options_and_enums_have_the_defaults_and_values_of_onnx_runtime():
    import onnxruntime

    for name in "SessionOptions", "RunOptions":
        own, theirs = (public(getattr(module, name)()) for module in (ours, onnxruntime))
        assert own == {key: int(theirs[key]) if isinstance(own[key], enum.Enum) else theirs[key] for key in own}
    for name in "GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder":
        theirs = getattr(onnxruntime, name).__members__
        assert getattr(ours, name).__members__ == {member: int(value) for member, value in theirs.items()}
    with pytest.raises(AttributeError):
        ours.SessionOptions().intra_op_threads = 1


@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y"], ("y", "y")])
@pytest.mark.parametrize(
    "feeds",
    [{"x": X}, {"x": X.tolist()}, {"x": X[::-1, ::-1]}, {"x": X[:0]}, {"x": X, "scale": np.float32([5])}],
    ids=["plain", "lists", "reversed", "empty", "overridden"],
)
def test_feeds_and_names_are_taken_as_by_onnx_runtime(names, feeds):
    session = ours.InferenceSession(scaled())
    for _ in range(2):
        assert_close(session.run(names, feeds), peer(scaled()).run(names, feeds))


@pytest.mark.parametrize(
    ("names", "feeds", "cause"),
    [
        (None, {"X": X}, 'feed "X" is no input'),
        (None, {}, '"x" is not fed'),
        (None, {"x": X.astype(np.float64)}, "has type float64; expected float32"),
        (None, {"x": X[0]}, "has rank 1; expected 2"),
        (None, {"x": X.T.copy()}, r"has shape \[3, 2\]"),
        (None, {"x": [[1, 2, 3], [4]]}, "rectangular"),
        (None, [X], "input_feed is a list"),
        (["w"], {"x": X}, '"w" is no output'),
        ("y", {"x": X}, "a list of names"),
    ],
)
def test_a_wrong_call_is_refused_also_after_a_right_one(names, feeds, cause):
    session = ours.InferenceSession(scaled())
    session.run(None, {"x": X})
    with pytest.raises(errors.InvalidArgument, match=cause):
        session.run(names, feeds)


@pytest.mark.parametrize(("kind", "key"), [("name", "batch"), ("denotation", "data_batch")])
def test_a_free_dimension_can_be_fixed(kind, key):
    getattr(options := ours.SessionOptions(), f"add_free_dimension_override_by_{kind}")(key, 2)
    session = ours.InferenceSession(scaled(), options)
    assert session.get_inputs()[0].shape == [2, 3]
    assert_close(session.run(["y"], {"x": X}), [2 * X])
    with pytest.raises(errors.InvalidArgument, match=r"expected \[2, 3\]"):
        session.run(None, {"x": X[:1]})


def test_threads_are_set_and_hints_are_accepted():
    options = ours.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.enable_cpu_mem_arena = 3, 2, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ours.InferenceSession(scaled(), sess_options=options, disabled_optimizers=["ConstantFolding"])
    assert session._runner.device.threads == 3
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda options: setattr(options, "optimized_model_filepath", "out.onnx"), "optimized_model_filepath"),
        (lambda options: setattr(options, "enable_profiling", True), "--profile"),
        (lambda options: options.register_custom_ops_library("ops.so"), "custom operators"),
        (lambda options: options.add_initializer("scale", None), "weight"),
        (lambda options: options.add_session_config_entry("ep.context_enable", "1"), "ep.context_enable"),
        (lambda options: options.add_session_config_entry("session.disable_cpu_ep_fallback", "1"), "fallback"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(change, cause):
    with pytest.raises(dml.ValidationError, match=cause):
        change(options := ours.SessionOptions())
        ours.InferenceSession(scaled(), options)


def test_providers_that_are_not_there_are_passed_over(no_gpu):
    assert (ours.get_available_providers(), ours.get_device()) == ([DML, CPU], "CPU")
    with pytest.warns(UserWarning) as caught:
        session = ours.InferenceSession(scaled(), None, ["TensorrtExecutionProvider", (CUDA, {"device_id": 0})])
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert session.get_providers() == [CPU]
    with warnings.catch_warnings(action="error"):
        session.set_providers([DML, "CoreMLExecutionProvider"], [{"device_id": 0}, {}])
    assert session.get_provider_options() == {DML: {"device_id": "0"}, CPU: {}}
    assert_close(session.run(["z"], {"x": X}), [-X])


@pytest.mark.parametrize("arguments", [(CPU,), ([CPU], [{}, {}]), ([(CPU, {})], [{}]), ([3],)])
def test_malformed_providers_are_refused(arguments):
    with pytest.raises(ValueError, match="provider"):
        ours.InferenceSession(scaled(), None, *arguments)


def test_terminate_ends_a_loop_that_is_under_way():
    declared = [declare("i", np.int64(0)), declare("go", True), declare("v", X)]
    body = graph([node("Identity", "go", "again"), node("Neg", "v", "w")], declared, "again w")
    session = ours.InferenceSession(model([node("Loop", "- on x", body=body)], {"on": True, "x": X}))
    options, outcomes = ours.RunOptions(), queue.Queue()
    session._runner.observer = lambda executable, arrays: outcomes.put("under way")
    session.run_async(None, {"on": np.array(True), "x": X}, lambda *outcome: outcomes.put(outcome), "mine", options)
    assert outcomes.get(timeout=60) == "under way"
    options.terminate = True
    results, data, message = next(item for item in iter(lambda: outcomes.get(timeout=60), None) if item != "under way")
    assert (results, data) == ([], "mine") and "RunOptions.terminate" in message


def test_terminate_stops_a_run_at_a_shape_that_is_compiled():
    session, options = ours.InferenceSession(scaled()), ours.RunOptions()
    session.run(None, {"x": X}, options)
    options.terminate = True
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, {"x": X}, options)


def test_a_seed_repeats_the_random_numbers_of_later_sessions(monkeypatch):
    def draws():
        session = ours.InferenceSession(model([node("RandomUniformLike", "x")], {"x": X}))
        return [session.run(None, {"x": X})[0].tolist() for _ in range(2)]

    monkeypatch.setattr(environment, "seed", None)
    assert draws() != draws()
    ours.set_seed(5)
    first, second = draws()
    assert [first, second] == draws() and first != second


def test_results_are_arrays_of_their_own():
    proto = model([node("Identity", "x"), node("Identity", "w", "z")], {"x": X}, "y z x", {"w": X + 1})
    session, fed = ours.InferenceSession(proto), X.copy()
    for _ in range(3):
        results = session.run(None, {"x": fed})
        assert_close(results, [X, X + 1, X])
        for number, result in enumerate(results):
            result.fill(-number)
        assert [result.max() for result in results] == [0, -1, -2]


def test_threads_share_a_session():
    session, start = ours.InferenceSession(scaled()), threading.Barrier(6)

    def work(number):
        inputs = [
            np.full((1 + (number + iteration) % 3, 3), 1000 * number + iteration, np.float32)
            for iteration in range(300)
        ]
        start.wait()
        results = [session.run(None, {"x": x}) for x in inputs]
        return all((y == 2 * x).all() and (z == -x).all() for x, (y, z) in zip(inputs, results, strict=True))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(6)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_runs_a_session_that_another_thread_was_compiling(monkeypatch):
    session, parent, build = ours.InferenceSession(scaled()), os.getpid(), runner.build_stage
    session.run(None, {"x": X})
    compiling, forked = threading.Event(), threading.Event()

    def build_slowly(*arguments):
        if os.getpid() == parent:
            compiling.set()
            forked.wait()
        return build(*arguments)

    monkeypatch.setattr(runner, "build_stage", build_slowly)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(session.run, None, {"x": X[:1]})
        compiling.wait()
        if not (child := os.fork()):
            status = 1
            try:
                signal.alarm(60)
                status = int(any((session.run(None, {"x": x})[0] != 2 * x).any() for x in (X, X[:1])))
            finally:
                os._exit(status)
        forked.set()
    assert os.waitpid(child, 0)[1] == 0


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


SCRIPT = """
import importlib.util, sys
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile, RuntimeException

assert importlib.util.find_spec("onnxruntime") and "CPUExecutionProvider" in ort.get_available_providers()
ort.disable_telemetry_events(), ort.set_default_logger_severity(3)
session = InferenceSession(sys.argv[1])
try:
    session.run(["w"], {"x": [[1, 2, 3]]})
except (NoSuchFile, RuntimeException):
    print("the wrong kind")
except InvalidArgument:
    print(type(session).__module__, session.run(["y"], {"x": [[1, 2, 3]]})[0], "torch" in sys.modules)
"""


def test_a_script_for_onnx_runtime_runs_unchanged(tmp_path):
    (tmp_path / "net.onnx").write_bytes(scaled())
    (tmp_path / "script.py").write_text(SCRIPT)
    done = python("-m", "anydml.onnx", tmp_path / "script.py", tmp_path / "net.onnx")
    assert (done.stdout, done.stderr) == ("anydml.onnx.interface.session [[2. 4. 6.]] False\n", "")


def test_install_replaces_an_onnx_runtime_that_is_imported():
    import onnxruntime as real

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in sys.modules if name.split(".")[0] == "onnxruntime"]:
            patch.setitem(sys.modules, name, sys.modules[name])
        ours.install()
        first = __import__("onnxruntime")
        ours.install()
        assert __import__("onnxruntime") is first and first.InferenceSession is ours.InferenceSession
        assert first.capi._pybind_state.Fail is errors.Fail
    assert __import__("onnxruntime") is real


def test_a_missing_onnx_package_names_the_extra():
    assert "anydml[onnx]" in python("-c", "import sys; sys.modules['onnx'] = None; import anydml.onnx").stderr
