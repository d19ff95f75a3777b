"""Problems whose true values are known, the rules that write their logs, and SPIBB to compare with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces

import surefoot
from surefoot.policies.components import View


@dataclass(frozen=True)
class Logged:
    """Episodes start in state 0, unless `start` says otherwise. The last successor is the ending."""

    successors: np.ndarray  # (states, actions, outcomes)
    chances: np.ndarray  # (states, actions, outcomes)
    paid: np.ndarray  # (states + 1,) the reward for arriving
    gamma: float
    behaviour: np.ndarray  # (states, actions)
    start: np.ndarray | None = None

    @cached_property
    def starts(self):
        return np.eye(len(self.behaviour))[0] if self.start is None else self.start

    def action_values(self, policy):
        states = len(policy)
        places = np.arange(states)[:, None, None] * (states + 1) + self.successors
        chain = np.bincount(places.ravel(), (policy[..., None] * self.chances).ravel(), states * (states + 1))
        chain = chain.reshape(states, states + 1)
        values = np.linalg.solve(np.eye(states) - self.gamma * chain[:, :-1], chain @ self.paid)
        return (self.chances * (self.paid + self.gamma * np.append(values, 0))[self.successors]).sum(axis=2)

    def value(self, policy):
        return float(self.starts @ (policy * self.action_values(policy)).sum(axis=1))

    @cached_property
    def best_policy(self):
        policy = self.behaviour
        for _ in range(12):
            policy = np.eye(policy.shape[1])[self.action_values(policy).argmax(axis=1)]
        return policy

    @cached_property
    def logged_value(self):
        return self.value(self.behaviour)

    @cached_property
    def room(self):
        return self.value(self.best_policy) - self.logged_value

    def gain(self, policy):
        """Of a table, or of a Surefoot policy."""
        table = policy if isinstance(policy, np.ndarray) else chances_at(policy, np.arange(len(self.behaviour)))
        return self.value(table) - self.logged_value

    def logs(self, episodes, limit, generator, propensities=False):
        states, actions = self.behaviour.shape
        alive = np.arange(episodes)
        state = generator.choice(states, episodes, p=self.starts)
        choices = self.behaviour.cumsum(axis=1)[:, :-1]
        outcomes = self.chances.cumsum(axis=2)[..., :-1]
        columns = []
        for _ in range(limit):
            draws = generator.random((2, len(alive), 1))
            action = (choices[state] < draws[0]).sum(axis=1)
            after = self.successors[state, action, (outcomes[state, action] < draws[1]).sum(axis=1)]
            columns.append((alive, state, action, after))
            alive, state = alive[after < states], after[after < states]
            if not len(alive):
                break
        episode, state, action, after = map(np.concatenate, zip(*columns, strict=True))
        return surefoot.Transitions.from_arrays(
            state,
            action,
            self.paid[after],
            after % states,
            after == states,
            episodes=episode,
            observation_space=spaces.Discrete(states),
            action_space=spaces.Discrete(actions),
            propensities=self.behaviour[state, action] if propensities else None,
        )


def wet_chicken(exploring=0.1):
    """A canoe above a waterfall, on a 5 by 5 river. The rule makes for the middle, and holds still there."""
    moves = [(0, 0), (-1, 0), (-2, 0), (0, -1), (0, 1)]
    successors = np.zeros((25, 5, 6), int)
    chances = np.zeros((25, 5, 6))
    behaviour = np.full((25, 5), exploring / 5)
    for x, y in np.ndindex(5, 5):
        for action, (along, across) in enumerate(moves):
            centre = x + along + 0.6 * y
            turbulence = 3.5 - 0.6 * y
            below = np.clip((np.arange(5) + 0.5 - centre + turbulence) / (2 * turbulence), 0, 1)
            chances[5 * x + y, action] = np.diff(below, prepend=0, append=1)
            successors[5 * x + y, action, :5] = 5 * np.arange(5) + np.clip(y + across, 0, 4)
        behaviour[5 * x + y, 2 if x > 2 else 4 if y < 2 else 3 if y > 2 else int(x == 2)] += 1 - exploring
    return Logged(successors, chances, np.append(np.arange(25) // 5, 0.0), 0.95, behaviour)


def random_mdp(generator, quality):
    """50 states, 4 actions and 4 successors. The goal, which pays 1, is the state that is hardest to reach.

    The rule is a softmax of noisy optimal values, `quality` of the way from the uniform policy's value to the optimum.
    """
    successors = generator.random((50, 4, 50)).argsort(axis=2)[..., :4]
    chances = generator.dirichlet(np.ones(4), (50, 4))
    reach = np.eye(50)
    for _ in range(40):
        reach = np.maximum(np.eye(50), 0.95 * (chances * reach[:, successors]).sum(axis=3).max(axis=2))
    goal = np.where(reach[:, 0] > 0.2, reach[:, 0], 1).argmin()
    parts = (np.where(successors == goal, 50, successors), chances, np.eye(51)[50], 0.95)
    uniform = Logged(*parts, np.full((50, 4), 0.25))
    best = uniform.action_values(uniform.best_policy)
    scores = best + (1 - quality) * best.std(axis=1).mean() * generator.normal(size=best.shape)
    for coolness in 1.25 ** np.arange(40):
        weights = np.exp(coolness * (scores - scores.max(axis=1, keepdims=True)))
        problem = Logged(*parts, weights / weights.sum(axis=1, keepdims=True))
        if problem.logged_value >= uniform.logged_value + quality * uniform.room:
            break
    return problem


def ward(generator, states=700, actions=25):
    """A patient's severity wanders until discharge, which pays 1, or death. Most of the treatments are rarely given.

    A treatment's effect differs from state to state. Common ones are a little better than rare ones, on average.
    """
    severity = np.linspace(0, 1, states + 1)[:states]
    ranks = generator.random((states, actions)).argsort(axis=1)
    behaviour = (ranks + 1.0) ** -1.5
    harm = 0.5 * generator.normal(size=(states, actions)) + 0.2 * np.log1p(ranks)
    nearby = np.arange(states)[:, None, None] + states * (0.1 * generator.normal(size=(states, actions, 8)))
    onward = np.clip(np.abs(nearby + 0.04 * states * (harm[..., None] - 0.2)), 0, states - 1).astype(int)
    dying = np.minimum(0.5, 0.08 * severity[:, None] ** 2 * np.exp(harm))
    leaving = np.broadcast_to(0.12 * (1 - severity[:, None]), dying.shape)
    moving = generator.dirichlet(np.ones(8), dying.shape) * (1 - dying - leaving)[..., None]
    # Discharge is a state of its own, which pays on arrival and then ends the episode.
    successors = np.dstack([onward, np.full(dying.shape, states), np.full(dying.shape, states + 1)])
    successors = np.vstack([successors, np.full((1, actions, 10), states + 1)])
    chances = np.vstack([np.dstack([moving, leaving, dying]), np.full((1, actions, 10), 0.1)])
    behaviour = np.vstack([behaviour / behaviour.sum(axis=1, keepdims=True), np.eye(actions)[0]])
    start = np.append(np.exp(-(((severity - 0.4) / 0.25) ** 2)), 0)
    return Logged(successors, chances, np.eye(states + 2)[states], 1.0, behaviour, start / start.sum())


class Counted:
    """The maximum-likelihood model of some logs, and two plans in it."""

    def __init__(self, logs, gamma):
        self.shape = (logs.interface.observations.count, logs.interface.actions.count)
        self.gamma = min(gamma, 0.999)
        self.states = logs.codes[:, 0].astype(int)
        self.after = logs.next_codes[:, 0].astype(int)
        self.pairs = self.states * self.shape[1] + logs.actions
        self.logs = logs
        self.tries = self._by_pair(None)
        seen = np.where(self.tries.any(axis=1, keepdims=True), self.tries, self.tries.sum(axis=0))
        self.frequencies = seen / seen.sum(axis=1, keepdims=True)

    def spibb(self, threshold, behaviour):
        """Π_b-SPIBB (Laroche, Trichelair and Tachet des Combes, 2019): a pair with fewer visits keeps its chance."""
        return self._iterate(self.tries >= threshold, behaviour * (self.tries < threshold), behaviour)

    def minimum_count(self, threshold, behaviour):
        """The best action among those with that many visits, or the behaviour where there is none."""
        allowed = self.tries >= threshold
        return self._iterate(allowed, behaviour * ~allowed.any(axis=1, keepdims=True), behaviour)

    def _iterate(self, allowed, kept, policy):
        for _ in range(20):
            best = np.where(allowed, self._action_values(policy), -np.inf).argmax(axis=1)
            before = policy
            policy = kept + np.eye(self.shape[1])[best] * np.maximum(0, 1 - kept.sum(axis=1, keepdims=True))
            if np.array_equal(policy, before):
                break
        return policy

    def _action_values(self, policy):
        states = self.shape[0]
        shares = (policy / np.maximum(self.tries, 1)).ravel()[self.pairs]
        chain = np.bincount(self.states * states + self.after, shares * ~self.logs.ended, states**2)
        rewards = np.bincount(self.states, shares * self.logs.rewards, states)
        values = np.linalg.solve(np.eye(states) - self.gamma * chain.reshape(states, states), rewards)
        returns = self.logs.rewards + self.gamma * values[self.after] * ~self.logs.ended
        return self._by_pair(returns) / np.maximum(self.tries, 1)

    def _by_pair(self, amounts):
        return np.bincount(self.pairs, amounts, self.shape[0] * self.shape[1]).reshape(self.shape)


@dataclass(frozen=True)
class Offers:
    """One decision for each customer: one of four offers, whose worth depends on three numbers or on a segment."""

    finite: bool
    logger: str  # "uniform", "greedy" or "softmax"
    noise: str  # "coin" or "normal"

    def customers(self, count, generator):
        """(count, 3) their numbers, and the observations that stand for them."""
        if not self.finite:
            return (numbers := generator.normal(size=(count, 3))), numbers
        segments = generator.integers(20, size=count)
        return np.random.default_rng(0).normal(size=(20, 3))[segments], segments

    def means(self, numbers):
        x, y, z = numbers.T
        return 0.1 + 0.8 / (1 + np.exp(-1.5 * np.column_stack([x, -x, y * np.sign(z), np.abs(y) - 1]) - z[:, None] / 2))

    def behaviour(self, numbers):
        if self.logger == "greedy":
            return 0.05 + 0.8 * np.eye(4)[(numbers[:, 1] > 0) + 2 * (numbers[:, 2] > 0)]
        weights = np.exp((self.logger == "softmax") * 0.7 * numbers[:, [1, 2, 0, 0]] * [1, 1, 1, -1])
        return weights / weights.sum(axis=1, keepdims=True)

    def logs(self, count, generator, propensities=True):
        numbers, observations = self.customers(count, generator)
        chances = self.behaviour(numbers)
        actions = (chances.cumsum(axis=1)[:, :-1] < generator.random((count, 1))).sum(axis=1)
        means = self.means(numbers)[np.arange(count), actions]
        rewards = generator.random(count) < means if self.noise == "coin" else generator.normal(means, 0.3)
        logged = chances[np.arange(count), actions] if propensities else None
        return surefoot.Transitions.from_arrays(observations, actions, rewards, propensities=logged)

    def gain_and_room(self, policy):
        """On 20,000 fixed customers, with no noise in the rewards."""
        numbers, observations = self.customers(20_000, np.random.default_rng(1))
        means = self.means(numbers)
        before = (self.behaviour(numbers) * means).sum(axis=1).mean()
        return (chances_at(policy, observations) * means).sum(axis=1).mean() - before, means.max(axis=1).mean() - before


@dataclass(frozen=True)
class Tank:
    """A level drifts for 20 steps, and costs its square. The rule steers towards 1 and not 0, and explores."""

    exploring: float = 0.3
    effect: float = 0.4  # of an action on the level

    def behaviour(self, seen):
        return self.exploring / 3 + (1 - self.exploring) * np.eye(3)[np.digitize(-seen[:, 0], [-1.3, -0.7])]

    def play(self, chances, episodes, generator):
        """Yields each step's observations, actions, rewards and next observations. The second number is noise."""
        seen = generator.normal(size=(episodes, 2))
        for _ in range(20):
            actions = (chances(seen).cumsum(axis=1)[:, :-1] < generator.random((episodes, 1))).sum(axis=1)
            after = generator.normal(size=(episodes, 2))
            after[:, 0] = 0.9 * seen[:, 0] + self.effect * (actions - 1) + 0.3 * after[:, 0]
            yield seen, actions, -(after[:, 0] ** 2), after
            seen = after

    def logs(self, episodes, generator):
        columns = map(np.concatenate, zip(*self.play(self.behaviour, episodes, generator), strict=True))
        return surefoot.Transitions.from_arrays(*columns, episodes=np.tile(np.arange(episodes), 20))

    def gain(self, policy):
        """On 4,000 pairs of episodes."""
        before, after = (
            sum(rewards.mean() for _, _, rewards, _ in self.play(chances, 4_000, np.random.default_rng(1)))
            for chances in (self.behaviour, lambda seen: chances_at(policy, seen))
        )
        return after - before


def chances_at(policy, observations):
    """As `policy.probabilities`, without its check of each observation."""
    codes = observations.reshape(len(observations), -1).astype(float)
    return policy.distribution(View(codes, policy.interface.action_space.all_legal(len(codes))))
