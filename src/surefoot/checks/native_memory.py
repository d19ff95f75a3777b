"""Finding memory that an env keeps in native code, where no variable can be blamed and no reset can clear it."""

from collections.abc import Callable
from contextlib import closing

import gymnasium as gym

from surefoot.introspection.generators import generator_states, global_generators
from surefoot.introspection.object_state import capture
from surefoot.simulators.gym.adapter import layers
from surefoot.simulators.gym.replay import RandomAgent, RecordedEpisode, reproduces
from surefoot.simulators.gym.simulator import Environment

# Noise that cannot be seeded can spoil one comparison, but not the same side of this many.
_CONFIRMATIONS = 3


def holds_native_state(simulator: Environment) -> bool:
    return simulator.host is None and bool(capture([simulator.env]).handles)


def differs_once_used(env: gym.Env, make: Callable[[], gym.Env], agent: RandomAgent, steps: int) -> bool:
    """Whether new envs all play some episode alike and `env` plays it otherwise. About `steps` steps are compared."""

    def repeats_in_a_new_env(episode: RecordedEpisode) -> bool:
        with closing(make()) as new:
            return reproduces(new, episode, agent.count_steps)

    before = generator_states(global_generators())
    while steps > 0:
        new = make()
        if layers(new)[-1] is layers(env)[-1]:  # a function may return the same env at every call
            return False
        with closing(new):
            episode = agent.record(new, steps)
        if not reproduces(env, episode, agent.count_steps):
            unmoved = generator_states(global_generators()) == before
            return unmoved and all(repeats_in_a_new_env(episode) for _ in range(_CONFIRMATIONS))
        steps -= len(episode.steps)
    return False
