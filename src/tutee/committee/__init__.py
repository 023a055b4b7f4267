"""Online learning in committee machines, after Barber, Saad and Sollich (1996)."""

from tutee.committee.custom_activation import Activation
from tutee.committee.model import Model
from tutee.committee.options import Ordering, RandomStart, Schedule, TeacherSwitch
from tutee.committee.passage import escape_times
from tutee.committee.plateaus import find_plateau, predict_escape
from tutee.committee.prediction import predict
from tutee.committee.simulation import simulate

__all__ = [
    "Activation",
    "Model",
    "Ordering",
    "RandomStart",
    "Schedule",
    "TeacherSwitch",
    "escape_times",
    "find_plateau",
    "predict",
    "predict_escape",
    "simulate",
]
