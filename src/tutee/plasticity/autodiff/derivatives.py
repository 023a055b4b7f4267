"""The error of any network and its derivatives, by automatic differentiation in float64."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee._settings import Array
from tutee.plasticity.landscape import Landscape
from tutee.plasticity.networks import Examples, Network

_AT_ONCE = 16  # examples, or rows of H, that are differentiated together


class Data(NamedTuple):
    """The arrays that the error depends on, beside the weights."""

    inputs: Any
    targets: Any
    masks: Any = None
    readout: Any = None


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function from NumPy arrays to NumPy arrays. 64 bits are on only while it runs."""
    jitted = jax.jit(function)

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(True):
            return jax.device_get(jitted(*arguments))

    return call


def error(network: Network, weights: Any, data: Data) -> Any:
    """Return F = Σ‖y − y*‖², times the network's factor."""
    outputs = replace(network, readout=data.readout).outputs(weights, data.inputs, data.masks)
    return network.error_factor * jnp.sum((outputs - data.targets) ** 2)


def _with_next_derivative(function: Callable[[Any], Any], t: Any) -> tuple[Any, ...]:
    values, slopes = jax.jvp(function, (t,), (1.0,))
    return *values, slopes[-1]


class Derivatives:
    """The compiled derivatives of one network's error. Each takes the weights and `Data` first."""

    def __init__(self, network: Network) -> None:
        F = self._error = partial(error, network)

        def product(w: Any, data: Data, v: Any) -> Any:
            return jax.jvp(lambda x: jax.grad(F)(x, data), (w,), (v,))[1]

        def trace(w: Any, data: Data) -> Any:
            def entry(i: Any) -> Any:
                return product(w, data, jnp.zeros_like(w).at[i].set(1))[i]

            return jax.lax.map(entry, jnp.arange(w.size), batch_size=_AT_ONCE).sum()

        def each(w: Any, data: Data, measure: Callable[[Any], Any] = jnp.asarray) -> Any:
            def one(pair: Any) -> Any:
                return measure(jax.grad(F)(w, Data(pair[0][None], pair[1][None])))

            return jax.lax.map(one, (data.inputs, data.targets), batch_size=_AT_ONCE)

        def weighted(w: Any, data: Data, shares: Any) -> Any:
            return shares @ jax.vmap(lambda u, y: F(w, Data(u[None], y[None])))(*data[:2])

        self.outputs = compiled(network.outputs)
        self.error, self.gradient = compiled(F), compiled(jax.grad(F))
        self.product, self.trace = compiled(product), compiled(trace)
        self.norms = compiled(partial(each, measure=jnp.linalg.norm))
        self.slopes = compiled(lambda w, data, v: each(w, data, lambda g: g @ v))
        self.weighted_gradient = compiled(jax.grad(weighted))
        self.taylor = lru_cache(self._taylor)

    def _taylor(self, order: int) -> Callable[..., Any]:
        """Return Σ_k DᵏF[Δw, …, Δw]/k! for k from 1 to `order`, with its gradient in Δw."""

        def change(w: Any, data: Data, step: Any) -> Any:
            def along(t: Any) -> tuple[Any, ...]:
                return (self._error(w + t * step, data),)

            series: Callable[[Any], Any] = along
            for _ in range(order):
                series = partial(_with_next_derivative, series)
            return sum(term / math.factorial(k) for k, term in enumerate(series(0.0)) if k)

        return compiled(jax.value_and_grad(change, argnums=2))


@lru_cache(32)
def _built_in(sizes: tuple[int, ...], linear: bool, bias: bool, factor: float) -> Derivatives:
    return Derivatives(Network(sizes, linear, bias, factor))


def taylor(here: Landscape, order: int) -> Callable[[Array], tuple[float, Array]]:
    """Return the Taylor polynomial of F(w + Δw) − F(w), with its gradient, as a function of Δw."""
    network = here.network
    if isinstance(here, AutomaticLandscape):
        derivatives = here.derivatives
    else:
        fields = network.sizes, network.linear, network.first_bias, network.error_factor
        derivatives = _built_in(*fields)
    data = Data(*here.examples, readout=network.readout)
    return partial(derivatives.taylor(order), here.weights, data)


class AutomaticLandscape(Landscape):
    """The same quantities for any network. Tr H is exact, and costs N products with H."""

    def __init__(
        self,
        derivatives: Derivatives,
        network: Network,
        weights: Array,
        examples: Examples,
        masks: list[Array] | None = None,
    ) -> None:
        self.derivatives, self.network = derivatives, network
        self.weights, self.examples = weights, examples
        self._at = weights, Data(*examples, masks)

    @cached_property
    def error(self) -> float:
        return float(self.derivatives.error(*self._at))

    @cached_property
    def gradient(self) -> Array:
        return np.array(self.derivatives.gradient(*self._at))

    def weighted_gradient(self, shares: Array) -> Array:
        return self.derivatives.weighted_gradient(*self._at, shares)

    @cached_property
    def example_norms(self) -> Array:
        return self.derivatives.norms(*self._at)

    def example_slopes(self, vector: Array) -> Array:
        return self.derivatives.slopes(*self._at, vector)

    def hessian_product(self, vector: Array) -> Array:
        return np.array(self.derivatives.product(*self._at, vector))

    @cached_property
    def hessian_trace(self) -> float:
        return float(self.derivatives.trace(*self._at))
