"""Numbers that record what is done with them."""

import math
import operator
import struct
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from anydml.symbolic.tape import Function, Tape


class Symbol:
    """The value of a slot on a tape. Once it is pinned, or its tape is closed, it acts as that value."""

    __slots__ = ("_is_pinned", "_slot", "_tape", "_value")

    def __init__(self, tape: Tape, slot: int, value: Any) -> None:
        self._tape, self._slot, self._value, self._is_pinned = tape, slot, value, False


def is_symbol(value: Any) -> bool:
    """Whether a value may differ when the recording is replayed."""
    return type(value) in SYMBOL_TYPES and not value._is_pinned and value._tape.is_open


def tape_of(symbol: Symbol) -> Tape:
    return symbol._tape


def example_of(value: Any) -> Any:
    """The value in the call that is being recorded. Nothing on the tape may depend on it without a guard."""
    return value._value if type(value) in SYMBOL_TYPES else value


def pin(value: Any) -> Any:
    """The plain value, with a guard that it stays so."""
    if is_symbol(value):
        tape = value._tape
        tape.guard(operator.eq if type(value) is IntSymbol else is_same, (value._slot, tape.constant(value._value)))
        value._is_pinned = True
    return example_of(value)


def is_same(a: Any, b: Any) -> bool:
    """Unlike `==`, this tells 0.0 from -0.0 and 1 from 1.0, and takes a NaN as itself."""
    return a is b or (type(a) is type(b) and bool(exact_key(a) == exact_key(b)))


def exact_key(value: Any) -> Any:
    """A float's bits, which unlike the float tell all values apart. Any other value is its own key."""
    if isinstance(value, np.generic):
        return value.tobytes()
    return struct.pack("d", value) if isinstance(value, float) else value


def slot_of(value: Any, tape: Tape) -> int:
    if type(value) in SYMBOL_TYPES:
        if value._tape is tape and not value._is_pinned:
            return int(value._slot)
        value = pin(value)
    return tape.constant(value)


def symbol_for(tape: Tape, slot: int, value: Any) -> Any:
    """A result of any type but int and float is pinned at once."""
    kind = {int: IntSymbol, float: FloatSymbol}.get(type(value))
    if kind is None:
        tape.guard(is_same, (slot, tape.constant(value)))
        return value
    return kind(tape, slot, value)


def _open_tape(a: Any, b: Any = None) -> Tape | None:
    if type(a) in SYMBOL_TYPES and not a._is_pinned and a._tape.is_open:
        return cast(Tape, a._tape)
    return b._tape if is_symbol(b) else None


def calculate(function: Function, *operands: Any) -> Any:
    """Records a function of one or two numbers, whose result's type depends only on their types."""
    try:
        value = function(*map(example_of, operands))
    except Exception:
        pin_all(operands)  # If the error is caught, the path that follows holds only for these operands.
        raise
    tape = _open_tape(*operands)
    if tape is None:
        return value
    slots = tuple([slot_of(operand, tape) for operand in operands])
    if function in _COMMUTATIVE and slots[0] > slots[1]:
        slots = slots[::-1]
    result = tape.results.get((function, slots))
    if result is None:
        slot = tape.call(function, slots, may_be_dropped=function in _NEVER_RAISING)
        result = tape.results[function, slots] = symbol_for(tape, slot, value)
    return result if is_symbol(result) else value


_COMMUTATIVE = {operator.add, operator.mul}
_NEVER_RAISING = {operator.add, operator.sub, operator.mul, operator.neg, operator.abs}
_RIGHT_IDENTITIES = {operator.add: 0, operator.sub: 0, operator.mul: 1, operator.floordiv: 1}


