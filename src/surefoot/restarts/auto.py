"""The default restart distribution: half D, and half something broad where that can help."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from surefoot.cpi.memory import from_memory, to_memory
from surefoot.cpi.parts import Memory, Round
from surefoot.estimation.advantages import offset_of
from surefoot.restarts.archive import Archive, ArchiveState
from surefoot.restarts.distributions import Mixture, Start, Uniform
from surefoot.rollouts.runner import Runner, Seen
from surefoot.seeding import Stream
from surefoot.simulators.protocol import Restarts, Simulator

# An expedition that the run can do without takes this share of the usual steps.
BRIEF_SHARE = 1 / 8
# A reward is a prize if it beats the best that D has shown by this share of their range.
PRIZE_MARGIN = 0.1
# Episodes run to the limit if their mean length is this share of it.
ENDLESS_SHARE = 0.9


@dataclass(frozen=True)
class Findings:
    flat: bool  # the first held policy got the very same return every time
    archive_helps: bool = False
    archive: ArchiveState = field(default_factory=ArchiveState)


class Automatic:
    """The broad half is the whole space if the simulator can sample it, and else the archive.

    The archive explores at once if D teaches nothing, and otherwise only a little, once learning has stalled. It
    joins μ only when it has found something good that D never shows, since far-off states only distract a learner.
    """

    def __init__(self) -> None:
        self.archive = Archive()
        self.archive_helps = False

    def current(self, simulator: Simulator) -> Restarts:
        """The distribution as it stands."""
        if simulator.capabilities.sample_states:
            return Mixture((Start(), Uniform()), (1, 1))
        return Mixture((Start(), self.archive), (1, 1)) if self.archive_helps else Start()

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        return self.current(simulator).draw(simulator, count, stream)

    def explore(self, round: Round) -> Memory:
        runner = round.runner
        if runner.simulator.capabilities.sample_states or runner.objective.steps == 1:
            return {}
        # Where steps are dear, the learner's own exploring comes first.
        is_stuck = round.explore_now or (round.stalls > 0 and runner.seen.span == 0)
        if not (round.memory or is_stuck or runner.simulator.capabilities.lockstep):
            return {}
        findings = self._widened(from_memory(Findings, round.memory) or Findings(_flat(round)), round)
        self.archive_helps = findings.archive_helps
        return to_memory(findings)

    def _widened(self, findings: Findings, round: Round) -> Findings:
        runner = round.runner
        lost = findings.flat and not round.accepted
        wanted = lost or findings.archive_helps or round.explore_now
        if runner.mean_length <= 1 or not wanted or not runner.simulator.can_restore():
            return findings
        settings = self.archive.settings
        brief = BRIEF_SHARE * settings.expedition_steps
        if findings.archive_helps:
            return replace(findings, archive=self.archive.widen(findings.archive, round, brief))
        offset = _constant_reward(round, settings.walk_steps) if findings.flat else 0.0
        found = partial(_has_a_prize, runner, runner.seen, offset)
        archive = self.archive.widen(findings.archive, round, settings.expedition_steps if lost else brief, found)
        return replace(findings, archive=archive, archive_helps=found(archive))


def _has_a_prize(runner: Runner, seen: Seen, offset: float, archive: ArchiveState) -> bool:
    """Whether the archive has met something better than the rewards `seen` before its expedition."""
    # The range seen always includes zero, which says nothing of rewards that all lie to one side of it.
    low = seen.least_reward or offset
    high = seen.greatest_reward or offset
    if archive.greatest_reward > high + PRIZE_MARGIN * (high - low):
        return True
    # Where every step costs and episodes run to the limit, an ending is the prize.
    only_costs = seen.least_reward < 0 == seen.greatest_reward
    return only_costs and runner.mean_length > ENDLESS_SHARE * runner.objective.steps and archive.found_ending


def _constant_reward(round: Round, steps: int) -> float:
    """The offset of the rewards in the held policy's first steps."""
    runner = round.runner
    keys = round.stream.child("offset").keys(1)
    opening = runner.play(round.policy, keys, limits=min(runner.objective.steps, steps), record=True)
    return offset_of(opening.recorded.rewards)


def _flat(round: Round) -> bool:
    """Whether the held policy gets the very same return every time, so that D gives no hint of what is better."""
    runner = round.runner
    values = runner.returns(round.policy, round.stream.keys(2)).values
    if np.ptp(values) == 0 and 4 * runner.mean_length < round.affordable_steps() / 4:
        values = np.concatenate([values, runner.returns(round.policy, round.stream.keys(4)).values])
    return bool(np.ptp(values) == 0)
