"""Running a sweep: only the missing points, here or on Dask, each stored as it finishes."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tutee._errors import InputError, TuteeWarning, printable
from tutee._progress import Progress
from tutee._results import draw_seed, quietly, require_memory, versions, warnings_in
from tutee._settings import Settings
from tutee.experiments import assembly, cluster, store
from tutee.experiments.families import NAMES, Groups, family
from tutee.experiments.file import Document, Experiment
from tutee.experiments.grid import Grid, Index
from tutee.experiments.points import Plain, PointStore, key_of, plain

_COPIES = 3  # the points, their stack, and the file's bytes


def sweep(
    model: Settings,
    over: Mapping[str, Any],
    *,
    out: str | PathLike[str] | None = None,
    scheduler: Any = None,
    **run: Any,
) -> xr.DataTree:
    """Predict and simulate a model of either family at every combination of some settings.

    `over` is the table ``[sweep]``: keys of the model or of the run, dotted where they are nested,
    each with a list or a range. `run` is the table ``[run]``. With `out`, finished points and
    ``result.nc`` are stored in that folder, and another call computes only what is missing.
    `scheduler` is the address of a Dask scheduler, a cluster or a client.

    Beside ``theory`` and ``simulation`` the tree has ``outcome``, the final errors, and ``sweep``,
    with each point's `status`, `reason` and `warnings`.

    Examples:
        >>> from tutee import committee
        >>> model = committee.Model(Q=[[0.1]], R=[[0]], learning_rate=1)
        >>> sweep(model, {"learning_rate": [0.5, 1]}, alpha=[0, 5])["theory"].error.dims
        ('learning_rate', 'alpha')
    """
    name = next((name for name in NAMES if type(model) is family(name).model), None)
    if name is None:
        raise InputError(
            f"model must be a Model of {' or '.join(NAMES)}, not {type(model).__name__}."
        )
    if not isinstance(over, Mapping) or not over:
        raise InputError('over must map settings to values, such as {"learning_rate": [0.5, 1]}.')
    document = Document(name, model.given(), {}, dict(over)).overridden(**run)
    folder = None if out is None else Path(out)
    result = run_sweep(document, folder, scheduler)
    if folder is not None:
        store.write(folder, result)
    points = result.groups["sweep"]
    fates = {"failed or diverged": points.status != "ok", "gave a warning": points.warnings != ""}
    counts = {fate: int(met.sum()) for fate, met in fates.items() if met.any()}
    if counts:
        found = (f"{count} of {points.status.size} points {fate}" for fate, count in counts.items())
        warnings.warn(f'{", and ".join(found)}; see the group "sweep".', TuteeWarning, stacklevel=2)
    return result.tree()


def run_sweep(document: Document, folder: Path | None, scheduler: Any) -> store.Result:
    """Check every point, then compute those that the folder does not hold."""
    grid = Grid(document)
    reasons, largest = grid.check()
    total = int(np.prod(grid.shape))
    remedy = "Use fewer points or recording times, or set reduce = true."
    require_memory(_COPIES * total * largest, f"The result of {total} points", remedy)

    with nullcontext() if scheduler is None else cluster.connect(scheduler) as client:
        shelf = None if folder is None else PointStore(store.prepare(folder))
        seed = document.run.get("seed")
        if seed is None:
            seed = shelf.seed() if shelf else draw_seed()
        runnable = (index for index in grid.indices() if index not in reasons)
        keys = {index: key_of(grid.experiment(index, seed)) for index in runnable}
        places = {key: index for index, key in keys.items()}
        done = {key: point for key in places if shelf and (point := shelf.load(key))}
        missing = [key for key in places if key not in done]
        work = ((key, grid.experiment(places[key], seed)) for key in missing)
        failures = {}
        with Progress("sweep", len(missing)) as bar:
            finished = (
                _here(work) if client is None else cluster.compute(client, work, len(missing))
            )
            for count, (key, groups) in enumerate(finished, 1):
                if isinstance(groups, Exception):
                    failures[key] = f"{type(groups).__name__}: {groups}"
                else:
                    done[key] = plain(groups | {"outcome": family(document.family).outcome(groups)})
                    if shelf:
                        shelf.save(key, done[key])
                bar.update(count)

    reasons |= {index: failures[key] for index, key in keys.items() if key in failures}
    points = {index: done[key] for index, key in keys.items() if key in done}
    dims, coords = assembly.sweep_coordinates(grid, points)
    stacked = assembly.assemble(grid, points, dims, coords)
    stacked["sweep"] = xr.Dataset(_ledger(grid, dims, points, reasons, keys), coords)
    example = grid.experiment(next(iter(keys)), seed)
    record = {
        "model": example.model.model_dump(mode="json"),
        "run": example.run.model_dump(mode="json", exclude={"threads"}),
        "sweep": grid.written(),
        "versions": versions(),
    }
    stacked["sweep"].attrs["provenance"] = json.dumps(record)
    return store.Result(stacked, document.attrs(example.run.seed), len(places) - len(missing))


def _here(work: Iterable[tuple[str, Experiment]]) -> Iterator[tuple[str, Groups | Exception]]:
    for key, experiment in work:
        outcome: Groups | Exception
        try:
            with quietly():
                outcome = experiment.compute()
        except Exception as error:  # one point must not end the others
            outcome = error
        yield key, outcome


def _status(point: Plain) -> str:
    def values(group: str, name: str) -> Any:
        return point.get(group, {}).get("data_vars", {}).get(name, {}).get("data", 0)

    limit = values("outcome", "limit")
    if np.any(values("simulation", "diverged")) or np.isinf(limit).any():
        return "diverged"
    return "failed" if np.isnan(limit).any() else "ok"


def _ledger(
    grid: Grid,
    dims: list[str],
    points: Mapping[Index, Plain],
    reasons: Mapping[Index, str],
    keys: Mapping[Index, str],
) -> dict[str, Any]:
    """Return the variables that say how each point ended."""
    rows = []
    for index in grid.indices():
        point = points.get(index, {})
        notes = [note for part in point.values() for note in warnings_in(part["attrs"])]
        status = "failed" if index in reasons else _status(point)
        reason = reasons.get(index, " ".join(notes) * (status != "ok"))
        rows.append((status, printable(reason), "\n".join(notes), keys.get(index, "")))
    about = {
        "status": '"ok", "diverged" or "failed"',
        "reason": "why the point is not ok",
        "warnings": "the point's warnings, one to a line",
        "key": "the name of the point's file",
    }
    columns = np.array(rows, dtype=object).T.reshape(len(about), *grid.shape)
    return {n: (dims, c, {"long_name": about[n]}) for n, c in zip(about, columns, strict=True)}
