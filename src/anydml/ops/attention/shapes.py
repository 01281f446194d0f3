"""Which of attention's many tensors go together, and the sizes that they must have."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from anydml.core.enums import MultiheadAttentionMaskType as MaskType
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc

# Whether each tensor holds the queries, the keys or the values. A stacked tensor holds several, in this order.
ROLES = {
    "QueryTensor": ("query",),
    "KeyTensor": ("key",),
    "ValueTensor": ("value",),
    "StackedQueryKeyTensor": ("query", "key"),
    "StackedKeyValueTensor": ("key", "value"),
    "StackedQueryKeyValueTensor": ("query", "key", "value"),
}
LENGTHS = "PastSequenceLengthsTensor"


class HeadsField(NamedTuple):
    field: str  # the name of the field that holds the number, for errors
    number: int


class Dimensions(NamedTuple):
    batch: int
    heads: int
    kv_heads: int  # heads of keys and values, which are fewer in grouped-query attention
    queries: int
    new_keys: int
    past_keys: int
    head_size: int
    value_head_size: int


def sources(tensors: Mapping[str, TensorDesc]) -> dict[str, str]:
    """Maps each role (query, key or value) to the name of the tensor that holds it."""
    found: dict[str, str] = {}
    for name in (name for name in ROLES if name in tensors):
        for role in ROLES[name]:
            if found.setdefault(role, name) != name:
                raise ValidationError(
                    name, actual="present", expected="no tensor", why=f"{found[role]} holds the {role} too."
                )
    return found


def infer_dimensions(tensors: Mapping[str, TensorDesc], heads: HeadsField, kv_heads: HeadsField) -> Dimensions:
    """Infers the dimensions from the inputs, or raises. `expected_sizes` then tells whether all tensors agree."""
    found = sources(tensors)
    _check_presence(tensors, found)
    _check_heads(heads, kv_heads, found["query"])
    batch, queries, head_size = _sequence_sizes(tensors, found["query"], heads)
    past_keys = trailing_sizes(tensors["PastKeyTensor"], 4)[2] if "PastKeyTensor" in tensors else 0
    if "key" not in found:
        new_keys = 0
        value_head_size = tensors["PastValueTensor"].Sizes[-1]
    else:
        key_rank = 5 if _is_stack(found["key"]) else 3
        new_keys = trailing_sizes(tensors[found["key"]], key_rank)[1]
        value_head_size = head_size
        if found["value"] == "ValueTensor":
            value_head_size = _sequence_sizes(tensors, "ValueTensor", kv_heads)[2]
    return Dimensions(
        batch=batch,
        heads=heads.number,
        kv_heads=kv_heads.number,
        queries=queries,
        new_keys=new_keys,
        past_keys=past_keys,
        head_size=head_size,
        value_head_size=value_head_size,
    )


def trailing_sizes(tensor: TensorDesc, rank: int) -> Sizes:
    """The last `rank` sizes of the tensor, with leading 1s added if it has fewer."""
    return ((1,) * rank + tensor.Sizes)[-rank:]


def _is_stack(name: str) -> bool:
    return len(ROLES[name]) > 1


def _check_presence(tensors: Mapping[str, TensorDesc], found: Mapping[str, str]) -> None:
    for name, other in ("PastKeyTensor", "PastValueTensor"), ("PastValueTensor", "PastKeyTensor"):
        if other in tensors and name not in tensors:
            raise ValidationError(name, actual="absent", expected="a tensor", why=f"It goes with {other}.")
    attends_to_the_past_alone = found.keys() == {"query"} and "PastKeyTensor" in tensors and LENGTHS not in tensors
    for role in "query", "key", "value":
        if role not in found and not attends_to_the_past_alone:
            why = f"No stacked tensor holds the {role} either."
            raise ValidationError(f"{role.title()}Tensor", actual="absent", expected="a tensor", why=why)


def _check_heads(heads: HeadsField, kv_heads: HeadsField, query: str) -> None:
    for count in heads, kv_heads:
        if count.number < 1:
            raise ValidationError(count.field, actual=count.number, expected="at least 1")
    if heads.number % kv_heads.number:
        why = "Each head of keys and values serves equally many heads of queries."
        raise ValidationError(kv_heads.field, actual=kv_heads.number, expected=f"a divisor of {heads.number}", why=why)
    if _is_stack(query) and heads.number != kv_heads.number:
        why = f"{query} has one count of heads for queries and keys."
        raise ValidationError(kv_heads.field, actual=kv_heads.number, expected=heads.number, why=why)


def _sequence_sizes(tensors: Mapping[str, TensorDesc], name: str, heads: HeadsField) -> Sizes:
    """The batch, the length and the size of a head."""
    if _is_stack(name):
        batch, length, _, _, head_size = trailing_sizes(tensors[name], 5)
        return batch, length, head_size
    batch, length, hidden = trailing_sizes(tensors[name], 3)
    if hidden % heads.number:
        why = f"The heads share the last axis of {name} equally."
        raise ValidationError(heads.field, actual=heads.number, expected=f"a divisor of {hidden}", why=why)
    return batch, length, hidden // heads.number


def expected_sizes(d: Dimensions, keys: int, mask_type: MaskType) -> Iterator[tuple[str, Sizes, str]]:
    """Yields each tensor's name, its sizes less any leading 1s, and their meaning. `keys` counts past and new keys."""
    yield "QueryTensor", (d.batch, d.queries, d.heads * d.head_size), "(batch, queries, heads * head size)"
    yield "KeyTensor", (d.batch, d.new_keys, d.kv_heads * d.head_size), "(batch, keys, heads * head size)"
    yield "ValueTensor", (d.batch, d.new_keys, d.kv_heads * d.value_head_size), "(batch, keys, heads * value head size)"
    for name in filter(_is_stack, ROLES):
        role_count = len(ROLES[name])
        yield (
            name,
            (d.batch, d.new_keys, d.kv_heads, role_count, d.head_size),
            f"(batch, keys, heads, {role_count}, head size)",
        )
    hidden = (d.heads + d.kv_heads) * d.head_size + d.kv_heads * d.value_head_size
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
    yield "OutputTensor", (d.batch, d.queries, d.heads * d.value_head_size), "(batch, queries, heads * value head size)"
    for role, head_size, size in ("Key", d.head_size, "head size"), ("Value", d.value_head_size, "value head size"):
        yield f"Past{role}Tensor", (d.batch, d.kv_heads, d.past_keys, head_size), f"(batch, heads, past keys, {size})"
        yield f"OutputPresent{role}Tensor", (d.batch, d.kv_heads, keys, head_size), f"(batch, heads, all keys, {size})"
