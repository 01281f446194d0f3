"""Compiling later, for the front ends whose callers supply the device and the constants after the description."""

from collections.abc import Callable, Mapping
from typing import Any

from anydml.core.enums import ExecutionFlags
from anydml.graphs.edge_list import EdgeList
from anydml.runtime.compiled_operator import CompiledOperator
from anydml.runtime.device import Device
from anydml.schema.operator import Operator


def compiler_of(
    desc: Operator | EdgeList, flags: ExecutionFlags
) -> Callable[[Device, Mapping[str, Any]], CompiledOperator]:
    """A function of the device and the constants. A graph is built once, however often it is compiled."""
    compiled, outputs = desc.build() if isinstance(desc, EdgeList) else (desc, None)
    return lambda device, constants: device.compile(compiled, outputs=outputs, constants=constants, flags=flags)
