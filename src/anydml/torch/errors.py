"""Errors that a program catches whether it was written for PyTorch's modules or for anydml's."""

import functools
from collections.abc import Callable
from typing import Any

from anydml.core.exceptions import ValidationError

STOCK_ERRORS = (RuntimeError, ValueError, IndexError, AssertionError)  # what PyTorch raises for a bad input


def explain(error: Exception, check: Callable[..., object], *arguments: Any) -> None:
    """PyTorch has raised `error`. If `check` refuses the arguments too, this raises one error that is both."""
    kind = type(error)
    if kind not in (*STOCK_ERRORS, NotImplementedError):  # Others, such as a lack of memory, are no fault of the input.
        return
    try:
        check(*arguments)
    except ValidationError as refusal:
        why = f"{refusal.why}\nPyTorch says: {error}".lstrip()
        raise _refusal_class(kind)(**vars(refusal) | {"why": why}) from None


@functools.cache
def _refusal_class(kind: type[Exception]) -> type[ValidationError]:
    def reduce(self: ValidationError, _: int) -> tuple[Any, ...]:
        return kind, (str(self),)  # Another process, such as a data loader's parent, cannot import this class.

    namespace = {"__module__": "anydml.torch", "__reduce_ex__": reduce}
    return type("ValidationError", (ValidationError, kind), namespace)
