"""A policy's exact distance from optimal, where the problem is a table and that costs little beside the run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from surefoot.errors import SurefootError
from surefoot.objective import Objective
from surefoot.policies.components import Component, View
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Rule
from surefoot.records import Optimality
from surefoot.restarts.auto import Automatic
from surefoot.restarts.distributions import Mixture, Start, States, Uniform
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.simulators.protocol import Restarts

if TYPE_CHECKING:
    from surefoot.tabular.mdp import MDP

# Nominal seconds for each unit of work. Counting them stands in for a clock, so that runs are repeatable.
_SIMULATOR_STEP = 5e-8
_SOLVED_TRANSITION = 3e-6
_SWEPT_TRANSITION = 5e-9
_SWEEP = 5e-5
_OWN_CHOICE = 3e-8
_RULE_CALL = 5e-6
# Work up to the first of these is done however short the run was; up to the second, even when its time is up.
_LEAST_ALLOWANCE = 1.0
_GRACE = 0.05
_RULE_PROBES = 2_000


class Unknown(Exception):
    """There is no answer. The message follows "unknown, because"."""


@dataclass
class _Allowance:
    budget: Budget
    left: float  # in nominal seconds
    deadline: float  # on the budget's clock; infinite without max_seconds

    def spend(self, seconds: float) -> None:
        """Called before the work is done."""
        self.left -= seconds
        if self.left < 0 or self.budget.seconds + seconds > self.deadline:
            raise Unknown("solving the table would take longer than the run or its budget; surefoot.solve does that")


def true_gap(runner: Runner, mdp: "MDP", policy: Policy, restarts: Restarts) -> Optimality:
    budget = runner.budget
    objective = runner.objective
    restarts = restarts.current(runner.simulator) if isinstance(restarts, Automatic) else restarts
    deadline = max(budget.max_seconds, budget.seconds + _GRACE)
    allowance = _Allowance(budget, max(_LEAST_ALLOWANCE, budget.steps * _SIMULATOR_STEP), deadline)
    try:
        if objective.kind == "discounted" and not policy.interface.timed:
            allowance.spend(mdp.transitions.nnz * _SOLVED_TRANSITION)
            table = _probabilities(mdp, policy, None, allowance)
            allowance.spend(0)
            return _with_bounds(mdp.with_gamma(objective.gamma), table, restart_weights(mdp, restarts), objective)
        return _over_horizon(mdp, policy, objective, allowance)
    except SurefootError as error:
        raise Unknown(f"the exact values could not be computed ({str(error).removesuffix('.')})") from None


def restart_weights(mdp: "MDP", restarts: Restarts) -> np.ndarray | None:
    """(S,) μ, or None if it can only be sampled."""
    if isinstance(restarts, Start):
        return mdp.start
    if isinstance(restarts, Uniform):
        return np.full(mdp.states, 1 / mdp.states)
    if isinstance(restarts, States):
        states = np.ravel(restarts.states)
        valid = states.dtype.kind in "iuf" and np.isin(states, np.arange(mdp.states)).all()
        return np.bincount(states.astype(np.int64), minlength=mdp.states) / len(states) if valid else None
    if isinstance(restarts, Mixture):
        parts = [weights for part in restarts.parts if (weights := restart_weights(mdp, part)) is not None]
        return np.average(parts, axis=0, weights=restarts.weights) if len(parts) == len(restarts.parts) else None
    return None


def _with_bounds(mdp: "MDP", table: np.ndarray, restarts: np.ndarray | None, objective: Objective) -> Optimality:
    from surefoot.tabular.optimality import optimality_gap

    found = optimality_gap(mdp, table, restarts)
    gap = _rounded_off(found.gap, found.optimal_value)
    words = f"{gap:.4g}, computed from the table (the optimum is {objective.shown(found.optimal_value):.6g})"
    if restarts is None:
        return Optimality(f"{words}; the paper's bounds need restarts whose probabilities are known.", gap)
    bound, loose = (None if math.isinf(x) else max(x, gap) for x in (found.bound, found.restart_bound))
    if bound is None:
        words += "; the paper gives no bound, since the restarts never lead to some states that the optimum visits"
    elif loose is None:
        words += f"; the paper bounds it by {bound:.4g}"
    else:
        words += f"; the paper's two bounds on it are {bound:.4g} and {loose:.4g}"
    return Optimality(f"{words}.", gap, bound, loose, found.best_advantage)


def _over_horizon(mdp: "MDP", policy: Policy, objective: Objective, allowance: _Allowance) -> Optimality:
    """By backward induction. The optimum is that of a policy that knows the time left."""
    timed = policy.interface.timed
    fixed = None if timed else _probabilities(mdp, policy, None, allowance)

    def follow(action_values: np.ndarray, time_left: int) -> np.ndarray:
        table = _probabilities(mdp, policy, time_left, allowance) if fixed is None else fixed
        return np.asarray((table * np.where(mdp.legal, action_values, 0.0)).sum(axis=1))

    best = _induct(mdp, objective, lambda action_values, _: action_values.max(axis=1), allowance, steady=True)
    gap = _rounded_off(best - _induct(mdp, objective, follow, allowance, steady=not timed), best)
    return Optimality(
        f"{gap:.4g}, computed from the table (the optimum is {objective.shown(best):.6g}, for a policy that knows the "
        "time left); the paper's bounds are for discounted rewards and policies that do not read the time.",
        gap,
    )


def _induct(
    mdp: "MDP", objective: Objective, act: Callable[[np.ndarray, int], np.ndarray], allowance: _Allowance, steady: bool
) -> float:
    from surefoot.tabular.policy_iteration import look_ahead

    values = np.zeros(mdp.states)
    counted = objective.steps - objective.warmup
    for time_left in range(1, objective.steps + 1):
        allowance.spend(_SWEEP + (mdp.transitions.nnz + mdp.legal.size) * _SWEPT_TRANSITION)
        action_values = look_ahead(mdp, values, objective.gamma) - (mdp.rewards if time_left > counted else 0.0)
        previous = values
        values = act(action_values, time_left)
        if steady and not objective.warmup and np.array_equal(previous, values):
            break
    return float(mdp.start @ values) / (counted if objective.kind == "average" else 1)


def _probabilities(mdp: "MDP", policy: Policy, time_left: int | None, allowance: _Allowance) -> np.ndarray:
    """(S, A) what the policy does in every state."""
    codes = np.arange(mdp.states, dtype=np.float64)[:, None]
    if time_left is not None:
        codes = np.column_stack([codes, np.full(mdp.states, time_left)])
    view = View(codes, mdp.legal)
    # A rule cannot read the time, so one search for randomness is enough.
    passes = 1 if (time_left or 1) > 1 else max(2, _RULE_PROBES // mdp.states)
    return policy.mixed(lambda component: _of_component(component, view, passes, allowance))


def _of_component(component: Component, view: View, passes: int, allowance: _Allowance) -> np.ndarray:
    if component.has_memory:
        raise Unknown(f"{component.name} has memory, so the state does not tell what it does")
    if not isinstance(component, Rule):
        allowance.spend(_SWEEP + view.masks.size * _OWN_CHOICE)
        return component.probabilities(view)
    table = np.zeros(view.masks.shape)
    for repeat in range(passes):
        # One state at a time, so that a slow rule cannot run far past the deadline.
        for state, (codes, mask) in enumerate(zip(view.codes, view.masks, strict=True)):
            allowance.spend(_RULE_CALL)
            action = component.ask(component.interface.observation(codes), mask)
            if repeat and not table[state, action]:
                raise Unknown(f"{component.name} acts at random, and its probabilities cannot be read")
            table[state, action] = 1.0
    return table


def _rounded_off(gap: float, optimum: float) -> float:
    """Below the solver's own error, a gap is 0."""
    return gap if gap > 1e-10 * abs(optimum) else 0.0
