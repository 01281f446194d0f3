"""Where a dispatch spends its time, and how near each kernel comes to what the hardware allows."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from anydml.ir.view import Buffer, View

# A back end dispatches for this long, within these counts, and reports each kernel's median.
SECONDS = 0.25
MIN_DISPATCHES = 3
MAX_DISPATCHES = 2000


@dataclass(frozen=True, kw_only=True)
class KernelProfile:
    name: str
    writes: tuple[str, ...]  # the names of buffers. In a graph they carry the nodes' labels
    seconds: float
    flops: int  # of its products. Other arithmetic is not counted
    nbytes: int  # read and written, each counted once
    # The longer of its flops at the measured peak and its bytes at the measured bandwidth, if the device measures them.
    limit_seconds: float | None = None
    limited_by: Literal["arithmetic", "memory"] | None = None

    @property
    def share_of_limit(self) -> float | None:
        """1 is as fast as the hardware allows."""
        return None if self.limit_seconds is None or not self.seconds else self.limit_seconds / self.seconds


@dataclass(frozen=True)
class Profile:
    """The kernels of one dispatch, in order. Print it for a table."""

    kernels: tuple[KernelProfile, ...]

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    def __str__(self) -> str:
        total = self.seconds
        limits = [k.limit_seconds for k in self.kernels if k.limit_seconds is not None]

        def figures(seconds: float, limit: float | None) -> list[str]:
            return [f"{1e6 * seconds:,.1f}", _percentage(seconds, total, 1), _percentage(limit, seconds, 0)]

        rows = [
            ["kernel", "microseconds", "of total", "of limit", "limit", "writes"],
            *(
                [k.name, *figures(k.seconds, k.limit_seconds), k.limited_by or "-", _visible(", ".join(k.writes))]
                for k in self.kernels
            ),
            ["total", *figures(total, sum(limits) if limits else None), "", ""],
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        cells = (
            [f"{text:{side}{width}}" for text, side, width in zip(row, "<>>><<", widths, strict=True)] for row in rows
        )
        return "\n".join("  ".join(row).rstrip() for row in cells)


def _percentage(part: float | None, whole: float, decimals: int) -> str:
    return "-" if part is None or not whole else f"{part / whole:.{decimals}%}"


def _visible(text: str) -> str:
    """A label may hold line ends or a terminal's control codes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def names_of(views: Iterable[View]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(view.buffer.name for view in views))


def bytes_touched(views: Sequence[View]) -> dict[Buffer, int]:
    """Windows overlap, so no buffer counts for more than it holds."""
    touched: dict[Buffer, int] = {}
    for view in dict.fromkeys(views):
        touched[view.buffer] = min(touched.get(view.buffer, 0) + view.nbytes, view.buffer.nbytes)
    return touched


def against_limits(
    name: str, writes: Iterable[View], seconds: float, flops: int, nbytes: int, arithmetic: float, memory: float
) -> KernelProfile:
    """`arithmetic` and `memory` are the least seconds that the hardware needs for the flops and for the bytes."""
    return KernelProfile(
        name=name,
        writes=names_of(writes),
        seconds=seconds,
        flops=flops,
        nbytes=nbytes,
        limit_seconds=max(arithmetic, memory),
        limited_by="arithmetic" if arithmetic > memory else "memory",
    )


def repeat(dispatch: Callable[[int], object]) -> int:
    """Calls `dispatch` with the numbers from 0 on, for long enough. Returns how often."""
    end = time.perf_counter() + SECONDS
    for count in range(MAX_DISPATCHES):
        if count >= MIN_DISPATCHES and time.perf_counter() > end:
            return count
        dispatch(count)
    return MAX_DISPATCHES
