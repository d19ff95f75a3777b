"""What an exported table needs from the problem itself: the names of states and actions, and each state's mask."""

from contextlib import suppress
from typing import Any

import numpy as np

from surefoot.api.guard import Guard
from surefoot.api.reopening import Past
from surefoot.api.session import session
from surefoot.api.settings import Settings
from surefoot.errors import SurefootError
from surefoot.exports.lookup import Legend
from surefoot.policies.adapting import as_policy, uniform_policy
from surefoot.policies.policy import Policy
from surefoot.policies.tabulating import all_states, table_obstacle
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.runs.result import Result
from surefoot.seeding import Stream
from surefoot.simulators.environment import Environment
from surefoot.simulators.interface import Interface


def legend_for(
    past: Past | None, policy: Policy, problem: Any, env_kwargs: dict[str, Any] | None, masks: Any
) -> tuple[Result | None, Legend]:
    """Also gives the run's result, with the user's code back in it. The problem is built only if it may help."""
    interface, settings = policy.interface, Settings(env_kwargs=env_kwargs, use_time=policy.interface.timed, workers=1)
    finite = not table_obstacle(interface)
    if masks is not None and not (finite and interface.masked):
        raise SurefootError("masks are for the table of a finite problem whose policy was trained with masks.")
    given = None if masks is None else _every_mask(interface, masks)
    if past is not None and finite and (problem is not None or (interface.masked and past.problem is not None)):
        with past.reopened(settings) as (result, runner):
            past.is_same_problem(Guard(runner))
            return result, _legend(runner, given)
    if past is None and finite and problem is not None:
        with session(problem, settings, Budget()) as runner:
            as_policy(policy, runner.simulator)  # refuses a problem that the policy does not fit
            return None, _legend(runner, given)
    return None if past is None else past.with_code(None), Legend(masks=given)


def _legend(runner: Runner, masks: np.ndarray | None) -> Legend:
    mdp = getattr(runner.simulator, "mdp", None)
    if mdp is not None and mdp.states == runner.simulator.interface.observations.count:
        return Legend(mdp.state_names, mdp.action_names, mdp.legal if masks is None else masks)
    if masks is not None and not _agree(runner, masks):
        raise SurefootError(f"These masks are not the ones that {runner.simulator.name} gives in its episodes.")
    return Legend(masks=_env_masks(runner) if masks is None else masks)


def _env_masks(runner: Runner) -> np.ndarray | None:
    """Gymnasium's toy-text envs tell any state's mask through `action_mask(state)`."""
    simulator = runner.simulator
    if isinstance(simulator, Environment) and callable(ask := getattr(simulator.env.unwrapped, "action_mask", None)):
        with suppress(SurefootError):
            masks = _every_mask(simulator.interface, ask)
            return masks if _agree(runner, masks) else None
    return None


def _agree(runner: Runner, masks: np.ndarray) -> bool:
    """Whether random episodes show the same masks."""
    interface, limit = runner.simulator.interface, min(64, runner.objective.steps)
    trace = runner.play(uniform_policy(interface), Stream("masks").keys(32), limits=limit, record=True).recorded
    return bool(np.array_equal(masks[interface.observations.indices(trace.codes)], trace.masks))


def _every_mask(interface: Interface, masks: Any) -> np.ndarray:
    """(states, actions). A state that allows nothing is one where no action is ever asked for, so it gets them all."""
    encoding, everything = interface.observations, all_states(interface)
    try:
        rows = [masks(interface.observation(codes)) for codes in everything.codes] if callable(masks) else list(masks)
        if len(rows) != encoding.count:
            raise ValueError(f"{len(rows):,} masks for {encoding.count:,} states")
        return np.array([interface.read_mask(row) if np.hstack(row).any() else everything.masks[0] for row in rows])
    except Exception as error:
        raise SurefootError(f"masks must give each state's legal actions; got {error!r}.") from error
