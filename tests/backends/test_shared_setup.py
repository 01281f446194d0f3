"""Plans share their constants and what their setups make of them, exactly where those are the same."""

import gc
import os
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
import anydml.onnx
from anydml.backends import setup
from anydml.backends.cpu.setup import CpuSetup
from anydml.backends.cuda import discovery
from anydml.backends.cuda.setup import CudaSetup
from anydml.compiler import dense_filters
from anydml.compiler.memory import make_plan
from anydml.core.constants import shared_constant
from anydml.graphs.passes import fold_batch_norm
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.view import Buffer, Role, View, temporary
from anydml.runtime import plan_cache
from tests.support.replaying import checking_replays

ROW_COUNTS = (1, 7, 8, 50, 300)
INT32 = np.dtype(np.int32)


@pytest.fixture
def cpu():
    return dml.Device("cpu", threads=1)


@pytest.fixture(params=["cpu", "gpu"])
def native(request, monkeypatch):
    device = request.getfixturevalue(request.param)
    monkeypatch.setattr(discovery, "open_gpu", lambda index: device.memory)  # for the device of a pickle
    return device


@pytest.fixture
def launched(monkeypatch):
    """The launches that setups have run."""
    launches = []
    for kind in CpuSetup, CudaSetup:

        def run(self, batch, locations, run=kind.run):
            launches.extend(batch)
            run(self, batch, locations)

        monkeypatch.setattr(kind, "run", run)
    return launches


def whole_numbers(rng, *shape):
    """Their products and sums are exact."""
    return rng.integers(-8, 8, shape).astype(np.float32)


def new_graph_product(device, rows, weights):
    x = dml.Graph().input("ATensor", dml.TensorDesc("float32", (rows, len(weights))))
    return device.compile(x.graph, outputs={"OutputTensor": x @ weights})


def operator_product(device, rows, weights):
    k, n = weights.shape
    a, b, y = (dml.TensorDesc("float32", sizes) for sizes in ((rows, k), (k, n), (rows, n)))
    return device.compile(dml.ops.Gemm(ATensor=a, BTensor=b, OutputTensor=y), constants={"BTensor": weights})


def separately(compile_product):
    return lambda device, weights: [compile_product(device, rows, weights.copy()) for rows in ROW_COUNTS]


def from_one_graph(device, weights):
    graph = dml.Graph()
    constant = graph.constant(weights)
    inputs = [graph.input(str(rows), dml.TensorDesc("float32", (rows, len(weights)))) for rows in ROW_COUNTS]
    return [device.compile(graph, outputs={"OutputTensor": x @ constant}) for x in inputs]


def from_pickles(device, weights):
    return [pickle.loads(pickle.dumps(op)) for op in separately(new_graph_product)(device, weights)]


def check_product(op, weights):
    name, slot = next(iter(op.slots.items()))
    x = whole_numbers(np.random.default_rng(0), *slot.tensor.Sizes)
    np.testing.assert_array_equal(op({name: x})["OutputTensor"], x @ weights)


@pytest.mark.parametrize(
    "compile_all",
    [separately(operator_product), separately(new_graph_product), from_one_graph, from_pickles],
    ids=["constants", "graphs", "one graph", "pickles"],
)
def test_many_shapes_hold_one_copy_and_one_packed_copy_until_the_last_goes(cpu, rng, compile_all):
    compile_all(cpu, whole_numbers(rng, 2000, 1000))  # This compiles the kernels.
    weights = whole_numbers(rng, 2000, 1000)
    gc.disable()
    tracemalloc.start()
    try:
        operators = compile_all(cpu, weights)
        held, stated = tracemalloc.get_traced_memory()[0], sum(op.nbytes for op in operators)
        last = operators.pop()
        del operators
        held_by_one = tracemalloc.get_traced_memory()[0]
        nbytes = last.nbytes
        del last
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop(), gc.enable()
    assert all(2 * weights.nbytes < count < 2.5 * weights.nbytes for count in (held, stated, held_by_one, nbytes))
    assert left < weights.nbytes / 10
    for op in compile_all(cpu, weights):
        check_product(op, weights)


@pytest.mark.parametrize("compile_product", [operator_product, new_graph_product])
def test_an_array_that_changes_gives_a_new_constant(native, rng, compile_product):
    weights = whole_numbers(rng, 32, 48)
    before, first = weights.copy(), compile_product(native, 3, weights)
    weights[17, 29] += 1
    second = compile_product(native, 3, weights)
    for op, expected in (first, before), (second, weights), (pickle.loads(pickle.dumps(first)), before):
        check_product(op, expected)


def test_the_same_bytes_in_another_shape_or_layout_are_packed_anew(cpu, rng):
    values = whole_numbers(rng, 64 * 96)
    matrices = [values.reshape(64, 96), values.reshape(96, 64), values.reshape(96, 64).T]
    for op, weights in [(operator_product(cpu, 5, weights), weights) for weights in matrices]:
        check_product(op, weights)


