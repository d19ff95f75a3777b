"""Commands to offer for a stored run. They are only ever printed: nothing runs on a folder's word."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from surefoot.errors import SurefootError

PARTS = ("baseline", "regressor", "chooser", "restarts", "step", "get-state", "set-state", "scenarios")


def own_options(run: Path, parts: tuple[str, ...] = PARTS) -> dict[str, Any]:
    """The problem and the `parts` that were the user's own, as the command that began the run named them."""
    from surefoot.runs.reading import read_manifest

    manifest = read_manifest(run)
    words = manifest.command or []
    if len(words) < 3:
        return {}
    typed = {option.removeprefix("--"): value for option, value in pairwise(words) if option.startswith("--")}
    options: dict[str, Any] = {}
    if manifest.problem.kind == "own":
        options["problem"] = typed.get("", words[2])  # a name that starts with a dash follows "--"
        options |= {name: value for name, value in typed.items() if name == "env-kwargs"}
        if columns := [value for option, value in pairwise(words) if option == "--column"]:
            options["column"] = columns
    return options | {name: typed[name] for name in parts if ":" in typed.get(name, "")}


@contextmanager
def reminding(run: Path, typed: dict[str, Any]) -> Iterator[None]:
    """When the user's own code must be passed again, say how they first named what is not among the `typed` options."""
    try:
        yield
    except SurefootError as error:
        if error.result is not None or " again" not in str(error) or not run.is_dir():
            raise
        absent = {name: value for name, value in own_options(run).items() if name in typed and typed[name] is None}
        if not absent:
            raise
        raise SurefootError(f"{error}\nAdd what the run began with: {shlex.join(_words(absent))}") from error


def _words(options: dict[str, Any]) -> list[str]:
    repeated = {name: given if isinstance(given, list) else [given] for name, given in options.items()}
    return [word for name, values in repeated.items() for value in values for word in (f"--{name}", str(value))]


def command(verb: str, run: Path, options: dict[str, Any], *flags: str) -> str:
    return shlex.join(["surefoot", verb, str(run), *flags, *_words(options)])
