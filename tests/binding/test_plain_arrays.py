"""What an array says of itself is never dropped: neither its type, nor a mask, a tangent or the like."""

import array
import ctypes

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import anydml as dml
import anydml.pydirectml as pydml
from anydml import TensorDesc, ops
from tests.support.examples import DOUBLED, PACKED, counting, doubling, refused

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

CPU = dml.Device("cpu")
DOUBLING = ops.ActivationLinear(InputTensor=PACKED, OutputTensor=PACKED, Alpha=2, Beta=0)


def pydirectml_binding(data):
    desc = pydml.TensorDesc(pydml.FLOAT32, [2, 3])
    return pydml.Binding(pydml.input_tensor(pydml.GraphBuilder(pydml.Device(False)), 0, desc), data)


WAYS_TO_A_TENSOR = {
    "a call": lambda x: doubling(CPU)(InputTensor=x),
    "a call's output": lambda x: doubling(CPU)(InputTensor=counting(6), OutputTensor=x),
    "bind": lambda x: doubling(CPU).bind(InputTensor=x, OutputTensor=counting(6)),
    "constants": lambda x: doubling(CPU, constants={"InputTensor": x}),
    "a graph's constant for a tensor": lambda x: dml.Graph().constant(x, PACKED),
    "a graph's node": lambda x: dml.Graph().add(DOUBLING, InputTensor=x),
}
WAYS_IN = WAYS_TO_A_TENSOR | {
    "a function": lambda x: [dml.activation_relu(value) for value in (counting(2, 3), x)],
    "out": lambda x: [dml.activation_relu(counting(2, 3), out=value) for value in (counting(2, 3), x)],
    "a list": lambda x: [dml.join([counting(2, 3), value], axis=0) for value in (counting(2, 3), x)],
    "a graph's constant": lambda x: dml.Graph().constant(x),
    "arithmetic": lambda x: dml.Graph().input("x", PACKED) + x,
    "weights": lambda x: dml.gru_weights_from_torch([x, x], counting(2, 3, 1)),
    "PyDirectML": pydirectml_binding,
    "PyDirectML, in lists": lambda x: pydirectml_binding([(x,)]),
    "PyDirectML's TensorData": lambda x: pydml.TensorData([x]),
}


class WithUnits(np.ndarray):
    unit = "km"


def without_storage(x):
    x.untyped_storage().resize_(0)
    return x


def fake(x):
    return torch._subclasses.FakeTensorMode().from_tensor(x)


# Each makes one from a tensor, and has the words of its fix.
MORE_THAN_MEMORY = {
    "masked": (lambda x: np.ma.masked_array(x.numpy(), x.numpy() > 2), "filled"),
    "masked, with nothing hidden yet": (lambda x: np.ma.masked_array(x.numpy()), "filled"),
    "units": (lambda x: x.numpy().view(WithUnits), "unit you mean"),
    "gradient": (torch.Tensor.requires_grad_, "detach"),
    "tangent": (lambda x: forward_ad.make_dual(x, x.clone()), "tangent.*detach"),
    "masked tensor": (lambda x: torch.masked.masked_tensor(x, x > 2), "to_tensor"),
    "nested": (lambda x: torch.nested.nested_tensor(list(x)), "to_padded_tensor"),
    "jagged": (lambda x: torch.nested.nested_tensor(list(x), layout=torch.jagged), "to_padded_tensor"),
    "sparse": (torch.Tensor.to_sparse, "to_dense"),
    "compressed rows": (torch.Tensor.to_sparse_csr, "to_dense"),
    "quantised": (lambda x: torch.quantize_per_tensor(x, 0.5, 0, torch.quint8), "dequantize"),
    "negated": (lambda x: torch.complex(x, x).conj().imag, "resolve_neg"),
    "conjugate": (lambda x: torch.complex(x, x).conj(), "resolve_conj"),
    "zeros without memory": (lambda x: torch._efficientzerotensor(x.shape), "clone"),
    "freed": (without_storage, "freed"),
    "meta": (lambda x: x.to("meta"), "no values"),
    "lazy": (lambda x: torch.nn.UninitializedBuffer(), "lazy module"),
    "a wrapper": (fake, "FakeTensor"),
}


