"""A user's own term of the update: a Python function, or a formula that a file can hold."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tutee._errors import InputError, brief, suggest
from tutee._settings import Array
from tutee.plasticity.networks.base import Network
from tutee.plasticity.networks.examples import Examples
from tutee.plasticity.networks.matrices import MatrixNetwork
from tutee.plasticity.networks.vectors import Pytree, join

UpdateFunction: TypeAlias = Callable[[Pytree, Array, Array, np.random.Generator], Pytree]
"""From the weights, a batch of inputs and targets, and a generator to a change of the weights."""

_Term: TypeAlias = Callable[[Mapping[str, Array]], Array]

_VARIABLES = ("pre", "post", "w", "error", "noise")
_FUNCTIONS = {"abs": np.abs, "exp": np.exp, "sign": np.sign, "sqrt": np.sqrt, "tanh": np.tanh}
_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_LONGEST = 300  # characters
_ENTRIES = 2**18  # of (example, output, input) that are held at once


@dataclass(frozen=True)
class FunctionUpdate:
    """A function, which is given copies and may keep or change them."""

    function: UpdateFunction
    key: str
    """The argument that it came from."""

    def change(
        self, network: Network, weights: Array, batch: Examples, generator: np.random.Generator
    ) -> Array:
        """Return what is added to the N plastic weights."""
        inputs, targets = (array.copy() for array in batch)
        value = self.function(network.arrange(weights.copy()), inputs, targets, generator)
        try:
            return network.flatten_returned(value)
        except (ValueError, TypeError) as error:
            wanted = f"{self.key} must return {weights.size} finite numbers, one per weight"
            raise InputError(f"{wanted}. Its result {error}") from None


@dataclass(frozen=True)
class FormulaUpdate:
    """The change of one synapse for one example. The examples of a batch are summed, as by SGD.

    `pre` and `post` are the activities on its two sides, and `w` is its weight. `error` is the
    target minus the output in the last layer, and 0 below. `noise` is a new standard normal.
    """

    text: str

    @cached_property
    def _tree(self) -> ast.expr:
        if len(self.text) > _LONGEST:
            raise ValueError(f"is longer than {_LONGEST} characters. Give a Python function.")
        if "#" in self.text:  # as in the name under which a result records a function
            raise ValueError("must be the function itself, or a formula without a comment.")
        try:
            return ast.parse(self.text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise ValueError(
                'must be a function, or a formula such as "0.01 * post * (pre - post * w)", '
                f"not {brief(self.text)}."
            ) from None

    @cached_property
    def _names(self) -> set[str]:
        return {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}

    def check(self) -> None:
        """Raise `ValueError` unless the text is arithmetic on the known names. It is never run."""
        _term(self._tree)

    def change(
        self, network: Network, weights: Array, batch: Examples, generator: np.random.Generator
    ) -> Array:
        """Return what is added to the N plastic weights."""
        assert isinstance(network, MatrixNetwork)
        fed, posts = network.forward(weights, batch.inputs)
        posts[-1] = network.options.loss.response(posts[-1])
        errors = [*map(np.zeros_like, posts[:-1]), batch.targets - posts[-1]]
        if (D := network.readout) is not None:  # back to the units that the synapses reach
            posts[-1], errors[-1] = fed[0] @ network.split(weights)[0].T, errors[-1] @ D.T
        layers = list(zip(network.split(weights), fed, posts, errors, strict=True))
        with np.errstate(all="ignore"):  # a run whose weights are not finite has diverged
            return join(self._summed(*layers[k], generator) for k in network.plastic_layers)

    def _summed(
        self, w: Array, pre: Array, post: Array, error: Array, generator: np.random.Generator
    ) -> Array:
        term, total, count = _term(self._tree), np.zeros_like(w), max(1, _ENTRIES // w.size)
        for first in range(0, len(pre), count):
            rows = slice(first, first + count)
            shape = (len(pre[rows]), *w.shape)
            values = {"w": w, "pre": pre[rows, None, :]}
            values |= {"post": post[rows, :, None], "error": error[rows, :, None]}
            if "noise" in self._names:
                values["noise"] = generator.standard_normal(shape)
            total += np.broadcast_to(term(values), shape).sum(axis=0)
        return total


OwnUpdate: TypeAlias = FunctionUpdate | FormulaUpdate


def _term(node: ast.expr) -> _Term:
    match node:
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            return lambda values: np.asarray(number, dtype=float)
        case ast.Name(id=name) if name in _VARIABLES:
            return lambda values: values[name]
        case ast.Name(id=name):
            raise ValueError(f'has the unknown name "{name}". {suggest(name, _VARIABLES)}')
        case ast.UnaryOp(op=sign, operand=inner) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], inner)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], left, right)
        case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], inner)
    raise ValueError(
        f"may hold numbers, + - * / **, {', '.join([*_VARIABLES, *_FUNCTIONS])}, but not "
        f"{brief(ast.unparse(node))}."
    )


def _applied(function: Callable[..., Array], *nodes: ast.expr) -> _Term:
    terms = [_term(node) for node in nodes]
    return lambda values: function(*(term(values) for term in terms))


def own_update(given: UpdateFunction | str) -> OwnUpdate:
    """Return the part for a user's function or formula."""
    return FormulaUpdate(given) if isinstance(given, str) else FunctionUpdate(given, "own_update")
