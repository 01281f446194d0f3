"""Five networks on the CPU beside the ONNX runtimes, and ResNet-50 in float16 on the GPU beside PyTorch."""

import functools
import sys
from collections.abc import Callable

import torch

from bench.harness import checks, probes, timing
from bench.harness.case import OURS, OVER_LIMIT, SPEEDUP, Case, Figures, Settings, Table
from bench.harness.comparison import Comparison, compare
from bench.harness.contender import Contender
from bench.networks import bert, chain, compiling, mobilenet, on_gpu, resnet, speech
from bench.networks.network import Network
from bench.operands import device_named
from bench.peers import pytorch

# Each network, the least that the best peer's time over ours should be, and the most for our time over the limit.
ON_CPU = {
    "resnet50": (resnet.network, {SPEEDUP: 1.25}, {}),
    "mobilenet_v2": (mobilenet.network, {SPEEDUP: 1.3}, {}),
    "bert_base": (bert.network, {SPEEDUP: 1.12}, {}),
    "speech": (speech.network, {SPEEDUP: 2}, {}),
    "chain": (chain.network, {SPEEDUP: 1}, {OVER_LIMIT: 1.5}),
}
GPU_BATCHES = (1, 32)
GPU_TOLERANCE = 2e-2  # tells another network from the rounding of 53 layers in float16
OVER_PLAIN = f"plain torch ÷ {OURS}"


def tables(device: str) -> list[Table]:
    if device == "cuda":
        return [Table("inference", [_gpu_case(batch) for batch in GPU_BATCHES], timeout=600)]
    cases = [
        Case(name, functools.partial(_measure_on_cpu, make), at_least=at_least, at_most=at_most)
        for name, (make, at_least, at_most) in ON_CPU.items()
    ]
    return [
        Table("inference", cases, runs=3, timeout=600),
        Table("compiling", [compiling.CASE], runs=3, environment={}),
    ]


def _measure_on_cpu(make: Callable[[], Network], settings: Settings) -> Figures:
    from bench.networks import on_cpu  # which imports the ONNX runtimes

    network = make()
    op, expected = network.compile(device_named("cpu")), network.expected(on_cpu.CALLS)
    # The memory probe reads as many bytes as the inputs and weights have. It writes only where the output is as large.
    read = sum(array.size for array in network.inputs.values()) + sum(map(torch.numel, network.module.parameters()))
    source, written = torch.rand(read), sum(array.size for array in expected.values())
    memory = probes.memory(torch.rand(written), source) if written >= read else probes.reading(source)
    comparison = Comparison(
        {OURS: on_cpu.contender(network, expected, lambda inputs, outputs: op.bind({**inputs, **outputs}))},
        on_cpu.peers(network, expected),
        expected=list(expected.values()),
        probes=[probes.arithmetic(count) if (count := network.multiply_adds()) else [], memory],
        burst_seconds=0.1,  # several calls of most networks
        op=op,
    )
    figures = compare(comparison, settings)
    if settings.explain:
        timing.wait_until_quiet()
        print(op.profile(network.inputs), file=sys.stderr)
    return figures


def _gpu_case(batch: int) -> Case:
    make = functools.partial(resnet.network, batch, "float16")

    @torch.no_grad()
    def compile_ahead(set_up: Callable[[Network], Contender]) -> None:
        pytorch.compile_ahead(lambda: set_up(make()))

    @torch.no_grad()
    def measure(settings: Settings) -> Figures:
        pytorch.configure_for_inference()
        torch.compiler.reset()
        network = make()
        comparison = Comparison(
            {OURS: _ours_on_gpu(network)},
            {name: functools.partial(set_up, network) for name, set_up in on_gpu.PEERS.items()},
            expected=list(network.expected().values()),
            metric=checks.norm_error,
            tolerance=GPU_TOLERANCE,
        )
        figures = compare(comparison, settings)
        plain = [figures[name] for name in on_gpu.PLAIN if name in figures]
        return figures | ({OVER_PLAIN: min(plain) / figures[OURS]} if plain else {})

    compiled = {OURS: _ours_on_gpu} | {name: set_up for name, set_up in on_gpu.PEERS.items() if "compile" in name}
    ahead = {name: functools.partial(compile_ahead, set_up) for name, set_up in compiled.items()}
    return Case(f"resnet50-batch{batch}-float16", measure, at_least={OVER_PLAIN: 1.1}, compile_ahead=ahead)


def _ours_on_gpu(network: Network) -> Contender:
    op = network.compile(device_named("cuda"))
    inputs = {name: torch.from_numpy(array).cuda() for name, array in network.inputs.items()}
    outputs = {name: tensor.fill_(torch.nan) for name, tensor in op(inputs).items()}
    return Contender(op.bind(inputs | outputs), lambda _: list(outputs.values()))
