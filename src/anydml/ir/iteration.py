"""A sequential loop inside a formula, for windows that are large or whose size depends on the data.

ITERATE has the arguments (count, *initial values, *updates). The updates are formulas of CARRIED leaves, which are the
loop-carried values: the initial values in the first iteration, and the latest updates after that. RESULT picks one of
the final values. The first carried value counts the iterations. A back end may run as many iterations as the largest
count in a vector, since the updates change nothing past their own count.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from anydml.ir.expr import Expr, Op, evaluate, leaf, walk

T = TypeVar("T")
IterationBody: TypeAlias = Callable[[list[T]], list[T]]  # from the carried values to their updates

MAX_CARRIED = 16  # a leaf's number is its position among the carried values, plus this times its nesting depth


def carried_leaves(depth: int, initial: Sequence[Expr]) -> list[Expr]:
    assert len(initial) <= MAX_CARRIED
    return [leaf(Op.CARRIED, depth * MAX_CARRIED + number, value.dtype) for number, value in enumerate(initial)]


def initial_values(iteration: Expr) -> tuple[Expr, ...]:
    return iteration.args[1 : len(iteration.args) // 2 + 1]


def updates(iteration: Expr) -> tuple[Expr, ...]:
    return iteration.args[len(iteration.args) // 2 + 1 :]


def is_iteration_counter(node: Expr) -> bool:
    """Whether the node is the carried value that counts the iterations."""
    return node.op == Op.CARRIED and node.index % MAX_CARRIED == 0


def evaluate_iterating(
    roots: Sequence[Expr],
    rule: Callable[[Expr, list[T]], T],
    repeat: Callable[[Expr, T, list[T], IterationBody[T]], list[T]],
    known: dict[Expr, T] | None = None,
) -> list[T]:
    """`evaluate` for formulas that may contain ITERATE. Loop-invariant parts are evaluated once, before their loop.

    `repeat` takes an ITERATE node, its count, its initial values and its body, and returns the final values.
    """

    def run(roots: Sequence[Expr], known: dict[Expr, T], carried: dict[int, T]) -> list[T]:
        finals: dict[Expr, list[T]] = {}
        for node in walk(roots, lambda node: node in known or node.op == Op.RESULT):
            if node in known:
                continue
            if node.op == Op.RESULT:
                if (iteration := node.args[0]) not in finals:
                    finals[iteration] = run_iteration(iteration, known, carried)
                known[node] = finals[iteration][node.index]
            elif node.op == Op.CARRIED:
                known[node] = carried[node.index]
            else:
                known[node] = rule(node, [known[arg] for arg in node.args])
        return [known[root] for root in roots]

    def run_iteration(node: Expr, known: dict[Expr, T], carried: dict[int, T]) -> list[T]:
        def body(values: list[T]) -> list[T]:
            return run(updates(node), dict(known), carried | dict(enumerate(values, node.index * MAX_CARRIED)))

        count, *initial = run([node.args[0], *initial_values(node)], known, carried)
        run(_invariant_parts(node), known, carried)
        return repeat(node, count, initial, body)

    return run(roots, {} if known is None else known, {})


def _invariant_parts(iteration: Expr) -> list[Expr]:
    """The largest parts of an ITERATE node's updates that use none of its own carried values."""

    def rule(node: Expr, args: list[frozenset[int]]) -> frozenset[int]:
        """The nesting depths of the enclosing loops whose carried values the node uses."""
        if node.op == Op.CARRIED:
            return frozenset([node.index // MAX_CARRIED])
        return frozenset().union(*args) - ({node.index} if node.op == Op.ITERATE else set())

    depths: dict[Expr, frozenset[int]] = {}
    evaluate(updates(iteration), rule, depths)

    def is_invariant(node: Expr) -> bool:
        return node.op != Op.ITERATE and all(depth < iteration.index for depth in depths[node])

    return [node for node in walk(updates(iteration), is_invariant) if is_invariant(node)]
