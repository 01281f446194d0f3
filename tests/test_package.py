import importlib
import subprocess
import sys

import pytest

import anydml as dml
from anydml import ops
from anydml.schema.catalogue import DECLARATIONS
from anydml.schema.operator import OPERATORS
from tools.generate import generated_files


def output_of(program):
    return subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def test_importing_loads_no_heavy_library_and_no_operator():
    loaded = output_of("import sys, anydml; dir(anydml), dir(anydml.ops); print(*sys.modules)")
    assert "anydml" in loaded
    assert not {"torch", "llvmlite", "triton", "typer", "rich", "PIL", "anydml.abi", "anydml.schema.operator"} & set(
        loaded
    )


def test_an_operator_loads_only_what_it_needs():
    program = """
import sys, anydml
anydml.activation_relu, anydml.Device, anydml.from_json({"type": "ACTIVATION_RELU"})
print(*sys.modules)
"""
    families = {module for module, _ in DECLARATIONS.values()}
    assert families & set(output_of(program)) == {"anydml.ops.elementwise.activations"}


def test_any_family_may_be_the_first_to_be_imported():
    program = """
import os, anydml.schema.operator
for module, name in dict(anydml.schema.catalogue.DECLARATIONS.values()).items():
    if not os.fork():
        getattr(anydml.ops, name)
        os._exit(0)
    print(os.wait()[1])
"""
    assert set(output_of(program)) == {"0"}


def test_generated_files_are_current():
    for path, text in generated_files():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run `make generate`"


def test_every_public_name_exists_and_every_operator_is_public():
    assert all(hasattr(module, name) and name in dir(module) for module in (dml, ops) for name in module.__all__)
    assert {kind.__name__ for kind in OPERATORS.values()} | {"Operator"} == set(ops.__all__)
    assert set(importlib.import_module("anydml.functions").__all__) <= set(dml.__all__)
    with pytest.raises(AttributeError, match="Gur"):
        _ = ops.Gur
