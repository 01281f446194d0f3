"""The chart of the docs: every case's speed-up as a dot, in one row for each group and one panel for each device."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "anydml"}  # the salt keeps the file's ids stable
TICKS = (0.5, 1, 2, 5, 10, 20)
GOLDEN_RATIO = 0.618  # its multiples spread the dots of a row evenly, and in the same way each time


def draw(titles: Sequence[str], speedups: Mapping[str, Mapping[str, Sequence[float]]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, 0.9 + 0.36 * len(titles)), layout="constrained")
        panels = figure.subplots(ncols=len(speedups), sharex=True, sharey=True)
        for panel, (device, groups) in zip(panels, speedups.items(), strict=True):
            for title, values in groups.items():
                row = titles.index(title)
                heights = [row + 0.5 * (index * GOLDEN_RATIO % 1 - 0.5) for index in range(len(values))]
                panel.plot(values, heights, "o", color="#2f6fb0", alpha=0.5, markersize=3.5, markeredgewidth=0)
                panel.plot(statistics.median(values), row, "|", color="black", markersize=17, markeredgewidth=2)
            panel.axvline(1, color="#d1603d", linewidth=1)
            panel.set(xscale="log", ylim=(len(titles) - 0.5, -0.5), title=device)
            panel.set_xticks(TICKS, map(str, TICKS))
            panel.set_yticks(range(len(titles)), titles)
            panel.minorticks_off()
            panel.spines[["top", "right"]].set_visible(False)
        figure.supxlabel("The best peer's time ÷ anydml's. A dot is a case, and a bar is the median.", fontsize=9)
        figure.savefig(path, metadata={"Date": None})
