"""A Gymnasium environment as a simulator. It needs only `reset` and `step`."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.errors import SimulatorError, SurefootError
from surefoot.objective import DEFAULT_HORIZON, Objective
from surefoot.seeding import Stream
from surefoot.simulators.interface import Interface
from surefoot.simulators.probing import interleaves
from surefoot.simulators.protocol import Abilities
from surefoot.simulators.restoring import Restoring, faithful_copy, find_restorer
from surefoot.simulators.variables import Variable

# How far random play goes in search of a limit that the env enforces but does not declare.
_LONGEST_HIDDEN_LIMIT = 20_000


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    """A state to restart from, with what the env showed there, since restoring shows nothing."""

    saved: Any
    observation: Any
    mask: np.ndarray


class Environment:
    """`make` builds more of the same env, where that is possible. `spend` is told of the steps that checks take."""

    objective = Objective()

    def __init__(
        self,
        env: gym.Env,
        make: Callable[[], gym.Env] | None = None,
        *,
        spend: Callable[[int], None] = lambda steps: None,
        get_state: Callable[[gym.Env], Any] | None = None,
        set_state: Callable[[gym.Env, Any], Any] | None = None,
    ) -> None:
        self.env, self.make, self.spend = env, make, spend
        self.get_state, self.set_state = get_state, set_state
        self.name = env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__
        # Checks draw from a stream of their own, so what they find does not depend on the run's seed.
        self.checks = Stream("checks")
        try:
            interface = Interface.of(env.observation_space, env.action_space)
        except AttributeError as error:
            raise SimulatorError(f"{self.name} must declare an observation_space and an action_space.") from error
        _, info = self.reset(env, self.checks.seed())
        masked = "action_mask" in info or env.has_wrapper_attr("action_masks")
        self.interface = Interface(interface.observations, interface.actions, masked)
        self._all_legal = np.ones(interface.actions.count, bool)
        self.time_limit = _declared_limit(env)
        self._lanes, self._more_lanes = [env], True
        self.read_by_policy = False  # then a copy of the env cannot stand in for it
        self._obstacle: str | None = None

    @property
    def abilities(self) -> Abilities:
        return Abilities(restore=self.restoring.env is not None, branch=False, sample_states=False)

    @property
    def envs(self) -> list[gym.Env]:
        """Those that have been made to play episodes from the start distribution."""
        return list(self._lanes)

    @cached_property
    def restoring(self) -> Restoring:
        """Restores happen in an env of their own where one can be had, so certificates never meet a restored env."""
        if self._obstacle is not None:
            return Restoring(None, {"any": self._obstacle})
        env = self._another() or self.env
        seed = self.checks.child("restoring").seed()
        return find_restorer(
            env, self.pick, seed=seed, spend=self.spend, get_state=self.get_state, set_state=self.set_state
        )

    @property
    def failed_restoring(self) -> Restoring | None:
        """Why no state can be restored, if that has been asked for and is so."""
        restoring: Restoring | None = vars(self).get("restoring")
        return restoring if restoring is not None and restoring.env is None else None

    def forgo_restoring(self, reason: str) -> None:
        self._obstacle = reason

    def is_among(self, found: list[Variable]) -> bool:
        return any(inner is self.env.unwrapped for variable in found for inner in variable.contents.unopened)

    def start_states(self, keys: np.ndarray) -> np.ndarray:
        """None stands for a real reset."""
        return np.full(len(keys), None, object)

    def sample_states(self, keys: np.ndarray) -> np.ndarray:
        """Uniform over the observation space, which works where an observation is the whole state."""
        space = deepcopy(self.env.observation_space)
        if isinstance(space, gym.spaces.Box) and not space.is_bounded():
            raise SurefootError(
                f"{self.name}'s observations are unbounded, so none is uniform. Try restarts='archive'."
            )
        space.seed(int(keys[0]))
        return np.fromiter((self.snapshot_at(space.sample()) for _ in keys), object)

    def reset(self, env: Any, seed: int) -> tuple[Any, dict[str, Any]]:
        try:
            outcome = env.reset(seed=seed)
        except SimulatorError:
            raise
        except Exception as error:
            raise SimulatorError(f"The environment's reset(seed=...) raised {error!r}.") from error
        if not isinstance(outcome, tuple) or len(outcome) != 2 or not isinstance(outcome[1], dict):
            raise SimulatorError(f"The environment's reset must return (observation, info); got {outcome!r}.")
        return outcome

    def mask(self, env: gym.Env, info: dict[str, Any]) -> np.ndarray:
        """(actions,) legal flags. Raises ValueError for a mask that cannot be used."""
        if "action_mask" in info:
            if not self.interface.masked:
                raise ValueError("an action mask from step but none from reset")
            return self.interface.read_mask(info["action_mask"])
        if not self.interface.masked:
            return self._all_legal
        if not env.has_wrapper_attr("action_masks"):
            raise ValueError("an action mask from reset but none from step")
        try:
            given = env.get_wrapper_attr("action_masks")()
        except Exception as error:
            raise ValueError(f"no action mask, as action_masks() raised {error!r}") from error
        return self.interface.read_mask(given)

    def pick(self, env: gym.Env, info: dict[str, Any], generator: np.random.Generator) -> Any:
        """A random legal action."""
        try:
            legal = np.flatnonzero(self.mask(env, info))
        except ValueError as error:
            raise SimulatorError(f"The environment gave {error}.") from error
        return self.interface.action(legal[generator.integers(len(legal))])

    def snapshot_at(self, state: Any) -> Snapshot:
        """A snapshot of one of the user's own states.

        Their `set_state` puts it in place and returns its observation. Without one, the state must be what the env
        keeps in its attribute `state` or `s`, as Gymnasium's classic and toy envs do, and also what it shows.
        """
        restorable = self.restoring.env
        if restorable is None or restorable.way == "replay":
            raise SurefootError("Restarts from your own states need get_state and set_state for this environment.")
        shown, info = self.reset(restorable, self.checks.seed())
        try:
            observation = (self.set_state or self._set_shown_state(shown))(restorable.env, deepcopy(state))
            observation = state if observation is None else observation
            if self.interface.observations.invalid(self.interface.observations.flatten(observation)[None])[0]:
                raise ValueError("it is outside the observation space")
            if "action_mask" in info and not restorable.env.has_wrapper_attr("action_masks"):
                raise ValueError("the mask of a restored state can only come from an action_masks() method")
            return Snapshot(restorable.save(), deepcopy(observation), self.mask(restorable.env, {}))
        except Exception as error:
            raise SurefootError(
                f"Could not restart from the state {state!r}: {error}. Pass get_state and set_state, and have "
                "set_state(env, state) return the state's observation."
            ) from error

    def _set_shown_state(self, shown: Any) -> Callable[[gym.Env, Any], None]:
        def put(env: gym.Env, state: Any) -> None:
            for name in ("state", "s"):
                held = getattr(env.unwrapped, name, None)
                if held is not None and np.shape(held) == np.shape(shown) and np.allclose(held, shown):
                    setattr(env.unwrapped, name, np.array(state, np.asarray(held).dtype) if np.ndim(held) else state)
                    return
            raise ValueError("the env has no attribute `state` or `s` that equals its observation")

        return put

    def lanes(self, count: int) -> list[gym.Env]:
        """Up to `count` envs that are shown not to disturb one another when stepped in turn."""
        if self.read_by_policy:
            return [self.env]
        while self._more_lanes and len(self._lanes) < count:
            if len(self._lanes) == 1:
                twin = self._another()
                seed = self.checks.child("lanes").seed()
                self._more_lanes = twin is not None and interleaves(
                    self.env, twin, self.pick, seed=seed, spend=self.spend
                )
            else:
                twin = self.make() if self.make else deepcopy(self.env)
            if self._more_lanes and twin is not None:
                self._lanes.append(twin)
        return self._lanes[:count]

    def find_hidden_limit(self, watched: gym.Env) -> None:
        """Take a limit that the env keeps to by itself for its time limit, if random play shows one."""
        generator, lengths = self.checks.child("limit").generator(), []
        for _ in range(2):
            _, info = watched.reset(seed=int(generator.integers(2**31)))
            length, terminated, truncated = 0, False, False
            while not (terminated or truncated):
                if length >= _LONGEST_HIDDEN_LIMIT:
                    return
                self.spend(1)
                _, _, terminated, truncated, info = watched.step(self.pick(watched, info, generator))
                length += 1
            if length <= DEFAULT_HORIZON and not truncated:
                return
            lengths.append(length)
        if lengths[0] == lengths[1] > DEFAULT_HORIZON:
            self.time_limit = lengths[0]

    def close(self) -> None:
        """Close the envs that were made here. One that the user handed over stays open."""
        restorable = vars(self).get("restoring", Restoring(None, {})).env
        for env in [*self._lanes, *([restorable.env] if restorable else [])]:
            if self.make is not None or env is not self.env:
                env.close()

    def _another(self) -> gym.Env | None:
        if self.make is not None and not self.read_by_policy:
            return self.make()
        return faithful_copy(self.env, self.pick, seed=self.checks.child("copy").seed(), spend=self.spend)


def _declared_limit(env: gym.Env) -> int | None:
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(int(env._max_episode_steps))
        env = env.env
    return min(limits, default=None)
