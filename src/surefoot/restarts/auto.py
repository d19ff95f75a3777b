"""The default restart distribution: half D, and half something broad where that can help."""

from functools import partial

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import offset_of
from surefoot.restarts.archive import STEPS_AN_EXPEDITION, WALK_STEPS, Archive
from surefoot.restarts.distributions import Mixture, Start, Uniform
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.protocol import Restarts, Simulator


class Automatic:
    """The broad half is the whole space if the simulator can sample it, and else the archive.

    The archive explores at once if D teaches nothing, and otherwise only a little, once learning has stalled. It
    joins μ only when it has found something good that D never shows, since far-off states only distract a learner.
    """

    def __init__(self) -> None:
        self.archive = Archive()
        self.archive_helps = False
        self._flat: bool | None = None

    def current(self, simulator: Simulator) -> Restarts:
        """The distribution as it stands."""
        if simulator.capabilities.sample_states:
            return Mixture((Start(), Uniform()), (1, 1))
        return Mixture((Start(), self.archive), (1, 1)) if self.archive_helps else Start()

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        return self.current(simulator).draw(simulator, count, stream)

    def explore(self, round: Round) -> None:
        runner = round.runner
        if runner.simulator.capabilities.sample_states or runner.objective.steps == 1:
            return
        if self._flat is None:
            self._flat = _flat(round)
        if runner.mean_length <= 1:
            return
        lost = self._flat and not round.accepted
        if not (lost or self.archive_helps or round.explore_now) or not runner.simulator.can_restore():
            return
        if self.archive_helps:
            self.archive.explore(round, STEPS_AN_EXPEDITION / 8)
        else:
            offset = _constant_reward(round) if self._flat else 0.0
            found = partial(self._found, runner, runner.seen.least_reward, runner.seen.greatest_reward, offset)
            self.archive.explore(round, STEPS_AN_EXPEDITION / (1 if lost else 8), found)
            self.archive_helps = found()

    def _found(self, runner: Runner, least: float, greatest: float, offset: float) -> bool:
        """Whether the archive has met something better than the rewards that D has shown."""
        # The range seen always includes zero, which says nothing of rewards that all lie to one side of it.
        low = least or offset
        high = greatest or offset
        prize = self.archive.greatest_reward > high + 0.1 * (high - low)
        # Where every step costs and episodes run to the limit, an ending is the prize.
        endless = least < 0 == greatest and runner.mean_length > 0.9 * runner.objective.steps
        return bool(prize or (endless and self.archive.found_ending))


def _constant_reward(round: Round) -> float:
    """The offset of the rewards in the held policy's first steps."""
    runner = round.runner
    keys = round.stream.child("offset").keys(1)
    opening = runner.play(round.policy, keys, limits=min(runner.objective.steps, WALK_STEPS), record=True)
    return offset_of(opening.recorded.rewards)


def _flat(round: Round) -> bool:
    """Whether the held policy gets the very same return every time, so that D gives no hint of what is better."""
    runner = round.runner
    values = runner.returns(round.policy, round.stream.keys(2)).values
    if np.ptp(values) == 0 and 4 * runner.mean_length < round.affordable_steps() / 4:
        values = np.concatenate([values, runner.returns(round.policy, round.stream.keys(4)).values])
    return bool(np.ptp(values) == 0)
