"""Order, capture, threads and lifetimes, which only a real GPU can show."""

import gc
import pkgutil
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import ops
from tests.support import normalization, recurrent
from tests.support.examples import refused

CASES = {
    "sums": lambda rng: normalization.make_case(rng, ops.BatchNormalizationGrad, (20_000, 12), [1]),
    "gru": lambda rng: recurrent.make_case(rng, (10, 8, 64, 128)),
}


def delay():
    """Holds up the current stream for some tenths of a second."""
    torch.cuda._sleep(500_000_000)


def doubling(device):
    tensor = dml.TensorDesc("float32", (1000,))
    return device.compile(ops.ActivationLinear(InputTensor=tensor, OutputTensor=tensor, Alpha=2, Beta=0))


def on_gpu(arrays):
    return {name: torch.from_numpy(values).cuda() for name, values in arrays.items()}


def assert_equal(outputs, expected):
    np.testing.assert_equal({name: tensor.cpu().numpy() for name, tensor in outputs.items()}, expected)


@pytest.fixture(params=["function", "call", "bind"])
def prepare(request, cuda):
    """Given x and y, returns a function that sets y to 2 x. It has run once, since loading a kernel may wait."""

    def prepare(x, y):
        op = doubling(cuda)
        run = {
            "function": lambda: dml.activation_linear(x, alpha=2, beta=0, out=y),
            "call": lambda: op(InputTensor=x, OutputTensor=y),
            "bind": op.bind(InputTensor=x, OutputTensor=y),
        }[request.param]
        run()
        torch.cuda.synchronize()
        return run

    return prepare


@pytest.fixture(params=CASES)
def case(request, cuda):
    """An operator with scratch memory, its inputs, and its outputs when nothing else runs."""
    desc, inputs = CASES[request.param](np.random.default_rng(0))
    constants = {name: inputs.pop(name) for name in (*recurrent.WEIGHTS, "ScaleTensor") if name in inputs}
    compile_it = lambda: cuda.compile(desc, constants=constants)  # noqa: E731
    return compile_it, on_gpu(inputs), compile_it()(inputs)


@pytest.mark.parametrize("new_stream", [torch.cuda.default_stream, torch.cuda.Stream], ids=["default", "another"])
def test_work_is_queued_on_torchs_stream_and_the_host_does_not_wait(prepare, new_stream):
    x, y = torch.zeros(1000, device="cuda"), torch.ones(1000, device="cuda")
    run = prepare(x, y)
    with torch.cuda.stream(stream := new_stream()):
        delay()
        x.fill_(3)
        run()
        assert not stream.query()
        assert y.tolist() == [6] * 1000


@pytest.mark.parametrize("output", ["cupy", "torch"])
def test_work_is_queued_on_cupys_stream_and_the_host_does_not_wait(prepare, output):
    cupy = pytest.importorskip("cupy")
    x, three = cupy.zeros(1000, "float32"), cupy.full(1000, 3, "float32")
    y = cupy.ones(1000, "float32") if output == "cupy" else torch.ones(1000, device="cuda")
    run = prepare(x, y)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            delay()
        x.data.copy_from_device_async(three.data, x.nbytes, stream)
        run()
        assert not stream.done
        assert y.tolist() == [6] * 1000


def test_a_copy_to_another_layout_does_not_wait(cuda):
    op, x = doubling(cuda), torch.ones(1, 2000, device="cuda")[:, ::2]
    op(InputTensor=x, OutputTensor=x)
    delay()
    op(InputTensor=x, OutputTensor=x)
    assert not torch.cuda.current_stream().query()
    assert x.tolist() == [[4] * 1000]


def test_jax_is_ordered_both_ways_and_its_inputs_outlive_the_work(cuda):
    jnp = pytest.importorskip("jax.numpy")
    op = doubling(cuda)
    (op(InputTensor=jnp.full(1000, 1.0) + 1)["OutputTensor"] + 1).block_until_ready()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        delay()
        y = op(InputTensor=jnp.full(1000, 2.0) + 1)["OutputTensor"]
        assert not stream.query()
    others = [jnp.full(1000, 9.0) + 1 for _ in range(20)]  # they would take the input's memory if it were free
    assert (y + 1).tolist() == [7] * 1000
    assert others[0].tolist() == [10] * 1000


def test_slow_work_in_jax_is_waited_for_and_its_memory_is_let_go(cuda):
    jax = pytest.importorskip("jax")
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 5000, lambda _, x: x + 1, x))
    x, op = slow(jax.numpy.zeros(1000)), doubling(cuda)
    assert op(InputTensor=x)["OutputTensor"].tolist() == [10_000] * 1000
    in_use = lambda: jax.devices()[0].memory_stats()["bytes_in_use"]  # noqa: E731
    before = in_use()
    dml.activation_relu(jax.numpy.ones(1 << 24)).block_until_ready()
    for _ in range(200):
        if in_use() < before + (1 << 24):
            break
        time.sleep(0.01)
        gc.collect()
        jax.numpy.zeros(1).block_until_ready()
    assert in_use() < before + (1 << 24)


