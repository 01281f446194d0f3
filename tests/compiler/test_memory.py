"""Memory planning."""

from anydml.compiler.memory import make_plan
from anydml.ir.expr import FLOAT32
from anydml.ir.loop import copy_loop
from anydml.ir.view import Buffer, Role, View, temporary


def test_temporaries_share_memory_once_they_are_dead():
    x = View(Buffer("x", Role.INPUT, 1024), FLOAT32, (256,), (1,))
    y = View(Buffer("y", Role.OUTPUT, 1024), FLOAT32, (256,), (1,))
    chain = [x, *(temporary("t", FLOAT32, (256,)) for _ in range(5)), y]
    plan = make_plan(list(map(copy_loop, chain, chain[1:])), (x.buffer, y.buffer), {})
    assert plan.scratch.nbytes == 2 * 1024
