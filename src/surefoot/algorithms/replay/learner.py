"""The learner that needs only `reset` and `step`, and few of those: it learns from every step many times over.

Critics learn Q from all the episodes so far. The actor moves each ordered value up Q's slope, and gives each unordered
choice the scores that Q gives it. An episode explores by a random change to the actor's last layer, or by a random
rule. Either keeps it going one way, where noise at each step would cancel. The candidate is a slow average of the
actor's weights.
"""

import math
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.offsets import common_length
from surefoot.algorithms.progress import is_in_reach, is_record
from surefoot.algorithms.replay.buffer import Buffer, Steps
from surefoot.algorithms.replay.critics import Critics
from surefoot.algorithms.vector import starting
from surefoot.algorithms.vector.actor import Actor, Frame, Inputs, standardised
from surefoot.cpi.parts import Proposal, Round
from surefoot.networks.losses import squared_error
from surefoot.networks.network import Network
from surefoot.simulators.episodes import Episodes


@dataclass(frozen=True)
class ReplayState:
    frame: Frame
    network: Network
    average: Network
    critics: Critics
    steps: tuple[Steps, ...]  # one part for each round, so that a stored run writes each only once
    episode_length: float
    end: int  # the length of every episode, if the first ones all had the same; otherwise the horizon
    played: int = 0
    best_return: float = -math.inf  # the best mean of a round's later episodes


