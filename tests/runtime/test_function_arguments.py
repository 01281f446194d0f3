"""The arguments that are particular to each family's functions: axes, sizes and scales, and a GRU's tensors."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml import ops
from tests.support.accuracy import assert_close, wide
from tests.support.examples import channel_vectors, noise, refused


@pytest.mark.parametrize("axis", [1, -3, (1,), np.int64(1), np.array([1])], ids=repr)
def test_batch_normalization_grad_along_an_axis(axis):
    x, dy, (mean, variance, scale) = noise(3, 3, 3, 3), noise(3, 3, 3, 3, seed=1), channel_vectors(3)
    leaves = [wide(values).requires_grad_() for values in (x, scale, mean)]
    y = F.batch_norm(leaves[0], wide(mean), wide(variance), *leaves[1:])
    result = dml.batch_normalization_grad(x, dy, mean, variance, scale, axis=axis)
    assert result._fields == ("output_gradient", "output_scale_gradient", "output_bias_gradient")
    for actual, expected in zip(result, torch.autograd.grad(y, leaves, wide(dy)), strict=True):
        assert_close(actual, expected, 2e-5)


def test_statistics_take_the_shape_of_the_scale():
    x = noise(2, 3, 4)
    means = x.mean(1, np.float64)
    for axis, expected in (None, means[:, None]), ((0, 2), means[:, None]), ((0, 2), means), ((2, 0), means.T):
        scale = np.ones(expected.shape, np.float32)
        assert_close(dml.batch_normalization_training(x, scale, scale, axis=axis).output_mean, expected, 1e-6)


@pytest.mark.parametrize("axis", [None, 4, -5, (1, 1), (1, -3), 1.0, "1", "", True, [None]], ids=repr)
def test_the_axis_is_never_guessed(axis):
    x = noise(2, 3, 4, 5)
    with refused("axis", operator="BATCH_NORMALIZATION_GRAD"):
        dml.batch_normalization_grad(x, x, *channel_vectors(3), axis=axis)


def test_statistics_that_do_not_lie_along_the_axis():
    x = noise(2, 3, 4, 5)
    for axis, shape in (2, (3,)), ((1, 2), (3,)), (2, (1, 3, 1, 1)), (None, (1, 1, 3, 1, 1)):
        with refused("MeanTensor"):
            dml.batch_normalization_grad(x, x, *(v.reshape(shape) for v in channel_vectors(3)), axis=axis)


@pytest.mark.parametrize("sequence", [tuple, list])
def test_out_for_some_of_several_outputs(sequence):
    x, out = noise(2, 3, 4), np.zeros((3, 2), np.float32)
    arguments = x, x, *channel_vectors(3)
    result = dml.batch_normalization_grad(*arguments, axis=1, out=sequence([None, None, out[:, 1]]))
    assert result.output_gradient.shape == x.shape
    assert_close(out, np.stack([np.zeros(3), x.sum((0, 2), np.float64)], 1), 1e-5)
    with refused("out", actual=1, expected=3):
        dml.batch_normalization_grad(*arguments, axis=1, out=x.copy())
    with refused("OutputScaleGradientTensor", actual="OutputBiasGradientTensor"):
        dml.batch_normalization_grad(*arguments, axis=1, out=(None, out[:, 0], out[:, 0]))


def test_resampling_defaults_to_half_pixel_and_the_ratio_of_the_sizes():
    x, dy = wide(noise(1, 2, 10, 7)).requires_grad_(), noise(1, 2, 7, 14)
    y = F.interpolate(x, (7, 14), mode="bilinear")
    for options in {"sizes": y.shape}, {"scales": (1, 1, 0.7, 2)}:  # in float32, 10 * 0.7 is below 7
        assert_close(dml.resample1(noise(1, 2, 10, 7), interpolation_mode="linear", **options), y.detach(), 2e-6)
    dx = dml.resample_grad(dy, sizes=x.shape, interpolation_mode=dml.InterpolationMode.LINEAR)
    assert_close(dx, torch.autograd.grad(y, x, wide(dy))[0], 4e-6)


def test_offsets_are_a_number_or_one_for_each_axis():
    x, options = np.array([[0, 4]], np.float32), {"sizes": (1, 4), "interpolation_mode": "linear"}
    y = dml.resample1(x, **options, input_pixel_offsets=0, output_pixel_offsets=np.zeros(2))
    assert y.tolist() == [[0, 2, 4, 4]]
    with pytest.warns(UserWarning, match="exchanged") as caught:
        dml.resample_grad(x, **options, input_pixel_offsets=-0.5, output_pixel_offsets=0.5)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("sizes", {}),
        ("sizes", {"sizes": 8}),
        ("sizes[1]", {"sizes": (2, 4.0)}),
        ("sizes[0]", {"sizes": (-1, 4)}),
        ("OutputTensor", {"sizes": (8,)}),
        ("OutputTensor", {"sizes": ()}),
        ("OutputTensor", {"sizes": (2, 0)}),
        ("OutputTensor", {"sizes": (2**40, 2**40)}),
        ("OutputTensor", {"scales": (1, 0.01)}),
        *[("Scales", {"scales": bad}) for bad in (2, (2,), (1, 1, 2), (1, 0), (1, -2), (1, np.nan), (1, "2"))],
        ("InterpolationMode", {"sizes": (2, 6), "interpolation_mode": "bilinear"}),
        ("InputPixelOffsets", {"sizes": (2, 6), "input_pixel_offsets": None}),
        ("OutputPixelOffsets", {"sizes": (2, 6), "output_pixel_offsets": [0]}),
    ],
    ids=str,
)
def test_wrong_resampling_arguments(field, options):
    with refused(field, operator="RESAMPLE1"):
        dml.resample1(noise(2, 3), **{"interpolation_mode": "linear", **options})


def test_gru_defaults_to_sigmoid_and_tanh_and_needs_no_leading_ones():
    x, weight, recurrence, bias, initial = noise(4, 2, 3), noise(15, 3), noise(15, 5) / 4, noise(30), noise(2, 5) / 4
    layer = torch.nn.GRU(3, 5, dtype=torch.float64).requires_grad_(False)
    for parameter, values in zip(layer.parameters(), (weight, recurrence, bias[:15], bias[15:]), strict=True):
        parameter.copy_(wide(values)[np.r_[5:10, :5, 10:15]])
    sequence, single = layer(wide(x), wide(initial)[None])
    result = dml.gru(x, weight, recurrence, bias, initial, linear_before_reset=True)
    assert_close(result.output_sequence, sequence[:, None], 2e-6)
    assert_close(result.output_single, single[None], 2e-6)

    lengths = np.array([4, 1], np.uint32)
    dml.gru(x, weight, recurrence, bias, initial, lengths, linear_before_reset=True, out=(None, initial))
    assert_close(initial, sequence[[3, 0], [0, 1]], 2e-6)


def test_gru_tells_its_optional_inputs_apart():
    """The same array is a valid bias, and no valid initial state, so the remembered call must not serve both."""
    x, weight, recurrence, either = noise(2, 6, 1), noise(3, 1), noise(3, 1, seed=1), noise(1, 6)
    dml.gru(x, weight, recurrence, either, linear_before_reset=False)
    with refused("HiddenInitTensor"):
        dml.gru(x, weight, recurrence, None, either, linear_before_reset=False)


@pytest.mark.parametrize(
    ("field", "changes"),
    [
        ("WeightTensor", {"weight": None}),
        ("WeightTensor", {"weight": noise(3, 15)}),
        ("InputTensor", {"input": noise(1, 1, 4, 2, 3)}),
        ("RecurrenceTensor", {"direction": "bidirectional"}),
        ("SequenceLengthsTensor", {"sequence_lengths": np.array([1, 2])}),
        ("SequenceLengthsTensor", {"sequence_lengths": [1, 2]}),
        ("Direction", {"direction": "reverse"}),
        ("LinearBeforeReset", {"linear_before_reset": None}),
        ("ActivationDescs", {"activations": ops.ActivationTanh()}),
        ("ActivationDescs", {"activations": [ops.ActivationTanh()]}),
        ("ActivationDescs[0]", {"activations": [dml.activation_sigmoid, dml.activation_tanh]}),
    ],
)
def test_wrong_gru_arguments(field, changes):
    arguments = {"input": noise(4, 2, 3), "weight": noise(15, 3), "recurrence": noise(15, 5)}
    with refused(field, operator="GRU"):
        dml.gru(**{**arguments, "linear_before_reset": True, **changes})
