"""The link from a public class to its pickled form, which anydml.pickles defines."""

from typing import Any, Self, SupportsIndex


def reduce_to_stored_form(value: object, protocol: SupportsIndex) -> str | tuple[Any, ...]:
    """A `__reduce_ex__` that names no module of the implementation, so that modules are free to move."""
    from anydml.pickles.version2 import reduce  # That module imports every class that can be stored.

    return reduce(value, protocol)


class Stored:
    """The base of the classes that users may pickle."""

    __reduce_ex__ = reduce_to_stored_form

    def __copy__(self) -> Self:
        """A shallow copy. By default `copy` would go through the stored form, and check every field again."""
        other = type(self).__new__(type(self))
        vars(other).update(vars(self))
        return other
