"""Returns on named scenarios. The unit is the scenario, so the replays of each are averaged."""

from dataclasses import fields
from typing import Any

import numpy as np

from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Returns, Runner
from surefoot.seeding import Stream

MOST_REPLAYS = 64
PROBED_SCENARIOS = 4


def scenario_returns(runner: Runner, policy: Policy, places: np.ndarray, keys: np.ndarray) -> Returns:
    """`keys` are (scenarios, replays). Lengths and seconds are those of all of a scenario's replays."""
    replays = keys.shape[1]
    played, _ = runner.tried(policy, keys.ravel(), np.repeat(places, replays))
    runner.note(played.values)

    def merged(name: str) -> Any:
        if (values := getattr(played, name)) is None:
            return None
        merge: Any = {"at_horizon": np.any, "lengths": np.sum, "seconds": np.sum}.get(name, np.mean)
        return merge(values.reshape(len(places), replays, *values.shape[1:]), axis=1)

    return Returns(*(merged(field.name) for field in fields(played)))


def replays_for(runner: Runner, policies: list[Policy], places: range, episodes: float, stream: Stream) -> int:
    """How often to replay each of these scenarios, in about so many episodes. Once is enough if replays agree."""
    most = int(np.clip(episodes / len(places), 1, MOST_REPLAYS))
    assert runner.scenarios is not None
    probed = np.array(runner.scenarios.training[:PROBED_SCENARIOS])

    def varies(policy: Policy) -> bool:
        first, second = (scenario_returns(runner, policy, probed, stream.keys(len(probed))[:, None]) for _ in range(2))
        return not np.array_equal(first.values, second.values)

    return most if most > 1 and any(map(varies, policies)) else 1
