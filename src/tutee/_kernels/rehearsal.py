"""Compiling on a second core. Numba compiles one function at a time in each process."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from numba.core import event

_DO_WHAT_IS_PICKLED = "import gc, pickle, sys; gc.disable(); pickle.load(sys.stdin.buffer)()"


class Rehearsal(event.Listener):
    """A short form of later work, which another process does to fill the store of compiled code.

    It only saves time. Nothing waits for it, and whatever goes wrong in it goes unseen. Leaving
    its ``with`` block ends the process.
    """

    def __init__(self, work: Callable[[], object] | None) -> None:
        self._work = work
        self._process: subprocess.Popen[bytes] | None = None

    @contextmanager
    def if_this_compiles(self) -> Iterator[None]:
        """Start when the code inside first has to compile, which shows that the store is new."""
        with event.install_listener("numba:compile", self):
            yield

    def on_start(self, compilation: event.Event) -> None:
        work, self._work = self._work, None
        if work is None:
            return
        with suppress(Exception), tempfile.TemporaryFile() as order:
            pickle.dump(work, order)
            order.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _DO_WHAT_IS_PICKLED],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=order,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def on_end(self, compilation: event.Event) -> None:
        pass

    def __enter__(self) -> "Rehearsal":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
