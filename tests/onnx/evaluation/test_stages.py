"""Where the data decides a shape or a branch, the graph is cut, run and continued."""

import pickle

import numpy as np
import pytest

import anydml.onnx
from anydml import ValidationError
from anydml.onnx.evaluation import registry
from anydml.onnx.evaluation.tensor import constant
from anydml.onnx.execution import runner
from anydml.runtime import plan_cache
from tests.support.onnx_models import assert_close, model, node, peer, session
from tests.support.onnx_text import agree_on, feeds_of, parse, stage_count

TWO_CUTS = """
g (float[6] x, int64[2] shape) => (float[N] y, float[A, B] z) <float zero = {0}> {
    doubled = Add (x, x)
    z = Reshape (doubled, shape)
    is_positive = Greater (z, zero)
    positions = NonZero (is_positive)
    rows = Transpose (positions)
    y = GatherND (z, rows)
}
"""
MIXED = [1, -2, 3, -4, 5, -6]


def test_several_cuts_follow_decisions_that_vary_and_recur(device):
    calls = [(MIXED, [2, 3]), (MIXED, [3, 2]), ([-1] * 6, [2, 3]), (MIXED, [2, 3])]
    ours = agree_on(device, TWO_CUTS, *calls)
    before, proto = stage_count(ours), parse(TWO_CUTS)
    feeds = feeds_of(proto, (MIXED[::-1], [3, 2]))
    assert_close(ours.run(None, feeds), peer(proto).run(None, feeds))
    assert stage_count(ours) == before  # other data with the same count


def test_one_node_may_need_several_decisions(device):
    text = "g (float a, float b, float step) => (float[N] y) { y = Range (a, b, step) }"
    agree_on(device, text, (0, 3, 1), (0, 3, 2), (0, 4, 1), (3, 0, 1), (0, 3, 1))


def test_a_decision_is_known_to_the_nodes_that_follow(device):
    text = """g (float[6] x, int64[2] shape) => (float[A, B] z) {
        y = Reshape (x, shape)
        negated = Neg (x)
        other = Reshape (negated, shape)
        z = Mul (y, other)
    }"""
    assert stage_count(agree_on(device, text, (MIXED, [2, 3]))) == 2


def test_a_node_gets_its_own_decision_though_a_cut_hides_what_was_known(device, monkeypatch):
    def second_minus_first(pair):
        first = pair[0].item()  # a constant, until the cut hides the join
        return constant(pair[1].item() - first, np.int64)

    monkeypatch.setitem(registry.CONVERTERS, "Abs", [registry.Converter(second_minus_first, 1)])
    nodes = [node("Concat", "known x", "pair", axis=0), node("Abs", "pair")]
    feeds = {"x": np.int64([10])}
    assert session(device, model(nodes, feeds, weights={"known": np.int64([3])})).run(None, feeds)[0] == 7


def test_a_computed_constant_beside_a_decision(device):
    text = """g (float limit) => (float[N] y) <float zero = {0}> {
        one = Exp (zero)
        doubled = Add (limit, limit)
        y = Range (one, doubled, one)
    }"""
    agree_on(device, text, [2], [3])


@pytest.mark.parametrize(
    "body",
    ["end = Add (at, two)  y = Slice (x, at, end)", "end = Add (at, two)  i = Range (at, end, one)  y = Gather (x, i)"],
)
def test_a_position_that_changes_at_each_call_compiles_nothing_new(device, body):
    rank = "[1]" if "Slice" in body else ""
    text = f"g (float[6] x, int64{rank} at) => (float[N] y) <int64 one = {{1}}, int64 two = {{2}}> {{ {body} }}"
    calls = [(MIXED, [at] if rank else at) for at in (0, 1, 4, -5)]
    assert stage_count(agree_on(device, text, *calls)) == 2


