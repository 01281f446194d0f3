"""Each way in which a recurrence can run, on ordinary values and on those that float16 parts cannot hold.

A GPU runs every test on every path. The interpreter is slow, above all where programs wait for each other, so it takes
only the paths that a test names: each path meets several kinds of cell, and each guard a kernel of each kind.
"""

import dataclasses

import numpy as np
import pytest
import torch

from anydml import TensorDesc, ops
from anydml.backends.cuda.codegen import builder
from anydml.backends.cuda.products import matmul
from anydml.backends.cuda.recurrence import exchange, partition, single_step
from tests.support.accuracy import assert_close, assert_same_bits
from tests.support.guarded import dispatch
from tests.support.recurrence_paths import FEW_ROWS, IS_INTERPRETED, PATHS, Path, chosen, on_paths, take_path
from tests.support.recurrent import expected_outputs, make_case
from tests.support.training import assert_all_close, gru_and_formula, gru_case, results_of, run_host_tensors_on

LENGTHS, INITIAL = "SequenceLengthsTensor", "HiddenInitTensor"

path = pytest.fixture(take_path, name="path")

# The cell, and the paths on which the interpreter runs it.
CELLS = {
    "gru": ({}, ["grid, several tiles each", "per step, many rows"]),
    "gru, reset first": (
        {"direction": "backward", "dtype": "bfloat16", "LinearBeforeReset": False},
        ["one CTA, four rows at a time", "grid", "per step"],
    ),
    "gru, both ways": ({"direction": "bidirectional", "dtype": "float16"}, ["one CTA", "per step, many rows"]),
    "lstm": ({"kind": ops.Lstm, "direction": "backward"}, ["one CTA", "grid", "per step"]),
    "lstm, clipped and coupled": (
        {"kind": ops.Lstm, "dtype": "float16", "ClipThreshold": 1, "UseClipThreshold": True, "CoupleInputForget": True},
        ["one CTA, four rows at a time", "grid, several tiles each"],
    ),
    "rnn": ({"kind": ops.Rnn, "direction": "bidirectional"}, ["one CTA", "grid", "per step, many rows"]),
}


@pytest.mark.parametrize(
    ("path", "cell"),
    [chosen(path in CELLS[cell][1], path, cell) for path in PATHS for cell in CELLS],
    indirect=["path"],
)
def test_ordinary_values(path, cell):
    """In the third step, a slot of the exchange is used again."""
    path.check(*path.case(3 if path.batch < 8 else 2, random_layouts=True, **CELLS[cell][0]))


def check_gradients(path, dtype, **options):
    assert_all_close(*path.gradients(2, dtype, [2, 0, 1] + [2] * (path.batch - 3), **options), dtype)


@on_paths("one CTA, four rows at a time", "grid, several tiles each", "per step")
def test_gradients(path):
    check_gradients(path, torch.float32)


@pytest.mark.slow
@on_paths("one CTA", "grid", "per step, many rows")
def test_gradients_with_two_products_in_half_precision(path):
    check_gradients(path, torch.float16, linear_before_reset=False)


@on_paths("one CTA", among=FEW_ROWS)
def test_gradients_whose_operands_do_not_all_fit_in_the_registers(path, monkeypatch):
    monkeypatch.setattr(partition, "REGISTERS", 2 * (24 + 4))
    assert_all_close(*path.gradients(2), torch.float32)


@on_paths("one CTA")
def test_gradients_of_any_size_keep_their_accuracy_in_each_row(path):
    factors = torch.tensor([1e-25, 1e20, 0] + [1e-7] * (path.batch - 3))[:, None]
    actual, expected = path.gradients(2, weigh=lambda outputs: [output * factors for output in outputs])
    for row in range(3):
        assert_all_close(*([gradient[:, row] for gradient in own[2:4]] for own in (actual, expected)), torch.float32)


@on_paths("one CTA", among=FEW_ROWS)
def test_a_gradient_that_explodes_is_computed_again(path, monkeypatch):
    """The state rests at zero, where every step back multiplies the gradient by some tens."""
    run_host_tensors_on(path.gpu, monkeypatch)
    module, x, hx = gru_case(5, path.batch, 9, path.hidden, bias=False)
    module.weight_hh_l0.data *= 200
    actual, expected = gru_and_formula(module, x * 0, hx * 0)
    assert expected[2].abs().max() > 1e5
    assert_all_close(actual, expected, torch.float32)


@on_paths("one CTA", among=["one CTA", "grid, several tiles each", "per step, many rows"])
def test_gradients_with_64_bit_indices(path, monkeypatch):
    monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", 0)
    steps = 1 if IS_INTERPRETED else 100
    assert_all_close(*path.gradients(steps, lengths=[steps] * path.batch), torch.float32)


