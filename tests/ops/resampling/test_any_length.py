"""Resampling and pooling at lengths around the edges of a period, a vector, a segment and a page."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml import ops
from anydml.backends.cpu import taps as cpu_taps
from anydml.backends.cpu.taps import along, outer_tables, row_plan
from anydml.backends.cpu.target import Target as CpuTarget
from anydml.backends.cuda import taps as cuda_taps
from anydml.backends.cuda.taps import padded, sizes
from anydml.backends.cuda.target import Target
from anydml.ir import tap_tables
from anydml.schema.fields import Kind
from tests.support.accuracy import assert_close, wide
from tests.support.guarded import run
from tests.support.layouts import lay_out, normal, pick
from tests.support.processors import PROCESSORS, use_processor
from tests.support.replaying import checking_replays
from tests.support.resampling import Axis, axes_between, describe, expected_output

RATIOS = [(1, 2), (2, 1), (1, 3), (3, 2), (1, 8), (5, 1), (1, 40), (441, 160)]  # the source's length to the target's
LAYOUTS = [(1, "packed"), (9, "packed"), (3, "nhwc"), (64, "nhwc")]  # with the number of channels


@pytest.fixture
def low_limits(monkeypatch):
    """Treats a short axis as a long one."""
    monkeypatch.setattr(tap_tables, "PIECE_TAPS", 100)
    monkeypatch.setattr(along, "HELD_ELEMENTS", 1024)
    monkeypatch.setattr(row_plan, "MAX_WIDE_PICKS", 200)
    monkeypatch.setattr(outer_tables, "MAX_SHORT", 100)
    monkeypatch.setattr(padded, "MAX_SHORT", 100)


def apply(device, rng, desc):
    ((name, tensor),) = desc.tensors(Kind.INPUT).items()
    values = normal(rng, tensor)
    (result,) = run(device, desc, {name: values}, rng).values()
    return values, result


def check_resampling(device, rng, ratio, channels, layout, longest):
    sources, outputs = ratio
    periods = int(rng.integers(longest // 2, longest)) // max(ratio) + 1
    length = periods * sources + pick(rng, [0, 0, 1])
    axis = pick(
        rng,
        [
            Axis(periods * sources, periods * outputs),
            Axis(length, periods * outputs + pick(rng, [0, 17]), Fraction(outputs, sources), 0, 0),
            Axis.aligning_corners(length + 1, periods * outputs + 1),
        ],
    )
    axes = [Axis(1, 1), Axis(channels, channels), Axis(1, 1), axis]
    for kind in ops.Resample1, ops.ResampleGrad:
        sampling = pick(rng, ["linear", "linear", "nearest"])
        values, result = apply(device, rng, describe(rng, kind, axes, sampling, layouts=(layout, layout)))
        assert_close(result, *expected_output(kind, axes, sampling, values))


def check_pooling(device, rng, channels, layout, length):
    size, stride, dilation = pick(rng, [(2, 2, 1), (3, 2, 1), (5, 1, 1), (3, 4, 5), (2, 7, 1), (40, 3, 1)])
    padding = pick(rng, [0, size // 2])
    x = wide(rng.normal(size=(1, channels, 1, length))).requires_grad_()
    window = {"WindowSize": (1, size), "Strides": (1, stride), "StartPadding": (0, padding), "EndPadding": (0, padding)}
    sliding = (1, size), (1, stride), (0, padding)

    def laid_out(tensor):
        return lay_out(rng, "float32", tuple(tensor.shape), layout)

    y = F.max_pool2d(x, *sliding, (1, dilation))
    desc = ops.MaxPooling2(InputTensor=laid_out(x), OutputTensor=laid_out(y), Dilations=(1, dilation), **window)
    values, result = apply(device, rng, desc)
    assert_close(result, F.max_pool2d(wide(values), *sliding, (1, dilation)), 0)

    y = F.avg_pool2d(x, *sliding, count_include_pad=False)
    tensors = {"InputGradientTensor": laid_out(y), "OutputGradientTensor": laid_out(x)}
    values, result = apply(device, rng, ops.AveragePoolingGrad(**tensors, **window, IncludePadding=False))
    assert_close(result, torch.autograd.grad(y, x, wide(values))[0], 2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize(("channels", "layout"), LAYOUTS)
def test_long_axes_on_the_cpu(processor, channels, layout, rng, low_limits, monkeypatch):
    device = use_processor(processor, monkeypatch)
    for ratio in RATIOS:
        check_resampling(device, rng, ratio, channels, layout, pick(rng, [100, 700, 3000]))
    for length in 50, 700, 2500:
        check_pooling(device, rng, channels, layout, length + int(rng.integers(40)))


@pytest.mark.slow
@pytest.mark.parametrize(("channels", "layout"), [(2, "packed"), (8, "nhwc")])
@pytest.mark.parametrize("are_sizes_constant", [False, True])
def test_long_axes_on_the_gpu(gpu, channels, layout, are_sizes_constant, rng, low_limits, monkeypatch):
    if are_sizes_constant:
        monkeypatch.setattr(sizes, "MAX_SMALL", 0)
        monkeypatch.setattr(sizes, "MAX_SMALL_PICTURES", 0)
    for ratio in RATIOS[:3]:
        check_resampling(gpu, rng, ratio, channels, layout, 900)
    check_pooling(gpu, rng, channels, layout, 900)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_new_sizes_replay_a_record(layout):
    generator = torch.Generator().manual_seed(0)
    with checking_replays() as compilers:
        for height, width in zip(range(30, 70), range(91, 51, -1), strict=True):
            x = torch.randn(1, 16, height, width, generator=generator).contiguous(memory_format=layout)
            larger = dml.resample1(x.numpy(), scales=(1, 1, 2, 2), interpolation_mode="linear")
            assert_close(larger, F.interpolate(x.double(), scale_factor=2, mode="bilinear"), 2e-6)
            smaller = dml.max_pooling(x.numpy(), window_size=3, strides=2, start_padding=1, end_padding=1)
            assert_close(smaller, F.max_pool2d(x, 3, 2, 1), 0)
    for replayer in (replayer for compiler in compilers for replayer in compiler.replayers):
        assert replayer.record_count <= 6
    assert len(compilers) == 2 and all(compiler.replayer.replay_count for compiler in compilers)


def gradient(length, size, layout="packed", channels=1, make_axis=Axis):
    axes = [Axis(1, 1), Axis(channels, channels), Axis(1, 1), make_axis(length, size)]
    return describe(np.random.default_rng(0), ops.ResampleGrad, axes, "linear", layouts=(layout, layout))


AVX2 = "+avx2,+fma,+f16c,+bmi2"
X86_FEATURES = {"x86-64-v3": AVX2, "x86-64-v4": f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"}
LONG_CASES = {  # with the most megabytes that planning may take
    "half": (gradient(2**21, 2**22), 1),
    "the longest": (gradient(2**24, 2**25), 2),
    "160 to 441": (gradient(160 * 9000, 441 * 9000), 4),
    "channels last": (gradient(2**21, 2**22, "nhwc", 16), 1),
    "long sums": (gradient(2**17, 2**23), 2),
    "corners": (gradient(2**20, 2**21, make_axis=Axis.aligning_corners), 55),
    "three sums": (gradient(3, 2**20), 70),
    "pooling": (ops.MaxPooling.describe(dml.TensorDesc("float32", (1, 1, 1, 2**19)), window_size=(1, 2)).desc, 1),
}


@pytest.mark.parametrize("name", LONG_CASES)
@pytest.mark.parametrize("back_end", [*X86_FEATURES, "cuda"])
def test_a_long_axis_takes_little_memory(name, back_end):
    desc, megabytes = LONG_CASES[name]
    (taps,) = desc.program().primitives
    tracemalloc.start()
    try:
        if back_end in X86_FEATURES:
            launches = list(cpu_taps.select_taps(taps, CpuTarget("x86_64", back_end, X86_FEATURES[back_end]), 1))
        else:
            launches = list(cuda_taps.select_taps(taps, Target(90, 132)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert launches and peak < megabytes * 1e6


@pytest.mark.parametrize("layout", ["packed", "nhwc"])
def test_small_pictures_share_their_gpu_kernels(rng, layout):
    sources = set()
    for height, width in rng.integers(20, 120, (30, 2)).tolist():
        axes = axes_between((1, 16, height, 4 * width), (1, 16, 2 * height, 8 * width))
        (taps,) = describe(rng, ops.ResampleGrad, axes, "linear", layouts=(layout, layout)).program().primitives
        if sizes.is_small(taps):
            sources |= {launch.kernel.source for launch in cuda_taps.select_taps(taps, Target(90, 132))}
    assert 1 <= len(sources) <= 6
