"""Running sums, running products and top-K, at the lengths where the back ends change their methods."""

import numpy as np
import pytest

import anydml as dml
from anydml import ops
from tests.support import guarded
from tests.support.accuracy import assert_close, assert_same_bits
from tests.support.layouts import lay_out
from tests.support.oracles import Case, check
from tests.support.oracles.indexing import running, sorted_order
from tests.support.processors import use_processor


def summation(tensor, axis, reverse=False, exclusive=False):
    direction = "decreasing" if reverse else "increasing"
    return ops.CumulativeSummation(
        InputTensor=tensor, OutputTensor=tensor, Axis=axis, AxisDirection=direction, HasExclusiveSum=exclusive
    )


@pytest.mark.parametrize(
    ("axis", "reverse", "exclusive", "expected"),
    [
        (1, False, False, [[2, 3, 6, 11], [3, 11, 18, 21], [9, 15, 17, 21]]),
        (1, False, True, [[0, 2, 3, 6], [0, 3, 11, 18], [0, 9, 15, 17]]),
        (1, True, False, [[11, 9, 8, 5], [21, 18, 10, 3], [21, 12, 6, 4]]),
        (0, False, False, [[2, 1, 3, 5], [5, 9, 10, 8], [14, 15, 12, 12]]),
    ],
)
def test_documented_sums(device, axis, reverse, exclusive, expected):
    x = np.array([[2, 1, 3, 5], [3, 8, 7, 3], [9, 6, 2, 4]], np.float32)
    desc = summation(dml.TensorDesc("float32", x.shape), axis, reverse, exclusive)
    check(device, Case(desc, {"InputTensor": x}, {"OutputTensor": np.array(expected)}))


@pytest.mark.parametrize(
    ("dtype", "sizes", "axis", "reverse", "exclusive"),
    [
        ("float32", (300_001,), 0, False, False),
        ("float32", (2, 1 << 17), 1, True, True),
        ("float32", (30_001, 5), 0, False, True),
        ("float32", (2, 70, 601), 1, True, False),
        ("float32", (20_000, 3), 1, False, True),
        ("float64", (5, 20_001), 1, False, False),
        ("int32", (9, 5000), 1, False, True),
        ("uint64", (140_000,), 0, True, False),
    ],
)
def test_long_sums_in_place(device, rng, dtype, sizes, axis, reverse, exclusive):
    """All terms have one sign, so a running sum in float32 would drift far outside the bound."""
    x = rng.uniform(0, 1000, sizes).astype(dtype)
    desc = summation(dml.TensorDesc(dtype, sizes), axis, reverse, exclusive)
    y = guarded.run(device, desc, {"InputTensor": x}, rng, in_place={"OutputTensor": "InputTensor"})["OutputTensor"]
    expected, errors = running(x, axis, True, reverse, exclusive)
    assert_close(y, expected, errors.get("OutputTensor", 0))


def test_long_products(device, rng):
    for x in rng.integers(-99, 99, 140_001, np.int32) | 1, rng.uniform(0.99, 1.01, 20_001).astype(np.float32):
        desc = ops.CumulativeProduct.describe(dml.TensorDesc(x.dtype, x.shape), axis=0).desc
        expected, errors = running(x, 0, False)
        check(device, Case(desc, {"InputTensor": x}, {"OutputTensor": expected}, errors))


@pytest.mark.parametrize("exclusive", [False, True])
def test_a_special_value_touches_only_later_sums(device, exclusive):
    x = np.ones((2, 40), np.float32)
    x[0, 11], x[0, 30], x[1, 5] = np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected, _ = running(x, 1, True, exclusive=exclusive)
    desc = summation(dml.TensorDesc("float32", x.shape), 1, exclusive=exclusive)
    check(device, Case(desc, {"InputTensor": x}, {"OutputTensor": expected}))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_stays_at_zero_on_the_cpu(dtype):
    x = np.full(200_000, np.finfo(dtype).max, dtype)
    x[0] = 0
    assert not dml.cumulative_product(x, axis=0).any()


def test_sums_have_the_same_bits_at_any_thread_count(rng):
    x = rng.normal(size=400_001)
    desc = summation(dml.TensorDesc("float64", x.shape), 0)
    first, *others = (dml.Device("cpu", threads=n).compile(desc)(InputTensor=x)["OutputTensor"] for n in (1, 2, 5))
    for other in others:
        assert_same_bits(other, first)


def check_top_k(device, rng, x, k, descending=True, axis=-1, layout="packed"):
    direction = "decreasing" if descending else "increasing"
    desc = ops.TopK1.describe(lay_out(rng, x.dtype, x.shape, layout), k=k, axis=axis, axis_direction=direction).desc
    outputs = guarded.run(device, desc, {"InputTensor": x}, rng)
    order = sorted_order(x, axis, descending).take(range(k), axis)
    np.testing.assert_array_equal(outputs["OutputIndexTensor"], order)
    assert_same_bits(outputs["OutputValueTensor"], np.take_along_axis(x, order, axis))
    return desc


