"""The modelled speed-up of each large case of the core operators and the networks, and of attention and sorts."""

import functools
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import anydml as dml
from bench.core.gru import Gru
from bench.core.resample_grad import ResampleGrad
from bench.core.suite import OPERATORS
from bench.core.workload import CoreWorkload
from bench.families import attention, indexing
from bench.families.workload import Job
from bench.harness.case import Case, Figures, Settings, Table
from bench.networks.network import Network
from bench.networks.suite import ON_CPU
from bench.operands import Operands, Tensors
from bench.scaling.model import Step, timed_steps

CORES = (16, 64)
LEAST_ELEMENTS = 1 << 21  # of a large case's largest tensor
LEAST_MULTIPLY_ADDS = 1 << 28  # of a large GRU
SLOWEST_SHOWN = 4

# These have fewer heads or rows than there are cores.
SINGLE_ROWS = {
    "attention/one-token-2048": lambda on: attention.decoder(on, (1, 1), 1, 2047, "float32"),
    "top_k/sort-256K": lambda on: indexing.top_k(on, (1, 1), 1 << 18, 1 << 18),
    "top_k/sort-4M": lambda on: indexing.top_k(on, (1, 1), 1 << 22, 1 << 22),
}

Compile = Callable[[dml.Device], dml.CompiledOperator]


def tables(device: str) -> list[Table]:
    if device != "cpu":
        return []
    cases = [
        Case(f"{operator}/{workload.name}", functools.partial(_model_workload, workload))
        for operator, workloads in OPERATORS.items()
        for workload in workloads["cpu"]
        if _is_large(workload)
    ]
    cases += [
        Case(name, functools.partial(_model_network, ON_CPU[name][0]))
        for name in ("resnet50", "mobilenet_v2", "bert_base", "chain")
    ]
    cases += [Case(name, functools.partial(_model_job, make)) for name, make in SINGLE_ROWS.items()]
    return [Table("modelled", cases, timeout=600)]


def _is_large(workload: CoreWorkload) -> bool:
    if isinstance(workload, Gru):
        return 3 * workload.steps * workload.batch * workload.hidden * 2 * workload.hidden >= LEAST_MULTIPLY_ADDS
    if isinstance(workload, ResampleGrad):
        pixels = max(math.prod(workload.original), math.prod(workload.resized))
        return math.prod(workload.images) * pixels >= LEAST_ELEMENTS
    return math.prod(workload.sizes) >= LEAST_ELEMENTS


def _model_workload(workload: CoreWorkload, settings: Settings) -> Figures:
    problem = workload.pose("cpu").operands.problem.in_numpy()
    return _model(problem.compile, problem.buffers, settings)


def _model_job(make: Callable[[Tensors], Job], settings: Settings) -> Figures:
    on = Tensors("cpu")
    problem = Operands(make(on).ours, on).problem.in_numpy()
    return _model(problem.compile, problem.buffers, settings)


def _model_network(make: Callable[[], Network], settings: Settings) -> Figures:
    network = make()
    return _model(network.compile, network.inputs, settings)


def _model(compile_for: Compile, tensors: Mapping[str, Any], settings: Settings) -> Figures:
    """The speed-up is over the plan for one thread, so work that a finer split repeats counts against it."""
    ops = {cores: compile_for(dml.Device("cpu", threads=cores)) for cores in (1, *CORES)}
    steps = {cores: timed_steps(op, tensors) for cores, op in ops.items()}
    alone = sum(step.modelled_microseconds for step in steps[1])
    figures: Figures = {"one core": alone}
    for cores in CORES:
        modelled = sum(step.modelled_microseconds for step in steps[cores])
        work = sum(step.microseconds.sum() for step in steps[cores])
        figures |= {f"speed-up on {cores}": alone / modelled, f"busy on {cores}, %": 100 * work / (cores * modelled)}
        if settings.explain:
            _print_slowest(cores, steps[cores])
    return figures


def _print_slowest(cores: int, steps: list[Step]) -> None:
    """Shows the steps that leave the cores idle for longest."""

    def idle(step: Step) -> float:
        return step.modelled_microseconds - step.microseconds.sum() / cores

    for step in sorted(steps, key=idle, reverse=True)[:SLOWEST_SHOWN]:
        rounds, tasks = step.microseconds.shape
        shape = f"{rounds} x {tasks} tasks on {step.threads} of {cores} threads"
        times = f"{step.microseconds.sum():.0f} µs of work in {step.modelled_microseconds:.0f} µs"
        print(f"    {step.kernel}: {shape}, {times}", file=sys.stderr)
