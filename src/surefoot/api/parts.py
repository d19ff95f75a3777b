"""Settings as the parts of the loop."""

import zlib
from collections.abc import Iterator

import numpy as np

from surefoot.algorithms.parts import Parts
from surefoot.api.choosers import as_chooser
from surefoot.api.restarts import as_restarts, explorers_in
from surefoot.api.settings import Settings
from surefoot.api.step_rules import as_step_rule
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.ranking import Ranking
from surefoot.policies.regressors import Regressors
from surefoot.rollouts.runner import Runner


def parts_for(settings: Settings, runner: Runner, baseline: Policy) -> Parts:
    restarts = as_restarts(settings.restarts, runner.simulator)
    target = None if settings.target is None else runner.objective.shown(settings.target)
    seed = (int(settings.seed), *lineage(baseline))
    chooser, step_rule = as_chooser(settings, runner.simulator), as_step_rule(settings)
    return Parts(
        chooser, step_rule, restarts, tuple(explorers_in(restarts)), seed, settings.delta, settings.epsilon, target
    )


def lineage(baseline: Policy) -> Iterator[float]:
    """Numbers that set this run's streams apart from those on which an earlier run chose and tested its baseline."""
    yield from map(float, baseline.weights[1:])
    for component in baseline.components:
        if isinstance(component, Regressors):
            interface = component.interface
            origin = View(np.zeros((1, interface.width)), np.ones((1, interface.actions.count), bool))
            yield zlib.crc32(component.scores(origin).tobytes())
        elif isinstance(component, Ranking):
            yield zlib.crc32(component.ranks.tobytes())
        elif component.program is not None and len(component.program) > 1:
            yield zlib.crc32(component.program.tobytes())
