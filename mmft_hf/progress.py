"""The progress bar of long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm.auto import tqdm

Watcher = Callable[[str, float, float], None]  # takes a description, the amount done and the total
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


class _Bar(tqdm):
    def update(self, n: float = 1) -> bool | None:
        shown = super().update(n)
        if (watcher := _watcher.get()) and not self.disable:
            watcher(self.desc, self.n, self.total or 0)
        return shown


def progress_bar(description: str, total: int, hidden: bool = False, unit: str = "video") -> tqdm:
    """Shown once the work has taken two seconds; seldom, when it goes to a log file."""
    interval = 0.5 if sys.stderr.isatty() else 20
    return _Bar(desc=description, total=total, unit=unit, disable=hidden, delay=2, mininterval=interval)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Tell `watcher` of each step of this thread's bars. It may raise, to stop the work."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
