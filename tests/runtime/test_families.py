"""Calls at many shapes, in any order, give the bits that each would give as its family's first call."""

import contextlib
import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import anydml as dml
import anydml.torch
from anydml.backends.cpu.jit import Unit
from anydml.compiler import encoding
from anydml.runtime import families, plan_cache
from anydml.runtime.plan_cache import PlanCache
from anydml.symbolic import replayer

LENGTHS = [37, 38, 41, 1, 64, 39, 2, 65, 63, 16, 200, 47, 3, 201, 1000, 43, 17, 1003, 45, 203]
LONG_LENGTHS = [9001, 9003, 30_001, 9005, 30_003]  # These are shared among threads.


@pytest.fixture(autouse=True)
def empty_caches(monkeypatch):
    monkeypatch.setattr(plan_cache, "_caches", weakref.WeakSet())
    monkeypatch.setattr(plan_cache, "shared", PlanCache())
    monkeypatch.setattr(families, "families", PlanCache())


@pytest.fixture(params=["two levels", "encoded"])
def level(request, monkeypatch):
    """Records are compiled early. The encoded ones are made at every miss, or never."""
    monkeypatch.setattr(replayer, "RUNS_BEFORE_COMPILING", 3)
    monkeypatch.setattr(encoding, "MISSES_BEFORE_RECORDING", 0 if request.param == "encoded" else 10**9)
    return request.param


@contextlib.contextmanager
def as_first_calls():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan_cache, "shared", PlanCache())
        patch.setattr(families, "families", PlanCache())
        yield


def all_families():
    return [entry.plan for entry in families.families._entries.values()]


def replay_count(level):
    return sum((f.encoder if level == "encoded" else f.compiler).replayer.replay_count for f in all_families())


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def contents(results):
    arrays = [np.asarray(r) for r in (results if isinstance(results, tuple | list) else [results]) if r is not None]
    return [(array.shape, array.strides, array.tobytes()) for array in arrays]


def into_gaps(n):
    out = np.zeros((3, 2 * n + 1), np.float32)
    dml.activation_leaky_relu(normal(3, n), alpha=0.25, out=out[:, 1::2])
    return out


def trained(make_module, shape_of):
    def step(n):
        torch.manual_seed(0)
        module = make_module()
        x = torch.from_numpy(normal(*shape_of(n))).requires_grad_()
        y = module(x)
        y = y[0] if isinstance(y, tuple) else y
        y.backward(torch.from_numpy(normal(*y.shape)))
        return [y.detach(), x.grad, *(p.grad for p in module.parameters()), *module.buffers()]

    return step


