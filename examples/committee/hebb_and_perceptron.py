"""Three rules for a simple perceptron. The error is the chance of a wrong label."""

import numpy as np
from matplotlib import pyplot

from tutee import committee

N, alpha = 100, np.geomspace(0.1, 100, 19)

_, ax = pyplot.subplots(figsize=(5.2, 3.7), layout="constrained")
for loss, colour in (("hebb", "C0"), ("perceptron", "C1"), ("logistic", "C2")):
    model = committee.Model(Q=[[1]], R=[[0]], activation="linear", loss=loss, learning_rate=1)
    theory = committee.predict(model, alpha=alpha, n_inputs=N)
    runs = committee.simulate(model, alpha=alpha, n_inputs=N, replicas=500, seed=1)
    mean = (theory.error + theory.error_shift).where(theory.trusted)
    ax.plot(alpha, mean, color=colour, label=f"{loss}: theory at N = {N}")
    ax.fill_between(
        alpha, mean - theory.error_std, mean + theory.error_std, color=colour, alpha=0.2, lw=0
    )
    ax.plot(alpha, runs.error.mean("replica"), "o", color=colour, markersize=3)
ax.plot([], [], "o", color="grey", markersize=3, label="mean of 500 runs")
ax.set(xscale="log", yscale="log", xlabel="α = examples / N", ylabel="chance of a wrong label")
ax.legend(fontsize=8)
pyplot.savefig("hebb-and-perceptron.png", dpi=130)
