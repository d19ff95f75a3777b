"""Cautious plans for finite observations: policy iteration on the counts, with a cautious step for the greedy one."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from surefoot.errors import PolicyError
from surefoot.logs.chains import Chains, Forecast
from surefoot.logs.tilting import cautious_step
from surefoot.models.transitions import Transitions
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Table

ROUNDS = 4
# An action's value is estimated as if it had this many more tries, which gave the value of its state.
POOLED_TRIES = 4
# Its variance is estimated as if it had this many more, with the variance of the average pair.
POOLED_NOISE = 16
# A rule that draws at random is asked this often about each state.
RANDOM_ASKINGS = 100


@dataclass(frozen=True)
class Tallies:
    """What the plans of every part of a log share."""

    scales: np.ndarray  # (pairs,) turns a step's propensity, or 1, into a chance that fits the logged frequencies
    baseline: np.ndarray | None  # (states, actions) its chances, if the user gave one

    @classmethod
    def of(cls, steps: Transitions, baseline: Policy | None) -> "Tallies":
        visits = _by_pair(steps, None).sum(axis=1, keepdims=True)
        scales = (_by_pair(steps, 1 / _propensities(steps)) / np.maximum(visits, 1)).ravel()
        return cls(scales, None if baseline is None else _as_table(baseline, visits[:, 0] > 0))


class FinitePlans:
    """A cell is a state that these steps acted in. One more stands for the others, and leads where any step does."""

    def __init__(self, steps: Transitions, gamma: float, tallies: Tallies) -> None:
        self._interface = steps.interface
        self._tallies = tallies
        tries = _by_pair(steps, None)
        inverses = _by_pair(steps, 1 / _propensities(steps))
        # Logged chances tell the behaviour better than its frequencies do.
        self._habits = _shares(tries if steps.propensities is None else tries / np.maximum(inverses, 1))
        self._reference = self._habits if tallies.baseline is None else tallies.baseline
        self._states = np.flatnonzero(tries.any(axis=1))
        self._cell_of = np.full(len(tries), len(self._states))
        self._cell_of[self._states] = np.arange(len(self._states))
        self._pairs = np.flatnonzero(tries)
        self._tries = tries.ravel()[self._pairs]
        self._sizes = np.count_nonzero(tries[self._states], axis=1)
        self._count_outcomes(steps, inverses.ravel()[self._pairs])

        # An action that the logs never tried in a state keeps its chance there, and the rest is shared out anew.
        prior = self._prior()
        self._untried = prior * (tries == 0)
        self._tried_share = 1 - self._untried.sum(axis=1)
        reference = self._among_tried(self._reference.ravel()[self._pairs] + 1e-12 * self._tries)
        self._plans = self._iterate(self._among_tried(prior.ravel()[self._pairs]), gamma)
        self.chains, self.rewards = self._as_chains(np.vstack([reference, self._plans]))

    def cells(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self._cell_of[self._interface.observations.indices(codes)])

    def chances(self, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
        pairs = pairs_of(steps)
        states = pairs // self._untried.shape[1]
        places = np.minimum(np.searchsorted(self._pairs, pairs), len(self._pairs) - 1)
        tried = self._pairs[places] == pairs
        planned = np.where(tried, self._plans[:, places] * self._tried_share[states], self._untried.ravel()[pairs])
        return np.vstack([self._reference.ravel()[pairs], planned]), self._tallies.scales[pairs] * _propensities(steps)

    def values(self, forecast: Forecast, codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.asarray(forecast.values[np.minimum(times, len(forecast.weights) - 1), self.cells(codes)])

    def value_sums(self, forecast: Forecast, cells: np.ndarray, codes: np.ndarray, ahead: int) -> np.ndarray:
        count = self.chains.shape[1]
        links, places = np.unique(cells * count + self.cells(codes), return_inverse=True)
        sources, targets = np.divmod(links, count)
        values = forecast.values[ahead : ahead + len(forecast.visits)]
        if count**2 <= 8 * len(links) + 4_096:
            return np.asarray(np.tensordot(forecast.visits, values, (0, 0))[:, sources, targets][:, places])
        sums = np.zeros((self.chains.shape[0], len(links)))
        for visits, later in zip(forecast.visits, values, strict=True):
            sums += visits[:, sources] * later[targets]
        return sums[:, places]

    def behaviour(self) -> Policy:
        return Policy(self._interface, [Table(self._interface.observations, self._habits)])

    def policy(self, plan: int) -> Policy:
        table = self._untried.copy()
        chances = self._plans[plan] * np.repeat(self._tried_share[self._states], self._sizes)
        table.ravel()[self._pairs] = np.where(chances > 1e-6, chances, 0)
        return Policy(self._interface, [Table(self._interface.observations, table)])

    def _count_outcomes(self, steps: Transitions, inverses: np.ndarray) -> None:
        """Within a pair, steps count inversely to their chances, since the logging rule may have seen more."""
        ending = len(self._states) + 1
        pairs = np.searchsorted(self._pairs, pairs_of(steps))
        targets = np.where(steps.ended, ending, self.cells(steps.next_codes))
        weights = (self._tries / inverses)[pairs] / _propensities(steps)
        outcomes, places = np.unique(pairs * (ending + 1) + targets, return_inverse=True)
        counts = np.bincount(places, weights)
        self._outcome_pairs, self._targets = np.divmod(outcomes, ending + 1)
        self._sources = self._cell_of[self._pairs // self._habits.shape[1]][self._outcome_pairs]
        self._counts = counts
        self._shares = counts / self._tries[self._outcome_pairs]
        self._paid = np.bincount(places, weights * steps.rewards) / counts
        self._scatter = np.bincount(pairs, weights * (steps.rewards - self._paid[places]) ** 2)
        self._mean_paid = np.bincount(self._outcome_pairs, self._shares * self._paid)
        self._arrivals = np.bincount(targets, minlength=ending + 1) / len(steps)
        self._mean_reward = float(steps.rewards.mean())

    def _prior(self) -> np.ndarray:
        """Where a plan starts from. A baseline that forbids logged actions is met halfway, so they can be taken."""
        if self._reference.ravel()[self._pairs].all():
            return self._reference
        prior = self._reference.copy()
        prior[self._states] = (prior[self._states] + self._habits[self._states]) / 2
        return prior

    def _among_tried(self, chances: np.ndarray) -> np.ndarray:
        return np.asarray(chances / np.repeat(self._by_state(chances), self._sizes))

    def _by_state(self, amounts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(amounts, np.cumsum(self._sizes) - self._sizes, axis=-1)

    def _as_chains(self, policies: np.ndarray) -> tuple[Chains, np.ndarray]:
        cells = len(self._states) + 1
        sources = np.append(self._sources, np.full(cells + 1, cells - 1))
        targets = np.append(self._targets, np.arange(cells + 1))
        shares = np.hstack(
            [policies[:, self._outcome_pairs] * self._shares, np.tile(self._arrivals, (len(policies), 1))]
        )
        rewards = np.column_stack(
            [self._by_state(policies * self._mean_paid), np.full(len(policies), self._mean_reward)]
        )
        return Chains(cells, sources, targets, shares), rewards

    def _iterate(self, prior: np.ndarray, gamma: float) -> np.ndarray:
        """(plans, pairs). A plan's values are less its penalties, so it avoids states that are little known."""
        chains, rewards = self._as_chains(prior[None])
        values = chains.values(rewards, gamma, rewards)
        firsts = np.flatnonzero(np.diff(self._outcome_pairs, prepend=-1))
        for round in range(ROUNDS if gamma else 1):
            returns = self._paid + gamma * np.pad(values, ((0, 0), (0, 1)))[:, self._targets]
            action_values = np.add.reduceat(returns * self._shares, firsts, axis=1)
            if not round:
                errors = self._errors(returns[0], action_values[0])
            usual = np.repeat(self._by_state(action_values * prior), self._sizes, axis=1)
            action_values = usual + (action_values - usual) * self._tries / (self._tries + POOLED_TRIES)
            plans, penalties = cautious_step(prior, action_values, errors, self._sizes)
            if round < ROUNDS - 1 and gamma:
                chains, rewards = self._as_chains(plans)
                rewards[:, :-1] -= penalties
                values = chains.values(rewards, gamma, np.broadcast_to(values, rewards.shape))
        return plans

    def _errors(self, returns: np.ndarray, action_values: np.ndarray) -> np.ndarray:
        """(pairs,) the standard error of each action's value, from each outcome's return."""
        pairs = self._outcome_pairs
        squares = self._scatter + np.bincount(pairs, self._counts * (returns - action_values[pairs]) ** 2)
        variances = pooled_variances(squares, self._tries) if self._tries.max() > 1 else np.var(action_values)
        # Where nothing differs, the values' rounding must not pass for evidence.
        least = 1e-9 * np.abs(returns).max() + 1e-100
        return np.asarray(np.sqrt(variances / self._tries) + least)


