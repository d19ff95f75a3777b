"""`distill`: one deterministic policy in place of a run's mixture, with a certificate of its own."""

from dataclasses import replace
from typing import Any

from surefoot.algorithms.distillation import candidates, pick
from surefoot.api.options import Settings
from surefoot.api.reopening import Past, missing
from surefoot.api.types import PathLike, PolicyLike, Problem, Regressor, Workers
from surefoot.certify.audit import FEWEST_PAIRS
from surefoot.certify.auditor import Auditor
from surefoot.certify.certifier import Certifier
from surefoot.certify.evidence import lineage
from surefoot.checks.guard import Guard
from surefoot.cpi.parts import Round
from surefoot.errors import OutOfBudget, SurefootError
from surefoot.reports.progress import shown
from surefoot.restarts.distributions import Start
from surefoot.rollouts.budget import MOST_STRETCH
from surefoot.rollouts.runner import Runner
from surefoot.runs.distilled import Distilled
from surefoot.runs.result import Result
from surefoot.seeding import Stream

# The default budget, as a share of a run's.
BUDGET_SHARE = 0.25
OWN_DELTA = (
    "this certificate has a delta of its own, apart from the run's, and it covers this one attempt. If you make "
    "several and keep one that passes, divide delta among them."
)
_NO_BUDGET = Distilled(None, None, "the budget ran out before the test began. Raise max_steps or max_seconds")


def distill(
    run: Result | PathLike,
    *,
    problem: Problem | None = None,
    baseline: PolicyLike | None = None,
    regressor: Regressor | None = None,
    env_kwargs: dict[str, Any] | None = None,
    delta: float | None = None,
    return_range: tuple[float, float] | None = None,
    max_steps: float | None = None,
    max_seconds: float | None = None,
    seed: int = 0,
    workers: Workers | None = None,
    progress: bool = False,
) -> Distilled:
    """One greedy network or table that beats the run's baseline, or word that none could be certified.

    Candidates are made from the run's policy, a pilot picks one, and fresh pairs test that one once. The run and its
    folder stay as they are.

    Args:
        run: a `Result`, or the folder of a stored run.
        problem, baseline, regressor, env_kwargs: the run's own again, where it does not hold them. A run that was not
            stored always needs its `problem`.
        delta: the chance that this call's certificate is false. Default: as much as the run's, and in addition to it.
        return_range: default: the run's.
        max_steps, max_seconds: the budget. Default: a quarter of a run's default.
        seed: without `max_seconds`, one seed gives one answer, at any number of `workers`.
    """
    past = Past.of(run, problem, baseline, regressor)
    delta = past.result.certificate.delta if delta is None else delta
    settings = Settings.among(locals())
    if not past.result.improved and (past.result.unconfirmed is None or past.result.certificate.verdict == "reverted"):
        return Distilled(None, None, "the run did not improve on its baseline, so there is nothing to distil")
    with past.reopened(settings) as (result, runner):
        if (absent := missing(result.baseline)) is not None:
            raise SurefootError(f"The run's baseline is {absent.name}. Pass it again: baseline=..., or --baseline.")
        _take_up_range(past, runner, settings)
        if max_steps is None and max_seconds is None:
            runner.budget.max_steps = BUDGET_SHARE * runner.pace(result.policy, result.baseline).default_steps
            runner.budget.elastic = True
        # Outcomes that the run met count here too, even if they are not met again.
        certifier = Certifier(runner, settings.delta, result.accounts)
        if not result.improved and result.unconfirmed is not None:
            result = replace(result, policy=result.unconfirmed)
        guard = Guard(runner)
        try:
            with shown(runner, progress):
                guard.examine_rules(result.baseline)
                guard.examine_rules(result.policy)
                guard.examine_simulator()
                return _distilled(result, guard, certifier, int(seed)) if past.is_same_problem(guard) else _NO_BUDGET
        except OutOfBudget:
            return _NO_BUDGET


def _distilled(result: Result, guard: Guard, certifier: Certifier, seed: int) -> Distilled:
    runner = guard.runner
    # The policies are in the address, so that a run which began from a distilled policy never meets its episodes.
    stream = Stream(seed, "distill", *lineage(result.baseline), "from", *lineage(result.policy))
    round = Round(runner, result.policy, Start(), stream.child("search"))
    if not (field := candidates(round)):
        return _NO_BUDGET
    picked = pick(round, field, result.baseline)
    policy = picked.policy
    if runner.budget.elastic:  # so that it stretches to as many pairs of long episodes as a run's does
        needed = 2 * FEWEST_PAIRS * runner.mean_length / (MOST_STRETCH - 2)
        runner.budget.max_steps = max(runner.budget.max_steps, min(needed, runner.budget.max_steps / BUDGET_SHARE))
    auditor = Auditor(certifier, policy, result.baseline, stream.child("audit"), risk=certifier.delta)
    auditor.play(until_settled=True)
    if (certificate := auditor.certificate()) is None:
        return _NO_BUDGET
    guard.verify()
    certificate = guard.qualify(replace(certificate, notes=(*certificate.notes, OWN_DELTA)))
    if certificate.verdict == "confirmed":
        return Distilled(policy, certificate, picked.method)
    return Distilled(None, certificate, picked.method, uncertified=policy)


def _take_up_range(past: Past, runner: Runner, settings: Settings) -> None:
    if settings.return_range is None and past.manifest is not None:
        runner.return_range = past.manifest.return_range
    if runner.return_range is None and past.result.certificate.range_known:
        raise SurefootError("The run had a return_range, but was not stored and does not hold it. Pass it again.")
