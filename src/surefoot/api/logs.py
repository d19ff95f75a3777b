"""`improve` and `compare`, where the problem is logs and no episode can be played."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from surefoot.api.options import Settings
from surefoot.api.problems import is_logs
from surefoot.api.report import leave_report
from surefoot.api.stored_options import new_manifest
from surefoot.certify.certifier import Accounts
from surefoot.certify.from_logs import Inquiry
from surefoot.errors import SurefootError
from surefoot.logs.exploring import Exploring
from surefoot.logs.provenance import fingerprint, note_origin, require_unseen
from surefoot.models.learn import own_objective, read_logs
from surefoot.models.transitions import Transitions
from surefoot.objective import DEFAULT_HORIZON, Objective
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.records import AnyRecord, Certificate
from surefoot.rollouts.runner import Seen
from surefoot.runs.logged import history_of, store
from surefoot.runs.manifest import ProblemEntry
from surefoot.runs.result import Result
from surefoot.seeding import Stream
from surefoot.simulators.protocol import Simulator
from surefoot.spaces.interface import Interface
from surefoot.spaces.naming import Naming

# The settings that logs heed, and those that only ration simulated episodes. Any other needs a simulator.
_HEEDED = {"objective", "gamma", "horizon", "warmup", "delta", "return_range", "seed", "columns", "names"}
_HARMLESS = {"max_steps", "max_seconds", "workers", "learning"}
_UNSEEN = "the interval holds only if neither policy was fitted to these logs, or picked for doing well on them."


def is_for_logs(problem: Any, settings: Settings) -> bool:
    """A model that was learned from logs stands for them, unless the settings ask for a run inside it."""
    return is_logs(problem) or (_logs_behind(problem) is not None and not _simulator_settings(settings))


def improve_from_logs(
    problem: Any,
    baseline: Any,
    settings: Settings,
    folder: Path | None,
    callback: Callable[[AnyRecord], object] | None,
    progress: bool,
) -> Result:
    began = time.perf_counter()
    inquiry, (held,) = inquiry_into(problem, settings, baseline)
    logs = inquiry.logs
    Naming(logs.interface, settings.terms.names)  # it refuses names that do not fit
    if progress:
        print(f"Improving from {len(logs):,} logged steps in {logs.first.sum():,} episodes", file=sys.stderr)
    with threadpool_limits(1):
        step = inquiry.improve(held)
    step = replace(step, audit=_annotated(step.audit, logs, held))
    history = history_of(step, time.perf_counter() - began)
    origin = fingerprint(logs)
    assert history.verdict is not None
    result = history.result(history.verdict, Accounts(Seen()), folder, settings.terms)
    note_origin(origin, result.steps[0].policy, result.steps[0].candidate)
    try:
        if folder is not None:
            entry = ProblemEntry("logs", logs.source, {}, list(origin))
            terms = (logs.interface, step.audit.objective, inquiry.return_range)
            store(folder, new_manifest(entry, *terms, baseline, settings), history, logs)
            leave_report(folder)
    except SurefootError as error:
        error.result = replace(result, out=None)
        raise
    if callback is not None:
        for record in history.records:
            callback(record)
    return result


def compare_on_logs(inquiry: Inquiry, old: Policy | None, new: Policy | None) -> Certificate:
    with threadpool_limits(1):
        certificate = inquiry.compare(old, new)
    return _annotated(replace(certificate, notes=(_UNSEEN, *certificate.notes)), inquiry.logs, old)


def inquiry_into(problem: Any, settings: Settings, *given: Any) -> tuple[Inquiry, list[Policy | None]]:
    """Also gives the policies, with None for the rule that wrote the logs."""
    for name in _simulator_settings(settings):
        raise SurefootError(f"{name} needs a simulator, and this problem is logs. Leave it out.")
    logs = _logs_behind(problem)
    if logs is None:
        logs = read_logs(problem, settings.columns, one_step=settings.objective_for(Objective()).horizon == 1)
        own = own_objective(logs)
    else:
        own = problem.objective
        given = tuple(None if policy is problem.behaviour else policy for policy in given)
    require_unseen(logs, *given)
    for policy in given:
        if isinstance(policy, Policy):
            if policy.interface.masked or policy.interface.timed:
                raise SurefootError("Logs hold neither masks nor the time left, and this policy needs one of them.")
            logs = logs.on(policy.interface)
            break
    objective = _with_horizon(settings.objective_for(own), logs)
    known = None if settings.return_range is None else objective.shown_range(*settings.return_range)
    inquiry = Inquiry(logs, objective, settings.delta, known, Stream(int(settings.seed), "logs").generator())
    problem = cast(Simulator, _Unplayable(logs.interface))
    rules = (policy.rule if isinstance(policy, Exploring) else policy for policy in given)
    policies = [None if rule is None else as_policy(rule, problem) for rule in rules]
    if any(policy is not None and policy.has_memory for policy in policies):
        raise SurefootError("A rule with memory needs a simulator. For logs, put what it remembers in the observation.")
    return inquiry, policies


@dataclass(frozen=True)
class _Unplayable:
    """As much of a simulator as it takes to read a policy."""

    interface: Interface
    name: str = "A log"

    def heuristic_policy(self) -> None:
        return None


def _logs_behind(problem: Any) -> Transitions | None:
    logs = getattr(problem, "logs", None) if hasattr(problem, "model_notes") else None
    return logs if isinstance(logs, Transitions) else None


def _simulator_settings(settings: Settings) -> list[str]:
    def is_default(name: str, default: Any) -> bool:
        value = getattr(settings, name)
        return value is default or (isinstance(value, str) and value == default)

    others = (field for field in fields(Settings) if field.name not in _HEEDED | _HARMLESS)
    return [field.name for field in others if not is_default(field.name, field.default)]


def _with_horizon(objective: Objective, logs: Transitions) -> Objective:
    """With no horizon given or shown, it is long enough for every episode that was logged to its end."""
    objective = objective.within(None)
    if not objective.open_ended:
        return objective
    firsts = np.flatnonzero(logs.first)
    lengths = np.diff(firsts, append=len(logs))
    longest = lengths[logs.ended[firsts + lengths - 1]].max(initial=DEFAULT_HORIZON)
    return replace(objective, horizon=int(longest), open_ended=False)


def _annotated(certificate: Certificate, logs: Transitions, baseline: Policy | None) -> Certificate:
    assert certificate.logs is not None
    found = replace(certificate.logs, steps=len(logs), episodes=int(logs.first.sum()), against_logger=baseline is None)
    return replace(certificate, logs=found, notes=(*certificate.notes, *logs.notes))
