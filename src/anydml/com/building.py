"""The flags and the library with which a DirectML program is built on Linux."""

import contextlib
import re
import tempfile
from pathlib import Path

from anydml.capi import building
from anydml.com import directx_headers
from anydml.com.unimplemented import base_classes

HERE = Path(__file__).parent
INCLUDE = HERE / "include"
SOURCES = HERE / "library"
PRELUDE = "anydml_prelude.h"

# Other names under which programs include a header. They cannot be files of the package, since some differ only in
# case, and a checkout on Windows or macOS would merge those.
HEADER_ALIASES = {
    "directml.h": "DirectML.h",
    "Windows.h": "anydml_windows.h",
    "windows.h": "anydml_windows.h",
    "initguid.h": PRELUDE,
    "wrl.h": "wrl/client.h",
    **{f"dxgi1_{version}.h": "dxgi.h" for version in range(2, 7)},
}
LIBRARY_ALIASES = ("libdirectml.so", "libd3d12.so", "libdxcore.so", "libdxgi.so")  # for -l, and for dlopen


def compiler_flags() -> list[str]:
    """Our headers are searched last, so that each gives way to Microsoft's. The prelude is read before any source."""
    last = [f"-idirafter{folder}" for folder in (INCLUDE, _header_aliases(), building.INCLUDE)]
    # Microsoft's samples take the addresses of temporaries. The prelude allows that in clang, and this flag in g++.
    return [*directx_headers.include_flags(), *last, "-include", PRELUDE, "-fpermissive"]


def linker_flags() -> list[str]:
    path = library()
    return [str(path), f"-L{path.parent}", "-Xlinker", "-rpath", "-Xlinker", str(path.parent), "-pthread"]


def library() -> Path:
    """The C library with the COM interfaces in it, which is built if it is missing or stale."""
    compiler = building.compiler_command("CXX", "c++")
    files = sorted(path for path in HERE.rglob("*") if path.suffix in (".h", ".cpp", ".py"))
    variant = str(directx_headers.include_folder())
    extension = building.Extension("anydml_directml", compiler, variant, files, lambda to: _arguments(compiler, to))
    path = building.library(extension)
    for alias in LIBRARY_ALIASES:
        with contextlib.suppress(FileExistsError):
            path.with_name(alias).symlink_to(path.name)
    return path


def _arguments(compiler: list[str], folder: Path) -> list[str]:
    includes = [f"-I{path}" for path in (INCLUDE, building.INCLUDE, building.SOURCES, folder)]
    flags = ["-std=c++17", *includes, *directx_headers.include_flags()]
    declarations = SOURCES / "declarations.h"
    preprocessed = building.run_compiler(compiler, *flags, "-E", "-P", "-x", "c++", declarations, language="C++")
    sources = "".join(path.read_text(encoding="utf-8") for path in sorted(SOURCES.glob("*.h")))
    implemented = dict.fromkeys(re.findall(r"\bpublic \w+<(I[A-Z]\w+)>", sources))
    (folder / "unimplemented.h").write_text(base_classes(preprocessed, implemented), encoding="utf-8")
    return [*flags, str(SOURCES / "exports.cpp")]


def _header_aliases() -> Path:
    folder = building.data_folder() / "include"
    folder.mkdir(parents=True, exist_ok=True)
    for alias, header in HEADER_ALIASES.items():
        path, text = folder / alias, f"#include <{header}>\n"
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            with tempfile.TemporaryDirectory(dir=folder) as drafts:  # A parallel build never reads half a file.
                draft = Path(drafts, alias)
                draft.write_text(text, encoding="utf-8")
                draft.replace(path)
    return folder
