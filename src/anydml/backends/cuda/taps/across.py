"""Taps across rows: each thread resamples whole vectors of an untouched innermost axis, as in NHWC.

With vectors of one element, this kernel handles any taps at all.
"""

import math

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import total
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.taps.resampler import Resampler, storable
from anydml.backends.cuda.taps.sizes import Digit, KernelSizes, digits_of, vector_length
from anydml.backends.cuda.target import WARP, Target
from anydml.core.layout import ceil_div
from anydml.ir.tap_tables import count_taps
from anydml.ir.taps import Taps

# Chosen on an H100, by the NHWC cases of the benchmark.
WARPS = 4
PIXEL_VECTORS = 16  # vectors of one pixel that a program takes, so that it covers several pixels
LOADS = 4  # that a thread should have in flight


def launch_across(taps: Taps, target: Target) -> Launch:
    last = len(taps.tables) - 1
    vector = 1 if taps.tables[last] else vector_length(taps.source, taps.target)
    digits = digits_of(taps, last + 1 if taps.tables[last] else last)
    if not taps.tables[last]:
        vectors = taps.target.sizes[last] // vector
        pixel_vectors = PIXEL_VECTORS if vectors % PIXEL_VECTORS == 0 else vectors
        before = next(position for position, digit in enumerate(digits) if digit.axis == last - 1)
        digits.insert(before, Digit(last, vectors // pixel_vectors, pixel_vectors * vector, is_constant=True))
        digits.append(Digit(last, pixel_vectors, vector, is_constant=True))
    count = math.prod(digit.size for digit in digits)
    loads = math.prod(count_taps(table).longest for table in taps.tables if table)
    if loads >= LOADS:
        outputs_per_thread = 1
    elif loads == 1:
        outputs_per_thread = LOADS
    else:
        outputs_per_thread = 2
    lanes = WARPS * WARP * outputs_per_thread
    k = Builder("taps_across_rows", target, ceil_div(count, lanes), WARPS, taps.reads + taps.writes)
    number = k.let("number", f"{k.program} * {lanes} + {k.lanes(lanes, 0)}")
    sizes = KernelSizes(k, taps, vector, vector)
    indices, exists = sizes.locate(digits, number, k.count(count))
    columns = k.let("columns", f"{number} * 0 + {k.lanes(vector, 1)}")
    resampled = Resampler(sizes, last + 1).resample(indices, columns, None, [lanes, vector])
    k.store(
        f"{k.output(taps.target)} + ({total(sizes.target_offset(indices), columns)})",
        storable(k, taps, resampled),
        exists,
    )
    reason = "one element at a time, since the innermost axis is strided or odd, or its taps are far apart"
    return k.launch(taps, slow_paths=[reason] if vector == 1 else [])
