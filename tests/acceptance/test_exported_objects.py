"""Real models as object files, and object files for other systems and processors.

The cases that need a cross-compiler or an emulator skip without it. Debian has those as gcc-aarch64-linux-gnu,
gcc-mingw-w64-x86-64, lld, qemu-user and wine.
"""

import os
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

import anydml as dml
import anydml.onnx
from bench.exported import suite
from bench.models.catalogue import public_models
from bench.models.workloads import WORKLOADS
from tests.support import cpu_kernels
from tests.support.c_programs import WARNINGS, build
from tests.support.onnx_models import assert_close, peer
from tests.support.paths import ROOT

# For each target: its C compiler with flags, and the command that runs its programs.
SYSTEMS = {
    "here": (None, ["cc"], []),
    "Nehalem": ("x86_64-linux-gnu", ["x86_64-linux-gnu-gcc", "-static"], ["qemu-x86_64", "-cpu", "Nehalem"]),
    "Sandy Bridge": ("x86_64-linux-gnu", ["x86_64-linux-gnu-gcc", "-static"], ["qemu-x86_64", "-cpu", "SandyBridge"]),
    "Haswell": ("x86_64-linux-gnu", ["x86_64-linux-gnu-gcc", "-static"], ["qemu-x86_64", "-cpu", "Haswell"]),
    "Arm": ("aarch64-linux-gnu", ["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
    "Windows": ("x86_64-pc-windows-msvc", ["x86_64-w64-mingw32-gcc"], ["wine"]),
}


def require_programs(*names):
    if missing := [name for name in names if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not installed")


@pytest.fixture(scope="module")
def wine_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("wine")


@pytest.fixture(params=SYSTEMS)
def system(request, tmp_path, wine_folder):
    """The target, and a function that builds a program from its arguments and runs it in `tmp_path`."""
    target, (compiler, *flags), runner = SYSTEMS[request.param]
    require_programs(compiler, *runner[:1])
    environment = os.environ | {"WINEPREFIX": str(wine_folder), "WINEDEBUG": "-all"} if "wine" in runner else {}
    runner = [shutil.which(runner[0]), *runner[1:]] if runner else []

    def build_and_run(sources, *arguments):
        build(compiler, *WARNINGS, *flags, "-O2", f"-I{tmp_path}", *sources, "-lm", "-o", tmp_path / "app.exe")
        subprocess.run([*runner, tmp_path / "app.exe", *arguments], cwd=tmp_path, env=environment, check=True)

    return target, build_and_run


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "piper_ljspeech"])  # whose data sets its shapes
def test_a_model_gives_the_sessions_bits_and_agrees_with_onnx_runtime(shared, name, tmp_path):
    model, rng = public_models()[name], np.random.default_rng(1)
    run, inputs, results = suite.load(model, tmp_path)
    sessions = anydml.onnx.InferenceSession(model.path()), peer(model.path())
    states = [{key: np.zeros_like(model.feeds(rng)[key]) for key in model.state.values()} for _ in sessions]
    for _ in range(20 if model.state else 1):
        feeds = model.feeds(rng)
        for key, array in inputs.items():
            array[...] = feeds[key]
        run()
        answers = []
        for session, state in zip(sessions, states, strict=True):
            arrays = session.run([*results, *model.state], feeds | state)
            state.update(zip(model.state.values(), arrays[len(results) :], strict=True))
            answers.append(arrays[: len(results)])
        ours, theirs = answers
        assert [array.tobytes() for array in results.values()] == [array.tobytes() for array in ours]
        assert_close(ours, theirs, WORKLOADS[name].tolerance)


def test_the_c_example_gives_the_authors_result(shared, system, tmp_path):
    (target, build_and_run), folder = system, shared / "onnx" / "models"
    graph, outputs = anydml.onnx.load(folder / "gtcrn.onnx")
    state = public_models()["gtcrn"].state
    files = dml.export(graph, outputs=outputs, name="denoiser", folder=tmp_path, state=state, target=target)
    noisy, rate = soundfile.read(folder / "gtcrn_mix.wav", dtype="int16", frames=-1 if target is None else 32000)
    soundfile.write(tmp_path / "noisy.wav", noisy, rate)
    build_and_run([ROOT / "examples" / "denoise.c", files.object_file], "noisy.wav", "clean.wav")
    actual, expected = (soundfile.read(path)[0] for path in (tmp_path / "clean.wav", folder / "gtcrn_enhanced.wav"))
    assert len(actual) == len(noisy)
    compared = len(noisy) - 512  # The last frames reach past the end.
    np.testing.assert_allclose(actual[:compared], expected[:compared], rtol=0, atol=1e-3)


def test_every_family_of_kernel_runs(system, tmp_path):
    target, build_and_run = system
    lines, objects, expected = ["#include <stdio.h>"], [], {}
    body = ['FILE *in = fopen("in.bin", "rb"), *out = fopen("out.bin", "wb");']
    with (tmp_path / "in.bin").open("wb") as file:
        for number, family in enumerate(cpu_kernels.GRAPHS):
            (y, arrays), name = cpu_kernels.build(family), f"m{number}"
            expected[family] = dml.Device("reference").compile(y.graph, outputs={"y": y})(arrays)["y"]
            objects.append(dml.export(y.graph, outputs={"y": y}, name=name, folder=tmp_path, target=target).object_file)
            lines.append(f'#include "{name}.h"')
            buffers = {f"{name}_{key}": array for key, array in (arrays | {"y": expected[family]}).items()}
            lines += [f"static char {buffer}[{array.nbytes}];" for buffer, array in buffers.items()]
            for key, array in arrays.items():
                file.write(array.tobytes())
                body.append(f"if (!fread({name}_{key}, {array.nbytes}, 1, in)) return 1;")
            body.append(f"{name}_run({name}_create(), {', '.join(f'(void *){buffer}' for buffer in buffers)});")
            body.append(f"fwrite({name}_y, sizeof {name}_y, 1, out);")
    (tmp_path / "main.c").write_text("\n".join([*lines, "int main(void) {", *body, "return fclose(out); }", ""]))
    build_and_run([tmp_path / "main.c", *objects])
    with (tmp_path / "out.bin").open("rb") as file:
        for array in expected.values():
            cpu_kernels.assert_near(np.frombuffer(file.read(array.nbytes), array.dtype).reshape(array.shape), array)


def test_every_family_of_kernel_links_for_macos(tmp_path):
    """The stub lists what libSystem would supply, so any other undefined symbol is an error."""
    require_programs("ld.lld")
    objects = []
    for number, family in enumerate(cpu_kernels.GRAPHS):
        y, _ = cpu_kernels.build(family)
        options = {"name": f"m{number}", "folder": tmp_path, "target": "arm64-apple-darwin"}
        objects.append(dml.export(y.graph, outputs={"y": y}, **options).object_file)
    names = [*cpu_kernels.C_LIBRARY, "malloc", "free", "usleep", "bzero", "__chkstk_darwin"]
    (tmp_path / "libSystem.tbd").write_text(
        "--- !tapi-tbd\ntbd-version: 4\ntargets: [arm64-macos]\ninstall-name: /usr/lib/libSystem.B.dylib\nexports:\n"
        f"  - targets: [arm64-macos]\n    symbols: [dyld_stub_binder, {', '.join(f'_{name}' for name in names)}]\n...\n"
    )
    flags = [
        "-flavor",
        "darwin",
        "-dylib",
        "-arch",
        "arm64",
        "-platform_version",
        "macos",
        "11.0",
        "11.0",
        "-fatal_warnings",
    ]
    build("ld.lld", *flags, *objects, tmp_path / "libSystem.tbd", "-o", tmp_path / "models.dylib")
