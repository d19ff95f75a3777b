"""Finding out whether an environment's episodes can be repeated, paired, and counted as independent."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np

from surefoot.checks.env_memory import find_carryover, pinned, repeats_pinned
from surefoot.introspection.generators import global_generators, positions
from surefoot.simulators.gym.adapter import close, layers
from surefoot.simulators.gym.replay import Pick, Player, Spend, Trace, new_seed, retraces

_FEWEST_STEPS = 100
_MOST_EPISODES = 32


@dataclass(frozen=True)
class Probe:
    """What a few hundred random steps showed."""

    repeats: bool  # the same seed and actions give the same episode
    varies: bool  # other seeds with the same actions give other episodes
    global_noise: bool  # it draws from, or seeds, a global generator
    memory: str | None  # what carries state from one episode to the next


@dataclass(frozen=True)
class Witness:
    """Episodes recorded early, to be played again later. It has none if the env's noise cannot be fixed."""

    traces: tuple[Trace, ...]

    def holds(self, env: gym.Env, spend: Spend) -> bool:
        """Whether the env still behaves as it did. Reset it afterwards."""
        return all(repeats_pinned(env, trace, spend) for trace in self.traces)


def probe(
    env: gym.Env, pick: Pick, *, make: Callable[[], gym.Env] | None, seed: int, spend: Spend, steps: int
) -> Probe:
    """Probe `env` in about `steps` steps. The search for memory sets variables, so it uses a fresh env if it can."""
    steps = max(steps, _FEWEST_STEPS)
    player = Player(pick, spend, np.random.default_rng(seed))
    subject = env if make is None else make()
    try:
        memory = find_carryover(subject, player, steps * 3 // 5)
    finally:
        if layers(subject)[-1] is not layers(env)[-1]:
            close(subject)
    before = positions(global_generators())
    repeats = _always_same(env, player, steps // 5, other_seed=False)
    varies = not _always_same(env, player, steps // 5, other_seed=True)
    # Seeded alike, a global generator ends where it began; one more episode tells that from not being used.
    player.record(env, 1)
    return Probe(repeats, varies, positions(global_generators()) != before, memory)


def varies_rarely(env: gym.Env, pick: Pick, *, seed: int, spend: Spend, steps: int) -> bool:
    """A longer look, over whole episodes, at an env that the probe found the same under every seed."""
    player = Player(pick, spend, np.random.default_rng(seed))
    while steps > 1:
        trace = player.record(env, steps // 2)
        if not retraces(env, replace(trace, seed=new_seed(player.rng)), spend):
            return True
        steps -= 2 * len(trace.moves)
    return False


def probe_deeply(env: gym.Env, pick: Pick, found: Probe, *, seed: int, spend: Spend, depth: int) -> Probe:
    """For an env whose episodes begin the same but part within `depth` steps: is that memory, or late noise?"""
    player = Player(pick, spend, np.random.default_rng(seed))
    return replace(found, repeats=False, varies=True, memory=find_carryover(env, player, 8 * depth, depth))


def witness(env: gym.Env, pick: Pick, *, seed: int, spend: Spend, steps: int = 50) -> Witness:
    """Record about `steps` steps, which is then what each call of `holds` costs."""
    player = Player(pick, spend, np.random.default_rng(seed))
    traces: list[Trace] = []
    while (left := steps - sum(len(trace.moves) for trace in traces)) > 0 and len(traces) < 8:
        with pinned(env):
            traces.append(player.record(env, left))
    recorded = Witness(tuple(traces))
    if recorded.holds(env, spend):
        return recorded
    # Either the noise cannot be fixed, or the env changed just now, which the witness must go on saying.
    with pinned(env):
        again = player.record(env, steps)
    steady = all(repeats_pinned(env, again, spend) for _ in range(max(2, steps // len(again.moves))))
    return recorded if steady else Witness(())


def _always_same(env: gym.Env, player: Player, steps: int, *, other_seed: bool) -> bool:
    """Whether recorded episodes all come out the same when their actions are played again."""
    left = steps // 2
    for _ in range(_MOST_EPISODES):
        trace = player.record(env, min(left, max(steps // 3, 10)))
        if not retraces(env, replace(trace, seed=new_seed(player.rng)) if other_seed else trace, player.spend):
            return False
        left -= len(trace.moves)
        if left <= 0:
            break
    return True
