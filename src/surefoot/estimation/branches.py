"""Branches: several actions from one state, each followed by the policy on the same noise.

A branch is compared with that of the policy's own action. Once the two reach the same state they have coalesced, and
would earn the same for ever after. So branches are played in legs, and only those that still differ go on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surefoot.estimation.advantages import Visits
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream, derive
from surefoot.simulators.episodes import Episodes

# Starting a leg costs about as much as several native steps, so a branch of up to this many is played in one.
SHORTEST_LEG = 32
# A lookahead may leave out this share of an action's effect.
NEGLIGIBLE_SHARE = 0.05


@dataclass(frozen=True)
class Leg:
    """Where the pairs of branches stand after some steps. A pair is one branch and that of the policy's own action."""

    stop: int  # the steps played so far
    gains: np.ndarray  # (pairs,) what each branch has earned so far, less what its partner has
    open: np.ndarray  # (open pairs,) the indices of those that have neither coalesced nor ended
    states: np.ndarray | None = None  # (2, open pairs, ...) of the branches and of their partners, in lockstep only
    time_left: np.ndarray | None = None  # (2, open pairs) 0 where an episode is over


@dataclass(frozen=True)
class Branches:
    """The `tried` (visits, actions) actions, `repeats` times each. Within a repeat, a state's actions share noise."""

    runner: Runner
    policy: Policy
    visits: Visits
    tried: np.ndarray
    repeats: int = 1

    def by_action(self, gains: np.ndarray) -> np.ndarray:
        """(visits, actions, repeats) from a number for each pair; 0 for the policy's own action, and any not tried."""
        table = np.zeros((*self.tried.shape, self.repeats))
        table[self._rivals()] = gains.reshape(-1, self.repeats)
        return table

    def legs(self, stops: Sequence[int], stream: Stream) -> Iterator[Leg]:
        """Play on to each of the rising `stops` in turn."""
        visits = self.visits
        rows, actions = self._rivals()
        compared, places = np.unique(rows, return_inverse=True)
        # The rivals' branches come first, and then those of the policy's own actions.
        partners = (len(rows) + places)[:, None] * self.repeats + np.arange(self.repeats)
        rows = np.concatenate([rows, compared])
        actions = np.concatenate([actions, visits.actions[compared]])
        keys = stream.keys(len(visits) * self.repeats).reshape(len(visits), self.repeats)[rows].ravel()
        rows = np.repeat(rows, self.repeats)
        start = Start(visits.states.take(rows, axis=0), visits.time_left[rows], np.repeat(actions, self.repeats), keys)
        return paired_legs(self.runner, self.policy, start, partners.ravel(), stops)

    def _rivals(self) -> tuple[np.ndarray, ...]:
        rivals = self.tried.copy()
        rivals[np.arange(len(rivals)), self.visits.actions] = False
        return np.nonzero(rivals)


@dataclass(frozen=True)
class Start:
    """An entry for each branch."""

    states: np.ndarray
    time_left: np.ndarray
    actions: np.ndarray
    keys: np.ndarray

    def recorded(self, runner: Runner, policy: Policy, steps: int) -> Episodes:
        """Every branch, played for up to this many steps without a pause."""
        return runner.play(
            policy,
            self.keys,
            starts=self.states,
            limits=np.minimum(self.time_left, steps),
            time_left=self.time_left,
            first_actions=self.actions,
            record=True,
        )


def can_pause(runner: Runner, policy: Policy) -> bool:
    """Whether a branch can stop, and later go on from its last state."""
    return runner.simulator.capabilities.lockstep and not policy.has_memory


def paired_legs(
    runner: Runner, policy: Policy, start: Start, partners: np.ndarray, stops: Sequence[int]
) -> Iterator[Leg]:
    """Pair i is branch i and the branch `partners[i]`, which shares its state and its key."""
    if not len(partners):
        return (Leg(stop, np.zeros(0), np.zeros(0, np.int64)) for stop in stops)
    return (_leg_by_leg if can_pause(runner, policy) else _at_once)(runner, policy, start, partners, stops)


