"""A batched or compiled simulator as a Gymnasium environment, for tools that take nothing else."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces

from surefoot.errors import SurefootError
from surefoot.policies.heads import Head
from surefoot.simulators.arrays import ArraySimulator


class SimulatorEnv(gym.Env):
    """One episode at a time, with no time limit: wrap it in `gymnasium.wrappers.TimeLimit`.

    An `observation_space` may give the bounds that a simulator does not keep. Masks come in `info["action_mask"]`.
    Gymnasium lets an agent take any action of the space, so a masked one is replaced by the first legal action, and
    `info["action_replaced"]` says so. The simulator's measures are in `info` too.
    """

    def __init__(self, simulator: ArraySimulator, observation_space: Space | None = None) -> None:
        # Behind a function, so that saving or copying the env's attributes leaves the compiled code alone.
        self._simulator = lambda: simulator
        self.observation_space = _space_of(simulator) if observation_space is None else observation_space
        rows = simulator.action_space
        self.action_space = spaces.Discrete(simulator.interface.actions.count) if rows is None else deepcopy(rows)
        self.state = simulator.start_states(np.zeros(1, np.uint64))[0]

    @property
    def simulator(self) -> ArraySimulator:
        return self._simulator()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.simulator.start_states(self._fresh_keys())[0]
        return self._look()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        simulator = self.simulator
        try:
            index = simulator.interface.action_space.from_env(action)
        except ValueError as error:
            raise SurefootError(f"{simulator.name} was given {error}.") from None
        actions = np.array([index])
        if vectors := simulator.interface.vectors:
            legal = self._legal[None]
            actions = np.where(vectors.allows(actions, legal), actions, Head.first_legal(vectors, legal))
        elif not self._legal[index]:
            actions[0] = self._legal.argmax()
        replaced = not np.array_equal(actions[0], index)
        before = np.array([self.state], np.float64)
        states, rewards, ended, measures = simulator.measured_step(before, actions, self._fresh_keys(), 0)
        self.state = states[0]
        observation, info = self._look()
        info |= zip(simulator.measures, measures[0].tolist(), strict=True)
        if simulator.interface.masked:
            info["action_replaced"] = replaced
        return observation, float(rewards[0]), bool(ended[0]), False, info

    def _fresh_keys(self) -> np.ndarray:
        """A key for each step rather than each episode: reseeding `np_random` must renew the noise of a saved state."""
        return np.array([self.np_random.bit_generator.random_raw()], np.uint64)

    def _look(self) -> tuple[Any, dict[str, Any]]:
        interface = self.simulator.interface
        codes, masks = self.simulator.observe(self.state[None])
        self._legal = masks[0]
        # Gymnasium's spaces sample under a mask only if it is int8.
        info = {"action_mask": self._legal.astype(np.int8)} if interface.masked else {}
        return interface.observations.decode(codes[0]), info


def _space_of(simulator: ArraySimulator) -> Space:
    seen = simulator.interface.observations
    if seen.kind == "discrete":
        return spaces.Discrete(seen.counts[0], start=seen.starts[0])
    if seen.kind != "array":
        raise SurefootError(f"{simulator.name} has nested observations, so its env needs the observation_space.")
    if seen.counts:
        starts = np.reshape(seen.starts, seen.shape)
        return spaces.MultiDiscrete(np.reshape(seen.counts, seen.shape), np.dtype(seen.dtype).type, start=starts)
    return spaces.Box(-np.inf, np.inf, seen.shape, np.dtype(seen.dtype).type)
