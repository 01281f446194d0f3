"""Plans are kept within a budget of bytes, and found only by calls that mean the same."""

import gc
import threading
import tracemalloc
import weakref
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

import anydml as dml
import anydml.torch
from anydml.backends.cpu.allocation import HUGE_PAGE
from anydml.core import memo
from anydml.runtime import plan_cache
from anydml.runtime.plan_cache import PlanCache, key_of


@dataclass
class Plan:
    nbytes: int
    shared: dict = field(default_factory=dict)


@pytest.fixture(autouse=True)
def cache(monkeypatch):
    """The only one in a budget of 1,000 bytes."""
    monkeypatch.setattr(plan_cache, "_caches", weakref.WeakSet())
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 1000)
    monkeypatch.setattr(plan_cache, "shared", PlanCache())
    return plan_cache.shared


def kept(cache, keys):
    return "".join(key for key in keys if cache.get(key))


def test_the_least_recently_used_go_first_whoever_owns_them(cache):
    other = PlanCache()
    for owner, key in (cache, "a"), (other, "b"), (cache, "c"), (other, "d"), (cache, "e"):
        owner.add(key, Plan(280))
    cache.get("a")
    cache.add("f", Plan(280))
    assert (kept(cache, "acef"), kept(other, "bd")) == ("acef", "d")


def test_a_plan_beyond_the_budget_stays_while_it_is_the_newest_and_evicts_no_other(cache):
    other = PlanCache()
    cache.add("a", Plan(10)), cache.add("b", Plan(5000)), other.add("c", Plan(5000))
    assert (kept(cache, "ab"), kept(other, "c")) == ("ab", "c")
    cache.add("d", Plan(10))
    assert (kept(cache, "abd"), kept(other, "c")) == ("ad", "c")


def test_a_plan_that_is_added_again_is_charged_once(cache):
    for _ in range(5):
        cache.add("a", Plan(400)), cache.add("b", Plan(400))
    cache.add("c", Plan(1))
    assert kept(cache, "abc") == "abc"


def test_shared_memory_is_charged_once_and_not_while_the_newest_plan_holds_it(cache):
    for key in "abc":
        cache.add(key, Plan(5100, {1: 5000}))
    assert kept(cache, "abc") == "abc" and cache._charged_bytes == 200
    cache.add("d", Plan(10))
    assert kept(cache, "abcd") == "d"
    for key in "efg":
        cache.add(key, Plan(610, {2: 600}))
    cache.add("h", Plan(10))
    assert kept(cache, "defgh") == "defgh" and cache._charged_bytes == 640


def test_shared_memory_beyond_an_owners_allowance_is_charged():
    owner = PlanCache(allowance=3000)
    for part, keys in enumerate(["ab", "cd", "ef"]):
        for key in keys:
            owner.add(key, Plan(1510, {part: 1500}))
        assert kept(owner, "abcdef") == ["ab", "abcd", "cdef"][part]


def test_entries_go_with_their_owner(cache):
    owner = PlanCache()
    plans = [weakref.ref(owner.add(key, Plan(900))) for key in "ab"]
    del owner
    cache.add("c", Plan(900)), cache.add("d", Plan(900))
    assert [plan() for plan in plans] == [None, None] and kept(cache, "cd") == "cd"


def test_a_captured_plan_is_never_evicted_and_outlives_its_owner():
    owner = PlanCache()
    plan = weakref.ref(owner.add("a", Plan(900)))
    owner.keep_captured("a", plan())
    for key in "bcde":
        owner.add(key, Plan(800))
    assert kept(owner, "abcde") == "ade"
    del owner
    assert plan()


