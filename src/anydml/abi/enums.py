"""The C enums and their members. A member that anydml also has is the same object under both names."""

import enum
from typing import Any

from anydml.core import enums
from anydml.core.enums import TensorDataType, c_name, c_prefix
from anydml.schema.operator import OLDER_NAMES, OPERATORS


def _c_enum(name: str, values: dict[str, int]) -> Any:
    return enum.IntEnum(name, sorted(values.items(), key=lambda item: item[1]), module="anydml.abi")


DATA_TYPES = [member for member in TensorDataType if member is not TensorDataType.BFLOAT16]

DML_TENSOR_DATA_TYPE = _c_enum("DML_TENSOR_DATA_TYPE", {"UNKNOWN": 0} | {kind.name: kind for kind in DATA_TYPES})
DML_TENSOR_TYPE = _c_enum("DML_TENSOR_TYPE", {"INVALID": 0, "BUFFER": 1})
_OPERATOR_VALUES = {"INVALID": 0} | {name: kind.type_value for name, kind in OPERATORS.items()}
_OPERATOR_VALUES |= {OLDER_NAMES[name]: value for name, value in _OPERATOR_VALUES.items() if name in OLDER_NAMES}
DML_OPERATOR_TYPE = _c_enum("DML_OPERATOR_TYPE", _OPERATOR_VALUES)
DML_GRAPH_EDGE_TYPE = _c_enum("DML_GRAPH_EDGE_TYPE", {"INVALID": 0, "INPUT": 1, "OUTPUT": 2, "INTERMEDIATE": 3})
DML_GRAPH_NODE_TYPE = _c_enum("DML_GRAPH_NODE_TYPE", {"INVALID": 0, "OPERATOR": 1, "CONSTANT": 2})

# The enums that only the C interface has, and then those of anydml.core.enums, by the prefix of their members.
_C_ONLY = {
    "DML_TENSOR_DATA_TYPE_": DML_TENSOR_DATA_TYPE,
    "DML_TENSOR_TYPE_": DML_TENSOR_TYPE,
    "DML_OPERATOR_": DML_OPERATOR_TYPE,
    "DML_GRAPH_EDGE_TYPE_": DML_GRAPH_EDGE_TYPE,
    "DML_GRAPH_NODE_TYPE_": DML_GRAPH_NODE_TYPE,
}
_DECLARED: list[Any] = [
    kind for name, kind in vars(enums).items() if isinstance(kind, enum.EnumType) and not name.startswith("_")
]
_SHARED = {c_prefix(kind): kind for kind in _DECLARED if kind is not TensorDataType}

ENUMS = {kind.__name__: kind for kind in _C_ONLY.values()} | {c_name(kind): kind for kind in _SHARED.values()}
PREFIXES = {kind: prefix for prefix, kind in (_C_ONLY | _SHARED).items()}
MEMBERS = {prefix + name: member for kind, prefix in PREFIXES.items() for name, member in kind.__members__.items()}
MEMBERS |= {c_prefix(TensorDataType) + member.name: member for member in DATA_TYPES}
