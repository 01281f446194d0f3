"""Kernels for the taps primitive: a separable sparse resampling, with a CSR matrix for each axis.

Each output element has one writer, which gathers its taps: no atomics, no clearing pass, and the same bits at any
thread count. The kernels are limited by memory traffic, or by their loads where the tensors fit in the cache.
"""

from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.taps.across import launch_across
from anydml.backends.cpu.taps.along import launch_along
from anydml.backends.cpu.taps.in_registers import launch_in_registers
from anydml.backends.cpu.taps.separable import launch_separable
from anydml.backends.cpu.target import Target
from anydml.ir.decompositions.taps import in_short_reductions, in_whole_planes, with_channels_in_rows
from anydml.ir.taps import Taps

SHORT_ROW = 20  # chosen by pooling and by the 2x gradients, on planes of 8 to 35 a side, on Skylake


def select_taps(taps: Taps, target: Target, threads: int) -> Iterator[Launch]:
    for part in in_short_reductions(taps):
        yield _launch(part, target, threads)


def _launch(taps: Taps, target: Target, threads: int) -> Launch:
    rows = with_channels_in_rows(taps, target.lanes(taps.dtype) // 2)
    # Few channels are quicker as part of a row only with AVX-512's wide permutations, as timed on Zen 5.
    return (
        launch_in_registers(rows, target, threads)
        or _launch_whole_planes(taps, target, threads)
        or (_launch_rows(rows, target, threads) if target.vector_bytes == 64 else None)
        or launch_separable(taps, target, threads)
        or (_launch_rows(rows, target, threads) if target.vector_bytes < 64 else None)
        or _launch_across(taps, target, threads)
    )


def _launch_whole_planes(taps: Taps, target: Target, threads: int) -> Launch | None:
    if not (planes := in_whole_planes(taps, SHORT_ROW)):
        return None
    launch = launch_along(*planes, target, threads)
    return launch and replace(launch, summary=taps)


def _launch_rows(taps: Taps, target: Target, threads: int) -> Launch | None:
    table = taps.tables[-1]
    return launch_along(taps, [table], target, threads) if table else None


def _launch_across(taps: Taps, target: Target, threads: int) -> Launch:
    if taps.tables[-1] is None:
        return launch_across(taps, target, threads)
    whole = (slice(None),) * len(taps.tables)
    single = taps.with_axes(lambda view: view[(*whole, None)], (*taps.tables, None))
    reason = "one element at a time, since the taps of the innermost axis are too many or too far apart for vectors"
    return replace(launch_across(single, target, threads), slow_paths=[reason])
