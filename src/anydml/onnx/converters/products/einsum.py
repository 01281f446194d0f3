"""Einsum, as diagonals, sums and a chain of matrix products."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT32
from anydml.onnx.converters.composition import apply
from anydml.onnx.converters.products.matmul import matmul
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, full

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
MAX_OPERANDS = 256  # choosing the order of the products takes time that is quadratic in their count


class _LabeledTensor(NamedTuple):
    tensor: Tensor
    labels: tuple[str, ...]  # one for each axis

    def arranged(self, labels: Sequence[str]) -> Tensor:
        """The tensor with its axes in this order, and with size 1 for a label that it lacks."""
        tensor = self.tensor.transpose([self.labels.index(label) for label in labels if label in self.labels])
        sizes = dict(zip(self.labels, self.tensor.shape, strict=True))
        return tensor.reshape([sizes.get(label, 1) for label in labels])


@converts("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    require_one_type(*operands)
    if len(operands) > MAX_OPERANDS:
        raise ValidationError("The count of inputs", actual=len(operands), expected=f"at most {MAX_OPERANDS}")
    terms, output = _parse(equation, operands)
    sizes, dtype = _sizes(terms), operands[0].dtype
    shape = [sizes[label] for label in output]
    if 0 in sizes.values():
        return full(shape, 0, dtype)

    terms = [_with_distinct_labels(term) for term in terms]
    uses = Counter([*output, *(label for term in terms for label in term.labels)])
    is_one_step = len(terms) <= 2 and 1 not in (uses[label] for term in terms for label in term.labels)
    if not is_one_step:
        is_narrow_integer = dtype.kind in "iu" and dtype.itemsize < INT32.itemsize
        terms = [_LabeledTensor(x.astype(INT32) if is_narrow_integer else x.widened(), labels) for x, labels in terms]
    terms = [_summed(term, [label for label in term.labels if uses[label] == 1]) for term in terms]
    while len(terms) > 1:  # the smallest term goes with the one that gives the smallest product
        first = terms.pop(min(range(len(terms)), key=lambda n: terms[n].tensor.size))
        costs = [math.prod(sizes[label] for label in _kept(first, term, uses)) for term in terms]
        second = terms.pop(costs.index(min(costs)))
        terms.append(product := _product(first, second, _kept(first, second, uses), sizes))
        uses.subtract(first.labels + second.labels)
        uses.update(product.labels)
    return terms[0].arranged(output).astype(dtype)


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[_LabeledTensor], tuple[str, ...]]:
    """Labels the operands and the output. Axes under an ellipsis count from its end, so that they broadcast."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    matches = [_TERM.fullmatch(text) for text in (*left.split(","), right)]
    parts = [match.groups("") for match in matches if match]
    if not len(parts) == len(matches) == len(operands) + 1:
        expected = f"{len(operands)} terms of letters, each with at most one ellipsis, and perhaps -> and another"
        raise ValidationError("equation", actual=repr(equation), expected=expected)

    def labels(before: str, count: int, after: str) -> tuple[str, ...]:
        return *before, *(f"...{distance}" for distance in range(count, 0, -1)), *after

    terms, widest = [], 0
    for tensor, (before, ellipsis, after) in zip(operands, parts, strict=False):
        if (count := tensor.rank - len(before + after)) < 0 or (count and not ellipsis):
            expected = f"the axes of the term {before}{ellipsis}{after}"
            raise ValidationError("An input", verb="has shape", actual=tensor.shape, expected=expected)
        terms.append(_LabeledTensor(tensor, labels(before, count, after)))
        widest = max(widest, count)
    letters = Counter(filter(str.isalpha, left))
    before, ellipsis, after = parts[-1]
    if not arrow:
        return terms, labels("", widest, "".join(sorted(letter for letter, count in letters.items() if count == 1)))
    if len(letters.keys() & set(before + after)) != len(before + after):
        raise ValidationError("The output term", actual=right, expected="distinct letters that the inputs have")
    return terms, labels(before, widest if ellipsis else 0, after)


def _sizes(terms: Sequence[_LabeledTensor]) -> dict[str, int]:
    """The size of each label. A size of 1 broadcasts between terms."""
    sizes: dict[str, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape, strict=True):
            own = tensor.shape[labels.index(label)]
            earlier = sizes.get(label, 1)
            if size != own or (size != earlier and 1 not in (size, earlier)):
                both = f"{own if size != own else earlier} and {size}"
                raise ValidationError(
                    f"The label {label.rstrip('0123456789')}", verb="has sizes", actual=both, expected="one size"
                )
            sizes[label] = earlier if size == 1 else size
    return sizes


def _with_distinct_labels(term: _LabeledTensor) -> _LabeledTensor:
    """Drops the axes of size 1, and takes the diagonal of those that share a label."""
    labels = [label for label, size in zip(term.labels, term.tensor.shape, strict=True) if size > 1]
    tensor = term.tensor.reshape([size for size in term.tensor.shape if size > 1])
    while len(set(labels)) < len(labels):
        repeated = max(labels, key=labels.count)
        pair = [axis for axis, label in enumerate(labels) if label == repeated][:2]
        others = [axis for axis in range(len(labels)) if axis not in pair]
        size = tensor.shape[pair[0]]
        tensor = tensor.transpose([*others, *pair])
        tensor = tensor.reshape((*tensor.shape[:-2], size * size))[..., :: size + 1]
        labels = [labels[axis] for axis in (*others, pair[0])]
    return _LabeledTensor(tensor, tuple(labels))


def _summed(term: _LabeledTensor, labels: Sequence[str]) -> _LabeledTensor:
    if not labels:
        return term
    total = apply(dml.reduce, term.tensor, function="sum", axes=[term.labels.index(label) for label in labels])
    kept = {label: size for label, size in zip(term.labels, total.shape, strict=True) if label not in labels}
    return _LabeledTensor(total.reshape(list(kept.values())), tuple(kept))


def _kept(a: _LabeledTensor, b: _LabeledTensor, uses: Mapping[str, int]) -> list[str]:
    """The labels of a product: those that the output or a third term has too."""
    return [label for label, count in Counter(a.labels + b.labels).items() if uses[label] > count]


def _product(a: _LabeledTensor, b: _LabeledTensor, kept: Collection[str], sizes: Mapping[str, int]) -> _LabeledTensor:
    if a.tensor.is_constant:  # weights go on the right, where they are packed only once
        a, b = b, a
    batch, contracted = ([n for n in a.labels if n in b.labels and (n in kept) == stays] for stays in (True, False))
    rows = [n for n in a.labels if n not in b.labels]
    columns = [n for n in b.labels if n not in a.labels]
    labels = (*batch, *rows, *columns)
    if not contracted:
        return _LabeledTensor(a.arranged(labels) * b.arranged(labels), labels)

    def matrices(term: _LabeledTensor, first: list[str], second: list[str]) -> Tensor:
        counts = [math.prod(sizes[label] for label in group) for group in (first, second)]
        return term.arranged(batch + first + second).reshape([*(sizes[label] for label in batch), *counts])

    product = matmul(matrices(a, rows, contracted), matrices(b, contracted, columns))
    return _LabeledTensor(product.reshape([sizes[label] for label in labels]), labels)
