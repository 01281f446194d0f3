"""Hopper's kernel for long half-precision attention, which has no portable form."""

import dataclasses

import numpy as np
import pytest

from anydml import ops
from anydml.backends.cuda.attention import tiling
from anydml.backends.cuda.codegen import builder
from tests.support import guarded
from tests.support.accuracy import assert_same_bits
from tests.support.attention import assert_attends, causal, describe, normal, sequences

HEAD = 128


@pytest.fixture
def hopper(cuda):
    if not cuda.memory.target.has_warpgroup_products:
        pytest.skip("needs a GPU that has wgmma")
    return cuda


@pytest.fixture
def small_hopper(hopper, monkeypatch):
    """Three multiprocessors, so that each program takes several tiles even of short sequences."""
    monkeypatch.setattr(hopper.memory, "target", dataclasses.replace(hopper.memory.target, multiprocessors=3))
    monkeypatch.setattr(tiling, "PING_PONG_KEYS", 1)
    return hopper


def run(device, desc, inputs, rng=None, **options):
    op = device.compile(desc)
    assert "ping_pong_attention" in op.explain()
    return guarded.dispatch(op, desc, inputs, rng, **options)["OutputTensor"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_lengths_around_whole_blocks(small_hopper, rng, dtype):
    for queries, keys in (128, 2), (129, 128), (300, 129), (256, 383), (200, 700):
        arrays = sequences(rng, 2, queries, keys, 2, 2, HEAD, dtype=dtype)
        arrays["key"] *= np.linspace(0.1, 3, keys).astype(dtype)[:, None]  # so that the maxima keep rising
        actual = run(small_hopper, *describe(ops.MultiheadAttention, arrays, head_count=2))
        assert_attends(small_hopper, actual, arrays, 2, 2)


@pytest.mark.parametrize("index_limit", [builder.INT32_INDEX_LIMIT, 0])
def test_unaligned_addresses_give_the_same_bits(small_hopper, rng, monkeypatch, index_limit):
    monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", index_limit)
    arrays = sequences(rng, 2, 200, 300, 2, 2, HEAD, dtype="float16")
    case = describe(ops.MultiheadAttention, arrays, head_count=2)
    aligned = run(small_hopper, *case)
    assert_attends(small_hopper, aligned, arrays, 2, 2)
    monkeypatch.setattr(guarded, "pick", lambda *_: "one element on")
    assert_same_bits(run(small_hopper, *case, rng), aligned)


def test_grouped_heads_see_their_own_past_and_no_further(small_hopper, rng):
    queries, capacity, lengths = 150, 600, np.int32([0, 106, 333, -5])
    arrays = sequences(rng, 4, queries, queries, 6, 2, HEAD, dtype="float16")
    caches = {name: normal(rng, 4, 2, capacity, HEAD, dtype="float16") for name in ("key", "value")}
    past = {f"past_{name}": cache.copy() for name, cache in caches.items()}
    for row, start in enumerate(np.maximum(lengths, 0)):
        for name, cache in caches.items():
            past[f"past_{name}"][row, :, start:] = np.nan
            cache[row, :, start : start + queries] = arrays[name][row].reshape(queries, 2, HEAD).swapaxes(0, 1)
    heads = {"query_head_count": 6, "key_value_head_count": 2}
    case = describe(ops.MultiheadAttention1, arrays | past | {"past_sequence_lengths": lengths}, **heads)
    in_place = {f"OutputPresent{name}Tensor": f"Past{name}Tensor" for name in ("Key", "Value")}
    actual = run(small_hopper, *case, in_place=in_place)
    whole = {name: cache.swapaxes(1, 2).reshape(4, capacity, -1) for name, cache in caches.items()}
    assert_attends(small_hopper, actual, arrays | whole, 6, 2, causal(lengths, queries, capacity))


def test_a_full_gpu_repeats_its_bits(hopper, rng):
    arrays = sequences(rng, 4, 1100, 1100, 8, 8, HEAD, dtype="float16")
    case = describe(ops.MultiheadAttention, arrays, head_count=8)
    first = run(hopper, *case)
    assert_attends(hopper, first[-1:], {name: array[-1:] for name, array in arrays.items()}, 8, 8)
    for _ in range(3):
        assert_same_bits(run(hopper, *case), first)
