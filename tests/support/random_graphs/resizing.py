"""Builds a recipe's graph again for another batch, height and width, which may be symbols."""

import math

import numpy as np

import anydml as dml
from anydml.core.layout import memory_order, packed_strides
from anydml.core.tensor import strides_of
from tests.support.random_graphs.movement import reinterpreted, written_with_strides
from tests.support.random_graphs.recipe import Value, listed, mapped

# The other operands of these are weights, whose sizes are their own.
_WITH_WEIGHTS = (dml.convolution, dml.gemm, dml.gru, dml.matrix_multiply_integer, dml.gather)


def resized_network(recipe, batch, height, width):
    """Leaves and attributes follow the sizes of the operand beside them. A node that no longer fits is left out."""
    graph = dml.Graph()
    first = recipe.values[0]
    made = {first.name: _input(graph, first, (batch, first.shape[1], height, width))}
    for values, function, arguments, attributes in recipe.calls:
        operands = []
        mapped(arguments, Value, operands.append)
        model = next((operand for operand in operands if operand.name in made), None)
        if any(operand.name not in made and operand.name not in recipe.arrays for operand in operands):
            continue
        for leaf in (operand for operand in operands if operand.name not in made):
            sizes = leaf.shape if not model or function in _WITH_WEIGHTS else _following(leaf, model, made[model.name])
            is_constant = leaf.name not in recipe.inputs and sizes == leaf.shape
            made[leaf.name] = graph.constant(recipe.arrays[leaf.name]) if is_constant else _input(graph, leaf, sizes)
        if model:
            attributes = _resized_attributes(function, attributes, model.expression, made[model.name])
        try:
            results = listed(function(*mapped(arguments, Value, lambda value: made[value.name]), **attributes))
        except dml.ValidationError:
            continue
        made.update(zip((value.name for value in values), results, strict=True))
    names = [*(value.name for value in recipe.outputs if value.name in made), list(made)[-1]]
    return graph.network({f"out_{name}": made[name] for name in names})


def _input(graph, leaf, sizes):
    order = memory_order(leaf.shape, strides_of(leaf.expression.tensor))
    return graph.input(leaf.name, dml.TensorDesc(leaf.dtype, sizes, packed_strides(sizes, order)))


def _following(leaf, old, new):
    """The leaf's sizes, with the operand's new size on each axis where the two were equal."""
    sizes = list(leaf.shape)
    for axis in range(-min(len(sizes), len(old.shape)), 0):
        if 1 < sizes[axis] == old.shape[axis]:
            sizes[axis] = new.shape[axis]
    return tuple(sizes)


def _resized_attributes(function, attributes, old, new):
    if function is written_with_strides:
        return {"strides": packed_strides(new.shape, np.argsort(attributes["strides"])[::-1].tolist())}
    if function is dml.resample1:
        ratios = zip(attributes["sizes"], old.shape, new.shape, strict=True)
        return attributes | {"sizes": [-(-size * now // before) for size, before, now in ratios]}
    if function is not reinterpreted:
        return attributes
    if attributes.get("strides") is None:  # The longest axis takes what the others leave.
        sizes = list(attributes["sizes"])
        longest = sizes.index(max(sizes))
        sizes[longest] = math.prod(new.shape) * sizes[longest] // math.prod(old.shape)
        return attributes | {"sizes": sizes}
    old_axes, new_axes = (zip(x.shape, strides_of(x.tensor), strict=True) for x in (old, new))
    moved = dict(zip(old_axes, new_axes, strict=True))
    axes = [moved.get(axis, axis) for axis in zip(attributes["sizes"], attributes["strides"], strict=True)]
    return attributes | {"sizes": [size for size, _ in axes], "strides": [stride for _, stride in axes]}
