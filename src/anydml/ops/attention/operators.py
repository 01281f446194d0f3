"""The two versions of multi-head attention. They share their rules and lowering."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.enums import MultiheadAttentionMaskType, TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc
from anydml.core.values import to_integer
from anydml.ir.program import Program
from anydml.ops.attention.lowering import lower_attention
from anydml.ops.attention.shapes import (
    LENGTHS,
    Dimensions,
    HeadsField,
    expected_sizes,
    infer_dimensions,
    sources,
    trailing_sizes,
)
from anydml.schema import rules
from anydml.schema.fields import Float32, OptionalInput, OptionalOutput, Output, Takes, UInt
from anydml.schema.operator import Application, Basis, Errors, Operator

_Stack = Annotated[OptionalInput, Takes(ranks=range(5, 6))]
_ByHead = Annotated[OptionalInput, Takes(ranks=range(4, 6))]
_Integers = Annotated[OptionalInput, Takes((TensorDataType.INT32,), range(1, 6))]
_Present = Annotated[OptionalOutput, Takes(ranks=range(4, 6))]

_PRESENT = ("OutputPresentKeyTensor", "OutputPresentValueTensor")
_NONE, _BOOLEAN = MultiheadAttentionMaskType.NONE, MultiheadAttentionMaskType.BOOLEAN


@dataclass(frozen=True, kw_only=True)
class _Attention(Operator):
    QueryTensor: OptionalInput = None
    KeyTensor: OptionalInput = None
    ValueTensor: OptionalInput = None
    StackedQueryKeyTensor: _Stack = None
    StackedKeyValueTensor: _Stack = None
    StackedQueryKeyValueTensor: _Stack = None
    BiasTensor: Annotated[OptionalInput, Takes(ranks=range(1, 6))] = None
    MaskTensor: _Integers = None
    RelativePositionBiasTensor: _ByHead = None
    PastKeyTensor: _ByHead = None
    PastValueTensor: _ByHead = None

    ranks = range(3, 6)
    rank_agnostic = False
    basis = Basis.INFERRED

    def _heads(self) -> tuple[HeadsField, HeadsField]:
        """The number of query heads, and the number of key and value heads."""
        raise NotImplementedError

    def _dimensions(self) -> Dimensions:
        return infer_dimensions(self.tensors(), *self._heads())

    @classmethod
    def _describe(
        cls,
        inputs: list[TensorDesc | None],
        scale: float | None,
        with_present: bool,
        cache_length: int | None = None,
        **attributes: Any,
    ) -> Application:
        fields: dict[str, Any] = dict(zip(cls.tensor_names()[0], inputs, strict=True))
        draft = cls(**fields, OutputTensor=TensorDesc("float32", (1,)), Scale=1.0, **attributes)  # type: ignore[call-arg]
        d, query = draft._dimensions(), fields[sources(draft.tensors())["query"]]
        keys = d.past_keys + d.new_keys
        if fields.get(LENGTHS) is not None:
            with_present, keys = True, d.past_keys
            if cache_length is not None:
                keys = to_integer(cache_length, "cache_length", "uint32")
            elif not keys:
                raise ValidationError(
                    "cache_length", actual=None, expected="a number", why="There is no past_key to give it."
                )
        elif cache_length is not None:
            raise ValidationError(
                "cache_length", actual=cache_length, expected=None, why="It goes with past_sequence_lengths."
            )
        leading = (1,) * (len(query.Sizes) - 3) if draft.QueryTensor else ()
        changes: dict[str, Any] = {
            "OutputTensor": TensorDesc(query.DataType, (*leading, d.batch, d.queries, d.heads * d.value_head_size)),
            "Scale": max(d.head_size, 1) ** -0.5 if scale is None else scale,
        }
        if with_present:
            for name, head_size in zip(_PRESENT, (d.head_size, d.value_head_size), strict=True):
                changes[name] = TensorDesc(query.DataType, (d.batch, d.kv_heads, keys, head_size))
        return Application(dataclasses.replace(draft, **changes))

    def check(self, strict: bool) -> Errors:
        tensors, mask_type = self.tensors(), vars(self)["MaskType"]
        yield from rules.same_type(self, *(name for name in tensors if name not in ("MaskTensor", LENGTHS)))
        if (self.MaskTensor is None) != (mask_type == _NONE):
            expected, why = ("another type", "is present") if self.MaskTensor else ("NONE", "is absent")
            yield ValidationError("MaskType", actual=mask_type.name, expected=expected, why=f"MaskTensor {why}.")
        try:
            d = self._dimensions()
        except ValidationError as error:
            yield error
            return
        if strict and not d.new_keys:
            yield ValidationError(
                "KeyTensor", actual="absent", expected="a tensor", why="DirectML's page asks for new keys."
            )
        keys = d.past_keys + d.new_keys
        if LENGTHS in tensors:
            if errors := list(self._check_caches(d)):
                yield from errors
                return
            keys = trailing_sizes(tensors[_PRESENT[0]], 4)[2]
        for name, sizes, meaning in expected_sizes(d, keys, mask_type):
            if name in tensors:
                broadcasts = name == "RelativePositionBiasTensor" or (name, mask_type) == ("MaskTensor", _BOOLEAN)
                pairs = zip(trailing_sizes(tensors[name], 5), (1, 1, 1, 1, *sizes)[-5:], strict=True)
                if any(size != wanted and not (broadcasts and size == 1) for size, wanted in pairs):
                    why = f"The sizes are {meaning}, {'or 1 to broadcast' if broadcasts else 'after any leading 1s'}."
                    yield ValidationError(name, verb="has sizes", actual=tensors[name].Sizes, expected=sizes, why=why)

    def _check_caches(self, d: Dimensions) -> Errors:
        tensors, unknown = self.tensors(), f"What that would mean beside {LENGTHS} is not known."
        for name in "MaskTensor", "RelativePositionBiasTensor":
            if name in tensors:
                yield ValidationError(name, actual="present", expected="no tensor", why=unknown)
        if d.new_keys != d.queries:
            why = f"There must be one for each query. {unknown}"
            yield ValidationError(
                sources(tensors)["key"], verb="has key count", actual=d.new_keys, expected=d.queries, why=why
            )
        least = max(d.new_keys, d.past_keys)
        for name in _PRESENT:
            if name not in tensors:
                yield ValidationError(
                    name, actual="absent", expected="a tensor", why=f"With {LENGTHS}, it is the cache."
                )
            elif (capacity := trailing_sizes(tensors[name], 4)[2]) < least:
                why = "The cache must have room for the new keys, and for any past tensor."
                yield ValidationError(
                    name, verb="has sequence length", actual=capacity, expected=f"at least {least}", why=why
                )

    def lower(self, p: Program) -> None:
        views = {name: p.view(tensor) for name, tensor in self.tensors().items()}
        scale, mask_type, masked_score = (vars(self)[name] for name in ("Scale", "MaskType", "MaskFilterValue"))
        lower_attention(p, views, self._dimensions(), scale, mask_type, masked_score)


@dataclass(frozen=True, kw_only=True)
class MultiheadAttention(_Attention, value=164, since="6_1"):
    """Computes softmax(Scale * Q K' + RelativePositionBias + MaskFilterValue where masked) V for each head.

    The attention is not causal.

    Q, K and V are each (batch, length, heads * head size), or part of a stack (batch, length, heads, 2 or 3, head
    size). Bias holds their biases end to end. Past keys and values, (batch, heads, length, head size), come before
    the new ones, and the present outputs hold both. In the function, the scale is 1 / sqrt(head size) unless given.

    A BOOLEAN mask broadcasts to (batch, heads, queries, keys), and masks where it is 0. KEY_SEQUENCE_LENGTH keeps each
    batch row's first keys. KEY_SEQUENCE_END_START has a row of ends, then one of starts.
    KEY_QUERY_SEQUENCE_LENGTH_START_END lists the key lengths, then batch + 1 query offsets, then batch + 1 key offsets.
    The offsets count tokens through the whole batch.
    """

    OutputTensor: Output
    OutputPresentKeyTensor: _Present = None
    OutputPresentValueTensor: _Present = None
    Scale: Float32
    MaskFilterValue: Float32 = -10000.0
    HeadCount: UInt
    MaskType: MultiheadAttentionMaskType | str = MultiheadAttentionMaskType.NONE

    caveat = (
        "As ONNX Runtime has it, MaskFilterValue is added to masked scores, and the keys may be the past alone. With "
        "KEY_QUERY_SEQUENCE_LENGTH_START_END each sequence stays in its own batch row, and queries outside their "
        "offsets are computed like the rest."
    )

    @classmethod
    def describe(
        cls,
        query: TensorDesc | None = None,
        key: TensorDesc | None = None,
        value: TensorDesc | None = None,
        stacked_query_key: TensorDesc | None = None,
        stacked_key_value: TensorDesc | None = None,
        stacked_query_key_value: TensorDesc | None = None,
        bias: TensorDesc | None = None,
        mask: TensorDesc | None = None,
        relative_position_bias: TensorDesc | None = None,
        past_key: TensorDesc | None = None,
        past_value: TensorDesc | None = None,
        *,
        head_count: int,
        scale: float | None = None,
        mask_filter_value: float = -10000.0,
        mask_type: MultiheadAttentionMaskType | str = "none",
        with_present: bool = False,
    ) -> Application:
        inputs = [query, key, value, stacked_query_key, stacked_key_value, stacked_query_key_value]
        inputs += [bias, mask, relative_position_bias, past_key, past_value]
        return cls._describe(
            inputs, scale, with_present, MaskFilterValue=mask_filter_value, HeadCount=head_count, MaskType=mask_type
        )

    def _heads(self) -> tuple[HeadsField, HeadsField]:
        return HeadsField("HeadCount", self.HeadCount), HeadsField("HeadCount", self.HeadCount)


@dataclass(frozen=True, kw_only=True)
class MultiheadAttention1(_Attention, value=172, since="6_3"):
    """Computes MULTIHEAD_ATTENTION with a cache. Neighbouring query heads may share one head of keys and values.

    With PastSequenceLengths it is causal, and the present outputs are a cache that is updated in place. A batch row of
    length n has its new keys and values stored from position n on, and its query i sees the positions up to n + i. The
    rest of the cache stays as it is. Past tensors, if there are any, are first copied to its start.

    The function takes the cache in `out`, and its capacity as `cache_length` unless that is the past tensors' length.
    """

    PastSequenceLengthsTensor: _Integers = None
    OutputTensor: Output
    OutputPresentKeyTensor: _Present = None
    OutputPresentValueTensor: _Present = None
    Scale: Float32
    MaskFilterValue: Float32 = -10000.0
    QueryHeadCount: UInt
    KeyValueHeadCount: UInt
    MaskType: MultiheadAttentionMaskType | str = MultiheadAttentionMaskType.NONE

    caveat = (
        "Grouped heads, causality and the cache follow ONNX Runtime's GroupQueryAttention. Beside "
        "PastSequenceLengthsTensor, a mask, a relative position bias and unequal numbers of queries and keys are "
        "refused. A negative length counts as 0, and keys beyond the cache are dropped."
    )

    @classmethod
    def describe(
        cls,
        query: TensorDesc | None = None,
        key: TensorDesc | None = None,
        value: TensorDesc | None = None,
        stacked_query_key: TensorDesc | None = None,
        stacked_key_value: TensorDesc | None = None,
        stacked_query_key_value: TensorDesc | None = None,
        bias: TensorDesc | None = None,
        mask: TensorDesc | None = None,
        relative_position_bias: TensorDesc | None = None,
        past_key: TensorDesc | None = None,
        past_value: TensorDesc | None = None,
        past_sequence_lengths: TensorDesc | None = None,
        *,
        query_head_count: int,
        key_value_head_count: int,
        scale: float | None = None,
        mask_filter_value: float = -10000.0,
        mask_type: MultiheadAttentionMaskType | str = "none",
        with_present: bool = False,
        cache_length: int | None = None,
    ) -> Application:
        inputs = [query, key, value, stacked_query_key, stacked_key_value, stacked_query_key_value]
        inputs += [bias, mask, relative_position_bias, past_key, past_value, past_sequence_lengths]
        heads = {"QueryHeadCount": query_head_count, "KeyValueHeadCount": key_value_head_count}
        return cls._describe(
            inputs, scale, with_present, cache_length, MaskFilterValue=mask_filter_value, MaskType=mask_type, **heads
        )

    def _heads(self) -> tuple[HeadsField, HeadsField]:
        return HeadsField("QueryHeadCount", self.QueryHeadCount), HeadsField(
            "KeyValueHeadCount", self.KeyValueHeadCount
        )

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        is_pair = (output, input) in zip(_PRESENT, ("PastKeyTensor", "PastValueTensor"), strict=True)
        return is_pair and self.PastSequenceLengthsTensor is not None and not strict

    def is_partly_written(self, output: str) -> bool:
        return output in _PRESENT and self.PastSequenceLengthsTensor is not None
