"""Noticing a simulator that has only a few distinct episodes, as one that replays a history does.

A gain on those very episodes may be no more than a memory of them, however many pairs confirm it.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from surefoot.policies.policy import Policy
from surefoot.policies.rules import Heuristic, Rule
from surefoot.rollouts.runner import Returns, Runner
from surefoot.seeding import Stream

# Among this many episodes, a history of a few years all but surely repeats one.
FIRST_LOOK = 128
# Where only a few repeat, this many are played in all, so that the repeats can be counted.
SECOND_LOOK = 512
# It takes this many pairs of equal episodes to tell how many there are.
FEWEST_MATCHES = 8
# With this many tries for each, hardly an episode is left unmet.
COVERAGE = 8
MOST_RECORDED_NUMBERS = 2**22


def count_distinct(runner: Runner, returns: Sequence[Returns], policies: Sequence[Policy]) -> int | None:
    """About how many episodes there are, or None if there seem to be many. `returns` are those of `policies`."""
    capabilities = runner.simulator.capabilities
    if capabilities.table is not None or capabilities.model or runner.scenarios is not None:
        return None
    steady = {
        policy: len(np.unique(each.values))
        for policy, each in zip(policies, returns, strict=True)
        if _is_steady(policy)
    }
    if any(distinct > 0.9 * len(returns[0]) for distinct in steady.values()):
        return None
    parts = (policy.with_only(policy.heaviest) for policy in reversed(policies))
    probe = next(filter(_is_steady, parts), None)
    if probe is None:
        return None

    # Most simulators show in their first steps that no two episodes are alike.
    stream = Stream("distinct episodes")
    steps = runner.objective.steps
    limit = 1
    while limit < min(steps, runner.mean_length):
        if not _matches(_signatures(runner, probe, stream.keys(FIRST_LOOK), limit)):
            return None
        limit *= 8
    seen = _signatures(runner, probe, stream.keys(FIRST_LOOK), steps)
    if 0 < _matches(seen) < 8 * FEWEST_MATCHES:
        seen += _signatures(runner, probe, stream.keys(SECOND_LOOK - FIRST_LOOK), steps)
    if _matches(seen) < FEWEST_MATCHES:
        return None

    # If all are as likely, two episodes match once in that many tries. Real noise has a long tail of rare ones too.
    count = math.comb(seen.total(), 2) / _matches(seen)
    if max(len(seen), *steady.values(), 0) > 1.5 * count:
        return None
    more = int(min(COVERAGE * count, len(returns[0]))) - seen.total()
    seen += _signatures(runner, probe, stream.keys(more), steps) if more > 0 else Counter()
    # Chao's estimate: those not yet met, from how many have come once and how many twice.
    times = Counter(seen.values())
    return round(len(seen) + times[1] * (times[1] - 1) / (2 * times[2] + 2))


def _is_steady(policy: Policy) -> bool:
    """Whether it makes no draws of its own, as far as is known."""
    parts = (
        isinstance(part, Rule | Heuristic) or part.is_deterministic(policy.interface) for part in policy.components
    )
    return not policy.is_mixture and all(parts)


def _signatures(runner: Runner, policy: Policy, keys: np.ndarray, limit: int) -> Counter[int]:
    """How often each episode came, told by all its observations and rewards."""
    numbers = len(keys) * min(limit, runner.mean_length) * policy.interface.step_width
    found = Counter[int]()
    for block in np.array_split(keys, min(len(keys), math.ceil(numbers / MOST_RECORDED_NUMBERS))):
        episodes = runner.play(policy, block, limits=limit, warmup=runner.objective.warmup, record=True)
        rows = np.column_stack([episodes.recorded.codes, episodes.recorded.rewards])
        found.update(hash(episode.tobytes()) for episode in np.split(rows, np.cumsum(episodes.lengths)[:-1]))
    return found


def _matches(seen: Counter[int]) -> int:
    return sum(math.comb(times, 2) for times in seen.values())
