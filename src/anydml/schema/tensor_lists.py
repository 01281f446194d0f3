"""A field that is an array of tensors takes a list. Within the runtime, each of its tensors has a name: Field[0]."""

from collections.abc import Mapping
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.schema.operator import Signature


def name_items(field: str, arrays: Any, count: int | None = None) -> dict[str, Any]:
    """Gives each array of a list its slot's name: Field[0], Field[1] and so on."""
    if not isinstance(arrays, list | tuple):
        raise ValidationError(field, verb="is bound to a", actual=type(arrays).__name__, expected="a list of arrays")
    if count is not None and len(arrays) != count:
        raise ValidationError(field, verb="is bound to a list of length", actual=len(arrays), expected=count)
    return {f"{field}[{number}]": array for number, array in enumerate(arrays)}


def flatten_lists(desc: Signature, values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Replaces each list of bindings by one binding for each item. An item that is None binds nothing."""
    for field in desc.list_names():
        if values.get(field) is not None:
            items = name_items(field, values[field], len(getattr(desc, field)))
            items = {name: array for name, array in items.items() if array is not None}
            if repeated := [name for name in items if values.get(name) is not None]:
                raise ValidationError(repeated[0], verb="is bound", actual="twice", expected="one binding")
            values = {name: value for name, value in values.items() if name != field} | items
    return values


def group_lists(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten_lists`. The items of each list must be in order, with none missing."""
    gathered: dict[str, Any] = {}
    for name, array in arrays.items():
        field, is_item, _ = name.partition("[")
        if is_item:
            gathered.setdefault(field, []).append(array)
        else:
            gathered[name] = array
    return gathered
