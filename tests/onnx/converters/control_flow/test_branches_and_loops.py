"""Branches, loops, scans and a model's own functions."""

import numpy as np
import pytest

import anydml.onnx
from anydml import ValidationError
from anydml.onnx.converters.control_flow import iteration
from anydml.onnx.model import limits
from tests.support.onnx_models import assert_close, session
from tests.support.onnx_text import agree_on, feeds_of, parse, stage_count

X = [1, -2, 3]


@pytest.fixture(params=["unrolled", "driven"])
def either_way(request, monkeypatch):
    if request.param == "driven":
        monkeypatch.setattr(iteration, "UNROLLED_NODES", -1)


def test_a_branch_may_hold_cuts_and_branches(device):
    text = """g (float[3] x, bool outer, bool inner) => (float[N] y) <float zero = {0}> {
        chosen = If (outer) <
            then_branch = a () => (float[N] r) {
                mask = Greater (x, zero)
                kept = Compress (x, mask)
                r = If (inner) <
                    then_branch = c () => (float[N] s) { s = Neg (kept) },
                    else_branch = d () => (float[N] s) { s = Concat <axis = 0> (kept, x) }>
            },
            else_branch = b () => (float[N] r) { r = Identity (x) }>
        y = Add (chosen, chosen)
    }"""
    agree_on(device, text, (X, True, True), (X, True, False), (X, False, True), ([-1] * 3, True, True), (X, True, True))


def test_a_branch_that_is_not_taken_is_not_converted(device):
    text = """g (float[3] x, bool fails) => (float[N] y) <int64[1] wrong = {5}> {
        y = If (fails) <then_branch = a () => (r) { r = Reshape (x, wrong) }, else_branch = b () => (r) { r = Neg (x) }>
    }"""
    proto = parse(text)
    ours = session(device, proto)
    assert ours.run(None, feeds_of(proto, (X, False)))[0].tolist() == [-1, 2, -3]
    with pytest.raises(ValidationError, match=r"If \(opset 21\).*Reshape \(opset 21\)"):
        ours.run(None, feeds_of(proto, (X, True)))


COUNTED = """g (float[3] x) => (float[3] y, float[N, 3] all) <int64 n = {%d}> {
    y, all = Loop (n, "", x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w, float[3] item) {
        d = Identity (c)
        number = Cast <to = 1> (i)
        scaled = Mul (x, number)
        w = Add (v, scaled)
        item = Neg (w)
    }>
}"""


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_counted_loop(device, either_way, count):
    agree_on(device, COUNTED % count, [X])


def test_a_long_loop_compiles_its_body_once(device):
    assert stage_count(agree_on(device, COUNTED % 500, [X])) == 3


def test_load_unrolls_a_loop_of_any_length(device, either_way):
    graph, outputs = anydml.onnx.load(parse(COUNTED % 3))
    assert device.compile(graph, outputs=outputs)(x=np.float32(X))["y"].tolist() == [4, -8, 12]


@pytest.mark.parametrize("ends", ['"", starts', "most, starts", 'most, ""', '"", ""'])
def test_the_data_ends_a_loop_even_if_the_node_has_no_condition(device, ends):
    text = f"""g (float x, bool starts, int64 most) => (float y, float[N] all) <float bound = {{20}}> {{
        y, all = Loop ({ends}, x) <body = b (int64 i, bool c, float v) => (bool d, float w, float item) {{
            w = Add (v, v)
            d = Less (w, bound)
            item = Identity (v)
        }}>
    }}"""
    agree_on(device, text, (1, True, 9), (1, True, 2), (30, True, 9), (1, False, 9), (1, True, 0), (1, True, -1))


def test_a_loop_that_cannot_end_is_refused(device):
    with pytest.raises(ValidationError, match="neither a count nor a condition"):
        session(device, parse(COUNTED.replace("Loop (n,", 'Loop ("",') % 1)).run(None, {"x": np.float32(X)})


def test_carried_shapes_and_sequences_may_grow(device, either_way):
    text = """g (float[3] x) => (float[N] y, seq(float[M]) all) <int64 n = {3}> {
        none = SequenceEmpty ()
        y, all = Loop (n, "", x, none) <
            body = b (int64 i, bool c, float[K] v, seq(float[L]) s) => (bool d, float[P] w, seq(float[Q]) t) {
                d = Identity (c)
                w = Concat <axis = 0> (v, x)
                t = SequenceInsert (s, w)
            }>
    }"""
    agree_on(device, text, [X])


def test_a_body_may_hold_a_cut(device):
    text = """g (float[3] x) => (float[N] y) <int64 n = {3}> {
        y = Loop (n, "", x) <body = b (int64 i, bool c, float[K] v) => (bool d, float[M] w) {
            d = Identity (c)
            number = Cast <to = 1> (i)
            mask = Greater (v, number)
            w = Compress (v, mask)
        }>
    }"""
    agree_on(device, text, [X], [[0, 0, 0]], [[3, -2, 1]])


NESTED = """g (float[3] x) => (float[3] y) <int64 n = {%d}> {
    y = Loop (n, "", x) <body = outer (int64 i, bool c, float[3] v) => (bool c, float[3] w) {
        w = Loop (%s, "", v) <body = inner (int64 j, bool e, float[3] s) => (bool e, float[3] t) { t = Add (s, x) }>
    }>
}"""


