"""The pickled form of descriptions, devices, graphs and compiled operators. See docs/architecture.md.

Users' files name `anydml.pickles.load`, so that function must never move.
"""

from typing import Any

from anydml.core.exceptions import ValidationError


def load(version: int, name: str, fields: dict[str, Any]) -> Any:
    """Rebuilds one stored object from the name of its kind and its fields."""
    from anydml.pickles import version2  # It is imported late, which keeps `import anydml` quick.

    if version != version2.VERSION:
        why = "A later release of anydml wrote it. Upgrade anydml to open it."
        raise ValidationError("The pickle", verb="has version", actual=version, expected=version2.VERSION, why=why)
    return version2.rebuild(name, fields)
