"""The modules under the rest of PyTorch: the dispatcher, compilation, autocast, threads and files."""

import copy
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import checkpoint

from anydml import ValidationError, ops
from anydml.runtime import plan_cache
from anydml.torch import GRU, BatchNorm2d, LeakyReLU, Upsample, convert
from tests.support.training import OPERATORS, assert_all_close, results_of

# A stock module, and the shape of its input.
MODULES = {
    "gru": (lambda: nn.GRU(4, 6, batch_first=True, bidirectional=True), (3, 5, 4)),
    "batch norm": (lambda: nn.BatchNorm2d(4), (3, 4, 5, 6)),
    "frozen batch norm": (lambda: nn.BatchNorm2d(4).eval(), (3, 4, 5, 6)),
    "upsample": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), (3, 4, 5, 6)),
    "leaky relu": (lambda: nn.LeakyReLU(0.2), (3, 4, 5, 6)),
}


@pytest.fixture(params=MODULES)
def case(request, native_device):
    """A stock module, a converted copy of it, and an input."""
    make, shape = MODULES[request.param]
    stock = make().to(native_device)
    return stock, convert(copy.deepcopy(stock)), torch.randn(shape, device=native_device)


@pytest.fixture(autouse=True)
def exact_peers():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def first_output(module, x):
    return tree_leaves(module(x))[0]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.images = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1, bias=False),
            nn.BatchNorm2d(4, momentum=None),
            nn.LeakyReLU(0.1, inplace=True),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.BatchNorm2d(4).eval(),
            nn.LeakyReLU(),
            nn.Upsample(scale_factor=0.5),
        )
        self.gru = nn.GRU(4, 5, 2, batch_first=True)

    def forward(self, x, **options):
        return self.gru(self.images(x).mean(2).mT, **options)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator.namespace == "anydml":
            self.calls.append((operator, arguments))
        return operator(*arguments, **options or {})


@pytest.mark.slow
def test_opcheck(native_device):
    """Checks the calls that a model really makes. A dispatch mode sees them, though plain tensors skip dispatch."""
    model = convert(Network()).to(native_device)
    x = torch.randn(2, 3, 4, 6, device=native_device)
    with Recorder() as recorder:
        results_of(lambda x: model(x, lengths=[6, 2]), [x], model.parameters())
    calls = dict(recorder.calls)
    assert set(calls) == {operator.registered for operator in OPERATORS}
    for operator, arguments in calls.items():
        copies = tree_map_only(torch.Tensor, lambda t: t.detach().clone(), arguments)
        for tensor, original in zip(tree_leaves(copies), tree_leaves(arguments), strict=True):
            if isinstance(tensor, torch.Tensor):
                tensor.requires_grad_(original.requires_grad and "backward" not in operator.name())
        assert set(torch.library.opcheck(operator, copies).values()) == {"SUCCESS"}


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
@pytest.mark.slow
def test_it_compiles_to_one_graph(native_device, backend, dynamic):
    torch.compiler.reset()
    stock = Network().to(native_device)
    ours = convert(copy.deepcopy(stock))
    compiled = torch.compile(ours, fullgraph=True, backend=backend, dynamic=dynamic)
    shapes = [(2, 3, 4, 6), (5, 3, 7, 9)] if dynamic else [(2, 3, 4, 6)]
    for number, shape in enumerate(shapes):
        x = torch.randn(shape, device=native_device)
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            actual, expected = (results_of(m, [x], m.parameters()) + list(m.buffers()) for m in (compiled, stock))
        assert_all_close(actual, expected, torch.float32, tolerance=2e-5)


