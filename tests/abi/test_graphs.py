"""DML_GRAPH_DESC, read in Python."""

import ctypes
import dataclasses
import mmap

import numpy as np
import pytest

import anydml as dml
from anydml import TensorDesc, abi, ops
from tests.support.graph_structs import graph_struct, layer, layer_results, whole_numbers

ROW = TensorDesc("float32", (4,))


def negation(source=ROW):
    return ops.ElementWiseNegate(InputTensor=source, OutputTensor=TensorDesc(source.DataType, source.Sizes))


def refusal(struct):
    with pytest.raises(dml.ValidationError) as caught:
        abi.graph_from_struct(struct)
    return str(caught.value)


def test_every_kind_of_node_and_edge_in_any_order(device, rng):
    parts = layer()
    struct = graph_struct(**parts)
    graph, outputs = abi.graph_from_address(ctypes.addressof(struct))
    parts["nodes"]["bias"][:] = 99  # it has been copied
    x, w = whole_numbers(rng, 6), whole_numbers(rng, 12)
    results = device.compile(graph, outputs=outputs)(input0=x, input1=w)
    assert [results[name].ravel().tolist() for name in ("output0", "output1")] == layer_results(x, w)


def test_each_edge_reads_the_bytes_its_own_way(device):
    nodes = {"head": negation(TensorDesc("float32", (2,))), "bits": negation(TensorDesc("int32", (2, 2), (1, 2)))}
    struct = graph_struct(nodes, [(1, 0, 0), (1, 1, 0)], [], [(0, 0, 0), (1, 0, 1), (0, 0, 2)], input_count=3)
    graph, outputs = abi.graph_from_struct(struct)
    x = np.float32([1, 2, 3, 4])
    results = device.compile(graph, outputs=outputs)(input1=x.tobytes())
    assert results["output0"].tolist() == results["output2"].tolist() == [-1, -2]
    assert np.array_equal(results["output1"], -x.view(np.int32).reshape(2, 2).T)


def test_a_long_chain_given_backwards():
    count = 1501  # past Python's limit on recursion
    shared = ctypes.pointer(abi.to_struct(negation()))
    nodes = dict.fromkeys(map(str, range(count)))
    chain = [(n + 1, 0, n, 0) for n in range(count - 1)]
    graph, _ = abi.graph_from_struct(graph_struct(nodes, [(0, count - 1, 0)], chain, [(0, 0, 0)], 1, lambda _: shared))
    assert f"{count} nodes" in repr(graph)


@pytest.mark.parametrize(
    ("edges", "number", "edge", "message"),
    [
        ("inputs", 0, (7, 3, 1, b"w"), "InputEdges[0].GraphInputIndex is 7; expected less than 2.\nInputCount is 2."),
        ("inputs", 0, (1, 5, 1, b"w"), 'NodeCount is 5. The Name of InputEdges[0] is "w".'),
        ("inputs", 1, (0, 3, 3), "InputEdges[1].ToNodeInputIndex is 3; expected less than 3.\nThe number of inputs"),
        ("inputs", 1, (0, 3, 1), 'Another edge leads to BTensor of "gemm".'),
        ("inputs", 1, (0, 4, 0), 'InputEdges[1].ToNodeIndex is 4; expected the index of an operator node.\n"bias" is'),
        ("intermediates", 0, (1, 2, 0, 0), "IntermediateEdges[0].FromNodeOutputIndex is 2; expected less than 2."),
        ("intermediates", 4, (4, 1, 3, 2), "IntermediateEdges[4].FromNodeOutputIndex is 1; expected less than 1."),
        ("intermediates", 3, (0, 0, 2, 0), 'The edges form the cycle "join" -> "relu" -> "split" -> "join"'),
        ("intermediates", 3, (2, 0, 2, 0), 'The edges form the cycle "relu" -> "relu"'),
        ("intermediates", 3, (4, 0, 2, 0), '"relu": InputTensor has byte size 32; expected at most 16.\nThat is the'),
        ("intermediates", 3, (1, 0, 2, 0), 'That is the size of OutputTensors[0] of "split", which it reads.'),
        ("intermediates", 4, None, 'GEMM "gemm": CTensor has no edge; expected one with ToNodeInputIndex 2.'),
        ("outputs", 1, (2, 0, 1), "OutputEdges[1].GraphOutputIndex is 1; expected an output that no other edge"),
        ("outputs", 1, (2, 0, 2), "OutputEdges[1].GraphOutputIndex is 2; expected less than 2."),
        ("outputs", 1, (4, 0, 0), "OutputEdges[1].FromNodeIndex is 4; expected the index of an operator node."),
    ],
)
def test_a_wrong_edge_is_named(edges, number, edge, message):
    parts = layer()
    parts[edges][number : number + 1] = [edge] if edge else []
    assert message in refusal(graph_struct(**parts))


