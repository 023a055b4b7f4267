"""The names that ``tutee reproduce`` knows. Listing or printing them imports nothing heavy."""

from importlib import import_module
from importlib.resources import files
from typing import TYPE_CHECKING

from tutee._errors import InputError, suggest

if TYPE_CHECKING:
    from tutee.published.claims import Published

# name: (the module here that defines EXPERIMENT, beside its .toml file; what it shows)
CATALOGUE = {
    "barber-1": ("barber.figure_1", "Barber et al. 1996, Fig. 1: small finite-size corrections"),
    "barber-2": ("barber.figure_2", "Barber et al. 1996, Fig. 2: a nearly symmetric start"),
    "barber-3": ("barber.figure_3", "Barber et al. 1996, Fig. 3: fluctuations break the symmetry"),
    "barber-4": ("barber.figure_4", "Barber et al. 1996, Fig. 4: the ordering penalty"),
    "barber-adaptive": ("barber.adaptive", "Barber et al. 1996: adapting the penalty's steepness"),
    "escape-time": ("escape_time", "Beyond the paper: how long the plateau lasts, N = 1e2 to 1e9"),
    "raman-2": ("raman.figure_2", "Raman et al. 2019, Fig. 2: size and intrinsic noise, online"),
    "raman-4": ("raman.figure_4", "Raman et al. 2019, Fig. 4: task difficulty and learning rate"),
    "raman-6-linear": ("raman.figure_6_linear", "Raman et al. 2019, Fig. 6: best linear size"),
    "raman-6-sigmoid": ("raman.figure_6_sigmoid", "Raman et al. 2019, Fig. 6: best sigmoid size"),
    "raman-s1": ("raman.figure_s1", "Raman et al. 2019, Fig. S1: width in online learning"),
    "raman-s2": ("raman.figure_s2", "Raman et al. 2019, Fig. S2: overfitting and regularisers"),
    "raman-s3": ("raman.figure_s3", "Raman et al. 2019, Fig. S3: the noise of dropout"),
    "raman-scaling": ("raman.scaling", "Raman et al. 2019, eq. S.22: scaling under expansion"),
}


def _module(name: str) -> str:
    if name not in CATALOGUE:
        raise InputError(f'There is no experiment "{name}". {suggest(name, CATALOGUE)}')
    return CATALOGUE[name][0]


def published(name: str) -> "Published":
    """Return the experiment of that name."""
    return import_module(f"tutee.published.{_module(name)}").EXPERIMENT


def published_file(name: str) -> str:
    """Return its main setting, as a commented file that ``tutee run`` accepts."""
    path = files("tutee.published") / f"{_module(name).replace('.', '/')}.toml"
    return path.read_text(encoding="utf-8")
