"""Inputs whose j-th variance is in proportion to j^−(1 + β): the error falls as t^−β/(1 + β)."""

import numpy as np
from matplotlib import pyplot

from tutee import committee

examples = np.geomspace(10, 1e5, 21)


def model(beta, N):
    variances = np.arange(1, N + 1) ** -(1.0 + beta)
    spectrum = committee.Spectrum(variances / variances.mean())
    return committee.Model(Q=[[0]], R=[[0]], learning_rate=0.1, input_covariance=spectrum)


_, ax = pyplot.subplots(figsize=(5.6, 3.9), layout="constrained")
for beta, colour in ((0.5, "C0"), (1, "C1"), (2, "C2")):
    wide, narrow = (
        committee.predict(model(beta, N), alpha=examples / N).error for N in (10**6, 1000)
    )
    exponent = -np.polyfit(np.log(examples[-11:]), np.log(wide[-11:]), 1)[0]
    label = f"β = {beta}: exponent {exponent:.2f}, against {beta / (1 + beta):.2f}"
    ax.loglog(examples, wide, color=colour, label=label)
    ax.plot(examples, narrow, ":", color=colour)

    teacher = np.full((1, 1000), 1000**-0.5)  # alike in every direction, as the theory takes it
    small = committee.Model.from_weights(
        0 * teacher, teacher, learning_rate=0.1, input_covariance=model(beta, 1000).input_covariance
    )
    runs = committee.simulate(small, alpha=examples / 1000, n_inputs=1000, replicas=16, seed=1)
    ax.plot(examples, runs.error.mean("replica"), "o", color=colour, markersize=3)
ax.plot([], [], color="grey", label="theory, N = 10⁶")
ax.plot([], [], ":o", color="grey", markersize=3, label="theory and mean of 16 runs, N = 1000")
ax.set(xlabel="examples", ylabel="generalisation error")
ax.legend(fontsize=8)
pyplot.savefig("power-law.png", dpi=130)
