"""Is there a best width under synaptic noise? Theory beside simulation.

A teacher with three units is learnt by students with one to six. Run it from the repository's
root: it writes results/best-width/figure.png, and resumes if it is interrupted.
"""

from pathlib import Path

import numpy as np
import xarray as xr

import tutee
from tutee import committee
from tutee.plots import sweeps

OUT = Path("results/best-width")
WIDTHS, NOISES = [1, 2, 3, 4, 5, 6], [0.02, 0.05, 0.1, 0.15, 0.2]
RUN = {"alpha": [0, 600], "n_inputs": 200, "replicas": 32, "seed": 1, "theory": "limit"}

outcomes = []
for K in WIDTHS:
    # Each student starts a little towards its own teacher, so that the limit leaves the plateau.
    Q, R = np.diag(np.linspace(0.2, 0.5, K)), 0.1 * np.eye(K, 3)
    model = committee.Model(Q=Q, R=R, learning_rate=0.5)
    tree = tutee.sweep(model, {"synaptic_noise": NOISES}, out=OUT / str(K), **RUN)
    outcomes.append(tree["outcome"].to_dataset())
outcome = xr.concat(outcomes, xr.DataArray(WIDTHS, dims="students", name="students"))

sweeps.figure(outcome).savefig(OUT / "figure.png", dpi=130)
print("The best width:")
print(outcome[["limit", "simulated"]].idxmin("students").to_pandas().astype(int))
print(f"Largest relative gap: {abs(outcome.simulated / outcome.limit - 1).max():.1%}")
