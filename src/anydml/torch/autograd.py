"""Joins an operator to its gradient."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from anydml.torch.operator import TorchOperator

SaveContext = Callable[[Any, tuple[Any, ...], Any], None]  # takes the context, the arguments and the results


def needs_gradient(tensors: Iterable[object]) -> bool:
    """Whether autograd would record a call that takes these."""
    return torch.is_grad_enabled() and any(isinstance(tensor, Tensor) and tensor.requires_grad for tensor in tensors)


def differentiable(
    operator: TorchOperator, save_context: SaveContext, backward: Callable[..., Any]
) -> Callable[..., Any]:
    """Registers an operator's gradient, and returns a function that calls the operator under autograd.

    `save_context` saves what `backward` needs. `backward` takes the context and each result's gradient, which is None
    where it would be all zeros. The function takes only arguments that the kernels `can_serve`.
    """

    def set_up(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.set_materialize_grads(False)
        save_context(ctx, inputs, output)

    def forward(ctx: Any, *arguments: Any) -> Any:
        results = operator(*arguments)
        set_up(ctx, arguments, results)
        return results

    def backward_if_any(ctx: Any, *gradients: Any) -> Any:
        for gradient in gradients:
            if gradient is not None:
                return backward(ctx, *gradients)
        return (None,) * len(ctx.needs_input_grad)

    registered = operator.registered
    apply = autograd_function(operator.title, forward, backward_if_any)
    torch.library.register_autograd(registered, backward_if_any, setup_context=set_up)

    def call(*arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return registered(*arguments)
        return apply(*arguments) if torch.is_grad_enabled() else operator(*arguments)

    return call


def autograd_function(title: str, forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """Makes an autograd.Function, and returns its `apply`.

    That is the native one, since the Python around it serves only torch.func, under which the kernels never run.
    """
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(f"Anydml{title[0].upper()}{title[1:]}", (torch.autograd.Function,), methods)
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply
    return apply


def gradients_by_recomputing(
    function: Callable[..., Sequence[Tensor | None]],
    inputs: Sequence[Tensor | None],
    wanted: Sequence[bool],
    gradients: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """Runs `function`, which is the forward pass in PyTorch's operators, and takes the gradients through that.

    They can be differentiated again. Those of a backward kernel cannot, since it reads saved values whose own
    dependence on the inputs autograd does not know.
    """
    creates_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Each input gets a view of its own, since one may be another or be computed from it.
        aliases = [x.view_as(x) if x is not None and wants else x for x, wants in zip(inputs, wanted, strict=True)]
        pairs = [(y, dy) for y, dy in zip(function(*aliases), gradients, strict=True) if dy is not None]
    outputs, incoming = zip(*pairs, strict=True)
    targets = [alias for alias, wants in zip(aliases, wanted, strict=True) if wants]
    found = iter(torch.autograd.grad(outputs, targets, incoming, create_graph=creates_graph, allow_unused=True))
    return [next(found) if wants else None for wants in wanted]
