"""`surefoot improve` and `surefoot resume`."""

import inspect
import re
import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import surefoot
from surefoot.cli import names, suggestions, values
from surefoot.cli import options as o

if TYPE_CHECKING:
    from surefoot.runs.result import Result


def improve(
    problem: o.Problem,
    baseline: o.Baseline = None,
    tune: Annotated[
        list[str] | None,
        Option(metavar="NAME=LOW:HIGH", help="Search this keyword argument of the baseline. May be repeated."),
    ] = None,
    constraint: o.Constraint = None,
    scenarios: o.Scenarios = None,
    held_out: Annotated[
        float | None, Option(help="The share or the number of the scenarios kept for the audit. Default: a third.")
    ] = None,
    regressor: o.Regressor = None,
    chooser: Annotated[str, Option(help="How candidates are found: a name, or module:object.")] = "auto",
    restarts: Annotated[
        str,
        Option(help="auto, start, uniform, archive, logs:FILE, module:object, or a mixture like start=1,uniform=3."),
    ] = "auto",
    step: Annotated[
        str, Option(help="certified, theorem, module:object, or a fixed alpha that is not tested.")
    ] = "certified",
    objective: o.ObjectiveKind = None,
    gamma: o.Gamma = None,
    horizon: o.Horizon = None,
    warmup: o.Warmup = None,
    delta: o.Delta = 0.05,
    epsilon: Annotated[float | None, Option(help="The smallest gain worth chasing.")] = None,
    return_range: o.ReturnRange = None,
    target: o.Target = None,
    max_steps: o.MaxSteps = None,
    max_seconds: o.MaxSeconds = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    out: Annotated[Path | None, Option(help="A new folder for the run. Default: one under runs/.")] = None,
    env_kwargs: o.EnvKwargs = None,
    column: o.Column = None,
    get_state: o.StateFunction = None,
    set_state: o.StateFunction = None,
    use_time: Annotated[bool, Option("--use-time", help="Give the policy the steps left as an input.")] = False,
    headroom: Annotated[bool, Option("--headroom", help="Also bound how much one more step could gain.")] = False,
    measure: o.Measure = None,
    labels: Annotated[
        str | None,
        Option("--names", help="""Names for people to read, as JSON: '{"observations": ["stock"], "unit": "EUR"}'."""),
    ] = None,
    logs: Annotated[
        str | None, Option(metavar="FILE", help="Logs whose plan is the first candidate in the simulator.")
    ] = None,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Find a better policy than the baseline, with a certificate of the gain."""
    words = _words(locals())
    from surefoot.api.report import typed_as

    with names.reporting(as_json) as results, typed_as(words):
        result = surefoot.improve(
            **names.problem_or_logs(problem, gamma, column, logs, _logs_in(restarts)),
            baseline=names.policy(baseline),
            tune=values.ranges(tune),
            constraints=constraint,
            scenarios=values.scenarios(scenarios),
            held_out=held_out,
            names=values.json_object("--names", labels),
            **_parts(regressor, chooser, restarts, step, get_state, set_state),
            objective=objective,
            gamma=gamma,
            horizon=horizon,
            warmup=warmup,
            delta=delta,
            epsilon=epsilon,
            return_range=return_range,
            target=target,
            max_steps=max_steps,
            max_seconds=max_seconds,
            seed=seed,
            workers=names.workers(workers, cluster),
            out=out or _free_folder(problem),
            progress=not quiet,
            env_kwargs=values.json_object("--env-kwargs", env_kwargs),
            use_time=use_time,
            headroom=headroom,
            measures=measure,
            logs=logs,
        )
        results.append(result)
    _offer_more(result, quiet or as_json)


def resume(
    run: Annotated[Path, Argument(help="The stored run's folder.", show_default=False)],
    max_steps: Annotated[float | None, Option(help="This many more simulator steps.")] = None,
    max_seconds: Annotated[float | None, Option(help="This many more seconds.")] = None,
    target: o.Target = None,
    problem: Annotated[str | None, Option(help=f"The run's problem again, if it was your own. {o.PROBLEMS}")] = None,
    baseline: Annotated[str | None, Option(help="The run's baseline again, if it was your own.")] = None,
    regressor: o.Regressor = None,
    chooser: Annotated[str | None, Option(help="The run's chooser again, if it was your own.")] = None,
    restarts: Annotated[str | None, Option(help="The run's restarts again, if they were your own.")] = None,
    step: Annotated[str | None, Option(help="The run's step rule again, if it was your own.")] = None,
    scenarios: Annotated[str | None, Option(help="The run's scenarios again.")] = None,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    env_kwargs: o.EnvKwargs = None,
    column: o.Column = None,
    get_state: o.StateFunction = None,
    set_state: o.StateFunction = None,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Carry on a stored run, with what is left of its budget or with more."""
    typed = {name.replace("_", "-"): value for name, value in locals().items()}
    with names.reporting(as_json) as results, suggestions.reminding(run, typed):
        from surefoot.runs.reading import read_manifest

        manifest = read_manifest(run)
        has_logs = manifest.settings.get("logs") or _logs_in(str(manifest.settings.get("restarts")))
        result = surefoot.resume(
            run,
            problem=names.problem(problem, manifest.objective.gamma, None if has_logs else column),
            columns=names.columns(column) if has_logs else None,
            baseline=names.policy(baseline),
            **_parts(regressor, chooser, restarts, step, get_state, set_state),
            max_steps=max_steps,
            max_seconds=max_seconds,
            target=target,
            scenarios=values.scenarios(scenarios),
            workers=names.workers(workers, cluster),
            progress=not quiet,
            env_kwargs=values.json_object("--env-kwargs", env_kwargs),
        )
        results.append(result)
    _offer_more(result, quiet or as_json)


def _offer_more(result: "Result", quiet: bool) -> None:
    """A run that its budget ended says how to go on. A run from Python does not say where its code is."""
    from surefoot.runs.reading import read_manifest

    if quiet or result.stop_reason != "out_of_budget" or result.out is None or not read_manifest(result.out).command:
        return
    if result.certificate.scenarios is not None:  # they are spent
        return
    options = suggestions.own_options(result.out) | {"max-seconds": max(60, round(result.seconds))}
    print(f"To go on: {suggestions.command('resume', result.out, options)}", file=sys.stderr)


def _words(arguments: dict[str, Any]) -> list[str]:
    """The command that repeats an `improve`, without the options that have no bearing on its result."""
    options: list[str] = []
    for name, parameter in inspect.signature(improve).parameters.items():
        value = arguments[name]
        option = "--names" if name == "labels" else f"--{name.replace('_', '-')}"
        if name in ("problem", "out", "workers", "cluster", "as_json", "quiet") or value == parameter.default:
            continue
        for item in value if isinstance(value, list) else [value]:
            values = () if item is True else item if isinstance(item, tuple) else (item,)
            options += [option, *(str(x).removesuffix(".0") if isinstance(x, float) else str(x) for x in values)]
    problem = arguments["problem"]
    return ["surefoot", "improve", *([*options, "--", problem] if problem.startswith("-") else [problem, *options])]


def _parts(
    regressor: str | None,
    chooser: str | None,
    restarts: str | None,
    step: str | None,
    get_state: str | None,
    set_state: str | None,
) -> dict[str, Any]:
    mixture = [part.strip().rpartition("=") for part in restarts.split(",")] if restarts and "=" in restarts else []
    weighted = [(names.instance(name), _number(weight)) for name, _, weight in mixture]
    if weighted and all(isinstance(part, str) for part, _ in weighted):
        weighted = dict(weighted)  # type: ignore[assignment]
    return {
        "regressor": names.instance(regressor),
        "chooser": names.instance(chooser),
        "restarts": weighted or names.instance(restarts),
        "step": _number(names.instance(step)),
        "get_state": names.own(get_state),
        "set_state": names.own(set_state),
    }


def _logs_in(restarts: str) -> str | None:
    return restarts if "logs:" in restarts else None


def _number(text: Any) -> Any:
    try:
        return float(text)
    except (TypeError, ValueError):
        return text


def _free_folder(problem: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", Path(problem).name).strip("-") or "run"
    return next(folder for number in count(1) if not (folder := Path("runs", f"{name}-{number}")).exists())