def two_halves(device, values, second_offset=0, factor=2):
    """Two steps fill one temporary from a constant, a third scales that, and each dispatch copies the result."""
    constant, output = (View(Buffer("", role, 32), INT32, (8,), (1,)) for role in (Role.INPUT, Role.OUTPUT))
    joined, scaled = temporary("joined", INT32, (8,)), temporary("scaled", INT32, (8,))
    parts = [(constant[4:], joined[:4], 1), (constant[second_offset:][:4], joined[4:], 1)]
    steps = []
    for source, target, scale in [*parts, (joined, scaled, factor), (scaled, output, 1)]:
        k = LoopBuilder(target.sizes)
        k.store(target, k.load(source) * scale)
        steps += [step for group in device.backend.group([k.build()]) for step in device.backend.select(group)]
    executable = device.backend.load(make_plan(steps, (output.buffer,), {constant.buffer: values}))
    executable.run(result := np.zeros(8, np.int32))
    assert result.tolist() == [factor * value for value in (*values[4:], *values[second_offset:][:4])]
    return executable


@pytest.mark.parametrize("batch_bytes", [1, setup.BATCH_BYTES])
def test_a_result_is_shared_only_if_every_step_before_it_is_the_same(native, rng, launched, monkeypatch, batch_bytes):
    monkeypatch.setattr(setup, "BATCH_BYTES", batch_bytes)
    values = rng.integers(1, 1000, 8, np.int32)
    plans = [two_halves(native, values), two_halves(native, values.copy())]
    assert len(launched) == 3 and plans[0].shared == plans[1].shared
    plans += [two_halves(native, values, 1), two_halves(native, values, factor=3), two_halves(native, values + 1)]
    assert len(launched) == 12
    plans.clear()
    two_halves(native, values)
    assert len(launched) == 15


def test_a_gpu_gets_each_constant_once(gpu, rng, monkeypatch):
    uploads, upload = [], gpu.memory.upload
    monkeypatch.setattr(gpu.memory, "upload", lambda *arguments: uploads.append(arguments[2]) or upload(*arguments))
    weights = whole_numbers(rng, 32, 48)
    operators = [new_graph_product(gpu, rows, weights) for rows in (2, 3, 5)]
    assert uploads.count(weights.nbytes) == 1
    del operators[0]
    for op in operators:
        check_product(op, weights)


def test_a_binding_keeps_the_packed_weights(cpu, rng):
    weights, x, y = whole_numbers(rng, 300, 200), whole_numbers(rng, 4, 300), np.zeros((4, 200), np.float32)
    run = new_graph_product(cpu, 4, weights).bind(ATensor=x, OutputTensor=y)
    gc.collect()
    run()
    np.testing.assert_array_equal(y, x @ weights)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of resident pages")
def test_a_plan_that_shares_one_layer_does_not_keep_the_others_resident(cpu, rng):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    small, large = whole_numbers(rng, 2000, 100), whole_numbers(rng, 2000, 4000)
    x = dml.Graph().input("x", dml.TensorDesc("float32", (4, 2000)))
    both = cpu.compile(x.graph, outputs={"small": x @ small, "large": x @ large})
    one = new_graph_product(cpu, 4, small)
    assert one.executable.shared.keys() < both.executable.shared.keys()
    before = resident()
    del both  # The graph still holds the constants.
    assert before - resident() > 0.9 * large.nbytes
    check_product(one, small)


def test_threads_that_compile_and_drop_the_same_weights_get_right_results(cpu, rng):
    matrices = [whole_numbers(rng, 200, 200) for _ in range(2)]

    def work(number):
        check_product(op := new_graph_product(cpu, 1 + number % 3, weights := matrices[number % 2]), weights)
        return op if number % 5 == 0 else None

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            kept = list(pool.map(work, range(60)))
    finally:
        sys.setswitchinterval(interval)
    for number in range(0, 60, 5):
        check_product(kept[number], matrices[number % 2])


def convolution_with_norm(device, size, weights, parameters):
    x = dml.Graph().input("x", dml.TensorDesc("float32", (1, weights.shape[1], size, size)))
    y = dml.batch_normalization(dml.convolution(x, weights), *parameters, epsilon=2**-10)
    return device.compile(x.graph, outputs={"y": y})