def test_documented_ties():
    x = np.array([[1, 2, 2, 3], [3, 4, 5, 5], [6, 6, 6, 6]], np.float32)
    values, indices = dml.top_k(x, k=3)
    assert (values.tolist(), indices.tolist()) == ([[3, 2, 2], [5, 5, 4], [6, 6, 6]], [[3, 1, 2], [2, 3, 1], [0, 1, 2]])
    _, indices = dml.top_k1(x, k=3, axis_direction="increasing", data_type="uint64")
    assert (indices.dtype, indices.tolist()) == (np.uint64, [[0, 1, 2]] * 3)


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
@pytest.mark.parametrize("descending", [False, True])
def test_nan_is_largest_and_zeros_are_equal(device, rng, dtype, descending):
    tiny = np.finfo(dtype).smallest_subnormal
    x = rng.choice(np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny, 1], dtype), (2, 60))
    check_top_k(device, rng, x, 60, descending)


@pytest.mark.parametrize(
    ("dtype", "sizes", "k"),
    [
        ("float32", (3, 1000), 5),
        ("float32", (1, 200_003), 40),
        ("float32", (2, 9001), 9001),
        ("float32", (1, 4100), 700),
        ("float32", (3000, 7), 2),
        ("float16", (3, 8192), 1),
        ("int8", (2, 5000), 100),
        ("int64", (2, 500), 500),
        ("uint64", (1, 140_001), 3),
    ],
)
def test_long_rows(device, rng, dtype, sizes, k):
    x = (
        rng.normal(0, 9, sizes).astype(dtype)
        if "float" in dtype
        else rng.integers(-(2**63), 2**63, sizes).astype(dtype)
    )
    x[:, -1] = x.max(-1)  # a tie, in the short group at the end
    check_top_k(device, rng, x, k)


@pytest.mark.parametrize("pattern", ["rising", "falling", "level", "least"])
def test_rows_that_are_already_in_order(device, rng, pattern):
    steps = np.arange(140_001, dtype=np.int32)[None] // 3
    x = {"rising": steps, "falling": -steps, "level": steps | (2**31 - 1), "least": steps * 0 + -(2**31)}[pattern]
    check_top_k(device, rng, x, 20)


def test_long_strided_rows(device, rng):
    check_top_k(device, rng, rng.integers(0, 99, (4500, 3), np.uint16), 9, descending=False, axis=0, layout="strided")


@pytest.mark.parametrize(
    ("dtype", "sizes", "k", "threads", "tasks", "processor"),
    [
        ("float32", (1, 70_001), 70_001, 2, 2, ""),
        ("float32", (1, 300_007), 300_007, 16, 16, ""),
        ("float32", (1, 40_003), 2900, 1, 2, "x86-64"),
        ("float16", (3, 50_001), 20_000, 7, 9, "haswell"),
        ("float64", (2, 33_333), 33_000, 64, 4, ""),
        ("int8", (1, 99_999), 99_999, 64, 6, ""),
    ],
)
def test_threads_share_the_sort_of_a_long_row(rng, monkeypatch, dtype, sizes, k, threads, tasks, processor):
    use_processor(processor, monkeypatch)
    cpu, x = dml.Device("cpu", threads=threads), rng.normal(0, 20, sizes).astype(dtype)
    if "float" in dtype:
        x[:, ::97] = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], x[:, ::97].shape)
    check_top_k(cpu, rng, x.T, k, descending=False, axis=0, layout="strided")
    assert f"SampleSort ({tasks} tasks" in cpu.compile(check_top_k(cpu, rng, x, k)).explain()


@pytest.mark.parametrize("k", [2500, 65_536])
@pytest.mark.parametrize("pattern", ["rising", "falling", "least", "mostly zeros", "large only where sampled"])
def test_rows_that_a_sample_divides_unevenly(rng, pattern, k):
    steps = np.arange(65_536, dtype=np.int32)[None]
    x = {
        "rising": steps // 3,
        "falling": -steps // 3,
        "least": steps * 0 + -(2**31),
        "mostly zeros": np.where(steps % 101, 0, steps),
        "large only where sampled": np.where(steps % 512 < 16, steps, -steps),
    }[pattern]
    for descending in False, True:
        check_top_k(dml.Device("cpu", threads=4), rng, x, k, descending)


@pytest.mark.parametrize("threads", [1, 16])
def test_a_scan_across_rows_has_a_strip_for_each_thread(rng, threads):
    x = rng.integers(-9, 9, (300, 1000)).astype(np.float32)
    tensor = dml.TensorDesc("float32", x.shape)
    fields = {"Axis": 0, "AxisDirection": "INCREASING", "HasExclusiveSum": False}
    desc = dml.ops.CumulativeSummation(InputTensor=tensor, OutputTensor=tensor, **fields)
    op = dml.Device("cpu", threads=threads).compile(desc)
    assert f" {threads} thread" in op.explain()
    op.bind(InputTensor=x, OutputTensor=(y := np.empty_like(x)))()
    np.testing.assert_array_equal(y, x.cumsum(0))
