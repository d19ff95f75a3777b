"""`check`: what a simulator supports, and what is wrong with it."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.api.types import PolicyLike, Problem
from surefoot.checks.examination import UNCHECKED, Examination
from surefoot.checks.findings import Checkup, Finding
from surefoot.errors import OutOfBudget, SimulatorError, SurefootError
from surefoot.limits import UnsupportedError
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.rollouts.budget import Budget

ENVIRONMENT_STEPS = 60_000
ARRAY_STEPS = 2_000_000

# In the order in which they are examined and shown.
TOPICS: dict[str, Callable[[Examination], Finding]] = {
    "spaces": Examination.spaces,
    "baseline": Examination.baseline,
    "episodes": Examination.episodes,
    "memory": Examination.memory,
    "seeding": Examination.seeding,
    "pairing": Examination.pairing,
    "restoring": Examination.restoring,
    "masks": Examination.masks,
    "time_limit": Examination.time_limit,
    "reward_range": Examination.reward_range,
    "speed": Examination.speed,
}


def check(
    problem: Problem,
    *,
    baseline: PolicyLike | None = None,
    objective: Objective | str | None = None,
    gamma: float | None = None,
    horizon: int | None = None,
    warmup: int | None = None,
    return_range: tuple[float, float] | None = None,
    max_steps: float | None = None,
    max_seconds: float | None = 30,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    get_state: Callable[..., Any] | None = None,
    set_state: Callable[..., Any] | None = None,
) -> Checkup:
    """What the problem supports and what is wrong with it, each with its meaning for a run and how to mend it.

    The arguments are as for `improve`. A broken simulator or baseline is a finding; only a bad argument raises.
    """
    settings = Settings.among(locals(), workers=1, use_time=isinstance(baseline, Policy) and baseline.interface.timed)
    with ExitStack() as stack:
        try:
            runner = stack.enter_context(session(problem, settings, Budget(max_steps, max_seconds)))
        except Exception as error:
            if isinstance(error, SurefootError) and not isinstance(error, SimulatorError | UnsupportedError):
                raise
            name = problem if isinstance(problem, str) else getattr(problem, "__name__", type(problem).__name__)
            topic = "spaces" if isinstance(error, UnsupportedError) else "episodes"
            return Checkup(name, dict.fromkeys(TOPICS, UNCHECKED) | {topic: _fault(error)})
        if max_steps is None:
            steps = ARRAY_STEPS if runner.simulator.capabilities.lockstep else ENVIRONMENT_STEPS
            runner.budget.max_steps = runner.budget.steps + steps
        examination = Examination(runner, baseline, int(seed))
        return Checkup(runner.simulator.name, {topic: _find(look, examination) for topic, look in TOPICS.items()})


def _find(look: Callable[[Examination], Finding], examination: Examination) -> Finding:
    try:
        return look(examination)
    except Exception as error:
        return _fault(error)
    except OutOfBudget:
        return Finding("unknown", "The check's budget ran out first.", remedy="Raise max_steps and max_seconds.")


def _fault(error: Exception) -> Finding:
    found = str(error) if isinstance(error, SurefootError) else f"The check met {error!r}."
    return Finding("fault", found, "A run stops with this error.")
