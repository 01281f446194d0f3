"""The ways in which large loops are tiled and launched, on small cases that the interpreter can afford."""

import itertools

import numpy as np
import pytest
import torch

from anydml.backends.cuda.codegen import builder
from anydml.backends.cuda.loops import elementwise, horizontal_fusion, reduction_tiling, tiling
from anydml.backends.cuda.loops.argmax import as_argmax
from anydml.backends.cuda.loops.horizontal_fusion import fuse_horizontally
from anydml.compiler.simplify import simplify
from anydml.ir.expr import FLOAT32, INT32, constant, exp, maximum, where
from anydml.ir.loop import copy_loop
from anydml.ir.view import temporary
from anydml.ops.reduction.formulas import position_of_extreme
from tests.support.programs import run


@pytest.fixture(autouse=True)
def nothing_is_small(request, monkeypatch):
    """The cases in half precision have 64-bit indices too."""
    monkeypatch.setattr(tiling, "SMALL_LOOP", 0)
    monkeypatch.setattr(reduction_tiling, "CACHED_ROWS", 2)
    monkeypatch.setattr(elementwise, "ROUND", 2)
    if "float16" in request.node.name:
        monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", 0)


@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [
        *(((5, width, 1), "float32") for width in (3, 49, 96, 768, 1000)),
        *(((2, width, 1), "float16") for width in (197, 1024, 5000, 32769, 40000, 53249, 54000)),
        *(((2, height, 136), "float32") for height in (2, 21, 64, 150)),
        ((3, 7, 5), "float16"),
    ],
    ids=str,
)
def test_whole_groups(gpu, rng, sizes, dtype):
    x = rng.normal(size=sizes).astype(dtype)

    def write(p, x, softmax, argmax):
        with p.loop(sizes, reduce=[1]) as k:
            weight = exp((value := k.load(x)) - (peak := k.max(value)))
            k.store(softmax, weight / k.sum(weight))
            k.store(argmax, k.min(where(value.equals(peak), k.index(1), sizes[1])))

    argmax = x.argmax(1, keepdims=True)
    results = run(gpu, [x], [np.empty(sizes, np.float32), np.empty_like(argmax)], write)
    np.testing.assert_allclose(results[0], torch.from_numpy(x).double().softmax(1), rtol=2e-6)
    np.testing.assert_array_equal(results[1], argmax)


@pytest.mark.parametrize(("sizes", "axes"), [((3, 20001), (1,)), ((700, 40), (0,)), ((5, 2, 4000), (0, 2))], ids=str)
@pytest.mark.parametrize(("dtype", "largest", "first"), [("float16", True, True), ("int8", False, False)])
def test_a_search_in_chunks(gpu, rng, sizes, axes, dtype, largest, first):
    x = rng.integers(-100, 100, sizes).astype(dtype)
    x.flat[[x.size // 2, -1]] = np.nan if dtype == "float16" else -128
    rows = np.moveaxis(x, axes, range(len(axes))).reshape(np.prod([sizes[axis] for axis in axes]), -1)
    expected = rows.argmax(0) if first else len(rows) - 1 - rows[::-1].argmin(0)

    def write(p, x, y):
        with p.loop(sizes, reduce=axes) as k:
            k.store(y, position_of_extreme(k, k.load(x), axes, largest, first))
        assert as_argmax(simplify(p.primitives[0]))

    (actual,) = run(gpu, [x], [np.empty(x.max(axes, keepdims=True).shape, np.int64)], write)
    np.testing.assert_array_equal(actual.ravel(), expected)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_interleaved_stores(gpu, count):
    def write(p, y):
        with p.loop((3, 333)) as k:
            for number in range(count):
                k.store(y[:, :, number], k.index(0, 1) * count + number)

    (actual,) = run(gpu, [], [np.empty((3, 333, count), np.int16)], write)
    np.testing.assert_array_equal(actual.ravel(), np.arange(actual.size))


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(["uint8", "float16", "int64"], 2)))
def test_casts_of_reversed_and_unaligned_views(gpu, rng, source, target):
    x = rng.integers(0, 100, 2100).astype(source)

    def write(p, x, shifted, reversed):
        p.copy(x[1:], shifted)
        p.copy(x[::-1], reversed)

    shifted, reversed = run(gpu, [x], [np.empty(2099, target), np.empty(2100, target)], write)
    np.testing.assert_array_equal(shifted, x[1:])
    np.testing.assert_array_equal(reversed, x[::-1])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_lanes_past_the_end_touch_nothing(gpu, rng, dtype):
    """The views that are displaced have no strides, and the counts past the end would be the greatest."""
    x = rng.normal(size=600).astype(dtype)

    def write(p, x, scattered, iterations):
        with p.loop(iterations.sizes) as k:
            index = k.index(0, 1) ^ 1
            k.scatter(scattered, [index], k.gather_clamped(x, [index]))
            count = maximum(k.index(0) - 4, k.index(1) - 119) * 2**20 + 3
            k.store(iterations, *k.iterate(count, lambda _, taken: [taken + 1], constant(0, INT32)))

    scattered, iterations = run(gpu, [x], [np.empty_like(x), np.empty((5, 120), np.int32)], write)
    np.testing.assert_array_equal(scattered, x)
    np.testing.assert_array_equal(iterations, 3 * ((np.arange(5)[:, None] == 4) | (np.arange(120) == 119)))


