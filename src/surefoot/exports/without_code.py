"""Freeing a finite problem's policy of the code that it leans on, by asking that code about every state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surefoot.checks.rule_memory import inspect_rule
from surefoot.errors import PolicyError
from surefoot.introspection.variables import variables
from surefoot.policies.components import Component, View
from surefoot.policies.policy import Missing, Policy
from surefoot.policies.regressors import Regressors
from surefoot.policies.rules import ActionError, Heuristic, Rule
from surefoot.policies.tables import Ranking, Table
from surefoot.policies.tabulating import all_states, table_obstacle
from surefoot.simulators.gym.adapter import is_env
from surefoot.spaces.interface import Interface

_INSPECTED_STATES = 256


class LeaningError(PolicyError):
    """The policy needs code that no exported file can hold."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause = cause


def without_code(policy: Policy, masks: np.ndarray | None) -> Policy:
    """The same policy in networks and tables alone. `masks` are each state's legal actions, where they are known."""
    components: Sequence[Component] = [
        part if part.is_plain else _as_table(part, policy.interface, masks) for part in policy.components
    ]
    if policy.interface.vectors and not (policy.is_deterministic and len(components) == 1):
        raise LeaningError("This policy still draws among vector actions at random, which no exported file can do.")
    return Policy(policy.interface, components, policy.weights)


def _as_table(component: Component, interface: Interface, masks: np.ndarray | None) -> Component:
    def refusal(why: str) -> LeaningError:
        return LeaningError(f"This policy still leans on {_name(component)}, which no exported file can hold{why}.")

    if component.has_memory:
        raise refusal(": it has memory")
    if table_obstacle(interface):
        raise refusal("")
    if isinstance(component, Missing):
        raise refusal(" unless it is passed again, to be written out as a table")
    if isinstance(component, Regressors):
        return Ranking.of(interface.observations, component.scores(all_states(interface)))
    if not isinstance(component, Rule | Heuristic):
        raise refusal("")
    if isinstance(component, Rule) and component.mask_parameter and interface.masked and masks is None:
        raise refusal(": it reads the mask, and the masks of the states are not known")
    if any(_is_simulator(held) for found in variables(component.owner) for held in found.contents.unopened):
        raise refusal(": it holds an environment, and may read more than its observation")
    view = all_states(interface, masks)
    try:
        table = component.probabilities(view)
        if _is_random(component, view) or not np.array_equal(table, component.probabilities(view)):
            raise refusal(": it draws at random, so asking it does not give its table")
    except ActionError as error:
        raise refusal(f": it does not answer for every state ({error})") from None
    return Table(interface.observations, table)


def _is_simulator(held: Any) -> bool:
    return is_env(held) and hasattr(held, "action_space")


def _name(component: Component) -> str:
    phrases = {Rule.kind: "the rule {}", Heuristic.kind: "the {}", Regressors.kind: "your regressor"}
    return phrases.get(component.kind, "{}").format(component.name)


def _is_random(rule: Rule | Heuristic, view: View) -> bool:
    """Every state is asked, so a rule that draws from a generator in only one of them is found too."""
    count = min(len(view), _INSPECTED_STATES)
    groups = [view.rows(rows) for rows in np.array_split(np.arange(len(view)), count)]
    return inspect_rule(rule.owner, lambda group: int(rule.actions(groups[group])[0]), groups) == "random"
