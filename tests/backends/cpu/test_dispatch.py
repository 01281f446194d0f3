"""What a dispatch costs, and what it leaves alone."""

import dataclasses
import re
import threading
import tracemalloc

import numpy as np
import pytest

import anydml as dml
from anydml.backends.cpu import jit
from anydml.backends.cpu.allocation import borrow_scratch, return_scratch
from anydml.backends.cpu.target import host_target


def leaky_relu(size, dtype="float32", threads=None):
    tensor = dml.TensorDesc(dtype, (size,))
    return dml.Device(threads=threads).compile(dml.ops.ActivationLeakyRelu(InputTensor=tensor, OutputTensor=tensor))


def bound_gru(steps, hidden, threads):
    x, weight = np.ones((1, steps, 1, hidden), np.float32), np.full((1, 1, 3 * hidden, hidden), 1e-3, np.float32)
    arrays = {"InputTensor": x, "WeightTensor": weight, "RecurrenceTensor": weight}
    arrays["OutputSequenceTensor"] = y = np.zeros((steps, 1, 1, hidden), np.float32)
    desc = dml.ops.Gru(
        **{name: dml.TensorDesc(array.dtype, array.shape) for name, array in arrays.items()},
        ActivationDescs=[dml.ops.ActivationSigmoid(), dml.ops.ActivationTanh()],
        LinearBeforeReset=True,
    )
    return dml.Device(threads=threads).compile(desc).bind(arrays), y


def test_a_bound_dispatch_allocates_nothing():
    run, _ = bound_gru(5, 160, threads=2)
    tracemalloc.start()
    run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak == 0


def test_a_bound_dispatch_takes_no_arguments():
    x = np.ones(4, np.float32)
    with pytest.raises(TypeError, match="no arguments"):
        leaky_relu(4).bind(InputTensor=x, OutputTensor=x)(b"")


def test_python_runs_during_a_dispatch():
    """Only if the GIL is released can this thread see the first step written and the last one not."""
    run, y = bound_gru(4000, 256, threads=1)

    def sees_it_half_done():
        y[:] = 0
        (thread := threading.Thread(target=run)).start()
        seen = False
        while thread.is_alive():
            seen |= bool(y[0].any() and not y[-1].any())
        return seen

    assert any(sees_it_half_done() for _ in range(20))


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_many_dispatches_with_a_barrier_at_each_step(threads):
    (alone, expected), (shared, y) = bound_gru(9, 304, 1), bound_gru(9, 304, threads)
    alone()
    for _ in range(300):
        y[:] = 0
        shared()
        assert np.array_equal(y, expected)


def test_a_new_sequence_length_needs_no_new_kernel(monkeypatch):
    monkeypatch.setattr(jit, "_loaded", {})
    weight = np.ones((3 * 40, 40), np.float32)
    for steps in range(1, 101):
        dml.gru(np.ones((steps, 3, 40), np.float32), weight, weight, linear_before_reset=True)
    assert 1 <= len(jit._loaded) <= 5


def test_many_shapes_share_their_scratch_memory():
    weight = np.ones((3 * 128, 128), np.float32)
    tracemalloc.start()
    for steps in range(200, 240):
        dml.gru(np.ones((steps, 8, 128), np.float32), weight, weight, linear_before_reset=True)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20 << 20  # each needs about 3 MB


def test_stale_scratch_memory_changes_no_result():
    rng = np.random.default_rng(0)
    x, weight, recurrence = (rng.standard_normal(s, np.float32) for s in [(5, 3, 7), (63, 7), (63, 21)])
    image, channel = rng.standard_normal((40, 5, 13, 11), np.float32), np.ones(5, np.float32)

    def results(fill):
        for call in (
            lambda: dml.gru(x, weight, recurrence, linear_before_reset=False),
            lambda: dml.batch_normalization_training(image, channel, channel, axis=1),
            lambda: [dml.resample_grad(image, sizes=(40, 5, 6, 7), interpolation_mode="linear")],
        ):
            scratch = borrow_scratch(1 << 20)
            scratch[:] = fill
            return_scratch(scratch)
            yield from (array.tobytes() for array in call())

    assert list(results(0)) == list(results(0xFF))


