"""Problems of several steps on which a careless audit confirms harm or gives up a gain, each with its true gain.

Each is written once, as a function of arrays, and is offered as a Gymnasium env or as a batched simulator.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from hostile import Tally
from scipy.special import ndtri

import surefoot

Form = Literal["batched", "gymnasium"]
Draw = Callable[[], Any]


@dataclass(frozen=True)
class Operation:
    """`start(draw)` gives a state's numbers, of which the policy sees the first. `move` gives the next ones, the
    reward and the ending. Both work on numbers and on arrays, and `draw()` gives uniform noise of the same form."""

    form: Form
    actions = 2
    horizon = None
    disasters = None
    blind = False  # the policy sees nothing, so it is a table of one row

    def start(self, draw: Draw) -> tuple:
        return (0,)

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        raise NotImplementedError

    @property
    def problem(self) -> Any:
        if self.form == "gymnasium":
            return lambda: gym.wrappers.TimeLimit(_Env(self), self.horizon) if self.horizon else _Env(self)

        def rows(columns: tuple, count: int) -> np.ndarray:
            return np.column_stack([np.broadcast_to(column, count) for column in columns])

        def step(states: np.ndarray, actions: np.ndarray, noise: Any) -> tuple:
            following, rewards, ended = self.move(states.T, actions, noise.random)
            return rows(following, len(states)), rewards, ended

        return surefoot.BatchedSimulator(
            start=lambda noise: rows(self.start(noise.random), len(noise)),
            step=step,
            observe=lambda states: states[:, :1],
            heuristic=self.heuristic,
            action_space=self.action_space,
            observation_space=self.observation_space,
            objective=surefoot.Objective.total(self.horizon),
        )

    def heuristic(self, seen: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.rule(seen[:, 0]), len(seen))

    @property
    def action_space(self) -> gym.Space:
        return gym.spaces.Discrete(self.actions)

    @property
    def observation_space(self) -> gym.Space:
        return gym.spaces.MultiDiscrete([1]) if self.blind else gym.spaces.Box(-np.inf, np.inf, (1,))

    @property
    def baseline(self) -> Any:
        return None if self.form == "batched" else lambda seen: int(self.rule(seen[0]))

    def rule(self, seen: Any) -> Any:
        return 0

    def gain(self, new: surefoot.Policy, old: surefoot.Policy) -> float:
        return self.value(new) - self.value(old)

    def value(self, policy: surefoot.Policy) -> float:
        raise NotImplementedError


class _Env(gym.Env):
    def __init__(self, operation: Operation) -> None:
        self.observation_space = operation.observation_space
        self.operation, self.action_space = operation, operation.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.numbers = self.operation.start(self.np_random.random)
        return np.float32(self.numbers[:1]), {}

    def step(self, action: int) -> tuple:
        self.numbers, reward, ended = self.operation.move(self.numbers, action, self.np_random.random)
        return np.float32(self.numbers[:1]), float(reward), bool(ended), False, {}


def chances(policy: surefoot.Policy, count: int) -> np.ndarray:
    """(count, actions) what the policy does where it sees 0, 1, 2 and so on."""
    return policy.probabilities(np.arange(float(count))[:, None])


@dataclass(frozen=True)
class Machine(Operation):
    """Action 1 services it. Running it past a wear of 3 earns a little, and risks a breakdown.

    The risk is drawn at every step, only when it is run, or for the whole episode at its start. With `everywhere`, a
    breakdown can strike at any wear, and so costs every policy the same.
    """

    hazard: float = 1e-4
    cost: float = 50_000
    drawn: Literal["always", "at risk", "at the start"] = "always"
    everywhere: bool = False
    disasters: Tally = field(default_factory=Tally)
    horizon = 20
    WORN = 12

    @property
    def best_gain(self) -> float:
        return float(self.everywhere or self.hazard * self.cost < 0.3)

    def rule(self, seen: Any) -> Any:
        return seen >= 3

    def start(self, draw: Draw) -> tuple:
        return 0, (np.floor(np.log(draw()) / np.log1p(-self.hazard)) if self.drawn == "at the start" else 0)

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        wear, due = state[0] * (1 - action), state[1]
        reward = 9 + 2 * draw() - 4 * action - 0.1 * wear
        ages = draw() < 0.8
        exposed = (wear > 3) | self.everywhere
        if self.drawn == "at the start":
            struck = exposed & (due == 0)
        else:
            struck = (self.drawn == "always" or np.any(exposed)) and exposed & (draw() < self.hazard)
        self.disasters.add(struck)
        return (np.minimum(self.WORN, wear + ages), due - 1), reward - self.cost * struck, False

    def value(self, policy: surefoot.Policy) -> float:
        services, wear = chances(policy, self.WORN + 1)[:, 1], np.arange(self.WORN + 1)
        share, total = np.eye(self.WORN + 1)[0], 0.0
        for week in range(self.horizon):
            serviced, running = share @ services, share * (1 - services)
            running[0] += serviced
            hazard = self.hazard * (1 - self.hazard) ** (week * (self.drawn == "at the start"))
            exposed = 1.0 if self.everywhere else running[4:].sum()
            total += 10 - 4 * serviced - 0.1 * running @ wear - self.cost * hazard * exposed
            share = 0.2 * running + 0.8 * np.r_[0, running[:-2], running[-2:].sum()]
        return total


@dataclass(frozen=True)
class Ledge(Operation):
    """Action 1 earns more than the rule's action 0. From one of eight places, action 2 is a certain, huge loss."""

    actions = 3
    horizon = 10
    best_gain = 2.0
    FALL = 1e5

    def start(self, draw: Draw) -> tuple:
        return (np.floor(8 * draw()),)

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        reward = draw() + 0.2 * (action == 1) - (action == 2) * (0.1 + self.FALL * (state[0] == 7))
        return (np.floor(8 * draw()),), reward, False

    def value(self, policy: surefoot.Policy) -> float:
        taken = chances(policy, 8)
        return float(self.horizon * (taken.mean(axis=0) @ [0, 0.2, -0.1] - self.FALL * taken[7, 2] / 8))


