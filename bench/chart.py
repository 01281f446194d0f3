"""The chart of the docs: for every case, the best peer's time over ours."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.report import Result, by_operator, number

STYLE = {"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "anydml"}  # the salt keeps the file's ids stable


@matplotlib.rc_context(STYLE)
def draw(results: Sequence[Result], path: Path) -> None:
    groups = by_operator(results)
    figure = Figure(figsize=(8, 1 + 0.16 * len(results) + 0.4 * len(groups)), layout="constrained")
    heights = [len(group) + 1 for group in groups.values()]
    panels = figure.subplots(len(groups), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for panel, (operator, group) in zip(panels, groups.items(), strict=True):
        labels, ratios = [result.case.label for result in group], [result.ratio for result in group]
        colours = ["#2f6fb0" if result.is_met else "#d1603d" for result in group]
        panel.barh(labels, [ratio - 1 for ratio in ratios], left=1, height=0.7, color=colours)
        panel.scatter([result.case.required for result in group], labels, marker="|", color="black", zorder=3)
        for row, result in enumerate(group):
            panel.text(1.05 * max(result.ratio, result.case.required), row, number(result.ratio), va="center")
        panel.set(xscale="log", ylim=(len(group) - 0.4, -0.6))
        panel.set_title(operator, loc="left", fontweight="bold")
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(axis="y", length=0)
    panel.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5", "1", "2", "5", "10", "20", "50"])
    panel.tick_params(which="minor", labelbottom=False)
    panel.set_xlim(0.9 * min(1, *(r.ratio for r in results)), 1.4 * max(max(r.ratio, r.case.required) for r in results))
    panel.set_xlabel("The best peer's time ÷ anydml's. Above 1, anydml is faster. A tick marks the required ratio.")
    figure.savefig(path, metadata={"Date": None})
