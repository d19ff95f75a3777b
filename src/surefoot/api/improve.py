"""`improve`: the main job."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from surefoot.api.logs import improve_from_logs, is_for_logs
from surefoot.api.options import Settings
from surefoot.api.parts import loop_for, run_for
from surefoot.api.report import leave_report
from surefoot.api.session import default_budget, session
from surefoot.api.stored_options import manifest_for
from surefoot.api.types import (
    ChooserLike,
    Logs,
    PathLike,
    PolicyLike,
    Problem,
    Regressor,
    RestartsLike,
    StepLike,
    Workers,
)
from surefoot.certify.certifier import Certifier
from surefoot.checks.horizon import fit_horizon
from surefoot.checks.scenarios import require_scenarios_read
from surefoot.cpi.state import State
from surefoot.estimation.side_measures import measure_names
from surefoot.names import Names
from surefoot.objective import Objective
from surefoot.policies.adapting import as_policy
from surefoot.records import AnyRecord
from surefoot.reports.progress import shown
from surefoot.rollouts.budget import Budget
from surefoot.runs.driver import is_interruption
from surefoot.runs.history import History
from surefoot.runs.manifest import Grant
from surefoot.runs.recorder import Recorder
from surefoot.runs.regressors import require_storable
from surefoot.runs.result import Result
from surefoot.runs.writing import Writer, require_unused


def improve(
    problem: Problem,
    *,
    baseline: PolicyLike | None = None,
    tune: Mapping[str, tuple[float, float]] | None = None,
    constraints: str | Sequence[str] | None = None,
    scenarios: Iterable[Any] | None = None,
    held_out: float | None = None,
    regressor: Regressor | None = None,
    chooser: ChooserLike = "auto",
    restarts: RestartsLike = "auto",
    step: StepLike = "certified",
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
    workers: Workers | None = None,
    out: PathLike | None = None,
    callback: Callable[[AnyRecord], object] | None = None,
    progress: bool = False,
    env_kwargs: dict[str, Any] | None = None,
    get_state: Callable[..., Any] | None = None,
    set_state: Callable[..., Any] | None = None,
    use_time: bool = False,
    headroom: bool = False,
    measures: str | Sequence[str] | None = None,
    names: Names | Mapping[str, Any] | None = None,
    logs: Logs | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> Result:
    """A better policy than `baseline` with a certificate of the gain, or the baseline back.

    Args:
        problem: a Gymnasium id or env, a function that makes one, an `MDP`, a bundled problem, a `CallbackSimulator`,
            a `BatchedSimulator` or a `CompiledSimulator`. Or logs alone: a DataFrame, `Transitions` or "logs:FILE".
            Their gain is estimated on held-out episodes, and certified if they have a propensity column.
        baseline: a function of the observation, an object with `predict`, a `Policy`, or a finite problem's table.
            Default: the problem's own heuristic, or else uniform over the legal actions.
        tune: ranges for keyword arguments of the baseline, whose defaults are today's values, as in `{"low": (0, 40)}`.
            The run searches them first, and the result's `tuned` has the best with a certificate of their own.
        constraints: limits that the new policy must keep, such as "sold:sum / demand:sum >= 0.95". They are certified
            with the gain.
        scenarios: a finite history, oldest first. Each episode is given one, and the audit uses only the latest.
        held_out: the share or the number of the scenarios that the audit gets. Default: a third.
        regressor: a scikit-learn-style regressor to learn with, in place of the built-in network.
        chooser: how candidates are found: a name or a `Chooser`.
        restarts: where training episodes start: "auto", "start", "uniform", "archive", a sampler, a list of states,
            logs, or a weighted mixture.
        step: "certified", another name, a `StepRule`, or a fixed α that is taken without a test.
        objective: what to maximise. `gamma`, `horizon` and `warmup` change single parts of it.
        delta: the chance, over the whole run, that any of its claims is false.
        epsilon: the smallest gain worth chasing. Default: at most 0.05% of the span of the returns seen.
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
        measures: names of what steps report, as in an env's `info`, to show for both policies, uncertified. An episode
            gives the mean of its steps' values, or with "name:sum" or "name:last" their sum or the last. They are never
            optimised, and come back in the result's `measures`.
        names: what people call the observations, the actions and the return, as in `{"observations": ["stock"]}`.
        logs: logged steps of the real system, whose plan is the first candidate in the simulator.
        columns: the logs' headers that are not the usual ones, as in `{"reward": "profit"}`.

    Only a policy that the final audit confirms is handed over. The first Ctrl-C audits briefly, and the second stops
    at once. A `SurefootError` part-way carries the run so far in its `result`.
    """
    measures = measure_names(measures) or None
    settings = Settings.among(locals())
    budget = Budget(max_steps, max_seconds)
    folder = None if out is None else Path(out).expanduser().absolute()
    if folder is not None:
        require_unused(folder)
    if is_for_logs(problem, settings):
        return improve_from_logs(problem, baseline, settings, folder, callback, progress)
    with ExitStack() as stack:
        runner = stack.enter_context(session(problem, settings, budget))
        policy = as_policy(baseline, runner.simulator)
        default_budget(runner, settings, policy)
        printing = stack.enter_context(shown(runner, progress))
        steps, seconds = (None if math.isinf(x) else float(x) for x in (budget.max_steps, budget.max_seconds))
        grant = Grant(steps, seconds, elastic=budget.elastic)
        loop = loop_for(settings, Certifier(runner, settings.delta), policy)
        recorder = Recorder(History(policy, State(policy)), loop, grant, printing, callback)
        run = run_for(settings, recorder)
        try:
            if folder is not None and settings.any_regressor is not None:
                require_storable(settings.any_regressor, runner.simulator.interface)
            if checked := run.check():
                fit_horizon(runner, [policy])
                run.sides.check(policy)
                require_scenarios_read(runner, policy)
            if folder is not None:
                writer = stack.enter_context(closing(Writer(folder)))
                manifest = manifest_for(problem, baseline, settings, run)
                writer.create(manifest, recorder.history, recorder.checkpoint(), run.guard.rules)
                recorder.writer = writer
                stack.callback(leave_report, folder)
            return run.go(checked)
        except BaseException as error:
            if is_interruption(error):
                return run.interrupted()
            raise
