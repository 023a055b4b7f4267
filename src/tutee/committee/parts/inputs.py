"""Where examples come from, and on which inputs a student is scored."""

from dataclasses import dataclass

import numpy as np

from tutee._errors import InputError
from tutee._kernels.random import Streams, normals
from tutee._settings import Array


class Inputs:
    """Fresh white Gaussian inputs. The error then follows from the overlaps alone."""

    training_size = 0
    """The rows of a fixed training set, or 0 without one."""
    test_rows: Array | None = None
    """The inputs on which `error` is measured, if it does not follow from the overlaps."""
    tests_on_training_set = False
    given_weights: Array | None = None
    """Any students' and then the teachers' weights, where those say more than their overlaps."""

    def check_dimension(self, n_inputs: int) -> None:
        """Refuse an input dimension that these inputs do not have."""

    def training_sets(self, streams: Streams, n_inputs: int) -> Array:
        """Return the training set of each stream's replica, or one for all: [set, row, input]."""
        return np.empty((1, 0, n_inputs))

    def rows_held(self) -> tuple[int, int]:
        """Return how many inputs are in memory for each replica, and how many for all together."""
        return 0, 0

    def oriented(self, weights: Array, streams: Streams, n_inputs: int) -> Array:
        """Place weights that only have the right overlaps. White inputs have no directions."""
        return weights

    def caveats(self) -> list[str]:
        """Return the warning that every theory owes to these inputs."""
        if not self.training_size:
            return []
        return ["The theory is that of fresh Gaussian inputs, not of this training set."]


@dataclass
class GaussianSet(Inputs):
    """Each replica draws a training set once. It is still scored on fresh inputs."""

    training_size: int

    def training_sets(self, streams: Streams, n_inputs: int) -> Array:
        return normals(streams, self.training_size, n_inputs)

    def rows_held(self) -> tuple[int, int]:
        return self.training_size, 0


class OwnInputs(Inputs):
    """The user's rows. The first ones train and the others, or else all, give the error."""

    def __init__(self, rows: Array, training_size: int | None, weights: Array | None) -> None:
        self._rows, self.given_weights = rows, weights
        self.training_size = training_size or len(rows)
        self.tests_on_training_set = self.training_size == len(rows)
        self.test_rows = rows if self.tests_on_training_set else rows[self.training_size :]

    def check_dimension(self, n_inputs: int) -> None:
        if n_inputs != self._rows.shape[1]:
            raise InputError(f"n_inputs must be {self._rows.shape[1]}, the columns of inputs.")

    def training_sets(self, streams: Streams, n_inputs: int) -> Array:
        return self._rows[None, : self.training_size]

    def rows_held(self) -> tuple[int, int]:
        return 0, len(self._rows)

    def oriented(self, weights: Array, streams: Streams, n_inputs: int) -> Array:
        """Real data have directions, so each replica's weights get a random orientation."""
        frame, triangle = np.linalg.qr(normals(streams, n_inputs, weights.shape[1]))
        return weights @ (frame * np.sign(triangle.diagonal(axis1=1, axis2=2))[:, None]).mT
