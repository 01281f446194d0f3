"""Builds the shared library for the Python that is running, once, and again whenever its sources change."""

import contextlib
import hashlib
import io
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import platformdirs

from anydml.core.exceptions import ValidationError

HERE = Path(__file__).parent
INCLUDE = HERE / "include"
SOURCES = HERE / "library"
FLAGS = ("-O2", "-fPIC", "-pthread", "-fvisibility=hidden")
KEEP_LOADED = "-Wl,-z,nodelete"  # The library survives a dlclose, since Python and the worker threads live on.
OWN_FUNCTIONS = "-Wl,-Bsymbolic-functions"  # Two of these libraries in one process do not call each other.

_PUBLIC_TYPES = """
typedef struct anydml_operator anydml_operator;
typedef struct IDMLOperator IDMLOperator;
typedef struct { void *data; size_t size; } anydml_buffer;
"""
# The functions of callbacks.py that the library calls. C knows each as python_NAME.
_CALLBACKS = (
    "compile",
    "compile_graph",
    "create_operator",
    "compile_created",
    "destroy_operator",
    "initialize",
    "instantiate",
    "dispatch",
    "release",
)


def interface_digest() -> str:
    """A built library starts only with a package that has the same digest."""
    return _digest(_declarations())


def _declarations() -> str:
    """The C declarations of all that passes between the library and Python, as cffi reads them."""
    callbacks = "".join(f'extern "Python+C" int python_{name}(request *);\n' for name in _CALLBACKS)
    return _PUBLIC_TYPES + (SOURCES / "shared.h").read_text(encoding="utf-8") + callbacks


class Extension(NamedTuple):
    """C++ that is linked with the C library's code, into a library of its own."""

    name: str
    compiler: list[str]
    variant: str  # Each gets a folder of its own.
    files: list[Path]  # The library is stale once any of these changes.
    arguments: Callable[[Path], list[str]]  # for the compiler, given a folder for generated files


def library(extension: Extension | None = None) -> Path:
    """Returns the library's path, after building it if it is missing or stale.

    Programs store this path, so it stays the same through upgrades, and lies outside the cache, which may be deleted.
    """
    if sys.platform != "linux":
        raise ValidationError(
            "The system", actual=sys.platform, expected="Linux", why="The C library is built only there."
        )
    compiler = compiler_command("CC", "cc")
    key = [sys.prefix, sysconfig.get_python_version(), str(HERE), *compiler]
    files = sorted([*SOURCES.iterdir(), *INCLUDE.iterdir(), Path(__file__)])
    if extension:
        key += [*extension.compiler, extension.variant]
        files += extension.files
    path = data_folder() / _digest(*key) / f"lib{extension.name if extension else 'anydml'}.so"
    stamp = _digest(sys.version, sys.executable, _path_setup_code(), *(file.read_bytes() for file in files))
    if not (path.exists() and stamp.encode() in path.read_bytes()):
        _build(path, compiler, stamp, extension)
    return path


def data_folder() -> Path:
    return platformdirs.user_data_path("anydml").absolute()


def compiler_command(variable: str, default: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, "")) or [default]
    except ValueError as error:
        actual = repr(os.environ[variable])
        raise ValidationError(variable, actual=actual, expected="a command", why=f"{error}.") from None


def run_compiler(compiler: list[str], *arguments: str | Path, language: str = "C") -> str:
    """Returns what the compiler printed."""
    name = f"The {language} compiler"
    if not shutil.which(compiler[0]):
        package, variable = ("gcc", "CC") if language == "C" else ("g++", "CXX")
        why = f"Install one, such as Debian's {package}, or name yours in the variable {variable}."
        raise ValidationError(name, actual=f"{compiler[0]!r}, which is not found", expected="a program", why=why)
    result = subprocess.run([*compiler, *arguments], capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise ValidationError(name, verb="ended with status", actual=result.returncode, expected=0, why=result.stderr)
    return result.stdout


def _build(path: Path, compiler: list[str], stamp: str, extension: Extension | None) -> None:
    includes = [f"-I{folder}" for folder in (INCLUDE, SOURCES, _python_headers())]
    python = _shared_python()
    linking: list[str | Path] = ["-shared", KEEP_LOADED, OWN_FUNCTIONS, python]
    linking += ["-Xlinker", "-rpath", "-Xlinker", python.parent]
    # A program records the SONAME, so it finds the library even if it was linked by -lanydml, as Cargo links it.
    linking += ["-ldl", "-lm", "-Xlinker", "-soname", "-Xlinker", path]
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        folder = Path(name)
        _write_glue(folder / "glue.c", "_" + path.stem.removeprefix("lib"), stamp)
        objects = {folder / f"{file.stem}.o": file for file in (folder / "glue.c", *sorted(SOURCES.glob("*.c")))}
        for target, source in objects.items():
            run_compiler(compiler, "-std=gnu11", *FLAGS, *includes, "-c", source, "-o", target)
        linking = [*objects, "-o", folder / path.name, *linking]
        if extension:
            run_compiler(extension.compiler, *FLAGS, *extension.arguments(folder), *linking, language="C++")
        else:
            run_compiler(compiler, *FLAGS, *linking)
        (folder / path.name).replace(path)


def _python_headers() -> Path:
    folder = Path(sysconfig.get_path("include"))
    if not (folder / "Python.h").exists():
        why = "Install Python's development files, such as Debian's python3-dev."
        raise ValidationError("This Python", verb="has", actual="no Python.h", expected=f"it in {folder}", why=why)
    return folder


def _shared_python() -> Path:
    folder, version = sysconfig.get_config_vars("LIBDIR", "LDVERSION")
    name = f"libpython{version}.so"
    if found := sorted(Path(folder).glob(f"{name}*")):
        return found[0]
    why = "Install it, as with Debian's python3-dev, or use a Python that was built with --enable-shared."
    raise ValidationError(
        "This Python", verb="has", actual="no shared libpython", expected=f"{name} in {folder}", why=why
    )


def _path_setup_code() -> str:
    """Code that gives the embedded Python this one's sys.path, less the script's folder unless anydml is there."""
    package_parent = str(HERE.parents[1])
    paths = [entry for entry in sys.path[0 if sys.flags.safe_path else 1 :] if Path(entry).is_absolute()]
    if package_parent not in paths:
        paths.insert(0, package_parent)
    return f"import sys; sys.path[:] = {paths!a}"


def _write_glue(file: Path, module: str, stamp: str) -> None:
    import cffi

    ffi = cffi.FFI()
    ffi.cdef(_declarations())
    ffi.embedding_init_code(
        f"from {module} import ffi; from anydml.capi.callbacks import install\n"
        f"install(ffi, {interface_digest()!r}, {_CALLBACKS})"
    )
    source = f"""
        #include "internal.h"
        int start_callbacks(void) {{ return cffi_start_python(); }}
        const char python_executable[] = {_c_string(sys.executable)}, python_setup[] = {_c_string(_path_setup_code())};
        __attribute__((used)) static const char stamp[] = "{stamp}";
    """
    ffi.set_source(module, source)
    with contextlib.redirect_stdout(io.StringIO()):  # cffi prints its progress, and stdout is for the compiler's flags
        ffi.emit_c_code(str(file))


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _digest(*parts: str | bytes) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
