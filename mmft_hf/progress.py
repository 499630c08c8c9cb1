"""The progress bar of long work."""

import sys

from tqdm.auto import tqdm


def progress_bar(description: str, total: int, hidden: bool = False, unit: str = "video") -> tqdm:
    """Shown once the work has taken two seconds; seldom, when it goes to a log file."""
    interval = 0.5 if sys.stderr.isatty() else 20
    return tqdm(desc=description, total=total, unit=unit, disable=hidden, delay=2, mininterval=interval)
