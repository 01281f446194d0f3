"""Joins an operator to its gradient."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from anydml.torch.operator import TorchOperator, is_traced

SaveContext = Callable[[Any, tuple[Any, ...], Any], None]  # takes the context, the arguments and the results


def differentiable(
    operator: TorchOperator, save_context: SaveContext, backward: Callable[..., Any]
) -> Callable[..., Any]:
    """Registers an operator's gradient, and returns a function that calls the operator under autograd.

    `save_context` saves what `backward` needs. `backward` takes the context and each result's gradient, which is None
    where it would be all zeros.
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
        return registered(*arguments) if is_traced() else apply(*arguments)

    return call


def autograd_function(title: str, forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """Makes an autograd.Function, and returns its `apply`.

    `forward` takes the context, since the separate `setup_context` that torch.func needs is much slower.
    """

    def jvp(*_: Any) -> NoReturn:
        raise NotImplementedError(f"anydml's {title} has no forward-mode derivative. Use PyTorch's own for that.")

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward), "jvp": staticmethod(jvp)}
    function: Any = type(f"Anydml{title}", (torch.autograd.Function,), methods)

    def apply(*arguments: Any) -> Any:
        if torch._C._are_functorch_transforms_active():
            raise NotImplementedError(f"anydml's {title} does not run under torch.func. Use PyTorch's own for that.")
        return function.apply(*arguments)

    return apply


def refuse_second_derivative(operator: TorchOperator) -> TorchOperator:
    """Makes differentiating a backward operator raise an error that names the module."""

    def refuse(*_: Any) -> NoReturn:
        raise NotImplementedError(f"anydml's {operator.title} has no second derivative. Use PyTorch's own for that.")

    torch.library.register_autograd(operator.registered, refuse)
    return operator
