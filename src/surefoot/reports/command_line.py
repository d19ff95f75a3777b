"""The command or the call that repeats a run."""

import shlex
from typing import Any, NamedTuple

from surefoot.records import Started
from surefoot.runs.manifest import Manifest
from surefoot.runs.result import Result

_DEFAULTS = {"chooser": "auto", "restarts": "auto", "step": "certified", "delta": 0.05}


class Recipe(NamedTuple):
    code: str
    remarks: list[str]


def recipe(manifest: Manifest, result: Result) -> Recipe:
    """It stores the run in a new folder, because storing takes a few steps and so bears on the result."""
    if manifest.command is not None:
        code = shlex.join(manifest.command)
        remarks = ["Run it in the folder from which the run was started."]
    else:
        code, remarks = _call(manifest, result)
    if manifest.settings.get("max_seconds") is not None:
        remarks.append("The budget is in seconds, so a repeat will be alike but not the same.")
    if resumed := max((record.attempt for record in result.records if isinstance(record, Started)), default=0):
        times = "once" if resumed == 1 else f"{resumed} times"
        remarks.append(f"The run was resumed {times}. This repeats only the call that began it.")
    versions = ", ".join(f"{name} {version}" for name, version in manifest.libraries.items())
    return Recipe(code, [*remarks, f"Made with {versions}."])


def _call(manifest: Manifest, result: Result) -> Recipe:
    problem = manifest.problem
    asked = manifest.asked
    remarks = []
    if asked is None:
        known = manifest.return_range and list(manifest.objective.shown_range(*manifest.return_range))
        asked = {"baseline": {"own": ""}, "return_range": known}
        asked["objective"] = {
            "objective": {name: x for name, x in vars(manifest.objective).items() if name != "open_ended"}
        }
        remarks.append("An earlier version stored this run without its call, so this one is rebuilt from its settings.")
    first: Any = {"own": problem.name} if problem.kind in ("own", "logs") else problem.name
    arguments = {"problem": first, **asked, **manifest.settings, "delta": manifest.delta}
    if isinstance(arguments["baseline"], dict):
        arguments["baseline"] = {"own": baseline_name(result)}
    if problem.kind != "own":
        arguments["env_kwargs"] = {"plain": problem.arguments} if problem.arguments else None
    given = {
        name: value
        for name, value in arguments.items()
        if value is not None and value is not False and value != _DEFAULTS.get(name)
    }
    if own := [name for name, value in given.items() if isinstance(value, dict) and "own" in value]:
        listed = ", ".join(f"{name} ({given[name]['own']})" for name in own)
        remarks.insert(0, f"A stored run holds no code, so define these first: {listed}.")
    lines = [f"    {'' if name == 'problem' else f'{name}='}{_source(name, value)}," for name, value in given.items()]
    out = f"{result.out.name if result.out else 'run'}-again"
    return Recipe("\n".join(["import surefoot\n", "surefoot.improve(", *lines, f"    out={out!r},", ")"]), remarks)


def baseline_name(result: Result) -> str:
    if result.certificate.logs is not None and result.certificate.logs.against_logger:
        return "the logged behaviour"
    names = [getattr(component, "name", "") for component in result.baseline.components]
    if len(names) > 1:
        return f"a mixture of {len(names)} policies"
    kinds = {"uniform": "random actions", "table": "a table", "network": "a network", "ranking": "a table"}
    return "the problem's own rule" if names[0].startswith("heuristic of ") else kinds.get(names[0], names[0])


def _source(name: str, value: Any) -> str:
    """Python for a stored argument. An object of the user's becomes a variable of the argument's name."""
    if not isinstance(value, dict):
        return repr(value)
    if "objective" in value:
        return f"surefoot.Objective({', '.join(f'{field}={x!r}' for field, x in value['objective'].items())})"
    return name if "own" in value else repr(value.get("mixture", value.get("plain")))
