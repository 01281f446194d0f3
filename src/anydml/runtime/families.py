"""A family is all the calls of one function or PyTorch operator that differ only in sizes, strides and scalars.

Its first call is planned plainly, since recording takes longer and many programs never change a shape. Later ones are
recorded and replayed, which gives the very same plans.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from anydml.backends.interface import Backend, Executable
from anydml.compiler.replaying import ReplayingCompiler
from anydml.core import progress
from anydml.ir.program import Program
from anydml.runtime.plan_cache import PlanCache, key_of
from anydml.schema.fields import ScaleBias
from anydml.schema.operator import Operator

MAX_NUMBERS = 256  # A call with more, such as a JOIN of many arrays, is always planned plainly.

Details = TypeVar("Details")

families = PlanCache[ReplayingCompiler[Any]]()


class _Hole(NamedTuple):
    """Where a number was."""

    kind: type


_HOLES = {int: _Hole(int), float: _Hole(float)}


def compile_in_family(
    identity: tuple[Any, ...],
    arguments: Sequence[Any],
    make_program: Callable[..., tuple[Program | None, Details]],
    backend: Backend[Any],
    title: str,
) -> tuple[Executable | None, Details]:
    """Compiles the program of `make_program(*arguments)`, and returns that function's other result with it.

    The function must be pure, and `identity` must stand for it and for the back end. The numbers in the arguments, and
    in their lists, tuples and nested descriptions, may reach it as symbols.
    """
    numbers: list[float] = []
    key = identity, _form(arguments, numbers)
    compiler = families.get(key)
    is_first = compiler is None
    if compiler is None:
        compiler = ReplayingCompiler(backend)

    def plan(*values: float) -> Any:
        program, details = make_program(*_filled(arguments, iter(values)))
        return program and compiler.outline(program), details

    with backend.compiling(), progress.shown(f"Compiling {title}"):
        records = compiler.record_count
        outline, details = plan(*numbers) if is_first or len(numbers) > MAX_NUMBERS else compiler.call(plan, numbers)
        executable = outline and compiler.load(outline)
    if is_first or compiler.record_count != records:
        families.add(key, compiler)  # This also counts its new size.
    return executable, details


def _number(value: Any) -> float | None:
    if type(value) in _HOLES:
        return value  # type: ignore[no-any-return]
    return value.item() if type(value) in (np.float32, np.float64, np.int32, np.int64) else None


def _form(values: Sequence[Any], numbers: list[float]) -> tuple[Hashable, ...]:
    """The values with holes for their numbers, which are appended to `numbers`."""
    form: list[Any] = []
    for value in values:
        if type(value) in (tuple, list, ScaleBias):
            form.append((type(value), _form(value, numbers)))
        elif isinstance(value, Operator):
            form.append((type(value), _form(list(vars(value).values()), numbers)))
        elif (number := _number(value)) is not None:
            numbers.append(number)
            form.append(_HOLES[type(number)])
        else:
            form.append(value if isinstance(value, np.dtype) else key_of([], [value]))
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
