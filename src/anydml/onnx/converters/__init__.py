"""The converters, one folder to a family. Importing this package registers them all."""

import importlib
import pkgutil

for module in pkgutil.walk_packages(__path__, prefix=f"{__name__}."):
    importlib.import_module(module.name)
