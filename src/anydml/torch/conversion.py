"""Swaps a model's modules for anydml's."""

import copy
import logging
import weakref

from torch import nn

from anydml.core.exceptions import ValidationError
from anydml.torch.batch_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from anydml.torch.gru import GRU
from anydml.torch.interpolation import MODES, Upsample
from anydml.torch.leaky_relu import LeakyReLU

_REPLACEMENTS = {
    nn.GRU: GRU,
    nn.BatchNorm1d: BatchNorm1d,
    nn.BatchNorm2d: BatchNorm2d,
    nn.BatchNorm3d: BatchNorm3d,
    nn.LeakyReLU: LeakyReLU,
    nn.Upsample: Upsample,
    nn.UpsamplingNearest2d: Upsample,
    nn.UpsamplingBilinear2d: Upsample,
}
_BASE_CLASSES = (nn.GRU, nn.modules.batchnorm._BatchNorm, nn.LeakyReLU, nn.Upsample)

_log = logging.getLogger("anydml.torch")


def convert(model: nn.Module) -> nn.Module:
    """Swaps each GRU, BatchNorm, Upsample and LeakyReLU in the model for anydml's, in place, and returns the model.

    Each stays the same object, of a new class, so whatever else holds it still does. A model that is itself one of
    those stays as it is, and a replacement that shares its parameters, buffers and hooks is returned. The logger
    "anydml.torch" tells what was swapped and what was left.
    """
    if not isinstance(model, nn.Module):
        raise ValidationError(
            "model", verb="is a", actual=type(model).__name__, expected="a torch.nn.Module", operator="convert"
        )
    converted = model
    for path, module in model.named_modules():
        if not isinstance(module, _BASE_CLASSES) or isinstance(module, tuple(_REPLACEMENTS.values())):
            continue
        name = path or "the model"
        kind = type(module).__name__
        if reason := _reason_to_leave(module):
            _log.info("Left %s (%s): %s.", name, kind, reason)
            continue
        if module is model:
            module = converted = copy.copy(model)
            _rebind_loading_hooks(model, converted)
        _change_class(module)
        _log.info("Swapped %s (%s).", name, kind)
    return converted


def _change_class(module: nn.Module) -> None:
    module.__class__ = _REPLACEMENTS[type(module)]
    if isinstance(module, GRU):
        module._set_formulas(None, linear_before_reset=True)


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
    return None
