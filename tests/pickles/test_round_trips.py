"""Descriptions, devices and compiled operators travel to other processes."""

import copy
import dataclasses
import io
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import anydml as dml
from anydml.core.alignment import aligned_bytes
from anydml.onnx.errors import InvalidArgument
from anydml.pickles import version2
from anydml.schema.operator import OPERATORS
from tests.support.accuracy import assert_close, assert_same_bits
from tests.support.examples import example
from tests.support.recurrent import WEIGHTS, expected_outputs, make_case


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_operator_takes_its_constants_along(device, rng, dtype):
    desc, inputs = make_case(rng, (3, 2, 4, 5), "bidirectional", dtype, random_layouts=True)
    expected, error = expected_outputs(desc, inputs)
    constants = {name: inputs.pop(name).copy() for name in WEIGHTS}
    op = device.compile(desc, constants=constants)
    for array in constants.values():
        array[...] = 0
    for other in pickle.loads(pickle.dumps(op)), copy.deepcopy(op):
        for name, actual in other(inputs).items():
            assert_close(actual, expected[name], error, name)


def test_a_device_keeps_its_settings():
    t = dml.TensorDesc("float16", (1, 1, 1, 3), Flags="OWNED_BY_DML")
    desc = dml.ops.ActivationRelu(InputTensor=t, OutputTensor=dml.TensorDesc("float16", t.Sizes))
    device = dml.Device("cpu", threads=3, strict=True)
    other, op = pickle.loads(
        pickle.dumps((device, device.compile(desc, constants={"InputTensor": np.float16([[1, -2, 3]])})))
    )
    assert repr(other) == repr(device)
    op(OutputTensor=(output := aligned_bytes(8).view(np.float16)))
    assert output[:3].tolist() == [1, 0, 3]


@pytest.mark.parametrize("flags", [dml.ExecutionFlags(bits) for bits in (0, 1, 7)], ids=repr)
def test_an_operator_and_a_graph_keep_their_flags(flags):
    graph, tensor = dml.Graph(), dml.TensorDesc("float16", (2,))
    y = dml.activation_relu(graph.input("x", tensor))
    desc = dml.ops.ActivationRelu(InputTensor=tensor, OutputTensor=tensor)
    device = dml.Device("cpu")
    for op in device.compile(desc, flags=flags), device.compile(graph, outputs={"y": y}, flags=flags):
        assert pickle.loads(pickle.dumps(op)).flags == copy.deepcopy(op).flags == flags


def test_a_process_pool_carries_them(rng):
    desc, inputs = make_case(rng, (3, 2, 4, 5))
    op = dml.Device("cpu").compile(desc, constants={name: inputs.pop(name) for name in WEIGHTS})
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        remote, form = pool.submit(op, inputs), pool.submit(desc.to_json)
        with pytest.raises(dml.ValidationError, match="not bound"):
            pool.submit(op).result()
    assert form.result() == desc.to_json()
    for name, expected in op(inputs).items():
        assert_same_bits(remote.result()[name], expected, name)


def test_a_pickle_names_no_module_of_the_implementation():
    graph = dml.Graph()
    y = dml.element_wise_exp(graph.input("x", dml.TensorDesc("float32", (2,))), scale_bias=(2, 1)) + np.float32([1, 2])
    values = [example(kind) for kind in OPERATORS.values()]
    values += [graph, y, dml.Device("cpu").compile(graph, outputs={"y": y}), dml.Size2D(1, 2), dml.ExecutionFlags(3)]
    values.append(dml.ValidationError("x", actual=1, expected=2))
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Watching(io.BytesIO(pickle.dumps(values))).load()
    assert named == {("anydml.pickles", "load")}


def test_a_pickle_of_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(version2, "VERSION", 3)
        data = pickle.dumps(dml.TensorDesc("float32", (2,)))
    with pytest.raises(dml.ValidationError, match="Upgrade anydml"):
        pickle.loads(data)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NamedRelu(dml.ops.ActivationRelu):
    """A user's own subclass."""


def test_a_subclass_keeps_its_class():
    assert type(copy.deepcopy(NamedRelu())) is NamedRelu
    error = InvalidArgument("x", actual=1, expected=2)
    again = pickle.loads(pickle.dumps(error))
    assert (type(again), str(again)) == (InvalidArgument, str(error))
