"""Theory beside simulation: the numbers that summaries, figures and claims all rest on."""

import numpy as np
import xarray as xr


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
        count, values = runs.sizes["replica"], runs[name]
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = found["mean"] = values.mean("replica", skipna=False)
            variance = ((values - mean) ** 2).sum("replica", skipna=False) / np.float64(count - 1)
            error = found["standard_error"] = (variance / count) ** 0.5
        if "corrected" in found:
            # Where all runs agree to rounding, as at a fixed start, a z-score means nothing.
            found["z"] = (mean - found["corrected"]) / error.where(error > 1e-12)
    return xr.Dataset(found)
