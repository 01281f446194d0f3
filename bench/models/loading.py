"""What a fresh process measures of a model. It imports no PyTorch, which would slow its garbage collector down."""

import importlib
import time

import numpy as np

from bench.models.catalogue import PublicModel


def milliseconds(model: PublicModel, library: str, other_shapes: dict | None = None) -> tuple[float, float | None]:
    """The time from making a session to its first result, and the time that a new shape adds to a run."""
    runtime, path, rng = importlib.import_module(library), model.path(), np.random.default_rng(0)
    feeds, others = model.feeds(rng), model.feeds(rng, other_shapes)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    times = [time.perf_counter()]
    session = runtime.InferenceSession(path, options)
    for arrays in (feeds, others, others) if other_shapes else (feeds,):
        session.run(None, arrays)
        times.append(time.perf_counter())
    first, *later = (1e3 * np.diff(times)).tolist()
    return first, max(later[0] - later[1], 0) if other_shapes else None
