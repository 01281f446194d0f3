"""Runs on disk save planning, and nothing that happens to them changes an answer."""

import errno
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import anydml as dml
import anydml.onnx
from anydml.backends.cpu import cache
from anydml.cli import app
from anydml.onnx.errors import InvalidArgument, InvalidGraph
from anydml.onnx.execution import cached_model, run_store, runner
from tests.support.onnx_models import assert_close, declare, explanation, model, node
from tests.support.onnx_text import parse

X = np.arange(3 * 64, dtype=np.float32).reshape(3, 64) / 100
W = np.random.default_rng(0).standard_normal((64, 512), np.float32)


def layer(weights=W):
    nodes = [node("MatMul", "x w", "p"), node("Relu", "p", "y"), node("Neg", "x", "z")]
    return model(nodes, [declare("x", X, ["rows", 64])], "y z", {"w": weights})


class Store:
    def __init__(self, folder):
        self.folder, self.stages_built, self.parses = folder, 0, 0

    def session(self, source, **settings):
        source = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
        return anydml.onnx.InferenceSession(source, device=dml.Device("cpu", **{"threads": 1, **settings}))

    def run(self, source, feeds, names=None, **settings):
        """The results of a new session, and whether it planned."""
        before = self.stages_built
        return self.session(source, **settings).run(names, feeds), self.stages_built > before

    def plans_layer(self, source=None, x=X, weights=W, **settings):
        (y, z), planned = self.run(source or layer(weights), {"x": x}, **settings)
        assert_close([y, z], [np.maximum(x @ weights, 0), -x])
        return planned

    def files(self, suffix=".plan"):
        return sorted(self.folder.glob(f"*{suffix}"))


@pytest.fixture
def store(tmp_path, monkeypatch):
    store, build, open_checked = Store(tmp_path / "cache"), runner.build_stage, cached_model.open_checked

    def counted_build(*arguments):
        store.stages_built += 1
        return build(*arguments)

    def counted_open(file):
        store.parses += 1
        return open_checked(file)

    monkeypatch.setenv("ANYDML_CACHE_DIR", str(store.folder))
    monkeypatch.setattr(run_store, "WORTH_STORING_SECONDS", 0)
    monkeypatch.setattr(runner, "build_stage", counted_build)
    monkeypatch.setattr(cached_model, "open_checked", counted_open)
    return store


@pytest.fixture
def large(monkeypatch):
    """Makes `layer` a large model, most of whose weights lie outside the sample that names its files."""
    monkeypatch.setattr(cached_model, "SMALL_MODEL_BYTES", 1000)
    monkeypatch.setattr(cached_model, "SAMPLED_BYTES", 300)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_later_session_neither_parses_nor_plans_and_gives_the_same_bits(store, threads):
    feeds = {"x": np.tile(X, (40, 1))}
    first, _ = store.run(layer(), feeds, threads=threads)
    session = store.session(layer(), threads=threads)
    for x in feeds["x"], feeds["x"], np.asfortranarray(feeds["x"]), feeds["x"].tolist():
        assert [a.tobytes() for a in session.run(None, {"x": x})] == [a.tobytes() for a in first]
    assert (store.parses, store.stages_built) == (1, 1)


def test_a_session_tells_the_same_of_a_model_that_it_has_not_parsed(store):
    proto = model([node("Add", "x b")], {"x": X, "b": X}, [declare("y", X, ["n", None])], {"b": X})
    proto.metadata_props.add(key="rate", value="16000")
    told = []
    for _ in range(2):
        session = store.session(proto)
        assert_close(session.run(None, {"x": X}), [X + X])
        asked = "get_inputs", "get_outputs", "get_overridable_initializers", "get_modelmeta"
        told.append([getattr(session, name)() for name in asked])
    assert told[0] == told[1] and told[1][2][0].name == "b" and store.parses == 1
    for is_planned in True, False:
        (y,), planned = store.run(proto, {"x": X, "b": -3 * X})
        assert np.array_equal(y, X + -3 * X) and planned == is_planned


def test_all_that_a_plan_depends_on_is_in_its_key(store, monkeypatch):
    assert [store.plans_layer(), store.plans_layer()] == [True, False]
    assert store.plans_layer(x=X[:2]) and store.plans_layer(weights=-W)
    assert store.plans_layer(threads=2) and store.plans_layer(strict=True)
    (z,), planned = store.run(layer(), {"x": X}, ["z"])
    assert planned and np.array_equal(z, -X)
    monkeypatch.setattr(onnx, "__version__", "99")
    assert store.plans_layer()
    monkeypatch.setattr(cache, "source_digest", lambda: b"another release")
    assert store.plans_layer()
    monkeypatch.setenv("ANYDML_CPU", "x86-64" if dml.Device().backend.target.is_x86 else "generic")
    assert [store.plans_layer(), store.plans_layer()] == [True, False]


