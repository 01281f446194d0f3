"""Makes and checks edges, for both `Graph` and `EdgeList`."""

from typing import Any

from anydml.binding.slots import slot_class
from anydml.core.constants import shared_constant
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc, byte_extent
from anydml.graphs.network import Edge
from anydml.schema.fields import Kind
from anydml.schema.operator import Errors, Operator


def constant_edge(name: str, value: Any, tensor: TensorDesc) -> Edge:
    """An edge that holds the shared copy of `value`, which is bound to `tensor` as in a dispatch."""
    array = slot_class(tensor)(name, tensor, is_output=False, strict=False).take_constant(value)
    return Edge(name, shared_constant(array, byte_extent(tensor)))


def output_edges(desc: Operator, label: str, number: int) -> dict[str, Edge]:
    """A new edge for each output of a node, named by the node's label, which may be empty, and its number."""
    title = f"{label}/{desc.type_name.lower()} {number}".removeprefix("/")
    names = list(desc.tensors(Kind.OUTPUT))
    return {name: Edge(f"{title}.{name}" if len(names) > 1 else title) for name in names}


def check_fits_edge(name: str, tensor: TensorDesc, edge_bytes: int, origin: str) -> Errors:
    """A tensor may not read past the end of its edge. `origin` names the edge in the message."""
    if byte_extent(tensor) > edge_bytes:
        why = f"That is the size of {origin}, which it reads."
        yield ValidationError(
            name, verb="has byte size", actual=byte_extent(tensor), expected=f"at most {edge_bytes}", why=why
        )
