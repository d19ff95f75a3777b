"""`surefoot export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from surefoot.cli import names, suggestions, values
from surefoot.cli import options as o
from surefoot.errors import SurefootError


def export(
    run: Annotated[Path, Argument(help="A stored run's folder, or a distilled policy's file.", show_default=False)],
    out: Annotated[
        Path | None, Option(help="A file that ends in .onnx, .csv, .py or .npz. Default: one in the run's folder.")
    ] = None,
    format: Annotated[str | None, Option(help="onnx, csv, py for a tree, or npz. Default: by --out.")] = None,
    deterministic: Annotated[
        bool, Option("--deterministic", help="Distil one policy that tosses no coin, and write it if it is certified.")
    ] = False,
    leaves: Annotated[
        int | None, Option(help="Distil a decision tree of at most this many leaves, and write it if it is certified.")
    ] = None,
    standalone: Annotated[
        bool | None,
        Option(
            "--standalone/--with-rule",
            help="Whether the tree must do without your rule. Default: only if the file cannot hold that rule.",
            show_default=False,
        ),
    ] = None,
    labels: Annotated[
        str | None, Option("--names", help="Names for people to read, as JSON. Default: the run's.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
    problem: Annotated[str | None, Option(help=f"The run's problem again, if it was your own. {o.PROBLEMS}")] = None,
    baseline: Annotated[str | None, Option(help="The run's baseline again, if it was your own.")] = None,
    regressor: o.Regressor = None,
    env_kwargs: o.EnvKwargs = None,
    column: o.Column = None,
    masks: Annotated[str | None, Option(help="For a table: a state's legal actions, as module:function.")] = None,
    delta: Annotated[float | None, Option(help="The risk of the distilled policy's certificate.")] = None,
    max_steps: Annotated[float | None, Option(help="A budget for distilling, in simulator steps.")] = None,
    max_seconds: Annotated[float | None, Option(help="A budget for distilling, in seconds.")] = None,
    seed: Annotated[int | None, Option(help="For distilling. Default: 0.")] = None,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Write a run's policy as an ONNX model or a CSV look-up table, or a small tree as plain Python."""
    typed: dict[str, Any] = {
        "out": out,
        "format": format,
        "problem": problem,
        "baseline": baseline,
        "regressor": regressor,
    }
    typed |= {"env-kwargs": env_kwargs, "column": column, "masks": masks}
    distilling: dict[str, Any] = {"delta": delta, "max_steps": max_steps, "max_seconds": max_seconds, "seed": seed}
    distilling |= {"workers": names.workers(workers, cluster), "standalone": standalone}
    with names.reporting(as_json) as results, suggestions.reminding(run, typed):
        from surefoot.api.export import export
        from surefoot.exports.without_code import LeaningError

        try:
            exported = export(
                run,
                out,
                format=format,
                deterministic=deterministic,
                leaves=leaves,
                names=values.json_object("--names", labels),
                overwrite=overwrite,
                problem=names.problem(problem, _gamma(run) if problem else None, column),
                baseline=names.policy(baseline),
                regressor=names.instance(regressor),
                env_kwargs=values.json_object("--env-kwargs", env_kwargs),
                masks=names.own(masks),
                **{name: value for name, value in distilling.items() if value is not None},
                **({"progress": not quiet} if (deterministic or leaves) and run.is_dir() else {}),
            )
        except LeaningError as error:
            offer = f"A distilled policy leans on nothing, and is certified anew:\n  {_distilling(run, typed)}"
            raise SurefootError(f"{error.cause} {offer}") from None
        results.append(exported)


def _gamma(run: Path) -> float:
    """The discount that a table is read with."""
    from surefoot.runs.distilled import Distilled
    from surefoot.runs.reading import read_manifest

    holder: Any = Distilled.load(run).certificate if run.is_file() else read_manifest(run)
    return float(holder.objective.gamma)


def _distilling(run: Path, typed: dict[str, Any]) -> str:
    """The command that was typed, with what distilling needs besides. Names that were never typed are left open."""
    from surefoot.api.reopening import Past, missing

    past = Past.of(run, None, None, names.instance(typed["regressor"]))
    needed = {}
    if past.problem is None:
        needed["problem"] = "FILE.py:PROBLEM"
    if (absent := missing(past.result.baseline)) is not None and absent.name.startswith("the rule "):
        needed["baseline"] = f"FILE.py:{absent.name.removeprefix('the rule ')}"
    known = suggestions.own_options(run, ("baseline", "regressor"))
    given = needed | known | {name: value for name, value in typed.items() if value is not None}
    return suggestions.command("export", run, given, "--deterministic")
