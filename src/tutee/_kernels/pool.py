"""Run jobs on threads, with progress and a prompt stop on Ctrl-C."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeAlias

from threadpoolctl import ThreadpoolController

from tutee._progress import Progress

Job: TypeAlias = Iterator[float]
"""A generator that works for at most about 0.1 s, then yields how much it did."""


def thread_count(requested: int | None) -> int:
    """Return the number of threads to use: by default one per core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return requested or cores or 1


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # the controller sees only libraries that are loaded

    return ThreadpoolController().select(user_api="blas")


class _SingleThreadedBlas:
    """Within it BLAS has no threads of its own, which only slow small products down.

    The setting belongs to the whole process, so the last of any overlapping calls restores it.
    """

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _blas().limit(limits=1)
            self._callers += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


def run_jobs(jobs: Iterable[Job], threads: int, progress: Progress) -> None:
    """Run every job to its end. Jobs are taken one at a time, so there may be very many."""
    queue, lock, stop = iter(jobs), threading.Lock(), threading.Event()
    done = [0.0] * threads

    def work(index: int) -> None:
        while not stop.is_set():
            with lock:
                job = next(queue, None)
            if job is None:
                return
            for amount in job:
                done[index] += amount
                if stop.is_set():
                    return

    pool = ThreadPoolExecutor(threads, thread_name_prefix="tutee")
    with single_threaded_blas, progress:
        try:
            running = {pool.submit(work, index) for index in range(threads)}
            while running:
                finished, running = wait(running, timeout=0.1, return_when=FIRST_EXCEPTION)
                for worker in finished:
                    worker.result()
                progress.update(sum(done))
        finally:
            stop.set()
            pool.shutdown(wait=False)  # a worker may be compiling, which takes seconds
