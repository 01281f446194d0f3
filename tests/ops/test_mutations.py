"""Whatever is changed in a valid description, it is refused by name or else it lowers, verifies and stays in bounds."""

import dataclasses
import math

import pytest

import anydml as dml
from anydml import ops
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from anydml.schema.validation import errors
from tests.support import guarded
from tests.support.examples import arrays_for, changed, example, random_example
from tests.support.oracles import oracles

HUGE = 2**32 - 1
MUTATIONS_PER_CASE = 8
LEAST_LOWERED = 3  # most mutations are refused, so more are drawn until this many have been lowered


def integers(value, signed=False):
    return [0, 1, value - 1, value + 1, *([-1, 2**31 - 1, -(2**31)] if signed else [2**31, HUGE])]


def values_near(field, value):
    match field.kind:
        case Kind.UINT | Kind.INT:
            return integers(value, field.kind is Kind.INT)
        case Kind.FLOAT | Kind.SCALAR_UNION:
            return [0, -1, 1e-45, 3e38, math.inf, math.nan]
        case Kind.BOOL:
            return [not value]
        case Kind.ENUM:
            return list(field.enum)
        case Kind.SIZE_2D:
            return [(n, value.Height) for n in integers(value.Width)] + [
                (value.Width, n) for n in integers(value.Height)
            ]
        case Kind.SCALE_BIAS:
            return [(0, math.nan), (2, 1)]
        case Kind.OPERATOR:
            return [
                ops.ActivationTanh(),
                ops.ActivationSoftmax1(Axes=[7]),
                example(ops.ActivationRelu),
                example(ops.Gru),
            ]
    return []


def field_changes(desc, field):
    value = getattr(desc, field.name)
    if field.optional:
        yield None
    if not field.count:
        yield from values_near(field, value)
        return
    yield from ((), value[:-1], value + value[-1:], value[::-1])
    for at, item in enumerate(value):
        yield from ((*value[:at], near, *value[at + 1 :]) for near in values_near(field, item))


def mutations(desc):
    """Each mutation, as (its name, a function that makes it, whether its numbers are small)."""
    for field in desc.fields():
        for value in field_changes(desc, field):
            numbers = value if isinstance(value, tuple) else [value]
            is_small = all(abs(n) < 1000 for n in numbers if isinstance(n, int))
            yield (field.name, value), lambda f=field, v=value: dataclasses.replace(desc, **{f.name: v}), is_small
    tensors = desc.tensors()
    for name, tensor in tensors.items():
        sizes = tensor.Sizes
        alike = [other for other in tensors if tensors[other].Sizes == sizes]
        resized = [(*sizes[:at], n, *sizes[at + 1 :]) for at, size in enumerate(sizes) for n in integers(size)]
        for names in [[name], alike] if alike[0] == name and len(alike) > 1 else [[name]]:
            for new in [*resized, (), sizes[1:], sizes[-1:], (1, *sizes)]:
                yield (
                    (names, new),
                    lambda n=names, s=new: changed(desc, n, Sizes=s, Strides=None),
                    max((0, *new)) < 1000,
                )
            for member in dml.TensorDataType:
                yield (names, member), lambda n=names, m=member: changed(desc, n, DataType=m), True


@pytest.mark.filterwarnings("ignore:RESAMPLE")
@pytest.mark.parametrize("name", OPERATORS)
def test_mutations(request, rng, name):
    device, kind, cases = dml.Device("reference"), OPERATORS[name], request.config.option.cases
    descs = [example(kind), example(kind, kind.ranks[0])]
    descs += [random_example(kind, seed) for seed in range(cases // 6) if kind in oracles()]
    listed = [mutation for desc in descs for mutation in mutations(desc)]
    lowered = 0
    for tried, number in enumerate(rng.permutation(len(listed))):
        if tried >= MUTATIONS_PER_CASE * cases and lowered >= LEAST_LOWERED:
            break
        change, make, is_small = listed[number]
        try:
            desc = make()
        except dml.ValidationError:
            continue
        try:
            strict_errors = errors(desc, strict=True)
            if errors(desc, strict=False):
                assert strict_errors, "only strict accepts it"
                continue
            if is_small:
                guarded.run(device, desc, arrays_for(desc))
            else:
                device.compile(desc)
        except Exception as error:
            error.add_note(f"after the change {change}: {desc}")
            raise
        if desc not in descs:  # a mutation may set the value that a field had
            lowered += 1
    assert lowered >= LEAST_LOWERED
