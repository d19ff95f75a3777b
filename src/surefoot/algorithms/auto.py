"""The default chooser for a simulator that can branch, when its observations are too many to count."""

from dataclasses import replace

import numpy as np

from surefoot.algorithms.branching import Branching
from surefoot.algorithms.relay import Relay
from surefoot.algorithms.scout import Scout
from surefoot.cpi.parts import Chooser, Proposal, Round
from surefoot.estimation.advantages import draw_visits
from surefoot.policies.policy import Policy


class BranchOrScout:
    """Branching leads where steps are noisy, since shared noise cancels there. Elsewhere the scout learns more from
    each step. Either way the other gets a turn before the run halts."""

    def __init__(self) -> None:
        self._chooser: Chooser | None = None

    def propose(self, round: Round) -> Proposal:
        if self._chooser is None:
            self._chooser = Relay((Branching(), Scout()), first=0 if _steps_are_noisy(round) else 1)
        proposal = self._chooser.propose(round)
        return replace(proposal, policy=round.policy) if _is_wild(round, proposal.policy) else proposal


def _is_wild(round: Round, candidate: Policy) -> bool:
    """Whether many of its episodes fall far below all of the held policy's, as when stock or a queue runs away.

    Such a candidate is withheld. Once offered, its returns would widen the cap of every later test in the run. The
    returns of any other candidate count towards the cap as usual.
    """
    runner = round.runner
    objective = round.runner.objective
    count = int(min(64, runner.affordable_steps(0.02) / (2 * runner.mean_length)))
    if count < 16 or runner.return_range is not None:
        return False
    held = runner.returns(round.policy, round.stream.keys(count)).values
    theirs = runner.scores(runner.play(candidate, round.stream.keys(count), warmup=objective.warmup))
    if runner.seen.span and np.mean(theirs < held.min() - 3 * runner.seen.span) > 0.1:
        return True
    runner.note(theirs)
    return False


def _steps_are_noisy(round: Round) -> bool:
    """Whether one action from one state can have two outcomes."""
    runner = round.runner
    count = int(np.clip(round.affordable_steps() / 50, 2, 64))
    limit = min(runner.objective.steps, count)
    episodes = runner.play(round.policy, round.stream.keys(2), limits=limit, keep_states=True)
    visits = draw_visits(runner, episodes, count, round.stream.generator())
    first, second = (
        runner.play(
            round.policy,
            round.stream.keys(count),
            starts=visits.states,
            limits=1,
            first_actions=visits.actions,
            record=True,
        )
        for _ in range(2)
    )
    going = ~(first.ended | second.ended)
    same_states = np.array_equal(first.recorded.final_codes[going], second.recorded.final_codes[going])
    return not (
        same_states and np.array_equal(first.totals, second.totals) and np.array_equal(first.ended, second.ended)
    )
