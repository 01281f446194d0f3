"""Some core cases, each under three kinds of contention."""

import functools

from bench.contention.slowdown import slowdown
from bench.core.suite import workload_named
from bench.harness.case import Case, Figures, Settings, Table
from bench.harness.processes import in_fresh_process

CASE_NAMES = (
    "leaky_relu/1x64x56x56",
    "batch_normalization_grad/32x256x56x56",
    "resample_grad/linear-8x3x224x224-to-448x448",
    "gru/100x1x256x256",
    "gru/100x16x256x256",
)
# How many processors the threads may use, and how many of those another process keeps busy.
CONDITIONS = {"one processor": (1, 0), "one of two busy": (2, 1), "both busy": (2, 2)}
TARGETS = dict.fromkeys(CONDITIONS, 1.2)  # the most that two threads' time over one thread's may be


def tables(device: str) -> list[Table]:
    cases = [Case(name, functools.partial(_measure, name), at_most=TARGETS) for name in CASE_NAMES]
    return [Table("slowdown", cases, rounds=7, environment={})] if device == "cpu" else []


def _measure(name: str, settings: Settings) -> Figures:
    problem = workload_named(name, "cpu").pose("cpu").operands.problem.in_numpy()
    return {
        column: in_fresh_process(slowdown, problem, *counts, settings.rounds) for column, counts in CONDITIONS.items()
    }
