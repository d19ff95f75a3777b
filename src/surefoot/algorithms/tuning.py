"""Searching the parameters of the user's own rule with CMA-ES, on shared noise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms.trials import FEWEST_SAMPLES, Estimate
from surefoot.cpi.memory import from_memory, to_memory
from surefoot.cpi.parts import Chooser, Memory, Proposal, Round
from surefoot.estimation.paired import Pairs
from surefoot.policies.policy import Policy
from surefoot.policies.tunable import Keywords, Tunable
from surefoot.rollouts.runner import Returns

_HANDED_OVER = "tuning is over"


@dataclass(frozen=True)
class Ranges:
    """Each parameter's range, as a side of the unit cube. A whole number has an equal share of its side."""

    bounds: Mapping[str, tuple[float, float]]

    def keywords(self, point: np.ndarray) -> Keywords:
        found: dict[str, float] = {}
        for (name, (low, high)), share in zip(self.bounds.items(), point.clip(0, 1).tolist(), strict=True):
            whole = isinstance(low, int)
            found[name] = min(high, low + math.floor(share * (high - low + 1))) if whole else low + share * (high - low)
        return found

    def point(self, keywords: Keywords) -> np.ndarray:
        lows = np.array([low for low, _ in self.bounds.values()], float)
        return np.clip(
            (np.array([keywords[name] for name in self.bounds]) - lows) / self._widths + self.cells / 2, 0, 1
        )

    @property
    def cells(self) -> np.ndarray:
        """The share of its side that each whole number has, and 0 for real numbers."""
        return np.array([isinstance(low, int) for low, _ in self.bounds.values()]) / self._widths

    @property
    def _widths(self) -> np.ndarray:
        return np.array([high - low + isinstance(low, int) for low, high in self.bounds.values()], float)


@dataclass(frozen=True)
class TuningState:
    centre: np.ndarray  # the best point so far
    searches: int
    fruitless: int = 0  # the latest searches in a row that gained nothing


@dataclass(frozen=True)
class Tuning:
    """A chooser that searches from the best point so far, again and again. `then` takes over once no search gains.

    A round holds as many searches as it affords, since a last small gain is too dear to prove by itself.
    """

    ranges: Ranges
    then: Chooser | None = None
    wide_deviation: float = 0.25  # of a search's first part, in sides of the cube
    narrow_deviation: float = 0.04
    generations: int = 8  # and as many again, times the root of the number of parameters
    sweep_points: int = 24
    round_work: float = 4.0  # times the pace's `work_steps`
    most_doublings: int = 6
    negligible_share: float = 1e-4  # of the return: a search that gains less is fruitless
    patience: int = 2  # fruitless searches in a row that end the tuning
    most_share: float = 0.35  # of the budget, if `then` is waiting

    def propose(self, round: Round) -> Proposal:
        rule = round.policy.anchor
        if self.then is not None and (_HANDED_OVER in round.memory or round.policy is not round.rule):
            return self._hand_over(round, {name: array for name, array in round.memory.items() if name != _HANDED_OVER})
        assert isinstance(rule, Tunable)
        state = from_memory(TuningState, round.memory)
        if state is None:
            state = TuningState(self.ranges.point({**rule.defaults(), **rule.keywords}), 0)
        elif self.then is not None and (state.fruitless >= self.patience or round.runner.budget.used > self.most_share):
            return self._hand_over(round, {})

        contest = Contest(round, rule, self.ranges)
        last = state.fruitless >= self.patience  # it has been offered before
        with round.runner.priced(()):  # it sees the constraints themselves
            state = state if last else self._converge(contest, state)
        # No round counts as a stall of the learner that is waiting.
        policy = contest.policy(state.centre)
        return Proposal(policy, method="tuning", memory=to_memory(state), progress=True, settled=True, last=last)

    def _converge(self, contest: "Contest", state: TuningState) -> TuningState:
        round = contest.round
        while True:
            work = self.round_work * 2 ** min(state.searches, self.most_doublings)
            steps = min(work * round.runner.pace(round.policy).work_steps, round.affordable_steps())
            best = self._search(contest, state.centre, steps)
            gained = not state.searches or contest.beats(best, state.centre, 0.1 * steps, self.negligible_share)
            state = TuningState(best, state.searches + 1, 0 if gained else state.fruitless + 1)
            if state.fruitless >= self.patience or round.affordable_steps() < steps:
                return state

    def _hand_over(self, round: Round, memory: Memory) -> Proposal:
        """The learner starts from the tuned rule, and may defer to it."""
        assert self.then is not None
        proposal = self.then.propose(replace(round, baseline=round.rule, memory=memory))
        return replace(proposal, memory={**proposal.memory, _HANDED_OVER: np.array(True)})

    def _search(self, contest: "Contest", centre: np.ndarray, steps: float) -> np.ndarray:
        wide = self._evolve(contest, centre, self.wide_deviation, 0.2 * steps)
        swept = self._sweep(contest, contest.race([centre, *wide], 0.05 * steps), 0.15 * steps)
        narrow = self._evolve(contest, swept, self.narrow_deviation, 0.4 * steps)
        neighbours = [narrow[0] + side * cell for cell in np.diag(self.ranges.cells) if cell.any() for side in (-1, 1)]
        return contest.race([centre, swept, *narrow, *neighbours], 0.2 * steps).clip(0, 1)

    def _evolve(self, contest: "Contest", centre: np.ndarray, deviation: float, steps: float) -> list[np.ndarray]:
        """The final mean, and the best points of the last generations. Each generation meets fresh noise."""
        from cmaes import CMA

        round = contest.round
        size = len(centre)
        # CMA-ES needs two dimensions, so a lone parameter gets an idle one beside it.
        optimiser = CMA(np.resize(centre, max(2, size)), deviation, seed=round.stream.seed())
        affordable = steps / round.runner.mean_length / optimiser.population_size / contest.fewest_episodes
        generations = math.ceil(min(self.generations * (1 + math.sqrt(size)), affordable + 1))
        # Near the peak differences are small, so later generations play more episodes.
        shares = np.geomspace(1, 4, generations)
        found = []
        for share in shares / shares.sum():
            points = [optimiser.ask() for _ in range(optimiser.population_size)]
            losses = -contest.scores([point[:size] for point in points], share * steps)
            # Outside the cube a point plays as its nearest inside, and ranks further behind the further out it is.
            outside = np.array([np.abs(point - point.clip(0, 1)).sum() for point in points])
            ranks = np.lexsort((outside, losses)).argsort() + len(points) * outside
            optimiser.tell(list(zip(points, ranks, strict=True)))
            found.append(points[int(ranks.argmin())][:size].clip(0, 1))
            if (np.ptp(points, axis=0)[:size] < np.maximum(self.ranges.cells / 2, 1e-4)).all():
                break
        return [optimiser.mean[:size].clip(0, 1), *found[-3:]]

    def _sweep(self, contest: "Contest", centre: np.ndarray, steps: float) -> np.ndarray:
        """Try each parameter over its whole range. Evolution drifts where one has no effect, and never comes back."""
        steps /= len(centre)
        affordable = steps / contest.round.runner.mean_length / contest.fewest_episodes / 2
        count = int(min(self.sweep_points, affordable))
        for place, offset in enumerate(contest.round.stream.generator().random(len(centre)) if count > 1 else ()):
            line = np.tile(centre, (count, 1))
            line[:, place] = (np.arange(count) + offset) / count
            centre = contest.race([centre, *line], steps)
        return centre


