"""GPU arrays of each library under the binding rules. A pretended one lets the interpreter run these too."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch

import anydml as dml
from anydml import TensorDesc, ops
from anydml.backends.cuda import discovery
from tests.support.examples import COLUMNS, DOUBLED, PACKED, PADDED, arrays_for, counting, doubling, example, refused
from tests.support.gpu import Pretended


def on_host(array):
    if isinstance(array, Pretended):
        return array.array
    if isinstance(array, torch.Tensor):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


class Library:
    """`put` copies a host array to the GPU, and `view` applies a function that only indexes or reshapes."""

    def __init__(self, name, request):
        self.name, self.view = name, lambda array, function: function(array)
        self.device = request.getfixturevalue("interpreter" if name == "pretended" else "cuda")
        if name == "pretended":
            self.put, self.kind = lambda values: Pretended(values.copy()), torch.Tensor
            self.view = lambda array, function: Pretended(function(array.array))
            request.getfixturevalue("monkeypatch").setattr(discovery, "open_gpu", lambda index: self.device.memory)
        elif name == "torch":
            self.put, self.kind = lambda values: torch.from_numpy(values).cuda(), torch.Tensor
        else:
            self.put = pytest.importorskip({"jax": "jax.numpy"}.get(name, name)).asarray
            self.kind = type(self.put(counting(1)))


@pytest.fixture(params=["pretended", "torch", "cupy", "jax"])
def any_library(request):
    return Library(request.param, request)


@pytest.fixture(params=["pretended", "torch", "cupy"])
def library(request):
    """One whose arrays have strides and can be written."""
    return Library(request.param, request)


@pytest.fixture(params=["call", "bind"])
def dispatch(request):
    return (lambda op, **tensors: op(**tensors)) if request.param == "call" else lambda op, **t: op.bind(**t)()


@pytest.mark.parametrize("target", [PACKED, PADDED, COLUMNS], ids=str)
def test_results_are_of_the_inputs_kind(any_library, target):
    y = doubling(any_library.device, target=target)(InputTensor=any_library.put(counting(2, 3)))["OutputTensor"]
    assert isinstance(y, any_library.kind)
    assert on_host(y).tolist() == DOUBLED


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_function_runs_where_its_arrays_live(any_library, dtype):
    x = (counting(2, 3) - 2).astype(dtype)
    for _ in range(2):
        y = dml.activation_leaky_relu(any_library.put(x), alpha=0.5)
        assert isinstance(y, any_library.kind)
        assert (on_host(y).dtype, on_host(y).tolist()) == (dtype, [[-1, -0.5, 0], [1, 2, 3]])
    assert isinstance(dml.activation_leaky_relu(x, alpha=0.5), np.ndarray)


def test_bfloat16(any_library):
    if any_library.name == "torch":
        x = torch.tensor([-2, 3], dtype=torch.bfloat16, device="cuda")
    else:
        x = any_library.put(np.array([-2, 3], ml_dtypes.bfloat16))
    y = dml.activation_leaky_relu(x, alpha=0.5)
    assert str(y.dtype).endswith("bfloat16")
    assert (y if isinstance(y, torch.Tensor) else on_host(y)).tolist() == [-1, 3]


def test_a_function_with_several_inputs_and_outputs(any_library):
    x, dy, scale = counting(2, 3, 4), counting(2, 3, 4) % 5, counting(3) + 1
    arrays = x, dy, np.zeros(3, np.float32), np.full(3, 4, np.float32), scale
    results = dml.batch_normalization_grad(*map(any_library.put, arrays), epsilon=0, axis=1)
    expected = dy * scale[:, None] / 2, (dy * x).sum((0, 2)) / 2, dy.sum((0, 2))
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(on_host(result), wanted, rtol=1e-6)


def test_a_gru_with_weights_from_torch(any_library):
    torch.manual_seed(0)
    layer, x = torch.nn.GRU(4, 5).requires_grad_(False), torch.randn(3, 2, 4)
    weights = dml.gru_weights_from_torch(*(any_library.put(p.numpy()) for p in layer.parameters()))
    assert all(isinstance(weight, any_library.kind) for weight in weights)
    again = [any_library.put(on_host(weight)) for weight in weights]
    sequence, _ = dml.gru(any_library.put(x.numpy()), *again, linear_before_reset=True)
    np.testing.assert_allclose(on_host(sequence)[:, 0], layer(x)[0], atol=2e-6)


def test_a_binding_uses_the_arrays_own_memory_and_keeps_it_alive(library):
    x, y = library.put(np.zeros((2, 3), np.float32)), library.put(np.zeros((2, 3), np.float32))
    run = doubling(library.device).bind(InputTensor=x, OutputTensor=y)
    doubling(library.device)(InputTensor=counting(2, 3) / 2, OutputTensor=x)
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert run() is None
    assert (alive() is not None, on_host(y).tolist()) == (True, DOUBLED)
    del run
    assert alive() is None


@pytest.mark.parametrize("start", [0, 1])
def test_flat_buffers_are_used_through_the_strides_and_gaps_are_left(library, dispatch, start):
    x, y = library.put(counting(20) - start), library.put(np.full(9 + start, -1, np.float32))
    x, part = (library.view(array, lambda a: a[start:]) for array in (x, y))
    dispatch(doubling(library.device, PADDED, PADDED), InputTensor=x, OutputTensor=part)
    assert on_host(y).tolist() == [-1] * start + [0, 2, 4, -1, 8, 10, 12, -1, -1]


def test_leading_ones_do_not_matter(library, dispatch):
    op = doubling(library.device, TensorDesc("float32", (1, 1, 2, 3)), TensorDesc("float32", (1, 1, 2, 3)))
    y = library.put(np.zeros((1, 1, 1, 2, 3), np.float32))
    dispatch(op, InputTensor=library.put(counting(2, 3)), OutputTensor=y)
    assert on_host(y).tolist() == [[[DOUBLED]]]


OTHER_LAYOUTS = {
    "columns": lambda a: a[:3, :2].T,
    "a slice": lambda a: a[:2, 1:7:2],
    "reversed": lambda a: a[1::-1, 4:1:-1],
}


@pytest.mark.parametrize("layout", OTHER_LAYOUTS)
def test_a_call_copies_another_layout_and_bind_refuses_it(library, layout):
    if (library.name, layout) == ("torch", "reversed"):
        pytest.skip("PyTorch has no negative strides")
    op, pick, expected = doubling(library.device), OTHER_LAYOUTS[layout], counting(4, 8)
    memory, packed = library.put(expected), library.put(counting(2, 3))
    x = library.view(memory, pick)
    with refused("InputTensor", "never copies", expected=(3, 1)):
        op.bind(InputTensor=x, OutputTensor=packed)
    with refused("OutputTensor", "never copies"):
        op.bind(InputTensor=packed, OutputTensor=x)
    op(InputTensor=x, OutputTensor=packed)
    np.testing.assert_equal(on_host(packed), 2 * pick(expected))
    op(InputTensor=x, OutputTensor=x)
    assert dml.activation_linear(x, alpha=3, beta=0, out=x) is x
    pick(expected)[...] *= 6
    np.testing.assert_equal(on_host(memory), expected)


def test_an_address_that_is_no_multiple_of_the_element(library):
    if library.name == "torch":
        pytest.skip("PyTorch makes no such tensor")
    memory = library.put(np.frombuffer(b"\7" + counting(6).tobytes() + b"\7", np.uint8))
    x, op = library.view(memory, lambda a: a[1:-1].view(np.float32)), doubling(library.device)
    with refused("InputTensor", "never copies", expected="a multiple of 4"):
        op.bind(InputTensor=x, OutputTensor=x)
    op(InputTensor=x, OutputTensor=x)
    dml.activation_linear(x, alpha=3, beta=0, out=x)
    assert on_host(memory).tobytes() == b"\7" + (6 * counting(6)).tobytes() + b"\7"


def test_a_broadcast_tensor_takes_only_a_broadcast_array(library):
    op = doubling(library.device, TensorDesc("float32", (2, 3), (0, 2)))
    broadcast = torch.broadcast_to if library.name == "torch" else np.broadcast_to
    x = library.view(library.put(counting(3)), lambda a: broadcast(a, (2, 3)))
    assert on_host(op(InputTensor=x)["OutputTensor"]).tolist() == [[0, 2, 4]] * 2
    with refused("InputTensor", "Broadcast"):
        op(InputTensor=library.put(counting(2, 3)))
    with refused("OutputTensor"):
        doubling(library.device)(InputTensor=counting(2, 3), OutputTensor=x)


@pytest.mark.parametrize(
    ("value", "attributes"),
    [
        (np.zeros((2, 3), np.float16), {"actual": "FLOAT16", "expected": "FLOAT32"}),
        (np.zeros((2, 3), bool), {}),
        (counting(3, 2), {"actual": (3, 2), "expected": (2, 3)}),
        (counting(1).reshape(()), {"actual": ()}),
        (counting(5), {"actual": 20, "expected": "at least 24"}),
        (counting(0), {"actual": 0}),
    ],
    ids=lambda value: f"{value.dtype}{value.shape}" if isinstance(value, np.ndarray) else "",
)
def test_a_wrong_array(any_library, dispatch, value, attributes):
    with refused("InputTensor", operator="ACTIVATION_LINEAR", **attributes):
        dispatch(doubling(any_library.device), InputTensor=any_library.put(value), OutputTensor=counting(2, 3))


def test_overlaps(library, dispatch):
    op, memory = doubling(library.device), library.put(counting(24))
    with refused("OutputTensor", "same start", actual="InputTensor"):
        dispatch(op, InputTensor=memory, OutputTensor=library.view(memory, lambda a: a[5:]))
    dispatch(op, InputTensor=memory, OutputTensor=memory)
    alternate, later = TensorDesc("float32", (2, 3), (16, 1)), library.view(memory, lambda a: a[4:])
    with refused("OutputTensor", "overlaps"):
        dispatch(
            doubling(dml.Device("cuda", strict=True), alternate, alternate), InputTensor=memory, OutputTensor=later
        )
    dispatch(doubling(library.device, alternate, alternate), InputTensor=memory, OutputTensor=later)
    assert on_host(memory)[[3, 4, 5, 6, 7, 20, 21, 22]].tolist() == [6, 0, 4, 8, 7, 32, 34, 36]


def test_strict_alignment(library, dispatch):
    x = library.view(library.put(counting(7)), lambda a: a[1:])
    with refused("InputTensor", expected="a multiple of 16"):
        dispatch(doubling(dml.Device("cuda", strict=True)), InputTensor=x, OutputTensor=counting(6))


def test_host_and_gpu_arrays_may_be_mixed(library, dispatch):
    between, y = library.put(np.zeros(6, np.float32)), np.full(8, -1, np.float32)
    dispatch(doubling(library.device), InputTensor=counting(2, 3), OutputTensor=between)
    dispatch(doubling(library.device, target=PADDED), InputTensor=between, OutputTensor=y)
    assert y.tolist() == [0, 4, 8, -1, 12, 16, 20, -1]


def test_a_gpu_array_bound_as_an_input_only(any_library):
    y = np.zeros((2, 3), np.float32)
    doubling(any_library.device).bind(InputTensor=any_library.put(counting(2, 3)), OutputTensor=y)()
    assert y.tolist() == DOUBLED


def test_constants_may_be_on_the_gpu_and_are_copied(library):
    x = library.put(counting(2, 3).T.copy())
    op = doubling(library.device, constants={"InputTensor": library.view(x, lambda a: a.T)})
    dml.activation_linear(x, alpha=0, beta=0, out=x)
    assert op()["OutputTensor"].tolist() == DOUBLED


def test_arrays_on_the_wrong_device(any_library):
    x = any_library.put(counting(2, 3))
    for name in "cpu", "reference":
        with refused("InputTensor", actual="an array on cuda:0", expected="one in host memory"):
            doubling(dml.Device(name))(InputTensor=x)
    with refused("OutputTensor", operator="ACTIVATION_RELU", actual="an array in host memory"):
        dml.activation_relu(x, out=counting(2, 3))
    elsewhere = Pretended(counting(2, 3), gpu=5)
    with refused("InputTensor", actual="an array on cuda:5", expected="one on cuda:0"):
        doubling(any_library.device)(InputTensor=elsewhere)
    with refused("OutputTensor", actual="an array on cuda:5", expected="one on cuda:0"):
        dml.activation_relu(x, out=elsewhere)


@pytest.mark.parametrize("name", ["pretended", "jax"])
def test_a_read_only_output(request, dispatch, name):
    library = Library(name, request)
    y = Pretended(np.frombuffer(bytes(24), np.float32)) if name == "pretended" else library.put(counting(6))
    with refused("OutputTensor", actual="read-only memory"):
        dispatch(doubling(library.device), InputTensor=counting(6), OutputTensor=y)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(torch.Tensor.requires_grad_, "detach"), (torch._neg_view, "resolve_neg"), (torch.Tensor.to_sparse, None)],
    ids=["gradient", "negation", "sparse"],
)
def test_tensors_that_are_more_than_their_memory(cuda, dispatch, spoil, reason):
    with refused("InputTensor", reason):
        dispatch(doubling(cuda), InputTensor=spoil(torch.ones(2, 3, device="cuda")), OutputTensor=counting(6))


def test_a_call_allocates_only_its_output(cuda):
    x = torch.ones(1 << 20, device="cuda")
    dml.activation_relu(x)
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    dml.activation_relu(x)
    assert torch.cuda.max_memory_allocated() - before == x.nbytes


def test_an_output_too_large_for_the_gpu(cuda):
    x = torch.ones(1, device="cuda").expand(1 << 18, 1 << 18)
    with pytest.raises(MemoryError):
        dml.activation_relu(x)


def test_a_state_is_updated_in_place(library):
    desc = example(ops.Gru)
    op, inputs = library.device.compile(desc), arrays_for(desc)
    expected = op(inputs)["OutputSingleTensor"]
    for put in np.copy, library.put:
        state = put(inputs["HiddenInitTensor"])
        op(inputs | {"HiddenInitTensor": state}, OutputSingleTensor=state)
        np.testing.assert_allclose(on_host(state), expected, atol=1e-6)
