"""Serialized graphs, through the commands that read them."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest

import anydml as dml
from anydml.dxdispatch.serialized_graph import read_graph
from anydml.graphs.network import with_tensors
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from tests.support.filled import filled
from tests.support.graph_structs import BIAS, layer, layer_results
from tests.support.models import error_locations, floats, printed
from tests.support.serialized import Writer, serialize

X, W = np.float32([1, -2, 3, 4, 0, -1]), np.arange(-5, 7, dtype=np.float32)
EXPECTED = [", ".join(f"{value:g}" for value in values) for values in layer_results(X, W)]
DESCS = layer()["nodes"]
NODES = {
    "weights": ("w", [], ["w:0"]),
    "bias": (np.float32(BIAS).tobytes(), [], ["bias:0"]),
    "gemm": (DESCS["gemm"], ["/in[0]", "w:0", "bias:0"], ["sum"]),
    "relu": (DESCS["relu"], ["sum"], ["h"]),
    "split": (DESCS["split"], ["h"], ["left", "right"]),
    "join": (DESCS["join"], ["right", "left"], ["é"]),
}


def graph_file(outputs=("h", "é"), **changes):
    return serialize(NODES | changes, ["/in[0]", "", "spare"], outputs)


def model(data=None, bindings=None, **keys):
    """The model's JSON. The graph's files are written in the working directory."""
    Path("net").mkdir(exist_ok=True)
    Path("net/graph.bin").write_bytes(graph_file() if data is None else data)
    W.tofile("net/w.bin")
    zeros = floats({"value": 0, "valueCount": 8})
    return {
        "resources": {"x": floats(X.tolist()), "a": zeros, "b": zeros},
        "dispatchables": {"g": {"type": "dmlSerializedGraph", "sourcePath": "net\\graph.bin", **keys}},
        "commands": [
            {"type": "dispatch", "dispatchable": "g", "bindings": bindings or {"/in[0]": "x", "h": "a", "é": "b"}},
            *({"type": "print", "resource": name} for name in "ab"),
        ],
    }


def test_it_runs(anydml, device):
    result = anydml("run", model(), "-a", device.name, "--verify", "--explain", "--debug")
    assert printed(result) == EXPECTED
    assert "Verify 'g': largest error 0\n" in result.stdout and "Explain 'g': GRAPH" in result.stdout


def test_an_input_may_be_spare_or_bound_by_the_dispatchable(anydml):
    contents = model(bindings={"spare": "a", "h": "a", "é": "b"}, type="DMLSERIALIZEDGRAPH")
    contents["dispatchables"]["g"]["bindings"] = {"/in[0]": "x"}
    assert printed(anydml("run", contents)) == EXPECTED
    assert error_locations(anydml("check", contents)) == ["dispatchables.g.bindings./in[0]"]


def test_check_gives_the_feature_level_and_loads_no_weights(anydml, monkeypatch):
    contents = model()
    monkeypatch.setattr(np, "fromfile", None)
    assert "'g': GRAPH, since feature level 6.2\nmodel.json: 0 errors, 0 warnings" in anydml("check", contents).stdout
    assert error_locations(anydml("check", contents, "--dml_feature_level", "6.1")) == ["dispatchables.g.type"]
    assert "since feature level 2.1" in anydml("check", model(graph_file(bias=("w", [], ["bias:0"])))).stdout


def test_check_names_every_node_that_directml_would_refuse(anydml):
    wide = dml.TensorDesc("float64", (4,))
    relu = dataclasses.replace(DESCS["relu"], InputTensor=wide, OutputTensor=wide)
    contents = model(graph_file(first=(relu, ["sum"], ["unused"]), second=(relu, ["sum"], ["unused"])))
    assert printed(anydml("run", contents)) == EXPECTED
    result = anydml("check", contents)
    assert set(error_locations(result)) == {"dispatchables.g.sourcePath"}
    assert all(f'RELU "{name}": InputTensor has type FLOAT64' in result.stdout for name in ("first", "second"))


@pytest.mark.parametrize("optional", [True, False])
def test_every_operator_is_read(tmp_path, optional):
    descs = [filled(kind, optional) for kind in OPERATORS.values()]

    def edges(desc, kind, name):
        return [name if tensor else "" for tensor in desc.all_slots(kind).values()]

    nodes = {desc.type_name: (desc, edges(desc, Kind.INPUT, "x"), edges(desc, Kind.OUTPUT, "y")) for desc in descs}
    (path := tmp_path / "graph.bin").write_bytes(serialize(nodes, ["x"], ["y"]))
    for node, desc in zip(read_graph(path).nodes, descs, strict=True):
        kept = {"Flags": "NONE", "GuaranteedBaseOffsetAlignment": 0}  # the format has no field for these
        assert node.desc == with_tensors(desc, {n: dataclasses.replace(t, **kept) for n, t in desc.tensors().items()})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"relu": (DESCS["relu"], ["left"], ["h"])},
            '"relu": InputTensor reads "left"; expected an input of the graph',
        ),
        ({"relu": (DESCS["relu"], ["sum", "sum"], ["h"])}, '"relu": inputNames has length 2; expected 1.'),
        ({"relu": (DESCS["relu"], [""], ["h"])}, '"relu": InputTensor is absent'),
        ({"join": (DESCS["join"], ["left"] * 3, ["é"])}, '"join": InputTensors[2] has an edge but no tensor'),
        ({"join": (DESCS["join"], ["left"], ["é"])}, '"join": InputTensors has length 1; expected 2, its InputCount'),
        ({"bias": (b"1234", [], ["bias:0"])}, 'at most 4.\n  That is the size of the constant "bias"'),
        ({"weights": ("absent", [], ["w:0"])}, '"weights": Its file is "net/absent.bin"; expected a file that exists'),
        ({"weights": ("..\\net/w", [], ["w:0"])}, "expected one within the graph's folder"),
        ({"weights": ("/w", [], ["w:0"])}, "expected one within the graph's folder"),
        ({"weights": ("w" * 5000, [], ["w:0"])}, "expected a readable file"),
        ({"weights": ("w\0", [], ["w:0"])}, "expected a file's path"),
        ({"outputs": ["h", "z"]}, 'The output "z" is written by no node'),
        ({"outputs": ["w:0"]}, 'The output "w:0" is a constant'),
        ({"outputs": ["spare"]}, 'The output "spare" is an input too'),
        ({"outputs": []}, "It names no outputs."),
    ],
)
def test_a_wrong_graph(anydml, changes, message):
    for command in "run", "check":
        result = anydml(command, model(graph_file(**changes)))
        assert error_locations(result) == ["dispatchables.g.sourcePath"] and message in result.output


@pytest.mark.parametrize(
    ("bindings", "message"),
    [
        ({"/in[0]": "x", "h": "a"}, "é is not bound"),
        ({"/in[0]": "x", "h": "a", "é": "b", "w:0": "x"}, "w:0 is no tensor of this description"),
        ({"/in[0]": "x", "h": "x", "é": "b"}, 'h is bound to 24 bytes of "x"'),
        ({"/in[0]": "x", "h": "a", "é": "a"}, "Two outputs may not overlap"),
        ({"/in[0]": "a", "h": "a", "é": "b"}, "GRAPH cannot write h in place of /in[0]"),
    ],
)
def test_wrong_bindings(anydml, bindings, message):
    for command in "run", "check":
        result = anydml(command, model(bindings=bindings))
        assert result.exit_code == 1 and message in result.output


def test_weights_that_are_short_or_no_file(anydml):
    contents = model()
    os.truncate("net/w.bin", 47)
    assert '"gemm": BTensor has byte size 48; expected at most 47' in anydml("run", contents).output
    Path("net/w.bin").unlink()
    os.mkfifo("net/w.bin")
    assert "expected a file that exists" in anydml("run", contents).output


@pytest.mark.parametrize("data", [b"", b"\0" * 64, b"\xff" * 64, b'{"nodes": []}', graph_file()[:-40]], ids=len)
def test_what_is_no_graph(anydml, data):
    assert "The file is damaged, or no serialized graph" in anydml("run", model(data)).output


def test_damage_anywhere_is_a_refusal_or_harmless(tmp_path, rng):
    W.tofile(tmp_path / "w.bin")
    whole = graph_file()
    path = tmp_path / "graph.bin"
    refused = 0
    for offset in rng.integers(len(whole), size=300):
        path.write_bytes(whole[:offset] + rng.bytes(1) + whole[offset + 1 :])
        try:
            read_graph(path).network()
        except dml.ValidationError:
            refused += 1
    assert 100 < refused < 300


def test_a_small_file_cannot_describe_a_vast_graph(anydml):
    writer, edges = Writer(), ["x"] * 2000
    join = dataclasses.replace(DESCS["join"], InputTensors=DESCS["join"].InputTensors[:1] * len(edges))
    tensors = writer.vector([writer.tensor(join.InputTensors[0])] * len(edges))
    rest = writer.vector([writer.tensor(join.OutputTensor)]), writer.attributes(join)
    desc = writer.table(writer.string("DML_OPERATOR_JOIN"), tensors, *rest)
    node = writer.union(1, desc, after=[None, writer.strings(edges), writer.strings(["y"])])
    assert "the same bytes over and over" in anydml("check", model(writer.graph([node] * 2000, ["x"], ["y"]))).output


def test_an_activation_cannot_nest_others(anydml):
    gemm = dataclasses.replace(DESCS["gemm"], FusedActivation=dml.ops.ActivationRelu())
    data = graph_file(gemm=(gemm, *NODES["gemm"][1:]))
    assert printed(anydml("run", model(data))) == EXPECTED
    wrong = data.replace(b"DML_OPERATOR_ACTIVATION_RELU", b"DML_OPERATOR_AVERAGE_POOLING")
    assert 'GEMM "gemm": FusedActivation.Type is AVERAGE_POOLING' in anydml("run", model(wrong)).output
