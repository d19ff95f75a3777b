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
from surefoot.policies.components import View, greedy
from surefoot.rollouts.episodes import Episodes
from surefoot.simulators.environment import Environment

BATCH_STEPS = 2_048.0
UPDATES_A_ROUND = 4
TRACE_DECAY = 0.93
KL_TARGET = 0.02
ENTROPY = 0.01
PASSES = 6
MOST_SIBLINGS = 4
RATE = 0.0015
CRITIC_RATE = 0.003


@dataclass(frozen=True)
class Scout:
    def propose(self, round: Round) -> Proposal:
        learner = _Learner.recall(round)
        # Each doubling of effort goes by turns to more updates and to larger batches.
        updates, steps = UPDATES_A_ROUND << (round.stalls + 1) // 2, BATCH_STEPS * (1 << round.stalls // 2)
        steps = min(steps, max(256, round.affordable_steps() / updates))
        returns = []
        for _ in range(updates):
            siblings = _siblings(round, steps / learner.length)
            soft = learning.as_neural(round, learner.actor, soft=True)
            episodes = learning.collect(round, soft, steps, length=learner.length, siblings=siblings)
            learner.update(round, episodes, siblings)
            returns.append(round.runner.scores(episodes))
            if round.overdue:
                break
        latest = np.concatenate(returns[len(returns) // 2 :])
        if learner.best == -math.inf:
            # A new scout first wins back what softening cost it, which is progress only if nothing has gained yet.
            learner.best = float((latest if round.accepted else returns[0]).mean())
        progress = learner.note_progress(round, latest)
        candidate = learning.as_neural(round, learner.actor)
        return Proposal(candidate, learner.advantage(), "scout", learner.memory(), progress)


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

    def update(self, round: Round, episodes: Episodes, siblings: int) -> None:
        trace, self.length = episodes.recorded, float(episodes.lengths.mean())
        self.actor.standardise(trace.codes)
        advantages = without_shared_luck(self._advantages(round, episodes), episodes, siblings)
        old = softmax(self.actor.outputs(trace.codes), trace.masks)
        if not self.anchor:
            gains = np.zeros_like(old)
            rows = np.arange(len(old))
            gains[rows, trace.actions] = (advantages - advantages.mean()) / np.maximum(old[rows, trace.actions], 1e-3)
            self.anchor = {"anchor.codes": trace.codes, "anchor.masks": trace.masks, "anchor.gains": gains}
        # While every episode pays the same, advantages are only the critic's errors, and scaling them up would make
        # the scout follow noise.
        if (len(episodes) > 1 and np.ptp(episodes.totals) == 0 and np.ptp(trace.rewards) == 0) or not advantages.std():
            return
        scaled = ((advantages - advantages.mean()) / advantages.std()).astype(np.float32)
        loss = proximal_advantage(trace.actions, scaled, old, trace.masks, self.closeness, ENTROPY)
        learning.train(round, self.actor, trace.codes, loss, [RATE * (1 - k / PASSES) for k in range(PASSES)])
        new = softmax(self.actor.outputs(trace.codes), trace.masks)
        divergence = (old * np.log((old + 1e-20) / (new + 1e-20))).sum(axis=1).mean()
        self.closeness = float(np.clip(self.closeness * np.clip(divergence / KL_TARGET, 0.25, 4) ** 0.5, 0.1, 100))

    def _advantages(self, round: Round, episodes: Episodes) -> np.ndarray:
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
            learning.train(round, self.critic, codes, loss, [CRITIC_RATE * (1 - k / PASSES) for k in range(PASSES)])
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

    def advantage(self) -> float:
        view = View(self.anchor["anchor.codes"], self.anchor["anchor.masks"])
        return float(
            (greedy(self.actor.outputs(view.codes), view.masks) * self.anchor["anchor.gains"]).sum(axis=1).mean()
        )
