"""Spells the annotations and defaults of an operator's `describe` as source, for the operator's function."""

import dataclasses
import enum
import math
import types
import typing

from numpy.typing import DTypeLike

from anydml.core.tensor import TensorDesc


class Spelling:
    """`imports` gathers the (module, name) pairs that the text so far needs."""

    def __init__(self):
        self.imports = set()

    def name(self, module, name):
        if module != "builtins":
            self.imports.add((module, name))
        return name

    def annotation(self, hint):
        """Spells a type hint. Where `describe` takes a TensorDesc, the function takes an array."""
        if hint is DTypeLike:
            return self.name("numpy.typing", "DTypeLike")
        origin = typing.get_origin(hint)
        arguments = typing.get_args(hint)
        if origin in (types.UnionType, typing.Union):
            return self._union(arguments)
        if origin is typing.Annotated:
            return self.annotation(arguments[0])
        if origin is typing.Literal:
            return f"{self.name('typing', 'Literal')}[{', '.join(map(repr, arguments))}]"
        if origin:
            return f"{self.annotation(origin)}[{', '.join(map(self.annotation, arguments))}]"
        special = {TensorDesc: "AnyArray", None: "None", types.NoneType: "None", ...: "..."}
        return special.get(hint) or self.name(hint.__module__, hint.__name__)

    def _union(self, choices):
        spelt = [self.annotation(choice) for choice in self._with_dtype_like_whole(choices)]
        return " | ".join(sorted(dict.fromkeys(spelt), key=lambda choice: choice == "None"))

    @staticmethod
    def _with_dtype_like_whole(choices):
        """Older NumPy spreads DTypeLike over any union that holds it, which would make the text depend on NumPy."""
        parts = typing.get_args(DTypeLike)
        if parts and set(parts) <= set(choices):
            return [*(choice for choice in choices if choice not in parts), DTypeLike]
        return choices

    def default(self, value):
        if isinstance(value, enum.Enum):
            return repr(value.name.lower())
        if isinstance(value, float) and not math.isfinite(value):
            name = self.name("math", repr(abs(value)))
            return f"-{name}" if value < 0 else name
        if isinstance(value, tuple):
            items = ", ".join(map(self.default, value))
            return f"({items},)" if len(value) == 1 else f"({items})"
        if isinstance(value, type) or dataclasses.is_dataclass(value):
            raise TypeError(f"{value!r} cannot be a default in a generated function: use a string or None.")
        return repr(value)
