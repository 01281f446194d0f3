"""Several Python threads may use one operator, one device or one function at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anydml as dml
from anydml import ops
from tests.support import normalization, recurrent

WORKERS = 8


def at_once(work):
    start = threading.Barrier(WORKERS)

    def begin(number):
        start.wait(60)
        work(number)

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(begin, range(WORKERS)))


# Both need scratch memory, and are large enough for the device's own threads.
CASES = {
    "gru": lambda rng: recurrent.make_case(rng, (10, 8, 64, 128)),
    "sums": lambda rng: normalization.make_case(rng, ops.BatchNormalizationGrad, (20_000, 12), [1]),
}


@pytest.mark.parametrize("case", CASES)
def test_calls_and_bindings_do_not_share_scratch(device, case):
    descs, inputs = zip(*(CASES[case](np.random.default_rng(seed)) for seed in range(WORKERS)), strict=True)
    op = device.compile(descs[0])
    expected = [op(tensors) for tensors in inputs]

    def work(number):
        outputs = {name: np.zeros_like(values) for name, values in expected[number].items()}
        run = op.bind(inputs[number], **outputs)
        for _ in range(10):
            run()
            np.testing.assert_equal(outputs, expected[number])
            np.testing.assert_equal(op(inputs[number]), expected[number])

    at_once(work)


def test_graphs_compile_and_run_from_several_threads(device):
    def work(number):
        x = dml.Graph().input("x", dml.TensorDesc("float32", (40, 24 + number)))
        y = dml.activation_leaky_relu(x @ np.ones((24 + number, 33), np.float32), alpha=number)
        op = device.compile(x.graph, outputs={"y": y})
        assert (op(x=np.full(x.shape, -1, np.float32))["y"] == -number * (24 + number)).all()

    at_once(work)


def test_functions_compile_from_several_threads():
    def work(number):
        for length in 1001, 1002, 1003 + number:
            y = dml.activation_linear(np.full(length, number, np.float32), alpha=3, beta=1)
            assert y.tolist() == [3 * number + 1] * length

    at_once(work)
