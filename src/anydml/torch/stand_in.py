"""Classes that stand in for PyTorch's own, so that code which looks for a stock module finds anydml's too."""

import abc
import types
from collections.abc import Callable
from typing import Any


class _Classes(tuple[type, ...]):
    """torch.compile resolves `super()` by a class's index in the order of bases, so that must go by identity."""

    def index(self, value: Any, *_: Any) -> int:
        return [kind is value for kind in self].index(True)


class StandIn(abc.ABCMeta):
    """A class that is declared with `stands_in_for=stock` equals that class, and has its hash. Its subclasses do not.

    Quantisation, fusing and many initialisers look modules up by their exact class. The base is ABCMeta only so that a
    user's subclass can be abstract too.
    """

    def __new__(
        mcs,
        name: str,
        bases: tuple[type, ...],
        namespace: dict[str, Any],
        stands_in_for: type | None = None,
        **options: Any,
    ) -> "StandIn":
        if stands_in_for is not None:
            # torch.fx keeps a module whole if `module.__module__` is PyTorch's, and TorchScript's passes go by name.
            namespace |= {"_stands_in_for": stands_in_for, "__module__": stands_in_for.__module__}
        return super().__new__(mcs, name, bases, namespace, **options)

    def __eq__(cls, other: object) -> bool:
        return cls is other or vars(cls).get("_stands_in_for", cls) is other

    def __hash__(cls) -> int:
        return type.__hash__(vars(cls).get("_stands_in_for", cls))

    @property  # type: ignore[misc]
    def __mro__(cls) -> tuple[type, ...]:
        return _Classes(vars(type)["__mro__"].__get__(cls))

    # ABCMeta's own checks keep their answers by equality, and would take a stock module for anydml's.
    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class Replacement(StandIn):
    """The metaclass of the modules in anydml.torch. A saved model names its classes by that package, for good."""

    @property
    def __module__(cls) -> str:
        return "anydml.torch" if "_stands_in_for" in vars(cls) else str(vars(cls)["__module__"])

    @__module__.setter
    def __module__(cls, name: str) -> None:
        vars(type)["__module__"].__set__(cls, name)

    def __repr__(cls) -> str:
        return f"<class '{cls.__module__}.{cls.__qualname__}'>"

    @property
    def _jit_override_qualname(cls) -> str:
        """TorchScript's passes, such as the one that folds a BatchNorm into a convolution, know modules by name."""
        if "_stands_in_for" not in vars(cls):
            raise AttributeError("_jit_override_qualname")
        return f"__torch__.{vars(cls)['__module__']}.{cls.__name__}"


def stock_class(kind: type) -> type:
    """The class that `kind` stands in for, or else `kind` itself."""
    stock: type = vars(kind).get("_stands_in_for", kind)
    return stock


def stock_forward(stock: Any) -> Callable[..., Any]:
    """The stock class's `forward` under the name `_stock_forward`, since TorchScript cannot call `super()`."""
    original = stock.forward
    copy = types.FunctionType(
        original.__code__, original.__globals__, "_stock_forward", original.__defaults__, original.__closure__
    )
    copy.__annotations__ = original.__annotations__
    return copy
