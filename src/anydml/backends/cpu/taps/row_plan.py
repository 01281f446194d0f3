"""All the tables with which a kernel resamples the innermost axis."""

import enum
import math
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.taps.deinterleaving import plan_deinterleaved
from anydml.backends.cpu.taps.permutations import plan_permutations
from anydml.backends.cpu.taps.terms import TermFormat, TermPlanner, Terms, plan_segments, plan_terms, unfolded_terms
from anydml.backends.cpu.taps.transposing import plan_transposed
from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.tap_tables import Repeat, TapTable, folded
from anydml.symbolic import items_of, one_instruction, opaque_result

MAX_PERMUTATION_BYTES = 72 << 20
MAX_WIDE_PICKS = 1 << 16  # stored outputs. With more, the terms come from memory, and a pick is stored as one byte


class RowMethod(enum.StrEnum):
    """How each tap's element reaches its output's lane."""

    PERMUTE = enum.auto()
    TRANSPOSE = enum.auto()
    DEINTERLEAVE = enum.auto()


_PLANNERS: dict[RowMethod, TermPlanner] = {
    RowMethod.PERMUTE: plan_permutations,
    RowMethod.TRANSPOSE: plan_transposed,
    RowMethod.DEINTERLEAVE: plan_deinterleaved,
}


class RowFacts(NamedTuple):
    has_narrow_picks: bool
    terms: int  # that one row goes through
    segment_count: int
    source_span: int  # the most elements in a segment
    vector_span: int


class RowPlan(NamedTuple):
    facts: RowFacts
    segments: Array
    passes: list[list[Array]]  # the arrays of each table's terms


def plan_rows(
    tables: tuple[TapTable, ...], dtype: DType, lanes: int, rows: int, method: RowMethod, segment: int
) -> RowPlan | None:
    """For a kernel that takes this many rows at a time. Returns None where vectors cannot serve.

    One table is applied to segments of about `segment` elements. Several are applied in order, to whole rows.
    """
    plan = _plan(tables, dtype, lanes, rows, method, segment)
    if (facts := _facts_of(plan)) is None:
        return None
    _, segments, passes = items_of(plan, 3)
    return RowPlan(facts, segments, [items_of(arrays, 5) for arrays in items_of(passes, len(tables))])


@one_instruction
def _facts_of(plan: RowPlan | None) -> RowFacts | None:
    return plan.facts if plan else None


@opaque_result
def _plan(
    tables: tuple[TapTable, ...], dtype: DType, lanes: int, rows: int, method: RowMethod, segment: int
) -> RowPlan | None:
    planner, permutes = _PLANNERS[method], method == RowMethod.PERMUTE
    most_bytes = MAX_PERMUTATION_BYTES if permutes else math.inf
    if len(tables) > 1:
        form = TermFormat(dtype, lanes, has_narrow_picks=False)
        passes = [terms for table in tables if (terms := plan_terms(table, Repeat(), planner, form, most_bytes))]
        return _in_whole_rows(passes, tables[0].source_size) if len(passes) == len(tables) else None

    stored, repeat = folded(tables[0], lanes, lanes)  # so that aligned loads stay aligned
    period = Repeat(repeat.first // lanes, repeat.rows // lanes, repeat.sources) if repeat.count else Repeat()
    is_long = permutes and stored.size > MAX_WIDE_PICKS
    form = TermFormat(dtype, lanes, has_narrow_picks=is_long, waits_on_terms=is_long and rows == 1)
    if (terms := plan_terms(stored, period, planner, form, most_bytes)) is None:
        return None
    repeat = Repeat(period.first, period.rows, period.sources, repeat.count)
    segments, source_span, vector_span = plan_segments(terms, repeat, lanes, segment)
    in_period = int(terms.starts[period.first + period.rows] - terms.starts[period.first])
    count = int(terms.starts[-1]) + repeat.count * in_period
    facts = RowFacts(form.has_narrow_picks, count, len(segments), source_span, vector_span)
    return RowPlan(facts, segments, [unfolded_terms(terms, repeat.split(vector_span)[0], lanes)])


def _in_whole_rows(passes: list[Terms], length: int) -> RowPlan:
    vectors = len(passes[-1].low)
    facts = RowFacts(False, sum(int(terms.starts[-1]) for terms in passes), 1, length, vectors)
    return RowPlan(facts, np.array([[0, vectors, 0, length, 0, 0]]), [terms.arrays for terms in passes])
