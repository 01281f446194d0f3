"""Model files, through the commands that read them."""

import copy
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from anydml.dxdispatch import document
from tests.support.models import error_locations, floats, printed, resource_model

TENSOR = {"DataType": "FLOAT32", "Sizes": [4]}


def dispatch(**bindings):
    return {"type": "dispatch", "dispatchable": "leaky", "bindings": bindings}


def leaky_model(*commands, input=TENSOR, **keys):
    desc = {"InputTensor": dict(input), "OutputTensor": dict(TENSOR), "Alpha": 0.5}
    return {
        "resources": {"x": floats([-4, -2, 1, 3, -8, 5, -6, 7]), "y": floats({"value": 0, "valueCount": 4})},
        "dispatchables": {"leaky": {"type": "ACTIVATION_LEAKY_RELU", "desc": desc, **keys}},
        "commands": list(commands or [dispatch(InputTensor="x", OutputTensor="y"), {"type": "print", "resource": "y"}]),
    }


# The dialect

CLEAN = json.dumps(leaky_model(), indent=1)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        "// café\n/* two\nlines */" + CLEAN + " // end",
        ("// comment\n" + CLEAN).replace("\n", "\r\n"),
        ("// comment\n" + CLEAN).replace("\n", "\r"),
        CLEAN.replace("0.5", "0.5,").replace("7\n", "7,\n"),
        "/* é */" + CLEAN + "\nnotes {",
        CLEAN.replace('"Alpha": 0.5', '"Alpha": 0.5, "Alpha": 9'),
        CLEAN.replace('"InputTensor": "x"', '"InputTensor": "y", "InputTensor": ["x"]'),
        CLEAN.replace('"dispatch"', '"Dispatch"').replace('"print"', '"PRINT"').replace("FLOAT32", "float32"),
        CLEAN.replace("{", '{"$schema": "./_schema.json",', 1),
    ],
    ids=["BOM", "comments", "CRLF", "CR", "commas", "after root", "first field", "last binding", "case", "schema"],
)
def test_files_as_people_save_them(anydml, text):
    assert printed(anydml("run", text)) == ["-2, -1, 1, 3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n "é": 1 "b": 2}', "model.json:2:9: error: Missing a comma"),
        ('{"a": NaN}', "model.json:1:7: error: Invalid value. The text here is 'NaN}'. Write \"nan\""),
        ('{"a":\xa01}', r"The text here is '\xa01}'"),
        ("", "model.json:1:1: error: The document is empty"),
        ("[1]", "model.json: error: The file holds an array"),
        ("{}\n// café".encode("latin-1"), "model.json:2:7: error: The text is not UTF-8"),
        (CLEAN.encode("utf-16"), "model.json:1:1: error: The text is not UTF-8"),
        ("[" * 1_000_000, "nested more than 64 deep"),
        ('{"a":' * 65 + "1" + "}" * 65, "nested more than 64 deep"),
        ('{"Resources": {}}', 'Keys are case-sensitive, so "Resources" does not count'),
    ],
    ids=["comma", "NaN", "no-break space", "empty", "array", "Latin-1", "UTF-16", "very deep", "deep", "key case"],
)
def test_unreadable_files(anydml, text, message):
    result = anydml("run", text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_the_file_size_is_limited(anydml):
    assert "over 64 MiB" in anydml("run", b" " * (document.MAX_FILE_SIZE + 1)).stderr


def test_mistyped_keys_are_warned_of(anydml):
    model = leaky_model(dispatch(InputTensor={"name": "x", "elementoffset": 4}, OutputTensor="y"))
    model["dispatchables"]["leaky"]["desc"]["InputTensor"]["Stride"] = [2]
    result = anydml("run", model)
    assert result.exit_code == 0
    assert re.search(r"dispatchables\.leaky\.desc\.InputTensor\.Stride: warning: .* Strides\.", result.stderr)
    assert re.search(r"commands\[0]\.bindings\.InputTensor\.elementoffset: warning: .* elementOffset\?", result.stderr)


def test_names_stay_text(anydml):
    name = "[bold]\x1b]0;title\x07"
    model = {"resources": {name: floats([1])}, "dispatchables": {}, "commands": [{"type": "print", "resource": name}]}
    assert "Resource '[bold]\\x1b]0;title\\x07': 1" in anydml("run", model).stdout


# Resources and printing


@pytest.mark.parametrize(
    ("resource", "text"),
    [
        (floats([1234567, 1e-5, 0.1, -0.0, "NaN", "-Inf"]), "1.23457e+06, 1e-05, 0.1, -0, nan, -inf"),
        (floats([2**64 - 1], "UINT64"), "18446744073709551615"),
        (floats([65, -1], "INT8"), "65, -1"),
        (floats([0.5, 1, 2], "FLOAT16"), "0.5, 1, 2"),
        (floats([0.5, 257], "BFLOAT16"), "0.5, 256"),
        (floats({"value": 7, "valueCount": 2}, "INT16", sizeInBytes=64), "7, 7"),
        (floats({"valueStart": 2046, "valueDelta": 1, "valueCount": 5}, "FLOAT16"), "2046, 2047, 2048, 2048, 2048"),
        (floats({"valueStart": 250, "valueDelta": 4, "valueCount": 3}, "UINT8"), "250, 254, 2"),
        (floats([1, 2], sizeInBytes=16, initialValuesOffsetInBytes=4), "0, 1, 2"),
    ],
)
def test_initial_values(anydml, resource, text):
    assert printed(anydml("run", resource_model(resource))) == [text]


def test_a_long_sequence_is_repeated_addition(anydml):
    total, expected = np.float32(0), []
    for _ in range(70_000):
        expected.append(f"{total:g}")
        total += np.float32(0.1)
    resource = floats({"valueStart": 0, "valueDelta": 0.1, "valueCount": len(expected)})
    assert printed(anydml("run", resource_model(resource))) == [", ".join(expected)]


def test_verbose_printing(anydml):
    result = anydml("run", resource_model(floats([1, 0] + [-2] * 8), verbose=True))
    assert "Resource 'r':\n[ 0] 1 (0x3F800000)\n[ 1] 0 (0x       0)\n[ 2] -2 (0xC0000000)\n" in result.stdout


def test_a_mixed_list_is_packed_and_padded(anydml):
    mixed = {"initialValues": [{"type": "UINT8", "value": 7}, {"type": "FLOAT32", "value": 1}]}
    anydml("run", resource_model(mixed, "writeFile", targetPath="r.dat"))
    assert Path("r.dat").read_bytes() == bytes.fromhex("07 0000803f 000000")


def test_values_from_files(anydml):
    Path("data").mkdir()
    np.save("data/a.npy", np.array([[1, 2], [3, 4]], ">i2"))
    np.array([1.5, 2.5], "<f4").tofile("data/a.dat")
    np.array([9], "<f4").tofile("a.dat")
    assert printed(anydml("run", resource_model({"initialValues": {"sourcePath": "data\\a.npy"}}))) == ["1, 2, 3, 4"]
    raw = resource_model(floats({"sourcePath": "a.dat"}))
    assert printed(anydml("run", raw, "--input_path", "data")) == ["1.5, 2.5"]
    assert printed(anydml("run", raw, "--input_path", "elsewhere")) == ["9"]


@pytest.mark.parametrize(
    ("resource", "field", "message"),
    [
        (floats([1.0], "INT32"), "initialValues[0]", "no decimal point"),
        (floats([0, 256], "UINT8"), "initialValues[1]", "0 to 255"),
        (floats([]), "initialValues", "empty"),
        (floats([1], "INT4"), "initialValuesDataType", "two to a byte"),
        ({"initialValues": [1]}, "initialValuesDataType", "absent"),
        ({"initialValues": {"sourcePath": "model.json"}}, "initialValuesDataType", "absent"),
        (floats([1, 2], sizeInBytes=4), "sizeInBytes", "at least 8"),
        (floats({"value": 0, "valueCount": 2**60}), "initialValues", "at most 32 GiB"),
        (floats({"value": 0, "valueStart": 0}), "initialValues", "exactly one of"),
        (floats({"valueStart": 0, "valueCount": 1}), "initialValues.valueDelta", "absent"),
        (floats({"sourcePath": "absent.dat"}), "initialValues.sourcePath", "a file that exists"),
        (floats({"sourcePath": "doubles.npy"}), "initialValues.sourcePath", "holds FLOAT64; expected FLOAT32"),
        (floats({"sourcePath": "pickled.npy"}), "initialValues.sourcePath", "Python objects"),
        (floats({"sourcePath": "cut.npy"}), "initialValues.sourcePath", "a whole .npy file"),
    ],
)
def test_bad_resources(anydml, resource, field, message):
    np.save("doubles.npy", np.zeros(2))
    np.save("pickled.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("doubles.npy").read_bytes()[:-1])
    result = anydml("run", resource_model(resource))
    assert error_locations(result) == [f"resources.r.{field}"]
    assert message in result.stderr


def test_paths_as_windows_takes_them(anydml):
    Path("Data").mkdir()
    np.save("Data/Input.npy", np.float32([1, 2]))

    def run(path):
        return anydml("run", resource_model({"initialValues": {"sourcePath": path}}))

    assert printed(run(".\\DATA\\input.NPY")) == ["1, 2"]
    for path in "C:\\Data\\Input.npy", "\\\\server\\share\\Input.npy":
        assert "a drive or a share of Windows" in run(path).output
    np.save("Data/INPUT.npy", np.float32([3]))
    assert printed(run("data\\INPUT.npy")) == ["3"]
    assert "differ only in letter case" in run("Data\\input.npy").output


def test_a_deferred_resource_may_be_declared_but_not_used(anydml):
    assert error_locations(anydml("run", resource_model({"initialValues": "deferred"}))) == ["commands[0].resource"]


def test_huge_resources_are_checked_without_memory_and_not_run(anydml):
    huge = floats({"value": 1, "valueCount": 2**32})
    model = {"resources": {f"r{i}": huge for i in range(1000)}, "dispatchables": {}, "commands": []}
    assert anydml("check", model).exit_code == 0
    assert error_locations(anydml("run", model)) == ["resources"]


# Dispatching


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ({"name": "x", "elementOffset": 4, "elementCount": 1}, "-4, 5, -3, 7"),
        ([{"name": "x", "elementOffset": 2, "elementSizeInBytes": 2}], "-1, 1, 3, -4"),
    ],
)
def test_binding_offsets(anydml, source, text):
    model = leaky_model(dispatch(InputTensor=source, OutputTensor="y"), {"type": "print", "resource": "y"})
    assert printed(anydml("run", model)) == [text]


