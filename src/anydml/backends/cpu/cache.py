"""Object code on disk. The cache is disposable: whatever is missing, damaged or cannot be written is compiled again."""

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

import llvmlite
import platformdirs

_DIGEST_BYTES = 32


def cache_folder() -> Path:
    return Path(os.environ.get("ANYDML_CACHE_DIR") or platformdirs.user_cache_dir("anydml"))


@functools.cache
def generator_digest() -> bytes:
    """Stands for all the code that writes kernels, so that an upgrade or an edit leaves no stale one in use."""
    here = Path(__file__).parent
    sources = sorted([*here.rglob("*.py"), *(here.parent.parent / "ir").glob("*.py")])
    return hashlib.sha256(b"".join([llvmlite.__version__.encode(), *map(Path.read_bytes, sources)])).digest()


class Entry:
    """The place for one kernel. `key` must say everything about it, apart from the code that writes it."""

    def __init__(self, folder: Path, name: str, key: str) -> None:
        self._identity = hashlib.sha256(generator_digest() + key.encode()).digest()
        self.name = f"{name}_{self._identity.hex()[:32]}"
        self._path = folder / f"{self.name}.o"

    def read(self) -> bytes | None:
        try:
            stored = self._path.read_bytes()
        except OSError:
            return None
        code, checksum = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
        return code if checksum == self._checksum(code) else None

    def write(self, code: bytes) -> None:
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._path.parent) as folder:
                draft = Path(folder, self._path.name)
                draft.write_bytes(code + self._checksum(code))
                draft.replace(self._path)

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._identity + code).digest()
