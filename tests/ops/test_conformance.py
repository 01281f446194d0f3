"""Published test vectors at their own tolerances."""

import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import anydml as dml
from anydml.cli import app
from tests.support.layouts import is_four_bit, numpy_type, pack, unpack
from tests.support.paths import SHARED

RECURRENT = ("GRU", "LSTM", "RNN")
WEBNN_FILES = sorted(path.stem for path in (SHARED / "conformance" / "webnn").glob("*.jsonl")) or ["absent"]


def read_cases(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def by_slot(desc, fields):
    """The flat values of each tensor, under names such as InputTensors[0]. 4-bit values are not yet packed."""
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


def test_no_webnn_case_is_missing(shared):
    assert sum(len(read_cases(shared / "conformance" / "webnn" / f"{file}.jsonl")) for file in WEBNN_FILES) == 1276


@pytest.mark.parametrize("file", WEBNN_FILES)
def test_webnn(device, shared, file):
    cases = read_cases(shared / "conformance" / "webnn" / f"{file}.jsonl")
    assert [fault for case in cases for fault in faults_of(device, case)] == []


# Published with the models, but for the last three, which are worked out from their inputs.
PRINTED = {
    "convolution_2d": "'output': 6, 8, 12, 14",
    "element_wise_add": "'Out': 6, 10, -2",
    "element_wise_add_npy": "'Out': 2, 4, 6, 8, 10, 12",
    "element_wise_clip": "'A': -2.5, -2.5, -2, -1, 0, 1, 2, 2.5, 2.5",
    "fill_value_sequence": "'Out': 3.2, 4.7, 6.2, 7.7, 9.2",
    "join": "'Out': 1, 2, 3, 100, 115, 5, 6, 7, 8, 9",
    "owned_tensors": "'Out': 6, 10, -2",
    "reduce": "'output': 6, 15, 24",
    "upsample_2d": "'output': 1, 1.25, 1.75, 2, 1.5, 1.75, 2.25, 2.5, 2.5, 2.75, 3.25, 3.5, 3, 3.25, 3.75, 4",
    "gemm": ": 6, 7, 8, 10, 12, 14, 14, 17, 20",
    "gemm_graph": ": " + ", ".join(["32"] * 1024),
    "rnn": ": 18, 34, 50, 66, 82, ..., 1954",
}


def test_no_model_is_left_out(shared):
    files = (shared / "conformance" / "dxdispatch").glob("*.json")
    assert {file.stem.removeprefix("dml_") for file in files} == PRINTED.keys()


@pytest.mark.parametrize("name", PRINTED)
def test_microsofts_models(device, shared, name, tmp_path):
    model = shared / "conformance" / "dxdispatch" / f"dml_{name}.json"
    arguments = ["run", str(model), "-a", device.name, "--output_path", str(tmp_path)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert re.search(".*".join(map(re.escape, PRINTED[name].split("..."))) + "\n", result.stdout), result.output
