"""A Gymnasium environment as a simulator. It needs only `reset` and `step`."""

import sys
from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.errors import SimulatorError, SurefootError
from surefoot.introspection.variables import Variable
from surefoot.objective import Objective
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Rule
from surefoot.seeding import Stream
from surefoot.simulators.callback.credit import Credit
from surefoot.simulators.callback.hosting import Host, model_in, restoring_by_replay
from surefoot.simulators.episodes import Allowance, Episodes, Job
from surefoot.simulators.gym import loop, stepping, travelling
from surefoot.simulators.gym.adapter import close, layers, name_of, own_attribute
from surefoot.simulators.gym.factory import redrawn_in_copies
from surefoot.simulators.gym.opening import open_env
from surefoot.simulators.gym.pool import EnvPool
from surefoot.simulators.gym.renewing import Renewing
from surefoot.simulators.gym.replay import RandomAgent, RewardTracker
from surefoot.simulators.gym.restoring import Restoring, find_restorer
from surefoot.simulators.gym.snapshots import actions_to
from surefoot.simulators.gym.user_states import snapshot_at
from surefoot.simulators.protocol import Capabilities, Pace, Recipes
from surefoot.spaces.interface import Interface

ONE_BY_ONE = Pace(work_steps=8_192, min_batch=1, chunk_steps=2**13, most_pairs=50_000, default_steps=2_000_000)
IN_TURN = replace(ONE_BY_ONE, min_batch=loop.LANES, chunk_steps=2**16, batch_dependent=True)


