"""Which of attention's many tensors go together, and the sizes that they must have."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from anydml.core.enums import MultiheadAttentionMaskType as MaskType
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc

# What each tensor holds. A stack has its parts in this order.
PARTS = {
    "QueryTensor": ("query",),
    "KeyTensor": ("key",),
    "ValueTensor": ("value",),
    "StackedQueryKeyTensor": ("query", "key"),
    "StackedKeyValueTensor": ("key", "value"),
    "StackedQueryKeyValueTensor": ("query", "key", "value"),
}
LENGTHS = "PastSequenceLengthsTensor"


class Heads(NamedTuple):
    field: str  # that holds the count
    number: int


class Dimensions(NamedTuple):
    batch: int
    heads: int
    groups: int  # heads of keys and values
    queries: int
    new_keys: int
    past_keys: int
    depth: int
    value_depth: int


def sources(tensors: Mapping[str, TensorDesc]) -> dict[str, str]:
    """The name of the tensor that holds each part."""
    found: dict[str, str] = {}
    for name in (name for name in PARTS if name in tensors):
        for part in PARTS[name]:
            if found.setdefault(part, name) != name:
                raise ValidationError(
                    name, actual="present", expected="no tensor", why=f"{found[part]} holds the {part} too."
                )
    return found


def measure(tensors: Mapping[str, TensorDesc], heads: Heads, groups: Heads) -> Dimensions:
    """Raises where the inputs give no dimensions. Whether they all agree with these is for `expected_sizes`."""
    found = sources(tensors)
    _check_presence(tensors, found)
    _check_heads(heads, groups, found["query"])
    batch, queries, depth = _sequence(tensors, found["query"], heads)
    past_keys = trailing(tensors["PastKeyTensor"], 4)[2] if "PastKeyTensor" in tensors else 0
    if "key" not in found:
        new_keys, value_depth = 0, tensors["PastValueTensor"].Sizes[-1]
    else:
        new_keys, value_depth = trailing(tensors[found["key"]], 3 + 2 * _is_stack(found["key"]))[1], depth
        if found["value"] == "ValueTensor":
            value_depth = _sequence(tensors, "ValueTensor", groups)[2]
    return Dimensions(batch, heads.number, groups.number, queries, new_keys, past_keys, depth, value_depth)


def trailing(tensor: TensorDesc, rank: int) -> Sizes:
    return ((1,) * rank + tensor.Sizes)[-rank:]


def _is_stack(name: str) -> bool:
    return len(PARTS[name]) > 1


def _check_presence(tensors: Mapping[str, TensorDesc], found: Mapping[str, str]) -> None:
    for name, other in ("PastKeyTensor", "PastValueTensor"), ("PastValueTensor", "PastKeyTensor"):
        if other in tensors and name not in tensors:
            raise ValidationError(name, actual="absent", expected="a tensor", why=f"It goes with {other}.")
    attends_to_the_past_alone = found.keys() == {"query"} and "PastKeyTensor" in tensors and LENGTHS not in tensors
    for part in "query", "key", "value":
        if part not in found and not attends_to_the_past_alone:
            why = f"No stacked tensor holds the {part} either."
            raise ValidationError(f"{part.title()}Tensor", actual="absent", expected="a tensor", why=why)


def _check_heads(heads: Heads, groups: Heads, query: str) -> None:
    for count in heads, groups:
        if count.number < 1:
            raise ValidationError(count.field, actual=count.number, expected="at least 1")
    if heads.number % groups.number:
        why = "Each head of keys and values serves equally many heads of queries."
        raise ValidationError(groups.field, actual=groups.number, expected=f"a divisor of {heads.number}", why=why)
    if _is_stack(query) and heads.number != groups.number:
        why = f"{query} has one count of heads for queries and keys."
        raise ValidationError(groups.field, actual=groups.number, expected=heads.number, why=why)


def _sequence(tensors: Mapping[str, TensorDesc], name: str, heads: Heads) -> Sizes:
    """The batch, the length and the size of a head."""
    if _is_stack(name):
        batch, length, _, _, depth = trailing(tensors[name], 5)
        return batch, length, depth
    batch, length, hidden = trailing(tensors[name], 3)
    if hidden % heads.number:
        why = f"The heads share the last axis of {name} equally."
        raise ValidationError(heads.field, actual=heads.number, expected=f"a divisor of {hidden}", why=why)
    return batch, length, hidden // heads.number


def expected_sizes(d: Dimensions, keys: int, mask_type: MaskType) -> Iterator[tuple[str, Sizes, str]]:
    """Each tensor's name, its sizes less any leading 1s, and their meaning. `keys` counts the past and the new."""
    yield "QueryTensor", (d.batch, d.queries, d.heads * d.depth), "(batch, queries, heads * head size)"
    yield "KeyTensor", (d.batch, d.new_keys, d.groups * d.depth), "(batch, keys, heads * head size)"
    yield "ValueTensor", (d.batch, d.new_keys, d.groups * d.value_depth), "(batch, keys, heads * value head size)"
    for name in filter(_is_stack, PARTS):
        parts = len(PARTS[name])
        yield name, (d.batch, d.new_keys, d.groups, parts, d.depth), f"(batch, keys, heads, {parts}, head size)"
    hidden = (d.heads + d.groups) * d.depth + d.groups * d.value_depth
    yield "BiasTensor", (hidden,), "(query hidden size + key hidden size + value hidden size,)"
    scores = (d.batch, d.heads, d.queries, keys), "(batch, heads, queries, past keys + keys)"
    masks = {
        MaskType.BOOLEAN: scores,
        MaskType.KEY_SEQUENCE_LENGTH: ((1, d.batch), "(1, batch)"),
        MaskType.KEY_SEQUENCE_END_START: ((2, d.batch), "(2, batch)"),
        MaskType.KEY_QUERY_SEQUENCE_LENGTH_START_END: ((3 * d.batch + 2,), "(3 * batch + 2,)"),
    }
    if mask_type in masks:
        yield "MaskTensor", masks[mask_type][0], f"{masks[mask_type][1]} for MaskType={mask_type.name}"
    yield "RelativePositionBiasTensor", *scores
    yield LENGTHS, (d.batch,), "(batch,)"
    yield "OutputTensor", (d.batch, d.queries, d.heads * d.value_depth), "(batch, queries, heads * value head size)"
    for part, depth, size in ("Key", d.depth, "head size"), ("Value", d.value_depth, "value head size"):
        yield f"Past{part}Tensor", (d.batch, d.groups, d.past_keys, depth), f"(batch, heads, past keys, {size})"
        yield f"OutputPresent{part}Tensor", (d.batch, d.groups, keys, depth), f"(batch, heads, all keys, {size})"
