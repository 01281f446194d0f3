"""The converters of ONNX's operator types, and the patterns of several nodes that become one operator.

A converter takes a node's inputs by position, with None for one that is absent, and its attributes by keyword, so its
signature says which attributes are honoured. A keyword `node` gets the node itself. It returns its output, or a tuple
of outputs, or NotImplemented to have the type's function body run instead.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from anydml.onnx.evaluation.tensor import Producer, Tensor
from anydml.onnx.model.structure import OnnxNode

Function = TypeVar("Function", bound=Callable[..., Any])
# Given a node that is about to be converted, its one output by a better route, or None if the pattern is not there.
Pattern: TypeAlias = Callable[[Producer], Tensor | None]


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    since: int  # the first opset whose meaning it has

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def takes_node(self) -> bool:
        return "node" in self.signature.parameters


CONVERTERS: dict[str, list[Converter]] = defaultdict(list)  # the newest first
_patterns: dict[str, list[Pattern]] = defaultdict(list)


def converts(*types: str, since: int = 1) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for name in types:
            assert all(converter.since != since for converter in CONVERTERS[name]), name
            CONVERTERS[name].append(Converter(function, since))
            CONVERTERS[name].sort(key=lambda converter: -converter.since)
        return function

    return register


def recognizes(*types: str) -> Callable[[Pattern], Pattern]:
    """Registers a pattern by the type of its last node. Earlier nodes are pruned unless something else reads them."""

    def register(pattern: Pattern) -> Pattern:
        for name in types:
            _patterns[name].append(pattern)
        return pattern

    return register


def converter_of(node: OnnxNode) -> Converter | None:
    return next((converter for converter in CONVERTERS.get(node.type, ()) if converter.since <= node.opset), None)


def patterns_ending_in(node: OnnxNode) -> Sequence[Pattern]:
    return _patterns.get(node.type, ())
