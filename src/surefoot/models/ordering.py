"""Puts logged steps in the order in which they happened, and finds where their episodes begin."""

import math
from dataclasses import replace

import numpy as np

from surefoot.errors import SurefootError
from surefoot.models.log import Log

_NAME_THE_ORDER = "Put the rows in order, or add a column named step."
_MOST_COMPARED = 50_000


def in_order(log: Log) -> Log:
    """Each episode's steps together, oldest first. The clock is dropped if it does not describe that order."""
    forwards = _by_episode(log, np.arange(len(log.rows)))
    by_clock = _by_clock(log, forwards)
    best = forwards if by_clock is None else by_clock
    fewest = _breaks(log, best)
    if fewest:
        for order in (forwards, _by_episode(log, np.arange(len(log.rows))[::-1])):
            breaks = _breaks(log, order)
            # Rows in no order follow on by chance, a little more often one way than the other.
            if breaks + 3 * math.sqrt(breaks) < fewest:
                best = order
                fewest = breaks
    ordered = log.take(best)
    if best is not by_clock:
        ordered = replace(ordered, clock=None)
    if log.next_observations is None:
        _require_known_order(ordered, breaks=fewest, as_given=best is forwards)
    elif fewest and log.episodes is not None:
        _require_not_shuffled(ordered, log.next_observations[best], fewest)
    return ordered


def with_beginnings(log: Log) -> tuple[Log, np.ndarray]:
    """An ordered log in which every step has its next observation, and (steps,) whether each began an episode."""
    last = (log.ended | log.truncated)[:-1] | ~_same_episode(log.episodes, np.arange(len(log.rows)))
    if log.next_observations is not None:
        if log.episodes is None:
            last |= ~follows_on(log.next_observations[:-1], log.observations[1:])
        return log, np.append(True, last)
    skips = np.zeros_like(last)
    if log.clock is not None and log.clock.kind == "steps":
        ticks = np.diff(log.clock.times)
        last |= ticks < 0
        if not last.all():
            skips = ticks > 1.5 * np.median(ticks[~last])
    if log.propensities is not None:  # a certificate is about whole episodes, so their last rewards must stay
        log = replace(log, ended=np.append(last, True))
    # The next row holds the next observation. Where there is none, only an ending is still a whole step.
    following = np.where(log.ended[:, None], log.observations, np.roll(log.observations, -1, axis=0))
    whole = np.flatnonzero(log.ended | np.append(~last & ~skips, False))
    if not whole.size:
        raise SurefootError(f"No row of {log.source} has a next observation, or a later row in its episode.")
    # An episode whose first row is left out begins with the first that stays.
    episodes = np.append(0, last.cumsum())[whole]
    return replace(log, next_observations=following).take(whole), np.diff(episodes, prepend=-1) > 0


def require_unlinked(log: Log) -> None:
    """Refuse to take rows for separate decisions if the action of one foretells the observation of the next."""
    from scipy import stats

    seen = log.observations[:_MOST_COMPARED, :64]
    _, actions = np.unique(log.actions[: len(seen)], axis=0, return_inverse=True)
    actions = actions.ravel()
    known = np.column_stack([np.ones(len(seen)), (seen - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-300)])
    taken = actions[:, None] == np.argsort(-np.bincount(actions))[:16]
    for earlier, later in ((slice(-1), slice(1, None)), (slice(1, None), slice(-1))):
        both = np.hstack([taken[earlier], known[later, 1:]])
        left = both - known[earlier] @ np.linalg.lstsq(known[earlier], both)[0]
        left /= np.maximum(np.linalg.norm(left, axis=0), 1e-6)
        links = np.abs(left[:, : taken.shape[1]].T @ left[:, taken.shape[1] :]) * math.sqrt(len(left))
        if links.max() > stats.norm.isf(1e-6 / links.size):
            raise SurefootError(
                f"The actions in {log.source} seem to bear on the next row, but it marks no episodes. Add a column "
                "named episode. If each row is a decision of its own, give improve horizon=1."
            )


def _by_episode(log: Log, order: np.ndarray) -> np.ndarray:
    """`order` with each episode's steps moved up to its first, since several episodes may be logged at once."""
    if log.episodes is None:
        return order
    _, firsts, episode = np.unique(log.episodes[order], return_index=True, return_inverse=True)
    return order[np.argsort(firsts[episode], kind="stable")]


def _same_episode(episodes: np.ndarray | None, order: np.ndarray) -> np.ndarray:
    """(steps − 1,) whether each step has the label of the next."""
    return np.ones(len(order) - 1, bool) if episodes is None else np.diff(episodes[order]) == 0


