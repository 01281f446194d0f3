"""Runs a test with the code for a lesser processor."""

import pytest

import anydml as dml

PROCESSORS = ["", "haswell", "x86-64"]  # the first is the host


def use_processor(name, monkeypatch):
    monkeypatch.setenv("ANYDML_CPU", name)
    try:
        return dml.Device("cpu")
    except dml.ValidationError:
        pytest.skip(f"this processor cannot run code for {name}")
