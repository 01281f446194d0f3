"""The example that denoises speech, on a small model whose result is known."""

import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile

from tests.support.onnx_models import model, node
from tests.support.paths import ROOT


@pytest.fixture
def denoise(tmp_path, monkeypatch):
    """Runs the example on a model that halves each frame and gives it back one frame late."""
    monkeypatch.chdir(tmp_path)
    frame = np.zeros((1, 257, 1, 2), np.float32)
    nodes = [node("Mul", "held half"), node("Identity", "x", "next")]
    onnx.save(model(nodes, {"x": frame, "held": frame}, "y next", {"half": np.float32(0.5)}), "net.onnx")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["denoise.py", *arguments])
        runpy.run_path(str(ROOT / "examples" / "denoise.py"), run_name="__main__")

    return run


def tones(times, channels):
    return np.stack([0.8 * np.sin(2 * np.pi * 300 * (1 + channel) * times) for channel in range(channels)], axis=1)


@pytest.mark.parametrize(
    ("rate", "channels", "name", "encoding"),
    [(16000, 1, "a.wav", "FLOAT"), (44100, 2, "a.WAV", "PCM_24"), (8000, 3, "a.flac", "PCM_16")],
)
def test_state_is_carried_at_any_rate_and_in_each_channel(denoise, capsys, rate, channels, name, encoding):
    times = np.arange(rate // 2 + 7) / rate
    soundfile.write(name, tones(times, channels), rate, encoding)
    denoise("net.onnx", name, f"clean{name}")
    clean, info = soundfile.read(f"clean{name}", always_2d=True)[0], soundfile.info(f"clean{name}")
    assert (info.samplerate, info.subtype, clean.shape) == (rate, encoding, (len(times), channels))
    inner = slice(rate // 20, -rate // 20)
    np.testing.assert_allclose(clean[inner], tones(times - 0.016, channels)[inner] / 2, atol=1e-4)
    assert "us a frame" in capsys.readouterr().out


@pytest.mark.parametrize("rate", [16000, 48000])
def test_a_single_sample_is_denoised_and_plotted(denoise, rate):
    soundfile.write("a.wav", [0.5], rate)
    denoise("net.onnx", "a.wav", "b.wav", "--plot", "c.png")
    assert soundfile.info("b.wav").frames == 1 and Path("c.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.wav a.wav old.wav", '"a.wav" is'),
        ("other.onnx a.wav old.wav", "no streaming GTCRN"),
        ("net.onnx net.onnx old.wav", "net.onnx cannot be read as sound"),
        ("net.onnx absent.wav old.wav", "absent.wav"),
        ("net.onnx empty.wav old.wav", "no sound"),
        ("net.onnx nan.wav old.wav", "not finite"),
        ("net.onnx a.wav a.wav", "would be lost"),
        ("net.onnx a.wav b.txt", "suffix"),
        ("net.onnx a.wav no/b.wav", "folder is missing"),
        ("net.onnx a.wav old.wav --plot c.unknown", "unknown"),
    ],
)
def test_a_fault_is_named_and_changes_no_file(denoise, capsys, arguments, cause):
    onnx.save(model([node("Neg", "x")], {"x": np.float32([1])}), "other.onnx")
    for name, samples in {"a": [0.5] * 999, "old": [0.1], "empty": [], "nan": [np.nan]}.items():
        soundfile.write(f"{name}.wav", samples, 16000, "FLOAT")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit, match="1"):
        denoise(*arguments.split())
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
