"""The learner that needs only `reset` and `step`, and few of those: it learns from every step many times over.

It plays a few exploring episodes, adds them to all the earlier ones, and fits its networks to those. The episodes of
pilots and tests join them once their verdict is in. The candidate is a slow average of the policy's weights.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.offsets import common_length
from surefoot.algorithms.progress import is_in_reach, is_record
from surefoot.algorithms.replay.buffer import Buffer, Steps
from surefoot.algorithms.replay.critics import Critics
from surefoot.algorithms.replay.exploring import Exploring
from surefoot.algorithms.replay.fitting import SCALING_ROWS, Fitting, Networks
from surefoot.algorithms.vector import starting
from surefoot.algorithms.vector.actor import Actor, Frame
from surefoot.cpi.parts import Proposal, Round
from surefoot.rollouts.runner import RESET_COST
from surefoot.simulators.episodes import Episodes, join


@dataclass(frozen=True)
class ReplayState:
    frame: Frame
    networks: Networks
    steps: tuple[Steps, ...]  # one part for each round, so that a stored run writes each only once
    episode_length: float
    end: int  # the length of every episode, if the first ones all had the same; otherwise the horizon
    offset: float  # a constant in every reward, which the steps are stored without
    first_return: float
    sameness: float  # a running share of the episodes that have had exactly that return
    played: int = 0
    owed: float = 0.0  # the updates that the steps in the buffer have earned and not yet had
    best_return: float = -math.inf  # the best mean of a round's later episodes


@dataclass(frozen=True)
class Replay:
    round_steps: float = 1_200.0
    first_round_steps: float = 2_000.0
    round_episodes: int = 8
    round_growth: float = 0.15  # a round is also at least this share of the steps so far
    batch_steps: float = 128.0  # that are played between fits, in whole episodes
    batch_growth: float = 0.02
    explorers: int = 2  # the policies in a batch, which workers play side by side
    # Once a batch is this small a share of the steps so far, it is played while the one before it is being fitted.
    overlap_share: float = 0.05
    updates_a_step: float = 0.65
    fresh_steps: float = 30_000.0  # after these a new step says less, and its updates fall with the square root
    # A smaller budget than this, in steps, makes each dearer. Updates rise with the square root, up to a limit.
    ample_steps: float = 60_000.0
    most_dearness: float = 4.0
    usual_numbers: int = 128  # in an observation and the outputs. More make each update slower, so there are fewer.
    most_slowness: float = 32.0
    most_judged: float = 3.0  # the steps of a pilot and a test earn updates up to this multiple of a round's own
    most_narrow_numbers: int = 20  # in an observation and the outputs, for the narrower networks
    offset_spreads: float = 30.0  # a mean reward that is this many deviations in size would drown the rest
    patient_steps: float = 30_000.0  # before these, having found no gain yet is no stall
    record_errors: float = 1.0  # standard errors by which a mean return is a new best
    exploring: Exploring = field(default_factory=Exploring)
    fitting: Fitting = field(default_factory=Fitting)

    state_type = ReplayState

    def init(self, round: Round) -> ReplayState:
        objective = round.runner.objective
        hidden = (64, 64) if _numbers(round) <= self.most_narrow_numbers else (128, 128)
        actor, network, episodes = starting.start(round, hidden)
        # One or two episodes that stop early may be alike by chance.
        length = common_length(objective, episodes) if len(episodes) > 2 or not episodes.ended.any() else None
        end = objective.steps if length in (None, math.inf) else int(length)
        rewards = episodes.recorded.rewards
        is_offset = length is not None and abs(rewards.mean()) > self.offset_spreads * (rewards.std() or 1.0)
        offset = float(rewards.mean()) if is_offset else 0.0
        gamma = self.fitting.gamma(round)
        steps = Steps.of(actor, episodes, objective, gamma, end, offset)
        centre = 0.0 if length is None else float(steps.rewards.mean()) * (1 - gamma**length) / (1 - gamma)
        critics = Critics.new(round, actor, hidden, steps, centre, count=1 if actor.is_listed else 2)
        network = critics.scorer() if actor.is_listed else network
        first_return = float(episodes.totals[0])
        sameness = float(np.mean(episodes.totals == first_return))
        networks = Networks(network, network.frozen(), critics)
        owed = self._updates_a_step(round, 0) * len(steps)
        return ReplayState(
            actor.frame,
            networks,
            (steps,),
            float(episodes.lengths.mean()),
            end,
            offset,
            first_return,
            sameness,
            owed=owed,
        )

    def update(self, state: ReplayState, round: Round) -> tuple[ReplayState, Proposal]:
        actor = Actor(round.policy, state.frame)
        buffer = Buffer(state.steps)
        steps = self._round_steps(state, round)
        for episodes in round.judged:
            state = self._noted(state, round, actor, buffer, round.runner.simulator.credited(episodes))
        # A long test adds many steps that are all alike.
        state = replace(
            state, owed=min(state.owed, self._updates_a_step(round, state.played) * self.most_judged * steps)
        )

        end = state.played + steps
        returns = list[np.ndarray]()
        while not returns or (state.played < end and not round.overdue):
            state, episodes = self._played(state, round, actor, buffer)
            state = replace(self._noted(state, round, actor, buffer, episodes), played=state.played + episodes.steps)
            returns.append(learning.returns_of(round, episodes))
        state = self._fitted(state, round, actor, buffer)

        latest = np.concatenate(returns[len(returns) // 2 :])
        mean = float(latest.mean())
        best = state.best_return
        is_gaining = is_record(round, latest, best, self.record_errors) and is_in_reach(round, mean, best)
        is_new = state.played < min(self.patient_steps, round.runner.whole_steps / 10) or best == -math.inf
        progress = (is_new and not round.accepted and state.sameness < 1) or (is_gaining and best > -math.inf)
        state = replace(state, steps=_worth_keeping((*state.steps, buffer.new_steps())), best_return=max(best, mean))
        candidate = actor.policy(state.networks.average)
        return state, Proposal(candidate, None, "replay", progress=progress, learns_from_judged=True)

    def timeless(self, state: ReplayState) -> None:
        return None

    def _round_steps(self, state: ReplayState, round: Round) -> float:
        """A round outweighs the pilot that follows it, and a stall makes the next one longer."""
        least = self.round_steps * round.effort if state.played else self.first_round_steps
        grown = max(self.round_episodes * state.episode_length, self.round_growth * state.played)
        return max(least, grown * math.sqrt(round.effort))

    def _played(self, state: ReplayState, round: Round, actor: Actor, buffer: Buffer) -> tuple[ReplayState, Episodes]:
        """A batch of exploring episodes, and the updates that are owed: before it, or while it is played."""
        steps = max(self.batch_steps, self.batch_growth * state.played)
        count = max(1, int(steps / self.explorers / (state.episode_length + RESET_COST)))
        if self.explorers * count * state.episode_length > self.overlap_share * state.played:
            state = self._fitted(state, round, actor, buffer)
        generator = round.stream.generator()
        features = buffer.sample(SCALING_ROWS, generator).features
        unsettled = self.exploring.unsettled(state.played, round.stalls)
        plays = [
            (
                self.exploring.policy(actor, state.networks.policy, features, unsettled, state.sameness, generator),
                learning.restart_job(round, count, learning.episode_limit(round, steps)),
            )
            for _ in range(self.explorers)
        ]

        def fit() -> None:
            nonlocal state
            state = self._fitted(state, round, actor, buffer)

        episodes: Episodes = join(round.runner.run_together(plays, meanwhile=fit))
        length = (state.episode_length + float(episodes.lengths.mean())) / 2
        return replace(state, episode_length=length), round.runner.simulator.credited(episodes)

    def _noted(self, state: ReplayState, round: Round, actor: Actor, buffer: Buffer, episodes: Episodes) -> ReplayState:
        """Add the episodes to the buffer."""
        steps = Steps.of(actor, episodes, round.runner.objective, self.fitting.gamma(round), state.end, state.offset)
        buffer.add(steps)
        owed = state.owed + self._updates_a_step(round, state.played) * len(steps)
        sameness = state.sameness + (float(np.mean(episodes.totals == state.first_return)) - state.sameness) / 4
        return replace(state, owed=owed, sameness=sameness)

    def _fitted(self, state: ReplayState, round: Round, actor: Actor, buffer: Buffer) -> ReplayState:
        if not state.owed:
            return state
        return replace(state, networks=self.fitting.fit(state.networks, round, actor, buffer, state.owed), owed=0.0)

    def _updates_a_step(self, round: Round, played: int) -> float:
        steps = max(1.0, round.runner.whole_steps)
        dearness = np.clip(self.ample_steps / steps, 1.0, self.most_dearness)
        staleness = max(1.0, played / self.fresh_steps)
        # A short run has time for slow updates, and would find nothing without them.
        length = min(1.0, steps / round.runner.pace(round.policy).default_steps)
        slowness = np.clip(math.sqrt(length) * _numbers(round) / self.usual_numbers, 1.0, self.most_slowness)
        return float(self.updates_a_step * math.sqrt(dearness / staleness) / slowness)


def _numbers(round: Round) -> int:
    interface = round.policy.interface
    return interface.width + interface.action_space.outputs


def _worth_keeping(parts: tuple[Steps, ...]) -> tuple[Steps, ...]:
    """The latest rounds' steps that fit in memory."""
    sizes = np.cumsum([sum(array.size for array in vars(part).values()) for part in reversed(parts)])
    return parts[-max(1, int((sizes <= learning.MOST_NUMBERS).sum())) :]
