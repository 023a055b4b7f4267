"""The three ways of showing progress: on a terminal, in a notebook and in a log file."""

from html import escape
from typing import Protocol

from rich import progress

from tutee._console import Console


class Meter(Protocol):
    """Shows how far one piece of work has come."""

    pause: float
    """The least time between two calls of `show`, in seconds."""

    def show(self, share: float | None) -> None:
        """Show the share that is done; None if the work is of unknown length."""

    def close(self) -> None:
        """Remove what can be removed."""


def open_meter(label: str) -> Meter:
    """Return the meter that suits the place where standard error goes."""
    console = Console(stderr=True)
    if console.is_jupyter:
        return _NotebookBar(label)
    return _TerminalBar(label, console) if console.is_terminal else _LogLines(label, console)


def _in_words(label: str, share: float | None) -> str:
    return f"{label}: still working" if share is None else f"{label}: {share:.0%}"


class _TerminalBar:
    pause = 0.0

    def __init__(self, label: str, console: Console) -> None:
        self._bar = progress.Progress(  # a redirection would outlive overlapping bars
            console=console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._task = self._bar.add_task(label, total=None)
        self._bar.start()

    def show(self, share: float | None) -> None:
        if share is not None:
            self._bar.update(self._task, total=1, completed=share)

    def close(self) -> None:
        self._bar.stop()


class _NotebookBar:
    """An output of the cell that is updated in place. Unlike Rich's bar, it needs no widgets."""

    pause = 0.25

    def __init__(self, label: str) -> None:
        from IPython.display import display

        self._label, self._output = label, display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, share: float | None) -> None:
        text = _in_words(self._label, share)
        value = "" if share is None else f' value="{share:.3f}"'
        bar = f"<progress{value}></progress> {escape(text)}"
        self._output.update({"text/plain": text, "text/html": bar}, raw=True)

    def close(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)


class _LogLines:
    pause = 10.0

    def __init__(self, label: str, console: Console) -> None:
        self._label, self._console = label, console

    def show(self, share: float | None) -> None:
        self._console.print(_in_words(self._label, share))

    def close(self) -> None:
        """A log keeps its lines."""
