"""Finds the modules whose code names F.interpolate. A miss only leaves their calls to PyTorch."""

import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

from torch import nn

_NAMES = {"interpolate", "upsample", "upsample_nearest", "upsample_bilinear"}  # The last three call the first.
_LIBRARIES = sys.stdlib_module_names | {"torch", "anydml", "numpy"}  # whose functions are not searched


def names_interpolate(module: nn.Module, cleared: set[Any]) -> bool:
    """Whether the module's methods or attributes may call F.interpolate, themselves or through other functions.

    `cleared` holds the functions that are known not to, and gains those that this search clears.
    """
    classes = [kind for kind in type(module).__mro__ if not kind.__module__.startswith("torch.")]
    pending = [value for owner in (module, *classes) for value in vars(owner).values()]
    seen = set()
    while pending:
        value = pending.pop()
        kind = type(value)  # `isinstance` would wake a lazy proxy.
        if kind is functools.partial:
            pending += value.func, *value.args, *value.keywords.values()
        elif kind in (types.MethodType, staticmethod, classmethod):
            pending.append(value.__func__)
        elif kind is types.FunctionType and value not in seen and value not in cleared:
            if value.__module__ == nn.functional.__name__ and value.__name__ in _NAMES:
                return True
            seen.add(value)
            if not _is_in_library(value):
                pending += _names_used_by(value)
    cleared |= seen
    return False


def _is_in_library(value: Any) -> bool:
    return str(value.__module__).partition(".")[0] in _LIBRARIES


def _names_used_by(function: types.FunctionType) -> Iterator[Any]:
    """The values of a function's defaults, free variables and global names, and of attributes of modules among them."""
    names = set(_names_in(function.__code__))
    pending = [*(function.__defaults__ or ()), *(function.__globals__.get(name) for name in names)]
    pending += [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    seen = set()
    while pending:
        value = pending.pop()
        if not issubclass(type(value), types.ModuleType):
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            pending += [vars(value).get(name) for name in names]
    if "interpolate" in names and "torch.nn.functional" in names:  # It is imported inside the function.
        yield nn.functional.interpolate


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
