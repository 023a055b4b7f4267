"""How tutee compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit, types
from numba.extending import intrinsic

from tutee._interrupts import heeding_ctrl_c
from tutee._kernels.cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that NaN never occurs, and so hide divergence.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = njit(function, nogil=True, **OPTIONS)
    dispatcher._cache = cache_for(function)
    dispatcher.compile = heeding_ctrl_c()(dispatcher.compile)
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls, into the body of its caller."""
    return njit(function, forceinline=True, no_cpython_wrapper=True, **OPTIONS)


@intrinsic
def borrowed(typing: Any, value: Any) -> Any:
    """``borrowed(x)`` is an array, or a tuple of them, whose references are not counted.

    Numba counts each view and helper argument atomically, which can be half of a hot loop's
    time. Borrow only a kernel's own arguments: Python keeps those alive.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def uncounted(kind: Any, part: Any) -> Any:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, part)
                array.meminfo = array.meminfo.type(None)
                return array._getvalue()
            for place, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
                inner = uncounted(member, builder.extract_value(part, place))
                part = builder.insert_value(part, inner, place)
            return part

        return uncounted(value, values[0])

    return value(value), emit
