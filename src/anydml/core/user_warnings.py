"""Warnings that point at the user's own line of code."""

import sys
import warnings
from types import FrameType


def warn_user(message: str) -> None:
    """Attributes the warning to the nearest caller outside anydml."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "anydml":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
