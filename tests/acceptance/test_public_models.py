"""Real models give ONNX Runtime's results: at their usual shapes, at others, and over a stream of frames."""

import os

import numpy as np
import pytest

import anydml as dml
import anydml.onnx
from bench.models.catalogue import public_models
from bench.models.workloads import WORKLOADS
from tests.support.onnx_models import assert_close, peer, session

FRAMES = 200
STREAMING = ["gtcrn", "gtcrn_simple", "plc_nsnet2", "dtln_1", "silero_vad", "silero_sequence"]


@pytest.fixture(scope="module")
def device(request):
    """The reference device would take minutes for each of the larger models."""
    return dml.Device("cuda" if "cuda" in request.config.option.device else "cpu")


@pytest.fixture(scope="module")
def find(shared):
    def model_and_path(name):
        model = public_models()[name]
        try:
            return model, model.path()
        except OSError as error:
            (pytest.fail if os.environ.get("ANYDML_REQUIRE_TEST_DATA") else pytest.skip)(str(error))

    return model_and_path


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "minilm_int8"])
def test_a_model_agrees_with_onnx_runtime(device, find, name):
    (model, path), rng, workload = find(name), np.random.default_rng(0), WORKLOADS[name]
    ours, theirs = session(device, path), peer(path)
    for shapes in None, workload.other_shapes:
        feeds = model.feeds(rng, shapes)
        assert_close(ours.run(None, feeds), theirs.run(None, feeds), workload.tolerance)


@pytest.mark.parametrize("name", ["gtcrn", "silero_vad", "minilm", "minilm_int8", "ppocr_det"])
def test_a_stored_run_gives_the_same_bits(find, name, tmp_path, monkeypatch):
    monkeypatch.setenv("ANYDML_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("anydml.onnx.execution.run_store.WORTH_STORING_SECONDS", 0)
    model, path = find(name)
    feeds = model.feeds(np.random.default_rng(0))
    planned = anydml.onnx.InferenceSession(path).run(None, feeds)
    later = anydml.onnx.InferenceSession(path)
    assert [array.tobytes() for array in later.run(None, feeds)] == [array.tobytes() for array in planned]
    assert not later._runner.stages
    assert sum(file.stat().st_size for file in tmp_path.glob("*.plan")) < 2 << 20


def test_a_quantised_model_is_as_near_to_its_original_as_onnx_runtimes_result_is(device, find):
    """The two results differ from each other as much as ONNX Runtime's differ between its optimisation levels."""
    (model, path), rng = find("minilm_int8"), np.random.default_rng(0)
    sessions, errors = (session(device, path), peer(path), peer(find("minilm")[1])), np.zeros(2)
    for _ in range(8):
        feeds = model.feeds(rng)
        ours, theirs, original = (each.run(None, feeds)[0] for each in sessions)
        errors += np.linalg.norm(ours - original), np.linalg.norm(theirs - original)
    assert errors[0] <= 1.02 * errors[1]


@pytest.mark.parametrize("name", STREAMING)
def test_a_stream_does_not_drift(device, find, name):
    """Each library carries its own state. An output is compared as a whole stream, since one frame of it may be a
    single tiny probability, which ONNX Runtime's sigmoid gives only to the nearest 3e-8.
    """
    (model, path), rng = find(name), np.random.default_rng(1)
    sessions, states = (session(device, path), peer(path)), [{}, {}]
    frames = []
    names = [output.name for output in sessions[1].get_outputs()]
    for _ in range(FRAMES if name != "silero_sequence" else 5):
        feeds = model.feeds(rng)
        results = [each.run(None, feeds | state) for each, state in zip(sessions, states, strict=True)]
        frames.append(results)
        states = [{fed: result[names.index(output)] for output, fed in model.state.items()} for result in results]
    ours, theirs = ([np.stack(output) for output in zip(*own, strict=True)] for own in zip(*frames, strict=True))
    assert_close(ours, theirs, WORKLOADS[name].tolerance)


def test_the_value_of_an_input_chooses_a_branch(device, find):
    (model, path), rng = find("silero_vad"), np.random.default_rng(2)
    ours, theirs = session(device, path), peer(path)
    for rate, samples in (16000, 576), (8000, 288), (16000, 576):
        feeds = model.feeds(rng, {"input": (1, samples)}) | {"sr": np.array(rate)}
        assert_close(ours.run(None, feeds), theirs.run(None, feeds), 1e-4)


def test_a_loaded_model_is_an_ordinary_graph(device, find):
    (model, path), rng = find("silero_vad"), np.random.default_rng(3)
    graph, outputs = anydml.onnx.load(path, shapes={"input": (1, 576), "state": (2, 1, 128)}, values={"sr": 16000})
    feeds = model.feeds(rng)
    results = device.compile(graph, outputs=outputs)(input=feeds["input"], state=feeds["state"])
    assert_close(list(results.values()), peer(path).run(None, feeds), 1e-4)


def test_text_is_found_in_a_picture(device, find):
    """On noise the detector's output stays near 0, which would hide an error in its last layers."""
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(picture).text((20, 50), "Open kernels 177", "black", font_size=48)
    feeds = {"x": np.asarray(picture, np.float32).transpose(2, 0, 1)[np.newaxis] / 127.5 - 1}
    path = find("ppocr_det")[1]
    (expected,) = peer(path).run(None, feeds)
    assert (expected > 0.9).mean() > 0.03
    assert_close(session(device, path).run(None, feeds), [expected], 1e-4)