def test_a_folded_filter_is_examined_transformed_and_packed_once(cpu, rng, launched, monkeypatch):
    weights = rng.standard_normal((96, 96, 3, 3), np.float32)
    parameters = rng.uniform(0.5, 2, (4, 1, 96, 1, 1)).astype(np.float32)
    first = convolution_with_norm(cpu, 20, weights, parameters)
    launched.clear()
    monkeypatch.delattr(dense_filters, "_is_dense")
    second = convolution_with_norm(cpu, 27, weights, parameters)
    assert not launched and first.executable.shared == second.executable.shared and "Winograd" in second.explain()
    assert sum(buffer.nbytes for buffer in second.executable._plan.constants) < 1.1 * weights.nbytes
    x = rng.standard_normal((1, 96, 27, 27), np.float32)
    sums = F.conv2d(torch.from_numpy(x).double(), torch.from_numpy(weights).double())
    expected = F.batch_norm(sums, *torch.from_numpy(parameters).double().flatten(1), eps=2**-10)
    np.testing.assert_allclose(second(x=x)["y"], expected, atol=2e-4)


@pytest.mark.parametrize(("groups", "direction"), [(1, "forward"), (4, "forward"), (2, "backward")])
def test_a_filter_that_the_setup_folds_is_scaled_by_output_channel(native, rng, monkeypatch, groups, direction):
    monkeypatch.setattr(fold_batch_norm, "MAX_FOLDED_HERE", 0)
    values, weights = whole_numbers(rng, 1, 16, 3, 3), whole_numbers(rng, 16, 16 // groups, 2, 2)
    zeros, scale = np.zeros((1, 16, 1, 1), np.float32), whole_numbers(rng, 1, 16, 1, 1)
    x = dml.Graph().input("x", dml.TensorDesc("float32", values.shape))
    sums = dml.convolution(x, weights, group_count=groups, direction=direction)
    op = native.compile(x.graph, outputs={"y": dml.batch_normalization(sums, zeros, zeros, scale, zeros, epsilon=1)})
    assert any(buffer.name == "folded factors" for buffer in op.executable._plan.constants)
    convolve = F.conv2d if direction == "forward" else F.conv_transpose2d
    expected = convolve(torch.from_numpy(values), torch.from_numpy(weights), groups=groups).numpy() * scale
    np.testing.assert_array_equal(op(x=values)["y"], expected)


def test_a_filter_that_has_been_pruned_since_is_examined_again(cpu, rng):
    weights = rng.standard_normal((96, 96, 3, 3), np.float32)
    parameters = rng.uniform(0.5, 2, (4, 1, 96, 1, 1)).astype(np.float32)
    assert "Winograd" in convolution_with_norm(cpu, 20, weights, parameters).explain()
    weights[:, :, 0, 0] = 0
    assert "Winograd" not in convolution_with_norm(cpu, 20, weights, parameters).explain()


def session_of(device, nodes, shape, **weights):
    x, y = (onnx.helper.make_tensor_value_info(name, 1, sizes) for name, sizes in (("x", shape), ("y", None)))
    initializers = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = onnx.helper.make_graph(nodes, "model", [x], [y], initializers)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    return anydml.onnx.InferenceSession(model, device=device)


def test_a_computed_filter_leaves_a_record_valid_for_other_sizes(cpu, rng):
    weights, ones = rng.standard_normal((96, 96, 3, 3), np.float32), np.ones(96, np.float32)
    nodes = [
        onnx.helper.make_node("Conv", ["x", "w"], ["sums"]),
        onnx.helper.make_node("BatchNormalization", ["sums", "two", "one", "one", "one"], ["y"], epsilon=3.0),
    ]
    session = session_of(cpu, nodes, [1, 96, "height", "width"], w=weights, one=ones, two=2 * ones)
    with checking_replays() as compilers:
        for size in 20, 22, 27:
            x = rng.standard_normal((1, 96, size, size + 1), np.float32)
            expected = F.conv2d(torch.from_numpy(x).double(), torch.from_numpy(weights).double())
            np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, atol=2e-4)
    (compiler,) = compilers
    assert compiler.replayer.record_count == 1 and compiler.nbytes > sum(compiler.shared.values()) >= weights.nbytes
    assert "Winograd" in session._runner.stages._newest.plan.executable.explain()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_finds_the_packed_weights_and_frees_only_its_own(cpu, rng, launched):
    operators = [new_graph_product(cpu, 4, weights := whole_numbers(rng, 300, 200))]
    if (child := os.fork()) == 0:
        status = 1
        try:
            check_product(new_graph_product(cpu, 4, weights), weights)
            operators.clear()
            status = len(launched) - 1
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    check_product(operators[0], weights)


def test_a_session_keeps_every_length_of_a_model_beyond_the_budget_with_one_copy(cpu, rng, launched, monkeypatch):
    monkeypatch.setattr(plan_cache, "_caches", weakref.WeakSet())
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 4 << 20)
    weights = whole_numbers(rng, 1500, 1000)
    session = session_of(cpu, [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], ["rows", 1500], w=weights)
    for rows in range(1, 13):
        values = whole_numbers(rng, rows, 1500)
        np.testing.assert_array_equal(session.run(None, {"x": values})[0], values @ weights)
    assert len(launched) == 1 and len(session._runner.stages) == 12
    assert np.shares_memory(session._model.body.constants["w"].known, shared_constant(weights, weights.nbytes))
