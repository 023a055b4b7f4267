"""Compiled code that is written once, for any kind of number."""

from typing import Any, TypeAlias

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tutee._kernels.compiler import Builder, Context, Emitted, Lowered, NumbaType

Real: TypeAlias = Any
"""For annotations: a float64, or lanes of them, or a number that carries derivatives."""
Reals: TypeAlias = Any
"""An array of one of those kinds."""

_CACHE_LINE = 64


@intrinsic
def zeros_like_kind(typing: Context, like: NumbaType, shape: NumbaType) -> Emitted:
    """``zeros_like_kind(like, shape)`` is new zeros of the kind of number that `like` holds."""
    aligned = isinstance(like.dtype, types.Number)  # lanes would ask for more than a cache line
    result = types.Array(like.dtype, len(shape), "C", aligned=aligned)

    def emit(context: Context, builder: Builder, signature: NumbaType, values: Lowered) -> Lowered:
        lengths = cgutils.unpack_tuple(builder, values[1])
        itemsize = context.get_abi_sizeof(context.get_data_type(like.dtype))
        steps = [context.get_constant(types.intp, itemsize)]
        for length in reversed(lengths):
            steps.insert(0, builder.mul(steps[0], length))
        size, *strides = steps
        owner = context.nrt.meminfo_alloc_aligned(builder, size, _CACHE_LINE)
        data = context.nrt.meminfo_data(builder, owner)
        cgutils.memset(builder, data, size, 0)
        array = context.make_array(result)(context, builder)
        data = builder.bitcast(data, array.data.type)
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=itemsize, meminfo=owner
        )
        return array._getvalue()

    return result(like, types.UniTuple(types.intp, len(shape))), emit
