"""The user's own activation: a pair of Python functions or formulas, checked and tabulated."""

import ast
import hashlib
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainValidator, field_serializer, model_validator
from scipy import special

from tutee._errors import InputError, suggest
from tutee._settings import Array, Settings
from tutee.committee.activations import OCTAVES, PIECES_PER_OCTAVE

_CHECKED_RANGE = 15.0  # fields of unit variance never leave it

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{n: (getattr(np, n), 1) for n in ("abs", "cos", "cosh", "exp", "log", "sign", "sin")},
    **{n: (getattr(np, n), 1) for n in ("sinh", "sqrt", "tanh")},
    "erf": (special.erf, 1),
    "sigmoid": (special.expit, 1),
    "max": (np.maximum, 2),
    "min": (np.minimum, 2),
    "where": (np.where, 3),
}


def _evaluate(node: ast.expr, x: Array) -> Any:
    """Evaluate a formula's syntax tree. Only arithmetic is understood; nothing is executed."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.Name(id="x"):
            return x
        case ast.Name(id="pi"):
            return np.float64(np.pi)
        case ast.UnaryOp(op=op, operand=a) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(a, x))
        case ast.BinOp(left=a, op=op, right=b) | ast.Compare(left=a, ops=[op], comparators=[b]) if (
            type(op) in _OPERATORS
        ):
            return 1.0 * _OPERATORS[type(op)](_evaluate(a, x), _evaluate(b, x))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise ValueError(f'has the unknown function "{name}". {suggest(name, _FUNCTIONS)}')
            function, count = _FUNCTIONS[name]
            if len(arguments) != count:
                raise ValueError(f"gives {name} {len(arguments)} arguments; it takes {count}.")
            return function(*(_evaluate(argument, x) for argument in arguments))
    raise ValueError(
        f'cannot contain "{ast.unparse(node)}". Use x, numbers, pi, + - * / ** < > and '
        f"{', '.join(_FUNCTIONS)}."
    )


def _points() -> Array:
    """Return four Chebyshev points inside every piece, shape (sign, piece, 4)."""
    octave, piece = np.divmod(np.arange(OCTAVES * PIECES_PER_OCTAVE)[:, None], PIECES_PER_OCTAVE)
    size = 2.0**octave * (1 + (piece + _NODES) / PIECES_PER_OCTAVE) - 1
    return np.stack([size, -size])


_NODES = (1 - np.cos(np.pi * (np.arange(4) + 0.5) / 4)) / 2


@lru_cache(maxsize=16)
def _formula_samples(formula: str) -> Array:
    return _formula_at(formula, _points())


def _formula_at(formula: str, x: Array) -> Array:
    try:
        return _evaluate(ast.parse(formula.strip(), mode="eval").body, x) + np.zeros_like(x)
    except SyntaxError as error:
        raise ValueError(f"is not a formula in x: {error.msg}.") from None
    except (RecursionError, MemoryError):  # the second is the parser's word for the first
        raise ValueError("has too many terms in a row. Group them in brackets.") from None
    except OverflowError:
        raise ValueError("has a number that is too large to compute with.") from None


def _samples(source: Any, points: Array | None = None) -> Array:
    """Return a function's values at some points; by default, at those of the table."""

    def at(x: float) -> float:
        try:
            return float(source(x))
        except (ArithmeticError, ValueError):
            return np.nan
        except TypeError as error:
            raise InputError(f"It must take one number and return one: {error}.") from None

    with np.errstate(all="ignore"):
        if isinstance(source, str):
            return _formula_samples(source) if points is None else _formula_at(source, points)
        return np.vectorize(at, otypes=[float])(_points() if points is None else points)


def _function_or_formula(source: Any) -> Any:
    if isinstance(source, str):
        _samples(source)
    elif not callable(source):
        raise ValueError('must be a function of one number, or a formula such as "tanh(x)".')
    return source


_Source = Annotated[Callable[[float], float] | str, PlainValidator(_function_or_formula)]


class Activation(Settings):
    """The user's own g and g′: Python functions of one number, or formulas in x.

    Both are sampled once into cubic pieces, 1/256 wide near 0, so any Python code will do and
    the engines stay compiled. The derivative is checked against the function.

    Examples:
        >>> leaky = Activation(function="max(x, 0.1 * x)", derivative="where(x > 0, 1, 0.1)")
    """

    function: _Source
    derivative: _Source
    _table: Array

    def __init__(self, function: Any = ..., derivative: Any = ..., **others: Any) -> None:
        given = {"function": function, "derivative": derivative}
        super().__init__(**{key: v for key, v in given.items() if v is not ...}, **others)

    @model_validator(mode="after")
    def _tabulate(self) -> Self:
        samples = np.stack([_samples(self.function), _samples(self.derivative)], axis=2)
        x = _points()
        near = abs(x[0, :, 0]) < _CHECKED_RANGE
        for side, piece, part, node in np.argwhere(~np.isfinite(samples[:, near]))[:1]:
            name = ("function", "derivative")[part]
            raise InputError(f"{name} is not finite at x = {x[side, piece, node]:.4g}. Mend it.")
        _check_derivative(self, x[:, near], samples[:, near, 0], samples[:, near, 1])
        with np.errstate(all="ignore"):
            self._table = np.ascontiguousarray(samples @ np.linalg.inv(np.vander(_NODES)).T)
        return self

    @field_serializer("function", "derivative", when_used="json")
    def _describe(self, source: Any) -> str:
        if isinstance(source, str):
            return source
        digest = hashlib.sha256(self._table.data).hexdigest()[:16]
        return f"<Python function {getattr(source, '__name__', '')}, table {digest}>"


def _check_derivative(activation: Activation, x: Array, g: Array, slope: Array) -> None:
    """Refuse a derivative whose integral strays from the function."""
    order = np.argsort(x, axis=None)
    x, g, slope = (a.ravel()[order] for a in (x, g, slope))
    step, mean = np.diff(x), (slope[1:] + slope[:-1]) / 2
    measured = np.diff(g) / step
    # Across a kink the true mean slope lies anywhere between the two ends. Where the slope turns,
    # it lies beyond both, by less than the slope changes in the steps on either side.
    change = np.pad(np.diff(slope), 1)
    turn = np.where(change[:-2] * change[2:] < 0, np.maximum(abs(change[:-2]), abs(change[2:])), 0)
    allowed = (abs(change[1:-1]) + turn) / 2
    allowed += 1e-3 * (abs(mean) + abs(measured[abs(x[1:]) < 3]).max())
    excess = (abs(measured - mean) > allowed) / (1 + abs(x[1:]))
    if excess.any():
        i = excess.argmax()
        if _fits_closely(activation, x[i], x[i + 1]):
            raise InputError(
                f"function bends too quickly near x = {x[i]:.3g} for its table, whose points are "
                f"{step[i]:.1g} apart there. Scale x down in it, and the overlaps up."
            )
        raise InputError(
            f"derivative is {mean[i]:.4g} near x = {x[i]:.3g}, where function has the slope "
            f"{measured[i]:.4g}. Give the derivative of a continuous function."
        )


def _fits_closely(activation: Activation, start: float, stop: float) -> bool:
    """Tell whether the derivative is right in an interval, when looked at far more finely."""
    x = np.linspace(start, stop, 4001)
    g, slope = _samples(activation.function, x), _samples(activation.derivative, x)
    miss = np.diff(g) / np.diff(x) - (slope[1:] + slope[:-1]) / 2
    return bool(abs(miss).max() <= 1e-3 * abs(slope).max())
