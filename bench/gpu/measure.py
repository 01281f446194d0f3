"""Checks and times anydml on one case."""

import math
from typing import Any

import torch

import anydml as dml
from bench.gpu.case import DEVICE, Case, Problem, relative_errors
from bench.gpu.timing import Graph, copy_bandwidth

TOLERANCES = {torch.float32: 2e-6, torch.float16: 5e-4}  # by an output's type. Rounding to float16 alone costs 2e-4


def prepare_anydml(case: Case, bound_weights: bool = False) -> None:
    """Fills Triton's disk cache."""
    problem = case.problem().with_constants_bound() if bound_weights else case.problem()
    problem.bind(problem.compile(dml.Device(DEVICE)))()
    torch.cuda.synchronize()


def time_anydml(case: Case, bound_weights: bool = False) -> dict[str, Any]:
    """Gives "microseconds", "error", "same_bits", "explain", "floor" if there is one, and "failure" if it is wrong.

    With `bound_weights`, the case's constants are bound at each dispatch instead.
    """
    problems = case.rotation()
    references = case.reference(problems[0])
    if bound_weights:
        problems = [problem.with_constants_bound() for problem in problems]
    op = problems[0].compile(dml.Device(DEVICE))
    runs = [problem.bind(op) for problem in problems]
    for run in runs:
        run()

    outputs = _poisoned_outputs(problems[0])
    runs[0]()
    errors = relative_errors(outputs, references)
    first_bits = [_bits(output).clone() for output in outputs]

    graph = Graph(runs)
    _poisoned_outputs(problems[0])
    microseconds = graph.microseconds()
    same_bits = all(map(torch.equal, map(_bits, outputs), first_bits))

    result = {"microseconds": microseconds, "error": max(errors), "same_bits": same_bits, "explain": op.explain()}
    if case.is_memory_bound:
        result["floor"] = problems[0].nbytes / copy_bandwidth()
    faults = [
        f"{name} is off by {error:.1e}"
        for (name, output), error in zip(problems[0].outputs.items(), errors, strict=True)
        if error > TOLERANCES[output.dtype]
    ]
    if not same_bits:
        faults.append("a replay gave other bits than a dispatch")
    return result | ({"failure": "; ".join(faults)} if faults else {})


def _poisoned_outputs(problem: Problem) -> list[torch.Tensor]:
    return [output.fill_(math.nan) for output in problem.outputs.values()]


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
