"""Taps that enlarge pictures whose rows are no whole vectors, with few taps for each output.

Limited by the stores, which are slow if a warp writes only part of a sector of the cache. So threads take the outputs
in memory order, whatever the rows' length. A thread finds its taps once, and applies them to several planes that have
the same alignment.
"""

import math

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import every, power_of_two
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.taps.resampler import Resampler, storable
from anydml.backends.cuda.taps.sizes import Digit, KernelSizes
from anydml.backends.cuda.target import WARP, Target
from anydml.core.layout import ceil_div
from anydml.ir.tap_tables import count_taps
from anydml.ir.taps import Taps
from anydml.symbolic import pinned

SECTOR_BYTES = 32
# Chosen on an H200, by the gradient of shrinking 75 to 37.
THREADS = 8 * WARP
REGISTERS = 64
PLANE_BYTES = 32  # that a thread stores, one element to each of its planes
MIN_PLANES = 8  # for a thread. Fewer would cost more than unaligned stores do
MAX_TAPS = 4


def suits_memory_order(taps: Taps, fills_rows: bool) -> bool:
    """The first axis is the planes. If `taps_along_rows` `fills_rows`, it is quicker than loading several taps."""
    loads = math.prod(count_taps(table).longest for table in taps.tables if table)
    is_light = loads <= (1 if fills_rows else MAX_TAPS)
    return is_light and taps.target.count > taps.source.count and taps.target.sizes[0] >= MIN_PLANES


def launch_flat(taps: Taps, target: Target) -> Launch:
    planes, itemsize = pinned(taps.target.sizes[0]), taps.target.dtype.itemsize
    period = SECTOR_BYTES // math.gcd(SECTOR_BYTES, pinned(taps.target.strides[0]) * itemsize)
    step = min(period, power_of_two(planes // MIN_PLANES + 1) // 2)  # between a thread's planes
    has_one_tap = all(count_taps(table).longest == 1 for table in taps.tables if table)
    groups = ceil_div(planes, step * (PLANE_BYTES // itemsize if has_one_tap else MIN_PLANES))
    group = ceil_div(planes, step * groups) * step
    digits = [Digit(0, ceil_div(planes, group), group), Digit(0, step)]
    digits += [Digit(axis, size) for axis, size in enumerate(taps.target.sizes) if axis]
    count = math.prod(digit.size for digit in digits)
    k = Builder("taps_in_memory_order", target, ceil_div(count, THREADS), THREADS // WARP, taps.reads + taps.writes)
    sizes = KernelSizes(k, taps, 1, 1)
    indices, exists = sizes.locate(
        digits, k.let("number", f"{k.program} * {THREADS} + {k.lanes(THREADS)}"), k.count(count)
    )
    address = k.let("address", f"{k.output(taps.target)} + ({sizes.target_offset(indices)})")
    resampler, results = Resampler(sizes, len(taps.tables)), []
    for plane in range(0, group, step):
        mask = f"{indices[0]} < {planes - plane}" if 0 < planes % group < plane + step else None
        shift = str(plane * taps.source.strides[0])
        results.append((plane, resampler.resample(indices, "0", mask, [THREADS], shift), mask))
    for plane, value, mask in results:  # after all the loads, so that they are in flight together
        k.store(f"{address} + {plane * taps.target.strides[0]}", storable(k, taps, value), every(exists, mask))
    return k.launch(taps, registers=REGISTERS)
