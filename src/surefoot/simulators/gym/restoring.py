"""Finding the cheapest method of restoring an environment's state that a self-check shows to be faithful."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import gymnasium as gym

from surefoot.errors import SurefootError
from surefoot.introspection.generators import generator_states
from surefoot.introspection.variables import generators_in, variables
from surefoot.simulators.gym.replay import (
    RandomAgent,
    RecordedStep,
    StepCounter,
    begin,
    first_difference,
    new_seed,
    reproduces,
)
from surefoot.simulators.gym.snapshots import ByAttributes, ByCopy, ByReplay, ByUser, Restorable

# (steps before the snapshot, steps compared after it). The short ones come first, so that most failures are cheap.
_TRIALS = ((2, 6), (0, 4), (7, 8), (20, 100))
# Where episodes are brief the trials go round again, until this many steps have been compared.
_STEPS_TO_COMPARE = 60
_MOST_TRIALS = 32
_SHORT = 5


@dataclass(frozen=True)
class Restoring:
    """The environment made restorable, or None; and for each method of restoring that failed, why."""

    env: Restorable | None
    rejected: dict[str, str]


class _UnfaithfulError(Exception):
    """The self-check failed, for the reason given."""


def find_restorer(
    env: gym.Env,
    agent: RandomAgent,
    *,
    get_state: Callable[[gym.Env], Any] | None = None,
    set_state: Callable[[gym.Env, Any], Any] | None = None,
) -> Restoring:
    """Try the user's functions if given, else attributes, copies and replay in turn. Reset `env` afterwards."""
    if (get_state is None) != (set_state is None):
        raise SurefootError("get_state and set_state work as a pair, but only one was given. Pass both, or neither.")
    obstacle = _why_not_restorable(env, agent)
    if get_state is not None and set_state is not None:
        own = ByUser(env, get_state, set_state)
        if reason := obstacle or self_check(own, agent):
            raise SurefootError(
                f"get_state and set_state failed their self-check: {reason}. They must cover all that decides the "
                "future, in the wrappers too, and noise must come from generators that reset(seed=...) seeds."
            )
        return Restoring(own, {})
    rejected: dict[str, str] = {}
    for kind in (ByAttributes, ByCopy, ByReplay):
        reason = obstacle or self_check(kind(env), agent)
        if reason is None:
            return Restoring(kind(env), rejected)
        rejected[kind.method] = reason
    return Restoring(None, rejected)


def _why_not_restorable(env: gym.Env, agent: RandomAgent) -> str | None:
    """What rules out every method, if anything does."""
    episodes = [agent.record(env, 8) for _ in range(3)]
    if not all(reproduces(env, episode, agent.count_steps) for episode in episodes):
        return "the same seed and actions gave another episode: the env ignores its seed, or remembers earlier episodes"
    _, info = begin(env, new_seed(agent.rng))
    within_reach = {id(generator) for generator in ByCopy(env).contents().generators}
    others = [generator for generator in generators_in(variables(env)) if id(generator) not in within_reach]
    before = generator_states(others)
    agent.play_on(env, info, _SHORT)
    if generator_states(others) != before:
        return "its noise comes from a generator outside its attributes, such as the global one, so cannot be renewed"
    return None


def self_check(restorable: Restorable, agent: RandomAgent) -> str | None:
    """Why this method of restoring is not faithful, or None if it is."""
    compared = 0
    try:
        for number, (depth, length) in enumerate(islice(cycle(_TRIALS), _MOST_TRIALS)):
            if number >= len(_TRIALS) and compared >= _STEPS_TO_COMPARE:
                break
            within = min(depth, agent.horizon // 2)
            compared += _trial(restorable, within, min(length, agent.horizon - within), agent)
    except _UnfaithfulError as failure:
        return str(failure)
    except Exception as error:
        return f"saving, restoring or the step after it raised {type(error).__name__}: {error}"
    return None


def _trial(restorable: Restorable, depth: int, length: int, agent: RandomAgent) -> int:
    """Compare the true future of one state with its futures after restoring. Gives the steps compared."""
    info = agent.advance(restorable, depth)
    snapshot = restorable.save()
    handles = restorable.contents().handles
    noise = new_seed(agent.rng)
    restorable.renew_noise(noise)
    future, _ = agent.play_on(restorable, info, length)
    agent.record(restorable, 3)  # so that the restore must undo another episode
    present = restorable.contents()
    if isinstance(restorable, ByAttributes):
        _require_same_handles(handles, present.handles)
    try:
        _expect(restorable, snapshot, noise, future, agent.count_steps)
        # Again, since the first restore may have let the env alter the snapshot.
        _expect(restorable, snapshot, noise, future[:_SHORT], agent.count_steps)
    except Exception:
        if isinstance(restorable, ByAttributes):
            present.restore()  # half of an old state could break the user's next reset
        raise
    return len(future)


def _expect(
    restorable: Restorable, snapshot: Any, noise: int, future: tuple[RecordedStep, ...], count_steps: StepCounter
) -> None:
    if cost := restorable.cost(snapshot):
        count_steps(cost)
    restorable.restore(snapshot, noise)
    if difference := first_difference(restorable, future, count_steps):
        raise _UnfaithfulError(f"after a restore, {difference} of the true future")


def _require_same_handles(saved: list[Any], present: list[Any]) -> None:
    """Refuse before trying: stepping with a handle that the env has since freed can crash the interpreter."""
    alive = {id(handle) for handle in present}
    for handle in saved:
        if id(handle) not in alive:
            raise _UnfaithfulError(f"part of the state is in a {type(handle).__name__}, whose contents cannot be read")
