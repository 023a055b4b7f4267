"""A result of noisy plasticity, as tables."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from tutee._ensembles import has, mean_and_se, replica_count
from tutee.experiments.families import Table
from tutee.plasticity.results import FINAL_CYCLES, OPTIMA


def _halved(curves: xr.DataArray, start: xr.DataArray) -> list[str]:
    """Return the first recorded cycle at which each error is half its start or less."""
    below = (curves <= start / 2) & np.isfinite(curves)
    firsts = zip(below.idxmax("cycle").values, below.any("cycle").values, strict=True)
    return [f"{cycle:.0f}" if reached else "-" for cycle, reached in firsts]


def _plus_minus(runs: xr.Dataset, name: str) -> list[str]:
    means, errors = mean_and_se(runs, name)
    pairs = zip(means.values, (errors / means).values, strict=True)
    return [f"{x:.4g} ±{share:.1%}" if np.isfinite(share) else f"{x:.4g}" for x, share in pairs]


def _mean(runs: xr.Dataset, name: str) -> xr.DataArray:
    mean, _ = mean_and_se(runs, name)
    return mean


def _title(runs: xr.Dataset) -> str:
    """Return what the table of a simulation shows, and how its runs ended."""
    last, constant = runs.attrs["cycles"], _mean(runs, "constant_error")
    title = (
        f"Error F, the cycle by which it has halved, and its mean ± s.e. over cycles "
        f"{max(0, last + 1 - FINAL_CYCLES)} to {last}.\n{replica_count(runs)} replicas; "
        f"{int(runs.diverged.sum())} runs diverged"
    )
    if "stopped" in runs:
        title += f", {int(runs.stopped.sum())} stopped early"
    title += f". The best constant output has F = {constant.item():.4g}."
    if not (_mean(runs, "final_error") < constant).any():
        title += " No student ends below that."
    if has(runs, "test_error"):
        fitted, test = runs.attrs["examples"], runs.attrs["test_examples"]
        title += f"\nErrors are sums, over {fitted} training and {test} test examples."
    return title


def _errors_table(curve: xr.Dataset | None, runs: xr.Dataset | None) -> Table:
    """Set the measured and the predicted speed, and final error, side by side."""
    measured: dict[str, list[str]] = {}
    predicted: dict[str, list[str]] = {}
    title = "The cycle by which the error F is predicted to halve, and its steady value"
    if runs is not None:
        title = _title(runs)
        measured["halved by"] = _halved(_mean(runs, "error"), _mean(runs, "initial_error"))
        measured["final error"] = _plus_minus(runs, "final_error")
    if curve is not None:
        steady = [f"{value:.4g}" for value in curve.steady_error.values]
        predicted = {
            "by theory": _halved(curve.error, curve.initial_error),
            "steady, by theory": steady,
        }
        predicted = {
            heading: np.where(curve.trusted, cells, "not trusted").tolist()
            for heading, cells in predicted.items()
        }
    given = runs if runs is not None else curve
    assert given is not None
    columns = {"student": given.layers.values.tolist(), "N": list(map(str, given.synapses.values))}
    for heading in ("halved by", "by theory", "final error", "steady, by theory"):
        if heading in measured | predicted:
            columns[heading] = (measured | predicted)[heading]
    if has(given, "test_error"):
        columns["final test error"] = _plus_minus(given, "final_test_error")
    return Table(title, tuple(columns), list(zip(*columns.values(), strict=True)))


def tables(groups: Mapping[str, xr.Dataset]) -> list[Table]:
    """Return each student's speed and final error, and the best size."""
    theory, runs = groups.get("theory"), groups.get("simulation")
    curve = theory if theory is not None and "error" in theory else None
    best: list[tuple[str, ...]] = [] if runs is None else [("measured", runs.attrs["optimum"])]
    for name, source in OPTIMA.items():
        if theory is not None and name in theory:
            size = theory[name].item()
            best.append(
                (source, "larger is always better" if np.isinf(size) else f"N = {size:.0f}")
            )
    errors = [] if curve is None and runs is None else [_errors_table(curve, runs)]
    return [*errors, Table("Best size", ("source", "answer"), best)]


def answers(groups: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Return the best sizes of a sweep's points, in the form of the group ``outcome``."""
    theory, runs = (groups.get(name, xr.Dataset()) for name in ("theory", "simulation"))
    found = {
        name: theory[name].assign_attrs(long_name=source)
        for name, source in OPTIMA.items()
        if name in theory
    }
    if "measured_optimal_synapses" in runs:
        found["simulated"] = runs.measured_optimal_synapses.assign_attrs(long_name="measured")
    if "measured_interval" in runs:
        found["low"] = runs.measured_interval.isel(end=0).assign_attrs(long_name="95% from")
        found["high"] = runs.measured_interval.isel(end=1).assign_attrs(long_name="to")
    return xr.Dataset(found, attrs={"quantity": "best size N", "infinite": "larger is better"})
