"""Runs of the library on a table, scored exactly."""

from typing import Any

from surefoot.api.improve import improve
from surefoot.experiments.drawing import Curve
from surefoot.tabular import exact
from surefoot.tabular.mdp import MDP


def learning_curve(mdp: MDP, **settings: Any) -> Curve:
    """The true value from D of the first policy and of each accepted step, against the simulator steps spent."""
    result = improve(mdp, workers=1, **settings)
    policies = [result.baseline, *(step.policy for step in result.steps)]
    spent = [0.0, *(float(step.simulator_steps) for step in result.steps)]
    return Curve(spent, [exact.performance(mdp, policy) for policy in policies])
