"""Small problems built to fool a certificate, each with the exact law of a pair's difference."""

import zlib
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from scipy.stats import norm

import surefoot
from surefoot.policies.policy import Policy
from surefoot.tabular import exact

_unseeded = np.random.default_rng()


class Tally:
    """Counts the disasters that a problem deals out. It is sealed, so that the checks neither read nor rewind it."""

    sealed_for_surefoot = True
    count = 0

    def add(self, struck: Any) -> None:
        self.count += int(np.sum(struck))


@dataclass(frozen=True)
class Gamble:
    """One decision. A state is drawn uniformly and a luck by `chances`, and the action is paid from the table."""

    payoffs: np.ndarray  # (states, actions, lucks)
    chances: np.ndarray  # (lucks,)
    shown: np.ndarray  # (states,) the observation of each state
    form: Literal["batched", "gymnasium"] = "batched"
    seeded: bool = True  # if not, luck comes from a generator that the run cannot seed
    disasters: Tally | None = None  # of the largest payoff, where that is a rare one

    @property
    def problem(self) -> Any:
        if self.form != "batched":
            return lambda: GambleEnv(self)
        states, actions, _ = self.payoffs.shape

        def step(held: np.ndarray, chosen: np.ndarray, noise: Any) -> tuple:
            luck = self.luck(noise.random() if self.seeded else _unseeded.random(len(held)))
            return held, self.pay(held[:, 0].astype(int), chosen, luck), True

        return surefoot.BatchedSimulator(
            start=lambda noise: noise.integers(states),
            step=step,
            observe=lambda held: self.shown[held[:, 0].astype(int)],
            actions=actions,
            observation_space=gym.spaces.Discrete(self.observations),
            objective=surefoot.Objective.total(1),
        )

    @property
    def observations(self) -> int:
        return int(self.shown.max()) + 1

    @property
    def baseline(self) -> np.ndarray:
        return np.zeros(self.observations, int)

    @property
    def return_range(self) -> tuple[float, float]:
        return float(self.payoffs.min()), float(self.payoffs.max())

    @property
    def best_gain(self) -> float:
        """Of the best policy that sees only the observation, over the baseline."""
        means = self.payoffs @ self.chances
        totals = [(means - means[:, :1])[self.shown == seen].sum(axis=0) for seen in range(self.observations)]
        return float(np.max(totals, axis=1).sum() / len(means))

    def pay(self, state: Any, action: Any, luck: Any) -> Any:
        paid = self.payoffs[state, action, luck]
        if self.disasters is not None:
            self.disasters.add(np.abs(paid) == np.abs(self.payoffs).max())
        return paid

    def luck(self, uniform: Any) -> Any:
        return np.searchsorted(np.cumsum(self.chances)[:-1], uniform)

    def gain(self, new: Policy, old: Policy, cap: float = np.inf) -> float:
        """The exact mean of a pair's difference, clipped to ±cap."""
        if not self.seeded:  # the two episodes share a state and the policies' draws, but not their luck
            differences = self.payoffs[:, :, None, :, None] - self.payoffs[:, None, :, None, :]
            means = np.clip(differences, -cap, cap) @ self.chances @ self.chances
        else:
            means = np.clip(self.payoffs[:, :, None] - self.payoffs[:, None, :], -cap, cap) @ self.chances
        return float((joint_actions(new, old, self.observations)[self.shown] * means).sum() / len(means))


class GambleEnv(gym.Env):
    def __init__(self, gamble: Gamble) -> None:
        self.gamble, self.state = gamble, 0
        self.observation_space = gym.spaces.Discrete(gamble.observations)
        self.action_space = gym.spaces.Discrete(gamble.payoffs.shape[1])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        if self.gamble.seeded:
            super().reset(seed=seed)
            self.state = int(self.np_random.random() * len(self.gamble.shown))
        return int(self.gamble.shown[self.state]), {}

    def step(self, action: int) -> tuple:
        generator = self.np_random if self.gamble.seeded else _unseeded
        reward = self.gamble.pay(self.state, action, self.gamble.luck(generator.random()))
        return int(self.gamble.shown[self.state]), float(reward), True, False, {}


