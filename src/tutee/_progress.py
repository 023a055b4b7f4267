"""Progress of long computations. Short ones show nothing."""

import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Self, TypeVar

from tutee._console import tell
from tutee._meters import Meter, open_meter

Item = TypeVar("Item")

_QUIET_SECONDS = 2.0
_ANNOUNCED_SECONDS = 60.0

_OUTERMOST: ContextVar["Progress | None"] = ContextVar("progress", default=None)


class Progress:
    """A bar on a terminal or in a notebook; an occasional line in a log file.

    One that is entered within another shows nothing itself, and moves the outer one. Work of
    unknown length has no total, and only shows that it goes on.
    """

    def __init__(self, label: str, total: float | None, *, shown: bool = True) -> None:
        self._label, self._total, self._shown = label, total, shown and total != 0
        self._due = time.monotonic() + _QUIET_SECONDS
        self._meter: Meter | None = None
        self._outer: Progress | None = None
        self._done = self._next_step = 0.0

    def __enter__(self) -> Self:
        self._outer = _OUTERMOST.get()
        _OUTERMOST.set(self._outer or self)
        return self

    def __exit__(self, *exception: object) -> None:
        _OUTERMOST.set(self._outer)
        if self._meter is not None:
            self._meter.close()

    def update(self, done: float, *, next_step: float = 0) -> None:
        """Report how much of the total is done, and how much the inner work to come is worth."""
        self._done, self._next_step = done, next_step
        if (outer := self._outer) is None:
            self._show(done)
        else:
            outer._show(outer._done + (outer._next_step * done / self._total if self._total else 0))

    def pulse(self) -> None:
        """Show that the work goes on."""
        self.update(self._done, next_step=self._next_step)

    def track(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the items, each of which counts as 1 of the total."""
        for done, item in enumerate(items):
            self.update(done, next_step=1)
            yield item

    def announce(self, seconds: float, remedy: str) -> None:
        """Say now that the work will take about so long, if that is minutes."""
        if self._shown and (self._outer or self)._shown and seconds >= _ANNOUNCED_SECONDS:
            amount = f"{seconds / 3600:.0f} h" if seconds > 7200 else f"{seconds / 60:.0f} min"
            tell(f"{self._label}: this will take roughly {amount}. {remedy}")

    def _show(self, done: float) -> None:
        if self._shown and time.monotonic() >= self._due:
            self._meter = self._meter or open_meter(self._label)
            self._meter.show(min(done / self._total, 1) if self._total else None)
            self._due = time.monotonic() + self._meter.pause
