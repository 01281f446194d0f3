"""One library's way of doing a case's work."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


def as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


@dataclass(frozen=True)
class Contender:
    run: Callable[[], Any]  # what is timed
    # From what `run` returns, the arrays to check, in anydml's order and form. None in place of an array skips it.
    outputs: Callable[[Any], Sequence[Any]] | None = as_list
    _: KW_ONLY
    repeats: float = 1  # how often one call of `run` does the work
    expected: Sequence[Any] | None = None  # for a stand-in, which computes something else of the same cost
    # On a GPU, a contender with `wait` is timed by the host's clock. It is given the last of the queued calls' results.
    wait: Callable[[Any], object] | None = None
    queued_calls: int = 1


def rotating(copies: Sequence[Contender]) -> Contender:
    """Works through copies of the data, so that none stays in the cache. The first copy's outputs are checked."""
    first = copies[0]
    if len(copies) == 1:
        return first
    return Contender(
        lambda: [copy.run() for copy in copies],
        lambda results: first.outputs(results[0]),
        repeats=len(copies),
        expected=first.expected,
    )