def split_model(*outputs):
    half = {"DataType": "FLOAT32", "Sizes": [4]}
    fields = {"InputTensor": {**half, "Sizes": [8]}, "OutputCount": 2, "OutputTensors": [half, half], "Axis": 0}
    model = leaky_model(dispatch(InputTensor="x", OutputTensors=list(outputs)), {"type": "print", "resource": "z"})
    model["resources"]["z"] = floats([0] * 8)
    model["dispatchables"]["leaky"] = {"type": "SPLIT", "desc": fields}
    return model


def test_an_array_of_tensors_takes_an_array_of_bindings(anydml):
    result = anydml("run", split_model({"name": "z", "elementOffset": 4}, "z"), "-d", "--verify")
    assert printed(result) == ["-8, 5, -6, 7, -4, -2, 1, 3"]


@pytest.mark.parametrize(
    ("outputs", "field"),
    [(["z"], "OutputTensors"), (["z", "w"], "OutputTensors[1]"), (["z", "z"], "OutputTensors[1]")],
    ids=["too few", "unknown", "overlapping"],
)
def test_a_wrong_array_of_bindings(anydml, outputs, field):
    assert error_locations(anydml("check", split_model(*outputs))) == [f"commands[0].bindings.{field}"]


def test_an_owned_input_is_read_once(anydml):
    commands = dispatch(OutputTensor="x"), dispatch(OutputTensor="y"), {"type": "print", "resource": "y"}
    model = leaky_model(*commands, input={**TENSOR, "Flags": "OWNED_BY_DML"}, bindings={"InputTensor": "x"})
    assert printed(anydml("run", model, "--verify", "-d")) == ["-2, -1, 1, 3"]


