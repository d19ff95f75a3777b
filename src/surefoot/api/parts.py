"""Settings as the loop and the run that they ask for."""

from surefoot.algorithms.head_start import HeadStart
from surefoot.algorithms.tuning import Ranges, Tuning
from surefoot.api.choosers import as_chooser
from surefoot.api.options import Settings
from surefoot.api.restarts import as_restarts, explorers_in, logs_for
from surefoot.api.step_rules import as_step_rule
from surefoot.api.tuning import todays_values
from surefoot.certify.certifier import Certifier
from surefoot.certify.evidence import lineage
from surefoot.cpi.loop import Loop
from surefoot.cpi.parts import Chooser
from surefoot.errors import SurefootError
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.runs.driver import Run
from surefoot.runs.recorder import Recorder
from surefoot.spaces.naming import Naming


def loop_for(settings: Settings, certifier: Certifier, baseline: Policy) -> Loop:
    runner = certifier.runner
    restarts = as_restarts(settings.restarts, runner.simulator, settings.columns)
    target = None if settings.target is None else runner.objective.shown(settings.target)
    # The baseline is in the address, so a run that starts from an earlier result never meets that run's episodes.
    seed = (int(settings.seed), *lineage(baseline))
    chooser = _chooser(settings, runner)
    step_rule = as_step_rule(settings)
    return Loop(
        runner, chooser, step_rule, restarts, certifier, seed, tuple(explorers_in(restarts)), settings.epsilon, target
    )


def run_for(settings: Settings, recorder: Recorder) -> Run:
    Naming(recorder.loop.runner.simulator.interface, settings.terms.names)  # it refuses names that do not fit
    today = None if settings.tune is None else todays_values(recorder.history.baseline, settings.tune)
    return Run(recorder, settings.measures, settings.headroom, settings.terms, today)


def _chooser(settings: Settings, runner: Runner) -> Chooser:
    if isinstance(settings.chooser, str) and settings.chooser == "tune":
        if settings.tune is None:
            raise SurefootError("chooser='tune' needs the ranges to search, as in tune={'low': (0, 40)}.")
        return Tuning(Ranges(settings.tune))
    chooser = as_chooser(settings, runner.simulator)
    if settings.logs is not None:
        logs = logs_for(settings.logs, settings.columns, runner.simulator)
        chooser = HeadStart(chooser, logs, runner.objective, int(settings.seed))
    return chooser if settings.tune is None else Tuning(Ranges(settings.tune), then=chooser)
