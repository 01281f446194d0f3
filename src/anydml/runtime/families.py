"""A family is all the calls of one function or PyTorch operator that differ only in sizes, strides and scalars.

Its first call is planned plainly, since recording takes longer and many programs never change a shape. Later ones are
recorded and replayed, which gives the very same plans. Only the numbers that have been seen to vary are symbols, which
keeps the records short.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from anydml.backends.interface import Backend, Runnable
from anydml.compiler.encoding import ReplayingEncoder
from anydml.compiler.replaying import ReplayingCompiler
from anydml.core import progress
from anydml.ir.program import Program
from anydml.runtime import plan_cache
from anydml.runtime.plan_cache import PlanCache, key_of
from anydml.schema.fields import ScaleBias
from anydml.schema.operator import Operator

MAX_NUMBERS = 256  # A call with more, such as a JOIN of many arrays, is always planned plainly.
BYTES_PER_FAMILY = 4000  # without its records
MAX_RESTARTS = 3  # Recording starts again when another number varies. After this many times, all numbers are symbols.
MAX_SHARE_OF_BUDGET = 1 / 4  # A family whose records take more of the plan cache's budget drops them.

Details = TypeVar("Details")


class _Family:
    """`numbers` are those of some call, and `varying` are the indices of those that are symbols."""

    def __init__(self, backend: Backend[Any], numbers: list[float], varying: Sequence[int], restarts: int = 0) -> None:
        self.compiler = ReplayingCompiler[Any](backend)
        self.encoder = ReplayingEncoder[Any](backend)
        self.numbers = numbers
        self.varying = varying
        self.restarts = restarts

    @property
    def nbytes(self) -> int:
        return BYTES_PER_FAMILY + self.compiler.nbytes + self.encoder.nbytes

    @property
    def record_count(self) -> int:
        return self.compiler.record_count + self.encoder.replayer.record_count

    def with_varying(self, values: Sequence[float]) -> list[float]:
        """All the numbers of a call in which the varying ones have these values."""
        numbers = self.numbers.copy()
        for index, value in zip(self.varying, values, strict=True):
            numbers[index] = value
        return numbers

    def widened_for(self, numbers: list[float]) -> "_Family":
        if self.restarts >= MAX_RESTARTS:
            varying = set(range(len(numbers)))
        else:
            varying = {*self.varying, *(index for index, old in enumerate(self.numbers) if old != numbers[index])}
        return _Family(self.compiler.backend, numbers, sorted(varying), self.restarts + 1)


families = PlanCache[_Family]()


class _Hole(NamedTuple):
    """Where a number was."""

    kind: type


_HOLES = {int: _Hole(int), float: _Hole(float)}
_ONLY_INT = {int}


def compile_in_family(
    identity: tuple[Any, ...],
    arguments: Sequence[Any],
    make_program: Callable[..., tuple[Program | None, Details]],
    backend: Backend[Any],
    title: str,
) -> tuple[Runnable | None, Details]:
    """Compiles the program of `make_program(*arguments)`, and returns that function's other result with it.

    The function must be pure, and `identity` must stand for it and for the back end. The numbers in the arguments, and
    in their lists, tuples and nested descriptions, may reach it as symbols.
    """
    numbers: list[float] = []
    key = identity, _form(arguments, numbers)
    known = families.get(key)
    family = known or _Family(backend, numbers, _float_zeros(numbers))
    values = [numbers[index] for index in family.varying]
    if family.with_varying(values) != numbers:
        family = family.widened_for(numbers)
        values = [numbers[index] for index in family.varying]

    def lower(*values: float) -> tuple[Program | None, Details]:
        return make_program(*_filled(arguments, iter(family.with_varying(values))))

    record_count = family.record_count
    is_plain = known is None or len(numbers) > MAX_NUMBERS
    executable: Runnable | None
    if not is_plain and (result := family.encoder.call(lower, values)) and result[0]:
        executable, details = result[0].load(), result[1]
    else:
        with backend.compiling(), progress.shown(f"Compiling {title}"):
            executable, details = _compile(family.compiler, lower, values, is_plain)
    if family is not known or family.record_count != record_count:
        if family.nbytes > MAX_SHARE_OF_BUDGET * plan_cache.MAX_BYTES:
            family = _Family(backend, numbers, family.varying, family.restarts)
        families.add(key, family)  # This also counts its new size.
    return executable, details


def _compile(
    compiler: ReplayingCompiler[Any],
    lower: Callable[..., tuple[Program | None, Details]],
    values: Sequence[float],
    is_plain: bool,
) -> tuple[Runnable | None, Details]:
    def plan(*values: float) -> Any:
        program, details = lower(*values)
        return program and compiler.outline(program), details

    outline, details = plan(*values) if is_plain else compiler.call(plan, values)
    return outline and compiler.load(outline), details


def _float_zeros(numbers: Sequence[float]) -> list[int]:
    """The indices of the floats that are zero. They count as varying, since `==` cannot tell 0.0 from -0.0."""
    return [index for index, number in enumerate(numbers) if type(number) is float and number == 0]


def _number(value: Any) -> float | None:
    if type(value) in _HOLES:
        return value  # type: ignore[no-any-return]
    return value.item() if type(value) in (np.float32, np.float64, np.int32, np.int64) else None


def _form(values: Sequence[Any], numbers: list[float]) -> tuple[Hashable, ...]:
    """The values with holes for their numbers, which are appended to `numbers`."""
    form: list[Any] = []
    for value in values:
        kind = type(value)
        if value is None or kind is str:
            form.append(value)
        elif kind is tuple and set(map(type, value)) == _ONLY_INT:  # Sizes and strides are most of the values.
            numbers += value
            form.append(len(value))
        elif kind is tuple or kind is list or kind is ScaleBias:
            form.append((kind, _form(value, numbers)))
        elif isinstance(value, np.dtype):
            form.append((value,))
        elif isinstance(value, Operator):
            form.append((type(value), _form(list(vars(value).values()), numbers)))
        elif (number := _number(value)) is not None:
            numbers.append(number)
            form.append(_HOLES[type(number)])
        else:
            form.append(key_of([], [value]))
    return tuple(form)


def _filled(values: Sequence[Any], numbers: Iterator[float]) -> list[Any]:
    """The values with other numbers, in the order of `_form`."""
    filled = []
    for value in values:
        if type(value) in (tuple, list):
            filled.append(type(value)(_filled(value, numbers)))
        elif type(value) is ScaleBias:
            filled.append(ScaleBias(*_filled(value, numbers)))
        elif isinstance(value, Operator):  # Its fields were converted when it was made.
            filled.append(nested := object.__new__(type(value)))
            vars(nested).update(zip(vars(value), _filled(list(vars(value).values()), numbers), strict=True))
        else:
            filled.append(value if _number(value) is None else next(numbers))
    return filled
