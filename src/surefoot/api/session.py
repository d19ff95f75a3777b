"""What every verb sets up: the simulator, its objective, the budget and the runner."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from surefoot.api.options import Settings
from surefoot.api.problems import as_simulator
from surefoot.constraints.syntax import read_constraints
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.rollouts.watchdog import watchdog
from surefoot.simulators.arrays import BATCHED
from surefoot.simulators.protocol import Simulator


@contextmanager
def session(problem: Any, settings: Settings, budget: Budget) -> Iterator[Runner]:
    with ExitStack() as stack:
        # The matrices are small, so more threads would only slow them, and would change the order of their sums.
        stack.enter_context(threadpool_limits(1))
        stack.enter_context(watchdog(budget))
        simulator = as_simulator(problem, settings, budget.prepay)
        stack.callback(simulator.close)
        objective = settings.objective_for(simulator.objective).within(simulator.time_limit)
        if simulator.capabilities.model:  # far past its data, a model's long run says nothing
            objective = replace(objective, open_ended=False)
        if not objective.open_ended:
            simulator.keep_checks_within(objective.steps)
        runner = Runner(simulator, objective, budget, _return_range(simulator, objective, settings), settings.workers)
        stack.callback(runner.close)
        runner.constraints = read_constraints(settings.constraints)
        runner.scenarios = settings.split
        yield runner


def default_budget(runner: Runner, settings: Settings, *policies: Policy) -> None:
    """With no limit given, allow the steps that this kind of rollout takes a minute or a few to play."""
    if settings.max_steps is None and settings.max_seconds is None:
        steps = runner.pace(*policies).default_steps
        runner.budget.max_steps = steps if settings.regressor is None else min(steps, BATCHED.default_steps // 4)
        runner.budget.elastic = True


def _return_range(simulator: Simulator, objective: Objective, settings: Settings) -> tuple[float, float] | None:
    """In rewards: as declared, or as known from a table."""
    if settings.return_range is not None:
        return objective.shown_range(*settings.return_range)
    return simulator.return_range(objective)
