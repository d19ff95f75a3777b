"""Independent states from d_{π,μ}, and rollouts from them, for the estimates that carry a confidence bound.

A chooser takes many states from one episode. A bound needs an episode for each.
"""

import numpy as np

from surefoot.errors import SurefootError
from surefoot.estimation.advantages import Visits
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes
from surefoot.simulators.protocol import Restarts

# The walks of one batch record about this many numbers.
_MOST_NUMBERS = 2**22


def batch_size(runner: Runner, mean_walk: float) -> int:
    interface = runner.simulator.interface
    return max(1, int(_MOST_NUMBERS / (mean_walk * (interface.step_width + 4))))


def discounted_times(gamma: float, longest: int, count: int, stream: Stream) -> np.ndarray:
    """`count` draws of t with probability (1−γ)γᵗ, of which those from `longest` on are left out."""
    times = stream.generator().geometric(1 - gamma, count) - 1
    return times[times < longest]


def states_at(
    runner: Runner, policy: Policy, restarts: Restarts, times: np.ndarray, stream: Stream
) -> tuple[Visits, np.ndarray]:
    """Where a walk from μ is at each of `times`, and which of the walks lasted that long: only those give a state."""
    starts = restarts.draw(runner.simulator, len(times), stream)
    episodes = runner.play(policy, stream.keys(len(times)), starts=starts, limits=times + 1, keep_states=True)
    _require_uncut(runner, episodes, times + 1)
    lasted = episodes.lengths > times
    trace = episodes.recorded
    rows = (np.cumsum(episodes.lengths) - 1)[lasted]
    assert trace.states is not None
    time_left = runner.objective.steps - times[lasted]
    return Visits(trace.states[rows], trace.codes[rows], trace.masks[rows], trace.actions[rows], time_left), lasted


def action_returns(
    runner: Runner, policy: Policy, visits: Visits, actions: np.ndarray, limits: np.ndarray | int, keys: np.ndarray
) -> np.ndarray:
    """(visits,) the return of one action at each visit, followed by the policy, over `limits` steps."""
    episodes = runner.play(
        policy, keys, starts=visits.states, limits=limits, time_left=visits.time_left, first_actions=actions
    )
    _require_uncut(runner, episodes, limits)
    return episodes.totals


class CutOffError(SurefootError):
    """The simulator cut off an episode that an unbiased estimate needed more of."""


def _require_uncut(runner: Runner, episodes: Episodes, limits: np.ndarray | int) -> None:
    if (~episodes.ended & (episodes.lengths < limits)).any():
        raise CutOffError(
            f"{runner.simulator.name} cut an episode off early, which would bias the estimate of an advantage. "
            "Raise its time limit, or lower gamma."
        )
