"""The information exponent: how long one Hermite unit on the sphere takes to find its teacher.

For g = he_k, the overlap R grows as R^(k−1). A start at R = 3/√N needs a learning rate in
proportion to R^(k−2), or the η² term holds the student back. The time α then grows as ln N for
k = 2, and as N^(k−2) beyond.
"""

import numpy as np
from matplotlib import pyplot

from tutee import committee

SIZES = np.array([32, 45, 64, 90, 128])
RATES = {2: 0.01, 3: 0.004, 4: 0.0008}  # over R^(k−2): a quarter or less of what is stable
SPANS = {2: 2.0, 3: 0.7, 4: 0.3}  # of the runs, in units of 1/(η R^(k−2))
LEVEL = 0.5  # half the error of a student that knows nothing

_, ax = pyplot.subplots(figsize=(5.2, 3.7), layout="constrained")
for (k, rate), colour in zip(RATES.items(), ("C0", "C1", "C2"), strict=True):
    predicted, measured = [], []
    for N in SIZES:
        R = 3 / np.sqrt(N)
        eta = rate * R ** (k - 2)
        model = committee.Model(
            Q=[[1]], R=[[R]], activation=f"he{k}", spherical=True, learning_rate=eta
        )
        alpha = np.linspace(0, SPANS[k] / (eta * R ** (k - 2)), 400)
        predicted.append(committee.escape_times(committee.predict(model, alpha=alpha), level=LEVEL))
        runs = committee.simulate(model, alpha=alpha, n_inputs=N, replicas=16, seed=1)
        measured.append(committee.escape_times(runs, level=LEVEL))
    ax.plot(SIZES, predicted, color=colour, label=f"he{k}: theory, N → ∞")
    ax.plot(SIZES, measured, ".", color=colour, alpha=0.4)
ax.plot([], [], ".", color="grey", label="single runs")
ax.set(xscale="log", yscale="log", xlabel="input dimension N", ylabel="α at which the error halves")
ax.set_xticks(SIZES, SIZES)
ax.set_xticks([], minor=True)
ax.legend(fontsize=8)
pyplot.savefig("information-exponent.png", dpi=130)
