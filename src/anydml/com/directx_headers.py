"""Finds Microsoft's open DirectX-Headers, which declare Direct3D 12 and DXCore for Linux."""

import os
from pathlib import Path

from anydml.core.exceptions import ValidationError

VARIABLE = "ANYDML_DIRECTX_HEADERS"
SYSTEM_FOLDERS = (Path("/usr/local/include"), Path("/usr/include"))
SIGN = "wsl/stubs/unknwnbase.h"  # Releases that are too old lack this file.


def include_folder() -> Path:
    chosen = os.environ.get(VARIABLE)
    folders = (Path(chosen).absolute(),) if chosen else SYSTEM_FOLDERS
    for folder in folders:
        if (folder / SIGN).exists():
            return folder
    raise ValidationError(
        "DirectX-Headers",
        actual=f"not in {' or '.join(map(str, folders))}",
        expected="release 1.606 or later there",
        why=f"Install Debian's directx-headers-dev, or set {VARIABLE} to the folder `include` of DirectX-Headers.",
    )


def include_flags() -> list[str]:
    root = include_folder()
    # Naming a system folder again would move it ahead of the C++ library's headers, which breaks those.
    folders = [] if root in SYSTEM_FOLDERS else [root]
    return [f"-isystem{folder}" for folder in (*folders, root / "wsl/stubs", root / "directx")]
