"""Attributes of a package that are imported when they are first asked for, which keeps `import anydml` quick."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def lazy_attributes(
    namespace: dict[str, Any], modules: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Returns a package's `__getattr__` and `__dir__`.

    `modules` maps each name to the module that defines it. The name of a submodule maps to that submodule.
    """
    package = namespace["__name__"]

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(modules[name])
        namespace[name] = module if modules[name] == f"{package}.{name}" else getattr(module, name)
        return namespace[name]

    return get, lambda: sorted({*namespace, *modules})
