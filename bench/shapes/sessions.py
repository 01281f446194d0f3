"""What a fresh process measures of ONNX sessions. It imports no PyTorch, which would slow its garbage collector."""

import importlib
import statistics
import time

import numpy as np

from bench.harness.processes import resident_bytes
from bench.models.catalogue import public_models

SENTENCES = 1000
SHORTEST, LONGEST = 5, 128  # tokens
PICTURES = 20
WORDS = "the quick brown fox jumps over a lazy dog while seven hundred wizards pack boxes of liquor 2048 times"


def _session(library: str, name: str):
    runtime = importlib.import_module(library)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    path = public_models()[name].path()
    return lambda: runtime.InferenceSession(path, options)


def _sentences(lengths: list[int]) -> list[dict[str, np.ndarray]]:
    model, rng = public_models()["minilm"], np.random.default_rng(0)
    return [model.feeds(rng, dict.fromkeys(model.inputs, (1, length))) for length in lengths]


def new_lengths() -> tuple[float, float, float]:
    """What the first run of each new length adds: the median and the mean milliseconds, and the mean megabytes."""
    first, *others = _sentences([LONGEST, *np.random.default_rng(0).permutation(range(SHORTEST, LONGEST))[:40]])
    session = _session("anydml.onnx", "minilm")()
    session.run(None, first)
    before, extra = resident_bytes(), []
    for feeds in others:
        times = [time.perf_counter()]
        for _ in range(2):
            session.run(None, feeds)
            times.append(time.perf_counter())
        extra.append(-1e3 * np.diff(times, 2).item())
    return statistics.median(extra), statistics.mean(extra), (resident_bytes() - before) / len(others) / 1e6


def many_sentences(library: str) -> tuple[float, list[np.ndarray]]:
    """The seconds from making a session to its last result, and each sentence's first embedding."""
    sentences = _sentences(np.random.default_rng(0).integers(SHORTEST, LONGEST + 1, SENTENCES).tolist())
    make_session = _session(library, "minilm")
    start = time.perf_counter()
    session = make_session()
    results = [session.run(None, feeds)[0][0, 0].copy() for feeds in sentences]
    return time.perf_counter() - start, results


def many_pictures(library: str) -> tuple[float, list[tuple[str, ...]]]:
    """The seconds from making rapidocr's three sessions to its last result, and the text of each picture."""
    if library == "anydml.onnx":
        importlib.import_module(library).install()
    import cv2
    import onnxruntime  # noqa: F401 - rapidocr would import it on the clock
    from rapidocr import RapidOCR

    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    pictures = [_picture(rng) for _ in range(PICTURES)]
    start = time.perf_counter()
    reader = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"})
    texts = [reader(picture).txts for picture in pictures]
    return time.perf_counter() - start, texts


def _picture(rng: np.random.Generator) -> np.ndarray:
    """A page of a random size, with lines of random lengths."""
    from PIL import Image, ImageDraw

    width, height = rng.integers(400, 1400, 2).tolist()
    draw = ImageDraw.Draw(page := Image.new("RGB", (width, height), "white"))
    for top in range(20, height - 60, 70):
        line = " ".join(rng.choice(WORDS.split(), rng.integers(1, width // 130 + 1)))
        draw.text((20, top), line, fill="black", font_size=int(rng.integers(22, 36)))
    return np.asarray(page)


def first_result(library: str, name: str) -> float:
    """The milliseconds from making a session to its first result, with whatever the library imports on the way."""
    feeds = public_models()[name].feeds(np.random.default_rng(0))
    make_session = _session(library, name)
    start = time.perf_counter()
    make_session().run(None, feeds)
    return 1e3 * (time.perf_counter() - start)
