"""A call's arguments as a stored run's manifest holds them, and back."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from importlib import metadata
from typing import Any

import msgspec
import numpy as np

from surefoot.api.options import Settings
from surefoot.api.problems import entry_for
from surefoot.api.report import typed_command
from surefoot.api.types import PolicyLike, Problem
from surefoot.errors import StoredRunError
from surefoot.objective import Objective
from surefoot.runs.driver import Run
from surefoot.runs.format import FORMAT, VERSION
from surefoot.runs.manifest import Manifest, ProblemEntry
from surefoot.spaces.interface import Interface

_LIBRARIES = ("surefoot", "numpy", "scipy", "numba", "gymnasium", "scikit-learn", "skops", "lightgbm")


def manifest_for(problem: Problem, baseline: PolicyLike | None, settings: Settings, run: Run) -> Manifest:
    runner = run.runner
    probes: list[float] = []
    with runner.budget.at_most(0.2):
        probes = run.guard.fingerprint()
    entry = entry_for(problem, runner.simulator, settings, probes)
    manifest = new_manifest(
        entry, runner.simulator.interface, runner.objective, runner.return_range, baseline, settings
    )
    notes = list(run.guard.notes) if runner.simulator.capabilities.model else None
    return msgspec.structs.replace(manifest, model_notes=notes)


def new_manifest(
    problem: ProblemEntry,
    interface: Interface,
    objective: Objective,
    return_range: tuple[float, float] | None,
    baseline: PolicyLike | None,
    settings: Settings,
) -> Manifest:
    libraries = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            libraries[name] = metadata.version(name)
    return Manifest(
        FORMAT,
        VERSION,
        libraries,
        problem,
        interface,
        objective,
        float(settings.delta),
        return_range,
        {name: _plain(getattr(settings, name)) for name in _stored_as("setting")}
        | {name: _as_data(getattr(settings, name)) for name in _stored_as("data")}
        | {"measures": settings.measures, "scenarios": settings.scenarios and _as_history(settings.scenarios)},
        baseline=[],
        asked={"baseline": _plain(baseline)}
        | {name: _as_asked(getattr(settings, name)) for name in _stored_as("asked")},
        command=typed_command.get(),
    )


def _as_history(scenarios: Sequence[Any]) -> dict[str, Any]:
    return {"own": f"list of {len(scenarios):,}"}


def _as_data(value: Any) -> Any:
    return None if value is None else {"plain": msgspec.to_builtins(value)}


def _as_asked(value: Any) -> Any:
    if isinstance(value, Objective):
        return {"objective": {name: part for name, part in vars(value).items() if name != "open_ended" or part}}
    if isinstance(value, dict):
        return {"own": "dict"} if value else None
    return _plain(value) if isinstance(value, str) or not np.iterable(value) else [float(end) for end in value]


def _plain(value: Any) -> Any:
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {"mixture": {name: float(weight) for name, weight in value.items()}}
    value = value.item() if getattr(value, "shape", None) == () else value
    return value if isinstance(value, str | int | float | None) else {"own": type(value).__name__}


def _stored_as(form: str) -> list[str]:
    return [option.name for option in fields(Settings) if option.metadata.get("stored") == form]


def settings_from(manifest: Manifest, own: dict[str, Any], **given: Any) -> Settings:
    stored = dict(manifest.settings)
    for name, value in manifest.settings.items():
        if isinstance(value, dict) and "own" in value:
            if own.get(name) is None:
                raise StoredRunError(
                    f"The run used your own {name}, a {value['own']}. Pass it again: resume(path, {name}=...)."
                )
            stored[name] = own.pop(name)
        elif isinstance(value, dict):
            stored[name] = value.get("mixture", value.get("plain"))
    again = {name: own.pop(name, None) for name in ("env_kwargs", "columns")}
    if changed := [name for name, value in own.items() if value is not None and value != stored.get(name)]:
        raise StoredRunError(
            f"A resumed run keeps its settings, so {changed[0]} cannot be given. Start a new run for that."
        )
    settings = Settings.among(stored | given, objective=manifest.objective, delta=manifest.delta, **again)
    if settings.scenarios is not None and _as_history(settings.scenarios) != manifest.settings["scenarios"]:
        then = manifest.settings["scenarios"]["own"]
        raise StoredRunError(
            f"The run's scenarios were a {then}, and these are {len(settings.scenarios):,}. Pass the same."
        )
    return settings
