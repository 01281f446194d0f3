"""Tells ordinary learnt 3 x 3 filters from pruned and hand-made ones.

Winograd's method mixes the pixels of a window before it multiplies them. A weight of zero would then no longer hide a
large pixel, whose rounding error would swamp the other terms.
"""

import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anydml.backends.interface import Backend, select_all
from anydml.compiler.memory import make_plan
from anydml.compiler.simplify import without_dead_code
from anydml.core.arrays import Array
from anydml.core.layout import packed_strides
from anydml.ir.convolution import Convolution
from anydml.ir.expr import Expr
from anydml.ir.loop import copy_loop
from anydml.ir.plan import AnyStep
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer, Role, View
from anydml.symbolic import outside_recording, pinned
from anydml.symbolic.structures import template_of

# A large learnt filter has a few zeros by chance, as when it was once stored in float16: about one in a million.
WEIGHTS_PER_STRAY_ZERO = 100_000
MAX_REMEMBERED = 64  # programs


class _Filters(NamedTuple):
    """A program's filters, and all that their values depend on."""

    views: list[View]
    primitives: list[Primitive]  # that compute them, as by a cast or a mask
    constants: dict[Buffer, Array]


class _Verdicts(NamedTuple):
    are_dense: list[bool]
    constants: list[weakref.ref[Array]]  # Their identities are in the key, which holds only while they are alive.


_remembered: dict[Hashable, _Verdicts] = {}


def with_dense_filters_marked(
    primitives: Sequence[Primitive], constants: Mapping[Buffer, Array], backend: Backend[AnyStep]
) -> list[Primitive]:
    """The constants must be shared ones. In a recording, this pins the sizes and scalars that the filters depend on."""
    candidates = {
        position: primitive
        for position, primitive in enumerate(primitives)
        if isinstance(primitive, Convolution) and _is_candidate(primitive)
    }
    if not candidates or not backend.has_winograd:
        return list(primitives)
    filters = pinned(_filters([convolution.weights for convolution in candidates.values()], primitives, constants))
    with outside_recording():
        verdicts = _are_dense(filters, backend)
    marked = {
        position: replace(convolution, has_dense_filter=is_dense)
        for (position, convolution), is_dense in zip(candidates.items(), verdicts, strict=True)
    }
    return [marked.get(position, primitive) for position, primitive in enumerate(primitives)]


def _filters(views: list[View], primitives: Sequence[Primitive], constants: Mapping[Buffer, Array]) -> _Filters:
    needed = dict.fromkeys(view.buffer for view in views)
    sources = []
    for primitive in reversed(primitives):
        if any(view.buffer in needed for view in primitive.writes):
            needed |= dict.fromkeys(view.buffer for view in primitive.reads)
            sources.append(primitive)
    return _Filters(views, sources[::-1], {buffer: constants[buffer] for buffer in needed if buffer in constants})


def _are_dense(filters: _Filters, backend: Backend[AnyStep]) -> list[bool]:
    """Another shape of the same network has the same filters, so the answers are remembered."""
    template = template_of(
        (filters.views, filters.primitives),
        is_hole=lambda value: type(value) is Buffer,
        compared_by_identity=(Expr,),
    )
    key = template.form, tuple((buffer.nbytes, id(filters.constants.get(buffer))) for buffer in template.objects)
    verdicts = _remembered.get(key)
    if verdicts is None or any(constant() is None for constant in verdicts.constants):
        distinct = dict.fromkeys(filters.views)
        values = {
            view: _read(view, filters.constants[view.buffer]) for view in distinct if view.buffer in filters.constants
        }
        values |= _computed([view for view in distinct if view not in values], filters, backend)
        is_dense = {view: _is_dense(weights) for view, weights in values.items()}
        verdicts = _Verdicts(
            [is_dense[view] for view in filters.views], list(map(weakref.ref, filters.constants.values()))
        )
        if len(_remembered) >= MAX_REMEMBERED:
            _remembered.clear()
        _remembered[key] = verdicts
    return verdicts.are_dense


def _is_candidate(convolution: Convolution) -> bool:
    groups, _, channels, *taps = convolution.weights.sizes
    is_depthwise = groups > 1 and channels == 1
    return taps == [3, 3] and not (is_depthwise or convolution.is_integral or convolution.has_non_constant_weights)


def _is_dense(weights: Array) -> bool:
    """Whether there are next to no zeros. An all-zero window does not count, since its transform is zero too."""
    is_zero = weights == 0
    if not (zeros := np.count_nonzero(is_zero)):
        return True
    zeros -= 9 * np.count_nonzero(is_zero.all((-2, -1)))
    return bool(zeros * WEIGHTS_PER_STRAY_ZERO <= weights.size)


def _read(view: View, array: Array) -> Array:
    size = view.dtype.itemsize
    return np.ndarray(view.sizes, view.dtype, array, view.offset * size, [stride * size for stride in view.strides])


def _computed(views: Sequence[View], filters: _Filters, backend: Backend[AnyStep]) -> dict[View, Array]:
    """Computes the filters that a graph derives from its constants."""
    if not views:
        return {}
    values = {view: np.empty(view.sizes, view.dtype) for view in views}
    outputs = tuple(Buffer("filter", Role.OUTPUT, array.nbytes) for array in values.values())
    copies = [
        copy_loop(view, View(output, view.dtype, view.sizes, packed_strides(view.sizes)))
        for view, output in zip(views, outputs, strict=True)
    ]
    steps = select_all(backend, without_dead_code([*filters.primitives, *copies]))
    backend.load(make_plan(steps, outputs, filters.constants)).run(*values.values())
    return values
