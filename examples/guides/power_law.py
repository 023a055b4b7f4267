"""Inputs whose j-th variance is in proportion to j^−(1 + β): the error falls as α^−β/(1 + β)."""

import numpy as np
from matplotlib import pyplot

from tutee import committee

N, rate, alpha = 1000, 0.1, np.geomspace(0.01, 100, 21)

_, ax = pyplot.subplots(figsize=(5.2, 3.7), layout="constrained")
for beta, colour in ((0.5, "C0"), (1, "C1"), (2, "C2")):
    variances = np.arange(1, N + 1) ** -(1.0 + beta)
    spectrum = committee.Spectrum(variances / variances.mean())
    teacher = np.full((1, N), N**-0.5)  # alike in every direction
    model = committee.Model.from_weights(
        0 * teacher, teacher, learning_rate=rate, input_covariance=spectrum
    )
    error = committee.predict(model, alpha=alpha).error
    slope = np.polyfit(np.log(alpha[-6:]), np.log(error[-6:]), 1)[0]
    label = f"β = {beta}: slope {slope:.2f}, against {-beta / (1 + beta):.2f}"
    ax.loglog(alpha, error, color=colour, label=label)
    runs = committee.simulate(model, alpha=alpha, n_inputs=N, replicas=16, seed=1)
    ax.plot(alpha, runs.error.mean("replica"), "o", color=colour, markersize=3)
ax.plot([], [], "o", color="grey", markersize=3, label="mean of 16 runs")
ax.set(xlabel="α = examples / N", ylabel="generalisation error")
ax.legend(fontsize=8)
pyplot.savefig("power-law.png", dpi=130)
