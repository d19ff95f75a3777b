"""How a replay learner's networks learn from its buffer.

With listed actions this is Q-learning, and the policy is the critic's own best action. With vectors an actor moves each
ordered value up Q's slope, and gives each unordered choice the scores that Q gives it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.replay.buffer import Buffer, Steps, lambda_returns
from surefoot.algorithms.replay.critics import Critics
from surefoot.algorithms.vector.actor import Actor, standardised
from surefoot.cpi.parts import Round
from surefoot.networks.losses import squared_error
from surefoot.networks.network import Network

SCALING_ROWS = 512


@dataclass(frozen=True)
class Networks:
    policy: Network
    average: Network  # of the policy's recent weights
    critics: Critics
    scaled_to: int = 0  # the size of the buffer when their inputs were last scaled


@dataclass(frozen=True)
class Fitting:
    # Values look this share of the horizon ahead, within these numbers of steps.
    foresight_share: float = 0.25
    foresight_range: tuple[float, float] = (100.0, 250.0)
    stretch: int = 16  # the most steps that a return looks ahead
    trace_decay: float = 0.92  # λ, where the action taken is the one that would be taken now
    straying: float = 0.7  # λ falls by e to this power where the action is as far off as usual
    gap: float = 0.8  # the share of an action's regret that is taken off its return (Bellemare and others, 2016)
    batch: int = 128
    block: int = 24  # updates whose returns are computed together
    critic_rate: float = 0.002
    actor_rate: float = 0.001
    weight_decay: float = 0.0015  # of a critic, in each block. It tames the values of states that were never seen.
    target_share: float = 0.5  # of the way that the targets move after each block
    average_share: float = 0.05
    averaging_steps: float = 15_000.0  # with this many in the buffer, the average spans twice as many blocks
    warm_steps: int = 1_000  # before an actor heeds the critics
    stride: float = 0.5  # how far a typical slope asks an output to move, in units
    pull: float = 0.02  # of an output towards zero, beside a typical slope
    blur: float = 0.2  # the noise of the next action in a return, in units

    def gamma(self, round: Round) -> float:
        objective = round.runner.objective
        foresight = float(np.clip(self.foresight_share * objective.steps, *self.foresight_range))
        return min(1 - 1 / foresight, objective.gamma)

    def fit(self, networks: Networks, round: Round, actor: Actor, buffer: Buffer, updates: float) -> Networks:
        """At least one block. The networks that are given stay as they were."""
        generator = round.stream.generator()
        networks = _own_copy(networks, actor, buffer, generator)
        width = len(networks.policy.centre) + actor.head.outputs
        block = int(np.clip(learning.MOST_NUMBERS / 16 / (self.batch * width), 1, self.block))
        blocks = max(1, math.ceil(updates / block))
        stretches = math.ceil(max(1, updates / blocks) * self.batch / self.stretch)
        least, greatest = (reward / (1 - self.gamma(round)) for reward in buffer.reward_range)
        for _ in range(blocks):
            steps = buffer.stretches(stretches, self.stretch + 1, generator)
            returns = self._returns(networks, round, actor, steps, stretches, generator)
            # Values that feed on their own errors must not grow past what any episode could earn.
            returns = returns.clip(least, greatest)
            is_known = steps.known[:-stretches]
            known = slice(len(returns)) if is_known.all() else np.flatnonzero(is_known)
            if is_known.any():
                networks = self._trained(networks, round, actor, steps[known], returns[known], len(buffer))
        return networks

    def _returns(
        self,
        networks: Networks,
        round: Round,
        actor: Actor,
        steps: Steps,
        stretches: int,
        generator: np.random.Generator,
    ) -> np.ndarray:
        critics = networks.critics
        if actor.is_listed:
            values, regrets = critics.best_values(steps)
            strays = regrets
        else:
            best = self._next_actions(networks, actor, steps, generator)
            values = critics.values(actor, steps, best)
            strays = actor.distances(best, steps.actions)
            regrets = np.zeros(len(steps))
        # What followed an action that the policy would not take says little about the policy.
        lambdas = self.trace_decay * np.exp(-self.straying * strays / (strays.mean() or 1.0))
        return np.asarray(lambda_returns(steps, values, lambdas, stretches) - self.gap * regrets[:-stretches])

    def _trained(
        self, networks: Networks, round: Round, actor: Actor, steps: Steps, returns: np.ndarray, stored: int
    ) -> Networks:
        """A block of updates of the critics, and then half as many of any actor."""
        size = len(steps) / (self.block * self.batch)
        critics = networks.critics.fitted(round, actor, steps, returns, self.critic_rate, self.batch)
        critics = critics.settled(size * self.weight_decay, size * self.target_share)
        policy = networks.policy
        if actor.is_listed:
            policy = critics.scorer()
        elif stored >= self.warm_steps:
            steps = steps[: (len(steps) + 1) // 2]
            targets = self._advised(actor, critics, steps, policy.outputs(steps.features))
            loss = squared_error(targets, np.isfinite(targets))
            learning.train(round, policy, steps.features, loss, [self.actor_rate], self.batch)
        average = networks.average.towards(policy, size * self.average_share / (1 + stored / self.averaging_steps))
        return replace(networks, policy=policy, average=average, critics=critics)

    def _next_actions(
        self, networks: Networks, actor: Actor, steps: Steps, generator: np.random.Generator
    ) -> np.ndarray:
        """The actor's ordered values, blurred so that it cannot live on a narrow error of Q; and Q's own choices."""
        head = actor.head
        outputs = np.zeros(steps.offsets.shape)
        if len(head.values):
            outputs += networks.policy.outputs(steps.features) + steps.offsets
            outputs[:, head.values] += generator.normal(0, self.blur, (len(steps), len(head.values)))
        if len(head.scores):
            outputs[:, head.scores] = networks.critics.scores(actor, steps, actor.decide(outputs, steps.masks))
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


def _own_copy(networks: Networks, actor: Actor, buffer: Buffer, generator: np.random.Generator) -> Networks:
    """One that may be trained in place. Whenever the buffer has grown by a tenth, its inputs are scaled afresh."""
    if len(buffer) <= 1.1 * networks.scaled_to:
        return replace(networks, policy=networks.policy.copy(), critics=networks.critics.copy())
    sample = buffer.sample(SCALING_ROWS, generator)
    policy, average = standardised(networks.policy, networks.average, sample.features)
    return Networks(policy, average, networks.critics.standardised(actor, sample), len(buffer))
