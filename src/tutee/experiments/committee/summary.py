"""A committee machine's result, as tables."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from tutee._ensembles import moments, replica_count
from tutee._ranges import spread
from tutee._settings import Array
from tutee.committee.comparison import compare
from tutee.experiments.families import Table

_ROWS = 9


def tables(groups: Mapping[str, xr.Dataset]) -> list[Table]:
    """Return theory beside simulation at a few times, and any escape times."""
    found = compare(groups.get("theory"), groups.get("simulation"))
    shown = spread(found.sizes["alpha"], _ROWS)
    found = found.isel(alpha=shown)
    columns = {"alpha": [f"{alpha:.6g}" for alpha in found.alpha.values]}
    for heading, name, form, otherwise in (
        ("N → ∞", "limit", ".4e", "unknown"),
        ("with 1/N", "corrected", ".4e", "not trusted"),
        ("simulated", "mean", ".4e", ""),
        ("std. error", "standard_error", ".1e", "-"),
        ("z", "z", "+.1f", "-"),
    ):
        if name in found:
            values = found[name].values
            columns[heading] = [otherwise if np.isnan(x) else format(x, form) for x in values]
    title = "Generalisation error"
    if (runs := groups.get("simulation")) is not None:
        title += (
            f": N = {runs.attrs['n_inputs']}, {replica_count(runs)} replicas, "
            f"{int(runs.diverged.sum())} diverged, engine {runs.attrs['engine']}"
        )
    if (theory := groups.get("theory")) is not None and theory.attrs.get("trusted_until") == np.inf:
        title += (
            f"\nN = {theory.attrs['n_inputs']} passes the 10% rule throughout; it takes "
            f"N ≥ {np.ceil(theory.min_inputs[-1].item()):.0f}."
        )
    if theory is not None and "error_accuracy" in theory:
        bound = theory.error_accuracy.item()
        title += "\nThe theory is approximate" + (
            f", to {np.ceil(1000 * bound) / 10:g}%." if bound < 1 else "."
        )
    errors = [Table(title, tuple(columns), list(zip(*columns.values(), strict=True)))]
    return errors + ([_escape_table(groups["escape"])] if groups.get("escape") else [])


def _escape_table(escape: xr.Dataset) -> Table:
    rows = []
    for label, name in (("predicted", "escape_time"), ("simulated", "measured")):
        if name in escape:
            times = escape[name].values
            never = f"{np.isinf(times).sum()} of {len(times)}"
            quartiles = np.quantile(times, [0.25, 0.5, 0.75], method="nearest")
            rows.append((label, *(f"{x:.4g}" for x in (times.mean(), *quartiles)), never))
    header = "", "mean", "25%", "median", "75%", "not escaped"
    return Table(f"First alpha with an error below {escape.level.item():.4g}", header, rows)


def answers(groups: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Return the mean escape times of a sweep's points, in the form of the group ``outcome``."""
    escape, found = groups.get("escape", xr.Dataset()), {}
    if "mean_time" in escape:
        found["predicted"] = escape.mean_time.assign_attrs(long_name="predicted")
    if "measured" in escape:
        mean, error = xr.apply_ufunc(
            _unpadded_mean,
            escape.measured,
            input_core_dims=[["replica"]],
            output_core_dims=[[], []],
            vectorize=True,
        )
        found["simulated"] = mean.assign_attrs(long_name="simulation")
        found["standard_error"] = error.assign_attrs(long_name="std. error")
    if found:
        found["level"] = escape.level.assign_attrs(long_name="level")
    about = {"quantity": "mean escape time", "infinite": "some never escape", "scale": "linear"}
    return xr.Dataset(found, attrs=about)


def _unpadded_mean(times: Array) -> tuple[float, float]:
    """NaN is a sweep's padding; a run that never escapes is inf, and counts."""
    times = times[~np.isnan(times)]
    return (times.mean(), moments(times)["se"].item()) if len(times) else (np.nan, np.nan)
