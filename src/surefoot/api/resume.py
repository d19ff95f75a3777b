"""`load` and `resume`. Neither runs code that the folder names: the user passes their own code again."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.api.options import Settings
from surefoot.api.parts import loop_for, run_for
from surefoot.api.problems import as_simulator, from_entry
from surefoot.api.report import leave_report, withdraw_report
from surefoot.api.session import session
from surefoot.api.stored_options import settings_from
from surefoot.api.types import PathLike, PolicyLike, Problem, Regressor, Workers
from surefoot.certify.certifier import Certifier
from surefoot.checks.guard import Guard
from surefoot.cpi.schedule import Schedule
from surefoot.errors import StoredRunError
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Missing, Policy
from surefoot.policies.rules import Heuristic, Rule
from surefoot.records import AnyRecord, Finished
from surefoot.reports.progress import shown
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.rollouts.watchdog import watchdog
from surefoot.runs.driver import Run, is_interruption
from surefoot.runs.manifest import Grant, Manifest
from surefoot.runs.reading import StoredRun, read_manifest, read_run
from surefoot.runs.recorder import Recorder
from surefoot.runs.result import Result
from surefoot.runs.writing import Writer
from surefoot.simulators.protocol import Simulator


def load(
    path: PathLike,
    *,
    baseline: PolicyLike | None = None,
    problem: Problem | None = None,
    regressor: Regressor | None = None,
) -> Result:
    """A stored run's result, finished or not.

    A policy that still leans on the user's own `baseline`, or on the heuristic of their `problem`, needs it again
    before it can act. A `regressor` of an unusual type must be passed again to vouch for that type.
    """
    folder = Path(path).expanduser().absolute()
    manifest = read_manifest(folder)
    if manifest.problem.kind == "logs":
        problem = None
    elif problem is None and manifest.problem.kind == "bundled":
        problem = from_entry(manifest.problem)
    simulator = None if problem is None else as_simulator(problem, Settings(use_time=manifest.interface.timed), _free)
    return read_with(folder, manifest, baseline, simulator, regressor).result(folder, manifest)


def resume(
    path: PathLike,
    *,
    problem: Problem | None = None,
    baseline: PolicyLike | None = None,
    max_steps: float | None = None,
    max_seconds: float | None = None,
    target: float | None = None,
    workers: Workers | None = None,
    callback: Callable[[AnyRecord], object] | None = None,
    progress: bool = False,
    **own: Any,
) -> Result:
    """Carry on a stored run, with the same δ accounts and on fresh random streams.

    With no budget given it spends what is left of its own, and a run that had finished comes back as it was.
    `max_steps` and `max_seconds` grant that much more. Whatever of the user's the run was started with is passed again
    under its own name: `problem`, `baseline`, `regressor`, `chooser`, `step`, `restarts`, `get_state`, `set_state`,
    `logs`, `columns`, `scenarios`.
    """
    folder = Path(path).expanduser().absolute()
    manifest = read_manifest(folder)
    if manifest.problem.kind == "logs":
        raise StoredRunError(
            f"{folder} was made from logs alone, and has used them up. When there are more, start a new run on them."
        )
    settings = settings_from(
        manifest, own, max_steps=max_steps, max_seconds=max_seconds, target=target, workers=workers
    )
    with ExitStack() as stack:
        writer = stack.enter_context(closing(Writer(folder)))
        writer.lock()
        runner = stack.enter_context(session(_problem(manifest, problem), settings, Budget(max_steps, max_seconds)))
        stored = read_with(folder, manifest, baseline, runner.simulator, settings.any_regressor)
        _require_baseline(stored.history.baseline)
        records = stored.history.records
        finished = (
            records and isinstance(records[-1], Finished) and stored.checkpoint.ledger.stop_reason != "interrupted"
        )
        if finished and (max_steps, max_seconds, target) == (None, None, None):
            leave_report(folder)
            return stored.result(folder, manifest)
        _require_unspent(stored)
        try:
            runner.return_range = manifest.return_range
            run = _carried_on(stored, settings, runner, writer)
            if max_seconds is None:  # the clock is the stored run's, which the session did not know
                stack.enter_context(watchdog(runner.budget))
            checked = run.check() and is_same_problem(manifest, run.guard)
            run.recorder.progress = stack.enter_context(shown(runner, progress))
            run.recorder.callback = callback
            stack.callback(leave_report, folder)
            withdraw_report(folder)
            return run.go(checked)
        except BaseException as error:
            if is_interruption(error):
                stored = read_with(folder, manifest, baseline, runner.simulator, settings.any_regressor)
                return stored.result(folder, manifest)
            raise


def _carried_on(stored: StoredRun, settings: Settings, runner: Runner, writer: Writer) -> Run:
    """The run where it left off, under the budget and target that `settings` grant, or else under its own."""
    history = stored.history
    checkpoint = stored.checkpoint
    budget = runner.budget
    steps, seconds = (history.records[-1].simulator_steps, history.records[-1].seconds) if history.records else (0, 0.0)
    granted = (settings.max_steps, settings.max_seconds) != (None, None)
    grant = Grant(settings.max_steps, settings.max_seconds, steps, seconds) if granted else checkpoint.grant
    budget.carry_on(grant.max_steps, grant.max_seconds, steps - grant.steps_before, seconds - grant.seconds_before)
    budget.elastic = grant.elastic

    ledger = history.state.ledger
    state = history.state.counting(attempt=ledger.attempt + 1, tested_at=budget.steps)
    # A run that was killed during its audit keeps its stop reason: it has made its last step.
    if granted or settings.target is not None:
        state = state.counting(stop_reason=None, stalls=min(ledger.stalls, Schedule().resumed_stalls), doubts=0)
    elif ledger.stop_reason in ("interrupted", "error"):
        state = state.counting(stop_reason=None)

    settings = replace(settings, target=checkpoint.target if settings.target is None else settings.target)
    writer.committed = stored.committed
    writer.files = stored.files
    loop = loop_for(settings, Certifier(runner, settings.delta, checkpoint.accounts), history.baseline)
    recorder = Recorder(replace(history, state=state), loop, grant, writer=writer)
    return run_for(settings, recorder)


def _free(steps: int) -> None:
    """Loading plays no episodes, so there is nothing to count."""


def read_with(
    folder: Path, manifest: Manifest, baseline: Any, simulator: Simulator | None, regressor: Any
) -> StoredRun:
    """The stored run, with the user's code back in it."""
    if simulator is not None and simulator.interface != manifest.interface:
        raise StoredRunError(
            f"{simulator.name} has other observations or actions than the run's {manifest.problem.name}."
        )
    given = _rules_in(baseline, manifest)
    heuristic = [] if simulator is None else _rules_in(as_policy(None, simulator), manifest)
    stored = read_run(folder, manifest, given + heuristic, regressor)
    if any(rule not in stored.files for rule in given if isinstance(rule, Rule)):
        raise StoredRunError(
            f"The baseline that was passed does not act as the run's own, {stored.history.baseline}, did. "
            "Pass the same one."
        )
    return stored


