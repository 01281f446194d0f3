"""Runs a program that is written in the IR, with no operator around it."""

import anydml as dml
from anydml.compiler import compile_program
from anydml.ir.program import Program


def run(device, inputs, outputs, write):
    """`write` takes the program and its views. `outputs` are filled in."""
    groups = (
        {f"{group}{n}": dml.TensorDesc(a.dtype, a.shape) for n, a in enumerate(arrays)}
        for group, arrays in (("x", inputs), ("y", outputs))
    )
    write(p := Program(*groups), *p.views.values())
    compile_program(p, {}, device.backend).run(*inputs, *outputs)
    return outputs