@on_paths("one CTA")
def test_an_infinite_gradient_spoils_only_its_row(path):
    factors = torch.ones(path.batch, 1).index_fill(0, torch.tensor(1), torch.inf)
    actual, expected = path.gradients(2, weigh=lambda outputs: outputs[0] * factors)
    assert not actual[1][:, 1].isfinite().any()
    assert_all_close([actual[1][:, ::2]], [expected[1][:, ::2]], torch.float32)


@on_paths("one CTA")
def test_batch_major_order(path):
    desc, inputs = path.case(2)
    x, sequence = desc.InputTensor, desc.OutputSequenceTensor
    x = TensorDesc(x.DataType, x.Sizes, (0, 9, 2 * 9, 1))
    sequence = TensorDesc(x.DataType, sequence.Sizes, (path.hidden, 0, 2 * path.hidden, 1))
    path.check(dataclasses.replace(desc, InputTensor=x, OutputSequenceTensor=sequence), inputs)


@on_paths("grid", "per step")
def test_64_bit_indices(path, monkeypatch):
    monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", 0)
    path.check(*path.case(2))


@on_paths(*PATHS)
def test_a_new_sequence_length_loads_no_kernel(path, monkeypatch):
    monkeypatch.setattr(path.gpu.memory, "_functions", {})
    counts = []
    for steps in 9, 1, 2, 16, 17:
        path.gpu.compile(path.case(steps)[0])
        counts.append(len(path.gpu.memory._functions))
    assert len(set(counts)) == 1


@pytest.mark.parametrize(("width", "dtype"), [(1025, "float16"), (2048, "bfloat16"), (2200, "float16")])
def test_half_precision_inputs_that_are_summed_in_stretches(gpu, rng, monkeypatch, width, dtype):
    monkeypatch.setattr(matmul, "LARGE_PRODUCT", 0)
    desc, inputs = make_case(rng, (2, 3, width, 8), dtype=dtype, absent=[LENGTHS])
    expected, error = expected_outputs(desc, inputs)
    for name, actual in dispatch(gpu.compile(desc), desc, inputs).items():
        assert_close(actual, expected[name], error, name)


def test_float64(gpu, rng):
    desc, inputs = make_case(rng, (2, 2, 5, 18), "bidirectional", "float64", LinearBeforeReset=False)
    outputs, (expected, error) = dispatch(gpu.compile(desc), desc, inputs), expected_outputs(desc, inputs)
    for name, actual in outputs.items():
        assert_close(actual, expected[name], error, name)


@on_paths("one CTA")
@pytest.mark.parametrize("bits", [0xFFFFFFFF, 0xFFFFFFFE, 0x7F800001, 0x7F800000], ids=hex)
def test_nan_of_any_payload_or_infinity_changes_only_its_row(path, bits):
    desc, inputs = path.case(2, absent=[LENGTHS])
    before = path.run(desc, inputs)
    inputs[INITIAL].view(np.uint32)[0, 0, 1, 5] = bits
    for name, after in path.check(desc, inputs).items():
        assert not np.isfinite(after[:, :, 1]).all()
        assert_same_bits(after[:, :, ::2], before[name][:, :, ::2])


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1e-30, 1e-7, 1e3, 1e7, 1e30])
@pytest.mark.parametrize("which", ["all features", "one feature"])
def test_inputs_and_weights_that_make_up_for_each_other(gpu, rng, factor, which, monkeypatch):
    monkeypatch.setattr(single_step, "choose_tile", lambda *_: None)  # so that the projection is a kernel of its own
    desc, inputs = make_case(rng, (1, 3, 9, 20))
    features = slice(None if which == "all features" else 1)
    inputs["InputTensor"][..., features] *= factor
    inputs["WeightTensor"][..., features] /= factor
    Path(gpu, rng, "one CTA").check(desc, inputs)


@pytest.mark.slow
@on_paths("one CTA", "per step")
@pytest.mark.parametrize("factor", [1e-12, 1e-3, 7e4, 1e12])
def test_a_state_and_weights_that_make_up_for_each_other(path, factor):
    """With the update gate shut, the result is near 1 whatever the state, so it shows any error in the products."""
    desc, inputs = path.case(1, absent=[LENGTHS])
    inputs[INITIAL] *= factor
    inputs["RecurrenceTensor"] /= factor
    inputs["BiasTensor"][..., : path.hidden] = -60
    path.check(desc, inputs, error=2e-6)


@on_paths("one CTA")
def test_an_lstm_row_that_is_computed_again_keeps_its_cell(path):
    desc, inputs = path.case(2, kind=ops.Lstm, absent=[LENGTHS])
    inputs[INITIAL][0, 0, 1] *= 1e6
    inputs["RecurrenceTensor"] /= 1e6
    path.check(desc, inputs)