def test_our_options_compile_too(native_device):
    torch.compiler.reset()
    module = GRU(3, 4, activations=[ops.ActivationHardSigmoid(), ops.ActivationElu()], linear_before_reset=False)
    module = module.to(native_device)
    x = torch.randn(5, 2, 3, device=native_device)
    lengths = torch.tensor([2, 5])
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    results = (results_of(lambda x, m=m: m(x, lengths=lengths), [x], m.parameters()) for m in (compiled, module))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_cuda_graphs_of_torch_compile(cuda):
    torch.compiler.reset()
    stock = Network().cuda()
    compiled = torch.compile(convert(copy.deepcopy(stock)), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(3, 3, 5, 7, device="cuda")
        assert_all_close(*(results_of(m, [x], m.parameters()) for m in (compiled, stock)), torch.float32, 2e-5)


def test_a_step_on_another_stream_can_be_captured(cuda):
    model, x = convert(Network()).cuda().eval(), torch.randn(2, 3, 4, 5, device="cuda")

    def step():
        return torch.autograd.grad(model(x)[0].square().sum(), list(model.parameters()))

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step()
    plan_cache.shared.clear()
    x.normal_()
    graph.replay()
    assert_all_close(captured, step(), torch.float32)


@pytest.mark.parametrize(
    "trace",
    [lambda m, x: torch.export.export(m, (x,)).module(), getattr(torch.jit, "trace", None)],
    ids=["export", "jit"],
)
@pytest.mark.filterwarnings("ignore:.*the trace to be incorrect", "ignore::DeprecationWarning")
def test_tracing(trace):
    if trace is None:
        pytest.skip("this PyTorch has no torch.jit.trace")
    model, (first, second) = convert(Network()).eval(), torch.randn(2, 2, 3, 4, 5)
    torch.testing.assert_close(trace(model, first)(second), model(second))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast(case, dtype):
    stock, ours, x = case
    x = x.to(dtype)

    def run(x):
        with torch.autocast(x.device.type, dtype):
            return ours(x)

    actual = results_of(run, [x], ours.parameters())
    with torch.autocast(x.device.type, dtype):
        assert actual[0].dtype == (dtype if isinstance(ours, GRU) else copy.deepcopy(stock)(x).dtype)
    assert_all_close(actual, results_of(stock, [x.float()], stock.parameters()), dtype)
    assert all(gradient.dtype == torch.float32 for gradient in actual[len(tree_leaves(stock.eval()(x.float()))) + 1 :])
    assert_all_close(ours.buffers(), stock.buffers(), torch.float32)


def test_autocast_of_a_float32_sequence(native_device):
    """cuDNN's GRU takes the lower precision, and the CPU's keeps its input's."""
    stock, x = nn.GRU(3, 4).to(native_device), torch.randn(5, 2, 3, device=native_device)
    with torch.autocast(native_device, torch.float16 if native_device == "cuda" else torch.bfloat16):
        torch.testing.assert_close(convert(stock)(x), stock(x), rtol=0, atol=0.01)


def test_deterministic_mode_repeats_its_bits(native_device):
    modules = nn.Sequential(
        Upsample(scale_factor=2.5, mode="bilinear"), BatchNorm2d(8), LeakyReLU(), nn.Flatten(2), GRU(400, 40)
    )
    modules, x = modules.to(native_device), torch.randn(40, 8, 8, 8, device=native_device)
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (results_of(modules, [x], modules.parameters()) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_an_empty_batch(case):
    stock, ours, x = case
    with torch.backends.cudnn.flags(enabled=False):
        actual, expected = (results_of(m, [x[:0]], m.parameters()) + list(m.buffers()) for m in (ours, stock))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(case, mode):
    stock, ours, x = case
    with mode():
        torch.testing.assert_close(ours(x), stock(x))


def test_checkpointing_and_a_second_backward_pass(case):
    _, ours, x = case
    expected = results_of(ours, [x], ours.parameters())
    actual = results_of(lambda x: checkpoint(ours, x, use_reentrant=False), [x], ours.parameters())
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    loss = first_output(ours, x.requires_grad_()).square().sum()
    torch.testing.assert_close(*(torch.autograd.grad(loss, x, retain_graph=True) for _ in range(2)), rtol=0, atol=0)


def test_tensors_that_are_more_than_their_memory(case):
    stock, ours, x = case
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    torch.testing.assert_close(ours(negated), stock(-x))
    (zeros,) = torch.autograd.grad(first_output(ours, x.requires_grad_()).sgn().sum(), x)  # a gradient with no memory
    assert not zeros.any()
    assert first_output(copy.deepcopy(ours).to("meta"), x.to("meta")).shape == first_output(stock, x).shape


def test_a_tensor_whose_memory_was_freed_is_refused():
    x = torch.zeros(5)
    x.untyped_storage().resize_(0)
    with pytest.raises(ValidationError, match="no memory"):
        LeakyReLU()(x)


def test_copies_and_files_are_whole_and_independent(native_device):
    model = convert(Network()).to(native_device).eval()
    x = torch.randn(2, 3, 4, 5, device=native_device)
    model.gru = GRU(4, 5, activations=[ops.ActivationSigmoid(), ops.ActivationLeakyRelu(Alpha=0.3)]).to(native_device)
    expected = model(x)
    torch.save(model, file := io.BytesIO())
    copies = copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for parameter in model.parameters():
        parameter.data.zero_()
    for other in copies:
        torch.testing.assert_close(other(x), expected, rtol=0, atol=0)


@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_model_of_each_version_opens(version):
    """The file holds each module, an input, and what they gave."""
    for module, x, expected in torch.load(Path(__file__).with_name(f"modules-{version}.pt"), weights_only=False):
        torch.testing.assert_close(module(x), expected)


def test_results_do_not_depend_on_the_threads():
    modules = nn.Sequential(BatchNorm2d(6), nn.Flatten(2), GRU(100, 150))
    x = torch.randn(50, 6, 10, 10)
    before, results = torch.get_num_threads(), []
    try:
        for threads in 1, 2, 3:
            torch.set_num_threads(threads)
            results.append(results_of(modules, [x], modules.parameters()))
    finally:
        torch.set_num_threads(before)
    with ThreadPoolExecutor(4) as pool:
        results += pool.map(lambda _: results_of(modules, [x], modules.parameters()), range(8))
    for other in results[1:]:
        torch.testing.assert_close(other, results[0], rtol=0, atol=0)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux")
@pytest.mark.slow
def test_it_works_on_pytorchs_threads_and_starts_none_unless_forked():
    program = """if True:
        import os, signal, torch, anydml.torch
        def ticks():
            return {t: int(open(f"/proc/self/task/{t}/stat").read().split()[13]) for t in os.listdir("/proc/self/task")}
        torch.set_num_threads(2)
        module, x = anydml.torch.GRU(256, 256), torch.randn(100, 16, 256)
        x.expand(9, -1, -1, -1).exp()
        before = ticks()
        with torch.no_grad():
            for _ in range(100):
                module(x)
        after = ticks()
        spent = [after[t] - before[t] for t in before]
        print(after.keys() == before.keys(), sum(5 * own > max(spent) for own in spent), flush=True)
        if os.fork() == 0:
            signal.alarm(60)
            with torch.no_grad():
                print(module(x)[1].shape[1], flush=True)
        else:
            os.wait()
    """
    environment = os.environ | {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment)
    assert result.stdout.split() == ["True", "2", "16"], result.stderr
