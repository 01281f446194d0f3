"""Swaps a model's modules for anydml's, and back."""

import copy
import logging
import weakref
from collections.abc import Iterable

from torch import nn

from anydml.core.exceptions import ValidationError
from anydml.torch import interpolation_scope
from anydml.torch.batch_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from anydml.torch.cells import GRUCell, LSTMCell
from anydml.torch.gru import GRU
from anydml.torch.interpolation import Upsample, UpsamplingBilinear2d, UpsamplingNearest2d
from anydml.torch.interpolation_operators import MODES
from anydml.torch.interpolation_scope import InterpolationScope
from anydml.torch.interpolation_search import names_interpolate
from anydml.torch.leaky_relu import LeakyReLU
from anydml.torch.lstm import LSTM, RNN
from anydml.torch.stand_in import Replacement, stock_class

_RECURRENT = (GRU, LSTM, RNN, GRUCell, LSTMCell)
_OTHERS = (BatchNorm1d, BatchNorm2d, BatchNorm3d, LeakyReLU, Upsample, UpsamplingNearest2d, UpsamplingBilinear2d)
_REPLACEMENTS = {stock_class(kind): kind for kind in _RECURRENT + _OTHERS}
_BASE_CLASSES = (*_REPLACEMENTS, nn.modules.batchnorm._BatchNorm)
# A GRU's own options, and the names of anydml's methods, which scripting leaves on a recurrent module.
_ADDED_ATTRIBUTES = {"linear_before_reset", "_activations", "__overloads__"}

_log = logging.getLogger("anydml.torch")


def convert(model: nn.Module, only: Iterable[type] | type | None = None) -> nn.Module:
    """Swaps the model's recurrent, BatchNorm, Upsample and LeakyReLU modules for anydml's, in place, and returns it.

    Each stays the same object, of a new class, so whatever else holds it still does. A model that is itself one of
    those stays as it is, and a replacement that shares its parameters, buffers and hooks is returned. `only` lists the
    stock classes to swap, and calls of F.interpolate count as nn.Upsample. The logger "anydml.torch" tells what was
    swapped and what was left.
    """
    _require_module(model, "convert")
    chosen = _BASE_CLASSES if only is None else _read_classes(only)
    cleared: set[object] = set()
    converted = model
    for path, module in model.named_modules():
        name = path or "the model"
        kind = type(module).__name__
        if isinstance(type(module), Replacement) or isinstance(module, InterpolationScope):
            continue
        if isinstance(module, chosen):
            if reason := _reason_to_leave(module):
                _log.info("Left %s (%s): %s.", name, kind, reason)
                continue
            if module is model:
                module = converted = copy.copy(model)
                _rebind_loading_hooks(model, converted)
            module.__class__ = _REPLACEMENTS[type(module)]
            _log.info("Swapped %s (%s).", name, kind)
        elif nn.Upsample in chosen and names_interpolate(module, cleared):
            if reason := interpolation_scope.reason_to_leave(module):
                _log.info("Left the calls of interpolate in %s (%s): %s.", name, kind, reason)
                continue
            module.__class__ = interpolation_scope.scoped_class(type(module))
            _log.info("Swapped the calls of interpolate in %s (%s).", name, kind)
    return converted


def revert(model: nn.Module) -> nn.Module:
    """Gives each of anydml's modules in the model its stock class, in place, and returns the model.

    It leaves a GRU with formulas that PyTorch lacks, and a user's subclasses. The logger "anydml.torch" warns of those.
    """
    _require_module(model, "revert")
    for path, module in model.named_modules():
        if not isinstance(type(module), Replacement) and not isinstance(module, InterpolationScope):
            continue
        stock = _class_without_anydml(type(module))
        if stock is None or (isinstance(module, GRU) and not module._is_stock):
            _log.warning("Left %s (%s): PyTorch has no such module.", path or "the model", type(module).__name__)
            continue
        if isinstance(module, nn.RNNBase):
            for attribute in _ADDED_ATTRIBUTES & vars(module).keys():
                delattr(module, attribute)
        module.__class__ = stock
    return model


def _class_without_anydml(kind: type) -> type | None:
    if stock_class(kind) is not kind:
        return stock_class(kind)
    # PyTorch derives a class from the module's own to add parametrisations or sharding.
    if not kind.__name__.startswith(("Parametrized", "FSDP")):
        return None
    *mixins, base = kind.__bases__
    stock = _class_without_anydml(base)
    return stock and type(kind.__name__, (*mixins, stock), dict(vars(kind)))


def _require_module(model: object, function: str) -> None:
    if not isinstance(model, nn.Module):
        raise ValidationError(
            "model", verb="is a", actual=type(model).__name__, expected="a torch.nn.Module", operator=function
        )


def _read_classes(only: Iterable[type] | type) -> tuple[type, ...]:
    listed = tuple(only) if isinstance(only, Iterable) and not isinstance(only, str) else (only,)
    for kind in listed:
        if not isinstance(kind, type) or kind not in _REPLACEMENTS:
            expected = "classes among " + ", ".join(f"nn.{stock.__name__}" for stock in _REPLACEMENTS)
            raise ValidationError("only", verb="holds", actual=repr(kind), expected=expected, operator="convert")
    return tuple(map(stock_class, listed))


def _rebind_loading_hooks(original: nn.Module, replacement: nn.Module) -> None:
    """Points the load_state_dict hooks at the replacement, or at the original once the replacement is gone.

    Unlike other hooks, these hold a weak reference to their module, and either module may outlive the other.
    """
    old = weakref.ref(original)
    new = weakref.ref(replacement)
    for hook in original._load_state_dict_pre_hooks.values():
        if getattr(hook, "with_module", False):
            hook.module = lambda: new() or old()


def _reason_to_leave(module: nn.Module) -> str | None:
    if type(module) not in _REPLACEMENTS or "forward" in vars(module):
        return "it may compute something of its own"
    if isinstance(module, nn.Upsample) and module.mode not in MODES:
        return f"anydml has no {module.mode} mode"
    if isinstance(module, nn.LSTM) and module.proj_size:
        return "anydml has no proj_size"
    return None
