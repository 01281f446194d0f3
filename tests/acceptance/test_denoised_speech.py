"""The denoising example gives the result that GTCRN's author published."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests.support.paths import ROOT


@pytest.mark.parametrize("name", ["gtcrn", "gtcrn_simple"])
def test_real_speech_matches_the_authors_result(shared, tmp_path, name):
    folder, clean = shared / "onnx" / "models", tmp_path / "clean.wav"
    files = folder / f"{name}.onnx", folder / "gtcrn_mix.wav", clean
    subprocess.run([sys.executable, ROOT / "examples" / "denoise.py", *files], check=True)
    actual, noisy, expected = (soundfile.read(path)[0] for path in (clean, files[1], folder / "gtcrn_enhanced.wav"))
    assert len(actual) == len(noisy) and len(noisy) - len(expected) < 256  # the author's ends at the last whole hop
    np.testing.assert_allclose(actual[: len(expected)], expected, rtol=0, atol=1e-3)
