"""Makes docs/operators.md from the operators' declarations."""

import collections

from anydml.core.enums import TensorDataType
from anydml.schema.operator import OPERATORS, Basis

HEAD = """# Operators

<!-- Generated from anydml.ops by tools/generate.py. -->

anydml has {count} operators, and each runs on every device. `anydml ops NAME` shows one's formula and fields, and so
does `help(anydml.name)`. [Usage](usage.md) has the conventions that the functions share.

- **Operator** is the name after `DML_OPERATOR_`. The description is the class of that name in `anydml.ops`, such as
  `ElementWiseAdd1`.
- **Level** is the DirectML feature level that introduced it.
- **Types** are those that DirectML 6.4 takes, and so `strict=True`: f32 is FLOAT32, i8 is INT8 and u4 is UINT4. A
  range such as i8-64 has every width between. Tensors that differ from the first are named. Without `strict`, FLOAT64
  and BFLOAT16 are also taken wherever FLOAT32 is.
- **Basis** says where its meaning comes from: it is *documented* in Microsoft's reference ({documented} operators),
  *inferred from a client* such as ONNX Runtime's DirectML provider ({inferred}), or *our choice* ({ours}). Nothing was
  compared with DirectML itself. [Compatibility](compatibility.md) has the choices that apply to all.

| Operator | Function | Level | Types | Basis | Caveat |
| --- | --- | --- | --- | --- | --- |
"""


def short_types(data_types):
    words = []
    for letter, prefix in ("f", "FLOAT"), ("i", "INT"), ("u", "UINT"):
        widths = [
            bits for bits in (4, 8, 16, 32, 64) if TensorDataType.__members__.get(f"{prefix}{bits}") in data_types
        ]
        is_range = len(widths) > 2 and widths[-1] == widths[0] * 2 ** (len(widths) - 1)
        words += [f"{letter}{widths[0]}-{widths[-1]}"] if is_range else [f"{letter}{bits}" for bits in widths]
    return " ".join(words)


def types_cell(kind):
    groups = collections.defaultdict(list)
    for field in kind.fields():
        if field.is_tensor:
            groups[short_types(field.takes.data_types or kind.data_types)].append(field.argument)
    first, *others = groups
    return "; ".join([first, *(f"{', '.join(groups[types])}: {types}" for types in others)])


def row(name, kind):
    caveat = " ".join(kind.caveat.split()).replace("|", r"\|").replace("*", r"\*")
    cells = [name, f"`{name.lower()}`", kind.since.replace("_", "."), types_cell(kind), kind.basis, caveat]
    return f"| {' | '.join(cells)} |\n"


def reference_source():
    counts = {basis.name.lower(): sum(kind.basis is basis for kind in OPERATORS.values()) for basis in Basis}
    return HEAD.format(count=len(OPERATORS), **counts) + "".join(row(*item) for item in sorted(OPERATORS.items()))
