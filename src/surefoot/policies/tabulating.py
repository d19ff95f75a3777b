"""A finite problem's policy, asked about every state. That frees it of any code that it leaned on."""

import numpy as np

from surefoot.policies.components import View
from surefoot.spaces.interface import Interface

# A spreadsheet opens about a million rows.
MOST_STATES = 1_000_000
MOST_PAIRS = 5_000_000


def table_obstacle(interface: Interface) -> str | None:
    """Why a look-up table cannot hold this problem's policies, if it cannot."""
    states = interface.observations.count
    actions = interface.actions.count
    if interface.vectors:
        return "the actions are continuous, or too many to list"
    if not states:
        return "the observations are continuous"
    if interface.timed:
        return "the policy also reads the time left"
    if states > MOST_STATES or states * actions > MOST_PAIRS:
        return f"the problem is past the limit of {MOST_STATES:,} states and {MOST_PAIRS:,} pairs of state and action"
    return None


def all_states(interface: Interface, masks: np.ndarray | None = None) -> View:
    """Without `masks`, every action is legal."""
    encoding = interface.observations
    legal = interface.action_space.all_legal(encoding.count) if masks is None else masks
    return View(encoding.codes_at(np.arange(encoding.count)), legal)
