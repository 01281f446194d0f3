"""Attention: our reading of the masks and the cache against ONNX Runtime, special values, refusals and large sizes."""

import dataclasses
import re

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import TensorDesc, ops
from anydml.schema.validation import errors
from tests.support import guarded
from tests.support.accuracy import assert_same_bits
from tests.support.attention import assert_attends, by_head, causal, describe, normal, sequences
from tests.support.processors import PROCESSORS, use_processor

EXTREME = [-(2**31), -1, 2**31 - 1, 2**31 - 3]


def run(device, arrays, rng=None, **attributes):
    kind = ops.MultiheadAttention if "head_count" in attributes else ops.MultiheadAttention1
    return list(guarded.run(device, *describe(kind, arrays, **attributes), rng).values())


def contrib(op_type, inputs, output_count=1, **attributes):
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from tests.support.onnx_runtime import run_node

    return run_node(op_type, inputs, output_count, domain="com.microsoft", **attributes)


@pytest.mark.parametrize(
    ("mask_type", "theirs", "sizes"),
    [
        ("key_sequence_length", [3, 5], (1, 2)),
        ("key_sequence_end_start", [4, 5, 1, 2], (2, 2)),
        ("boolean", [[1, 0, 1, 1, 0], [0, 0, 0, 0, 0]], (2, 1, 1, 5)),
        ("boolean", np.tril(np.ones((2, 5, 5))), (2, 1, 5, 5)),
    ],
)
def test_masks_as_in_onnx_runtime(device, rng, mask_type, theirs, sizes):
    """A small filter value shows that it is added to a score, and does not replace it."""
    x, bias, relative, mask = normal(rng, 2, 5, 24), normal(rng, 24), normal(rng, 2, 2, 5, 5), np.int32(theirs)
    inputs = [x, np.eye(24, dtype="float32"), bias, mask, None, relative]
    (expected,) = contrib("Attention", inputs, num_heads=2, mask_filter_value=-2.0)
    arrays = {"stacked_query_key_value": x.reshape(2, 5, 3, 2, 4).swapaxes(2, 3), "bias": bias}
    arrays |= {"mask": mask.reshape(sizes), "relative_position_bias": relative}
    (actual,) = run(device, arrays, head_count=2, mask_type=mask_type, mask_filter_value=-2.0)
    np.testing.assert_allclose(actual, expected, atol=3e-6)


def test_past_and_present_as_in_onnx_runtime(device, rng):
    arrays, lengths = sequences(rng, 2, 3, 3, 2, 2, 4) | {"bias": normal(rng, 24)}, np.int32([7, 5])
    past = {"past_key": normal(rng, 2, 2, 4, 4), "past_value": normal(rng, 2, 2, 4, 4)}
    expected = contrib("MultiHeadAttention", [*arrays.values(), lengths, None, *past.values()], 3, num_heads=2)
    offsets = np.int32([*lengths, 0, 3, 6, 0, 7, 14])
    for mask, mask_type in (lengths, "key_sequence_length"), (offsets, "key_query_sequence_length_start_end"):
        actual = run(device, arrays | past | {"mask": mask}, head_count=2, mask_type=mask_type, with_present=True)
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=3e-6)


