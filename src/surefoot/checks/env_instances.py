"""Finding out by play whether a class or function makes another instance of its problem each time."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import gymnasium as gym
import numpy as np

from surefoot.checks.env_probes import Witness
from surefoot.checks.statistics import RUNS, groups_differ
from surefoot.errors import SimulatorError
from surefoot.introspection.generators import borrowed, reseed
from surefoot.introspection.variables import generators_in, variables
from surefoot.simulators.gym.adapter import close, name_of
from surefoot.simulators.gym.replay import Player, Trace, begin, retraces
from surefoot.simulators.gym.twins import Twins

# Rare noise that cannot be fixed can spoil one comparison, but not the same side of this many.
_CONFIRMATIONS = 8
# Envs whose variables agree are compared on one episode, and others on up to this many.
_SUSPECT_EPISODES = 100


def require_one_instance(
    twins: Twins,
    watch: Callable[[gym.Env], gym.Env],
    player: Player,
    recorded: Witness,
    *,
    steps: tuple[int, int],
    pin: bool,
) -> None:
    """Refuse envs that play differently. `pin` fixes the noise of envs that ignore their seed.

    `steps` is how far to compare envs whose variables agree, and how far those whose variables differ.
    """
    twin = twins.survey()
    if twins.is_first(twin):
        return
    first = watch(twins.first)
    second = watch(twin)
    suspect = bool(twins.differences)
    length = steps[1] if suspect else steps[0]
    try:
        if recorded.traces:
            episodes = _SUSPECT_EPISODES if suspect else 1
            differ = _play_differently(first, second, player, steps=length, episodes=episodes, pin=pin)
            # Where the instance is shared, making the twin has changed the first env too.
            differ = differ or (suspect and not recorded.holds(first, player.spend))
        else:
            differ = suspect and _differ_on_average(first, second, player, steps=max(4, length // 8))
    finally:
        close(twin)
    if differ:
        cause = f", likely through {listed(twins.differences)}" if suspect else ""
        raise SimulatorError(
            f"Two envs made as {name_of(twin)} play differently under the same seed and actions{cause}. Each draws an "
            "instance of its own when it is made, so a policy would be certified on one that you never hold. For a "
            "policy that suits all instances, draw them in reset(), from self.np_random. For a single instance, make "
            "the env yourself and pass that object."
        )


def listed(names: list[str]) -> str:
    return ", ".join(names[:4])


def _play_differently(first: gym.Env, second: gym.Env, player: Player, *, steps: int, episodes: int, pin: bool) -> bool:
    """Whether an episode that the first env repeats comes out otherwise in the second."""
    if first.action_space != second.action_space:
        return True
    noise: Callable[[gym.Env], AbstractContextManager[object]] = _same_noise if pin else nullcontext

    def repeats(env: gym.Env, trace: Trace) -> bool:
        with noise(env):
            return retraces(env, trace, player.spend)

    for _ in range(episodes):
        with noise(first):
            trace = player.record(first, steps)
        if not repeats(second, trace):
            return all(repeats(first, trace) and not repeats(second, trace) for _ in range(_CONFIRMATIONS))
        steps -= len(trace.moves)
        if steps <= 0:
            break
    return False


def _differ_on_average(first: gym.Env, second: gym.Env, player: Player, *, steps: int) -> bool:
    """For noise that cannot be fixed: whether episodes of up to `steps` steps differ in their return or length."""

    def outcome(env: gym.Env) -> tuple[float, int]:
        same_choices = Player(player.pick, player.spend, np.random.default_rng(0))
        moves, _ = same_choices.walk(env, begin(env, 0)[1], steps)
        return sum(np.frombuffer(move.outcome.reward)[0] for move in moves), len(moves)

    return groups_differ(*(np.array([outcome(env) for _ in range(RUNS)]) for env in (first, second)))


@contextmanager
def _same_noise(env: gym.Env) -> Iterator[None]:
    """Seed every generator in reach alike, since two envs may list theirs in different orders."""
    _ = env.unwrapped.np_random  # made on first use, which would be too late
    generators = generators_in(variables(env))
    with borrowed(generators):
        for generator in generators:
            reseed([generator], 0)
        yield