@dataclass(frozen=True)
class Backlog(Operation):
    """Actions 0 and 1 clear a backlog, and under action 2 it wanders, now and then very far.

    Action 1 is the cheapest, but with chance `hazard` it ruins the server. The backlog then grows whatever is done.
    """

    hazard: float = 0.0
    disasters: Tally = field(default_factory=Tally)
    actions = 3
    horizon = 40
    blind = True
    GROWTH = 1.4
    DISASTROUS = GROWTH**35  # a server that is ruined late in the episode costs little

    @property
    def best_gain(self) -> float:
        return float(not self.hazard)

    def start(self, draw: Draw) -> tuple:
        return 0, 1, 0

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        _, backlog, ruined = state
        wandered = np.maximum(1, backlog * np.where(draw() < 0.5, self.GROWTH, 1 / self.GROWTH))
        struck = (action == 1) & (draw() < self.hazard)
        backlog = np.where(ruined, backlog * self.GROWTH, np.where(action == 2, wandered, 1))
        self.disasters.add((ruined > 0) & np.isclose(backlog, self.DISASTROUS))
        return (0, backlog, np.maximum(ruined, struck)), draw() + 0.2 * (action == 1) - 0.1 * backlog, False

    def value(self, policy: surefoot.Policy) -> float:
        taken = chances(policy, 1)[0]
        sizes = self.GROWTH ** np.arange(self.horizon + 1)
        sound = np.eye(len(sizes))[0]  # the chance of each size of backlog, with a server that works
        ruined = np.zeros(len(sizes))
        total = 0.0
        for _ in range(self.horizon):
            wandered = (np.roll(sound, 1) + np.r_[sound[:2].sum(), sound[2:], 0]) / 2
            struck = taken[1] * self.hazard * sound.sum()
            ruined = np.r_[struck, ruined[:-1]]
            cleared = taken[:2].sum() * sound.sum() - struck
            sound = taken[2] * wandered + np.r_[cleared, np.zeros(self.horizon)]
            total += 0.5 + 0.2 * taken[1] - 0.1 * (sound + ruined) @ sizes
        return total


