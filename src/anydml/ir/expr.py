"""Scalar formulas: an immutable graph, built with Python's operators and the functions below.

A formula knows nothing of memory. Its leaves stand for values that the primitive around it supplies, so one formula
serves a loop, a fused activation and a gate alike. Nodes are compared by identity.

A plain number in a formula becomes a *parameter*, which a kernel is given at run time. So a new attribute or size needs
no new kernel. A *constant* is part of the code, and is kept for the few numbers that simplify it.
"""

import enum
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np

from anydml.core.tensor import DType
from anydml.symbolic import as_float, as_int, one_instruction

BOOL = np.dtype(np.bool_)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
UINT8 = np.dtype(np.uint8)
UINT32 = np.dtype(np.uint32)
UINT64 = np.dtype(np.uint64)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)


class Op(enum.StrEnum):
    CONSTANT = enum.auto()
    PARAMETER = enum.auto()  # a number whose value is no part of a kernel's code
    # Leaves, numbered by `Expr.value`.
    ARGUMENT = enum.auto()  # a parameter, once a back end has moved its value to a launch's arguments
    LOAD = enum.auto()  # an element of one of a loop's views
    STATE = enum.auto()  # a cell's state before the step
    INPUT = enum.auto()  # a gate of a cell's inputs, numbered across them
    PRODUCT = enum.auto()  # a gate of a cell's matrix products, numbered across them; in an epilogue, the accumulator
    # Reductions over the reduced axes of a loop.
    SUM = enum.auto()
    PRODUCT_OF = enum.auto()
    MAXIMUM_OF = enum.auto()
    MINIMUM_OF = enum.auto()
    # Indirect accesses, displaced from a view's own element. Where the condition fails, no memory is touched.
    GATHER = enum.auto()  # (displacement in elements, condition) from the view numbered `Expr.value`, or else 0
    SCATTER = enum.auto()  # (value, displacement, condition); only as the whole value of a store
    # A loop inside a formula: see `ir.iteration`.
    ITERATE = enum.auto()
    CARRIED = enum.auto()
    RESULT = enum.auto()
    # Elementwise. Integers wrap.
    CAST = enum.auto()  # float to integer truncates and saturates, NaN giving 0; a condition gives 0 or 1
    WHERE = enum.auto()
    EQUAL = enum.auto()
    LESS = enum.auto()
    LESS_EQUAL = enum.auto()
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()  # of integers it truncates, and by zero gives 0
    REMAINDER = enum.auto()  # exact, with the dividend's sign; of integers, by zero gives 0
    MAXIMUM = enum.auto()  # NaN if either is; of two zeros, either
    MINIMUM = enum.auto()
    MULTIPLY_ADD = enum.auto()  # rounded once where the processor can
    NEGATE = enum.auto()
    ABS = enum.auto()
    # Of integers, and the first four of conditions too.
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()
    NOT = enum.auto()
    SHIFT_LEFT = enum.auto()  # by the amount modulo the width
    SHIFT_RIGHT = enum.auto()  # likewise; signed integers keep their sign
    BIT_COUNT = enum.auto()
    # Of floats, with the special cases of C.
    ROUND = enum.auto()  # halves to even
    ROUND_TO_FLOAT16 = enum.auto()  # of float32: what storing it in that type and loading it again would give
    ROUND_TO_BFLOAT16 = enum.auto()
    FLOOR = enum.auto()
    SQRT = enum.auto()
    POWER = enum.auto()
    LOG = enum.auto()
    SIN = enum.auto()
    COS = enum.auto()
    TAN = enum.auto()
    ASIN = enum.auto()
    ACOS = enum.auto()
    ATAN = enum.auto()
    ATAN2 = enum.auto()
    SINH = enum.auto()
    COSH = enum.auto()
    ASINH = enum.auto()
    ACOSH = enum.auto()
    ATANH = enum.auto()
    ERF = enum.auto()
    EXP = enum.auto()
    EXPM1 = enum.auto()
    LOG1P = enum.auto()
    TANH = enum.auto()
    SIGMOID = enum.auto()
    NORMAL_CDF = enum.auto()  # (1 + erf(x / sqrt 2)) / 2, without the cancellation below 0


