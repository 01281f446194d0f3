"""A progress bar for work that takes long. It is drawn on stderr, and only if that is a terminal."""

import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 1.0
REDRAW_SECONDS = 0.1

Item = TypeVar("Item")


class _Bar:
    """A bar that is redrawn between items, so it needs no thread. Quick work pays for no system call or import."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._due = time.monotonic() + PATIENCE_SECONDS
        self._progress: Progress | None = None
        self._token: Token[_Bar | None] | None = None

    def __enter__(self) -> None:
        if _bar.get() is None:  # Otherwise the outer bar counts.
            self._token = _bar.set(self)

    def __exit__(self, *_: object) -> None:
        if self._token is not None:
            _bar.reset(self._token)
        if self._progress is not None:
            try:
                self._progress.stop()
            finally:
                _terminal.release()

    def track(self, items: Collection[Item], what: str) -> Iterator[Item]:
        for done, item in enumerate(items):
            if time.monotonic() >= self._due:
                self._draw(f"{self._title}: {what}", done, len(items))
                self._due = time.monotonic() + REDRAW_SECONDS
            yield item

    def _draw(self, text: str, done: int, total: int) -> None:
        if self._progress is None:
            if not _is_terminal(sys.stderr):
                return
            progress = _new_progress()
            if not _terminal.acquire(blocking=False):
                return
            self._progress = progress
            self._progress.add_task(text, total=total, completed=done)
            self._progress.start()
        self._progress.update(self._progress.task_ids[0], description=text, total=total, completed=done, refresh=True)


def _new_progress() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_interactive,
    )


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)
_terminal = threading.Lock()  # Threads that drew at once would garble the terminal.


def shown(title: str) -> AbstractContextManager[None]:
    """Shows a bar for the `tracked` loops inside the block, once a second has passed, and erases it at the end."""
    return _Bar(title)


def _is_terminal(stream: object) -> bool:
    """A program may have no stderr, a closed one, or any object of its own instead."""
    try:
        return bool(stream.isatty())  # type: ignore[attr-defined]
    except (AttributeError, ValueError):
        return False


def tracked(items: Collection[Item], what: str) -> Iterable[Item]:
    """The items, counted on the bar of the `shown` block around them, if there is one."""
    return bar.track(items, what) if (bar := _bar.get()) else items