def _rules_in(given: Any, manifest: Manifest) -> list[Rule | Heuristic]:
    """The code in a baseline. Whatever else it holds is stored with the run."""
    if isinstance(given, Policy):
        return [part for part in given.components if isinstance(part, Rule | Heuristic)]
    return [] if isinstance(given, str | np.ndarray | list | tuple | None) else [Rule.of(manifest.interface, given)]


def _require_baseline(baseline: Policy) -> None:
    for component in baseline.components:
        if isinstance(component, Missing):
            raise StoredRunError(f"The run's baseline is {component.name}. Pass it again: resume(path, baseline=...).")


def _require_unspent(stored: StoredRun) -> None:
    verdict = stored.history.verdict
    if verdict is not None and verdict.certificate.scenarios is not None:
        raise StoredRunError(
            "This run's audit has spent its held-out scenarios, so no later policy could be tested on them. When there "
            "are newer ones, start a new run on the whole history, with held_out= the number of the new ones."
        )


def _problem(manifest: Manifest, given: Any) -> Any:
    problem = from_entry(manifest.problem) if given is None else given
    if problem is None:
        raise StoredRunError(
            f"The run's problem, {manifest.problem.name}, is your own. Pass it again: resume(path, problem=...)."
        )
    return problem


def is_same_problem(manifest: Manifest, guard: Guard) -> bool:
    """False if the budget does not last to find out. Raises if it is another problem."""
    if (guard.runner.simulator.capabilities.model is None) != (manifest.model_notes is None):
        raise StoredRunError(
            "A run cannot move between a learned model and a real simulator. Start a new run with this run's policy "
            "as its baseline."
        )
    before = manifest.problem.probes
    same = False
    with guard.runner.budget.at_most(1):
        now = guard.fingerprint() if before else []
        if not (same := len(now) == len(before) and bool(np.allclose(now, before, rtol=1e-5, atol=1e-8))):
            raise StoredRunError(
                f"The problem does not behave as the run's {manifest.problem.name} did: the same seeds and actions "
                "give other episodes. Pass the same one, or start a new run with this run's policy as its baseline."
            )
    return same
