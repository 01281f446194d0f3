"""Files that are no model, damaged models, external weights, and the limits."""

import gzip
import io
import os
import pickle
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import anydml as dml
from anydml.onnx import InferenceSession, errors, load
from anydml.onnx.model import limits
from tests.support.onnx_models import assert_close, declare, explanation, graph, model, node, session

X = np.arange(6, dtype=np.float32).reshape(2, 3)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 535190\n"


def adding():
    return model([node("Add", "x w")], {"x": X}, weights={"w": X + 1})


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("data.pkl", "weights")
    return buffer.getvalue()


OTHER_FILES = {
    "empty": b"",
    "Git LFS pointer": LFS_POINTER,
    r"\.ort format": b"\x14\0\0\0ORTM" + bytes(40),
    "HTML page": b"\n\n<!DOCTYPE html>\n<html></html>",
    "is JSON": b'\xef\xbb\xbf{\r\n  "audio": {}}',
    "is text": "Entry not found: modèle".encode(),
    "zip archive": zipped(),
    "gzip": gzip.compress(adding().SerializeToString(), mtime=0),
    "pickle": pickle.dumps({"w": [1.0]}),
    "safetensors": b"\x02\0\0\0\0\0\0\0{}",
    "zeros": bytes(4096),
    "hold a tensor": onnx.numpy_helper.from_array(X).SerializeToString(),
}


@pytest.mark.parametrize("cause", OTHER_FILES)
def test_another_kind_of_file_is_named(tmp_path, cause):
    (path := tmp_path / "net.onnx").write_bytes(OTHER_FILES[cause])
    for source in path, OTHER_FILES[cause]:
        with pytest.raises(errors.InvalidProtobuf, match=cause):
            InferenceSession(source)


def test_a_file_that_is_cut_anywhere_is_called_truncated():
    del (proto := adding()).opset_import[1:]
    data = proto.SerializeToString()
    for length in range(1, len(data)):
        with pytest.raises(errors.InvalidProtobuf, match="truncated"):
            load(data[:length])


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    for name, cause in {"absent": "missing", ".": "a folder", "pipe": "no plain file", "huge": "byte size"}.items():
        with pytest.raises(dml.ValidationError, match=cause):
            InferenceSession(tmp_path / name)
    with pytest.raises(errors.InvalidArgument, match="BytesIO"):
        InferenceSession(io.BytesIO())


def save_with_external_weights(folder, location="w.bin", **entries):
    """Writes the model alone. Its weight is X + 1."""
    weight = (proto := adding()).graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "net.onnx").write_bytes(proto.SerializeToString())
    return folder / "net.onnx"


def assert_adds(path):
    assert_close(InferenceSession(path).run(None, {"x": X}), [2 * X + 1])


@pytest.mark.parametrize("location", ["data/w.bin", "data\\w.bin", "./data/w.bin"])
def test_weights_are_read_from_under_the_folder(tmp_path, monkeypatch, location):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "w.bin").write_bytes(b"odd" + (X + 1).tobytes() + b"more")
    save_with_external_weights(tmp_path, location, offset=3, length=24)
    monkeypatch.chdir(tmp_path)
    assert_adds("net.onnx")


