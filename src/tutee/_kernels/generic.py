"""Compiled code that is written once, for any kind of number."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba.extending import intrinsic, overload

from tutee._kernels.compiler import OPTIONS, Context, Emitted, NumbaType
from tutee._kernels.lanes import packed_view

Real: TypeAlias = Any
"""For annotations: a float64, or lanes of them, or a number that carries derivatives."""
Reals: TypeAlias = Any
"""An array of one of those kinds."""


@intrinsic
def _packed_like(typing: Context, array: NumbaType, like: NumbaType) -> Emitted:
    result, emit = packed_view(array, like.dtype, 1)
    return result(array, like), emit


def zeros_like_kind(like: Reals, shape: tuple[int, ...]) -> Reals:
    """In compiled code, return zeros of the kind of number that `like` holds."""
    raise TypeError("zeros_like_kind is for compiled code")


@overload(zeros_like_kind, jit_options=OPTIONS, strict=False)
def _zeros_like_kind(like: NumbaType, shape: NumbaType) -> Callable[..., Reals]:
    def zeros(like: Reals, shape: tuple[int, ...]) -> Reals:
        return _packed_like(np.zeros((*shape, like.itemsize // 8)), like)

    return zeros