def test_nothing_is_reset_between_iterations_and_verifying_changes_nothing(anydml):
    model = leaky_model(dispatch(InputTensor="x", OutputTensor="x"), {"type": "print", "resource": "x"})
    result = anydml("run", model, "-i", "2", "-r", "2", "--verify")
    assert printed(result) == ["-0.25, -0.125, 1, 3, -8, 5, -6, 7"]
    assert "Verify 'leaky': largest error 0\n" in result.stdout


def test_the_whole_model_is_validated_before_any_command_runs(anydml):
    overlapping = dispatch(InputTensor="x", OutputTensor={"name": "x", "elementOffset": 1})
    result = anydml("run", leaky_model({"type": "writeFile", "resource": "x", "targetPath": "x.dat"}, overlapping))
    assert error_locations(result) == ["commands[1].bindings.OutputTensor"]
    assert 'ACTIVATION_LEAKY_RELU "leaky": OutputTensor overlaps InputTensor' in result.stderr
    assert not Path("x.dat").exists()


@pytest.mark.parametrize("kind", ["hlsl", "HLSL"])
def test_other_dispatchables_are_refused_by_name(anydml, kind):
    result = anydml("run", leaky_model(type=kind))
    assert error_locations(result) == ["dispatchables.leaky.type"]
    assert f'"{kind}"; expected a DirectML operator' in result.stderr