def test_sequences_cross_cuts(device):
    text = """g (float[6] x, int64[2] sizes, int64 at) => (seq(float[N]) rest, float[M] y) <float[1] c = {7}> {
        parts = SplitToSequence (x, sizes)
        more = SequenceInsert (parts, c)
        y = SequenceAt (more, at)
        rest = SequenceErase (more, at)
    }"""
    agree_on(device, text, (MIXED, [2, 4], 0), (MIXED, [2, 4], -1), (MIXED, [0, 6], 1))


def test_outputs_that_are_inputs_constants_or_repeated_are_arrays_of_their_own(device):
    text = """g (float[6] x) => (float[6] x, float[2] c, float[6] a, float[6] b, float[6] a) <float[2] c = {1, 2}> {
        a = Neg (x)
        b = Neg (x)
    }"""
    ours, x = session(device, parse(text)), np.float32(MIXED)
    for _ in range(2):
        outputs = ours.run(None, {"x": x})
        assert_close(outputs, [np.float32(MIXED), np.float32([1, 2]), -x, -x, -x])
        assert not any(np.shares_memory(a, b) for n, a in enumerate(outputs) for b in [x, *outputs[:n]])
        for output in outputs:
            output[:] = 99


def test_merging_keeps_nodes_apart_that_differ_in_the_sign_of_zero(device):
    text = """g (float[6] x) => (float[6] a, float[6] b) <float plus = {0.0}, float minus = {-0.0}> {
        a = Div (x, plus)
        b = Div (x, minus)
    }"""
    agree_on(device, text, [MIXED])


def test_nodes_may_come_in_any_order(device):
    proto = parse(TWO_CUTS)
    proto.graph.node.reverse()
    agree_on(device, proto, (MIXED, [2, 3]))


def test_a_feed_overrides_an_initializer(device):
    text = "g (float[6] x, int64[2] shape) => (float[A, B] y) <int64[2] shape = {2, 3}> { y = Reshape (x, shape) }"
    agree_on(device, text, [MIXED], (MIXED, [6, 1]), [MIXED])


def test_the_stages_of_a_run_outlive_their_eviction(device, monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 0)
    ours = agree_on(device, TWO_CUTS, (MIXED, [2, 3]), (MIXED, [3, 2]), (MIXED, [2, 3]))
    feeds = feeds_of(parse(TWO_CUTS), (MIXED, [2, 3]))
    monkeypatch.setattr(runner, "build_stage", lambda *arguments: pytest.fail("A stage was compiled again."))
    assert ours.run(None, feeds)[0].tolist() == [2, 6, 10]


def test_a_refused_decision_leaves_the_session_usable(device):
    ours, proto = agree_on(device, TWO_CUTS), parse(TWO_CUTS)
    with pytest.raises(ValidationError, match=r"Reshape \(opset 21\).*\(4, 4\)"):
        ours.run(None, feeds_of(proto, (MIXED, [4, 4])))
    assert ours.run(None, feeds_of(proto, (MIXED, [2, 3])))[0].tolist() == [2, 6, 10]


RESHAPING = """g (float[N] x, int64[2] shape, bool negates) => (float[A, B] y) {
    matrix = Reshape (x, shape)
    y = If (negates) <then_branch = a () => (r) { r = Neg (matrix) }, else_branch = b () => (r) { r = Abs (matrix) }>
}"""


def test_load_takes_shapes_and_values_and_its_graph_pickles(device):
    loaded = anydml.onnx.load(parse(RESHAPING), shapes={"x": (6,)}, values={"shape": [3, 2], "negates": True})
    graph, outputs = pickle.loads(pickle.dumps(loaded))
    result = device.compile(graph, outputs=outputs)(x=np.float32(MIXED))["y"]
    assert_close(np.asarray(result), -np.float32(MIXED).reshape(3, 2))


def test_load_names_what_it_lacks():
    with pytest.raises(ValidationError, match=r'(?s)"x".*`shapes`'):
        anydml.onnx.load(parse(RESHAPING))
    with pytest.raises(ValidationError, match=r"(?s)If \(opset 21\).*`values`"):
        anydml.onnx.load(parse(RESHAPING), shapes={"x": (6,)}, values={"shape": [3, 2]})
