"""Progress of long computations, on standard error. Short ones show nothing."""

import time
from typing import Self

from rich import progress
from rich.console import Console

_QUIET_SECONDS = 2.0
_LOG_SECONDS = 10.0


class Progress:
    """A bar on a terminal or in a notebook; an occasional line in a log file."""

    def __init__(self, label: str, total: float, *, shown: bool = True) -> None:
        self._label, self._total, self._shown = label, total, shown and total > 0
        self._due = time.monotonic() + _QUIET_SECONDS
        self._bar: progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def update(self, done: float) -> None:
        """Report how much of the total is done."""
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=done)
        elif self._shown and time.monotonic() >= self._due:
            console = Console(stderr=True, markup=False, highlight=False)
            if console.is_terminal or console.is_jupyter:
                self._bar = progress.Progress(console=console, transient=True)
                self._bar.add_task(self._label, total=self._total, completed=int(done))
                self._bar.start()
            else:
                console.print(f"{self._label}: {done / self._total:.0%}")
                self._due = time.monotonic() + _LOG_SECONDS
