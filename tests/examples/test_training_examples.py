import re
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib import image

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
@pytest.mark.parametrize("script", ["train_gru.py", "train_unet.py"])
def test_stock_and_converted_learn_alike(native_device, script, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(
        sys, "argv", [script, "--steps", "12", "--device", native_device, "--plot", str(tmp_path / "loss.png")]
    )
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    lines = re.findall(r"loss (\S+) to (\S+), \S+ ms a step", capsys.readouterr().out)
    stock, ours = ([float(loss) for loss in line] for line in lines)
    assert ours == pytest.approx(stock, rel=0.01) and ours[1] < 0.8 * ours[0]
    assert image.imread(tmp_path / "loss.png").std() > 0
