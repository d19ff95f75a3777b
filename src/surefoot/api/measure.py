"""`compare` and `evaluate`: what given policies are worth, with no learning."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from surefoot.api.logs import compare_on_logs, inquiry_into, is_for_logs
from surefoot.api.options import Settings, require_count
from surefoot.api.problems import is_logs
from surefoot.api.rendering import show_episodes
from surefoot.api.session import default_budget, session
from surefoot.api.types import PolicyLike, Problem, Workers
from surefoot.certify.audit import USUAL_PAIRS
from surefoot.certify.certifier import Certifier
from surefoot.certify.evaluation import evaluation_of, sample_of
from surefoot.certify.scenario_audit import auditor_for
from surefoot.checks.guard import Guard
from surefoot.checks.horizon import fit_horizon
from surefoot.checks.scenarios import require_scenarios_read
from surefoot.errors import OutOfBudget, SurefootError
from surefoot.estimation.side_measures import SideMeasures
from surefoot.objective import Objective
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.records import Certificate, Evaluation
from surefoot.reports.progress import shown
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream


def compare(
    problem: Problem,
    baseline: PolicyLike | None,
    candidate: PolicyLike,
    *,
    delta: float = 0.05,
    return_range: tuple[float, float] | None = None,
    seed: int = 0,
    episodes: int = USUAL_PAIRS,
    objective: Objective | str | None = None,
    gamma: float | None = None,
    horizon: int | None = None,
    warmup: int | None = None,
    max_steps: float | None = None,
    max_seconds: float | None = None,
    workers: Workers | None = None,
    env_kwargs: dict[str, Any] | None = None,
    progress: bool = False,
    measures: str | Sequence[str] | None = None,
    constraints: str | Sequence[str] | None = None,
    scenarios: Iterable[Any] | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> Certificate:
    """The gain of `candidate` over `baseline`, from `episodes` fresh pairs or as many as the budget buys.

    The other arguments are as for `improve`. To choose among several candidates, divide `delta` among them.

    Logs with a propensity column are the evidence themselves, and a `baseline` of None is the rule that wrote them.
    Other logs give a learned model, and no certificate.
    """
    arguments = dict(locals())
    if is_for_logs(problem, settings := Settings.among(arguments, learning=False)):
        inquiry, policies = inquiry_into(problem, settings, baseline, candidate)
        if inquiry.can_certify:
            return compare_on_logs(inquiry, *policies)
        if is_logs(problem):
            arguments |= {"problem": inquiry.logs, "columns": None}
    arguments["scenarios"] = settings.scenarios  # they may have come from an iterator
    with _prepared(arguments, baseline, candidate) as (guard, certifier, sides, (old, new)):
        auditor = auditor_for(certifier, new, old, Stream(int(seed), "compare"), risk=delta)
        with sides.leaving_room():
            auditor.play(episodes, until_settled=False)
        found = sides.measure(old, new, Stream(int(seed), "compare", "measures"), episodes)
        if (certificate := auditor.reviewed()) is None:
            raise OutOfBudget
        return replace(guard.qualify(certificate), measures=found)


def evaluate(
    problem: Problem,
    policy: PolicyLike | None = None,
    *,
    delta: float = 0.05,
    return_range: tuple[float, float] | None = None,
    seed: int = 0,
    episodes: int = 1_000,
    objective: Objective | str | None = None,
    gamma: float | None = None,
    horizon: int | None = None,
    warmup: int | None = None,
    max_steps: float | None = None,
    max_seconds: float | None = None,
    workers: Workers | None = None,
    env_kwargs: dict[str, Any] | None = None,
    progress: bool = False,
    measures: str | Sequence[str] | None = None,
    scenarios: Iterable[Any] | None = None,
    render: bool = False,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> Evaluation:
    """The mean return of `policy`, by default the problem's baseline, with its interval. Costs come as costs.

    `render` first shows three episodes of a Gymnasium env on the screen. The other arguments are as for `improve`.
    """
    with _prepared(locals(), policy) as (guard, certifier, sides, (held,)):
        budget = guard.runner.budget
        stream = Stream(int(seed), "evaluate")
        sample = None
        with sides.leaving_room(), budget.stretched():
            sample = sample_of(guard.runner, held, stream, episodes)
        if sample is None:
            raise OutOfBudget
        found = sides.measure(None, held, Stream(int(seed), "evaluate", "measures"), episodes)
        with budget.stretched():
            evaluation = evaluation_of(certifier, held, sample, stream)
        return replace(evaluation, notes=evaluation.notes + guard.notes, measures=found)


@contextmanager
def _prepared(arguments: dict[str, Any], *given: Any) -> Iterator[tuple[Guard, Certifier, SideMeasures, list[Policy]]]:
    """The policies and a guarded runner. The guard has the last word, after the work inside."""
    require_count("episodes", arguments["episodes"])
    use_time = any(isinstance(policy, Policy) and policy.interface.timed for policy in given)
    settings = Settings.among(arguments, use_time=use_time, learning=False)
    with session(arguments["problem"], settings, Budget(settings.max_steps, settings.max_seconds)) as runner:
        policies = [as_policy(policy, runner.simulator) for policy in given]
        guard = Guard(runner, learning=False)
        default_budget(runner, settings, *policies)
        certifier = Certifier(runner, settings.delta)
        sides = SideMeasures(runner, settings.measures)
        try:
            with shown(runner, arguments["progress"]):
                for policy in policies:
                    guard.examine_rules(policy)
                guard.examine_simulator()
                fit_horizon(runner, policies)
                sides.check(*policies)
                require_scenarios_read(runner, policies[0])
                if arguments.get("render"):
                    show_episodes(arguments["problem"], settings, runner, policies[0], arguments["episodes"])
                yield guard, certifier, sides, policies
        except OutOfBudget:
            raise SurefootError(
                "The budget ran out before one whole episode. Raise max_steps or max_seconds."
            ) from None
        guard.verify()
