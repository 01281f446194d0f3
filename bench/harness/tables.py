"""Turns results into Markdown tables, and keeps those between their markers in docs/performance."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.harness.case import OURS, Figures
from bench.harness.machine import PEER_PACKAGES, ROOT

PAGES = ROOT / "docs" / "performance"


@dataclass
class Row:
    name: str
    mark: str
    at_least: dict[str, float | None]
    at_most: dict[str, float | None]
    runs: list[Figures] = field(default_factory=list)
    failure: str | None = None

    def figures(self, column: str) -> list[float]:
        return [run[column] for run in self.runs if not isinstance(run.get(column, ""), str)]

    def median(self, column: str) -> float | str | None:
        """A ratio is taken within each run, and only then is the median taken over the runs."""
        if figures := self.figures(column):
            return statistics.median(figures)
        return self.runs[0].get(column) if self.runs else None

    def spread(self, column: str) -> str:
        figures = self.figures(column)
        return f"{number(min(figures))} to {number(max(figures))}" if len(figures) > 1 else "-"

    def target(self, column: str) -> str:
        least, most = self.at_least.get(column), self.at_most.get(column)
        if not self.figures(column) or (least is None and most is None):
            return "-"
        is_met = self.median(column) >= least if most is None else self.median(column) <= most
        return (f"≥ {least:g}" if most is None else f"≤ {most:g}") + ("" if is_met else " **missed**")


@dataclass
class TableResult:
    name: str  # SUITE/TABLE
    device: str
    runs: int
    rounds: int
    is_whole: bool  # no case and no peer was left out
    machine: dict[str, Any]
    rows: list[Row]

    @property
    def has_failed(self) -> bool:
        return any(row.failure for row in self.rows)

    @property
    def is_complete(self) -> bool:
        return self.is_whole and not self.has_failed and all(len(row.runs) == self.runs for row in self.rows)

    def markdown(self) -> str:
        names = _merged([list(run) for row in self.rows for run in row.runs])
        columns = [(self.name.partition("/")[2], [f"{row.name} {row.mark}".strip() for row in self.rows])]
        for name in names:
            columns.append((name, [number(row.median(name)) for row in self.rows]))
            spreads = [row.spread(name) for row in self.rows] if is_speedup(name) else []
            targets = [row.target(name) for row in self.rows]
            columns += [
                (head, cells) for head, cells in (("range", spreads), ("target", targets)) if set(cells) - {"-"}
            ]
        heads, cells = zip(*columns, strict=True)
        failures = [f"`{row.name}` failed: {row.failure}" for row in self.rows if row.failure]
        return "\n\n".join([markdown(heads, list(zip(*cells, strict=True))), *failures, self._caption(names)])

    def _caption(self, columns: Sequence[str]) -> str:
        versions = ", ".join(
            f"{name} {version}"
            for name, version in self.machine["versions"].items()
            if name not in PEER_PACKAGES or any(name in column for column in columns) or self.device == "cuda"
        )
        command = "python -m bench" + (" --device cuda" if self.device == "cuda" else "")
        return (
            f"Measured on {self.machine['hardware']}, at commit {self.machine['commit']}.\n{versions}.\n"
            f"Command: `{command} {self.name} --runs {self.runs} --rounds {self.rounds}`."
        )


def is_speedup(column: str) -> bool:
    return column.endswith(f"÷ {OURS}")


def _merged(orders: Sequence[Sequence[str]]) -> list[str]:
    """All the columns, each after the one that it follows in the first row that has it."""
    merged: list[str] = []
    for order in orders:
        position = 0
        for name in order:
            if name not in merged:
                merged.insert(position, name)
            position = merged.index(name) + 1
    return merged


def number(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or "-"
    if value >= 99.95 or isinstance(value, int):
        return f"{value:,.0f}"
    return f"{value:.0e}" if 0 < value < 1e-3 else f"{value:#.3g}"


def markdown(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    first, *others = (max(3, *map(len, column)) for column in zip(heads, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in others)]
    padded = ([row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in (heads, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def find_block(name: str, pages: Sequence[Path]) -> tuple[Path, re.Match[str]]:
    """The page that has the block, and a match whose first group is the text between the block's markers."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name.split()[0]} -->"
    for page in pages:
        if block := re.search(f"{opening}((?:(?!<!--).)*){closing}", page.read_text(encoding="utf-8"), re.DOTALL):
            return page, block
    raise LookupError(f"no page has the markers {opening} and {closing}")


def find_table(name: str, device: str) -> tuple[Path, re.Match[str]]:
    return find_block(f"table {device} {name}", sorted(PAGES.glob("*.md")))


def replace_block(page: Path, block: re.Match[str], text: str) -> None:
    draft = page.with_suffix(".draft")
    draft.write_text(f"{block.string[: block.start(1)]}\n{text}\n{block.string[block.end(1) :]}", encoding="utf-8")
    draft.replace(page)
