"""What export refuses, by name and with nothing written, and what it makes of hostile names."""

import onnx
import pytest
from typer.testing import CliRunner

import anydml as dml
from anydml.aot import object_file
from anydml.cli import app
from tests.support.c_programs import WARNINGS, build

HOSTILE = ['*/ #error "code" /*', "a??/", "line\\\n#error", "\u202eright", "{name}", "int", "\0", "/*", "é=="]


def export(folder, **changes):
    graph = dml.Graph()
    x = graph.input("x", dml.TensorDesc("float32", (2, 3)))
    graph.input("rows", dml.TensorDesc("float32", (2, 3), (0, 1)))
    outputs = {"y": -x, "z": abs(x), "wide": dml.cast(x, data_type="float64"), "turned": x.T}
    return dml.export(graph, **{"outputs": outputs, "name": "net", "folder": folder} | changes)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        *(({"name": name}, "a C identifier") for name in ("my-net", "2x", "", "né", "../net", "a" * 101, None)),
        *(({"name": name}, "free in C") for name in ("class", "_net", "net_", "int8_t", "main", "timer", "NUL")),
        ({"target": "riscv64-linux-gnu"}, "one of x86_64-linux-gnu, aarch64"),
        ({"target": "aarch64-linux-android"}, "The target"),
        ({"state": {"x": "y"}}, "The output comes first"),
        ({"state": {"y": "h"}}, '"y" to "h" ends at no input'),
        ({"state": {"y": "x", "z": "x"}}, 'the same input as "y"'),
        ({"state": {"wide": "x"}}, r"FLOAT64 \[2, 3\]; expected the input's type and shape, FLOAT32 \[2, 3\]"),
        ({"state": {"turned": "x"}}, r"FLOAT32 \[3, 2\]"),
        ({"state": {"y": "rows"}}, "a broadcast input"),
        ({"state": ["y=x"]}, "a mapping"),
        ({"outputs": {}}, "outputs"),
    ],
)
def test_a_refusal_writes_nothing(changes, cause, tmp_path):
    with pytest.raises(dml.ValidationError, match=cause):
        export(tmp_path / "build", **changes)
    assert not list(tmp_path.iterdir())


def test_weights_beyond_the_limit_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(object_file, "MAX_STATIC_BYTES", 100)
    with pytest.raises(dml.ValidationError, match="at most 100"):
        export(tmp_path)


def test_earlier_files_stay_unless_both_new_ones_can_be_written(tmp_path):
    (tmp_path / "net.o").write_text("earlier")
    (tmp_path / "net.h").mkdir()
    with pytest.raises(IsADirectoryError):
        export(tmp_path, target="aarch64-linux-gnu")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.h", "net.o"]
    assert (tmp_path / "net.o").read_text() == "earlier"


def test_tensor_names_never_become_code(tmp_path):
    graph, types = dml.Graph(), ["float16", "int4", "uint64", "float64", "bfloat16", "int8", "uint8", "int16", "int32"]
    inputs = [graph.input(name, dml.TensorDesc(kind, (2, 3))) for name, kind in zip(HOSTILE, types, strict=True)]
    outputs = {f"{name} out": inputs[0] + number for number, name in enumerate(HOSTILE)}
    files = dml.export(graph, outputs=outputs, name="net", folder=tmp_path, state={f"{HOSTILE[1]} out": HOSTILE[0]})
    text = files.header.read_text(encoding="ascii")
    assert 'becomes "{U+002A}/ #error {U+0022}code{U+0022} /{U+002A}" in the next run: float16 [2, 3]' in text
    assert "#define net_input0_length 3\n" in text and "int4 [2, 3], two to a byte" in text
    assert b"#error" not in files.object_file.read_bytes()
    for compiler, language in ("cc", "c"), ("c++", "c++"):
        build(compiler, *WARNINGS, f"-std={language}11", "-trigraphs", "-fsyntax-only", "-x", language, files.header)


MODEL = """<ir_version: 10, opset_import: ["" : 21]>
    m (float[batch, 2] x, float[batch, 2] "h=0", bool flag) => (float[batch, 2] y, float[batch, 2] "next=1") {
        sum = Add(x, "h=0")
        "next=1" = Tanh(sum)
        y = If (flag) <
            then_branch = t () => (float[batch, 2] a) { a = Neg(sum) },
            else_branch = e () => (int64[2, n] b) { b = NonZero(sum) }>
    }"""
FIXED = "--shape x=1,2 --shape h=0=1,2"


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (f"--name net {FIXED} --value flag=1 --state next=1=h=0", 0, "net.h and"),
        ("--name net --value flag=1", 1, "The input \"x\" has shape ['batch', 2]"),
        (f"--name net {FIXED}", 1, "If (opset 21)"),
        (f"--name net {FIXED} --value flag=0", 1, "depends on the data"),
        (f"--name net {FIXED} --value flog=1", 1, 'The name "flog" is no input'),
        (f"--name net {FIXED} --value flag=1 --state y", 2, "OUTPUT=INPUT"),
        (f"--name net {FIXED} --value flag=1 --state y=x --state y=h=0", 2, "twice"),
        (f"--name net {FIXED} --value flag=1 --state y=flag", 1, "ends at no input"),
        (f"--name my-net {FIXED} --value flag=1", 1, "a C identifier"),
    ],
)
def test_the_command(flags, status, cause, tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), model := tmp_path / "m.onnx")
    arguments = ["export", str(model), "--output", str(tmp_path / "build"), *flags.split()]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert (result.exit_code, (tmp_path / "build").exists()) == (status, status == 0), result.output
    assert cause in result.output