VECTOR = np.abs(normal(1, 3, 1, 1))
WEIGHTS = normal(1, 1, 24, 8)
CALLS = {
    "leaky relu": lambda n: dml.activation_leaky_relu(normal(3, n), alpha=1 / (n + 1)),
    "strided": lambda n: dml.activation_leaky_relu(normal(3, 2 * n + 1)[:, 1::2]),
    "out": into_gaps,
    "batch norm grad": lambda n: dml.batch_normalization_grad(*normal(2, 2, 3, 1, n), VECTOR, VECTOR, VECTOR),
    "gru": lambda n: dml.gru(normal(1, n, 2, 8), WEIGHTS, WEIGHTS, linear_before_reset=True),
    "LeakyReLU": trained(anydml.torch.LeakyReLU, lambda n: (2, 3, n)),
    "BatchNorm1d": trained(lambda: anydml.torch.BatchNorm1d(3), lambda n: (2, 3, n)),
    "Upsample": trained(lambda: anydml.torch.Upsample(scale_factor=2, mode="linear"), lambda n: (2, 3, n)),
    "GRU": trained(lambda: anydml.torch.GRU(8, 8), lambda n: (n, 2, 8)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_earlier_shapes_change_no_bit(name, level):
    for n in LENGTHS if name.lower() == "gru" else LENGTHS + LONG_LENGTHS:
        actual = contents(CALLS[name](n))
        with as_first_calls():
            assert actual == contents(CALLS[name](n)), n
    assert replay_count(level) > 0


@pytest.mark.parametrize("name", ["strided", "batch norm grad", "BatchNorm1d", "gru"])
def test_a_replayed_encoding_is_the_fresh_one(name, monkeypatch):
    call = encoding.ReplayingEncoder.call
    checked = []

    def described(encoded):
        words, relocations, symbols = encoded.steps
        symbols = [s.tobytes() if isinstance(s, np.ndarray) else repr(s) if isinstance(s, Unit) else s for s in symbols]
        return words, [(index, symbols[symbol]) for index, symbol in relocations], encoded[1:]

    def checking_call(encoder, function, numbers):
        replayed, details = call(encoder, function, numbers)
        with monkeypatch.context() as patch:
            patch.setattr(replayer.Replayer, "call", lambda _, function, numbers: function(*numbers))
            fresh, fresh_details = call(encoding.ReplayingEncoder(encoder._backend), function, numbers)
        assert (described(replayed), details) == (described(fresh), fresh_details)
        checked.append(numbers)
        return replayed, details

    monkeypatch.setattr(encoding, "MISSES_BEFORE_RECORDING", 0)
    monkeypatch.setattr(encoding.ReplayingEncoder, "call", checking_call)
    for n in LENGTHS if name == "gru" else LENGTHS + LONG_LENGTHS:
        CALLS[name](n)
    assert len(checked) > 10 and replay_count("encoded") > 5


def test_each_number_may_start_to_vary_at_any_time(level):
    sizes = [2, 3, 4, 5, 6, 7]
    for axis in [*range(6), *range(6)]:
        for _ in range(2):
            sizes[axis] += 1
            x = normal(*sizes)
            np.testing.assert_array_equal(dml.activation_leaky_relu(x, alpha=0.5), np.where(x < 0, x / 2, x))
    (family,) = all_families()
    assert family.restarts == families.MAX_RESTARTS + 1


@pytest.mark.parametrize("slopes", [(0.0, -0.0), (0.5, 0.0, -0.0, float("nan"), 0.0)])
def test_the_zeros_stay_apart(slopes, level):
    for n, slope in enumerate(slopes * 3, start=5):
        x = -np.ones(n, np.float32)
        result = dml.activation_leaky_relu(x, alpha=slope)
        assert np.isnan(result).all() if np.isnan(slope) else result.tobytes() == (x * np.float32(slope)).tobytes()


def test_a_bad_call_gets_its_own_error_and_spoils_nothing(level):
    for n in range(5, 12):
        x = normal(2, n)
        np.testing.assert_array_equal(dml.element_wise_add(x, x), x + x)
        with pytest.raises(dml.ValidationError) as caught:
            dml.element_wise_add(x, normal(2, n + 1))
        with as_first_calls(), pytest.raises(dml.ValidationError) as expected:
            dml.element_wise_add(x, normal(2, n + 1))
        assert str(caught.value) == str(expected.value) and str(n + 1) in str(caught.value)


def test_an_overlapping_out_is_refused_at_every_shape(level):
    for n in range(5, 12):
        x = normal(n + 1)
        with pytest.raises(dml.ValidationError, match=r"overlap|memory"):
            dml.activation_relu(x[:-1], out=x[1:])


def test_a_warning_is_given_for_each_new_shape(level, monkeypatch):
    monkeypatch.setattr(
        dml.ops.ActivationRelu, "warnings", lambda desc: ["long"] if desc.InputTensor.Sizes[0] > 9 else []
    )
    for n in 5, 10, 6, 11, 7, 12:
        with pytest.warns(match="long") if n > 9 else contextlib.nullcontext():
            dml.activation_relu(normal(n))


def test_threads_share_a_family(level):
    def is_right(n):
        x = normal(2 + n % 3, n)
        return np.array_equal(dml.activation_leaky_relu(x, alpha=0.5), np.where(x < 0, x / 2, x))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(1, 300)))


def test_endless_new_lengths_stay_in_the_budget_and_keep_their_families(monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 4 << 20)
    module = torch.nn.Sequential(anydml.torch.BatchNorm1d(2), anydml.torch.LeakyReLU())

    def train(lengths):
        for n in lengths:
            module(torch.ones(2, 2, n)).sum().backward()

    train(range(1000, 1100))
    before = all_families()
    tracemalloc.start()
    try:
        train(range(1100, 1400))
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < plan_cache.MAX_BYTES and len(plan_cache.shared) < 400
    assert len(before) == 4 and set(all_families()) == set(before)