def test_an_edge_to_an_absent_tensor():
    parts = layer()
    parts["nodes"]["gemm"] = dataclasses.replace(parts["nodes"]["gemm"], CTensor=None)
    assert 'It stands for CTensor, which is null in GEMM "gemm".' in refusal(graph_struct(**parts))


def test_a_wrong_node_is_named_or_else_numbered():
    wrong = dataclasses.replace(negation(), OutputTensor=TensorDesc("float32", (5,)))
    for name, label in ("flip é", "flip é"), ("", "Nodes[0]"):
        message = refusal(graph_struct({name: wrong}, [(0, 0, 0)], [], [(0, 0, 0)]))
        assert message.startswith(f'ELEMENT_WISE_NEGATE "{label}": ')


def test_an_input_is_owned_by_all_or_none():
    nodes = {"a": negation(), "b": negation(dataclasses.replace(ROW, Flags="OWNED_BY_DML"))}
    message = refusal(graph_struct(nodes, [(0, 0, 0), (0, 1, 0)], [], [(0, 0, 0), (1, 0, 1)]))
    assert '"b": InputTensor.Flags is OWNED_BY_DML; expected NONE' in message


def body(struct, number):
    kind = abi.DML_CONSTANT_DATA_GRAPH_NODE_DESC if number == 4 else abi.DML_OPERATOR_GRAPH_NODE_DESC
    return kind.from_address(struct.Nodes[number].Desc)


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (lambda g: g, "NodeCount", 0, "NodeCount is 0; expected 1 to"),
        (lambda g: g, "InputCount", 2**32 - 1, "InputCount is 4294967295; expected 0 to"),
        (lambda g: g, "OutputCount", 3, "expected one with GraphOutputIndex 2"),
        (lambda g: g, "Nodes", None, "Nodes is null"),
        (lambda g: g, "IntermediateEdges", None, "IntermediateEdges is null"),
        (lambda g: g.Nodes[1], "Type", 0, "Nodes[1].Type is 0"),
        (lambda g: g.Nodes[1], "Desc", 64, "Nodes[1].Desc is 0x40"),
        (lambda g: g.InputEdges[1], "Type", 2, "InputEdges[1].Type is 2; expected DML_GRAPH_EDGE_TYPE_INPUT"),
        (lambda g: g.OutputEdges[0], "Desc", None, "OutputEdges[0].Desc is null"),
        (lambda g: body(g, 2), "Operator", None, "Nodes[2].Operator is null; expected a pointer.\nThe Name of"),
        (lambda g: body(g, 2), "Name", 64, "Nodes[2].Name is 0x40"),
        (lambda g: body(g, 2).Operator[0], "Desc", None, 'ACTIVATION_RELU "relu": Desc is null'),
        (lambda g: body(g, 4), "Data", 64, "Nodes[4].Data is 0x40"),
        (lambda g: body(g, 4), "DataSize", 2**64 - 1, "Nodes[4].DataSize is 18446744073709551615"),
        (lambda g: body(g, 4), "DataSize", 15, 'That is the size of the constant "bias"'),
    ],
)
def test_nothing_in_the_structs_is_trusted(part, field, value, message):
    struct = graph_struct(**layer())
    setattr(part(struct), field, value)
    assert message in refusal(struct)


def test_a_name_may_end_where_memory_does():
    memory = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    name = b"n" * 9 + b"\0"
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + 2 * mmap.PAGESIZE), mmap.PAGESIZE, 0)
    struct = graph_struct({"": negation()}, [], [], [(0, 0, 0)])
    for offset in mmap.PAGESIZE - 4, 2 * mmap.PAGESIZE - len(name):
        memory[offset : offset + len(name)] = name
        body(struct, 0).Name = start + offset
        assert '"nnnnnnnnn": InputTensor has no edge' in refusal(struct)


def test_a_constant_of_more_pages_than_a_pipe_holds_bytes():
    """Each page is probed by writing one of its bytes to a pipe."""
    struct = graph_struct({"big": np.zeros((1 << 28) + (1 << 20), np.uint8)}, [], [], [(0, 0, 0)])
    assert '"big" is a constant' in refusal(struct)


def test_another_struct_is_refused():
    assert "expected a DML_GRAPH_DESC" in refusal(abi.to_struct(negation()))
