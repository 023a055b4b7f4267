"""Computing experiments on Dask distributed. Workers need tutee, but no shared disk."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

import xarray as xr

from tutee._ensembles import join
from tutee._errors import InputError
from tutee._results import NUMERICS_VERSION, quietly
from tutee.experiments.families import Groups, family
from tutee.experiments.file import Experiment

Key = TypeVar("Key")

_CONNECT_SECONDS = 10


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """Yield a client for an address or a cluster object; a client is yielded as it is."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'A scheduler needs Dask. Install tutee with the extra "cluster".'
        ) from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Give its address as "
            "tcp://HOST:PORT; `dask scheduler` starts one."
        ) from None
    with client:
        yield client


def _require_numerics(version: int) -> None:
    if version != NUMERICS_VERSION:
        raise RuntimeError("A worker has another version of tutee. Install the same everywhere.")


def _simulate_part(version: int, experiment: Experiment, part: range) -> xr.Dataset:
    _require_numerics(version)
    with quietly():
        return family(experiment.family).simulate_part(experiment.model, experiment.run, part)


def _complete(version: int, experiment: Experiment, *parts: xr.Dataset) -> Groups:
    _require_numerics(version)
    with quietly():
        runs = join(parts) if parts else None
        return family(experiment.family).compute(experiment.model, experiment.run, runs)


def compute(
    client: Any, experiments: Iterable[tuple[Key, Experiment]], count: int
) -> Iterator[tuple[Key, Groups | Exception]]:
    """Yield the `count` experiments' groups, or what went wrong, as they finish.

    Only a few times as many are submitted as there are worker threads, so memory stays flat.
    Dask repeats the tasks of a worker that dies.
    """
    from distributed import as_completed

    def slots() -> int:
        return max(sum(client.nthreads().values()), 1)

    def submit(key: Key, experiment: Experiment, pieces: int) -> None:
        experiment = experiment.changed(threads=1)  # Dask's own threads fill the cores
        parts = family(experiment.family).parts(experiment.model, experiment.run, pieces)
        common = NUMERICS_VERSION, experiment
        runs = [
            client.submit(_simulate_part, *common, p, pure=False) for p in parts if len(parts) > 1
        ]
        keys[future := client.submit(_complete, *common, *runs, pure=False)] = key
        running.add(future)

    if count and not client.nthreads():
        print("Waiting for a Dask worker to join the scheduler.", file=sys.stderr)
        client.wait_for_workers(1)
    waiting, running = iter(experiments), as_completed(loop=client.loop)
    keys: dict[Any, Key] = {}
    while True:
        threads = slots()
        for key, experiment in islice(waiting, max(4 * threads - len(keys), 0)):
            submit(key, experiment, -(-4 * threads // count))
        if not keys:
            return
        for future in running.next_batch():
            key = keys.pop(future)
            if future.status == "cancelled":
                raise ConnectionError("The Dask scheduler went away. Run again to resume.")
            try:
                outcome = future.result()
            except Exception as error:
                outcome = error
            yield key, outcome
