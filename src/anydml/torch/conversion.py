"""Swaps a model's modules for anydml's."""

import copy
import logging
import weakref

from torch import nn

from anydml.core.errors import ValidationError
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
_RELATIVES = (nn.GRU, nn.modules.batchnorm._BatchNorm, nn.LeakyReLU, nn.Upsample)

_log = logging.getLogger("anydml.torch")


def convert(model: nn.Module) -> nn.Module:
    """Swaps each GRU, BatchNorm, Upsample and LeakyReLU in the model for anydml's, in place, and returns the model.

    A model that is itself one of those stays as it is, and its replacement is returned. A replacement shares the
    parameters, buffers and hooks of the original. The logger "anydml.torch" tells what was swapped and what was left.
    """
    if not isinstance(model, nn.Module):
        raise ValidationError("convert", "model", type(model).__name__, "a torch.nn.Module", "is a")
    replacements = {id(module): _replacement(name or "the model", module) for name, module in model.named_modules()}
    for parent in list(model.modules()):
        for name, child in parent._modules.items():  # `named_children` would skip a module's second use
            if replacements.get(id(child)) is not child:
                parent._modules[name] = replacements[id(child)]
    return replacements[id(model)]


def _replacement(name: str, module: nn.Module) -> nn.Module:
    if not isinstance(module, _RELATIVES) or isinstance(module, tuple(_REPLACEMENTS.values())):
        return module
    if reason := _reason_to_leave(module):
        _log.info("Left %s (%s): %s.", name, type(module).__name__, reason)
        return module
    replacement = copy.copy(module)
    replacement.__class__ = _REPLACEMENTS[type(module)]
    _hand_over_loading_hooks(module, replacement)
    if isinstance(replacement, GRU):
        replacement._set_formulas(None, linear_before_reset=True)
    _log.info("Swapped %s (%s).", name, type(module).__name__)
    return replacement


def _hand_over_loading_hooks(original: nn.Module, replacement: nn.Module) -> None:
    """Unlike other hooks, they hold a weak reference to their module. Either of the two may outlive the other."""
    old, new = weakref.ref(original), weakref.ref(replacement)
    for hook in original._load_state_dict_pre_hooks.values():
        if getattr(hook, "with_module", False):
            hook.module = lambda: new() or old()


def _reason_to_leave(module: nn.Module) -> str | None:
    if type(module) not in _REPLACEMENTS or "forward" in vars(module):
        return "it may compute something of its own"
    if isinstance(module, nn.Upsample) and module.mode not in MODES:
        return f"anydml has no {module.mode} mode"
    return None
