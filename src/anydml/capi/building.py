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
from pathlib import Path

import platformdirs

from anydml.core.exceptions import ValidationError

HERE = Path(__file__).parent
INCLUDE = HERE / "include"
SOURCES = HERE / "library"
FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden")
KEEP_LOADED = "-Wl,-z,nodelete"  # The library survives a dlclose, since Python and the worker threads live on.

_PUBLIC_TYPES = """
typedef struct anydml_operator anydml_operator;
typedef struct IDMLOperator IDMLOperator;
typedef struct { void *data; size_t size; } anydml_buffer;
"""
# The functions of callbacks.py that the library calls. C knows each as python_NAME.
_CALLBACKS = ("compile", "compile_graph", "create_operator", "destroy_operator", "initialize", "dispatch", "release")


def interface_digest() -> str:
    """A built library starts only with a package that has the same digest."""
    return _digest(_declarations())


def _declarations() -> str:
    """The C declarations of all that passes between the library and Python, as cffi reads them."""
    callbacks = "".join(f'extern "Python+C" int python_{name}(request *);\n' for name in _CALLBACKS)
    return _PUBLIC_TYPES + (SOURCES / "shared.h").read_text(encoding="utf-8") + callbacks


def library() -> Path:
    """Returns the library's path, after building it if it is missing or stale.

    Programs store this path, so it stays the same through upgrades, and lies outside the cache, which may be deleted.
    """
    if sys.platform != "linux":
        raise ValidationError(
            "The system", actual=sys.platform, expected="Linux", why="The C library is built only there."
        )
    try:
        compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise ValidationError("CC", actual=repr(os.environ["CC"]), expected="a command", why=f"{error}.") from None
    environment_key = _digest(sys.prefix, sysconfig.get_python_version(), str(HERE), *compiler)
    path = platformdirs.user_data_path("anydml").absolute() / environment_key / "libanydml.so"
    files = sorted([*SOURCES.iterdir(), *INCLUDE.iterdir(), Path(__file__)])
    stamp = _digest(
        sys.version, sys.executable, _path_setup_code(), *(file.read_text(encoding="utf-8") for file in files)
    )
    if not (path.exists() and stamp.encode() in path.read_bytes()):
        _build(path, compiler, stamp)
    return path


def _build(path: Path, compiler: list[str], stamp: str) -> None:
    if not shutil.which(compiler[0]):
        why = "Install one, such as Debian's gcc, or name yours in the variable CC."
        raise ValidationError(
            "The C compiler", actual=f"{compiler[0]!r}, which is not found", expected="a program", why=why
        )
    includes = [f"-I{folder}" for folder in (INCLUDE, SOURCES, _python_headers())]
    python = _shared_python()
    linking = [KEEP_LOADED, python, "-Xlinker", "-rpath", "-Xlinker", python.parent, "-ldl", "-lm"]
    # A program records the SONAME, so it finds the library even if it was linked by -lanydml, as Cargo links it.
    linking += ["-Xlinker", "-soname", "-Xlinker", path]
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        glue = Path(folder, "glue.c")
        draft = Path(folder, path.name)
        _write_glue(glue, stamp)
        command = [*compiler, *FLAGS, *includes, glue, *sorted(SOURCES.glob("*.c")), "-o", draft, *linking]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise ValidationError(
                "The C compiler", verb="ended with status", actual=result.returncode, expected=0, why=result.stderr
            )
        draft.replace(path)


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


def _write_glue(file: Path, stamp: str) -> None:
    import cffi

    ffi = cffi.FFI()
    ffi.cdef(_declarations())
    ffi.embedding_init_code(
        "from _anydml import ffi; from anydml.capi.callbacks import install\n"
        f"install(ffi, {interface_digest()!r}, {_CALLBACKS})"
    )
    source = f"""
        #include "internal.h"
        int start_callbacks(void) {{ return cffi_start_python(); }}
        const char python_executable[] = {_c_string(sys.executable)}, python_setup[] = {_c_string(_path_setup_code())};
        __attribute__((used)) static const char stamp[] = "{stamp}";
    """
    ffi.set_source("_anydml", source)
    with contextlib.redirect_stdout(io.StringIO()):  # cffi prints its progress, and stdout is for the compiler's flags
        ffi.emit_c_code(str(file))


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
