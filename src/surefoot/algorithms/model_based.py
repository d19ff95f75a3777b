"""The learner that spends few real steps: explore a little, fit a model, and run the whole loop inside the model.

What comes out is only a candidate. The outer loop tests it on the real simulator, like any other.
"""

import math
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.counts import counters
from surefoot.algorithms.counts.gathering import transitions_of
from surefoot.algorithms.counts.planning import MOST_GREEDY_STEPS, Planner
from surefoot.algorithms.learner import LearnerChooser
from surefoot.algorithms.offsets import counts_less_offset, transitions_less_offset
from surefoot.algorithms.scout import Scout
from surefoot.cpi.parts import Chooser, Proposal, Round
from surefoot.cpi.planning import plan
from surefoot.models.continuous import ContinuousModel
from surefoot.models.counts import Counts, countable
from surefoot.models.finite import FiniteModel
from surefoot.models.fitting import Fitter
from surefoot.models.learn import require_no_regressor
from surefoot.models.model import Model
from surefoot.models.transitions import Transitions
from surefoot.networks.network import Network
from surefoot.objective import Objective
from surefoot.policies.adapting import as_policy
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.restarts.distributions import Mixture, Start, Uniform
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner


@dataclass(frozen=True)
class Experience:
    """The arrays of `Transitions`."""

    codes: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_codes: np.ndarray
    ended: np.ndarray
    first: np.ndarray
    masks: np.ndarray


@dataclass(frozen=True)
class ModelState:
    tallies: counters.Tallies | None = None  # of a finite problem
    experience: Experience | None = None  # of a continuous one
    guide: Network | None = None  # the last plan's newest network


@dataclass(frozen=True)
class ModelBased:
    """`regressor` fits the model of a continuous problem. The default is the built-in network."""

    regressor: Any = None
    _: KW_ONLY
    # The real steps of a round, before any stall. Counts do not generalise, so they need more.
    continuous_steps: int = 1_024
    finite_steps: int = 4_096
    softening: float = 0.3  # the share of random actions in the real episodes of a continuous problem
    most_numbers: int = 2**21  # in the transitions that are kept
    # Planning ends at this many stalls, a few more if the real run has stalled, or at this many steps of the model.
    planning_patience: int = 2
    planning_steps: int = 1_500_000
    # A gain below this share of the span of the model's returns is more likely its error than a real one.
    planning_epsilon: float = 0.01
    planning_horizon: int = 200

    state_type = ModelState

    def init(self, round: Round) -> ModelState:
        interface = round.policy.interface
        return ModelState(counters.Tallies.empty(interface) if countable(interface) else None)

    def update(self, state: ModelState, round: Round) -> tuple[ModelState, Proposal]:
        return self._continuous(state, round) if state.tallies is None else self._finite(state.tallies, round)

    def timeless(self, state: ModelState) -> ModelState:
        return replace(state, guide=None)

    def _finite(self, tallies: counters.Tallies, round: Round) -> tuple[ModelState, Proposal]:
        require_no_regressor(self.regressor)
        steps = min(self.finite_steps * round.effort, round.affordable_steps())
        tallies, discovered = counters.explore(tallies, round, steps)
        counts = counts_less_offset(round, tallies.counts)
        model = FiniteModel(round.policy.interface, counts, round.runner.objective)
        candidate, _ = self._plan(round, model, _Greedy(counts))
        advantage = Planner(counts, round.runner.objective, counts.tries > 0).advantage_of(round.policy, candidate)
        return ModelState(tallies), Proposal(candidate, advantage, "model", progress=discovered)

    def _continuous(self, state: ModelState, round: Round) -> tuple[ModelState, Proposal]:
        steps = self._explore(state, round)
        fitter = Fitter(steps.interface, self.regressor, round.stream.generator(), round.runner.budget.spend)
        model = ContinuousModel(transitions_less_offset(round, steps), self._shortened(round), fitter)
        candidate, advantage = self._plan(round, model, LearnerChooser(Scout()))
        newest = candidate.components[-1]
        guide = newest.network if isinstance(newest, Neural) else None
        state = ModelState(experience=Experience(**steps.arrays()), guide=guide)
        return state, Proposal(candidate, advantage, "model")

    def _explore(self, state: ModelState, round: Round) -> Transitions:
        """The steps so far, and more where the last plan leads, since a plan seeks out the model's errors."""
        interface = round.policy.interface
        guide = round.policy if state.guide is None else learning.as_neural(round, state.guide)
        explorer = learning.soften(guide, self.softening)
        wanted = max(32, min(self.continuous_steps * round.effort, round.affordable_steps()))
        episodes = learning.collect(round, explorer, wanted, length=round.runner.objective.steps)
        steps = transitions_of(interface, episodes)
        if state.experience is not None:
            steps = Transitions(interface, **vars(state.experience)) + steps
        most = max(1_024, self.most_numbers // (interface.width + interface.step_width))
        if len(steps) > most:
            # The model needs somewhere to start, so the very first step always stays.
            steps = steps[np.append(0, 1 + round.stream.generator().choice(len(steps) - 1, most - 1, replace=False))]
        return steps

    def _shortened(self, round: Round) -> Objective:
        """A regressor's errors add up along an episode, so plans look only so far, and further at each stall."""
        objective = round.runner.objective
        if round.policy.interface.timed:
            return objective
        return replace(objective, horizon=min(objective.steps - objective.warmup, self.planning_horizon * round.effort))

    def _plan(self, round: Round, model: Model, chooser: Chooser) -> tuple[Policy, float | None]:
        """Where CPI leads from the held policy in the model, and the policy advantage of its first candidate."""
        real = round.runner.budget
        share = max(round.until - real.used, real.left / 4)
        budget = Budget(self.planning_steps, None if math.isinf(real.max_seconds) else share * real.max_seconds)
        restarts = Mixture((Start(), Uniform()), (1, 1))
        patience = self.planning_patience + round.stalls // 2
        with closing(Runner(model, model.objective, budget, workers=1)) as runner:
            return plan(runner, chooser, restarts, round, self.planning_epsilon, patience)


@dataclass(frozen=True)
class Confined:
    """Any chooser, kept to the actions that a model's logs tried."""

    chooser: Chooser

    def propose(self, round: Round) -> Proposal:
        proposal = self.chooser.propose(round)
        model = round.runner.simulator
        return replace(proposal, policy=model.confine(as_policy(proposal.policy, model)))


@dataclass(frozen=True)
class _Greedy:
    """The chooser inside a finite model, whose table gives advantages with no sampling."""

    counts: Counts

    def propose(self, round: Round) -> Proposal:
        planner = Planner(self.counts, round.runner.objective, self.counts.tries > 0)
        return Proposal(*planner.offer(round.policy, MOST_GREEDY_STEPS))
