"""The loop kernels that only some layouts and sizes reach, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest

import anydml as dml
from anydml.backends.cpu.codegen import memory
from anydml.backends.cpu.loops import body, copying, elementwise, gathered_rows
from anydml.backends.cpu.target import Target
from tests.support.accuracy import assert_same_bits
from tests.support.processors import PROCESSORS, use_processor


def described(array):
    return dml.TensorDesc(array.dtype, array.shape, [stride // array.itemsize for stride in array.strides])


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def assert_same_numbers(actual, expected):
    """Zeros must have the same sign, but NaNs may have any payload."""
    widened = (array.astype(np.float32) for array in (actual, expected))
    assert_same_bits(*(np.where(np.isnan(array), np.nan, array) for array in widened))


def check_gradient(kind, x, dy, devices):
    """Returns the plan's text. The results must have the same bits on each device."""
    exact_x, exact_dy = x.astype(float), dy.astype(float)
    mean, variance = (f(exact_x, (0, 2), keepdims=True).astype(np.float32) for f in (np.mean, np.var))
    scale = np.linspace(0.5, 2, mean.size, dtype=np.float32).reshape(mean.shape)
    inputs = dict(zip(kind.tensor_names()[0], (x, dy, mean, variance, scale), strict=True))
    outputs = dict(zip(kind.tensor_names()[1], (x, scale, scale), strict=True))
    desc = kind(**{name: described(array) for name, array in (inputs | outputs).items()})
    ops = [device.compile(desc) for device in devices]
    first, *others = (list(op(inputs).values()) for op in ops)

    deviation = np.sqrt(variance.astype(float) + 1e-5)
    normalized = (exact_x - mean) / deviation
    sums = [term.sum((0, 2), keepdims=True) for term in (exact_dy * normalized, exact_dy)]
    if kind is dml.ops.BatchNormalizationTrainingGrad:
        exact_dy = exact_dy - (normalized * sums[0] + sums[1]) * mean.size / x.size
    for actual, expected in zip(first, [exact_dy * scale / deviation, *sums], strict=True):
        tolerance = 4 * float(ml_dtypes.finfo(actual.dtype).eps) * abs(expected).max()
        np.testing.assert_allclose(actual.astype(float), expected, rtol=0, atol=tolerance)
    for results in others:
        for actual, expected in zip(results, first, strict=True):
            assert_same_bits(actual, expected)
    return ops[0].explain()


@pytest.mark.parametrize(
    ("sizes", "dtype", "processor"),
    [
        ((3, 19, 1061), np.float32, ""),
        ((3, 19, 1061), np.float32, "haswell"),
        ((2, 33, 896), np.float16, ""),
        ((17, 41, 49), np.float32, ""),
        ((1, 7, 37), np.float32, "x86-64"),
    ],
)
def test_a_gradient_in_the_other_layout_is_reduced_in_tiles(sizes, dtype, processor, monkeypatch, rng):
    use_processor(processor, monkeypatch)
    x, dy = rng.normal(size=(2, *sizes)).astype(dtype)
    devices = [dml.Device("cpu", threads=threads) for threads in (1, 3)]
    assert "Transposing" in check_gradient(dml.ops.BatchNormalizationGrad, x, channels_last(dy), devices)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize("side_by_side", [False, True])
def test_a_second_pass_over_data_beyond_the_cache(dtype, is_mixed, side_by_side, monkeypatch, rng):
    """Its stores stream, and each thread takes its tasks last first."""
    monkeypatch.setattr(memory, "STREAMING_BYTES", 0)
    monkeypatch.setattr(Target, "streams_side_by_side", side_by_side)
    x, dy = rng.normal(size=(2, 5, 64, 800)).astype(dtype)
    devices = [dml.Device("cpu", threads=threads) for threads in (1, 2, 7)]
    check_gradient(
        dml.ops.BatchNormalizationTrainingGrad, x if is_mixed else channels_last(x), channels_last(dy), devices
    )


@pytest.fixture
def beyond_the_cache(monkeypatch):
    """Small tensors get the kernels of large ones, as Intel's processors run them."""
    monkeypatch.setattr(memory, "STREAMING_BYTES", 0)
    monkeypatch.setattr(body, "PREFETCHING_BYTES", 0)
    monkeypatch.setattr(Target, "is_intel", True)
    monkeypatch.setattr(Target, "streams_side_by_side", True)


def run_at_offset(op, inputs, outputs, offset):
    """Each output starts this many bytes into a cache line, and nothing around it may change."""
    memories = {name: np.full(like.nbytes + 256, 0xA5, np.uint8) for name, like in outputs.items()}
    starts = {name: 64 + offset + -memory.ctypes.data % 64 for name, memory in memories.items()}
    results = {name: np.ndarray(like.shape, like.dtype, memories[name], starts[name]) for name, like in outputs.items()}
    op.bind(inputs | results)()
    for name, start in starts.items():
        assert (np.delete(memories[name], np.s_[start : start + outputs[name].nbytes]) == 0xA5).all()
    return list(results.values())


