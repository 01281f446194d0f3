"""com.microsoft's attention types and its rotary embedding, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_tensor_value_info

import anydml as dml
from tests.support.onnx_models import agree, assert_close, model, node, peer, session

BATCH, HEADS, GROUPS, SIZE, QUERIES, PAST = 2, 4, 2, 16, 3, 4
HIDDEN, KEYS = HEADS * SIZE, PAST + QUERIES


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def distinct(count, *shape):
    return list(normal(count, *shape))


def ints(values):
    return np.array(values, np.int32)


def fused(type_name, order, feeds, outputs, **attributes):
    """The inputs that are not fed are absent."""
    inputs = " ".join(name if name in feeds else "-" for name in order.split()).rstrip(" -")
    return node(f"com.microsoft.{type_name}", inputs, outputs, **attributes)


MASKS = {
    "none": {},
    "lengths": {"mask": ints([KEYS, 5])},
    "ends and starts": {"mask": ints([KEYS, 6, 2, 1])},
    "keys": {"mask": ints(normal(BATCH, KEYS) > -0.5)},
    "queries and keys": {"mask": ints(normal(BATCH, QUERIES, KEYS) > -0.5)},
    "one column": {"mask": ints([[1], [0]])},
}
ATTENTION = "x w b mask past offsets filled"
PROJECTION = {"w": normal(8, 3 * HIDDEN) / 3, "b": normal(3 * HIDDEN)}
WITH_PAST = {"x": normal(BATCH, QUERIES, 8), "past": normal(2, BATCH, HEADS, PAST, SIZE)}


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past_and_each_form_of_mask(device, mask, unidirectional):
    feeds = WITH_PAST | MASKS[mask]
    attributes = {"num_heads": HEADS, "unidirectional": unidirectional, "mask_filter_value": -3.0}
    attention = fused("Attention", ATTENTION, feeds | PROJECTION, "y present", **attributes)
    agree(device, attention, feeds, "y present", PROJECTION)


def test_attention_with_a_bias_and_values_of_another_size(device):
    feeds = {"x": normal(BATCH, QUERIES, 8), "offsets": normal(1, 2, QUERIES, QUERIES)}
    weights = {"w": normal(8, 40), "b": normal(40)}
    attention = node(
        "com.microsoft.Attention", "x w b - - offsets", num_heads=2, qkv_hidden_sizes=[16, 16, 8], scale=0.1
    )
    agree(device, attention, feeds, weights=weights)


def run_attention(runner, feeds, weights=PROJECTION, **attributes):
    attention = fused("Attention", ATTENTION, feeds | weights, "y present", num_heads=HEADS, **attributes)
    return runner(model([attention], feeds, "y present", weights)).run(None, feeds)


def test_a_mask_for_the_longest_sequence_gives_the_rows_of_the_queries(device):
    mask = ints(normal(BATCH, 1, 9, 9) > -0.5)
    expected = run_attention(peer, WITH_PAST | {"mask": mask[:, 0, PAST:KEYS, :KEYS]})
    assert_close(run_attention(lambda proto: session(device, proto), WITH_PAST | {"mask": mask}), expected)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention_in_a_shared_buffer_reads_only_what_is_filled(device, unidirectional):
    def in_buffer(cache):
        return np.pad(cache, [(0, 0)] * 3 + [(0, 9 - cache.shape[3]), (0, 0)], constant_values=np.nan)

    y, present = run_attention(peer, WITH_PAST, unidirectional=unidirectional)
    feeds = WITH_PAST | {"past": in_buffer(WITH_PAST["past"]), "filled": ints([PAST])}
    attributes = {"past_present_share_buffer": 1, "unidirectional": unidirectional}
    assert_close(run_attention(lambda proto: session(device, proto), feeds, **attributes), [y, in_buffer(present)])


def test_a_row_of_padding_stays_finite_in_float16(device):
    feeds = {name: array.astype(np.float16) for name, array in (WITH_PAST | PROJECTION).items()}
    lowest = float(np.finfo(np.float32).min)
    y, _ = run_attention(lambda p: session(device, p), feeds | {"mask": ints([5, 0])}, {}, mask_filter_value=lowest)
    wide = {name: array.astype(np.float32) for name, array in feeds.items()}
    assert np.isfinite(y).all()
    assert_close(y[0], run_attention(peer, wide | {"mask": ints([5, 0])}, {})[0][0].astype(np.float16), 3e-3)


@pytest.mark.parametrize("columns", [(), (3 * HIDDEN,)])
def test_quantized_attention(device, columns):
    rng = np.random.default_rng(0)
    feeds = WITH_PAST | MASKS["lengths"] | {"x": rng.integers(0, 256, (BATCH, QUERIES, 8), np.uint8)}
    feeds |= {"xs": np.float32(0.01), "xz": np.uint8(120)}
    weights = {"w": rng.integers(-60, 60, (8, 3 * HIDDEN), np.int8), "b": PROJECTION["b"]}
    weights |= {"ws": np.float32(rng.uniform(0.01, 0.02, columns)), "wz": rng.integers(-3, 3, columns, np.int8)}
    inputs = "x w b xs ws mask xz wz past"
    attention = node("com.microsoft.QAttention", inputs, "y present", num_heads=HEADS, unidirectional=1)
    agree(device, attention, feeds, "y present", weights)


MULTIHEAD = "q k v b mask offsets past_key past_value"
Q, K, V = distinct(3, BATCH, QUERIES, HIDDEN)
SEPARATE = {"q": Q, "k": K, "v": V, "b": normal(3 * HIDDEN)}
CACHES = dict(zip(["past_key", "past_value"], WITH_PAST["past"], strict=True))


@pytest.mark.parametrize(
    ("feeds", "outputs", "attributes"),
    [
        (SEPARATE | CACHES, "y keys values", {"unidirectional": 1}),
        (SEPARATE | CACHES | MASKS["keys"] | {"offsets": normal(2, 1, QUERIES, KEYS)}, "y keys values scores", {}),
        (SEPARATE | {"mask": ints([3, 2, 0, 3, 6, 0, 3, 6])}, "y", {}),
        ({"q": Q, "k": normal(BATCH, 5, HIDDEN), "v": normal(BATCH, 5, 8), "mask": ints([5, 2])}, "y", {}),
        (SEPARATE | dict(zip("kv", WITH_PAST["past"], strict=True)), "y", {}),
    ],
    ids=["causal", "scores", "offsets after the lengths", "cross", "keys by head"],
)
def test_multihead_attention(device, feeds, outputs, attributes):
    attention = fused("MultiHeadAttention", MULTIHEAD, feeds, outputs, num_heads=HEADS, **attributes)
    agree(device, attention, feeds, [make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs.split()])


@pytest.mark.parametrize("stacked", ["qkv", "kv"])
def test_stacked_inputs_give_what_separate_ones_do(device, stacked):
    def run(runner, feeds):
        attention = fused("MultiHeadAttention", MULTIHEAD, feeds, "y", num_heads=HEADS)
        return runner(model([attention], feeds)).run(None, feeds)

    stack = np.stack([SEPARATE[name].reshape(BATCH, QUERIES, HEADS, SIZE) for name in stacked], 3)
    feeds = {"q": Q, "b": SEPARATE["b"]} | {stacked[0]: stack}
    assert_close(run(lambda proto: session(device, proto), feeds), run(peer, SEPARATE))


GROUPED = "q k v past_key past_value last total cos sin positions offsets sink k_scale v_scale q_norm k_norm counts"
ANGLES = np.arange(20, dtype=np.float32)[:, None] * normal(SIZE // 2)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}


def grouped_feeds(queries, filled, capacity):
    batch = len(filled)
    feeds = {"q": normal(batch, queries, HIDDEN), "last": ints(filled) - 1, "total": ints(max(filled))}
    feeds |= zip("kv", distinct(2, batch, queries, GROUPS * SIZE), strict=True)
    caches = normal(2, batch, GROUPS, capacity, SIZE)
    for row, length in enumerate(filled):
        caches[:, row, :, max(length - queries, 0) :] = 0
    return feeds | dict(zip(CACHES, caches, strict=True))


def grouped(feeds, outputs="y keys values", **attributes):
    return fused("GroupQueryAttention", GROUPED, feeds, outputs, num_heads=HEADS, kv_num_heads=GROUPS, **attributes)


STEPS = {"prompt": (5, [5, 5], 0), "token": (1, [7, 4], 6), "chunk in a buffer": (3, [7], 12)}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("more", "attributes"),
    [
        (TABLES, {"do_rotary": 1}),
        (TABLES, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3, "scale": 0.3}),
        ({"sink": normal(HEADS)}, {"softcap": 1.5}),
    ],
    ids=["rotary", "window", "softcap and sink"],
)
def test_group_query_attention(device, step, more, attributes):
    feeds = grouped_feeds(*STEPS[step]) | more
    agree(device, grouped(feeds, **attributes), feeds, "y keys values")


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "attributes", [{"smooth_softmax": 1, "qk_output": 2}, {"qk_output": 1}, {"causal": 0}], ids=str
)
def test_group_query_attention_with_a_bias_and_positions(step, attributes):
    queries, filled, _ = STEPS[step]
    feeds = grouped_feeds(*STEPS[step]) | TABLES | {"offsets": normal(1, HEADS, queries, max(filled))}
    feeds["positions"] = np.random.default_rng(0).integers(0, 15, (len(filled), queries))
    outputs = "y keys values scores" if "qk_output" in attributes else "y keys values"
    agree(dml.Device("reference"), grouped(feeds, outputs, do_rotary=1, **attributes), feeds, outputs)


def test_a_chunk_that_is_padded_to_a_fixed_length(device):
    feeds = grouped_feeds(3, [7, 5], 12) | TABLES | {"counts": ints([3, 1])}
    proto = model([grouped(feeds, do_rotary=1)], feeds, "y keys values")
    actual, expected = session(device, proto).run(None, feeds), peer(proto).run(None, feeds)
    for y, keys, values in actual, expected:
        y[1, 1:] = keys[1, :, 5:] = values[1, :, 5:] = 0  # These are unspecified.
    assert_close(actual, expected)


def test_queries_and_keys_are_normalised_before_they_are_rotated(device):
    feeds, scales = grouped_feeds(*STEPS["token"]) | TABLES, dict(zip("qk", distinct(2, SIZE), strict=True))
    normalised = dict(feeds)
    for name, scale in scales.items():
        x = feeds[name].reshape(-1, SIZE)
        normalised[name] = (x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5) * scale).reshape(feeds[name].shape)
    expected = peer(model([grouped(feeds, do_rotary=1)], feeds, "y keys values")).run(None, normalised)
    feeds |= {f"{name}_norm": scale for name, scale in scales.items()}
    proto = model([grouped(feeds, do_rotary=1, qk_norm_epsilon=0.5)], feeds, "y keys values")
    assert_close(session(device, proto).run(None, feeds), expected)


def test_packed_inputs_without_a_past_and_a_padded_prompt(device):
    feeds = {"q": normal(2, 5, HIDDEN + 2 * GROUPS * SIZE), "last": ints([4, 2]), "total": ints(5)} | TABLES
    proto = model([grouped(feeds, do_rotary=1)], feeds, "y keys values")
    actual, expected = session(device, proto).run(None, feeds), peer(proto).run(None, feeds)
    for y, _, _ in actual, expected:
        y[1, 3:] = 0  # The rows of padding are unspecified.
    assert_close(actual, expected)


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 3}], ids=str)
def test_a_buffer_that_is_bound_as_past_and_present_needs_no_new_plan(device, attributes):
    feeds = grouped_feeds(1, [1], 8) | TABLES
    proto = model([grouped(feeds, do_rotary=1, **attributes)], feeds, "y keys values")
    ours, theirs, executables = session(device, proto), peer(proto), []
    ours._runner.observer = lambda executable, arrays: executables.append(executable)
    binding = ours.io_binding()
    for past, present in zip(CACHES, ["keys", "values"], strict=True):
        buffer = dml.onnx.OrtValue.ortvalue_from_numpy(np.full_like(feeds[past], np.nan))
        binding.bind_ortvalue_input(past, buffer)
        binding.bind_ortvalue_output(present, buffer)
    binding.bind_output("y")
    for length in range(1, 9):
        feeds |= {name: np.roll(feeds[name], 1) for name in "qkv"} | {"last": ints([length - 1]), "total": ints(length)}
        for name in feeds.keys() - CACHES.keys():
            binding.bind_cpu_input(name, feeds[name])
        ours.run_with_iobinding(binding)
        y, feeds["past_key"], feeds["past_value"] = theirs.run(None, feeds)
        assert_close(binding.copy_outputs_to_cpu()[2], y)
    assert len(set(map(id, executables))) == len(executables) // 8


@pytest.mark.parametrize(
    ("shape", "positions", "attributes"),
    [
        ((BATCH, QUERIES, HIDDEN), [4], {}),
        ((BATCH, QUERIES, HIDDEN), [[0, 5, 2], [9, 1, 1]], {"interleaved": 1}),
        ((BATCH, QUERIES, 48), [[0, 5, 2], [9, 1, 1]], {"num_heads": 2, "rotary_embedding_dim": SIZE}),
        ((BATCH, HEADS, QUERIES, SIZE), [4], {}),
    ],
)
def test_rotary_embedding(device, shape, positions, attributes):
    rotary = node("com.microsoft.RotaryEmbedding", "x positions cos sin", **attributes)
    agree(device, rotary, {"x": normal(*shape), "positions": positions}, weights=TABLES)


@pytest.mark.parametrize(
    ("more", "attributes", "cause"),
    [
        ({}, {"sliding_window_cache": 1}, "sliding_window_cache"),
        ({}, {"k_quant_type": "PER_TENSOR"}, "quantised"),
        ({}, {"do_rotary": 1}, "cos_cache"),
        ({"last": ints([7, 2])}, {}, "seqlens_k"),
        ({"last": ints([8, 2]), "total": ints(9)}, {}, "past keys"),
        ({name: table[:6] for name, table in TABLES.items()}, {"do_rotary": 1}, "position in cos_cache"),
        ({"last": ints([1, 2, 3])}, {}, "seqlens_k"),
        ({"past_value": normal(2, GROUPS, 5, SIZE)}, {}, "past_key and past_value"),
    ],
)
def test_a_refusal_names_its_cause(more, attributes, cause):
    feeds = grouped_feeds(*STEPS["token"]) | more
    with pytest.raises(dml.ValidationError, match=cause):
        session(dml.Device("cpu"), model([grouped(feeds, **attributes)], feeds, "y keys values")).run(None, feeds)


def test_the_domain_needs_no_import(device):
    feeds = {"x": normal(BATCH, QUERIES, 8)}
    proto = model([node("com.microsoft.Attention", "x w b", num_heads=HEADS)], feeds, weights=PROJECTION)
    del proto.opset_import[1:]
    assert_close(session(device, proto).run(None, feeds), peer(proto).run(None, feeds))