@on_paths("one CTA")
@pytest.mark.parametrize("factor", [0, 1e-25, 1e-6, 1e-3])
def test_small_results_keep_their_relative_accuracy(path, factor):
    desc, inputs = path.case(2 if IS_INTERPRETED else 4, absent=[LENGTHS, "BiasTensor"])
    for name in "InputTensor", INITIAL:
        inputs[name] *= factor
    path.check(desc, inputs, error=2e-6 * factor)


@on_paths("grid", among=["cluster", "grid"])
def test_a_wait_that_expires_gives_nan_and_an_error(path, monkeypatch):
    desc, inputs = path.case(2 if IS_INTERPRETED else 100)
    outputs = {name: np.zeros(getattr(desc, name).Sizes, np.float32) for name in desc.tensor_names()[1]}
    monkeypatch.setattr(exchange, "MAX_POLLS", 1)
    monkeypatch.setattr(path.gpu.memory, "at_once", False, raising=False)
    with pytest.raises(RuntimeError, match="expired"):
        path.gpu.compile(desc)(inputs | outputs)
    assert all(np.isnan(values).all() for values in outputs.values())


@pytest.mark.parametrize(
    ("sizes", "direction", "dtype"),
    [
        ((300, 32, 64, 64), "forward", "float32"),
        ((9, 600, 16, 40), "bidirectional", "float32"),
        ((20, 300, 16, 128), "forward", "float32"),
        ((20, 150, 16, 100), "bidirectional", "bfloat16"),
        ((200, 21, 32, 256), "backward", "float32"),
        ((60, 32, 32, 256), "bidirectional", "float16"),
        ((40, 64, 512, 512), "forward", "float32"),
        ((12, 70, 1100, 1024), "forward", "float16"),
        ((12, 9, 4096, 1024), "bidirectional", "float32"),
        ((6, 80, 100, 1500), "forward", "float32"),
        ((6, 300, 100, 2048), "forward", "float16"),
    ],
    ids=str,
)
def test_full_sized_layers_repeat_their_bits(cuda, rng, sizes, direction, dtype):
    check_full_size(cuda, *make_case(rng, sizes, direction, dtype))


@pytest.mark.parametrize("kind", [ops.Rnn, ops.Lstm], ids=["rnn", "lstm"])
@pytest.mark.parametrize(
    ("sizes", "direction", "dtype"),
    [
        ((20, 300, 16, 96), "forward", "float32"),
        ((20, 150, 16, 128), "bidirectional", "float16"),
        ((100, 21, 32, 256), "backward", "float32"),
        ((20, 64, 512, 512), "bidirectional", "float32"),
        ((12, 70, 100, 1024), "forward", "float16"),
        ((6, 9, 100, 2048), "forward", "float32"),
        ((4, 300, 100, 3000), "forward", "float32"),
    ],
    ids=str,
)
def test_other_full_sized_cells_repeat_their_bits(cuda, rng, kind, sizes, direction, dtype):
    check_full_size(cuda, *make_case(rng, sizes, direction, dtype, kind=kind))


def check_full_size(cuda, desc, inputs):
    op, (expected, error) = cuda.compile(desc), expected_outputs(desc, inputs)
    first = dispatch(op, desc, inputs)
    for name, actual in first.items():
        assert_close(actual, expected[name], error, name)
    for _ in range(5):
        for name, actual in dispatch(op, desc, inputs).items():
            assert_same_bits(actual, first[name], name)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((100, 32, 64, 64), {}),
        ((9, 600, 16, 40), {"bidirectional": True, "linear_before_reset": False}),
        ((20, 300, 16, 128), {"dtype": torch.float16}),
        ((20, 300, 16, 96), {}),
        ((60, 16, 256, 256), {}),
        ((60, 21, 33, 256), {"linear_before_reset": False}),
        ((30, 32, 32, 256), {"bidirectional": True, "dtype": torch.bfloat16}),
        ((40, 64, 512, 512), {}),
        ((40, 64, 512, 512), {"dtype": torch.float16}),
        ((12, 70, 600, 1024), {"bidirectional": True}),
        ((4, 80, 100, 1500), {}),
        ((4, 20, 100, 2048), {"dtype": torch.float16, "linear_before_reset": False}),
    ],
    ids=str,
)
def test_full_sized_gradients_repeat_their_bits(cuda, sizes, options):
    torch.manual_seed(0)
    case = gru_case(*sizes, device="cuda", **options)
    lengths = torch.randint(sizes[0] // 2, sizes[0] + 1, sizes[1:2]).tolist()
    actual, expected = gru_and_formula(*case, lengths)
    assert_all_close(actual, expected, case[1].dtype)
    for _ in range(3):
        again = results_of(lambda x, hx: case[0](x, hx, lengths=lengths), case[1:], case[0].parameters())
        torch.testing.assert_close(again, actual, rtol=0, atol=0)
