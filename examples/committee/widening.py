"""Students of 4 to 500 erf units learn one teacher of 4.

Output weights of 4/K and a learning rate in proportion to K keep each unit's motion the same at
every width. Theory and run start from the same drawn weights.
"""

import numpy as np
from matplotlib import pyplot

from tutee import committee

N, M = 1000, 4
alpha = np.linspace(0, 40, 21)
generator = np.random.default_rng(1)

_, ax = pyplot.subplots(figsize=(5.2, 3.7), layout="constrained")
for K, colour in ((4, "C0"), (20, "C1"), (100, "C2"), (500, "C3")):
    student, teacher = generator.normal(size=(K, N)) / np.sqrt(N), np.eye(M, N)
    model = committee.Model.from_weights(
        student, teacher, student_output=np.full(K, M / K), learning_rate=0.1 * K
    )
    theory = committee.predict(model, alpha=alpha, method="fast")
    run = committee.simulate(model, alpha=alpha, n_inputs=N, seed=1)
    within = f", to {theory.error_accuracy:.0%}" if "error_accuracy" in theory else ""
    ax.plot(alpha, theory.error, color=colour, label=f"K = {K}: theory{within}")
    ax.plot(alpha, run.error[0], ".", color=colour, markersize=4)
ax.plot([], [], ".", color="grey", label=f"one run, N = {N}")
ax.set(yscale="log", xlabel="α = examples / N", ylabel="generalisation error")
ax.legend(fontsize=8)
pyplot.savefig("widening.png", dpi=130)
