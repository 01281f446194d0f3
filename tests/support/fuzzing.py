"""The readers of outside input, as functions of bytes. Any exception but a refusal is a fault.

Each reader returns whether its input was accepted and lowered.

`make fuzz` runs each under Atheris, which is guided by coverage. More of libFuzzer's flags may follow a reader's name.
"""

import contextlib
import ctypes
import functools
import gc
import json
import struct
import sys
import tempfile
import types
import warnings
from pathlib import Path
from unittest import mock

import anydml as dml
from anydml import abi
from anydml.abi import graphs, reading
from anydml.dxdispatch.reader import read_model
from anydml.dxdispatch.report import Report
from anydml.dxdispatch.serialized_graph import read_graph
from anydml.graphs.edge_list import compilable
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from tests.support.examples import example
from tests.support.graph_structs import graph_struct, layer
from tests.support.onnx_fuzzing import onnx_seeds, read_as_onnx
from tests.support.paths import ROOT
from tests.support.serialized import serialize

CAPS = ["-max_total_time=300", "-timeout=10", "-rss_limit_mb=4096", "-max_len=16384"]
EDIT = struct.Struct("<BBI")  # which block of memory, which word of it, and its new value


def _lower(desc):
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(dml.ValidationError):
        dml.Device("reference").compile(compilable(desc))
        return True
    return False


def model_seeds():
    yield from map(Path.read_bytes, sorted((ROOT / "examples" / "models").glob("*.json")))
    for desc in map(example, OPERATORS.values()):
        resource = {"initialValuesDataType": "UINT8", "initialValues": {"value": 1, "valueCount": 99999}}
        bindings = {field.name: list(desc.slots(field)) for field in desc.fields() if field.is_tensor}
        commands = [{"type": "dispatch", "dispatchable": "d", "bindings": bindings}]
        model = {"resources": dict.fromkeys(desc.all_slots(), resource), "dispatchables": {"d": desc.to_json()}}
        yield json.dumps(model | {"commands": commands}, separators=",:").replace("DML_TENSOR_DATA_TYPE_", "").encode()


def read_as_model(data, folder):
    (path := folder / "model.json").write_bytes(data)
    dispatchables = read_model(Report(path), None, False, None).dispatchables
    lowered = [_lower(dispatchable.desc) for dispatchable in dispatchables.values()]
    return any(lowered)


def graph_seeds():
    for desc in map(example, OPERATORS.values()):
        inputs, outputs = (
            [n if t else "" for n, t in desc.all_slots(side).items()] for side in (Kind.INPUT, Kind.OUTPUT)
        )
        first = next(filter(None, outputs))
        again = dml.ops.ElementWiseIdentity(InputTensor=(byte := dml.TensorDesc("uint8", (1,))), OutputTensor=byte)
        nodes = {"c": (bytes(4), [], ["k"]), "n": (desc, inputs, outputs), "m": (again, [first], ["y"])}
        yield serialize(nodes, list(filter(None, inputs)), [first, "y"])


def read_as_graph(data, folder):
    (path := folder / "graph.bin").write_bytes(data)
    with contextlib.suppress(dml.ValidationError):
        return _lower(read_graph(path))
    return False


@functools.cache
def _structs():
    """Each with its reader, and the blocks of memory that it points to."""
    read_edge_list = functools.partial(graphs.read_edge_list, find_operator=graphs._description_at)
    roots = [(graph_struct(**layer()), read_edge_list)] * 20
    roots += [(abi.to_struct(example(kind)), abi.from_struct) for kind in OPERATORS.values()]
    found = []
    for root, read in roots:
        spy = mock.Mock(wraps=reading.copy_from)
        with mock.patch.object(reading, "copy_from", spy), mock.patch.object(graphs, "copy_from", spy):
            read(root)
        blocks = [(call.args[1], ctypes.sizeof(call.args[0])) for call in spy.call_args_list if call.args[2] != "Name"]
        found.append((root, read, [(ctypes.addressof(root), ctypes.sizeof(root)), *blocks]))
    return found


def struct_seeds():
    return (bytes([number]) + EDIT.pack(number, 2, 1) for number in range(len(_structs())))


def read_as_struct(data, folder):
    """The first byte picks a struct, and the rest are edits to it."""
    root, read, blocks = _structs()[sum(data[:1]) % len(_structs())]
    with contextlib.ExitStack() as undo, contextlib.suppress(dml.ValidationError):
        for block, word, value in EDIT.iter_unpack(data[1 : len(data) - (len(data) - 1) % EDIT.size]):
            address, size = blocks[block % len(blocks)]
            edited = ctypes.c_uint32.from_address(address + 4 * (word % (size // 4)))
            undo.callback(setattr, edited, "value", edited.value)
            edited.value = value
        return _lower(read(root))
    return False


READERS = {
    "model": (model_seeds, read_as_model),
    "graph": (graph_seeds, read_as_graph),
    "struct": (struct_seeds, read_as_struct),
    "onnx": (onnx_seeds, read_as_onnx),
}


def main(name, *flags):
    import atheris

    seeds, read = READERS[name]
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        for function in gc.get_objects():
            if type(function) is types.FunctionType and (function.__module__ or "").startswith("anydml"):
                atheris.instrument_func(function)
        atheris.Setup([name, *CAPS, *flags, corpus], functools.partial(read, folder=Path(folder)))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
