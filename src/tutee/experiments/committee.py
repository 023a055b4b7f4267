"""Committee machines in experiment files."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any, Literal

import numpy as np
import xarray as xr
from pydantic import StrictBool

from tutee import committee
from tutee._errors import InputError
from tutee._results import warn
from tutee._settings import Count, Settings, Whole
from tutee.committee.comparison import compare
from tutee.committee.prediction import check_prediction
from tutee.committee.request import Engine, PredictRequest, SimulateRequest, Threads, Times
from tutee.committee.simulation import check_simulation
from tutee.experiments.families import Family, Groups, Table
from tutee.plots.committee import figure

_SUMMARY_ROWS = 9


class Run(Settings):
    """The table ``[run]``. Without `n_inputs` there is only the limit N → ∞."""

    alpha: Times
    n_inputs: Count | None = None
    replicas: Whole | None = None
    seed: Whole | None = None
    engine: Engine = "auto"
    threads: Threads | None = None
    theory: Literal["finite", "limit", "none"] | None = None
    small_rate: StrictBool = False
    escape: StrictBool = False

    def arguments(self) -> dict[str, dict[str, Any]]:
        """Return the keyword arguments of the verb behind each group that is wanted."""
        sized = self.n_inputs is not None
        theory = self.theory or ("finite" if sized else "limit")
        replicas = int(sized) if self.replicas is None else self.replicas
        if not sized and (replicas or theory == "finite"):
            raise InputError(
                'n_inputs is missing. Add it, or set theory = "limit" and replicas = 0.'
            )
        if theory == "none" and not replicas:
            raise InputError('theory = "none" and replicas = 0 leave nothing to do. Change one.')
        size = self.n_inputs if theory == "finite" else None
        wanted: dict[str, dict[str, Any]] = {}
        if theory != "none":
            wanted["theory"] = {"n_inputs": size, "small_rate": self.small_rate}
        if replicas:
            keys = ("n_inputs", "seed", "engine", "threads")
            wanted["simulation"] = {"replicas": replicas} | {
                key: getattr(self, key) for key in keys
            }
        return {group: {"alpha": self.alpha, **given} for group, given in wanted.items()}


def _check(model: committee.Model, run: Run) -> None:
    arguments = run.arguments()
    if run.escape and run.n_inputs is None:
        raise InputError("escape needs n_inputs: the escape time grows with ln N. Add it.")
    if "simulation" in arguments:
        # Storing the result makes one more copy of it.
        check_simulation(model, SimulateRequest(**arguments["simulation"]), copies=2)
    if "theory" in arguments:
        check_prediction(model, PredictRequest(**arguments["theory"]), copies=2)


def _compute(model: committee.Model, run: Run) -> Groups:
    verbs: dict[str, Any] = {"theory": committee.predict, "simulation": committee.simulate}
    groups = {group: verbs[group](model, **given) for group, given in run.arguments().items()}
    if run.small_rate and len(groups) == 2:
        warn(
            groups["theory"],
            "small_rate omits terms of order η that no N shrinks, so the simulation is not "
            "expected to match. Remove small_rate to compare them.",
        )
    if run.escape:
        groups["escape"] = _escape(model, run, groups.get("simulation"))
    return groups


def _escape(model: committee.Model, run: Run, runs: xr.Dataset | None) -> xr.Dataset:
    """Return the predicted and measured escape times; what cannot be had becomes a warning."""
    assert run.n_inputs is not None
    found = xr.Dataset()
    try:
        found["level"] = committee.find_plateau(model).error / 2
        if runs is not None:
            found["measured"] = committee.escape_times(runs, level=found.level.item())
        if run.theory != "none":
            found = committee.predict_escape(model, n_inputs=run.n_inputs).merge(
                found.drop_vars("level")
            )
    except InputError as reason:
        warn(found, str(reason))
    return found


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


def _summarise(groups: Mapping[str, xr.Dataset]) -> list[Table]:
    found = compare(groups.get("theory"), groups.get("simulation"))
    shown = np.unique(np.linspace(0, found.sizes["alpha"] - 1, _SUMMARY_ROWS).round().astype(int))
    found = found.isel(alpha=shown)
    columns = {"alpha": [f"{alpha:.6g}" for alpha in found.alpha.values]}
    for heading, name, style, otherwise in (
        ("N → ∞", "limit", ".4e", "unknown"),
        ("with 1/N", "corrected", ".4e", "not trusted"),
        ("simulated", "mean", ".4e", ""),
        ("std. error", "standard_error", ".1e", "-"),
        ("z", "z", "+.1f", "-"),
    ):
        if name in found:
            values = found[name].values
            columns[heading] = [otherwise if np.isnan(x) else format(x, style) for x in values]
    title = "Generalisation error"
    if (runs := groups.get("simulation")) is not None:
        title += (
            f": N = {runs.attrs['n_inputs']}, {runs.sizes['replica']} replicas, "
            f"{int(runs.diverged.sum())} diverged, engine {runs.attrs['engine']}"
        )
    tables = [Table(title, tuple(columns), list(zip(*columns.values(), strict=True)))]
    return tables + ([_escape_table(groups["escape"])] if groups.get("escape") else [])


FAMILY = Family(
    model=committee.Model,
    run=Run,
    data_keys=("inputs", "student_weights", "teacher_weights"),
    template=(files(__package__) / "committee.toml").read_text(encoding="utf-8"),
    check=_check,
    compute=_compute,
    summarise=_summarise,
    draw=lambda groups: figure(groups.get("theory"), groups.get("simulation")),
)
