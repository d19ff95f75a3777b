"""`surefoot check`."""

from typer import Exit

from surefoot.cli import names, values
from surefoot.cli import options as o


def check(
    problem: o.Problem,
    baseline: o.Baseline = None,
    objective: o.ObjectiveKind = None,
    gamma: o.Gamma = None,
    horizon: o.Horizon = None,
    warmup: o.Warmup = None,
    return_range: o.ReturnRange = None,
    max_steps: o.MaxSteps = None,
    max_seconds: o.MaxSeconds = 30,
    seed: o.Seed = 0,
    env_kwargs: o.EnvKwargs = None,
    column: o.Column = None,
    get_state: o.StateFunction = None,
    set_state: o.StateFunction = None,
    as_json: o.Json = False,
) -> None:
    """Say what a simulator supports and what is wrong with it. Exits with 1 if a fault would stop a run."""
    from surefoot.api.check import check as examine

    with names.reporting(as_json) as results:
        checkup = examine(
            names.problem(problem, gamma, column),
            baseline=names.policy(baseline),
            objective=objective,
            gamma=gamma,
            horizon=horizon,
            warmup=warmup,
            return_range=return_range,
            max_steps=max_steps,
            max_seconds=max_seconds,
            seed=seed,
            env_kwargs=values.json_object("--env-kwargs", env_kwargs),
            get_state=names.own(get_state),
            set_state=names.own(set_state),
        )
        results.append(checkup)
    if not checkup.ok:
        raise Exit(1)