@pytest.mark.usefixtures("beyond_the_cache")
@pytest.mark.parametrize(("processor", "dtype"), [("", "f4"), ("", "f2"), ("haswell", "f2"), ("x86-64", "f4")])
def test_sums_of_streamed_columns_have_the_same_bits_at_any_alignment(processor, dtype, monkeypatch, rng):
    device = use_processor(processor, monkeypatch)
    kind = dml.ops.BatchNormalizationGrad
    for rows, columns in (71, 288), (38, 1056), (39, 1001), (3, 288):
        x, dy = rng.normal(size=(2, rows, columns)).astype(dtype)
        mean, variance, scale = rng.uniform(0.5, 2, (3, 1, columns)).astype(np.float32)
        inputs = dict(zip(kind.tensor_names()[0], (x, dy, mean, variance, scale), strict=True))
        outputs = dict(zip(kind.tensor_names()[1], (x, scale, scale), strict=True))
        op = device.compile(kind(**{name: described(array) for name, array in (inputs | outputs).items()}))
        assert "ColumnReduction" in op.explain()
        first, *others = (run_at_offset(op, inputs, outputs, offset) for offset in (0, 4, 16, 48))
        deviation, exact_dy = np.sqrt(variance.astype(float) + 1e-5), dy.astype(float)
        sums = [term.sum(0, keepdims=True) for term in (exact_dy * (x.astype(float) - mean) / deviation, exact_dy)]
        for actual, expected in zip(first, [exact_dy * scale / deviation, *sums], strict=True):
            tolerance = 4 * float(np.finfo(actual.dtype).eps) * abs(expected).max()
            np.testing.assert_allclose(actual.astype(float), expected, rtol=0, atol=tolerance)
        for results in others:
            for actual, expected in zip(results, first, strict=True):
                assert_same_bits(actual, expected)


@pytest.mark.usefixtures("beyond_the_cache")
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
@pytest.mark.parametrize(
    ("sizes", "shared_sizes"),
    [((70_001,), (70_001,)), ((67, 320), (1, 320)), ((17, 3, 4160), (1, 3, 1)), ((19, 40_000), (1, 40_000))],
)
def test_interleaved_streams_reach_each_element(sizes, shared_sizes, dtype, monkeypatch, rng):
    """The last case goes down strips of columns."""
    monkeypatch.setattr(elementwise, "MAX_SHARED_ROW_BYTES", 10_000)
    a, b = (rng.integers(0, 100, own).astype(dtype) for own in (sizes, shared_sizes))
    tensors = {"ATensor": a, "BTensor": np.broadcast_to(b, sizes), "OutputTensor": a}
    desc = dml.ops.ElementWiseAdd(**{name: described(array) for name, array in tensors.items()})
    for threads, offset in (1, 0), (3, 0), (3, 16):
        op = dml.Device("cpu", threads=threads).compile(desc)
        (actual,) = run_at_offset(op, {"ATensor": a, "BTensor": b.ravel()}, {"OutputTensor": a}, offset)
        np.testing.assert_array_equal(actual, a + b)


@pytest.mark.parametrize(
    ("kind", "sizes", "dtype", "processor"),
    [
        (dml.ops.BatchNormalizationGrad, (5, 71, 49), np.float32, ""),
        (dml.ops.BatchNormalizationGrad, (3, 37, 81), np.float16, "haswell"),
        (dml.ops.BatchNormalizationTrainingGrad, (15, 33, 25), np.float32, ""),
        (dml.ops.BatchNormalizationTrainingGrad, (21, 9, 49), np.float32, ""),
    ],
)
def test_small_planes_are_walked_in_memory_order(kind, sizes, dtype, processor, monkeypatch, rng):
    use_processor(processor, monkeypatch)
    x, dy = rng.normal(size=(2, *sizes)).astype(dtype)
    if len(x) > 16:  # padded rows cannot be joined into long ones
        x = x.repeat(2, axis=2)[..., : sizes[2]]
    assert "PlaneReduction" in check_gradient(kind, x, dy, [dml.Device("cpu", threads=threads) for threads in (1, 3)])


@pytest.mark.parametrize("count", [1, 16, 1001])
def test_prefetching_an_embedding_reads_no_index_past_the_last(count, monkeypatch, rng):
    monkeypatch.setattr(gathered_rows, "PREFETCHING_BYTES", 0)
    table = rng.normal(size=(50, 21)).astype(np.float32)
    indices = rng.integers(-50, 50, count)
    np.testing.assert_array_equal(dml.gather(table, indices, axis=0), table[indices])


def test_long_rows_are_joined_by_the_c_library(monkeypatch, rng):
    monkeypatch.setattr(copying, "PREFETCHING_BYTES", 0)
    parts = [rng.integers(0, 2**32, (3, length), np.uint32).view(np.float32) for length in (40_001, 7, 4096)]
    expected = np.concatenate(parts, 1)
    desc = dml.ops.Join(InputTensors=list(map(described, parts)), OutputTensor=described(expected), Axis=1)
    op = dml.Device("cpu").compile(desc)
    assert "kernel Copy" in op.explain()
    actual = op({f"InputTensors[{number}]": part for number, part in enumerate(parts)})["OutputTensor"]
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("processor", PROCESSORS)
def test_float32_rounds_to_bfloat16_down_through_the_subnormal_numbers(processor, monkeypatch):
    low_halves = np.array([0, 0x7FFF, 0x8000, 0x8001], np.uint32)
    x = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | low_halves).view(np.float32)
    with np.errstate(invalid="ignore"):
        expected = x.astype(ml_dtypes.bfloat16)
    desc = dml.ops.Cast(InputTensor=described(x), OutputTensor=described(expected))
    actual = use_processor(processor, monkeypatch).compile(desc)(InputTensor=x)["OutputTensor"]
    assert_same_numbers(actual, expected)


@pytest.mark.parametrize("alpha", [0.1, 0.999, 1e-30, 1e-40, 0, -0.5, 1.001])
def test_a_leaky_relu_in_half_precision_keeps_the_signs_of_zeros(alpha):
    x = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    desc = dml.ops.ActivationLeakyRelu(InputTensor=described(x), OutputTensor=described(x), Alpha=alpha)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = np.where(x < 0, np.float32(alpha) * x.astype(np.float32), x).astype(np.float16)
    assert_same_numbers(dml.Device("cpu").compile(desc)(InputTensor=x)["OutputTensor"], expected)