def test_windows_over_several_planes(gpu, rng):
    x = rng.normal(size=(5, 24, 49)).astype(np.float32)

    def write(p, x, y):
        with p.loop(y.sizes) as k:
            taps = (k.gather(x, [k.index(0), k.index(1), 2 * k.index(2) + tap]) for tap in (-1, 0, 1))
            k.store(y, sum(taps, constant(0, FLOAT32)))

    padded = np.pad(x, [(0, 0), (0, 0), (1, 1)])
    expected = padded[..., :-2:2] + padded[..., 1:-1:2] + padded[..., 2::2]
    np.testing.assert_array_equal(run(gpu, [x], [np.empty_like(expected)], write)[0], expected)


@pytest.mark.parametrize(("axis", "dtype"), [(0, "float16"), (1, "float32")])
def test_a_join_of_many_inputs(gpu, rng, monkeypatch, axis, dtype):
    monkeypatch.setattr(horizontal_fusion, "MAX_FUSED_LOOPS", 3)
    parts = [rng.normal(size=(n, 700)[:: 1 - 2 * axis]).astype(dtype) for n in (2, 16, 3, 1, 4)]
    expected, ends = np.concatenate(parts, axis), np.cumsum([0, *(part.shape[axis] for part in parts)]).tolist()

    def write(p, *views):
        for part, bounds in zip(views, itertools.pairwise(ends), strict=False):
            p.copy(part, views[-1].along(axis, slice(*bounds)))
        assert len(list(fuse_horizontally(p.primitives))) == 2

    np.testing.assert_array_equal(run(gpu, parts, [np.empty_like(expected)], write)[0], expected)


def test_loops_that_overlap_keep_their_order(rng):
    whole, numbers, joined = temporary("whole", FLOAT32, (4, 6)), np.arange(24).reshape(4, 6), 0
    for _ in range(300):
        slices = [slice(*sorted(rng.choice(n + 1, 2, replace=False).tolist())) for n in (4, 6, 4, 6)]
        keys, step = (tuple(slices[:2]), tuple(slices[2:])), int(rng.choice([1, -1, 2]))
        views = whole[keys[0]], whole[keys[1]][:, ::step]
        launches = list(fuse_horizontally(copy_loop(temporary("part", FLOAT32, view.sizes), view) for view in views))
        assert len(launches) == 2 or not np.isin(numbers[keys[0]], numbers[keys[1]][:, ::step]).any()
        joined += len(launches) == 1
    assert joined > 100
