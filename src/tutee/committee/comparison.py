"""Theory beside simulation: the numbers that summaries, figures and claims all rest on."""

import xarray as xr

from tutee._ensembles import mean_and_se


def compare(theory: xr.Dataset | None, runs: xr.Dataset | None, name: str = "error") -> xr.Dataset:
    """Return whichever of these the arguments allow, for the variable `name`.

    * `limit`; `corrected` and `std`, which are NaN wherever the 1/N theory is not trusted;
    * the runs' `mean` and its `standard_error`;
    * `z`, the mean's distance from `corrected` in standard errors.
    """
    found = {}
    if theory is not None and name in theory:
        found["limit"] = theory[name]
        if "trusted" in theory:
            found["corrected"] = (theory[name] + theory[f"{name}_shift"]).where(theory.trusted)
        if f"{name}_std" in theory:
            found["std"] = theory[f"{name}_std"].where(theory.trusted)
    if runs is not None:
        mean, error = found["mean"], found["standard_error"] = mean_and_se(runs, name)
        if "corrected" in found:
            # Where all runs agree to rounding, as at a fixed start, a z-score means nothing.
            found["z"] = (mean - found["corrected"]) / error.where(error > 1e-12)
    return xr.Dataset(found)
