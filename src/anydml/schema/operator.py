"""The base of every operator description, and the registry of all operators."""

import copy
import dataclasses
import enum
import functools
import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from anydml.core.enums import TensorDataType, upper_snake
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.stored import Stored
from anydml.core.tensor import TensorDesc, bit_width, byte_extent
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.schema.catalogue import DECLARATIONS
from anydml.schema.coercion import convert
from anydml.schema.data_types import FLOATS
from anydml.schema.fields import Field, Kind, read_field

Errors = Iterator[ValidationError]

_declared: dict[str, type["Operator"]] = {}


class _Registry(Mapping[str, type["Operator"]]):
    """The operators by their DML_OPERATOR_TYPE member, less its prefix.

    Looking one up imports its module, and listing them imports every module.
    """

    def __getitem__(self, name: str) -> type["Operator"]:
        # Import even if the class is declared already, since another thread may still be running its module.
        if name in DECLARATIONS:
            importlib.import_module(DECLARATIONS[name][0])
        return _declared[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*DECLARATIONS, *_declared}, key=lambda name: self[name].type_value))

    def __len__(self) -> int:
        return len({*DECLARATIONS, *_declared})


OPERATORS = _Registry()

# Older names, which DirectML.h keeps for the enum member and the struct. DxDispatch knows only these.
OLDER_NAMES = {"SCATTER_ELEMENTS": "SCATTER"}


class Basis(enum.StrEnum):
    """Where the meaning of an operator comes from. The weakest source of any of its main options counts."""

    DOCUMENTED = "documented"
    INFERRED = "inferred from a client"
    OURS = "our choice"


class Application(NamedTuple):
    """The description that a call of an operator's function runs.

    Each result has all the axes of its output tensor, unless `result_axes` lists fewer for that output.
    """

    desc: "Operator"
    result_axes: Mapping[str, Sizes] = {}