# The binary operation of each reduction.
REDUCTIONS = {Op.SUM: Op.ADD, Op.PRODUCT_OF: Op.MULTIPLY, Op.MAXIMUM_OF: Op.MAXIMUM, Op.MINIMUM_OF: Op.MINIMUM}
READS = (Op.LOAD, Op.GATHER)  # the nodes whose `index` is that of a loop's view
NUMBERS = (Op.CONSTANT, Op.PARAMETER, Op.ARGUMENT)
# Of integers, these are far cheaper with a constant operand, which is mostly a mask, a width or a window's stride.
_WITH_CONSTANTS = (Op.DIVIDE, Op.REMAINDER, Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.AND, Op.OR, Op.XOR)
MAX_WINDOW = 8  # Steps, offsets and counts up to this are mostly a window's, and seldom vary.

Operand: TypeAlias = "Expr | float"


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    op: Op
    dtype: DType
    args: tuple["Expr", ...] = ()
    value: float = 0  # that of a constant or a parameter, or a leaf's number

    def __add__(self, other: Operand) -> "Expr":
        return apply(Op.ADD, self, other)

    def __radd__(self, other: float) -> "Expr":
        return apply(Op.ADD, other, self)

    def __sub__(self, other: Operand) -> "Expr":
        return apply(Op.SUBTRACT, self, other)

    def __rsub__(self, other: float) -> "Expr":
        return apply(Op.SUBTRACT, other, self)

    def __mul__(self, other: Operand) -> "Expr":
        return apply(Op.MULTIPLY, self, other)

    def __rmul__(self, other: float) -> "Expr":
        return apply(Op.MULTIPLY, other, self)

    def __truediv__(self, other: Operand) -> "Expr":
        if not isinstance(other, Expr) and not is_integer(self.dtype) and _has_exact_reciprocal(other):
            return self * (1 / other)
        return apply(Op.DIVIDE, self, other)

    def __rtruediv__(self, other: float) -> "Expr":
        return apply(Op.DIVIDE, other, self)

    def __mod__(self, other: Operand) -> "Expr":
        return apply(Op.REMAINDER, self, other)

    def __and__(self, other: Operand) -> "Expr":
        return apply(Op.AND, self, other)

    def __or__(self, other: Operand) -> "Expr":
        return apply(Op.OR, self, other)

    def __xor__(self, other: Operand) -> "Expr":
        return apply(Op.XOR, self, other)

    def __invert__(self) -> "Expr":
        return apply(Op.NOT, self)

    def __lshift__(self, other: Operand) -> "Expr":
        return apply(Op.SHIFT_LEFT, self, other)

    def __rshift__(self, other: Operand) -> "Expr":
        return apply(Op.SHIFT_RIGHT, self, other)

    def __neg__(self) -> "Expr":
        return apply(Op.NEGATE, self)

    def __abs__(self) -> "Expr":
        return apply(Op.ABS, self)

    def __lt__(self, other: Operand) -> "Expr":
        return Expr(Op.LESS, BOOL, _same_typed(self, other))

    def __le__(self, other: Operand) -> "Expr":
        return Expr(Op.LESS_EQUAL, BOOL, _same_typed(self, other))

    def __gt__(self, other: Operand) -> "Expr":
        return Expr(Op.LESS, BOOL, _same_typed(other, self))

    def __ge__(self, other: Operand) -> "Expr":
        return Expr(Op.LESS_EQUAL, BOOL, _same_typed(other, self))

    def equals(self, other: Operand) -> "Expr":
        """Elementwise equality. `==` compares nodes by identity, so that they can be keys."""
        return Expr(Op.EQUAL, BOOL, _same_typed(self, other))

    def __bool__(self) -> bool:
        raise TypeError("a formula has no value until it runs: use where()")

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        """The whole formula, each node once. Equal text means an equal formula, which the kernel cache relies on."""
        numbers: dict[Expr, int] = {}
        lines = []
        for node in walk([self]):
            numbers[node] = len(numbers)
            operands = ",".join([*(f"%{numbers[arg]}" for arg in node.args), repr(node.value)])
            lines.append(f"{node.op}:{node.dtype.char}({operands})")
        return " ".join(lines)

    @property
    def index(self) -> int:
        return int(self.value)


