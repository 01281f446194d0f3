"""Makes the text of functions.py from the operators' declarations."""

import dataclasses
import inspect
import textwrap
import typing
from typing import NamedTuple

from numpy.typing import DTypeLike

from anydml.core.enums import TensorDataType
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from tools.signatures import Spelling

HEAD = '''"""One function for each operator. Generated from anydml.ops by tools/generate.py."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from anydml import ops
from anydml.runtime.eager import AnyArray, call
{imports}

if TYPE_CHECKING:  # a family of operators is loaded only when one of them is used
{deferred}
'''


class Parameter(NamedTuple):
    name: str
    annotation: str
    default: str | None

    def __str__(self):
        return f"{self.name}: {self.annotation}" + (f" = {self.default}" if self.default else "")


def parameters(kind, spelling):
    """The function's positional parameters, and those that go by keyword."""

    def parameter(name, hint, default):
        required = default in (inspect.Parameter.empty, dataclasses.MISSING)
        return Parameter(name, spelling.annotation(hint), None if required else spelling.default(default))

    positional = []
    keywords = []
    hints = typing.get_type_hints(kind.describe)
    for declared in inspect.signature(kind.describe).parameters.values():
        if declared.kind is declared.VAR_KEYWORD:
            fields = (field for field in kind.fields() if not field.is_tensor and field.argument not in hints)
            keywords += [parameter(field.argument, hint_of(kind, field), field.default) for field in fields]
        else:
            listed = keywords if declared.kind is declared.KEYWORD_ONLY else positional
            listed.append(parameter(declared.name, hints[declared.name], declared.default))
    return positional, sorted(keywords, key=lambda keyword: keyword.default is not None)


def hint_of(kind, field):
    if field.enum is TensorDataType:
        return TensorDataType | DTypeLike
    if field.kind is Kind.ENUM:
        return field.enum | str
    return next(declared.type for declared in dataclasses.fields(kind) if declared.name == field.name)


def function_source(kind, spelling):
    positional, keywords = parameters(kind, spelling)
    input_count = len(kind.tensor_names()[0])
    inputs = positional[:input_count]
    attributes = positional[input_count:] + keywords
    listed = ", ".join(tensor.name for tensor in inputs)
    if len(inputs) == 1:
        listed += ","
    call = ", ".join([f"ops.{kind.__name__}", f"({listed})", "out", *(f"{a.name}={a.name}" for a in attributes)])

    first, *others = outputs = [field for field in kind.fields() if field.kind is Kind.OUTPUT]
    result_class = ""
    result = "AnyArray"
    out = "AnyArray"
    returned = f"call({call})[0]"
    if first.count:
        result = "list[AnyArray]"
        out = f"{spelling.name('collections.abc', 'Sequence')}[AnyArray | None]"
        returned = f"call({call})"
    elif others:
        result = f"{kind.__name__}Result"
        members = (f"    {field.argument}: AnyArray{' | None' if field.optional else ''}\n" for field in outputs)
        result_class = f"class {result}(NamedTuple):\n" + "".join(members)
        out = "tuple[AnyArray | None, ...]"
        returned = f"{result}(*call({call}))"

    declared = ", ".join(map(str, [*positional, "*", *keywords, Parameter("out", f"{out} | None", "None")]))
    docstring = textwrap.indent(f'"""{inspect.getdoc(kind)}\n"""', "    ")
    signature = f"def {kind.type_name.lower()}({declared}) -> {result}:"
    return f"{result_class}\n{signature}\n{docstring}\n    return {returned}\n"


def functions_source():
    spelling = Spelling()
    names = sorted(OPERATORS)
    functions = [function_source(OPERATORS[name], spelling) for name in names]
    lines = sorted(f"from {module} import {name}" for module, name in spelling.imports)
    deferred = [
        line for line in lines if line.startswith(("from anydml.ops.", "from anydml.schema.", "from anydml.ir."))
    ]
    head = HEAD.format(
        imports="\n".join(line for line in lines if line not in deferred),
        deferred=textwrap.indent("\n".join(deferred), "    "),
    )
    return "\n".join([head, f"__all__ = {[name.lower() for name in names]}", *functions])
