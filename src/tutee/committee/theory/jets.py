"""Jets: Numba values that carry exact first and second derivatives along 16 directions.

The order-parameter equations are written once and compiled for floats, for lanes and for
jets. In memory a jet is a (3, 16) block: the value, then the two derivatives.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, make_attribute_wrapper, models, overload, register_model

from tutee._kernels import functions  # noqa: F401  # gives lanes their math.asin
from tutee._kernels.compiler import OPTIONS, helper
from tutee._kernels.lanes import LANES, LanesType, packed_view, where

_PARTS = ("value", "slope", "curve")
_INLINED = OPTIONS | {"forceinline": True}


class _JetType(types.Type):
    pass


_JET = _JetType("jet")


@register_model(_JetType)
class _JetModel(models.StructModel):
    def __init__(self, manager: Any, jet: _JetType) -> None:
        super().__init__(manager, jet, [(part, LanesType(types.float64)) for part in _PARTS])


for _part in _PARTS:
    make_attribute_wrapper(_JetType, _part, _part)


@intrinsic
def _jet(typing: Any, value: Any, slope: Any, curve: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, parts: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, parts, context.get_value_type(_JET))

    return _JET(value, slope, curve), emit


@intrinsic
def as_jets(typing: Any, array: Any) -> Any:
    """``as_jets(a)`` views a C array of shape (..., 3, 16) as jets of shape (...)."""
    result, emit = packed_view(array, _JET, 2)
    return result(array), emit


@intrinsic
def _packed_like(typing: Any, array: Any, like: Any) -> Any:
    result, emit = packed_view(array, like.dtype, 1)
    return result(array, like), emit


def scratch(like: Any, shape: tuple[int, ...]) -> Any:
    """In compiled code, return zeros of the same kind as `like`: floats, lanes or jets."""
    raise TypeError("scratch is for compiled code")


@overload(scratch, jit_options=OPTIONS)
def _scratch(like: Any, shape: Any) -> Any:
    width = {_JET: 3 * LANES, LanesType(types.float64): LANES, types.float64: 1}[like.dtype]

    def zeros(like: Any, shape: Any) -> Any:
        return _packed_like(np.zeros((*shape, width)), like)

    return zeros


@helper
def _chain(x: Any, f: Any, first: Any, second: Any) -> Any:
    """Return the jet of f(x), given f and its two derivatives at x's value."""
    return _jet(f, first * x.slope, first * x.curve + second * x.slope * x.slope)


@helper
def _product(a: Any, b: Any) -> Any:
    curve = a.value * b.curve + 2.0 * a.slope * b.slope + a.curve * b.value
    return _jet(a.value * b.value, a.value * b.slope + a.slope * b.value, curve)


@helper
def _inverse(x: Any) -> Any:
    f = 1.0 / x.value
    return _chain(x, f, -f * f, 2.0 * f * f * f)


def _define(*operations: Any, both: Any = None, left: Any = None, right: Any = None) -> None:
    """Define an operation of two jets, of a jet and a scalar, and of a scalar and a jet."""
    forms = {(True, True): both, (True, False): left, (False, True): right}
    for operation in operations:
        overload(operation, jit_options=_INLINED)(lambda a, b: forms.get((a == _JET, b == _JET)))


def _unary(operation: Any) -> Callable[[Any], None]:
    def define(form: Any) -> None:
        overload(operation, jit_options=_INLINED, strict=False)(
            lambda x: form if x == _JET else None
        )

    return define


_define(
    operator.add,
    operator.iadd,
    both=lambda a, b: _jet(a.value + b.value, a.slope + b.slope, a.curve + b.curve),
    left=lambda a, b: _jet(a.value + b, a.slope, a.curve),
    right=lambda a, b: _jet(a + b.value, b.slope, b.curve),
)
_define(
    operator.sub,
    operator.isub,
    both=lambda a, b: _jet(a.value - b.value, a.slope - b.slope, a.curve - b.curve),
)
_define(
    operator.mul,
    both=lambda a, b: _product(a, b),
    right=lambda a, b: _jet(a * b.value, a * b.slope, a * b.curve),
)
_define(
    operator.truediv,
    both=lambda a, b: _product(a, _inverse(b)),
    right=lambda a, b: a * _inverse(b),
)
_define(
    max,
    left=lambda a, b: _jet(
        max(a.value, b), where(a.value < b, 0.0, a.slope), where(a.value < b, 0.0, a.curve)
    ),
)


@_unary(operator.neg)
def _negative(x: Any) -> Any:
    return -1.0 * x


@_unary(abs)
def _absolute(x: Any) -> Any:
    flip = x.value < 0.0
    return _jet(abs(x.value), where(flip, -x.slope, x.slope), where(flip, -x.curve, x.curve))


@_unary(math.sqrt)
def _root(x: Any) -> Any:
    f = math.sqrt(x.value)
    first = 0.5 / f
    return _chain(x, f, first, -2.0 * first * first * first)


@_unary(math.exp)
def _exponential(x: Any) -> Any:
    f = math.exp(x.value)
    return _chain(x, f, f, f)


@_unary(math.asin)
def _arcsine(x: Any) -> Any:
    first = 1.0 / math.sqrt(1.0 - x.value * x.value)
    return _chain(x, math.asin(x.value), first, x.value * first * first * first)