def pooled_variances(squares: np.ndarray, tries: np.ndarray) -> np.ndarray:
    """Each pair's variance, from its sum of squared deviations. A few tries miss rare losses that others show."""
    repeated = tries > 1
    usual = np.mean(squares[repeated] / (tries[repeated] - 1)) if repeated.any() else 0.0
    return np.asarray((squares + POOLED_NOISE * usual) / (tries - 1 + POOLED_NOISE))


def pairs_of(steps: Transitions) -> np.ndarray:
    return np.asarray(steps.interface.observations.indices(steps.codes) * steps.interface.actions.count + steps.actions)


def _by_pair(steps: Transitions, amounts: np.ndarray | None) -> np.ndarray:
    shape = (steps.interface.observations.count, steps.interface.actions.count)
    return np.bincount(pairs_of(steps), amounts, shape[0] * shape[1]).reshape(shape).astype(np.float64)


def _shares(amounts: np.ndarray) -> np.ndarray:
    """Each row over its sum. An empty row gets the shares of all the rows together."""
    amounts = np.where(amounts.any(axis=1, keepdims=True), amounts, amounts.sum(axis=0))
    return np.asarray(amounts / amounts.sum(axis=1, keepdims=True))


def _propensities(steps: Transitions) -> np.ndarray:
    return np.ones(len(steps)) if steps.propensities is None else steps.propensities


def _as_table(policy: Policy, met: np.ndarray) -> np.ndarray:
    """(states, actions). A user's rule need not answer in states that the logs never met."""
    interface = policy.interface

    def ask(states: np.ndarray) -> np.ndarray:
        view = View(interface.observations.codes_at(states), interface.action_space.all_legal(len(states)))
        first = policy.distribution(view)
        if np.array_equal(first, policy.distribution(view)):
            return first
        return np.asarray(sum(policy.distribution(view) for _ in range(RANDOM_ASKINGS)) / RANDOM_ASKINGS)

    table = np.zeros((len(met), interface.actions.count))
    table[met] = ask(np.flatnonzero(met))
    with suppress(PolicyError):
        table[~met] = ask(np.flatnonzero(~met))
    return _shares(table)
