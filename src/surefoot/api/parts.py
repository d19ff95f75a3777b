"""Settings as the parts of the loop."""

import numpy as np

from surefoot.algorithms.parts import Parts
from surefoot.api.choosers import as_chooser
from surefoot.api.restarts import as_restarts, explorers_in
from surefoot.api.settings import Settings
from surefoot.api.step_rules import as_step_rule
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner


def parts_for(settings: Settings, runner: Runner, baseline: Policy) -> Parts:
    restarts = as_restarts(settings.restarts, runner.simulator)
    target = None if settings.target is None else runner.objective.shown(settings.target)
    # A baseline from an earlier run has passed tests on that run's streams, so this run must not draw the same ones.
    programs = [component.program for component in baseline.components if component.program is not None]
    seed = (int(settings.seed), *(float(program.sum(dtype=np.float64)) for program in programs if len(program) > 1))
    chooser, step_rule = as_chooser(settings, runner.simulator), as_step_rule(settings)
    return Parts(
        chooser, step_rule, restarts, tuple(explorers_in(restarts)), seed, settings.delta, settings.epsilon, target
    )
