"""Kernels and plans on disk. The cache is disposable: whatever is missing, damaged or unwritable is compiled again.

What it holds is run, so a file that another user could have written is never read.
"""

import contextlib
import enum
import functools
import hashlib
import importlib.resources
import itertools
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding
import ml_dtypes
import numpy as np
import platformdirs

MAX_BYTES = 256 << 20
WRITES_PER_TRIM = 256
_BLOCK_BYTES = 4096  # the least that a file takes of a disk
_DIGEST_BYTES = 32
# The folder may hold other files too. A killed writer leaves a name with a second suffix.
_OWN_NAME = re.compile(r"\w+_[0-9a-f]{32}\.(o|plan|model)(\.\w+)?")

# A back end can import no other part of anydml, so only these can shape a kernel.
_GENERATOR_PACKAGES = ("anydml.backends", "anydml.ir", "anydml.core")

_writes = itertools.count()


class Kind(enum.StrEnum):
    """What a file holds, as its suffix."""

    KERNEL = ".o"
    PLAN = ".plan"
    MODEL = ".model"  # a note that a model has passed its checks


class CachedFile(NamedTuple):
    last_use: float
    nbytes: int
    path: Path


def cache_folder() -> Path:
    return Path(os.environ.get("ANYDML_CACHE_DIR") or platformdirs.user_cache_dir("anydml"))


def files_in(folder: Path) -> list[CachedFile]:
    """This user's cached files, the least recently used first."""
    files = []
    for path in filter(lambda path: _OWN_NAME.fullmatch(path.name), folder.glob("*.*")):
        with contextlib.suppress(FileNotFoundError):  # another process may be trimming
            if _is_own(status := path.lstat()):
                files.append(CachedFile(status.st_mtime, max(status.st_size, _BLOCK_BYTES), path))
    return sorted(files)


def trim(folder: Path, most_bytes: int) -> None:
    files = files_in(folder)
    excess = sum(file.nbytes for file in files) - most_bytes
    for file in files:
        if excess > 0:
            file.path.unlink(missing_ok=True)
        excess -= file.nbytes


def _is_own(status: os.stat_result) -> bool:
    """On Windows the folder's own permissions keep others out."""
    return stat.S_ISREG(status.st_mode) and (not hasattr(os, "geteuid") or status.st_uid == os.geteuid())


def _is_private(status: os.stat_result) -> bool:
    return _is_own(status) and (os.name == "nt" or not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


@functools.cache
def generator_digest() -> bytes | None:
    """A digest of all the code that writes kernels, so that an upgrade or an edit leaves no stale kernel in use.

    Returns None where some of that code has no file to read, as in a frozen program.
    """
    return _digest_of(_GENERATOR_PACKAGES)


@functools.cache
def source_digest() -> bytes | None:
    """A digest of all of anydml's code, any of which may shape a plan. It is None in a frozen program."""
    generator = generator_digest()
    rest = _digest_of(("anydml",), without=_GENERATOR_PACKAGES)
    return generator and rest and generator + rest


def _digest_of(packages: tuple[str, ...], without: tuple[str, ...] = ()) -> bytes | None:
    skipped = {package.replace(".", "/") for package in without}
    files = {
        name: hashlib.sha256(file.read_bytes()).hexdigest()
        for package in packages
        for name, file in _files_under(importlib.resources.files(package), package.replace(".", "/"), skipped)
    }
    found = {name.partition(".")[0].removesuffix("/__init__").replace("/", ".") for name in files}
    inside, outside = (tuple(f"{package}." for package in listed) for listed in (packages, without))
    imported = {
        name
        for name, module in list(sys.modules.items())
        if f"{name}.".startswith(inside) and not f"{name}.".startswith(outside)
        if "__stand_in__" not in getattr(module, "__dict__", ())
    }
    if not imported <= found:
        return None
    # This is the version of anydml that is running, even if the files have been upgraded since it was imported.
    versions = [package.__version__ for package in (sys.modules["anydml"], llvmlite, np, ml_dtypes)]
    versions.append(llvmlite.binding.llvm_version_info)
    return hashlib.sha256(ascii((versions, sorted(files.items()))).encode()).digest()


def _files_under(folder: Traversable, path: str, skipped: set[str]) -> Iterator[tuple[str, Traversable]]:
    """The modules in a folder or a zip archive, whether as source, as bytecode alone or as machine code."""
    for item in folder.iterdir() if path not in skipped and folder.is_dir() else ():
        name = item.name
        if name.isidentifier() and name != "__pycache__":
            yield from _files_under(item, f"{path}/{name}", skipped)
        elif name.partition(".")[0].isidentifier() and name.endswith((".py", ".pyc", ".so", ".pyd")):
            yield f"{path}/{name}", item


class CacheEntry:
    """One file. `key` must say everything about its contents, apart from the code of anydml that makes them."""

    def __init__(self, folder: Path, name: str, key: str, kind: Kind = Kind.KERNEL) -> None:
        generator = generator_digest() if kind is Kind.KERNEL else source_digest()
        # Without a digest, this file could not be told from another release's.
        self._is_storable = generator is not None
        self._identity = hashlib.sha256((generator or b"") + key.encode()).digest()
        self.name = f"{name}_{self._identity.hex()[:32]}"
        self._path = folder / f"{self.name}{kind}"

    def read(self) -> bytes | None:
        stored = b""
        with contextlib.suppress(OSError):
            if self._is_storable and _is_private(status := self._path.lstat()):
                with self._path.open("rb") as file:
                    if os.path.samestat(status, os.fstat(file.fileno())):
                        # Read() allocates the size that it is given.
                        stored = file.read(min(status.st_size, MAX_BYTES))
                os.utime(self._path)  # for `trim`
        code = stored[:-_DIGEST_BYTES]
        checksum = stored[-_DIGEST_BYTES:]
        return code if checksum == self._checksum(code) else None

    def write(self, code: bytes) -> None:
        if not self._is_storable:
            return
        with contextlib.suppress(OSError):
            (folder := self._path.parent).mkdir(mode=0o700, parents=True, exist_ok=True)
            if next(_writes) % WRITES_PER_TRIM == 0 or len(code) > MAX_BYTES // WRITES_PER_TRIM:
                trim(folder, MAX_BYTES)
            descriptor, draft = tempfile.mkstemp(dir=folder, prefix=f"{self._path.name}.")
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(code + self._checksum(code))
                Path(draft).replace(self._path)
            finally:
                Path(draft).unlink(missing_ok=True)

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._identity + code).digest()