@pytest.mark.parametrize("kind", MORE_THAN_MEMORY)
def test_an_array_that_means_more_than_its_memory_is_refused_every_way_in(kind):
    make, fix = MORE_THAN_MEMORY[kind]
    with forward_ad.dual_level():
        value = make(torch.tensor(counting(2, 3)))
        for name, way in WAYS_IN.items():
            if (kind, name) == ("gradient", "weights"):  # A layer's parameters are what that function is for.
                continue
            with pytest.raises(dml.ValidationError, match=fix):
                way(value)


@pytest.mark.parametrize("kind", ["tangent", "masked tensor", "nested", "freed"])
def test_so_is_one_on_the_gpu(cuda, kind):
    make, fix = MORE_THAN_MEMORY[kind]
    with forward_ad.dual_level():
        value = make(torch.ones(2, 3, device="cuda"))
        for way in dml.activation_relu, lambda x: doubling(cuda)(InputTensor=x):
            with pytest.raises(dml.ValidationError, match=fix):
                way(value)


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.functionalize, torch.func.jacfwd])
def test_a_transform_of_torch_func_is_refused(transform):
    with refused("InputTensor", "outside the transform"):
        transform(dml.activation_relu)(torch.ones(2, 3))


def test_a_custom_function_may_supply_the_tangent():
    class Double(torch.autograd.Function):
        forward = jvp = staticmethod(lambda ctx, x: dml.activation_linear(x, alpha=2, beta=0))

    with forward_ad.dual_level():
        y = forward_ad.unpack_dual(Double.apply(forward_ad.make_dual(torch.ones(1), torch.full((1,), 3.0))))
        assert (y.primal.item(), y.tangent.item()) == (2, 6)


def test_subclasses_that_are_only_their_memory_are_taken(tmp_path):
    class Tagged(torch.Tensor):
        pass

    np.save(tmp_path / "x.npy", x := counting(2, 3))
    tensor = torch.tensor(x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for value in x.view(np.recarray), mapped, torch.nn.Parameter(tensor, False), tensor.as_subclass(Tagged):
        assert doubling(CPU)(InputTensor=value)["OutputTensor"].tolist() == DOUBLED


OTHER_TYPES = {
    "float64": lambda: np.zeros(6),
    "int32": lambda: np.zeros((2, 3), np.int32),
    "int8": lambda: np.zeros(24, np.int8),
    "bool": lambda: np.zeros(24, bool),
    "big-endian": lambda: np.zeros(6, ">f4"),
    "records": lambda: np.zeros(6, "i2,i2"),
    "array.array": lambda: array.array("i", range(6)),
    "ctypes": lambda: (ctypes.c_double * 6)(),
    "big-endian ctypes": lambda: (ctypes.c_float.__ctype_be__ * 6)(),
}


@pytest.mark.parametrize("kind", OTHER_TYPES)
def test_data_of_another_type_is_not_read_as_bits(kind):
    for way in WAYS_TO_A_TENSOR.values():
        for value in OTHER_TYPES[kind](), memoryview(OTHER_TYPES[kind]()):
            with pytest.raises(dml.ValidationError, match="expected FLOAT32"):
                way(value)


def test_a_typed_memoryview_is_no_buffer_of_four_bit_elements():
    scale, small = TensorDesc("float32", (1,)), TensorDesc("int4", (4,))
    desc = ops.Dequantize(
        InputTensor=small,
        QuantizationType="scale",
        QuantizationTensors=[scale],
        OutputTensor=TensorDesc("float32", (4,)),
    )
    op, x = CPU.compile(desc, constants={"QuantizationTensors": [np.float32([1])]}), np.int16([0x1111])
    with refused("InputTensor", "INT16"):
        op(InputTensor=x.data)
    assert op(InputTensor=x.data.cast("B"))["OutputTensor"].tolist() == [1] * 4


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x.reshape(3, 2).data,
        lambda x: x.view(np.uint8).data,
        lambda x: x.view(np.int32).data.cast("B"),
        lambda x: memoryview(ctypes.create_string_buffer(x.tobytes())),
        lambda x: array.array("f", x),
        lambda x: (ctypes.c_float * 6)(*x),
    ],
)
def test_raw_bytes_and_buffers_of_the_tensors_type_are_read(wrap):
    assert doubling(CPU)(InputTensor=wrap(counting(6)))["OutputTensor"].tolist() == DOUBLED
