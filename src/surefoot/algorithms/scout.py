"""The chooser that needs only `reset` and `step`: a soft network, trained along its own episodes, offered greedy.

The scout starts as the held policy, softened so that it explores. Each update raises its estimated advantage, less a KL
term to its last self. While its candidates are refused it runs on ahead, and so crosses plateaus that no single
certified step could.
"""

import math
from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.parts import Memory, Proposal, Round
from surefoot.estimation.advantages import lambda_returns, without_shared_luck
from surefoot.learners.losses import proximal_advantage, softmax, squared_error
from surefoot.learners.network import Network, blend
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.rollouts.episodes import Episodes, join
from surefoot.simulators.environment import Environment

BATCH_STEPS = 2_048.0
UPDATES_A_ROUND = 4
TRACE_DECAY = 0.96
KL_TARGET = 0.02
ENTROPY = 0.01
BATCHES_KEPT = 4
# Each batch is trained on about this many times, over the updates that keep it.
PASSES = 8
MOST_SIBLINGS = 4
RATE = 0.003
CRITIC_RATE = 0.003


@dataclass(frozen=True)
class _Batch:
    episodes: Episodes
    chances: np.ndarray  # (steps,) the probability that each action had when it was drawn
    siblings: int


class Scout:
    def __init__(self) -> None:
        self._recent: list[_Batch] = []  # not stored: a resumed run soon has as many again

    def propose(self, round: Round) -> Proposal:
        learner = _Learner.recall(round)
        self._recent = self._recent if round.memory else []
        # Effort goes to more updates, and in the last rounds also to larger batches.
        size = 2 if round.stalls >= 3 else 1
        updates, steps = UPDATES_A_ROUND * round.effort // size, BATCH_STEPS * size
        steps = min(steps, max(256, round.affordable_steps() / updates))
        returns = []
        for _ in range(updates):
            siblings = _siblings(round, steps / learner.length)
            explorer = learning.as_neural(round, learner.actor, soft=True)
            episodes = learning.collect(round, explorer, steps, length=learner.length, siblings=siblings)
            trace = episodes.recorded
            chances = explorer.distribution(trace.view)[np.arange(len(trace.actions)), trace.actions].astype(np.float32)
            kept = int(np.clip(learning.MOST_NUMBERS / (trace.codes.size + trace.masks.size), 1, BATCHES_KEPT))
            self._recent = [*self._recent, _Batch(episodes, chances, siblings)][-kept:]
            learner.update(round, self._recent)
            returns.append(round.runner.scores(episodes))
            if round.overdue:
                break
        latest = np.concatenate(returns[len(returns) // 2 :])
        if learner.best == -math.inf:
            # A new scout first wins back what softening cost it, which is progress only if nothing has gained yet.
            learner.best = float((latest if round.accepted else returns[0]).mean())
        progress = learner.note_progress(round, latest)
        candidate = _offer(round, learner, latest, updates * steps / 6)
        return Proposal(candidate, learner.advantage(candidate), "scout", learner.memory(), progress)


def _offer(round: Round, learner: "_Learner", soft_returns: np.ndarray, steps: float) -> Policy:
    """The scout made greedy, unless that is clearly worse, as where it holds a balance by mixing its actions."""
    candidate = learning.as_neural(round, learner.actor)
    steps = min(steps, round.runner.affordable_steps(0.05))
    returns = round.runner.scores(learning.collect(round, candidate, steps, length=learner.length))
    margin = 1.5 * soft_returns.std() * math.sqrt(1 / len(returns) + 1 / len(soft_returns))
    return (
        learning.as_neural(round, learner.actor, soft=True)
        if returns.mean() < soft_returns.mean() - margin
        else candidate
    )


def _rates(rate: float, batches: int) -> list[float]:
    passes = PASSES // batches
    return [rate * (1 - done / passes) for done in range(passes)]


def _siblings(round: Round, episodes: float) -> int:
    """How many episodes share a seed. A batch keeps several seeds, so that it still sees several starts."""
    return int(np.clip(episodes / 2.5, 1, MOST_SIBLINGS)) if isinstance(round.runner.simulator, Environment) else 1


@dataclass
class _Learner:
    actor: Network
    critic: Network
    anchor: dict[str, np.ndarray]  # the first batch since the held policy moved, on which 𝔸 is estimated
    accepted: int
    length: float
    closeness: float = 1.0  # the weight of the KL term
    value_centre: float = 0.0
    value_scale: float = 1.0
    best: float = -math.inf  # the best mean return on μ so far

    _NUMBERS = ("accepted", "length", "closeness", "value_centre", "value_scale", "best")

    @classmethod
    def recall(cls, round: Round) -> "_Learner":
        memory = round.memory
        if "actor.weights" not in memory:
            critic = Network.new(*learning.columns(round, 2), (*learning.HIDDEN, 1), round.stream.generator())
            return cls(learning.imitate(round, 0.2), critic, {}, round.accepted, round.runner.mean_length)
        numbers = {name: memory[name].item() for name in cls._NUMBERS} | {"accepted": round.accepted}
        current = memory["accepted"] == round.accepted
        anchor = {name: array for name, array in memory.items() if name.startswith("anchor.") and current}
        return cls(Network.from_arrays(memory, "actor."), Network.from_arrays(memory, "critic."), anchor, **numbers)

    def memory(self) -> Memory:
        numbers = {name: np.array(getattr(self, name)) for name in self._NUMBERS}
        return self.actor.arrays("actor.") | self.critic.arrays("critic.") | self.anchor | numbers

    def update(self, round: Round, batches: list[_Batch]) -> None:
        """One step from the latest batch and those just before it, which keep it from forgetting what they saw."""
        episodes, chances = join([batch.episodes for batch in batches]), np.concatenate([b.chances for b in batches])
        trace, self.length = episodes.recorded, float(episodes.lengths.mean())
        self.actor.standardise(trace.codes)
        parts = np.split(
            self._advantages(round, episodes, len(batches)), np.cumsum([len(batch.chances) for batch in batches])[:-1]
        )
        advantages = np.concatenate(
            [
                without_shared_luck(part, batch.episodes, batch.siblings)
                for part, batch in zip(parts, batches, strict=True)
            ]
        )
        old = softmax(self.actor.outputs(trace.codes), trace.masks)
        if not self.anchor:
            gains, last = np.zeros_like(old), slice(-len(batches[-1].chances), None)
            gains[np.arange(len(old)), trace.actions] = (advantages - advantages.mean()) / np.maximum(chances, 1e-3)
            self.anchor = {
                "anchor.codes": trace.codes[last],
                "anchor.masks": trace.masks[last],
                "anchor.gains": gains[last],
            }
        # While every episode pays the same, advantages are only the critic's errors, and scaling them up would make
        # the scout follow noise.
        if (len(episodes) > 1 and np.ptp(episodes.totals) == 0 and np.ptp(trace.rewards) == 0) or not advantages.std():
            return
        scaled = ((advantages - advantages.mean()) / advantages.std()).astype(np.float32)
        loss = proximal_advantage(trace.actions, chances, scaled, old, trace.masks, self.closeness, ENTROPY)
        learning.train(round, self.actor, trace.codes, loss, _rates(RATE, len(batches)))
        new = softmax(self.actor.outputs(trace.codes), trace.masks)
        divergence = (old * np.log((old + 1e-20) / (new + 1e-20))).sum(axis=1).mean()
        self.closeness = float(np.clip(self.closeness * np.clip(divergence / KL_TARGET, 0.25, 4) ** 0.5, 0.1, 100))

    def _advantages(self, round: Round, episodes: Episodes, batches: int) -> np.ndarray:
        """λ-returns less the critic's values. The critic is then fitted to those returns."""
        objective = round.runner.objective
        codes, final_codes = learning.with_clock(round, episodes)
        self.critic.standardise(codes)
        for warming_up in (True, False)[bool(self.critic.updates) :]:
            values = self._values(codes)
            final_values = self._values(final_codes) * (objective.kind != "total")
            gamma = min(objective.gamma, learning.INNER_GAMMA)
            returns = lambda_returns(episodes, values, final_values, gamma, 1.0 if warming_up else TRACE_DECAY)
            self._rescale(returns)
            targets = ((returns - self.value_centre) / self.value_scale).astype(np.float32)[:, None]
            loss = squared_error(targets, np.ones_like(targets))
            learning.train(round, self.critic, codes, loss, _rates(CRITIC_RATE, batches))
        return np.asarray(returns - values)

    def _values(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self.value_centre + self.value_scale * self.critic.outputs(codes)[:, 0].astype(np.float64))

    def _rescale(self, returns: np.ndarray) -> None:
        """Follow the scale of the returns, and move the critic's last layer against it: its values do not change."""
        centre, scale = float(returns.mean()), float(returns.std())
        if self.critic.updates:
            centre, scale = blend(self.value_centre, self.value_scale, centre, scale)
        scale = scale or abs(centre) or 1.0
        matrix, bias = self.critic.layers()[-1]
        if self.critic.updates:
            matrix *= self.value_scale / scale
            bias[:] = (bias.astype(np.float64) * self.value_scale + self.value_centre - centre) / scale
        self.value_centre, self.value_scale = centre, scale

    def note_progress(self, round: Round, returns: np.ndarray) -> bool:
        """Whether the scout did clearly better on μ than ever before, and may soon do better than the held policy."""
        mean, error = float(returns.mean()), float(returns.std() / math.sqrt(len(returns)))
        record = mean > self.best + max(round.epsilon, 2 * error)
        in_reach = min(returns.max(), mean + 4 * (mean - self.best))
        promising = round.current_return is None or in_reach > round.current_return + round.epsilon
        self.best = mean if record else self.best
        return bool(record and promising)

    def advantage(self, candidate: Policy) -> float:
        view = View(self.anchor["anchor.codes"], self.anchor["anchor.masks"])
        return float((candidate.distribution(view) * self.anchor["anchor.gains"]).sum(axis=1).mean())
