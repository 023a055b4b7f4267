"""The names that ``tutee reproduce`` knows. Listing them imports nothing heavy."""

from importlib import import_module
from typing import TYPE_CHECKING

from tutee._errors import InputError, suggest

if TYPE_CHECKING:
    from tutee.published.claims import Published

# name: (the module here that defines EXPERIMENT, what it shows)
CATALOGUE = {
    "barber-1": ("barber.figure_1", "Barber et al. 1996, Fig. 1: small finite-size corrections"),
    "barber-2": ("barber.figure_2", "Barber et al. 1996, Fig. 2: a nearly symmetric start"),
    "barber-3": ("barber.figure_3", "Barber et al. 1996, Fig. 3: fluctuations break the symmetry"),
    "barber-4": ("barber.figure_4", "Barber et al. 1996, Fig. 4: the ordering penalty"),
    "barber-adaptive": ("barber.adaptive", "Barber et al. 1996: adapting the penalty's steepness"),
}


def published(name: str) -> "Published":
    """Return the experiment of that name."""
    if name not in CATALOGUE:
        raise InputError(f'There is no experiment "{name}". {suggest(name, CATALOGUE)}')
    return import_module(f"tutee.published.{CATALOGUE[name][0]}").EXPERIMENT
