"""The two ways in which tutee compiles a function."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that NaN never occurs, and so hide divergence.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    Numba renews its cache only when the function's own file changes, and would keep running
    old copies of helpers from other files. So the cache's name includes a digest of every
    compiled source that the function can reach.
    """
    function.__qualname__ += "_" + _digest(function.__module__.split(".")[1])
    return njit(function, cache=True, nogil=True, **OPTIONS)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls, into the body of its caller."""
    return njit(function, forceinline=True, no_cpython_wrapper=True, **OPTIONS)


@cache
def _digest(package: str) -> str:
    here = Path(inspect.getfile(kernel)).parent
    paths = {*here.glob("*.py"), *(here.parent / package).rglob("*.py")}
    sources = (path.read_bytes() for path in sorted(paths))
    compiled = b"".join(text for text in sources if b"numba" in text or b".compiler" in text)
    return hashlib.sha256(compiled).hexdigest()[:8]
