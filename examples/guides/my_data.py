"""Theory and runs on handwritten digits. It needs scikit-learn, for the data.

The data are "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from
the UCI Machine Learning Repository.
"""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits

from tutee import committee
from tutee.plots import committee as plots

rows = load_digits().data
rows = rows - rows.mean(axis=0)
rows /= np.sqrt(np.mean(rows**2))
N, alpha = rows.shape[1], np.geomspace(0.25, 100, 25)

generator = np.random.default_rng(1)
students, teachers = generator.normal(size=(2, 2, N)) / np.sqrt(N)
white = committee.Model.from_weights(students / 2, teachers, learning_rate=0.5)
model = committee.Model.from_weights(students / 2, teachers, learning_rate=0.5, inputs=rows)

theory = committee.predict(model, alpha=alpha)
runs = committee.simulate(model, alpha=alpha, n_inputs=N, replicas=200, seed=1)

_, ax = pyplot.subplots(figsize=(6.2, 4.2), layout="constrained")
plots.error(theory, runs, ax=ax)
ax.plot(alpha, committee.predict(white, alpha=alpha).error, ":", label="theory for white inputs")
ax.set_xscale("log")
ax.set_ylim(top=0.5)
ax.legend(fontsize=8, loc="lower left", frameon=False)
pyplot.savefig("my-data.png", dpi=130)
