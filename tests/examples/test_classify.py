"""The example with a trained ResNet-18, against the same weights in PyTorch."""

import os
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

from examples import classify


@pytest.fixture(scope="module")
def weights():
    try:
        classify.load_class_names()
        return classify.load_weights()
    except OSError as error:
        report = pytest.fail if os.environ.get("ANYDML_REQUIRE_TEST_DATA") else pytest.skip
        report(f"the model cannot be downloaded: {error}")


@pytest.fixture
def photograph():
    """Matplotlib's sample of Grace Hopper, in uniform."""
    from matplotlib.cbook import get_sample_data

    return get_sample_data("grace_hopper.jpg", asfileobj=False)


def pytorch_logits(image, weights):
    state = {name: torch.from_numpy(array).double() for name, array in weights.items()}

    def convolve(x, convolution, norm, stride, padding):
        x = functional.conv2d(x, state[f"{convolution}.weight"], stride=stride, padding=padding)
        return functional.batch_norm(
            x, *(state[f"{norm}.{n}"] for n in ("running_mean", "running_var", "weight", "bias"))
        )

    x = functional.max_pool2d(convolve(torch.from_numpy(image).double(), "conv1", "bn1", 2, 3).relu(), 3, 2, 1)
    for block in sorted({name[:9] for name in state if name.startswith("layer")}):
        halves = f"{block}downsample.0.weight" in state
        y = convolve(x, f"{block}conv1", f"{block}bn1", 1 + halves, 1).relu()
        x = convolve(x, f"{block}downsample.0", f"{block}downsample.1", 2, 0) if halves else x
        x = (x + convolve(y, f"{block}conv2", f"{block}bn2", 1, 1)).relu()
    return functional.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"]).numpy()


def test_the_logits_are_pytorchs_and_so_are_the_classes(weights, photograph, monkeypatch, capsys):
    models, compile_model = [], classify.compile_model
    monkeypatch.setattr(classify, "compile_model", lambda *given: models.append(compile_model(*given)) or models[0])
    monkeypatch.setattr(sys, "argv", ["classify.py", photograph])
    classify.main()
    printed = [line.split(maxsplit=1)[1] for line in capsys.readouterr().out.splitlines()]

    image = classify.load_image(photograph)
    expected = pytorch_logits(image, weights)
    assert np.abs(models[0](image=image)["logits"] - expected).max() <= 1e-4 * np.abs(expected).max()
    assert printed == list(map(classify.load_class_names().get, np.argsort(-expected[0])[:5]))
    assert "military uniform" in printed


def test_a_photograph_is_turned_as_its_camera_says(photograph, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    with Image.open(photograph) as upright:
        upright.convert("RGBA").transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    assert np.array_equal(classify.load_image(tmp_path / "turned.png"), classify.load_image(photograph))


@pytest.mark.parametrize("name", ["absent.jpg", __file__], ids=["absent", "text"])
def test_what_is_no_image_is_refused(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["classify.py", name])
    with pytest.raises(SystemExit, match="Cannot classify"):
        classify.main()
