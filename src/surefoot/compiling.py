"""The ways that our own native loops are compiled."""

import numba

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
# For loops that allocate nothing. Without reference counts they compile sooner, and pass rows around for free.
lean_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
# For what only other kernels call. It is cached as a part of them.
inner_kernel = numba.njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