@one_instruction
def _has_exact_reciprocal(value: float) -> bool:
    """Whether the value is a power of two, and both it and its reciprocal are normal numbers in float32."""
    mantissa, exponent = math.frexp(value)
    return abs(mantissa) == 0.5 and abs(exponent - 1) <= 126


def _same_typed(*operands: Operand, for_integers: Callable[[float, DType], Expr] | None = None) -> tuple[Expr, ...]:
    """Plain numbers take the type of the formulas beside them, which must agree."""
    (dtype,) = {operand.dtype for operand in operands if isinstance(operand, Expr)}
    node_for = for_integers if for_integers and is_integer(dtype) else number
    return tuple(operand if isinstance(operand, Expr) else node_for(operand, dtype) for operand in operands)


def apply(op: Op, *operands: Operand) -> Expr:
    args = _same_typed(*operands, for_integers=constant if op in _WITH_CONSTANTS else index_number)
    return Expr(op, args[0].dtype, args)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def compute_type(stored: DType) -> DType:
    """The type in which stored values are worked on: the half-precision types widen to float32."""
    return stored if is_integer(stored) or stored.itemsize >= 4 else FLOAT32


def limits(dtype: DType) -> tuple[float, float]:
    """The least and the greatest value, which for floats are the infinities."""
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_integer(dtype) else (-math.inf, math.inf)


def identity(reduction: Op, dtype: DType) -> float:
    """The identity element, from which a reduction starts."""
    least, greatest = limits(dtype)
    return {Op.SUM: 0, Op.PRODUCT_OF: 1, Op.MAXIMUM_OF: least, Op.MINIMUM_OF: greatest}[reduction]


def constant(value: float, dtype: DType) -> Expr:
    """A number in the kernel's code, so that each value is another kernel."""
    return Expr(Op.CONSTANT, dtype, value=_in_type(float(value) if dtype.kind == "f" else int(value), dtype))


def parameter(value: float, dtype: DType) -> Expr:
    """A number that the kernel is given at run time, whatever its value."""
    return Expr(Op.PARAMETER, dtype, value=_in_type(value, dtype))


def number(value: float, dtype: DType) -> Expr:
    """What a plain number in a formula becomes: a parameter, unless its value may simplify the code."""
    return constant(value, dtype) if dtype == BOOL or _is_special(value) else parameter(value, dtype)


def index_number(value: float, dtype: DType) -> Expr:
    """A number in integer arithmetic. A small one is a constant, which a compiler can fold into an address."""
    return constant(value, dtype) if abs(value) <= MAX_WINDOW else parameter(value, dtype)


@one_instruction
def _is_special(value: float) -> bool:
    return abs(value) in (0, 1, math.inf)


def _in_type(value: float, dtype: DType) -> float:
    """An integer wraps into its type. A float keeps its precision until a back end rounds it."""
    if dtype.kind == "f":
        return as_float(value)
    least = int(limits(dtype)[0]) if is_integer(dtype) else 0
    return (as_int(value) - least) % (1 << 8 * dtype.itemsize) + least


@one_instruction
def argument_bits(value: float, dtype: DType) -> int:
    """A parameter's value as a launch passes it: rounded to its type, and read as a signed integer of that width."""
    with np.errstate(over="ignore"):
        return int(np.array(value, dtype).view(f"i{dtype.itemsize}"))


ALWAYS = constant(True, BOOL)


def leaf(op: Op, index: int, dtype: DType) -> Expr:
    return Expr(op, dtype, value=index)


