"""`surefoot solve`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli import names
from surefoot.cli import options as o
from surefoot.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.tabular.mdp import MDP
    from surefoot.tabular.solve import Solution


def solve(
    problem: Annotated[
        str, Argument(help="A table.csv, a toy-text Gymnasium id, module:object or file.py:object.", show_default=False)
    ],
    gamma: Annotated[float | None, Option(help="The discount, from 0 to 1. An MDP object has its own.")] = None,
    start: Annotated[Path | None, Option(help="A CSV file with the columns state and probability.")] = None,
    out: Annotated[Path | None, Option(help="A CSV file for the policy. Default: standard output.")] = None,
    env_kwargs: o.EnvKwargs = None,
    as_json: o.Json = False,
) -> None:
    """Solve a finite MDP exactly, and write its optimal policy as a table."""
    from surefoot.tabular.solve import solve

    if out is not None and out.exists() and any(Path(p).exists() and out.samefile(p) for p in (problem, start) if p):
        raise SurefootError(f"--out would overwrite the input {out}. Name another file.")
    with names.reporting(as_json) as results:
        mdp = _table(problem, gamma, start, names.keywords(env_kwargs))
        solution = solve(mdp)
        if out is not None:
            solution.write_csv(out)
        summary = f"The optimal value from the start distribution is {solution.value:.10g} (gamma {mdp.gamma:g})."
        if as_json:
            found = {"value": solution.value, "values": solution.values.tolist(), "policy": solution.policy.tolist()}
            labels = {"state_names": mdp.state_names, "action_names": mdp.action_names}
            results.append({**found, **labels, "gamma": mdp.gamma, "out": out and str(out)})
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


def _table(problem: str, gamma: float | None, start: Path | None, arguments: dict[str, Any] | None) -> "MDP":
    from surefoot.tabular.mdp import MDP

    is_file = not problem.endswith(".py") and (
        Path(problem).is_file() or problem.lower().endswith((".csv", ".tsv", ".txt"))
    )
    if is_file and arguments:
        raise SurefootError("--env-kwargs are for a problem that is still to be made, not for a table.")
    made = None if is_file else _made(names.own(problem), problem, arguments or {})
    if isinstance(made, MDP):
        mdp = made if gamma is None else made.with_gamma(gamma)
    elif gamma is None:
        raise SurefootError("A table needs its discount: give --gamma.")
    elif is_file:
        return MDP.from_csv(problem, gamma=gamma, start=start)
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
