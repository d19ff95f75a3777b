"""The learner for a good rule in a noisy env: an actor-critic that starts as the rule, and departs from it slowly.

A rule's faults are small beside the noise, and a random action costs far more than mending them gains. So, unlike the
scout, it plays large batches in groups on shared noise, explores only near its favourites, and offers an average of its
recent weights. Like the scout it runs ahead of the held policy, on advantages of its own.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.critic import Critic, CriticState
from surefoot.algorithms.deferring import as_candidate, new_deferring_scorer, rule_of
from surefoot.algorithms.scout_batches import Anchor, Batch, adapted_kl_weight, group_numbers
from surefoot.algorithms.trials import BUDGET_SHARE, Estimate
from surefoot.cpi.parts import Proposal, Round
from surefoot.networks.losses import Loss, imitation, proximal_advantage, softmax
from surefoot.networks.network import Network
from surefoot.policies.rules import Rule
from surefoot.simulators.episodes import join
from surefoot.spaces.actions import greedy

# A rule is compared with a copy that takes this share of its actions at random, on at most this many pairs.
RANDOM_SHARE = 0.2
MOST_PAIRS = 16


@dataclass(frozen=True)
class RefiningState:
    critic: CriticState
    actor: Network
    average: Network  # of the actor's recent weights
    accepted: int  # the run's accepted steps, as of the last round
    episode_length: float
    barrier: float  # the weight of the log barrier, which keeps it exploring
    recent: tuple[Batch, ...] = ()
    anchor: Anchor | None = None
    kl_weight: float = 1.0
    updates: int = 0
    played: int = 0  # steps


@dataclass(frozen=True)
class Refining:
    # What is left to learn gets finer, so batches and rounds grow with the steps played so far.
    least_batch_steps: float = 2_048.0
    most_batch_steps: float = 20_480.0
    batch_growth: float = 0.1
    batch_share: float = 0.015  # of the whole budget, at most
    round_steps: float = 20_480.0
    round_growth: float = 0.5
    seed_group_range: tuple[int, int] = (4, 8)  # of episodes that share a seed
    seeds_a_batch: int = 12
    batches_kept: int = 2
    passes: int = 2
    learning_rate: float = 0.002
    anneal_steps: int = 350_000  # the rate has halved after this many, and is a third after twice as many
    softening: float = 0.1  # the share of random actions that it starts with
    exploration: float = 0.2  # the least share of its actions that are not its favourite
    barrier_range: tuple[float, float] = (0.03, 1.0)
    kl_target: float = 0.02
    averaged_share: float = 0.1  # the offered weights are a running mean, which spans about this share of its updates
    scaling_updates: int = 3  # after these the inputs' scaling is fixed, so that weights can be averaged
    copying_rate: float = 0.01
    copying_updates: int = 1_500
    # By how much the actor's favourites may be likelier, on average, than the choices of a copy that is offered for it.
    tolerated_shortfall: float = 0.01
    gae_lambda: float = 0.85
    # A discount favours whatever pays sooner, by as much as a rule's faults cost. So a short episode gets none.
    discount: float = 0.995
    longest_undiscounted: int = 400  # steps

    state_type = RefiningState

    def init(self, round: Round) -> RefiningState:
        odds = round.policy.interface.action_space.outputs * (1 - self.softening) / self.softening
        actor = new_deferring_scorer(round, narrow=True, head_start=math.log(odds))
        length = round.runner.mean_length
        return RefiningState(
            self._critic(round).init(round), actor, actor, round.accepted, length, self.barrier_range[0]
        )

    def update(self, state: RefiningState, round: Round) -> tuple[RefiningState, Proposal]:
        if state.accepted != round.accepted:
            state = replace(state, anchor=None, accepted=round.accepted)
        began = state.played
        round_steps = max(self.round_steps * round.effort, self.round_growth * began)
        most_steps = self.batch_share * round.runner.whole_steps
        while state.played == began or (state.played - began < round_steps and not round.overdue):
            steps = np.clip(self.batch_growth * state.played, self.least_batch_steps, self.most_batch_steps)
            state = self._train(self._play(state, round, min(steps, most_steps)), round)
        candidate = as_candidate(round, self._offer(state, round))
        assert state.anchor is not None
        return state, Proposal(candidate, state.anchor.advantage(candidate), "refining")

    def timeless(self, state: RefiningState) -> None:
        return None

    def _critic(self, round: Round) -> Critic:
        objective = round.runner.objective
        discount = 1.0 if objective.kind == "total" and objective.steps <= self.longest_undiscounted else self.discount
        return Critic(discount, discount, self.gae_lambda)

    def _play(self, state: RefiningState, round: Round, steps: float) -> RefiningState:
        """Add a batch to the recent ones."""
        # Outside a total, episodes can be cut short so that a whole group fits.
        shortest = math.inf if round.runner.objective.kind == "total" else learning.SHORTEST_CUT
        episodes = steps / min(state.episode_length, shortest)
        # Each seed is one more chance to meet a rare disaster, so groups grow to their full size only in large batches.
        seed_group = int(max(1, min(episodes, np.clip(episodes / self.seeds_a_batch, *self.seed_group_range))))
        batch = Batch.play(round, state.actor, steps, state.episode_length, seed_group)
        return replace(
            state,
            recent=(*state.recent, batch)[-self.batches_kept :],
            episode_length=float(batch.episodes.lengths.mean()),
            played=state.played + batch.episodes.steps,
        )

    def _train(self, state: RefiningState, round: Round) -> RefiningState:
        """Fit the critic, and then the actor, to the recent batches."""
        batch: Batch = join(state.recent)
        codes = batch.episodes.recorded.codes
        rates = learning.falling(self.learning_rate / (1 + state.played / self.anneal_steps), self.passes)
        critic, advantages = self._critic(round).update(
            state.critic, round, batch.episodes, group_numbers(state.recent), rates
        )
        latest = state.recent[-1]
        anchor = state.anchor or Anchor.of(latest, advantages[-len(latest.behaviour_probs) :], round.policy)
        actor = state.actor.copy()
        is_scaled = state.updates >= self.scaling_updates
        if not is_scaled:
            actor.standardise(codes)

        old = softmax(actor.outputs(codes), batch.options)
        learning.train(round, actor, codes, _loss_of(batch, advantages, old, state.kl_weight, state.barrier), rates)

        new = softmax(actor.outputs(codes), batch.options)
        exploring = 1 - batch.by_action(new).max(axis=1).mean()
        barrier = state.barrier * np.clip(self.exploration / max(exploring, 1e-9), 0.25, 4) ** 0.5
        share = 1 / max(1.0, self.averaged_share * state.updates)
        return replace(
            state,
            critic=critic,
            actor=actor,
            average=state.average.towards(actor, share) if is_scaled else actor.frozen(),
            anchor=anchor,
            barrier=float(np.clip(barrier, *self.barrier_range)),
            kl_weight=adapted_kl_weight(state.kl_weight, old[::8], new[::8], self.kl_target),
            updates=state.updates + 1,
        )

    def _offer(self, state: RefiningState, round: Round) -> Network:
        """A copy of the averaged actor that needs no code of the user's, unless no such copy acts nearly as it does."""
        batch: Batch = join(state.recent)
        view = batch.episodes.recorded.view
        chances = batch.by_action(softmax(state.average.outputs(view.codes), batch.options))
        copy = state.average.with_outputs(slice(-1))
        rates = learning.annealed(self.copying_rate, len(view), self.copying_updates)
        learning.train(round, copy, view.codes, imitation(chances, view.masks), rates)
        chosen = greedy(copy.outputs(view.codes), view.masks)
        shortfall = (chances.max(axis=1) - (chances * chosen).sum(axis=1)).mean()
        stands_alone = round.policy.anchor.is_plain
        return copy if stands_alone or shortfall <= self.tolerated_shortfall else state.average