class Contest:
    """Settings of the rule, compared on the same episodes."""

    def __init__(self, round: Round, rule: Tunable, ranges: Ranges) -> None:
        self.round = round
        self.rule = rule
        self.ranges = ranges
        self.fewest_episodes = 8 if round.runner.constraints else 1  # a margin needs a spread

    def policy(self, point: np.ndarray) -> Policy:
        return Policy(self.round.policy.interface, [self.rule.tuned(self.ranges.keywords(point))])

    def scores(self, points: list[np.ndarray], steps: float) -> np.ndarray:
        """Higher is better. Whatever keeps the constraints ranks above whatever does not."""
        runner = self.round.runner
        settings = [tuple(self.ranges.keywords(point).values()) for point in points]
        distinct = dict(zip(settings, points, strict=True))
        keys = self.round.stream.keys(int(max(self.fewest_episodes, steps / len(distinct) / runner.mean_length)))
        played = {setting: runner.tried(self.policy(point), keys)[0] for setting, point in distinct.items()}
        means = np.array([played[setting].values.mean() for setting in settings])
        if not runner.constraints:
            return means
        shortfalls = self._shortfalls([played[setting] for setting in settings], keys)
        return np.asarray(np.lexsort((means, -shortfalls)).argsort(), float)

    def beats(self, point: np.ndarray, other: np.ndarray, steps: float, negligible_share: float) -> bool:
        """Whether it clearly earns more, or else is nearer to keeping the constraints."""
        runner = self.round.runner
        if self.ranges.keywords(point) == self.ranges.keywords(other):
            return False
        keys = self.round.stream.keys(int(max(FEWEST_SAMPLES, steps / 2 / runner.mean_length)))
        new, old = (runner.tried(self.policy(each), keys)[0] for each in (point, other))
        if runner.constraints and np.diff(self._shortfalls([new, old], keys)) > 0:
            return True
        return Estimate.of(new.values - old.values).is_gain_of(negligible_share * abs(old.values.mean()))

    def race(self, points: list[np.ndarray], steps: float) -> np.ndarray:
        """The best of them, by successive halving."""
        points = list({tuple(self.ranges.keywords(point).values()): point for point in points}.values())
        stages = max(1, math.ceil(math.log2(len(points))))
        while len(points) > 1:
            order = np.argsort(-self.scores(points, steps / stages), kind="stable")
            points = [points[place] for place in order[: math.ceil(len(points) / 2)]]
        return points[0]

    def _shortfalls(self, played: list[Returns], keys: np.ndarray) -> np.ndarray:
        """How far each is from being provably within the constraints."""
        round = self.round
        assert round.baseline is not None and round.margins is not None
        constraints = round.runner.constraints
        baseline = round.runner.tried(round.baseline, keys)[0] if any(each.factor for each in constraints) else None
        slacks = [constraints.slacks(*Pairs(returns, baseline or returns).parts) for returns in played]
        room = np.array([each.mean(axis=0) - 1.5 * round.margins(each) for each in slacks])
        units = np.abs(room).max(axis=0)
        return np.asarray((np.maximum(-room, 0) / np.where(units > 0, units, 1)).sum(axis=1))