def _binary(function: Function, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    identity = _RIGHT_IDENTITIES.get(function) if function in _COMMUTATIVE or not is_reflected else None

    def method(self: Any, other: Any) -> Any:
        if type(other) not in _NUMBER_TYPES:
            if not isinstance(other, np.generic):
                return NotImplemented
            self = pin(self)
            return function(other, self) if is_reflected else function(self, other)
        if type(self) is IntSymbol and type(other) is int:
            if other == identity:
                return self
            if other == 0 and function is operator.mul:
                return 0
        return calculate(function, other, self) if is_reflected else calculate(function, self, other)

    return _remembering(method)


def _remembering(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Most operations repeat an earlier one, whose instruction or guard is on the tape already."""

    def remembering_method(self: Any, other: Any) -> Any:
        tape = self._tape
        if type(other) is int and tape.is_open:
            key: tuple[Any, ...] = method, self._slot, other
        elif type(other) is IntSymbol and other._tape is tape and tape.is_open:
            key = method, self._slot, other._slot, None
        else:
            return method(self, other)
        result = tape.results.get(key)
        if result is None:
            result = tape.results[key] = method(self, other)
        return result._value if type(result) is IntSymbol and result._is_pinned else result

    return remembering_method


def _comparison(holds: Function, opposite: Function) -> Callable[[Any, Any], Any]:
    def fails(a: Any, b: Any) -> bool:
        return not holds(a, b)

    def method(self: Any, other: Any) -> Any:
        if type(other) not in _NUMBER_TYPES:
            return holds(pin(self), other) if isinstance(other, np.generic) else NotImplemented
        answer = holds(self._value, example_of(other))
        tape = _open_tape(self, other)
        if tape is None or (self is other and type(self) is IntSymbol):
            return answer
        are_integers = type(self) is IntSymbol and type(example_of(other)) is int
        are_equal = are_integers and holds in (operator.eq, operator.ne) and self._value == example_of(other)
        if are_equal and not (is_symbol(self) and is_symbol(other)):
            pin(self if is_symbol(self) else other)  # What follows is then plain arithmetic, which keeps tapes short.
            return answer
        test = holds if answer else opposite if are_integers else fails  # With NaN, both opposites are false.
        tape.guard(test, (slot_of(self, tape), slot_of(other, tape)))
        return answer

    return _remembering(method)


def _unary(function: Function) -> Callable[..., Any]:
    return lambda self, *arguments: calculate(function, self, *arguments)


def _pinning(function: Function) -> Callable[..., Any]:
    return lambda self, *arguments: function(pin(self), *arguments)


def pin_all(values: Any) -> Any:
    if type(values) in (tuple, list):
        return type(values)(map(pin_all, values))
    return {key: pin_all(value) for key, value in values.items()} if type(values) is dict else pin(values)


class _Number(Symbol):
    __slots__ = ()

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, is_reflected=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, is_reflected=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, is_reflected=True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, is_reflected=True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, is_reflected=True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, is_reflected=True)
    __neg__, __abs__ = _unary(operator.neg), _unary(operator.abs)
    __floor__, __ceil__ = _unary(math.floor), _unary(math.ceil)
    __trunc__, __round__ = _unary(math.trunc), _unary(round)

    __eq__, __ne__ = _comparison(operator.eq, operator.ne), _comparison(operator.ne, operator.eq)
    __lt__, __ge__ = _comparison(operator.lt, operator.ge), _comparison(operator.ge, operator.lt)
    __gt__, __le__ = _comparison(operator.gt, operator.le), _comparison(operator.le, operator.gt)

    __int__, __float__, __hash__ = _pinning(int), _pinning(float), _pinning(hash)
    __repr__, __format__ = _pinning(repr), _pinning(format)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __pos__(self) -> Any:
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __pow__(self, exponent: Any) -> Any:
        """The exponent is pinned, since it decides the result's type."""
        return calculate(operator.pow, self, pin(exponent)) if type(exponent) in _NUMBER_TYPES else NotImplemented

    def __rpow__(self, base: Any) -> Any:
        return pin(base) ** pin(self) if type(base) in _NUMBER_TYPES else NotImplemented

    def __getattr__(self, name: str) -> Any:
        """The methods of int and float, such as `is_integer`."""
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(name)
        return getattr(pin(self), name)

    # NumPy would otherwise make arrays of objects, or take a symbol as having a type of its own.

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(pin(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*pin_all(arguments), **pin_all(options))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return function(*pin_all(arguments), **pin_all(options))


class IntSymbol(_Number):
    __slots__ = ()
    __class__ = property(lambda self: int)  # This is what `isinstance` asks.

    __and__, __rand__ = _binary(operator.and_), _binary(operator.and_, is_reflected=True)
    __or__, __ror__ = _binary(operator.or_), _binary(operator.or_, is_reflected=True)
    __xor__, __rxor__ = _binary(operator.xor), _binary(operator.xor, is_reflected=True)
    __lshift__, __rlshift__ = _binary(operator.lshift), _binary(operator.lshift, is_reflected=True)
    __rshift__, __rrshift__ = _binary(operator.rshift), _binary(operator.rshift, is_reflected=True)
    __invert__, bit_length = _unary(operator.invert), _unary(int.bit_length)
    __index__ = _pinning(operator.index)


class FloatSymbol(_Number):
    __slots__ = ()
    __class__ = property(lambda self: float)


class OpaqueSymbol(Symbol):
    """A value that can only be passed on, such as a table for a kernel. Any other use of it raises."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this, and gets the value's own type, with a guard."""
        if is_symbol(self):
            self._tape.guard(_has_type, (self._slot, self._tape.constant(type(self._value))))
        return type(self._value)

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("An opaque result has no value while it is recorded.")

    __bool__ = __eq__ = __hash__ = __repr__ = __array__ = _refuse


def _has_type(value: Any, kind: type) -> bool:
    return type(value) is kind


SYMBOL_TYPES = frozenset({IntSymbol, FloatSymbol, OpaqueSymbol})
_NUMBER_TYPES = frozenset({int, float, bool, IntSymbol, FloatSymbol})


def as_int(value: Any) -> int:
    """`int(value)` without a pin."""
    return cast(int, value) if type(value) is IntSymbol else cast(int, calculate(int, value))


def as_float(value: Any) -> float:
    """`float(value)` without a pin."""
    return cast(float, value if type(value) is FloatSymbol else calculate(float, value))
