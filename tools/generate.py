"""Writes every file that follows from the operators' declarations. After changing one, run `make generate`."""

import subprocess
import sys
from pathlib import Path

from tools.exports import catalogue_source, exports_source

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "anydml"


def formatted(source):
    for action in ["check", "--select", "I,RUF022", "--fix", "--exit-zero"], ["format"]:
        command = [sys.executable, "-m", "ruff", *action, "--quiet", "--stdin-filename", str(PACKAGE / "generated.py")]
        source = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT).stdout
    return source


def generated_files():
    """Each path with its text. The first two must be up to date before anydml is imported for the others."""
    yield PACKAGE / "schema/catalogue.py", formatted(catalogue_source())
    yield PACKAGE / "ops/__init__.py", formatted(exports_source())

    from tools.functions import functions_source
    from tools.header import header_source
    from tools.onnx_types import onnx_types_source
    from tools.reference import reference_source
    from tools.rust import operators_source, sys_source

    yield PACKAGE / "functions.py", formatted(functions_source())
    yield PACKAGE / "capi/include/anydml.h", header_source()
    yield ROOT / "rust/src/sys/generated.rs", sys_source()
    yield ROOT / "rust/src/slots/generated.rs", operators_source()
    yield ROOT / "docs/operators.md", reference_source()
    yield ROOT / "docs/onnx-operators.md", onnx_types_source()


if __name__ == "__main__":
    for path, text in generated_files():
        path.write_text(text, encoding="utf-8")
