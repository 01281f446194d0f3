"""The reader of ONNX files as a function of bytes, for `tests.support.fuzzing`."""

import math
from unittest import mock

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import anydml as dml
from anydml.onnx import InferenceSession
from anydml.onnx.execution import runner
from anydml.onnx.model import limits
from tests.support.onnx_models import declare, graph, model, node

X = np.ones((1, 2, 4, 4), np.float32)
MOST_FED_ELEMENTS = 1 << 12
SMALL_LIMITS = {"MAX_NODES": 300, "MAX_CONSTANT_BYTES": 1 << 22}  # so that no input needs long to reach them


def onnx_seeds():
    ints, ones = np.int64, lambda *shape: np.ones(shape, np.float32)
    step = [declare("i", ints(0)), declare("c", True), declare("v", X)]
    loop_body = graph([node("Identity", "c", "d"), node("Neg", "v", "w")], step, "d w")
    scan_body = graph([node("Abs", "v", "w")], [declare("v", X[0])], "w")
    branches = {"then_branch": graph([node("Neg", "x", "t")], (), "t"), "else_branch": graph([], (), "x")}
    fill = helper.make_tensor("", TensorProto.FLOAT, [1], [2])
    cases = [
        ([node("Conv", "x a b", pads=[1, 1, 1, 1], strides=[2, 1], group=1)], [ones(2, 2, 3, 3), ones(2)]),
        ([node("ConvTranspose", "x a", dilations=[1, 2], output_padding=[0, 0])], [ones(2, 1, 2, 2)]),
        ([node("MaxPool", "x", kernel_shape=[2, 2], ceil_mode=1, auto_pad="NOTSET")], []),
        (
            [node("Reshape", "x a", "r"), node("GRU", "r b c", hidden_size=1)],
            [ints([4, 4, -1]), ones(1, 3, 2), ones(1, 3, 1)],
        ),
        ([node("MatMul", "x a", "m"), node("Softmax", "m", axis=-1)], [ones(4, 2)]),
        ([node("LayerNormalization", "x a", axis=3, epsilon=0.5)], [ones(4)]),
        ([node("Resize", "x - a", mode="linear")], [np.float32([1, 1, 2, 2])]),
        ([node("Pad", "x a", mode="reflect")], [ints([0, 0, 1, 1, 0, 0, 1, 1])]),
        ([node("Slice", "x a b c")], [ints([1]), ints([3]), ints([2])]),
        ([node("Gather", "x a", "g", axis=2), node("Transpose", "g", perm=[0, 1, 3, 2])], [ints([3, 0])]),
        ([node("Split", "x", "p q", axis=1, num_outputs=2), node("Concat", "q p", axis=2)], []),
        ([node("Shape", "x", "s"), node("ConstantOfShape", "s", "k", value=fill), node("Pow", "x k")], []),
        ([node("Tile", "x a", "t"), node("ReduceMean", "t b", keepdims=0)], [ints([1, 2, 1, 1]), ints([1])]),
        ([node("Range", "a b c", "r"), node("Cast", "r", "f", to=1), node("Mul", "x f")], [ints(0), ints(4), ints(1)]),
        ([node("Constant", "", "k", value=numpy_helper.from_array(ints([2]))), node("TopK", "x k", "y i")], []),
        ([node("Loop", "a b x", body=loop_body)], [ints(2), True]),
        ([node("Scan", "x", body=scan_body, num_scan_inputs=1)], []),
        ([node("If", "a", **branches)], [True]),
        ([node("HardSwish", "x", "h"), node("Einsum", "h", equation="abcd->dc")], []),
    ]
    for nodes, weights in cases:
        yield model(nodes, {"x": X}, weights=dict(zip("abc", weights, strict=False))).SerializeToString()

    (leaky := node("LeakyRelu", "p", "q")).attribute.append(helper.make_attribute_ref("alpha", 1))
    function = helper.make_function("own", "F", ["p"], ["q"], [leaky], [helper.make_opsetid("", 21)], ["alpha"])
    yield model([node("own.F", "x", alpha=0.5)], {"x": X}, functions=[function]).SerializeToString()

    proto = model([node("Sum", "x a b")], {"x": X})
    sparse = map(numpy_helper.from_array, (ones(1), ints([2])), "ai")
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*sparse, [4]))
    external = proto.graph.initializer.add(name="b", dims=[4], data_type=1, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "model.onnx", "offset": "8", "length": "16"}.items():
        external.external_data.add(key=key, value=value)
    yield proto.SerializeToString()


class _Lowered(Exception):
    pass


def read_as_onnx(data, folder):
    """Returns whether the first stage was lowered. It is not run, since a valid model may run for ever."""

    def build_and_stop(*arguments, build=runner.build_stage):
        build(*arguments)
        raise _Lowered

    (path := folder / "model.onnx").write_bytes(data)
    try:
        with mock.patch.multiple(limits, **SMALL_LIMITS), mock.patch.object(runner, "build_stage", build_and_stop):
            session = InferenceSession(path, device=dml.Device("reference"))
            session.get_modelmeta(), session.get_outputs()
            session.run(None, {arg.name: _feed(arg, session._inputs[arg.name].dtype) for arg in session.get_inputs()})
    except dml.ValidationError:
        return False
    except _Lowered:
        return True


def _feed(arg, dtype):
    shape = [size if isinstance(size, int) else 2 for size in arg.shape]
    return np.ones(shape if len(shape) < 16 and math.prod(filter(None, shape)) <= MOST_FED_ELEMENTS else 1, dtype)