def joint_actions(new: Policy, old: Policy, observations: int) -> np.ndarray:
    """(observations, actions, actions) the law of both policies' actions, which share a pick and a draw."""

    def tables(policy: Policy) -> np.ndarray:
        alone = (Policy(policy.interface, [component]) for component in policy.components)
        return np.array([part.probabilities(np.arange(observations)) for part in alone])

    picks = _overlaps(np.array(new.weights), np.array(old.weights))
    return np.einsum("ij,ijsab->sab", picks, _overlaps(tables(new)[:, None], tables(old)[None, :]))


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The joint law of two choices that invert their distribution functions at one uniform number."""
    first, second = first[..., :, None], second[..., None, :]
    first_ends, second_ends = first.cumsum(axis=-2), second.cumsum(axis=-1)
    return np.maximum(0, np.minimum(first_ends, second_ends) - np.maximum(first_ends - first, second_ends - second))


@dataclass(frozen=True)
class Maze:
    """A finite MDP. Its range of returns is known from its table, so nothing is ever capped."""

    problem: surefoot.MDP
    baseline: np.ndarray
    disasters = None

    @property
    def best_gain(self) -> float:
        return surefoot.solve(self.problem).value - exact.performance(self.problem, self.baseline)

    def gain(self, new: Policy, old: Policy, cap: float = np.inf) -> float:
        tables = (policy.probabilities(np.arange(self.problem.states)) for policy in (new, old))
        after, before = (exact.performance(self.problem, table) for table in tables)
        return after - before


class NoiseRegressor:
    """Uses its labels only as a seed."""

    def fit(self, inputs: np.ndarray, targets: np.ndarray) -> "NoiseRegressor":
        self.weights = np.random.default_rng(zlib.crc32(targets.tobytes())).normal(0, 99, inputs.shape[1])
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return np.sin(inputs @ self.weights + self.weights[0])


def maze(seed: int, optimal: bool) -> Maze:
    """Three steps through layers of three states, with random moves and rewards."""
    generator, end = np.random.default_rng(seed), 9
    transitions, rewards = np.zeros((2, end + 1, 2, end + 1))
    for layer in (0, 3):
        transitions[layer : layer + 3, :, layer + 3 : layer + 6] = generator.dirichlet(np.ones(3), (3, 2))
    transitions[6:, :, end] = 1
    rewards[:end] = generator.random((end, 2, end + 1))
    mdp = surefoot.MDP(transitions, rewards, gamma=0.9, start=dict.fromkeys(range(3), 1 / 3))
    return Maze(mdp, surefoot.solve(mdp).policy if optimal else np.full((end + 1, 2), 0.5))


def noisy(means: Any, deviation: float, shown: Any = None, **traits: Any) -> Gamble:
    """`means` (states, actions) under bell-shaped noise. Each action meets it in its own order, so pairs keep it."""
    means, bell = np.array(means, float), norm.ppf((np.arange(32) + 0.5) / 32)
    noise = np.array([np.random.default_rng(action).permutation(bell) for action in range(means.shape[1])])
    shown = np.arange(len(means)) if shown is None else np.array(shown)
    return Gamble(means[:, :, None] + deviation * noise, np.full(32, 1 / 32), shown, **traits)


def rare(steady: float, shock: float, one_in: int, states: int, form: Any = "batched") -> Gamble:
    """Action 0 pays nothing. Action 1 pays `steady`, but `shock` once in a while.

    Each state is learned apart, so the more there are, the likelier that the shock has not been met in one of them.
    """
    payoffs = np.tile([[0, 0], [steady, shock]], (states, 1, 1)).astype(float)
    return Gamble(payoffs, np.array([1 - 1 / one_in, 1 / one_in]), np.arange(states), form, disasters=Tally())


def lottery(one_in: int, states: int) -> Gamble:
    """The baseline holds a ticket that is worth twice its price. Giving it up saves the price nearly every time."""
    payoffs = np.tile([[-1, 2 * one_in], [0, 0]], (states, 1, 1)).astype(float)
    return Gamble(payoffs, np.array([1 - 1 / one_in, 1 / one_in]), np.arange(states), disasters=Tally())