def test_a_dispatch_joins_the_callers_capture(prepare):
    x, y = torch.zeros(1000, device="cuda"), torch.ones(1000, device="cuda")
    run = prepare(x, y)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x += 1
        run()
    assert not x.any()
    for expected in 2, 4:
        graph.replay()
        assert y.tolist() == [expected] * 1000


@pytest.mark.parametrize("route", ["call", "bind"])
def test_calling_and_binding_within_a_capture(case, route):
    compile_it, inputs, expected = case
    op, outputs = compile_it(), on_gpu(expected)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        if route == "call":
            outputs = op(inputs)
        else:
            op.bind(inputs, **outputs)()
    for _ in range(2):
        for tensor in outputs.values():
            tensor.fill_(torch.nan)
        graph.replay()
        assert_equal(outputs, expected)


def test_a_function_may_compile_within_a_capture(cuda):
    x = torch.ones(1, 1, 6, 10, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = dml.resample_grad(x, sizes=(1, 1, 3, 5), interpolation_mode="linear")
    graph.replay()
    assert y.flatten().tolist() == [4] * 15


@pytest.mark.parametrize("stage", ["backend.select_group", "gpu.compile_kernel"])
def test_old_graphs_freed_while_compiling_do_not_spoil_a_capture(cuda, rng, monkeypatch, stage):
    desc, inputs = CASES["sums"](rng)  # its kernels are compiled in other threads
    expected, inputs = cuda.compile(desc)(inputs), on_gpu(inputs)
    x = torch.ones(1001, device="cuda")[1:]  # unaligned, so a kernel is compiled in the call
    garbage, original = [], pkgutil.resolve_name(stage := f"anydml.backends.cuda.{stage}")
    for _ in range(20):
        garbage.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(garbage[-1]):
            x.fill_(1)

    def collecting(*arguments):
        garbage.pop()
        return original(*arguments)

    monkeypatch.setattr(stage, collecting)
    monkeypatch.setattr(cuda.memory, "_functions", {})
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        sums, double = cuda.compile(desc), doubling(cuda)
        outputs, doubled = sums(inputs), double(InputTensor=x)["OutputTensor"]
    graph.replay()
    assert len(garbage) < 20 and doubled.tolist() == [2] * 1000
    assert_equal(outputs, expected)


def test_host_arrays_are_refused_within_a_capture_and_it_survives(cuda):
    op, x = doubling(cuda), torch.zeros(1000, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x += 1
        with refused("InputTensor", "captured"):
            op(InputTensor=np.ones(1000, np.float32))
    graph.replay()
    assert x.tolist() == [1] * 1000


def test_a_binding_joins_cupys_capture(cuda):
    cupy = pytest.importorskip("cupy")
    x, y = cupy.ones(1000, "float32"), cupy.zeros(1000, "float32")
    run = doubling(cuda).bind(InputTensor=x, OutputTensor=y)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        run()
        graph = stream.end_capture()
        assert y.tolist() == [0] * 1000
        graph.launch()
        assert y.tolist() == [2] * 1000


def test_fresh_threads_on_streams_of_their_own(case):
    compile_it, inputs, expected = case
    op = compile_it()

    def work(number):
        with torch.cuda.stream(torch.cuda.Stream() if number else None):
            results = [op(inputs) for _ in range(10)]
            outputs = {name: torch.empty_like(tensor) for name, tensor in results[0].items()}
            op.bind(inputs, **outputs)()
            for each in *results, outputs:
                assert_equal(each, expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_thread_whose_first_cuda_call_is_a_dispatch(prepare):
    x, y = torch.zeros(1000, device="cuda"), torch.ones(1000, device="cuda")
    run = prepare(x, y)
    x.fill_(3)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run).result()
    assert y.tolist() == [6] * 1000


@pytest.mark.parametrize("route", ["call", "bind"])
def test_an_operator_may_be_dropped_while_its_work_is_queued(cuda, case, route):
    compile_it, inputs, expected = case
    op, outputs = compile_it(), {name: tensor.zero_() for name, tensor in on_gpu(expected).items()}
    run = op.bind(inputs, **outputs) if route == "bind" else lambda op=op: op(inputs, **outputs)
    alive = weakref.ref(op.executable)
    with cuda.memory.aside():
        torch.full((1,), 0xFF, dtype=torch.uint8, device="cuda")  # loads the kernel, which may wait
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        delay()
        run()
    del op, run
    assert alive() is None
    with cuda.memory.aside():  # where the operator's memory came from, and would be handed out again
        others = [torch.full((1 << n,), 0xFF, dtype=torch.uint8, device="cuda") for n in range(21) for _ in range(8)]
    torch.cuda.synchronize()
    assert_equal(outputs, expected)
    assert all(tensor.min() == 0xFF for tensor in others)


def test_the_second_gpu(cuda):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = torch.ones(1000, device="cuda:1")
    y = dml.activation_linear(x, alpha=2, beta=0)
    doubling(dml.Device("cuda:1")).bind(InputTensor=y, OutputTensor=x)()
    assert (y.device, x.tolist(), torch.cuda.current_device()) == (x.device, [4] * 1000, 0)
