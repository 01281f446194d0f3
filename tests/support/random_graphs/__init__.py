"""Seeded random graphs. Each is a recipe of function calls, which works on expressions and on arrays alike."""

from tests.support.random_graphs import layers, movement, pointwise, streaming
from tests.support.random_graphs.recipe import Recipe

# Each table maps a generator, which adds a few nodes to a recipe, to its relative probability.
POINTWISE = pointwise.GENERATORS | {movement.reinterpret: 4, movement.retype: 1}
EVERYTHING = pointwise.GENERATORS | movement.GENERATORS | layers.GENERATORS
# Mostly what the compiler folds, fuses and lays out with channels last, and now and then anything.
CONVOLUTIONAL = {generator: weight / 4 for generator, weight in EVERYTHING.items()} | layers.CONVOLUTIONAL
# Joins, edges with several readers and small recurrent layers side by side. No node's bits depend on a layout.
STREAMING = pointwise.GENERATORS | streaming.GENERATORS


def draw(seed, generators, is_bit_exact=False):
    recipe = Recipe(seed, is_bit_exact)
    total = sum(generators.values())
    for _ in range(recipe.between(3, 12)):
        recipe.rng.choice(list(generators), p=[weight / total for weight in generators.values()])(recipe)
    return recipe.finished()
