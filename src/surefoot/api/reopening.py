"""A run's problem, built again for work that follows the run and leaves it as it is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surefoot.api.options import Settings
from surefoot.api.problems import from_entry
from surefoot.api.resume import is_same_problem, load, read_with
from surefoot.api.session import session
from surefoot.checks.guard import Guard
from surefoot.errors import SurefootError
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Missing, Policy
from surefoot.policies.rules import Heuristic
from surefoot.problems import BUNDLED
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.runs.manifest import Manifest
from surefoot.runs.reading import own_manifest
from surefoot.runs.result import Result


@dataclass(frozen=True)
class Past:
    """A run, and what the user has passed again for it."""

    result: Result
    manifest: Manifest | None  # None if no folder holds the run
    problem: Any  # None if it is the user's own, and was not passed
    baseline: Any
    regressor: Any

    @classmethod
    def of(cls, run: Any, problem: Any, baseline: Any, regressor: Any) -> "Past":
        if isinstance(run, str | os.PathLike):
            run = load(run, regressor=regressor)
        if not isinstance(run, Result):
            raise SurefootError(f"Expected a Result or the folder of a stored run; got {run!r}.")
        manifest = own_manifest(run)
        if problem is None and manifest is not None:
            problem = from_entry(manifest.problem)
        return cls(run, manifest, problem, baseline, regressor)

    @contextmanager
    def reopened(self, settings: Settings) -> Iterator[tuple[Result, Runner]]:
        """The result with the user's code back in it, and a runner under the run's objective."""
        if self.result.certificate.logs is not None:
            raise SurefootError(
                "This run was made from logs alone, so it has no problem in which to certify another policy. Export "
                "its own policy, or start a run on a simulator with that policy as its baseline."
            )
        if self.result.on_scenarios:
            raise SurefootError(
                "This run's held-out scenarios serve its own audit alone, so no other policy can be certified on them. "
                "Export the run's own policy, or its tuned rule."
            )
        if self.problem is None:
            why = "The run was not stored, or its folder no longer holds it, so it does not know its problem"
            if self.manifest is not None:
                why = f"The run's problem, {self.manifest.problem.name}, is your own"
            raise SurefootError(f"{why}. Pass it again: problem=..., or --problem.")
        interface = self.result.policy.interface
        settings = replace(settings, objective=self.result.certificate.objective, use_time=interface.timed)
        settings = replace(settings, constraints=self.result.constraints)
        with session(self.problem, settings, Budget(settings.max_steps, settings.max_seconds)) as runner:
            if runner.simulator.interface != interface:
                raise SurefootError(f"{runner.simulator.name} has other observations or actions than the run had.")
            yield self.with_code(runner), runner

    def with_code(self, runner: Runner | None) -> Result:
        """The result, with whatever stood in for the user's code replaced by what they have passed again."""
        result = self.result
        folder = Path(result.out or "")
        if self.manifest is None and self.baseline is not None:
            if not any(getattr(part, "owner", None) is self.baseline for part in result.baseline.components):
                raise SurefootError("The result holds its own baseline, and no other can take its place. Leave it out.")
        elif self.manifest is not None and (missing(result.baseline) or self.baseline is not None):
            simulator = None if runner is None else runner.simulator
            stored = read_with(folder, self.manifest, self.baseline, simulator, self.regressor)
            result = stored.result(folder, self.manifest) if missing(result.baseline) else result
        return result if runner is None else _with_own_heuristic(result, runner)

    def is_same_problem(self, guard: Guard) -> bool:
        """Raises if the stored probes show another problem. False if the budget does not last to find out."""
        return self.manifest is None or is_same_problem(self.manifest, guard)


def missing(policy: Policy) -> Missing | None:
    return next((component for component in policy.components if isinstance(component, Missing)), None)


def _with_own_heuristic(result: Result, runner: Runner) -> Result:
    """A bundled problem is built anew, and native code runs only the heuristic of the very simulator that it plays."""
    simulator: Any = runner.simulator

    def moved(policy: Policy) -> Policy:
        parts = [
            as_policy("heuristic", simulator).components[0] if _is_twin(part, simulator) else part
            for part in policy.components
        ]
        return Policy(policy.interface, parts, policy.weights)

    unconfirmed = result.unconfirmed and moved(result.unconfirmed)
    return replace(result, policy=moved(result.policy), baseline=moved(result.baseline), unconfirmed=unconfirmed)


def _is_twin(component: Any, simulator: Any) -> bool:
    if not isinstance(component, Heuristic) or type(component.simulator) is not type(simulator):
        return False
    return type(simulator) in BUNDLED.values() and component.simulator.arguments == simulator.arguments