def enormous_gru(batch, inputs):
    steps, hidden = 1 << 30, 1 << 20
    return dml.ops.Gru(
        InputTensor=dml.TensorDesc("float32", (1, steps, batch, inputs), (0, 0, 0, 0)),
        WeightTensor=dml.TensorDesc("float32", (1, 1, 3 * hidden, inputs)),
        RecurrenceTensor=dml.TensorDesc("float32", (1, 1, 3 * hidden, hidden)),
        OutputSingleTensor=dml.TensorDesc("float32", (1, 1, batch, hidden)),
        ActivationDescs=[dml.ops.ActivationSigmoid(), dml.ops.ActivationTanh()],
        LinearBeforeReset=True,
    )


def test_working_memory_beyond_any_address_is_refused():
    """Rows this long are projected for the whole sequence at once."""
    with pytest.raises(dml.ValidationError, match="GRU: The working memory has byte size"):
        dml.Device().compile(enormous_gru(batch=1 << 6, inputs=1 << 12))


def test_a_plan_that_would_run_for_ages_still_compiles():
    assert "Recurrence" in dml.Device().compile(enormous_gru(batch=1 << 17, inputs=1)).explain()


def scratch_bytes(desc):
    return int(re.search(r"scratch: (\d+) bytes", dml.Device(threads=2).compile(desc).explain())[1])


@pytest.mark.parametrize("sizes", [(32, 64, 112, 112), (64, 2048, 7, 7), (2, 4096, 7, 7), (2, 1 << 20), (1 << 22, 3)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_streaming_operators_need_no_scratch_the_size_of_the_input(sizes, channels_last):
    def tensor(sizes):
        array = np.empty((sizes[0], *sizes[2:], sizes[1]) if channels_last else sizes, np.uint8)
        return dml.TensorDesc("float32", sizes, (np.moveaxis(array, -1, 1) if channels_last else array).strides)

    x, channel = tensor(sizes), dml.TensorDesc("float32", [size if axis == 1 else 1 for axis, size in enumerate(sizes)])
    halved = [size if axis == 0 else (size + 1) // 2 for axis, size in enumerate(sizes)]
    for desc, _ in (
        dml.ops.ActivationLeakyRelu.describe(x),
        dml.ops.BatchNormalizationGrad.describe(x, x, channel, channel, channel),
        dml.ops.ResampleGrad.describe(x, sizes=halved, interpolation_mode="linear"),
    ):
        assert scratch_bytes(desc) <= x.TotalTensorSizeInBytes / 8


def test_explain_names_a_slow_path_and_its_reason():
    source, target = dml.TensorDesc("float32", (100,), (5,)), dml.TensorDesc("float32", (100,))
    text = dml.Device().compile(dml.ops.ActivationTanh(InputTensor=source, OutputTensor=target)).explain()
    assert "slow path: InputTensor is reached element by element" in text
    assert "OutputTensor = tanh(InputTensor)" in text
    assert "slow path" not in leaky_relu(100).explain()


def test_explain_gives_every_digit_of_an_integer():
    tensor = dml.TensorDesc("int32", (4,))
    desc = dml.ops.ElementWiseClip(InputTensor=tensor, OutputTensor=tensor, Min=0, Max=2**30)
    assert "1073741824" in dml.Device().compile(desc).explain()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_only_large_outputs_are_streamed(dtype):
    target = dataclasses.replace(host_target(), processor="x86-64")  # some processors never stream
    if not target.is_x86 or (target.vector_bytes, dtype) == (16, "float16"):
        pytest.skip("these vectors have no streaming store")
    small, large = (leaky_relu(size, dtype).executable._plan.steps[0].units[0] for size in (1 << 16, 1 << 24))
    assert "movnt" in jit.assembly(large, target)
    assert "movnt" not in jit.assembly(small, target)


@pytest.mark.parametrize("offset", [0, 1, 4, 16])
def test_streamed_outputs_at_any_alignment(offset):
    size = (1 << 22) + 5
    x, memory = np.random.default_rng(0).standard_normal(size, np.float32), np.full(size + 64, 7, np.float32)
    start = -memory.ctypes.data % 64 // 4 + offset
    leaky_relu(size)(InputTensor=x, OutputTensor=memory[start : start + size])
    assert np.array_equal(memory[start : start + size], np.where(x < 0, np.float32(0.01) * x, x))
    assert (memory[:start] == 7).all() and (memory[start + size :] == 7).all()


def test_an_unknown_processor_is_refused(monkeypatch):
    monkeypatch.setenv("ANYDML_CPU", "pentium")
    with pytest.raises(dml.ValidationError, match="ANYDML_CPU is 'pentium'; expected one of"):
        dml.Device()