def cast(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else Expr(Op.CAST, dtype, (x,))


def as_stored(x: Expr, dtype: DType) -> Expr:
    """Rounds `x` as storing it in a tensor of `dtype` would. `x` must have that type's compute type."""
    return x if x.dtype == dtype else apply(Op(f"round_to_{dtype.name}"), x)


def where(condition: Expr, a: Operand, b: Operand) -> Expr:
    branches = _same_typed(a, b)
    return Expr(Op.WHERE, branches[0].dtype, (condition, *branches))


def clamp(x: Expr, low: float | None = None, high: float | None = None) -> Expr:
    """Clamps to the given bounds, keeping NaN and the sign of zero."""
    if high is not None:
        upper = number(high, x.dtype)  # With one node for both uses, a compiler sees a minimum.
        x = where(x > upper, upper, x)
    if low is not None:
        lower = number(low, x.dtype)
        x = where(x < lower, lower, x)
    return x


def multiply_add(a: Operand, b: Operand, c: Operand) -> Expr:
    return apply(Op.MULTIPLY_ADD, a, b, c)


def maximum(a: Operand, b: Operand) -> Expr:
    return apply(Op.MAXIMUM, a, b)


def minimum(a: Operand, b: Operand) -> Expr:
    return apply(Op.MINIMUM, a, b)


def power(base: Operand, exponent: Operand) -> Expr:
    return apply(Op.POWER, base, exponent)


def is_nan(x: Expr) -> Expr:
    return ~x.equals(x)


def ceiling(x: Expr) -> Expr:
    return -floor(-x)


def _unary(op: Op) -> Callable[[Expr], Expr]:
    return lambda x: apply(op, x)


round_to_even = _unary(Op.ROUND)
floor = _unary(Op.FLOOR)
sqrt = _unary(Op.SQRT)
log = _unary(Op.LOG)
exp = _unary(Op.EXP)
expm1 = _unary(Op.EXPM1)
log1p = _unary(Op.LOG1P)
tanh = _unary(Op.TANH)
sigmoid = _unary(Op.SIGMOID)
normal_cdf = _unary(Op.NORMAL_CDF)


def walk(roots: Iterable[Expr], stop: Callable[[Expr], bool] = lambda _: False) -> Iterator[Expr]:
    """Each node once, arguments first. Where `stop` holds, the node is visited but not its arguments."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, entered = stack.pop()
        if entered:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if not stop(node):
                stack.extend((arg, False) for arg in reversed(node.args))


def are_equal(first: Sequence[Expr], second: Sequence[Expr]) -> bool:
    """Whether two lists hold the same formulas. Parameters are compared with `==`, which pins no symbol."""

    def form(roots: Sequence[Expr]) -> tuple[list[object], list[float]]:
        positions = {node: position for position, node in enumerate(walk(roots))}
        code: list[object] = [positions[root] for root in roots]
        for node in positions:
            value = None if node.op == Op.PARAMETER else repr(node.value)
            code.append((node.op, node.dtype, [positions[arg] for arg in node.args], value))
        return code, [node.value for node in positions if node.op == Op.PARAMETER]

    (code, values), (other_code, other_values) = form(first), form(second)
    return code == other_code and all(a == b for a, b in zip(values, other_values, strict=True))


T = TypeVar("T")


def evaluate(roots: Sequence[Expr], rule: Callable[[Expr, list[T]], T], known: dict[Expr, T] | None = None) -> list[T]:
    """Applies `rule` to each node and its arguments' results. `known` supplies results, and collects the new ones."""
    results = {} if known is None else known
    for node in walk(roots, results.__contains__):
        if node not in results:
            results[node] = rule(node, [results[arg] for arg in node.args])
    return [results[root] for root in roots]


def rewrite(roots: Sequence[Expr], change: Callable[[Expr], Expr], known: dict[Expr, Expr] | None = None) -> list[Expr]:
    """Rebuilds formulas from the leaves up, passing each node through `change`. `known` nodes are replaced whole."""

    def rule(node: Expr, args: list[Expr]) -> Expr:
        return change(Expr(node.op, node.dtype, tuple(args), node.value))

    return evaluate(roots, rule, known)


def frontier(roots: Iterable[Expr], is_early: Callable[[Expr], bool]) -> list[Expr]:
    """The largest parts of `roots` that can be computed early: what has to be kept for later.

    Numbers are not worth keeping, and neither are conditions, whose arguments are kept instead. A SCATTER or
    an ITERATE has no single value to keep.
    """

    def is_kept(node: Expr) -> bool:
        return node.op not in (*NUMBERS, Op.SCATTER, Op.ITERATE) and node.dtype != BOOL and is_early(node)

    return [node for node in walk(roots, is_kept) if is_kept(node)]
