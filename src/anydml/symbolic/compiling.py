"""Compiles a record that is replayed often into a Python function, which runs several times as fast as the interpreter.

The source holds only slots' numbers and dataclasses' field names. Every constant and function is a global of its own.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from anydml.symbolic.structures import DataclassBuilder, make_dict, make_list, make_tuple
from anydml.symbolic.tape import GUARD, FailedGuard, Function, Record

_OPERATORS: dict[Function, str] = {
    operator.add: "{} + {}",
    operator.sub: "{} - {}",
    operator.mul: "{} * {}",
    operator.truediv: "{} / {}",
    operator.floordiv: "{} // {}",
    operator.mod: "{} % {}",
    operator.neg: "-{}",
    operator.eq: "{} == {}",
    operator.ne: "{} != {}",
    operator.lt: "{} < {}",
    operator.le: "{} <= {}",
    operator.gt: "{} > {}",
    operator.ge: "{} >= {}",
    operator.getitem: "{}[{}]",
}


def compile_record(record: Record) -> Callable[[Sequence[Any]], Any]:
    """A function that does what `record.replay` does."""
    namespace = {f"s{slot}": value for slot, value in enumerate(record.constants) if value is not None}
    namespace |= {"failed": FailedGuard, "new": object.__new__, "assign": object.__setattr__}
    variables = {*range(record.input_count), *(result for _, _, result in record.instructions())}

    def name_of(slot: int) -> str:
        return f"s{slot}" if slot in variables or record.constants[slot] is not None else "None"

    lines = [f"[{', '.join(map(name_of, range(record.input_count)))}] = inputs"]
    for position, (function, slots, result) in enumerate(record.instructions(), start=1):
        callee = f"f{position}"
        operands = [name_of(slot) for slot in slots]
        builder = getattr(function, "__self__", None)
        if type(builder) is DataclassBuilder and not builder.has_slots:
            namespace[callee] = builder.kind
            fields = ", ".join(f"{name!r}: {operand}" for name, operand in zip(builder.names, operands, strict=True))
            lines.append(f"assign(s{result} := new({callee}), '__dict__', {{{fields}}})")
            continue
        if (expression := _inlined(function, operands)) is None:
            namespace[callee] = function
            expression = f"{callee}({', '.join(operands)})"
        if result == GUARD:
            lines.append(f"if not {expression}: return failed({position})")
        else:
            lines.append(f"s{result} = {expression}")
    lines.append(f"return {name_of(record.result)}")
    exec(compile("\n ".join(["def replay(inputs):", *lines]), "<record>", "exec"), namespace)
    replay: Callable[[Sequence[Any]], Any] = namespace.pop("replay")  # Left there, it would be in a cycle.
    return replay


def _inlined(function: Function, operands: Sequence[str]) -> str | None:
    if function is make_tuple:
        return f"({''.join(f'{operand},' for operand in operands)})"
    if function is make_list:
        return f"[{', '.join(operands)}]"
    if function is make_dict:
        items = (f"{key}: {value}" for key, value in zip(operands[::2], operands[1::2], strict=True))
        return f"{{{', '.join(items)}}}"
    return _OPERATORS[function].format(*operands) if function in _OPERATORS else None