def test_the_digest_follows_all_of_the_source(tmp_path, monkeypatch):
    copy = shutil.copytree(Path(dml.__file__).parent, tmp_path / "anydml", ignore=shutil.ignore_patterns("__pycache__"))
    seen = [cache.source_digest()]
    monkeypatch.setattr(cache.importlib.resources, "files", lambda package: tmp_path.joinpath(*package.split(".")))
    monkeypatch.setattr(cache, "generator_digest", cache.generator_digest.__wrapped__)
    for folder in ".", "onnx/converters", "compiler", "ops", "backends/cpu":
        with (copy / folder / "__init__.py").open("a") as file:
            file.write("# An edit.\n")
        seen.append(cache.source_digest.__wrapped__())
    assert len(set(seen)) == len(seen) and None not in seen


def test_opening_an_old_pickle_does_not_switch_the_store_off():
    importlib.import_module("anydml.ops.activations")  # as a pickle of version 1 does
    assert cache.source_digest.__wrapped__() == cache.source_digest() is not None


def test_overridden_free_dimensions_still_refuse(store):
    store.plans_layer()
    options = anydml.onnx.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_free_dimension_override_by_name("rows", 2)
    with pytest.raises(InvalidArgument, match=r"has shape \[3, 64\]; expected \[2, 64\]"):
        anydml.onnx.InferenceSession(layer().SerializeToString(), options).run(None, {"x": X})


def test_only_the_first_planned_shape_is_stored(store):
    for count in 1, 2:
        session = store.session(layer())
        for rows in 1, 2, 3, 1:
            assert_close(session.run(None, {"x": X[:rows]})[0], np.maximum(X[:rows] @ W, 0))
        assert len(store.files()) == count


def test_a_large_model_lends_its_weights_and_all_of_them_count(store, large):
    assert [store.plans_layer(), store.plans_layer()] == [True, False]
    assert store.files()[0].stat().st_size < W.nbytes / 2 and not store.files(".model")
    changed = W.copy()
    changed[30, 100] += 5
    assert [store.plans_layer(weights=changed), store.plans_layer(weights=changed)] == [True, False]
    assert len(store.files()) == 1  # So the two had one name, and their digests told them apart.


