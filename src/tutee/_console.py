"""Printing that cannot end a computation."""

from contextlib import suppress
from typing import Any

import rich.console


class Console(rich.console.Console):
    """Shows text as it is. If the reader has left or the log is full, the work goes on unseen."""

    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, highlight=False, emoji=False)

    def print(self, *objects: Any, **options: Any) -> None:
        with suppress(OSError):
            super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich itself would exit


def tell(text: str) -> None:
    """Print a line on standard error."""
    Console(stderr=True).print(text, soft_wrap=True)
