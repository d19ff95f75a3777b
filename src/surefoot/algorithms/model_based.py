"""The chooser that spends few real steps: explore a little, fit a model, and run the whole loop inside the model.

What comes out is only a candidate. The outer loop tests it on the real simulator, like any other.
"""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.counts import counters
from surefoot.algorithms.counts.gathering import transitions_of
from surefoot.algorithms.counts.planning import MOST_GREEDY_STEPS, Planner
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

# The real steps of a round, before any stall. Counts do not generalise, so they need more.
CONTINUOUS_STEPS = 1_024
FINITE_STEPS = 4_096
SOFTENING = 0.3
# The transitions kept are held to about this many numbers.
MOST_NUMBERS = 2**21
# Planning ends at this many stalls, a few more if the real run has stalled, or at this many steps of the model.
PLANNING_PATIENCE = 2
PLANNING_STEPS = 1_500_000
# A gain below this share of the span of the model's returns is more likely its error than a real one.
PLANNING_EPSILON = 0.01
PLANNING_HORIZON = 200


@dataclass(frozen=True)
class ModelBased:
    """`regressor` fits the model of a continuous problem. The default is the built-in network."""

    regressor: Any = None

    def propose(self, round: Round) -> Proposal:
        return self._finite(round) if countable(round.policy.interface) else self._continuous(round)

    def _finite(self, round: Round) -> Proposal:
        require_no_regressor(self.regressor)
        gathering, walker = counters.explore(round, min(FINITE_STEPS * round.effort, round.affordable_steps()))
        counts = counts_less_offset(round, gathering.counts)
        model = FiniteModel(round.policy.interface, counts, round.runner.objective)
        candidate, _ = _plan(round, model, _Greedy(counts))
        advantage = Planner(counts, round.runner.objective, counts.tries > 0).advantage_of(round.policy, candidate)
        return Proposal(candidate, advantage, "model", walker.memory(gathering.counts), gathering.discovered)

    def _continuous(self, round: Round) -> Proposal:
        steps = _explore(round)
        generator = round.stream.generator()
        fitter = Fitter(steps.interface, self.regressor, generator, round.runner.budget.spend)
        model = ContinuousModel(transitions_less_offset(round, steps), _shortened(round), fitter)
        candidate, advantage = _plan(round, model, Scout())
        newest = candidate.components[-1]
        guide = newest.network.arrays("guide.") if isinstance(newest, Neural) else {}
        return Proposal(candidate, advantage, "model", steps.arrays() | guide)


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


def _explore(round: Round) -> Transitions:
    """The steps so far, and some more where the last plan leads: a model is wrong most of all where it misled one."""
    interface = round.policy.interface
    guide = round.policy
    if "guide.weights" in round.memory:
        guide = learning.as_neural(round, Network.from_arrays(round.memory, "guide."))
    wanted = max(32, min(CONTINUOUS_STEPS * round.effort, round.affordable_steps()))
    episodes = learning.collect(round, learning.soften(guide, SOFTENING), wanted, length=round.runner.objective.steps)
    steps = transitions_of(interface, episodes)
    if "codes" in round.memory:
        steps = Transitions.recall(interface, round.memory) + steps
    most = max(1_024, MOST_NUMBERS // (2 * interface.width + interface.actions.count))
    if len(steps) > most:
        # The model needs somewhere to start, so the very first step always stays.
        steps = steps[np.append(0, 1 + round.stream.generator().choice(len(steps) - 1, most - 1, replace=False))]
    return steps


def _shortened(round: Round) -> Objective:
    """A regressor's errors add up along an episode, so plans look only so far, and further at each stall."""
    objective = round.runner.objective
    if round.policy.interface.timed:
        return objective
    return replace(objective, horizon=min(objective.steps - objective.warmup, PLANNING_HORIZON * round.effort))


def _plan(round: Round, model: Model, chooser: Chooser) -> tuple[Policy, float | None]:
    """Where CPI leads from the held policy in the model, and the policy advantage of its first candidate."""
    real = round.runner.budget
    seconds = None if math.isinf(real.max_seconds) else max(round.until - real.used, real.left / 4) * real.max_seconds
    restarts = Mixture((Start(), Uniform()), (1, 1))
    with closing(Runner(model, model.objective, Budget(PLANNING_STEPS, seconds), workers=1)) as runner:
        return plan(runner, chooser, restarts, round, PLANNING_EPSILON, PLANNING_PATIENCE + round.stalls // 2)
