"""Exported streaming models, on one thread, beside ONNX Runtime. Needs the list of models in ../shared."""

import ctypes
import functools
import statistics
import subprocess
import time
import wave
from pathlib import Path

import numpy as np

import anydml as dml
from bench.harness.case import MEASURED, OURS, Case, Figures, Settings, Table
from bench.harness.comparison import Comparison, compare
from bench.harness.contender import Contender
from bench.harness.machine import ROOT
from bench.models.catalogue import LISTED, PublicModel, public_models

SPEEDUP = f"onnxruntime ÷ {OURS}"
REQUIRED = {"gtcrn": 15, "plc_nsnet2": 2.7, "dtln_1": 2.9, "silero_vad": 4}
FRAME, HOP = 512, 256  # GTCRN's samples
SILENT_FRAMES = 2000  # They last long enough for a decaying state to become subnormal.
STARTS = 21


def tables(device: str) -> list[Table]:
    if device != "cpu":
        return []
    frames = [
        Case(name, functools.partial(_frame, name), at_least={SPEEDUP: ratio}) for name, ratio in REQUIRED.items()
    ]
    program = Case("gtcrn", _program, at_most={"file, MB": 2, "memory, MB": 3, "first frame, ms": 5})
    silence = Case("gtcrn: a frame of silence ÷ a frame of speech", _silence, at_most={MEASURED: 1.2})
    return [Table("frames", frames, runs=3), Table("program", [program], environment={}), Table("silence", [silence])]


def export(model: PublicModel, folder: Path, name: str = "net"):
    """Returns the two files, the arrays for `run`'s inputs, and the expressions of its outputs."""
    import anydml.onnx

    feeds = model.feeds(np.random.default_rng(0))
    values = {key: array for key, array in feeds.items() if not array.shape}  # such as a sample rate
    shapes = {key: array.shape for key, array in feeds.items() if array.shape}
    graph, outputs = anydml.onnx.load(model.path(), shapes=shapes, values=values)
    files = dml.export(graph, outputs=outputs, name=name, folder=folder, state=model.state)
    inputs = {key: feeds[key] for key in graph.so_far().inputs if key not in model.state.values()}
    return files, inputs, {key: value for key, value in outputs.items() if key not in model.state}


def load(model: PublicModel, folder: Path):
    """A function that runs one frame of a new instance, and the arrays that it reads and writes."""
    files, inputs, outputs = export(model, folder, model.name)
    library = folder / f"{model.name}.so"
    subprocess.run(["cc", "-shared", files.object_file, "-lm", "-o", library], check=True)
    create, run = (getattr(ctypes.CDLL(library), f"{model.name}_{verb}") for verb in ("create", "run"))
    create.restype = ctypes.c_void_p
    results = {key: np.empty(value.shape, value.dtype) for key, value in outputs.items()}
    # Unlike a bare address, the result of `data_as` keeps its array alive.
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (*inputs.values(), *results.values())]
    return functools.partial(run, ctypes.c_void_p(create()), *pointers), inputs, results


def _frame(name: str, settings: Settings) -> Figures:
    from bench.peers import onnx_runtimes

    model = public_models()[name]
    run, inputs, results = load(model, settings.scratch)
    feeds = model.feeds(np.random.default_rng(0)) | inputs
    feeds |= {state: np.zeros_like(feeds[state]) for state in model.state.values()}
    session = onnx_runtimes.onnxruntime_session(model.path().read_bytes(), threads=1)
    wanted = [*results, *model.state]
    rival = Contender(functools.partial(session.run, wanted, feeds), lambda arrays: arrays[: len(results)])
    ours = Contender(run, lambda _: list(results.values()))
    comparison = Comparison({OURS: ours}, {"onnxruntime": lambda: rival}, speedup_column=SPEEDUP, burst_seconds=0.1)
    return compare(comparison, settings)


def _program(settings: Settings) -> Figures:
    folder = settings.scratch
    files, _, _ = export(public_models()["gtcrn"], folder)
    denoiser, _, _ = export(public_models()["gtcrn"], folder, "denoiser")

    def built(name: str, *arguments: str | Path) -> Path:
        subprocess.run(["cc", "-O2", f"-I{folder}", *arguments, "-lm", "-o", folder / name], check=True)
        return folder / name

    def median_of(program: Path) -> list[float]:
        runs = [subprocess.check_output([program], env={}).split()[:2] for _ in range(STARTS)]
        return [statistics.median(map(float, column)) for column in zip(*runs, strict=True)]

    source = Path(__file__).with_name("start.c")
    milliseconds, kilobytes = median_of(built("start", source, files.object_file))
    _, empty_kilobytes = median_of(built("empty", source, "-DNO_MODEL"))
    size = built("denoise", ROOT / "examples" / "denoise.c", denoiser.object_file).stat().st_size
    return {
        "file, MB": size / 1e6,
        "memory, MB": (kilobytes - empty_kilobytes) * 1024e-6,
        "first frame, ms": milliseconds,
    }


def _silence(settings: Settings) -> Figures:
    """The slowest stretch of silence counts, since a state may be subnormal only for a while."""
    run, inputs, _ = load(public_models()["gtcrn"], settings.scratch)
    with wave.open(str(LISTED / "models" / "gtcrn_mix.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
    frames = np.lib.stride_tricks.sliding_window_view(samples, FRAME)[::HOP] * np.sqrt(np.hanning(FRAME + 1)[:-1])
    speech = np.fft.rfft(frames).astype(np.complex64).view(np.float32)
    (spectrum,) = inputs.values()

    def seconds_of(values: np.ndarray | float) -> float:
        spectrum.ravel()[:] = values
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    ratios = []
    for _ in range(settings.rounds):
        speaking = statistics.median(map(seconds_of, speech))
        silent = np.reshape([seconds_of(0) for _ in range(SILENT_FRAMES)], (-1, 50))
        ratios.append(np.median(silent, axis=1).max() / speaking)
    return {MEASURED: float(statistics.median(ratios))}