def test_threads_keep_the_accounts_right(cache):
    def work(seed):
        for key in np.random.default_rng(seed).integers(1, 80, 3000).tolist():
            sizes.append((cache.get(key) or cache.add(key, Plan(key))).nbytes == key)

    sizes, threads = [], [threading.Thread(target=work, args=[seed]) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    cache.add(0, Plan(0))
    assert sum(sizes) == 12_000 and sum(filter(cache.get, range(80))) == cache._charged_bytes <= 1000


class Count:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value

    def __repr__(self):
        return "a count"


def test_settings_are_equal_only_where_they_mean_the_same():
    def values():
        zeros = [kind(zero) for kind in (float, np.float32, np.float64) for zero in (0.0, -0.0)]
        scalars = [
            *zeros,
            0,
            False,
            1,
            1.0,
            True,
            "1",
            None,
            0.5,
            -1e-30,
            float("nan"),
            float("inf"),
            Count(1),
            Count(2),
        ]
        close = [np.float32(1000.00006), np.float32(1000.0001)]
        arrays = [np.array(1), np.array([1]), np.array([[1]]), memoryview(b"1"), memoryview(b"2")]
        return [*scalars, *([value] for value in scalars), *close, *arrays]

    with np.printoptions(legacy="1.13"):
        keys = key_of([], values())
        assert len(set(keys)) == len(keys) and keys == key_of([], values())


def test_a_module_tells_the_zeros_apart():
    for slope in 0.0, -0.0:
        x = torch.tensor([-1.0])
        assert anydml.torch.LeakyReLU(slope)(x).signbit() == torch.nn.LeakyReLU(slope)(x).signbit()


@pytest.mark.parametrize(
    "run",
    [
        lambda x: dml.resample(x, sizes=[1, 1, 1, x.size * 160 // 441], interpolation_mode="linear"),
        lambda x: dml.average_pooling(x, window_size=(1, 4), strides=(1, 4), include_padding=False),
        lambda x: anydml.torch.interpolate(torch.from_numpy(x[0]), scale_factor=0.4, mode="linear"),
    ],
    ids=["resample", "pooling", "interpolate"],
)
def test_many_lengths_keep_no_more_than_the_budget(run, cache, monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 1 << 20)
    monkeypatch.setattr(memo, "MAX_BYTES", 64 << 10)  # The tables that planning remembers have a limit of their own.
    signals = [np.ones((1, 1, 1, 10_000 + 4 * number), np.float32) for number in range(50)]
    run(signals.pop())
    gc.disable()  # an evicted plan must not wait for the collector
    tracemalloc.start()
    try:
        for signal in signals:
            run(signal)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop(), gc.enable()
    assert 256 << 10 < held < 1536 << 10 and 1 < len(cache) < len(signals)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_compiled_operator_states_the_bytes_that_it_holds(device):
    def compiled():
        x = dml.Graph().input("x", dml.TensorDesc("float32", (4, 2048)))
        return dml.Device(device).compile(x.graph, outputs={"y": x @ np.ones((2048, 1024), np.float32)})

    compiled()
    tracemalloc.start()
    try:
        op = compiled()
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    slack = HUGE_PAGE if device == "cpu" else 0  # for aligning the packed weights, and never touched
    assert op.nbytes == pytest.approx(held - slack, rel=0.05)


def test_a_small_plan_is_charged_for_its_own_objects_and_code_alone(cache):
    dml.activation_relu(np.ones(8, np.float32))
    (entry,) = cache._entries.values()
    assert 10_000 < entry.nbytes < 50_000


@pytest.mark.parametrize(
    "refused",
    [
        lambda x: dml.activation_relu(torch.ones(5), out=x),
        lambda x: dml.activation_relu(torch.ones(3, dtype=torch.float16), out=x),
        lambda x: dml.activation_relu(x[:2], out=x[1:]),
        lambda x: dml.split(torch.ones(6), sections=[3, 3], axis=0, out=[x, b"read only"]),
    ],
)
def test_a_refused_call_leaves_autograd_alone(refused):
    w, x = torch.ones(3, requires_grad=True), torch.tensor([1.0, 2, 3])
    loss = (w * x).sum()
    with pytest.raises(dml.ValidationError):
        refused(x)
    loss.backward()
    assert w.grad.tolist() == [1, 2, 3]
