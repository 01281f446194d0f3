"""Seeded random graphs. Each is a recipe of function calls, which works on expressions and on arrays alike."""

from tests.support.random_graphs import layers, movement, pointwise
from tests.support.random_graphs.recipe import Recipe

POINTWISE = pointwise.MOVES | {movement.reinterpret: 4, movement.retype: 1}
EVERYTHING = pointwise.MOVES | movement.MOVES | layers.MOVES
# Mostly what the compiler folds, fuses and lays out with channels last, and now and then anything.
CONVOLUTIONAL = {move: weight / 4 for move, weight in EVERYTHING.items()} | layers.CONVOLUTIONAL


def draw(seed, moves, is_bit_exact=False):
    recipe = Recipe(seed, is_bit_exact)
    total = sum(moves.values())
    for _ in range(recipe.between(3, 12)):
        recipe.rng.choice(list(moves), p=[weight / total for weight in moves.values()])(recipe)
    return recipe.finished()
