"""A simulator compiled with Numba, and its native loop."""
