"""Exports graphs, and calls the results from this process or from small programs."""

import ctypes
import dataclasses

import numpy as np
import pytest

import anydml as dml
from anydml.aot import platforms
from anydml.backends.cpu.target import host_target
from tests.support.c_programs import build

# Each level of x86-64, with the value of ANYDML_CPU that gives the JIT compiler the same instructions.
LEVELS = {"sse2": "x86-64", "avx2": "x86-64-v3", "avx512": "x86-64-v4"}


class Exported:
    """One instance of a graph that was exported and linked as a shared library."""

    def __init__(self, graph, outputs, folder, state=None, name="net"):
        self.files = dml.export(graph, outputs=outputs, name=name, folder=folder, state=state)
        build("cc", "-shared", "-Wl,-z,defs,-z,text", self.files.object_file, "-lm", "-o", folder / f"{name}.so")
        library = ctypes.CDLL(folder / f"{name}.so")
        create, self._run, self._reset = (getattr(library, f"{name}_{verb}") for verb in ("create", "run", "reset"))
        create.restype = ctypes.c_void_p
        self._instance = ctypes.c_void_p(create())
        assert self._instance
        self._outputs = {name: value for name, value in outputs.items() if name not in (state or {})}

    def run_on(self, *arrays):
        self._run(self._instance, *(ctypes.c_void_p(array.ctypes.data) for array in arrays))

    def __call__(self, *inputs):
        """Each result starts with all its bits set, one byte past an aligned address."""
        results = {}
        for name, value in self._outputs.items():
            memory = np.full(1 + np.prod(value.shape) * value.dtype.itemsize, 0xFF, np.uint8)
            results[name] = np.ndarray(value.shape, value.dtype, memory, 1)
        self.run_on(*inputs, *results.values())
        return results

    def reset(self):
        self._reset(self._instance)


def use_level(monkeypatch, name):
    """Makes `name` the best level of exported files, and of new CPU devices."""
    host, platform = host_target(), platforms.platform_named(None)
    count = 1 + list(LEVELS).index(name)
    if not host.is_x86 or not host.has(*platform.levels[count - 1].features):
        pytest.skip(f"this processor has no {name}")
    monkeypatch.setattr(platforms, "PLATFORMS", (dataclasses.replace(platform, levels=platform.levels[:count]),))
    monkeypatch.setenv("ANYDML_CPU", LEVELS[name])


def streaming_graph(seed=0):
    """A linear layer and a GRU step, whose state is "h" in and "next" out. Also returns the weights."""
    rng, graph = np.random.default_rng(seed), dml.Graph()
    weights = [rng.uniform(-0.3, 0.3, shape).astype(np.float32) for shape in ((19, 24), (120, 24), (120, 40))]
    x = graph.input("x", dml.TensorDesc("float32", (1, 19)))
    h = graph.input("h", dml.TensorDesc("float32", (1, 1, 1, 40)))
    features = dml.activation_leaky_relu(x @ weights[0], alpha=0.1).reshape(1, 1, 1, 24)
    state = dml.gru(features, weights[1], weights[2], hidden_init=h, linear_before_reset=True)[1]
    return graph, {"y": state.reshape(40) * 2, "next": state}, weights


def streamed(frames, weights):
    """What that graph gives for each frame, by the formulas in float64."""
    first, (wz, wr, wh), (rz, rr, rh) = weights[0], np.split(weights[1], 3), np.split(weights[2], 3)
    h, results = np.zeros(40), []
    for frame in frames.astype(np.float64):
        x = frame @ first
        x = np.where(x < 0, 0.1 * x, x)
        z, r = (1 / (1 + np.exp(-(w @ x + u @ h))) for w, u in ((wz, rz), (wr, rr)))
        h = (1 - z) * np.tanh(wh @ x + r * (rh @ h)) + z * h
        results.append(2 * h)
    return np.array(results)
