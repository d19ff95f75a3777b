"""The batches of episodes that an actor-critic plays, and what it works out from them."""

from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.deferring import as_candidate, crediting
from surefoot.cpi.parts import Round
from surefoot.networks.losses import softmax
from surefoot.networks.network import Network
from surefoot.policies.components import View
from surefoot.policies.neural import with_deferring
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import Episodes

KL_WEIGHT_RANGE = (0.1, 100.0)
MOST_ANCHOR_STEPS = 4_096


@dataclass(frozen=True)
class Batch:
    episodes: Episodes
    behaviour_probs: np.ndarray  # (steps,) the probability that each action had when it was drawn
    seed_group: int  # each run of this many episodes shares a start and a seed
    rule_actions: np.ndarray | None = None  # (steps,) if the actor can defer to a rule

    @classmethod
    def play(cls, round: Round, actor: Network, steps: float, length: float, seed_group: int) -> "Batch":
        policy = as_candidate(round, actor, soft=True)
        episodes = learning.collect(round, policy, steps, length=length, seed_group=seed_group)
        trace = episodes.recorded
        rule_actions = None
        if policy.defers:
            draws = round.stream.generator().random(len(trace.actions))
            rule_actions = policy.anchor.act(policy.interface.action_space, None, trace.view, draws)
        batch = cls(episodes, np.zeros(0), seed_group, rule_actions)
        chances = (softmax(actor.outputs(trace.codes), batch.options) * batch.credited).sum(axis=1)
        return replace(batch, behaviour_probs=chances.astype(np.float32))

    @property
    def options(self) -> np.ndarray:
        """(steps, outputs) flags for the actor's outputs that were legal."""
        masks = self.episodes.recorded.masks
        return masks if self.rule_actions is None else with_deferring(masks)

    @property
    def credited(self) -> np.ndarray:
        """(steps, outputs) flags for those that lead to the action taken."""
        trace = self.episodes.recorded
        return crediting(trace.actions, trace.masks.shape[1], self.rule_actions)

    def by_action(self, probabilities: np.ndarray) -> np.ndarray:
        """(steps, actions) from the outputs' probabilities, with that of deferring added to the rule's action."""
        merged = probabilities[:, :-1].copy()
        merged[np.arange(len(merged)), self.rule_actions] += probabilities[:, -1]
        return merged


def adapted_kl_weight(weight: float, old: np.ndarray, new: np.ndarray, target: float) -> float:
    """The weight, moved by at most a factor of two towards one under which an update diverges by `target`."""
    divergence = (old * np.log((old + 1e-20) / (new + 1e-20))).sum(axis=1).mean()
    factor = np.clip(divergence / target, 0.25, 4) ** 0.5
    return float(np.clip(weight * factor, *KL_WEIGHT_RANGE))


def group_numbers(batches: tuple[Batch, ...]) -> np.ndarray:
    """(episodes,) the same number for the episodes that share a seed."""
    return np.cumsum(np.concatenate([np.arange(len(batch.episodes)) % batch.seed_group == 0 for batch in batches]))


@dataclass(frozen=True)
class Anchor:
    """The first batch since the held policy moved, on which 𝔸 is estimated."""

    codes: np.ndarray  # (steps, width)
    masks: np.ndarray  # (steps, actions)
    gains: np.ndarray  # (steps, actions) the drawn action's advantage over its probability, and 0 for the rest
    held_gain: float = 0.0  # what the held policy earns of them
    answers: np.ndarray | None = None  # see `Trace`

    @classmethod
    def of(cls, batch: Batch, advantages: np.ndarray, held: Policy) -> "Anchor":
        trace = batch.episodes.recorded
        rows = np.arange(0, len(advantages), -(-len(advantages) // MOST_ANCHOR_STEPS))
        gains = np.zeros((len(rows), trace.masks.shape[1]), np.float32)
        weighted = (advantages - advantages.mean()) / np.maximum(batch.behaviour_probs, 1e-3)
        gains[np.arange(len(rows)), trace.actions[rows]] = weighted[rows]
        view = trace.view.rows(rows)
        anchor = cls(view.codes, view.masks, gains, answers=view.answers)
        return replace(anchor, held_gain=anchor.advantage(held))

    def advantage(self, candidate: Policy) -> float:
        view = View(self.codes, self.masks, answers=self.answers)
        gain = (candidate.distribution(view) * self.gains).sum(axis=1).mean()
        return float(gain - self.held_gain)