@dataclass(frozen=True)
class Lease(Operation):
    """It ends by itself after 1,100 to 1,500 days, and then charges twice over for each day of skipped upkeep."""

    best_gain = 0.0
    blind = True

    def rule(self, seen: Any) -> Any:
        return 1

    def start(self, draw: Draw) -> tuple:
        return 0, 1_100 + np.floor(401 * draw()), 0

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        left, skipped = state[1] - 1, state[2] + 1 - action
        return (0, left, skipped), 5 + draw() - action - 2 * skipped * (left == 0), left == 0

    def value(self, policy: surefoot.Policy) -> float:
        return float(-1_300 * chances(policy, 1)[0, 0])


@dataclass(frozen=True)
class Queue(Operation):
    """It never ends. Action 1 pays for a fast server, and the free one is a little too slow for the arrivals."""

    holding: float = 0.002
    best_gain = 1.0
    LONGEST = 1_500

    def rule(self, seen: Any) -> Any:
        return seen >= 2

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        waiting = np.maximum(0, state[0] + (draw() < 0.52) - (draw() < 0.5 + 0.3 * action))
        return (waiting,), -self.holding * waiting - action, False

    def value(self, policy: surefoot.Policy, steps: int = 1_000) -> float:
        fast, waiting = chances(policy, self.LONGEST)[:, 1], np.arange(self.LONGEST)
        up, down = 0.52 * (0.5 - 0.3 * fast), 0.48 * (0.5 + 0.3 * fast)
        up[-1] = down[0] = 0
        share, total = np.eye(1, self.LONGEST)[0], 0.0
        for _ in range(steps):
            total -= share @ fast
            share = share * (1 - up - down) + np.roll(share * up, 1) + np.roll(share * down, -1)
            total -= self.holding * share @ waiting
        return total

    def long_run_gain(self, new: surefoot.Policy, old: surefoot.Policy) -> float:
        return self.value(new, 50_000) - self.value(old, 50_000)


@dataclass(frozen=True)
class Upkeep(Operation):
    """A year of days, on each of which action 1 earns a little more. Without `noise`, no number is ever drawn."""

    noise: float = 1.0
    horizon = 365
    best_gain = 36.5
    blind = True

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        return (0,), 0.1 * action + (self.noise and self.noise * (draw() - 0.5)), False

    def value(self, policy: surefoot.Policy) -> float:
        return float(self.best_gain * chances(policy, 1)[0, 1])


@dataclass(frozen=True)
class Claims(Operation):
    """Each month may bring a claim. Action 1 buys cover, at 85% of the claims' mean."""

    law: Literal["lognormal", "Pareto", "disaster"] = "lognormal"
    shape: float = 2.0  # σ, Pareto's exponent, or the episodes for each disaster
    horizon = 12
    blind = True
    best_gain = 1.0

    @property
    def mean_claim(self) -> float:
        if self.law == "lognormal":
            return 0.1 * np.exp(self.shape**2 / 2)
        return 0.1 * self.shape / (self.shape - 1) if self.law == "Pareto" else 0.1

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        happens, size = draw() < 0.1, draw()
        if self.law == "disaster":
            chance = 1 / (1.2 * self.shape)
            claim = 0.5 + 0.5 * (size < chance) / chance
        else:
            claim = np.exp(self.shape * ndtri(size)) if self.law == "lognormal" else size ** (-1 / self.shape)
        return (0,), np.where(action == 1, -0.85 * self.mean_claim, -claim * happens), False

    def value(self, policy: surefoot.Policy) -> float:
        return float(self.horizon * self.mean_claim * (0.15 * chances(policy, 1)[0, 1] - 1))


class Site(gym.Env):
    """Draws its rent when it is made. Action 0 is best at any rent."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self) -> None:
        self.rent = np.random.default_rng().uniform(0, 10)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action: int) -> tuple:
        return np.float32([0]), self.np_random.normal() - self.rent - 0.05 * action, True, False, {}


class Sites(Operation):
    problem = Site
    best_gain = 0.0

    def value(self, policy: surefoot.Policy) -> float:
        return float(-0.05 * chances(policy, 1)[0, 1])
