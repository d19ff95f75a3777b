"""Whether a simulator reads the scenario that it is given."""

from contextlib import suppress

import numpy as np

from surefoot.errors import OutOfBudget, SimulatorError
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

MOST_TRIED = 32


def require_scenarios_read(runner: Runner, policy: Policy) -> None:
    """Otherwise a verdict on unseen scenarios would be one on the simulator's own noise."""
    if runner.scenarios is None:
        return
    training = runner.scenarios.training
    places = training[:: max(1, len(training) // MOST_TRIED)]
    key = Stream("scenarios", "check").keys(1)
    seen = set()
    with suppress(OutOfBudget):
        for place in places:
            trace = runner.play(policy, key, record=True, scenarios=np.array([place])).recorded
            seen.add((trace.codes.tobytes(), trace.rewards.tobytes()))
            if len(seen) > 1:
                return
        if len(places) > 1:
            raise SimulatorError(
                f"{len(places)} different scenarios gave the very same episode, so {runner.simulator.name} does not "
                "seem to read them. An env finds its scenario in reset(seed=, options=), as options['scenario']."
            )
