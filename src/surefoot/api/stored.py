"""`load` and `resume`. Neither runs code that the folder names: the user passes their own code again."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.api.guard import Guard
from surefoot.api.parts import parts_for
from surefoot.api.problems import as_simulator, from_entry
from surefoot.api.progress import shown
from surefoot.api.run import Run, run_checks
from surefoot.api.session import session
from surefoot.api.settings import Settings
from surefoot.errors import StoredRunError
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Missing, Policy
from surefoot.policies.rules import Heuristic, Rule
from surefoot.records import AnyRecord, Finished
from surefoot.rollouts.budget import Budget
from surefoot.runs.format import Grant, Manifest
from surefoot.runs.reading import StoredRun, read_manifest, read_run
from surefoot.runs.result import Result
from surefoot.runs.writing import Writer
from surefoot.simulators.protocol import Simulator


def load(path: str | os.PathLike[str], *, baseline: Any = None, problem: Any = None, regressor: Any = None) -> Result:
    """A stored run's result, finished or not.

    A policy that still leans on the user's own `baseline`, or on the heuristic of their `problem`, needs it again
    before it can act. A `regressor` of an unusual type must be passed again to vouch for that type.
    """
    folder = Path(path).expanduser().absolute()
    manifest = read_manifest(folder)
    if problem is None and manifest.problem.kind == "bundled":
        problem = from_entry(manifest.problem)
    simulator = None if problem is None else as_simulator(problem, Settings(use_time=manifest.interface.timed), _free)
    return _result(folder, manifest, read_run(folder, manifest, _rules(manifest, baseline, simulator), regressor))


def resume(
    path: str | os.PathLike[str],
    *,
    problem: Any = None,
    baseline: Any = None,
    max_steps: float | None = None,
    max_seconds: float | None = None,
    target: float | None = None,
    workers: Any = None,
    callback: Callable[[AnyRecord], object] | None = None,
    progress: bool = False,
    **own: Any,
) -> Result:
    """Carry on a stored run, with the same δ accounts and on fresh random streams.

    With no budget given it spends what is left of its own, and a run that had finished comes back as it was.
    `max_steps` and `max_seconds` grant that much more. Whatever of the user's the run was started with is passed again
    under its own name: `problem`, `baseline`, `regressor`, `chooser`, `step`, `restarts`, `get_state`, `set_state`.
    """
    folder = Path(path).expanduser().absolute()
    manifest = read_manifest(folder)
    settings = _settings(manifest, own, max_steps=max_steps, max_seconds=max_seconds, target=target, workers=workers)
    budget = Budget(max_steps, max_seconds)
    with ExitStack() as stack:
        writer = stack.enter_context(closing(Writer(folder)))
        writer.lock()
        runner = stack.enter_context(session(_problem(manifest, problem), settings, budget))
        stored = read_run(folder, manifest, _rules(manifest, baseline, runner.simulator), settings.regressor)
        history, checkpoint = stored.history, stored.checkpoint
        last, granted = history.records[-1] if history.records else None, (max_steps, max_seconds) != (None, None)
        for component in history.baseline.components:
            if isinstance(component, Missing):
                raise StoredRunError(
                    f"The run's baseline is {component.name}. Pass it again: resume(path, baseline=...)."
                )
        if isinstance(last, Finished) and not granted and target is None:
            return _result(folder, manifest, stored)

        spent = (last.simulator_steps, last.seconds) if last else (0, 0.0)
        grant = Grant(max_steps, max_seconds, *spent) if granted else checkpoint.grant
        budget.carry_on(
            grant.max_steps, grant.max_seconds, spent[0] - grant.steps_before, spent[1] - grant.seconds_before
        )
        runner.seen, runner.return_range = checkpoint.seen, manifest.return_range
        settings = replace(settings, target=checkpoint.target if target is None else target)
        ledger = history.state.ledger
        state = history.state.counting(attempt=ledger.attempt + 1, tested_at=budget.steps)
        # A run that was cut down during its audit has made its last step, and only the audit remains.
        if granted or target is not None:
            state = state.counting(stop_reason=None, stalls=min(ledger.stalls, 2), doubts=0)
        elif ledger.stop_reason in ("interrupted", "error"):
            state = state.counting(stop_reason=None)

        guard, history = Guard(runner), replace(history, state=state)
        checked = run_checks(guard, history) and _is_same_problem(manifest, guard)
        writer.committed, writer.files = stored.committed, stored.files
        listeners = stack.enter_context(shown(runner, progress)) + ([callback] if callback else [])
        parts = parts_for(settings, runner, history.baseline)
        return Run(history, settings, parts, runner, guard, grant, listeners, writer).go(checked)


def _free(steps: int) -> None:
    """Loading plays no episodes, so there is nothing to count."""


def _result(folder: Path, manifest: Manifest, stored: StoredRun) -> Result:
    known = manifest.return_range
    cap = stored.checkpoint.seen.span if known is None else known[1] - known[0]
    unaudited = stored.history.unaudited(manifest.objective, manifest.delta, cap, known is not None)
    return stored.history.result(unaudited, folder)


def _rules(manifest: Manifest, baseline: Any, simulator: Simulator | None) -> list[Rule | Heuristic]:
    """The code at hand that a stored rule might be."""
    if simulator is not None and simulator.interface != manifest.interface:
        raise StoredRunError(
            f"{simulator.name} has other observations or actions than the run's {manifest.problem.name}."
        )
    if not isinstance(baseline, Policy | str | np.ndarray | list | tuple | None):
        return [Rule.of(manifest.interface, baseline)]
    if not isinstance(baseline, Policy):
        if simulator is None:
            return []
        baseline = as_policy(None, simulator)
    return [part for part in baseline.components if isinstance(part, Rule | Heuristic)]


def _problem(manifest: Manifest, given: Any) -> Any:
    problem = from_entry(manifest.problem) if given is None else given
    if problem is None:
        raise StoredRunError(
            f"The run's problem, {manifest.problem.name}, is your own. Pass it again: resume(path, problem=...)."
        )
    return problem


def _is_same_problem(manifest: Manifest, guard: Guard) -> bool:
    """False if the budget does not last to find out. Raises if it is another problem."""
    before, same = manifest.problem.probes, False
    with guard.runner.budget.at_most(1):
        now = guard.fingerprint() if before else []
        if not (same := len(now) == len(before) and bool(np.allclose(now, before, rtol=1e-5, atol=1e-8))):
            raise StoredRunError(
                f"The problem does not behave as the run's {manifest.problem.name} did: the same seeds and actions "
                "give other episodes. Pass the same one, or start a new run with this run's policy as its baseline."
            )
    return same


def _settings(manifest: Manifest, own: dict[str, Any], **given: Any) -> Settings:
    stored = dict(manifest.settings)
    for name, value in manifest.settings.items():
        if isinstance(value, dict) and "own" in value:
            if own.get(name) is None:
                raise StoredRunError(
                    f"The run used your own {name}, a {value['own']}. Pass it again: resume(path, {name}=...)."
                )
            stored[name] = own.pop(name)
        elif isinstance(value, dict):
            stored[name] = value.get("mixture")
    env_kwargs = own.pop("env_kwargs", None)
    if changed := [name for name, value in own.items() if value is not None and value != stored.get(name)]:
        raise StoredRunError(
            f"A resumed run keeps its settings, so {changed[0]} cannot be given. Start a new run for that."
        )
    known = {name: value for name, value in stored.items() if name in Settings.__dataclass_fields__}
    return Settings(**known | given, objective=manifest.objective, delta=manifest.delta, env_kwargs=env_kwargs)
