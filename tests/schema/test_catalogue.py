"""Each declaration against the catalogue of DirectML's API: its struct, and what `strict=True` accepts."""

import ctypes
import dataclasses
import itertools
from typing import NamedTuple

import pytest

import anydml as dml
from anydml import abi
from anydml.core.enums import c_name
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from anydml.schema.validation import errors
from tests.support.examples import changed, example, random_example
from tests.support.oracles import oracles


class Declared(NamedTuple):
    kind: type
    entry: dict  # in the catalogue
    tensors: dict  # the entry's tensor fields by name, with errata applied


@pytest.fixture(scope="module")
def entries(catalogue):
    listed = (entry for entry in catalogue["structs"].values() if "value" in entry)
    return {entry["name"].removeprefix("DML_OPERATOR_"): entry for entry in listed}


@pytest.fixture(params=OPERATORS)
def declared(request, entries):
    entry = entries[request.param]
    tensors = {field["name"]: field | field.get("erratum", {}) for field in entry["fields"] if "rank" in field}
    return Declared(OPERATORS[request.param], entry, tensors)


def c_type(field):
    if field.is_tensor or field.kind is Kind.OPERATOR:
        return "const DML_TENSOR_DESC*" if field.is_tensor else "const DML_OPERATOR_DESC*"
    is_struct = field.kind in (Kind.SCALAR_UNION, Kind.SCALE_BIAS, Kind.SIZE_2D)
    name = c_name(field.enum) if field.enum else "DML_" * is_struct + field.kind.name
    return f"const {name}*" if field.count or field.optional else name


def test_fields(declared):
    kind, entry, _ = declared
    assert (kind.type_value, kind.since, kind.can_be_nested()) == (entry["value"], entry["since"], entry["fusable"])
    assert [
        (f.name, f.kind.name.lower() if f.is_tensor else "attribute", c_type(f), f.optional, f.count)
        for f in kind.fields()
    ] == [
        (f["name"], f["role"], f["ctype"], f["optional"], f.get("count"))
        for f in entry["fields"]
        if f["role"] != "count"
    ]
    struct = getattr(abi, entry["struct"])
    offsets = [(name, getattr(struct, name).offset) for name, _ in struct._fields_]
    assert offsets == [(field["name"], field["offset"]) for field in entry["fields"]]
    assert ctypes.sizeof(struct) == entry["sizeof"]


def faults(desc):
    return {error.field for error in errors(desc, strict=True)}


def slots(desc, *fields):
    """The names of the tensors that are present in these fields."""
    return [name for name in desc.tensors() if name.partition("[")[0] in fields]


def retyped(desc, names, data_type):
    """Scalar unions follow the tensors whose type they had."""
    before = {desc.tensor(name).DataType for name in names}
    scalars = [field for field in desc.fields() if field.typed_by and getattr(desc, field.typed_by) in before]
    if scalars and data_type.name not in ("INT4", "UINT4"):
        desc = dataclasses.replace(desc, **{f.name: 1 for f in scalars}, **{f.typed_by: data_type for f in scalars})
    return changed(desc, names, DataType=data_type)


def with_type(declared, field, data_type):
    """Descriptions in which a tensor of the field has the type, and others change with it in each likely way."""
    group = next((group for group in declared.entry["same_data_type"] if field in group), [field])
    for desc in examples(declared):
        for name in slots(desc, field):
            alike = [other for other, tensor in desc.tensors().items() if tensor.DataType == desc.tensor(name).DataType]
            for names in dict.fromkeys(map(tuple, (slots(desc, *group), alike, [name]))):
                yield retyped(desc, names, data_type)


def examples(declared):
    """The plain example, and then others with the tensors and types that it excludes."""
    kind = declared.kind
    yield example(kind)
    if kind in oracles():
        yield from (example(kind, data_type=member.name.lower()) for member in kind.data_types)
        yield from (desc for seed in range(40) if not faults(desc := random_example(kind, seed)))


def test_types(declared):
    kind, _, tensors = declared
    for field in (field for field in kind.fields() if field.is_tensor):
        listed = tensors[field.name]["dtypes"] or [member.name for member in kind.data_types]  # FOLD's are unpublished
        allowed = field.takes.data_types or kind.data_types
        assert {member.name for member in allowed} >= set(listed), field.name
        for member in allowed:
            accepted = any(not faults(variant) for variant in with_type(declared, field.name, member))
            assert accepted == (member.name in listed), (field.name, member.name)
        desc = next(desc for desc in examples(declared) if slots(desc, field.name))
        other = next(member for member in dml.TensorDataType if member not in allowed)
        assert faults(retyped(desc, list(desc.tensors()), other)) >= set(slots(desc, field.name))


def test_ranks(declared):
    kind, _, tensors = declared
    for field in (field for field in kind.fields() if field.is_tensor):
        low, high = tensors[field.name]["rank"]
        assert (field.takes.ranks or kind.ranks) == range(low, high + 1), field.name
        desc = next(desc for desc in examples(declared) if slots(desc, field.name))
        names = slots(desc, field.name)
        for rank in low - 1, high + 1:
            assert faults(changed(desc, names, Sizes=(1,) * rank, Strides=None)) >= set(names)
    first = next(iter(example(kind).tensors()))
    low, high = tensors[first.partition("[")[0]]["rank"]
    for rank in range(low, high + 1):
        desc = example(kind, rank)
        assert (len(desc.tensor(first).Sizes), errors(desc, strict=True)) == (rank, [])


def members(declared, key):
    """Each tensor of each of the entry's groups, in a description that has another of the group too."""
    for group in declared.entry[key]:
        for field in group:
            for desc in examples(declared):
                if slots(desc, field) and len(slots(desc, *group)) > 1:
                    yield desc, slots(desc, field)[-1], field
                    break


def test_groups_that_must_agree(declared):
    for desc, name, field in members(declared, "same_data_type"):
        others = [member for member in declared.tensors[field]["dtypes"] if member != desc.tensor(name).DataType.name]
        assert not others or faults(changed(desc, [name], DataType=others[0])), name
    for desc, name, _ in members(declared, "same_sizes"):
        assert faults(changed(desc, [name], Sizes=lambda t: (*t.Sizes[:-1], t.Sizes[-1] + 1), Strides=None)), name
    for desc, name, _ in members(declared, "same_dimension_count"):
        assert faults(changed(desc, [name], Sizes=lambda t: (1, *t.Sizes), Strides=None)), name


def test_ownership_and_work_in_place(declared):
    kind, entry, tensors = declared
    for field, listed in tensors.items():
        desc = next(desc for desc in examples(declared) if slots(desc, field))
        may_be_owned = listed["role"] == "input" and listed.get("owned_by_dml", True)
        assert may_be_owned == (not faults(changed(desc, slots(desc, field), Flags="owned_by_dml"))), field
    desc = example(kind)
    pairs = itertools.product(desc.tensors(Kind.OUTPUT), desc.tensors(Kind.INPUT))
    assert any(desc.runs_in_place(output, source, strict=True) for output, source in pairs) == entry["in_place"]


def test_no_operator_is_missing(entries):
    assert set(OPERATORS) == set(entries) and len(entries) == 177
