import importlib.metadata
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "pronounce.py"


@pytest.fixture
def pronounce(monkeypatch, capsys):
    """Runs the example as a script, and returns the sounds that it prints for each word."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["pronounce.py", *words])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())

    return run


def test_known_words(pronounce):
    assert pronounce("gradient", "tensor") == {"gradient": "G R EY1 D IY0 AH0 N T", "tensor": "T EH1 N S ER0"}
    assert "g2p_en" not in sys.modules  # its import downloads data


def test_batching_changes_no_word(pronounce):
    words = ["a", "normalisation", "tensor", "gate", "antidisestablishmentarianism"]
    assert pronounce(*words) == {word: pronounce(word)[word] for word in words}


def test_case_accents_and_punctuation_change_nothing(pronounce):
    words = ["TENSOR", "Ténsor", "te\u0301nsor", "\ufefftensor,", "ten-sor"]
    assert pronounce(*words) == dict.fromkeys(words, "T EH1 N S ER0")


def test_a_quoted_phrase_is_several_words(pronounce):
    assert pronounce("gradient tensor\r\n") == pronounce("gradient", "tensor")


@pytest.mark.parametrize("word", ["", "?!", "r2d2", "тензор", "a" * 65])
def test_what_the_model_cannot_read_is_refused(pronounce, word):
    with pytest.raises(SystemExit, match=r"Cannot pronounce .* letters from a to z"):
        pronounce("tensor", word)


def test_missing_weights_say_how_to_get_them(pronounce, monkeypatch):
    def absent(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "distribution", absent)
    with pytest.raises(SystemExit, match="pip install --no-deps g2p_en"):
        pronounce("tensor")