# Checking


def test_check_reports_everything_at_once(anydml):
    model = leaky_model(
        dispatch(InputTensor={"name": "x", "elementOffset": 5}, Output="y"),
        dispatch(InputTensor="xx", OutputTensor="y"),
        dispatch(InputTensor={"name": "x", "elementOffset": 4}, OutputTensor="x"),
        {"type": "print", "resource": "z"},
        {"type": "sleep"},
    )
    model["dispatchables"]["wide"] = {"type": "ACTIVATION_RELU", "InputTensor": {**TENSOR, "DataType": "FLOAT64"}}
    model["dispatchables"]["bare"] = {"type": "ACTIVATION_LINEAR", "desc": {}}
    result = anydml("check", model)
    assert error_locations(result) == [
        "dispatchables.wide.InputTensor",
        "dispatchables.wide.OutputTensor",
        "dispatchables.bare.desc.Alpha",
        "dispatchables.bare.desc.Beta",
        "commands[0].bindings.Output",
        "commands[0].bindings.InputTensor",  # short
        "commands[0].bindings.InputTensor",  # misaligned
        "commands[0].bindings.OutputTensor",
        "commands[1].bindings.InputTensor",
        "commands[3].resource",
        "commands[4].type",
    ]
    assert result.stdout.endswith("model.json: 11 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("model", "field"),
    [
        (leaky_model(dispatch(InputTensor={"name": "x", "elementOffset": 1}, OutputTensor="y")), "InputTensor"),
        (leaky_model(input={**TENSOR, "TotalTensorSizeInBytes": 64}), "InputTensor"),
        (leaky_model(dispatch(OutputTensor="y"), bindings={"InputTensor": "x"}), "InputTensor"),
        (
            leaky_model(
                dispatch(InputTensor="x", OutputTensor={"name": "x", "elementOffset": 4}),
                input={**TENSOR, "TotalTensorSizeInBytes": 32},
            ),
            "OutputTensor",
        ),
    ],
    ids=["alignment", "total size", "constant not owned", "overlap of padding"],
)
def test_what_only_directml_refuses(anydml, model, field):
    assert anydml("run", model).exit_code == 0
    for result in anydml("check", model), anydml("run", model, "-d"):
        assert [found.split(".bindings.")[1] for found in error_locations(result)] == [field]


