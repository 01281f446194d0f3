"""Takes the parameters out of a kernel's formulas, so that one kernel serves all their values."""

import dataclasses
import functools
from typing import Any, TypeVar

from anydml.ir.expr import Expr, Op, leaf, rewrite, walk

T = TypeVar("T")


def number_parameters(kernel: T) -> tuple[T, list[Expr]]:
    """The kernel, or a part of one, with an ARGUMENT leaf for each parameter. Then the parameters in that order."""
    formulas = _formulas_in(kernel)
    parameters = [node for node in walk(formulas) if node.op == Op.PARAMETER]
    if not parameters:
        return kernel, []
    rewritten = {node: leaf(Op.ARGUMENT, number, node.dtype) for number, node in enumerate(parameters)}
    rewrite(formulas, lambda node: node, rewritten)
    return _with_formulas(kernel, rewritten), parameters


def _formulas_in(value: object) -> list[Expr]:
    if isinstance(value, Expr):
        return [value]
    if isinstance(value, tuple):
        return [formula for item in value for formula in _formulas_in(item)]
    return [formula for name in _field_names(value) for formula in _formulas_in(getattr(value, name))]


def _with_formulas(value: Any, rewritten: dict[Expr, Expr]) -> Any:
    if isinstance(value, Expr):
        return rewritten[value]
    if not _formulas_in(value):
        return value
    if isinstance(value, tuple):
        return tuple(_with_formulas(item, rewritten) for item in value)
    fields = {name: _with_formulas(getattr(value, name), rewritten) for name in _field_names(value)}
    return dataclasses.replace(value, **fields)


def _field_names(value: object) -> list[str]:
    kind: type = type(value)
    return _field_names_of(kind)


@functools.cache
def _field_names_of(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
