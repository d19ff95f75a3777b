"""The learner that needs only `reset` and `step`: a PPO-style actor-critic, whose actor is offered greedy.

The scout starts as the held policy, softened so that it explores. Each update raises its estimated advantage, less a KL
penalty for moving from where it was. While its candidates are refused it runs on ahead, and so crosses plateaus that no
single certified step could. Its advantages are thus its own and not the held policy's: it is not the paper's chooser.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.critic import Critic, CriticState
from surefoot.algorithms.progress import is_in_reach, is_record
from surefoot.algorithms.scout_batches import Anchor, Batch, adapted_kl_weight, group_numbers
from surefoot.cpi.parts import Proposal, Round
from surefoot.networks.losses import proximal_advantage, softmax
from surefoot.networks.network import Network
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import join


@dataclass(frozen=True)
class ScoutState:
    critic: CriticState
    actor: Network
    accepted: int  # the run's accepted steps, as of the last round
    episode_length: float  # a running mean
    recent: tuple[Batch, ...] = ()
    anchor: Anchor | None = None
    kl_weight: float = 1.0
    best_return: float = -math.inf  # the best mean on μ so far
    played: int = 0  # steps


@dataclass(frozen=True)
class Scout:
    # Small batches learn most from each step while the way up is plain. A stall doubles them, up to the largest.
    batch_steps: float = 512.0
    least_batch_steps: float = 256.0
    most_batch_steps: float = 4_096.0
    least_batches: int = 8  # that a round's share of the budget should buy
    most_seed_group: int = 4
    # A round also grows with the steps played so far, so that pilots and tests stay a small share of a long climb.
    round_steps: float = 10_240.0
    round_growth: float = 0.2
    most_grown_steps: float = 40_960.0
    # An update also trains on the batches just before its own, so that one odd episode cannot make it forget the rest.
    batches_kept: int = 8
    passes: int = 8  # over each batch, in all the updates that keep it
    learning_rate: float = 0.003
    entropy: float = 0.02
    softening: float = 0.2  # the share of random actions that it starts with
    kl_target: float = 0.02
    record_errors: float = 2.0  # standard errors by which a mean return is a new best
    soft_errors: float = 1.5  # standard errors by which the greedy actor must be worse, for the soft one to be offered
    critic: Critic = field(default_factory=Critic)

    state_type = ScoutState

    def init(self, round: Round) -> ScoutState:
        critic = self.critic.init(round)
        actor = learning.imitate(round, self.softening)
        return ScoutState(critic, actor, round.accepted, round.runner.mean_length)

    def update(self, state: ScoutState, round: Round) -> tuple[ScoutState, Proposal]:
        if state.accepted != round.accepted:
            state = replace(state, anchor=None, accepted=round.accepted)
        round_steps = max(self.round_steps * round.effort, min(self.round_growth * state.played, self.most_grown_steps))
        batch_steps = min(
            self.batch_steps * round.effort,
            self.most_batch_steps,
            max(self.least_batch_steps, round.affordable_steps() / self.least_batches),
        )
        began = state.played
        returns = list[np.ndarray]()
        while not returns or (state.played - began < round_steps and not round.overdue):
            state = self._play(state, round, batch_steps)
            state = self._train(state, round)
            returns.append(learning.returns_of(round, state.recent[-1].episodes))
        earliest = np.concatenate(returns[: 1 + len(returns) // 8])
        latest = np.concatenate(returns[len(returns) // 2 :])
        state, progress = self._note_progress(state, round, earliest, latest)
        candidate = self._offer(state, round, latest, (state.played - began) / 10)
        assert state.anchor is not None
        return state, Proposal(candidate, state.anchor.advantage(candidate), "scout", progress=progress)

    def timeless(self, state: ScoutState) -> None:
        return None

    def _play(self, state: ScoutState, round: Round, steps: float) -> ScoutState:
        """Add a batch to the recent ones."""
        seed_group = 1
        if not round.runner.simulator.capabilities.lockstep:
            seed_group = int(np.clip(steps / state.episode_length / 2, 1, self.most_seed_group))
        batch = Batch.play(round, state.actor, steps, state.episode_length, seed_group)
        episodes = batch.episodes
        trace = episodes.recorded
        kept = int(np.clip(learning.MOST_NUMBERS / (trace.codes.size + trace.masks.size), 1, self.batches_kept))
        return replace(
            state,
            recent=(*state.recent, batch)[-kept:],
            episode_length=(state.episode_length + float(episodes.lengths.mean())) / 2,
            played=state.played + episodes.steps,
        )

    def _train(self, state: ScoutState, round: Round) -> ScoutState:
        """Fit the critic, and then the actor, to the recent batches."""
        batches = state.recent
        joined: Batch = join(batches)
        episodes = joined.episodes
        trace = episodes.recorded
        rates = learning.falling(self.learning_rate, max(1, self.passes // len(batches)))
        critic, advantages = self.critic.update(state.critic, round, episodes, group_numbers(batches), rates)
        anchor = state.anchor or Anchor.of(batches[-1], advantages[-len(batches[-1].behaviour_probs) :], round.policy)
        actor = state.actor.copy()
        actor.standardise(trace.codes)
        # While every episode pays the same, advantages are only the critic's errors, and scaling them up would make
        # the scout follow noise.
        pays_the_same = len(episodes) > 1 and np.ptp(episodes.totals) == 0 and np.ptp(trace.rewards) == 0
        if pays_the_same or not advantages.std():
            return replace(state, critic=critic, actor=actor, anchor=anchor)

        old = softmax(actor.outputs(trace.codes), trace.masks)
        scaled = advantages / advantages.std()
        loss = proximal_advantage(
            joined.credited, joined.behaviour_probs, scaled, old, trace.masks, state.kl_weight, self.entropy
        )
        learning.train(round, actor, trace.codes, loss, rates)
        sample = slice(None, None, 4)
        new = softmax(actor.outputs(trace.codes[sample]), trace.masks[sample])
        kl_weight = adapted_kl_weight(state.kl_weight, old[sample], new, self.kl_target)
        return replace(state, critic=critic, actor=actor, anchor=anchor, kl_weight=kl_weight)

    def _note_progress(
        self, state: ScoutState, round: Round, earliest: np.ndarray, latest: np.ndarray
    ) -> tuple[ScoutState, bool]:
        """Whether the `latest` returns on μ are clearly the best yet, and may soon pass those of the held policy."""
        mean = float(latest.mean())
        best = state.best_return
        if best == -math.inf:
            # A new scout first wins back what softening cost it, which is progress only if nothing has gained yet.
            best = mean if round.accepted else float(earliest.mean())
        if not is_record(round, latest, best, self.record_errors):
            return replace(state, best_return=best), False
        return replace(state, best_return=mean), is_in_reach(round, mean, best, ceiling=float(latest.max()))

    def _offer(self, state: ScoutState, round: Round, soft_returns: np.ndarray, steps: float) -> Policy:
        """The actor made greedy, unless that is clearly worse, as where it holds a balance by mixing its actions."""
        greedy = learning.as_neural(round, state.actor)
        steps = min(steps, round.runner.affordable_steps(0.05))
        returns = learning.returns_of(round, learning.collect(round, greedy, steps, length=state.episode_length))
        margin = self.soft_errors * soft_returns.std() * math.sqrt(1 / len(returns) + 1 / len(soft_returns))
        return learning.as_neural(round, state.actor, soft=bool(returns.mean() < soft_returns.mean() - margin))
