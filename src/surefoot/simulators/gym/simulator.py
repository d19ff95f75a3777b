"""A Gymnasium environment as a simulator. It needs only `reset` and `step`."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import msgspec
import numpy as np

from surefoot.errors import SimulatorError, SurefootError
from surefoot.introspection.variables import Variable
from surefoot.objective import Objective
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Rule
from surefoot.policies.tables import Uniform
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Allowance, Episodes, Job
from surefoot.simulators.gym import loop
from surefoot.simulators.gym.adapter import Adapter, as_given, attach, close, detach, layers, name_of
from surefoot.simulators.gym.digests import digests
from surefoot.simulators.gym.lanes import interleaves
from surefoot.simulators.gym.replay import Tally
from surefoot.simulators.gym.restoring import Restoring, faithful_copy, find_restorer
from surefoot.simulators.gym.snapshots import Snapshot
from surefoot.simulators.gym.twins import Fitting, Twins, redrawn_in_copies
from surefoot.simulators.protocol import Capabilities, Pace, Recipes
from surefoot.spaces.faults import UnusableValue, brief, observation_fault, read_reward
from surefoot.spaces.forms import Form
from surefoot.spaces.interface import Interface
from surefoot.spaces.masks import MaskInInfo, gives_mask, mask_at, path_in_observation

ONE_BY_ONE = Pace(work_steps=8_192, min_batch=1, chunk_steps=2**13, most_pairs=50_000, default_steps=2_000_000)
IN_TURN = replace(ONE_BY_ONE, min_batch=loop.LANES, chunk_steps=2**16, batch_dependent=True)


class Environment:
    """`make` builds more of the same env, where that is possible. `spend` is told of the steps that checks take.

    One trial step shows whether the env needs an adapter. If that step is not allowed, the env gets one anyway.
    """

    objective = Objective()
    capabilities = Capabilities(lockstep=False, info=True)

    def __init__(
        self,
        env: Any,
        make: Callable[[], Any] | None = None,
        *,
        spend: Callable[[int], None] = lambda steps: None,
        get_state: Callable[[gym.Env], Any] | None = None,
        set_state: Callable[[gym.Env, Any], Any] | None = None,
        trial_step: bool = True,
    ) -> None:
        self.make = make
        self.spend = Tally(spend)
        self.check_rewards = self.spend.rewards  # the least and the greatest that the checks' random play has met
        self.get_state = get_state
        self.set_state = set_state
        self.name = name_of(env)
        # Checks draw from a stream of their own, so what they find does not depend on the run's seed.
        self.checks = Stream("checks")
        self.twins: Twins | None = None
        env, adapter = attach(env)
        try:
            self._open(env, adapter, trial_step)
        except BaseException:
            detach(env, adapter)  # the env may be the user's own
            raise
        self.time_limit = _declared_limit(self.env)
        self._lanes = [self.env]
        self._more_lanes = True
        self._copies_are_faithful: bool | None = None
        self.read_by_policy = False  # then a copy of the env cannot stand in for it
        self._obstacle: str | None = None

    def _open(self, env: gym.Env, adapter: Adapter, trial_step: bool) -> None:
        """Learn from one reset and one step how the env gives its observations and masks, and what it needs."""
        interface = Interface.of(env.observation_space, env.action_space)
        first_reset = partial(self.reset, seed=self.checks.seed())
        observation, info = first_reset(env)
        as_made = {} if self.make is None else digests(env)

        path = () if gives_mask(env, info) else path_in_observation(env.observation_space, interface.actions)
        elsewhere = bool(path) or (not gives_mask(env, info) and "action_masks" in info)
        usable = observation_fault(interface.observations, observation) is None
        form = Form.of(interface.observations, observation) if usable else None
        masked = elsewhere or gives_mask(env, info)
        self.interface = msgspec.structs.replace(interface, masked=masked, mask_path=path, form=form)
        self._all_legal = np.ones(interface.actions.count, bool)

        stepped = trial_step and self._try_step(MaskInInfo(env, path) if elsewhere else env, observation, info)
        fitting = Fitting(adapter.needed or not stepped, path if elsewhere else None)
        self.env = fitting(env, adapter)
        if self.make is not None:
            self.twins = Twins(self.make, fitting, first_reset, self.env, as_made)

    def _try_step(self, env: gym.Env, observation: Any, info: dict[str, Any]) -> bool:
        try:
            info = env.with_mask(observation, info) if isinstance(env, MaskInInfo) else info
            _, reward, *_ = env.step(self.pick(env, info, np.random.default_rng(0)))
            self.spend.note(read_reward(reward))
        except Exception:  # the checks will meet the same fault, and say where it was
            return False
        return True

    @property
    def instance_variables(self) -> list[str]:
        """The variables in which envs from `make` have been seen to differ. Then only the first of them is played."""
        return [] if self.twins is None else self.twins.differences

    @property
    def source(self) -> Any:
        return self.env

    @property
    def generator_owners(self) -> list[gym.Env]:
        return list(self._lanes)

    def recipes(self) -> Recipes:
        if redrawn := redrawn_in_copies(self.env, partial(self.reset, seed=0)):
            return Recipes(
                (), f"each copy of {self.name} draws {redrawn[0]} anew, so a worker would play another instance"
            )
        pickled = _Recipe(self.env, None, self.interface)
        if self.instance_variables:
            reason = (
                f"{self.name} cannot be pickled, and a new one would differ from it in {self.instance_variables[0]}"
            )
            return Recipes((pickled,), if_unpicklable=reason)
        return Recipes((pickled,) if self.make is None else (pickled, _Recipe(None, self.make, self.interface)))

    def why_local(self, policy: Policy) -> str | None:
        if self.read_by_policy and any(isinstance(component, Rule) for component in policy.components):
            return "the baseline holds the live environment"
        return None

    @cached_property
    def restoring(self) -> Restoring:
        """Restores happen in an env of their own where one can be had, so certificates never meet a restored env."""
        if self._obstacle is not None:
            return Restoring(None, {"any": self._obstacle})
        env = self._another() or self.env
        seed = self.checks.child("restoring").seed()
        try:
            return find_restorer(
                env, self.pick, seed=seed, spend=self.spend, get_state=self.get_state, set_state=self.set_state
            )
        except SimulatorError as error:  # perhaps past the horizon, where no episode of the run goes
            return Restoring(None, {"any": str(error).removesuffix(".")})

    @property
    def failed_restoring(self) -> Restoring | None:
        """Why no state can be restored, if that has been asked for and is so."""
        restoring: Restoring | None = vars(self).get("restoring")
        return restoring if restoring is not None and restoring.env is None else None

    def forgo_restoring(self, reason: str) -> None:
        self._obstacle = reason

    def is_among(self, found: list[Variable]) -> bool:
        innermost = layers(self.env)[-1]
        return any(inner is innermost for variable in found for inner in variable.contents.unopened)

    def pace(self, *policies: Policy) -> Pace:
        return IN_TURN if any(map(loop.wants_batches, policies)) else ONE_BY_ONE

    def prepare(self, policy: Policy, job: Job) -> None:
        if job.uses_states:
            self.can_restore()
        elif loop.wants_batches(policy):
            self.lanes(min(loop.LANES, len(job)))

    def play(self, policy: Policy, job: Job, allowance: Allowance) -> Episodes:
        return loop.play(self, policy, job, allowance)

    def can_restore(self) -> bool:
        return self.restoring.env is not None

    def own_states(self, given: list[Any], stream: Stream) -> np.ndarray:
        return np.fromiter(map(self.snapshot_at, given), object)

    def view(self, states: np.ndarray) -> View:
        encoding = self.interface.observations
        view = View(np.full((len(states), encoding.size), np.nan), np.tile(self._all_legal, (len(states), 1)))
        for row, snapshot in enumerate(states):
            if snapshot is not None:
                view.codes[row] = encoding.flatten(snapshot.observation)
                view.masks[row] = snapshot.mask
        return view

    def return_range(self, objective: Objective) -> None:
        return None

    def heuristic_policy(self) -> None:
        return None

    def default_policy(self) -> Policy:
        return Policy(self.interface, [Uniform()])

    def confine(self, candidate: Policy) -> Policy:
        return candidate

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

    @staticmethod
    def reset(env: Any, seed: int) -> tuple[Any, dict[str, Any]]:
        try:
            outcome = env.reset(seed=seed)
        except SimulatorError:
            raise
        except UnusableValue as error:
            raise SimulatorError(f"The environment's reset gave {error}.") from None
        except Exception as error:
            raise SimulatorError(f"The environment's reset raised {error!r}.") from error
        if not isinstance(outcome, tuple) or len(outcome) != 2:
            raise SimulatorError(f"The environment's reset must return (observation, info); got {brief(outcome)}.")
        return outcome

    def mask(self, env: gym.Env, info: dict[str, Any]) -> np.ndarray:
        """(actions,) legal flags. Raises UnusableValue for a mask that cannot be used."""
        if info and "action_mask" in info:
            if not self.interface.masked:
                raise UnusableValue("an action mask from step but none from reset")
            return self.interface.action_space.read_mask(info["action_mask"])
        if not self.interface.masked:
            return self._all_legal
        if not env.has_wrapper_attr("action_masks"):
            raise UnusableValue("an action mask from reset but none from step")
        try:
            given = env.get_wrapper_attr("action_masks")()
        except Exception as error:
            raise UnusableValue(f"no action mask, as action_masks() raised {error!r}") from error
        return self.interface.action_space.read_mask(given)

    def pick(self, env: gym.Env, info: dict[str, Any], generator: np.random.Generator) -> Any:
        """A random legal action."""
        try:
            legal = np.flatnonzero(self.mask(env, info))
        except UnusableValue as error:
            raise SimulatorError(f"The environment gave {error}.") from error
        return self.interface.action_space.to_env(legal[generator.integers(len(legal))])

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
            observation = (self.set_state or self._set_shown_state(shown))(as_given(restorable.env), deepcopy(state))
            observation = state if observation is None else observation
            if self.interface.observations.invalid(self.interface.observations.flatten(observation)[None])[0]:
                raise ValueError("it is outside the observation space")
            if path := self.interface.mask_path:
                mask = self.interface.action_space.read_mask(mask_at(path, observation))
                return Snapshot(restorable.save(), deepcopy(observation), mask)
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
            innermost = layers(env)[-1]
            for name in ("state", "s"):
                held = getattr(innermost, name, None)
                if held is not None and np.shape(held) == np.shape(shown) and np.allclose(held, shown):
                    setattr(innermost, name, np.array(state, np.asarray(held).dtype) if np.ndim(held) else state)
                    return
            raise ValueError("the env has no attribute `state` or `s` that equals its observation")

        return put

    def lanes(self, count: int) -> list[gym.Env]:
        """Up to `count` envs that are shown not to disturb one another when stepped in turn."""
        if self.read_by_policy:
            return [self.env]
        while self._more_lanes and len(self._lanes) < count:
            twin = self._another()
            if twin is None or (len(self._lanes) == 1 and not self._interleaves(twin)):
                self._more_lanes = False
            else:
                self._lanes.append(twin)
        return self._lanes[:count]

    def close(self) -> None:
        """Close the envs that were made here. One that the user handed over stays open."""
        restorable = vars(self).get("restoring", Restoring(None, {})).env
        for env in [*self._lanes, *([restorable.env] if restorable else [])]:
            if self.make is not None or env is not self.env:
                close(env)

    def _interleaves(self, twin: gym.Env) -> bool:
        try:
            return interleaves(self.env, twin, self.pick, seed=self.checks.child("lanes").seed(), spend=self.spend)
        except SimulatorError:  # perhaps past the horizon, where no episode of the run goes
            return False

    def _another(self) -> gym.Env | None:
        """A second env with the same instance: a new one if that can be had, or else a copy."""
        if self.twins is not None and not self.read_by_policy and (twin := self.twins.stand_in()) is not None:
            return twin
        if self._copies_are_faithful is None:
            twin = faithful_copy(self.env, self.pick, seed=self.checks.child("copy").seed(), spend=self.spend)
            self._copies_are_faithful = twin is not None
            return twin
        return deepcopy(self.env) if self._copies_are_faithful else None


@dataclass(frozen=True)
class _Recipe:
    """Unpickles as an `Environment` around the env, or around one that is made there."""

    env: Any
    make: Any
    interface: Interface

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.env, self.make, self.interface)


def _rebuild(env: Any, make: Any, interface: Interface) -> Environment:
    simulator = Environment(make() if env is None else env, make)
    simulator.interface = interface
    return simulator


def _declared_limit(env: gym.Env) -> int | None:
    # By its attribute, which the old gym package's TimeLimit has too.
    limits = [getattr(layer, "__dict__", {}).get("_max_episode_steps") for layer in layers(env)[:-1]]
    return min((int(limit) for limit in limits if limit is not None), default=None)
