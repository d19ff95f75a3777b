"""Reinforcement learning that never steps backwards: a better policy with a certificate, or your own rule back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Names load on first use, so that the command answers at once and a script pays only for what it touches.
_HOMES = {
    "improve": "api.improve",
    "compare": "api.measure",
    "evaluate": "api.measure",
    "check": "api.check",
    "Checkup": "checks.findings",
    "load": "api.resume",
    "resume": "api.resume",
    "report": "api.report",
    "distill": "api.distill",
    "Distilled": "runs.distilled",
    "export": "api.export",
    "Exported": "api.export",
    "solve": "tabular.solve",
    "learn_model": "models.learn",
    "Transitions": "models.transitions",
    "Exploring": "logs.exploring",
    "MDP": "tabular.mdp",
    "BatchedSimulator": "simulators.batched.simulator",
    "CompiledSimulator": "simulators.compiled.simulator",
    "CallbackSimulator": "simulators.callback.simulator",
    "Projected": "simulators.gym.projection",
    "Choices": "spaces.choices",
    "Objective": "objective",
    "Names": "names",
    "Tuned": "runs.result",
    "ConstraintCheck": "records",
    "Policy": "policies.policy",
    "Result": "runs.result",
    "Step": "runs.result",
    "Certificate": "records",
    "Evaluation": "records",
    "SideMeasure": "records",
    "Chooser": "cpi.parts",
    "Proposal": "cpi.parts",
    "StepRule": "cpi.parts",
    "Decision": "cpi.parts",
    "Regression": "algorithms.regression",
    "Theorem": "cpi.theorem",
    "theorem_plan": "cpi.theorem",
    "Round": "cpi.parts",
    "Restarts": "simulators.protocol",
    "SurefootError": "errors",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from surefoot import problems as problems
    from surefoot import theory as theory
    from surefoot.algorithms.regression import Regression as Regression
    from surefoot.api.check import check as check
    from surefoot.api.distill import distill as distill
    from surefoot.api.export import Exported as Exported
    from surefoot.api.export import export as export
    from surefoot.api.improve import improve as improve
    from surefoot.api.measure import compare as compare
    from surefoot.api.measure import evaluate as evaluate
    from surefoot.api.report import report as report
    from surefoot.api.resume import load as load
    from surefoot.api.resume import resume as resume
    from surefoot.checks.findings import Checkup as Checkup
    from surefoot.cpi.parts import Chooser as Chooser
    from surefoot.cpi.parts import Decision as Decision
    from surefoot.cpi.parts import Proposal as Proposal
    from surefoot.cpi.parts import Round as Round
    from surefoot.cpi.parts import StepRule as StepRule
    from surefoot.cpi.theorem import Theorem as Theorem
    from surefoot.cpi.theorem import theorem_plan as theorem_plan
    from surefoot.errors import SurefootError as SurefootError
    from surefoot.logs.exploring import Exploring as Exploring
    from surefoot.models.learn import learn_model as learn_model
    from surefoot.models.transitions import Transitions as Transitions
    from surefoot.names import Names as Names
    from surefoot.objective import Objective as Objective
    from surefoot.policies.policy import Policy as Policy
    from surefoot.records import Certificate as Certificate
    from surefoot.records import ConstraintCheck as ConstraintCheck
    from surefoot.records import Evaluation as Evaluation
    from surefoot.records import SideMeasure as SideMeasure
    from surefoot.runs.distilled import Distilled as Distilled
    from surefoot.runs.result import Result as Result
    from surefoot.runs.result import Step as Step
    from surefoot.runs.result import Tuned as Tuned
    from surefoot.simulators.batched.simulator import BatchedSimulator as BatchedSimulator
    from surefoot.simulators.callback.simulator import CallbackSimulator as CallbackSimulator
    from surefoot.simulators.compiled.simulator import CompiledSimulator as CompiledSimulator
    from surefoot.simulators.gym.projection import Projected as Projected
    from surefoot.simulators.protocol import Restarts as Restarts
    from surefoot.spaces.choices import Choices as Choices
    from surefoot.tabular.mdp import MDP as MDP
    from surefoot.tabular.solve import solve as solve


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"surefoot.{_HOMES[name]}"), name)
    if name in ("problems", "theory"):
        return import_module(f"surefoot.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("surefoot")
    raise AttributeError(f"module 'surefoot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "problems", "theory"]
