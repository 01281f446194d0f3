"""The C example that denoises speech, on a model that halves each spectrum and adds a quarter of the one before."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile

import anydml as dml
from tests.support.c_programs import WARNINGS, build
from tests.support.paths import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests link for Linux")

HOP = 256


@pytest.fixture(scope="module")
def denoise(tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("denoise"), dml.Graph()
    mix, before = (graph.input(name, dml.TensorDesc("float32", (1, 257, 1, 2))) for name in ("mix", "before"))
    outputs = {"clean": 0.5 * mix + 0.25 * before, "next": mix}
    files = dml.export(graph, outputs=outputs, name="denoiser", folder=folder, state={"next": "before"})
    flags = [*WARNINGS, "-std=c11", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    for include in [], [f"-I{folder}"]:  # It builds with its own declarations, and with the header's.
        build("cc", *flags, *include, ROOT / "examples" / "denoise.c", files.object_file, "-lm", "-o", folder / "app")
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}  # A refusal exits without freeing anything.
    return lambda *paths: subprocess.run([folder / "app", *paths], capture_output=True, text=True, env=environment)


@pytest.mark.parametrize(
    ("container", "encoding", "channels", "step"),
    [
        ("WAV", "PCM_16", 1, 2**-15),
        ("WAV", "PCM_U8", 1, 2**-7),
        ("WAVEX", "PCM_24", 3, 2**-19),
        ("WAV", "PCM_32", 2, 2**-19),
        ("WAV", "FLOAT", 2, 2**-19),
    ],
)
def test_each_channel_is_denoised_alone(denoise, container, encoding, channels, step, rng, tmp_path):
    noisy, clean = tmp_path / "noisy.wav", tmp_path / "clean.wav"
    soundfile.write(noisy, rng.uniform(-0.9, 0.9, (2001, channels)), 16000, encoding, format=container)
    assert denoise(noisy, clean).returncode == 0
    before, after = (soundfile.read(path, always_2d=True)[0] for path in (noisy, clean))
    assert (soundfile.info(clean).subtype, after.shape) == (encoding, before.shape)
    np.testing.assert_allclose(after[HOP:], 0.5 * before[HOP:] + 0.25 * before[:-HOP], rtol=0, atol=step)


@pytest.mark.parametrize("length", [1, 2, 255, 256])
def test_short_sounds_may_be_replaced_in_place(denoise, length, tmp_path):
    soundfile.write(path := tmp_path / "sound.wav", np.full(length, 0.5), 16000)
    assert denoise(path, path).returncode == 0
    samples = soundfile.read(path)[0]
    assert len(samples) == length and samples.min() >= 0.25 and samples.max() <= 0.375


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b""), "no WAV file"),
        (lambda path: soundfile.write(path, np.ones(9), 16000, format="FLAC"), "no WAV file"),
        (lambda path: soundfile.write(path, np.ones(9), 44100), "not 16000"),
        (lambda path: soundfile.write(path, np.ones(9), 16000, "ULAW"), "neither integers"),
        (lambda path: soundfile.write(path, np.ones(0), 16000), "no sound"),
        (lambda path: soundfile.write(path, np.full(9, np.nan), 16000, "FLOAT"), "not finite"),
        (lambda path: path.write_bytes(b"RIFF\0\0\0\0WAVEfmt \xff\0\0\0\1\0"), "cut short"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(denoise, write, cause, tmp_path):
    write(tmp_path / "noisy.wav")
    result = denoise(tmp_path / "noisy.wav", tmp_path / "clean.wav")
    assert result.returncode == 1 and "noisy.wav" in result.stderr and cause in result.stderr
    assert not list(tmp_path.glob("clean*"))
