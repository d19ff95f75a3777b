"""`surefoot evaluate` and `surefoot compare`."""

from typing import Annotated, Any

from typer import Argument, Option

import surefoot
from surefoot.cli import names, values
from surefoot.cli import options as o
from surefoot.errors import SurefootError


def evaluate(
    problem: o.Problem,
    named: Annotated[str | None, Argument(metavar="[POLICY]", help=f"{o.POLICIES} Default: the baseline.")] = None,
    policy: Annotated[str | None, Option(help="The same as POLICY.")] = None,
    baseline: Annotated[
        str | None, Option(help="A stored run's own baseline, if its policy still leans on it.")
    ] = None,
    episodes: o.Episodes = 1_000,
    objective: o.ObjectiveKind = None,
    gamma: o.Gamma = None,
    horizon: o.Horizon = None,
    warmup: o.Warmup = None,
    delta: o.Delta = 0.05,
    return_range: o.ReturnRange = None,
    max_steps: o.MaxSteps = None,
    max_seconds: o.MaxSeconds = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    env_kwargs: o.EnvKwargs = None,
    column: o.Column = None,
    measure: o.Measure = None,
    scenarios: o.Scenarios = None,
    render: Annotated[bool, Option("--render", help="First show three episodes of a Gymnasium env.")] = False,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Give a policy's mean return, with its interval."""
    shared = _shared(locals())
    with names.reporting(as_json) as results:
        built = names.problem(problem, gamma, column)
        own = names.policy(baseline)
        given = names.policy(named or policy, baseline=own) if named or policy else own
        results.append(surefoot.evaluate(built, given, render=render, scenarios=values.scenarios(scenarios), **shared))


def compare(
    problem: o.Problem,
    named: Annotated[list[str] | None, Argument(metavar="[BASELINE] CANDIDATE", help=o.POLICIES)] = None,
    baseline: o.Baseline = None,
    candidate: Annotated[str | None, Option(help="The same as CANDIDATE.")] = None,
    episodes: Annotated[int, Option(help="How many pairs to play, if the budget allows.")] = 3_000,
    objective: o.ObjectiveKind = None,
    gamma: o.Gamma = None,
    horizon: o.Horizon = None,
    warmup: o.Warmup = None,
    delta: o.Delta = 0.05,
    return_range: o.ReturnRange = None,
    max_steps: o.MaxSteps = None,
    max_seconds: o.MaxSeconds = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    env_kwargs: o.EnvKwargs = None,
    column: o.Column = None,
    measure: o.Measure = None,
    constraint: o.Constraint = None,
    scenarios: o.Scenarios = None,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Certify the gain of a candidate over a baseline."""
    shared = _shared(locals())
    given = [name for name in (baseline, *(named or ()), candidate) if name is not None]
    if not 1 <= len(given) <= 2 or not (named or candidate):
        raise SurefootError("compare needs a candidate, and at most one baseline: surefoot compare PROBLEM OLD NEW.")
    with names.reporting(as_json) as results:
        built = names.problem_or_logs(problem, gamma, column)
        old = names.policy(given[0] if len(given) == 2 else None)
        # A stored run may lean on the very baseline that it is compared with.
        new = names.policy(given[-1], baseline=old)
        limits = {"constraints": constraint, "scenarios": values.scenarios(scenarios)}
        results.append(surefoot.compare(baseline=old, candidate=new, **built, **limits, **shared))


def _shared(arguments: dict[str, Any]) -> dict[str, Any]:
    same = ("episodes", "objective", "gamma", "horizon", "warmup", "delta", "return_range", "max_steps", "max_seconds")
    passed = {name: arguments[name] for name in (*same, "seed")}
    passed["workers"] = names.workers(arguments["workers"], arguments["cluster"])
    passed["measures"] = arguments["measure"]
    return passed | {
        "env_kwargs": values.json_object("--env-kwargs", arguments["env_kwargs"]),
        "progress": not arguments["quiet"],
    }
