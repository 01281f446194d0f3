"""Programs that link exported models, run with an empty environment."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anydml as dml
from anydml.aot.platforms import PLATFORMS
from tests.support.c_programs import WARNINGS, build
from tests.support.exported import streamed, streaming_graph
from tests.support.paths import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests link for Linux")

STATE = {"next": "h"}
FRAMES = np.random.default_rng(1).normal(size=(20, 19)).astype(np.float32)


def exported(folder, name="net", seed=0, **options):
    graph, outputs, weights = streaming_graph(seed)
    return dml.export(graph, outputs=outputs, name=name, folder=folder, state=STATE, **options), weights


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("net"))


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("other"), "other", seed=1)


def output_of(*command):
    result = subprocess.run(command, input=FRAMES.tobytes(), capture_output=True, cwd="/", env={}, timeout=60)
    assert result.returncode == 0 and not result.stderr, result.stderr[-3000:]
    return result.stdout


@pytest.mark.parametrize("sanitizers", ["", "address,undefined"])
def test_the_headers_promises_hold(net, sanitizers, tmp_path):
    (header, object_file), weights = net
    flags = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"] if sanitizers else []
    flags += ["-Wl,--wrap=malloc,--wrap=free,--wrap=usleep,--fatal-warnings", f"-I{header.parent}", "-pthread"]
    build("cc", *WARNINGS, *flags, Path(__file__).with_name("host.c"), object_file, "-lm", "-o", tmp_path / "host")
    results = np.frombuffer(output_of(tmp_path / "host", *([] if sanitizers else ["stack"])), np.float32)
    np.testing.assert_allclose(results.reshape(20, 40), streamed(FRAMES, weights), atol=1e-5)


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c"), ("c++", "c++")])
def test_two_models_link_into_one_static_program(net, other, compiler, language, tmp_path):
    (first, first_weights), (second, second_weights) = net, other
    source = """
        #include <stdio.h>
        #include "net.h"
        #include "other.h"
        #include "net.h"
        int main(void) {
            float x[net_input0_length], y[net_output0_length + other_output0_length];
            net *a = net_create();
            other *b = other_create();
            while (fread(x, sizeof x, 1, stdin)) {
                net_run(a, x, y);
                other_run(b, x, y + net_output0_length);
                fwrite(y, sizeof y, 1, stdout);
            }
            return 0;
        }"""
    flags = [f"-std={language}11", f"-I{first.header.parent}", f"-I{second.header.parent}", "-static"]
    flags += "-o", tmp_path / "app"
    objects = first.object_file, second.object_file
    build(compiler, *WARNINGS, *flags, "-x", language, "-", "-x", "none", *objects, "-lm", source=source)
    expected = np.hstack([streamed(FRAMES, first_weights), streamed(FRAMES, second_weights)])
    np.testing.assert_allclose(np.frombuffer(output_of(tmp_path / "app"), np.float32), expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu", "x86_64-pc-windows-msvc"])
def test_only_the_four_functions_are_visible(target, tmp_path):
    files, _ = exported(tmp_path, target=target)
    listing = subprocess.check_output(["nm", "--extern-only", "--format=posix", files.object_file], text=True)
    kinds = dict(line.split()[:2] for line in listing.splitlines())
    defined = {name for name, kind in kinds.items() if kind != "U"}
    assert defined == {"net_create", "net_run", "net_reset", "net_destroy"}
    assert kinds.keys() - defined <= {"malloc", "free", "memcpy", "memset", "usleep", "Sleep", "_GLOBAL_OFFSET_TABLE_"}


def test_each_target_has_its_systems_format(tmp_path):
    starts = [b"\x7fELF", b"\x7fELF", b"\x64\x86", b"\xcf\xfa\xed\xfe"]
    x = dml.Graph().input("x", dml.TensorDesc("float32", (3,)))
    for platform, start in zip(PLATFORMS, starts, strict=True):
        files = dml.export(x.graph, outputs={"y": -x}, name="net", folder=tmp_path, target=platform.usual_name)
        assert files.object_file.name == ("net.obj" if "windows" in platform.usual_name else "net.o")
        assert files.object_file.read_bytes().startswith(start)


def test_the_same_input_gives_the_same_files(tmp_path):
    script = """if True:
        import sys, anydml as dml
        from tests.support import cpu_kernels
        y, _ = cpu_kernels.build("convolutions")
        dml.export(y.graph, outputs={"y": y}, name="net", folder=sys.argv[1], target="aarch64-linux-gnu")"""
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", script, tmp_path / seed], check=True, cwd=ROOT, env=environment)
    for name in "net.h", "net.o":
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


def test_the_weights_are_stored_once_for_all_levels(rng, tmp_path):
    x = dml.Graph().input("x", dml.TensorDesc("float32", (4, 1000)))
    weights = rng.normal(size=(1000, 500)).astype(np.float32)
    files = dml.export(x.graph, outputs={"y": x @ weights}, name="net", folder=tmp_path, target="x86_64-linux-gnu")
    assert weights.nbytes < files.object_file.stat().st_size < 1.1 * weights.nbytes