def test_nothing_is_stored_or_loaded_without_a_digest(store, large, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    store.plans_layer()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert store.plans_layer() and store.plans_layer()


def test_a_changed_weight_file_of_the_same_size_and_time_misses(store, tmp_path):
    path, weights = tmp_path / "model.onnx", tmp_path / "weights.bin"
    onnx.save(layer(), path, save_as_external_data=True, location=weights.name)
    assert [store.plans_layer(path), store.plans_layer(path)] == [True, False]
    status = weights.stat()
    weights.write_bytes((-W).tobytes())
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert weights.stat().st_size == status.st_size and store.plans_layer(path, weights=-W)
    weights.unlink()
    with pytest.raises(InvalidGraph, match="missing"):
        store.session(path)


def test_a_session_keeps_to_the_file_as_it_was_opened(store, tmp_path):
    onnx.save(layer(), path := tmp_path / "model.onnx")
    store.plans_layer(path)
    session = store.session(path)
    onnx.save(layer(-W), path)
    assert_close(session.run(None, {"x": X[:1]})[0], np.maximum(X[:1] @ W, 0))


def test_a_stored_run_refuses_the_same_data(store):
    proto = parse("g (float[3] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }")
    messages = []
    for _ in range(2):
        session = store.session(proto)
        assert session.run(None, {"x": X[0, :3], "i": np.array([2, 0])})[0].tolist() == X[0, [2, 0]].tolist()
        with pytest.raises(InvalidArgument, match="out of range") as refusal:
            session.run(None, {"x": X[0, :3], "i": np.array([3, 0])})
        messages.append(vars(refusal.value))
    assert messages[0] == messages[1] and store.stages_built == 1


def test_a_stored_run_can_be_terminated(store):
    store.plans_layer()
    session, options = store.session(layer()), anydml.onnx.RunOptions()
    options.terminate = True
    for _ in range(2):
        with pytest.raises(dml.ValidationError, match="terminate"):
            session.run(None, {"x": X}, options)


def test_stages_serve_while_the_data_decides_alike(store):
    proto = parse("g (float[6] x, int64[2] s) => (float[] y) { n = Neg(x) r = Reshape(n, s) y = Transpose(r) }")
    x = X[0, :6]
    store.run(proto, {"x": x, "s": np.array([2, 3])})
    session, built = store.session(proto), store.stages_built
    for shape, is_stored in ((2, 3), True), ((2, 3), True), ((3, 2), False), ((2, 3), False):
        assert_close(session.run(None, {"x": x, "s": np.array(shape)}), [-x.reshape(shape).T])
        assert (store.stages_built == built) == is_stored


def test_a_loop_that_python_drives_is_planned_each_time(store):
    proto = parse("""g (float x) => (float y) {
        yes = Constant <value = bool {1}> ()
        y = Loop("", yes, x) <body = b (int64 i, bool c, float v) => (bool more, float w) {
            w = Add(v, v)
            most = Constant <value = float {100}> ()
            more = Less(w, most)
        }>
    }""")
    for _ in range(2):
        (y,), planned = store.run(proto, {"x": np.array(3, np.float32)})
        assert y == 192 and planned


def test_sequences_empty_results_and_rare_types(store):
    proto = parse("""g (seq(bfloat16[2]) s, bool[0] e) => (seq(bfloat16[2]) t, bool[0] f) {
        t = Identity(s)
        f = Not(e)
    }""")
    items = [np.array([n, -n], ml_dtypes.bfloat16) for n in (1, 2)]
    for is_planned in True, False:
        (t, f), planned = store.run(proto, {"s": items, "e": np.empty(0, bool)})
        assert planned == is_planned and (f.shape, f.dtype) == ((0,), bool)
        assert [(a.dtype, a.tolist()) for a in t] == [(a.dtype, a.tolist()) for a in items]


def test_a_seed_gives_the_same_random_numbers(store, monkeypatch):
    monkeypatch.setattr("anydml.onnx.interface.environment.seed", 7)
    proto = parse("g (float[8] x) => (float[8] y) { y = RandomUniformLike(x) }")
    sessions = (store.session(proto) for _ in range(2))
    first, second = ([session.run(None, {"x": X[0, :8]})[0].tolist() for _ in range(2)] for session in sessions)
    assert first == second and first[0] != first[1] and store.stages_built == 1


def test_an_observer_gets_planned_stages(store):
    expected = explanation(store.session(layer()), {"x": X})
    (session := store.session(layer())).run(None, {"x": X})
    assert explanation(session, {"x": X}) == expected != ""


@pytest.mark.parametrize("suffix", [".plan", ".model"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: bytes([b[0] ^ 1]) + b[1:]])
def test_a_damaged_file_is_replaced(store, suffix, damage):
    store.plans_layer()
    (path,) = store.files(suffix)
    path.write_bytes(damage(whole := path.read_bytes()))
    assert [store.plans_layer(), store.plans_layer()] == [suffix == ".plan", False]
    assert store.parses == 2 and len(path.read_bytes()) == len(whole)


def test_one_plan_is_not_taken_for_another(store):
    store.plans_layer(), store.plans_layer(weights=-W)
    first, second = store.files()
    second.write_bytes(first.read_bytes())
    assert store.plans_layer() + store.plans_layer(weights=-W) == 1


def test_only_private_files_are_read(store, monkeypatch):
    store.plans_layer()
    (path,) = store.files()
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o666)
    assert [store.plans_layer(), store.plans_layer()] == [True, False]
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert store.plans_layer()


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_a_cache_that_cannot_be_written_is_still_read(store, monkeypatch, code):
    def refuse(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    store.plans_layer()
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(tempfile, "mkstemp", refuse)
    assert [store.plans_layer(x=x) for x in (X, X[:1], X[:1])] == [False, True, True]


def test_plans_are_trimmed_counted_and_cleared_with_the_kernels(store, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3 * W.nbytes)
    for scale in range(1, 7):
        store.plans_layer(weights=scale * W)
    assert len(store.files()) == 3
    assert " and 3 plans, " in CliRunner().invoke(app, ["cache"]).output
    CliRunner().invoke(app, ["cache", "--clear"])
    assert not any(store.folder.iterdir())


def test_racing_processes_store_a_plan_that_needs_no_code_generator(tmp_path):
    script = """
import sys, numpy as np, anydml.onnx
y, z = anydml.onnx.InferenceSession(sys.argv[1]).run(None, {"x": np.ones((3, 64), np.float32)})
print(y.sum(dtype=float), "anydml.backends.cpu.launch" in sys.modules)
"""
    onnx.save(layer(), path := tmp_path / "model.onnx")
    command, environment = [sys.executable, "-c", script, path], os.environ | {"ANYDML_CACHE_DIR": str(tmp_path / "c")}
    racing = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    outputs = [process.communicate(timeout=120)[0].split() for process in racing]
    total, has_generator = subprocess.check_output(command, env=environment, text=True, timeout=120).split()
    assert [output[0] for output in outputs] == [total, total] and has_generator == "False"
    assert float(total) == pytest.approx(3 * np.maximum(W.sum(0), 0).sum(), rel=1e-5)
