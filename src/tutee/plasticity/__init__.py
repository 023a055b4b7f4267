"""Network size under noisy plasticity, after Raman, Perez Rotondo and O'Leary (2019)."""

from tutee.plasticity.diagnosis import Diagnosis, diagnose
from tutee.plasticity.expansion import draw_task, expand
from tutee.plasticity.model import Model
from tutee.plasticity.optimum import Optimum, measure_optimum
from tutee.plasticity.own_model import OwnModel
from tutee.plasticity.prediction import predict
from tutee.plasticity.rules import SGD, Rule
from tutee.plasticity.scaling.expansion import expansion_scaling
from tutee.plasticity.scaling.noise import noise_scaling
from tutee.plasticity.simulation import simulate
from tutee.plasticity.starts import final_weights

__all__ = [
    "SGD",
    "Diagnosis",
    "Model",
    "Optimum",
    "OwnModel",
    "Rule",
    "diagnose",
    "draw_task",
    "expand",
    "expansion_scaling",
    "final_weights",
    "measure_optimum",
    "noise_scaling",
    "predict",
    "simulate",
]
