"""One run: checks every contender against PyTorch, then times them in turns."""

import gc
import sys
from collections.abc import Sequence

import numpy as np
import torch

import anydml as dml
from bench import harness, probes
from bench.case import OURS, THREADS, Contender, random
from bench.networks.calling import CALLS, Arrays, contender
from bench.networks.network import Network
from bench.networks.workloads import Workload
from bench.report import number

BURST_SECONDS = 0.1  # several calls of most networks


def run(
    workloads: Sequence[Workload], rounds: int, alone: bool = False, explain: bool = False, profile: bool = False
) -> list[dict[str, float]]:
    """For each workload, the median seconds of each engine in its quickest way, and of the probe."""
    torch.set_num_threads(THREADS)
    results = []
    for workload in workloads:
        network = workload.network()
        op = network.compile(dml.Device("cpu", threads=THREADS))
        if explain:
            print(op.explain())
        results.append(_measure(workload.label, network, op, rounds, alone))
        if profile:
            harness.wait_until_quiet()
            print(op.profile(network.inputs))
        del network, op
        gc.collect()  # the peers' thread pools and weights go with their workload
    return results


def _measure(name: str, network: Network, op: dml.CompiledOperator, rounds: int, alone: bool) -> dict[str, float]:
    expected = network.expected(CALLS)
    ways = [(OURS, "", contender(network, expected, lambda inputs, outputs: op.bind({**inputs, **outputs})))]
    if not alone:
        from bench.networks import engines  # which takes seconds

        ways += engines.ways(network, expected)
    for engine, _, way in ways:
        _check(f"{name} on {engine}", way, expected)
    arithmetic = probes.arithmetic(count) if (count := network.multiply_adds()) else []
    memory = _memory_probes(network, expected)
    times = harness.take_turns([*(way for *_, way in ways), *arithmetic, *memory], rounds, BURST_SECONDS)

    own, of_probes = times[: len(ways)], times[len(ways) :]
    best: dict[str, float] = {}
    listed = []
    for (engine, remark, _), seconds in zip(ways, own, strict=True):
        listed.append(f"{engine}{remark and f' ({remark})'} {number(1e6 * seconds)}")
        best[engine] = min(seconds, best.get(engine, seconds))
    best["probe"] = max([*of_probes[: len(arithmetic)], min(of_probes[len(arithmetic) :])])
    print(f"{name}: {', '.join(listed)}, probe {number(1e6 * best['probe'])} µs", file=sys.stderr)
    return best


def _check(who: str, way: Contender, expected: Arrays) -> None:
    arrays = way.outputs(way.run())
    for name in expected.keys() & arrays.keys():
        error = np.abs(arrays[name] - expected[name]).max() / np.abs(expected[name]).max()
        if not error <= harness.TOLERANCES["float32"]:  # NaN fails too
            sys.exit(f"{who}: {name} differs from PyTorch's by {error:.2g} of its largest magnitude")


def _memory_probes(network: Network, outputs: Arrays) -> list[Contender]:
    """They read as many bytes as the inputs and weights have. Outputs are written only where they are as large."""
    read = sum(array.size for array in network.inputs.values()) + sum(map(torch.numel, network.module.parameters()))
    source, written = random([read], np.float32), sum(array.size for array in outputs.values())
    return probes.memory(random([written], np.float32), source) if written >= read else probes.reading(source)