def _leg_by_leg(
    runner: Runner, policy: Policy, start: Start, partners: np.ndarray, stops: Sequence[int]
) -> Iterator[Leg]:
    states = start.states
    time_left = start.time_left
    gains = np.zeros(len(partners))
    pairs = np.arange(len(partners))
    playing = np.arange(len(states))
    for begun, stop in zip([0, *stops], stops, strict=False):
        earned = np.zeros(len(states))
        if len(playing):
            episodes = runner.play(
                policy,
                derive(start.keys[playing], np.array([begun], np.uint64)),
                starts=states.take(playing, axis=0),
                limits=np.minimum(time_left[playing], stop - begun),
                time_left=time_left[playing],
                first_actions=None if begun else start.actions,
                keep_final_states=True,
            )
            earned[playing] = runner.objective.gamma**begun * episodes.totals
            states[playing] = episodes.final_states
            time_left[playing] = np.where(episodes.ended, 0, time_left[playing] - episodes.lengths)
        gains = gains.copy()
        gains[pairs] += earned[pairs] - earned[partners[pairs]]
        sides = np.array([pairs, partners[pairs]])
        left = time_left[sides]
        there = states.take(sides, axis=0)
        apart = left.any(axis=0) & ((left[0] != left[1]) | (there[0] != there[1]).any(axis=1))
        pairs = pairs[apart]
        needed = np.zeros(len(states), bool)
        needed[sides.compress(apart, axis=1)] = True
        playing = np.flatnonzero(needed & (time_left > 0))
        yield Leg(stop, gains, pairs, there.compress(apart, axis=1), left.compress(apart, axis=1))


def _at_once(runner: Runner, policy: Policy, start: Start, partners: np.ndarray, stops: Sequence[int]) -> Iterator[Leg]:
    """Where a branch cannot be paused and taken up again, every one is played to the last stop."""
    episodes = start.recorded(runner, policy, stops[-1])
    times = episodes.times
    rewards = episodes.recorded.rewards * runner.objective.gamma**times
    firsts = np.cumsum(episodes.lengths) - episodes.lengths
    for stop in stops:
        earned = np.add.reduceat(rewards * (times < stop), firsts)
        yield Leg(stop, earned[: len(partners)] - earned[partners], np.arange(len(partners)))


def stops_for(horizon: int) -> list[int]:
    """Many actions make no difference to the next state, so a long branch first takes one step. Its legs then grow."""
    if horizon <= SHORTEST_LEG:
        return [horizon]
    stops = [1, SHORTEST_LEG // 2]
    while stops[-1] < horizon:
        stops.append(min(horizon, stops[-1] + max(SHORTEST_LEG // 2, stops[-1] // 2)))
    return stops


@dataclass(frozen=True)
class Lookahead:
    horizon: int
    noisy: bool = True  # repeating a branch gives another return
    lingers: bool = False  # an action's effect outlasts the horizon, as one more job does in a long queue


def lookahead(
    runner: Runner, policy: Policy, visits: Visits, tried: np.ndarray, longest: int, stream: Stream
) -> Lookahead:
    """The shortest of a doubling ladder of horizons by which a first action's effect has played out.

    Steps after that add only noise. What a horizon leaves out is measured by the product of two independent halves of
    the repeats, which is as often negative as positive if only noise is left.
    """
    branches = Branches(runner, policy, visits, tried, repeats=4)
    ladder = [2**power for power in range(2, (longest - 1).bit_length())]
    gains = [leg.gains for leg in branches.legs([*ladder, longest], stream)]
    *parts, whole = (branches.by_action(own).reshape(*tried.shape, 2, 2).mean(axis=3) for own in gains)
    noisy = bool(np.ptp(whole, axis=2).any())
    if longest < runner.objective.steps and len(gains) > 2 and is_lingering(*gains[-3:]):
        return Lookahead(longest, noisy, lingers=True)
    size = _signed_root(whole.prod(axis=2).sum(axis=1)).mean()
    for horizon, part in zip(ladder, parts, strict=True):
        missed = _signed_root((whole - part).prod(axis=2).sum(axis=1))
        if missed.mean() <= max(NEGLIGIBLE_SHARE * size, 2 * missed.std() / len(missed) ** 0.5):
            return Lookahead(min(2 * horizon, longest), noisy)
    return Lookahead(longest, noisy)


def is_lingering(early: np.ndarray, middle: np.ndarray, late: np.ndarray) -> bool:
    """Whether pairs go on parting in the direction that they had, which mere noise does not do."""
    if not len(early):
        return False
    drift = _signed_root((middle - early) * (late - middle))
    least = max(2 * NEGLIGIBLE_SHARE * np.abs(early).mean(), 3 * drift.std() / len(drift) ** 0.5)
    return bool(drift.mean() > least)


def _signed_root(products: np.ndarray) -> np.ndarray:
    """The root keeps a few huge effects from drowning the rest."""
    return np.asarray(np.sign(products) * np.sqrt(np.abs(products)))
