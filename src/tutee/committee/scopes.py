"""The options that every committee solver gets from the parts, and what messages call the others.

Each theory and engine adds what it handles beyond these. An argument of `Model` that no list names
is refused.
"""

from tutee._scope import Scope

ONLINE = Scope(
    *("Q", "R", "T", "start", "student_weights", "teacher_weights"),
    *("activation", "activation.derivative", "teacher_activation", "teacher_activation.derivative"),
    *("student_output", "teacher_output", "output_learning_rate"),
    *("student_bias", "teacher_bias", "bias_learning_rate"),
    *(
        "learning_rate",
        "learning_rate.interpolation",
        "loss",
        "loss.error",
        "ordering",
        "spherical",
    ),
    *("label_noise", "weight_decay", "synaptic_noise"),
    *("switch", "switch.T", "switch.R", "switch.teacher_output", "switch.teacher_bias"),
    "switch.student_output",
)
"""Learning from one fresh Gaussian example at a time, with a penalty that does not adapt."""

COVARIANCE = ("input_covariance", "input_covariance.fractions")

PHRASES = {
    "batch_size": "mini-batches",
    "inputs": "your own inputs",
    "training_examples": "a finite training set",
}
