"""Turns a run's results, as they are saved in JSON, into lines for a terminal and tables for the docs."""

import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any

from bench.case import OURS
from bench.report import DOCS, number, table

PAGE = DOCS / "gpu-performance.md"
BLOCK = "gpu"
BOUND = "bound"  # anydml again, with the weights bound at each dispatch
HEADINGS = {BOUND: "weights bound", "aten": "ATen", "compile": "torch.compile", "jax": "JAX", "cudnn": "cuDNN"}


@dataclass(frozen=True)
class Result:
    name: str
    speedup: float | None  # required, as in the case
    over_floor: float | None
    peers: list[str]  # all that have the operator, timed or not
    contenders: dict[str, dict[str, Any]]

    @property
    def failures(self) -> dict[str, str]:
        return {name: each["failure"] for name, each in self.contenders.items() if "failure" in each}

    @property
    def peer_times(self) -> list[float]:
        sound = (name for name in self.peers if name in self.contenders and name not in self.failures)
        return [self.contenders[name]["microseconds"] for name in sound]

    def ours(self, figure: str) -> float | None:
        return self.contenders[OURS].get(figure)

    @property
    def floor_ratio(self) -> float | None:
        return self.ours("floor") and self.ours("microseconds") / self.ours("floor")

    @property
    def peer_ratio(self) -> float | None:
        ours = self.ours("microseconds")
        return min(self.peer_times) / ours if ours and self.peer_times else None

    @property
    def misses_floor(self) -> bool:
        return bool(self.over_floor and self.floor_ratio and self.floor_ratio > self.over_floor)

    @property
    def misses_speedup(self) -> bool:
        return bool(self.speedup and self.peer_ratio and self.peer_ratio < self.speedup)

    @property
    def verdict(self) -> str:
        """A case is "open" if it misses nothing, but a peer that it must beat has no time."""
        if self.failures.keys() & {OURS, BOUND}:
            return "failed"
        if self.misses_floor or self.misses_speedup:
            return "short"
        return "open" if self.speedup and len(self.peer_times) < len(self.peers) else "met"

    def time(self, name: str) -> str:
        return "failed" if name in self.failures else number(self.contenders.get(name, {}).get("microseconds"))

    @property
    def error(self) -> str:
        return "-" if self.ours("error") is None else f"{self.ours('error'):.0e}"

    def line(self) -> str:
        parts = [self.name, number(self.ours("microseconds"))]
        if self.floor_ratio:
            parts.append(f"floor {number(self.ours('floor'))} {self.floor_ratio:.3f}{_limit('<', self.over_floor)}")
        parts += [f"{name} {self.time(name)}" for name in self.contenders if name != OURS]
        if self.peer_ratio:
            parts.append(f"{self.peer_ratio:.2f}x{_limit('>', self.speedup)}")
        failures = (f"\n  {name}: {failure}" for name, failure in self.failures.items())
        return " ".join([*parts, self.error, self.verdict]) + "".join(failures)


def _limit(sign: str, limit: float | None) -> str:
    return f"({sign}{limit:g})" if limit else ""


def results_of(run: dict[str, Any]) -> list[Result]:
    return [Result(name, **fields) for name, fields in run["cases"].items()]


def machine(run: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    return f"{run['card']}, {versions}. Copy bandwidth: {run['bytes_per_microsecond'] / 1e6:.2f} TB/s."


def tally(run: dict[str, Any]) -> str:
    counts = Counter(result.verdict for result in results_of(run))
    verdicts = "".join(
        f", {counts[verdict]} {verdict}" for verdict in ("met", "short", "open", "failed") if counts[verdict]
    )
    return f"Cases: {counts.total()} in all{verdicts}."


def overhead_rows(run: dict[str, Any]) -> list[list[str]]:
    rows = []
    for name, found in run["overheads"].items():
        if isinstance(found, dict):
            rows.append([name, f"failed: {found['failure']}", "-"])
        else:
            figure, limit = found
            rows.append([name, number(figure), _required(limit, limit is not None and figure > limit)])
    return rows


def page(run: dict[str, Any]) -> str:
    results = results_of(run)
    parts = [machine(run), f"Times are in µs. {tally(run)}"]
    for operator, group in itertools.groupby(results, lambda result: result.name.partition("/")[0]):
        parts.append(_table(operator, list(group)))
    if any("reset_before_linear" in result.name for result in results):
        parts.append(
            "`torch.nn.GRU` has no `reset_before_linear` form, so those rows time its other form at that size."
        )
    if any(result.verdict == "open" for result in results):
        parts.append("An open case misses no figure, but a peer that it must beat was left out or failed.")
    failures = [f"- {r.name}, {HEADINGS.get(name, name)}: {why}" for r in results for name, why in r.failures.items()]
    if failures:
        parts += ["What failed:", "\n".join(failures)]
    if run["overheads"]:
        parts.append(table(["Overhead", "measured", "at most"], overhead_rows(run)))
    return "\n\n".join(parts)


def _table(operator: str, results: list[Result]) -> str:
    has_floor = any(result.floor_ratio for result in results)

    def cells(result: Result) -> list[tuple[str, str]]:
        floor = [
            ("floor", number(result.ours("floor"))),
            (f"{OURS} ÷ floor", number(result.floor_ratio)),
            ("at most", _required(result.over_floor, result.misses_floor)),
        ]
        return [
            (operator, result.name.partition("/")[2]),
            *((HEADINGS.get(name, name), result.time(name)) for name in result.contenders),
            *(floor if has_floor else []),
            (f"best peer ÷ {OURS}", number(result.peer_ratio)),
            ("at least", _required(result.speedup, result.misses_speedup)),
            ("error", result.error),
            ("result", result.verdict),
        ]

    return table([head for head, _ in cells(results[0])], [[cell for _, cell in cells(result)] for result in results])


def _required(limit: float | None, is_missed: bool) -> str:
    return "-" if limit is None else f"{limit:g}" + (" **missed**" if is_missed else "")
