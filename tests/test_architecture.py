"""Rules about who may know what. `lint-imports` enforces those that are about imports alone."""

import ast
from pathlib import Path

import pytest

import surefoot

SOURCE = Path(surefoot.__file__).parent
SIMULATOR_TYPES = {"Environment", "ArraySimulator", "BatchedSimulator", "CompiledSimulator", "MDPSimulator"}
SIMULATOR_TYPES |= {"Model", "FiniteModel", "ContinuousModel"}
OF_THE_CERTIFIER = {"certifier", "accounts", "delta", "stake", "cap", "pairs_needed", "_witnesses", "_seen"}


def names_in(node):
    return {getattr(inner, "id", None) or getattr(inner, "attr", None) for inner in ast.walk(node)}


def switches_on_a_simulator(code):
    """The lines that ask for a simulator's type, or probe it for an attribute that the protocol does not declare."""
    calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call) and len(node.args) > 1]
    return [
        call.lineno
        for call in calls
        if (getattr(call.func, "id", "") in ("isinstance", "issubclass") and names_in(call.args[1]) & SIMULATOR_TYPES)
        or (getattr(call.func, "id", "") in ("hasattr", "getattr") and ast.unparse(call.args[0]).endswith("simulator"))
    ]


def reaches_the_certifier(code):
    nodes = ast.walk(ast.parse(code))
    return [node.lineno for node in nodes if isinstance(node, ast.Attribute) and node.attr in OF_THE_CERTIFIER]


def offences(rule, paths):
    found = {str(path.relative_to(SOURCE)): rule(path.read_text(encoding="utf-8")) for path in paths}
    assert found
    return {path: lines for path, lines in found.items() if lines}


def test_only_the_simulators_and_the_checks_know_a_simulators_type():
    others = [
        path for path in SOURCE.rglob("*.py") if path.relative_to(SOURCE).parts[0] not in ("simulators", "checks")
    ]
    assert offences(switches_on_a_simulator, others) == {}


def test_no_learner_reaches_delta_or_the_caps():
    learners = [path for folder in ("algorithms", "restarts") for path in (SOURCE / folder).rglob("*.py")]
    assert offences(reaches_the_certifier, learners) == {}


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (switches_on_a_simulator, "isinstance(runner.simulator, gym.Environment | Model)"),
        (switches_on_a_simulator, "hasattr(round.runner.simulator, 'mdp')"),
        (reaches_the_certifier, "round.pairs_needed(1, 0)"),
    ],
)
def test_the_rules_can_fail(rule, code):
    assert rule(code) == [1]