def test_keys_may_be_the_past_alone(device, rng):
    arrays = {"query": normal(rng, 2, 3, 8), "past_key": normal(rng, 2, 2, 5, 4), "past_value": normal(rng, 2, 2, 5, 4)}
    (expected,) = contrib("MultiHeadAttention", list(arrays.values()), num_heads=2)
    np.testing.assert_allclose(run(device, arrays, head_count=2)[0], expected, atol=3e-6)
    desc, _ = describe(ops.MultiheadAttention, arrays, head_count=2)
    assert [error.field for error in errors(desc, strict=True)] == ["KeyTensor"]


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_prompt_and_then_tokens_as_in_onnx_runtime(device, rng, order):
    """The cache starts full of NaN, which must stay where it is and reach no result."""
    caches = {f"OutputPresent{name}Tensor": np.full((2, 2, 9, 8), np.nan, "f", order) for name in ("Key", "Value")}
    theirs, past = [None, None], 0
    for count in 5, 1, 1:
        arrays, total = sequences(rng, 2, count, count, 4, 2, 8), past + count
        inputs = [*arrays.values(), *theirs, np.int32([total - 1] * 2), np.array(total, "int32")]
        expected, *theirs = contrib("GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=2)
        arrays["past_sequence_lengths"] = np.int32([past] * 2)
        heads = {"query_head_count": 4, "key_value_head_count": 2}
        desc, inputs = describe(ops.MultiheadAttention1, arrays, **heads, cache_length=9)
        np.testing.assert_allclose(device.compile(desc)(inputs, **caches)["OutputTensor"], expected, atol=3e-6)
        for cache, present in zip(caches.values(), theirs, strict=True):
            np.testing.assert_array_equal(cache[:, :, :total], present)
            assert np.isnan(cache[:, :, total:]).all()
        past = total


@pytest.mark.parametrize("queries", [1, 20])
def test_extreme_past_lengths_stay_inside_a_cache_that_is_updated_in_place(device, rng, queries):
    arrays, lengths = sequences(rng, 5, queries, queries, 2, 1, 4), np.int32([*EXTREME, 29])
    arrays |= {"past_key": normal(rng, 5, 1, 30, 4), "past_value": normal(rng, 5, 1, 30, 4)}
    heads = {"query_head_count": 2, "key_value_head_count": 1}
    desc, inputs = describe(ops.MultiheadAttention1, arrays | {"past_sequence_lengths": lengths}, **heads)
    in_place = {f"OutputPresent{name}Tensor": f"Past{name}Tensor" for name in ("Key", "Value")}
    actual, *caches = guarded.run(device, desc, inputs, rng, in_place=in_place).values()
    for name, cache in zip(("key", "value"), caches, strict=True):
        expected = arrays[f"past_{name}"][:, 0].copy()
        expected[:2, :queries], expected[4, 29] = arrays[name][:2], arrays[name][4, 0]
        np.testing.assert_array_equal(cache[:, 0], expected)
        arrays[name] = expected
    assert_attends(device, actual, arrays, 2, 1, causal(lengths, queries, 30))


@pytest.mark.parametrize(
    ("mask_type", "mask", "kept"),
    [
        ("key_sequence_length", EXTREME, [0, 0, 1, 1]),
        ("key_sequence_end_start", [EXTREME[::-1], EXTREME], [1, 1, 0, 0]),
        ("key_query_sequence_length_start_end", [*EXTREME[::-1], *EXTREME, 0, -1, -1, *EXTREME[2:], -9], [1, 1, 0, 0]),
    ],
)
def test_extreme_lengths_in_masks(device, rng, mask_type, mask, kept):
    """A row with no key left has NaN for its result, where the filter value is minus infinity."""
    arrays, attributes = sequences(rng, 4, 3, 5, 1, 1, 4), {"mask_type": mask_type, "mask_filter_value": -np.inf}
    (actual,) = run(device, arrays | {"mask": np.int32(mask)}, rng, head_count=1, **attributes)
    kept = np.array(kept, bool)
    assert np.isnan(actual[~kept]).all()
    assert_attends(device, actual[kept], {name: array[kept] for name, array in arrays.items()}, 1, 1)


@pytest.mark.parametrize("queries", [2, 20])
@pytest.mark.parametrize("value", [-np.inf, float(np.finfo("f").min)])
def test_whole_blocks_may_be_masked_before_the_first_key_that_counts(device, rng, queries, value):
    arrays, mask = sequences(rng, 1, queries, 600, 1, 1, 8), np.int32(np.arange(600) >= 530)
    (actual,) = run(device, arrays | {"mask": mask}, head_count=1, mask_type="boolean", mask_filter_value=value)
    assert_attends(device, actual, arrays, 1, 1, np.where(mask, 0, -np.inf))


@pytest.mark.parametrize("queries", [2, 20])
@pytest.mark.filterwarnings("ignore:All-NaN slice")  # in Triton's interpreter
def test_special_values_reach_only_the_results_that_depend_on_them(device, rng, queries):
    arrays = sequences(rng, 4, queries, 40, 1, 1, 8)
    clean = run(device, arrays, head_count=1)[0]
    arrays["query"][0, 1, 2] = arrays["key"][1, 33, 0] = arrays["value"][2, 7, 5] = np.nan
    arrays["value"][3, 39, 1] = -np.inf
    clean[0, 1] = clean[1] = clean[2, :, 5] = np.nan
    clean[3, :, 1] = -np.inf
    np.testing.assert_array_equal(run(device, arrays, head_count=1)[0], clean)


@pytest.mark.parametrize(("dtype", "magnitude"), [("float16", 1e4), ("float32", 1e15)])
def test_huge_scores_pick_one_value(device, rng, dtype, magnitude):
    arrays = sequences(rng, 1, 20, 70, 1, 1, 16, dtype=dtype)
    query, key = (arrays[name].astype(np.float64)[0] for name in ("query", "key"))
    arrays |= {"query": (query[None] * magnitude).astype(dtype), "key": (key[None] * magnitude).astype(dtype)}
    np.testing.assert_array_equal(run(device, arrays, head_count=1)[0], arrays["value"][:, (query @ key.T).argmax(1)])


@pytest.mark.parametrize(("queries", "head_size"), [(70, 64), (4, 128)])
def test_float32_keeps_its_accuracy_over_its_range(device, rng, queries, head_size):
    arrays = sequences(rng, 1, queries, 1500, 1, 1, head_size)
    arrays = {name: array * np.float32(2.0**n) for (name, array), n in zip(arrays.items(), (80, -80, -70), strict=True)}
    (actual,) = run(device, arrays, head_count=1)
    expected = assert_attends(device, actual, arrays, 1, 1)
    assert abs(actual - expected).max() < 2e-6 * abs(expected).max()


# Batch, queries, keys, query heads, key and value heads, head size and value head size.
LARGE = {
    "encoder": (2, 300, 530, 2, 2, 64, 64),
    "grouped": (1, 130, 130, 6, 2, 128, 128),
    "one token": (2, 1, 1100, 8, 2, 128, 128),
    "one token, odd groups": (1, 1, 700, 7, 1, 80, 80),
    "a few tokens, many keys": (2, 3, 2305, 10, 5, 24, 40),
    "wide heads": (1, 40, 70, 1, 1, 600, 520),
}


def large_case(rng, name, dtype, is_causal):
    """The function's arguments, the arrays as an encoder would see them, and the addend."""
    batch, queries, keys, heads, kv_heads, *_ = LARGE[name]
    whole, attributes = (
        sequences(rng, *LARGE[name], dtype),
        {"query_head_count": heads, "key_value_head_count": kv_heads},
    )
    if not is_causal:
        return whole, attributes, whole, 0.0
    lengths = np.int32([keys - queries, 3][:batch])
    arrays = {"query": whole["query"], "past_sequence_lengths": lengths}
    for part in "key", "value":
        arrays[f"past_{part}"] = by_head(whole[part], kv_heads)
        arrays[part] = np.stack([whole[part][row, start : start + queries] for row, start in enumerate(lengths)])
    return arrays, attributes, whole, causal(lengths, queries, keys)


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize(
    ("dtype", "is_causal"), [("float32", False), ("float32", True), ("float16", False), ("bfloat16", True), ("d", True)]
)
def test_large_sizes(device_name, device, rng, name, dtype, is_causal):
    if device_name in ("reference", "interpreter") and (dtype, is_causal) != ("float32", True):
        pytest.skip("one type is enough for a slow device")
    arrays, attributes, whole, addend = large_case(rng, name, dtype, is_causal)
    assert_attends(device, run(device, arrays, **attributes)[0], whole, *attributes.values(), addend)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_enough_wide_heads_for_a_gpu_to_take_tall_tiles(cuda, rng, dtype):
    arrays = sequences(rng, 1, 300, 2100, 140, 1, 128, dtype=dtype)
    (actual,) = run(cuda, arrays, query_head_count=140, key_value_head_count=1)
    assert_attends(cuda, actual[..., -256:], arrays | {"query": arrays["query"][..., -256:]}, 2, 1)


@pytest.mark.parametrize("name", ["encoder", "one token, odd groups", "a few tokens, many keys"])
@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_same_bits_at_every_thread_count(rng, name, processor, monkeypatch):
    arrays, attributes, whole, addend = large_case(rng, name, "float32", is_causal=True)
    device = use_processor(processor, monkeypatch)
    first, *others = (run(dml.Device("cpu", threads=threads), arrays, rng, **attributes)[0] for threads in (1, 2, 7))
    assert_attends(device, first, whole, *attributes.values(), addend)
    for other in others:
        assert_same_bits(other, first)


@pytest.mark.parametrize("cache_length", [4096, 1 << 17])
def test_one_token_has_as_many_tasks_as_64_threads_however_long_its_cache(cache_length):
    query, token = (TensorDesc("float32", (1, 1, heads * 128)) for heads in (32, 8))
    cache = {"past_sequence_lengths": TensorDesc("int32", (1,)), "cache_length": cache_length}
    desc, _ = ops.MultiheadAttention1.describe(
        query, token, token, **cache, query_head_count=32, key_value_head_count=8
    )
    assert " 64 threads" in dml.Device("cpu", threads=64).compile(desc).explain()


@pytest.mark.parametrize("filter_value", [-np.inf, float(np.finfo("f").min)])
def test_masks_and_special_values_across_spans_of_keys(rng, filter_value):
    cpu, arrays = dml.Device("cpu"), sequences(rng, 4, 2, 1500, 1, 1, 8)
    mask = np.int32(np.arange(1500) // 300 % 4 == 3)
    bias = 30 * normal(rng, 4, 1, 2, 1500)
    extras = {"mask": mask, "relative_position_bias": bias}
    attributes = {"head_count": 1, "mask_type": "boolean", "mask_filter_value": filter_value}
    (expected,) = run(cpu, arrays | extras, rng, **attributes)
    assert_attends(cpu, expected, arrays, 1, 1, np.where(mask, bias, -np.inf))
    arrays["query"][0, 1, 2] = arrays["key"][1, 1100, 0] = arrays["value"][2, 950, 5] = np.nan
    expected[0, 1] = expected[1] = expected[2, :, 5] = np.nan
    np.testing.assert_array_equal(run(cpu, arrays | extras, rng, **attributes)[0], expected)


def test_scratch_memory_grows_linearly(device):
    def scratch(length):
        x, past = TensorDesc("float32", (1, length, 128)), TensorDesc("float32", (1, 2, length, 64))
        extras = {"bias": TensorDesc("float32", (384,)), "mask": TensorDesc("int32", (1,))}
        extras |= {"relative_position_bias": TensorDesc("float32", (1, 1, length, 2 * length))}
        desc, _ = ops.MultiheadAttention.describe(
            x, x, x, **extras, past_key=past, past_value=past, head_count=2, mask_type="key_sequence_length"
        )
        return int(re.search(r"scratch: (\d+)", device.compile(desc).explain())[1])

    if device.name == "reference":
        pytest.skip("it plans no memory")
    inputs = 5 * 65536 * 128 * 4  # so long that the queries alone fill a GPU, and no partial sums are kept
    assert scratch(65536) < inputs + (2 << 20) * device.threads
    assert scratch(4096) < scratch(65536) <= 16 * scratch(4096)


def test_the_functions(rng):
    arrays = sequences(rng, 2, 3, 3, 4, 2, 8)
    cpu, heads = dml.Device("cpu"), {"query_head_count": 4, "key_value_head_count": 2}
    output, *presents = dml.multihead_attention1(*arrays.values(), **heads)
    assert presents == [None, None]
    assert_attends(cpu, output, arrays, 4, 2)

    caches, lengths = np.zeros((2, 2, 2, 6, 8), "float32"), np.int32([0, 0])
    result = dml.multihead_attention1(
        **arrays, past_sequence_lengths=lengths, **heads, cache_length=6, out=(None, *caches)
    )
    assert_attends(cpu, result.output, arrays, 4, 2, causal(lengths, 3, 3))
    np.testing.assert_array_equal(caches[1, :, :, :3], by_head(arrays["value"], 2))
    allocated = dml.multihead_attention1(**arrays, past_sequence_lengths=lengths, **heads, cache_length=6)
    np.testing.assert_array_equal(allocated[1:], caches)

    stack = normal(rng, 1, 5, 2, 3, 4)
    result = dml.multihead_attention(stacked_query_key_value=stack, head_count=2, scale=0.25, with_present=True)
    arrays = {name: stack[:, :, :, number].reshape(1, 5, 8) for number, name in enumerate(arrays)}
    assert_attends(cpu, result.output, arrays, 2, 2, scale=0.25)
    np.testing.assert_array_equal(result.output_present_key, by_head(arrays["key"], 2))
    assert torch.is_tensor(dml.multihead_attention(stacked_query_key_value=torch.tensor(stack), head_count=2).output)


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"query": None}, "QueryTensor"),
        ({"query_head_count": 0}, "QueryHeadCount"),
        ({"query_head_count": "two"}, "QueryHeadCount"),
        ({"key": np.zeros(3, "f")}, "KeyTensor"),
        ({"past_sequence_lengths": np.int32([0])}, "cache_length"),
        ({"cache_length": 4}, "cache_length"),
        ({"scale": "large"}, "Scale"),
    ],
)
def test_the_functions_refuse_bad_arguments(rng, changes, field):
    arguments = sequences(rng, 1, 3, 3, 2, 1, 4) | {"query_head_count": 2, "key_value_head_count": 1}
    with pytest.raises(dml.ValidationError) as caught:
        dml.multihead_attention1(**arguments | changes)
    assert caught.value.field == field


