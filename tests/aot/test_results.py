"""An exported model gives the JIT compiler's bits, on each level of processor, and carries its state."""

import ctypes
import platform
import sys

import numpy as np
import pytest

import anydml as dml
from tests.support import cpu_kernels, random_graphs
from tests.support.exported import LEVELS, Exported, streamed, streaming_graph, use_level

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests link for Linux")

FE_UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.option.cases))


def assert_same_bits(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in actual.items():
        assert array.tobytes() == expected[name].tobytes(), name


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", ["convolutions", "products", "recurrence"])
def test_each_level_gives_the_bits_of_its_processor(name, level, monkeypatch, tmp_path):
    use_level(monkeypatch, level)
    check_kernels(name, tmp_path)


@pytest.mark.parametrize("name", sorted(cpu_kernels.GRAPHS.keys() - {"convolutions", "products", "recurrence"}))
def test_every_other_family_of_kernel(name, tmp_path):
    check_kernels(name, tmp_path)


def check_kernels(name, folder):
    y, arrays = cpu_kernels.build(name)
    expected = dml.Device("cpu").compile(y.graph, outputs={"y": y})(arrays)
    assert_same_bits(Exported(y.graph, {"y": y}, folder)(*arrays.values()), expected)


@pytest.mark.slow
def test_random_graphs(seed, monkeypatch, tmp_path):
    if seed % 3:
        use_level(monkeypatch, list(LEVELS)[seed % 3 - 1])
    recipe = random_graphs.draw(seed, random_graphs.CONVOLUTIONAL if seed % 2 else random_graphs.EVERYTHING)
    outputs = {f"out_{value}": value.expression for value in recipe.outputs}
    inputs = {name: array for name, array in recipe.arrays.items() if name in recipe.inputs | recipe.constants}
    expected = dml.Device("cpu").compile(recipe.graph, outputs=outputs)(inputs)
    assert_same_bits(Exported(recipe.graph, outputs, tmp_path)(*inputs.values()), expected)


def test_state_is_carried_and_reset(rng, tmp_path):
    graph, outputs, weights = streaming_graph()
    model, frames = Exported(graph, outputs, tmp_path, {"next": "h"}), rng.normal(size=(7, 19)).astype(np.float32)
    for _ in range(2):
        np.testing.assert_allclose([model(frame)["y"] for frame in frames], streamed(frames, weights), atol=1e-5)
        model.reset()


def test_state_may_be_a_view_an_input_or_unread(tmp_path):
    graph, square = dml.Graph(), dml.TensorDesc("int32", (2, 2))
    a, x, b = (graph.input(name, square) for name in "axb")
    graph.input("unread state", square)
    graph.input("unread", square)
    outputs = {"to a": (a + x).T, "sum": a * 100 + b, "to b": x, "lost": a, "same": x}
    model = Exported(graph, outputs, tmp_path, {"to b": "b", "to a": "a", "lost": "unread state"})
    carried, last = np.zeros((2, 2), np.int32), 0
    for step in range(4):
        values = np.int32([[1, 2], [3, 5]]) + step
        results = model(values, np.empty(0))
        np.testing.assert_array_equal(results["sum"], carried * 100 + last)
        np.testing.assert_array_equal(results["same"], values)
        carried, last = (carried + values).T, values


def test_a_model_may_have_only_state(tmp_path):
    count = dml.Graph().input("count", dml.TensorDesc("int64", (1,)))
    model = Exported(count.graph, {"next": count + 1, "now": count}, tmp_path, {"next": "count"})
    assert [model()["now"].item() for _ in range(3)] == [0, 1, 2]


@pytest.mark.parametrize("shift", [0, 1, -299, 299])
def test_an_output_may_overlap_an_input(shift, tmp_path):
    x = dml.Graph().input("x", dml.TensorDesc("float32", (300,)))
    memory = np.arange(900, dtype=np.float32)
    expected = memory[300:600][::-1] + 1
    Exported(x.graph, {"y": x[::-1] + 1}, tmp_path).run_on(memory[300:], memory[300 + shift :])
    np.testing.assert_array_equal(memory[300 + shift :][:300], expected)


def test_weights_are_prepared_in_the_default_floating_point_mode(rng, tmp_path):
    graph, values = dml.Graph(), rng.uniform(1, 2, 64).astype(np.float32)
    y = graph.input("x", dml.TensorDesc("float32", (64,))) + graph.constant(values) / 3
    Exported(graph, {"y": y}, tmp_path, name="first")
    libm, library = ctypes.CDLL("libm.so.6"), tmp_path / "copy.so"
    library.write_bytes((tmp_path / "first.so").read_bytes())  # A copy has static memory of its own.
    functions = ctypes.CDLL(library)
    functions.first_create.restype = ctypes.c_void_p
    libm.fesetround(FE_UPWARD[platform.machine()])
    try:
        instance = functions.first_create()
        assert libm.fegetround() == FE_UPWARD[platform.machine()]
    finally:
        libm.fesetround(0)
    x, result = np.zeros((2, 64), np.float32)
    functions.first_run(*map(ctypes.c_void_p, (instance, x.ctypes.data, result.ctypes.data)))
    np.testing.assert_array_equal(result, values / np.float32(3))
