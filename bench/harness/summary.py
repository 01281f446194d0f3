"""Rewrites the summary page, the README's headline table and the chart, from the tables in docs/performance."""

import re
import statistics
import textwrap
from dataclasses import dataclass

from bench.harness import chart, tables
from bench.harness.machine import ROOT
from bench.harness.tables import PAGES, markdown, number

DEVICES = {"cpu": "CPU", "cuda": "GPU"}
LOSS = 0.95  # a case above this speed-up is within the noise of a tie
# A title, and a pattern for the names of the tables that it covers.
GROUPS = {
    "GRU": "core/gru",
    "Batch-norm gradient": "core/batch_normalization_grad",
    "Resample gradient": "core/resample_grad",
    "Leaky ReLU": "core/leaky_relu",
    "Other operators": r"families/\w+",
    "Whole networks": "networks/inference",
    "ONNX models": "models/inference",
    "Training": "training/(?:steps|eager)",
}
WRAPPING = {"width": 120, "subsequent_indent": "  ", "break_on_hyphens": False}
MARKED = "Other operators marked †"
HEADLINE_INTRODUCTION = f"""\
Each figure is the fastest peer's time divided by anydml's, so above 1 anydml is faster. It is the median over the
benchmark's cases, and a case loses below {LOSS}. For ONNX models the peer is ONNX Runtime, and for training PyTorch."""


@dataclass(frozen=True)
class Group:
    speedups: dict[str, float]  # by case
    sources: dict[str, None]  # the distinct hardware and commits, in order
    page: str

    @property
    def losses(self) -> list[str]:
        return sorted((name for name, speedup in self.speedups.items() if speedup < LOSS), key=self.speedups.get)

    @property
    def median(self) -> float:
        return statistics.median(self.speedups.values())

    def quote(self, name: str) -> str:
        return f"`{name.split()[0]}` ({self.speedups[name]:.2f})"


def _read_group(device: str, pattern: str) -> Group | None:
    speedups, sources, found_on = {}, {}, None
    for page in sorted(PAGES.glob("*.md")):
        for text in re.findall(f"<!-- table {device} {pattern} -->(.*?)<!--", page.read_text("utf-8"), re.DOTALL):
            lines = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("|")]
            heads, _, *rows = ([cell.strip() for cell in line] for line in lines)
            column = next(index for index, head in enumerate(heads) if tables.is_speedup(head))
            speedups |= {row[0]: float(row[column]) for row in rows if row[column] != "-"}
            sources |= dict.fromkeys(re.findall(r"easured on (.*?), at commit ([\w-]+)", text))
            found_on = page.name
    return found_on and Group(speedups, sources, found_on)


def write() -> None:
    groups = {
        label: {title: group for title, pattern in GROUPS.items() if (group := _read_group(device, pattern))}
        for device, label in DEVICES.items()
    }
    sections = [_section(label, own) for label, own in groups.items()]
    tables.replace_block(*tables.find_block("summary", [PAGES / "README.md"]), "\n\n".join(sections))
    tables.replace_block(*tables.find_block("headline", [ROOT / "README.md"]), _headline(groups))
    speedups = {label: {t: [*g.speedups.values()] for t, g in own.items()} for label, own in groups.items()}
    chart.draw(list(GROUPS), speedups, PAGES / "speed.svg")


def _section(label: str, groups: dict[str, Group]) -> str:
    rows, losses = [], []
    for title, group in groups.items():
        sources = "; ".join(f"{hardware} at {commit}" for hardware, commit in group.sources)
        marked = [speedup for name, speedup in group.speedups.items() if "†" in name]
        for name, values in (f"[{title}]({group.page})", [*group.speedups.values()]), (MARKED, marked):
            if values:
                typical = map(number, (statistics.median(values), statistics.geometric_mean(values)))
                rows.append([name, str(len(values)), *typical, str(sum(value < LOSS for value in values)), sources])
        if group.losses:
            losses.append(textwrap.fill(f"- {title}: {', '.join(map(group.quote, group.losses))}.", **WRAPPING))
    table = markdown(["Speed-up", "cases", "median", "geometric mean", "losses", "measured on"], rows)
    return "\n\n".join([f"## On the {label}", table, *(["The cases that lose:", "\n".join(losses)] if losses else [])])


def _headline(groups: dict[str, dict[str, Group]]) -> str:
    lines = [f"| Workload | {' | '.join(groups)} | Where anydml loses |", f"| --- |{' --: |' * len(groups)} --- |"]
    for title in GROUPS:
        medians = [f"{own[title].median:.1f}" if title in own else "" for own in groups.values()]
        losses = [
            f"{label}: {len(group.losses)} of {len(group.speedups)} cases, at worst {group.quote(group.losses[0])}."
            for label, own in groups.items()
            if (group := own.get(title)) and group.losses
        ]
        lines.append(f"| {' | '.join([title, *medians, ' '.join(losses)])} |")
    machines = (
        f"{label}: {' or '.join(dict.fromkeys(hardware for g in own.values() for hardware, _ in g.sources))}."
        for label, own in groups.items()
    )
    return "\n\n".join([HEADLINE_INTRODUCTION, "\n".join(lines), "\n".join(machines)])
