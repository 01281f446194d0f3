"""Primitives as text, for `explain` and for the verifier's messages."""

from collections import Counter
from collections.abc import Callable, Sequence

from anydml.ir.attention import Attention
from anydml.ir.convolution import Convolution
from anydml.ir.expr import NUMBERS, Expr, Op, evaluate, walk
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.tap_tables import count_taps
from anydml.ir.taps import Taps

_INFIX = {Op.ADD: "+", Op.SUBTRACT: "-", Op.MULTIPLY: "*", Op.DIVIDE: "/", Op.LESS: "<", Op.LESS_EQUAL: "<="}
_INFIX |= {Op.EQUAL: "==", Op.AND: "&", Op.OR: "|", Op.XOR: "^", Op.SHIFT_LEFT: "<<", Op.SHIFT_RIGHT: ">>"}


def describe(primitive: Primitive) -> str:
    """A heading, then the formulas, indented."""
    match primitive:
        case Loop(sizes, reduced, loads, stores):
            heading = f"loop over {sizes}" + (f", reducing over axes {reduced}" if reduced else "")
            assignments = [(store.view.buffer.name, store.value) for store in stores]
            lines = _formulas(assignments, lambda node: loads[node.index].buffer.name)
        case Taps(source, target, tables):
            kind = "maximum of taps" if primitive.is_maximum else "taps"
            heading = f"{kind} from {source.buffer.name} {source.sizes} to {target.buffer.name} {target.sizes}"
            lines = [
                f"axis {axis}: up to {count_taps(table).longest} taps" for axis, table in enumerate(tables) if table
            ]
        case Scan() | Sort() | Matmul() | Convolution() | Attention():
            heading, *lines = primitive.text_lines()
        case Recurrent(cells, lengths):
            steps, batch, hidden = cells[0].sizes
            heading = f"recurrence with {steps=}, {batch=}, {hidden=}" + (", ragged" if lengths else "")
            lines = [line for cell in cells for line in _cell_lines(cell)]
    return "\n  ".join([heading, *lines])


def _cell_lines(cell: Cell) -> list[str]:
    assignments = []
    first_gate = 0
    for product in cell.products:
        gates = range(first_gate, first_gate + product.weights.sizes[0])
        names = [f"product{gate}" for gate in gates]
        if len(product.operands) == 1:
            names = [", ".join(names)]
        for name, operand in zip(names, product.operands, strict=True):
            assignments.append((f"{name} = {product.weights.buffer.name} @", operand))
        first_gate = gates.stop
    assignments += [(f"state{number}", state.update) for number, state in enumerate(cell.states)]
    for output in cell.outputs:
        assignments += [(f"{output.view.buffer.name}[{gate}]", value) for gate, value in enumerate(output.values)]
    lines = _formulas(assignments, lambda node: f"{node.op}{node.index}")
    return ["backward:" if cell.reverse else "forward:", *(f"  {line}" for line in lines)]


def _formulas(assignments: Sequence[tuple[str, Expr]], leaf_name: Callable[[Expr], str]) -> list[str]:
    """One line for each assignment, after one for each common subexpression."""
    roots = [value for _, value in assignments]
    uses = Counter(roots + [arg for node in walk(roots) for arg in node.args])
    lines: list[str] = []
    shared: list[Expr] = []

    def text(node: Expr, args: list[str]) -> str:
        if node.op in NUMBERS:
            return f"{node.value:.7g}" if node.dtype.kind == "f" else f"{node.value:d}"
        if node.op in (Op.CARRIED, Op.RESULT):
            name = f"{node.op}{node.index}"
        elif args and node.op != Op.GATHER:
            name = node.op
        else:
            name = leaf_name(node)
        if not args:
            return name
        call = f"({f' {_INFIX[node.op]} '.join(args)})" if node.op in _INFIX else f"{name}({', '.join(args)})"
        if uses[node] == 1:
            return call
        shared.append(node)
        lines.append(f"t{len(shared)} = {call}")
        return f"t{len(shared)}"

    known: dict[Expr, str] = {}
    for target, value in assignments:
        (formula,) = evaluate([value], text, known)
        lines.append(f"{target} {formula}" if target.endswith("@") else f"{target} = {formula}")
    return lines
