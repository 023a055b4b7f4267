"""A user's JAX function and its parameters, behind the interface of `Network`.

The flat vector holds the leaves of the pytree in JAX's order, each row by row.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from tutee._errors import InputError
from tutee._settings import Array
from tutee.plasticity.autodiff.derivatives import AutomaticLandscape, Derivatives
from tutee.plasticity.landscape import Landscape, around
from tutee.plasticity.networks import Examples, Network, join

_PRESERVED = 1e-6  # of F: a function may round to float32 inside


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnNetwork(Network):
    """`sizes` are the numbers of inputs and outputs; `shapes` are those of the leaves."""

    function: Callable[[Any, Any], Any]
    template: Any
    """Parameters of this network's structure, as float64 arrays."""
    name: str
    """The argument that they came from."""
    drawn_by: Callable[[Any], Any] | None = None

    @cached_property
    def shapes(self) -> list[Any]:
        return [leaf.shape for leaf in jax.tree.leaves(self.template)]

    @cached_property
    def derivatives(self) -> Derivatives:
        return Derivatives(self)

    def arrange(self, flat: Array) -> Any:
        return jax.tree.unflatten(jax.tree.structure(self.template), self.split(flat))

    def flatten(self, value: Any) -> Array:
        structure: object = jax.tree.structure(value)
        if structure == jax.tree.structure(self.template):
            leaves = jax.tree.leaves(_arrays(value))
            if [leaf.shape for leaf in leaves] == self.shapes:
                return join(leaves)
        if getattr(value, "shape", None) != (self.synapses,):
            wanted = jax.tree.map(np.shape, self.template)
            raise ValueError(f"must have the shapes {wanted}, or be flat with N = {self.synapses}.")
        return _arrays(value)

    def draw(self, generator: np.random.Generator, *, gaussian: bool = False) -> Array:
        if self.drawn_by is None:
            return self.flatten(self.template)
        with _calling(f"{self.name}(key)"):
            return self.flatten(self.drawn_by(_key(generator)))

    def outputs(self, weights: Array, inputs: Array, masks: list[Array] | None = None) -> Array:
        if isinstance(weights, np.ndarray):
            return self.derivatives.outputs(weights, inputs, masks)
        fed, parameters = inputs if masks is None else inputs * masks[0], self.arrange(weights)
        return jax.vmap(lambda u: self.function(parameters, u))(fed)


@around.register
def _around(
    network: OwnNetwork, weights: Array, examples: Examples, masks: list[Array] | None = None
) -> Landscape:
    return AutomaticLandscape(network.derivatives, network, weights, examples, masks)


def _arrays(tree: Any) -> Any:
    """Return a pytree with float64 copies for leaves, or raise `ValueError`."""

    def convert(path: Any, leaf: Any) -> Array:
        array, place = np.asarray(leaf), jax.tree_util.keystr(path)
        if not (array.dtype.kind in "iu" or jnp.issubdtype(array.dtype, jnp.floating)):
            raise ValueError(
                f"must hold only real numbers, but {place or 'it'} is {type(leaf).__name__}. "
                "Keep whatever is not trained inside the function."
            )
        if not np.isfinite(array := array.astype(np.float64)).all():
            raise ValueError(f"must be finite, but {place or 'it'} is not.")
        return array

    return jax.tree_util.tree_map_with_path(convert, tree)


def _key(generator: np.random.Generator) -> Any:
    return jax.random.key(int(generator.integers(2**63)))


@contextmanager
def _calling(call: str, remedy: str = "") -> Iterator[None]:
    """Run a user's code with 64 bits, and name the call if it fails."""
    try:
        with jax.enable_x64(True):
            yield
    except Exception as error:
        raise InputError(f"{call} failed. {remedy}{type(error).__name__}: {error}") from error


def _traced(
    function: Callable[[Any, Any], Any], template: Any, inputs: int
) -> Callable[[Any, Any], Any]:
    """Return the function with a flat output, and with its own copies of the arrays it captures.

    While any trace holds a captured NumPy array, JAX keeps converting it to the width that it had
    there. The user's 32 bits and our 64 would then break each other's compilation.
    """

    def traced() -> ClosedJaxpr:
        return jax.make_jaxpr(lambda *given: jnp.ravel(function(*given)))(
            template, np.zeros(inputs)
        )

    trace = traced()
    if any(not isinstance(each, jax.Array) and each.dtype.itemsize == 4 for each in trace.consts):
        del trace
        # It may have been narrowed by a trace of the user's.
        jax.clear_caches()  # type: ignore[no-untyped-call]
        trace = traced()
    copies = [each if isinstance(each, jax.Array) else np.array(each) for each in trace.consts]
    replay = jaxpr_as_fun(ClosedJaxpr(trace.jaxpr, copies))
    return lambda parameters, u: replay(*jax.tree.leaves(parameters), u)[0]


def own_network(
    function: Callable[[Any, Any], Any], source: Any, name: str, inputs: int, factor: float = 1.0
) -> OwnNetwork:
    """Return the network of some parameters, or of a function that draws them from a key."""
    drawn = callable(source) and jax.tree_util.all_leaves([source])  # a module is a pytree
    with _calling(f"{name}(key)"):
        parameters = source(_key(np.random.default_rng(0))) if drawn else source
    try:
        template = _arrays(parameters)
    except ValueError as error:
        raise InputError(f"{name} {error}") from None
    if not sum(leaf.size for leaf in jax.tree.leaves(template)):
        raise InputError(f"{name} holds no number. Give a pytree of arrays.")
    remedy = (
        f"It must take one example of {inputs} numbers, use jax.numpy and return one array. "
        "Put any NumPy array that it captures through jnp.asarray. "
    )
    with _calling(f"function({name}, input)", remedy):
        function = _traced(function, template, inputs)
        output = jax.eval_shape(function, template, np.zeros(inputs))
        jax.eval_shape(jax.grad(lambda *a: function(*a).sum()), template, np.zeros(inputs))
    given = {"function": function, "template": template, "drawn_by": source if drawn else None}
    return OwnNetwork((inputs, output.size), False, error_factor=factor, name=name, **given)


def expanded(
    expansion: Callable[..., Any],
    small: OwnNetwork,
    weights: Array,
    size: Any,
    generator: np.random.Generator,
) -> Any:
    """Return the parameters that the user's expansion makes of these weights."""
    with _calling(f"expansion(parameters, {size}, key)"):
        parameters = jax.tree.map(jnp.array, small.arrange(weights))
        return _arrays(expansion(parameters, size, _key(generator)))


def require_same_error(small: Landscape, large: Landscape, size: Any) -> None:
    """Refuse an expansion that has changed the error by more than rounding."""
    floor = _PRESERVED**2 * float(np.sum(small.examples.targets**2))
    if not abs(large.error - small.error) <= _PRESERVED * small.error + floor:
        raise InputError(
            f"expansion to size {size} changes the error from {small.error:.8g} to "
            f"{large.error:.8g}. It must preserve it: give new units outgoing weights of zero."
        )
