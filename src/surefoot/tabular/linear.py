"""Solves x = b + Mx for a sparse M whose powers die away, to nearly full precision."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from surefoot.errors import SurefootError

_DENSE_SIZE = 100
_FACTOR_SIZE = 400
_FACTOR_ENTRIES = 4e7
_KRYLOV_STEPS = 400
_KRYLOV_RESTARTS = 4
_RESIDUAL = 1e-14


def fixed_point(matrix: sparse.csr_array, discount: float, constant: np.ndarray) -> np.ndarray:
    """The x with x = constant + discount · matrix @ x."""
    size = len(constant)
    if not constant.any():
        return np.zeros(size)
    try:
        if size <= _DENSE_SIZE:
            return np.linalg.solve(np.eye(size) - discount * matrix.toarray(), constant)
        system = sparse.eye_array(size, format="csr") - discount * matrix
        # Chains that mix fast fill their LU factors but suit Krylov methods; those that mix slowly are the reverse.
        thin = size <= _FACTOR_SIZE or factor_width(matrix) <= min(2 * size**0.5, _FACTOR_ENTRIES / size)
        solution = None if thin else _krylov(system, constant)
        return _factor_and_solve(system, constant) if solution is None else solution
    except (np.linalg.LinAlgError, RuntimeError):
        raise too_slow_to_end() from None


def too_slow_to_end() -> SurefootError:
    return SurefootError("Episodes last too long for their values to be computed in 64-bit floats. Use a lower gamma.")


def factor_width(matrix: sparse.csr_array) -> float:
    """About how many entries a row of the LU factors needs: the mean width of the matrix's envelope."""
    size = matrix.shape[0]
    if matrix.nnz <= size:
        return 1.0  # a deterministic chain, which hardly fills in once it is reordered
    entries = matrix.tocoo()
    diagonal = np.arange(size, dtype=matrix.indices.dtype)
    reach = diagonal.copy()
    np.minimum.at(reach, np.maximum(entries.row, entries.col), np.minimum(entries.row, entries.col))
    return float((diagonal - reach).mean())


def _factor_and_solve(system: sparse.csr_array, constant: np.ndarray) -> np.ndarray:
    # The transpose is CSC without a copy. Narrow panels save most of SuperLU's work space, and suit thin factors.
    return linalg.splu(system.T, panel_size=1, relax=1).solve(constant, trans="T")


def _krylov(system: sparse.csr_array, constant: np.ndarray) -> np.ndarray | None:
    """BiCGSTAB, restarted on its true residual. None if it does not get there."""
    # Noise keeps the first residual dense: on a sparse one, such as a single start state, BiCGSTAB breaks down.
    solution = np.abs(constant).mean() * np.random.default_rng(0).random(len(constant))
    with np.errstate(all="ignore"):
        for _ in range(_KRYLOV_RESTARTS):
            residual = constant - system @ solution
            size = np.abs(residual).max()
            if size <= _RESIDUAL * np.abs(solution).max():
                return solution
            correction, unfinished = linalg.bicgstab(system, residual / size, rtol=1e-8, maxiter=_KRYLOV_STEPS)
            if unfinished > 0:
                return None
            solution = solution + size * correction
    return None
