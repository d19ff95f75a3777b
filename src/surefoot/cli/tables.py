"""`surefoot solve`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli import names, values
from surefoot.cli import options as o
from surefoot.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.tabular.mdp import MDP
    from surefoot.tabular.solve import Solution


def solve(
    problem: Annotated[
        str, Argument(help="A table's file, a toy-text env's id, module:object or file.py:object.", show_default=False)
    ],
    gamma: Annotated[float | None, Option(help="The discount, from 0 to 1. An MDP object has its own.")] = None,
    objective: Annotated[
        str | None, Option(help="average, for the long-run reward per step. Default: the sum under --gamma.")
    ] = None,
    start: Annotated[Path | None, Option(help="A file with the columns state and probability.")] = None,
    out: Annotated[Path | None, Option(help="A CSV file for the policy. Default: standard output.")] = None,
    env_kwargs: o.EnvKwargs = None,
    column: o.Column = None,
    as_json: o.Json = False,
) -> None:
    """Solve a finite MDP exactly, and write its optimal policy as a table."""
    from surefoot.tabular.solve import solve

    if out is not None and out.exists() and any(Path(p).exists() and out.samefile(p) for p in (problem, start) if p):
        raise SurefootError(f"--out would overwrite the input {out}. Name another file.")
    if objective == "average":
        if gamma not in (None, 1):
            raise SurefootError("An average reward has no discount. Leave out --gamma, or --objective.")
        gamma = 1.0
    with names.reporting(as_json) as results:
        mdp = _table(problem, gamma, start, values.json_object("--env-kwargs", env_kwargs), column)
        solution = solve(mdp, objective=objective)
        if out is not None:
            solution.write_csv(out)
        for note in mdp.notes:
            print(f"Note: {note}", file=sys.stderr)
        summary = f"The optimal value from the start distribution is {solution.value:.10g} (gamma {mdp.gamma:g})."
        if objective == "average":
            summary = f"The optimal average reward from the start distribution is {solution.value:.10g} a step."
        if as_json:
            found = {"value": solution.value, "values": solution.values.tolist(), "policy": solution.policy.tolist()}
            labels = {"state_names": mdp.state_names, "action_names": mdp.action_names}
            others = {"gamma": mdp.gamma, "out": out and str(out), "unused_columns": mdp.unused_columns}
            results.append({**found, **labels, **others})
        elif out is not None:
            results.append(f"{summary}\nPolicy: {out}")
        else:
            print(summary, file=sys.stderr)
            results.append(_as_text(solution))


def _as_text(solution: "Solution") -> str:
    """Just what --out would write."""
    with TemporaryDirectory() as folder:
        solution.write_csv(path := Path(folder, "policy.csv"))
        return path.read_text(encoding="utf-8-sig").removesuffix("\n")


def _table(
    problem: str, gamma: float | None, start: Path | None, arguments: dict[str, Any] | None, column: list[str] | None
) -> "MDP":
    from surefoot.tabular.mdp import MDP

    is_file = not problem.endswith(".py") and (Path(problem).is_file() or problem.lower().endswith(names.TABLE_ENDINGS))
    if is_file and arguments:
        raise SurefootError("--env-kwargs are for a problem that is still to be made, not for a table.")
    if not is_file:
        names.require_no_columns(column)
    made = None if is_file else _made(names.own(problem), problem, arguments or {})
    if isinstance(made, MDP):
        mdp = made if gamma is None else made.with_gamma(gamma)
    elif gamma is None:
        raise SurefootError("Give the discount with --gamma, or ask for the reward per step with --objective average.")
    elif is_file:
        return MDP.from_csv(problem, gamma=gamma, start=start, columns=names.columns(column))
    else:
        mdp = MDP.from_gymnasium(made, gamma=gamma)
    return mdp if start is None else mdp.with_start(start)


def _made(found: Any, name: str, arguments: dict[str, Any]) -> Any:
    import gymnasium

    if not isinstance(found, str) and not callable(found):
        if arguments:
            raise SurefootError(f"--env-kwargs are for a problem that is still to be made, and {name} is made already.")
        return found
    try:
        return gymnasium.make(found, **arguments) if isinstance(found, str) else found(**arguments)
    except SurefootError:
        raise
    except gymnasium.error.Error as error:
        raise SurefootError(f"{name!r} is not a file, and Gymnasium cannot make it: {error}") from None
    except Exception as error:
        raise SurefootError(f"Making the problem {name} raised {error!r}.") from error
