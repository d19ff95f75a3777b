"""The exact long-run cost of a policy on a lost-sales problem small enough to enumerate.

It shares no code with the simulator: the dynamics are written out again here, as a sparse Markov chain.
"""

from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.policies.adapting import as_policy
from surefoot.problems.lost_sales import LostSales

MOST_STATES = 5_000_000
_MOST_SWEEPS = 100_000


def exact_cost(problem: LostSales, policy: Any = None, tolerance: float = 1e-9) -> float:
    """The mean cost per period in the long run, from an empty start. The default policy is base-stock."""
    transitions, costs, overridden = _chain(problem, as_policy(policy, problem))
    backwards = transitions.T.tocsr()
    shares = np.zeros(len(costs))
    shares[0] = 1
    for _ in range(_MOST_SWEEPS):
        # Standing still part of the time has the same long run, and settles even if the chain is periodic.
        change = backwards @ shares - shares
        shares += 0.8 * change
        if np.abs(change).sum() < tolerance / 100:
            if shares @ overridden > tolerance:
                raise SurefootError(f"The policy lets stock and orders pass {2 * problem.max_order} units.")
            return float(shares @ costs)
    raise SurefootError(f"The policy's long run did not settle in {_MOST_SWEEPS:,} periods.")


def _chain(problem: LostSales, policy: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """The states that the policy can reach, found a frontier at a time. A state is packed into one integer.

    A policy that never quite stops ordering can reach any stock, if only after an unheard-of run of low demand. So
    ordering stops at a high position, and the last array marks the states where that overrode the policy.
    """
    from scipy import sparse

    shape = (
        2**62 // (problem.max_order + 1) ** (problem.lead_time - 1),
        *[problem.max_order + 1] * (problem.lead_time - 1),
    )
    if shape[0] < 10 * problem.max_order:
        raise SurefootError(f"A lead time of {problem.lead_time} is too long for exact evaluation.")
    chances = problem.demand_probabilities
    at_least = np.append(np.cumsum(chances[::-1])[::-1], 0)
    frontier = known = np.zeros(1, np.int64)
    order: list[np.ndarray] = []
    edges = []
    costs = []
    overridden = []
    while len(frontier):
        if len(known) > MOST_STATES:
            raise SurefootError("The policy reaches too many states to evaluate exactly.")
        states = np.stack(np.unravel_index(frontier, shape), axis=1)
        stocks, places = np.unique(states[:, 0], return_inverse=True)
        surplus = stocks[:, None] - np.arange(len(chances))
        costs.append((np.where(surplus > 0, surplus, -problem.penalty * surplus) @ chances)[places])
        weights = policy.probabilities(states.astype(np.float64))
        overridden.append((states.sum(axis=1) > 2 * problem.max_order) & (weights[:, 0] < 1))
        weights[overridden[-1]] = np.arange(weights.shape[1]) == 0
        rows, orders = np.nonzero(weights)
        # Each (state, order) has one successor for each amount sold.
        counts = np.minimum(states[rows, 0], len(chances) - 1) + 1
        rows = np.repeat(rows, counts)
        orders = np.repeat(orders, counts)
        sold = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        following = np.column_stack([states[rows, 1:], orders])
        following[:, 0] += states[rows, 0] - sold
        targets = np.ravel_multi_index(tuple(following.T), shape)
        probabilities = weights[rows, orders] * np.where(sold == states[rows, 0], at_least[sold], chances[sold])
        edges.append((frontier[rows], targets, probabilities))
        order.append(frontier)
        frontier = np.setdiff1d(targets, known)
        known = np.union1d(known, frontier)
    sources, targets, probabilities = (np.concatenate(column) for column in zip(*edges, strict=True))
    ends = (np.searchsorted(known, sources), np.searchsorted(known, targets))
    matrix = sparse.csr_array((probabilities, ends), shape=(len(known), len(known)))
    ranks = np.argsort(np.concatenate(order))
    return matrix, np.concatenate(costs)[ranks], np.concatenate(overridden)[ranks]
