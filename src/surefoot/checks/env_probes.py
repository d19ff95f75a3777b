"""Finding out whether an environment's episodes can be repeated, paired, and counted as independent."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import gymnasium as gym

from surefoot.checks.env_memory import find_memory, fixed_noise, repeats_with_fixed_noise
from surefoot.introspection.generators import generator_states, global_generators
from surefoot.simulators.gym.adapter import close, layers
from surefoot.simulators.gym.replay import RandomAgent, RecordedEpisode, StepCounter, new_seed, reproduces

_FEWEST_STEPS = 100
_MOST_EPISODES = 32
_MOST_REFERENCES = 8


@dataclass(frozen=True)
class Probe:
    """What a few hundred random steps showed."""

    repeats: bool  # the same seed and actions give the same episode
    varies: bool  # other seeds with the same actions give other episodes
    global_noise: bool  # it draws from, or seeds, a global generator
    memory: str | None  # what carries state from one episode to the next


@dataclass(frozen=True)
class ReferenceEpisodes:
    """Episodes recorded early, to be played again later. It has none if the env's noise cannot be fixed."""

    episodes: tuple[RecordedEpisode, ...]

    def still_repeat(self, env: gym.Env, count_steps: StepCounter) -> bool:
        """Whether the env still behaves as it did. Reset it afterwards."""
        return all(repeats_with_fixed_noise(env, episode, count_steps) for episode in self.episodes)


def probe(env: gym.Env, agent: RandomAgent, *, make: Callable[[], gym.Env] | None, steps: int) -> Probe:
    """Probe `env` in about `steps` steps. The search for memory sets variables, so it uses a fresh env if it can."""
    steps = max(steps, _FEWEST_STEPS)
    subject = env if make is None else make()
    try:
        memory = find_memory(subject, agent, steps * 3 // 5)
    finally:
        if layers(subject)[-1] is not layers(env)[-1]:
            close(subject)
    before = generator_states(global_generators())
    repeats = _always_same(env, agent, steps // 5, other_seed=False)
    varies = not _always_same(env, agent, steps // 5, other_seed=True)
    # An env that seeds a global generator may have left it where it began. An episode with a new seed moves it.
    agent.record(env, 1)
    return Probe(repeats, varies, generator_states(global_generators()) != before, memory)


def varies_rarely(env: gym.Env, agent: RandomAgent, *, steps: int) -> bool:
    """A longer look, over whole episodes, at an env that the probe found the same under every seed."""
    while steps > 1:
        episode = agent.record(env, steps // 2)
        if not reproduces(env, replace(episode, seed=new_seed(agent.rng)), agent.count_steps):
            return True
        steps -= 2 * len(episode.steps)
    return False


def probe_deeply(env: gym.Env, agent: RandomAgent, found: Probe, *, depth: int) -> Probe:
    """For an env whose episodes begin the same but diverge within `depth` steps: is that memory, or late noise?"""
    return replace(found, repeats=False, varies=True, memory=find_memory(env, agent, 8 * depth, depth))


def record_reference(env: gym.Env, agent: RandomAgent, *, steps: int = 50) -> ReferenceEpisodes:
    """Record about `steps` steps, which is then what each call of `still_repeat` costs."""
    episodes: list[RecordedEpisode] = []
    while (left := steps - sum(len(episode.steps) for episode in episodes)) > 0 and len(episodes) < _MOST_REFERENCES:
        with fixed_noise(env):
            episodes.append(agent.record(env, left))
    reference = ReferenceEpisodes(tuple(episodes))
    if reference.still_repeat(env, agent.count_steps):
        return reference
    # Either the noise cannot be fixed, or the env has just changed. If a new episode repeats, it is the latter, and the
    # reference episodes are kept so that the next verification fails.
    with fixed_noise(env):
        again = agent.record(env, steps)
    tries = max(2, steps // len(again.steps))
    steady = all(repeats_with_fixed_noise(env, again, agent.count_steps) for _ in range(tries))
    return reference if steady else ReferenceEpisodes(())


def _always_same(env: gym.Env, agent: RandomAgent, steps: int, *, other_seed: bool) -> bool:
    """Whether recorded episodes all come out the same when their actions are played again."""
    left = steps // 2
    for _ in range(_MOST_EPISODES):
        episode = agent.record(env, min(left, max(steps // 3, 10)))
        if other_seed:
            episode = replace(episode, seed=new_seed(agent.rng))
        if not reproduces(env, episode, agent.count_steps):
            return False
        left -= len(episode.steps)
        if left <= 0:
            break
    return True
