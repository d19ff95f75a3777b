"""Turning what the user typed into objects, and results into text."""

import importlib
import importlib.util
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from surefoot.cli.options import POLICIES
from surefoot.errors import SurefootError

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".parquet", ".pq")


def own(name: str | None) -> Any:
    """The object that `module:object` or `file.py:object` names. Any other text stays as it is."""
    # "package:Name-v0" is Gymnasium's own way to name an env that a package registers.
    if name is None or ":" not in name or re.search(r"-v\d+$", name):
        if name is not None and name.endswith(".py"):
            raise SurefootError(f"Name the object in the file too: {name}:object.")
        return name
    source, _, path = name.rpartition(":")
    module = _module(source)
    try:
        return reduce(getattr, path.split("."), module)
    except AttributeError:
        raise SurefootError(f"{source} has nothing named {path!r}.") from None


def instance(name: str | None) -> Any:
    """As `own`, but a class is called to make one."""
    found = name if name is not None and name.startswith("logs:") else own(name)
    try:
        return found() if isinstance(found, type) else found
    except Exception as error:
        raise SurefootError(f"Making {name} raised {error!r}.") from error


def problem(name: str | None, gamma: float | None = None, column: list[str] | None = None) -> Any:
    """`column` holds what was typed after each --column."""
    if name is not None and name.startswith("logs:"):
        from surefoot.models.learn import learn_model

        return learn_model(name.removeprefix("logs:"), columns=columns(column))
    if name is None or not name.lower().endswith(TABLE_ENDINGS):
        require_no_columns(column)
        return own(name)
    from surefoot.tabular.mdp import MDP

    if gamma is None:
        raise SurefootError("A table needs its discount: give --gamma, which is 1 for a total or an average.")
    return MDP.from_csv(name, gamma=gamma, columns=columns(column))


def problem_or_logs(name: str, gamma: float | None, column: list[str] | None, *beside: str | None) -> dict[str, Any]:
    """As arguments of a verb that reads logs itself. `beside` are the options that may name logs too."""
    if name.startswith("logs:"):
        return {"problem": name, "columns": columns(column) or None}
    if any(beside):
        return {"problem": problem(name, gamma), "columns": columns(column) or None}
    return {"problem": problem(name, gamma, column)}


def columns(typed: list[str] | None) -> dict[str, list[str]]:
    headers: dict[str, list[str]] = {}
    for text in typed or ():
        role, _, header = text.partition("=")
        if not header:
            raise SurefootError(f"--column takes ROLE=HEADER, such as reward=profit; got {text!r}.")
        headers.setdefault(role.strip(), []).append(header.strip())
    return headers


def require_no_columns(typed: list[str] | None) -> None:
    if typed:
        raise SurefootError("--column is for a problem that is a table's file, or logs:FILE.")


def policy(name: str | None, **again: Any) -> Any:
    """`again` is what a stored run may need passed again."""
    if name is None or name in ("uniform", "random", "heuristic"):
        return name
    if Path(name).is_dir():
        from surefoot.api.resume import load

        return load(name, **again).policy
    if name.lower().endswith(".npz"):
        from surefoot.runs.distilled import Distilled

        return Distilled.load(name, again.get("baseline")).policy
    if ":" not in name and name.lower().endswith((".onnx", ".csv")):
        raise SurefootError(f"Surefoot does not read an exported policy such as {name}. Name the run's folder.")
    if ":" not in name and not name.endswith(".py"):
        unknown = f"There is no stored run at {name}." if "/" in name else f"Unknown policy {name!r}."
        raise SurefootError(f"{unknown} Give {POLICIES}")
    from surefoot.policies.remembering import declares_memory

    found = own(name)
    return found if declares_memory(found) else instance(name)


@contextmanager
def reporting(as_json: bool) -> Iterator[list[Any]]:
    """Prints the result that is appended to the list. Meanwhile, what the user's code prints goes to standard error."""
    results: list[Any] = []
    with redirect_stdout(sys.stderr):
        yield results
    for result in results:
        if as_json:
            import msgspec

            encoded = msgspec.json.encode(result.to_dict() if hasattr(result, "to_dict") else result)
            # With ASCII escapes, the JSON is valid on a terminal of any encoding.
            print(json.dumps(json.loads(encoded), separators=(",", ":")))
        else:
            print(result)


@cache
def _module(source: str) -> ModuleType:
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise SurefootError(f"There is no file {source}.")
    folder = str(Path(source).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        return _run_file(Path(source).resolve()) if is_file else importlib.import_module(source)
    except SurefootError:
        raise
    except Exception as error:
        raise SurefootError(f"Importing {source} raised {error!r}.") from error


@cache
def _run_file(path: Path) -> ModuleType:
    """Under the file's own name where that is free, so that its neighbours import the same module."""
    taken = sys.modules.get(path.stem)
    if taken is not None and getattr(taken, "__file__", None) == str(path):
        return taken
    spec = importlib.util.spec_from_file_location(path.stem if taken is None else f"surefoot_user_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def workers(count: int | None, cluster: str | None) -> int | str | None:
    if count is not None and cluster is not None:
        raise SurefootError("Give --workers or --cluster, not both: a cluster has its own number of workers.")
    return count if cluster is None else cluster
