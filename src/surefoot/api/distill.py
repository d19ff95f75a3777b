"""`distill`: one deterministic policy in place of a run's mixture, with a certificate of its own."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

from surefoot.algorithms.deferring import rule_of
from surefoot.algorithms.distillation import candidates, pick
from surefoot.algorithms.trees.choosing import pick_tree
from surefoot.api.options import Settings, require
from surefoot.api.reopening import Past, missing
from surefoot.api.report import leave_tree
from surefoot.api.types import PathLike, PolicyLike, Problem, Regressor, Workers
from surefoot.certify.audit import PLANNED_PAIRS
from surefoot.certify.auditor import Auditor
from surefoot.certify.certifier import Certifier
from surefoot.certify.evidence import lineage
from surefoot.checks.guard import Guard
from surefoot.cpi.parts import Round
from surefoot.display import counted
from surefoot.errors import OutOfBudget, SurefootError
from surefoot.estimation.side_measures import SideMeasures
from surefoot.limits import require_at_most
from surefoot.names import Names
from surefoot.policies.policy import Policy
from surefoot.policies.tree import tree_of
from surefoot.policies.tree_nodes import MOST_DIMENSIONS, MOST_LEAVES
from surefoot.reports.progress import shown
from surefoot.restarts.distributions import Start
from surefoot.rollouts.budget import MOST_STRETCH
from surefoot.rollouts.runner import Runner
from surefoot.runs.distilled import Deferral, Distilled
from surefoot.runs.result import Result
from surefoot.runs.whole_numbers import find_grid
from surefoot.seeding import Stream
from surefoot.spaces.naming import Naming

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
    leaves: int | None = None,
    standalone: bool = False,
    names: Names | Mapping[str, Any] | None = None,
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
    """One small tree, greedy network or table that beats the run's baseline, or word that none could be certified.

    Candidates are made from the run's policy, a pilot picks one, and fresh pairs test that one once. The run stays as
    it is. A certified tree is added to a stored run's report.

    Args:
        run: a `Result`, or the folder of a stored run.
        leaves: make a decision tree of at most this many leaves. Where that is clearly better, some of them leave the
            choice to your rule.
        standalone: never leave a choice to your rule.
        names: what people call the observations, the actions and the return. Default: the run's.
        problem, baseline, regressor, env_kwargs: the run's own again, where it does not hold them. A run that was not
            stored always needs its `problem`.
        delta: the chance that this call's certificate is false. Default: as much as the run's, and in addition to it.
        return_range: default: the run's.
        max_steps, max_seconds: the budget. Default: a quarter of a run's default, or all of it under constraints.
        seed: without `max_seconds`, one seed gives one answer, at any number of `workers`.
    """
    require_leaves(leaves)
    past = Past.of(run, problem, baseline, regressor)
    if leaves is not None:
        advice = "Nobody could read such a tree. Leave out leaves, to distil a network."
        require_at_most(past.result.policy.interface.actions.size, MOST_DIMENSIONS, "dimensions in an action", advice)
    names = Naming(past.result.policy.interface, past.result.names.updated(names)).names
    delta = past.result.certificate.delta if delta is None else delta
    settings = Settings.among(locals())
    if not past.result.improved and (past.result.unconfirmed is None or past.result.certificate.verdict == "reverted"):
        return Distilled(None, None, "the run did not improve on its baseline, so there is nothing to distil")
    distilled = _attempt(past, settings, None if leaves is None else int(leaves), standalone, progress)
    if distilled.tree is not None:
        leave_tree(past.result, distilled)
    return distilled


def require_leaves(leaves: Any) -> None:
    def is_size(value: Any) -> bool:
        return isinstance(value, Integral) and 1 <= int(value) <= MOST_LEAVES

    if leaves is not None:
        require("leaves", leaves, f"a whole number from 1 to {MOST_LEAVES}", is_size)


def _attempt(past: Past, settings: Settings, leaves: int | None, standalone: bool, progress: bool) -> Distilled:
    with past.reopened(settings) as (result, runner):
        if (absent := missing(result.baseline)) is not None:
            raise SurefootError(f"The run's baseline is {absent.name}. Pass it again: baseline=..., or --baseline.")
        _take_up_range(past, runner, settings)
        if settings.max_steps is None and settings.max_seconds is None:
            # A smaller budget than the run's could prove a policy only well inside the limits, at a cost in gain.
            share = 1.0 if runner.constraints else BUDGET_SHARE
            runner.budget.max_steps = share * runner.pace(result.policy, result.baseline).default_steps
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
                if not past.is_same_problem(guard):
                    return _NO_BUDGET
                return _distilled(result, guard, certifier, settings, leaves, standalone)
        except OutOfBudget:
            return _NO_BUDGET


def _distilled(
    result: Result, guard: Guard, certifier: Certifier, settings: Settings, leaves: int | None, standalone: bool
) -> Distilled:
    runner = guard.runner
    sides = SideMeasures(runner, [f"{measure.name}:{measure.per_episode}" for measure in result.measures])
    sides.check(result.baseline)
    # The policies are in the address, so that a run which began from a distilled policy never meets its episodes.
    stream = Stream(int(settings.seed), "distill", *lineage(result.baseline), "from", *lineage(result.policy))
    stream = stream if leaves is None else stream.child("tree", leaves, standalone)
    round = Round(runner, result.policy, Start(), stream.child("search"))
    round = replace(round, baseline=result.baseline, margins=certifier.margins)
    picked = _greedy(round, result) if leaves is None else _tree(round, result, guard, leaves, standalone)
    if (policy := picked.uncertified) is None:
        return picked
    with sides.leaving_room():
        auditor = _audited(policy, result.baseline, certifier, stream.child("audit"))
    measures = sides.measure(result.baseline, policy, stream.child("measures"))
    grid = find_grid(runner, policy)
    if (certificate := auditor.reviewed()) is None:
        return _NO_BUDGET
    guard.verify()
    certificate = guard.qualify(replace(certificate, notes=(*certificate.notes, OWN_DELTA), measures=measures))
    picked = replace(picked, certificate=certificate, names=_with_labels(Names.of(settings.names), runner))
    if not certificate.approves:
        return picked
    return replace(picked, policy=policy, uncertified=None, grid=grid)


def _greedy(round: Round, result: Result) -> Distilled:
    if not (field := candidates(round)):
        return _NO_BUDGET
    picked = pick(round, field, result.baseline)
    return Distilled(None, None, picked.method, uncertified=picked.policy)


def _tree(round: Round, result: Result, guard: Guard, leaves: int, standalone: bool) -> Distilled:
    """It may defer to the user's rule, with any parameters that the run has tuned, unless that rule draws at random."""
    best_rule = result.baseline if result.tuned is None else result.tuned.policy
    rule = None if standalone else rule_of(replace(round, baseline=best_rule))
    anchor: Any = rule and rule.anchor
    probes = rule and guard.rules.get(anchor.original)
    if (picked := pick_tree(round, leaves, rule if probes and not probes.random else None)) is None:
        return _NO_BUDGET
    tree = tree_of(picked.policy)
    method = f"a decision tree of {counted(tree.leaves, 'leaf', 'leaves')}"
    if not (tree.defers and probes):
        return Distilled(None, None, method, picked.policy, picked.sizes)
    deferral = Deferral(anchor.name, probes, anchor.keywords)
    return Distilled(None, None, f"{method} that builds on your rule", picked.policy, picked.sizes, deferral=deferral)


