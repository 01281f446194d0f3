"""Pure functions that go onto a tape as one call, so that their own comparisons and loops leave no guards."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar, cast

from anydml.symbolic.structures import Builder, leaves_of
from anydml.symbolic.symbols import (
    SYMBOL_TYPES,
    OpaqueSymbol,
    calculate,
    example_of,
    is_symbol,
    pin_all,
    symbol_for,
    tape_of,
)
from anydml.symbolic.tape import Function, Record, Tape, is_recording, outside_recording

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def one_instruction(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorates a pure function that is called again in every replay, as suits a search or a cost model.

    Each int or float in its result, or in a tuple that it returns, is a symbol. Any other value is guarded with `==`.
    The function gets copies of its arguments, so its result may not hold a part of them that has an identity.
    """
    return _decorated(function, _symbols_in)


def opaque_result(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """As `one_instruction`, for a function whose result planning only passes on, such as a table for a kernel."""
    return _decorated(function, _opaque)


def _decorated(function: Callable[Parameters, Result], wrap: Function) -> Callable[Parameters, Result]:
    def call_with_keywords(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return function(*arguments, **keywords)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not is_recording():
            return function(*arguments, **keywords)
        callee: Function = call_with_keywords if keywords else function
        operands = (arguments, keywords) if keywords else arguments
        symbols = {id(leaf): leaf for leaf in leaves_of(operands) if type(leaf) in SYMBOL_TYPES}
        tape = next((tape_of(symbol) for symbol in symbols.values() if is_symbol(symbol)), None)
        try:
            with outside_recording():
                value = callee(*_with_examples(operands, symbols))
        except Exception:
            pin_all(symbols)  # If the error is caught, the path that follows holds only for these operands.
            raise
        if tape is None:
            return value
        slots = tuple(map(Builder(tape).slot_of, operands))
        if (callee, slots) not in tape.results:
            tape.results[callee, slots] = wrap(tape, tape.call(callee, slots), value)
        return tape.results[callee, slots]

    return cast(Callable[Parameters, Result], call)


def _with_examples(operands: tuple[Any, ...], symbols: dict[int, Any]) -> Any:
    if not symbols:
        return operands
    tape = Tape(len(symbols))
    builder = Builder(tape, given={identity: slot for slot, identity in enumerate(symbols)})
    return Record(tape, builder.slot_of(operands)).replay(list(map(example_of, symbols.values())))


def _opaque(tape: Tape, slot: int, value: Any) -> Any:
    """No symbol can intercept `is None`, so whether the result is None always has a guard."""
    tape.guard(operator.is_ if value is None else operator.is_not, (slot, tape.constant(None)))
    return None if value is None else OpaqueSymbol(tape, slot, value)


def _symbols_in(tape: Tape, slot: int, value: Any) -> Any:
    if type(value) in (int, float) or isinstance(value, tuple):
        tape.guard(_has_form, (slot, tape.constant(_form_of(value))))
    if not isinstance(value, tuple):
        return symbol_for(tape, slot, value)
    items = [
        _symbols_in(tape, tape.call(operator.getitem, (slot, tape.constant(index)), may_be_dropped=True), item)
        for index, item in enumerate(value)
    ]
    return tuple(items) if type(value) is tuple else type(value)(*items)


def _form_of(value: Any) -> tuple[type, int]:
    return type(value), len(value) if isinstance(value, tuple) else 0


def _has_form(value: Any, form: tuple[type, int]) -> bool:
    return type(value) is form[0] and (not isinstance(value, tuple) or len(value) == form[1])


Number = TypeVar("Number", int, float)


def smaller(*numbers: Number) -> Number:
    """`min`, without a guard on which number is the least."""
    return _extreme(min, numbers) if is_recording() else min(numbers)


def larger(*numbers: Number) -> Number:
    """`max`, without a guard on which number is the greatest."""
    return _extreme(max, numbers) if is_recording() else max(numbers)


def float_sum(numbers: Iterable[float]) -> float:
    """`sum`, rounded alike for symbols and for floats. From Python 3.12 on, `sum` compensates only among floats."""
    return functools.reduce(operator.add, numbers, 0.0)


def _extreme(choose: Function, numbers: tuple[Number, ...]) -> Number:
    """Among numbers of two types the choice decides the result's type, which then needs a guard."""
    if len({type(example_of(number)) for number in numbers}) > 1:
        chosen: Number = one_instruction(choose)(numbers)
        return chosen
    return functools.reduce(functools.partial(calculate, choose), numbers)


def gcd(a: int, b: int) -> int:
    """`math.gcd` without pins."""
    return cast(int, calculate(math.gcd, a, b))


_item = opaque_result(operator.getitem)


def items_of(sequence: Any, count: int) -> list[Any]:
    """The first items of a sequence that may be an opaque result, in which case they are opaque too."""
    return [_item(sequence, index) for index in range(count)]


@opaque_result
def formatted(pattern: str, *values: object) -> str:
    """`pattern.format(*values)` without pins, for text that planning only passes on."""
    return pattern.format(*values)
