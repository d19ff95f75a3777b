"""Reinforcement learning that never steps backwards: a better policy with a certificate, or your own rule back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Names load on first use, so that the command answers at once and a script pays only for what it touches.
_HOMES = {
    "improve": "api.improve",
    "compare": "api.measure",
    "evaluate": "api.measure",
    "check": "api.check",
    "Checkup": "api.findings",
    "load": "api.stored",
    "resume": "api.stored",
    "report": "api.reporting",
    "distill": "api.distilling",
    "Distilled": "runs.distilled",
    "export": "api.exporting",
    "Exported": "api.exporting",
    "solve": "tabular.solve",
    "learn_model": "models.learn",
    "Transitions": "models.transitions",
    "MDP": "tabular.mdp",
    "BatchedSimulator": "simulators.batched",
    "CompiledSimulator": "simulators.compiled",
    "Choices": "simulators.choices",
    "Objective": "objective",
    "Policy": "policies.policy",
    "Result": "runs.result",
    "Step": "runs.result",
    "Certificate": "records",
    "Evaluation": "records",
    "SideMeasure": "records",
    "Chooser": "algorithms.parts",
    "Proposal": "algorithms.parts",
    "StepRule": "algorithms.parts",
    "Decision": "algorithms.parts",
    "Regression": "algorithms.regression",
    "Theorem": "algorithms.theorem",
    "theorem_plan": "algorithms.theorem",
    "Round": "algorithms.parts",
    "Restarts": "restarts.distributions",
    "SurefootError": "errors",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from surefoot import problems as problems
    from surefoot import theory as theory
    from surefoot.algorithms.parts import Chooser as Chooser
    from surefoot.algorithms.parts import Decision as Decision
    from surefoot.algorithms.parts import Proposal as Proposal
    from surefoot.algorithms.parts import Round as Round
    from surefoot.algorithms.parts import StepRule as StepRule
    from surefoot.algorithms.regression import Regression as Regression
    from surefoot.algorithms.theorem import Theorem as Theorem
    from surefoot.algorithms.theorem import theorem_plan as theorem_plan
    from surefoot.api.check import check as check
    from surefoot.api.distilling import distill as distill
    from surefoot.api.exporting import Exported as Exported
    from surefoot.api.exporting import export as export
    from surefoot.api.findings import Checkup as Checkup
    from surefoot.api.improve import improve as improve
    from surefoot.api.measure import compare as compare
    from surefoot.api.measure import evaluate as evaluate
    from surefoot.api.reporting import report as report
    from surefoot.api.stored import load as load
    from surefoot.api.stored import resume as resume
    from surefoot.errors import SurefootError as SurefootError
    from surefoot.models.learn import learn_model as learn_model
    from surefoot.models.transitions import Transitions as Transitions
    from surefoot.objective import Objective as Objective
    from surefoot.policies.policy import Policy as Policy
    from surefoot.records import Certificate as Certificate
    from surefoot.records import Evaluation as Evaluation
    from surefoot.records import SideMeasure as SideMeasure
    from surefoot.restarts.distributions import Restarts as Restarts
    from surefoot.runs.distilled import Distilled as Distilled
    from surefoot.runs.result import Result as Result
    from surefoot.runs.result import Step as Step
    from surefoot.simulators.batched import BatchedSimulator as BatchedSimulator
    from surefoot.simulators.choices import Choices as Choices
    from surefoot.simulators.compiled import CompiledSimulator as CompiledSimulator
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