def test_an_inner_loop_may_count_to_the_outer_ones_number(device, either_way):
    assert session(device, parse(NESTED % (4, "i"))).run(None, {"x": np.float32(X)})[0].tolist() == [7, -14, 21]


def test_inner_loops_count_against_the_bound_on_unrolling(device, monkeypatch):
    monkeypatch.setattr(iteration, "UNROLLED_NODES", 8)
    ours = session(device, parse(NESTED % (4, "n")))
    assert ours.run(None, {"x": np.float32(X)})[0].tolist() == [17, -34, 51]
    assert stage_count(ours) > 1


def test_a_bodys_own_names_hide_those_around_it(device, either_way):
    text = """g (float[3] x) => (float[3] y) <int64 n = {2}, float k = {100}> {
        outside = Neg (x)
        again = Neg (x)
        last = Loop (n, "", outside) <body = b (int64 i, bool c, float[3] x) => (bool c, float[3] w) <float k = {2}> {
            outside = Mul (x, k)
            w = Add (outside, again)
        }>
        y = Sum (last, outside, k)
    }"""
    assert session(device, parse(text)).run(None, {"x": np.float32(X)})[0].tolist() == [92, 116, 76]


def test_a_loop_may_swap_and_pass_on_its_arguments(device, either_way):
    text = """g (float[3] x, float[3] z) => (float[3] a, float[3] b, float[N, 3] all) <int64 n = {3}> {
        a, b, all = Loop (n, "", x, z) <body = b (int64 i, bool c, p, q) => (bool c, q, p, p) {}>
    }"""
    x, z = np.float32(X), np.float32([4, 5, 6])
    outputs = session(device, parse(text)).run(None, {"x": x, "z": z})
    assert_close(outputs, [z, x, np.stack([x, z, x])])
    assert not any(np.shares_memory(output, feed) for output in outputs for feed in (x, z))


def test_stacked_items_must_have_one_shape(device, either_way):
    text = """g (float[3] x) => (y, all) <int64 n = {2}> {
        y, all = Loop (n, "", x) <body = b (int64 i, bool c, v) => (bool c, w, w) { w = Concat <axis = 0> (v, x) }>
    }"""
    with pytest.raises(ValidationError, match=r'"w" is float32\[6\] and float32\[9\]'):
        session(device, parse(text)).run(None, {"x": np.float32(X)})


SCAN_BODY = """body = b (float[2] s, float[2] p, float[2] q) => (float[2] t, float[2] item) {
    product = Mul (s, p)
    t = Add (product, q)
    item = Neg (t)
}"""


def test_a_scan_has_axes_and_directions(device, either_way):
    text = f"""g (float[2] start, float[3, 2] a, float[2, 3] b) => (float[2] y, float[2, 3] all) {{
        y, all = Scan (start, a, b) <num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [0, 1],
            scan_output_axes = [1], scan_output_directions = [1], {SCAN_BODY}>
    }}"""
    agree_on(device, text, ([1, 2], np.arange(6).reshape(3, 2), np.arange(6).reshape(2, 3)))


@pytest.mark.parametrize("lengths", ['""', "lengths"])
def test_a_scan_of_opset_8_has_batches_and_lengths(device, either_way, lengths):
    text = f"""g (float[2, 2] start, float[2, 3, 2] a, int64[2] lengths) => (float[2, 2] y, float[2, 3, 2] all) {{
        y, all = Scan ({lengths}, start, a, a) <num_scan_inputs = 2, directions = [0, 1], {SCAN_BODY}>
    }}"""
    agree_on(device, text, ([[1, 2], [3, 4]], np.arange(12).reshape(2, 3, 2), [3, 2]), opset=8)


FUNCTIONS = """
<domain: "local", opset_import: ["": 21]>
Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }

<domain: "local", opset_import: ["": 21, "local": 1]>
Choose <gain> (x, leaks) => (y) {
    y = If (leaks) <
        then_branch = a () => (float[3] r) { r = local.Leak <slope: float = @gain> (x) },
        else_branch = b () => (float[3] r) { r = Identity (x) }>
}
"""


def test_functions_pass_attributes_on_and_may_hold_cuts(device):
    text = """g (float[3] x, bool leaks) => (float[3] a, float[3] b, float[3] c) {
        a = local.Leak (x)
        b = local.Leak <slope = 2.0> (x)
        c = local.Choose <gain = 3.0> (b, leaks)
    }"""
    agree_on(device, text + FUNCTIONS, (X, True), (X, False))


def test_the_limit_on_nesting_counts_across_cuts(device, monkeypatch):
    text = """g (float[3] x, bool leaks) => (y) { y = local.Choose <gain = 3.0> (x, leaks) }"""
    proto = parse(text + FUNCTIONS)
    monkeypatch.setattr(limits, "MAX_NESTING", 2)  # a function, its branch and a function in that are three levels
    ours = session(device, proto)
    assert ours.run(None, feeds_of(proto, (X, False)))[0].tolist() == X
    with pytest.raises(ValidationError, match="nesting"):
        ours.run(None, feeds_of(proto, (X, True)))