@dataclass(frozen=True)
class Replay:
    round_steps: float = 4_096.0
    round_growth: float = 0.3  # a round is also at least this share of the steps so far
    batch_steps: float = 128.0  # that are played between updates, in whole episodes
    warm_steps: int = 1_000  # before the actor heeds the critics
    discount: float = 0.99
    reach: int = 3  # the steps whose rewards are summed before a critic's value stands for the rest
    updates_a_step: float = 0.5
    batch: int = 128
    block: int = 24  # updates whose targets are computed together
    most_narrow_numbers: int = 20  # in an observation and the outputs, for the narrower networks
    critic_rate: float = 0.002
    actor_rate: float = 0.0015
    target_share: float = 0.3  # of the way that the targets move after each block
    average_share: float = 0.05
    stride: float = 0.5  # how far a typical slope asks an output to move, in units
    pull: float = 0.02  # of an output towards zero, beside a typical slope
    noise: float = 0.5  # at each step, in units
    blur: float = 0.2  # the same, of the next action in a target
    wander: float = 1.0  # the typical change of the outputs in an exploring episode, in units, at first
    settling_steps: int = 3_000  # after this many it has halved
    bold_share: float = 0.2  # the least share of the episodes that follow a random linear rule; at first all do
    boldness: float = 1.5  # the typical size of such a rule's outputs, in units
    record_errors: float = 1.0  # standard errors by which a mean return is a new best
    slips: float = 0.05  # the share of random actions, where they are listed

    state_type = ReplayState

    def init(self, round: Round) -> ReplayState:
        interface = round.policy.interface
        is_small = interface.width + interface.action_space.outputs <= self.most_narrow_numbers
        hidden = (64, 64) if is_small else (128, 128)
        actor, network, trace = starting.start(round, hidden)
        length = round.runner.mean_length
        episodes = self._explore(round, actor, network, actor.read(trace.view), 0, length)
        objective = round.runner.objective
        common = common_length(objective, episodes)
        # The held policy's episodes must agree, since one or two may be alike by chance.
        fixed_length = common in (math.inf, length)
        end = int(length) if common == length else objective.steps
        steps = self._as_steps(round, actor, episodes, end)
        drift = fixed_length * float(episodes.recorded.rewards.mean()) / (1 - self._gamma(round))
        critics = Critics.new(round, actor, hidden, steps, drift)
        return ReplayState(actor.frame, network, network.frozen(), critics, (steps,), length, end)

    def update(self, state: ReplayState, round: Round) -> tuple[ReplayState, Proposal]:
        actor = Actor(round.policy, state.frame)
        buffer = Buffer(state.steps)
        generator = round.stream.generator()
        state = replace(state, network=deepcopy(state.network))
        end = state.played + max(self.round_steps * round.effort, self.round_growth * state.played)
        returns = list[np.ndarray]()
        width = len(state.network.centre) + actor.head.outputs
        block = int(np.clip(learning.MOST_NUMBERS / 16 / (self.batch * width), 1, self.block))
        scaled_to = 0
        while not returns or (state.played < end and not round.overdue):
            sample, _ = buffer.sample(512, generator)
            if len(buffer) > 1.1 * scaled_to:
                scaled_to = len(buffer)
                state = _standardised(state, actor, sample)
            episodes = self._explore(round, actor, state.network, sample.inputs, state.played, state.episode_length)
            buffer.add(self._as_steps(round, actor, episodes, state.end))
            returns.append(round.runner.scores(episodes))
            length = (state.episode_length + float(episodes.lengths.mean())) / 2
            state = replace(state, played=state.played + episodes.steps, episode_length=length)
            for _ in range(math.ceil(self.updates_a_step * episodes.steps / block)):
                state = self._train(state, round, actor, *buffer.sample(block * self.batch, generator))

        latest = np.concatenate(returns[len(returns) // 2 :])
        mean = float(latest.mean())
        best = state.best_return
        is_gaining = is_record(round, latest, best, self.record_errors) and is_in_reach(round, mean, best)
        progress = not round.accepted if best == -math.inf else is_gaining
        state = replace(state, steps=_worth_keeping((*state.steps, buffer.new_steps())), best_return=max(best, mean))
        return state, Proposal(actor.policy(state.average), None, "replay", progress=progress)

    def timeless(self, state: ReplayState) -> None:
        return None

    def _gamma(self, round: Round) -> float:
        return min(self.discount, round.runner.objective.gamma)

    def _as_steps(self, round: Round, actor: Actor, episodes: Episodes, end: int) -> Steps:
        return Steps.of(actor, episodes, round.runner.objective, self._gamma(round), self.reach, end)

    def _explore(
        self, round: Round, actor: Actor, network: Network, inputs: Inputs, played: int, length: float
    ) -> Episodes:
        generator = round.stream.generator()
        unsettled = 1 / (1 + played / self.settling_steps)
        size = self.wander * unsettled * generator.exponential()
        if len(inputs) and generator.random() < max(unsettled, self.bold_share):
            # A rule of its own, since small changes to the actor never leave a poor optimum.
            network = actor.new_network((), generator)
            network.standardise(inputs.features)
            size = self.boldness * generator.uniform(0.5, 1.5)
        policy = actor.policy(_wandering(network, inputs.features, size, generator), self.noise)
        if round.policy.interface.vectors is None:
            policy = learning.soften(policy, self.slips)
        return learning.collect(round, policy, self.batch_steps, length=length)

    def _train(self, state: ReplayState, round: Round, actor: Actor, steps: Steps, ahead: Steps) -> ReplayState:
        """A block of updates of the critics, and then half as many of the actor."""
        if not len(steps):
            return state
        network = state.network
        following = self._next_actions(state, actor, ahead, round.stream.generator())
        returns = steps.earned + steps.discounts * state.critics.values(actor, ahead, following)
        critics = state.critics.fitted(round, actor, steps, returns, self.critic_rate, self.batch, self.target_share)
        if state.played < self.warm_steps:
            return replace(state, critics=critics)
        steps = steps[: (len(steps) + 1) // 2]
        targets = self._advised(actor, critics, steps, network.outputs(steps.features))
        loss = squared_error(targets, np.isfinite(targets))
        learning.train(round, network, steps.features, loss, [self.actor_rate], self.batch)
        return replace(state, critics=critics, average=state.average.towards(network, self.average_share))

    def _next_actions(
        self, state: ReplayState, actor: Actor, steps: Steps, generator: np.random.Generator
    ) -> np.ndarray:
        """The actor's ordered values, blurred so that it cannot live on a narrow error of Q; and Q's own choices."""
        head = actor.head
        outputs = np.zeros(steps.offsets.shape)
        if len(head.values):
            outputs += state.network.outputs(steps.features) + steps.offsets
            outputs[:, head.values] += generator.normal(0, self.blur, (len(steps), len(head.values)))
        if len(head.scores):
            outputs[:, head.scores] = state.critics.scores(actor, steps, actor.decide(outputs, steps.masks))
        return actor.decide(outputs, steps.masks)

    def _advised(self, actor: Actor, critics: Critics, steps: Steps, own: np.ndarray) -> np.ndarray:
        """(steps, outputs) what the network's `own` outputs had better be; NaN for a value that the mask forbids."""
        head = actor.head
        outputs = own + steps.offsets
        actions = actor.decide(outputs, steps.masks)
        targets = np.empty(own.shape)
        if len(head.values):
            units = actor.frame.units[head.values]
            slopes = critics.slopes(actor, steps, actions)
            moves = slopes / (np.sqrt(np.mean(slopes**2)) or 1.0) - self.pull * own[:, head.values]
            # Far past a bound, an output would take long to come back.
            lows, highs = (bound[head.ordered] / units for bound in (head.space.lows, head.space.highs))
            targets[:, head.values] = np.clip(outputs[:, head.values] + self.stride * moves, lows - 0.5, highs + 0.5)
        if len(head.scores):
            outputs[:, head.scores] = critics.scores(actor, steps, actions)
            legal = head.legal_scores(outputs, steps.masks)
            regrets = head.by_choice(np.maximum, legal) - legal
            close = regrets[np.isfinite(regrets) & (regrets > 0)]
            typical = np.median(close) if len(close) else 1.0
            # How bad a bad value is does not matter, so the network's effort goes to the close calls.
            targets[:, head.scores] = np.where(np.isfinite(regrets), 1 - 2 * np.tanh(regrets / typical), np.nan)
        return np.asarray(targets - steps.offsets)


def _standardised(state: ReplayState, actor: Actor, sample: Steps) -> ReplayState:
    """Every network's scaling moves towards that of the sample."""
    if not len(sample):
        return state
    network, average = standardised(state.network, state.average, sample.features)
    return replace(state, network=network, average=average, critics=state.critics.standardised(actor, sample))


def _wandering(network: Network, features: np.ndarray, size: float, generator: np.random.Generator) -> Network:
    """The network with a random change to its last layer, which moves each output by about `size` on these features."""
    change = network.frozen()
    matrix, bias = change.layers()[-1]
    matrix[:] = generator.normal(size=matrix.shape)
    bias[:] = 0
    moves = change.outputs(features) if len(features) else np.zeros((1, len(bias)))
    factors = np.divide(size, moves.std(axis=0), out=np.zeros(len(bias)), where=moves.std(axis=0) > 1e-6)
    changed = network.frozen()
    own_matrix, own_bias = changed.layers()[-1]
    own_matrix += matrix * factors
    own_bias += size * generator.normal(0, 0.5, len(bias)) - moves.mean(axis=0) * factors
    return changed


def _worth_keeping(parts: tuple[Steps, ...]) -> tuple[Steps, ...]:
    """The latest rounds' steps that fit in memory."""
    sizes = np.cumsum([sum(array.size for array in vars(part).values()) for part in reversed(parts)])
    return parts[-max(1, int((sizes <= learning.MOST_NUMBERS).sum())) :]
