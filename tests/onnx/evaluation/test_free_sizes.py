"""A model with free sizes is planned once, and that record is replayed for other sizes."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anydml as dml
import anydml.onnx
from anydml import ValidationError
from anydml.onnx.execution import planner
from anydml.runtime import plan_cache
from tests.support.onnx_models import assert_close, explanation, peer, session
from tests.support.onnx_text import parse, record_count
from tests.support.replaying import checking_replays

HEADS = """g (float[B, L, 8] x) => (float[B, 2, L, 4] y)
<int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {2, -1}> {
    shape = Shape (x)
    outer = Slice (shape, zero, two)
    wanted = Concat <axis = 0> (outer, heads)
    split = Reshape (x, wanted)
    y = Transpose <perm = [0, 2, 1, 3]> (split)
}"""
EXPANDED = """g (float[B, L, 8] x) => (float[B, L, 8] y)
<float[1, 1, 1] c = {3}, int64[1] three = {3}, int64 minus = {-1}, int64[1] last = {-1}> {
    outer = Shape <end = 2> (x)
    given = Concat <axis = 0> (outer, last)
    ones = ConstantOfShape <value = int64[1] {1}> (three)
    marks = Mul (ones, minus)
    is_kept = Equal (given, marks)
    wanted = Where (is_kept, ones, given)
    wide = Expand (c, wanted)
    y = Add (x, wide)
}"""
TABLE = f"""g (float[B, L, 8] x) => (float[B, L, 8] y) <float[20, 1] table = {set(range(20))}, int64[1] zero = {{0}}> {{
    length = Shape <start = 1, end = 2> (x)
    rows = Slice (table, zero, length)
    y = Add (x, rows)
}}"""
POSITIONS = f"""g (float[B, L, 8] x) => (float[B, L, 8] y) <float[20, 1] table = {set(range(20))}, int64 one = {{1}}> {{
    shape = Shape (x)
    length = Gather (shape, one)
    end = Add (length, one)
    positions = Range (one, end, one)
    rows = Gather (table, positions)
    y = Add (x, rows)
}}"""
CAUSAL_ATTENTION = """g (float[B, L, 8] x) => (float[B, L, 8] y) <int64 one = {1}, float scale = {0.25}> {
    length = Shape <start = 1, end = 2> (x)
    square = Concat <axis = 0> (length, length)
    hidden = ConstantOfShape <value = float[1] {-1e9}> (square)
    mask = Trilu (hidden, one)
    keys = Transpose <perm = [0, 2, 1]> (x)
    products = MatMul (x, keys)
    scaled = Mul (products, scale)
    scores = Add (scaled, mask)
    weights = Softmax (scores)
    y = MatMul (weights, x)
}"""
SIZE_AS_DATA = """g (float[B, L, 8] x) => (float[B, L, 8] y, int64[3] shape, int64[1] product) {
    count = Size (x)
    real = Cast <to = 1> (count)
    root = Sqrt (real)
    y = Div (x, root)
    shape = Shape (x)
    product = ReduceProd (shape)
}"""
RESIZED_BY_SCALES = """g (float[B, L, 8] x) => (float[B, M, 8] y) <float[3] scales = {1, 2, 1}> {
    y = Resize <mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (x, , scales)
}"""
RESIZED_BY_FLOATS = """g (float[B, L, 8] x) => (float[B, M, 8] y) <float[3] scales = {1, 1.7, 1}> {
    shape = Shape (x)
    real = Cast <to = 1> (shape)
    scaled = Mul (real, scales)
    whole = Floor (scaled)
    sizes = Cast <to = 7> (whole)
    y = Resize <mode = "linear"> (x, , , sizes)
}"""
PADDED_TO_A_MULTIPLE = """g (float[B, L, 8] x) => (float[B, M, 8] y)
<int64[1] block = {32}, int64[4] before = {0, 0, 0, 0}, int64[1] after = {0}> {
    length = Shape <start = 1, end = 2> (x)
    negated = Neg (length)
    amount = Mod (negated, block)
    pads = Concat <axis = 0> (before, amount, after)
    y = Pad (x, pads)
}"""
LAST_ROW = """g (float[B, L, 8] x) => (float[B, 8] y) <int64 one = {1}> {
    shape = Shape (x)
    length = Gather (shape, one)
    last = Sub (length, one)
    y = Gather <axis = 1> (x, last)
}"""
POSITIVES = """g (float[B, L, 8] x) => (float[N] y, int64[3] shape) <float zero = {0}> {
    known = Shape (x)
    zeros = ConstantOfShape (known)
    is_positive = Greater (x, zero)
    positions = NonZero (is_positive)
    rows = Transpose (positions)
    same = Add (x, zeros)
    y = GatherND (same, rows)
    shape = Identity (known)
}"""
LOOP = """g (float[B, L, 8] x) => (float[B, 8] y, float[N, B, 8] all)
<int64 one = {1}, int64 more = {100}, int64[1] width = {8}> {
    shape = Shape (x)
    length = Gather (shape, one)
    count = Add (length, more)
    batch = Shape <end = 1> (x)
    sizes = Concat <axis = 0> (batch, width)
    zeros = ConstantOfShape (sizes)
    y, all = Loop (count, , zeros) <body = b (int64 i, bool c, float[B, 8] sum) =>
    (bool d, float[B, 8] next, float[B, 8] row) {
        d = Identity (c)
        at = Mod (i, length)
        row = Gather <axis = 1> (x, at)
        next = Add (sum, row)
    }>
}"""
ONE_GRAPH = {
    "heads": HEADS,
    "expanded": EXPANDED,
    "table": TABLE,
    "positions": POSITIONS,
    "causal attention": CAUSAL_ATTENTION,
    "size as data": SIZE_AS_DATA,
    "resized by scales": RESIZED_BY_SCALES,
    "resized by floats": RESIZED_BY_FLOATS,
    "padded": PADDED_TO_A_MULTIPLE,
    "last row": LAST_ROW,
}
MODELS = ONE_GRAPH | {"positives": POSITIVES, "loop": LOOP}
STAGES = {"positives": 2, "loop": 3}


def feeds_at(batch, length):
    return {"x": np.random.default_rng([batch, length]).standard_normal((batch, length, 8), np.float32)}


def bits(arrays):
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


@pytest.fixture(scope="module")
def cpu():
    return dml.Device("cpu", threads=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_any_shape_gives_what_a_new_session_and_onnx_runtime_give(device, name):
    proto = parse(MODELS[name])
    ours, theirs = session(device, proto), peer(proto)
    for shape in (3, 9), (2, 2), (3, 1), (3, 17), (1, 1), (1, 8):
        with checking_replays():
            actual = ours.run(None, feeds := feeds_at(*shape))
        assert_close(actual, theirs.run(None, feeds))
        assert bits(actual) == bits(session(device, proto).run(None, feeds))


@pytest.mark.parametrize("name", MODELS)
def test_one_record_of_each_stage_serves_many_shapes(cpu, name):
    ours = session(cpu, parse(MODELS[name]))
    for shape in (10, 9), (10, 11), (12, 12), (9, 17), (16, 13):
        ours.run(None, feeds_at(*shape))
    assert record_count(ours) == STAGES.get(name, 1)


@pytest.mark.parametrize("name", ONE_GRAPH)
def test_a_session_gives_the_bits_of_a_graph_of_fixed_shape(cpu, name):
    proto = parse(MODELS[name])
    ours = session(cpu, proto)
    for shape in (3, 7), (3, 11):
        graph, outputs = anydml.onnx.load(proto, shapes={"x": (*shape, 8)})
        op = cpu.compile(graph, outputs=outputs)
        feeds = feeds_at(*shape)
        assert bits(ours.run(None, feeds)) == bits(op(feeds).values())


def test_a_pattern_is_recognized_with_free_sizes(cpu):
    assert "FusedAttention" in explanation(session(cpu, parse(CAUSAL_ATTENTION)), feeds_at(3, 7))


@pytest.mark.parametrize("name", ["expanded", "table", "positions", "size as data", "padded", "positives"])
def test_empty_inputs_may_come_among_others(device, name):
    proto = parse(MODELS[name])
    ours, theirs = session(device, proto), peer(proto)
    for shape in (3, 7), (0, 7), (3, 0), (0, 9), (5, 0), (0, 0), (3, 9):
        assert_close(ours.run(None, feeds_at(*shape)), theirs.run(None, feeds_at(*shape)))


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [("table", (3, 21), "broadcast"), ("positions", (3, 20), "from -20 to 19"), ("last row", (3, 0), "An index")],
)
def test_a_bad_shape_after_good_ones_is_refused_as_in_a_new_session(device, name, shape, cause):
    proto = parse(MODELS[name])
    ours = session(device, proto)
    ours.run(None, feeds_at(3, 7))
    messages = []
    for refusing in ours, session(device, proto):
        with pytest.raises(ValidationError, match=cause) as caught:
            refusing.run(None, feeds_at(*shape))
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert_close(ours.run(None, feeds_at(3, 9)), peer(proto).run(None, feeds_at(3, 9)))


def test_a_refusal_of_the_data_names_the_sizes_of_its_own_run(device):
    ours = session(device, parse("g (float[L] x, int64 i) => (float y) { y = Gather (x, i) }"))
    for length in 10, 15:
        with pytest.raises(ValidationError, match=f"from {-length} to {length - 1}"):
            ours.run(None, {"x": np.ones(length, np.float32), "i": np.array(length)})
    assert record_count(ours) == 1


def test_sizes_with_one_name_may_differ(device):
    ours = session(device, parse("g (float[N] a, float[N] b) => (float[M] y) { y = Concat <axis = 0> (a, b) }"))
    for sizes in (3, 3), (3, 5), (4, 4), (6, 2):
        a, b = (np.arange(size, dtype=np.float32) for size in sizes)
        np.testing.assert_array_equal(ours.run(None, {"a": a, "b": b})[0], np.concatenate([a, b]))


def test_shape_arithmetic_rounds_and_wraps_as_its_types_do(device):
    text = """g (float[L] x) => (int8 wrapped, float16 rounded, int64 quotient) <int64 k = {1001}, int64 d = {-7}> {
        size = Size (x)
        large = Mul (size, k)
        wrapped = Cast <to = 3> (large)
        rounded = Cast <to = 10> (large)
        quotient = Div (large, d)
    }"""
    ours = session(device, parse(text))
    for size in 3, 7, 30:
        large = np.array(size * 1001)
        expected = [large.astype(np.int8), large.astype(np.float16), np.array(-(large // 7))]
        assert bits(ours.run(None, {"x": np.ones(size, np.float32)})) == bits(expected)
    assert record_count(ours) == 1


def test_a_branch_on_a_size_is_taken_anew(device):
    text = """g (float[L] x) => (float[L] y) <int64 limit = {5}> {
        size = Size (x)
        is_long = Greater (size, limit)
        y = If (is_long) <then_branch = t () => (float[L] a) { a = Neg (x) },
                          else_branch = e () => (float[L] b) { b = Identity (x) }>
    }"""
    ours = session(device, parse(text))
    for size in 5, 6, 3, 9:
        assert ours.run(None, {"x": np.ones(size, np.float32)})[0].tolist() == [-1 if size > 5 else 1] * size
    assert record_count(ours) == 2


def test_a_model_of_fixed_shapes_is_not_recorded(cpu):
    ours = session(cpu, parse(HEADS.replace("float[B, L, 8]", "float[3, 7, 8]")))
    ours.run(None, feeds_at(3, 7))
    assert record_count(ours) == 0


def test_threads_may_bring_new_shapes_at_once(cpu):
    proto = parse(POSITIVES)
    ours, theirs = session(cpu, proto), peer(proto)
    calls = [feeds_at(3, length) for length in range(9, 21)] * 2
    with ThreadPoolExecutor(4) as pool:
        for feeds, actual in zip(calls, pool.map(lambda feeds: ours.run(None, feeds), calls), strict=True):
            assert_close(actual, theirs.run(None, feeds))


def test_results_do_not_depend_on_what_the_cache_kept(cpu, monkeypatch):
    proto = parse(LOOP)
    expected = [bits(session(cpu, proto).run(None, feeds_at(3, length))) for length in (5, 7, 5)]
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 0)
    ours = session(cpu, proto)
    assert [bits(ours.run(None, feeds_at(3, length))) for length in (5, 7, 5)] == expected


def test_a_family_that_outgrows_the_budget_starts_again(cpu, monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 0)
    monkeypatch.setattr(planner, "RECORDS_ALWAYS_KEPT", 2)
    proto = parse(RESIZED_BY_FLOATS.replace("linear", "cubic"))
    ours = session(cpu, proto)
    counts = []
    for length in range(9, 14):
        assert bits(ours.run(None, feeds := feeds_at(1, length))) == bits(session(cpu, proto).run(None, feeds))
        counts.append(record_count(ours))
    assert max(counts) == 2


def test_records_go_with_their_session(cpu):
    ours = session(cpu, parse(TABLE))
    ours.run(None, feeds_at(3, 7))
    families = weakref.ref(ours._runner.families)
    del ours
    gc.collect()
    assert families() is None
