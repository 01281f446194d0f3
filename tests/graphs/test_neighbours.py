"""An operator among nodes that change no value must still satisfy its oracle, whatever is fused or propagated."""

import numpy as np

import anydml as dml
from anydml.core.layout import overlaps_itself
from anydml.schema.operator import OPERATORS
from tests.support.guarded import guarded_buffer
from tests.support.layouts import is_four_bit, numpy_type, pick, strides_of
from tests.support.oracles import Draw, assert_expected, oracles

NAMES = sorted(kind.type_name for kind in oracles())
CASES_FOR_ALL = 16  # --cases picks every so many operators, and from this number on all of them


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", NAMES[:: max(1, CASES_FOR_ALL - metafunc.config.option.cases)])


class Surroundings:
    def __init__(self, rng):
        self.rng, self.graph, self.arrays = rng, dml.Graph(), {}

    def leaf(self, tensor, values):
        (buffer := guarded_buffer(tensor)).write(values)
        if pick(self.rng, [True, False, False]):
            return self.graph.constant(buffer.flat, tensor)
        self.arrays[name := f"x{len(self.arrays)}"] = buffer.flat
        return self.graph.input(name, dml.TensorDesc(tensor.DataType, tensor.Sizes, tensor.Strides))

    def unchanged(self, x, strides=None):
        """A copy, or a product with ones."""
        source, target = (dml.TensorDesc(x.dtype, x.shape, layout) for layout in (x.tensor.Strides, strides))
        if pick(self.rng, [True, False]):
            desc = dml.ops.ElementWiseIdentity(InputTensor=source, OutputTensor=target)
            return self.graph.add(desc, InputTensor=x)["OutputTensor"]
        ones = dml.TensorDesc(x.dtype, x.shape, [0] * (len(x.shape) - 1) + [pick(self.rng, [0, 1])])
        desc = dml.ops.ElementWiseMultiply(ATensor=source, BTensor=ones, OutputTensor=target)
        return self.graph.add(desc, ATensor=x, BTensor=self.leaf(ones, np.ones(x.shape, x.dtype)))["OutputTensor"]

    def before(self, tensor, values):
        distinct = values[tuple(slice(None if stride else 1) for stride in strides_of(tensor))]
        is_writable = not is_four_bit(values.dtype) and not overlaps_itself(distinct.shape, strides_of(tensor))
        if not is_writable or pick(self.rng, [True, False, False]):
            return self.leaf(tensor, values)
        return self.unchanged(self.leaf(dml.TensorDesc(values.dtype, distinct.shape), distinct), strides_of(tensor))

    def after(self, y):
        return y if is_four_bit(numpy_type(y.tensor)) else self.unchanged(y)


def test_an_operator_between_others(device, rng, name):
    case, around = oracles()[OPERATORS[name]](Draw(rng), OPERATORS[name]), Surroundings(rng)
    inputs = {field: around.before(case.desc.tensor(field), values) for field, values in case.inputs.items()}
    outputs = {}
    for field, made in around.graph.add(case.desc, inputs).items():
        named = {f"{field}[{n}]": item for n, item in enumerate(made)} if isinstance(made, list) else {field: made}
        outputs |= {slot: around.after(y) for slot, y in named.items()}
    op = device.compile(around.graph, outputs=outputs)
    print(case.desc, op.explain(), sep="\n")  # pytest shows this for a test that fails
    assert_expected(case, op(around.arrays))
