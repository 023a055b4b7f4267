"""Predict and simulate how size and noise shape teacher-student learning.

The model families, ``tutee.committee`` and ``tutee.plasticity``, are imported on request,
which keeps the command line quick to start.
"""

from tutee._errors import InputError, TuteeWarning
from tutee._version import __version__

__all__ = ["InputError", "TuteeWarning", "__version__"]
