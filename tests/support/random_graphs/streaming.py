"""Generators for what streaming models are made of: histories, shuffles, shared values and small recurrent layers."""

import math

import anydml as dml
from tests.support.random_graphs import movement
from tests.support.random_graphs.recipe import is_float


def siblings(r):
    """A value with several readers, which are joined or not."""
    x = r.pick()
    shared = r.call(dml.element_wise_add, x, r.second_operand(x), is_exact=True)
    functions = dml.element_wise_multiply, dml.element_wise_subtract, dml.element_wise_max
    readers = [
        r.call(r.choose(*functions), shared, r.second_operand(shared), is_exact=True) for _ in range(r.between(2, 3))
    ]
    return r.call(dml.join, readers, axis=r.between(0, len(x.shape) - 1), is_exact=True) if r.chance(0.5) else readers


def history(r):
    """A new part is appended to an input, whose oldest part is then dropped."""
    x = r.pick_any()
    axis = r.between(0, len(x.shape) - 1)
    joined = r.call(dml.join, [r.leaf(r.random(x.shape, x.dtype), "input"), x], axis=axis, is_exact=True)
    offsets = [int(other == axis) for other in range(len(x.shape))]
    return r.call(dml.slice1, joined, input_window_offsets=offsets, is_exact=True)


def transposed_join(r):
    joined = movement.join(r)
    return (
        r.call(movement.written_with_strides, joined, strides=_any_strides(r, joined))
        if is_float(joined.dtype)
        else joined
    )


def _any_strides(r, x):
    return movement.packed_strides(x.shape, r.rng.permutation(len(x.shape)).tolist())


def grouped_recurrence(r):
    """Layers of one form, on one sequence or each on the last one's. Their weights are constants."""
    x = r.pick(lambda value: is_float(value.dtype) and math.prod(value.shape) < 8000)
    steps, rows = (
        r.choose(*(n for n in (1, 2, 3, 5) if size % n == 0)) for size in (x.shape[0], math.prod(x.shape[1:]))
    )
    inputs = min(math.prod(x.shape) // (steps * rows), r.choose(3, 8, 40))
    # A product of one row of half-precision numbers adds in another order.
    x = (
        movement.reshaped(r, x, (steps, rows, inputs))
        if steps * rows > 1
        else r.leaf(r.random((3, 5, 8), x.dtype), "input")
    )
    function, gates = r.choose((dml.gru, 3), (dml.gru, 3), (dml.lstm, 4), (dml.rnn, 1))
    options = {"linear_before_reset": r.chance(0.5)} if function is dml.gru else {}
    hidden, count, has_bias, has_state = r.choose(2, 4, 4, 7, 8, 16), r.between(1, 2), r.chance(0.7), r.chance(0.5)
    sequences = []
    for _ in range(r.between(1, 3)):
        shapes = (count, gates * hidden, x.shape[2]), (count, gates * hidden, hidden), (count, 2 * gates * hidden)
        *weights, bias = (r.leaf(r.random(shape, x.dtype, 0.5), "constant") for shape in shapes)
        state = r.leaf(r.random((count, x.shape[1], hidden), x.dtype), "input") if has_state else None
        direction = "bidirectional" if count == 2 else r.choose("forward", "backward")
        sequence, *_ = r.call(function, x, *weights, bias if has_bias else None, state, direction=direction, **options)
        sequences.append(sequence)
        if r.chance(0.2):
            x = movement.reshaped(r, sequence, (*x.shape[:2], hidden))
    return r.call(dml.join, sequences, axis=r.between(0, 3), is_exact=True)


GENERATORS = {siblings: 6, history: 3, transposed_join: 3, grouped_recurrence: 5}
GENERATORS |= {movement.join: 6, movement.reinterpret: 3, movement.split: 2, movement.scatter: 1, movement.pad: 1}
