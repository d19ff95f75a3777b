"""The learner of vector actions for simulators that can branch: a network climbs the slope that twin branches show.

The network runs on ahead of the held policy, and the twins follow it, on the states that it reaches. Its weights
wander with the noise, so the candidate is their average over a round. A trial then sets that against the best average
so far. While it gains, the next round is like this one. Once it does not, the data double, and so the noise halves.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.trials import paired_gain
from surefoot.algorithms.vector import starting
from surefoot.algorithms.vector.actor import Actor, Frame, standardised
from surefoot.algorithms.vector.coupling import find_foreign, network_in_parts
from surefoot.algorithms.vector.lookahead import Lookahead, find_lookahead
from surefoot.algorithms.vector.nudges import Twinned
from surefoot.algorithms.vector.walkers import source_of
from surefoot.algorithms.visits import require_restoring, visit
from surefoot.cpi.parts import Proposal, Round
from surefoot.estimation.advantages import Visits
from surefoot.networks.losses import squared_error
from surefoot.networks.network import Network


@dataclass(frozen=True)
class TwinsState:
    frame: Frame
    network: Network
    best: Network  # the latest average to do no worse than the one before
    paces: np.ndarray | None = None  # of the weights, where some learn slowly
    lingers: bool = False  # a nudge's effect has been seen to outlast the usual lookaheads
    most_steps: float = 0.0  # of any round so far
    doublings: int = 0
    setbacks: int = 0  # rounds whose average was clearly worse


@dataclass(frozen=True)
class Twins:
    round_work: float = 4.0  # times the pace's `work_steps`
    round_episodes: int = 100  # a round has at least the steps of so many, or its trial would be of a single one
    most_doublings: int = 6
    batches: int = 64  # of twins in a round
    updates: int = 8  # after each batch
    least_batch: int = 32  # pairs
    learning_rate: float = 0.006
    decay: float = 0.85  # of the rate and the nudges, with each doubling
    width: float = 0.3  # of a nudge, in units
    stride: float = 3.0  # how far a pair with a typical gain asks the outputs to move, in units
    # Scores are drawn back once they lie this far from their dimension's best, so that every value is still tried.
    widest_margin: float = 4.0
    drawing_back: float = 0.1  # the share of the excess, for each batch
    # Before this share of the batches, the walks take noisy actions. A network that has never been pushed off its
    # usual states may lead ever further from them.
    straying_share: float = 1 / 8
    straying: float = 2.5  # the deviation of that noise, in units
    steps_per_trial: int = 12  # steps of learning for each one spent on trying the average

    state_type = TwinsState

    def init(self, round: Round) -> TwinsState:
        require_restoring(round)
        # The network runs at every step of every twin, so it is kept as narrow as the problem allows.
        interface = round.policy.interface
        hidden = int(np.clip(16 * math.ceil((interface.width + interface.actions.size) / 16), 32, 256))
        actor, network, episodes = starting.start(round, (hidden, hidden))
        trace = episodes.recorded
        foreign = None if network.updates else find_foreign(round, actor, network)
        paces = None
        if foreign is not None:
            network, paces = network_in_parts(actor, foreign, round.stream.generator())
            network.standardise(actor.read(trace.view).features)
        return TwinsState(actor.frame, network, network.frozen(), paces)

    def update(self, state: TwinsState, round: Round) -> tuple[TwinsState, Proposal]:
        budget = round.runner.budget
        actor = Actor(round.policy, state.frame)
        rival = replace(round, policy=actor.policy(state.best))
        pace = round.runner.pace(rival.policy)
        usual = max(self.round_work * pace.work_steps, self.round_episodes * round.runner.mean_length)
        wanted = usual * 2**state.doublings
        began = budget.steps
        state, average = self._climb(state, round, actor, wanted)

        gain = paired_gain(rival, actor.policy(average), (budget.steps - began) / self.steps_per_trial)
        # The audit would refuse an average that can run away, however well it does otherwise.
        sign = 0 if gain is None else -1 if gain.runs_away else gain.clear_sign
        state = replace(state, doublings=min(state.doublings + (sign <= 0), self.most_doublings))
        if sign < 0:
            state = replace(
                state, network=replace(state.best, moments=state.network.moments), setbacks=state.setbacks + 1
            )
        else:
            state = replace(state, best=average)
        progress = gain is not None and not gain.runs_away and gain.is_gain_of(round.epsilon)
        return state, Proposal(actor.policy(state.best), None, "twins", progress=progress)

    def timeless(self, state: TwinsState) -> None:
        return None

    def _climb(self, state: TwinsState, round: Round, actor: Actor, wanted: float) -> tuple[TwinsState, Network]:
        """The `wanted` steps of twins, or as many as the round affords. Also gives the average of the weights."""
        runner = round.runner
        steps = min(wanted, round.affordable_steps())
        last_step = runner.budget.steps + steps
        most_steps = max(steps, state.most_steps)
        most = max(1, learning.MOST_NUMBERS // 16 // (round.policy.interface.step_width + actor.head.outputs))
        count = int(np.clip(steps / 256, 16, min(most, 4_096)))
        visits = visit(replace(round, policy=actor.policy(state.best)), count, steps / 32 / count)
        network, best = standardised(state.network, state.best, actor.read(visits.view).features)
        width = self.width * self.decay**state.doublings
        probes = Twinned.draw(round, actor, network, _some(round, visits, steps), width)
        lookahead = find_lookahead(round, probes, state.lingers)
        source = source_of(round, visits)

        least = max(self.least_batch, runner.pace(actor.policy(network)).min_batch)
        size = int(min(max(most_steps / self.batches / lookahead.cost, least), most))
        rate = self.learning_rate * self.decay**state.doublings / 2**state.setbacks
        # A round that the budget cuts short goes on with the earlier average, which is steadier than its own.
        earlier = self.batches * (1 - steps / max(most_steps, 1)) / 2
        average = best
        done = 0
        while not done or (runner.budget.steps < last_step and not round.overdue):
            noise = self.straying * (round.stream.generator().random() < self.straying_share)
            visits = source.draw(actor.policy(network, noise), size, lookahead.stride)
            twins = Twinned.draw(round, actor, network, visits, width)
            before = network.weights.copy()
            self._follow_slopes(round, actor, network, twins, lookahead, rate)
            if state.paces is not None:
                network.weights = before + state.paces * (network.weights - before)
            done += 1
            # Each batch counts in proportion to how late it came.
            average = average.towards(network, 2 / (earlier + done + 1))
        return replace(state, network=network, best=best, lingers=lookahead.lingers, most_steps=most_steps), average

    def _follow_slopes(
        self, round: Round, actor: Actor, network: Network, twins: Twinned, lookahead: Lookahead, rate: float
    ) -> None:
        """Play the twins, and move the network's outputs towards the better of each pair."""
        gains = lookahead.gains(round, twins)
        rows = np.flatnonzero(gains)
        if not len(rows):
            return
        moves = self.stride * gains[rows, None] / np.sqrt(np.mean(gains[rows] ** 2)) * twins.directions[rows]
        outputs = twins.outputs[rows]
        head = actor.head
        if len(head.scores):
            scores = outputs[:, head.scores]
            behind = head.by_choice(np.maximum, scores) - scores
            moves[:, head.scores] += self.drawing_back * np.maximum(0, behind - self.widest_margin)
        batch = max(self.least_batch, math.ceil(len(rows) / self.updates))
        passes = math.ceil(self.updates / math.ceil(len(rows) / batch))
        loss = squared_error(outputs + moves, np.ones(moves.shape, bool))
        learning.train(round, network, twins.features[rows], loss, learning.falling(rate, passes), batch)


def _some(round: Round, visits: Visits, steps: float) -> Visits:
    """As many as a small share of a round's steps can follow to the longest lookahead."""
    return visits[round.stream.generator().permutation(len(visits))[: int(np.clip(steps / 4_096, 8, 2_048))]]
