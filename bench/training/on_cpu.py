"""Measures on the CPU: times in turns, as in `bench.harness`, and memory in fresh processes."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import probes, report
from bench.case import Contender, random
from bench.harness import take_turns
from bench.process import ENVIRONMENT, in_fresh_process
from bench.training.cases import Case, require_agreement

ROUNDS = 7
RUNS = 3
PROBE_BYTES = 64 << 20


def measure(cases: Sequence[Case]) -> dict:
    threads = {"OMP_NUM_THREADS": ENVIRONMENT["OMP_NUM_THREADS"]}
    results = {}
    for case, keeping, usual in zip(cases, middle_runs(cases, ENVIRONMENT), middle_runs(cases, threads), strict=True):
        # Freed blocks go back to the system at once, so that the peak is that of live memory.
        environment = threads | {"MALLOC_MMAP_THRESHOLD_": "65536"}
        stock, ours = (in_fresh_process(peak_bytes, case, side, environment=environment) for side in (False, True))
        results[case.name] = keeping | {f"{side} usual": usual[side] for side in ("stock", "ours")}
        results[case.name] |= {"stock bytes": stock, "our bytes": ours}
    return {"machine": report.machine("torch"), "cases": results}


def middle_runs(cases: Sequence[Case], environment: dict[str, str]) -> list[dict[str, float]]:
    """For each case, the times of the run that has the median ratio."""
    runs = [in_fresh_process(time_cases, cases, environment=environment) for _ in range(RUNS)]
    return [sorted(own, key=lambda run: run["stock"] / run["ours"])[RUNS // 2] for own in zip(*runs, strict=True)]


def time_cases(cases: Sequence[Case]) -> list[dict[str, float]]:
    """In microseconds."""
    source, target = (random([PROBE_BYTES // 4], "float32") for _ in range(2))
    results = []
    for case in cases:
        steps = [case.step("cpu", converts) for converts in (False, True)]
        require_agreement(case, *steps)
        limits, share = [], case.least_bytes / (2 * PROBE_BYTES)
        if case.multiply_adds():
            limits, share = probes.arithmetic(case.multiply_adds()), 1
        elif share > 0.5:
            limits = probes.memory(target, source)
        stock, ours, *limit = (1e6 * seconds for seconds in take_turns([*map(Contender, steps), *limits], ROUNDS))
        results.append({"stock": stock, "ours": ours} | ({"limit": share * min(limit)} if limit else {}))
        print(case.name, *(f"{name} {time:.0f}" for name, time in results[-1].items()), file=sys.stderr)
    return results


def peak_bytes(case: Case, converts: bool) -> int:
    """How far the resident memory rises while the tensors are made and two steps run."""

    def status(name: str) -> int:
        return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    case.small().step("cpu", converts)()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, step = status("VmRSS"), case.step("cpu", converts)
    step()
    step()
    return status("VmHWM") - before
