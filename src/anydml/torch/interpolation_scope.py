"""Sends the calls of F.interpolate inside a converted module's forward pass to anydml's kernels.

A function mode does that, for the calling thread alone. It adds microseconds to every operator, so only modules whose
code names the function turn it on. They do so through a subclass. Hooks would stop TorchScript, and a wrapper on the
instance would follow the original module into a copy.
"""

import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from anydml.torch import thresholds
from anydml.torch.eligibility import TransparentMode, has_size
from anydml.torch.interpolation import interpolate
from anydml.torch.stand_in import StandIn, stock_class

_STOCK_INTERPOLATE = nn.functional.interpolate
_NAMES = {"interpolate", "upsample", "upsample_nearest", "upsample_bilinear"}  # The last three call the first.
_LIBRARIES = ("torch", "anydml", "numpy")  # whose functions are not searched


class _InterpolationMode(TransparentMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is _STOCK_INTERPOLATE:
            func = interpolate
        return func(*args, **kwargs) if kwargs else func(*args)


_MODE = _InterpolationMode()


class InterpolationScope:
    """The first base of the subclass that a module gets."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = super().__call__  # type: ignore[misc]
        if torch.compiler.is_compiling() or not _is_worthwhile(self, [*args, *kwargs.values()]):
            return call(*args, **kwargs)
        with _MODE:
            return call(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """The subclass has no name to be found by, so a saved model holds the call that makes it."""
        state = super().__reduce_ex__(2)[2:]
        return new_with_interpolation_scope, (stock_class(type(self)),), *state


def _is_worthwhile(module: Any, arguments: list[Any]) -> bool:
    if torch._C._is_torch_function_mode_enabled() and _MODE in torch.overrides._get_current_function_mode_stack():
        return False
    tensors = [each for value in arguments for each in (value if isinstance(value, list | tuple) else [value])]
    if not all(has_size(tensor) for tensor in tensors if isinstance(tensor, Tensor | torch.fx.Proxy)):
        return False
    # A latent vector says nothing of the size of the images that are made from it.
    images = [t for t in tensors if isinstance(t, Tensor) and not t.is_nested and t.dim() > 2 and t.shape[-1] > 1]
    if images and not any(map(thresholds.interpolation_scope, images)):
        return False
    # Under any function mode, attention leaves the fast path that it has for inference.
    return module.training or not any(isinstance(part, nn.MultiheadAttention) for part in module.modules())


def scoped_class(kind: type) -> type:
    """The subclass of `kind` whose calls run under the mode. It has the same name, and equals `kind`."""
    # The class keeps its subclass, so that both are freed together.
    if "_scoped_class" not in vars(kind):
        metaclass = StandIn if issubclass(StandIn, type(kind)) else type("StandIn", (StandIn, type(kind)), {})
        namespace = {"__qualname__": kind.__qualname__, "__doc__": kind.__doc__}
        subclass = metaclass(kind.__name__, (InterpolationScope, kind), namespace, stands_in_for=kind)
        kind._scoped_class = subclass  # type: ignore[attr-defined]
    scoped: type = vars(kind)["_scoped_class"]
    return scoped


def new_with_interpolation_scope(kind: type) -> Any:
    """Makes an empty module for pickle. Saved models name this function, so its name and meaning never change."""
    return object.__new__(scoped_class(kind))


def reason_to_leave(module: nn.Module) -> str | None:
    """Why the module cannot safely be given a subclass."""
    kind: Any = type(module)
    if kind.__reduce_ex__ is not object.__reduce_ex__ or kind.__reduce__ is not object.__reduce__:
        return "it has its own way of being saved"
    if any("__init_subclass__" in vars(base) for base in kind.__mro__[:-1] if base.__module__ != "typing"):
        return "its class keeps track of its subclasses"
    if isinstance(module, torch.jit.ScriptModule) or nn.utils.parametrize.is_parametrized(module):
        return "PyTorch has replaced its class"
    return None


def names_interpolate(module: nn.Module, searched: dict[int, bool]) -> bool:
    """Whether the module's methods or attributes may call F.interpolate, themselves or through other functions.

    `searched` has the answers so far, by the identity of each function and class.
    """
    return any(_may_call(value, searched) for value in (*type(module).__mro__, *vars(module).values()))


def _may_call(value: Any, searched: dict[int, bool]) -> bool:
    if isinstance(value, functools.partial):
        return any(_may_call(part, searched) for part in (value.func, *value.args, *value.keywords.values()))
    if isinstance(value, types.MethodType | staticmethod | classmethod):
        value = value.__func__
    if not isinstance(value, types.FunctionType | type):
        return False
    if str(value.__module__).partition(".")[0] in _LIBRARIES:
        return value.__module__ == nn.functional.__name__ and value.__name__ in _NAMES
    if id(value) not in searched:
        searched[id(value)] = False  # This ends a recursion.
        parts = list(vars(value).values()) if isinstance(value, type) else _names_used_by(value)
        functions = (part for part in parts if not isinstance(part, type))
        searched[id(value)] = any(_may_call(part, searched) for part in functions)
    return searched[id(value)]


def _names_used_by(function: types.FunctionType) -> Iterator[Any]:
    """The values of a function's defaults, free variables and global names, and of attributes of modules among them."""
    names = set(_names_in(function.__code__))
    pending = [*(function.__defaults__ or ()), *(function.__globals__.get(name) for name in names)]
    pending += [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    seen = set()
    while pending:
        value = pending.pop()
        if not isinstance(value, types.ModuleType):
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            pending += [vars(value).get(name) for name in names]
    if "interpolate" in names and "torch.nn.functional" in names:  # It is imported inside the function.
        yield _STOCK_INTERPOLATE


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
