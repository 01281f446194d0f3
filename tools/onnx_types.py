"""Makes docs/onnx-operators.md from the converters, and from the function bodies of the installed onnx package."""

import textwrap

import onnx

import anydml.onnx.converters  # noqa: F401  (registers the converters)
from anydml.onnx.evaluation.registry import CONVERTERS

HEAD = """# ONNX operator types

<!-- Generated from anydml.onnx.converters by tools/generate.py. -->

[`anydml.onnx`](onnx.md) runs {count} types, on every device, at opsets 7 to {opset}. A node with any other
attribute than those that are listed is refused. `anydml check MODEL.onnx` names every node that cannot run.

| Type | Attributes |
| --- | --- |
| Constant | {constant} |
{rows}
## Through their function bodies

{by_body}

## Refused

{refused}
"""
CONSTANT_ATTRIBUTES = "sparse_value, value, value_float, value_floats, value_int, value_ints"


def attributes_of(name, schemas):
    """An operator type's attributes: its converters' keywords, and those that later opsets made into inputs."""
    declared = {attribute for schema in schemas.get(name, ()) for attribute in schema.attributes}
    parameters = [p for converter in CONVERTERS[name] for p in converter.signature.parameters.values()]
    names = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY or p.name in declared}
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        names |= declared
    return sorted(names - {"node", "consumed_inputs"})


def paragraph(introduction, names):
    return textwrap.fill(f"{introduction}: {', '.join(sorted(names))}.", 120)


def onnx_types_source():
    schemas = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if not schema.domain:
            schemas.setdefault(schema.name, []).append(schema)
    others = {name: versions[-1] for name, versions in schemas.items() if name not in {"Constant", *CONVERTERS}}
    by_body = {name for name, schema in others.items() if schema.has_function or schema.has_context_dependent_function}
    names = sorted(CONVERTERS, key=lambda name: ("." in name, name))
    return HEAD.format(
        count=1 + len(names) + len(by_body),
        opset=onnx.defs.onnx_opset_version(),
        constant=CONSTANT_ATTRIBUTES,
        rows="".join(f"| {name} | {', '.join(attributes_of(name, schemas))} |\n" for name in names),
        by_body=paragraph("ONNX defines these by other types, and they run as those", by_body),
        refused=paragraph(
            "These are ONNX's own, and do not run. Nor does the domain ai.onnx.ml", others.keys() - by_body
        ),
    )
