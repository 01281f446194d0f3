"""DirectML.h for ctypes: its structs, enums and enum members under their C names, and conversion both ways.

    struct = abi.to_struct(desc)                    # a DML_OPERATOR_DESC
    desc = abi.from_struct(struct)                  # or abi.from_address(ctypes.addressof(struct))
    graph, outputs = abi.graph_from_struct(struct)  # of a DML_GRAPH_DESC

To build a struct by hand, write `ctypes.pointer(x)` for C's `&x`, and pass a ctypes array for an array. A struct
keeps alive whatever it is given in those ways.
"""

from typing import TYPE_CHECKING, Any

from anydml.abi import enums, structs
from anydml.abi.graphs import graph_from_address, graph_from_struct
from anydml.abi.reading import from_address, from_struct
from anydml.abi.writing import to_struct

_C_NAMES = enums.ENUMS | enums.MEMBERS | structs.STRUCTS | structs.ALIASES
globals().update(_C_NAMES)

__all__ = ["from_address", "from_struct", "graph_from_address", "graph_from_struct", "to_struct"]
__all__ += sorted(_C_NAMES)

if TYPE_CHECKING:  # the C names derive from the operators' declarations, which a type checker cannot follow

    def __getattr__(name: str) -> Any: ...
