"""One tiny problem in every form that a user can give: see a cue of 0, 1 or 2, and earn 1 for naming it.

An episode has 4 steps, so a guess is worth 4/3 and `right` is worth 4. A `fault` strikes at step 37 of a longer one.
"""

import itertools

import gymnasium as gym
import numba
import numpy as np

from surefoot import BatchedSimulator, CompiledSimulator, Objective

STEPS = 4
ENV_FORMS = ("id", "instance", "factory")
FORMS = (*ENV_FORMS, "batched", "compiled")
FAULTS = (None, "nan reward", "infinite reward", "nan observation", "exception", "empty mask")
_numbers = itertools.count()


def right(observation):
    return int(observation[0])


def wrong(observation):
    return (int(observation[0]) + 1) % 3


class Cue(gym.Env):
    def __init__(self, fault=None, blind=False, masked=False, steps=STEPS):
        self.observation_space = gym.spaces.Box(0, 2, (1,), np.float64)
        self.action_space = gym.spaces.Discrete(3)
        self.fault, self.blind, self.masked, self.steps = fault, blind, masked, steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.deal(), self.info()

    def step(self, action):
        self.time += 1
        reward, observation, info = self.reward(action), self.deal(), self.info()
        fault = self.fault if self.time == 37 else None
        if fault == "exception":
            raise RuntimeError("boom")
        reward = {"nan reward": np.nan, "infinite reward": np.inf}.get(fault, reward)
        observation = np.full(1, np.nan) if fault == "nan observation" else observation
        info = {"action_mask": np.zeros(3)} if fault == "empty mask" else info
        return observation, reward, self.time >= self.steps, False, info

    def deal(self):
        # A blind policy cannot see the cue, and does best to name 0, which is then the commonest.
        self.cue = int(self.np_random.random() ** (2 if self.blind else 1) * 3)
        return self.show()

    def show(self):
        return np.array([0.0 if self.blind else self.cue])

    def reward(self, action):
        return float(action == self.cue)

    def info(self):
        return {"action_mask": np.arange(3) != (self.cue + 1) % 3} if self.masked else {}


def given_as(form, make):
    """The env that `make` builds, as an id, an instance or a factory."""
    if form != "id":
        return make() if form == "instance" else make
    name = f"Planted{next(_numbers)}-v0"
    gym.register(name, lambda: make())
    return name


def problem(form, fault=None, blind=False, masked=False, steps=STEPS, **more):
    masked, steps = masked or fault == "empty mask", 50 if fault else steps
    if form in ENV_FORMS:
        return given_as(form, lambda: Cue(fault, blind, masked, steps))
    return (batched if form == "batched" else compiled)(fault, blind, masked, steps, **more)


def batched(fault=None, blind=False, masked=False, steps=STEPS, draw=lambda noise: noise.random(), **more):
    """A state is (cue, time)."""

    def deal(noise, times):
        return np.column_stack([np.floor(np.zeros(len(noise)) + draw(noise) ** (2 if blind else 1) * 3), times])

    def step(states, actions, noise):
        times, rewards = states[:, 1] + 1, 1.0 * (actions == states[:, 0])
        if fault == "exception" and (times == 37).any():
            raise RuntimeError("boom")
        if fault in ("nan reward", "infinite reward"):
            rewards[times == 37] = np.nan if fault == "nan reward" else np.inf
        return deal(noise, times), rewards, times >= steps

    def observe(states):
        return np.where((fault == "nan observation") & (states[:, 1:] == 37), np.nan, states[:, :1] * (not blind))

    def mask(states):
        return (np.arange(3) != (states[:, :1] + 1) % 3) & ~((fault == "empty mask") & (states[:, 1:] == 37))

    return BatchedSimulator(
        start=lambda noise: deal(noise, np.zeros(len(noise))),
        step=step,
        observe=observe,
        mask=mask if masked else None,
        actions=3,
        objective=Objective.total(steps),
        **more,
    )


def compiled(fault=None, blind=False, masked=False, steps=STEPS, **more):
    """The options are parameters, so that the functions are compiled only once."""
    return CompiledSimulator(
        start=_start,
        step=_step,
        observe=_observe,
        mask=_mask if masked else None,
        state_size=2,
        observation_size=1,
        actions=3,
        parameters=[FAULTS.index(fault), blind, steps],
        objective=Objective.total(steps),
        **more,
    )


@numba.njit(cache=True)
def _start(state, noise, options):
    state[0] = int(noise.random() ** (1 + options[1]) * 3)


@numba.njit(cache=True)
def _step(state, action, noise, options):
    reward = 1.0 if action == state[0] else 0.0
    state[0] = int(noise.random() ** (1 + options[1]) * 3)
    state[1] += 1
    fault = options[0] if state[1] == 37 else 0
    if fault == 4:
        raise RuntimeError("boom")
    return np.nan if fault == 1 else np.inf if fault == 2 else reward, state[1] >= options[2]


@numba.njit(cache=True)
def _observe(state, observation, options):
    observation[0] = np.nan if options[0] == 3 and state[1] == 37 else state[0] * (1 - options[1])


@numba.njit(cache=True)
def _mask(state, legal, options):
    for action in range(3):
        legal[action] = action != (state[0] + 1) % 3 and not (options[0] == 5 and state[1] == 37)


@numba.njit(cache=True)
def right_natively(observation, options):
    return observation[0]
