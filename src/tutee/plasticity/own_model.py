"""`OwnModel`: the model, with a user's JAX function for a network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, PlainSerializer, PlainValidator, model_validator

from tutee._errors import InputError
from tutee._settings import Array, Count, Whole
from tutee.plasticity.autodiff import require_jax
from tutee.plasticity.checks import check_model, check_outputs
from tutee.plasticity.engines import diverged
from tutee.plasticity.landscape import around
from tutee.plasticity.model import Model
from tutee.plasticity.networks import Examples, fingerprint

AS_GIVEN = (0,)
"""The size of the network that is not expanded."""

_BUILT_IN_ONLY = (
    *("start", "base", "lift_error", "hidden_dropout"),
    *("conventions", "norm", "first_bias", "linear_weights"),
)
_PROBES = 100


@dataclass(frozen=True, eq=False)
class _Source:
    """Parameters, or a function that draws them."""

    value: Any


def _name(function: Any) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


def _describe(source: _Source | None) -> Any:
    import jax

    if source is None:
        return None
    leaves = jax.tree.leaves(source.value)
    return [_name(x) if callable(x) else fingerprint(np.asarray(x, float)) for x in leaves]


def _students(value: Any) -> Any:
    if not isinstance(value, list | tuple | range | np.ndarray) or not len(value):
        raise ValueError("must list the sizes that expansion takes, such as [8, 32].")
    return [np.atleast_1d(size).tolist() for size in value]


def _size(sizes: tuple[int, ...]) -> Any:
    return sizes[0] if len(sizes) == 1 else sizes


_Function = Annotated[Callable[..., Any], PlainSerializer(_name, when_used="json")]
_Parameters = Annotated[
    Any,
    PlainValidator(lambda value: value if isinstance(value, _Source) else _Source(value)),
    PlainSerializer(_describe, when_used="json"),
]


class OwnModel(Model):
    """A `Model` whose network is your own JAX function. See docs/own-networks.md.

    It also takes the arguments of `Model` for the rule, the data, the mode, decay and
    `input_dropout`. Your functions must be pure; they receive float64 arrays.

    Args:
        function: ``function(parameters, input)`` returns the outputs for one example.
        parameters: any pytree of arrays, all of which are trained; or ``parameters(key)``, which
            draws one for each replica.
        expansion: ``expansion(parameters, size, key)`` returns more parameters with the same
            error. That is checked here, and again for every replica.
        students: the sizes to expand to, each a whole number or a tuple of them. The size 0,
            which is the default, is the network as given.
        teacher: like `parameters`, for the network that labels `n_inputs` Gaussian inputs.
        pretraining: cycles on an unrelated teacher before the expansion; none by default.

    Examples:
        >>> model = OwnModel(
        ...     function=lambda p, u: p["w"] @ u, parameters={"w": np.zeros(2)},
        ...     inputs=[[1, 0], [0, 1]], targets=[[1], [2]], rule={"gamma1": 0.1},
        ... )
        >>> model.synapses
        (2,)
    """

    function: _Function
    parameters: _Parameters
    expansion: _Function | None = None
    n_inputs: Count | None = None

    network: Literal["own"] = "own"  # type: ignore[assignment]
    students: Annotated[tuple[tuple[Whole, ...], ...], BeforeValidator(_students)] = (AS_GIVEN,)
    teacher: _Parameters = None
    pretraining: Whole = 0

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        """Functions cannot be compared, so a model equals only itself."""
        return self is other

    @model_validator(mode="after")
    def _settle(self) -> Self:
        require_jax("OwnModel")
        for key in _BUILT_IN_ONLY:
            if getattr(self, key) != Model.model_fields[key].default:
                raise InputError(f"{key} is only for the built-in networks. Remove it.")
        if self.teacher is not None and self.teacher.value is None:
            self._fill("teacher", None)
        if (self.teacher is None) != (self.n_inputs is None):
            raise InputError("teacher and n_inputs go together. Give both, or inputs and targets.")
        if len(set(self.students)) < len(self.students):
            raise InputError(
                "students has the same size twice, which would be one run. Remove one."
            )
        if self.expansion is None and self.students != (AS_GIVEN,):
            raise InputError("students needs an expansion that grows the network. Add one.")
        if self.expansion is not None and "students" not in self.model_fields_set:
            raise InputError("expansion has no effect without students. Add the sizes to grow to.")
        for key, value in self._defaults().items():
            if getattr(self, key) is None:
                self._fill(key, value)
        self._fill("base", AS_GIVEN)
        check_model(self, layered=False)
        if self.pretraining and self._network(self.teacher or AS_GIVEN).drawn_by is None:
            key = "teacher" if self.teacher else "parameters"
            raise InputError(
                f"pretraining needs an unrelated teacher. Give {key} as a function of a random "
                "key, or remove pretraining."
            )
        self._try_out()
        return self

    @cached_property
    def _networks(self) -> dict[Any, Any]:
        return {}

    def _network(self, sizes: Any) -> Any:
        """Return the network of a size, or the teacher's."""
        from tutee.plasticity.autodiff.own_network import own_network

        if sizes not in self._networks:
            if sizes is self.teacher:
                source, name = sizes.value, "teacher"
            elif sizes == AS_GIVEN:
                source, name = self.parameters.value, "parameters"
            else:
                generator = np.random.default_rng(0)
                source = self._grow(self._network(AS_GIVEN).draw(generator), sizes, generator)
                name = f"expansion(parameters, {_size(sizes)}, key)"
            inputs, factor = self.n_inputs or super()._ends[0], self._error_factor
            self._networks[sizes] = own_network(self.function, source, name, inputs, factor)
        return self._networks[sizes]

    @property
    def _ends(self) -> tuple[int, int]:
        return self._network(self.teacher).sizes if self.teacher else super()._ends

    def _try_out(self) -> None:
        """Refuse now, on a few examples, what would otherwise fail during a run."""
        generator, base = np.random.default_rng(0), self._network(AS_GIVEN)
        if self.teacher is None:
            examples = Examples(self.inputs[:_PROBES], self.targets[:_PROBES])  # type: ignore[index]
        else:
            teacher = self._network(self.teacher)
            inputs = generator.standard_normal((_PROBES, self._ends[0]))
            examples = Examples(inputs, teacher.outputs(teacher.draw(generator), inputs))
        weights = base.draw(generator)
        for sizes in (AS_GIVEN, *self.students):
            network = self._network(sizes)
            check_outputs(f"function({network.name}, input)", network.sizes[1], self._ends[1])
        if not np.isfinite(around(base, weights, examples).error):
            raise InputError("function gives outputs that are not finite. Mend it, or the start.")
        for sizes in self.students:
            self._expanded(weights, sizes, examples, generator)

    def _grow(self, weights: Array, sizes: tuple[int, ...], generator: np.random.Generator) -> Any:
        from tutee.plasticity.autodiff.own_network import expanded

        assert self.expansion is not None
        return expanded(self.expansion, self._network(AS_GIVEN), weights, _size(sizes), generator)

    def _expanded(
        self,
        weights: Array,
        sizes: tuple[int, ...],
        examples: Examples,
        generator: np.random.Generator,
    ) -> Array:
        """Return the weights of a student that has the same error as these."""
        from tutee.plasticity.autodiff.own_network import require_same_error

        if sizes == AS_GIVEN:
            return weights
        small, large = around(self._network(AS_GIVEN), weights, examples), self._network(sizes)
        if diverged(weights) or not np.isfinite(small.error):
            return np.full(large.synapses, np.nan)
        parameters = self._grow(weights, sizes, generator)
        try:
            grown = large.flatten(parameters)
        except ValueError as error:
            raise InputError(f"Every result of {large.name} {error}") from None
        require_same_error(small, around(large, grown, examples), _size(sizes))
        return grown
