"""A problem of the test bed, written once: a distribution of events, and a function that applies one.

Drawing events gives a simulator, compiled or as a Gymnasium env. Trying every event gives the exact chain.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce

import gymnasium as gym
import numba
import numpy as np

import surefoot

compiled = numba.njit(cache=True, nogil=True)


@dataclass(frozen=True, eq=False)
class Model:
    """A state is an array of whole numbers. Under a total, the first is the periods left, and 0 ends the episode."""

    apply: Callable  # apply(state, action, event, parameters) changes the state in place, and returns the reward
    rule: Callable  # rule(state, parameters) returns the baseline's action
    chances: Sequence[float]  # of each event, whatever the state and the action
    parameters: Sequence[float]
    actions: int
    start: Sequence[int]
    highs: Sequence[int]  # with `lows`, the corners of the region that is enumerated
    objective: surefoot.Objective
    lows: Sequence[int] | int = 0
    mask: Callable | None = None  # mask(state, legal, parameters) clears the flags of illegal actions
    categorical: bool = False  # the state is one label, so the observation space is Discrete
    optimal_below: int | None = None  # a known bound on optimal actions, which shortens the search for the optimum
    bundled: surefoot.CompiledSimulator | None = None  # the same problem in `surefoot.problems`

    @property
    def ends(self) -> bool:
        return self.objective.kind == "total"

    @cached_property
    def numbers(self) -> np.ndarray:
        """The parameters, then what the shared functions read from the end: the start and the events' distribution."""
        return np.concatenate([self.parameters, self.start, _distribution(self.chances), [len(self.chances)]])

    @property
    def observation_space(self) -> gym.Space:
        if self.categorical:
            return gym.spaces.Discrete(self.highs[0] + 1)
        return gym.spaces.Box(-np.inf, np.inf, (len(self.start),), np.float64)

    def observations(self, states: np.ndarray) -> np.ndarray:
        return states[:, 0].astype(np.int64) if self.categorical else states

    @cached_property
    def simulator(self) -> surefoot.CompiledSimulator:
        """Its default baseline is the rule."""
        return self.bundled or surefoot.CompiledSimulator(
            step=_step_function(self.apply, self.ends),
            start=_start,
            heuristic=self.rule,
            mask=self.mask,
            state_size=len(self.start),
            actions=self.actions,
            observation_space=self.observation_space,
            parameters=self.numbers,
            objective=self.objective,
        )


def independent(*distributions: Sequence[float]) -> np.ndarray:
    """The chances of joint events. The last distribution's outcome is the lowest digit of the event's number."""
    return reduce(np.multiply.outer, map(np.asarray, distributions)).ravel()


def normalised(weights: Sequence[float]) -> np.ndarray:
    return np.asarray(weights) / np.sum(weights)


def plain_env(model: Model) -> gym.Env:
    """An env as a user would write it: in Python, and with no word on how to restore its state. It has no masks."""
    apply = model.apply.py_func
    parameters = model.numbers
    distribution = _distribution(model.chances).tolist()
    start = model.start
    ends = model.ends
    categorical = model.categorical

    class Plain(gym.Env):
        observation_space = model.observation_space
        action_space = gym.spaces.Discrete(model.actions)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.state = np.array(start, np.float64)
            return self.observe(), {}

        def step(self, action):
            event = bisect_right(distribution, self.np_random.random())
            reward = apply(self.state, int(action), event, parameters)
            return self.observe(), float(reward), bool(ends and self.state[0] == 0), False, {}

        def observe(self):
            return int(self.state[0]) if categorical else self.state.copy()

    return gym.wrappers.TimeLimit(Plain(), model.objective.steps)


def plain_rule(model: Model) -> Callable:
    """The rule as a Python function of the env's observation."""
    choose = model.rule.py_func
    parameters = model.numbers

    def rule(observation):
        return int(choose(np.atleast_1d(observation), parameters))

    return rule


def _distribution(chances: Sequence[float]) -> np.ndarray:
    """It ends at exactly 1, so that rounding leaves no draw without an event."""
    return np.append(np.cumsum(chances)[:-1], 1)


@compiled
def _start(state, noise, parameters):
    first = len(parameters) - 1 - int(parameters[-1]) - len(state)
    for place in range(len(state)):
        state[place] = parameters[first + place]


@cache
def _step_function(apply: Callable, ends: bool) -> Callable:
    """One for each family, so that its instances share the compiled code."""

    @numba.njit(nogil=True)
    def step(state, action, noise, parameters):
        draw = noise.random()
        event = 0
        # Counting is faster than a search, whose branches the processor cannot predict.
        for place in range(len(parameters) - 1 - int(parameters[-1]), len(parameters) - 1):
            event += parameters[place] <= draw
        reward = apply(state, action, event, parameters)
        return reward, ends and state[0] == 0

    return step
