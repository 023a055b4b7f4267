"""The tuned engine. `trainer` allocates and seeds; the other modules are compiled by Numba."""
