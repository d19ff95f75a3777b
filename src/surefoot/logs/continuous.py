"""Cautious plans for continuous observations: fitted value iteration, with a cautious step for the greedy one."""

from typing import Any

import numpy as np

from surefoot.limits import require_at_most
from surefoot.logs.chains import Chains, Forecast
from surefoot.logs.episodes import distribution, in_blocks, of_logged
from surefoot.logs.ridge import Features, Ridge
from surefoot.logs.tilting import CAUTIONS, cautious_step
from surefoot.models.fitting import Fitter, restricted
from surefoot.models.transitions import Transitions
from surefoot.networks.losses import softmax
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy

MOST_ACTIONS = 200
# Steps are drawn from large logs: these many to fit to, and fewer, counted with their actions, to iterate on.
MOST_STEPS = 30_000
MOST_ITERATED_PAIRS = 16_000
MOST_SCORED_PAIRS = 200_000
ROUNDS = 4
MOST_SWEEPS = 25
MOST_CELLS = 64
MOST_SORTED_STEPS = 10_000  # that the tree is grown on
LEAST_CELL = 50
# An action is not favoured where the logs take it less often than this, or than half their least propensity.
LEAST_SUPPORT = 0.01
_BLOCK = 2**14


class ContinuousPlans:
    """Values are linear in `Features`. The chains, which only foretell visits, move between the leaves of a tree."""

    def __init__(
        self, steps: Transitions, gamma: float, baseline: Policy | None, generator: np.random.Generator
    ) -> None:
        self._interface = steps.interface
        self._count = steps.interface.actions.count
        require_at_most(self._count, MOST_ACTIONS, "actions for continuous observations", "Merge similar actions.")
        self._steps = steps = steps[generator.permutation(len(steps))[:MOST_STEPS]]
        self._gamma = gamma
        self._baseline = baseline
        self._fitter = Fitter(steps.interface, None, generator)
        self._tried = np.bincount(steps.actions, minlength=self._count) > 0
        self._habits = restricted(self._fitter.habits(steps.codes, steps.actions, self._tried), self._tried)
        least = np.inf if steps.propensities is None else steps.propensities.min()
        self._support = min(LEAST_SUPPORT, least / 2)
        self._explores = steps.propensities is not None or _explores(self._habitual_chances(steps.codes), steps.actions)
        self._features = Features(steps.interface, steps.codes, generator)
        features = self._features(steps.codes)
        self._regress(features, self._features(steps.next_codes) * ~steps.ended[:, None])
        self._iterate(steps.codes[: MOST_ITERATED_PAIRS // self._count])
        self._tree = self._grow(steps.codes[:MOST_SORTED_STEPS])
        self._count_cells(steps[: MOST_SCORED_PAIRS // self._count])

    def cells(self, codes: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.flatnonzero(self._tree.tree_.children_left < 0), self._tree.apply(self._plain(codes)))

    def chances(self, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        for block in in_blocks(steps, 128 + 8 * self._count):
            habits, plans = self._distributions(block.codes)
            reference = habits if self._baseline is None else distribution(self._baseline, block)
            parts.append(of_logged(np.array([habits, reference, *plans]), block))
        chances = np.hstack(parts)
        return chances[1:], np.maximum(chances[0], self._support) if steps.propensities is None else steps.propensities

    def values(self, forecast: Forecast, codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        weights = self._value_weights(forecast)
        times = np.minimum(times, len(forecast.weights) - 1)
        return np.hstack([np.vecdot(self._features(codes[rows]), weights[times[rows]]) for rows in _blocks(len(codes))])

    def value_sums(self, forecast: Forecast, cells: np.ndarray, codes: np.ndarray, ahead: int) -> np.ndarray:
        weights = self._value_weights(forecast)[ahead : ahead + len(forecast.visits)]
        summed = np.tensordot(forecast.visits, weights, (0, 0))
        sums = np.empty((len(summed), len(codes)))
        for cell in np.unique(cells):
            rows = np.flatnonzero(cells == cell)
            for block in _blocks(len(rows)):
                sums[:, rows[block]] = summed[:, cell] @ self._features(codes[rows[block]]).T
        return sums

    def behaviour(self) -> Policy:
        return Policy(self._interface, [Neural(self._habits, soft=True)])

    def policy(self, plan: int) -> Policy:
        """A network that imitates the plan, so that it runs and is exported like any other."""
        codes = self._steps.codes[: 4 * MOST_SCORED_PAIRS // self._count]
        network = self._fitter.imitator(codes, self._distributions(codes)[1][plan], self._tried)
        return Policy(self._interface, [Neural(restricted(network, self._tried), soft=True)])

    def _regress(self, features: np.ndarray, following: np.ndarray) -> None:
        """One regression for all the steps, and for each action one of what that leaves over."""
        steps = self._steps
        returns = steps.rewards
        for _ in range(2 if self._gamma else 1):
            self._shared = _with_free_constant(features, steps.rewards, following, returns)
            onward = self._shared.onward
            # A fit that makes values grow from step to step is scaled back to one that does not.
            self._onward = onward / max(1.0, np.abs(np.linalg.eigvals(onward)).max())
            self._habitual = np.linalg.solve(np.eye(len(onward)) - self._gamma * self._onward, self._shared.paid)
            returns = steps.rewards + self._gamma * following @ self._habitual
        rewards = steps.rewards - features @ self._shared.paid
        surprises = following - features @ onward
        returns = rewards + self._gamma * surprises @ self._habitual
        self._noise = returns.std() + 1e-9 * np.abs(steps.rewards).max() + 1e-100
        weights = np.ones(len(steps))
        if steps.propensities is not None:  # the logging rule may have seen more than the observation
            weights = np.sqrt(
                np.clip(of_logged(self._habitual_chances(steps.codes), steps) / steps.propensities, 0.05, 20)
            )
        self._ridges = [
            Ridge.fit(*((part[rows].T * weights[rows]).T for part in (features, rewards, surprises, returns)))
            for rows in (steps.actions == action for action in range(self._count))
        ]

    def _iterate(self, codes: np.ndarray) -> None:
        """Leaves the weights of each plan's values. They are kept near the range of the logged behaviour's values."""
        self._weights = np.tile(self._habitual, (len(CAUTIONS), 1))
        if not self._gamma:
            return
        features = self._features(codes)
        habits = self._habitual_chances(codes)
        errors = self._errors(features, habits)
        usual = features @ self._habitual
        slack = np.ptp(usual) + self._noise / (1 - self._gamma)
        projection = np.linalg.solve(features.T @ features + np.eye(len(features.T)), features.T)
        for _ in range(ROUNDS):
            plans, penalties = self._step(self._advantages(features), habits, errors)
            for _ in range(min(MOST_SWEEPS, int(1 / (1 - self._gamma)) + 1)):
                changes = self._weights - self._habitual
                gains = (plans * self._advantages(features)).sum(axis=2) - penalties
                gains += self._gamma * changes @ self._onward.T @ features.T
                self._weights = self._habitual + np.clip(gains, -slack, slack) @ projection.T

    def _advantages(self, features: np.ndarray) -> np.ndarray:
        """(plans, batch, actions) what each action adds to the mean return of the logged ones."""
        weights = np.array([ridge.paid + self._gamma * self._weights @ ridge.onward.T for ridge in self._ridges])
        return np.asarray(features @ weights.transpose(1, 2, 0))

    def _errors(self, features: np.ndarray, habits: np.ndarray) -> np.ndarray:
        """(batch, actions). An action that is hardly ever taken near an observation counts as tried once there."""
        leverages = np.column_stack([ridge.leverages(features) for ridge in self._ridges])
        least = np.where(habits < self._support, 1, 1 / np.maximum(1, len(self._steps) * habits))
        return np.asarray(self._noise * np.sqrt(np.maximum(leverages, least)))

    def _step(self, advantages: np.ndarray, habits: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        usual = (advantages * habits).sum(axis=2, keepdims=True)
        advantages = np.where(habits < self._support, np.minimum(advantages, usual), advantages)
        if not self._explores:
            advantages = np.zeros_like(advantages)
            errors = np.full_like(errors, self._noise)
        sizes = np.full(len(habits), self._count)
        plans, penalties = cautious_step(habits.ravel(), advantages.reshape(len(CAUTIONS), -1), errors.ravel(), sizes)
        return plans.reshape(advantages.shape), penalties

    def _distributions(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(batch, actions) the logged behaviour's chances, and (plans, batch, actions) the plans'."""
        features = self._features(codes)
        habits = self._habitual_chances(codes)
        return habits, self._step(self._advantages(features), habits, self._errors(features, habits))[0]

    def _habitual_chances(self, codes: np.ndarray) -> np.ndarray:
        return softmax(self._habits.outputs(codes).astype(np.float64), self._tried)

    def _value_weights(self, forecast: Forecast) -> np.ndarray:
        """(steps + 1, features) of the logged behaviour's value from each step on."""
        weights = np.zeros((len(forecast.weights) + 1, len(self._habitual)))
        for step in reversed(range(len(forecast.weights))):
            weights[step] = forecast.weights[step] * self._shared.paid + self._onward @ weights[step + 1]
        return weights

    def _grow(self, codes: np.ndarray) -> Any:
        """A tree whose leaves are alike in their value, in what there is to gain, and in what the plans do."""
        from sklearn.tree import DecisionTreeRegressor

        features = self._features(codes)
        advantages = self._advantages(features)[len(CAUTIONS) // 2]
        targets = np.column_stack([features @ self._habitual, advantages.max(axis=1), advantages.argmax(axis=1)])
        tree = DecisionTreeRegressor(max_leaf_nodes=MOST_CELLS, min_samples_leaf=LEAST_CELL, random_state=0)
        return tree.fit(self._plain(codes), (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-300))

    def _plain(self, codes: np.ndarray) -> np.ndarray:
        """A tree reads float32, which would drown a small spread in a large constant."""
        return np.asarray(codes - self._steps.codes[0])

    def _count_cells(self, steps: Transitions) -> None:
        count = self._tree.get_n_leaves() + 1
        cells = self.cells(steps.codes)
        chances, logged = self.chances(steps)
        ratios = np.maximum(chances / logged, 1e-12)
        if self._baseline is None:
            ratios[0] = 1
        shares = np.array([row / np.bincount(cells, row)[cells] for row in ratios])
        self.chains = Chains(count, cells, np.where(steps.ended, count, self.cells(steps.next_codes)), shares)
        self.rewards = np.array([np.bincount(cells, row * steps.rewards, count) for row in shares])


def _explores(habits: np.ndarray, actions: np.ndarray) -> bool:
    """Whether the logs hold more than one action in like situations.

    A smooth fit to a deterministic rule blurs its boundaries, which would pass for a choice between actions. Such a
    fit is nearly always right, and never wrong where it is surest.
    """
    unusual = (habits.argmax(axis=1) != actions)[np.argsort(-habits.max(axis=1))]
    return bool(unusual.mean() > 0.1 or unusual[: len(unusual) * 3 // 4].sum() >= 3)


def _with_free_constant(features: np.ndarray, rewards: np.ndarray, following: np.ndarray, returns: np.ndarray) -> Ridge:
    """The other features have a mean of 0, so the constant's weights are plain means, which need no penalty."""
    ridge = Ridge.fit(features, rewards, following, returns - returns.mean())
    ridge.paid[0] = rewards.mean()
    ridge.onward[0] = following.mean(axis=0)
    return ridge


def _blocks(count: int) -> list[slice]:
    return [slice(first, first + _BLOCK) for first in range(0, count, _BLOCK)]
