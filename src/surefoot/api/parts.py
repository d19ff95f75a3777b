"""Settings as the loop that they ask for."""

from surefoot.algorithms.head_start import HeadStart
from surefoot.api.choosers import as_chooser
from surefoot.api.options import Settings
from surefoot.api.restarts import as_restarts, explorers_in, logs_for
from surefoot.api.step_rules import as_step_rule
from surefoot.certify.certifier import Certifier
from surefoot.certify.evidence import lineage
from surefoot.cpi.loop import Loop
from surefoot.policies.policy import Policy


def loop_for(settings: Settings, certifier: Certifier, baseline: Policy) -> Loop:
    runner = certifier.runner
    restarts = as_restarts(settings.restarts, runner.simulator, settings.columns)
    target = None if settings.target is None else runner.objective.shown(settings.target)
    # The baseline is in the address, so a run that starts from an earlier result never meets that run's episodes.
    seed = (int(settings.seed), *lineage(baseline))
    chooser = as_chooser(settings, runner.simulator)
    if settings.logs is not None:
        logs = logs_for(settings.logs, settings.columns, runner.simulator)
        chooser = HeadStart(chooser, logs, runner.objective, int(settings.seed))
    step_rule = as_step_rule(settings)
    return Loop(
        runner, chooser, step_rule, restarts, certifier, seed, tuple(explorers_in(restarts)), settings.epsilon, target
    )
