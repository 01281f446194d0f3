"""What a loop can do beyond elementwise formulas, each against NumPy."""

import numpy as np
import pytest

from anydml.ir.expr import FLOAT32, INT32, cast, constant, maximum, where
from tests.support.programs import run


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint64"])
@pytest.mark.parametrize(
    ("sizes", "axes"), [((5, 37), (1,)), ((37, 21), (0,)), ((3, 5, 70), (0, 2)), ((70001, 2), (0,))]
)
def test_reductions(device, rng, dtype, sizes, axes):
    x = rng.integers(0 if dtype == "uint64" else -100, 100, sizes).astype(dtype)
    signs = np.where(x < 0, -1, 1).astype(dtype)
    expected = [
        f(a, axes, keepdims=True).astype(dtype) for f, a in ((np.sum, x), (np.max, x), (np.min, x), (np.prod, signs))
    ]

    def write(p, x, signs, *results):
        with p.loop(sizes, reduce=axes) as k:
            values = k.sum(k.load(x)), k.max(k.load(x)), k.min(k.load(x)), k.product(k.load(signs))
            for result, value in zip(results, values, strict=True):
                k.store(result, value)

    np.testing.assert_array_equal(run(device, [x, signs], list(map(np.empty_like, expected)), write), expected)


@pytest.mark.parametrize(("sizes", "axis"), [((5, 37), 1), ((37, 21), 0), ((70001, 2), 0), ((2, 70001), 1)])
def test_an_index_follows_its_axis_through_every_rewrite(device, rng, sizes, axis):
    x = rng.normal(size=sizes).astype(np.float32)
    expected = x.argmax(axis, keepdims=True)

    def write(p, x, y):
        with p.loop(sizes, reduce=[axis]) as k:
            k.store(y, k.min(where(k.load(x).equals(k.max(k.load(x))), k.index(axis), sizes[axis])))

    np.testing.assert_array_equal(run(device, [x], [np.empty_like(expected)], write)[0], expected)


@pytest.mark.parametrize("index_type", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("axis", [0, 1])
def test_wild_indices_stay_inside(device, rng, index_type, axis):
    limits, x = np.iinfo(index_type), rng.normal(size=(19, 19)).astype(np.float16)
    indices = np.array([3, limits.max, 0, limits.min + 1, 18, 19, limits.max // 2 + 1, 7] * 3, index_type)[:19]
    inside, clamped = (indices >= 0) & (indices < 19), np.clip(indices, 0, 18).astype(int)
    indices, inside = np.expand_dims(indices, 1 - axis), np.expand_dims(inside, 1 - axis)

    def write(p, x, indices, masked, nearest, scattered):
        with p.loop(x.sizes) as k:
            k.store(scattered, 0)
        with p.loop(x.sizes) as k:
            position = [k.load(indices) if other == axis else k.index(other) for other in (0, 1)]
            k.store(masked, k.gather(x, position, outside=-7))
            k.store(nearest, k.gather_clamped(x, position))
            k.scatter(scattered, position, 1)

    masked, nearest, scattered = run(device, [x, indices], [np.empty_like(x) for _ in range(3)], write)
    np.testing.assert_array_equal(nearest, x.take(clamped, axis))
    np.testing.assert_array_equal(masked, np.where(inside, nearest, -7))
    assert set(np.nonzero(scattered)[axis]) == set(indices[inside])
    assert scattered.sum() == 19 * len(set(indices[inside]))


@pytest.mark.parametrize(("window", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (7, 2, 2), (5, 3, 1)])
def test_windows(device, rng, window, stride, dilation):
    x, pad = rng.normal(size=(2, 23, 75)).astype(np.float32), window // 2
    padded = np.pad(x, [(0, 0), (pad, pad), (pad, pad)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, [(window - 1) * dilation + 1] * 2, (1, 2))
    expected = windows[:, ::stride, ::stride, ::dilation, ::dilation].max((3, 4))

    def write(p, x, y):
        with p.loop(y.sizes) as k:

            def at(*taps):
                position = (k.index(1 + axis) * stride + tap * dilation - pad for axis, tap in enumerate(taps))
                return k.gather(x, [k.index(0), *position], outside=-np.inf)

            def row(i, best):
                return k.iterate(window, lambda j, best: [maximum(best, at(i, j))], best)

            k.store(y, *k.iterate(window, row, constant(-np.inf, FLOAT32)))

    np.testing.assert_array_equal(run(device, [x], [np.empty(expected.shape, np.float32)], write)[0], expected)


def test_each_element_takes_its_own_number_of_iterations(device, rng):
    x, counts = rng.integers(-9, 9, (9,)).astype(np.float32), rng.integers(-1, 10, (3, 37)).astype(np.int32)

    def write(p, x, counts, totals, iterations):
        with p.loop(counts.sizes) as k:

            def step(iteration, total, taken):
                return total + k.gather(x, [iteration]) * cast(k.index(0), FLOAT32), taken + 1

            total, taken = k.iterate(k.load(counts), step, constant(0, FLOAT32), constant(0, INT32))
            k.store(totals, total)
            k.store(iterations, taken)

    totals, iterations = run(device, [x, counts], [np.empty(counts.shape, np.float32), np.empty_like(counts)], write)
    np.testing.assert_array_equal(iterations, np.maximum(counts, 0))
    np.testing.assert_array_equal(totals, np.cumsum([0, *x])[iterations] * np.arange(3)[:, None])
