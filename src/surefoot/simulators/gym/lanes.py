"""Whether several envs can be stepped in turn without disturbing one another."""

from itertools import chain, zip_longest

import gymnasium as gym
import numpy as np

from surefoot.introspection.generators import global_generators, positions
from surefoot.simulators.gym.adapter import layers
from surefoot.simulators.gym.replay import Pick, Player, Spend, Trace, agreements

_MOST_EPISODES = 32


def interleaves(first: gym.Env, second: gym.Env, pick: Pick, *, seed: int, spend: Spend) -> bool:
    """Whether two envs stepped in turn each repeat what the other did alone. Envs that ignore their seed do not."""
    if layers(first)[-1] is layers(second)[-1]:
        return False
    player = Player(pick, spend, np.random.default_rng(seed))
    before = positions(global_generators())
    compared = 0
    for _ in range(_MOST_EPISODES):
        one = player.record(first, 50)
        other = player.record(second, 50)
        if positions(global_generators()) != before or not _retrace_in_turn(second, one, first, other, spend):
            return False
        compared += len(one.moves)
        if compared >= 30:
            break
    return True


def _retrace_in_turn(first: gym.Env, one: Trace, second: gym.Env, other: Trace, spend: Spend) -> bool:
    # The second starts late, so that its reset falls inside the first's episode and a shared clock shows.
    delay = [True] * min(2, len(one.moves) - 1)
    turns = zip_longest(agreements(first, one, spend), chain(delay, agreements(second, other, spend)), fillvalue=True)
    try:
        return all(all(turn) for turn in turns)
    except Exception:  # each ran well alone, so the other's doing
        return False
