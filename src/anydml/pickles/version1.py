"""Opens pickles of format version 1, which name each class by the module that declared it at the time.

Users call `pickle.loads` themselves, so an Unpickler of our own would not help. Instead, an import hook makes a
stand-in for each module that is gone. The stored classes of graphs keep their attributes' names for the same reason.
"""

import importlib
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from anydml.core import exceptions
from anydml.pickles import load

# Every module that a pickle of version 1 can name, and where its names are now. The keys are frozen.
MODULES = {
    "anydml.core.enums": "anydml",
    "anydml.core.errors": __name__,
    "anydml.core.tensor": "anydml",
    "anydml.graphs.network": "anydml.graphs.network",
    "anydml.ops.activations": "anydml.ops.elementwise.activations",
    "anydml.ops.fields": "anydml.schema.fields",
    "anydml.ops.attention.operators": "anydml.ops",
    "anydml.ops.block_quantization": "anydml.ops",
    "anydml.ops.cumulative": "anydml.ops",
    "anydml.ops.elementwise.arithmetic": "anydml.ops",
    "anydml.ops.elementwise.clipping": "anydml.ops",
    "anydml.ops.elementwise.converting": "anydml.ops",
    "anydml.ops.elementwise.logic": "anydml.ops",
    "anydml.ops.elementwise.mathematics": "anydml.ops",
    "anydml.ops.elementwise.powers": "anydml.ops",
    "anydml.ops.elementwise.unfused": "anydml.ops",
    "anydml.ops.folding": "anydml.ops",
    "anydml.ops.gathering": "anydml.ops",
    "anydml.ops.generators": "anydml.ops",
    "anydml.ops.group_normalization": "anydml.ops",
    "anydml.ops.local_response": "anydml.ops",
    "anydml.ops.max_pooling": "anydml.ops",
    "anydml.ops.normalization": "anydml.ops",
    "anydml.ops.operator": "anydml.ops",
    "anydml.ops.optimizer": "anydml.ops",
    "anydml.ops.padding": "anydml.ops",
    "anydml.ops.pooling": "anydml.ops",
    "anydml.ops.products.convolutions": "anydml.ops",
    "anydml.ops.products.integer_convolutions": "anydml.ops",
    "anydml.ops.products.integer_matrices": "anydml.ops",
    "anydml.ops.products.matrices": "anydml.ops",
    "anydml.ops.quantization": "anydml.ops",
    "anydml.ops.quantized_pooling": "anydml.ops",
    "anydml.ops.random_generator": "anydml.ops",
    "anydml.ops.rearranging": "anydml.ops",
    "anydml.ops.recurrent": "anydml.ops",
    "anydml.ops.reduction": "anydml.ops",
    "anydml.ops.resampling": "anydml.ops",
    "anydml.ops.roi_align": "anydml.ops",
    "anydml.ops.roi_align_gradient": "anydml.ops",
    "anydml.ops.roi_pooling": "anydml.ops",
    "anydml.ops.selection": "anydml.ops",
    "anydml.ops.slicing": "anydml.ops",
    "anydml.ops.softmax": "anydml.ops",
    "anydml.runtime.compiled": __name__,
    "anydml.runtime.device": "anydml",
    "anydml.runtime.expression": "anydml",
    "anydml.runtime.graph": "anydml",
}


def forwarding_getattr(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a stand-in module, or of a package that has taken an old module's name."""

    def find(name: str) -> Any:
        is_stored_name = name[:1].isupper() or name == _compile_again.__name__
        if not is_stored_name:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(MODULES[module]), name)

    return find


class _StandInImporter:
    """A finder and loader. It comes last on `sys.meta_path`, so it is asked only for modules that do not exist."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__stand_in__"] = True  # so that the disk cache looks for no file of it
        vars(module)["__getattr__"] = forwarding_getattr(module.__name__)


def install_import_hook() -> None:
    sys.meta_path.append(_StandInImporter())


def _compile_again(device: object, desc: object, constants: Mapping[str, bytes]) -> Any:
    """Version 1 stores a compiled operator as a call of this function."""
    return load(2, "CompiledOperator", {"Device": device, "Desc": desc, "Constants": constants})


def ValidationError(*values: Any) -> exceptions.ValidationError:
    """Version 1 stores an error as a call of this name, with its attributes in this order."""
    names = "operator", "field", "actual", "expected", "verb", "why", "label"
    return exceptions.ValidationError(**dict(zip(names, values, strict=True)))
