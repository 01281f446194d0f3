"""Writes functions.py and anydml.h from the operator declarations. Run it after changing one: `make generate`."""

import dataclasses
import inspect
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

from anydml.ops.fields import Kind
from anydml.ops.operator import OPERATORS

PACKAGE = Path(__file__).parent.parent / "src" / "anydml"

FUNCTIONS_HEAD = '''"""One function for each operator. Generated from anydml.ops by tools/generate.py."""

from collections.abc import Sequence
from typing import NamedTuple

from anydml import ops
from anydml.core.enums import {enums}
from anydml.ops.activations import Activation
from anydml.runtime.call import AnyArray, call
'''

ANNOTATIONS = {Kind.FLOAT: "float", Kind.BOOL: "bool", Kind.OPERATOR: "Activation | None"}


def parameters(kind):
    """The function's tensors and attributes, each as (name, annotation, default or None)."""
    tensors, attributes = [], []
    for parameter in inspect.signature(kind.describe).parameters.values():
        annotation = re.sub(r"(\w+\.)+", "", inspect.formatannotation(parameter.annotation))
        default = None if parameter.default is parameter.empty else repr(parameter.default)
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            tensors.append((parameter.name, annotation.replace("TensorDesc", "AnyArray"), default))
        elif parameter.kind is parameter.KEYWORD_ONLY:
            attributes.append((parameter.name, annotation, default))
        else:
            named = {name for name, _, _ in attributes}
            attributes += [from_field(f) for f in kind.fields() if not f.is_tensor and f.argument not in named]
    return tensors, sorted(attributes, key=lambda attribute: attribute[2] is not None)


def from_field(field):
    annotation = f"{field.enum.__name__} | str" if field.enum else ANNOTATIONS[field.kind]
    return field.argument, annotation, None if field.default is dataclasses.MISSING else repr(field.default)


def function_source(kind):
    tensors, attributes = parameters(kind)
    outputs = [field.argument for field in kind.fields() if field.kind is Kind.OUTPUT]
    declared = [
        f"{name}: {annotation}" + (f" = {default}" if default else "")
        for name, annotation, default in tensors + attributes
    ]
    declared.insert(len(tensors), "*")
    inputs = ", ".join(name for name, _, _ in tensors) + ("," if len(tensors) == 1 else "")
    call = ", ".join([f"ops.{kind.__name__}", f"({inputs})", "out", *(f"{name}={name}" for name, _, _ in attributes)])
    if len(outputs) == 1:
        result_class, result, out, returned = "", "AnyArray", "AnyArray | None", f"call({call})[0]"
    else:
        result = f"{kind.__name__}Result"
        result_class = f"class {result}(NamedTuple):\n" + "".join(f"    {name}: AnyArray\n" for name in outputs)
        out, returned = "tuple[AnyArray | None, ...] | None", f"{result}(*call({call}))"
    docstring = textwrap.indent(f'"""{inspect.getdoc(kind)}\n"""', "    ")
    signature = f"def {kind.type_name.lower()}({', '.join(declared)}, out: {out} = None) -> {result}:"
    return f"{result_class}\n{signature}\n{docstring}\n    return {returned}\n"


def functions_source():
    kinds = [OPERATORS[name] for name in sorted(OPERATORS)]
    enums = sorted({field.enum.__name__ for kind in kinds for field in kind.fields() if field.enum})
    names = [kind.type_name.lower() for kind in kinds]
    return "\n".join(
        [FUNCTIONS_HEAD.format(enums=", ".join(enums)), f"__all__ = {names}", *map(function_source, kinds)]
    )


def formatted(source):
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(PACKAGE / "generated.py")]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def generated_files():
    header = runpy.run_path(Path(__file__).with_name("header.py"))["header_source"]()
    return {PACKAGE / "functions.py": formatted(functions_source()), PACKAGE / "capi/include/anydml.h": header}


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
