"""Progress of long computations, on standard error. Short ones show nothing."""

import time
from contextvars import ContextVar
from typing import Self

from rich import progress
from rich.console import Console

_QUIET_SECONDS = 2.0
_LOG_SECONDS = 10.0

_OUTERMOST: ContextVar["Progress | None"] = ContextVar("progress", default=None)


class Progress:
    """A bar on a terminal or in a notebook; an occasional line in a log file.

    One that is entered within another shows nothing itself, and moves the outer one.
    """

    def __init__(self, label: str, total: float, *, shown: bool = True) -> None:
        self._label, self._total, self._shown = label, total, shown and total > 0
        self._due = time.monotonic() + _QUIET_SECONDS
        self._bar: progress.Progress | None = None
        self._outer: Progress | None = None
        self._done = self._next_step = 0.0

    def __enter__(self) -> Self:
        self._outer = _OUTERMOST.get()
        _OUTERMOST.set(self._outer or self)
        return self

    def __exit__(self, *exception: object) -> None:
        _OUTERMOST.set(self._outer)
        if self._bar is not None:
            self._bar.stop()

    def update(self, done: float, *, next_step: float = 0) -> None:
        """Report how much of the total is done, and how much the inner work to come is worth."""
        self._done, self._next_step = done, next_step
        if (outer := self._outer) is None:
            self._show(done)
        elif self._total:
            outer._show(outer._done + outer._next_step * done / self._total)

    def _show(self, done: float) -> None:
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=done)
        elif self._shown and time.monotonic() >= self._due:
            console = Console(stderr=True, markup=False, highlight=False)
            if console.is_terminal or console.is_jupyter:
                self._bar = progress.Progress(console=console, transient=True)
                self._bar.add_task(self._label, total=self._total, completed=int(done))
                self._bar.start()
            else:
                console.print(f"{self._label}: {min(done / self._total, 1):.0%}")
                self._due = time.monotonic() + _LOG_SECONDS