def floats(*sizes):
    return TensorDesc("float32", sizes)


def integers(*sizes):
    return TensorDesc("int32", sizes)


VALID = ops.MultiheadAttention1(
    QueryTensor=floats(2, 3, 16),
    KeyTensor=floats(2, 3, 8),
    ValueTensor=floats(2, 3, 10),
    OutputTensor=floats(2, 3, 20),
    Scale=1,
    QueryHeadCount=4,
    KeyValueHeadCount=2,
)
CACHE = {
    "PastSequenceLengthsTensor": integers(2),
    "OutputPresentKeyTensor": floats(2, 2, 7, 4),
    "OutputPresentValueTensor": floats(2, 2, 7, 5),
}
UNSTACKED = {"QueryTensor": None, "KeyTensor": None}
REFUSALS = [
    ({"ValueTensor": None}, "ValueTensor"),
    ({"StackedKeyValueTensor": floats(2, 3, 2, 2, 4)}, "StackedKeyValueTensor"),
    (UNSTACKED | {"StackedQueryKeyTensor": floats(2, 3, 4, 2, 4)}, "KeyValueHeadCount"),
    (UNSTACKED | {"StackedQueryKeyTensor": floats(2, 3, 2, 3, 4), "QueryHeadCount": 2}, "StackedQueryKeyTensor"),
    ({"QueryHeadCount": 2**32 - 2}, "QueryHeadCount"),
    ({"KeyValueHeadCount": 3}, "KeyValueHeadCount"),
    ({"KeyValueHeadCount": 0}, "KeyValueHeadCount"),
    ({"QueryTensor": floats(2, 2, 3, 16)}, "QueryTensor"),
    ({"KeyTensor": floats(2, 3, 16)}, "KeyTensor"),
    ({"KeyTensor": TensorDesc("float16", (2, 3, 8))}, "KeyTensor"),
    ({"ValueTensor": floats(2, 4, 10)}, "ValueTensor"),
    ({"BiasTensor": floats(48)}, "BiasTensor"),
    ({"MaskTensor": integers(1, 2)}, "MaskType"),
    ({"MaskType": "boolean"}, "MaskType"),
    ({"MaskTensor": integers(2, 4, 3, 2), "MaskType": "boolean"}, "MaskTensor"),
    ({"MaskTensor": integers(1, 1), "MaskType": "key_sequence_length"}, "MaskTensor"),
    ({"MaskTensor": integers(1, 2), "MaskType": "key_sequence_end_start"}, "MaskTensor"),
    ({"MaskTensor": integers(6), "MaskType": "key_query_sequence_length_start_end"}, "MaskTensor"),
    ({"RelativePositionBiasTensor": floats(2, 2, 3, 3)}, "RelativePositionBiasTensor"),
    ({"PastKeyTensor": floats(2, 2, 5, 4)}, "PastValueTensor"),
    ({"PastKeyTensor": floats(2, 2, 5, 4), "PastValueTensor": floats(2, 2, 6, 5)}, "PastValueTensor"),
    ({"OutputTensor": floats(2, 3, 16)}, "OutputTensor"),
    ({"OutputPresentKeyTensor": floats(2, 2, 4, 4)}, "OutputPresentKeyTensor"),
    (CACHE | {"PastSequenceLengthsTensor": integers(3)}, "PastSequenceLengthsTensor"),
    (CACHE | {"OutputPresentValueTensor": None}, "OutputPresentValueTensor"),
    (CACHE | {"OutputPresentValueTensor": floats(2, 2, 8, 5)}, "OutputPresentValueTensor"),
    (CACHE | {"OutputPresentKeyTensor": floats(2, 2, 2, 4)}, "OutputPresentKeyTensor"),
    (CACHE | {"PastKeyTensor": floats(2, 2, 8, 4), "PastValueTensor": floats(2, 2, 8, 5)}, "OutputPresentKeyTensor"),
    (CACHE | {"KeyTensor": floats(2, 1, 8), "ValueTensor": floats(2, 1, 10)}, "KeyTensor"),
    (CACHE | {"MaskTensor": integers(1, 2), "MaskType": "key_sequence_length"}, "MaskTensor"),
    (CACHE | {"RelativePositionBiasTensor": floats(2, 4, 3, 7)}, "RelativePositionBiasTensor"),
]


@pytest.mark.parametrize(("changes", "field"), REFUSALS)
def test_refusals(changes, field):
    assert not errors(VALID, strict=True) and not errors(dataclasses.replace(VALID, **CACHE), strict=True)
    assert errors(dataclasses.replace(VALID, **changes), strict=False)[0].field == field
