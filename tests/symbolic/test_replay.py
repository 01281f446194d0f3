"""A replay gives what the function itself would, whatever the function does with its numbers."""

import bisect
import dataclasses
import functools
import math
import operator
import struct
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest

from anydml.core.enums import TensorDataType, to_member
from anydml.core.layout import sliced
from anydml.symbolic import Replayer, as_float, as_int, formatted, larger, one_instruction, opaque_result, pinned
from anydml.symbolic.structures import template_of


@dataclasses.dataclass(frozen=True)
class Box:
    size: int
    name: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Token:
    name: str
    size: int


class Pair(NamedTuple):
    first: object
    second: object


@one_instruction
def largest_divisor(number):
    divisor = max(d for d in range(1, 6) if number % d == 0)
    return divisor, number / divisor, "even" if divisor % 2 == 0 else "odd"


@opaque_result
def table(count):
    return np.arange(count).tolist()


@functools.cache
def remembered(number):
    return (number, number + 1)


FUNCTIONS = {
    "arithmetic": lambda a, b: (a + b, a - b, 3 - a, a * b, a // b, a % b, a / b, -a, abs(a - b), divmod(7, b), a**2),
    "bits": lambda a, b: (a & b, a | 4, 5 ^ b, a << 2, 64 >> b, ~a, a.bit_length()),
    "rounding": lambda a, b: (math.floor(a / b), math.ceil(a / b), round(a / b), as_int(a / b), as_float(a)),
    "branches": lambda a, b: (min(a, b), max(a, 4), sorted([a, b, 3]), bool(a - 2), a == b, bisect.bisect([2, 5], a)),
    "members": lambda a, b: (a in {1, 2}, b in (3, a), {4: "four"}.get(b), len({a, b})),
    "sequences": lambda a, b: ([0] * a, list(range(b)), "abcdefgh"[a:b], (5, 6)[a % 2]),
    "conversions": lambda a, b: (int(a / b), float(a), f"{a:3} {b}", str((a, b)), struct.pack("q", a), math.gcd(a, b)),
    "fractions": lambda a, b: (Fraction(1, 3) * a, Fraction(a, b), (a / b).is_integer(), isinstance(a, int)),
    "numpy": lambda a, b: [
        (array.dtype, array.tolist())
        for array in (np.arange(a), np.array([a, b]), np.ones(2, "f") * a, np.where([True, False], np.int8(1), b))
    ],
    "numpy scalars": lambda a, b: (np.float32(0.1) * a, b + np.int8(1), np.int64(3) < a, a * np.ones((), "e")[()]),
    "structures": lambda a, b: {"x": [Box(a), Pair(Box(1), (b, slice(a)))], a + 100: None},
    "calls": lambda a, b: (largest_divisor(a * b), larger(a, b, 3), table(a), formatted("{} by {}", a, b)),
    "caches": lambda a, b: (remembered(a)[0] + b, pinned([Box(b)])),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_replay_equals_a_call(name, rng):
    function, replayer = FUNCTIONS[name], Replayer(must_record=True)
    for a, b in rng.integers(1, 8, (200, 2)).tolist():
        assert repr(replayer.call(function, [a, b])) == repr(function(a, b))
    assert replayer.replay_count > 100


@pytest.mark.parametrize("name", ["arithmetic", "bits", "rounding"])
def test_arithmetic_needs_one_record(name):
    replayer = Replayer()
    for a in range(1, 50):
        replayer.call(FUNCTIONS[name], [a, 50 - a])
    assert replayer.record_count == 1


def test_random_programs(rng):
    operations = [operator.add, operator.sub, operator.mul, min, max, lambda a, b: a // (abs(b) + 1)]
    operations += [lambda a, b: a if a == b else b + 1, lambda a, b: a % 3 and b, lambda a, b: len(range(a % 4)) + b]
    for _ in range(60):
        steps = [(operations[rng.integers(len(operations))], *rng.integers(0, 5 + n, 2)) for n in range(8)]

        def function(*inputs, steps=steps):
            values = [*inputs, 0, 2]
            for operation, a, b in steps:
                values.append(operation(values[a], values[b]))
            return values

        replayer = Replayer(must_record=True)
        for inputs in rng.integers(-3, 6, (60, 3)).tolist():
            assert replayer.call(function, inputs) == function(*inputs)


def test_floats_keep_nan_and_the_sign_of_zero():
    def function(x):
        return x < 0, x >= 0, x == x, x * 1, x + 0, math.copysign(1, x) if x == 0 else None

    replayer = Replayer(must_record=True)
    for x in [1.5, 0.0, -0.0, math.nan, -2.0, math.inf, 0.0, math.nan, 3.0] * 2:
        assert repr(replayer.call(function, [x])) == repr(function(x))


def test_a_closure_pins_what_it_holds():
    replayer = Replayer(must_record=True)
    assert [replayer.call(lambda a: lambda: a + 1, [a])() for a in (1, 2, 1)] == [2, 3, 2]


def test_objects_are_passed_on_and_new_ones_are_renewed():
    def function(scale, token):
        return token, Token(token.name, token.size * scale), Token("fixed", 1)

    replayer = Replayer(renewed=(Token,))
    given = [Token("first", 3), Token("second", 5)]
    first, second = (replayer.call(function, [2], [token]) for token in given)
    assert replayer.record_count == 1
    assert [first[0], second[0]] == given
    assert (second[1].name, second[1].size) == ("second", 10)
    assert first[2] is not second[2]


def test_an_error_is_the_functions_own_and_is_not_recorded():
    replayer = Replayer()
    assert replayer.call(operator.floordiv, [6, 2]) == 3
    with pytest.raises(ZeroDivisionError):
        replayer.call(operator.floordiv, [6, 0])
    assert replayer.call(operator.floordiv, [6, 3]) == 2
    assert replayer.record_count == 1


@pytest.mark.parametrize("look_up", [lambda n: 6 // n, one_instruction(lambda n: {2: 3, 3: 2}[n])])
@pytest.mark.parametrize("numbers", [[0, 2, 0, 3], [2, 0, 3, 0]])
def test_a_caught_error_holds_only_for_its_own_numbers(look_up, numbers):
    def function(n):
        try:
            return (look_up(n),)
        except (ZeroDivisionError, KeyError):
            return ("undefined",)

    replayer = Replayer(must_record=True)
    assert [replayer.call(function, [n]) for n in numbers] == list(map(function, numbers))


def test_an_opaque_result_answers_for_its_type_and_for_none():
    made = opaque_result(lambda n: [None, "text", b"bytes"][n % 3])

    def function(n):
        return made(n) is None, isinstance(made(n), str)

    replayer = Replayer(must_record=True)
    assert [replayer.call(function, [n]) for n in range(1, 8)] == list(map(function, range(1, 8)))
    assert replayer.record_count == 3


@pytest.mark.parametrize("pair", [(0.0, -0.0), (math.nan, -math.nan), (np.float32(0), np.float32(-0.0))])
def test_forms_and_pins_tell_the_signs_of_zero_and_nan_apart(pair):
    first, second = (template_of([number], lambda _: False, ()).form for number in pair)
    assert first != second
    replayer = Replayer(must_record=True)
    assert [replayer.call(lambda x: (math.copysign(1, x),), [number]) for number in pair] == [(1,), (-1,)]


def test_an_enum_may_be_given_by_a_symbol():
    replayer = Replayer()
    for number in 1, 2, 1:
        assert replayer.call(lambda n: to_member(TensorDataType, n, "DataType"), [number]) == TensorDataType(number)
    assert replayer.replay_count == 1


def test_records_are_bounded():
    replayer, optional = Replayer(must_record=True), Replayer()
    for a in range(500):
        assert replayer.call(str, [a]) == optional.call(str, [a]) == str(a)
    assert replayer.record_count <= 64
    assert optional.record_count == 8


def test_slices_are_pythons():
    bounds = [None, *range(-6, 7)]
    for size in range(5):
        for key in (slice(start, stop, step) for start in bounds for stop in bounds for step in (None, 2, -1, -3)):
            expected = range(size)[key]
            assert sliced(key, size) == (expected.start, len(expected), expected.step)
