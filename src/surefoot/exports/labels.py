"""What an exported table needs from the problem itself: the names of states and actions, and each state's mask."""

from contextlib import suppress
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.exports.lookup import Legend
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.tabulating import all_states
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.spaces.interface import Interface


def legend_of(runner: Runner, interface: Interface, masks: np.ndarray | None) -> Legend:
    """`interface` is the table's, whose observations are finite."""
    mdp = runner.simulator.capabilities.table
    if mdp is not None and mdp.states == interface.observations.count:
        return Legend(mdp.state_names, mdp.action_names, mdp.legal if masks is None else masks)
    if masks is not None and not _agree(runner, interface, masks):
        raise SurefootError(f"These masks are not the ones that {runner.simulator.name} gives in its episodes.")
    return Legend(masks=_env_masks(runner, interface) if masks is None else masks)


def _env_masks(runner: Runner, interface: Interface) -> np.ndarray | None:
    """Gymnasium's toy-text envs tell any state's mask through `action_mask(state)`."""
    if callable(ask := getattr(getattr(runner.simulator.source, "unwrapped", None), "action_mask", None)):
        with suppress(SurefootError):
            masks = every_mask(interface, ask)
            return masks if _agree(runner, interface, masks) else None
    return None


def _agree(runner: Runner, interface: Interface, masks: np.ndarray) -> bool:
    """Whether random episodes show the same masks, in those of their states that the table has."""
    limit = min(64, runner.objective.steps)
    policy = uniform_policy(runner.simulator.interface)
    trace = runner.play(policy, Stream("masks").keys(32), limits=limit, record=True).recorded
    inside = ~interface.observations.invalid(trace.codes)
    return bool(np.array_equal(masks[interface.observations.indices(trace.codes[inside])], trace.masks[inside]))


def every_mask(interface: Interface, masks: Any) -> np.ndarray:
    """(states, actions). A state that allows nothing is one where no action is ever asked for, so it gets them all."""
    encoding = interface.observations
    everything = all_states(interface)
    try:
        rows = [masks(interface.observation(codes)) for codes in everything.codes] if callable(masks) else list(masks)
        if len(rows) != encoding.count:
            raise ValueError(f"{len(rows):,} masks for {encoding.count:,} states")
        return np.array(
            [interface.action_space.read_mask(row) if np.hstack(row).any() else everything.masks[0] for row in rows]
        )
    except Exception as error:
        raise SurefootError(f"masks must give each state's legal actions; got {error!r}.") from error
