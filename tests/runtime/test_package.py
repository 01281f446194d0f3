import subprocess
import sys

import anydml as dml
from anydml import ops
from anydml.ops.operator import OPERATORS
from tools.generate import generated_files


def test_importing_loads_no_heavy_library():
    program = "import sys, anydml; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "anydml" in loaded
    assert not {"torch", "llvmlite", "triton", "typer", "rich"} & set(loaded)


def test_generated_files_are_current():
    for path, text in generated_files():
        assert path.read_text() == text, f"{path.name} is stale: run `make generate`"


def test_every_public_name_exists_and_every_operator_is_public():
    assert all(hasattr(module, name) for module in (dml, ops) for name in module.__all__)
    assert {kind.__name__ for kind in OPERATORS.values()} <= set(ops.__all__)
