"""The attention primitive."""

from collections.abc import Iterator
from dataclasses import dataclass

from anydml.ir.expr import INT32
from anydml.ir.view import View
from anydml.symbolic import smaller


@dataclass(frozen=True)
class Attention:
    """target = softmax(scale * query @ transposed key + bias + masked_score where mask is 0) @ value, for each head.

    As in grouped-query attention, each *group* of adjacent query heads shares one head of keys and values.
    No back end holds all the scores.

    With `past_lengths` it is causal: query i sees only the keys up to its batch row's length plus i, where a
    negative length counts as 0. Keys and values that no query sees are not read.
    """

    query: View  # (batch, heads, queries, head size)
    key: View  # (batch, groups, keys, head size)
    value: View  # (batch, groups, keys, value head size)
    target: View  # (batch, heads, queries, value head size)
    scale: float
    bias: View | None = None  # (batch, heads, queries, keys)
    mask: View | None = None  # (batch, heads, queries, keys)
    masked_score: float = 0.0
    past_lengths: View | None = None  # (batch,)

    @property
    def reads(self) -> tuple[View, ...]:
        return self.query, self.key, self.value, *filter(None, (self.bias, self.mask, self.past_lengths))

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)

    @property
    def group_size(self) -> int:
        return self.query.sizes[1] // self.key.sizes[1]

    @property
    def rows(self) -> int:
        """How many queries meet one head of keys. Kernels count them by position, and then by head."""
        return self.query.sizes[2] * self.group_size

    @property
    def flops(self) -> int:
        """The lengths of causal attention are data, so the count is as if nothing came before the queries."""
        batch, heads, queries, head_size = self.query.sizes
        _, _, keys, value_size = self.value.sizes
        scores = queries * (smaller(queries, keys) + 1) // 2 if self.past_lengths else queries * keys
        return 2 * batch * heads * scores * (head_size + value_size)

    def rules(self) -> Iterator[tuple[bool, str]]:
        batch, heads, queries, head_size = self.query.sizes
        _, groups, keys, value_size = self.value.sizes
        yield heads % groups == 0, "the heads must fall into groups of one size"
        yield self.key.sizes == (batch, groups, keys, head_size) and self.value.sizes[0] == batch, "keys must fit"
        yield self.target.sizes == (batch, heads, queries, value_size), "each query must have a target"
        floats = filter(None, (self.key, self.value, self.target, self.bias))
        yield all(view.dtype == self.query.dtype for view in floats), "floats must have one type"
        yield all(view.dtype == INT32 for view in filter(None, (self.mask, self.past_lengths))), "integers are int32"
        for view in filter(None, (self.bias, self.mask)):
            yield view.sizes == (batch, heads, queries, keys), "a bias or mask must cover the scores"
        yield self.past_lengths is None or self.past_lengths.sizes == (batch,), "each batch row must have a length"

    def text_lines(self) -> list[str]:
        batch, heads, queries, head_size = self.query.sizes
        _, groups, keys, _ = self.key.sizes
        query, key, value, target = (view.buffer.name for view in (self.query, self.key, self.value, self.target))
        scores = f"{self.scale:.7g} * {query} @ transposed {key}"
        if self.bias:
            scores += f" + {self.bias.buffer.name}"
        if self.mask:
            scores += f" + {self.masked_score:.7g} where {self.mask.buffer.name} is 0"
        return [
            f"{'causal ' if self.past_lengths else ''}attention with {batch=}, {heads=}, {groups=}, {queries=}, "
            f"{keys=}, {head_size=}",
            f"{target} = softmax({scores}) @ {value}",
        ]
