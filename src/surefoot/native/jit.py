"""The ways that our own native loops are compiled, and kept on disk from one process to the next."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import Compiler

_PACKAGE = Path(__file__).parents[1]
_COMPILES = re.compile(rb"^(import numba|from numba|from surefoot\.native)", re.MULTILINE)


def native_sources() -> list[Path]:
    """The files that native code is made from: those that compile anything, and the random streams."""
    compiling = [path for path in sorted(_PACKAGE.rglob("*.py")) if _COMPILES.search(path.read_bytes())]
    return [*compiling, _PACKAGE / "seeding.py"]


@cache
def _source_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in native_sources())).hexdigest()


class _PackageCache(FunctionCache):
    """Numba's own cache watches only a function's file, although the code of its callees is compiled into it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, _source_digest())


class _CalleeCompiler(Compiler):
    """Numba optimises each function together with all that it calls, and makes machine code of that, at every level.

    A kernel that only other kernels call needs neither, since the outermost one does both for all of them.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.targetctx = copy(self.state.targetctx)
        self.state.targetctx.get_executable = _left_for_linking
        return super().compile_extra(function)


def _left_for_linking(library: Any, descriptor: Any, environment: Any) -> object:
    """In place of machine code. These names are Numba's private ones; should they change, compiling is only slower."""
    library._optimize_final_module = lambda: None
    library._finalize_final_module = lambda: setattr(library, "_finalized", True)
    return object().__sizeof__  # Numba wants a built-in function of its own to know this one by, and never calls it


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Use this in place of `numba.njit(cache=True)`. Where no folder can be written, each process compiles anew."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(function, **options)
        with suppress(RuntimeError):  # how Numba says that it found no such folder
            dispatcher._cache = _PackageCache(function)
        return dispatcher

    return decorate


kernel = cached_njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
# For what is called through a pointer, as a simulator's functions are.
pointed_kernel = cached_njit(nogil=True, error_model="numpy")
# For loops that allocate nothing. Without reference counts they compile sooner, and pass rows around for free.
lean_kernel = cached_njit(nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
# For what only other kernels call. It is cached as a part of them.
inner_kernel = numba.njit(
    error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, pipeline_class=_CalleeCompiler
)