def test_weights_that_onnx_saves_are_read_also_from_constants_and_functions(tmp_path):
    inner = [node("Constant", "", "k", value=onnx.numpy_helper.from_array(X + 1)), node("Add", "a k", "b")]
    nodes = [node("Constant", "", "c", value=onnx.numpy_helper.from_array(X)), node("own.F", "x", "f")]
    weights = {"int4": np.array([-8, 7, 1], ml_dtypes.int4)}
    proto = model([*nodes, node("Mul", "f c")], {"x": X}, weights=weights, functions=[function("F", inner)])
    onnx.save(proto, tmp_path / "net.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    opened = InferenceSession(tmp_path / "net.onnx")
    assert_close(opened.run(None, {"x": X}), [(2 * X + 1) * X])
    assert opened._model.body.constants["int4"].read().tolist() == [-8, 7, 1]


def test_the_cache_of_hugging_face_is_read(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "abc" / "onnx"
    save_with_external_weights(blobs).rename(blobs / "111")
    (blobs / "222").write_bytes((X + 1).tobytes())
    snapshot.mkdir(parents=True)
    (snapshot / "net.onnx").symlink_to("../../../blobs/111")
    (snapshot / "w.bin").symlink_to("../../../blobs/222")
    assert_adds(snapshot / "net.onnx")


@pytest.mark.parametrize("location", ["../w.bin", "..\\w.bin", "{}/w.bin", "C:w.bin", "link", "up/w.bin", "", "a\0"])
def test_weights_are_never_read_from_outside_the_folder(tmp_path, location):
    (tmp_path / "w.bin").write_bytes((X + 1).tobytes())
    path = save_with_external_weights(tmp_path / "model", location.format(tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "w.bin")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(dml.ValidationError, match="the model's folder"):
        InferenceSession(path)


@pytest.mark.parametrize(
    ("contents", "entries", "cause"),
    [
        (None, {}, '"w": its file "w.bin" is missing'),
        (bytes(20), {}, "has 20 bytes; expected at least 24"),
        (bytes(24), {"offset": 2**63}, "has 24 bytes"),
        (bytes(24), {"offset": -1}, "offset is '-1'"),
        (bytes(24), {"length": 2**40}, "holds 1099511627776 bytes; expected 24"),
        (LFS_POINTER, {}, "Git LFS pointer"),
    ],
)
def test_a_faulty_file_of_weights_is_named(tmp_path, contents, entries, cause):
    if contents:
        (tmp_path / "w.bin").write_bytes(contents)
    with pytest.raises(dml.ValidationError, match=cause):
        InferenceSession(save_with_external_weights(tmp_path, **entries))


def test_the_bytes_of_a_model_have_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "w.bin").write_bytes(X.tobytes())
    with pytest.raises(dml.ValidationError, match="Give the path"):
        InferenceSession(save_with_external_weights(tmp_path).read_bytes())


def test_a_file_of_weights_is_not_read_over_and_over(tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(40))
    proto = onnx.load(path := save_with_external_weights(tmp_path), load_external_data=False)
    for offset in range(1, 16):
        proto.graph.initializer.append(proto.graph.initializer[0])
        proto.graph.initializer[-1].external_data.add(key="offset", value=str(offset))
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(dml.ValidationError, match="overlap"):
        InferenceSession(path)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [2, 3], "raw_data": bytes(20)}, "holds 20 bytes; expected 24"),
        ({"dims": [2, 3], "float_data": [1]}, "holds 1 values; expected 6"),
        ({"dims": [2**40, 2**40]}, "holds 0 values"),
        ({"dims": [2**40], "data_type": TensorProto.INT4, "raw_data": b"a"}, "holds 1 bytes"),
        ({"dims": [-1, 3], "raw_data": bytes(24)}, "negative"),
        ({"dims": [0, 2**62, 2**62]}, "malformed"),
        ({"dims": [1] * 65, "float_data": [1]}, "rank 65"),
        ({"data_type": 99}, "type number 99"),
    ],
)
def test_a_tensor_must_fit_its_shape(fields, cause):
    (proto := adding()).graph.initializer[0].CopyFrom(TensorProto(**{"name": "w", "data_type": 1, **fields}))
    with pytest.raises(errors.InvalidGraph, match=f'"w".*{cause}'):
        InferenceSession(proto)


@pytest.mark.parametrize(
    ("indices", "shape", "cause"),
    [([1, 5], [2, 3], None), ([[0, 1], [1, 2]], [2, 3], None), ([1, 6], [2, 3], "indices"), ([1, 5], [2**50], "dense")],
)
def test_sparse_weights(indices, shape, cause):
    parts = onnx.numpy_helper.from_array(np.float32([7, 9]), "w"), onnx.numpy_helper.from_array(np.int64(indices))
    proto = model([node("Add", "x w")], {"x": X})
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    if cause:
        with pytest.raises(dml.ValidationError, match=cause):
            InferenceSession(proto)
    else:
        assert_close(InferenceSession(proto).run(None, {"x": X}), [X + np.float32([[0, 7, 0], [0, 0, 9]])])


def function(name, nodes):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, ["a"], ["b"], nodes, opsets)


def chain_of_functions(length, calls):
    """A chain of functions, each of which calls the next several times."""
    functions = [function(f"F{length}", [node("Neg", "a", "b")])]
    names = ["a", *(f"t{number}" for number in range(calls - 1)), "b"]
    for level in range(length):
        functions.append(function(f"F{level}", [node(f"own.F{level + 1}", *names[n : n + 2]) for n in range(calls)]))
    return model([node("own.F0", "x")], {"x": X}, functions=functions)


def nested_branches(depth):
    proto = model([node("Neg", "x")], {"x": X, "c": True})
    outer = proto.graph
    for _ in range(depth):
        outer.node[0].CopyFrom(
            node("If", "c", else_branch=graph([node("Abs", "x")]), then_branch=graph([node("Neg", "x")]))
        )
        outer = outer.node[0].attribute[1].g
    return proto