def can_refine(round: Round) -> bool:
    """Whether the held policy is a plain function, and a good one. A trained model is too slow to ask at every step."""
    rule = rule_of(round)
    if rule is None or rule.components != round.policy.components:
        return False
    if isinstance(rule.anchor, Rule) and rule.anchor.call is not rule.anchor.owner:
        return False
    return not _is_no_better_than_chance(round)


def _is_no_better_than_chance(round: Round) -> bool:
    """Whether some random actions help the rule, or change nothing. There is then more to find than to mend."""
    runner = round.runner
    limit = (
        runner.objective.steps
        if runner.objective.kind == "total"
        else min(runner.objective.steps, learning.SHORTEST_CUT)
    )
    affordable = runner.affordable_steps(BUDGET_SHARE) / (2 * min(limit, runner.mean_length))
    keys = round.stream.keys(int(np.clip(affordable, 2, MOST_PAIRS)))
    policies = (learning.soften(round.policy, RANDOM_SHARE), round.policy)
    softened, own = (runner.play(policy, keys, limits=limit).totals for policy in policies)
    gain = Estimate.of(softened - own)
    return gain.mean >= gain.error


def _loss_of(batch: Batch, advantages: np.ndarray, old: np.ndarray, kl_weight: float, barrier: float) -> Loss:
    """The scout's proximal loss, with a barrier in place of its entropy bonus.

    The barrier is a cross-entropy from the square roots of the `old` probabilities. An action is then tried about as
    often as 1 / (how much worse it is)², which is how long it takes to tell. The barrier gives nothing to deferring, so
    the actor slowly learns to take the rule's action by itself.
    """
    options = batch.options
    # A mean of sizes, since a few costly actions would make a standard deviation hide the close calls.
    scaled = advantages / (np.abs(advantages).mean() or 1.0)
    spread = np.pad(np.sqrt(batch.by_action(old)) + np.float32(1e-4), ((0, 0), (0, 1))) * options
    spread /= spread.sum(axis=1, keepdims=True)
    targets = (kl_weight * old + barrier * spread) / (kl_weight + barrier)
    return proximal_advantage(batch.credited, batch.behaviour_probs, scaled, targets, options, kl_weight + barrier, 0.0)
