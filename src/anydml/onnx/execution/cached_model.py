"""A session's model with its identity in the disk cache. A small model that is known there is parsed only if needed."""

import contextlib
import hashlib
import sys
import threading
from collections.abc import Sequence

import numpy as np
import onnx

from anydml.backends.cpu.cache import CacheEntry, Kind, cache_folder
from anydml.core.arrays import Array
from anydml.onnx.evaluation.validation import open_checked
from anydml.onnx.model.file import ModelFile
from anydml.onnx.model.parser import open_interface
from anydml.onnx.model.structure import OnnxModel

SMALL_MODEL_BYTES = 4 << 20  # The stored plans of a file up to this size hold its weights.
SAMPLED_BYTES = 64 << 10  # from each end of a larger file, for the names of its entries


class CachedModel:
    """`interface` is the model as a session shows it, which may lack the nodes and the weights.

    A large file's entries are named by a sample of it, and hold its `digest`. So while another thread hashes the file,
    a session that finds no entry starts planning at once.
    """

    def __init__(self, file: ModelFile) -> None:
        contents = file.contents
        is_small = len(contents) <= SMALL_MODEL_BYTES
        sample = contents if is_small else contents[:SAMPLED_BYTES] + contents[-SAMPLED_BYTES:]
        self._key = repr((len(contents), hashlib.sha256(sample).hexdigest(), onnx.__version__, sys.version))
        self._digests = [] if is_small else [_BackgroundDigest([np.frombuffer(contents, np.uint8)])]
        self._model: OnnxModel | ModelFile = file
        weight_bytes = self.entry(Kind.MODEL).read() if is_small else None
        self._is_noted = weight_bytes is not None
        self.interface = self.parsed() if weight_bytes is None else open_interface(file, int(weight_bytes))
        if external := self.interface.external_weights:
            self._digests.append(_BackgroundDigest(external))
        self._is_self_contained = is_small and not external

    def parsed(self) -> OnnxModel:
        if isinstance(model := self._model, ModelFile):
            self._model = model = open_checked(model)
        return model

    def entry(self, kind: Kind, key: str = "") -> CacheEntry:
        return CacheEntry(cache_folder(), "onnx", self._key + key, kind)

    def digest(self) -> str | None:
        """Covers all of the model that the names of its entries do not. None if it could not be computed."""
        parts = [digest.result() for digest in self._digests]
        return None if None in parts else repr(parts)

    @property
    def borrowed_weights(self) -> Sequence[Array]:
        """The weights that stored plans refer to, instead of holding them."""
        return () if self._is_self_contained else self.parsed().weights

    def note_as_checked(self) -> None:
        """Spares later sessions from parsing and checking the model, if its plans need nothing from it."""
        if self._is_self_contained and not self._is_noted:
            self.entry(Kind.MODEL).write(str(self.interface.weight_bytes).encode())
            self._is_noted = True


class _BackgroundDigest:
    """Hashes arrays on a thread of its own. Hashing releases the GIL."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self._digest: str | None = None
        self._thread = threading.Thread(target=self._hash, args=(arrays,), name="anydml digest", daemon=True)
        with contextlib.suppress(RuntimeError):  # The system may refuse another thread.
            self._thread.start()

    def _hash(self, arrays: Sequence[Array]) -> None:
        whole = hashlib.sha256()
        known: dict[tuple[int, int], bytes] = {}  # Tied weights are hashed once.
        for array in arrays:
            if (extent := (array.ctypes.data, array.nbytes)) not in known:
                known[extent] = hashlib.sha256(array.ravel().view(np.uint8).data).digest()
            whole.update(known[extent])
        self._digest = whole.hexdigest()

    def result(self) -> str | None:
        """None if the thread never started, or was lost in a fork."""
        if self._thread.is_alive():
            self._thread.join()
        return self._digest
