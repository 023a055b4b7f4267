"""Five tasks in turn, each with its own head: how much of the first is forgotten?

Each teacher has the overlap `similarity` with the one before it.
"""

import numpy as np
from matplotlib import pyplot

from tutee import committee

N, EACH = 200, 60  # the input dimension, and the time for one task
SIMILARITIES = np.linspace(0.1, 1, 10)
alpha = np.linspace(0, 5 * EACH, 61)


def sequence(similarity):
    switches = [
        committee.TeacherSwitch(alpha=n * EACH, overlaps=[[similarity]], student_output=[0.1, 0.3])
        for n in range(1, 5)
    ]
    return committee.Model(
        Q=[[0.3, 0], [0, 0.3]],
        R=[[0.1], [0]],
        student_output=[0.5, 0.2],
        learning_rate=1,
        output_learning_rate=0.5,
        switch=switches,
    )


theories = [committee.predict(sequence(s), alpha=alpha).task_error for s in SIMILARITIES]
means = [
    committee.simulate(sequence(s), alpha=alpha, n_inputs=N, replicas=32, seed=1).task_error.mean(
        "replica"
    )
    for s in SIMILARITIES
]

_, (left, right) = pyplot.subplots(1, 2, figsize=(10.4, 3.7), layout="constrained")
shown = 6
for number, task in enumerate(theories[shown].task.values):
    left.plot(alpha, theories[shown].sel(task=task), color=f"C{number}", label=f"{task} task")
    left.plot(alpha, means[shown].sel(task=task), ".", color=f"C{number}", markersize=3)
left.set(xlabel="α = examples / N", ylabel="error", title=f"similarity {SIMILARITIES[shown]:.1f}")
left.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
for tasks, colour in ((2, "C0"), (5, "C1")):
    when = {"task": "first", "alpha": tasks * EACH}
    right.plot(
        SIMILARITIES,
        [x.sel(when) for x in theories],
        color=colour,
        label=f"after {tasks} tasks: theory",
    )
    right.plot(SIMILARITIES, [x.sel(when) for x in means], "o", color=colour, markersize=4)
right.plot([], [], "o", color="grey", markersize=4, label=f"mean of 32 runs, N = {N}")
right.set(xlabel="similarity of successive teachers", ylabel="error in the first task")
right.legend(fontsize=8)
pyplot.savefig("forgetting.png", dpi=130)