def recursive():
    functions = [function("F", [node("own.G", "a", "b")]), function("G", [node("own.F", "a", "b")])]
    return model([node("own.F", "x")], {"x": X}, functions=functions)


MALFORMED = {
    "has the cycle": lambda: model([node("Add", "x z"), node("Neg", "y", "z")], {"x": X}),
    '"w" is never defined': lambda: model([node("Add", "x w")], {"x": X}),
    "defined twice": lambda: model([node("Neg", "x"), node("Abs", "x")], {"x": X}),
    "no name twice": lambda: model([node("Neg", "x")], [declare("x", X)] * 2),
    "no output": lambda: model([node("Neg", "x")], {"x": X}, ""),
    "calls itself: own.. -> own.. -> own": recursive,
    "count of nodes is 3221225471": lambda: chain_of_functions(30, 2),
    "nesting of functions": lambda: chain_of_functions(2000, 1),
    "nesting is deeper": lambda: nested_branches(400),
    "nested too deeply": lambda: nested_branches(40).SerializeToString(),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_graph_is_refused_as_it_is_opened(cause):
    with pytest.raises(dml.ValidationError, match=cause):
        InferenceSession(MALFORMED[cause]())


def test_nesting_within_the_limit_runs():
    assert_close(InferenceSession(chain_of_functions(30, 1)).run(None, {"x": X}), [-X])
    assert_close(InferenceSession(nested_branches(30)).run(None, {"x": X, "c": np.array(True)}), [-X])


def test_too_many_nodes_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 3)
    with pytest.raises(dml.ValidationError, match="count of nodes is 4"):
        InferenceSession(model([node("Neg", a, b) for a, b in ["xa", "ab", "bc", "cy"]], {"x": X}))


def malformed_loop():
    """A loop whose condition has several elements."""
    inputs = [declare("i", np.int64(0)), declare("c", True), declare("v", X)]
    return node("Loop", "n - x", body=graph([node("Greater", "v v", "d"), node("Neg", "v", "w")], inputs, "d w"))


@pytest.mark.parametrize(
    ("nodes", "numbers", "cause"),
    [
        ([node("Expand", "x n")], [2**40, 2, 3], "at most 256 GiB"),
        ([node("Tile", "x n")], [2**31, 2**10], "at most 256 GiB"),
        ([node("ConstantOfShape", "n", "k"), node("Exp", "k")], [2**32], "computed from constants"),
        ([node("Expand", "x n", "e"), node("SplitToSequence", "e")], [2**24, 2, 3], "count of nodes"),
        ([malformed_loop()], 1e30, "one integer"),
        ([malformed_loop()], 2**62, "one element"),
    ],
)
def test_absurd_sizes_are_refused(nodes, numbers, cause):
    with pytest.raises(errors.Fail, match=cause):
        InferenceSession(model(nodes, {"x": X}, weights={"n": np.array(numbers)})).run(None, {"x": X})


HOSTILE = "\x1b[2J'\"\nimport os; os._exit(9) # [red]{0} %1 @main"


@pytest.mark.parametrize("fixture", ["device", "interpreter"])
def test_names_stay_text_in_kernels(request, device, fixture):
    x, y = f"x{HOSTILE}", f"y{HOSTILE}"
    proto = model([helper.make_node("Neg", [x], [y], HOSTILE)], {x: X}, [declare(y, X)])
    opened = session(chosen := request.getfixturevalue(fixture), proto)
    assert_close(opened.run([y], {x: X}), [-X])
    assert "\x1b" not in explanation(opened, {x: X})
    built, outputs = load(proto)
    assert_close(chosen.compile(built, outputs=outputs)({x: X})[y], -X)


def test_names_stay_text_in_refusals():
    with pytest.raises(dml.ValidationError) as caught:
        InferenceSession(model([helper.make_node(HOSTILE, ["x"], ["y"], HOSTILE)], {"x": X}))
    assert "\\x1b[2J" in str(caught.value) and "\x1b" not in str(caught.value)


def test_text_that_is_not_utf8_is_kept_as_escapes():
    proto = model([node("Neg", "x", "QQ"), node("Abs", "QQ", "yQQ")], {"x": X}, "yQQ")
    proto.doc_string = "QQ"
    opened = InferenceSession(proto.SerializeToString().replace(b"QQ", b"\xc4\xe3"))
    assert opened.get_modelmeta().description == "\\xc4\\xe3"
    assert_close(opened.run(["y\\xc4\\xe3"], {"x": X}), [X])
