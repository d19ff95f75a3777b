"""Finding the cheapest way to restore an environment's state that a self-check shows to be faithful."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.errors import SurefootError
from surefoot.introspection.generators import positions
from surefoot.introspection.variables import generators_in, variables
from surefoot.simulators.gym.digests import differing, digests
from surefoot.simulators.gym.lanes import interleaves
from surefoot.simulators.gym.replay import Move, Pick, Player, Spend, begin, ended, first_difference, new_seed, retraces
from surefoot.simulators.gym.snapshots import ByAttributes, ByCopy, ByReplay, ByUser, Restorable

__all__ = ["Restorable", "Restoring", "faithful_copy", "find_restorer"]

# (steps before the snapshot, steps compared after it). The short ones come first, so that most failures are cheap.
_TRIALS = ((2, 6), (0, 4), (7, 8), (20, 100))
# Where episodes are brief the trials go round again, until this many steps have been compared.
_STEPS_TO_COMPARE = 60
_MOST_TRIALS = 32
_SHORT = 5


@dataclass(frozen=True)
class Restoring:
    """The environment made restorable, or None; and for each way that failed, why."""

    env: Restorable | None
    rejected: dict[str, str]


class _UnfaithfulError(Exception):
    """The self-check failed, for the reason given."""


def find_restorer(
    env: gym.Env,
    pick: Pick,
    *,
    seed: int,
    spend: Spend,
    get_state: Callable[[gym.Env], Any] | None = None,
    set_state: Callable[[gym.Env, Any], Any] | None = None,
) -> Restoring:
    """Try the user's functions if given, else attributes, copies and replay in turn. Reset `env` afterwards."""
    if (get_state is None) != (set_state is None):
        raise SurefootError("get_state and set_state work as a pair, but only one was given. Pass both, or neither.")
    player = Player(pick, spend, np.random.default_rng(seed))
    obstacle = _obstacle(env, player)
    if get_state is not None and set_state is not None:
        own = ByUser(env, get_state, set_state)
        if reason := obstacle or _self_check(own, player):
            raise SurefootError(
                f"get_state and set_state failed their self-check: {reason}. They must cover all that decides the "
                "future, in the wrappers too, and noise must come from generators that reset(seed=...) seeds."
            )
        return Restoring(own, {})
    rejected: dict[str, str] = {}
    for way in (ByAttributes, ByCopy, ByReplay):
        reason = obstacle or _self_check(way(env), player)
        if reason is None:
            return Restoring(way(env), rejected)
        rejected[way.way] = reason
    return Restoring(None, rejected)


def faithful_copy(env: gym.Env, pick: Pick, *, seed: int, spend: Spend) -> gym.Env | None:
    """A deep copy that behaves as `env` does and shares nothing with it, or None if that cannot be shown."""
    player = Player(pick, spend, np.random.default_rng(seed))
    try:
        # Copied mid-episode, to expose a copy that is built anew and so forgets what was set after construction.
        info = _advance(env, 3, player)
        twin = deepcopy(env)
        if differing(digests(twin), digests(env)):  # which play might show only late, or rarely
            return None
        future, _ = player.walk(env, info, 20)
        same = first_difference(twin, future, spend) is None and retraces(twin, player.record(env, 20), spend)
        return twin if same and interleaves(env, twin, pick, seed=seed, spend=spend) else None
    except Exception:
        return None


def _obstacle(env: gym.Env, player: Player) -> str | None:
    """What rules out every way, if anything does."""
    traces = [player.record(env, 8) for _ in range(3)]
    if not all(retraces(env, trace, player.spend) for trace in traces):
        return "the same seed and actions gave another episode: the env ignores its seed, or remembers earlier episodes"
    _, info = begin(env, new_seed(player.rng))
    within_reach = {id(generator) for generator in ByCopy(env).contents().generators}
    others = [generator for generator in generators_in(variables(env)) if id(generator) not in within_reach]
    before = positions(others)
    player.walk(env, info, _SHORT)
    if positions(others) != before:
        return "its noise comes from a generator outside its attributes, such as the global one, so cannot be renewed"
    return None


def _self_check(candidate: Restorable, player: Player) -> str | None:
    """Why the candidate is not faithful, or None if it is."""
    compared = 0
    try:
        for number, (depth, length) in enumerate(islice(cycle(_TRIALS), _MOST_TRIALS)):
            if number >= len(_TRIALS) and compared >= _STEPS_TO_COMPARE:
                break
            compared += _trial(candidate, depth, length, player)
    except _UnfaithfulError as failure:
        return str(failure)
    except Exception as error:
        return f"saving, restoring or the step after it raised {type(error).__name__}: {error}"
    return None


def _trial(candidate: Restorable, depth: int, length: int, player: Player) -> int:
    """Compare the true future of one state with its futures after restoring. Gives the steps compared."""
    info = _advance(candidate, depth, player)
    snapshot = candidate.save()
    handles = candidate.contents().handles
    noise = new_seed(player.rng)
    candidate.refresh(noise)
    future, _ = player.walk(candidate, info, length)
    player.record(candidate, 3)
    present = candidate.contents()
    if isinstance(candidate, ByAttributes):
        _require_same_handles(handles, present.handles)
    try:
        _expect(candidate, snapshot, noise, future, player.spend)
        _expect(candidate, snapshot, noise, future[:_SHORT], player.spend)
    except Exception:
        if isinstance(candidate, ByAttributes):
            present.put_back()  # half of an old state could break the user's next reset
        raise
    return len(future)


def _advance(target: Any, depth: int, player: Player) -> dict[str, Any]:
    """Play to a state from which the episode goes on, `depth` steps in if it lasts that long. Gives its `info`."""
    while True:
        _, info = begin(target, new_seed(player.rng))
        moves, info = player.walk(target, info, depth)
        if not ended(moves):
            return info
        depth = len(moves) // 2


def _expect(candidate: Restorable, snapshot: Any, noise: int, future: tuple[Move, ...], spend: Spend) -> None:
    if cost := candidate.cost(snapshot):
        spend(cost)
    candidate.restore(snapshot, noise)
    if difference := first_difference(candidate, future, spend):
        raise _UnfaithfulError(f"after a restore, {difference} of the true future")


def _require_same_handles(saved: list[Any], present: list[Any]) -> None:
    """Refuse before trying: stepping with a handle that the env has since freed can crash the interpreter."""
    alive = {id(handle) for handle in present}
    for handle in saved:
        if id(handle) not in alive:
            raise _UnfaithfulError(f"part of the state is in a {type(handle).__name__}, whose contents cannot be read")
