"""A long compile shows a bar on a terminal, and nothing anywhere else."""

import io
import sys

import pytest

import anydml as dml
from anydml.core import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    for name in "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)


def compile_with(stderr, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stderr)
    tensor = dml.TensorDesc("float32", (4,))
    return dml.Device("cpu").compile(dml.ops.ActivationRelu(InputTensor=tensor, OutputTensor=tensor))


def test_a_terminal_gets_a_bar_that_is_then_erased(impatient, capsys, monkeypatch):
    compile_with(terminal := Terminal(), monkeypatch)
    assert "Compiling ACTIVATION_RELU: choosing kernels" in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[2K") and not capsys.readouterr().out


def test_a_quick_compile_shows_nothing(impatient, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 1e6)
    compile_with(terminal := Terminal(), monkeypatch)
    assert not terminal.getvalue()


def test_a_file_gets_nothing_even_if_colour_is_forced(impatient, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    compile_with(file := io.StringIO(), monkeypatch)
    assert not file.getvalue()


def test_a_terminal_that_cannot_erase_gets_nothing(impatient, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    compile_with(terminal := Terminal(), monkeypatch)
    assert not terminal.getvalue()


def test_stderr_may_be_missing_or_closed(impatient, monkeypatch):
    (closed := io.StringIO()).close()
    for stderr in None, closed:
        assert isinstance(compile_with(stderr, monkeypatch), dml.CompiledOperator)


def test_text_stays_text_and_an_error_gives_the_cursor_back(impatient, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with pytest.raises(KeyboardInterrupt), progress.shown("[/bold] :smile:"):
        for _ in progress.tracked(range(7), "[red]"):
            raise KeyboardInterrupt
    text = terminal.getvalue()
    assert "[/bold] :smile:: [red]" in text and "0/7" in text and text.rindex("\x1b[?25h") > text.rindex("\x1b[?25l")
