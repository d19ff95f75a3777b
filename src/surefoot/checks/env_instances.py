"""Finding out by play whether a class or function makes another instance of its problem each time."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import gymnasium as gym
import numpy as np

from surefoot.checks.env_probes import ReferenceEpisodes
from surefoot.checks.statistics import RUNS, groups_differ
from surefoot.errors import SimulatorError
from surefoot.introspection.generators import preserving_states, reseed
from surefoot.introspection.variables import generators_in, variables
from surefoot.simulators.gym.adapter import close, name_of
from surefoot.simulators.gym.factory import EnvFactory
from surefoot.simulators.gym.replay import RandomAgent, RecordedEpisode, begin, reproduces

# Rare noise that cannot be fixed can spoil one comparison, but not the same side of this many.
_CONFIRMATIONS = 8
# Envs whose variables agree are compared on one episode, and others on up to this many.
_SUSPECT_EPISODES = 100


def require_one_instance(
    factory: EnvFactory,
    validate: Callable[[gym.Env], gym.Env],
    agent: RandomAgent,
    reference: ReferenceEpisodes,
    *,
    steps: int,
    steps_if_suspect: int,
    fix_noise: bool,
) -> None:
    """Refuse envs that play differently. `fix_noise` fixes the noise of envs that ignore their seed.

    They are compared over `steps` steps, or over `steps_if_suspect` if their variables differ.
    """
    made = factory.find_different()
    if factory.is_first(made):
        return
    first = validate(factory.first)
    second = validate(made)
    suspect = bool(factory.differences)
    length = steps_if_suspect if suspect else steps
    try:
        if reference.episodes:
            episodes = _SUSPECT_EPISODES if suspect else 1
            differ = _play_differently(first, second, agent, steps=length, episodes=episodes, fix_noise=fix_noise)
            # Where the instance is shared, making the second env has changed the first env too.
            differ = differ or (suspect and not reference.still_repeat(first, agent.count_steps))
        else:
            differ = suspect and _differ_on_average(first, second, agent, steps=max(4, length // 8))
    finally:
        close(made)
    if differ:
        cause = f", likely through {listed(factory.differences)}" if suspect else ""
        raise SimulatorError(
            f"Two envs made as {name_of(made)} play differently under the same seed and actions{cause}. Each draws an "
            "instance of its own when it is made, so a policy would be certified on one that you never hold. For a "
            "policy that suits all instances, draw them in reset(), from self.np_random. For a single instance, make "
            "the env yourself and pass that object."
        )


def listed(names: list[str]) -> str:
    return ", ".join(names[:4])


def _play_differently(
    first: gym.Env, second: gym.Env, agent: RandomAgent, *, steps: int, episodes: int, fix_noise: bool
) -> bool:
    """Whether an episode that the first env repeats comes out otherwise in the second."""
    if first.action_space != second.action_space:
        return True
    noise: Callable[[gym.Env], AbstractContextManager[object]] = _same_noise if fix_noise else nullcontext

    def repeats(env: gym.Env, episode: RecordedEpisode) -> bool:
        with noise(env):
            return reproduces(env, episode, agent.count_steps)

    for _ in range(episodes):
        with noise(first):
            episode = agent.record(first, steps)
        if not repeats(second, episode):
            return all(repeats(first, episode) and not repeats(second, episode) for _ in range(_CONFIRMATIONS))
        steps -= len(episode.steps)
        if steps <= 0:
            break
    return False


def _differ_on_average(first: gym.Env, second: gym.Env, agent: RandomAgent, *, steps: int) -> bool:
    """For noise that cannot be fixed: whether episodes of up to `steps` steps differ in their return or length."""

    def outcome(env: gym.Env) -> tuple[float, int]:
        same_choices = replace(agent, rng=np.random.default_rng(0))
        played, _ = same_choices.play_on(env, begin(env, 0)[1], steps)
        return sum(np.frombuffer(step.outcome.reward)[0] for step in played), len(played)

    return groups_differ(*(np.array([outcome(env) for _ in range(RUNS)]) for env in (first, second)))


@contextmanager
def _same_noise(env: gym.Env) -> Iterator[None]:
    """Seed every generator in reach alike, since two envs may list theirs in different orders."""
    _ = env.unwrapped.np_random  # made on first use, which would be too late
    generators = generators_in(variables(env))
    with preserving_states(generators):
        for generator in generators:
            reseed([generator], 0)
        yield