def test_an_owned_input_is_bound_by_the_dispatchable_alone(anydml):
    result = anydml("check", leaky_model(input={**TENSOR, "Flags": ["OWNED_BY_DML"]}))
    assert error_locations(result) == ["dispatchables.leaky.bindings.InputTensor", "commands[0].bindings.InputTensor"]


def paths_in(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [found for key in keys for found in [(*path, key), *paths_in(value[key], (*path, key))]]


SAMPLE = leaky_model(
    dispatch(InputTensor={"name": "x", "elementOffset": 4}, OutputTensor="y"),
    {"type": "print", "resource": "y", "verbose": True},
    {"type": "writeFile", "resource": "y", "targetPath": "y.npy", "dimensions": [2, 2]},
    executionFlags=["NONE"],
    bindings={},
)
ODD_VALUES = [None, True, -1, 0, 2**64, 1.5, "", "x", "\0", "/", "a" * 5000, [], [[]], [0], {}, {"name": []}]


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(paths_in(SAMPLE)), st.sampled_from(ODD_VALUES))
def test_any_value_at_any_path_runs_or_is_reported(anydml, path, value):
    model = parent = copy.deepcopy(SAMPLE)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    for result in anydml("check", model), anydml("run", model, "-a", "reference"):
        assert result.exit_code == (1 if ": error: " in result.output else 0)


# writeFile


def writing(target, **keys):
    return resource_model(floats([1, 2, 3], "FLOAT16"), "writeFile", targetPath=target, **keys)


def test_writing_npy_and_raw_files(anydml, tmp_path):
    result = anydml("run", writing("new\\r.npy", dimensions=[3, 1]), "--output_path", "out")
    assert f"Resource 'r' written to '{tmp_path.resolve() / 'out/new/r.npy'}'" in result.stdout
    np.testing.assert_array_equal(np.load("out/new/r.npy"), np.float16([[1], [2], [3]]), strict=True)
    anydml("run", writing("flat.NPY"))
    anydml("run", writing("r.bin"))
    assert np.load("flat.NPY").tolist() == np.fromfile("r.bin", np.float16).tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("target", ["../r.bin", "linked/r.bin", "link.bin", "{parent}/r.bin"])
def test_writing_stays_in_the_output_folder(anydml, tmp_path, target):
    Path("out").mkdir()
    Path("out/linked").symlink_to(tmp_path)
    Path("out/link.bin").symlink_to(tmp_path / "r.bin")
    model = writing(target.format(parent=tmp_path))
    assert error_locations(anydml("run", model, "--output_path", "out")) == ["commands[0].targetPath"]
    assert not Path("r.bin").exists()
    assert anydml("run", model, "--output_path", "out", "--write_anywhere").exit_code == 0
    assert Path("r.bin").stat().st_size == 8


@pytest.mark.parametrize(
    ("model", "field"),
    [(writing("r.png"), "dimensions"), (writing("."), "targetPath"), (writing("r.npy", dimensions=[5]), "dimensions")],
)
def test_bad_targets(anydml, model, field):
    assert error_locations(anydml("run", model)) == [f"commands[0].{field}"]


def test_a_failed_write_keeps_the_old_file_and_the_run_carries_on(anydml, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    Path("r.bin").write_text("old")
    model = writing("r.bin")
    model["commands"].append({"type": "print", "resource": "r"})
    monkeypatch.setattr(os, "fsync", full_disk)
    result = anydml("run", model)
    assert error_locations(result) == ["commands[0].targetPath"]
    assert "No space left" in result.stderr and "Resource 'r': 1, 2, 3" in result.stdout
    assert Path("r.bin").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["model.json", "r.bin"]
