"""Short representations of settings and results, for a prompt or a notebook."""

import textwrap
from collections.abc import Mapping
from types import FunctionType

import numpy as np
import pandas as pd

_MOST_ENTRIES = 16
_WIDTH = 88


def as_call(name: str, arguments: Mapping[str, object]) -> str:
    """Write an object as the call that makes it, with each argument on a line if it is long.

    >>> as_call("Model", {"Q": np.eye(2), "inputs": np.ones((500, 20))})
    'Model(Q=[[1, 0], [0, 1]], inputs=<500 × 20 array>)'
    """
    parts = [f"{key}={_short(value)}" for key, value in arguments.items()]
    line = f"{name}({', '.join(parts)})"
    if len(line) <= _WIDTH and "\n" not in line:
        return line
    lines = textwrap.indent("".join(f"{part},\n" for part in parts), "    ")
    return f"{name}(\n{lines})"


def _short(value: object) -> str:
    """Return a value as it would be typed; if it is large, only its size."""
    if isinstance(value, pd.DataFrame):
        return f"<table of {value.shape[0]} rows and {value.shape[1]} columns>"
    if isinstance(value, FunctionType):
        return value.__name__
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, Mapping):  # the parameters of a user's network
        return "{" + ", ".join(f"{key!r}: {_short(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list | tuple):
        more = [f"<{len(value) - _MOST_ENTRIES} more>"] if len(value) > _MOST_ENTRIES else []
        return f"[{', '.join([*map(_short, value[:_MOST_ENTRIES]), *more])}]"
    if hasattr(value, "__array__"):  # NumPy's or JAX's
        array = np.asarray(value)
        if array.size > _MOST_ENTRIES:
            return f"<{' × '.join(map(str, array.shape))} array>"
        return _short(array.tolist())
    return repr(value)
