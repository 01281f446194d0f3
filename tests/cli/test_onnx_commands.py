"""`anydml run` and `anydml check` on ONNX models, alone and as DxDispatch's dispatchables."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from anydml.cli import app
from tests.support.onnx_models import declare, model, node
from tests.support.paths import SHARED

X = np.zeros((1, 2), np.float32)


@pytest.fixture(autouse=True)
def joining(tmp_path, monkeypatch):
    """Writes net.onnx, in which y joins the rows of a and of twice b."""
    monkeypatch.chdir(tmp_path)
    inputs = [declare(name, X, ["N", 2]) for name in ("a", "b:0")]
    for declared in inputs:
        declared.type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.save(model([node("Add", "b:0 b:0", "t"), node("Concat", "a t", axis=0)], inputs), "net.onnx")


def command(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    ("flags", "output"),
    [
        ("", "float32[2, 2] 0."),
        ("--shape a=3,2 --shape b:0=[2,2]", "float32[5, 2]"),
        ("-b a:0,2 -b b:0:4,2 -b y:4,2", "float32[4, 2]"),
        ("-f N:3", "float32[6, 2]"),
        ("-F DATA_BATCH:4 -e session.disable_prepacking:1 -l 0 -L 3", "float32[8, 2]"),
        ("--value a=1,2,3,4.5 --value b:0=-1", "float32[3, 2] 1, 2, 3, 4.5, -2, -2\n"),
        ("--value a=a.npy --value b:0=7 --shape b:0=4,2", "float32[5, 2] 5, 6, 14, 14, 14, 14, 14, 14, ...\n"),
    ],
)
def test_an_onnx_file_is_run_at_the_given_shapes_and_values(flags, output):
    np.save("a.npy", np.array([[5, 6]], ">f4"))
    assert f"Output 'y': {output}" in command(f"run net.onnx {flags}")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--shape a", 2, "NAME=1,576"),
        ("--shape a=-1,2", 2, "NAME=1,576"),
        ("--value a=one", 2, "NAME=16000"),
        ("--shape c=1,2", 1, '"c" is no input'),
        ("--value y=1", 1, '"y" is no input'),
        ("--shape a=2", 1, "has rank 1; expected 2"),
        ("--shape a=99999999999,2", 1, "32 GiB"),
        ("--value a=1,2,3", 1, "3 numbers"),
        ("--value a=a.npy", 1, "FLOAT64"),
        ("-b y:3,2", 1, r"has shape \[2, 2\]"),
        ("-x", 1, "custom operators"),
        ("--enable_onnx_profiling", 1, "--profile"),
        ("--dml_feature_level 3.0", 1, "no feature level"),
    ],
)
def test_wrong_flags_are_refused(flags, status, cause):
    np.save("a.npy", np.ones((1, 2)))
    assert re.search(cause, command(f"run net.onnx {flags}", status))


def test_a_faulty_file_is_named():
    Path("cut.ONNX").write_bytes(Path("net.onnx").read_bytes()[:30])
    assert "truncated" in command("run cut.ONNX", 1) and "missing" in command("check absent.onnx", 1)


def test_a_model_of_two_stages_is_explained_profiled_and_verified(device):
    nodes = [node("Less", "x half", "low"), node("NonZero", "low", "at"), node("Sin", "x", "sine")]
    nodes += [node("RandomUniformLike", "x", "noise"), node("ReduceMax", "x", "top", keepdims=0)]
    weights = {"half": np.float32(0.5)}
    onnx.save(model(nodes, {"x": np.zeros(50, np.float32)}, "at sine noise top low", weights), "net.onnx")
    output = command(f"run net.onnx --verify --explain --profile -p -v 1 -i 3 -a {device.name}")
    for text in "Explain 'net.onnx', stage 2 of 2", "Profile 'net.onnx', stage 1 of 2", "3 iterations", "Initialize":
        assert text in output
    assert "Input Tensor 'x':\n  Resource  = implicit\n  Data Type = FLOAT\n  Shape     = [50]\n" in output
    error = float(re.search(r"largest error (\S+)", output)[1])
    assert error < 2e-7


def test_check_reports_every_node_at_once():
    nodes = [
        node("Relu", "x", "r", slope=2),
        node("MatMul", "r w", "m"),  # which follows a refused node
        node("Reshape", "x shape", "s"),
        node("org.example.Own", "x", "o"),
        node("Neg", "o", "n"),
        node("Abs", "x", "fine"),
    ]
    weights = {"w": np.ones((3, 3), np.float32), "shape": np.int64([7])}
    onnx.save(model(nodes, [declare("x", X, ["N", 2])], "m s n fine", weights), "net.onnx")

    def blamed(output):
        return re.findall(r'error: \S+ \(opset \d+\) "(\w+)"', output)

    assert blamed(command("run net.onnx", 1)) == ["r", "o"]
    assert blamed(output := command("check net.onnx", 1)) == ["r", "o"] and "Give --shape for x" in output
    assert blamed(output := command("check net.onnx --shape x=1,2", 1)) == ["r", "o", "m", "s"]
    assert "1 of 6 nodes" in output and "4 errors, 1 warning" in output


def test_check_passes_a_sound_model():
    assert command("check net.onnx -f N:2").endswith("net.onnx: 0 errors, 0 warnings\n")
    assert 'has a free dimension "M"' in command("check net.onnx -f M:2")


def model_file(*commands, **dispatchable):
    numbers = {"a": [1, 2, 3, 4], "b": [5, 6, 7, 8], "c": [0] * 8, "later": "deferred"}
    return {
        "resources": {name: {"initialValuesDataType": "FLOAT32", "initialValues": v} for name, v in numbers.items()},
        "dispatchables": {"join": {"type": "ONNX", "sourcePath": "net.onnx", **dispatchable}},
        "commands": list(commands),
    }


def dispatch(**bindings):
    return {"type": "dispatch", "dispatchable": "join", "bindings": {"a": "a", "b:0": "b", **bindings}}


def printing(name):
    return {"type": "print", "resource": name}


def test_a_dispatchable_reads_and_writes_resources(anydml):
    commands = [
        dispatch(y={"name": "c", "elementOffset": 1}),
        printing("c"),
        dispatch(a={"name": "a", "shape": [2, 2]}, y="later"),
        dispatch(a="later", y={"name": "later", "shape": [4, 2]}),
        printing("later"),
        {"type": "writeFile", "resource": "later", "targetPath": "y.npy"},
    ]
    lines = anydml("run", model_file(*commands)).output.splitlines()
    assert "Resource 'c': 0, 1, 2, 10, 12, 0, 0, 0" in lines
    assert "Resource 'later': 1, 2, 3, 4, 10, 12, 10, 12" in lines
    assert np.load("y.npy").tolist() == [[1, 2], [3, 4], [10, 12], [10, 12]]
    assert "0 errors" in anydml("check", model_file(*commands)).output


def test_the_command_line_takes_priority_over_the_file(anydml):
    file = model_file(dispatch(y="later"), printing("later"), freeDimensionNameOverrides={"N": 2})
    assert "'later': 1, 2, 3, 4, 10, 12, 14, 16\n" in anydml("run", file).output
    assert "'later': 1, 2, 10, 12\n" in anydml("run", file, "-f", "N:1").output


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        (dispatch(z="c"), '"z" is no tensor'),
        (dispatch(a={"name": "a", "shape": [3, 2]}), "expected at least 24"),
        (dispatch(a="later"), "deferred resource"),
        (dispatch(y={"name": "c", "elementOffset": 5}), "12 bytes"),
        (printing("later"), "deferred resource"),
    ],
)
def test_wrong_bindings_are_refused(anydml, first, cause):
    result = anydml("run", model_file(first, printing("c")))
    assert result.exit_code == 1 and cause in result.stderr and "Resource" not in result.stdout


def test_a_misspelt_resource_is_blamed_once(anydml):
    assert anydml("run", model_file(dispatch(y="latter"), printing("later"))).stderr.count("error:") == 1


def test_without_the_onnx_package_the_extra_is_named():
    program = "import sys; sys.modules['onnx'] = None; from anydml.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "run", "net.onnx"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "anydml[onnx]" in done.stderr


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("onnx_gemm", "Resource 'Out': 22, 28, 34, 40, 46, 60, 74, 88, 70, 92, 114, 136"),
        ("onnx_dynamic_shapes", "Resource 'deferredY': 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12"),
    ],
)
def test_microsofts_models_print_their_stated_values(anydml, name, stated):
    if not (path := SHARED / "onnx" / "dxdispatch" / f"{name}.json").is_file():
        pytest.skip("DxDispatch's ONNX models are not in ../shared/onnx/dxdispatch")
    assert stated in anydml("run", path.read_bytes(), "--input_path", str(path.parent)).output.splitlines()
