"""JAX is an extra. Call `require_jax` before importing a module that imports it."""

import sys

import numpy as np

from tutee._errors import InputError


def require_jax(what: str) -> None:
    """Refuse `what` unless JAX can be imported."""
    if sys.modules.get("jax") is not None:
        return
    state = np.random.get_state()  # noqa: NPY002  # importing JAX draws from NumPy's global stream
    try:
        import jax  # noqa: F401
    except ImportError:
        raise InputError(
            f'{what} needs JAX. Install tutee with the extra "jax": pip install ".[jax]".'
        ) from None
    finally:
        np.random.set_state(state)  # noqa: NPY002
