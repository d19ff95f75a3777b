"""Whatever a user offers as a policy, as a `Policy` for one simulator."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.policies.policy import Missing, Policy
from surefoot.policies.rules import Rule
from surefoot.policies.tables import Table, Uniform
from surefoot.spaces.choices import Choice
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface

if TYPE_CHECKING:
    from surefoot.simulators.protocol import Simulator


def uniform_policy(interface: Interface) -> Policy:
    return Policy(interface, [Uniform()])


def table_policy(interface: Interface, table: Any) -> Policy:
    """From an action for each state, or from (states, actions) probabilities.

    A state where episodes end needs no action: its entry may be None or NaN, and its row may be all 0 or all NaN.
    """
    states = interface.observations.count
    actions = interface.actions.count
    if interface.vectors:
        raise SurefootError(
            "An array can be a policy only where actions can be listed. Pass a function; for one fixed action, "
            "lambda observation: action."
        )
    if not states:
        raise SurefootError("An array can be a policy only where observations are finite. Pass a function.")
    entries = np.asarray(table, None if isinstance(table, np.ndarray) else object)
    grid = tuple(interface.observations.categories.tolist())
    if entries.shape in ((states, actions), (*grid, actions)):
        weights = _probabilities(entries.reshape(states, actions))
    elif entries.shape in ((states,), grid) and interface.actions.size == 1:
        weights = _certainties(interface, entries.reshape(states))
    else:
        raise SurefootError(
            f"A policy's table needs one of the {actions} actions for each of {states} states, or a row of "
            f"probabilities for each; got the shape {entries.shape}."
        )
    if not weights.any():
        raise SurefootError("The policy's table gives no action in any state.")
    return Policy(interface, [Table(interface.observations, weights)])


def _probabilities(rows: np.ndarray) -> np.ndarray:
    try:
        rows = rows.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise SurefootError(f"A policy's table of probabilities must hold numbers: {error}.") from None
    rows[np.isnan(rows).all(axis=1)] = 0
    sums = rows.sum(axis=1)
    sound = (rows >= 0).all(axis=1) & (np.isclose(sums, 1) | (sums == 0))
    for state in np.flatnonzero(~sound):
        raise SurefootError(
            f"Row {state} of the policy's table is not a row of probabilities: it sums to {sums[state]:g}, and its "
            f"least entry is {rows[state].min():g}. Divide each row by its sum, or for action values pass "
            "table.argmax(axis=-1)."
        )
    return rows


def _certainties(interface: Interface, entries: np.ndarray) -> np.ndarray:
    weights = np.zeros((len(entries), interface.actions.count), np.float32)
    for state, action in enumerate(entries.tolist()):
        if action is None or (isinstance(action, float) and math.isnan(action)):
            continue
        try:
            weights[state, interface.action_space.from_env(action)] = 1
        except ValueError as error:
            raise SurefootError(
                f"Entry {state} of the policy's table is {error}. A state that needs no action may hold None or NaN."
            ) from None
    return weights


def as_policy(given: Any, simulator: "Simulator") -> Policy:
    """None is a model's logged behaviour, or the problem's own heuristic, or else uniform over the legal actions."""
    interface = simulator.interface
    given = simulator.default_policy() if given is None else given
    if isinstance(given, Policy):
        _require_fit(given, interface)
        return Policy(interface, given.components, given.weights)
    if isinstance(given, np.ndarray | list | tuple):
        return table_policy(interface, given)
    return _named(given, simulator) if isinstance(given, str) else Policy(interface, [Rule.of(interface, given)])


def _named(name: str, simulator: "Simulator") -> Policy:
    if name in ("uniform", "random"):
        return uniform_policy(simulator.interface)
    if name != "heuristic":
        raise SurefootError(f"Unknown policy {name!r}. The named ones are 'uniform' and 'heuristic'.")
    if (heuristic := simulator.heuristic_policy()) is None:
        raise SurefootError(f"{simulator.name} has no heuristic of its own.")
    return heuristic


def _choices(encoding: Encoding) -> list[tuple[Choice, ...]]:
    return [leaf.values for leaf in encoding.leaves() if leaf.values]


def _require_fit(policy: Policy, interface: Interface) -> None:
    theirs = policy.interface
    for component in policy.components:
        if isinstance(component, Missing):
            raise component.error()
    for what in ("observations", "actions"):
        made_for = getattr(theirs, what)
        here = getattr(interface, what)
        same_columns = np.array_equal(made_for.categories, here.categories) and np.array_equal(made_for.lows, here.lows)
        if not same_columns or _choices(made_for) != _choices(here):
            raise SurefootError(f"The policy was made for other {what} than this problem has: {made_for}, not {here}.")
    if theirs.action_bounds != interface.action_bounds:
        raise SurefootError(
            "The policy was made for actions with other bounds, or of another kind, than this problem's."
        )
    if theirs.projected and not interface.projected:
        raise SurefootError("The policy was trained with a projection of its actions, but this problem has none.")
    if theirs.timed and not interface.timed:
        raise SurefootError("The policy reads the time left, so this run needs use_time=True.")
    if theirs.masked and not interface.masked:
        raise SurefootError("The policy was trained with action masks, but this problem gives none.")
