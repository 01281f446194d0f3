import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from anydml.cli import app


@pytest.fixture
def anydml(tmp_path, monkeypatch):
    """Runs a command on a model given as data, text or bytes, in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def invoke(command, model, *flags):
        text = json.dumps(model) if isinstance(model, dict) else model
        Path("model.json").write_bytes(text.encode() if isinstance(text, str) else text)
        return CliRunner().invoke(app, [command, "model.json", *flags], catch_exceptions=False)

    return invoke
