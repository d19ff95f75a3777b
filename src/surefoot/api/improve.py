"""`improve`: the main job."""

import math
import os
import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.api.options import Settings
from surefoot.api.parts import loop_for
from surefoot.api.problems import entry_for
from surefoot.api.report import leave_report, typed_command
from surefoot.api.session import default_budget, session
from surefoot.certify.certifier import Certifier
from surefoot.checks.guard import Guard
from surefoot.checks.horizon import fit_horizon
from surefoot.cpi.state import State
from surefoot.estimation.side_measures import measure_names
from surefoot.objective import Objective
from surefoot.policies.adapting import as_policy
from surefoot.records import AnyRecord
from surefoot.reports.progress import shown
from surefoot.rollouts.budget import Budget
from surefoot.runs.driver import Run, is_interruption, run_checks
from surefoot.runs.format import FORMAT, VERSION
from surefoot.runs.history import History
from surefoot.runs.manifest import Grant, Manifest
from surefoot.runs.regressors import require_storable
from surefoot.runs.result import Result
from surefoot.runs.writing import Writer, require_unused

_LIBRARIES = ("surefoot", "numpy", "scipy", "numba", "gymnasium", "scikit-learn", "skops", "lightgbm")
# The settings that a manifest lists. The others have fields of their own, or do not change what a run does.
STORED_SETTINGS = (
    "regressor",
    "chooser",
    "restarts",
    "step",
    "epsilon",
    "target",
    "max_steps",
    "max_seconds",
    "seed",
    "get_state",
    "set_state",
    "use_time",
    "headroom",
)
_ASKED = ("objective", "gamma", "horizon", "warmup", "return_range", "env_kwargs")


def improve(
    problem: Any,
    *,
    baseline: Any = None,
    regressor: Any = None,
    chooser: Any = "auto",
    restarts: Any = "auto",
    step: Any = "certified",
    objective: Objective | str | None = None,
    gamma: float | None = None,
    horizon: int | None = None,
    warmup: int | None = None,
    delta: float = 0.05,
    epsilon: float | None = None,
    return_range: tuple[float, float] | None = None,
    target: float | None = None,
    max_steps: float | None = None,
    max_seconds: float | None = None,
    seed: int = 0,
    workers: Any = None,
    out: str | os.PathLike[str] | None = None,
    callback: Callable[[AnyRecord], object] | None = None,
    progress: bool = False,
    env_kwargs: dict[str, Any] | None = None,
    get_state: Callable[..., Any] | None = None,
    set_state: Callable[..., Any] | None = None,
    use_time: bool = False,
    headroom: bool = False,
    measures: str | Sequence[str] | None = None,
) -> Result:
    """A better policy than `baseline` with a certificate of the gain, or the baseline back.

    Args:
        problem: a Gymnasium id or env, a function that makes one, an `MDP`, a bundled problem, a `BatchedSimulator`
            or a `CompiledSimulator`.
        baseline: a function of the observation, an object with `predict`, a `Policy`, or a finite problem's table.
            Default: the problem's own heuristic, or else uniform over the legal actions.
        regressor: a scikit-learn-style regressor to learn with, in place of the built-in network.
        chooser: how candidates are found: a name or a `Chooser`.
        restarts: where training episodes start: "auto", "start", "uniform", "archive", a sampler, a list of states, or
            a weighted mixture.
        step: "certified", another name, a `StepRule`, or a fixed α that is taken without a test.
        objective: what to maximise. `gamma`, `horizon` and `warmup` change single parts of it.
        delta: the chance, over the whole run, that any of its claims is false.
        epsilon: the smallest gain worth chasing. Default: 0.05% of the span of the returns seen.
        return_range: (low, high) that no return can leave. It makes the certificate hold for rare outcomes too.
        target: stop once the return is at least this, or the cost at most this.
        max_steps, max_seconds: the budget, final audit included. An audit may go past the default one.
        seed: without `max_seconds`, one seed gives one result, at any number of `workers`.
        workers: where episodes are played. A number is that many threads for native code, and that many processes
            for anything else; a Dask client or a scheduler's address is that cluster. Default: a thread on each core
            for native code, and else this process alone.
        out: a new or empty folder in which to store the run as it goes, and its report at the end.
        callback: gets each record, once it is stored. `progress` prints them on standard error.
        env_kwargs: arguments for making the problem.
        get_state, set_state: save and restore a Gymnasium env, where Surefoot finds no way itself.
        use_time: give the policy the steps left as an input.
        headroom: also bound how much one more step could gain, where the simulator can branch.
        measures: names in a Gymnasium env's `info` to report for both policies, uncertified. An episode gives the mean
            of its steps' values, or with "name:sum" or "name:last" their sum or the last. They are never optimised,
            and come back in the result's `measures`.

    Only a policy that the final audit confirms is handed over. The first Ctrl-C audits briefly, and the second stops
    at once. A `SurefootError` part-way carries the run so far in its `result`.
    """
    measures = measure_names(measures) or None
    settings = Settings.among(locals())
    budget = Budget(max_steps, max_seconds)
    folder = None if out is None else Path(out).expanduser().absolute()
    if folder is not None:
        require_unused(folder)
    with ExitStack() as stack:
        runner = stack.enter_context(session(problem, settings, budget))
        policy = as_policy(baseline, runner.simulator)
        default_budget(runner, settings, policy)
        printing = stack.enter_context(shown(runner, progress))
        steps, seconds = (None if math.isinf(x) else float(x) for x in (budget.max_steps, budget.max_seconds))
        grant = Grant(steps, seconds, elastic=budget.elastic)
        history = History(policy, State(policy))
        guard = Guard(runner)
        loop = loop_for(settings, Certifier(runner, settings.delta), policy)
        run = Run(history, loop, guard, grant, measures, headroom, printing, callback)
        try:
            if folder is not None and (learner := regressor_in(settings)) is not None:
                require_storable(learner, runner.simulator.interface)
            if checked := run_checks(guard, history):
                fit_horizon(runner, [policy])
                run.sides.check(policy)
            if folder is not None:
                writer = stack.enter_context(closing(Writer(folder)))
                writer.create(_manifest(problem, baseline, settings, run), history, run.checkpoint(), guard.rules)
                run.writer = writer
                stack.callback(leave_report, folder)
            return run.go(checked)
        except BaseException as error:
            if is_interruption(error):
                return run.interrupted()
            raise


def regressor_in(settings: Settings) -> Any:
    """The regressor that the run learns with, also where it came inside a chooser."""
    return getattr(settings.chooser, "regressor", None) if settings.regressor is None else settings.regressor


def _manifest(problem: Any, baseline: Any, settings: Settings, run: Run) -> Manifest:
    runner = run.runner
    probes = []
    with runner.budget.at_most(0.2):
        probes = run.guard.fingerprint()
    libraries = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            libraries[name] = metadata.version(name)
    return Manifest(
        FORMAT,
        VERSION,
        libraries,
        entry_for(problem, runner.simulator, settings, probes),
        runner.simulator.interface,
        runner.objective,
        float(settings.delta),
        runner.return_range,
        {name: _plain(getattr(settings, name)) for name in STORED_SETTINGS} | {"measures": settings.measures},
        baseline=[],
        model_notes=list(run.guard.notes) if runner.simulator.capabilities.model else None,
        asked={"baseline": _plain(baseline)} | {name: _as_asked(getattr(settings, name)) for name in _ASKED},
        command=typed_command.get(),
    )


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
