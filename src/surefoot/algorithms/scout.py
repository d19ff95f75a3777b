"""The chooser that needs only `reset` and `step`: a soft network, trained along its own episodes, offered greedy.

The scout starts as the held policy, softened so that it explores. Each update raises its estimated advantage, less a KL
term to its last self. While its candidates are refused it runs on ahead, and so crosses plateaus that no single
certified step could.
"""

import math
from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.critic import Critic
from surefoot.cpi.parts import Memory, Proposal, Round
from surefoot.estimation.advantages import without_shared_luck
from surefoot.networks.losses import proximal_advantage, softmax
from surefoot.networks.network import Network
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import Episodes, join

# Small batches learn most from each step while the way up is plain. A stall doubles them, up to the largest.
BATCH_STEPS = 512.0
LARGEST_BATCH = 4_096.0
# A round also grows with the steps played so far, so that pilots and tests stay a small share of a long climb.
ROUND_STEPS = 10_240.0
ROUND_GROWTH = 0.2
LONGEST_ROUND = 40_960.0
# An update also trains on the batches just before its own, so that one odd episode cannot make it forget the rest.
BATCHES_KEPT = 8
# Each batch is trained on about this many times, over the updates that keep it.
PASSES = 8
RATE = 0.003
KL_TARGET = 0.02
ENTROPY = 0.02
SOFTENING = 0.2
# What is left to learn gets finer. So with each of these many steps, batches grow, and the rate and entropy bonus fall.
CALMING_STEPS = 30_000
CALMEST = 4.0
MOST_SIBLINGS = 4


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
        returns = list[np.ndarray]()
        self._recent = self._recent if round.memory else []
        wanted = max(ROUND_STEPS * round.effort, min(ROUND_GROWTH * learner.played, LONGEST_ROUND))
        steps = min(
            BATCH_STEPS * max(round.effort, learner.calm / 2), LARGEST_BATCH, max(256, round.affordable_steps() / 8)
        )
        began = learner.played
        while not returns or (learner.played - began < wanted and not round.overdue):
            batch = learner.play(round, steps)
            trace = batch.episodes.recorded
            kept = int(np.clip(learning.MOST_NUMBERS / (trace.codes.size + trace.masks.size), 1, BATCHES_KEPT))
            self._recent = [*self._recent, batch][-kept:]
            learner.update(round, self._recent)
            returns.append(round.runner.scores(batch.episodes))
        latest = np.concatenate(returns[len(returns) // 2 :])
        progress = learner.note_progress(round, np.concatenate(returns[: 1 + len(returns) // 8]), latest)
        candidate = learner.offer(round, latest, (learner.played - began) / 10)
        return Proposal(candidate, learner.advantage(candidate), "scout", learner.memory(), progress)


@dataclass
class _Learner:
    critic: Critic
    actor: Network
    anchor: dict[str, np.ndarray]  # the first batch since the held policy moved, on which 𝔸 is estimated
    accepted: int
    length: float  # of its episodes
    closeness: float = 1.0  # the weight of the KL term
    best: float = -math.inf  # the best mean return on μ so far
    played: int = 0  # steps

    _NUMBERS = ("accepted", "length", "closeness", "best", "played")

    @classmethod
    def recall(cls, round: Round) -> "_Learner":
        memory = round.memory
        critic = Critic.recall(round)
        if "actor.weights" not in memory:
            return cls(critic, learning.imitate(round, SOFTENING), {}, round.accepted, round.runner.mean_length)
        numbers = {name: memory[name].item() for name in cls._NUMBERS if name in memory} | {"accepted": round.accepted}
        current = memory["accepted"] == round.accepted
        anchor = {name: array for name, array in memory.items() if name.startswith("anchor.") and current}
        return cls(critic, Network.from_arrays(memory, "actor."), anchor, **numbers)

    @property
    def calm(self) -> float:
        return min(max(1.0, self.played / CALMING_STEPS), CALMEST)

    def memory(self) -> Memory:
        numbers = {name: np.array(getattr(self, name)) for name in self._NUMBERS}
        return {**self.actor.arrays("actor."), **self.critic.memory(), **self.anchor, **numbers}

    def play(self, round: Round, steps: float) -> _Batch:
        shares_seeds = not round.runner.simulator.capabilities.lockstep
        siblings = int(np.clip(steps / self.length / 2, 1, MOST_SIBLINGS)) if shares_seeds else 1
        soft = learning.as_neural(round, self.actor, soft=True)
        episodes = learning.collect(round, soft, steps, length=self.length, siblings=siblings)
        trace = episodes.recorded
        self.length = (self.length + float(episodes.lengths.mean())) / 2
        self.played += episodes.steps
        chances = soft.distribution(trace.view)[np.arange(len(trace.actions)), trace.actions]
        return _Batch(episodes, chances.astype(np.float32), siblings)

    def update(self, round: Round, batches: list[_Batch]) -> None:
        everything = join(batches)
        passes = PASSES // len(batches)
        episodes = everything.episodes
        rates = [RATE * (1 - done / passes) for done in range(passes)]
        trace = episodes.recorded
        self.actor.standardise(trace.codes)
        advantages = _centred(self.critic.advantages(round, episodes, rates), batches)
        # A stall's larger batches bear a higher rate, which also helps to leave a poor optimum.
        rates = [rate * min(1, round.effort**0.5 / self.calm) for rate in rates]
        self.anchor = self.anchor or _anchor(batches[-1], advantages[-len(batches[-1].chances) :])
        # While every episode pays the same, advantages are only the critic's errors, and scaling them up would make
        # the scout follow noise.
        if (len(episodes) > 1 and np.ptp(episodes.totals) == 0 and np.ptp(trace.rewards) == 0) or not advantages.std():
            return
        old = softmax(self.actor.outputs(trace.codes), trace.masks)
        scaled = advantages / advantages.std()
        entropy = ENTROPY / self.calm
        loss = proximal_advantage(trace.actions, everything.chances, scaled, old, trace.masks, self.closeness, entropy)
        learning.train(round, self.actor, trace.codes, loss, rates)
        old = old[::4]
        new = softmax(self.actor.outputs(trace.codes[::4]), trace.masks[::4])
        divergence = (old * np.log((old + 1e-20) / (new + 1e-20))).sum(axis=1).mean()
        self.closeness = float(np.clip(self.closeness * np.clip(divergence / KL_TARGET, 0.25, 4) ** 0.5, 0.1, 100))

    def note_progress(self, round: Round, first: np.ndarray, latest: np.ndarray) -> bool:
        """Whether the `latest` returns on μ are clearly the best yet, and may soon pass those of the held policy."""
        mean = float(latest.mean())
        error = float(latest.std() / math.sqrt(len(latest)))
        if self.best == -math.inf:
            # A new scout first wins back what softening cost it, which is progress only if nothing has gained yet.
            self.best = mean if round.accepted else float(first.mean())
        record = mean > self.best + max(round.epsilon, 2 * error)
        in_reach = min(latest.max(), mean + 4 * (mean - self.best))
        promising = round.current_return is None or in_reach > round.current_return + round.epsilon
        self.best = mean if record else self.best
        return bool(record and promising)

    def offer(self, round: Round, soft_returns: np.ndarray, steps: float) -> Policy:
        """The scout made greedy, unless that is clearly worse, as where it holds a balance by mixing its actions."""
        greedy = learning.as_neural(round, self.actor)
        steps = min(steps, round.runner.affordable_steps(0.05))
        returns = round.runner.scores(learning.collect(round, greedy, steps, length=self.length))
        margin = 1.5 * soft_returns.std() * math.sqrt(1 / len(returns) + 1 / len(soft_returns))
        return learning.as_neural(round, self.actor, soft=bool(returns.mean() < soft_returns.mean() - margin))

    def advantage(self, candidate: Policy) -> float:
        view = View(self.anchor["anchor.codes"], self.anchor["anchor.masks"])
        return float((candidate.distribution(view) * self.anchor["anchor.gains"]).sum(axis=1).mean())


def _centred(advantages: np.ndarray, batches: list[_Batch]) -> np.ndarray:
    """The batches' advantages without the luck that siblings share, and with a mean of zero."""
    if all(batch.siblings == 1 for batch in batches):
        return np.asarray(advantages - advantages.mean())
    parts = np.split(advantages, np.cumsum([len(batch.chances) for batch in batches])[:-1])
    pairs = zip(parts, batches, strict=True)
    advantages = np.concatenate([without_shared_luck(part, batch.episodes, batch.siblings) for part, batch in pairs])
    return np.asarray(advantages - advantages.mean())


def _anchor(batch: _Batch, advantages: np.ndarray) -> dict[str, np.ndarray]:
    """States with an estimate of each action's advantage: the drawn one's over its chance, and 0 for the rest."""
    trace = batch.episodes.recorded
    gains = np.zeros(batch.episodes.recorded.masks.shape, np.float32)
    gains[np.arange(len(gains)), trace.actions] = (advantages - advantages.mean()) / np.maximum(batch.chances, 1e-3)
    return {"anchor.codes": trace.codes, "anchor.masks": trace.masks, "anchor.gains": gains}