class Environment:
    """`make` builds more of the same env, where that is possible. `spend` is told of the steps that checks take."""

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
        self.count_steps = RewardTracker(spend)
        self.check_rewards = self.count_steps.rewards
        self.get_state = get_state
        self.set_state = set_state
        model = model_in(env)
        self.host = None if model is None else Host(env, model)
        self.name = name_of(env) if model is None else model.name
        self.objective = Objective(costs=model is not None and model.costs)
        pays_at_end = model is not None and not model.habits.gives_totals
        self.capabilities = Capabilities(lockstep=False, info=True, pays_at_end=pays_at_end)
        # Checks draw from a stream of their own, so what they find does not depend on the run's seed.
        self.checks = Stream("checks")
        self.env, self.interface, self.factory = open_env(
            env, make, seed=self.checks.seed(), tracker=self.count_steps, trial_step=trial_step
        )
        self._credit = Credit(self.interface)
        self.time_limit = _declared_limit(self.env)
        self._horizon = sys.maxsize
        self.reset = stepping.reset
        legal = stepping.LegalActions(self.interface)
        self.mask = legal.mask
        self._sample_action = legal.sample
        self.read_by_policy = False  # then a copy of the env cannot stand in for it
        self._pool = EnvPool(self.env, self.factory, self.random_agent, self.checks)
        self._why_not_restorable: str | None = None
        self._states_travel: bool | None = None  # until a worker could have used one
        self.is_copy = False  # in a worker

    @property
    def renews(self) -> bool:
        return isinstance(self.env, Renewing)

    def renew_for_each_episode(self) -> None:
        """From now on, play every episode in an env that is made for it."""
        assert self.factory is not None
        for env in self._pool.envs:
            close(env)
        self.make = partial(Renewing, self.factory.make, self.factory.wrapping)
        self.env, _, self.factory = open_env(
            self.make(), self.make, seed=self.checks.seed(), tracker=self.count_steps, trial_step=True
        )
        self._pool = EnvPool(self.env, self.factory, self.random_agent, self.checks)

    @property
    def instance_variables(self) -> list[str]:
        """The variables in which envs from `make` have been seen to differ. Then only the first of them is played."""
        return [] if self.factory is None else self.factory.differences

    @property
    def source(self) -> Any:
        return self.env

    @property
    def generator_owners(self) -> list[gym.Env]:
        return list(self._pool.envs)

    def recipes(self) -> Recipes:
        if redrawn := redrawn_in_copies(self.env, partial(self.reset, seed=0)):
            reason = f"each copy of {self.name} draws {redrawn[0]} anew, so a worker would play another instance"
            return Recipes((), obstacle=reason)
        pickled = _Recipe(self.env, None, self.interface)
        if differing := self.instance_variables:
            reason = f"{self.name} cannot be pickled, and a new one would differ from it in {differing[0]}"
            return Recipes((pickled,), if_unpicklable=reason)
        return Recipes((pickled,) if self.make is None else (pickled, _Recipe(None, self.make, self.interface)))

    def why_local(self, policy: Policy) -> str | None:
        if self.read_by_policy and any(isinstance(component, Rule) for component in policy.components):
            return "the baseline holds the live environment"
        return None

    def random_agent(self, seed: int | np.random.Generator) -> RandomAgent:
        """For the checks. Its steps count against the budget."""
        return RandomAgent(self._sample_action, self.count_steps, np.random.default_rng(seed))

    @cached_property
    def restoring(self) -> Restoring:
        """Restores happen in an env of their own where one can be had, so certificates never meet a restored env."""
        if self._why_not_restorable is not None:
            return Restoring(None, {"any": self._why_not_restorable})
        env = self._pool.another(may_make=not self.read_by_policy) or self.env
        if self.is_copy:
            return Restoring(travelling.Arriving(env), {})
        agent = replace(self.random_agent(self.checks.child("restoring").seed()), horizon=self._horizon)
        try:
            if self.host is not None:
                return restoring_by_replay(env, agent)
            return find_restorer(env, agent, get_state=self.get_state, set_state=self.set_state)
        except SimulatorError as error:  # perhaps past the horizon, where no episode of the run goes
            return Restoring(None, {"any": str(error).removesuffix(".")})

    @property
    def failed_restoring(self) -> Restoring | None:
        """Why no state can be restored, if that has been asked for and is so."""
        restoring: Restoring | None = vars(self).get("restoring")
        return restoring if restoring is not None and restoring.env is None else None

    def forgo_restoring(self, reason: str) -> None:
        self._why_not_restorable = reason

    def is_among(self, found: list[Variable]) -> bool:
        """Whether any of these variables holds the env."""
        innermost = layers(self.env)[-1]
        return any(inner is innermost for variable in found for inner in variable.contents.unopened)

    def pace(self, *policies: Policy) -> Pace:
        return IN_TURN if any(policy.wants_batches for policy in policies) else ONE_BY_ONE

    def prepare(self, policy: Policy, job: Job) -> None:
        if job.uses_states:
            self.can_restore()
        elif policy.wants_batches:
            self.lanes(min(loop.LANES, len(job)))

    def play(self, policy: Policy, job: Job, allowance: Allowance) -> Episodes:
        if self.host is None:
            return loop.play(self, policy, job, allowance)
        # The next job may come on another thread, from which a paused model could not be unwound.
        with closing(self.host.model):
            episodes = loop.play(self, policy, job, allowance)
        self.host.require_totals(job, episodes)
        return episodes

    def keep_checks_within(self, horizon: int) -> None:
        self._horizon = horizon

    def can_restore(self) -> bool:
        return self.restoring.env is not None

    def for_copies(self, job: Job, dumps: Callable[[Any], bytes]) -> Job | None:
        restorable = self.restoring.env
        if job.keep_states or job.starts is None or restorable is None or self.host is not None:
            return None
        if any(start is not None and start.memory is not None for start in job.starts):
            return None
        if self._states_travel is None:
            # Like the other trials of workers, this one is not counted, so that they change no result.
            generator = self.checks.child("travel").generator()
            agent = RandomAgent(self._sample_action, lambda steps: None, generator, self._horizon)
            self._states_travel = travelling.can_travel(restorable, dumps, agent)
        return replace(job, starts=travelling.packed(restorable, job.starts, dumps)) if self._states_travel else None

    def own_states(self, given: list[Any], stream: Stream) -> np.ndarray:
        return np.fromiter((snapshot_at(self, state) for state in given), object)

    def view(self, states: np.ndarray) -> View:
        encoding = self.interface.observations
        unknown = np.full((len(states), encoding.size), np.nan)
        view = View(unknown, self.interface.action_space.all_legal(len(states)))
        for row, snapshot in enumerate(states):
            if snapshot is not None:
                view.codes[row] = encoding.flatten(snapshot.observation)
                view.masks[row] = snapshot.mask
        return view

    def actions_to(self, state: Any) -> list[Any] | None:
        return actions_to(state)

    def return_range(self, objective: Objective) -> None:
        return None

    def heuristic_policy(self) -> None:
        return None

    def default_policy(self) -> Policy:
        return uniform_policy(self.interface)

    def confine(self, candidate: Policy) -> Policy:
        return candidate

    def credited(self, episodes: Episodes) -> Episodes:
        return self._credit.spread(episodes) if self.capabilities.pays_at_end else episodes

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
        return np.fromiter((snapshot_at(self, space.sample()) for _ in keys), object)

    def lanes(self, count: int) -> list[gym.Env]:
        """Up to `count` envs that are shown not to disturb one another when stepped in turn."""
        return [self.env] if self.read_by_policy else self._pool.take(count)

    def close(self) -> None:
        """Close the envs that were made here. One that the user handed over stays open."""
        restorable = vars(self).get("restoring", Restoring(None, {})).env
        for env in [*self._pool.envs, *([restorable.env] if restorable else [])]:
            if self.make is not None or env is not self.env:
                close(env)
        if self.host is not None:
            self.host.close()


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
    simulator.is_copy = True
    return simulator


def _declared_limit(env: gym.Env) -> int | None:
    # By its attribute, which the old gym package's TimeLimit has too.
    limits = [own_attribute(layer, "_max_episode_steps") for layer in layers(env)[:-1]]
    return min((int(limit) for limit in limits if limit is not None), default=None)