def _with_labels(names: Names, runner: Runner) -> Names:
    """An MDP's own names stand in for those that the user left out."""
    if (mdp := runner.simulator.capabilities.table) is not None:
        with suppress(SurefootError):  # they need not be usable
            own = Names(mdp.state_names or (), mdp.action_names or ())
            return Naming(runner.simulator.interface, own.updated(names)).names
    return names


def _audited(policy: Policy, baseline: Policy, certifier: Certifier, stream: Stream) -> Auditor:
    runner = certifier.runner
    if runner.budget.elastic:  # so that it stretches to as many pairs of long episodes as a run's does
        needed = 2 * PLANNED_PAIRS * runner.mean_length / (MOST_STRETCH - 2)
        runner.budget.max_steps = max(runner.budget.max_steps, min(needed, runner.budget.max_steps / BUDGET_SHARE))
    auditor = Auditor(certifier, policy, baseline, stream, risk=certifier.delta)
    auditor.play(until_settled=True)
    return auditor


def _take_up_range(past: Past, runner: Runner, settings: Settings) -> None:
    if settings.return_range is None and past.manifest is not None:
        runner.return_range = past.manifest.return_range
    if runner.return_range is None and past.result.certificate.range_known:
        raise SurefootError("The run had a return_range, but was not stored and does not hold it. Pass it again.")
