"""The one way that episodes get played: in planned chunks, against the budget, under the objective."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surefoot.constraints.constraint import Constraints
from surefoot.errors import OutOfBudget, SimulatorError
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.rollouts import chunks
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.workers import Order, Workers
from surefoot.scenarios import Split
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes, Job, Signal, Unfinished
from surefoot.simulators.protocol import Pace, Simulator

# Starting an episode costs about as much as this many steps.
RESET_COST = 4
# The most steps by which a worker's copy of the simulator is compared with the original.
TRIAL_STEPS = 2_000


@dataclass(frozen=True)
class Seen:
    """The extremes met so far: of returns under the objective, and of single rewards."""

    least_return: float | None = None
    greatest_return: float | None = None
    least_reward: float = 0.0
    greatest_reward: float = 0.0

    @property
    def span(self) -> float:
        if self.least_return is None or self.greatest_return is None:
            return 0.0
        return self.greatest_return - self.least_return

    def with_rewards(self, least: float, greatest: float) -> "Seen":
        least = min(self.least_reward, least)
        greatest = max(self.greatest_reward, greatest)
        return Seen(self.least_return, self.greatest_return, least, greatest)

    def with_returns(self, least: float, greatest: float) -> "Seen":
        if self.least_return is not None and self.greatest_return is not None:
            least = min(self.least_return, least)
            greatest = max(self.greatest_return, greatest)
        return Seen(least, greatest, self.least_reward, self.greatest_reward)


@dataclass(frozen=True)
class Returns:
    """Episodes from the start distribution, scored by the objective."""

    values: np.ndarray  # (episodes,)
    tails: np.ndarray  # (episodes,) the discount weight of all the steps after a cut-off; 0 unless discounted
    at_horizon: np.ndarray  # (episodes,) whether the horizon cut the episode off
    lengths: np.ndarray  # (episodes,)
    seconds: np.ndarray  # (episodes,) an even share of the time taken
    signals: np.ndarray | None = None  # (episodes, signals) those that the constraints name
    parts: np.ndarray | None = None  # (episodes, constraints, 2) the numerator and denominator of each

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Returns":
        arrays: list[Any] = [None if array is None else array[rows] for array in vars(self).values()]
        return Returns(*arrays)


@dataclass(frozen=True)
class Kept:
    """Recorded episodes, of about `most_steps` steps at most."""

    most_steps: float
    episodes: list[Episodes] = field(default_factory=list)

    def has_room(self, steps: float) -> bool:
        return sum(part.steps for part in self.episodes) + steps <= self.most_steps


def _nothing() -> None:
    pass


class Runner:
    """`return_range` is in rewards, whatever the user's units. For `workers`, see `Workers`."""

    def __init__(
        self,
        simulator: Simulator,
        objective: Objective,
        budget: Budget,
        return_range: tuple[float, float] | None = None,
        workers: Any = None,
    ) -> None:
        self.simulator = simulator
        self.objective = objective
        self.budget = budget
        self.return_range = return_range
        self.constraints = Constraints()  # whole episodes report what these need
        self.scenarios: Split | None = None  # if the simulator plays a finite history
        self._prices: tuple[float, ...] = ()
        self._kept: Kept | None = None
        self._seen = Seen(None, None, *(simulator.capabilities.reward_range or (0.0, 0.0)))
        self._witnesses: list[Callable[[Policy, Job, Episodes], None]] = []
        self.episodes = 0
        self.mean_length = float(objective.steps)  # of the latest episodes from the start distribution
        self._seconds_per_step = 0.0
        self.workers = Workers(workers, simulator, self._trial_job)

    @property
    def seen(self) -> Seen:
        """It can only widen, so no user of a runner can narrow a cap."""
        return self._seen

    def recall(self, seen: Seen) -> None:
        """Count what an earlier part of the run has seen."""
        self._seen = self._seen.with_rewards(seen.least_reward, seen.greatest_reward)
        if seen.least_return is not None and seen.greatest_return is not None:
            self._seen = self._seen.with_returns(seen.least_return, seen.greatest_return)

    def show_to(self, witness: Callable[[Policy, Job, Episodes], None]) -> None:
        """From now on `witness` is shown every job, before its returns count as seen."""
        self._witnesses.append(witness)

    def aside(self) -> "Runner":
        """One for episodes that only describe. They move no cap or pace of this one, but its witnesses see them."""
        runner = Runner(self.simulator, self.objective, self.budget, workers=1)
        runner._witnesses = self._witnesses
        return runner

    def pace(self, *policies: Policy) -> Pace:
        return self.simulator.pace(*policies)

    def affordable_steps(self, share: float) -> float:
        """The steps that `share` of the remaining budget buys, at the latest speed."""
        return self.budget.affords(1, self._seconds_per_step, share)

    @property
    def whole_steps(self) -> float:
        """The steps that the whole budget buys, at the latest speed."""
        budget = self.budget
        return min(budget.max_steps, budget.max_seconds / max(self._seconds_per_step, 1e-12))

    @contextmanager
    def priced(self, prices: tuple[float, ...]) -> Iterator[None]:
        """Inside, rewards come back with the bonus that these prices put on the constraints' signals.

        Witnesses are still shown the real rewards, and no priced return counts as seen.
        """
        earlier = self._prices
        self._prices = prices if any(prices) else ()
        try:
            yield
        finally:
            self._prices = earlier

    @contextmanager
    def keeping(self, kept: Kept | None) -> Iterator[None]:
        """Inside, the episodes behind `Returns` are recorded in `kept`, for as long as it has room."""
        self._kept = kept
        try:
            yield
        finally:
            self._kept = None

    def returns(self, policy: Policy, keys: np.ndarray) -> Returns:
        """One whole episode for each key, always from a real start."""
        returns, _ = self.tried(policy, keys)
        self.note(returns.values)
        return returns

    def tried(self, policy: Policy, keys: np.ndarray, scenarios: np.ndarray | None = None) -> tuple[Returns, float]:
        """As `returns`, but they do not yet count as seen. Also gives the least single reward."""
        return self.tried_together([(policy, keys)], scenarios)[0]

    def tried_together(
        self, plays: Sequence[tuple[Policy, np.ndarray]], scenarios: np.ndarray | None = None
    ) -> list[tuple[Returns, float]]:
        """As `tried`, for several policies, each with its keys. Workers play them side by side."""
        began = time.monotonic()
        kept = self._kept
        terms: dict[str, Any] = {"warmup": self.objective.warmup, "signals": self.constraints.signals}
        record = kept is not None and kept.has_room(self.mean_length * sum(len(keys) for _, keys in plays))
        played = self.run_together(
            [(policy, self.job(keys, record=record, scenarios=scenarios, **terms)) for policy, keys in plays]
        )
        if kept is not None and record:
            kept.episodes.extend(played)
        seconds_a_step = (time.monotonic() - began) / sum(episodes.steps for episodes in played)
        return [(self._scored(episodes, seconds_a_step), float(episodes.reward_ranges.min())) for episodes in played]

    def _scored(self, episodes: Episodes, seconds_a_step: float) -> Returns:
        objective = self.objective
        values = self.scores(episodes)
        self._require_in_range(values)
        self.mean_length = float(episodes.lengths.mean())
        cut = ~episodes.ended
        tails = np.zeros(len(episodes))
        if objective.kind == "discounted":
            tails = cut * objective.gamma**episodes.lengths / (1 - objective.gamma)
        if objective.kind == "average" and (cut & (episodes.lengths < objective.steps)).any():
            objective.within(int(episodes.lengths[cut].min()))  # raises, since the average lacks some of its steps
        seconds = np.full(len(episodes), seconds_a_step * self.mean_length)
        returns = Returns(values, tails, cut & (episodes.lengths == objective.steps), episodes.lengths, seconds)
        if episodes.signals is not None and episodes.reports is not None:
            for name, fault in episodes.reports.faults:
                raise SimulatorError(f"A constraint's measure {name!r} must be a single finite number, but {fault}.")
            returns = replace(returns, signals=episodes.signals, parts=self.constraints.parts(episodes.signals))
        return returns

    def scores(self, episodes: Episodes) -> np.ndarray:
        """The returns of episodes that were played with the objective's discount and warm-up."""
        objective = self.objective
        return (
            episodes.totals / (objective.steps - objective.warmup) if objective.kind == "average" else episodes.totals
        )

    def play(self, policy: Policy, keys: np.ndarray, **terms: Any) -> Episodes:
        """One episode for each key, on the `terms` that `job` takes."""
        return self.run(policy, self.job(keys, **terms))

    def job(
        self,
        keys: np.ndarray,
        *,
        starts: np.ndarray | None = None,
        limits: Any = None,
        time_left: Any = None,
        first_actions: np.ndarray | None = None,
        gamma: float | None = None,
        warmup: int = 0,
        record: bool = False,
        keep_states: bool = False,
        signals: tuple[Signal, ...] = (),
        keep_final_states: bool = False,
        scenarios: np.ndarray | None = None,
    ) -> Job:
        """By default from D to the horizon, at the objective's discount."""

        def each(value: Any) -> np.ndarray:
            return np.full(len(keys), self.objective.steps if value is None else value, np.int64)

        firsts = self.simulator.interface.action_space.unforced(len(keys))
        if first_actions is not None:
            firsts[:] = first_actions
        return Job(
            keys=np.ascontiguousarray(keys),
            limits=each(limits),
            time_left=each(time_left),
            first_actions=firsts,
            starts=starts,
            gamma=self.objective.gamma if gamma is None else float(gamma),
            warmup=warmup,
            record=record or keep_states,
            keep_states=keep_states,
            signals=signals,
            keep_final_states=keep_final_states,
            scenarios=scenarios,
        )

    def run(self, policy: Policy, job: Job) -> Episodes:
        return self.run_together([(policy, job)])[0]

    def run_together(
        self, plays: Sequence[tuple[Policy, Job]], meanwhile: Callable[[], None] = _nothing
    ) -> list[Episodes]:
        """All the jobs, or none. `meanwhile` is called once, if possible while workers play. It must play nothing."""
        orders = list[Order]()
        for policy, job in plays:
            job = replace(job, first_number=self.episodes + sum(len(order.job) for order in orders))
            if self._prices:
                job = replace(job, signals=self.constraints.signals, prices=self._prices)
            if job.signals and not self.simulator.capabilities.info:
                raise SimulatorError(f"{self.simulator.name} reports no numbers beside the reward.")
            self.simulator.prepare(policy, job)
            steps = chunks.expected_steps(job, self.mean_length)
            orders.append(Order(policy, job, self._plan(policy, job, steps), steps))
        began = time.monotonic()
        allowance = self.budget.allowance()
        try:
            played = self.workers.play(orders, allowance, meanwhile)
        except Unfinished as unfinished:
            # Jobs with too many steps take all that were left, so the count is the same however they were shared out.
            out_of_time = allowance.late() or math.isinf(allowance.steps)
            self.budget.steps += int(min(unfinished.args[0], allowance.steps) if out_of_time else allowance.steps)
            raise OutOfBudget from None
        self._seconds_per_step = (time.monotonic() - began) / sum(episodes.steps for episodes in played)
        for (policy, job, _, _), episodes in zip(orders, played, strict=True):
            self.budget.steps += episodes.steps
            self.episodes += len(job)
            rewards = episodes.reward_ranges
            self._seen = self._seen.with_rewards(float(rewards.min()), float(rewards.max()))
            for witness in self._witnesses:
                witness(policy, job, episodes)
        return [_with_bonuses(episodes) if self._prices else episodes for episodes in played]

    def close(self) -> None:
        self.workers.close()

    def _plan(self, policy: Policy, job: Job, steps: float) -> list[Job]:
        """The job's chunks, which never depend on the workers."""
        interface = self.simulator.interface
        pace = self.pace(policy)
        count = 1 if policy.is_local else chunks.chunk_count(pace, interface, len(job), steps)
        return chunks.cut(job, max(count, chunks.fewest_chunks(interface, len(job))))

    def _trial_job(self) -> Job:
        """A few episodes, whole if a small share of the budget buys that. They are not counted against it."""
        budget = self.budget
        steps = max(8, min(TRIAL_STEPS, budget.affords(1, budget.seconds / max(budget.steps, 100), share=0.02)))
        limit = int(min(self.objective.steps, steps / 2))
        count = int(np.clip(steps / limit, 2, 16))
        limits = np.full(count, limit, np.int64)
        time_left = np.full(count, self.objective.steps, np.int64)
        unforced = self.simulator.interface.action_space.unforced(count)
        return Job(Stream("workers").keys(count), limits, time_left, unforced, None, 1.0, 0, record=True)

    def note(self, values: np.ndarray) -> None:
        """Count these returns among those seen, and hold them to the known range."""
        if self._prices:
            return
        self._require_in_range(values)
        self._seen = self._seen.with_returns(float(values.min()), float(values.max()))

    def _require_in_range(self, values: np.ndarray) -> None:
        least = float(values.min())
        greatest = float(values.max())
        if not math.isfinite(greatest - least):
            raise SimulatorError("An episode's rewards add up to more than a floating-point number can hold.")
        if self.return_range is not None and not self._prices:
            low, high = self.return_range
            slack = 1e-9 * (high - low)
            if least < low - slack or greatest > high + slack:
                shown = self.objective.shown(least if least < low - slack else greatest)
                raise SimulatorError(
                    f"An episode's {self.objective.unit} was {shown:.6g}, outside the return_range "
                    f"{self.objective.shown_range(low, high)}. Widen the range, or leave it out."
                )


def _with_bonuses(episodes: Episodes) -> Episodes:
    trace = episodes.trace and replace(episodes.trace, rewards=episodes.trace.rewards + episodes.trace.bonuses)
    return replace(episodes, totals=episodes.totals + episodes.bonuses, trace=trace)