class Signature(Protocol):
    """The tensors of a dispatch, as an operator or a graph shows them."""

    type_name: ClassVar[str]

    def tensors(self, kind: Kind | None = None) -> dict[str, TensorDesc]: ...

    def tensor(self, name: str) -> TensorDesc | None: ...

    def list_names(self) -> tuple[str, ...]: ...

    def is_output(self, name: str) -> bool: ...

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool: ...

    def is_partly_written(self, output: str) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class Operator(Stored):
    """An operator description: the fields of a DML_*_OPERATOR_DESC, less the counts, which are derived.

    The fields and `to_json` are public. The rest is how an operator declares itself to anydml.
    """

    type_name: ClassVar[str]  # as in DML_OPERATOR_<type_name>
    type_value: ClassVar[int]
    since: ClassVar[str]  # the feature level that introduced it
    basis: ClassVar[Basis] = Basis.DOCUMENTED
    caveat: ClassVar[str] = ""  # for the table of operators: what is inferred, chosen or refused

    # What DirectML takes. Without `strict`, float64 and bfloat16 count as floats, and `rank_agnostic` lifts the ranks.
    data_types: ClassVar[tuple[TensorDataType, ...]] = FLOATS
    ranks: ClassVar[range] = range(1, 9)
    rank_agnostic: ClassVar[bool] = True
    takes_owned_inputs: ClassVar[bool] = True

    # Takes the arguments of the operator's function, with descriptions for arrays. Its signature becomes the
    # function's, and `**attributes` in it stands for the attribute fields that it does not name.
    describe: ClassVar[Callable[..., Application]]

    def __init_subclass__(cls, *, value: int | None = None, since: str = "", name: str = "") -> None:
        if value is not None:
            cls.type_name = name or upper_snake(cls.__name__)
            cls.type_value = value
            cls.since = since
            _declared[cls.type_name] = cls

    def __post_init__(self) -> None:
        if not hasattr(self, "type_name"):
            raise ValidationError(type(self).__name__, actual="a base class", expected="one operator, such as ops.Gru")
        try:
            for field in self.fields():
                vars(self)[field.name] = convert(field, vars(self), Operator)
        except ValidationError as error:
            raise error.within(self.type_name) from None

    def to_json(self) -> dict[str, Any]:
        """The description in DxDispatch's spelling, which `from_json` reads back."""
        from anydml.schema.json.descriptions import to_json

        return to_json(self)

    @classmethod
    @functools.cache
    def fields(cls) -> tuple[Field, ...]:
        return tuple(map(read_field, dataclasses.fields(cls)))

    @classmethod
    @functools.cache
    def tensor_names(cls) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The input fields and the output fields, present or not, in DirectML's binding order."""
        inputs, outputs = (tuple(f.name for f in cls.fields() if f.kind is kind) for kind in (Kind.INPUT, Kind.OUTPUT))
        return inputs, outputs

    @classmethod
    @functools.cache
    def list_names(cls) -> tuple[str, ...]:
        """The fields that are arrays of tensors."""
        return tuple(field.name for field in cls.fields() if field.is_tensor and field.count)

    @classmethod
    def can_be_nested(cls) -> bool:
        """Whether any operator takes this one as a FusedActivation or a gate."""
        return any(field.unless_nested for field in cls.fields())

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        """Builds a description from fields that are named as in the operator's function, such as `input_gradient`."""
        names = {field.argument: field.name for field in cls.fields()}
        return cls(**{names[argument]: value for argument, value in arguments.items()})

    def tensors(self, kind: Kind | None = None) -> dict[str, TensorDesc]:
        """The tensors that are present, in DirectML's order: all of them, or the inputs, or the outputs."""
        return {name: tensor for name, tensor in self.all_slots(kind).items() if tensor is not None}

    def all_slots(self, kind: Kind | None = None) -> dict[str, TensorDesc | None]:
        """Every tensor slot in DirectML's binding order, with None for a tensor that is absent."""
        return {name: tensor for field in self._tensor_fields(kind) for name, tensor in self.slots(field).items()}

    @classmethod
    @functools.cache
    def _tensor_fields(cls, kind: Kind | None) -> tuple[Field, ...]:
        return tuple(field for field in cls.fields() if field.is_tensor and kind in (None, field.kind))

    def slots(self, field: Field) -> dict[str, TensorDesc | None]:
        """The tensors of one field, present or not. The items of an array have names such as InputTensors[0]."""
        value = getattr(self, field.name)
        return {f"{field.name}[{i}]": tensor for i, tensor in enumerate(value)} if field.count else {field.name: value}

    def tensor(self, name: str) -> TensorDesc | None:
        """The tensor in the slot of this name, such as BiasTensor or InputTensors[0]."""
        field, _, number = name.partition("[")
        tensor: TensorDesc | None = getattr(self, field)[int(number[:-1])] if number else getattr(self, field)
        return tensor

    def is_output(self, name: str) -> bool:
        return name.partition("[")[0] in self.tensor_names()[1]

    def check(self, strict: bool) -> Errors:
        """Checks the operator's own rules. The tensors are known to be present, and of a rank that it takes."""
        raise NotImplementedError

    def check_strictly(self) -> Errors:
        """Checks the rules that `strict` adds for the attributes alone. They apply to a nested activation too."""
        yield from ()

    def warnings(self) -> Iterator[str]:
        """Warnings about what is valid but probably not meant."""
        yield from ()

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        """Whether this output may be bound to the same memory as this input."""
        return False

    def is_partly_written(self, output: str) -> bool:
        """Whether part of an output keeps its old contents. If anydml allocates the output, that part is zeros."""
        tensor = self.tensor(output)
        assert tensor
        return bit_width(tensor.DataType) < 8 and 2 * byte_extent(tensor) != math.prod(tensor.Sizes)

    def lower(self, p: Program) -> None:
        """Adds the primitives that compute this operator to the program."""
        raise NotImplementedError

    @classmethod
    def unrounded(cls, **fields: Any) -> Self:
        """Builds a description whose floats keep their double precision. This is for anydml's own use."""
        numbers = {name: value for name, value in fields.items() if isinstance(value, float)}
        desc = cls(**fields | dict.fromkeys(numbers, 0.0))  # The zeros get past the check of FLOAT's range.
        vars(desc).update(numbers)
        return desc

    @classmethod
    def lower_within(cls, p: Program, **fields: Any) -> None:
        """Lowers the operator as a part of a larger program, with views for its tensors. Nothing is validated."""
        cls.unrounded(**{name: p.describe(v) if isinstance(v, View) else v for name, v in fields.items()}).lower(p)

    def program(self) -> Program:
        # One TensorDesc may fill several fields, but each field has its own buffer.
        desc = copy.copy(self)
        for field in (field for field in self.fields() if field.is_tensor):
            value = getattr(self, field.name)
            vars(desc)[field.name] = tuple(map(copy.copy, value)) if field.count else copy.copy(value)
        outputs = desc.tensors(Kind.OUTPUT)
        program = Program(desc.tensors(Kind.INPUT), outputs, set(filter(desc.is_partly_written, outputs)))
        desc.lower(program)
        return program
