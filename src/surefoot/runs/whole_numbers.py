"""Finding out whether a Box's observations are whole numbers, so that a look-up table can hold a policy."""

from surefoot.policies.policy import Policy
from surefoot.policies.tabulating import Grid, may_have_grid
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes, join

MOST_STEPS = 16_384


def find_grid(runner: Runner, policy: Policy) -> Grid | None:
    """From some episodes of the policy, as far as the budget goes."""
    if not may_have_grid(policy.interface):
        return None
    stream = Stream("whole numbers")
    limit = min(runner.objective.steps, MOST_STEPS // 4)
    parts = list[Episodes]()
    with runner.budget.at_most(runner.budget.left):
        while (steps := sum(part.steps for part in parts)) < MOST_STEPS:
            # Episodes may be far shorter than their limit, so those played so far price the rest.
            played = sum(map(len, parts))
            count = max(1, min(MOST_STEPS - steps, 4 * steps) * played // max(steps, 1))
            parts.append(runner.play(policy, stream.keys(count), limits=limit, record=True))
            if grid_in(runner, parts[-1]) is None:
                return None
    return grid_in(runner, join(parts)) if parts else None


def grid_in(runner: Runner, episodes: Episodes) -> Grid | None:
    simulator = runner.simulator
    return Grid.of(simulator.interface, getattr(simulator.source, "observation_space", None), episodes.recorded.codes)
