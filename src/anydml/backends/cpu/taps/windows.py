"""Cuts the table of the innermost axis into *windows*: runs of outputs whose taps all lie in one or two vectors.

AVX2 permutes only one vector at a time. So a window of two is first *deinterleaved* into its even and its odd elements,
and the terms take turns to pick from each. Consecutive taps alternate in the same way, so few terms are wasted.
"""

from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.taps.deinterleaving import LANE_ORDER
from anydml.backends.cpu.taps.terms import FAR
from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.core.memo import memoized
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.ir.tap_matrix import TapMatrix
from anydml.ir.tap_tables import TapTable, pieces_of
from anydml.symbolic import items_of, one_instruction, opaque_result, pinned

AVX2_LANES = 8  # of float32
MAX_SIZE = 4096  # outputs or source elements. Every window has its own terms, which must stay in the cache
MIN_OUTPUTS = 5  # of a window. With fewer, `TapsAlongRows` is quicker, for AVX-512 and for AVX2 on Zen 5
MAX_DEINTERLEAVED_TERMS = 4  # With more, transposing is quicker. Chosen by pooling and the gradients, on Zen 3
PERMUTING_COST = 1.5  # of a window, where loading one of its vectors costs 1


class WindowForm(NamedTuple):
    """What the kernel's code depends on."""

    vectors: int  # of the source, in a window
    is_deinterleaved: bool
    is_overhanging: bool  # the source row is shorter than a window
    is_full: bool  # each window gives a whole vector of outputs, unless the row ends


class Windows(NamedTuple):
    form: WindowForm
    outputs: int  # of each window but the last
    terms: int  # of each window
    starts: Array  # each window's first source element
    # For each window and term, a vector of each. A lane without a tap has weight 0. In the first term that zero starts
    # the sum, so it is -0 if a later term has a tap, which keeps the sign of that tap's product.
    picks_and_weights: Array

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.picks_and_weights.nbytes


def plan_windows(table: TapTable, dtype: DType, lanes: int) -> Windows | None:
    """Returns None where the row is too long, or its taps lie too far apart."""
    windows = _opaque_windows(table, dtype, lanes)
    if windows is None:
        return None
    form, outputs, terms = _facts_of(windows)
    return Windows(pinned(form), outputs, terms, *items_of(windows, 5)[3:])


@one_instruction
def _facts_of(windows: Windows) -> tuple[WindowForm, int, int]:
    return windows.form, windows.outputs, windows.terms


@opaque_result
def _opaque_windows(table: TapTable, dtype: DType, lanes: int) -> Windows | None:
    return _windows(table, dtype, lanes) if max(table.size, table.source_size) <= MAX_SIZE else None


@memoized
def _windows(table: TapTable, dtype: DType, lanes: int) -> Windows | None:
    rows = next(pieces_of(table))
    if rows.size < table.size:  # it has too many taps
        return None
    low, high = rows.bounds(FAR)
    choices = [
        (ceil_div(table.size, outputs) * (vectors + PERMUTING_COST), vectors, outputs)
        for vectors in ((1, 2) if dtype == FLOAT32 and lanes >= AVX2_LANES else (1,))
        if (outputs := _most_outputs(low, high, vectors * lanes, lanes))
    ]
    for _, vectors, outputs in sorted(choices):
        is_deinterleaved = vectors == 2 and lanes == AVX2_LANES
        form = WindowForm(vectors, is_deinterleaved, table.source_size < vectors * lanes, outputs == lanes)
        starts = np.minimum.reduceat(low, np.arange(0, table.size, outputs))
        starts = np.minimum(starts, max(table.source_size - vectors * lanes, 0))
        if windows := _with_terms(rows, form, outputs, starts, dtype, lanes):
            return windows
    return None


def _with_terms(
    rows: TapMatrix, form: WindowForm, outputs: int, starts: Array, dtype: DType, lanes: int
) -> Windows | None:
    """Returns None where deinterleaving takes too many terms."""
    terms, row = max(int(rows.lengths.max()), 1), rows.row
    window, lane = np.divmod(row, outputs)
    picks, term = rows.index - starts[window], np.arange(len(row)) - rows.start[row]
    if form.is_deinterleaved:
        terms = round_up(terms, 2)
        picks, term = _assign_by_parity(picks, term)
        if terms > MAX_DEINTERLEAVED_TERMS or (term >= terms).any():
            return None
    entries = aligned_bytes(len(starts) * terms * 2 * lanes * dtype.itemsize).view(dtype).reshape(-1, terms, 2, lanes)
    entries.view(np.int32)[window, term, 0, lane] = picks
    entries[window, 0, 1, lane] = -0.0
    entries[window, term, 1, lane] = rows.weight
    return Windows(form, outputs, terms, starts, entries.ravel())


def _assign_by_parity(elements: Array, numbers: Array) -> tuple[Array, Array]:
    """Each tap's pick and term, given its element of the window and its number among the taps of its output.

    An output's even elements take the terms 0, 2 and so on, and its odd elements take the terms 1, 3 and so on.
    """
    pair, is_odd = np.divmod(elements, 2)
    odd_before = np.cumsum(is_odd) - is_odd
    first_of_output = np.arange(len(numbers)) - numbers
    odd_before -= odd_before[first_of_output]
    return np.array(LANE_ORDER)[pair], np.where(is_odd, 2 * odd_before + 1, 2 * (numbers - odd_before))


def _most_outputs(low: Array, high: Array, width: int, lanes: int) -> int:
    """How many outputs each window of `width` source elements can give, or 0 if they are too few."""
    for outputs in range(lanes, MIN_OUTPUTS - 1, -1):
        firsts = np.arange(0, len(low), outputs)
        if (np.maximum.reduceat(high, firsts) - np.minimum.reduceat(low, firsts)).max() < width:
            return outputs
    return 0
