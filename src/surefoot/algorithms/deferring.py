"""Networks that start as the user's rule. One further output scores doing whatever the rule would do."""

import numpy as np

from surefoot.algorithms import learning
from surefoot.cpi.parts import Round
from surefoot.networks.network import Network
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Heuristic, Rule
from surefoot.policies.scorers import HIDDEN
from surefoot.spaces.actions import action_flags


def rule_of(round: Round) -> Policy | None:
    """The rule that the run began with, if a network can defer to it."""
    baseline = round.baseline or round.policy
    anchor = baseline.anchor
    # One function of each action's features has no place for a further output.
    if baseline.interface.per_action or not isinstance(anchor, Rule | Heuristic):
        return None
    simulator = round.runner.simulator
    rule = Policy(baseline.interface, [anchor])
    # A plan in a learned model is confined to the actions that were tried. A rule that holds the live env can be asked
    # only about the state that the env is in.
    return None if simulator.capabilities.model or simulator.why_local(rule) else rule


def new_deferring_scorer(
    round: Round, narrow: bool = False, head_start: float = 1.0, hidden: tuple[int, ...] = HIDDEN
) -> Network:
    """A scorer that defers everywhere, by this `head_start` over each action. Without a rule it has no preference."""
    scorer = learning.new_scorer(round, narrow, hidden)
    return scorer if rule_of(round) is None else scorer.with_further_output(head_start)


def crediting(actions: np.ndarray, count: int, rule_actions: np.ndarray | None) -> np.ndarray:
    """(batch, outputs) flags for what leads to each action: its own output, and deferring if the rule agrees."""
    flags = action_flags(actions, count)
    return flags if rule_actions is None else np.column_stack([flags, actions == rule_actions])


def as_candidate(round: Round, network: Network, soft: bool = False) -> Policy:
    """The policy of a scorer, whether or not it has an output for deferring."""
    interface = round.policy.interface
    if network.output_count == interface.action_space.outputs:
        return learning.as_neural(round, network, soft)
    rule = rule_of(round)
    assert rule is not None
    return Policy(interface, [rule.anchor, Neural(network.frozen(), soft, defers=True)], (0.0, 1.0))
