"""What a profile holds. How long a kernel should take is for the benchmarks to say."""

import ml_dtypes
import numpy as np
import pytest

import anydml as dml
from anydml.backends import profile
from anydml.backends.cpu import jit, limits
from anydml.backends.cpu.scheduler import Scheduler
from tests.support.processors import PROCESSORS, use_processor


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(profile, "SECONDS", 0)
    monkeypatch.setattr(limits, "BYTES_PER_THREAD", 1 << 16)


def two_layers(device, rng):
    graph, weights = dml.Graph(), rng.standard_normal((64, 48), np.float32)
    with graph.label("first"):
        hidden = graph.input("x", dml.TensorDesc("float32", (96, 64))) @ weights
    with graph.label("second"):
        y = dml.reduce(dml.cumulative_summation(hidden, axis=1), function="max", axes=0)
    return device.compile(graph, outputs={"y": y})


def test_kernels_come_in_order_with_their_labels(device, rng):
    found = two_layers(device, rng).profile(x=rng.standard_normal((96, 64), np.float32))
    assert isinstance(found, dml.Profile) and all(isinstance(kernel, dml.KernelProfile) for kernel in found.kernels)
    written = [name.partition("/")[0] for kernel in found.kernels for name in kernel.writes]
    assert [name for name in dict.fromkeys(written) if name in ("first", "second", "y")] == ["first", "second", "y"]
    assert all(kernel.seconds >= 0 and kernel.nbytes > 0 for kernel in found.kernels) and found.seconds > 0
    assert len(str(found).splitlines()) == 1 + len(found.kernels) + 1


@pytest.mark.parametrize("threads", [1, 3])
def test_profiles_and_plain_dispatches_may_alternate(threads, rng):
    op, x = two_layers(dml.Device("cpu", threads=threads), rng), rng.standard_normal((96, 64), np.float32)
    expected, y = op(x=x)["y"], np.zeros((1, 48), np.float32)
    op.profile({"x": x}, y=y)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(op(x=x)["y"], expected)


def test_tensors_are_checked_as_in_a_call(device, rng):
    with pytest.raises(dml.ValidationError, match="x is not bound"):
        two_layers(device, rng).profile()
    with pytest.raises(dml.ValidationError, match="FLOAT64"):
        two_layers(device, rng).profile(x=np.zeros((96, 64)))


def test_arrays_of_four_bits_are_packed_as_in_a_call():
    graph, y = dml.Graph(), np.zeros(6, np.float32)
    x = graph.input("x", dml.TensorDesc("int4", (6,)))
    op = dml.Device("cpu").compile(graph, outputs={"y": dml.dequantize(x, [np.full(1, 2, np.float32)])})
    op.profile(x=np.arange(-3, 3).astype(ml_dtypes.int4), y=y)
    assert y.tolist() == [-6, -4, -2, 0, 2, 4]


def profile_of(function, device=None, **arrays):
    graph = dml.Graph()
    y = function(*(graph.input(name, dml.TensorDesc(array.dtype, array.shape)) for name, array in arrays.items()))
    return (device or dml.Device("cpu")).compile(graph, outputs={"y": y}).profile(arrays)


@pytest.mark.parametrize("processor", PROCESSORS)
def test_a_pointwise_kernel_is_limited_by_its_bytes(processor, monkeypatch):
    a, b = np.ones((100, 50), np.float32), np.ones((1, 50), np.float32)
    (kernel,) = profile_of(lambda a, b: a * a + b, use_processor(processor, monkeypatch), a=a, b=b).kernels
    assert (kernel.flops, kernel.nbytes, kernel.limited_by) == (0, 2 * a.nbytes + b.nbytes, "memory")
    assert kernel.share_of_limit == kernel.limit_seconds / kernel.seconds > 0


def test_attention_counts_both_products(monkeypatch):
    monkeypatch.setattr(limits.Limits, "bytes_per_second", lambda self, working_set: 1e18)
    query, key = np.ones((2, 24, 3 * 16), np.float32), np.ones((2, 40, 3 * 16), np.float32)
    found = profile_of(lambda q, k: dml.multihead_attention(q, k, k, head_count=3).output, q=query, k=key)
    (kernel,) = (kernel for kernel in found.kernels if kernel.flops)
    assert (kernel.flops, kernel.limited_by) == (2 * (2 * 3 * 24 * 40) * (16 + 16), "arithmetic")


def test_a_recurrence_counts_the_products_of_its_input_and_its_state():
    weight, recurrence = np.zeros((3 * 20, 8), np.float32), np.zeros((3 * 20, 20), np.float32)
    x = np.ones((5, 2, 8), np.float32)
    found = profile_of(lambda x: dml.gru(x, weight, recurrence, linear_before_reset=True)[0], x=x)
    assert sum(kernel.flops for kernel in found.kernels) == 2 * 5 * 2 * (weight.size + recurrence.size)


def test_the_table():
    product = {"name": "Product", "writes": ("[red]a\n\x1b[2J",), "seconds": 3e-3, "flops": 1, "nbytes": 1}
    kernels = (
        dml.KernelProfile(**product, limit_seconds=2.7e-3, limited_by="arithmetic"),
        dml.KernelProfile(name="Sums", writes=("b", "é"), seconds=1e-3, flops=0, nbytes=1),
    )
    assert str(dml.Profile(kernels)).splitlines() == [
        "kernel   microseconds  of total  of limit  limit       writes",
        r"Product       3,000.0     75.0%       90%  arithmetic  [red]a\n\x1b[2J",
        "Sums          1,000.0     25.0%         -  -           b, é",
        "total         4,000.0    100.0%       68%",
    ]


def test_only_the_timed_scheduler_reads_the_clock():
    target = dml.Device("cpu").backend.target
    clock = "rdtsc" if target.is_x86 else "cntvct_el0"
    assert clock in jit.assembly(Scheduler(is_timed=True), target).lower()
    assert clock not in jit.assembly(Scheduler(), target).lower()
