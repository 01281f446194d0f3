"""A table's period, its pieces and the tables made from it, against the dense matrix."""

from fractions import Fraction

import numpy as np
import pytest

from anydml.ir import tap_tables
from anydml.ir.decompositions.tap_tables import in_blocks, interleaved
from anydml.ir.tap_matrix import TapMatrix, in_multiples
from anydml.ir.tap_tables import count_taps, folded, unfolded
from anydml.ops.pooling.window import Window1d
from anydml.ops.pooling.window_table import WindowTable
from anydml.ops.resampling.coordinates import Sampling, axis_table
from tests.support.layouts import pick

SCALES = [Fraction(text) for text in ("1", "2", "3", "8", "3/2", "5/3", "7/10", "1/2", "1/3", "2/9", "1/8")]


def random_table(rng):
    length = int(rng.integers(1, 200))
    if rng.random() < 0.4:
        window = Window1d(*(int(rng.integers(*bounds)) for bounds in [(1, 7), (1, 6), (1, 4), (0, 9), (0, 9)]))
        length += window.extent
        window = window.rounded_up(length) if rng.random() < 0.5 else window
        return WindowTable(length, window.positions(length), window, pick(rng, [None, False, True]))
    scale = pick(rng, SCALES)
    sampling = pick(rng, [own for own in Sampling if scale < 0.5 or own is not Sampling.ANTIALIASED])
    size = max(int(length * scale) + pick(rng, [0, 0, 0, 1, -9, 25]), 1)
    offsets = pick(rng, [(0.5, -0.5), (0.0, 0.0), (0.25, -1.25), (-20.0, 3.0), (13.0, 0.0)])
    return axis_table(sampling, length, size, float(np.float32(scale)), *offsets)


def dense(table):
    rows, result = table.matrix(), np.zeros((table.size, table.source_size))
    assert rows.size == table.size
    result[rows.row, rows.index] = rows.weight
    return result


def contents(rows):
    return rows.start.tolist(), rows.index.tolist(), rows.weight.tolist()


def test_a_folded_table_unfolds_to_the_whole_one(rng):
    repeating = 0
    for _ in range(400):
        table = random_table(rng)
        table = table.transposed() if rng.random() < 0.5 else table
        if count_taps(table).total and rng.random() < 0.4:
            table = pick(rng, in_blocks(table, int(rng.integers(1, 4))))
        table = interleaved(table, 3) if rng.random() < 0.3 else table
        multiple = pick(rng, [1, 1, 4, 16])
        stored, repeat = folded(table, multiple, multiple)
        whole = table.matrix()
        assert contents(unfolded(stored.matrix(), repeat)) == contents(whole), table
        assert count_taps(table) == (len(whole.index), whole.lengths.min(), whole.lengths.max()), table
        if repeat.count:
            repeating += 1
            assert repeat.first % multiple == repeat.rows % multiple == repeat.sources % multiple == 0
    assert repeating > 200


@pytest.mark.parametrize("piece_taps", [8, 50])
def test_small_pieces_give_the_same_matrices(rng, monkeypatch, piece_taps):
    for _ in range(40):
        table = random_table(rng)
        expected = dense(table)
        with monkeypatch.context() as patch:
            patch.setattr(tap_tables, "PIECE_TAPS", piece_taps)
            assert np.array_equal(dense(table), expected)
            assert np.array_equal(dense(table.transposed()), expected.T)
            assert np.array_equal(dense(interleaved(table, 2)), np.kron(expected, np.eye(2)))
            if expected.any():
                blocks, sums = in_blocks(table.transposed(), 2)
                assert np.array_equal(dense(sums) @ dense(blocks), expected.T)
            pieces = list(in_multiples(table.pieces(), 4))
        assert all(piece.size % 4 == 0 for piece in pieces[:-1])
        assert contents(TapMatrix.stacked(pieces)) == contents(table.matrix())


@pytest.mark.parametrize("sampling", Sampling)
def test_what_is_stored_does_not_grow_with_the_length(sampling):
    tables = [axis_table(sampling, 441 * n, 160 * n, float(np.float32(160 / 441)), 0.5, -0.5) for n in (10, 70_000)]
    for short, long in tables, [table.transposed() for table in tables]:
        assert folded(short)[0] == folded(long)[0]
