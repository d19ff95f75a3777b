"""More envs like the first one, each shown to play as it does and to leave the others undisturbed."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from itertools import chain, zip_longest

import gymnasium as gym

from surefoot.errors import SimulatorError
from surefoot.introspection.generators import generator_states, global_generators
from surefoot.seeding import Stream
from surefoot.simulators.gym.adapter import layers
from surefoot.simulators.gym.digests import differing, digests
from surefoot.simulators.gym.factory import EnvFactory
from surefoot.simulators.gym.replay import (
    RandomAgent,
    RecordedEpisode,
    StepCounter,
    first_difference,
    matches,
    reproduces,
)

_MOST_EPISODES = 32
_EPISODE_STEPS = 50
_STEPS_TO_COMPARE = 30


class EnvPool:
    def __init__(
        self,
        first: gym.Env,
        factory: EnvFactory | None,
        new_agent: Callable[[int], RandomAgent],
        checks: Stream,
    ) -> None:
        self.envs = [first]
        self._factory = factory
        self._new_agent = new_agent
        self._checks = checks
        self._can_grow = True
        self._copies_are_faithful: bool | None = None

    def take(self, count: int) -> list[gym.Env]:
        """Up to `count` envs that can be stepped in turn."""
        while self._can_grow and len(self.envs) < count:
            env = self.another()
            if env is None or (len(self.envs) == 1 and not self._interleaves(env)):
                self._can_grow = False
            else:
                self.envs.append(env)
        return self.envs[:count]

    def another(self, may_make: bool = True) -> gym.Env | None:
        """An env outside the pool with the same instance: a new one if that can be had, or else a copy."""
        if may_make and self._factory is not None and (made := self._factory.same_instance()) is not None:
            return made
        if self._copies_are_faithful is None:
            seed = self._checks.child("copy").seed()
            copied = faithful_copy(self.envs[0], self._new_agent(seed))
            self._copies_are_faithful = copied is not None
            return copied
        return deepcopy(self.envs[0]) if self._copies_are_faithful else None

    def _interleaves(self, env: gym.Env) -> bool:
        seed = self._checks.child("lanes").seed()
        try:
            return interleaves(self.envs[0], env, self._new_agent(seed))
        except SimulatorError:  # perhaps past the horizon, where no episode of the run goes
            return False


def faithful_copy(env: gym.Env, agent: RandomAgent) -> gym.Env | None:
    """A deep copy that behaves as `env` does and shares nothing with it, or None if that cannot be shown."""
    unused_agent = replace(agent, rng=deepcopy(agent.rng))
    count_steps = agent.count_steps
    try:
        # Copied mid-episode, to expose a copy that is built anew and so forgets what was set after construction.
        info = agent.advance(env, 3)
        copied = deepcopy(env)
        if differing(digests(copied), digests(env)):  # play might show such a difference only late, or rarely
            return None
        future, _ = agent.play_on(env, info, 20)
        same = first_difference(copied, future, count_steps) is None and reproduces(
            copied, agent.record(env, 20), count_steps
        )
        return copied if same and interleaves(env, copied, unused_agent) else None
    except Exception:
        return None


def interleaves(first: gym.Env, second: gym.Env, agent: RandomAgent) -> bool:
    """Whether two envs stepped in turn each repeat what the other did alone. Envs that ignore their seed do not."""
    if layers(first)[-1] is layers(second)[-1]:
        return False
    before = generator_states(global_generators())
    compared = 0
    for _ in range(_MOST_EPISODES):
        one = agent.record(first, _EPISODE_STEPS)
        other = agent.record(second, _EPISODE_STEPS)
        if generator_states(global_generators()) != before:
            return False
        if not _reproduce_in_turn(second, one, first, other, agent.count_steps):
            return False
        compared += len(one.steps)
        if compared >= _STEPS_TO_COMPARE:
            break
    return True


def _reproduce_in_turn(
    first: gym.Env, one: RecordedEpisode, second: gym.Env, other: RecordedEpisode, count_steps: StepCounter
) -> bool:
    # The second starts late, so that its reset falls inside the first's episode and a shared clock shows.
    delay = [True] * min(2, len(one.steps) - 1)
    turns = zip_longest(
        matches(first, one, count_steps), chain(delay, matches(second, other, count_steps)), fillvalue=True
    )
    try:
        return all(all(turn) for turn in turns)
    except Exception:  # each ran well alone, so the other env caused this
        return False
