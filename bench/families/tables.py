"""Turns a run's results into Markdown."""

import itertools
import statistics
from typing import Any

from bench.case import OURS
from bench.report import DOCS, number, table

PAGE = DOCS / "operator-performance.md"
PEERS = {"cpu": ("torch", "onnxruntime", "openvino"), "cuda": ("torch",)}

Result = dict[str, Any]


def ratio(result: Result) -> float | None:
    """The best peer's time over ours."""
    times = result.get("microseconds", {})
    peers = [time for name, time in times.items() if name != OURS]
    return min(peers) / times[OURS] if peers else None


def line(result: Result) -> str:
    """For following a run."""
    if "failure" in result:
        return f"{result['name']}: FAILED: {result['failure']}"
    times = ", ".join(f"{name} {number(time)}" for name, time in result["microseconds"].items())
    notes = "".join(f"\n    {peer} {note}" for peer, note in result["notes"].items())
    return f"{result['name']}: {number(ratio(result))} x ({times} µs){notes}"


def page(run: dict[str, Any]) -> str:
    results, names = run["results"], (OURS, *PEERS[run["device"]])
    parts = [f"{run['machine']} Times are in µs, and a dash means that the peer lacks the operator."]
    for family, group in itertools.groupby(results, lambda result: result["family"]):
        head = [family, *names, f"best peer ÷ {OURS}", "required"]
        parts.append(table(head, [_row(result, names) for result in group]))

    compared = sorted(filter(ratio, results), key=ratio)
    if in_mean := [ratio(result) for result in compared if result["in_mean"]]:
        mean = number(statistics.geometric_mean(in_mean))
        parts.append(f"The geometric mean of the {len(in_mean)} ratios marked † is {mean}.")
    short = [result for result in compared if ratio(result) < result["required"]]
    parts.append(f"Short of the required ratio, {len(short)} of {len(compared)}: {_listed(short)}.")
    parts.append(f"The slowest beside their peers: {_listed(compared[:10])}.")
    parts += [f"`{result['name']}` failed: {result['failure']}" for result in results if "failure" in result]
    return "\n\n".join(parts)


def _row(result: Result, names: tuple[str, ...]) -> list[str]:
    if "failure" in result:
        return [result["name"], "**failed**", *[""] * (len(names) + 1)]
    times, notes = result["microseconds"], result["notes"]
    cells = [
        "differs" if name not in times and notes.get(name, "").startswith("differs") else number(times.get(name))
        for name in names
    ]
    is_short = (ratio(result) or result["required"]) < result["required"]
    required = f"{result['required']:g}" + " **missed**" * is_short
    return [result["name"] + " †" * result["in_mean"], *cells, number(ratio(result)), required]


def _listed(results: list[Result]) -> str:
    return ", ".join(f"`{result['name']}` {number(ratio(result))}" for result in results) or "none"
