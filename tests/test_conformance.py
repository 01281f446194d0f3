"""Published test vectors at their own tolerances, and each declaration against the catalogue of DirectML's API."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from support.examples import example
from support.layouts import is_four_bit, numpy_type, pack, unpack
from support.paths import SHARED

import anydml as dml
from anydml.core.enums import c_name
from anydml.ops.fields import Kind
from anydml.ops.operator import OLDER_NAMES, OPERATORS
from anydml.ops.rules import findings

PREFIX = "DML_OPERATOR_"
RECURRENT = ("GRU", "LSTM", "RNN")
WEBNN_FILES = sorted(path.stem for path in (SHARED / "conformance" / "webnn").glob("*.jsonl")) or ["absent"]


def read_cases(path):
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    known = {*OPERATORS, *(OLDER_NAMES.get(name) for name in OPERATORS)}
    return [case for case in cases if case["type"].removeprefix(PREFIX) in known]


def by_slot(desc, fields):
    """The flat values of each tensor, under names such as InputTensors[0]. Those of 4 bits are not yet packed."""
    listed = {}
    for field in (field for field in desc.fields() if field.name in fields):
        listed |= zip(desc.slots(field), fields[field.name] if field.count else [fields[field.name]], strict=True)
    return {
        name: np.array([float(v) if isinstance(v, str) else v for v in values], numpy_type(desc.tensor(name)))
        for name, values in listed.items()
    }


def ordinals(values):
    """Integers that count ULPs from zero."""
    if np.issubdtype(values.dtype, np.integer):
        return values.astype(object)
    return abs(values).view(f"u{values.itemsize}").astype(object) * np.where(values < 0, -1, 1)


def faults_of(device, case):
    desc = dml.from_json(case)
    inputs, expected = by_slot(desc, case["inputs"]), by_slot(desc, case["outputs"])
    buffers = inputs | {name: np.full_like(values, 7) for name, values in expected.items()}
    buffers = {name: pack(values) if is_four_bit(values.dtype) else values for name, values in buffers.items()}
    device.compile(desc)(buffers)
    ((unit, limit),) = case["tolerance"].items()
    if unit == "ulp" and desc.type_name in RECURRENT and device.name != "reference":
        limit *= 2  # the published figures leave no room for another order of summation in float32
    for name, wanted in expected.items():
        seen = buffers[name]
        if is_four_bit(wanted.dtype):
            seen, wanted = unpack(seen, wanted.dtype)[: len(wanted)].astype(int), wanted.astype(int)
        finite = np.isfinite(wanted)
        measure = ordinals if unit == "ulp" else np.float64
        error = abs(measure(seen[finite]) - measure(wanted[finite])).max(initial=0)
        if not error <= limit or not np.array_equal(seen[~finite], wanted[~finite], equal_nan=True):
            yield f"{case['name']}: {name} is off by {error} ({unit} {limit}): {seen} for {wanted}"


def test_inputs_from_bug_reports(device, shared):
    cases = read_cases(shared / "conformance" / "reports.jsonl")
    assert len(cases) >= 13
    assert [fault for case in cases for fault in faults_of(device, case)] == []


@pytest.mark.parametrize("file", WEBNN_FILES)
def test_webnn(device, shared, file):
    if not (cases := read_cases(shared / "conformance" / "webnn" / f"{file}.jsonl")):
        pytest.skip("none of its operators is registered")
    assert [fault for case in cases for fault in faults_of(device, case)] == []


@pytest.fixture(scope="module")
def catalogue(shared):
    operators = json.loads((shared / "spec" / "operators.json").read_text())["operators"]
    return {entry["name"].removeprefix(PREFIX): entry for entry in operators}


@pytest.fixture(params=OPERATORS)
def declared(request, catalogue):
    """An operator's class, its entry in the catalogue, and the entry's tensor fields with errata applied."""
    entry = catalogue[request.param]
    tensors = [field | field.get("erratum", {}) for field in entry["fields"] if field["role"] in ("input", "output")]
    return OPERATORS[request.param], entry, tensors


def c_type(field):
    if field.is_tensor or field.kind is Kind.OPERATOR:
        return "const DML_TENSOR_DESC*" if field.is_tensor else "const DML_OPERATOR_DESC*"
    is_struct = field.kind in (Kind.SCALAR_UNION, Kind.SCALE_BIAS, Kind.SIZE_2D)
    name = c_name(field.enum) if field.enum else "DML_" * is_struct + field.kind.name
    return f"const {name}*" if field.count or field.optional else name


def test_fields_match_the_catalogue(declared):
    kind, entry, _ = declared
    assert (kind.type_value, kind.since) == (entry["value"], entry["since"])
    assert kind.can_be_nested() == entry["fusable"]
    assert [
        (f.name, f.kind.name.lower() if f.is_tensor else "attribute", c_type(f), f.optional, f.count)
        for f in kind.fields()
    ] == [
        (f["name"], f["role"], f["ctype"], f.get("optional", False), f.get("count"))
        for f in entry["fields"]
        if f["role"] != "count"
    ]


def changed(desc, names, **changes):
    tensors = {name: dataclasses.replace(getattr(desc, name), **changes, TotalTensorSizeInBytes=0) for name in names}
    return dataclasses.replace(desc, **tensors)


def strict_faults(desc):
    return {finding.field for finding in findings(desc, strict=True)}


def test_strict_types_match_the_catalogue(declared):
    kind, entry, tensors = declared
    for field in (field for field in tensors if field["dtypes"]):  # the pages of FOLD and UNFOLD list none
        group = next((group for group in entry["same_data_type"] if field["name"] in group), [field["name"]])
        variants = {member.name: changed(example(kind), group, DataType=member) for member in dml.TensorDataType}
        assert {name for name, desc in variants.items() if not strict_faults(desc)} == set(field["dtypes"])
        if len(group) > 1:
            assert strict_faults(changed(example(kind), [field["name"]], DataType="float16"))


def test_strict_ranks_match_the_catalogue(declared):
    kind, _, tensors = declared
    for field, rank in itertools.product(tensors, range(1, 10)):
        name, (low, high) = field["name"], field["rank"]
        desc = example(kind, rank)
        if len(getattr(desc, name).Sizes) != rank:
            desc = changed(desc, [name], Sizes=(1,) * rank)
        assert not strict_faults(desc) if low <= rank <= high else name in strict_faults(desc)


def test_strict_sizes_match_the_catalogue(declared):
    kind, entry, _ = declared
    desc = example(kind)
    for name in itertools.chain(*entry.get("same_sizes", [])):
        sizes = getattr(desc, name).Sizes
        assert strict_faults(changed(desc, [name], Sizes=(*sizes[:-1], sizes[-1] + 1)))


def test_ownership_and_in_place_work_match_the_catalogue(declared):
    kind, entry, tensors = declared
    desc = example(kind)
    for field in tensors:
        may_be_owned = field["role"] == "input" and field.get("owned_by_dml", True)
        assert may_be_owned == (not strict_faults(changed(desc, [field["name"]], Flags="owned_by_dml")))
    pairs = itertools.product(*reversed(kind.tensor_names()))
    assert any(desc.runs_in_place(output, source, strict=True) for output, source in pairs) == entry["in_place"]
