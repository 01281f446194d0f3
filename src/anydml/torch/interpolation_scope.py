"""Sends the calls of F.interpolate inside a converted module's forward pass to anydml's kernels.

A function mode does that, for the calling thread alone. It adds microseconds to every operator, so only modules whose
code names the function turn it on. They do so through a subclass. Hooks would stop TorchScript, and a wrapper on the
instance would follow the original module into a copy.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from anydml.torch import thresholds
from anydml.torch.eligibility import TransparentMode, has_size
from anydml.torch.interpolation import interpolate
from anydml.torch.stand_in import StandIn, stock_class

_STOCK_INTERPOLATE = nn.functional.interpolate


class _InterpolationMode(TransparentMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is _STOCK_INTERPOLATE:
            func = interpolate
        return func(*args, **kwargs) if kwargs else func(*args)


_MODE = _InterpolationMode()
_scoped_classes: weakref.WeakValueDictionary[type, type] = weakref.WeakValueDictionary()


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
    if (scoped := _scoped_classes.get(kind)) is None:
        metaclass = StandIn if issubclass(StandIn, type(kind)) else type("StandIn", (StandIn, type(kind)), {})
        namespace = {"__qualname__": kind.__qualname__, "__doc__": kind.__doc__}
        scoped = metaclass(kind.__name__, (InterpolationScope, kind), namespace, stands_in_for=kind)
        _scoped_classes[kind] = scoped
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
