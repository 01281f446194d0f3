"""The commands and their flags, the example models, and the manual's page on them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rapidjson
import torch
from torch.nn import functional
from typer.testing import CliRunner

import anydml as dml
from anydml.cli import app
from anydml.dxdispatch.timing import Timing
from anydml.dxdispatch.verify import largest_difference
from anydml.schema.operator import OPERATORS

ROOT = Path(__file__).parent.parent.parent
MODELS = ROOT / "examples/models"
LEAKY = MODELS / "leaky_relu.json"
MANUAL = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")


def anydml(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def listed_values(name):
    resources = rapidjson.loads((MODELS / name).read_text(), parse_mode=rapidjson.PM_COMMENTS)["resources"]
    lists = {key: resource["initialValues"] for key, resource in resources.items()}
    return {key: torch.tensor(values, dtype=torch.float64) for key, values in lists.items() if isinstance(values, list)}


def assert_prints(name, device, **expected):
    output = anydml("run", MODELS / name, "-a", device.name, "--verify")
    printed = dict(re.findall(r"^Resource '(\w+)': (.*)$", output, re.MULTILINE))
    assert printed.keys() == expected.keys()
    for key, tensor in expected.items():
        np.testing.assert_allclose(np.array(printed[key].split(", "), float), tensor.detach().ravel(), 1e-5, 1e-6)
    assert float(re.search(r"largest error (\S+)", output)[1]) < 1e-5
    assert anydml("check", MODELS / name).endswith("0 errors, 0 warnings\n")


def test_the_leaky_relu_example(device):
    assert_prints("leaky_relu.json", device, x=functional.leaky_relu(torch.arange(-3.0, 5), 0.1))


def test_the_resample_grad_example(device):
    x = torch.zeros(1, 1, 2, 2, requires_grad=True)
    functional.interpolate(x, scale_factor=2, mode="bilinear").backward(torch.arange(1.0, 17).view(1, 1, 4, 4))
    assert_prints("resample_grad.json", device, dx=x.grad)


def test_the_batch_normalization_grad_example(device):
    given = listed_values("batch_normalization_grad.json")
    x, scale, bias = (t.requires_grad_() for t in (given["x"].view(1, 2, 4), given["scale"], torch.zeros(2).double()))
    functional.batch_norm(x, given["mean"], given["variance"], scale, bias, eps=1e-3).backward(given["dy"].view_as(x))
    assert_prints("batch_normalization_grad.json", device, dx=x.grad, dscale=scale.grad, dbias=bias.grad)


def test_the_gru_example(device):
    given, gru = listed_values("gru.json"), torch.nn.GRU(2, 2).double()
    biases = (torch.arange(12.0).double() / 8 - 0.5).chunk(2)
    for parameter, values in zip(gru.parameters(), (given["weight"], given["recurrence"], *biases), strict=True):
        parameter.data.copy_(values.view(3, -1)[[1, 0, 2]].view_as(parameter))  # PyTorch has the reset gate first
    sequence, last = gru(given["x"].view(3, 1, 2))
    assert_prints("gru.json", device, sequence=sequence, last=last)


def test_the_module_runs_and_reports_without_a_traceback(tmp_path):
    command = [sys.executable, "-m", "anydml", "run", "absent.json"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "absent.json: error: The file cannot be read: No such file or directory.\n"


def test_listings():
    assert anydml("--version") == f"anydml {dml.__version__}\n"
    assert [line.split()[0] for line in anydml("ops").splitlines()[1:]] == sorted(OPERATORS)
    names = [line.split(":")[0] for line in anydml("devices").splitlines()]
    assert names == ["cpu", "reference"] + ["cuda"] * max(torch.cuda.device_count(), 1)
    assert anydml("run", "-s") == anydml("devices")
    assert f"numpy {np.__version__}" in anydml("run", "-S")


@pytest.mark.parametrize("kind", OPERATORS.values())
def test_each_operator_is_shown_with_all_its_fields(kind):
    output = anydml("ops", kind.__name__)
    assert output.startswith(f"DML_OPERATOR_{kind.type_name}, since")
    assert all(field.name in output and (field.count or "") in output for field in kind.fields())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ops", "gur"], "Did you mean DML_OPERATOR_GRU?"),
        (["run"], "Give one model file"),
        (["run", LEAKY, "-a", "[/GeForce]"], "No device matches '[/GeForce]'"),
        (["run", LEAKY, "-i", "[/many]"], "--dispatch_iterations"),
        (["run", LEAKY, "--verfiy"], "verfiy"),
        (["check", LEAKY, "--dml_feature_level", "new"], "a level such as 3.0"),
    ],
)
def test_usage_errors(arguments, message):
    assert message in anydml(*arguments, status=2)


@pytest.mark.parametrize(("substring", "name"), [("REF", "reference"), ("float64", "reference"), ("", "cpu")])
def test_the_adapter_is_chosen_by_substring(substring, name):
    assert anydml("run", "-m", LEAKY, "-a", substring).startswith(f"Running on '{name}: ")


def test_flags_for_direct3d_are_ignored():
    flags = "-q direct -o capture --enable_dred --post_dispatch_barriers=none -f a:1 -f b:2 -p"
    assert "-0.3, -0.2" in anydml("run", *flags.split(), LEAKY)


def test_feature_levels():
    model = MODELS / "resample_grad.json"
    assert "'grad': RESAMPLE_GRAD, since feature level 3.0" in anydml("check", model, "--dml_feature_level", "3.0")
    assert "needs feature level 3.0; expected at most 2.1" in anydml("run", model, "--dml_feature_level=2.1f", status=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("command", ["run", "check"])
def test_a_warning_is_given_once(command, tmp_path):
    exchanged = tmp_path / "exchanged.json"
    exchanged.write_text((MODELS / "resample_grad.json").read_text().replace("-0.5", "0.5"))
    assert anydml(command, exchanged).count("dispatchables.grad.desc: warning: RESAMPLE_GRAD: OutputPixelOffsets") == 1


def test_explaining_and_printing_commands():
    output = anydml("run", LEAKY, "--explain", "--print_commands")
    assert "Explain 'leaky': ACTIVATION_LEAKY_RELU\n" in output
    assert '[StartCmd][0002]\t: {"type":"print","resource":"x"}\nResource' in output
    assert output.endswith("[EndCmd][0002]\t: hr=0x00000000 \n\n")


def test_profiling_leaves_the_resources_alone():
    output = anydml("run", LEAKY, "--profile")
    assert re.search(r"Profile 'leaky':\nkernel .*\nElementwise .*% +memory +OutputTensor\ntotal ", output)
    assert re.findall("Resource.*", output) == re.findall("Resource.*", anydml("run", LEAKY))


def test_timing_flags():
    assert re.search(r"Dispatch 'leaky': 3 iterations, \d+\.\d{4} ms median \(CPU\)\n", anydml("run", LEAKY, "-i3"))
    assert "'leaky': 1 iterations" in anydml("run", LEAKY, "-i", 9, "-t", 10, "-I", 60_000)
    output = anydml("run", LEAKY, "-i", 5, "-w", 2, "-v", 2)
    assert all(part in output for part in ("Initialize 'leaky'", "(Cold) : 2 samples", "(Hot)  : 3", "iteration 4: "))


def test_timing_statistics():
    assert list(Timing(verbosity=1).summary("a", [9, 4, 1, 2, 3])) == [
        "Dispatch 'a': 5 iterations",
        "CPU Timings (Cold) : 1 samples, 9.0000 ms average, 9.0000 ms min, 9.0000 ms median, 9.0000 ms max",
        "CPU Timings (Hot)  : 4 samples, 2.5000 ms average, 1.0000 ms min, 3.0000 ms median, 4.0000 ms max",
    ]


@pytest.mark.parametrize(
    ("last", "text"),
    [(2, "0"), (2.5, "0.5 in Out at (2,), where the reference device gives 2"), (np.nan, "inf in Out at (2,)")],
)
def test_verifying_finds_the_largest_error_and_skips_gaps(last, text):
    actual = np.float32([np.nan, 7, np.inf, 7, last])
    expected = np.float32([np.nan, 0, np.inf, 0, 2])
    outputs = {"Out": dml.TensorDesc("float32", (3,), (2,))}
    difference = largest_difference(outputs, {"Out": actual.data}, {"Out": expected.data})
    assert str(difference).startswith(f"largest error {text}") and (difference.error == 0) == (last == 2)


@pytest.mark.parametrize(
    ("data_type", "actual", "expected", "text"),
    [
        (
            "int64",
            np.int64([0, 2**62 + 1]),
            np.int64([0, 2**62]),
            f"1 in Out at (1,), where the reference device gives {2**62}",
        ),
        ("int8", np.int8([127, 0]), np.int8([-128, 0]), "255 in Out at (0,), where the reference device gives -128"),
        ("int4", np.uint8([0x71]), np.uint8([0xF1]), "8 in Out at (1,), where the reference device gives -1"),
    ],
)
def test_verifying_integers_is_exact(data_type, actual, expected, text):
    difference = largest_difference(
        {"Out": dml.TensorDesc(data_type, (2,))}, {"Out": actual.data}, {"Out": expected.data}
    )
    assert str(difference) == f"largest error {text}"
