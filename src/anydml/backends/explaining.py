"""The text of `explain()`, for the back ends that launch kernels."""

import textwrap
from collections.abc import Callable, Sequence

from anydml.ir.plan import AnyStep, Plan


def explain_plan(plan: Plan[AnyStep], target: str, explain_step: Callable[[AnyStep], str]) -> str:
    lines = [f"target: {target}"]
    for title, steps in ("once, when compiled", plan.setup), ("at each dispatch", plan.steps):
        if steps:
            lines.append(f"{title}:")
            lines += [textwrap.indent(explain_step(step), "  ") for step in steps]
    lines.append(f"scratch: {plan.scratch.nbytes} bytes for each binding")
    if plan.setup:
        nbytes = sum(buffer.nbytes for buffer in plan.prepared if buffer not in plan.constants)
        lines.append(f"prepared constants: {nbytes} bytes")
    return "\n".join(lines)


def explain_kernel(name: str, traits: Sequence[str], summary: str, slow_paths: Sequence[str]) -> str:
    details = "\n".join([summary, *(f"slow path: {reason}" for reason in slow_paths)])
    return f"kernel {name} ({', '.join(traits)})\n{textwrap.indent(details, '  ')}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"