def _by_clock(log: Log, forwards: np.ndarray) -> np.ndarray | None:
    """The order that the clock gives, or None if it does not behave like one: `time` may be a duration."""
    if log.clock is None:
        return None
    times = log.clock.times
    ticks = np.diff(times[forwards])[_same_episode(log.episodes, forwards)]
    # A count may start again, as it does with each episode.
    if (ticks >= 0).all() or np.mean(ticks == 1) > 0.5:
        if log.episodes is None or (ticks >= 0).all():
            return forwards.copy() if ticks.any() else None
    elif (ticks <= 0).all() or (log.episodes is None and np.mean(ticks == -1) > 0.5):
        return _by_episode(log, np.arange(len(times))[::-1])
    order = _by_episode(log, np.argsort(times, kind="stable"))
    sorted_ticks = np.diff(times[order])[_same_episode(log.episodes, order)]
    regular = np.mean(sorted_ticks == np.median(sorted_ticks)) > 0.5
    if sorted_ticks.all() and (regular or log.clock.kind == "dates"):
        return order
    return forwards.copy() if np.mean(ticks == 1) > 0.5 else None


def follows_on(next_observations: np.ndarray, observations: np.ndarray) -> np.ndarray:
    follows = np.ones(len(observations), bool)
    for expected, found in zip(next_observations.T, observations.T, strict=True):
        # A log may round one of the two, but whole numbers that differ are different states, however large.
        follows &= np.abs(found - expected) <= np.minimum(1e-6 * np.abs(expected), 0.5)
    return follows


def _breaks(log: Log, order: np.ndarray) -> int:
    """How many steps, in this order, cannot follow the one before them."""
    last = (log.ended | log.truncated)[order[:-1]]
    broken = last if log.episodes is not None else np.zeros_like(last)
    if log.next_observations is not None:
        broken = broken | (~last & ~follows_on(log.next_observations[order[:-1]], log.observations[order[1:]]))
    return int(np.count_nonzero(broken & _same_episode(log.episodes, order)))


def _require_known_order(log: Log, breaks: int, as_given: bool) -> None:
    """Without next observations, the order of the rows is all that tells what led to what."""
    same = _same_episode(log.episodes, np.arange(len(log.rows)))
    last = log.ended | log.truncated
    if log.clock is not None:
        for step in np.flatnonzero(same & ~last[:-1] & (np.diff(log.clock.times) == 0)).tolist():
            raise SurefootError(
                f"The {log.clock.header} of {log.place(step + 1)} is that of the step before, so it is not clear what "
                "follows what. If a column tells episodes apart, name it with columns={'episode': HEADER}. If the "
                f"rows are in order, pass columns={{'ignore': {log.clock.header!r}}}."
            )
    elif breaks:
        step = int(np.argmax(same & last[:-1]))
        raise SurefootError(f"An episode goes on after its last step, at {log.place(step)}. {_NAME_THE_ORDER}")
    elif as_given and not last[-1]:
        counts_down = log.episodes is not None and not same.all() and (np.diff(log.episodes) <= 0).all()
        begins_with_an_end = log.episodes is None and last[0] and not (last[1:-1] & last[2:]).any()
        if counts_down or begins_with_an_end:
            raise SurefootError(f"The rows of {log.source} seem to be newest first. {_NAME_THE_ORDER}")


def _require_not_shuffled(log: Log, next_observations: np.ndarray, breaks: int) -> None:
    """Refuse episodes whose steps would follow on in another order. Their first rows are not their starts."""
    assert log.episodes is not None
    if breaks < len(log.rows) / 10:
        return
    # One number for each pair of an episode and an observation, which two different pairs hardly ever share.
    weights = np.random.default_rng(0).random(log.observations.shape[1] + 1)
    departures = (np.column_stack([log.episodes, log.observations]) * weights).sum(axis=1)
    arrivals = (np.column_stack([log.episodes, next_observations]) * weights).sum(axis=1)[~log.ended]
    _, pair = np.unique(np.append(departures, arrivals), return_inverse=True)
    balance = np.bincount(pair, np.append(np.ones(len(departures)), -np.ones(len(arrivals))))
    same = _same_episode(log.episodes, np.arange(len(log.rows)))
    ends_once = np.count_nonzero(log.ended | log.truncated) <= np.count_nonzero(~same) + 1
    if ends_once and balance[balance > 0].sum() <= np.count_nonzero(~same) + 1:
        step = int(np.argmax(same & (log.ended[:-1] | ~follows_on(next_observations[:-1], log.observations[1:]))))
        raise SurefootError(
            f"The steps of an episode are out of order: {log.place(step + 1)} does not follow on from "
            f"{log.place(step)}. {_NAME_THE_ORDER}"
        )
